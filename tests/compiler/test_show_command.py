"""`netpoly show`: each stage as text, LaTeX and SVG."""

import re
from pathlib import Path
from xml.etree.ElementTree import parse

import numpy as np
import pytest
from click.testing import CliRunner

import netpoly
from netpoly import EvidenceError, FileError, ImpossibleEvidence, NetpolyError, Network, TooLarge, Variable
from netpoly.cli.application import app

CAR = Path(__file__).parents[2] / "examples/car.toml"
STAGES = ["summary", "network", "tree", "polynomial", "factorisation", "derivatives", "terms"]


def run_show(*arguments):
    result = CliRunner().invoke(app, ["show", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


@pytest.fixture
def save_model(tmp_path):
    def save(variables, kind="bayesian"):
        netpoly.write(Network(variables, kind), tmp_path / "model.toml")
        return tmp_path / "model.toml"

    return save


@pytest.fixture
def draw_texts(tmp_path):
    def draw(*arguments):
        run_show(*arguments, "--svg", tmp_path / "out.svg")
        return [text.text for text in parse(tmp_path / "out.svg").findall(".//{*}text")]

    return draw


def create_chain_variables(a="A", b="B", c="C"):
    return [
        Variable(a, ["a0", "a1"], table=[0.3, 0.7]),
        Variable(b, ["b0", "b1"], [a], [[0.9, 0.1], [0.2, 0.8]]),
        Variable(c, ["c0", "c1"], [b], [[1, 0], [0.4, 0.6]]),
    ]


def test_the_summary_describes_the_plan(save_model):
    summary = dict(
        line.split(maxsplit=1)
        for line in run_show(save_model(create_chain_variables()), "-t", "A").splitlines()
    )
    assert list(summary) == ["kind", "variables", "treewidth", "terms", "memory", "form"]
    assert summary["kind"] == "bayesian (sum-product)"
    assert summary["variables"] == "3, with 6 states; 1 targets, 3 inputs"
    assert summary["treewidth"] == "1; 2 cliques, the largest of 4 entries"
    assert summary["form"] == "formulas"


def test_the_summary_counts_the_parameters_of_a_gate():
    # Two links of two rows and a leak, against 2 × 2 × 2 rows; each row has one free number.
    assert run_show(CAR).splitlines()[-1].split() == ["engine", "or", "5", "8"]


def test_the_network_and_tree_stages_list_families_and_cliques(save_model):
    model = save_model(create_chain_variables())
    assert run_show(model, "-s", "network") == "A {a0, a1}\nB {b0, b1} given A\nC {c0, c1} given B\n"
    tree = run_show(model, "-s", "tree")
    assert sorted(re.findall(r"{(.*)}: 4 entries", tree)) == ["A, B", "B, C"]
    assert re.findall(r"entries, (.*)", tree) == ["the root", "under clique 0"]


def test_the_printed_polynomial_and_terms_give_the_evidences_probability(save_model):
    model = save_model(create_chain_variables())
    substituted = re.sub(
        r"lambda\[(.*?)\]", lambda m: str(int(m[1] != "C=c0")), run_show(model, "-s", "polynomial")
    )
    assert eval(substituted) == pytest.approx(0.354)
    terms = run_show(model, "-s", "terms")
    values = {name: float(name != "lam_C_c0") for name in re.findall(r"lam_\w+", terms)}
    exec(terms, values)
    assert (values["f_0"], values["joint_A__0"]) == pytest.approx((0.354, 0.018))


@pytest.mark.parametrize(
    ("kind", "text", "latex"),
    [("bayesian", "sum over A", r"\sum_{\text{A}"), ("possibilistic-min", "max over A", r"\max_{\text{A}")],
)
def test_equations_as_text_and_latex(save_model, kind, text, latex):
    model = save_model([Variable("A", ["a0", "a1"], table=[1, 0])], kind)
    assert text in run_show(model, "-s", "factorisation")
    assert latex in run_show(model, "-s", "factorisation", "--latex")
    assert "joint[A] = " in run_show(model, "-s", "derivatives")
    lines = run_show(model, "-s", "derivatives", "--latex").splitlines()
    assert (lines[0], lines[-1]) == (r"\begin{align*}", r"\end{align*}")
    assert r"\frac{\partial f}{\partial \lambda(\text{A})} &=" in lines[1]
    assert run_show(model, "-s", "polynomial", "--latex").endswith("\\lambda_{\\text{A=a0}}\n")


@pytest.mark.parametrize("stage", STAGES)
def test_special_names_add_no_lines_and_no_control_characters(save_model, stage):
    plain = run_show(save_model(create_chain_variables()), "-s", stage).splitlines()
    lines = run_show(
        save_model(create_chain_variables("a\n\x1b[2Jb", "lambda", "{{x}}")), "-s", stage
    ).splitlines()
    assert len(lines) == len(plain)
    assert all(line.isprintable() for line in lines)


@pytest.mark.parametrize("stage", ["polynomial", "factorisation", "derivatives"])
def test_names_are_not_latex_commands(save_model, stage):
    latex = run_show(save_model(create_chain_variables(r"\input{x}", "50%", "a_b")), "-s", stage, "--latex")
    assert r"\input" not in latex
    assert r"50\%" in latex
    assert r"a\_b" in latex


def test_a_grid_is_rejected_but_its_arcs_can_be_drawn(save_model, draw_texts):
    variables = []
    for row, column in np.ndindex(40, 40):
        parents = [f"{r}_{c}" for r, c in ((row - 1, column), (row, column - 1)) if min(r, c) >= 0]
        variables.append(Variable(f"{row}_{column}", ["0", "1"], parents, [[0.3, 0.7]] * 2 ** len(parents)))
    grid = save_model(variables)
    with pytest.raises(TooLarge, match=r"too large for exact inference.*\de\+\d+"):
        run_show(grid)
    assert len(draw_texts(grid, "-s", "network")) == 1600


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "A a0 0.300 a1 0.700 B b0 0.410 b1 0.590 C c0 0.646 c1 0.354 probability"),
        ("-s network", "A B C"),
        ("-s network -e C=c1 -t A", "A a0 0.051 a1 0.949 B C probability observed"),
        ("-e B=b0:0.8,b1:0.2 -t B", "A B b0 0.735 b1 0.265 C probability observed"),
    ],
)
def test_drawing_the_network(save_model, draw_texts, options, expected):
    assert draw_texts(save_model(create_chain_variables()), *options.split()) == expected.split()


def test_a_module_is_drawn_with_its_own_targets(save_model, draw_texts, tmp_path):
    netpoly.compile(save_model(create_chain_variables()), tmp_path / "chain.py", targets=["C"])
    assert draw_texts(tmp_path / "chain.py")[:5] == ["A", "B", "C", "c0", "0.646"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ("--svg model.toml", FileError, "must end in .svg"),
        ("--svg nowhere/old.svg", FileError, "cannot be written"),
        ("--svg old.svg -e B=b0 -e C=c1", ImpossibleEvidence, None),
        ("--svg old.svg -e B=b7", EvidenceError, "'b0', 'b1'"),
        ("--svg old.svg -e B=b0 -i C", EvidenceError, "not among the inputs"),
        ("--svg old.svg -s derivatives", NetpolyError, "has no drawing"),
        ("--svg old.svg -s tree -e B=b0", NetpolyError, "Findings show only"),
        ("-e B=b0", NetpolyError, "Findings show only"),
        ("--latex", NetpolyError, "polynomial, factorisation, derivatives"),
    ],
)
def test_invalid_options_are_reported_and_change_no_file(
    save_model, tmp_path, monkeypatch, options, error, message
):
    monkeypatch.chdir(tmp_path)
    model = save_model(create_chain_variables())
    Path("old.svg").write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(error, match=message):
        run_show(model, *options.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["alarm", "barley"])
def test_a_large_circuit_is_not_drawn(shared, draw_texts, name):
    with pytest.raises(TooLarge, match="2,500"):
        draw_texts(shared / f"networks/{name}.bif.gz", "-s", "terms")
