"""`netpoly evaluate` and `netpoly compare`."""

from pathlib import Path
from typing import Any

import click

from netpoly.cli.commands.learn import observation_options
from netpoly.cli.evidence_parser import parse_column_mapping
from netpoly.cli.help_sections import SectionedCommand
from netpoly.cli.options import model_argument, repeated_option, table_argument
from netpoly.utils.progress import show_stage_progress
from netpoly_runtime.errors import NetpolyError


@click.command(cls=SectionedCommand)
@model_argument
@table_argument
@click.option("-t", "--target", metavar="VAR", help="Print hold-out metrics for it.")
@repeated_option(
    "--score", metavar="NAME", help="Print this score of the model's graph: bic, bdeu, k2 or log-likelihood."
)
@observation_options
def evaluate(
    model: Path,
    table: Path,
    target: str | None,
    score: list[str] | None,
    weights: str | None,
    column: list[str] | None,
    ignore: list[str] | None,
    missing: list[str] | None,
    on_unknown: str | None,
    sheet: str | None,
    decimal: str | None,
) -> None:
    """Measure a model on a table: its predictions of a target, or the score of its graph."""
    if target is None and not score:
        raise NetpolyError("Pass --target VAR for hold-out metrics, --score bic for a score, or both.")
    from netpoly import learning
    from netpoly.driver.model_files import read

    network = read(model)
    options: dict[str, Any] = {"weights": weights, "ignore": ignore, "missing": missing, "sheet": sheet}
    options |= {"columns": parse_column_mapping(column or (), network.variables), "decimal": decimal}
    with show_stage_progress() as progress:
        options |= {"on_unknown": on_unknown or "error", "progress": progress}
        lines = [
            f"{name}: {learning.compute_score(network, table, name, **options):.4f}" for name in score or ()
        ]
        if target is not None:
            lines.append(str(learning.compute_holdout_metrics(network, table, target, **options)))
    click.echo("\n".join(lines))


@click.command()
@model_argument
@click.argument("reference", type=Path, help="A model of the same variables.")
def compare(model: Path, reference: Path) -> None:
    """Print the arcs in which two models' equivalence classes differ."""
    from netpoly.learning import compare_structures

    click.echo(str(compare_structures(model, reference)))
