"""Influence diagrams in other tools' formats."""

import json

import numpy as np
import pytest

import netpoly
from netpoly import InfluenceDiagram, ModelError, Utility, Variable

DIAGRAM = InfluenceDiagram(
    [
        Variable("D", ["d0", "d1"], ["S"]),
        Variable("S", ["s0", "s1", "s2"], table=[0.5, 0.3, 0.2]),
        Variable("R", ["r0", "r1"], ["D"], [0.1, 0.9, 1, 0]),
    ],
    ["D"],
    [Utility("U", ["S", "R"], [1, -2, 0, 0, 5, 6])],
)
TEXTS = {
    ".net": """net { }
utility U { }
decision D { states = ("d0" "d1"); }
node S { states = ("s0" "s1" "s2"); }
node R { states = ("r0" "r1"); }
potential (U | S R) { data = ((1 -2) (0 0) (5 6)); }
potential (D | S) { data = ((1 1) (1 1) (0 0)); }
potential (S) { data = (0.5 0.3 0.2); }
potential (R | D) { data = ((0.1 0.9) (1 0)); }""",
    ".dne": """bnet sample {
node D { kind = DECISION; chance = DETERMIN; states = (d0, d1); parents = (S); functable = (d1, d0, d1); };
node S { states = (s0, s1, s2); probs = (0.5, 0.3, 0.2); };
node R { states = (r0, r1); parents = (D); probs = ((0.1, 0.9), (1, 0)); };
node U { kind = UTILITY; discrete = FALSE; parents = (S, R); functable = ((1, -2), (0, 0), (5, 6)); };
};""",
    ".xml": """<BIF VERSION="0.3"><NETWORK>
<VARIABLE TYPE="decision"><NAME>D</NAME><OUTCOME>d0</OUTCOME><OUTCOME>d1</OUTCOME></VARIABLE>
<VARIABLE><NAME>S</NAME><OUTCOME>s0</OUTCOME><OUTCOME>s1</OUTCOME><OUTCOME>s2</OUTCOME></VARIABLE>
<VARIABLE><NAME>R</NAME><OUTCOME>r0</OUTCOME><OUTCOME>r1</OUTCOME></VARIABLE>
<VARIABLE TYPE="utility"><NAME>U</NAME><OUTCOME>0</OUTCOME></VARIABLE>
<DEFINITION><FOR>D</FOR><GIVEN>S</GIVEN></DEFINITION>
<DEFINITION><FOR>S</FOR><TABLE>0.5 0.3 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>R</FOR><GIVEN>D</GIVEN><TABLE>0.1 0.9 1 0</TABLE></DEFINITION>
<DEFINITION><FOR>U</FOR><GIVEN>S</GIVEN><GIVEN>R</GIVEN><TABLE>1 -2 0 0 5 6</TABLE></DEFINITION>
</NETWORK></BIF>""",
    ".xdsl": """<smile version="1.0" id="sample"><nodes>
<decision id="D"><state id="d0"/><state id="d1"/><parents>S</parents></decision>
<cpt id="S"><state id="s0"/><state id="s1"/><state id="s2"/><probabilities>0.5 0.3 0.2</probabilities></cpt>
<cpt id="R"><state id="r0"/><state id="r1"/><parents>D</parents>
<probabilities>0.1 0.9 1 0</probabilities></cpt>
<utility id="U"><parents>S R</parents><utilities>1 -2 0 0 5 6</utilities></utility>
</nodes></smile>""",
}


def edit_text(suffix, old, new):
    assert old in TEXTS[suffix]
    return TEXTS[suffix].replace(old, new, 1)


def add_xdsl_nodes(nodes):
    constant_utility = '<utility id="V"><utilities>8</utilities></utility>'
    return edit_text(".xdsl", "</nodes>", f"{constant_utility}\n{nodes}</nodes>")


def format_mau(name, parents, weights):
    return f'<mau id="{name}"><parents>{parents}</parents><weights>{weights}</weights></mau>'


def format_maux(expression):
    return f'<maux id="M"><parents>U V</parents><expression>{expression}</expression></maux>'


@pytest.mark.parametrize("suffix", TEXTS)
def test_every_format_gives_the_same_diagram(read_model, suffix):
    assert read_model(TEXTS[suffix], suffix) == DIAGRAM


@pytest.mark.parametrize("suffix", [".xdsl", ".bifxml"])
def test_diagrams_round_trip(tmp_path, suffix):
    variables = [*map(DIAGRAM.variable, DIAGRAM.variables), Variable("<é&>", ["a b"])]
    utilities = [
        Utility("constant", [], 0.1 + 0.2),
        DIAGRAM.utility("U"),
        Utility("W", ["D"], [-1e23, 1e-300]),
    ]
    diagram = InfluenceDiagram(variables, ["D", "<é&>"], utilities)
    netpoly.write(diagram, tmp_path / f"copy{suffix}")
    assert netpoly.read(tmp_path / f"copy{suffix}") == diagram


@pytest.mark.parametrize("suffix", [".bif", ".net", ".uai"])
def test_other_writers_reject_diagrams(tmp_path, suffix):
    with pytest.raises(ModelError, match=rf"an influence diagram as \{suffix}. Save it as .toml or .xdsl"):
        netpoly.write(DIAGRAM, tmp_path / f"copy{suffix}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("nodes", "weights"),
    [
        (format_mau("M", "U", "3"), (3, 1)),
        (format_mau("N", "M U", "2 -1") + format_mau("M", "U V", "0.25 0.5"), (-0.5, 1)),
        (format_mau("M", "U V", "2 0") + format_mau("N", "U", "5"), (7, 0)),
        (format_maux("-U*2 + 0.5 * V+1e1*U"), (8, 0.5)),
        (format_maux("V") + format_mau("N", "M", "4"), (0, 4)),
    ],
)
def test_weights_multiply_along_paths_and_add_across_them(read_model, nodes, weights):
    diagram = read_model(add_xdsl_nodes(nodes), ".xdsl")
    assert diagram.utilities == ("U", "V")
    assert np.array_equal(diagram.table("U"), weights[0] * DIAGRAM.table("U"))
    assert diagram.table("V") == weights[1] * 8


@pytest.mark.parametrize("expression", ["U*V", "Exp(U)", "U^2", "U V", "U+", "2*W", "", "print('U')"])
def test_other_utility_expressions_are_rejected(read_model, expression):
    with pytest.raises(ModelError, match=r":8: 'M' has the utility expression .*nonlinear"):
        read_model(add_xdsl_nodes(format_maux(expression)), ".xdsl")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (format_mau("M", "U V", "1"), "'M' has 1 weights for 2 parents"),
        (format_mau("M", "U D", "1 1"), "its parent 'D' is not one"),
        (format_mau("M", "U", "nan"), "weight of 'U' in 'M' is not finite"),
        (format_mau("M", "N", "1") + format_mau("N", "M", "1"), "cycle"),
        (format_mau("S", "U", "1"), "'S' is repeated"),
        ('<decision id="E"><state id="e"/><parents>U</parents></decision>', "'U', which is a utility"),
        ('<utility id="W"><parents>S</parents></utility>', "'W' has no 'table'"),
    ],
)
def test_invalid_utility_nodes_are_rejected(read_model, nodes, message):
    with pytest.raises(ModelError, match=f":8: .*{message}"):
        read_model(add_xdsl_nodes(nodes), ".xdsl")


def test_an_impossible_utility_keeps_its_index(read_model):
    diagram = read_model(edit_text(".dne", "(1, -2)", "(@imposs, -2)"), ".dne")
    assert diagram.table("U").tolist() == [[-1e100, -2], [0, 0], [5, 6]]


@pytest.mark.parametrize(
    "table", ["probs = (((1, 0), (0, 1)), ((1, 0), (@imposs, @imposs)))", "functable = (t0, t1, t0, @imposs)"]
)
def test_an_impossible_row_must_be_unreachable_under_every_policy(read_model, table):
    text = edit_text(".dne", "node U", f"node T {{ states = (t0, t1); parents = (D, R); {table}; }};\nnode U")
    assert read_model(text, ".dne").table("T")[:, 0, 0].tolist() == [1, 1]
    with pytest.raises(ModelError, match=r":5: The row of 'T' for D=d1, R=r1 is all zeros"):
        read_model(text.replace("(0.1, 0.9), (1, 0)", "(0.1, 0.9), (0.5, 0.5)"), ".dne")


def test_descending_intervals_reverse_a_utility_axis(read_model):
    text = edit_text(".dne", "states = (s0, s1, s2);", "discrete = FALSE; levels = (3, 2, 1, 0);")
    assert read_model(text, ".dne").table("U").tolist() == [[5, 6], [0, 0], [1, -2]]


def test_a_netica_utility_needs_a_table(read_model):
    with pytest.raises(ModelError, match=":5: 'U' has no table"):
        read_model(edit_text(".dne", "functable = ((1, -2), (0, 0), (5, 6));", ""), ".dne")


def test_a_published_nonlinear_utility_is_rejected(shared):
    with pytest.raises(ModelError, match=r"'V' has the utility expression .*Log10"):
        netpoly.read(shared / "decision" / "mau_expression_screening.xdsl.gz")


def test_published_diagrams_keep_their_values_through_pyagrum(shared, tmp_path):
    library = pytest.importorskip("pyagrum.influence_diagram")
    entries = json.loads((shared / "decision" / "expected.json").read_bytes())
    # pyAgrum shifts the utilities by their minimum, so a forbidden option loses all the others to rounding.
    unsolvable_names = {"car_buyer.dnet", "puterman_mdp.dnet", "unordered_decisions.xml"}
    solved_count = 0
    for name, expected in entries.items():
        if "decisions" not in expected or name.endswith(".gz"):
            continue
        diagram = netpoly.read(shared / "decision" / name)
        assert set(diagram.decisions) == set(expected["decisions"])
        netpoly.write(diagram, tmp_path / "copy.bifxml")
        model = library.loadID(str(tmp_path / "copy.bifxml"))
        if name in unsolvable_names:
            continue
        inference = library.ShaferShenoyLIMIDInference(model)
        if expected["totally_ordered"]:
            inference.addNoForgettingAssumption(expected["decisions"])
        inference.makeInference()
        value = expected["meu_no_forgetting" if expected["totally_ordered"] else "meu_arcs_as_drawn"]
        assert inference.MEU()["mean"] == pytest.approx(value, rel=1e-6), name
        solved_count += 1
    assert solved_count >= 15


def test_pyagrum_objects_are_read():
    model = pytest.importorskip("pyagrum.influence_diagram").fastID("S{s0|s1|s2}->*D{d0|d1}->R{r0|r1}->$U<-S")
    diagram = netpoly.read(model)
    assert (diagram.decisions, diagram.parents("D"), diagram.states("D")) == (("D",), ("S",), ("d0", "d1"))
    for name, tensor in (("U", model.utility("U")), ("R", model.cpt("R"))):
        axes = [*diagram.parents(name), name]
        for indices, value in np.ndenumerate(diagram.table(name)):
            assert value == pytest.approx(tensor[dict(zip(axes, indices, strict=False))])
