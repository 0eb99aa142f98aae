"""`netpoly filter`, `smooth`, `predict` and `decode`."""

from pathlib import Path
from typing import Any

import click

from netpoly.cli.evidence_parser import parse_column_mapping
from netpoly.cli.options import (
    best_option,
    columns_option,
    combine_options,
    model_argument,
    on_unknown_option,
    repeated_option,
    table_input_options,
    table_output_option,
    targets_option,
)
from netpoly.cli.table_progress import print_note, show_table_progress
from netpoly_runtime.errors import ModelError

_sequence_parameters = combine_options(
    model_argument,
    click.argument("table", type=Path, help="CSV, TSV, Parquet, XLSX or ODS: a row per step."),
    table_output_option,
    targets_option,
    repeated_option(
        "--sequence", metavar="COLUMN", help="Identifies a row's sequence; by default there is one."
    ),
    repeated_option(
        "--order", metavar="COLUMN", help="Sorts a sequence; by default, the table's order does."
    ),
    click.option("--step", metavar="COLUMN", help="Step numbers from 0. Skipped steps are unobserved."),
    columns_option,
    table_input_options,
    on_unknown_option,
)


@click.command()
@_sequence_parameters
@best_option
def filter(**options: Any) -> None:
    """Add each row's posteriors, given its sequence up to that row."""
    _score_file("filter", **options)


@click.command()
@_sequence_parameters
@best_option
@click.option("--mpe", is_flag=True, help="Add the columns of `decode`.")
def smooth(**options: Any) -> None:
    """Add each row's posteriors, given its whole sequence."""
    _score_file("smooth", **options)


@click.command()
@_sequence_parameters
@best_option
@click.option(
    "--step-count",
    type=click.IntRange(min=1),
    default=1,
    show_default=True,
    metavar="N",
    help="The number of steps to predict.",
)
def predict(**options: Any) -> None:
    """Write the posteriors of the steps after each sequence."""
    _score_file("filter", **options)


@click.command()
@_sequence_parameters
def decode(**options: Any) -> None:
    """Add each row's states in the best explanation of its whole sequence (Viterbi)."""
    _score_file("decode", **options)


def _score_file(
    task: str,
    model: Path,
    table: Path,
    output: Path | None,
    targets: list[str] | None,
    sequence: list[str] | None,
    order: list[str] | None,
    step: str | None,
    columns: list[str] | None,
    on_unknown: str,
    sheet: str | None,
    step_count: int = 0,
    **options: Any,
) -> None:
    from netpoly.driver.cached_compile import load_or_compile
    from netpoly.tables.sequence_scoring import SequenceFileScorer
    from netpoly_runtime.ir.step import Task
    from netpoly_runtime.sequences.grouping import SequenceColumns
    from netpoly_runtime.sequences.model import DynamicModel, get_engine
    from netpoly_runtime.sequences.scorer import SequenceRequest
    from netpoly_runtime.utils.files import require_distinct_output

    require_distinct_output(output, model)
    compiled: Any = load_or_compile(model)
    if not isinstance(compiled, DynamicModel):
        raise ModelError(f"{model}: this command needs a dynamic network. For others, use `netpoly score`.")
    sequence_columns = SequenceColumns.from_options(sequence, order, step)
    request = SequenceRequest(get_engine(compiled), Task(task), sequence_columns, step_count)
    options |= {
        "targets": targets or None,
        "columns": parse_column_mapping(columns or [], compiled.variables),
        "on_unknown": on_unknown,
    }
    scorer = SequenceFileScorer(compiled, options, sheet, request=request)
    with show_table_progress(output) as progress:
        statistics = scorer.score_file(table, output, on_progress=progress, on_columns=print_note)
    statistics.issue_warnings()
