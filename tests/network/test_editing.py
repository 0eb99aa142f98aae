"""`replace_tables`, soft interventions and editing with a `Builder`."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings

import netpoly
import strategies
from example_networks import create_abc_network
from netpoly import Builder, EvidenceError, ModelError
from netpoly.cli.application import app

FAULT_TREE = Path(__file__).parents[2] / "examples/fault_tree.toml"


@given(strategies.networks())
@settings(max_examples=25)
def test_a_builder_restores_its_network(network):
    assert Builder.from_network(network).build() == network


def test_replacing_a_table_leaves_the_original_unchanged():
    network = create_abc_network()
    assert network.replace_tables({"A": [0.9, 0.1]}) == create_abc_network(a=(0.9, 0.1))
    assert network == create_abc_network()


def test_a_gate_takes_some_of_its_parameters_or_a_table():
    network = netpoly.read(FAULT_TREE)
    changed = network.replace_tables({"pump_a": {"leak": 0.5}, "pump_b": np.eye(2)})
    assert changed.table("pump_a")[:, 1] == pytest.approx([0.5, 1 - 0.5 * 0.7])
    assert (changed.variable("pump_b").gate, changed.table("pump_b").tolist()) == (None, [[1, 0], [0, 1]])


@pytest.mark.parametrize(
    ("tables", "error", "message"),
    [
        ({"gird": [1, 0]}, EvidenceError, "no variable 'gird'"),
        ({"grid": [0.5, 0.1]}, ModelError, "sums to 0.6"),
        ({"grid": None}, ModelError, "needs a list of 2"),
        ({"grid": {"leak": 0.1}}, ModelError, "'grid' has no gate"),
        ({"pump_a": {"weights": [1]}}, ModelError, "takes a dict with 'links'"),
        ({"pump_a": {"links": {"grid": 0.5}}}, ModelError, "'grid', which is no parent"),
        ([[1, 0]], ModelError, "must be a dict"),
    ],
)
def test_an_invalid_replacement_names_its_cause(tables, error, message):
    with pytest.raises(error, match=message):
        netpoly.read(FAULT_TREE).replace_tables(tables)


def test_a_soft_intervention_is_a_mixture_of_hard_ones():
    network = create_abc_network()
    soft, first, second = (
        netpoly.interpret(network.do({"B": setting})).query()
        for setting in ({"b0": 0.3, "b1": 0.7}, "b0", "b1")
    )
    assert soft["C"]["c1"] == pytest.approx(0.3 * first["C"]["c1"] + 0.7 * second["C"]["c1"])
    assert soft["A"] == pytest.approx(first["A"])
    assert network.do({"B": {"b1": 1}}) == network.do({"B": "b1"})


@pytest.mark.parametrize("setting", [{"b0": 3, "b1": 7}, {"b0": -1, "b1": 2}, {"b2": 1}, {}])
def test_a_soft_intervention_must_be_a_distribution(setting):
    with pytest.raises(EvidenceError, match="B"):
        create_abc_network().do({"B": setting})


def test_a_possibilistic_intervention_has_the_maximum_1():
    network = Builder("possibilistic-min").add("A", ["a", "b"]).build()
    assert network.do({"A": {"a": 0.4, "b": 1}}).table("A").tolist() == [0.4, 1]
    with pytest.raises(EvidenceError, match=r"has the maximum 0\.6"):
        network.do({"A": {"a": 0.4, "b": 0.6}})


def test_the_command_takes_a_distribution(tmp_path):
    arguments = ["do", str(FAULT_TREE), "power=ok:0.75,failed:0.25", "-o", str(tmp_path / "forced.toml")]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert netpoly.read(tmp_path / "forced.toml").table("power").tolist() == [0.75, 0.25]


def test_a_builder_edits_a_network():
    builder = Builder.from_network(netpoly.read(FAULT_TREE))
    builder.remove_variable("valve")
    with pytest.raises(ModelError, match="'cooling' has the parent 'valve', which is not declared"):
        builder.build()
    builder.replace("cooling", parents=["power", "pumps"]).replace("pump_a", table=np.eye(2))
    builder.replace("pumps", at_least=3).add("alarm", ["no", "yes"], parents=["cooling"], gate="or", leak=0.1)
    network = builder.replace("pump_b", leak=None).build()
    assert "valve" not in network
    assert network.variables[-2:] == ("cooling", "alarm")
    assert network.table("pump_a").tolist() == [[1, 0], [0, 1]]
    assert network.table("pump_b").tolist() == [[1, 0], [0.7, 0.3]]
    assert network.rows("pumps")[:, 1].sum() == 1
    with pytest.raises(ModelError, match="no variable 'valve'"):
        builder.replace("valve", table=[1, 0])


def test_a_builder_lists_variables_that_have_no_tables():
    builder = Builder(states=["a", "b"]).add("A", table=[1, 0]).add("B", parents=["A"], cuts=[2])
    first, second = builder.list_variables()
    assert (first.table, second.table, second.parents, second.cuts) == ([1, 0], None, ("A",), (2,))
