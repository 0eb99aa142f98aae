"""Generated modules of influence diagrams, and the commands."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import netpoly
from example_networks import run_python
from netpoly.cli.application import app
from netpoly.reference.decision_check import check_decision_model

FROZEN = sorted(Path(__file__).parents[1].glob("frozen/format-*/decisions/*.py"))
EVIDENCE = {"engine": "dead", "lights": "bright"}


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_a_module_works_without_the_compiler(car_path, car_model, tmp_path):
    netpoly.compile(car_path, tmp_path / "car.py")
    calls = f"""[
        model.solve_decisions({EVIDENCE}).to_dict()["policies"],
        round(model.compute_information_value("starter", "action"), 9),
        model.score(__import__("polars").DataFrame([{EVIDENCE}]))["best(test)"].to_list(),
    ]"""
    script = f"""
import json, sys
sys.modules.update(dict.fromkeys(["netpoly", "sympy", "networkx", "jinja2", "lark"]))
from car import model
print(json.dumps({calls}))
"""
    assert json.loads(run_python(script, cwd=tmp_path)) == eval(calls, {"model": car_model})


def test_a_module_is_rebuilt_from_itself_with_its_options(car_path, tmp_path, without_jit):
    first, second = tmp_path / "first.py", tmp_path / "second.py"
    netpoly.compile(car_path, first, targets="action", inputs=["engine", "lights"], no_forgetting=False)
    model = netpoly.compile(first, second)
    assert (model.no_forgetting, model.targets) == (False, ("action",))
    for suffix in (".py", ".npz"):
        assert first.with_suffix(suffix).read_bytes() == second.with_suffix(suffix).read_bytes()
    assert netpoly.read(first) == netpoly.read(car_path)
    assert check_decision_model(netpoly.load(first), 1).passed


@pytest.mark.parametrize("path", FROZEN, ids=lambda path: path.stem)
def test_a_frozen_module_agrees_with_the_interpreter(path, without_jit):
    assert check_decision_model(netpoly.load(path), 1).passed


def test_the_sliced_form_agrees_with_the_interpreter(car_path, without_jit):
    model = netpoly.compile(car_path, form="sliced")
    assert model.form == "sliced"
    assert check_decision_model(model, 1).passed


def test_check_finds_a_module_that_ignores_a_utility(car_path, tmp_path):
    netpoly.compile(car_path, path := tmp_path / "car.py")
    assert run_command("check", path).exit_code == 0
    path.write_text(
        path.read_text().replace("'breakdown': ('battery', 'starter', 'action')", "'breakdown': ()")
    )
    result = run_command("check", path)
    assert result.exit_code == 1
    assert "mismatch" in result.output


def test_check_compares_the_options_of_a_limid_with_many_policies(monkeypatch, without_jit):
    builder = netpoly.Builder(states=["a", "b"]).add_utility("U", list("DE"), [[1, 0], [0, 2]])
    model = netpoly.compile(builder.add("D", type="decision").add("E", type="decision").build())
    monkeypatch.setattr("netpoly.reference.decision_check._MAX_CANDIDATES", 1)
    assert check_decision_model(model, 0).passed
    monkeypatch.setattr(model, "evaluate_options", lambda decision, evidence: {"a": 7.0, "b": 7.0})
    assert not check_decision_model(model, 0).passed


def test_names_stay_text(tmp_path):
    name = '"""\nraise SystemExit  # {{x}}'
    builder = netpoly.Builder(states=[name, "b"]).add(name, type="decision").add("#part", table=[0.5, 0.5])
    diagram = builder.add_utility(f"U{name}", [name, "#part"], [[1, 2], [0, 0]]).build()
    assert netpoly.compile(diagram, tmp_path / "m.py").evaluate_options(name).best == (name,)


def test_decide_prints_json(car_path, car_model):
    result = run_command("decide", car_path, "-d", "action", "--information", "battery", "--json")
    expected = car_model.evaluate_options("action")
    output = json.loads(result.stdout)
    assert output["expected_utility"] == pytest.approx(expected)
    assert output["information_value"]["battery"] == pytest.approx(
        car_model.compute_information_value("battery", "action")
    )
    assert not json.loads(run_command("decide", car_path, "--as-drawn", "--json").stdout)["no_forgetting"]
    with pytest.raises(netpoly.ModelError, match="needs an influence diagram"):
        run_command("decide", car_path.with_name("car.toml"))
