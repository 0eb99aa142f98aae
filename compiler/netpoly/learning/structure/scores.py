"""Decomposable scores, as natural logarithms: a graph's score is the sum of its families' scores."""

from collections.abc import Callable, Sequence
from math import lgamma, log
from typing import NamedTuple

import numpy as np

from netpoly.learning.data.counting import (
    CountingData,
    build_counting_data,
    count_by_bitsets,
    count_by_codes,
    count_entries,
    count_members,
    get_bitset_limit,
    index_rows,
)
from netpoly.learning.data.weights import Weights
from netpoly.learning.options import MAX_CPT_SIZE
from netpoly_runtime.backends.cpu.jit import jit_kernel
from netpoly_runtime.errors import NetpolyError
from netpoly_runtime.messages import choices

_X_LOG_X = np.array([0.0, *(count * log(count) for count in range(1, 4096))])
"""Most counts are small integers, and a look-up is several times as fast as a logarithm."""


class FamilyScore(NamedTuple):
    """The marginal likelihood under a Dirichlet prior; without a prior, the penalised maximum likelihood."""

    entry_pseudocount: float = 0.0
    table_pseudocount: float = 0.0
    """Divided evenly among the entries of a CPT."""
    parameter_penalty: float = 0.0
    count_scale: float = 1.0
    """The factor of every count."""


FAMILY_SCORES: dict[str, Callable[[float, float], FamilyScore]] = {
    "k2": lambda row_count, sample_size: FamilyScore(entry_pseudocount=1.0),
    "bdeu": lambda row_count, sample_size: FamilyScore(table_pseudocount=sample_size),
    "bic": lambda row_count, sample_size: FamilyScore(parameter_penalty=max(0.0, log(row_count) / 2)),
    "log-likelihood": lambda row_count, sample_size: FamilyScore(),
}


def validate_score_name(name: str) -> None:
    if name not in tuple(FAMILY_SCORES):
        raise NetpolyError(f"There is no score {name!r}. {choices(name, [*FAMILY_SCORES])}")


class FamilyScorer:
    """Family scores over one complete dataset.

    codes: variables × rows. If it contains each row `replica_count` times, each has weight 1 / replica_count.
    score: a key of `FAMILY_SCORES`.
    """

    def __init__(
        self,
        codes: np.ndarray,
        cardinalities: Sequence[int],
        score: str,
        sample_size: float = 1.0,
        replica_count: int = 1,
        weights: Weights = None,
    ) -> None:
        self.cardinalities = cardinalities
        self._data = build_counting_data(codes, cardinalities, weights)
        row_count = (codes.shape[1] if weights is None else weights.sum()) / replica_count
        self._score = FAMILY_SCORES[score](row_count, float(sample_size))._replace(
            count_scale=1 / replica_count
        )
        self.tolerance = 1e-12 * (100 + row_count * log(row_count))
        """Closer scores are tied: this bounds the rounding error of sums of terms up to ln(row_count!)."""

    def score_family(self, child: int, parents: Sequence[int]) -> float:
        return _score_members(self._data, self._score, np.array((*parents, child), np.int64))

    def score_toggles(
        self, child: int, parents: Sequence[int], is_candidate: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Return the family's score, and the gain of adding each candidate to `parents` or removing it.

        The gain is -inf for the other variables, and for a family above `MAX_CPT_SIZE`.
        """
        return _score_toggles(self._data, self._score, np.array((*parents, child), np.int64), is_candidate)


@jit_kernel
def _score_toggles(
    data: CountingData, score: FamilyScore, family: np.ndarray, is_candidate: np.ndarray
) -> tuple[float, np.ndarray]:
    cardinalities, family_score = data.cardinalities, _score_members(data, score, family)
    entry_count, state_count = count_entries(data, family), cardinalities[family[-1]]
    gains, is_addition = np.full(len(cardinalities), -np.inf), is_candidate.copy()
    for axis, member in enumerate(family):
        is_addition[member] = False
        if is_candidate[member] and member != family[-1]:
            others = family[1:].copy()
            if axis:
                others[axis - 1] = family[0]
            gains[member] = _score_members(data, score, others) - family_score

    group, group_size = np.empty(len(cardinalities), np.int64), 0
    bitset_limit, flat_indices = get_bitset_limit(data, family), np.empty(0, np.int32)
    for candidate, cardinality in enumerate(cardinalities):
        if not is_addition[candidate] or cardinality * entry_count > MAX_CPT_SIZE:
            continue
        if data.bitset_starts[candidate] and cardinality <= bitset_limit:
            group[group_size] = candidate
            group_size += 1
            continue
        if not len(flat_indices):
            flat_indices = index_rows(data, family)
        counts = count_by_codes(data, flat_indices, entry_count, candidate)
        gains[candidate] = _score_counts(score, counts, state_count) - family_score
    if group_size:
        counts, start = count_by_bitsets(data, family, group[:group_size]), 0
        for candidate in group[:group_size]:
            stop = start + cardinalities[candidate] * entry_count
            gains[candidate] = _score_counts(score, counts[start:stop], state_count) - family_score
            start = stop
    return family_score, gains


@jit_kernel
def _score_members(data: CountingData, score: FamilyScore, family: np.ndarray) -> float:
    return _score_counts(score, count_members(data, family), data.cardinalities[family[-1]])


@jit_kernel
def _score_counts(score: FamilyScore, counts: np.ndarray, state_count: int) -> float:
    """counts: a flat contingency table, with the child's `state_count` states fastest."""
    alpha = score.entry_pseudocount + score.table_pseudocount / len(counts)
    total = -score.parameter_penalty * (len(counts) // state_count) * (state_count - 1)
    if not alpha:
        for row_start in range(0, len(counts), state_count):
            row_total, row_score = 0.0, 0.0
            for index in range(row_start, row_start + state_count):
                count = counts[np.uint64(index)] * score.count_scale
                row_total += count
                row_score += _compute_x_log_x(count)
            total += row_score - _compute_x_log_x(row_total)
        return total
    empty_entry_term, empty_row_term = lgamma(alpha), lgamma(state_count * alpha)
    for row_start in range(0, len(counts), state_count):
        row_total, row_score = 0.0, 0.0
        for index in range(row_start, row_start + state_count):
            if counts[index]:
                count = counts[index] * score.count_scale
                row_total += count
                row_score += lgamma(alpha + count) - empty_entry_term
        if row_total:
            total += row_score - (lgamma(state_count * alpha + row_total) - empty_row_term)
    return total


@jit_kernel
def _compute_x_log_x(value: float) -> float:
    index = int(value)
    return _X_LOG_X[index] if index == value and index < len(_X_LOG_X) else value * log(value)
