import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netpoly
from netpoly.learning import learn
from netpoly.learning.options import parse_options
from netpoly.learning.structure.constraints import build_constraints
from netpoly.learning.structure.hill_climbing import run_hill_climbing
from netpoly.learning.structure.scores import FamilyScorer
from netpoly.learning.structure.search_problem import SearchProblem

pytestmark = pytest.mark.filterwarnings("ignore:Some parent combinations")

COURSES = ["Math", "Database", "CSharp", "Java", "Web", "Android"]


def get_arcs(network):
    return {(parent, child) for child in network.variables for parent in network.parents(child)}


def get_skeleton(network):
    return set(map(frozenset, get_arcs(network)))


def test_cooper_and_herskovits_example():
    rows = ["100", "111", "001", "111", "000", "011", "111", "000", "111", "000"]
    network = learn(
        pl.DataFrame(list(map(list, rows)), ["x1", "x2", "x3"], orient="row"), ["x1", "x2", "x3"], 2
    )
    assert get_arcs(network) == {("x1", "x2"), ("x2", "x3")}
    assert network.table("x3")[1] == pytest.approx([1 / 7, 6 / 7])


@pytest.mark.parametrize("order", ["abc", "bac"])
def test_the_earlier_of_two_identical_columns_wins(order):
    table = pl.DataFrame({"a": list("xyz" * 9), "b": list("zxy" * 9), "c": list("uuv" * 9)})
    assert learn(table, list(order)).parents("c") == (order[0],)


def test_hash_seeds_change_nothing(tmp_path, course_network, sample_table, monkeypatch):
    sample_table(course_network, 500).with_columns(twin="Web").write_csv(tmp_path / "cases.csv")
    script = "import sys, netpoly.learning as l; print(l.learn(sys.argv[1]).fingerprint)"
    for seed in "012":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "cases.csv"], text=True)
        assert output.strip() == learn(tmp_path / "cases.csv").fingerprint


def test_a_constant_column_is_a_variable_with_one_state():
    network = learn(pl.DataFrame({"K": ["only"] * 8, "Y": list("abbbbbbb")}), required=[("K", "Y")])
    assert network.states("K") == ("only",)
    assert network.table("K").tolist() == [1]
    assert network.table("Y").tolist() == [[0.2, 0.8]]


@pytest.mark.parametrize("missing_fraction", [0, 0.2])
def test_a_large_sample_recovers_the_six_course_network(course_network, sample_table, missing_fraction):
    table = sample_table(course_network, 50_000, missing_fraction)
    ordered = learn(table, COURSES)
    assert get_arcs(ordered) == get_arcs(course_network)
    for name in COURSES:
        assert ordered.table(name) == pytest.approx(course_network.table(name), abs=0.03)
    unordered = learn(table)
    assert get_skeleton(unordered) == get_skeleton(course_network)
    assert {("CSharp", "Web"), ("Database", "Web"), ("Web", "Android")} <= get_arcs(unordered)


def test_structural_em_needs_no_complete_row(course_network, sample_table):
    table = sample_table(course_network, 30_000).with_row_index()
    incomplete_columns = (
        pl.when(pl.col("index") % 6 != index).then(name).alias(name) for index, name in enumerate(COURSES)
    )
    assert get_skeleton(learn(table.select(incomplete_columns))) == get_skeleton(course_network)


def test_constraints_hold(course_network, sample_table):
    table = sample_table(course_network, 5000)
    tiers = [["Android"], ["Web", "Java"]]
    network = learn(
        table, tiers=tiers, required=[("Java", "Database")], forbidden=[("Math", "CSharp")], max_parents=1
    )
    assert ("Java", "Database") in get_arcs(network)
    assert not get_arcs(network) & {("Math", "CSharp"), ("Web", "Android"), ("Java", "Android")}
    assert max(len(network.parents(name)) for name in COURSES) == 1
    assert not get_arcs(learn(table, max_parents=0))


@given(st.integers(0, 10_000), st.sampled_from(["k2", "bdeu", "bic"]), st.sampled_from([0, 10]))
@settings(max_examples=40)
def test_no_single_move_improves_the_result(seed, score, tabu):
    random = np.random.default_rng(seed)
    codes = random.integers(0, 2, (6, 150), np.int8)
    for variable in range(1, 6):
        left, right = codes[random.integers(0, variable, 2)]
        codes[variable] = np.where(random.random(150) < 0.7, left | right, codes[variable])
    scorer = FamilyScorer(codes, [2] * 6, score)
    options = parse_options(
        max_parents=2,
        required=[("f", "a")],
        forbidden=[("a", "b")],
        tabu=tabu,
        restarts=2,
        seed=seed,
        score=score,
    ).search
    constraints = build_constraints("abcdef", [2] * 6, options)

    def score_graph(graph):
        try:
            TopologicalSorter(dict(enumerate(graph))).prepare()
        except CycleError:
            return -np.inf
        is_feasible = 5 in graph[0] and 0 not in graph[1] and max(map(len, graph)) <= 2
        return (
            sum(scorer.score_family(v, tuple(sorted(parents))) for v, parents in enumerate(graph))
            if is_feasible
            else -np.inf
        )

    best_graph = run_hill_climbing(SearchProblem(codes, [2] * 6, None, constraints, options))
    assert score_graph(best_graph) > -np.inf
    for parent, child in permutations(range(6), 2):
        graph = list(map(set, best_graph))
        graph[child] ^= {parent}
        assert score_graph(graph) <= score_graph(best_graph) + 1e-8
        if parent in best_graph[child]:
            graph[parent].add(child)
            assert score_graph(graph) <= score_graph(best_graph) + 1e-8


def test_tabu_and_restarts_escape_a_greedy_optimum(shared, sample_table):
    alarm = netpoly.read(shared / "networks" / "alarm.bif.gz")
    table = sample_table(alarm, 10_000)
    greedy, tabu, restarted = (
        len(get_skeleton(learn(table, **options)) ^ get_skeleton(alarm))
        for options in ({"tabu": 0, "restarts": 0}, {"restarts": 0}, {"restarts": 30})
    )
    assert greedy > tabu > restarted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": ["a", "b"]}, "order lacks 'c'"),
        ({"order": ["a", "b", "c", "z"]}, "no column 'z'"),
        ({"order": ["a", "a"]}, "'a' more than once"),
        ({"order": list("abc"), "required": [("b", "a")]}, "against the order"),
        ({"required": [("a", "b"), ("b", "a")]}, "cycle"),
        ({"required": [("a", "a")]}, "own parent"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "forbidden too"),
        ({"required": [("b", "a")], "tiers": ["a", "b"]}, "earlier tier"),
        ({"required": [("a", "b")], "max_parents": 0}, "max_parents is 0"),
        ({"bootstrap": 100}, "no option 'bootstrap'.*max_parents.*pseudocount"),
        ({"sample_size": 10}, "bdeu"),
        ({"categorical": "a", "numeric": "a"}, "categorical, and also"),
        ({"sheet": "May"}, "workbook"),
        ({"required": ("a", "b")}, "pairs"),
        ({"target": "a", "ignore": "a"}, "is ignored"),
        ({"ignore": list("abc")}, "No column is left"),
        ({"max_parents": -1}, "max_parents"),
        ({"score": "aic"}, "'bdeu'"),
        ({"cuts": {"a": [float("nan")]}}, "finite"),
        ({"cuts": {"a": 3}}, "column 'a'"),
        ({"pseudocount": -1}, "at least 0"),
    ],
)
def test_invalid_options_are_named(options, message):
    with pytest.raises(netpoly.NetpolyError, match=message):
        learn(pl.DataFrame(dict.fromkeys("abc", ("x", "y"))), **options)
