import warnings

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

import netpoly
from netpoly.learning import LearningWarning, cross_validate, fit

TABLE = pl.DataFrame({"A": list("aaab"), "B": list("uuvv"), "C": [1, 2, 2, 2]})


def test_arcs_and_dags_take_their_states_from_the_table():
    network = fit([("A", "B"), ("A", "C")], TABLE, pseudocount=0)
    assert network.states("C") == ("1", "2")
    assert network.table("B") == pytest.approx(np.array([[2 / 3, 1 / 3], [0, 1]]))
    graph = nx.DiGraph(network.arcs)
    for structure in (graph, graph.edges, {("A", "C"), ("A", "B")}):
        assert fit(structure, TABLE, pseudocount=0) == network
    graph.remove_edge("A", "C")
    assert fit(graph, TABLE).parents("C") == ()


def test_pgmpy_graphs_need_no_cpds():
    models = pytest.importorskip("pgmpy.models")
    from pgmpy.base import DAG

    arcs = [("A", "B"), ("B", "C")]
    for structure in (DAG(arcs), models.DiscreteBayesianNetwork(arcs), fit(arcs, TABLE).to_pgmpy()):
        assert fit(structure, TABLE.to_pandas()) == fit(arcs, TABLE)


def test_column_options_apply_to_arcs():
    table = pd.DataFrame({0: [1.5, 2.5, 8.5, 9.5], "outcome": ["no", "?", "yes", "yes"]})
    network = fit([(0, "B")], table, columns={"outcome": "B"}, cuts={0: 5}, missing="?")
    assert (network.states("0"), network.states("B")) == (("under 5", "5 or more"), ("no", "yes"))


def test_a_builder_needs_only_the_tables_that_are_fixed():
    builder = (
        netpoly.Builder().add("A", list("abc"), table=[0.2, 0.3, 0.5]).add("B", list("vu"), parents=["A"])
    )
    with pytest.warns(LearningWarning, match="'B' given A=c"):
        network = fit(builder, TABLE, fixed=["A"], ignore="C")
    assert network.table("A").tolist() == [0.2, 0.3, 0.5]
    assert network.table("B")[:, 0] == pytest.approx([2 / 5, 2 / 3, 1 / 2])
    assert builder.list_variables()[1].table is None
    with pytest.raises(netpoly.NetpolyError, match="'B', which has no table"):
        fit(builder, TABLE, fixed="B")


@pytest.mark.filterwarnings("ignore:The table has no values")
def test_em_uses_fixed_tables_and_gates():
    builder = netpoly.Builder(states=["0", "1"]).add("disease")
    builder.add(
        "test", parents=["disease"], gate="or", links={"disease": [[1, 0], [0.1, 0.9]]}, leak=[0.8, 0.2]
    )
    table = pl.DataFrame({"test": [1] * 41 + [0] * 59})
    network = fit(builder, table, pseudocount=0, fixed="test")
    assert network.table("disease")[1] == pytest.approx((0.41 - 0.2) / (0.92 - 0.2), abs=1e-5)
    assert network.variable("test").gate.leak.tolist() == [0.8, 0.2]
    assert fit(network, table, fixed=network.variables) == network
    with pytest.raises(netpoly.NetpolyError, match="independent=True"):
        cross_validate(table, "test", structure=network, fixed="test")


def test_unused_columns_are_named():
    with pytest.warns(LearningWarning, match="Columns not used.*'C'"):
        network = fit([("A", "B")], TABLE)
    with pytest.warns(LearningWarning, match="Columns not used.*'C'"):
        fit(network, TABLE)
    with warnings.catch_warnings(action="error"):
        fit(network, TABLE, ignore="C")
        fit(network, TABLE, weights="C")


@pytest.mark.parametrize(
    ("structure", "options", "message"),
    [
        ([("A", "B"), ("B", "A")], {}, "form a cycle"),
        ([("A", "H")], {}, "no column 'H'.*Builder"),
        (["A", "B"], {}, "pairs"),
        ([], {}, "list of arcs is empty"),
        (nx.Graph([("A", "B")]), {}, "not a model"),
        ([("A", "B")], {"fixed": "A"}, "no table to keep"),
        ([("A", "B")], {"fixed": "Z", "ignore": "C"}, "no variable 'Z'"),
        (netpoly.Builder().add("A", list("ab")), {"bins": 2}, "only arcs are given"),
    ],
)
def test_invalid_structures_are_rejected(structure, options, message):
    with pytest.raises(netpoly.NetpolyError, match=message):
        fit(structure, TABLE, **options)
