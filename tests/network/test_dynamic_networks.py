"""`DynamicNetwork`: its tables, its unrolling and its model file."""

from itertools import product

import numpy as np
import pytest

import netpoly
import oracle
from netpoly import Builder, DynamicNetwork, DynamicVariable, InfluenceDiagram, ModelError, Variable
from network.example_builders import STEP, assert_round_trips, create_pump_builder

KINDS = ["bayesian", "possibilistic-min", "possibilistic-product"]


def create_random_network(kind, seed):
    """A static variable, and three whose tables or gates have random parents in both steps."""
    rng, names = np.random.default_rng(seed), ["A", "B", "C"]

    def draw_rows(*shape):
        values = rng.random((*shape, 2))
        return values / (values.sum if kind == "bayesian" else values.max)(axis=-1, keepdims=True)

    builder = Builder(kind).add("S", ["yes", "no"], static=True, table=draw_rows())
    for index, name in enumerate(names):
        parents = [other for other in ["S", *names[:index]] if rng.random() < 0.6]
        previous = [other for other in names if rng.random() < 0.6]
        keys = {"table": draw_rows(*[2] * len(parents + previous)), "initial": draw_rows(*[2] * len(parents))}
        if rng.random() < 0.5:
            links = {f"{other}[t-1]": draw_rows(2) for other in previous[:1]}
            initial = {
                "gate": "or",
                "leak": draw_rows(),
                "links": {other: draw_rows(2) for other in parents[:1]},
            }
            keys = {"gate": "or", "links": links, "leak": draw_rows(), "initial": initial}
        builder.add(name, rng.permutation(["yes", "no"]).tolist(), parents=parents, previous=previous, **keys)
    return builder.build()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_the_unrolling_is_the_product_of_the_step_tables(kind, seed):
    dynamic = create_random_network(kind, seed)
    unrolled, (_, multiply) = dynamic.unroll(3), oracle.get_operations(kind)
    assert unrolled.variables == ("S", *(f"{name}[{step}]" for step in range(3) for name in "ABC"))
    actual = list(oracle.compute_joint(unrolled).values())
    for row, (static, *codes) in list(enumerate(product(range(2), repeat=10)))[::7]:
        steps = [dict(zip("ABC", codes[3 * step :], strict=False), S=static) for step in range(3)]
        factors = [dynamic.table("S")[static]]
        for step, name in product(range(3), "ABC"):
            index = [steps[step][parent] for parent in dynamic.parents(name)]
            index += [steps[step - 1][parent] for parent in dynamic.previous(name) if step]
            table = dynamic.table(name) if step else dynamic.initial_table(name)
            factors.append(table[(*index, steps[step][name])])
        assert actual[row] == pytest.approx(multiply(factors))
    assert_round_trips(dynamic)


def test_the_structure_is_exposed():
    network = create_pump_builder().build()
    assert (network.variables, network.interface, len(network)) == (("old", "wear", "noise"), ("wear",), 3)
    assert network.arcs == (("wear[t-1]", "wear"), ("wear", "noise"))
    assert [network.is_static(name) for name in network] == [True, False, False]
    assert network.initial_table("noise").tolist() == network.table("noise").tolist() == STEP
    assert network.transition_network.variables == ("wear[t-1]", "old", "wear", "noise")
    assert network.unroll(2).variable("noise[1]").cuts == (60,)
    assert network.unroll(2).variable("noise[1]").minimum == 0


def test_a_gate_tells_the_two_copies_of_a_parent_apart():
    builder = Builder(states=["no", "yes"]).add("rain", table=[0.5, 0.5])
    keys = {"parents": ["rain"], "previous": ["rain", "wet"], "gate": "or", "initial": STEP}
    network = builder.add("wet", links={"rain": 0.9, "rain[t-1]": 0.4, "wet": 0.2}, **keys).build()
    assert network.table("wet")[(1, 0, 0), (0, 1, 0), (0, 0, 1), 1] == pytest.approx([0.9, 0.4, 0.2])
    changed = network.replace_tables({"wet": {"links": {"wet": 0.7}}})
    assert changed.table("wet")[(1, 0), 0, (0, 1), 1] == pytest.approx([0.9, 0.7])


def test_replacing_tables_keeps_step_0_apart_only_where_it_has_its_own():
    network = create_pump_builder().build()
    changed = network.replace_tables({"wear": STEP, "noise": np.eye(2)})
    assert changed.initial_table("wear").tolist() == [0.9, 0.1]
    assert changed.initial_table("noise").tolist() == np.eye(2).tolist()
    assert network.replace_tables(initial_tables={"wear": [0, 1]}).unroll(1).table("wear[0]").tolist() == [
        0,
        1,
    ]
    assert len({network, changed, network.replace_tables({}), network.unroll(1)}) == 3


def test_a_network_without_temporal_arcs_stays_dynamic():
    assert_round_trips(DynamicNetwork([Variable("A", ["a", "b"], table=[0.5, 0.5])]))


def test_a_possibilistic_root_needs_no_initial_table():
    variable = DynamicVariable("A", ["a", "b"], table=[[1, 0.5], [0, 1]], previous=["A"])
    assert DynamicNetwork([variable], "possibilistic-min").initial_table("A").tolist() == [1, 1]


def test_decisions_and_utilities_unroll_into_a_diagram():
    builder = create_pump_builder().add("repair", type="decision", parents=["noise"], previous=["repair"])
    builder.add_utility("cost", ["repair"], [0, -5]).add_utility("price", ["old"], [-9, -4], static=True)
    builder.add_utility("switch", ["repair"], [[0, -1], [-2, 0]], previous=["repair"])
    dynamic = builder.add_utility("resale", ["wear"], [8, 1], terminal=True).build()
    diagram = dynamic.unroll(2)
    assert isinstance(diagram, InfluenceDiagram)
    assert diagram.decisions == ("repair[0]", "repair[1]")
    assert diagram.parents("repair[1]") == ("noise[1]", "repair[0]")
    assert {name: diagram.parents(name) for name in diagram.utilities} == {
        "price": ("old",),
        "cost[0]": ("repair[0]",),
        "cost[1]": ("repair[1]",),
        "switch[1]": ("repair[1]", "repair[0]"),
        "resale": ("wear[1]",),
    }
    assert_round_trips(dynamic)
    assert_round_trips(builder.replace("switch", initial=[0, -3]).build())
    assert builder.build().unroll(1).table("switch[0]").tolist() == [0, -3]


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("wear", {"initial": None}, "'wear' has 'previous', so it needs an 'initial'"),
        ("wear", {"initial": [0.5, 0.1]}, r"At step 0 \('initial'\): The row of 'wear' sums to 0.6"),
        ("wear", {"initial": {"links": {}}}, "In 'wear', 'initial' has no 'gate'"),
        ("wear", {"table": [[1, 0], [0.5, 0.1]]}, r"for wear\[t-1\]=yes sums to 0.6"),
        ("wear", {"previous": ["wear[t-2]"]}, "a lag of 2 steps"),
        ("wear", {"previous": ["waer"]}, "'waer' in 'previous', which is not declared"),
        ("wear", {"previous": "wear"}, "must be a list of names"),
        ("wear", {"previous": ["old"]}, "static or terminal, and has no copy"),
        ("wear", {"static": True}, "takes no 'previous' or 'initial'"),
        ("old", {"parents": ["wear"], "table": STEP}, "its parent 'wear' must be static"),
        ("old", {"static": "yes"}, "'static' must be true or false"),
        ("old", {"terminal": True}, "both 'static' and 'terminal'"),
        ("wear", {"previous": None, "initial": None, "terminal": True}, "child 'noise' must be terminal"),
        ("wear", {"type": "decision", "table": None}, "a decision, so it takes no 'initial'"),
    ],
)
def test_an_invalid_definition_names_its_cause(name, keys, message):
    with pytest.raises(ModelError, match=message):
        create_pump_builder().replace(name, **keys).build()


@pytest.mark.parametrize("name", ["wear[0]", "wear[t-1]"])
def test_a_name_must_not_collide_with_a_copy(name):
    with pytest.raises(ModelError, match="reserved for a copy of 'wear'"):
        create_pump_builder().add(name, static=True, table=[1, 0]).build()


@pytest.mark.parametrize("step_count", [0, 1.0, True, "2"])
def test_the_step_count_is_a_positive_integer(step_count):
    with pytest.raises(ModelError, match="step_count must be an integer"):
        create_pump_builder().build().unroll(step_count)


def test_operations_on_ordinary_networks_are_refused_by_name():
    network = create_pump_builder().build()
    for operation in (
        network.to_pgmpy,
        network.to_pyagrum,
        lambda: network.do({}),
        lambda: netpoly.polynomial(network),
    ):
        with pytest.raises(ModelError, match=r"not a dynamic network. `unroll\(step_count\)`"):
            operation()
    with pytest.raises(ModelError, match="'old' is a DynamicVariable"):
        netpoly.Network([network.variable("old")])
    with pytest.raises(ModelError, match="'D' is a DynamicVariable"):
        InfluenceDiagram([DynamicVariable("D", ["a", "b"], previous=["D"])], ["D"])
