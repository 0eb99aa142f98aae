from pathlib import Path

import click

from netpoly.cli.options import model_argument


@click.command()
@model_argument
@click.option(
    "--rounds",
    type=click.IntRange(min=1),
    metavar="N",
    default=4,
    show_default=True,
    help="Each round tries every type of evidence once.",
)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    metavar="N",
    default=0,
    show_default=True,
    help="Seeds the evidence.",
)
def check(model: Path, rounds: int, seed: int) -> None:
    """Compare the generated code with the interpreter; exit with 1 on a mismatch."""
    from netpoly.driver.cached_compile import load_or_compile
    from netpoly.reference import decision_check, differential_check, sequence_check
    from netpoly_runtime.decisions.model import DecisionModel
    from netpoly_runtime.sequences.model import DynamicModel

    compiled = load_or_compile(model)
    if isinstance(compiled, DynamicModel):
        report = sequence_check.check_dynamic_model(compiled, rounds, seed)
    elif isinstance(compiled, DecisionModel):
        report = decision_check.check_decision_model(compiled, rounds, seed)
    else:
        report = differential_check.check_model(compiled, rounds, seed)
    click.echo(f"cases               {report.case_count} ({report.impossible_count} impossible)")
    click.echo(
        f"largest difference  {report.max_difference:.2g} "
        f"(relative; {differential_check.TOLERANCE:g} is allowed)"
    )
    click.echo(f"speed ratio         {report.speedup:,.0f}x the interpreter, one case at a time")
    if not report.passed:
        click.echo(f"error: {model}: mismatch: {report.location}.", err=True)
        click.get_current_context().exit(1)
    click.echo("The generated code agrees with the interpreter.")
