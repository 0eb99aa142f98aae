import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from click.testing import CliRunner

import netpoly
from netpoly.cli.application import app
from netpoly.learning import bootstrap_arcs, compute_score, fit, learn

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.filterwarnings("ignore::netpoly.learning.LearningWarning")


def run_learn(*arguments):
    return CliRunner().invoke(app, ["learn", *map(str, arguments)], catch_exceptions=False).stdout


def test_the_unmodified_student_performance_data(shared, tmp_path):
    table = shared / "education" / "data" / "student-mat.csv"
    output = run_learn(table, "-o", tmp_path / "m.toml", "--target", "G3", "--cut", "G3=10")
    network_row, base_rate_row = (
        re.search(rf"^{row} +(\S+) +(\S+)", output, re.M) for row in ("network", "base rate")
    )
    assert float(base_rate_row[1]) == pytest.approx(265 / 395, abs=1e-3)
    assert float(network_row[1]) > 0.88 and float(network_row[2]) > 0.93
    assert netpoly.interpret(tmp_path / "m.toml").query({"G2": 15, "absences": 3})["G3"]["10 or more"] > 0.9


@pytest.fixture
def table_path(course_network, sample_table, tmp_path):
    sample_table(course_network, 2000).rename({"Java": "Java, II"}).write_csv(tmp_path / "cases.csv")
    return tmp_path / "cases.csv"


def test_options_reach_the_search(table_path, tmp_path):
    order = ["Android", "Web", "Java, II", "CSharp", "Math"]
    arguments = ["--order", 'Android, Web,"Java, II",CSharp,Math', "--max-parents", 1, "--ignore", "Database"]
    run_learn(
        table_path,
        "-o",
        tmp_path / "m.toml",
        *arguments,
        "--require",
        "Android,Math",
        "--forbid",
        "Android,Web",
    )
    arcs = {"required": [("Android", "Math")], "forbidden": [("Android", "Web")]}
    assert netpoly.read(tmp_path / "m.toml") == learn(table_path, order, 1, ignore="Database", **arcs)


def test_a_trusted_structure_is_updated(table_path, course_network, examples_directory, tmp_path):
    arguments = [
        "--structure",
        examples_directory / "six_courses.toml",
        "--ignore",
        "Java, II",
        "--iterations",
        2,
    ]
    assert "base rate" in run_learn(
        table_path, "-o", tmp_path / "m.bif", *arguments, "--trust", 50, "--independent", "-t", "Web"
    )
    prior = {name: 50 * course_network.table(name) for name in course_network.variables}
    assert netpoly.read(tmp_path / "m.bif") == fit(course_network, table_path, prior, 2, ignore="Java, II")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--cut", "Web"], "such as G3=10"),
        (["--cut", "Web=9,5"], "increasing"),
        (["--trust", 5], "needs --structure"),
        (
            ["--structure", ROOT / "examples/six_courses.toml", "--max-parents", 2],
            "fixes the states and the arcs",
        ),
        (["--target", "web"], r"\.csv: The table has no column 'web'"),
        (["--folds", 1], "0 or at least 2"),
        (["--on-unknown", "missing"], "needs --structure"),
    ],
)
def test_invalid_arguments_write_nothing(table_path, tmp_path, arguments, message):
    with pytest.raises(netpoly.NetpolyError, match=message):
        run_learn(table_path, "-o", tmp_path / "m.toml", *arguments)
    assert list(tmp_path.iterdir()) == [table_path]


def test_the_table_is_never_replaced(table_path):
    with pytest.raises(netpoly.NetpolyError, match="is an input"):
        run_learn(table_path, "-o", table_path)


@pytest.mark.parametrize(("name", "message"), [("model.py", "suffix"), ("absent/model.toml", "directory")])
def test_the_output_is_validated_before_the_table_is_read(tmp_path, name, message):
    with pytest.raises(netpoly.NetpolyError, match=f"^{re.escape(str(tmp_path / name))}: .*{message}"):
        run_learn(tmp_path / "absent.csv", "-o", tmp_path / name)


def test_trusted_cpts_give_no_metrics_on_the_table_that_they_may_have_seen(tmp_path):
    noise = np.random.default_rng(0).choice(["a", "b", "c"], (60, 4))
    pl.DataFrame(noise, ["x0", "x1", "x2", "y"]).write_csv(path := tmp_path / "noise.csv")
    run_learn(path, "-o", tmp_path / "first.toml", *(f"--require=x{index},y" for index in range(3)))
    arguments = path, "-o", tmp_path / "second.toml", "--structure", tmp_path / "first.toml", "-t", "y"
    output = run_learn(*arguments, "--trust", 50)
    assert "AUC" not in output and "add --independent" in output
    assert netpoly.read(tmp_path / "second.toml") == fit(tmp_path / "first.toml", path, trust=50)
    assert "The arcs and cuts are given" in run_learn(*arguments)


def test_sheet_column_and_on_unknown_reach_fit(course_network, examples_directory, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "terms.xlsx") as workbook:
        for sheet, grades in {"spring": ["fail"] * 3, "autumn": ["pass", "pass", "absent"]}.items():
            pl.DataFrame({"algebra": grades, "Database": "pass"}).write_excel(workbook, sheet)
    arguments = [path, "-o", tmp_path / "m.toml", "--structure", examples_directory / "six_courses.toml"]
    arguments += ["--column", "algebra=Math"]
    with pytest.raises(netpoly.TableError, match="--sheet"):
        run_learn(*arguments)
    with pytest.raises(netpoly.TableError, match=r"Row 4.*--on-unknown missing"):
        run_learn(*arguments, "--sheet", "autumn")
    run_learn(*arguments, "--sheet", "autumn", "--on-unknown", "missing")
    assert netpoly.read(tmp_path / "m.toml").table("Math") == pytest.approx([1 / 4, 3 / 4])


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_bootstrap_prints_writes_and_draws_the_strengths(table_path, tmp_path):
    paths = ["-o", tmp_path / "m.toml", "--strengths", tmp_path / "arcs.csv", "--svg", tmp_path / "m.svg"]
    output = run_learn(table_path, "--algorithm", "pc", "--bootstrap", 5, *paths)
    assert re.search(r"1\.000 +\S+ +Web -> Android", output)
    assert pl.read_csv(tmp_path / "arcs.csv").equals(bootstrap_arcs(table_path, 5, algorithm="pc"))
    assert "stroke-width" in (tmp_path / "m.svg").read_text()


def test_arcs_weights_and_fixed_tables_reach_fit(tmp_path):
    (path := tmp_path / "counts.csv").write_text("x,y,n\na,u,7\na,v,1\nb,v,2\n")
    run_learn(path, "-o", tmp_path / "m.toml", "--arc", "x,y", "--weights", "n")
    assert netpoly.read(tmp_path / "m.toml").table("y")[0] == pytest.approx([0.8, 0.2])
    run_learn(path, "-o", tmp_path / "n.toml", "--structure", tmp_path / "m.toml", "--fixed", "y")
    network = netpoly.read(tmp_path / "n.toml")
    assert [network.table("x")[0], network.table("y")[0, 0]] == pytest.approx([0.6, 0.8])


def test_evaluate_and_compare(table_path, tmp_path):
    run_learn(table_path, "-o", model := tmp_path / "m.toml", "--algorithm", "chow-liu")
    output = run_command("evaluate", model, table_path, "--score", "bic", "-t", "Web")
    assert (
        f"bic: {compute_score(model, table_path):.4f}\nPredicting 'Web': hold-out metrics on 2,000 rows"
        in output
    )
    run_learn(table_path, "-o", other := tmp_path / "n.toml", "--initial", model)
    assert re.match(r"Structural Hamming distance: [1-9]\nmisdirected ", run_command("compare", model, other))
