"""`estimate_posteriors` against brute force: exact results, interval coverage, and refusals."""

import json
import math
import pickle
from functools import cache
from itertools import combinations, count
from unittest.mock import patch

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import netpoly
import oracle
import strategies
from example_networks import create_grid
from netpoly.cli.application import app
from netpoly.network.definition import Network, Potential, Variable

STATES = ["0", "1"]


def build_markov_network(shape, tables):
    """`tables` maps tuples of variable indices to arrays."""
    variables = [Variable(f"V{i}", [str(state) for state in range(size)]) for i, size in enumerate(shape)]
    potentials = [Potential([f"V{i}" for i in scope], table.ravel()) for scope, table in tables.items()]
    return Network(variables, "markov", potentials)


def compute_marginals(shape, tables):
    joint, axes = np.ones(shape), range(len(shape))
    for scope, table in tables.items():
        joint = joint * np.expand_dims(table, [axis for axis in axes if axis not in scope])
    return np.concatenate([joint.sum(tuple({*axes} - {axis})) for axis in axes]) / joint.sum()


@cache
def build_complete_graph(name):
    """Return a model with a tiny `max_memory`, and its marginals by brute force."""
    shape, deviation, zero_fraction = {
        "binary": ((2,) * 16, 0.5, 0),
        "zeros": ((3,) * 11, 0.5, 0.05),
        "many states": ((9,) * 6, 1.0, 0),
    }[name]
    random, tables = np.random.default_rng(0), {}
    for scope in combinations(range(len(shape)), 2):
        size = [shape[variable] for variable in scope]
        tables[scope] = random.lognormal(0, deviation, size) * (random.random(size) >= zero_fraction)
    return netpoly.compile(build_markov_network(shape, tables), max_memory=1), compute_marginals(
        shape, tables
    )


def flatten_values(result):
    return np.array([value for distribution in result.values() for value in distribution.values()])


@settings(max_examples=60)
@given(st.data())
def test_an_enumerated_cutset_matches_brute_force(data):
    network = data.draw(st.sampled_from(["bayesian", "markov"]).flatmap(strategies.networks))
    evidence = data.draw(strategies.evidence(network))
    targets = data.draw(st.lists(st.sampled_from(network.variables), min_size=1, unique=True))
    model, expected = netpoly.compile(network, max_memory=1), oracle.compute_posterior(network, evidence)
    # Without the linear allowance of memory, even these networks are split.
    with patch("netpoly.driver.estimation._MIN_ENTRIES_PER_STEP", 0):
        if expected is None:
            with pytest.raises(netpoly.ImpossibleEvidence):
                model.estimate_posteriors(evidence, targets)
            return
        result = model.estimate_posteriors(evidence, targets, timeout=1000)
    assert result.is_exact
    assert list(result) == targets
    assert result.log_evidence == pytest.approx(expected[1], abs=1e-9)
    for name in targets:
        assert result[name] == pytest.approx(expected[0][name], abs=1e-9)
        assert not any(result.standard_error[name].values())


@pytest.mark.parametrize("name", ["binary", "zeros", "many states"])
def test_the_intervals_cover_the_marginals_without_being_wide(name):
    model, expected = build_complete_graph(name)
    scores = []
    for seed in range(5):
        result = model.estimate_posteriors(timeout=1000, sample_count=600, seed=seed)
        assert not result.is_exact
        scores.append(np.abs(flatten_values(result) - expected) / flatten_values(result.standard_error))
    assert np.mean(np.array(scores) <= 1.96) >= 0.9
    assert np.sqrt(np.mean(np.square(scores))) > 0.4


def test_a_second_mode_is_found():
    """Belief propagation settles on the heavier of this ferromagnet's two modes."""
    shape = (2,) * 16
    tables = dict.fromkeys(combinations(range(16), 2), np.array([[9.0, 1], [1, 9]])) | {
        (0,): np.array([1, 3.0])
    }
    model = netpoly.compile(build_markov_network(shape, tables), max_memory=1)
    result = model.estimate_posteriors(timeout=1000, sample_count=400)
    assert not result.is_exact
    assert flatten_values(result) == pytest.approx(compute_marginals(shape, tables), abs=1e-3)


def test_the_seed_and_sample_count_determine_the_result():
    model, _ = build_complete_graph("binary")
    first, second, other = (
        model.estimate_posteriors(timeout=1000, sample_count=400, seed=seed).to_dict() for seed in (1, 1, 2)
    )
    assert first == second != other


def test_sampling_stops_at_the_timeout():
    """The clock advances by a fixed step per reading, so the test does not depend on the machine's speed."""
    network, ticks = create_grid(10), count()
    evidence = {"G9_9": "1", "G5_9": {"0": 0.2, "1": 1}}
    model, expected = netpoly.compile(network, max_memory=1), netpoly.compile(network).query(evidence)
    with (
        patch("netpoly_runtime.estimation.deadline.monotonic", lambda: 1000 * next(ticks)),
        patch("netpoly_runtime.estimation.estimator.MAX_PARTICLE_COUNT", 32),
        patch("netpoly_runtime.estimation.estimator.MAX_ENUMERATED_SLICES", 0),
    ):
        result = model.estimate_posteriors(evidence, timeout=3e6)
        assert 3000 < next(ticks) < 3100
        with pytest.raises(netpoly.NetpolyError, match="timeout=5 s expired"):
            model.estimate_posteriors(evidence, timeout=5)
    errors = flatten_values(result.standard_error)
    assert not result.is_exact
    assert (np.abs(flatten_values(result) - flatten_values(expected)) <= 5 * errors + 1e-12).all()
    assert result.log_evidence == pytest.approx(expected.log_evidence, abs=0.2)
    assert result.standard_error["G9_9"] == {"0": 0, "1": 0}


def test_a_network_past_the_planners_limit_is_estimated():
    model, expected = build_complete_graph("binary")
    with patch("netpoly.pipeline.planning.search.MAX_ORDER_COST", 1):
        result = model.estimate_posteriors(timeout=1000, sample_count=600)
    assert (np.abs(flatten_values(result) - expected) <= 5 * flatten_values(result.standard_error)).all()


def build_colouring_network(variable_count, colour_count):
    """All variables must differ, which is impossible with fewer colours, although it is arc consistent."""
    tables = dict.fromkeys(combinations(range(variable_count), 2), 1 - np.eye(colour_count))
    return build_markov_network((colour_count,) * variable_count, tables)


@pytest.mark.parametrize(
    ("sample_count", "error", "message"),
    [(40, netpoly.NetpolyError, "may be impossible"), (10**5, netpoly.ImpossibleEvidence, "is impossible")],
)
def test_evidence_is_called_impossible_only_if_that_is_proven(sample_count, error, message):
    model = netpoly.compile(build_colouring_network(6, 6), max_memory=1)
    evidence = {name: list("01234") for name in model.variables}
    with pytest.raises(netpoly.NetpolyError, match=message) as caught:
        model.estimate_posteriors(evidence, timeout=1000, sample_count=sample_count)
    assert caught.type is error


@pytest.mark.parametrize("kind", ["possibilistic-min", "possibilistic-product"])
def test_a_possibilistic_network_is_exact_or_refused(kind):
    def build_model(side):
        structure, rows = create_grid(side), [[1, 0.2], [0.5, 1], [1, 0.7], [0.1, 1]]
        variables = [
            Variable(name, STATES, structure.parents(name), rows[: 2 ** len(structure.parents(name))])
            for name in structure.variables
        ]
        return netpoly.compile(Network(variables, kind), max_memory=2**16)

    small = build_model(9)
    result = small.estimate_posteriors({"G8_8": "1"}, timeout=1000)
    assert result.is_exact
    assert flatten_values(result) == pytest.approx(flatten_values(small.query({"G8_8": "1"})))
    with (
        patch("netpoly_runtime.estimation.deadline.monotonic", lambda: 0),
        pytest.raises(netpoly.TooLarge, match=f"cannot sample a {kind} network"),
    ):
        small.estimate_posteriors({"G8_8": "1"}, timeout=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"timeout": 0},
        {"timeout": math.nan},
        {"timeout": "1"},
        {"sample_count": 0},
        {"seed": -1},
        {"seed": 0.5},
    ],
)
def test_an_invalid_argument_is_named(options):
    with pytest.raises(netpoly.NetpolyError, match=f"{next(iter(options))} must be"):
        netpoly.compile(create_grid(2)).estimate_posteriors(**options)


def test_a_model_that_fits_in_memory_gives_its_exact_result():
    model = netpoly.compile(create_grid(3))
    result = model.estimate_posteriors({"G2_2": "1"}, ["G1_1", "G0_0"])
    assert result.is_exact
    assert dict(result) == dict(model.query({"G2_2": "1"}, ["G1_1", "G0_0"]))
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_the_command_prints_the_diagnostics(tmp_path):
    path = tmp_path / "grid.bif"
    netpoly.write(create_grid(7), path)
    arguments = ["query", str(path), "-e", "G6_6=1", "-t", "G3_3", "--max-memory", "1"]
    sampling = ["--estimate", "--timeout", "1000", "--sample-count", "600", "--seed", "3"]
    printed = json.loads(
        CliRunner().invoke(app, [*arguments, *sampling, "--json"], catch_exceptions=False).output
    )
    expected = netpoly.compile(path, targets=["G3_3"], max_memory=1).estimate_posteriors(
        {"G6_6": "1"}, timeout=1000, sample_count=600, seed=3
    )
    assert printed == expected.to_dict()
    assert printed["is_exact"] is False
    assert printed["standard_error"]["G3_3"]["0"] > 0
    assert f"effective_sample_size = {printed['effective_sample_size']:.0f}" in str(expected)
    assert "--seed applies only with --estimate" in str(
        CliRunner().invoke(app, [*arguments, "--seed", "3"]).exception
    )
