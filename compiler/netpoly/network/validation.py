"""Validation of a network's names, arcs, cut points, tables and potentials."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from netpoly.network.gates.validation import validate_gate
from netpoly.network.variables import InvalidVariable, Potential, Variable
from netpoly_runtime.errors import ModelError
from netpoly_runtime.messages import choices
from netpoly_runtime.parameters.potentials import validate_potential_table
from netpoly_runtime.parameters.rows import (
    ParentStates,
    align_labels,
    format_parent_states,
    freeze_array,
    to_float_array,
    validate_rows,
)
from netpoly_runtime.semiring import SEMIRING_OF_KIND, is_possibilistic


def validate_variables(variables: Iterable[Variable], kind: str) -> dict[str, Variable]:
    """Return immutable copies of `variables` by name, with normalised tables of rows × states."""
    if not isinstance(kind, str) or kind not in SEMIRING_OF_KIND:
        raise ModelError(f"There is no kind {kind!r}. {choices(kind, tuple(SEMIRING_OF_KIND))}")
    validated = validate_structure(variables)
    for name, variable in validated.items():
        require_plain_record(variable, Variable)
        parents = {parent: validated[parent].states for parent in variable.parents}
        with attribute_errors_to(name):
            validated[name] = _validate_distribution(variable, parents, kind)
    return validated


def validate_structure(variables: Iterable[Variable]) -> dict[str, Variable]:
    """Return `variables` by name, with validated states, cuts and arcs. Tables and gates are not checked."""
    validated = _validate_declarations(variables)
    _validate_arcs(validated)
    return validated


def require_plain_record(node: Any, *classes: type) -> None:
    """Raise InvalidVariable if `node` is of a dynamic subclass, whose timing would be ignored."""
    if type(node) not in classes:
        raise InvalidVariable(f"{node.name!r} is a {type(node).__name__}: use a DynamicNetwork.", node.name)


def require_declared_parents(name: str, parents: Iterable[str], variables: Mapping[str, Variable]) -> None:
    for parent in parents:
        if parent not in variables:
            declared = choices(parent, tuple(variables))
            raise InvalidVariable(
                f"{name!r} has the parent {parent!r}, which is not declared. {declared}", name
            )


def validate_potential(potential: Potential, variables: Mapping[str, Variable], kind: str) -> Potential:
    """Return `potential` with a flat, read-only table."""
    if not isinstance(potential, Potential):
        raise ModelError(f"Each of the potentials is a Potential(scope, table), not {potential!r:.60}.")
    scope = validate_names(potential.scope, f"In the scope {potential.scope!r} of a potential, the variable")
    subject = f"The potential over {list(scope)}"
    if kind != "markov":
        raise ModelError(f"{subject} needs the kind 'markov', not {kind!r}.")
    for name in scope:
        if name not in variables:
            raise ModelError(f"{subject} names {name!r}, which is not declared.")
    shape = tuple(len(variables[name].states) for name in scope)
    return Potential(scope, freeze_array(validate_potential_table(potential.table, shape, subject)))


def require_nonzero_partition(log_partition: float) -> None:
    """Raise ModelError if a Markov network's partition function is 0."""
    if log_partition == -np.inf:
        raise ModelError("The potentials multiply to 0 in every joint state, so nothing is possible.")


@contextmanager
def attribute_errors_to(name: str) -> Iterator[None]:
    """Convert a ModelError into an InvalidVariable for the variable `name`."""
    try:
        yield
    except ModelError as error:
        raise InvalidVariable(str(error), name) from error


def _validate_declarations(argument: Iterable[Variable]) -> dict[str, Variable]:
    variables = list(argument) if isinstance(argument, Iterable) else [argument]
    for variable in variables:
        if not isinstance(variable, Variable):
            raise ModelError(f"A Network is made from a list of Variable, and {variable!r:.60} is not one.")
    if not variables:
        raise ModelError("The network has no variables.")
    names = validate_names([variable.name for variable in variables], "The variable")
    declared = {}
    for name, variable in zip(names, variables, strict=True):
        with attribute_errors_to(name):
            states = validate_names(variable.states, f"In {name!r}, the state")
            if not states:
                raise ModelError(f"{name!r} has no states.")
            parents = validate_names(variable.parents, f"In {name!r}, the parent")
            cut_points = _validate_cut_points(variable.cuts, name, len(states))
            minimum, maximum = (_validate_bound(variable, key, cut_points) for key in ("minimum", "maximum"))
        declared[name] = replace(
            variable,
            name=name,
            states=states,
            parents=parents,
            cuts=cut_points,
            minimum=minimum,
            maximum=maximum,
        )
    return declared


def validate_names(argument: Iterable[str], subject: str) -> tuple[str, ...]:
    """Return `argument` as a tuple of distinct, non-empty strings."""
    if isinstance(argument, str | set | frozenset | dict) or not isinstance(argument, Iterable):
        raise ModelError(f"{subject}s must be a list of names, not {argument!r}.")
    names = tuple(argument)
    for name in names:
        if not isinstance(name, str) or not name:
            raise ModelError(f"{subject} {name!r} is not a name: a name is text in quotes, and not empty.")
    if len(set(names)) < len(names):
        raise ModelError(f"{subject} {Counter(names).most_common(1)[0][0]!r} is repeated.")
    return tuple(map(str, names))


def _validate_cut_points(values: Any, name: str, state_count: int) -> tuple[float, ...]:
    points = to_float_array(values, f"In {name!r}, 'cuts'")
    has_valid_shape = points.shape in ((0,), (state_count - 1,))
    if not has_valid_shape or not np.isfinite(points).all() or (np.diff(points) <= 0).any():
        raise ModelError(
            f"{name!r} has {state_count} states, so its cuts must be a list of {state_count - 1} increasing, "
            f"finite numbers, not {values!r:.80}."
        )
    return tuple(points.tolist())


def _validate_bound(variable: Variable, key: str, cut_points: tuple[float, ...]) -> float | None:
    if (bound := getattr(variable, key)) is None:
        return None
    number = to_float_array(bound, f"In {variable.name!r}, {key!r}")
    is_valid = cut_points and number.ndim == 0 and np.isfinite(number)
    if not is_valid or (number >= cut_points[0] if key == "minimum" else number < cut_points[-1]):
        raise ModelError(
            f"In {variable.name!r}, {key!r} needs 'cuts', and must be a finite number outside them, "
            f"not {bound!r:.80}."
        )
    return float(number)


def _validate_arcs(variables: Mapping[str, Variable]) -> None:
    for name, variable in variables.items():
        require_declared_parents(name, variable.parents, variables)
    try:
        TopologicalSorter({name: variable.parents for name, variable in variables.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        raise InvalidVariable(f"The arcs form a cycle: {' -> '.join(cycle)}.", cycle[0]) from error


def _validate_distribution(variable: Variable, parents: ParentStates, kind: str) -> Variable:
    """Return `variable` with its table or gate validated."""
    name = variable.name

    def describe_row(index: int) -> str:
        return f"The row of {name!r}" + (f" for {format_parent_states(parents, index)}" if parents else "")

    if kind == "markov":
        if parents or variable.table is not None or variable.gate is not None:
            raise ModelError(f"{name!r} has parents, a table or a gate, but a Markov network has potentials.")
        return variable
    if variable.gate is not None:
        if variable.table is not None:
            raise ModelError(f"{name!r} has both a 'table' and a 'gate'. Keep one.")
        return replace(variable, gate=validate_gate(variable.gate, name, variable.states, parents, kind))
    if variable.table is not None:
        shape = (*map(len, parents.values()), len(variable.states))
        table = align_labels(variable.table, parents, variable.states)
        rows = validate_rows(table, shape, kind, f"The table of {name!r}", describe_row)
        return replace(variable, table=rows)
    if parents:
        raise ModelError(f"{name!r} has no table. Give it a 'table' or a 'gate'.")
    if is_possibilistic(kind):
        return replace(variable, table=freeze_array(np.ones((1, len(variable.states)))))
    raise ModelError(
        f"{name!r} has no table. A root needs one in a 'bayesian' network, which is the default 'kind'."
    )
