"""Format-specific syntax and semantics."""

import textwrap
from itertools import product
from math import prod

import numpy as np
import pytest

import netpoly
from formats.samples import NETWORK, SAMPLE_TEXTS, edit_sample
from netpoly import ModelError
from netpoly.formats.uai import read_evidence

BIF_HEAD = SAMPLE_TEXTS[".bif"].partition("probability ( R")[0]
FLAT_TABLE = ".1 .2 .3 .4 .5 .6 .9 .8 .7 .6 .5 .4"


@pytest.mark.parametrize("header", ["R | Q, P", "R|Q P", '"R" "Q" "P"'])
def test_a_flat_bif_table_has_the_child_slowest(read_model, header):
    assert read_model(f"{BIF_HEAD}probability ({header}) {{ table {FLAT_TABLE}; }}", ".bif") == NETWORK


def test_bif_default_fills_the_other_rows(read_model):
    network = read_model(
        BIF_HEAD + "probability (R | Q, P) { (q1, p0) 1 0; default .25 .75; (q0, p1) 0 1; }", ".bif"
    )
    assert network.table("R")[..., 0].tolist() == [[0.25, 0], [1, 0.25], [0.25, 0.25]]


@pytest.mark.parametrize("name", ["very low", "(0-5]", "[5-9)", "<5", "Asy/Patch", "table", "property", "1"])
def test_bif_unquoted_states(read_model, name):
    network = read_model(SAMPLE_TEXTS[".bif"].replace("p0", name), ".bif")
    assert network.states("P") == (name, "p1")
    assert np.array_equal(network.table("R"), NETWORK.table("R"))


def test_bif_unquoted_variable_with_a_space(read_model):
    assert read_model(SAMPLE_TEXTS[".bif"].replace("Q", "heart rate"), ".bif").parents("R") == (
        "heart rate",
        "P",
    )


@pytest.mark.parametrize(
    "extra",
    [
        'property "a; {b} // c";',
        "property url = http://example.org/a;\n",
        'property size = 5";\n',
        "property no semicolon\n",
        "property two\n  lines;",
        'property "two;\nlines";\n',
        "/* table 1 0;\n } */",
    ],
)
def test_bif_properties_and_comments_are_skipped(read_model, extra):
    assert (
        read_model(
            SAMPLE_TEXTS[".bif"].replace("{ t", f"{{ {extra} t").replace("  (q1", f"{extra} (q1"), ".bif"
        )
        == NETWORK
    )


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        (".bif", "(q1, p0)", "(q1, p7)", ":10: .*'p7', which is not a state of 'P'"),
        (".bif", "(q1, p0)", "(1, 0)", ":10: .*'1', which is not a state of 'Q'"),
        (".bif", "(q1, p0)", "(q0, p0)", r":10: .*repeats the row \(q0, p0\)"),
        (".bif", "(q1, p0)", "(q1)", ":10: .*1 label"),
        (".bif", "(q1, p0) 0.3, 0.7;", "", ":7: Rows are missing.*Q=q1, P=p0"),
        (".bif", "(q2, p1)", f"table {FLAT_TABLE}; (q2, p1)", ":7: .*more than once"),
        (".bif", "probability ( Q )", "probability ( P )", ":6: 'P' has a second table"),
        (".bif", "[ 3 ]", "[ 4 ]", ":3: 'Q' declares 4 states, but lists 3"),
        (".bif", "discrete [ 2 ] { p0, p1 }", "continuous", ":2: 'P' is a continuous node"),
        (".bif", "variable Q", "/* variable Q", ":3: This comment is never closed"),
        (".bif", "variable Q", "varable Q", ":3: This is not valid BIF: .*'varable Q"),
        (".dsc", "(1, 0)", "(3, 0)", ":9: .*'3', which is not a state of 'Q'"),
        (".dsc", "(0, 0) :", "function : max; (0, 0) :", ":7: .*noisy-MAX"),
        (".net", "node Q", "utility Q", ":6: The table of 'Q' has 3 numbers, but needs 1"),
        (".net", "node Q", "discrete function Q", "'Q' is a function node"),
        (".net", "node Q", "instance Q : Other (a = b; c = d)", "'Q' is an instance node"),
        (".net", "data = (0.6 0.4)", "model_data = (Distribution(1, 2))", ":5: .*model_data"),
        (".net", "(0.1 0.9) (0.2 0.8)", "(0.1 0.9 0.2) (0.8)", "'R' has 3 numbers, but needs 2"),
        (".net", "(0.6 0.4)", "(0.6 0.4", ":5: .*do not balance"),
        (".dne", "NATURE", "UTILITY", ":6: The utility 'R' has probs"),
        (".dne", "kind = NATURE", "delays = (0, 2)", ":5: The delays field of 'R' has the lag 2"),
        (".dne", "states = (p0, p1)", "discrete = FALSE", "'P' is a continuous"),
        (".dne", "node R", "stray node R", ":4: A node is part of the preceding"),
        (".dne", "node R", "whenchanged = 1\nnode R", ":4: A node is part of the preceding"),
        (".dne", "node P", "node P (absent)", "template 'absent'"),
        (".dne", "probs = (0.6, 0.4)", "functable = (p9)", "gives 'p9'"),
        (".dne", "bnet sample", "bnet other { }; bnet sample", "2 networks"),
        (".xml", '"nature"', '"continuous"', ":2: 'P' is a continuous node"),
        (".xml", "</FOR>", "</FRO>", ":5: This is not valid XML: mismatched tag"),
        (".xdsl", "</nodes>", '<noisyadder id="N"/></nodes>', ":6: 'N' is a <noisyadder> node"),
        (".uai", "0.5 0.3 0.2", "0.5 0.3 0.2\n1 0", ":11: There are 2 extra"),
        (".uai", "3 1 0 2", "3 1 7 2", ":5: .*variable 7, which is not declared"),
        (".uai", "12 0.1", "11 0.1", ":8: Table 0 has 11 numbers, but its scope needs 12"),
    ],
)
def test_errors_name_the_line_and_cause(read_model, suffix, old, new, message):
    with pytest.raises(ModelError, match=message):
        read_model(edit_sample(suffix, old, new), suffix)


def test_net_inside_a_class(read_model):
    body = SAMPLE_TEXTS[".net"].partition("\n")[2]
    assert (
        read_model(f"class Sample\n{{\ninputs = ();\nnode_size = (1 1);\n{body}\n}} % Sample", ".net")
        == NETWORK
    )


@pytest.mark.parametrize(
    ("fields", "states"),
    [
        ("subtype = boolean;", ("false", "true")),
        ("subtype = number; state_values = (5 10);", ("5", "10")),
        ("subtype = interval; state_values = (0 1.5 infinity);", ("0 - 1.5", "1.5 - infinity")),
    ],
)
def test_net_states_left_blank(read_model, fields, states):
    assert read_model(edit_sample(".net", '("p0" "p1");', f'("" ""); {fields}'), ".net").states("P") == states


def test_xmlbif_0_2(read_model):
    text = (
        edit_sample(".xml", ' VERSION="0.3"', "")
        .replace("DEFINITION", "PROBABILITY")
        .replace("OUTCOME", "VALUE")
    )
    text = text[: text.rindex("<TABLE>")] + f"<TABLE>{FLAT_TABLE}" + text[text.rindex("</TABLE>") :]
    assert read_model('<?XML VERSION="1.0"?>\n' + text, ".xml") == NETWORK


@pytest.mark.parametrize(
    ("fields", "states"),
    [
        ("states = (a, b, c); functable = ((c, a), (b, b), (#0, #2));", ("a", "b", "c")),
        ("levels = (7, 5, 9); functable = (9, 7, 5, 5.0, 7, 9);", ("7", "5", "9")),
        (
            "discrete = FALSE; levels = (0, 1, 2, 3); functable = (3, 0, 1, 1.5, .9, 2);",
            ("0 to 1", "1 to 2", "2 to 3"),
        ),
        ("numstates = 3; functable = (#2, #0, #1, #1, #0, #2);", ("0", "1", "2")),
    ],
)
def test_dne_functions_and_unnamed_states(read_model, fields, states):
    network = read_model(
        edit_sample(".dne", "node R", f"node F {{ parents = (Q, P); {fields} }}; node R"), ".dne"
    )
    assert network.states("F") == states
    assert network.rows("F").tolist() == np.eye(3)[[2, 0, 1, 1, 0, 2]].tolist()


def test_dne_rows_that_netica_marks_impossible(read_model):
    text = """bnet N {{
        node A {{ states = (a, b); parents = (); probs = ({}); }};
        node B {{ states = (x, y); parents = (A); probs = ((0.2, 0.8), (@imposs, @imposs)); }};
    }};"""
    assert read_model(text.format("1, 0"), ".dne").rows("B").tolist() == [[0.2, 0.8], [0.5, 0.5]]
    with pytest.raises(netpoly.ModelError, match="'B'"):
        read_model(text.format("0.5, 0.5"), ".dne")


def build_xdsl(node, parents="Q P"):
    states = '<state id="high"/><state id="low"/><state id="absent"/>'
    tag, fields = node
    return edit_sample(
        ".xdsl", "</nodes>", f'<{tag} id="N">{states}<parents>{parents}</parents>{fields}</{tag}></nodes>'
    )


def test_xdsl_deterministic(read_model):
    network = read_model(
        build_xdsl(("deterministic", "<resultingstates>low high high absent low low</resultingstates>")),
        ".xdsl",
    )
    assert network.rows("N").tolist() == np.eye(3)[[1, 0, 0, 2, 1, 1]].tolist()


def test_xdsl_noisy_max_with_rotated_strengths(read_model):
    parameters = "<parameters>.6 .3 .1  .2 .3 .5  0 0 1  .4 .4 .2  0 0 1  .01 .02 .97</parameters>"
    network = read_model(build_xdsl(("noisymax", f"<strengths>1 2 0 1 0</strengths>{parameters}")), ".xdsl")
    links_q, links_p = [(0, 0, 1), (0.6, 0.3, 0.1), (0.2, 0.3, 0.5)], [(0, 0, 1), (0.4, 0.4, 0.2)]
    expected = np.zeros((3, 2, 3))
    for q, p, *draws in product(range(3), range(2), *[range(3)] * 3):
        causes = (links_q[q], links_p[p], (0.01, 0.02, 0.97))
        expected[q, p, min(draws)] += prod(row[draw] for row, draw in zip(causes, draws, strict=True))
    assert network.table("N") == pytest.approx(expected)
    with pytest.raises(ModelError, match="each state of 'Q' once"):
        read_model(build_xdsl(("noisymax", f"<strengths>1 1 0 1 0</strengths>{parameters}")), ".xdsl")


def test_xdsl_noisy_or_with_sixty_parents(read_model, tmp_path):
    states, names = '<state id="y"/><state id="n"/>', [f"C{index}" for index in range(60)]
    causes = "".join(f'<cpt id="{name}">{states}<probabilities>.1 .9</probabilities></cpt>' for name in names)
    effect = f"<parents>{' '.join(names)}</parents><strengths>{'1 0 ' * 60}</strengths>"
    effect += f"<parameters>{'.02 .98 0 1 ' * 60}.5 .5</parameters>"
    network = read_model(
        f'<smile><nodes>{causes}<noisymax id="E">{states}{effect}</noisymax></nodes></smile>', ".xdsl"
    )
    assert netpoly.interpret(network).query({})["E"]["n"] == pytest.approx(0.5 * (1 - 0.9 * 0.02) ** 60)
    netpoly.write(network, tmp_path / "wide.xdsl")
    assert netpoly.read(tmp_path / "wide.xdsl") == network
    with pytest.raises(netpoly.TooLarge, match=r"wide\.bif: The gate of 'E'"):
        netpoly.write(network, tmp_path / "wide.bif")


def test_uai_bayes_with_a_row_of_zeros_is_a_markov_network(read_model):
    network = read_model(edit_sample(".uai", "0.5 0.5", "0 0"), ".uai")
    assert network.kind == "markov"
    assert netpoly.interpret(network).query({})["0"]["0"] == pytest.approx(0.48 / 0.88)


@pytest.mark.parametrize(
    ("text", "findings"),
    [("0", {}), ("1\n0", {}), ("1 4 1", {"4": "1"}), ("1\n2 4 1 0 2", {"4": "1", "0": "2"})],
)
def test_uai_evidence(tmp_path, text, findings):
    (tmp_path / "a.evid").write_text(text)
    assert read_evidence(tmp_path / "a.evid") == findings


@pytest.mark.parametrize("text", ["", "2 4 1", "2 4 1 4 0", "2\n1 0 1\n1 0 0", "1 a b"])
def test_bad_uai_evidence(tmp_path, text):
    (tmp_path / "a.evid").write_text(text)
    with pytest.raises(ModelError, match=r"a\.evid"):
        read_evidence(tmp_path / "a.evid")


def test_a_dne_root_without_a_table_is_uniform(read_model):
    with pytest.warns(UserWarning, match="uniform, as in Netica: 'Q'"):
        network = read_model(edit_sample(".dne", "probs = (0.5, 0.3, 0.2);", ""), ".dne")
    assert netpoly.interpret(network).query({})["R"]["r0"] == pytest.approx(0.34)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("probs = (0.6, 0.4);", 'equation = "p (P | ) = 0.2";', "'P' has no table.*equation"),
        ("probs = (0.6, 0.4);", "parents = (Q);", "'P' has no table"),
        ("probs = (0.6, 0.4);", "parents = (Q); probs = ((0.6, 0.4), (0.1, 0.9));", "4 numbers, but needs 6"),
        (
            "node R",
            "node S { states = (a, b); parents = (P); probs = ((0.6, 0.4)); }; node R",
            "'S' has 2 numbers, but needs 4",
        ),
    ],
)
def test_an_incomplete_dne_table_is_rejected(read_model, old, new, message):
    with pytest.raises(ModelError, match=message):
        read_model(edit_sample(".dne", old, new), ".dne")


@pytest.mark.parametrize(
    "states", [("(0, 5]", "(5, 10]"), ("[0,5)", "[5,inf)"), ("(0, 1)", "(1, 0)"), ("a,b", "very low")]
)
def test_bif_unquoted_states_with_commas(read_model, states):
    network = read_model(SAMPLE_TEXTS[".bif"].replace("p0", states[0]).replace("p1", states[1]), ".bif")
    assert network.states("P") == states
    assert np.array_equal(network.table("R"), NETWORK.table("R"))


def build_uai(scope_comment="", indent="", last_table="0.9 0.1\n0.1 0.9\n0.8 0.2\n0.4 0.6"):
    scopes = "".join(f"{scope}{scope_comment}\n" for scope in ("1 0", "1 1", "3 0 1 2"))
    tables = [(2, "0.5 0.5"), (2, "0.5 0.5"), (8, last_table)]
    body = "".join(f"\n{length}\n{textwrap.indent(rows, indent)}\n" for length, rows in tables)
    return f"BAYES\n3\n2 2 2\n3\n{scopes}{body}"


@pytest.mark.parametrize(
    ("scope_comment", "indent", "expected"), [("", "", 0.2), (" # note", "  ", 0.2), ("   # A", "  ", 0.9)]
)
def test_uai_has_the_first_parent_fastest_only_in_the_layout_of_pyagrum(
    read_model, scope_comment, indent, expected
):
    assert read_model(build_uai(scope_comment, indent), ".uai").table("2")[1, 0, 1] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (build_uai("   # A"), "pyAgrum's comments.*ambiguous.*XMLBIF"),
        (build_uai(last_table="1 1 1 0 0 0 0 1"), "child varies slowest.*XMLBIF"),
        ("BAYES\n2\n3 3\n2\n1 0\n2 0 1\n\n3\n1 0 0\n9\n0 1 0 0 0 1 1 0 0", "pgmpy's layout.*ambiguous"),
        ("MARKOV\n2 # nbr Nodes\n2 2\n1\n2 0 1\n4\n1 2 3 4", "axis order"),
    ],
    ids=["pyagrum-comments", "child-slowest", "doubly-stochastic", "pyagrum-markov"],
)
def test_an_ambiguous_uai_table_order_is_rejected(read_model, text, message):
    with pytest.raises(ModelError, match=message):
        read_model(text, ".uai")
