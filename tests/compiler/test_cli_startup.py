"""What a command imports, and how the group parses arguments and prints help."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

import netpoly
from example_networks import create_abc_network, run_python
from netpoly.cli.application import app

SLOW_PACKAGES = {"pydantic", "rich", "numba", "sympy", "networkx", "polars"}
RUN_COMMAND = "from netpoly.cli import main; sys.argv[1:] = {!r}.split(); main()"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    netpoly.write(create_abc_network(), "m.toml")


def list_imported_modules(statement):
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {statement}"
    return set(run_python(script).splitlines()[-1].split())


def run_command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    ("statement", "expected_commands"),
    [
        (RUN_COMMAND.format("query m.toml -e C=c1"), {"netpoly.cli.commands.query"}),
        ("import netpoly; netpoly.compile('m.toml').query({'C': 'c1'})", set()),
    ],
)
def test_a_warm_query_imports_only_what_it_needs(statement, expected_commands, tmp_path, monkeypatch):
    monkeypatch.setenv("NETPOLY_CACHE", str(tmp_path / "cache"))
    assert "sympy" in list_imported_modules(statement)
    modules = list_imported_modules(statement)
    assert not modules & SLOW_PACKAGES
    assert not modules & {"netpoly.pipeline", "netpoly.formats", "netpoly.network"}
    assert {name for name in modules if name.startswith("netpoly.cli.commands.")} == expected_commands


def test_help_does_not_import_numpy():
    assert not list_imported_modules(RUN_COMMAND.format("--help")) & (SLOW_PACKAGES | {"numpy"})


def test_help_lists_every_command_and_option():
    group_help = run_command("--help").stdout
    assert "\nDynamic networks:\n  filter " in group_help
    assert "\nStructure learning:\n  --algorithm " in run_command("learn --help").stdout
    for name, command in app.commands.items():
        assert f"\n  {name} " in group_help
        command_help = run_command(f"{name} --help").stdout
        for parameter in command.params:
            assert all(option in command_help for option in parameter.opts if option.startswith("-"))
            assert parameter.help.split()[0] in command_help


def test_options_may_precede_or_follow_arguments():
    expected = run_command("do m.toml A=a1 B=b0 -t C --json").stdout
    assert '"posterior"' in expected
    assert run_command("do --json m.toml A=a1 -t C B=b0").stdout == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("qeury m.toml", "Did you mean 'query'?"),
        ("query", "Missing argument 'MODEL'"),
        ("map m.toml", "Missing option '-t'"),
        ("sample m.toml -n -1", "-1 is not in the range"),
        ("sample m.toml --json -o draws.csv", "does not go with --output"),
    ],
)
def test_a_usage_error_has_exit_status_2(line, message):
    result = run_command(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs a pseudo-terminal")
def test_the_progress_bar_shows_literal_stage_names_and_leaves_standard_output_alone():
    script = """if 1:
        from netpoly.toolkit import show_stage_progress
        with show_stage_progress() as progress:
            progress("Reading [/marks].csv", 1, 4)
            print("row")
    """
    controller, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with os.fdopen(controller, "rb", buffering=0) as reader, os.fdopen(terminal, "wb") as stderr:
        stdout = subprocess.check_output(
            [sys.executable, "-c", script], stderr=stderr, env=environment, timeout=300
        )
        display = reader.read(2**16).decode()
    assert stdout == b"row\n"
    assert "Reading [/marks].csv" in display and "25%" in display
