import io
import math

import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import netpoly
from netpoly import FileError, ImpossibleRowsWarning
from netpoly.cli.application import app


@pytest.fixture
def run_score(chain, tmp_path):
    netpoly.write(chain, path := tmp_path / "chain.toml")
    return lambda *arguments: CliRunner().invoke(
        app, ["score", str(path), *map(str, arguments)], catch_exceptions=False
    )


def test_every_option_on_standard_output(run_score, save_file):
    cases = save_file("id;A;B;x=y\n007;a0;b0;c1\n008;a0;b0;?\n009;a0;b0;c9\n")
    options = "-t A --column x=y=C --ignore B --missing ? --best --on-unknown flag"
    result = run_score(cases, *options.split())
    scored = pl.read_csv(io.StringIO(result.stdout), infer_schema=False)
    assert result.stderr == "Columns read: x=y (as C)\nInputs without a column: B\n"
    assert scored["id"].to_list() == ["007", "008", "009"]
    assert_allclose(scored["A=a0"].cast(float), [3 / 59, 0.3, float("nan")])
    assert scored["best(A)"].to_list() == ["a1", "a1", None]
    assert "'c9'" in scored["flag_reason"][2]


def test_one_warning_counts_impossible_rows(run_score, save_file, tmp_path):
    with pytest.warns(ImpossibleRowsWarning, match="2 of 3"):
        run_score(save_file("B,C\nb0,c1\nb0,c0\nb0,c1\n"), "-o", output := tmp_path / "output.parquet")
    assert_allclose(pl.read_parquet(output)["A=a0"], [float("nan"), 27 / 41, float("nan")])


def test_the_model_is_never_overwritten(run_score, save_file, tmp_path):
    with pytest.raises(FileError, match="is an input"):
        run_score(save_file("B\nb0\n"), "-o", tmp_path / "chain.toml")


def test_columns_read_and_inputs_without_a_column_are_listed(run_score, save_file):
    result = run_score(save_file("id,B,unrelated\n1,b0,c0\n"), "-t", "A")
    assert result.stderr == "Columns read: B\nInputs without a column: C\n"


def test_columns_are_listed_once_for_a_directory(run_score, tmp_path):
    (source := tmp_path / "in").mkdir()
    for name in "ab":
        pl.DataFrame({"B": ["b0"]}).write_parquet(source / f"{name}.parquet")
    result = run_score(source, "-o", tmp_path / "out")
    assert result.stderr == "Columns read: B\nInputs without a column: A, C\n"


def test_unknown_values_can_be_scored_as_unobserved(run_score, save_file):
    result = run_score(save_file("C\nc9\nc1\n"), "-t", "A", "--on-unknown", "missing")
    assert_allclose(pl.read_csv(io.StringIO(result.stdout))["A=a0"], [0.3, 3 / 59])


def test_a_modules_other_targets_are_read_as_evidence(chain, save_file, tmp_path):
    netpoly.compile(chain, module := tmp_path / "chain_module.py", targets=["A", "C"])
    arguments = ["score", str(module), str(save_file("A,C\na0,c1\na0,c0\n")), "-t", "A"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert_allclose(pl.read_csv(io.StringIO(result.stdout))["A=a0"], [3 / 59, 141 / 323])


def test_weight_columns_can_be_mapped_and_take_a_decimal_separator(run_score, save_file):
    options = "-t A --column p=C=c0 --decimal ,"
    result = run_score(save_file("p;C=c1\n0;1,000\n"), *options.split())
    assert result.stderr == "Columns read: p (as C), C=c1\nInputs without a column: B\n"
    scored = pl.read_csv(io.StringIO(result.stdout))
    assert_allclose(scored.select("A=a0", "log_evidence").row(0), [3 / 59, math.log(0.354)])
