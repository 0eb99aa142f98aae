"""`DynamicNetwork`: one step of a process, with arcs from the step before."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from netpoly.network.base import BaseNetwork
from netpoly.network.definition import Network
from netpoly.network.diagram import (
    InfluenceDiagram,
    Utility,
    build_chance_network,
    get_utility,
    index_utilities,
    require_chance_variable,
    require_diagram_kind,
    validate_decisions,
    validate_utility,
    validate_utility_parents,
)
from netpoly.network.editing import (
    build_constant_root,
    rename_variable,
    replace_distribution,
    replace_gate_parameters,
    require_table_mapping,
)
from netpoly.network.gates import Gate
from netpoly.network.validation import attribute_errors_to, validate_names, validate_structure
from netpoly.network.variables import InvalidVariable, Variable
from netpoly_runtime.errors import ModelError
from netpoly_runtime.messages import choices
from netpoly_runtime.semiring import is_possibilistic


@dataclass(frozen=True, eq=False)
class DynamicVariable(Variable):
    """A variable whose table or gate has the arguments `parents` and then `previous`.

    A gate's links call a parent in the step before `NAME[t-1]`, or `NAME` if that is not also in `parents`.
    """

    previous: Sequence[str] = ()
    """The parents in the step before."""
    initial: Any = None
    """The table or Gate of step 0, over `parents`. Without `previous` it defaults to that of later steps."""
    is_static: bool = False
    """One copy for the whole sequence."""
    is_terminal: bool = False
    """One copy after the last step, in which its parents are."""


@dataclass(frozen=True, eq=False)
class DynamicUtility(Utility):
    """A utility with the fields of a `DynamicVariable`. With `previous` but no `initial`, step 0 lacks it."""

    previous: Sequence[str] = ()
    initial: Any = None
    is_static: bool = False
    is_terminal: bool = False


DynamicNode = DynamicVariable | DynamicUtility


def format_previous_name(name: str) -> str:
    """Return the name of the copy of `name` in the step before."""
    return f"{name}[t-1]"


def list_transition_parents(node: DynamicNode) -> tuple[str, ...]:
    """Return the names of the parent axes of the table of later steps."""
    return (*node.parents, *map(format_previous_name, node.previous))


class DynamicNetwork(BaseNetwork[DynamicVariable]):
    """A first-order process. `decisions` names those of `variables` that are decisions.

    A plain `Variable` or `Utility` has a copy in every step, and no parent in the step before.
    """

    description = "a dynamic network"
    _advice = "`unroll(step_count)` gives the network of a fixed number of steps."

    def __init__(
        self,
        variables: Iterable[Variable],
        kind: str = "bayesian",
        decisions: Iterable[str] = (),
        utilities: Iterable[Utility] = (),
    ) -> None:
        if kind == "markov":
            raise ModelError("A dynamic network needs arcs, so its kind cannot be 'markov'.")
        declared = validate_structure(variables)
        self._kind = kind
        self._decisions = validate_decisions(decisions, declared)
        nodes = {name: _convert_variable(variable) for name, variable in declared.items()}
        nodes = {name: _validate_timing(node, nodes) for name, node in nodes.items()}
        self._utilities = {
            name: _validate_dynamic_utility(utility, nodes, kind)
            for name, utility in index_utilities(utilities, nodes).items()
        }
        if self._decisions or self._utilities:
            require_diagram_kind(kind)
        lagged = {parent for node in nodes.values() for parent in node.previous}
        self._interface = tuple(name for name in nodes if name in lagged)
        inputs = [_build_previous_root(nodes[name], kind) for name in self._interface]
        self._transition_network = build_chance_network(
            [*inputs, *map(_build_transition_variable, nodes.values())], self._decisions, kind
        )
        with _describe_initial_errors():
            self._initial_network = build_chance_network(
                map(self._build_initial_variable, nodes.values()), self._decisions, kind
            )
        self._variables = {name: self._copy_distributions(node) for name, node in nodes.items()}

    @property
    def decisions(self) -> tuple[str, ...]:
        return self._decisions

    @property
    def utilities(self) -> tuple[str, ...]:
        return tuple(self._utilities)

    @property
    def interface(self) -> tuple[str, ...]:
        """The variables that have a child in the next step."""
        return self._interface

    @property
    def initial_network(self) -> Network:
        """Step 0: all `variables` under their own names. A decision is a root with a constant table."""
        return self._initial_network

    @property
    def transition_network(self) -> Network:
        """A later step: a constant root `NAME[t-1]` for each of `interface`, then all `variables`.

        Static and terminal variables have the same tables here as in `initial_network`.
        """
        return self._transition_network

    @property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        """The (parent, child) pairs of one step. A parent in the step before is named `NAME[t-1]`."""
        nodes = map(self._get_node, (*self, *self._utilities))
        return tuple((parent, node.name) for node in nodes for parent in list_transition_parents(node))

    def utility(self, name: str) -> DynamicUtility:
        return get_utility(self._utilities, name)

    def parents(self, name: str) -> tuple[str, ...]:
        """Return the parents in the same step, and the static ones."""
        return tuple(self._get_node(name).parents)

    def previous(self, name: str) -> tuple[str, ...]:
        """Return the parents in the step before."""
        return tuple(self._get_node(name).previous)

    def is_static(self, name: str) -> bool:
        return self._get_node(name).is_static

    def is_terminal(self, name: str) -> bool:
        return self._get_node(name).is_terminal

    def table(self, name: str) -> np.ndarray:
        """Return the table of the steps after 0. Axes: `parents`, `previous`, then the variable."""
        if self._has_utility(name):
            return self.utility(name).table
        require_chance_variable(name, self._decisions)
        return self._transition_network.table(name)

    def initial_table(self, name: str) -> np.ndarray:
        """Return the table of step 0. Axes: `parents`, then the variable."""
        if not self._has_utility(name):
            require_chance_variable(name, self._decisions)
            return self._initial_network.table(name)
        if (table := _get_initial_utilities(self.utility(name))) is None:
            raise ModelError(f"The utility {name!r} has 'previous' and no 'initial', so step 0 lacks it.")
        return table

    def replace_tables(
        self, tables: Mapping[str, Any] | None = None, initial_tables: Mapping[str, Any] | None = None
    ) -> "DynamicNetwork":
        """Like `Network.replace_tables`. `initial_tables` replaces those of step 0."""
        variables, utilities = dict(self._variables), dict(self._utilities)
        for name, value in require_table_mapping({} if tables is None else tables).items():
            if name in utilities:
                utilities[name] = replace(utilities[name], table=value)
                continue
            variable = self.variable(name)
            if isinstance(value, Mapping) and "links" in value:
                value = {**value, "links": _qualify_links(value["links"], variable)}
            variables[name] = replace_distribution(variable, value)
        for name, value in require_table_mapping({} if initial_tables is None else initial_tables).items():
            if name in utilities:
                utilities[name] = replace(utilities[name], initial=value)
                continue
            if isinstance(value, Mapping):
                value = replace_gate_parameters(self._initial_network.variable(name).gate, value, name)
            variables[name] = replace(variables[self.variable(name).name], initial=value)
        return DynamicNetwork(variables.values(), self._kind, self._decisions, utilities.values())

    def format_copy_name(self, name: str, step: int) -> str:
        """Return the name that `unroll` gives to the copy of `name` in `step`."""
        return f"{name}[{step}]" if _is_repeated(self._get_node(name)) else name

    def unroll(self, step_count: int) -> Network | InfluenceDiagram:
        """Return `step_count` steps, named `NAME[0]`, `NAME[1]`… Static and terminal names stay bare.

        With decisions or utilities the result is an influence diagram.
        """
        if isinstance(step_count, bool) or not isinstance(step_count, Integral) or step_count < 1:
            raise ModelError(f"step_count must be an integer of at least 1, not {step_count!r}.")
        variables, decisions, utilities = [], [], []
        for node, step in _order_copies(self._variables.values(), step_count):
            new_names = self._map_names(node, step)
            if node.name in self._decisions:
                decisions.append(new_names[node.name])
                parents = list_transition_parents(node) if step else node.parents
                variable = replace(self._initial_network.variable(node.name), parents=parents, table=None)
            else:
                variable = (self._transition_network if step else self._initial_network).variable(node.name)
            variables.append(rename_variable(variable, new_names))
        for node, step in _order_copies(self._utilities.values(), step_count):
            new_names = self._map_names(node, step)
            parents = list_transition_parents(node) if step else node.parents
            if (table := node.table if step else _get_initial_utilities(node)) is not None:
                utilities.append(Utility(new_names[node.name], [new_names[name] for name in parents], table))
        if decisions or utilities:
            return InfluenceDiagram(variables, decisions, utilities, self._kind)
        return Network(variables, self._kind)

    @cached_property
    def fingerprint(self) -> str:
        timing = [
            [node.name, node.parents, node.previous, node.initial is None, node.is_static, node.is_terminal]
            for node in map(self._get_node, (*self, *self._utilities))
        ]
        steps = [self._initial_network.fingerprint, self._transition_network.fingerprint]
        digest = hashlib.sha256(json.dumps([steps, timing, self._decisions]).encode())
        for utility in self._utilities.values():
            for table in (utility.table, utility.initial):
                digest.update(b"" if table is None else table.astype("<f8").tobytes())
        return digest.hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        variables, utilities = tuple(self._variables.values()), tuple(self._utilities.values())
        return DynamicNetwork, (variables, self._kind, self._decisions, utilities)

    def _has_utility(self, name: object) -> bool:
        return isinstance(name, str) and name in self._utilities

    def __repr__(self) -> str:
        return f"<DynamicNetwork: {self._kind}, {len(self)} variables>"

    def _get_node(self, name: str) -> DynamicNode:
        return self.utility(name) if self._has_utility(name) else self.variable(name)

    def _map_names(self, node: DynamicNode, step: int) -> dict[str, str]:
        """Return the unrolled names of `node` and its parents, for its copy in `step`."""
        return {
            **{name: self.format_copy_name(name, step) for name in (node.name, *node.parents)},
            **{format_previous_name(name): self.format_copy_name(name, step - 1) for name in node.previous},
        }

    def _build_initial_variable(self, node: DynamicVariable) -> Variable:
        variable = _strip_timing(node)
        if node.name in self._decisions:
            if node.initial is not None:
                raise InvalidVariable(f"{node.name!r} is a decision, so it takes no 'initial'.", node.name)
            return variable
        if isinstance(node.initial, Gate):
            return replace(variable, table=None, gate=node.initial)
        if node.initial is None and not node.previous:
            return variable
        if node.initial is None and (node.parents or not is_possibilistic(self._kind)):
            raise InvalidVariable(f"{node.name!r} has 'previous', so it needs an 'initial' table.", node.name)
        return replace(variable, table=node.initial, gate=None)

    def _copy_distributions(self, node: DynamicVariable) -> DynamicVariable:
        """Return `node` with the validated tables or gates of the two step networks."""
        if node.name in self._decisions:
            return node
        later, first = self._transition_network.variable(node.name), self._initial_network.variable(node.name)
        initial = (first.gate or first.table) if node.previous or node.initial is not None else None
        return replace(node, table=later.table, gate=later.gate, initial=initial)


def _is_repeated(node: DynamicNode) -> bool:
    return not (node.is_static or node.is_terminal)


def _order_copies(nodes: Iterable[Any], step_count: int) -> Iterator[tuple[Any, int]]:
    """Yield each copy as (node, step): the static nodes, each step's nodes, then the terminal nodes."""
    nodes = list(nodes)
    yield from ((node, 0) for node in nodes if node.is_static)
    yield from ((node, step) for step in range(step_count) for node in nodes if _is_repeated(node))
    yield from ((node, step_count - 1) for node in nodes if node.is_terminal)


def _get_initial_utilities(utility: DynamicUtility) -> np.ndarray | None:
    return utility.table if utility.initial is None and not utility.previous else utility.initial


def _convert_variable(variable: Variable) -> DynamicVariable:
    return DynamicVariable(**{item.name: getattr(variable, item.name) for item in fields(variable)})


def _strip_timing(node: DynamicVariable) -> Variable:
    return Variable(**{item.name: getattr(node, item.name) for item in fields(Variable)})


def _build_previous_root(node: DynamicVariable, kind: str) -> Variable:
    return build_constant_root(node, kind, format_previous_name(node.name))


def _build_transition_variable(node: DynamicVariable) -> Variable:
    gate = node.gate
    if isinstance(gate, Gate):
        gate = replace(gate, links=_qualify_links(gate.links, node))
    return replace(_strip_timing(node), parents=list_transition_parents(node), gate=gate)


def _qualify_links(links: Any, node: DynamicVariable) -> Any:
    """Return `links` with `NAME[t-1]` for each bare name that can only mean the step before."""
    if not isinstance(links, Mapping):
        return links  # The gate's validation reports it.
    lagged = {name: format_previous_name(name) for name in node.previous if name not in node.parents}
    qualified = {lagged.get(parent, parent): link for parent, link in links.items()}
    if len(qualified) < len(links):
        raise InvalidVariable(
            f"In {node.name!r}, 'links' has a parent as both NAME and NAME[t-1].", node.name
        )
    return qualified


@contextmanager
def _describe_initial_errors() -> Iterator[None]:
    try:
        yield
    except InvalidVariable as error:
        raise InvalidVariable(f"At step 0 ('initial'): {error}", error.variable) from error


def _validate_timing(node: Any, variables: Mapping[str, DynamicVariable]) -> Any:
    """Return the DynamicNode `node` with a tuple for `previous`. Its `parents` must be validated."""
    name = node.name
    with attribute_errors_to(name):
        for key, flag in (("static", node.is_static), ("terminal", node.is_terminal)):
            if not isinstance(flag, bool):
                raise ModelError(f"In {name!r}, {key!r} must be true or false, not {flag!r:.60}.")
        if node.is_static and node.is_terminal:
            raise ModelError(f"{name!r} cannot be both 'static' and 'terminal'.")
        previous = validate_names(node.previous, f"In 'previous' of {name!r}, the parent")
        if not _is_repeated(node) and (previous or node.initial is not None):
            raise ModelError(f"{name!r} is static or terminal, so it takes no 'previous' or 'initial'.")
        match = re.fullmatch(r"(.*)\[(\d+|t-1)\]", name, re.DOTALL)
        if match and match[1] in variables and (match[2] == "t-1" or not _is_repeated(node)):
            raise ModelError(f"The name {name!r} is reserved for a copy of {match[1]!r}.")
        for parent_name in previous:
            _validate_previous_parent(name, parent_name, variables)
        for parent in map(variables.__getitem__, node.parents):
            if node.is_static and not parent.is_static:
                raise ModelError(f"{name!r} is static, so its parent {parent.name!r} must be static too.")
            if parent.is_terminal and not node.is_terminal:
                raise ModelError(f"{parent.name!r} is terminal, so its child {name!r} must be terminal too.")
    return replace(node, previous=previous)


def _validate_previous_parent(name: str, parent: str, variables: Mapping[str, DynamicVariable]) -> None:
    subject = f"{name!r} has {parent!r} in 'previous'"
    if parent not in variables:
        if (match := re.search(r"\[t? *- *(\d{1,9})\]$", parent)) and int(match[1]) > 1:
            raise ModelError(
                f"{subject}, a lag of {match[1]} steps. Only a lag of 1 is supported: "
                "add a variable that copies the parent from the step before."
            )
        raise ModelError(f"{subject}, which is not declared. {choices(parent, tuple(variables))}")
    if not _is_repeated(variables[parent]):
        raise ModelError(f"{subject}, but it is static or terminal, and has no copy in the step before.")


def _validate_dynamic_utility(
    utility: Utility, variables: Mapping[str, DynamicVariable], kind: str
) -> DynamicUtility:
    node = DynamicUtility(**{item.name: getattr(utility, item.name) for item in fields(utility)})
    node = _validate_timing(replace(node, parents=validate_utility_parents(node, variables)), variables)
    scope = {**variables, **{format_previous_name(name): variables[name] for name in node.previous}}
    table = validate_utility(Utility(node.name, list_transition_parents(node), node.table), scope, kind).table
    if node.initial is None:
        return replace(node, table=table)
    with _describe_initial_errors():
        initial = validate_utility(Utility(node.name, node.parents, node.initial), variables, kind).table
    return replace(node, table=table, initial=initial)
