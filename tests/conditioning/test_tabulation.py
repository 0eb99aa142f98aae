"""Plans that are rooted at their target, and messages that are computed in advance."""

import numpy as np
import pytest
from benchmarks.harness.synthetic import build_band, build_chain, fill_tables

import netpoly
from netpoly.network.definition import build_factor_graph, build_schema
from netpoly.pipeline.planning.search import find_plan
from netpoly.pipeline.planning.tabulation import tabulate_messages
from netpoly.pipeline.problem.builders import build_posterior_problem


def create_plan(network, target, observed):
    schema = build_schema(network, [target], observed, observed)
    return find_plan(build_posterior_problem(build_factor_graph(network), schema))


@pytest.mark.parametrize("target", ["v0", "v7", "v19"])
def test_the_last_step_has_the_only_targets_indicators(target):
    plan = create_plan(fill_tables(build_band(20, 2, 4), (2, 3)), target, ["v3", "v12"])
    assert plan.problem.outputs[0] in (plan.steps[-1].left, plan.steps[-1].right)


def test_a_chain_between_the_target_and_its_evidence_becomes_one_lookup():
    plan = create_plan(fill_tables(build_chain(40), (3,)), "v20", ["v39"])
    assert len(plan.steps) > 40
    assert len(tabulate_messages(plan).steps) == 2


@pytest.mark.parametrize("kind", ["bayesian", "possibilistic-product", "possibilistic-min"])
@pytest.mark.parametrize("form", ["table", "sliced"])
def test_tabulated_programs_agree_with_the_interpreter(kind, form):
    network, rng = fill_tables(build_band(24, 2, 4), (2, 3, 1), kind=kind), np.random.default_rng(0)
    observed, inputs = network.variables[1::3], network.variables[:1]
    codes = np.column_stack([rng.integers(0, len(network.states(name)), 70) for name in network.variables])
    codes[:, ~np.isin(network.variables, observed + inputs)] = -1
    model = netpoly.compile(network, targets=["v9", "v12"], inputs=inputs, observed=observed, form=form)
    expected = netpoly.interpret(network, ["v9", "v12"]).marginals(codes)
    for _ in range(2):
        for actual_part, expected_part in zip(model.marginals(codes), expected, strict=True):
            np.testing.assert_allclose(actual_part, expected_part, rtol=1e-10)
        model.warm()


def test_a_message_that_underflows_is_not_tabulated():
    builder = netpoly.Builder(states=["a", "b"]).add("root", table=[0.5, 0.5])
    for name, factor in zip("xyz", (2, 1, 1), strict=True):
        builder.add(name, parents=["root"], table=[[1e-200, 1], [factor * 1e-200, 1]])
    result = netpoly.compile(builder.build(), targets="root", observed=[*"xyz"]).query(
        dict.fromkeys("xyz", "a")
    )
    assert result["root"]["a"] == pytest.approx(1 / 3)
    assert result.log_evidence == pytest.approx(np.log(1.5) - 600 * np.log(10))


@pytest.mark.parametrize("state_count", [127, 128, 300])
@pytest.mark.parametrize("observed", [None, "v1"])
def test_codes_at_and_past_the_range_of_a_byte(state_count, observed):
    network = fill_tables(build_chain(2), (2, state_count))
    codes = np.column_stack([np.full(state_count, -1), np.arange(state_count)])
    model = netpoly.compile(network, targets="v0", observed=observed, form="table").warm()
    joint = (network.table("v0")[:, None] * network.table("v1")).T
    np.testing.assert_allclose(model.marginals(codes)[0], joint / joint.sum(axis=1, keepdims=True))
    codes[40, 1] = state_count
    with pytest.raises(netpoly.EvidenceError):
        model.marginals(codes)
