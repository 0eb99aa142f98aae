"""`InfluenceDiagram`: chance variables, decisions and utilities."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from netpoly.network.base import BaseNetwork
from netpoly.network.definition import Network
from netpoly.network.editing import build_constant_root, replace_distribution, require_table_mapping
from netpoly.network.validation import (
    attribute_errors_to,
    require_declared_parents,
    require_plain_record,
    validate_names,
    validate_structure,
)
from netpoly.network.variables import InvalidVariable, Variable
from netpoly_runtime.errors import EvidenceError, ModelError
from netpoly_runtime.messages import choices
from netpoly_runtime.parameters.potentials import require_table_shape
from netpoly_runtime.parameters.rows import freeze_array, to_float_array

if TYPE_CHECKING:
    import networkx as nx

DIAGRAM_KINDS = ("bayesian", "possibilistic-min")


@dataclass(frozen=True, eq=False)
class Utility:
    """A number for each combination of the parents' states, the last parent fastest."""

    name: str
    parents: Sequence[str]
    table: Any


U = TypeVar("U", bound=Utility)


class InfluenceDiagram(BaseNetwork[Variable]):
    """`variables` has the chance variables and the decisions, and `decisions` names the latter.

    A decision has no table; its parents are what is known when it is made.
    """

    description = "an influence diagram"
    _advice = "Its `network` has the chance variables, with each decision as a root."

    def __init__(
        self,
        variables: Iterable[Variable],
        decisions: Iterable[str] = (),
        utilities: Iterable[Utility] = (),
        kind: str = "bayesian",
    ) -> None:
        declared = validate_structure(variables)
        self._kind = kind
        self._decisions = validate_decisions(decisions, declared)
        indexed = index_utilities(utilities, declared)
        for node in (*declared.values(), *indexed.values()):
            require_plain_record(node, Variable, Utility)
        self._utilities = {name: validate_utility(item, declared, kind) for name, item in indexed.items()}
        if not self._decisions and not self._utilities:
            raise ModelError("An influence diagram needs a decision or a utility. Use a Network otherwise.")
        require_diagram_kind(kind)
        self._network = build_chance_network(declared.values(), self._decisions, kind)
        self._variables = {name: self._network.variable(name) for name in declared}
        self._variables |= {name: declared[name] for name in self._decisions}

    @property
    def decisions(self) -> tuple[str, ...]:
        """The decisions' names in the order of `variables`, which need not be the order in time."""
        return self._decisions

    @property
    def utilities(self) -> tuple[str, ...]:
        return tuple(self._utilities)

    @property
    def network(self) -> Network:
        """The network of all `variables`, in which each decision is a root with a constant table."""
        return self._network

    @property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        """The (parent, child) pairs, including those into decisions and utilities."""
        return tuple((parent, name) for name in (*self, *self._utilities) for parent in self.parents(name))

    def utility(self, name: str) -> Utility:
        """Return the validated definition; its table has an axis for each parent."""
        return get_utility(self._utilities, name)

    def parents(self, name: str) -> tuple[str, ...]:
        return tuple((self.utility(name) if self._has_utility(name) else self.variable(name)).parents)

    def table(self, name: str) -> np.ndarray:
        """Return a read-only array. Axes: the parents in order, then the variable (none for a utility)."""
        if self._has_utility(name):
            return self.utility(name).table
        require_chance_variable(name, self._decisions)
        return self._network.table(name)

    def to_networkx(self) -> "nx.Graph":
        """Return a new DiGraph whose nodes have a `type`: "chance", "decision" or "utility"."""
        graph = super().to_networkx()
        for names, node_type in (
            (self, "chance"),
            (self._decisions, "decision"),
            (self._utilities, "utility"),
        ):
            graph.add_nodes_from(names, type=node_type)
        return graph

    def replace_tables(self, tables: Mapping[str, Any]) -> "InfluenceDiagram":
        """Like `Network.replace_tables`; `tables` may also name utilities."""
        variables, utilities = dict(self._variables), dict(self._utilities)
        for name, value in require_table_mapping(tables).items():
            if name in utilities:
                utilities[name] = replace(utilities[name], table=value)
            else:
                variables[name] = replace_distribution(self.variable(name), value)
        return InfluenceDiagram(variables.values(), self._decisions, utilities.values(), self._kind)

    @cached_property
    def fingerprint(self) -> str:
        information = {name: self.parents(name) for name in (*self._decisions, *self._utilities)}
        digest = hashlib.sha256(json.dumps([self._network.fingerprint, information]).encode())
        for utility in self._utilities.values():
            digest.update(utility.table.astype("<f8").tobytes())
        return digest.hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        variables, utilities = tuple(self._variables.values()), tuple(self._utilities.values())
        return InfluenceDiagram, (variables, self._decisions, utilities, self._kind)

    def _has_utility(self, name: object) -> bool:
        return isinstance(name, str) and name in self._utilities

    def __repr__(self) -> str:
        return (
            f"<InfluenceDiagram: {self._kind}, {len(self) - len(self._decisions)} chance variables, "
            f"{len(self._decisions)} decisions, {len(self._utilities)} utilities>"
        )


def require_diagram_kind(kind: str) -> None:
    if kind not in DIAGRAM_KINDS:
        raise ModelError(
            f"Decisions and utilities need the kind 'bayesian' or 'possibilistic-min', not {kind!r}."
        )


def require_chance_variable(name: str, decisions: Sequence[str]) -> None:
    if name in decisions:
        raise ModelError(f"{name!r} is a decision, and has no table.")


def get_utility(utilities: Mapping[str, U], name: str) -> U:
    if not isinstance(name, str) or name not in utilities:
        raise EvidenceError(f"There is no utility {name!r}. {choices(name, tuple(utilities))}")
    return utilities[name]


def build_chance_network(variables: Iterable[Variable], decisions: Sequence[str], kind: str) -> Network:
    names = set(decisions)
    return Network(
        [build_constant_root(item, kind) if item.name in names else item for item in variables], kind
    )


def validate_decisions(decisions: Iterable[str], variables: Mapping[str, Variable]) -> tuple[str, ...]:
    """Return the names in `decisions`, in the order of `variables`."""
    names = dict.fromkeys(validate_names(decisions, "The decision"))
    for name in names:
        if name not in variables:
            raise ModelError(f"The decision {name!r} is not declared. {choices(name, tuple(variables))}")
        if variables[name].table is not None or variables[name].gate is not None:
            raise InvalidVariable(f"{name!r} is a decision, so it takes no 'table' or 'gate'.", name)
    return tuple(name for name in variables if name in names)


def index_utilities(argument: Iterable[Utility], variables: Mapping[str, Variable]) -> dict[str, Utility]:
    """Return the utilities by name. No two of them, and no variable, may share one."""
    utilities = list(argument) if isinstance(argument, Iterable) else [argument]
    for utility in utilities:
        if not isinstance(utility, Utility):
            raise ModelError(f"Each utility is a Utility(name, parents, table), not {utility!r:.60}.")
    names = validate_names([utility.name for utility in utilities], "The utility")
    for name in names:
        if name in variables:
            raise InvalidVariable(f"{name!r} is the name of both a variable and a utility.", name)
    return dict(zip(names, utilities, strict=True))


def validate_utility_parents(utility: Utility, variables: Mapping[str, Variable]) -> tuple[str, ...]:
    with attribute_errors_to(utility.name):
        parents = validate_names(utility.parents, f"In {utility.name!r}, the parent")
    require_declared_parents(utility.name, parents, variables)
    return parents


def validate_utility(utility: Utility, variables: Mapping[str, Variable], kind: str) -> Utility:
    """Return `utility` with a read-only table that has an axis for each parent."""
    subject, parents = f"The utility {utility.name!r}", validate_utility_parents(utility, variables)
    with attribute_errors_to(utility.name):
        if utility.table is None:
            raise ModelError(f"{subject} has no 'table'.")
        table = to_float_array(utility.table, subject)
        shape = tuple(len(variables[parent].states) for parent in parents)
        require_table_shape(table, shape, subject)
        if not np.isfinite(table).all():
            raise ModelError(f"{subject} has an entry that is not a finite number.")
        if kind == "possibilistic-min" and not ((table >= 0) & (table <= 1)).all():
            raise ModelError(f"{subject} has an entry outside 0 to 1, the scale of a possibilistic utility.")
    return Utility(utility.name, parents, freeze_array(table.reshape(shape)))
