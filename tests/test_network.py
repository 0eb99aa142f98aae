import copy
import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given

import oracle
import strategies
from netpoly import Builder, Gate, ModelError, NetpolyError, Network, Potential, TooLarge, Variable
from netpoly.network.definition import build_factor_graph
from netpoly.network.factor_graph import Factor
from netpoly_runtime.parameters.rows import decode_row_index

A = Variable("A", ["a0", "a1"], table=[0.3, 0.7])


def build_with_child(table, parents=("A",), states=("b0", "b1"), kind="bayesian"):
    root = A if kind == "bayesian" else Variable("A", A.states)
    return Network([root, Variable("B", states, parents, table)], kind)


def test_the_last_parent_is_fastest():
    builder = Builder().add("P", ["p0", "p1"], table=[0.6, 0.4])
    builder.add("Q", ["q0", "q1", "q2"], table=[0.5, 0.3, 0.2])
    rows = [[p, 1 - p] for p in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)]
    network = builder.add("R", ["r0", "r1"], parents=["Q", "P"], table=rows).build()
    assert network.parents("R") == ("Q", "P")
    assert network.table("R").shape == (3, 2, 2)
    assert network.table("R")[0, 1, 0] == 0.2
    assert build_factor_graph(network).factors[2].scope == (1, 0, 2)
    assert oracle.compute_posterior(network)[0]["R"]["r0"] == pytest.approx(0.28)


def test_row_indices_decode_in_the_order_of_the_rows():
    parents = {"Q": ["q0", "q1", "q2"], "P": ["p0", "p1"]}
    expected = [[("Q", q), ("P", p)] for q, p in product(*parents.values())]
    assert [list(decode_row_index(parents, index).items()) for index in range(6)] == expected


def test_a_factor_asserts_that_its_values_are_non_negative():
    with pytest.raises(AssertionError, match="non-negative"):
        Factor.from_dense((0,), (2,), np.array([1.0, -1.0]))


def normalise_root_row(row):
    return Network([Variable("X", list("xyz")[: len(row)], table=row)]).table("X").tolist()


def test_rounded_rows_are_normalised_once():
    assert normalise_root_row([0.7, 0.2, 0.1]) == [0.7, 0.2, 0.1]
    assert normalise_root_row([0.5, 0.5 - 5e-13]) == [0.5, 0.5 - 5e-13]
    thirds = normalise_root_row([0.333] * 3)
    assert thirds == pytest.approx([1 / 3] * 3, abs=1e-15)
    assert normalise_root_row(thirds) == thirds
    with pytest.raises(ModelError, match=r"'B' for A=a1 sums to 0\.9"):
        build_with_child([[0.5, 0.5], [0.5, 0.4]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: build_with_child([[1, 0], [1.25, -0.25]]), "'B' for A=a1 has a negative entry"),
        (lambda: build_with_child([[np.nan, 1], [1, 0]]), "'B' for A=a0 has an entry that is not a finite"),
        (
            lambda: Network([Variable("A", ["a"], ["B"], [1]), Variable("B", ["b"], ["A"], [1])]),
            "A -> B -> A",
        ),
        (lambda: build_with_child([1, 0] * 2, parents=["B"]), "cycle: B -> B"),
        (
            lambda: build_with_child([1, 0], parents=["a"]),
            "'B' has the parent 'a', which is not declared.*'A'",
        ),
        (lambda: build_with_child([1, 0] * 4, parents=["A", "A"]), "In 'B', the parent 'A' is repeated"),
        (lambda: build_with_child([1, 0] * 2, parents="A"), "In 'B', the parents must be a list"),
        (lambda: build_with_child([1, 0] * 2, states=["b", "b"]), "In 'B', the state 'b' is repeated"),
        (lambda: build_with_child([1, 0] * 2, states={"b0", "b1"}), "In 'B', the states must be a list"),
        (lambda: build_with_child([1, 0] * 2, states=[0, 1]), "In 'B', the state 0 is not a name"),
        (lambda: build_with_child([], states=[]), "'B' has no states"),
        (lambda: Network([A, A]), "variable 'A' is repeated"),
        (lambda: Network([]), "no variables"),
        (lambda: Network([A], "fuzzy"), "no kind 'fuzzy'.*'possibilistic-min'"),
        (lambda: build_with_child(None), "'B' has no table"),
        (lambda: build_with_child(None, parents=[]), "'B' has no table"),
        (lambda: build_with_child(None, kind="possibilistic-min"), "'B' has no table"),
        (lambda: build_with_child([0.5, 0.5]), "'B' has 2 entries, but needs 2 row"),
        (lambda: build_with_child([[0.5, 0.5], [1]]), "'B' is not a rectangular array"),
        (
            lambda: build_with_child([[1, 0], [1.2, 1]], kind="possibilistic-min"),
            "'B' for A=a1 has the maximum 1.2",
        ),
        (lambda: Network([A], potentials=[Potential(["A"], [1, 2])]), "needs the kind 'markov'"),
        (lambda: Network([A], "markov"), "'A' has parents, a table or a gate"),
        (
            lambda: Builder("markov").add("A", ["a"]).potential(["B"], [1]).build(),
            "'B', which is not declared",
        ),
        (lambda: Builder("markov").add("A", ["a"]).potential(["A"], [1, 2]).build(), "has the shape"),
        (lambda: Builder("markov").add("A", ["a"]).potential(["A"], [-1]).build(), "negative"),
        (lambda: Builder().add("A", table=[1]), "'A' has no 'states'"),
        (lambda: Builder().add("A", ["a"], tabel=[1]), "'A' has the unknown key 'tabel'.*'table'"),
    ],
)
def test_an_invalid_network_raises_an_error_that_names_the_cause(build, message):
    with pytest.raises(ModelError, match=message):
        build()


def test_possibilities_are_never_scaled_to_sum_to_one():
    network = build_with_child([[1, 0.3], [1, 0.5]], kind="possibilistic-product")
    assert network.table("B").tolist() == [[1, 0.3], [1, 0.5]]


def test_a_possibilistic_root_without_a_table_is_all_ones():
    assert build_with_child([1, 0, 0, 1], kind="possibilistic-min").table("A").tolist() == [1, 1]


def test_rows_supports_more_parents_than_numpy_has_axes():
    builder = Builder(states=["only"])
    for index in range(70):
        builder.add(f"K{index}", table=[1])
    network = builder.add("Y", ["y0", "y1"], parents=[f"K{i}" for i in range(70)], table=[[0.2, 0.8]]).build()
    assert network.rows("Y").tolist() == [[0.2, 0.8]]
    with pytest.raises(TooLarge, match="rows"):
        network.table("Y")


def test_a_network_shares_nothing_with_its_caller():
    table, states, weights, links = np.array([0.333, 0.666]), ["no", "yes"], [1], {"A": np.eye(2)}
    gate = Gate("wavg", weights, links=links)
    network = Network([Variable("A", states, table=table), Variable("B", states, ["A"], gate=gate)])
    assert table.tolist() == [0.333, 0.666]
    table[:], states[0], weights[0], links["A"][:] = 0.5, "maybe", 0, 0.5
    links.clear()
    assert network.table("A") == pytest.approx([1 / 3, 2 / 3])
    assert network.table("B").tolist() == [[1, 0], [0, 1]]
    assert network.states("A") == ("no", "yes")
    for array in (network.table("A"), network.table("B"), network.variable("B").gate.links["A"]):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)
    with pytest.raises(TypeError):
        network.variable("B").gate.links["A"] = np.eye(2)


def test_the_builder_copies_its_arguments():
    builder, row = Builder(states=["no", "yes"]), [0.0, 0.0]
    for name, p in (("A", 0.25), ("B", 0.5)):
        row[:] = p, 1 - p
        builder.add(name, table=row)
    assert builder.build().table("A").tolist() == [0.25, 0.75]


def test_the_builder_accepts_a_gate_object_or_its_keys():
    def build_network(**keys):
        builder = Builder("possibilistic-min", states=["no", "yes"])
        return builder.add("Y", parents={"A": 1}.keys(), **keys).add("A").build()

    assert (
        build_network(gate=Gate("or", leak=[1, 0.1]))
        == build_network(gate="or", leak=[1, 0.1])
        != build_network(gate="or")
    )


@given(strategies.networks())
def test_networks_survive_pickle_and_deepcopy(network):
    assert pickle.loads(pickle.dumps(network)) == copy.deepcopy(network) == network


def test_errors_survive_pickle():
    with pytest.raises(NetpolyError) as error_info:
        build_with_child(None)
    restored = pickle.loads(pickle.dumps(error_info.value))
    assert (type(restored), str(restored), restored.variable) == (error_info.type, str(error_info.value), "B")


def test_the_fingerprint_covers_every_setting_of_a_gate():
    def compute_fingerprint(**changes):
        builder = Builder("possibilistic-min", states=["no", "yes"]).add("A").add("B")
        keys = {"gate": "wavg", "weights": [0.5, 1], "leak": [1, 0], "leak_weight": 1, **changes}
        return builder.add("Y", parents=["A", "B"], **keys).build().fingerprint

    changes = [
        {},
        {"gate": "sum", "weights": None},
        {"gate": "mean", "weights": None},
        {"weights": ["0.50000000000000000001", 1]},
        {"thresholds": [0.6]},
        {"links": {"A": [[1, 0], [0.1, 1]]}},
        {"links": {"B": [[1, 0], [0.1, 1]]}},
        {"leak": [1, 0.1]},
        {"leak_weight": 2},
    ]
    assert len({compute_fingerprint(**change) for change in changes}) == len(changes)
    assert compute_fingerprint(weights=["1/2", 1.0]) == compute_fingerprint()
