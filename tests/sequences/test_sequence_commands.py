"""The commands on dynamic networks."""

import io
import shutil
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import netpoly
from netpoly.cli.application import app
from netpoly.reference.sequence_check import check_dynamic_model
from netpoly_runtime.ir.step import Task
from netpoly_runtime.sequences import online_filter, sweeps
from netpoly_runtime.sequences.model import get_engine
from netpoly_runtime.sequences.step_engine import create_general_key
from sequence_cases import create_pump

EXAMPLES = Path(__file__).parents[2] / "examples"
FROZEN = Path(__file__).parents[1] / "frozen/format-2/dynamic"


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    for name in ("pump.toml", "pump_log.csv"):
        shutil.copy(EXAMPLES / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("command", ["filter", "smooth", "predict", "decode"])
def test_command_agrees_with_its_method(run_command, command):
    table, method = pl.read_csv("pump_log.csv"), getattr(netpoly.compile("pump.toml"), f"{command}_sequences")
    expected = method(table, "wear", sequence="unit", step="day")
    output = run_command(f"{command} pump.toml pump_log.csv -t wear --sequence unit --step day").stdout
    assert_frame_equal(pl.read_csv(io.StringIO(output)), expected)
    table.write_parquet("log.parquet", row_group_size=2)
    run_command(f"{command} pump.toml log.parquet -t wear --sequence unit --order day -o out.parquet")
    assert_frame_equal(pl.read_parquet("out.parquet"), expected)


def test_compile_and_check(run_command):
    run_command("compile pump.toml -o steps.py")
    source = Path("steps.py").read_text()
    run_command("compile steps.py")
    assert Path("steps.py").read_text() == source
    assert run_command("check steps.py --rounds 2").exit_code == 0
    Path("steps.py").write_text(source.replace("[0.8, 0.2]", "[0.6, 0.4]"))
    assert run_command("check steps.py").exit_code == 1


@pytest.mark.parametrize("task", ["filter", "smooth", "decode"])
def test_check_finds_a_corrupted_step_program(task, tmp_path, monkeypatch):
    for module in (sweeps, online_filter):
        monkeypatch.setattr(module, "is_jit_available", lambda: False)
    netpoly.compile(create_pump(), tmp_path / "correct.py")
    netpoly.compile(create_pump([[0.9, 0.1], [0, 1]]), tmp_path / "other.py")
    model, other = netpoly.load(tmp_path / "correct.py"), netpoly.load(tmp_path / "other.py")
    store = get_engine(model).store
    key = create_general_key(store.dynamic, Task(task)).list_passes()[1].compute_hash()
    store.embedded[key] = get_engine(other).store.embedded[key]
    report = check_dynamic_model(model, round_count=1)
    assert not report.passed and report.location.endswith(task)


def test_learn(run_command):
    run_command(
        "learn pump_log.csv --structure pump.toml --sequence unit --order day --fixed noise -o new.toml"
    )
    expected = netpoly.fit("pump.toml", "pump_log.csv", sequence="unit", order="day", fixed="noise")
    assert netpoly.read("new.toml") == expected != netpoly.read("pump.toml")


def test_wrong_type_of_network(run_command):
    with pytest.raises(netpoly.ModelError, match="needs a dynamic network"):
        run_command(f"filter {EXAMPLES / 'car.toml'} pump_log.csv")
    for line in ("query pump.toml", "score pump.toml pump_log.csv", "mpe pump.toml"):
        with pytest.raises(netpoly.ModelError, match="netpoly filter"):
            run_command(line)


def test_frozen_module_needs_no_compiler(monkeypatch):
    monkeypatch.setattr("netpoly_runtime.sequences.step_store.is_compiler_available", lambda: False)
    model, reference = netpoly.load(FROZEN / "pump.py"), netpoly.interpret(FROZEN / "pump.py")
    table = pl.DataFrame({"noise": ["quiet", "loud", "loud", "loud"]})
    for method in ("predict_sequences", "filter_sequences", "smooth_sequences"):
        assert_frame_equal(getattr(model, method)(table), getattr(reference, method)(table))
    assert model.decode_sequences(table)["mpe(wear)"].to_list() == ["low", "high", "high", "high"]
