"""`InfluenceDiagram`: its validation, its chance network and its model file."""

import numpy as np
import pytest

from netpoly import InfluenceDiagram, ModelError, Utility, Variable
from network.example_builders import PROFIT, assert_round_trips, create_oil_builder


def test_the_structure_is_exposed():
    diagram = create_oil_builder().build()
    assert (diagram.variables, diagram.decisions) == (("drill", "oil", "test"), ("drill",))
    assert diagram.arcs == (("test", "drill"), ("oil", "test"), ("oil", "profit"), ("drill", "profit"))
    assert diagram.table("profit").tolist() == PROFIT
    assert not diagram.table("profit").flags.writeable
    assert (diagram.network.parents("drill"), diagram.network.table("drill").tolist()) == ((), [0.5, 0.5])
    types = {"drill": "decision", "oil": "chance", "test": "chance", "profit": "utility"}
    assert dict(diagram.to_networkx().nodes(data="type")) == types
    with pytest.raises(ModelError, match="'drill' is a decision, and has no table"):
        diagram.table("drill")


@pytest.mark.parametrize("parents", [[], ["oil"], ["test", "oil", "drill"]])
def test_utilities_of_any_rank_round_trip(parents):
    shape = [3 if parent == "oil" else 2 for parent in parents]
    assert_round_trips(
        create_oil_builder().add_utility("a b", parents, np.random.default_rng(0).normal(size=shape)).build()
    )


def test_the_fingerprint_covers_information_arcs_and_utilities():
    diagram = create_oil_builder().build()
    uninformed = create_oil_builder().replace("drill", parents=[]).build()
    changed = diagram.replace_tables({"profit": np.zeros(6)})
    assert len({diagram, create_oil_builder().build(), uninformed, changed, diagram.network}) == 4


def test_a_possibilistic_diagram_has_utilities_from_0_to_1():
    def create_diagram(table, kind="possibilistic-min"):
        return InfluenceDiagram([Variable("D", ["a", "b"])], ["D"], [Utility("U", ["D"], table)], kind)

    assert create_diagram([0, 1]).network.table("D").tolist() == [1, 1]
    with pytest.raises(ModelError, match="outside 0 to 1"):
        create_diagram([0, 2])
    with pytest.raises(ModelError, match="not 'possibilistic-product'"):
        create_diagram([0, 1], "possibilistic-product")


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("drill", {"table": [0.5, 0.5]}, "a decision, so it takes no 'table'"),
        ("drill", {"type": "utility"}, "unknown type 'utility'"),
        ("drill", {"parents": ["profit"]}, "the parent 'profit', which is not declared"),
        ("oil", {"parents": ["drill"]}, "cycle"),
        ("profit", {"table": [[1, 2, 3], [4, 5, 6]]}, r"has the shape \(2, 3\), but needs \(3, 2\)"),
        ("profit", {"table": [np.nan] * 6}, "not a finite number"),
        ("profit", {"parents": ["oli"]}, "the parent 'oli', which is not declared"),
        ("profit", {"states": ["a"]}, "unknown key 'states'"),
    ],
)
def test_an_invalid_definition_names_its_cause(name, keys, message):
    with pytest.raises(ModelError, match=message):
        create_oil_builder().replace(name, **keys).build()


def test_a_utility_cannot_share_a_name():
    with pytest.raises(ModelError, match="both a variable and a utility"):
        create_oil_builder().add_utility("oil", [], 1).build()
    with pytest.raises(ModelError, match="'profit' is repeated"):
        create_oil_builder().add_utility("profit", [], 1).build()
