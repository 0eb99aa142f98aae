"""Conditioned, deferred and cutset programs against enumeration."""

import math
import pickle
import warnings
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netpoly
import oracle
import strategies
from netpoly.driver import cached_compile
from netpoly.pipeline.planning import search
from netpoly.pipeline.planning.cutset import CutsetTree
from netpoly_runtime.engines import exact
from netpoly_runtime.engines.cutset import CutsetEngine
from netpoly_runtime.model import get_context


def draw_subset(data, names):
    return [name for name in names if data.draw(st.booleans())]


def assert_query_matches(model, network, evidence):
    expected = oracle.compute_posterior(network, evidence)
    if expected is None:
        with pytest.raises(netpoly.ImpossibleEvidence):
            model.query(evidence)
        return
    result = model.query(evidence)
    assert dict(result) == {name: pytest.approx(expected[0][name], abs=1e-12) for name in model.targets}
    assert result.log_evidence == pytest.approx(expected[1], abs=1e-9)


def assert_marginals_match(model, network, codes):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", netpoly.ImpossibleRowsWarning)
        values, log_evidence = model.marginals(codes)
    for row, actual, actual_log in zip(codes, values, log_evidence, strict=True):
        pairs = zip(network.variables, row, strict=True)
        expected = oracle.compute_posterior(
            network, {name: network.states(name)[code] for name, code in pairs if code >= 0}
        )
        if expected is None:
            assert actual_log == -math.inf and np.isnan(actual).all()
        else:
            flat = [value for name in model.targets for value in expected[0][name].values()]
            assert actual == pytest.approx(flat, abs=1e-12)
            assert actual_log == pytest.approx(expected[1], abs=1e-9)


def draw_codes(data, network, observed):
    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    lows = [0 if name in observed else -1 for name in network.variables]
    return rng.integers(lows, [len(network.states(name)) for name in network.variables], (3, len(lows)))


def draw_evidence(data, network, observed):
    hard = {name: data.draw(st.sampled_from(network.states(name))) for name in observed}
    return data.draw(strategies.evidence(network)) | hard


@pytest.mark.parametrize(
    ("kind", "form", "uses_kernels"),
    [
        *product(strategies.KINDS, [None, "sliced"], [False]),
        *product(strategies.KINDS, ["table"], [True]),
        ("bayesian", "sliced", True),
    ],
)
@settings(max_examples=15)
@given(data=st.data())
def test_observed_variables_are_looked_up(kind, form, uses_kernels, data):
    network = data.draw(strategies.networks(kind, max_variables=5))
    observed = draw_subset(data, network.variables) or network.variables[:1]
    targets = draw_subset(data, network.variables) or None
    model = pickle.loads(
        pickle.dumps(netpoly.compile(network, targets=targets, observed=observed, form=form))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact.ExactEngine, "_is_numpy_faster", lambda *_: not uses_kernels)
        assert_query_matches(model, network, draw_evidence(data, network, observed))
        assert_marginals_match(model, network, draw_codes(data, network, observed))


@pytest.mark.parametrize("kind", strategies.KINDS)
@settings(max_examples=20)
@given(data=st.data())
def test_a_deferred_model_plans_for_the_evidence(kind, data):
    network = data.draw(strategies.networks(kind, max_variables=5))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cached_compile, "_DEFERRAL_TERM_THRESHOLD", -1)
        patch.setattr(cached_compile.disk_cache, "load_entry", lambda key: None)
        model = netpoly.compile(network, targets=draw_subset(data, network.variables) or None)
    assert model.form == "deferred"
    evidence = data.draw(strategies.evidence(network))
    for _ in range(2):  # The second query of a pattern takes another program.
        assert_query_matches(model, network, evidence)
    assert_marginals_match(model, network, draw_codes(data, network, draw_subset(data, network.variables)))
    values, partition = oracle.compute_joint(network, evidence), oracle.compute_joint(network).values()
    if best_value := max(values.values()):
        best = model.mpe(evidence)
        assert values[tuple(best.states.values())] == pytest.approx(best_value)
        assert best.log_value == pytest.approx(
            math.log(best_value / (sum(partition) if kind == "markov" else 1)), abs=1e-9
        )


@pytest.mark.parametrize("kind", strategies.KINDS)
@pytest.mark.parametrize("form", [None, "sliced"])
@settings(max_examples=15)
@given(data=st.data())
def test_any_cutset_gives_the_same_results(kind, form, data, tmp_path_factory):
    network = data.draw(strategies.networks(kind, max_variables=5))
    observed = draw_subset(data, network.variables[1:3])

    def select_cutset(tree, max_memory, max_terms):
        in_use = {variable for scope in tree.scopes for variable in scope} - set(
            map(network.variables.index, observed)
        )
        return CutsetTree(tree, tuple(draw_subset(data, sorted(in_use & set(range(len(network.variables)))))))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_needs_cutset", lambda cost, max_memory: max_memory == 10**6)
        patch.setattr(search, "select_cutset", select_cutset)
        patch.setattr(cached_compile.disk_cache, "load_entry", lambda key: None)
        path = tmp_path_factory.mktemp("cutset") / "model.py"
        netpoly.compile(network, path, observed=observed, form=form, max_memory=10**6)
    model = netpoly.load(path)
    assert_query_matches(model, network, draw_evidence(data, network, observed))
    assert_marginals_match(model, network, draw_codes(data, network, observed))


def build_star(child_count):
    children = [
        netpoly.Variable(f"C{i}", ["y", "n"], ["H"], [[0.1, 0.9], [0.9, 0.1]]) for i in range(child_count)
    ]
    return netpoly.Network([netpoly.Variable("H", ["h0", "h1"], [], [0.5, 0.5]), *children])


@pytest.mark.parametrize("options", [{"form": "table"}, {"max_memory": 50_000}])
def test_conditioning_survives_underflow(options):
    network = build_star(801)
    if "form" in options:
        options |= {"observed": network.variables[1:]}
    model = netpoly.compile(network, targets="H", **options)
    expected_log = 400 * math.log(0.09) + math.log(0.5)
    result = model.query({f"C{i}": "yn"[i % 2] for i in range(801)})
    assert (result["H"]["h0"], result.log_evidence) == pytest.approx((0.1, expected_log))
    values, log_evidence = model.marginals(np.tile([-1, *np.arange(801) % 2], (40, 1)))
    assert (*values[-1], log_evidence[-1]) == pytest.approx((0.1, 0.9, expected_log))


@pytest.mark.parametrize("kind", ["bayesian", "possibilistic-min"])
def test_max_memory_bounds_the_workspace(kind, build_grid, tmp_path):
    network, evidence = build_grid(9, kind), {"8,8": "1", "4,4": {"0": 0.2, "1": 0.9}}
    model = netpoly.compile(network, tmp_path / "grid.py", max_memory=120_000)
    engine = get_context(model).engine
    assert isinstance(engine, CutsetEngine)
    assert engine.program.contractions.entry_count * 8 <= 120_000
    expected = netpoly.interpret(network).query(evidence)
    for actual in (model.query(evidence), netpoly.compile(network, max_memory=120_000).query(evidence)):
        assert dict(actual) == {name: pytest.approx(expected[name]) for name in expected}
        assert actual.log_evidence == pytest.approx(expected.log_evidence)


@pytest.mark.parametrize("degree", [0.001, 0.1, 0.3, 0.35, 0.7])
def test_a_cutset_keeps_max_min_degrees_and_ties_exact(degree, build_grid, tmp_path):
    network, evidence = (
        build_grid(4, "possibilistic-min"),
        {"3,3": {"1": degree}, "0,0": {"0": 1, "1": degree}},
    )
    model = netpoly.compile(network, tmp_path / "grid.py", max_memory=4000)
    assert isinstance(get_context(model).engine, CutsetEngine)
    assert dict(model.query(evidence)) == dict(netpoly.compile(network).query(evidence))


def test_a_deferred_partition_function_omits_a_variable_that_no_query_sums(monkeypatch):
    variables = [netpoly.Variable(name, ["0", "1"]) for name in ("isolated", "a", "b")]
    network = netpoly.Network(variables, "markov", [netpoly.Potential(["a", "b"], [1, 2, 3, 4])])
    monkeypatch.setattr(cached_compile, "_DEFERRAL_TERM_THRESHOLD", -1)
    model = netpoly.compile(network, targets="a", inputs="b")
    assert model.form == "deferred"
    assert_query_matches(model, network, {"b": "0"})
