"""The distribution that an intervention forces on a variable."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from netpoly_runtime.errors import EvidenceError, ModelError
from netpoly_runtime.evidence.indicators import encode_finding
from netpoly_runtime.evidence.state_matching import match_state
from netpoly_runtime.parameters.rows import validate_rows
from netpoly_runtime.schema import Schema


def encode_interventions(schema: Schema, settings: Any) -> dict[str, np.ndarray]:
    """Return one row for each variable in `settings`: {variable: a state, or {state: probability}}."""
    if schema.kind == "markov":
        raise ModelError("An intervention needs arcs, and a Markov network has none.")
    if not isinstance(settings, Mapping):
        raise EvidenceError(f"An intervention is a dict from variables to states, not {settings!r}.")
    return {name: _encode_setting(schema, name, setting) for name, setting in settings.items()}


def _encode_setting(schema: Schema, name: str, setting: Any) -> np.ndarray:
    schema.require_variable(name)
    if isinstance(setting, list | tuple | set):
        raise EvidenceError(
            f"An intervention on {name!r} takes one state, or a probability for each state by name, "
            f"not {setting!r:.80}."
        )
    if not isinstance(setting, Mapping):
        states, cuts = schema.states[name], schema.cuts.get(name, ())
        index = match_state(name, states, setting, cuts, bounds=schema.bounds.get(name))
        return (np.arange(len(states)) == index).astype(float)
    weights, subject = encode_finding(schema, name, setting), f"The intervention on {name!r}"
    try:
        return validate_rows(weights, weights.shape, schema.kind, subject, lambda _: subject)[0]
    except ModelError as error:
        raise EvidenceError(str(error)) from error
