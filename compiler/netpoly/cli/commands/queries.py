"""The commands for the queries other than posteriors."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netpoly.cli.evidence_parser import parse_evidence, print_json, print_result
from netpoly.cli.options import (
    evidence_option,
    get_schema,
    json_option,
    model_argument,
    repeated_option,
    table_output_option,
    targets_option,
)
from netpoly_runtime.errors import EvidenceError

if TYPE_CHECKING:
    from netpoly_runtime.model import Model


_target_option = click.option(
    "-t", "--target", required=True, metavar="VAR", help="The variable to ask about."
)
_variables_option = repeated_option(
    "-t", "--target", "variables", required=True, metavar="VAR", help="One of the variables to take together."
)


@click.command()
@model_argument
@evidence_option
@json_option
def retract(model: Path, findings: list[str] | None, as_json: bool) -> None:
    """Print each observed variable's posterior given all the other evidence."""
    compiled, evidence = _load_model_and_evidence(model, findings)
    print_result(compiled.retract(evidence), as_json)


@click.command()
@model_argument
@_target_option
@evidence_option
@click.option("--state", metavar="STATE", help="Explain this state instead of the best.")
@json_option
def explain(model: Path, target: str, findings: list[str] | None, state: str | None, as_json: bool) -> None:
    """Print how far each finding moves the target's best state."""
    compiled, evidence = _load_model_and_evidence(model, findings)
    print_result(compiled.explain(target, evidence, state), as_json)


@click.command()
@model_argument
@evidence_option
@click.option("--top", type=click.IntRange(min=1), metavar="K", help="List the K best, best first.")
@json_option
def mpe(model: Path, findings: list[str] | None, top: int | None, as_json: bool) -> None:
    """Print the best state of all the variables together. For a table, see score --mpe."""
    compiled, evidence = _load_model_and_evidence(model, findings)
    if top is None:
        return print_result(compiled.mpe(evidence), as_json)
    from netpoly_runtime.queries.top_assignments import format_assignments

    assignments = compiled.find_top_assignments(top, evidence)
    if as_json:
        return print_json([assignment.to_dict() for assignment in assignments])
    return click.echo(format_assignments(assignments))


@click.command()
@model_argument
@_variables_option
@evidence_option
@json_option
def map(model: Path, variables: list[str], findings: list[str] | None, as_json: bool) -> None:
    """Print the best state of some variables together."""
    compiled, evidence = _load_model_and_evidence(model, findings)
    print_result(compiled.map(variables, evidence), as_json)


@click.command()
@model_argument
@_variables_option
@evidence_option
@json_option
def joint(model: Path, variables: list[str], findings: list[str] | None, as_json: bool) -> None:
    """Print the posterior of some variables together."""
    compiled, evidence = _load_model_and_evidence(model, findings)
    print_result(compiled.joint(variables, evidence), as_json)


@click.command()
@model_argument
@_target_option
@evidence_option
@json_option
def information(model: Path, target: str, findings: list[str] | None, as_json: bool) -> None:
    """Print what each unobserved variable would tell about the target."""
    compiled, evidence = _load_model_and_evidence(model, findings)
    print_result(compiled.information(target, evidence), as_json)


@click.command()
@model_argument
@click.option("-t", "--target", required=True, metavar="VAR=state", help="The posterior to study.")
@evidence_option
@click.option(
    "--top",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    metavar="N",
    help="How many entries to list.",
)
@click.option(
    "--reach",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Add the value at which each entry gives this posterior.",
)
@json_option
def sensitivity(
    model: Path, target: str, findings: list[str] | None, top: int, reach: float | None, as_json: bool
) -> None:
    """Print the table entries that a posterior depends on most."""
    compiled, evidence = _load_model_and_evidence(model, findings)
    ((name, state),) = _parse_states(get_schema(compiled), [target]).items()
    result = compiled.sensitivity(name, state, evidence)
    if as_json:
        print_json(result.to_dict(top, reach))
    else:
        click.echo(result.to_text(top, reach))


@click.command()
@model_argument
@click.option(
    "-n",
    "--count",
    type=click.IntRange(min=0),
    default=1000,
    show_default=True,
    metavar="N",
    help="How many draws.",
)
@evidence_option
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Makes the draws repeatable.")
@table_output_option
@json_option
def sample(
    model: Path, count: int, findings: list[str] | None, seed: int | None, output: Path | None, as_json: bool
) -> None:
    """Draw cases from the prior, or from the posterior."""
    from netpoly.tables.writers import write_batches
    from netpoly_runtime.utils.files import require_distinct_output

    if as_json and output:
        raise click.UsageError("--json prints on standard output, so it does not go with --output.")
    require_distinct_output(output, model)
    compiled, evidence = _load_model_and_evidence(model, findings)
    table = compiled.sample(count, evidence, seed)
    if as_json:
        print_json(table.to_dicts())
    else:
        write_batches([table], output)


@click.command()
@model_argument
@click.argument(
    "settings",
    nargs=-1,
    required=True,
    metavar="VAR=state...",
    help="The states to force. VAR=a:0.3,b:0.7 forces a distribution.",
)
@evidence_option
@targets_option
@click.option(
    "-o", "--output", type=Path, metavar="MODEL", help="Write the changed network instead of querying it."
)
@json_option
def do(
    model: Path,
    settings: tuple[str, ...],
    findings: list[str] | None,
    targets: list[str] | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Force variables into states, whatever their causes, and print the posteriors."""
    import netpoly
    from netpoly.driver.model_files import read_plain_network
    from netpoly.network.definition import build_schema

    network = read_plain_network(model, "An intervention")
    schema = build_schema(network)
    changed = network.do(parse_evidence(schema, settings))
    if output is None:
        evidence = parse_evidence(schema, findings)
        return print_result(netpoly.compile(changed, targets=targets or None).query(evidence), as_json)
    if findings or targets or as_json:
        raise click.UsageError("--output writes a network, so it takes no evidence, targets or --json.")
    from netpoly_runtime.utils.files import require_distinct_output

    require_distinct_output(output, model)
    return netpoly.write(changed, output)


def _load_model_and_evidence(model: Path, findings: list[str] | None) -> tuple["Model", dict[str, Any]]:
    from netpoly.driver.cached_compile import load_or_compile

    compiled = load_or_compile(model)
    return compiled, parse_evidence(get_schema(compiled), findings)


def _parse_states(schema: Any, arguments: list[str]) -> dict[str, str]:
    from netpoly_runtime.evidence.indicators import encode_finding

    states = parse_evidence(schema, arguments)
    for name, state in states.items():
        if not isinstance(state, str):
            encode_finding(schema, name, state)  # A misspelt state has the better message.
            raise EvidenceError(f"Give {name!r} one state here, not {state!r}.")
    return states
