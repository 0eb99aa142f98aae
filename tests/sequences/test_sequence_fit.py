"""EM on sequences."""

import json
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings

import netpoly
import oracle
from netpoly import DynamicNetwork, DynamicVariable, Gate
from netpoly.learning import fit_sequences
from netpoly_runtime.sequences import sweeps
from sequence_cases import cases, create_pump

pytestmark = pytest.mark.filterwarnings("ignore::netpoly.LearningWarning")


def count_by_enumeration(case):
    """Return {(variable, whether the table is only for step 0): counts}; None for impossible evidence."""
    network, counts = case.network, {}
    for steps in case.sequences:
        unrolled, evidence = case.compute_joint(steps)
        shape = [len(unrolled.states(name)) for name in unrolled.variables]
        joint = np.reshape([*oracle.compute_joint(unrolled, evidence).values()], shape)
        if not joint.any():
            return None
        for name in network.variables:
            for step in range(1 if network.is_static(name) else len(steps)):
                copy = case.get_copy(name, step)
                axes = [unrolled.variables.index(each) for each in (*unrolled.parents(copy), copy)]
                key = name, bool(network.previous(name)) and step == 0
                counts[key] = counts.get(key, 0) + np.einsum(joint / joint.sum(), range(joint.ndim), axes)
    return counts


@pytest.mark.parametrize("numpy_seconds", [np.inf, 0])
def test_one_iteration_agrees_with_enumeration(numpy_seconds, monkeypatch):
    monkeypatch.setattr(sweeps, "_NUMPY_BUDGET_SECONDS", numpy_seconds)
    monkeypatch.setattr(fit_sequences, "break_latent_symmetry", lambda network, codes, cpts: cpts)

    @given(cases("bayesian", gates=False, sequence_counts=(2, 1, 9)))
    @settings(max_examples=12, phases=[Phase.generate])
    def check_iteration(case):
        options = {"sequence": "unit", "order": "time", "columns": case.columns}
        if (counts := count_by_enumeration(case)) is None:
            with pytest.raises(netpoly.TableError, match="impossible"):
                netpoly.fit(case.network, case.table, 0, 1, **options)
            return
        fitted = netpoly.fit(case.network, case.table, 0, 1, **options)
        for (name, is_initial), family_counts in counts.items():
            before, after = (
                (each.initial_table if is_initial else each.table)(name) for each in (case.network, fitted)
            )
            totals = family_counts.sum(axis=-1, keepdims=True)
            expected = np.divide(family_counts, totals, out=before.copy(), where=totals > 0)
            np.testing.assert_allclose(after, expected, atol=1e-12)

    check_iteration()


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    is_high = (rng.random((300, 8)) < 0.15).cumsum(axis=1).ravel() > 0
    noise = np.where(rng.random(2400) < np.where(is_high, 0.85, 0.1), "loud", "quiet")
    return pl.DataFrame({"unit": np.arange(2400) // 8, "noise": noise})


def test_zeros_stay_under_a_prior(table):
    fitted = netpoly.fit(create_pump(), table, sequence="unit")
    assert fitted.table("wear")[1].tolist() == [0, 1]
    np.testing.assert_allclose(
        [fitted.table("wear")[0, 1], *fitted.table("noise")[:, 1]], [0.15, 0.1, 0.85], atol=0.04
    )
    observed = pl.DataFrame({"wear": ["low", "low", "high", "high"]})
    np.testing.assert_allclose(netpoly.fit(create_pump(), observed).table("wear"), [[0.5, 0.5], [0, 1]])


@pytest.mark.parametrize(
    ("fixed", "changes"), [("noise", [1, 1, 0]), ("wear", [0, 0, 1]), ("wear[t=0]", [0, 1, 1])]
)
def test_fixed_tables(table, fixed, changes):
    networks = create_pump(), netpoly.fit(create_pump(), table, iterations=2, fixed=fixed, sequence="unit")
    tables = ([each.initial_table("wear"), each.table("wear"), each.table("noise")] for each in networks)
    assert [not np.array_equal(*pair) for pair in zip(*tables, strict=True)] == changes


def test_uniform_start_is_perturbed(table):
    fitted = netpoly.fit(create_pump(*[np.full((2, 2), 0.5)] * 2, [0.5, 0.5]), table, 0, sequence="unit")
    assert np.ptp(fitted.table("noise")[:, 1]) > 0.6


def test_links_of_a_gate_are_fitted():
    gate = Gate("max", links={"x": [[1, 0], [0.5, 0.5]]}, leak=[0.5, 0.5])
    network = DynamicNetwork(
        [DynamicVariable("x", ["off", "on"], gate=gate, previous=["x"], initial=[0.5, 0.5])]
    )
    pairs = [["off", "off"]] * 3 + [["off", "on"], ["on", "off"]] + [["on", "on"]] * 3
    table = pl.DataFrame({"unit": np.arange(16) // 2, "x": np.ravel(pairs)})
    fitted = netpoly.fit(network, table, 0, sequence="unit")
    assert fitted.variable("x").gate is not None
    np.testing.assert_allclose(fitted.table("x"), [[0.75, 0.25], [0.25, 0.75]], atol=1e-5)


def test_refusals(table):
    with pytest.raises(netpoly.NetpolyError, match="weights does not apply"):
        netpoly.fit(create_pump(), table, weights="unit")
    with pytest.raises(netpoly.NetpolyError, match="needs a dynamic network"):
        netpoly.fit(create_pump().unroll(1), table, sequence="unit")
    with pytest.raises(netpoly.NetpolyError, match="no variable 'waer'"):
        netpoly.fit(create_pump(), table, fixed="waer")


def test_forget_se(shared):
    expected = json.loads((shared / "temporal/expected.json").read_text())["forget_se.csv"]["skills"]
    start = create_pump([[0.85, 0.15], [0, 1]], [[0.75, 0.25], [0.1, 0.9]], [0.6, 0.4])
    noise = pl.when(pl.col("correct") == 1).then(pl.lit("loud")).otherwise(pl.lit("quiet"))
    responses = pl.read_csv(shared / "temporal/forget_se.csv", schema_overrides={"correct": pl.Float64})
    responses, options = responses.with_columns(noise=noise), {"sequence": "user_id", "order": "log_id"}
    for skill, values in expected.items():
        table = responses.filter(sequence_id=int(skill))
        fitted = netpoly.fit(start, table, pseudocount=0, iterations=20, **options)
        log_likelihoods = [
            netpoly.compile(each)
            .smooth_sequences(table, "wear", **options)
            .unique("user_id")["log_evidence"]
            .sum()
            for each in (start, fitted)
        ]
        parameters = (
            fitted.initial_table("wear")[1],
            fitted.table("wear")[0, 1],
            *fitted.table("noise")[[0, 1], [1, 0]],
        )
        assert [*log_likelihoods, *parameters] == pytest.approx([*values.values()], rel=1e-9)


def test_knowledge_tracing_example(shared):
    pytest.importorskip("matplotlib")
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/knowledge_tracing.py"))
    responses = example["read_responses"](shared / "temporal/forget_se.csv")
    responses = responses.filter(pl.col("student") < responses["student"].quantile(0.1))
    flipped = pl.concat(
        [
            responses[:-1],
            responses[-1:].with_columns(pl.col("answer").replace({"right": "wrong", "wrong": "right"})),
        ]
    )
    predictions = [
        example["predict_answers"](responses, rows).select("tracing", "average")
        for rows in (responses, flipped)
    ]
    np.testing.assert_allclose(*predictions, atol=1e-9)  # No prediction depends on its own answer.
