"""`query --tables`, `sweep`, `impute` and `mpe --top`."""

import io
import json
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import netpoly
from example_networks import create_abc_variables
from netpoly import Gate, NetpolyError, Network, Variable
from netpoly.cli.application import app
from netpoly.tables import read_table, write_table


@pytest.fixture(autouse=True)
def _write_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("netpoly_runtime.engines.exact.is_jit_available", lambda: False)
    gate = Variable("G", ["no", "yes"], ["A"], gate=Gate("or", links={"A": 0.5}, leak=0.1))
    netpoly.write(Network([*create_abc_variables(), gate]), "m.toml")


def run_command(*arguments):
    return CliRunner().invoke(app, [arguments[0], "m.toml", *arguments[1:]], catch_exceptions=False).stdout


def test_query_reads_tables_from_a_file():
    Path("t.toml").write_text("[variables.A]\ntable = [0, 1]\n[variables.G]\nlinks.A = 0.8\nleak = 0.5\n")
    result = json.loads(run_command("query", "--tables", "t.toml", "--json"))
    assert result["posterior"]["G"]["yes"] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A = [1, 0]", "only sections headed"),
        ("[variables.A]\nparents = []", "takes either 'table'"),
        ("[variables.A]\ntable = [1, 1]", "sums to 2"),
        ("[variables.Z]\ntable = [1]", "no variable 'Z'"),
    ],
)
def test_errors_name_the_file_of_tables(text, message):
    Path("t.toml").write_text(text)
    with pytest.raises(NetpolyError, match=f"t.toml: .*{message}"):
        run_command("query", "--tables", "t.toml")


def test_sweep_completes_rows_and_keeps_other_columns():
    Path("v.csv").write_text(
        "id,P(A=a0),P(B = b1|A=a0),leak(G=yes),link(G=yes | A=a1)\nx,1,0.25,0.2,\ny,,,0,1\n"
    )
    table = pl.read_csv(io.StringIO(run_command("sweep", "v.csv", "-t", "B", "-t", "G")))
    assert table["id"].to_list() == ["x", "y"]
    assert table["B=b1"].to_list() == pytest.approx([0.25, 0.59])
    assert table["G=yes"].to_list() == pytest.approx([0.2, 0.7])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,value\n1,2", "No column names an entry"),
        ("id,P(A=a7)\n1,0.5", "must name one entry"),
        ("P(A=a0),P(A = a0)\n1,1", "name the same entry"),
        ("id,P(A=a0)\n1,half", "Row 0 .*'half'"),
        ("id,P(A=a0)\n1,0.5\n2,1.5", "In variant 1 .*above 1"),
        ("A=a0,P(A=a0)\n1,0.5", "would overwrite"),
    ],
)
def test_errors_name_the_file_of_variants(text, message):
    Path("v.csv").write_text(text)
    with pytest.raises(NetpolyError, match=f"v.csv: .*{message}"):
        run_command("sweep", "v.csv")


@pytest.mark.parametrize("source", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("output", ["csv", "parquet", "xlsx"])
def test_impute_fills_only_the_empty_cells(source, output):
    table = pl.DataFrame({"id": [1, 2], "note": [None, "x"], "B": [None, "b0"], "C": ["c1", "?"]})
    write_table(table, f"in.{source}")
    run_command("impute", f"in.{source}", "--missing", "?", "-o", f"out.{output}")
    assert read_table(f"out.{output}").cast(pl.String).rows() == [
        ("1", None, "b1", "c1"),
        ("2", "x", "b0", "c0"),
    ]


def test_mpe_lists_the_best_assignments():
    top = json.loads(run_command("mpe", "--top", "3", "--json"))
    assert len(top) == 3
    assert top[0] == json.loads(run_command("mpe", "--json"))
    assert run_command("mpe", "--top", "2").split()[:3] == ["variable", "1", "2"]
