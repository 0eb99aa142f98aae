"""`netpoly score`."""

from pathlib import Path

import click

from netpoly.cli.evidence_parser import parse_column_mapping
from netpoly.cli.options import (
    best_option,
    model_argument,
    on_unknown_option,
    repeated_option,
    table_input_options,
    table_output_option,
    targets_option,
)
from netpoly.cli.table_progress import print_note, show_table_progress
from netpoly_runtime.errors import FileError


@click.command()
@model_argument
@click.argument("table", type=Path, help="CSV, TSV, Parquet, XLSX, ODS, or a directory of Parquet files.")
@table_output_option
@targets_option
@repeated_option(
    "--column", "--columns", "columns", metavar="COLUMN=VAR", help="Read a column as this variable."
)
@table_input_options
@on_unknown_option
@best_option
@click.option(
    "--explain",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Add the N findings that move each target most.",
)
@click.option("--mpe", is_flag=True, help="Add each target's state in the row's MPE.")
@click.option("--scheduler", metavar="ADDRESS", help="Score the directory on this Dask cluster.")
def score(
    model: Path,
    table: Path,
    output: Path | None,
    targets: list[str] | None,
    columns: list[str] | None,
    ignore: list[str] | None,
    missing: list[str] | None,
    decimal: str | None,
    best: bool,
    explain: int,
    mpe: bool,
    on_unknown: str,
    sheet: str | None,
    scheduler: str | None,
) -> None:
    """Add the targets' posteriors to each row of a table."""
    from netpoly.driver.cached_compile import load_or_compile
    from netpoly.tables.directory_scoring import score_directory
    from netpoly.tables.file_scoring import FileScorer
    from netpoly_runtime.utils.files import require_distinct_output

    require_distinct_output(output, model)
    compiled_model = load_or_compile(model, targets or None)
    options = {
        "targets": targets or None,
        "columns": parse_column_mapping(columns or [], compiled_model.variables),
        "ignore": ignore,
        "missing": missing,
        "decimal": decimal,
        "best": best,
        "explain": explain,
        "mpe": mpe,
        "on_unknown": on_unknown,
    }
    scorer = FileScorer(compiled_model, options, sheet)
    with show_table_progress(output) as progress:
        if not (scheduler or table.is_dir()):
            statistics = scorer.score_file(table, output, on_progress=progress, on_columns=print_note)
        elif output is None:
            raise FileError(f"{table}: a directory is scored into a directory. Name one with -o.")
        else:
            statistics = score_directory(
                scorer, table, output, scheduler, on_progress=progress, on_columns=print_note
            )
    statistics.issue_warnings()
