"""What users see of conditioning: missing observations, automatic specialisation, and dense networks."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import netpoly
from netpoly.cli.application import app
from netpoly.reference.differential_check import check_model
from netpoly_runtime.engines import specializing
from netpoly_runtime.model import get_context

CAR = Path(__file__).parents[2] / "examples" / "car.toml"


def test_a_missing_observation_is_an_error_that_names_it():
    model = netpoly.compile(CAR, targets="battery", observed=["engine", "lights"])
    for finding in (None, ["dim", "off"], {"dim": 0.5}):
        with pytest.raises(netpoly.EvidenceError, match="exactly one state for 'lights'"):
            model.query({"engine": "dead", "lights": finding})
    table = pl.DataFrame({"engine": ["dead", "dead"], "lights": ["dim", None]})
    with pytest.raises(netpoly.TableError, match="'lights'"):
        model.score(table)
    with pytest.raises(netpoly.EvidenceError, match=r"Row 0 .* 'engine'"):
        model.marginals(np.full((1, len(model.variables)), -1))


def test_other_queries_work_on_a_conditioned_model():
    evidence = {"engine": "dead", "lights": "dim"}
    general, model = netpoly.compile(CAR), netpoly.compile(CAR, observed=list(evidence))
    assert model.explain("battery", evidence) == pytest.approx(general.explain("battery", evidence))
    assert model.retract(evidence)["lights"] == pytest.approx(general.retract(evidence)["lights"])
    assert model.mpe(evidence).states == general.mpe(evidence).states


def test_check_finds_a_wrong_lookup(tmp_path):
    model = netpoly.compile(
        CAR, tmp_path / "car.py", targets="battery", observed=["engine", "lights"], form="table"
    )
    assert check_model(model, 1).passed
    model = netpoly.load(tmp_path / "car.py")
    get_context(model).engine.conditioned.program.lookups.values[-1] *= 0.5
    assert not check_model(model, 1).passed


def test_a_batch_is_specialised_and_rows_with_gaps_stay_right(build_grid, monkeypatch):
    network = build_grid(4)
    model = netpoly.compile(network, targets="1,1", form="table")
    codes = np.random.default_rng(0).integers(0, 2, (6000, 16))
    codes[:, [5, 6]], codes[::2, 7], codes[10:20, 0] = -1, -1, -1
    expected_values, expected_logs = get_context(model).general_engine.evaluate_batch(codes, [0], 1)

    monkeypatch.setattr(specializing, "_MIN_BATCH_SECONDS", 0)
    monkeypatch.setattr(specializing, "_COMPILE_SECONDS_PER_VARIABLE", 0)
    values, log_evidence = model.marginals(codes)
    (specialised,) = get_context(model).engine._specializations
    assert len(specialised.schema.observed) == 13
    assert np.allclose(values, expected_values.T, 1e-12) and np.allclose(log_evidence, expected_logs, 1e-12)

    codes[5000, 1] = 2
    with pytest.raises(netpoly.EvidenceError, match="Row 5000 of codes has 2"):
        model.marginals(codes)


def test_evidence_makes_a_dense_grid_feasible(build_grid):
    network = build_grid(40)
    model, rng = netpoly.compile(network), np.random.default_rng(0)
    evidence = {name: "01"[rng.integers(2)] for name in network.variables if rng.random() < 0.8}
    blanket = ("19,20", "20,19", "21,20", "20,21", "21,19", "19,21")
    evidence |= dict.fromkeys(blanket, "0")
    evidence.pop("20,20", None)
    weights = network.rows("20,20")[0] * network.rows("21,20")[[0, 2], 0] * network.rows("20,21")[[0, 1], 0]
    assert list(model.query(evidence)["20,20"].values()) == pytest.approx(weights / weights.sum())
    assert model.mpe(evidence).states["20,20"] == str(weights.argmax())
    assert model.sample(3, evidence, seed=0)["19,20"].to_list() == ["0"] * 3
    with pytest.raises(netpoly.TooLarge, match="estimate_posteriors"):
        model.query({})


def test_the_command_reads_uai_evidence_and_a_memory_limit(tmp_path):
    (tmp_path / "pair.uai").write_text("MARKOV\n2\n2 2\n1\n2 0 1\n\n4\n1 2 3 4\n")
    (tmp_path / "pair.evid").write_text("1 1 0\n")
    arguments = [
        "query",
        str(tmp_path / "pair.uai"),
        "--evidence-file",
        str(tmp_path / "pair.evid"),
        "--json",
    ]
    assert '"1": 0.75' in CliRunner().invoke(app, [*arguments, "--max-memory", "1GiB"]).output
    assert "not a size" in CliRunner().invoke(app, [*arguments, "--max-memory", "lots"]).output
