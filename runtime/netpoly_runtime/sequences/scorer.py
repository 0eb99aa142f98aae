"""Scoring of one in-memory table of whole sequences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np

from netpoly_runtime.dataframes.adapters import Frame, append_columns, wrap_frame
from netpoly_runtime.dataframes.column_matching import EvidenceColumns
from netpoly_runtime.dataframes.column_reader import UNOBSERVED, InvalidCells
from netpoly_runtime.dataframes.encoding import CellError, ColumnSeparators, format_row_index
from netpoly_runtime.dataframes.scorer import EvidenceReader, ScoreOptions, TableEvidence, TableScorer
from netpoly_runtime.errors import MissingObservation, TableError
from netpoly_runtime.ir.step import Task
from netpoly_runtime.schema import Names, Schema
from netpoly_runtime.sequences.batch import SequenceBatch, SequenceEngine
from netpoly_runtime.sequences.grouping import SequenceColumns, StepIndex
from netpoly_runtime.utils.arguments import as_tuple
from netpoly_runtime.utils.threads import get_thread_count

STEPS_AHEAD_COLUMN = "steps_ahead"


@dataclass(frozen=True, eq=False)
class SequenceRequest:
    engine: SequenceEngine
    task: Task
    columns: SequenceColumns
    future_step_count: int = 0
    """If it is above 0, the result has these steps after each sequence instead of the table's rows."""


class SequenceScorer(TableScorer):
    """The keyword arguments are the fields of `ScoreOptions`."""

    def __init__(
        self, request: SequenceRequest, header: Sequence[Any], targets: Names | None = None, **keywords: Any
    ) -> None:
        self.request, schema = request, request.engine.dynamic.schema
        options = ScoreOptions.from_keywords(keywords)
        _reject_unsupported_options(request, options)
        options = replace(options, mpe=options.mpe or request.task is Task.DECODE)
        options = ignore_sequence_columns(schema, header, request.columns, options)
        super().__init__(schema, header, targets, options)
        if request.future_step_count:  # A target's column is its history, which leaks no future label.
            EvidenceReader.__init__(
                self, schema, header, options, set(self.targets).difference(schema.inputs)
            )

    def __call__(
        self,
        table: Any,
        format_row: Callable[[int], str] = format_row_index,
        get_separators: Callable[[], ColumnSeparators] | None = None,
    ) -> tuple[Any, int]:
        frame, request, options = wrap_frame(table), self.request, self.options
        evidence = self.encode_evidence(frame, format_row, get_separators)
        self._require_observed(evidence, format_row)
        index = request.columns.index_steps(frame, format_row, options.decimal, request.future_step_count)
        batch = build_batch(self.schema, self.columns, evidence, index)
        if request.future_step_count:
            frame, index = self._build_future_rows(frame, index)
        thread_count, results = get_thread_count(options.threads), []
        if request.task is not Task.DECODE:
            output = request.engine.compute_posteriors(request.task, batch, self.targets, thread_count)
            posteriors, log_values = map(index.gather_rows, output)
            _flag_rows(evidence.invalid, posteriors, np.nan, log_values)
            results += self._build_posterior_columns(posteriors, log_values)
        if options.mpe:
            states, log_values = map(index.gather_rows, request.engine.decode_states(batch, thread_count))
            _flag_rows(evidence.invalid, states, UNOBSERVED, log_values)
            for name in self.targets:
                labels = np.array([*self.schema.states[name], None], object)
                results.append(labels[states[self.schema.variable_index[name]]])
            results.append(log_values)
        scored = self._append_results(frame, results, evidence.invalid)
        return scored, int(np.count_nonzero(log_values == -np.inf))

    def _list_posterior_columns(self) -> list[str]:
        return [] if self.request.task is Task.DECODE else super()._list_posterior_columns()

    def _require_observed(self, evidence: TableEvidence, format_row: Callable[[int], str]) -> None:
        for name in self.schema.observed:
            is_missing = evidence.codes[:, self.schema.variable_index[name]] < 0
            for cells in evidence.invalid:
                is_missing[cells.rows] = False
            if is_missing.any():
                raise CellError(f"{format_row(int(is_missing.argmax()))} {MissingObservation(name).cause}")

    def _build_future_rows(self, frame: Frame, index: StepIndex) -> tuple[Frame, StepIndex]:
        count, names = self.request.future_step_count, self.request.columns.sequence
        steps_ahead = np.tile(np.arange(1, count + 1), len(index.first_rows))
        column = {STEPS_AHEAD_COLUMN: steps_ahead}
        if names:
            header: list[Any] = frame.columns
            keys = frame[:, [*map(header.index, names)]][index.first_rows.repeat(count)]
            future = wrap_frame(append_columns(nw.maybe_reset_index(keys), column))
        else:
            future = nw.from_dict(column, backend=frame.implementation)
        return future, replace(index, row_steps=(index.starts[1:] - count - 1).repeat(count) + steps_ahead)


def ignore_sequence_columns(
    schema: Schema, header: Sequence[Any], columns: SequenceColumns, options: ScoreOptions
) -> ScoreOptions:
    """A column that groups or sorts the rows is evidence only if it is, or is mapped to, a variable."""
    columns.validate_header(header)
    unread = (name for name in columns.names if name not in (*schema.variables, *as_tuple(options.columns)))
    return replace(options, ignore=(*as_tuple(options.ignore), *unread))


def build_batch(
    schema: Schema, columns: EvidenceColumns, evidence: TableEvidence, index: StepIndex
) -> SequenceBatch:
    names = tuple(name for name in schema.variables if name in columns.hard or name in columns.soft)
    step_count = int(index.starts[-1])
    codes = np.empty((len(names), step_count), np.int32)
    for name, out in zip(names, codes, strict=True):
        index.scatter_rows(evidence.codes[:, schema.variable_index[name]], UNOBSERVED, out)
    weights = {
        name: index.scatter_rows(matrix.T, 1, np.empty((matrix.shape[1], step_count)))
        for name, matrix in evidence.weights.items()
    }
    return SequenceBatch(index.starts, names, codes, weights)


def _flag_rows(
    invalid: Sequence[InvalidCells], values: np.ndarray, fill_value: float, log_values: np.ndarray
) -> None:
    for cells in invalid:
        values[:, cells.rows], log_values[cells.rows] = fill_value, np.nan


def _reject_unsupported_options(request: SequenceRequest, options: ScoreOptions) -> None:
    if options.explain:
        raise TableError("explain does not apply to sequences. Use `explain` on the network's `unroll`.")
    if options.mpe and request.task is Task.FILTER:
        raise TableError("mpe needs the whole sequence. Use decode_sequences, or smooth_sequences with mpe.")
    if options.best and request.task is Task.DECODE:
        raise TableError("best needs posteriors. Use smooth_sequences with best and mpe.")
    if options.on_unknown == "flag" and request.future_step_count:
        raise TableError("A prediction has no row to flag, so on_unknown must be 'error' or 'missing'.")
    if request.future_step_count and STEPS_AHEAD_COLUMN in request.columns.sequence:
        raise TableError(f"A prediction adds the column {STEPS_AHEAD_COLUMN!r}. Rename the table's.")
