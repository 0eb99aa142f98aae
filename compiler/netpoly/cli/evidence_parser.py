"""Parsing of `--evidence` and `--column`, and printing of query results."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from netpoly_runtime.errors import EvidenceError, TableError

if TYPE_CHECKING:
    from netpoly_runtime.schema import Schema


def parse_evidence(schema: "Schema", findings: Sequence[str] | None) -> dict[str, Any]:
    """Parse the values of `--evidence` into the dict that `Model.query` takes."""
    from netpoly_runtime.evidence.state_matching import split_finding

    evidence: dict[str, Any] = {}
    for finding in findings or ():
        if "=" not in finding:
            raise EvidenceError(f"The finding {finding!r} must have the form VAR=state.")
        name, text = split_finding(schema.states, finding) or finding.split("=", 1)
        schema.require_variable(name)
        if name in evidence:
            raise EvidenceError(f"{name!r} is given twice. Write {name}=a,b for one of several states.")
        evidence[name] = _parse_finding(schema, name, text)
    return evidence


def parse_column_mapping(pairs: Sequence[str], variables: Sequence[str]) -> dict[str, str]:
    """Parse COLUMN=VAR and COLUMN=VAR=state, in which any name may contain "="."""
    mapping: dict[str, str] = {}
    for pair in pairs:
        splits = [(pair[:index], pair[index + 1 :]) for index in range(len(pair)) if pair[index] == "="]
        if not splits:
            raise TableError(f"--column takes COLUMN=VAR, not {pair!r}.")
        candidates = (
            split for split in splits if any(f"{split[1]}=".startswith(f"{name}=") for name in variables)
        )
        exact = (split for split in splits if split[1] in variables)
        column, variable = next(exact, None) or next(candidates, splits[-1])
        if mapping.setdefault(column, variable) != variable:
            raise TableError(f"--column maps {column!r} to both {mapping[column]!r} and {variable!r}.")
    return mapping


def print_json(result: Any) -> None:
    import json

    click.echo(json.dumps(result, allow_nan=False))


def print_result(result: Any, as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        click.echo(str(result))


def _parse_finding(schema: "Schema", name: str, text: str) -> Any:
    """Return a state, a list of states or a dict of weights."""
    from netpoly_runtime.evidence.number_parsing import AmbiguousValueError, is_number
    from netpoly_runtime.evidence.state_matching import UnknownStateError, match_state

    states, parts = schema.states[name], text.split(",")
    is_state_list = len(parts) > 1 and text not in states and all(part in states for part in parts)
    try:
        state = states[
            match_state(name, states, text, schema.cuts.get(name, ()), bounds=schema.bounds.get(name))
        ]
    except UnknownStateError:
        if len(parts) == 1 and ":" not in text:
            raise
        return _parse_weights(name, text) if any(":" in p and p not in states for p in parts) else parts
    if is_state_list:
        raise AmbiguousValueError(
            f"{name}={text} could mean one number or a list of states. Write {'.'.join(parts)} or "
            f"{','.join(f'{part}:1' for part in parts)}."
        )
    # With cuts, a numeric label may itself be ambiguous, so the measurement is passed on.
    return text if name in schema.cuts and is_number(state) else state


def _parse_weights(name: str, text: str) -> dict[str, float]:
    pairs = [part.rpartition(":") for part in text.split(",")]
    try:
        weights = {state: float(weight) for state, _, weight in pairs}
    except ValueError:
        raise EvidenceError(f"The weights in {name}={text} must have the form state:number.") from None
    if len(weights) < len(pairs):
        raise EvidenceError(f"The weights in {name}={text} name one state twice.")
    return weights
