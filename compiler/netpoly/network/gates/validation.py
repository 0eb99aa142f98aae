"""Validation of a gate. Messages name the variable and the model file's key."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from numbers import Integral
from types import MappingProxyType
from typing import Any

import numpy as np

from netpoly.network.gates.definition import (
    BOOLEAN_FUNCTIONS,
    GATE_FUNCTIONS,
    UNARY_FUNCTIONS,
    WEIGHTED_FUNCTIONS,
    Gate,
    ResolvedGate,
    get_true_first,
    is_output_reversed,
)
from netpoly.network.gates.rationals import parse_fraction
from netpoly.network.gates.reachability import find_scale_error
from netpoly_runtime.errors import ModelError
from netpoly_runtime.messages import choices
from netpoly_runtime.parameters.noisy_or import expand_probability, is_single_number
from netpoly_runtime.parameters.rows import ParentStates, to_float_array, validate_rows
from netpoly_runtime.parameters.truth_labels import find_true_index, is_true_first


def validate_gate(gate: Any, name: str, states: Sequence[str], parents: ParentStates, kind: str) -> Gate:
    """Return `gate` with exact weights and thresholds, read-only normalised rows, and resolved labels."""
    state_count = len(states)
    try:
        if not isinstance(gate, Gate):
            raise ModelError(f"'gate' must be a Gate, such as Gate('max'), not {gate!r}.")
        _validate_function(gate, state_count, len(parents))
        _validate_keys(gate)
        gate = _expand_probabilities(gate, states, parents, kind)
        links = _validate_links(gate, state_count, parents, kind)
        unlinked = {parent: labels for parent, labels in parents.items() if parent not in links}
        boolean_variables = {name: states, **unlinked} if gate.function in BOOLEAN_FUNCTIONS else {}
        resolved = ResolvedGate(
            gate.function,
            _parse_fractions(gate.weights, "weights", len(parents), "one for each parent"),
            _validate_thresholds(gate, state_count),
            MappingProxyType(links),
            None if gate.leak is None else _validate_leak(gate, state_count, parents, kind),
            None if gate.leak_weight is None else parse_fraction(gate.leak_weight, "'leak_weight'"),
            _validate_vote(gate, {name: states, **unlinked}, len(parents)),
            variable=name,
            true_first=tuple(key for key, labels in boolean_variables.items() if is_true_first(labels)),
        )
        cardinalities = {parent: len(labels) for parent, labels in parents.items()}
        scale_error = find_scale_error(resolved, name, states, cardinalities)
        scale_error = scale_error or _find_order_error(gate.function, states, unlinked)
        is_verbatim = isinstance(gate, ResolvedGate) and gate.is_verbatim
        if is_verbatim and (scale_error or get_true_first(gate) != resolved.true_first):
            return replace(resolved, true_first=get_true_first(gate), is_verbatim=True)
        if scale_error:
            raise ModelError(scale_error)
        return resolved
    except ModelError as error:
        raise ModelError(f"In {name!r}, {error}") from error


def _expand_probabilities(gate: Gate, states: Sequence[str], parents: ParentStates, kind: str) -> Gate:
    """Return `gate` with rows for each link or leak that is one probability."""
    is_reversed = is_output_reversed(gate) if isinstance(gate, ResolvedGate) and gate.is_verbatim else None

    def expand_value(value: Any, key: str, parent_states: Sequence[str] | None) -> Any:
        if not is_single_number(value):
            return value
        return expand_probability(value, repr(key), kind, gate.function, states, parent_states, is_reversed)

    links = gate.links
    if isinstance(links, Mapping):
        links = {
            parent: expand_value(link, f"links.{parent}", parents[parent]) if parent in parents else link
            for parent, link in links.items()
        }
    return replace(gate, links=links, leak=expand_value(gate.leak, "leak", None))


def _validate_vote(gate: Gate, boolean_variables: ParentStates, parent_count: int) -> int | None:
    """Return the validated `at_least`."""
    count, argument_count = gate.at_least, parent_count + (gate.leak is not None)
    if gate.function != "vote":
        if count is not None:
            raise ModelError(f"the gate {gate.function!r} takes no 'at_least'; only 'vote' does.")
        return None
    if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= int(count) <= argument_count:
        raise ModelError(
            f"the gate 'vote' needs 'at_least', an integer from 1 to {argument_count}, not {count!r}."
        )
    for name, states in boolean_variables.items():
        if find_true_index(states) is None:
            raise ModelError(
                f"it is ambiguous which of the states {list(states)} of {name!r} the gate 'vote' takes as "
                'true. List the false state first, as in ["ok", "failed"], or use the labels "no" and "yes".'
            )
    return int(count)


def _find_order_error(function: str, states: Sequence[str], unlinked: ParentStates) -> str | None:
    """Return a message if a weighted gate would count a parent's false state, but not its own, as level 1."""
    parent = next((parent for parent, labels in unlinked.items() if is_true_first(labels)), None)
    if parent is None or function not in WEIGHTED_FUNCTIONS or is_true_first(states):
        return None
    true_label, false_label = unlinked[parent]
    return (
        f"the gate {function!r} adds state positions, so it would count {false_label!r} in {parent!r}. "
        f"To count {true_label!r}, list it last or give links.{parent} = [[0, 1], [1, 0]]. "
        f"To count {false_label!r}, give links.{parent} = [[1, 0], [0, 1]]."
    )


def _validate_function(gate: Gate, state_count: int, parent_count: int) -> None:
    function = gate.function
    if not isinstance(function, str) or function not in GATE_FUNCTIONS:
        raise ModelError(f"there is no gate {function!r}. {choices(function, GATE_FUNCTIONS)}")
    if function in BOOLEAN_FUNCTIONS and state_count != 2:
        raise ModelError(
            f"the gate {function!r} needs two states, not {state_count}. "
            "The gates 'min', 'max' and 'inv' take any number."
        )
    if function in UNARY_FUNCTIONS and (parent_count != 1 or gate.leak is not None):
        raise ModelError(f"the gate {function!r} takes one argument: one name in 'parents', and no 'leak'.")
    if not parent_count and gate.leak is None:
        raise ModelError(f"the gate {function!r} needs 'parents'.")


def _validate_keys(gate: Gate) -> None:
    function = gate.function
    if function == "wavg" and gate.weights is None:
        raise ModelError("the gate 'wavg' needs 'weights', one for each parent.")
    if function != "wavg" and gate.weights is not None:
        raise ModelError(f"the gate {function!r} takes no 'weights'; only 'wavg' does.")
    for key in ("thresholds", "leak_weight"):
        if function not in WEIGHTED_FUNCTIONS and getattr(gate, key) is not None:
            raise ModelError(f"the gate {function!r} takes no {key!r}; only 'mean', 'wavg' and 'sum' do.")
    if function in WEIGHTED_FUNCTIONS and (gate.leak is None) != (gate.leak_weight is None):
        raise ModelError(f"the gate {function!r} needs both 'leak' and 'leak_weight', or neither.")


def _parse_fractions(values: Any, key: str, count: int, explanation: str) -> tuple[Fraction, ...] | None:
    if values is None:
        return None
    if not isinstance(values, list | tuple | range | np.ndarray) or getattr(values, "ndim", 1) != 1:
        raise ModelError(f"{key!r} must be a list of numbers, {explanation}, not {values!r}.")
    if len(values) != count:
        raise ModelError(f"{key!r} has {len(values)} number(s), but needs {count}: {explanation}.")
    return tuple(parse_fraction(value, f"each of {key!r}") for value in values)


def _validate_thresholds(gate: Gate, state_count: int) -> tuple[Fraction, ...] | None:
    thresholds = _parse_fractions(
        gate.thresholds, "thresholds", state_count - 1, "one between each two states"
    )
    if any(lower >= upper for lower, upper in pairwise(thresholds or ())):
        raise ModelError(f"'thresholds' must increase, but are {gate.thresholds!r}.")
    return thresholds


def _validate_links(gate: Gate, state_count: int, parents: ParentStates, kind: str) -> dict[str, np.ndarray]:
    linked_parents = {} if gate.links is None else gate.links
    if not isinstance(linked_parents, Mapping):
        raise ModelError("'links' must name the parent of each link, as in links.PARENT = [[1, 0], [0, 1]].")
    for parent in linked_parents:
        if parent not in parents:
            raise ModelError(
                f"'links' names {parent!r}, which is no parent. {choices(parent, tuple(parents))}"
            )
    links = {}
    for parent, states in parents.items():
        if parent in linked_parents:
            links[parent] = _validate_link(gate, state_count, parent, states, kind)
        elif gate.function not in WEIGHTED_FUNCTIONS and len(states) != state_count:
            raise ModelError(
                f"the gate {gate.function!r} has {state_count} levels, but {parent!r} has {len(states)} "
                f"states. Give {f'links.{parent}'!r}, with {len(states)} row(s) of {state_count}."
            )
    return links


def _validate_link(gate: Gate, state_count: int, parent: str, states: Sequence[str], kind: str) -> np.ndarray:
    key, link = repr(f"links.{parent}"), gate.links[parent]
    # In a weighted sum, a copy may have the parent's states as well as the output's.
    is_square = gate.function in WEIGHTED_FUNCTIONS and to_float_array(link, key).shape == (
        len(states),
        len(states),
    )
    shape = (len(states), len(states) if is_square else state_count)
    return validate_rows(link, shape, kind, key, lambda index: f"the row of {key} for {states[index]!r}")


def _validate_leak(gate: Gate, state_count: int, parents: ParentStates, kind: str) -> np.ndarray:
    size = to_float_array(gate.leak, "'leak'").size
    has_parent_scale = gate.function in WEIGHTED_FUNCTIONS and size in map(len, parents.values())
    shape = (size if has_parent_scale else state_count,)
    return validate_rows(gate.leak, shape, kind, "'leak'", lambda _: "'leak'")[0]
