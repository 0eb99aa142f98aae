"""From the rows of a table to the steps of its sequences, and back."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from netpoly_runtime.dataframes.adapters import Frame, factorize_column, get_column
from netpoly_runtime.errors import TableError, TooLarge
from netpoly_runtime.messages import choices
from netpoly_runtime.sequences.sort_keys import Column, encode_identifiers, encode_order, encode_step_numbers
from netpoly_runtime.utils.arguments import as_tuple
from netpoly_runtime.utils.segments import compute_run_lengths, compute_starts, find_run_starts

MAX_ADDED_STEPS = 50_000_000
"""The limit on the skipped and the predicted steps of one table."""


@dataclass(frozen=True, eq=False)
class StepIndex:
    """Where each row is among the concatenated steps of all sequences."""

    starts: np.ndarray
    """Each sequence's first step, and last the number of steps."""
    row_steps: np.ndarray | None
    """Each row's step; None if that is the row's own index."""
    first_rows: np.ndarray
    """Each sequence's first row in the table, ascending."""

    def scatter_rows(self, values: np.ndarray, fill_value: float, out: np.ndarray) -> np.ndarray:
        """Write `values`, which has rows on the last axis, to their steps in `out`."""
        if self.row_steps is None:
            out[...] = values
        else:
            out[...] = fill_value
            out[..., self.row_steps] = values
        return out

    def gather_rows(self, values: np.ndarray) -> np.ndarray:
        return values if self.row_steps is None else values.take(self.row_steps, axis=-1)


@dataclass(frozen=True)
class SequenceColumns:
    """The options `sequence`, `order` and `step`."""

    sequence: tuple[Hashable, ...] = ()
    order: tuple[Hashable, ...] = ()
    step: Hashable | None = None

    @classmethod
    def from_options(cls, sequence: Any, order: Any, step: Any) -> "SequenceColumns":
        if as_tuple(order) and step is not None:
            raise TableError("order and step both sort a sequence. Pass only one of them.")
        if not isinstance(step, Hashable):
            raise TableError(f"step must name one column, not {step!r}.")
        return cls(tuple(dict.fromkeys(as_tuple(sequence))), as_tuple(order), step)

    @property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(
            dict.fromkeys((*self.sequence, *self.order, *([] if self.step is None else [self.step])))
        )

    def validate_header(self, header: Sequence[Any]) -> None:
        for name in self.names:
            if name not in header:
                raise TableError(f"The table has no column {name!r}. {choices(name, list(map(str, header)))}")

    def index_steps(
        self, frame: Frame, format_row: Callable[[int], str], decimal: str | None, future_step_count: int = 0
    ) -> StepIndex:
        """Group and sort the rows, with `future_step_count` more steps after each sequence."""
        if not (row_count := len(frame)):
            return StepIndex(np.zeros(1, np.int64), None, np.empty(0, np.int64))
        columns = {name: _get_complete_column(frame, name, format_row) for name in self.names}
        identifiers = [encode_identifiers(columns[name]) for name in self.sequence]
        keys = [encode_order(columns[name], name, decimal) for name in self.order]
        if self.step is not None:
            keys = [encode_step_numbers(columns[self.step], self.step, decimal, format_row)]
        rows, first_rows, starts = _sort_rows(identifiers, keys, row_count)
        lengths, offsets = compute_run_lengths(starts, row_count), None
        step_counts = lengths
        if self.step is not None:
            offsets = keys[0] if rows is None else keys[0][rows]
            self._reject_repeated_steps(offsets, starts, rows, format_row)
            step_counts = offsets[starts + lengths - 1] + 1
        added_count = step_counts.sum(dtype=float) + future_step_count * len(starts) - row_count
        if added_count > MAX_ADDED_STEPS:
            raise TooLarge(
                f"The sequences have {added_count:,.0f} skipped or predicted steps, and the limit is "
                f"{MAX_ADDED_STEPS:,}. Step numbers count from 0; for timestamps, use order (--order)."
            )
        step_starts = compute_starts(step_counts + future_step_count)
        if rows is None and not added_count:
            return StepIndex(step_starts, None, first_rows)
        if offsets is None:
            offsets = np.arange(row_count) - starts.repeat(lengths)
        row_steps = np.empty(row_count, np.int64)
        row_steps[slice(None) if rows is None else rows] = step_starts[:-1].repeat(lengths) + offsets
        return StepIndex(step_starts, row_steps, first_rows)

    def _reject_repeated_steps(
        self, steps: np.ndarray, starts: np.ndarray, rows: np.ndarray | None, format_row: Callable[[int], str]
    ) -> None:
        is_repeated = np.append(False, steps[1:] == steps[:-1])
        is_repeated[starts] = False
        if is_repeated.any():
            index = int(is_repeated.argmax())
            raise TableError(
                f"{format_row(index if rows is None else int(rows[index]))}, column {self.step!r}: its "
                f"sequence already has a row for step {steps[index]}. A row is one step: merge the two, or "
                "name the columns that identify a sequence (sequence=, or --sequence)."
            )


def _get_complete_column(frame: Frame, name: Any, format_row: Callable[[int], str]) -> Column:
    column = get_column(frame, name)
    if column.dtype.is_float():
        is_empty = np.isnan(column.to_numpy().astype(float))
    else:
        is_empty = column.is_null().to_numpy() if column.null_count() else _find_blank_cells(column)
    if is_empty.any():
        raise TableError(
            f"{format_row(int(is_empty.argmax()))}, column {name!r}: the cell is empty, so the row has no "
            "position in a sequence. Fill it, or drop the row."
        )
    return column


def _find_blank_cells(column: Column) -> np.ndarray:
    """Return a mask of the cells with the empty string; an empty mask if `column` cannot have text."""
    if column.dtype == nw.String:
        return (column == "").to_numpy()
    if column.dtype in (nw.Categorical, nw.Enum, nw.Object):
        values, indices = factorize_column(column)
        return np.array([isinstance(value, str) and not value for value in values], bool)[indices]
    return np.empty(0, bool)


def _sort_rows(
    identifiers: list[np.ndarray], keys: list[np.ndarray], row_count: int
) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """Order the sequences by first appearance, and each one's rows stably by `keys`.

    Returns the rows in that order, or None if they already are; each sequence's first row in the table; and
    its start in that order.
    """
    run_starts = find_run_starts(*identifiers) if identifiers else np.zeros(1, np.int64)
    run_sequences, first_runs = _number_runs([identifier[run_starts] for identifier in identifiers])
    if run_sequences is None and _is_sorted(keys, run_starts):
        return None, run_starts, run_starts
    sequences = np.arange(len(run_starts)) if run_sequences is None else run_sequences
    sequences = sequences.repeat(compute_run_lengths(run_starts, row_count))
    starts = compute_starts(np.bincount(sequences))[:-1]
    rows = sequences.argsort(kind="stable")
    if not _is_sorted([key[rows] for key in keys], starts):
        rows = np.lexsort([*reversed(keys), sequences])
    return rows, run_starts[first_runs], starts


def _number_runs(identifiers: list[np.ndarray]) -> tuple[np.ndarray | None, np.ndarray | slice]:
    """Return each run's sequence, or None if every run is one, and each sequence's first run."""
    if not identifiers or (identifiers[0][1:] > identifiers[0][:-1]).all():
        return None, slice(None)
    order = np.lexsort(identifiers)
    starts = find_run_starts(*(identifier[order] for identifier in identifiers))
    if len(starts) == len(order):
        return None, slice(None)
    first_runs, sequences = np.sort(order[starts]), np.empty_like(order)
    sequences[order] = first_runs.searchsorted(order[starts]).repeat(compute_run_lengths(starts, len(order)))
    return sequences, first_runs


def _is_sorted(keys: list[np.ndarray], starts: np.ndarray) -> bool:
    """Whether `keys` ascend lexicographically within each segment."""
    if not keys:
        return True
    is_ordered = keys[-1][1:] >= keys[-1][:-1]
    for key in reversed(keys[:-1]):
        is_ordered = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & is_ordered)
    is_ordered[starts[1:] - 1] = True
    return bool(is_ordered.all())
