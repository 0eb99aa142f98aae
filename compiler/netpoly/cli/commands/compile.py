import keyword
import sys
import unicodedata
from importlib.util import find_spec
from pathlib import Path

import click

from netpoly.cli.options import (
    criterion_option,
    inputs_option,
    max_memory_option,
    model_argument,
    no_forgetting_option,
    repeated_option,
    targets_option,
)


@click.command()
@model_argument
@click.option(
    "-o",
    "--output",
    type=Path,
    metavar="OUT.py",
    help="By default, the model's name in the current directory.",
)
@targets_option
@inputs_option
@repeated_option("--observed", metavar="VAR", help="A variable that has a state in every row.")
@max_memory_option
@repeated_option(
    "--with",
    "queries",
    metavar="QUERY,...",
    help="Queries, such as mpe,retract, to run without the compiler.",
)
@click.option("--standalone/--no-standalone", default=None, help="Write one file that needs only NumPy.")
@no_forgetting_option
@criterion_option
def compile(
    model: Path,
    output: Path | None,
    targets: list[str] | None,
    inputs: list[str] | None,
    observed: list[str] | None,
    max_memory: int | None,
    queries: list[str] | None,
    standalone: bool | None,
    no_forgetting: bool | None,
    criterion: str | None,
) -> None:
    """Compile a network into a Python module."""
    import netpoly
    from netpoly.driver.module_files import describe_option_changes, is_module, read_options

    if output is None:
        output = model if is_module(model) else Path(f"{_derive_module_name(model)}.py")
    query_names = (
        [name for argument in queries for name in argument.replace(",", " ").split()] if queries else None
    )
    previous_options = read_options(output)
    compiled = netpoly.compile(
        model,
        output,
        targets or None,
        inputs or None,
        observed=observed or None,
        queries=query_names,
        max_memory=max_memory,
        standalone=standalone,
        no_forgetting=no_forgetting,
        criterion=criterion,
    )
    for change in describe_option_changes(previous_options, read_options(output)):
        click.echo(f"{output}: {change}", err=True)
    click.echo(f"Wrote {output}: {len(compiled.variables)} variables, form: {compiled.form}.", err=True)


def _derive_module_name(model: Path) -> str:
    """Return a name that `import` finds, and that hides no other module from programs run
    in the current directory.
    """
    stem = (Path(model.stem) if model.suffix.lower() == ".gz" else model).stem
    letters = unicodedata.normalize("NFKC", stem)  # As Python reads identifiers.
    name = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in letters)
    is_valid = name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("__")
    return name if is_valid and not _is_taken(name) else f"model_{name}"


def _is_taken(name: str) -> bool:
    if name in sys.stdlib_module_names:
        return True
    origin = spec.origin if (spec := find_spec(name)) else None
    return origin not in (None, str(Path(f"{name}.py").absolute()))
