"""Dynamic networks in other tools' formats."""

import json
import re

import numpy as np
import pytest

import netpoly
import oracle
from netpoly import DynamicNetwork, DynamicVariable, Gate, ModelError, Network, Variable
from netpoly.network.dynamic import DynamicUtility

STATES = '<state id="a"/><state id="b"/>'
XDSL_TEXT = f"""<smile version="1.0" id="sample"><nodes>
<cpt id="S">{STATES}<probabilities>0.4 0.6</probabilities></cpt>
<cpt id="A" dynamic="anchor">{STATES}<probabilities>0.3 0.7</probabilities></cpt>
<cpt id="X" dynamic="plate">{STATES}<parents>A S</parents>
  <probabilities>0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6</probabilities></cpt>
<cpt id="T" dynamic="terminal">{STATES}<parents>X</parents><probabilities>0.9 0.1 0 1</probabilities></cpt>
</nodes><dynamic numslices="3">
<cpt id="X" order="1"><parents>X</parents><probabilities>1 0 0.5 0.5 0.6 0.4 0.7 0.3</probabilities></cpt>
</dynamic></smile>"""
NET_TEXT = """class sample {
temporal T_y : y { }
node x { states = ("a" "b"); }
node y { states = ("a" "b" "c"); }
temporal T_x : x { }
potential (T_x) { data = (0.3 0.7); }
potential (T_y | T_x) { data = ((0.1 0.2 0.7) (0.5 0.5 0)); }
potential (x | T_x) { data = ((0.9 0.1) (0.2 0.8)); }
potential (y | T_y x) { data = (1 0 0  0 1 0  0.2 0.2 0.6  0.1 0.8 0.1  0 0.5 0.5  0.3 0.3 0.4); }
}"""
DNE_TEXT = """bnet sample { numdimensions = 1;
node one { kind = ASSUME; value = 1; };
node S { states = (a, b); probs = (0.4, 0.6); };
node H { states = (a, b); probs = (0.3, 0.7); };
node X { states = (a, b); inputs = (H1, ); parents = (H, H); delays = ((one), (0));
  probs = (((0.1, 0.9), (0.2, 0.8)), ((0.3, 0.7), (0.4, 0.6))); };
node Y { states = (a, b); parents = (X, S); functable = (a, b, b, b); };
node U { kind = UTILITY; parents = (X); delays = ((1)); functable = (5, -1); };
};"""


def assert_same_joint(actual, expected):
    actual_joint, expected_joint = oracle.compute_joint(actual), oracle.compute_joint(expected)
    axes = [actual.variables.index(name) for name in expected.variables]
    reordered = {tuple(states[axis] for axis in axes): value for states, value in actual_joint.items()}
    assert reordered == pytest.approx(expected_joint, abs=1e-15)


def copy_through_xdsl(network, directory):
    netpoly.write(network, directory / "copy.xdsl")
    return netpoly.read(directory / "copy.xdsl")


def test_xdsl_static_anchor_plate_and_terminal_nodes(read_model, tmp_path):
    network, transition = read_model(XDSL_TEXT, ".xdsl"), [1, 0, 0.5, 0.5, 0.6, 0.4, 0.7, 0.3]
    families = {
        "S": ([], [0.4, 0.6]),
        "A": ([], [0.3, 0.7]),
        "X[0]": (["A", "S"], [0.1, 0.9, 0.2, 0.8, 0.3, 0.7, 0.4, 0.6]),
        "X[1]": (["S", "X[0]"], transition),
        "X[2]": (["S", "X[1]"], transition),
        "T": (["X[2]"], [0.9, 0.1, 0, 1]),
    }
    expected = Network([Variable(name, ["a", "b"], *family) for name, family in families.items()])
    assert_same_joint(network.unroll(3), expected)
    assert copy_through_xdsl(network, tmp_path) == network


def test_a_noisy_max_ignores_its_anchor_after_step_0(read_model):
    gate = """<noisymax id="X" order="1"><strengths>0 1</strengths>
        <parameters>0.75 0.25 0 1 0 1</parameters></noisymax>"""
    network = read_model(re.sub('<cpt id="X" order.*', gate, XDSL_TEXT), ".xdsl")
    assert network.table("X")[..., 0].tolist() == [[0.75, 0], [0.75, 0]]
    assert network.initial_table("X")[..., 0].tolist() == [[0.1, 0.2], [0.3, 0.4]]


def test_xdsl_keeps_gates_decisions_and_utilities(tmp_path):
    names = [f"P{index}" for index in range(30)]
    link, states = [[0.5, 0.5], [0, 1]], ["a", "b"]
    gate = Gate("min", links=dict.fromkeys(names, link), leak=[0.1, 0.9])
    variables = [
        DynamicVariable("X", states, gate=gate, previous=names, initial=[0.2, 0.8]),
        DynamicVariable("D", states, ["X"], previous=["D"]),
        *(Variable(name, states, table=[0.5, 0.5]) for name in names),
    ]
    utilities = [
        DynamicUtility("U", ["X"], [1, 2, 3, 4], previous=["D"], initial=[5, 6]),
        DynamicUtility("V", ["X"], [7, 8], is_terminal=True),
        DynamicUtility("W", [], 9, is_static=True),
    ]
    network = DynamicNetwork(variables, decisions=["D"], utilities=utilities)
    assert copy_through_xdsl(network, tmp_path) == network


def test_xdsl_keeps_an_initial_table_without_temporal_parents(tmp_path):
    root = Variable("P", ["a", "b", "c"], table=[0.2, 0.3, 0.5])
    child = DynamicVariable("X", ["a", "b"], ["P"], [0.1, 0.9, 0.2, 0.8, 0.3, 0.7], initial=[1, 0] * 3)
    network = DynamicNetwork([root, child])
    assert_same_joint(copy_through_xdsl(network, tmp_path).unroll(3), network.unroll(3))


@pytest.mark.parametrize("suffix", [".bif", ".xml", ".net", ".uai"])
def test_other_writers_reject_dynamic_networks(read_model, tmp_path, suffix):
    with pytest.raises(ModelError, match=rf"a dynamic network as \{suffix}. Save it as .toml or .xdsl\."):
        netpoly.write(read_model(XDSL_TEXT, ".xdsl"), tmp_path / f"copy{suffix}")


def test_hugin_clones_describe_the_time_before_step_0(read_model):
    network = read_model(NET_TEXT, ".net")
    assert network.interface == ("x", "y")
    belief = np.array([0.3, 0.7])[:, None] * [[0.1, 0.2, 0.7], [0.5, 0.5, 0]]
    model = netpoly.interpret(network.unroll(3))
    for step in range(3):
        belief = np.einsum("pq,px,qxy->xy", belief, network.table("x"), network.table("y"))
        for state, expected in zip("ab", belief, strict=True):
            posterior = model.query({f"x[{step}]": state})[f"y[{step}]"]
            assert list(posterior.values()) == pytest.approx(expected / expected.sum())


def test_netica_delays(read_model):
    with pytest.warns(UserWarning, match="no tables for step 0.*: 'X'"):
        network = read_model(DNE_TEXT, ".dne")
    assert [name for name in network.variables if network.is_static(name)] == ["S"]
    assert (network.parents("X"), network.previous("X")) == (("H",), ("H",))
    assert network.table("X")[..., 0].tolist() == [[0.1, 0.3], [0.2, 0.4]]
    assert network.initial_table("X").tolist() == [[0.5, 0.5]] * 2
    assert network.unroll(2).utilities == ("U[1]",)


@pytest.mark.filterwarnings("ignore")
def test_netica_persist_makes_a_root_repeat(read_model):
    assert not read_model(DNE_TEXT.replace("node S {", "node S { persist = (one);"), ".dne").is_static("S")


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (XDSL_TEXT, 'order="1"', 'order="2"', ":8: 'X' has a temporal arc of order '2', a lag"),
        (XDSL_TEXT, '"anchor"', '"other"', ":3: 'A' has dynamic='other'"),
        (XDSL_TEXT, '"X" order', '"S" order', ":8: <dynamic> defines the <cpt> 'S'"),
        (XDSL_TEXT, 'order="1"><parents>X', 'order="1"><parents>Z', ":8: .*'Z', which is not declared"),
        (XDSL_TEXT, 'order="1"><parents>X', 'order="1"><parents>S', "'S' in 'previous', but it is static"),
        (XDSL_TEXT, "1 0 0.5 0.5 ", "", r":8: The table of 'X \(after step 0\)' has 4 numbers"),
        (XDSL_TEXT, "1 0 0.5 0.5", "1 0 0.5 0.7", r":4: .*X\[t-1\]=b sums to 1.2"),
        (XDSL_TEXT, '"T" dynamic="terminal"', '"T"', ":6: 'T' is static, so its parent 'X'"),
        (
            XDSL_TEXT,
            '"terminal">' + STATES + "<parents>X",
            '"plate">' + STATES + "<parents>A",
            "anchor parent",
        ),
        (NET_TEXT, "potential (T_x)", "temporal L : T_x { } potential (T_x)", ":6: 'L' .*clone 'T_x', a lag"),
        (NET_TEXT, "T_x : x", "T_x : z", ":5: 'T_x' is a clone of 'z', which is not declared"),
        (NET_TEXT, "T_y | T_x", "T_y | x", ":2: 'T_y' .*under clones only"),
        (NET_TEXT, "data = (0.3 0.7);", "", ":5: 'T_x' .*has no table"),
        (DNE_TEXT, "value = 1", "value = 2", ":5: The delays field of 'X' has the lag 2"),
        (DNE_TEXT, "(one), (0)", "(0.5), (0)", "has the lag 0.5"),
        (DNE_TEXT, "(one), (0)", "(2*one), (0)", "'2\\*one', which is not a number"),
        (DNE_TEXT, "(one), (0)", "(1)", "1 delays for 2 parents"),
        (DNE_TEXT, "node S {", "node S { persist = (5);", "The persist field of 'S'"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_name_the_line_and_cause(read_model, text, old, new, message):
    assert old in text
    with pytest.raises(ModelError, match=message):
        read_model(text.replace(old, new, 1), ".txt")


@pytest.mark.parametrize(
    ("initial", "transition", "message"),
    [
        ("1 0 0", "0 1 0  0 0 1  0 0 0", r"'X\[2\]' for X\[1\]=c"),
        ("0 0 1", "1 0 0  1 0 0  0 0 0", r"'X\[1\]' for X\[0\]=c"),
        ("0 0 0", "1 0 0  1 0 0  1 0 0", "The row of 'X' is all zeros"),
    ],
)
def test_a_zero_row_must_be_unreachable_in_every_step(read_model, initial, transition, message):
    with pytest.raises(ModelError, match=message):
        read_model(format_chain(initial, transition), ".xdsl")


def test_a_state_that_is_never_entered_may_have_a_zero_row(read_model):
    network = read_model(format_chain("1 0 0", "0.5 0.5 0  0 1 0  0 0 0"), ".xdsl")
    assert network.table("X")[:2].tolist() == [[0.5, 0.5, 0], [0, 1, 0]]


def format_chain(initial, transition):
    return f"""<smile><nodes><cpt id="X" dynamic="plate">{STATES}<state id="c"/>
        <probabilities>{initial}</probabilities></cpt></nodes><dynamic><cpt id="X" order="1">
        <parents>X</parents><probabilities>{transition}</probabilities></cpt></dynamic></smile>"""


def test_pyagrum_dynamic_networks_unroll_as_in_pyagrum():
    library = pytest.importorskip("pyagrum.ktbn")
    model = library.KTBN(2)
    for name, state_count in (("X", 3), ("Y", 2), ("Z", 2)):
        model.addTemporal(library.LabelizedVariable(name, name, state_count))
    model.addAtemporal(library.LabelizedVariable("C", "C", 2))
    for arc in ("X[0] X[1]", "C X[1]", "Y[0] X[1]", "X[0] Y[0]", "C Y[1]", "X[1] Y[1]", "Z[1] Y[1]"):
        model.addArc(*arc.split())
    model.generateCPTs()
    assert_same_joint(netpoly.read(model).unroll(3), netpoly.read(model.unroll(3)))
    with pytest.raises(ModelError, match="k=3, a lag of up to 2 steps"):
        netpoly.read(library.KTBN(3))


def test_the_umbrella_network_gives_its_smoothed_values(shared):
    expected = json.loads((shared / "temporal" / "expected.json").read_bytes())["umbrella.xdsl"]
    network = netpoly.read(shared / "temporal" / "umbrella.xdsl").unroll(expected["slices"])
    result = netpoly.interpret(network).query(expected["evidence"])
    assert result.log_evidence == pytest.approx(expected["log_evidence"])
    for name, values in expected["smoothed"].items():
        assert list(result[name].values()) == pytest.approx(values)


def test_unrolling_gives_the_tables_of_genie(shared):
    actual = netpoly.read(shared / "temporal" / "vehicle_lane.xdsl").unroll(5)
    expected = netpoly.read(shared / "temporal" / "vehicle_lane_unrolled.xdsl")
    names = {
        name: re.sub(r"\[(\d)\]", r"_\1", name.removesuffix("[0]")) for name in (*actual, *actual.utilities)
    }
    assert set(names.values()) == {*expected, *expected.utilities}
    for name in names.keys() - actual.decisions:  # GeNIe unrolls a decision to a uniform root.
        assert tuple(map(names.get, actual.parents(name))) == expected.parents(names[name])
        assert np.array_equal(actual.table(name), expected.table(names[name]))


@pytest.mark.parametrize("name", ["vehicle_lane.xdsl", "ship_intention.xdsl", "nip_hmm.net"])
def test_published_networks_round_trip(shared, tmp_path, name):
    network = netpoly.read(shared / "temporal" / name)
    assert isinstance(network, DynamicNetwork)
    assert copy_through_xdsl(network, tmp_path) == network


def test_nip_links_its_slices(shared):
    network = netpoly.read(shared / "temporal" / "nip_hmm.net")
    expected = [0.4, 0.3, 0.2, 0.1] @ np.linalg.matrix_power(network.table("P1"), 3)
    assert list(netpoly.interpret(network.unroll(3)).query({})["P1[2]"].values()) == pytest.approx(expected)


def test_a_published_netica_network_has_delays_of_0_and_1(shared):
    with pytest.warns(UserWarning, match="uniform in that step: 'x', 'v'"):
        network = netpoly.read(shared / "temporal" / "bouncing.dnet")
    assert (network.previous("x"), network.parents("v"), network.previous("v")) == (
        ("x", "v"),
        ("x",),
        ("v",),
    )
    assert network.table("x")[1, 0, :2].tolist() == [0.54, 0.46]
    assert network.table("v")[0, 0].argmax() == 9  # The ball bounces at x = 0.


@pytest.mark.parametrize(
    ("name", "message"),
    [("refuse_thermostat.dnet", "'G' has the lag 40"), ("refuse_continuous_clone.oobn", "a continuous node")],
)
def test_published_networks_past_the_limits_are_rejected(shared, name, message):
    with pytest.raises(ModelError, match=message):
        netpoly.read(shared / "temporal" / name)
