from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

import click

from netpoly.cli.evidence_parser import parse_evidence
from netpoly.cli.options import evidence_option, inputs_option, model_argument, targets_option
from netpoly_runtime.errors import FileError, NetpolyError
from netpoly_runtime.utils.files import write_bytes

if TYPE_CHECKING:
    from netpoly.network.diagram import InfluenceDiagram
    from netpoly.network.dynamic import DynamicNetwork


class Stage(StrEnum):
    summary = "summary"
    network = "network"
    tree = "tree"
    polynomial = "polynomial"
    factorisation = "factorisation"
    derivatives = "derivatives"
    terms = "terms"


_LATEX_STAGES = (Stage.polynomial, Stage.factorisation, Stage.derivatives)
_STAGES_WITH_POSTERIORS = (Stage.summary, Stage.network)
_DRAWABLE_STAGES = (*_STAGES_WITH_POSTERIORS, Stage.tree, Stage.polynomial, Stage.terms)


@click.command()
@model_argument
@click.option(
    "-s",
    "--stage",
    type=click.Choice(Stage),
    default=Stage.summary,
    show_default=True,
    help="What to print or draw.",
)
@click.option("--latex", is_flag=True, help="Print the polynomial or its equations as LaTeX.")
@click.option("--symbolic", is_flag=True, help="Print the polynomial with a symbol for each table entry.")
@click.option(
    "--svg", type=Path, metavar="OUT.svg", help="Draw the stage; by default, the network with its posteriors."
)
@evidence_option
@targets_option
@inputs_option
def show(
    model: Path,
    stage: Stage,
    latex: bool,
    symbolic: bool,
    svg: Path | None,
    findings: list[str] | None,
    targets: list[str] | None,
    inputs: list[str] | None,
) -> None:
    """Print a network's size and cost, or print or draw one stage of its compilation."""
    _validate_options(stage, latex, symbolic, svg, bool(findings))
    from netpoly.driver.model_files import read
    from netpoly.driver.module_files import inherit_options
    from netpoly.inspection import StageInspector
    from netpoly.network.base import build_refusal
    from netpoly.network.definition import Network

    network = read(model)
    if not isinstance(network, Network):
        if findings or targets or inputs:
            raise build_refusal(network, "Showing evidence, targets or inputs")
        return _show_structure(network, stage, svg)
    options = inherit_options(model, targets=targets or None, inputs=inputs or None)
    stages = StageInspector(network, **options, latex=latex, symbolic=symbolic)
    if svg:
        return _write_drawing(svg, stages.draw_stage(stage, parse_evidence(stages.schema, findings)))
    return _print_lines(getattr(stages, f"format_{stage}")())


def _show_structure(network: "DynamicNetwork | InfluenceDiagram", stage: Stage, svg: Path | None) -> None:
    from netpoly.drawing import network_svg
    from netpoly.inspection import format_structure, format_structure_summary
    from netpoly.network.base import build_refusal

    if stage not in (Stage.summary, Stage.network):
        raise build_refusal(network, f"The stage {stage}")
    if svg:
        _write_drawing(svg, network_svg(network))
    else:
        _print_lines((format_structure_summary if stage == Stage.summary else format_structure)(network))


def _write_drawing(path: Path, markup: str) -> None:
    write_bytes(path, f"{markup}\n".encode())


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(line)


def _validate_options(stage: Stage, latex: bool, symbolic: bool, svg: Path | None, findings: bool) -> None:
    if symbolic and (svg or stage != Stage.polynomial):
        raise NetpolyError("--symbolic goes without --svg, and with --stage polynomial.")
    if latex and (svg or stage not in _LATEX_STAGES):
        raise NetpolyError(
            f"--latex goes without --svg, and with one of the stages {', '.join(_LATEX_STAGES)}."
        )
    if findings and not (svg and stage in _STAGES_WITH_POSTERIORS):
        raise NetpolyError(
            "Findings show only in a drawing of the network: use --svg OUT.svg and no --stage, "
            "or `netpoly query` for text."
        )
    if svg and stage not in _DRAWABLE_STAGES:
        raise NetpolyError(
            f"The stage {stage} has no drawing. These have one: {', '.join(_DRAWABLE_STAGES)}."
        )
    # A mistake such as `--svg model.toml` must not replace the model.
    if svg and svg.suffix.lower() != ".svg":
        raise FileError(f"{svg}: a drawing's name must end in .svg.")
