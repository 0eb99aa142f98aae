"""Decorators for the arguments and options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from netpoly_runtime.model import Model
    from netpoly_runtime.schema import Schema

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def repeated_option(*names: str, **attributes: Any) -> Decorator:
    """Return an option whose value is a list, or None if it is absent, which the API reads as the default."""
    return click.option(
        *names, multiple=True, callback=lambda _context, _option, values: list(values) or None, **attributes
    )


def combine_options(*decorators: Decorator) -> Decorator:
    """Return one decorator that has the effect of `decorators`, stacked in this order."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _parse_byte_count(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?)b?|b)?", text.strip().lower())):
        raise click.BadParameter(f"{text!r} is not a size such as 500MB or 2GiB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


def get_schema(model: "Model") -> "Schema":
    from netpoly_runtime.model import get_context

    return get_context(model).schema


model_argument = click.argument("model", type=Path, help="A model file or a generated module.")
table_argument = click.argument("table", type=Path, help="CSV, TSV, Parquet, XLSX or ODS.")

evidence_option = repeated_option(
    "-e",
    "--evidence",
    "findings",
    metavar="VAR=state",
    help="A finding. VAR=a,b means one of these states, and VAR=a:0.8,b:0.2 gives weights.",
)
targets_option = repeated_option(
    "-t", "--target", "targets", metavar="VAR", help="A variable to answer for; by default, all of them."
)
inputs_option = repeated_option(
    "-i", "--input", "inputs", metavar="VAR", help="A variable that may be observed; by default, any."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
max_memory_option = click.option(
    "--max-memory",
    type=_parse_byte_count,
    metavar="SIZE",
    help="The workspace limit, such as 1GiB. A cutset keeps to it.",
)

no_forgetting_option = click.option(
    "--no-forgetting/--as-drawn",
    default=None,
    help="Whether a decision knows all that earlier ones knew; by default, if they have an order.",
)
criterion_option = click.option(
    "--criterion", metavar="NAME", help="For a possibilistic diagram: optimistic or, by default, pessimistic."
)

table_output_option = click.option(
    "-o", "--output", type=Path, help=".csv, .tsv, .parquet or .xlsx; by default, CSV on standard output."
)
columns_option = repeated_option(
    "--column", "columns", metavar="COLUMN=VAR", help="Read a column as this variable."
)
decimal_option = click.option(
    "--decimal", metavar=".|,", help="The decimal separator, where a column does not show it."
)
sheet_option = click.option("--sheet", metavar="NAME", help="The workbook's sheet to read.")
table_input_options = combine_options(
    repeated_option("--ignore", metavar="COLUMN", help="Keep a column unread."),
    repeated_option("--missing", metavar="TEXT", help="A value that means unobserved, such as '?'."),
    decimal_option,
    sheet_option,
)
on_unknown_option = click.option(
    "--on-unknown",
    type=click.Choice(["error", "flag", "missing"]),
    default="error",
    show_default=True,
    help="At a value that is no state: stop, flag the row, or treat it as unobserved.",
)
best_option = click.option("--best", is_flag=True, help="Add each target's best state.")
