"""Long sequences, underflow, large interfaces, and what is refused."""

import json
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import netpoly
from netpoly import DynamicNetwork, DynamicVariable
from netpoly_runtime.sequences import online_filter, sweeps
from sequence_cases import create_pump

IDENTITY, SYMMETRIC = np.eye(2), [[0.9, 0.1], [0.1, 0.9]]


def create_components(count):
    return DynamicNetwork(
        DynamicVariable(f"x{index}", ["a", "b"], table=SYMMETRIC, previous=[f"x{index}"], initial=[0.5, 0.5])
        for index in range(count)
    )


@pytest.mark.parametrize("has_jit", [True, False])
def test_belief_entry_that_underflows_matters_later(has_jit, monkeypatch):
    """After 400 loud steps `low` has the odds 9 ** -400, and 401 quiet ones then make them 9."""
    monkeypatch.setattr(sweeps, "is_jit_available", lambda: has_jit)
    model = netpoly.compile(create_pump(IDENTITY, SYMMETRIC, [0.5, 0.5])).warm()
    table = pl.DataFrame({"noise": ["loud"] * 400 + ["quiet"] * 401})
    log_evidence = 400 * math.log(0.09) + math.log(0.5)
    filtered, smoothed = model.filter_sequences(table, "wear"), model.smooth_sequences(table, "wear")
    assert filtered["wear=low"][399] == 0
    assert filtered.row(-1)[1:] == pytest.approx((0.9, 0.1, log_evidence), rel=1e-9)
    np.testing.assert_allclose(smoothed["wear=low"], 0.9, rtol=1e-9)
    assert set(model.decode_sequences(table, "wear")["mpe(wear)"]) == {"low"}
    if has_jit:
        online = model.create_filter()
        results = [online.update({"noise": state}) for state in table["noise"]]
        assert (results[-1]["wear"]["low"], online.log_evidence) == pytest.approx(
            (0.9, log_evidence), rel=1e-9
        )
        assert len(pickle.dumps(online)) < len(pickle.dumps(model.create_filter())) + 100


def test_filters_in_threads_share_a_warm_model(monkeypatch):
    model = netpoly.compile(create_pump(SYMMETRIC)).warm()
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"unit": np.arange(8).repeat(50), "noise": rng.choice(["quiet", "loud"], 400)})
    numpy_steps, evaluate_step = [], online_filter.evaluate_step
    monkeypatch.setattr(
        online_filter, "evaluate_step", lambda *arguments: numpy_steps.append(1) or evaluate_step(*arguments)
    )

    def filter_unit(rows):
        online = model.create_filter()
        return [
            (online.update({"noise": state})["wear"]["high"], online.log_evidence) for state in rows["noise"]
        ]

    with ThreadPoolExecutor(4) as pool:
        actual = np.concatenate(list(pool.map(filter_unit, table.partition_by("unit"))))
    expected = model.filter_sequences(table, sequence="unit").select("wear=high", "log_evidence")
    np.testing.assert_allclose(actual, expected.to_numpy(), rtol=1e-11)
    assert len(numpy_steps) == 8  # Only the first step of each filter.


@pytest.mark.parametrize("create_model", [netpoly.compile, netpoly.interpret])
def test_weights_of_a_static_variable_underflow_together(create_model):
    network = DynamicNetwork([DynamicVariable("site", ["a", "b"], table=[0.5, 0.5], is_static=True)])
    table = pl.DataFrame({"a": [1e-200, 1e-200, 1, 3], "b": [1.0, 1, 1e-200, 1e-200]})
    smoothed = create_model(network).smooth_sequences(table, columns={"a": "site=a", "b": "site=b"})
    assert smoothed.row(0)[2:] == pytest.approx((0.75, 0.25, math.log(2) - 400 * math.log(10)))


def test_million_steps_agree_with_hmmlearn():
    hmm = pytest.importorskip("hmmlearn.hmm")
    network, codes = create_pump([[0.95, 0.05], [0.2, 0.8]]), np.random.default_rng(0).integers(2, size=10**6)
    peer = hmm.CategoricalHMM(2, implementation="scaling")
    peer.startprob_, peer.transmat_ = network.initial_table("wear"), network.table("wear")
    peer.emissionprob_ = network.table("noise")
    log_evidence, expected = peer.score_samples(codes[:, None])
    table = pl.DataFrame({"noise": pl.Series(["quiet", "loud"])[codes]})
    smoothed = netpoly.compile(network).smooth_sequences(table, "wear")
    np.testing.assert_allclose(smoothed["wear=high"], expected[:, 1], rtol=1e-11)
    assert smoothed["log_evidence"][0] == pytest.approx(log_evidence, rel=1e-11)


def test_large_interface_is_unrolled_or_refused():
    model = netpoly.compile(create_components(20))
    smoothed = model.smooth_sequences(pl.DataFrame({"x0": [None, "a"]}))
    assert smoothed["x0=a"].to_list() == pytest.approx([0.9, 1])
    for call in (lambda: model.filter_sequences(pl.DataFrame({"x0": ["a", None] * 50})), model.create_filter):
        with pytest.raises(netpoly.TooLarge, match=r"20 variables .* 1.0e\+06 joint states"):
            call()


def test_observed_columns_leave_the_interface():
    table = pl.DataFrame({f"x{index}": ["a"] * 100 for index in range(19)})
    filtered = netpoly.compile(create_components(20)).filter_sequences(table)
    assert filtered["log_evidence"][-1] == pytest.approx(19 * (math.log(0.5) + 99 * math.log(0.9)))


def test_max_memory_limits_the_beliefs():
    model, table = netpoly.compile(create_pump(), max_memory=1000), pl.DataFrame({"noise": ["loud"] * 100})
    assert model.filter_sequences(table)["wear=high"][-1] == pytest.approx(1)
    with pytest.raises(netpoly.TooLarge, match="100 steps"):
        model.smooth_sequences(table)


def test_observed_variable_needs_a_state_in_every_row():
    model = netpoly.compile(create_pump(), targets="wear", observed="noise")
    assert model.predict_sequences(pl.DataFrame({"noise": ["quiet"]}))["wear=low"][0] == pytest.approx(
        0.96 * 0.95
    )
    with pytest.raises(netpoly.EvidenceError, match=r"Row 1 .* 'noise'"):
        model.filter_sequences(pl.DataFrame({"noise": ["loud", None]}))
    with pytest.raises(netpoly.EvidenceError, match="'noise'"):
        model.create_filter().update()


@pytest.mark.parametrize("option", [{"standalone": True}, {"queries": "mpe"}, {"form": "sliced"}])
def test_options_of_static_modules_are_refused(option, tmp_path):
    with pytest.raises(netpoly.NetpolyError, match=f"option {next(iter(option))} does not apply"):
        netpoly.compile(create_pump(), tmp_path / "pump.py", **option)


def test_static_queries_are_refused():
    model = netpoly.compile(create_pump())
    assert not hasattr(model, "query")
    with pytest.raises(netpoly.ModelError, match="filter_sequences"):
        model.score(pl.DataFrame({"noise": ["loud"]}))


def test_module_needs_neither_compiler_nor_numba(tmp_path):
    netpoly.compile(create_pump(), tmp_path / "pump.py")
    script = """
import sys
sys.modules.update(dict.fromkeys(["netpoly", "sympy", "networkx", "numba"]))
import polars as pl, pump
table = pl.DataFrame({"noise": ["loud"] * 1000})
print(pump.model.create_filter().update({"noise": "loud"})["wear"]["high"])
print(pump.model.smooth_sequences(table)["wear=high"][-1])
print(pump.model.decode_sequences(table)["mpe(wear)"][-1])
"""
    output = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    filtered, smoothed, state = output.stdout.split() or pytest.fail(output.stderr)
    assert (float(filtered), float(smoothed), state) == (pytest.approx(0.28), pytest.approx(1), "high")


def test_umbrella(shared):
    expected = json.loads((shared / "temporal/expected.json").read_text())["umbrella.xdsl"]
    model = netpoly.compile(shared / "temporal/umbrella.xdsl")
    smoothed = model.smooth_sequences(pl.DataFrame({"Umbrella": [None, "true", None, "false", None]}))
    np.testing.assert_allclose(smoothed["log_evidence"], expected["log_evidence"])
    for copy, values in expected["smoothed"].items():
        name, _, step = copy.rstrip("]").partition("[")
        row = smoothed.row(int(step or 0), named=True)
        assert [row[f"{name}={state}"] for state in model.states(name)] == pytest.approx(values)


def test_decisions_are_refused(shared):
    with pytest.raises(netpoly.ModelError, match=r"has the decision .*unroll"):
        netpoly.compile(shared / "temporal/vehicle_lane.xdsl")
