import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netpoly.learning.structure.scores import FamilyScorer

# The ten rows of Cooper and Herskovits, a variable on each line.
COOPER_CODES = np.array(
    [list(map(int, line)) for line in ("1101001010", "0101011010", "0111011010")], np.int8
)


def compute_reference_score(codes, cardinalities, child, parents, score, sample_size, weights=None):
    counts, weights = Counter(), [1] * codes.shape[1] if weights is None else weights
    for combination, state, weight in zip(
        codes[list(parents)].T.tolist(), codes[child].tolist(), weights, strict=True
    ):
        counts[tuple(combination), state] += weight
    r, q = cardinalities[child], math.prod(cardinalities[parent] for parent in parents)
    alpha = 1 if score == "k2" else sample_size / (q * r)
    total = -q * (r - 1) * math.log(sum(weights)) / 2 if score == "bic" else 0
    for combination in product(*(range(cardinalities[parent]) for parent in parents)):
        row = [counts[combination, state] for state in range(r)]
        if score == "bic":
            total += sum(count * math.log(count / sum(row)) for count in row if count)
        else:
            total += math.lgamma(r * alpha) - math.lgamma(r * alpha + sum(row))
            total += sum(math.lgamma(alpha + count) - math.lgamma(alpha) for count in row)
    return total


@given(
    st.lists(st.sampled_from([2, 3, 1, 5, 17]), min_size=3, max_size=5),
    st.sampled_from([1, 63, 64, 65, 200, 16_500]),
    st.sampled_from(["k2", "bdeu", "bic"]),
    st.integers(0, 2),
)
def test_scores_match_their_definitions(cardinalities, row_count, score, count):
    random = np.random.default_rng(row_count)
    codes = np.array([random.integers(0, cardinality, row_count) for cardinality in cardinalities], np.int8)
    parents = tuple(range(1, count + 1))
    scorer = FamilyScorer(codes, cardinalities, score, sample_size=2.5)
    families = [{*parents} ^ {other} for other in range(1, len(cardinalities))]
    expected = [
        compute_reference_score(codes, cardinalities, 0, family, score, 2.5)
        for family in [parents, *families]
    ]
    family_score, gains = scorer.score_toggles(0, parents, np.ones(len(cardinalities), bool))
    assert family_score == scorer.score_family(0, parents)
    assert [family_score, *(family_score + gains[1:])] == pytest.approx(expected, abs=1e-7)


@given(st.sampled_from([1, 7, 2**40]), st.sampled_from([1, 0.5]), st.sampled_from(["k2", "bdeu", "bic"]))
def test_weighted_scores_match_their_definitions(max_weight, scale, score):
    random, cardinalities = np.random.default_rng(max_weight), [2, 3, 17, 2]
    codes = np.array([random.integers(0, cardinality, 700) for cardinality in cardinalities], np.int8)
    weights = scale * random.integers(1, max_weight + 1, 700).astype(float)
    scorer = FamilyScorer(codes, cardinalities, score, weights=weights)
    family_score, gains = scorer.score_toggles(0, (1,), np.ones(4, bool))
    expected = [
        compute_reference_score(codes, cardinalities, 0, family, score, 1, weights)
        for family in [(), (1, 2), (1, 3)]
    ]
    assert family_score + gains[1:] == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("score", ["k2", "bdeu", "bic"])
def test_replicated_rows_score_like_the_original_rows(score):
    once, thrice = (
        FamilyScorer(COOPER_CODES, [2] * 3, score),
        FamilyScorer(np.tile(COOPER_CODES, 3), [2] * 3, score, replica_count=3),
    )
    assert thrice.score_family(2, (0, 1)) == pytest.approx(once.score_family(2, (0, 1)))


def test_cooper_and_herskovits_families():
    inverse = {(0, ()): 2772, (1, ()): 2772, (1, (0,)): 900, (2, ()): 2310}
    inverse |= {(2, (0,)): 1800, (2, (1,)): 180, (2, (0, 1)): 400}
    scorer = FamilyScorer(COOPER_CODES, [2] * 3, "k2")
    assert {family: math.exp(-scorer.score_family(*family)) for family in inverse} == pytest.approx(inverse)


@pytest.mark.parametrize(
    ("score", "chain", "fork"),
    [("k2", -19.9227, -22.2253), ("bdeu", -21.2815, -25.0703), ("bic", -20.1940, -23.5590)],
)
def test_cooper_and_herskovits_graphs(score, chain, fork):
    scorer = FamilyScorer(COOPER_CODES, [2] * 3, score)
    common = scorer.score_family(0, ()) + scorer.score_family(1, (0,))
    assert [common + scorer.score_family(2, (last,)) for last in (1, 0)] == pytest.approx(
        [chain, fork], abs=5e-5
    )


def test_unseen_states_count_in_the_arity_only():
    scorer = FamilyScorer(np.array([[0, 0, 0, 0, 1], [0, 0, 0, 1, 1]], np.int8), [3, 3], "k2")
    assert scorer.score_family(1, (0,)) == pytest.approx(math.log(1 / 180), rel=1e-12)
    assert scorer.score_family(1, ()) == pytest.approx(math.log(1 / 210), rel=1e-12)


def test_no_factorial_overflows():
    scorer = FamilyScorer(np.array([[0, 1] * 500], np.int8), [2], "k2")
    assert scorer.score_family(0, ()) == pytest.approx(-696.376016347, abs=1e-8)


def test_a_family_too_large_for_a_table_is_never_chosen():
    scorer = FamilyScorer(np.zeros((3, 5), np.int8), [120] * 3, "k2")
    assert scorer.score_toggles(0, (1,), np.ones(3, bool))[1][2] == -np.inf
