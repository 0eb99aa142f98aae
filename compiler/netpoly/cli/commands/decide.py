"""The `decide` command."""

from pathlib import Path

import click

from netpoly.cli.evidence_parser import parse_evidence, print_json, print_result
from netpoly.cli.options import (
    criterion_option,
    evidence_option,
    get_schema,
    json_option,
    model_argument,
    no_forgetting_option,
    repeated_option,
)
from netpoly_runtime.errors import ModelError, NetpolyError


@click.command()
@model_argument
@evidence_option
@click.option("-d", "--decision", metavar="VAR", help="Compare this decision's options.")
@repeated_option(
    "--information", metavar="VAR", help="Print the value of knowing this variable for --decision."
)
@no_forgetting_option
@criterion_option
@json_option
def decide(
    model: Path,
    findings: list[str] | None,
    decision: str | None,
    information: list[str] | None,
    no_forgetting: bool | None,
    criterion: str | None,
    as_json: bool,
) -> None:
    """Print the best policies of an influence diagram, or the values of one decision's options."""
    from netpoly.driver.cached_compile import compile, load_or_compile
    from netpoly_runtime.decisions.model import DecisionModel
    from netpoly_runtime.results.text import format_table

    if information and decision is None:
        raise NetpolyError("--information needs --decision: the decision that would know the variable.")
    if no_forgetting is None and criterion is None:
        compiled = load_or_compile(model)
    else:
        compiled = compile(model, no_forgetting=no_forgetting, criterion=criterion)
    if not isinstance(compiled, DecisionModel):
        raise ModelError(f"{model}: `decide` needs an influence diagram, with decisions and utilities.")
    evidence = parse_evidence(get_schema(compiled), findings)
    if decision is None:
        return print_result(compiled.solve_decisions(evidence), as_json)
    options = compiled.evaluate_options(decision, evidence)
    if not information:
        return print_result(options, as_json)
    gains = {name: compiled.compute_information_value(name, decision, evidence) for name in information}
    if as_json:
        return print_json(options.to_dict() | {"information_value": gains})
    rows = [("variable", "information value"), *((name, f"{gain:.6g}") for name, gain in gains.items())]
    return click.echo(f"{options}\n\n{format_table(rows)}")
