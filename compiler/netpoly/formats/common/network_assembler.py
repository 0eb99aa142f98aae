"""The steps that all readers share: collect states and tables with their line numbers, build the network."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from netpoly.formats.common.errors import LimitExceededError, LineNumber, ParseError
from netpoly.formats.common.intervals import apply_interval_bounds, create_variable
from netpoly.formats.common.limits import MAX_ENTRIES, MAX_STATES
from netpoly.network.definition import InvalidVariable, Network, Variable
from netpoly.network.document import AnyNetwork
from netpoly.network.gates import Gate
from netpoly_runtime.parameters.rows import format_parent_states

LabelledRow = tuple[Sequence[str], Sequence[str], LineNumber]
"""An unparsed table row: one label per parent, the entries and the line number."""

ZeroRows = dict[str, np.ndarray]
"""For each affected variable, a mask of the rows that were all zeros and are now uniform."""


@dataclass(frozen=True)
class ParsedNetwork:
    """A reader's result. The caller must verify that no row in `zero_rows` is reachable."""

    network: AnyNetwork
    zero_rows: ZeroRows = field(default_factory=dict)
    table_lines: Mapping[str, LineNumber] = field(default_factory=dict)
    initial_zero_rows: ZeroRows = field(default_factory=dict)
    """Like `zero_rows`, for the tables of a dynamic network that serve only step 0."""


class NetworkAssembler:
    """A Bayesian network under construction. Declare every variable, then set parents and tables."""

    def __init__(self) -> None:
        self._variables: dict[str, Variable] = {}
        self._lines: dict[str, LineNumber] = {}
        self._names_with_table: set[str] = set()
        self._descending_names: list[str] = []
        self._state_count = 0
        self._entry_count = 0

    def __contains__(self, name: str) -> bool:
        return name in self._variables

    def declare_variable(
        self, name: str, states: Sequence[str], line: LineNumber = None, declared_count: str | None = None
    ) -> None:
        """Add a variable. `declared_count` is its state count, in formats that state one."""
        if not name:
            raise ParseError("A variable has no name.", line)
        if name in self._variables:
            raise ParseError(f"The variable {name!r} is repeated.", line)
        if not states:
            raise ParseError(f"{name!r} has no states.", line)
        if declared_count is not None and declared_count.lstrip("0") != str(len(states)):
            raise ParseError(f"{name!r} declares {declared_count} states, but lists {len(states)}.", line)
        if len(set(states)) < len(states):
            raise ParseError(f"In {name!r}, the state {_find_duplicate(states)!r} is repeated.", line)
        self._state_count += len(states)
        if self._state_count > MAX_STATES:
            message = f"With {name!r}, the variables exceed the limit of {MAX_STATES:,} states."
            raise LimitExceededError(message, line)
        self._variables[name] = create_variable(name, states)
        self._lines[name] = line

    def get_states(self, name: str) -> Sequence[str]:
        return self._variables[name].states

    def get_parents(self, name: str) -> Sequence[str]:
        return self._variables[name].parents

    def set_interval_bounds(self, name: str, bounds: Sequence[float]) -> None:
        """Make state i the interval between bounds[i] and bounds[i + 1], which includes its lower bound."""
        if len(bounds) != (expected_count := len(self.get_states(name)) + 1):
            message = f"{name!r} has {len(bounds)} interval bounds, but its states need {expected_count}."
            raise ParseError(message, self._lines[name])
        is_descending = bounds[0] > bounds[-1]
        variable = apply_interval_bounds(self._variables[name], bounds[::-1] if is_descending else bounds)
        if variable.cuts and is_descending:
            self._descending_names.append(name)
        self._variables[name] = variable

    def set_parents(self, name: str, parents: Sequence[str], line: LineNumber = None) -> None:
        """Start the table of `name`, which is at `line`."""
        if name not in self._variables:
            raise ParseError(f"There is a table for {name!r}, which is not declared.", line)
        if len(set(parents)) < len(parents):
            raise ParseError(f"In {name!r}, the parent {_find_duplicate(parents)!r} is repeated.", line)
        if name in self._names_with_table:
            raise ParseError(f"{name!r} has a second table; the first is at line {self._lines[name]}.", line)
        for parent in parents:
            if parent not in self._variables:
                raise ParseError(f"{name!r} has the parent {parent!r}, which is not declared.", line)
        self._names_with_table.add(name)
        self._variables[name] = replace(self._variables[name], parents=parents)
        self._lines[name] = line

    def get_table_shape(self, name: str) -> tuple[int, int]:
        """Return (row_count, state_count). Raises LimitExceededError if the table would be too large."""
        state_count = len(self.get_states(name))
        return self._count_entries(name, self.get_parents(name)) // state_count, state_count

    def parse_flat_table(
        self, name: str, entries: Sequence[str], *, child_slowest: bool = False
    ) -> np.ndarray:
        """Return `entries` as a (row_count, state_count) table."""
        (row_count, state_count), line = self.get_table_shape(name), self._lines[name]
        if len(entries) != (expected_count := row_count * state_count):
            message = f"The table of {name!r} has {len(entries)} numbers, but needs {expected_count}."
            raise ParseError(message, line)
        table = parse_floats(entries, f"The table of {name!r}", line)
        return table.reshape(state_count, row_count).T if child_slowest else table.reshape(-1, state_count)

    def parse_function_table(self, name: str, results: Sequence[str | None]) -> np.ndarray:
        """Return the table of a variable whose state in each row is in `results`; None is a row of zeros."""
        (row_count, state_count), line = self.get_table_shape(name), self._lines[name]
        subject = f"The function of {name!r}"
        if len(results) != row_count:
            raise ParseError(f"{subject} has {len(results)} results, but needs {row_count}.", line)
        state_indices = _index_labels(self.get_states(name))
        table = np.zeros((row_count, state_count))
        is_defined = np.array([result is not None for result in results])
        try:
            table[is_defined, [state_indices[result] for result in results if result is not None]] = 1
        except KeyError as error:
            raise ParseError(f"{subject} gives {error}, not one of its states.", line) from None
        return table

    def parse_labelled_rows(
        self, name: str, rows: Iterable[LabelledRow], default: Sequence[str] | None, *, by_index: bool = False
    ) -> np.ndarray:
        """Return the table for `rows` in any order. Labels are state names, or indices with `by_index`."""
        (row_count, state_count), line = self.get_table_shape(name), self._lines[name]
        parents = self._variables[name].parents
        axes = [
            _index_labels(map(str, range(len(states))) if by_index else states)
            for states in map(self.get_states, parents)
        ]
        entries_by_row: dict[int, Sequence[str]] = {}
        for labels, entries, row_line in rows:
            row_index = _compute_row_index(name, parents, axes, labels, row_line)
            if row_index in entries_by_row:
                raise ParseError(f"The table of {name!r} repeats the row ({', '.join(labels)}).", row_line)
            if len(entries) != state_count:
                subject = f"The row ({', '.join(labels)}) of {name!r}"
                raise ParseError(f"{subject} has {len(entries)} numbers, but needs {state_count}.", row_line)
            entries_by_row[row_index] = entries
        if default is None and len(entries_by_row) < row_count:
            missing_index = next(index for index in range(row_count) if index not in entries_by_row)
            missing_row = format_parent_states({key: self.get_states(key) for key in parents}, missing_index)
            raise ParseError(
                f"Rows are missing from the table of {name!r}, and it has no default: it gives "
                f"{len(entries_by_row)} of {row_count}, and none for {missing_row}.",
                line,
            )
        table = np.empty((row_count, state_count))
        if default is not None:
            subject = f"The default of {name!r}"
            if len(default) != state_count:
                raise ParseError(f"{subject} has {len(default)} numbers, but needs {state_count}.", line)
            table[:] = parse_floats(default, subject, line)
        entries = [entry for row in entries_by_row.values() for entry in row]
        values = parse_floats(entries, f"The table of {name!r}", line)
        table[list(entries_by_row)] = values.reshape(-1, state_count)
        return table

    def set_table(self, name: str, table: np.ndarray) -> None:
        self._entry_count += table.size
        self._variables[name] = replace(self._variables[name], table=table)

    def set_uniform_table(self, name: str) -> None:
        shape = self.get_table_shape(name)
        self.set_table(name, np.full(shape, 1 / shape[1]))

    def set_gate(self, name: str, gate: Gate) -> None:
        self._variables[name] = replace(self._variables[name], gate=gate)

    def build_network(self) -> ParsedNetwork:
        zero_rows = ZeroRows()
        variables = [fill_zero_rows(variable, zero_rows) for variable in self._list_variables()]
        with self._add_error_line():
            return ParsedNetwork(Network(variables), zero_rows, self._lines)

    def _declare_copy(self, name: str, original: str, line: LineNumber) -> None:
        """Add a variable with the states and intervals of `original`."""
        self.declare_variable(name, self.get_states(original), line)
        self._variables[name] = replace(
            self._variables[original], name=name, parents=(), table=None, gate=None
        )
        if original in self._descending_names:
            self._descending_names.append(name)

    def _count_entries(self, name: str, parents: Sequence[str]) -> int:
        entry_count = 1
        for member in (name, *parents):
            entry_count *= len(self.get_states(member))
            if self._entry_count + entry_count > MAX_ENTRIES:
                message = f"With {name!r}, the tables exceed the limit of {MAX_ENTRIES:,} entries."
                raise LimitExceededError(message, self._lines[name])
        return entry_count

    def _list_variables(self) -> list[Variable]:
        variables = self._variables.values()
        return list(map(self._reverse_descending_axes, variables) if self._descending_names else variables)

    @contextmanager
    def _add_error_line(self) -> Iterator[None]:
        try:
            yield
        except InvalidVariable as error:
            raise ParseError(str(error), self._lines.get(error.variable)) from error

    def _reverse_descending_axes(self, variable: Variable) -> Variable:
        """Reverse the state order of variables with descending intervals, because cut points must ascend."""
        table, scope = variable.table, (*variable.parents, variable.name)
        cardinalities = [len(self.get_states(name)) for name in scope]
        for axis, name in enumerate(scope):
            if name in self._descending_names and table is not None:
                grouped = table.reshape(prod(cardinalities[:axis]), cardinalities[axis], -1)
                table = grouped[:, ::-1].reshape(table.shape)
        states = variable.states[::-1] if variable.name in self._descending_names else variable.states
        return replace(variable, states=states, table=table)


def fill_zero_rows(variable: Variable, zero_rows: ZeroRows) -> Variable:
    """Return `variable` with its all-zero rows made uniform, and add their mask to `zero_rows`."""
    if variable.table is None or (is_nonzero := variable.table.any(axis=1)).all():
        return variable
    zero_rows[variable.name] = ~is_nonzero
    return replace(variable, table=np.where(is_nonzero[:, None], variable.table, 1 / len(variable.states)))


def parse_floats(texts: Sequence[str], subject: str, line: LineNumber) -> np.ndarray:
    """Return `texts` as float64 values. `subject` starts the error message."""
    try:
        return np.fromiter(map(float, texts), np.float64, len(texts))
    except ValueError as error:
        invalid_text = str(error).partition(": ")[2][:60]
        raise ParseError(f"{subject} contains {invalid_text}, which is not a number.", line) from None


def _index_labels(labels: Iterable[str]) -> dict[str, int]:
    return {label: index for index, label in enumerate(labels)}


def _find_duplicate(names: Sequence[str]) -> str:
    last_indices = _index_labels(names)
    return next(name for index, name in enumerate(names) if last_indices[name] != index)


def _compute_row_index(
    name: str, parents: Sequence[str], axes: list[dict[str, int]], labels: Sequence[str], line: LineNumber
) -> int:
    if len(labels) != len(axes):
        raise ParseError(f"A row of {name!r} has {len(labels)} label(s) for {len(axes)} parent(s).", line)
    row_index = 0
    try:
        for axis, label in enumerate(labels):
            row_index = row_index * len(axes[axis]) + axes[axis][label]
    except KeyError:
        message = f"A row of {name!r} names {label!r}, which is not a state of {parents[axis]!r}."
        raise ParseError(message, line) from None
    return row_index
