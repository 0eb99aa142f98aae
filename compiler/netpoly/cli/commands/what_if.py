"""The commands `sweep` and `impute`."""

from pathlib import Path

import click

from netpoly.cli.evidence_parser import parse_column_mapping, parse_evidence
from netpoly.cli.options import (
    columns_option,
    decimal_option,
    evidence_option,
    get_schema,
    model_argument,
    repeated_option,
    sheet_option,
    table_argument,
    table_output_option,
    targets_option,
)
from netpoly.cli.table_progress import show_table_progress
from netpoly_runtime.errors import FileError


@click.command()
@model_argument
@click.argument(
    "variants", type=Path, metavar="TABLE", help="A row for each variant, and columns such as P(B=b1 | A=a0)."
)
@evidence_option
@targets_option
@table_output_option
@sheet_option
def sweep(
    model: Path,
    variants: Path,
    findings: list[str] | None,
    targets: list[str] | None,
    output: Path | None,
    sheet: str | None,
) -> None:
    """Add the posteriors to each row of a table of changed probabilities."""
    from netpoly.driver.cached_compile import load_or_compile
    from netpoly.tables.sweep_files import sweep_file
    from netpoly.tables.writers import write_batches
    from netpoly_runtime.utils.files import require_distinct_output

    for source in (model, variants):
        require_distinct_output(output, source)
    compiled = load_or_compile(model, targets)
    evidence = parse_evidence(get_schema(compiled), findings)
    write_batches([sweep_file(compiled, variants, evidence, targets, sheet)], output)


@click.command()
@model_argument
@table_argument
@table_output_option
@columns_option
@repeated_option("--ignore", metavar="COLUMN", help="Keep a column as it is.")
@repeated_option("--missing", metavar="TEXT", help="A value to fill too, such as '?'.")
@decimal_option
@sheet_option
def impute(
    model: Path,
    table: Path,
    output: Path | None,
    columns: list[str] | None,
    ignore: list[str] | None,
    missing: list[str] | None,
    decimal: str | None,
    sheet: str | None,
) -> None:
    """Fill each row's empty cells with their jointly best states."""
    from netpoly.driver.cached_compile import load_or_compile
    from netpoly.tables.file_imputation import FileImputer
    from netpoly_runtime.utils.files import require_distinct_output

    require_distinct_output(output, model)
    if table.is_dir():
        raise FileError(
            f"{table}: `impute` takes one file, not a directory. In Python, it takes Dask tables."
        )
    compiled = load_or_compile(model)
    mapping = parse_column_mapping(columns or [], compiled.variables)
    options = {"columns": mapping, "ignore": ignore, "missing": missing, "decimal": decimal}
    with show_table_progress(output) as progress:
        statistics = FileImputer(compiled, options, sheet).score_file(table, output, on_progress=progress)
    statistics.issue_warnings()
