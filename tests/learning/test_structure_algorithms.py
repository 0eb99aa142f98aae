import math
from collections import Counter
from itertools import combinations, product

import networkx as nx
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netpoly
from netpoly.learning import bootstrap_arcs, compare_structures, compute_score, learn
from netpoly.learning.structure.equivalence import find_compelled_parents
from netpoly.learning.structure.independence import IndependenceTester, compute_chi_square_tail

pytestmark = pytest.mark.filterwarnings("ignore::netpoly.learning.LearningWarning")


@st.composite
def dags(draw, node_count=5):
    graph = nx.empty_graph(node_count, nx.DiGraph)
    order = draw(st.permutations(range(node_count)))
    graph.add_edges_from(pair for pair in combinations(order, 2) if draw(st.booleans()))
    return graph


def list_colliders(graph):
    return {
        (first, child, second)
        for child in graph
        for first, second in combinations(sorted(graph.pred[child]), 2)
        if not graph.has_edge(first, second) and not graph.has_edge(second, first)
    }


def enumerate_cpdag(graph):
    """Return the union of the arcs of all equivalent DAGs."""
    arcs = set()
    for steps in product((1, -1), repeat=len(graph.edges)):
        other = nx.DiGraph(arc[::step] for arc, step in zip(graph.edges, steps, strict=True))
        if nx.is_directed_acyclic_graph(other) and list_colliders(other) == list_colliders(graph):
            arcs.update(other.edges)
    return arcs


@given(dags(), dags())
@settings(max_examples=40, deadline=None)
def test_cpdags_and_their_distance_match_enumeration(first, second):
    cpdags = enumerate_cpdag(first), enumerate_cpdag(second)
    compelled = find_compelled_parents({node: list(first.pred[node]) for node in first})
    assert {(parent, child) for child in first for parent in compelled[child]} == {
        arc for arc in first.edges if arc[::-1] not in cpdags[0]
    }
    expected = len(set(map(frozenset, cpdags[0] ^ cpdags[1])))
    assert compare_structures(first, second).hamming_distance == expected


def test_a_comparison_lists_the_arcs_that_differ(course_network):
    comparison = compare_structures(
        [("a", "b"), ("c", "b"), ("c", "d")], [("a", "b"), ("b", "c"), ("c", "e")]
    )
    assert (comparison.extra_arcs, comparison.missing_arcs) == ((("c", "d"),), (("c", "e"),))
    assert comparison.misdirected_arcs == (("a", "b"), ("c", "b"))
    with pytest.raises(netpoly.ModelError, match="Only one of the two structures has 'a'"):
        compare_structures(course_network, [("a", "Web")])


@given(dags(6))
@settings(max_examples=60, deadline=None)
def test_pc_recovers_the_equivalence_class_from_d_separation(graph):
    def find_separator(_, first, second, candidates, size, level=1.0):
        subsets = combinations(candidates, size)
        return max((float(nx.is_d_separator(graph, first, second, set(s))), list(s)) for s in subsets)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(IndependenceTester, "find_separator", find_separator)
        network = learn(
            pl.DataFrame(dict.fromkeys("012345", ("a", "b"))), algorithm="pc", max_separator_size=4
        )
    assert compare_structures(network, graph).hamming_distance == 0


def test_the_test_of_independence_matches_scipy():
    stats = pytest.importorskip("scipy.stats")
    for statistic, degrees in product((0.1, 7.0, 900.0, 5100.0), (1, 2, 7, 850, 5001)):
        assert compute_chi_square_tail(statistic, degrees) == pytest.approx(
            stats.chi2.sf(statistic, degrees), rel=1e-9
        )
    codes = np.random.default_rng(0).integers(-1, 3, (4, 3000)).astype(np.int8)
    p_values = {}
    for given_variable in (2, 3):
        results = []
        for state in range(3):
            rows = codes[:2, (codes[:2].min(axis=0) >= 0) & (codes[given_variable] == state)]
            counts = stats.contingency.crosstab(*rows).count
            results.append(stats.chi2_contingency(counts, lambda_="log-likelihood"))
        p_values[given_variable] = stats.chi2.sf(sum(result.statistic for result in results), 12)
    p_value, separator = IndependenceTester(codes, [3] * 4, None).find_separator(0, 1, [2, 3], 1)
    assert p_value == pytest.approx(max(p_values.values())) == p_values[separator[0]]


def test_pc_recovers_alarm_in_any_column_order(shared, sample_table):
    alarm = netpoly.read(shared / "networks" / "alarm.bif.gz")
    table = sample_table(alarm, 50_000)
    network = learn(table, algorithm="pc")
    assert compare_structures(network, alarm).hamming_distance <= 4
    assert compare_structures(learn(table[:, ::-1], algorithm="pc"), network).hamming_distance == 0


def test_pc_keeps_constraints_and_takes_missing_values(course_network, sample_table):
    table = sample_table(course_network, 20_000, 0.1)
    assert compare_structures(learn(table, algorithm="pc"), course_network).hamming_distance == 0
    arcs = learn(
        table,
        algorithm="pc",
        tiers=[["Android"], ["Web"]],
        required=[("Java", "Database")],
        forbidden=[("Math", "CSharp"), ("CSharp", "Math")],
    ).arcs
    assert {("Android", "Web"), ("Java", "Database")} <= set(arcs)
    assert {"Math", "CSharp"} not in list(map(set, arcs))


def compute_entropy(table, names):
    return -sum(count * math.log(count) for count in Counter(table.select(*names, _=0).rows()).values())


@pytest.mark.parametrize(("algorithm", "given_names"), [("chow-liu", []), ("tan", ["Web"])])
def test_trees_maximise_the_mutual_information(course_network, sample_table, algorithm, given_names):
    table, graph = sample_table(course_network, 500), nx.Graph()
    features = [name for name in table.columns if name not in given_names]
    for pair in combinations(features, 2):
        first, second, joint, base = (
            compute_entropy(table, [*names, *given_names]) for names in (pair[:1], pair[1:], pair, ())
        )
        graph.add_edge(*pair, weight=first + second - joint - base)
    network = learn(table, algorithm=algorithm, target="Web")
    tree = nx.DiGraph(network.arcs).subgraph(features)
    assert nx.is_arborescence(tree)
    assert set(map(frozenset, tree.edges)) == set(map(frozenset, nx.maximum_spanning_tree(graph).edges))
    assert not network.parents("Web")
    assert all(("Web", name) in network.arcs for name in features if given_names)


def test_naive_bayes_has_only_the_targets_arcs(course_network, sample_table):
    network = learn(sample_table(course_network, 50, 0.1), algorithm="naive-bayes", target="Web")
    assert set(network.arcs) == {("Web", name) for name in network.variables if name != "Web"}


@pytest.mark.parametrize("algorithm", ["naive-bayes", "tan", "chow-liu", "pc"])
def test_an_initial_graph_that_cannot_affect_the_result_gives_a_warning(algorithm):
    table = pl.DataFrame({"a": list("xxyy") * 10, "b": list("xyxy") * 10})
    with pytest.warns(netpoly.LearningWarning, match="initial has no effect"):
        network = learn(table, algorithm=algorithm, target="a", initial=[("b", "a")])
    assert network == learn(table, algorithm=algorithm, target="a")


def test_hill_climbing_starts_from_the_initial_graph():
    bits = np.random.default_rng(0).integers(0, 2, (2000, 5))
    table = pl.DataFrame(bits, list("abcde")).with_columns(parity=bits[:, :4].sum(axis=1) % 2)
    arcs = {(name, "parity") for name in "abcd"}  # No subset of these parents has any gain.
    assert not learn(table).arcs
    assert set(learn(table, initial=[*arcs, ("e", "a")]).arcs) == arcs
    with pytest.raises(netpoly.ModelError, match="4 initial parents, but max_parents is 3"):
        learn(table, max_parents=3, initial=arcs)


@pytest.mark.parametrize(
    ("score", "peer_name"),
    [("bic", "BIC"), ("bdeu", "BDeu"), ("k2", "K2"), ("log-likelihood", "LogLikelihood")],
)
def test_scores_match_pgmpy(course_network, sample_table, score, peer_name):
    scores = pytest.importorskip("pgmpy.structure_score")
    table = sample_table(course_network, 500)
    peer = getattr(scores, peer_name)(table.to_pandas())
    expected = sum(peer.local_score(name, course_network.parents(name)) for name in course_network.variables)
    options = {"sample_size": 10} if score == "bdeu" else {}
    for structure in (course_network, course_network.arcs):
        assert compute_score(structure, table, score, **options) == pytest.approx(expected, rel=1e-12)


def test_a_score_rejects_incomplete_rows():
    with pytest.raises(netpoly.TableError, match=r"Row 1 .*no value for 'b'"):
        compute_score([("a", "b")], pl.DataFrame({"a": ["x", "y"], "b": ["u", None]}))


def test_bootstrap_separates_strong_arcs_from_noise():
    random = np.random.default_rng(0)
    first, second, noise = random.normal(size=(3, 1500))
    total = first + second + random.normal(size=1500)
    table = pl.DataFrame({"a": first, "b": second, "sum": total, "noise": noise, "p": noise > 0})
    result = bootstrap_arcs(table, 30)
    assert result.columns == ["parent", "child", "strength", "direction"]
    values = {row[:2]: row[2:] for row in result.iter_rows() if row[2] > 0.5}
    assert values.keys() == {
        *(arcs := [("a", "sum"), ("b", "sum"), ("noise", "p")]),
        *(arc[::-1] for arc in arcs),
    }
    assert values["a", "sum"][1] > 0.8
    assert values["noise", "p"] == pytest.approx((1, 0.5), abs=0.05)
    assert result.equals(bootstrap_arcs(table, 30))
    assert ("noise", "p", 1, 1) in bootstrap_arcs(table, 3, tiers=["noise", "p"], algorithm="pc").rows()


def test_bootstrap_resamples_the_rows():
    table = pl.DataFrame({"x": list("aabb"), "y": list("uvuv"), "n": [30, 20, 20, 30]})
    strengths = [bootstrap_arcs(table, 100, weights="n", seed=seed)["strength"][0] for seed in (0, 1)]
    assert strengths[0] != strengths[1]
    assert strengths == pytest.approx([0.45, 0.45], abs=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "tabu"}, "no algorithm 'tabu'"),
        ({"algorithm": "tan"}, "needs a target"),
        ({"algorithm": "k2"}, "needs an order"),
        ({"algorithm": "chow-liu", "tiers": ["a", "b"]}, "not take the option tiers"),
        ({"algorithm": "pc", "max_parents": 2}, "not take the option max_parents"),
        ({"algorithm": "pc", "significance_level": 5}, "between 0 and 1"),
        ({"significance_level": 0.1}, "which is for: pc"),
        ({"order": list("abc"), "initial": [("a", "b")]}, "not take the option initial"),
        ({"initial": [("a", "z")]}, "no column 'z'"),
        ({"initial": [("a", "b")], "forbidden": [("a", "b")]}, "initial, but it is forbidden"),
        ({"initial": [("a", "b")], "required": [("b", "a")]}, "initial arcs form a cycle"),
    ],
)
def test_invalid_options_are_named(options, message):
    with pytest.raises(netpoly.NetpolyError, match=message):
        learn(pl.DataFrame(dict.fromkeys("abc", ("x", "y"))), **options)
