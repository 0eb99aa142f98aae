"""The steps that the readers of decisions, utilities and temporal arcs share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from netpoly.formats.common.errors import LineNumber, ParseError
from netpoly.formats.common.network_assembler import NetworkAssembler, ParsedNetwork, ZeroRows, fill_zero_rows
from netpoly.network.definition import Variable
from netpoly.network.diagram import InfluenceDiagram, Utility
from netpoly.network.dynamic import DynamicNetwork, DynamicUtility, DynamicVariable, format_previous_name


class Clone(NamedTuple):
    """A variable that has the state that `original` had in the previous step."""

    name: str
    original: str
    line: LineNumber


class ModelAssembler(NetworkAssembler):
    """A `NetworkAssembler` whose result is an influence diagram or a dynamic network if its nodes need one.

    Every table is that of a variable of the base class. A utility is a variable with one state. A node's own
    table is for step 0, and `start_transition` declares a further variable for the table of later steps.
    """

    def __init__(self) -> None:
        super().__init__()
        self._decisions: set[str] = set()
        self._utility_weights: dict[str, float] = {}
        self._repeated_names: set[str] = set()
        self._terminal_names: set[str] = set()
        self._transition_names: dict[str, str] = {}
        self._originals_by_previous_name: dict[str, str] = {}

    def declare_decision(
        self, name: str, states: Sequence[str], line: LineNumber = None, declared_count: str | None = None
    ) -> None:
        self.declare_variable(name, states, line, declared_count)
        self._decisions.add(name)

    def declare_utility(self, name: str, line: LineNumber = None, weight: float = 1.0) -> None:
        """Add a utility, whose tables are multiplied by `weight`."""
        self.declare_variable(name, ["utility"], line)
        self._utility_weights[name] = weight

    def declare_clone(self, clone: Clone) -> None:
        self._require_variable(clone.original, f"{clone.name!r} is a clone of", clone.line)
        self._declare_copy(clone.name, clone.original, clone.line)

    def is_decision(self, name: str) -> bool:
        return name in self._decisions

    def is_utility(self, name: str) -> bool:
        return name in self._utility_weights

    def set_parents(self, name: str, parents: Sequence[str], line: LineNumber = None) -> None:
        super().set_parents(name, parents, line)
        for parent in parents:
            self._require_variable(parent, f"{name!r} has the parent", line)

    def mark_repeated(self, name: str) -> None:
        """Give `name` a copy in every step. In a dynamic network, unmarked nodes are static."""
        self._repeated_names.add(name)

    def mark_terminal(self, name: str) -> None:
        self._terminal_names.add(name)

    def infer_repeated_nodes(self, names: Iterable[str]) -> None:
        """Mark as repeated `names`, both ends of each temporal arc, and all descendants of those."""
        children = defaultdict(list)
        for variable in self._variables.values():
            for parent in variable.parents:
                children[parent].append(variable.name)
        stack = [*names, *self._transition_names, *self._originals_by_previous_name.values()]
        while stack:
            self.mark_repeated(name := stack.pop())
            stack += children.pop(name, ())

    def start_transition(self, name: str, parents: Iterable[tuple[str, int]], line: LineNumber = None) -> str:
        """Start the table of `name` after step 0, over (parent, lag) pairs with the lag 0 or 1.

        Returns the name to pass to the methods that parse and set that table.
        """
        if name in self._transition_names:
            raise ParseError(f"{name!r} has a second table for the steps after 0.", line)
        axes = [self._declare_previous(parent, name, line) if lag else parent for parent, lag in parents]
        transition_name = self._transition_names[name] = f"{name} (after step 0)"
        self._declare_copy(transition_name, name, line)
        self.set_parents(transition_name, axes, line)
        return transition_name

    def link_clones(self, clones: Sequence[Clone]) -> None:
        """Make each clone copy its original, so its own table describes the time before step 0."""
        names = {clone.name for clone in clones}
        for name, original, line in clones:
            subject = f"{name!r} is a clone of"
            self._require_variable(original, subject, line)
            if original in names:
                message = f"{subject} the clone {original!r}, a lag of more than 1 step."
                raise ParseError(f"{message} netpoly supports only arcs from the previous step.", line)
            if (
                self.is_decision(name)
                or self.is_utility(name)
                or not names.issuperset(self.get_parents(name))
            ):
                raise ParseError(
                    f"{subject} {original!r}, so it must be a chance node under clones only.", line
                )
            if self._variables[name].table is None:
                raise ParseError(
                    f"{subject} {original!r}, and has no table for the time before step 0.", line
                )
            if len(self.get_states(name)) != len(self.get_states(original)):
                raise ParseError(f"{subject} {original!r}, but has another number of states.", line)
            transition_name = self.start_transition(name, [(original, 1)], line)
            self.set_table(transition_name, np.eye(*self.get_table_shape(transition_name)))
        if clones:
            self._repeated_names.update(self._variables)

    def build_network(self) -> ParsedNetwork:
        if self._repeated_names or self._terminal_names:
            return self._build_dynamic_network()
        if self._decisions or self._utility_weights:
            return self._build_diagram()
        return super().build_network()

    def _require_variable(self, name: str, subject: str, line: LineNumber) -> None:
        if name not in self or self.is_utility(name):
            raise ParseError(
                f"{subject} {name!r}, which is {'a utility' if name in self else 'not declared'}.", line
            )

    def _declare_previous(self, name: str, child: str, line: LineNumber) -> str:
        previous_name = format_previous_name(name)
        if previous_name not in self._originals_by_previous_name:
            self._require_variable(name, f"{child!r} has the temporal parent", line)
            self._declare_copy(previous_name, name, line)
            self._originals_by_previous_name[previous_name] = name
        return previous_name

    def _build_diagram(self) -> ParsedNetwork:
        nodes, zero_rows = self._list_variables(), ZeroRows()
        variables = [fill_zero_rows(node, zero_rows) for node in nodes if not self.is_utility(node.name)]
        utilities = [
            Utility(node.name, node.parents, self._scale_utilities(node))
            for node in nodes
            if self.is_utility(node.name)
        ]
        with self._add_error_line():
            diagram = InfluenceDiagram(variables, sorted(self._decisions), utilities)
        return ParsedNetwork(diagram, zero_rows, self._lines)

    def _build_dynamic_network(self) -> ParsedNetwork:
        tables = {variable.name: variable for variable in self._list_variables()}
        auxiliary_names = {*self._transition_names.values(), *self._originals_by_previous_name}
        variables, utilities, zero_rows, initial_zero_rows = [], [], ZeroRows(), ZeroRows()
        for name in (name for name in tables if name not in auxiliary_names):
            node, initial, previous = tables[name], None, list[str]()
            if name in self._transition_names:
                node, initial, previous = self._align_tables(node, tables[self._transition_names[name]])
            fields: dict[str, Any] = {
                "parents": node.parents[: len(node.parents) - len(previous)],
                "previous": previous,
                "is_static": name not in self._repeated_names and name not in self._terminal_names,
                "is_terminal": name in self._terminal_names,
            }
            if self.is_utility(name):
                fields |= {"table": self._scale_utilities(node), "initial": self._scale_utilities(initial)}
                utilities.append(DynamicUtility(name, **fields))
                continue
            if initial is not None:
                fields["initial"] = initial.gate or fill_zero_rows(initial, initial_zero_rows).table
            variables.append(DynamicVariable(**vars(fill_zero_rows(node, zero_rows)) | fields))
        with self._add_error_line():
            network = DynamicNetwork(variables, decisions=sorted(self._decisions), utilities=utilities)
        return ParsedNetwork(network, zero_rows, self._lines, initial_zero_rows)

    def _align_tables(
        self, initial: Variable, later: Variable
    ) -> tuple[Variable, Variable | None, list[str]]:
        """Give both tables the same parents within a step, and put those in the previous step last.

        Returns `later`, `initial` or None if it is the same, and the parents in the previous step.
        """
        originals = self._originals_by_previous_name
        lagged = [name for name in later.parents if name in originals]
        parents = [
            name for name in dict.fromkeys((*initial.parents, *later.parents)) if name not in originals
        ]
        later = replace(self._broadcast_axes(later, [*parents, *lagged]), name=initial.name)
        initial = self._broadcast_axes(initial, parents)
        is_same = not lagged and later.table is not None and np.array_equal(initial.table, later.table)
        return later, None if is_same else initial, [originals[name] for name in lagged]

    def _broadcast_axes(self, variable: Variable, parents: Sequence[str]) -> Variable:
        """Return `variable` over `parents`, which include its own in any order. The others have no effect."""
        if list(variable.parents) == list(parents):
            return variable
        cardinalities = {name: len(self.get_states(name)) for name in parents}
        result = replace(variable, parents=parents)
        if (gate := variable.gate) is not None:
            neutral_row = np.arange(len(variable.states)) == len(variable.states) - 1  # The gate is `min`.
            links = {name: np.tile(neutral_row, (count, 1)) for name, count in cardinalities.items()}
            return replace(result, gate=replace(gate, links=links | dict(gate.links)))
        if variable.table is None:
            return result
        self._entry_count += self._count_entries(variable.name, parents)
        # Index arithmetic, because a table may have more axes than a NumPy array.
        row_indices = np.arange(prod(cardinalities.values()))
        source_indices = np.zeros_like(row_indices)
        for name in variable.parents:
            stride = prod(cardinalities[parent] for parent in parents[parents.index(name) + 1 :])
            source_indices = (
                source_indices * cardinalities[name] + row_indices // stride % cardinalities[name]
            )
        return replace(result, table=variable.table[source_indices])

    def _scale_utilities(self, node: Variable | None) -> np.ndarray | None:
        if node is None or node.table is None:
            return None
        with np.errstate(all="ignore"):  # The utility's validation rejects what is not finite.
            return node.table.ravel() * self._utility_weights[node.name]
