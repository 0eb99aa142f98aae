"""The commands of the auxiliary queries, such as `netpoly retract` and `netpoly mpe`, and `netpoly do`."""

import json
import math
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from pytest import approx

import netpoly
from example_networks import create_abc_network
from netpoly.cli.application import app
from netpoly.driver.module_files import read_settings


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    netpoly.write(create_abc_network(), "w.toml")

    def run_command(line):
        command, *arguments = line.split()
        result = CliRunner().invoke(app, [command, "w.toml", *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run_command


@pytest.mark.parametrize(
    ("line", "expected_text", "path", "expected"),
    [
        ("retract -e C=c1", "0.354", ("posterior", "C", "c1"), 0.354),
        ("retract -e B=b0 -e C=c1", "conflict", ("conflict", "B"), "b0"),
        ("explain -t A -e C=c1", "C=c1     +0.249153", ("effects", "C"), 56 / 59 - 0.7),
        ("mpe -e C=c1", "B         b1", ("log_value",), math.log(0.336)),
        ("map -t B", "b1", ("log_value",), math.log(0.59)),
        ("joint -t A -t B", "a0  b1  0.03", ("joint", 1, "value"), 0.03),
        ("information -t B -e C=c1", "entropy", ("information", "A"), 0),
        ("sensitivity -t B=b0 --reach 0.48", "P(B=b0 | A=a1)", ("entries", 0, "derivative"), 0.7),
        ("sensitivity -t A=a0 --reach 0.48", "gives 0.48 at", ("entries", 0, "reach"), 0.48),
        ("sample -n 3 -e C=c1 --seed 1", "A,B,C\n", (2, "B"), "b1"),
        ("do B=b1 -t A -e C=c1", "0.3", ("posterior", "A", "a0"), 0.3),
    ],
)
def test_each_query_command_prints_text_and_json(run_command, line, expected_text, path, expected):
    assert expected_text in run_command(line)
    result = json.loads(run_command(f"{line} --json"))
    for key in path:
        result = result[key]
    assert result == approx(expected)


def test_output_options_write_files(run_command):
    run_command("sample -n 7 -o draws.parquet")
    assert pl.read_parquet("draws.parquet").shape == (7, 3)
    run_command("do B=b1 -o forced.toml")
    assert netpoly.read("forced.toml") == create_abc_network().do({"B": "b1"})
    run_command("compile --with mpe,retract --with sample")
    assert read_settings(Path("w.py"))["QUERIES"] == ("mpe", "retract", "sample")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("do B=b0,b1", "one state"),
        ("sensitivity -t A=a7", "no state 'a7'"),
        ("do B=b1 -o w.toml", "is an input"),
    ],
)
def test_invalid_arguments_are_reported(run_command, line, message):
    with pytest.raises(netpoly.NetpolyError, match=message):
        run_command(line)


def test_score_adds_reasons_and_the_mpe(run_command):
    pl.DataFrame({"B": ["b0", None], "C": ["c0", "c1"]}).write_csv("cases.csv")
    scored = pl.read_csv(run_command("score cases.csv -t A --explain 1 --mpe").encode())
    assert scored["reason1(A)", "mpe(A)"].rows() == [("B=b0", "a0"), ("C=c1", "a1")]
