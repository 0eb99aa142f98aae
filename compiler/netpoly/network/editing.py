"""Modified copies of variables: other tables, other names, or no distribution of their own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from netpoly.network.base import V
from netpoly.network.gates.definition import Gate, rename_gate
from netpoly.network.variables import Variable
from netpoly_runtime.errors import ModelError
from netpoly_runtime.semiring import is_possibilistic


def require_table_mapping(tables: Any) -> Mapping[str, Any]:
    if not isinstance(tables, Mapping):
        raise ModelError(f"The tables must be a dict from names to arrays, not {tables!r:.60}.")
    return tables


def replace_distribution(variable: V, value: Any) -> V:
    """Return `variable` with the table `value`, or with the `links` and `leak` in the mapping `value`."""
    if not isinstance(value, Mapping):
        # None would mean the default table of a possibilistic root.
        return replace(variable, table=() if value is None else value, gate=None)
    return replace(variable, gate=replace_gate_parameters(variable.gate, value, variable.name))


def replace_gate_parameters(gate: Any, parameters: Mapping[str, Any], name: str) -> Gate:
    """Return `gate` with the links and the leak in `parameters`. The other links are kept."""
    if not isinstance(gate, Gate):
        raise ModelError(f"{name!r} has no gate, so its replacement must be an array, not a dict.")
    links = parameters.get("links", {})
    if not parameters.keys() <= {"links", "leak"} or not isinstance(links, Mapping):
        raise ModelError(
            f"The gate of {name!r} takes a dict with 'links' (by parent) or 'leak', not {parameters!r:.80}."
        )
    return replace(gate, links={**gate.links, **links}, leak=parameters.get("leak", gate.leak))


def rename_variable(variable: Variable, new_names: Mapping[str, str]) -> Variable:
    """Return `variable` with its name and its parents mapped through `new_names`."""
    return replace(
        variable,
        name=new_names[variable.name],
        parents=[new_names[parent] for parent in variable.parents],
        gate=None if variable.gate is None else rename_gate(variable.gate, new_names),
    )


def build_constant_root(variable: Variable, kind: str, name: str | None = None) -> Variable:
    """Return a root with the states and cuts of `variable`, whose table has one value for all states."""
    state_count = len(variable.states)
    table = np.full(state_count, 1.0 if is_possibilistic(kind) else 1 / state_count)
    bounds = variable.minimum, variable.maximum
    return Variable(name or variable.name, variable.states, (), table, None, variable.cuts, *bounds)
