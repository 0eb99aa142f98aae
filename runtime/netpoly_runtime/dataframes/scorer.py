"""Scoring of one in-memory table or batch: encode the evidence, evaluate it, append the results."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from netpoly_runtime.backends.protocol import BatchOutput, RowInputs
from netpoly_runtime.dataframes.adapters import Frame, append_columns, wrap_frame
from netpoly_runtime.dataframes.column_matching import match_columns
from netpoly_runtime.dataframes.column_reader import InvalidCells, MissingValues
from netpoly_runtime.dataframes.encoding import (
    CellError,
    ColumnSeparators,
    TableEncoder,
    format_row_index,
    raise_for_invalid_cells,
)
from netpoly_runtime.errors import MissingObservation, TableError
from netpoly_runtime.evidence.number_parsing import validate_decimal
from netpoly_runtime.evidence.state_matching import UnknownStateError
from netpoly_runtime.messages import choices
from netpoly_runtime.queries import explanation, most_probable
from netpoly_runtime.queries.context import QueryContext
from netpoly_runtime.results.posterior import compute_necessity, is_best
from netpoly_runtime.schema import Names, Schema
from netpoly_runtime.utils.arguments import as_tuple

OnUnknown = Literal["error", "flag", "missing"]

MAX_REASONS = 1000

LOG_EVIDENCE_COLUMN = "log_evidence"
_POSTERIOR_SAMPLE_ROWS = 100
_TIE_SEPARATOR = " | "


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    """The keyword arguments of `Model.score`, validated."""

    columns: Mapping[Any, str] | None = None
    """{column: variable or `VAR=state`}, where the names differ."""
    ignore: Any = None
    """Columns that are passed through but not read."""
    missing: Any = None
    """Values that mean unobserved, as an empty cell does."""
    decimal: str | None = None
    """The decimal separator of ambiguous numbers such as 62.000. By default each column implies its own."""
    best: bool = False
    """Whether to add each target's best state."""
    explain: int = 0
    """The number of findings with the largest effect to add for each target."""
    mpe: bool = False
    """Whether to add each target's state in the row's MPE."""
    on_unknown: OnUnknown = "error"
    """At a value that matches no state: raise, flag the row, or leave the cell unobserved."""
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.on_unknown not in get_args(OnUnknown):
            raise TableError(f"on_unknown must be 'error', 'flag' or 'missing', not {self.on_unknown!r}.")
        validate_decimal(self.decimal)
        if not isinstance(self.explain, int | np.integer) or not 0 <= self.explain <= MAX_REASONS:
            raise TableError(f"explain must be an integer from 0 to {MAX_REASONS}, not {self.explain!r}.")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "ScoreOptions":
        names = [field.name for field in fields(cls)]
        for name in keywords:
            if name not in names:
                raise TableError(f"`score` has no option {name!r}. {choices(name, ('targets', *names))}")
        return cls(**keywords)


class TableEvidence(NamedTuple):
    codes: np.ndarray
    """(row_count, variable_count)."""
    weights: dict[str, np.ndarray]
    """{variable: (row_count, state_count)}."""
    invalid: list[InvalidCells]
    """The cells that flag their rows."""


class EvidenceReader:
    """Reads the evidence of any number of tables with one header. `excluded` variables have none."""

    def __init__(
        self, schema: Schema, header: Sequence[Any], options: ScoreOptions, excluded: Collection[str] = ()
    ) -> None:
        self.schema, self.options = schema, options
        self.columns = match_columns(schema, header, options.columns, options.ignore, excluded)
        self._encoder = TableEncoder(schema, self.columns, MissingValues(as_tuple(options.missing)))

    def find_decimal_separators(self, table: Any) -> ColumnSeparators:
        """Return the decimal separators that the cells of `table` imply. Unite the results of batches."""
        return self._encoder.find_separators(wrap_frame(table))

    def encode_evidence(
        self,
        frame: Frame,
        format_row: Callable[[int], str],
        get_separators: Callable[[], ColumnSeparators] | None = None,
    ) -> TableEvidence:
        options = self.options
        if options.decimal:
            get_separators = {(column, options.decimal) for _, column in self.columns.list_columns()}.copy
        encoder = replace(self._encoder, get_separators=get_separators)
        codes, invalid = encoder.encode_states(frame, options.threads)
        weights, invalid_weights = encoder.encode_weights(frame)
        invalid += invalid_weights
        if options.on_unknown == "missing":
            invalid = [cells for cells in invalid if cells.error_type is not UnknownStateError]
        if options.on_unknown != "flag":
            raise_for_invalid_cells(invalid, format_row)
        return TableEvidence(codes, weights, invalid)


class TableScorer(EvidenceReader, ABC):
    """Scores any number of tables that have one header, which is validated once."""

    writes_numbers = False
    """Whether it needs `find_decimal_separators` of the whole table even if `decimal` is given."""

    def __init__(
        self, schema: Schema, header: Sequence[Any], targets: Names | None, options: ScoreOptions
    ) -> None:
        self.schema, self.options = schema, options
        self.targets = schema.targets if targets is None else schema.validate_names(targets)
        for name in self.targets:
            schema.require_target(name)
        self.result_columns = self._list_result_columns()
        _reject_name_collisions(header, self.result_columns)
        # A named target's column contains the labels to predict, which must not leak into the evidence.
        excluded = set(self.targets) if targets is not None or schema.targets_named else set()
        super().__init__(schema, header, options, excluded)

    @abstractmethod
    def __call__(
        self,
        table: Any,
        format_row: Callable[[int], str] = format_row_index,
        get_separators: Callable[[], ColumnSeparators] | None = None,
    ) -> tuple[Any, int]:
        """Return the scored table and its number of impossible rows.

        format_row: formats a row's location in errors. get_separators: if `table` is a batch, returns
        `find_decimal_separators` of the whole table; it is called only if a number is ambiguous.
        """

    def _list_result_columns(self) -> list[str]:
        options = self.options
        names = self._list_posterior_columns()
        for name in self.targets:
            for rank in range(1, options.explain + 1):
                names += [f"reason{rank}({name})", f"effect{rank}({name})"]
        if options.mpe:
            names += [*(f"mpe({name})" for name in self.targets), "log_mpe"]
        if options.on_unknown == "flag":
            names.append("flag_reason")
        return names

    def _list_posterior_columns(self) -> list[str]:
        states = [f"{name}={state}" for name in self.targets for state in self.schema.states[name]]
        names = [*states, LOG_EVIDENCE_COLUMN]
        if self.schema.possibilistic:
            names += [f"N({state})" for state in states]
        if self.options.best:
            names += [f"best({name})" for name in self.targets]
        return names

    def _split_posteriors(self, posteriors: np.ndarray) -> list[np.ndarray]:
        sizes = [len(self.schema.states[name]) for name in self.targets]
        return np.split(posteriors, np.cumsum(sizes, dtype=int))[:-1]

    def _build_posterior_columns(self, posteriors: np.ndarray, log_evidence: np.ndarray) -> list[np.ndarray]:
        blocks, results = self._split_posteriors(posteriors), [*posteriors, log_evidence]
        if self.schema.possibilistic:
            results += [column for block in blocks for column in compute_necessity(block)]
        if self.options.best:
            results += map(build_best_column, map(self.schema.states.__getitem__, self.targets), blocks)
        return results

    def _append_results(
        self, frame: Frame, results: list[np.ndarray], invalid: Sequence[InvalidCells]
    ) -> Any:
        if self.options.on_unknown == "flag":
            results = [*results, _build_reason_column(invalid, len(frame))]
        return append_columns(frame, dict(zip(self.result_columns, results, strict=True)))


ScorerType = Callable[..., TableScorer]
"""A class that takes the arguments of `Scorer`."""


class Scorer(TableScorer):
    """Scores each row on its own. The keyword arguments are the fields of `ScoreOptions`."""

    def __init__(
        self, context: QueryContext, header: Sequence[Any], targets: Names | None = None, **keywords: Any
    ) -> None:
        self.context, options = context, ScoreOptions.from_keywords(keywords)
        if options.mpe:
            context.require_programs("mpe")
        super().__init__(context.schema, header, targets, options)
        if self.columns.soft and (options.explain or options.mpe):
            raise TableError(
                f"explain and mpe take only hard evidence, but {next(iter(self.columns.soft))!r} has columns "
                "of weights. Ignore those columns, or call `model.explain` or `model.mpe` for each row."
            )

    def __call__(
        self,
        table: Any,
        format_row: Callable[[int], str] = format_row_index,
        get_separators: Callable[[], ColumnSeparators] | None = None,
    ) -> tuple[Any, int]:
        frame = wrap_frame(table)
        codes, weights, invalid = self.encode_evidence(frame, format_row, get_separators)
        if self.options.on_unknown == "flag":
            invalid += self._find_missing_observations(codes)
        posteriors, log_evidence = self._evaluate(codes, weights, invalid, format_row)
        self._reject_posteriors(codes, weights)
        for cells in invalid:
            posteriors[:, cells.rows] = log_evidence[cells.rows] = np.nan
        results = self._build_result_columns(codes, posteriors, log_evidence)
        return self._append_results(frame, results, invalid), int(np.count_nonzero(log_evidence == -np.inf))

    def _find_missing_observations(self, codes: np.ndarray) -> list[InvalidCells]:
        """Return the empty cells of `observed` variables. A variable that has no column remains an error."""
        schema, invalid = self.context.schema, []
        for name in filter(self.columns.hard.__contains__, schema.observed):
            if len(rows := np.flatnonzero(codes[:, schema.variable_index[name]] < 0)):
                reasons = np.full(len(rows), f"The row {MissingObservation(name).cause}", object)
                invalid.append(InvalidCells(self.columns.hard[name], rows, reasons, MissingObservation))
        return invalid

    def _evaluate(
        self,
        codes: np.ndarray,
        weights: Mapping[str, np.ndarray],
        invalid: Sequence[InvalidCells],
        format_row: Callable[[int], str],
    ) -> BatchOutput:
        """weights: {variable: (row_count, state_count)}. The hard evidence is in `codes`."""
        schema, row_inputs = self.context.schema, None
        if weights:
            row_inputs = RowInputs(
                np.array(schema.get_indicator_indices(weights)), np.hstack([*weights.values()]).T
            )
        for cells in invalid if schema.observed else ():  # A flagged row gets NaN, not an error.
            codes[cells.rows] = np.maximum(codes[cells.rows], schema.code_range[0])
        try:
            return self.context.evaluate_columns(codes, self.targets, self.options.threads, row_inputs)
        except MissingObservation as error:
            raise CellError(f"{format_row(error.row or 0)} {error.cause}") from None

    def _reject_posteriors(self, codes: np.ndarray, weights: Mapping[str, np.ndarray]) -> None:
        """Raise if weights equal the model's own posteriors, which would count the findings twice."""
        for variable, matrix in weights.items():
            column = next(iter(self.columns.soft[variable].values()))
            if variable not in self.context.schema.targets or column in (self.options.columns or ()):
                continue
            # Round weights, such as 0.5, can equal a posterior by coincidence.
            sample = matrix[:_POSTERIOR_SAMPLE_ROWS].clip(max=2)
            rows = np.flatnonzero(np.isclose(sample.sum(axis=1), 1) & (sample.round(4) != sample).any(axis=1))
            if len(rows):
                posteriors, _ = self.context.evaluate_columns(codes[rows], [variable], 1)
                if np.allclose(posteriors.T, sample[rows], rtol=1e-9, atol=0):
                    raise TableError(
                        f"The columns of {variable!r}, such as {column!r}, contain this model's posteriors, "
                        "not soft evidence. Drop or ignore them (ignore=, or --ignore)."
                    )

    def _build_result_columns(
        self, codes: np.ndarray, posteriors: np.ndarray, log_evidence: np.ndarray
    ) -> list[np.ndarray]:
        context, options = self.context, self.options
        results = self._build_posterior_columns(posteriors, log_evidence)
        if options.explain:
            for name, block in zip(self.targets, self._split_posteriors(posteriors), strict=True):
                results += explanation.iterate_reason_columns(
                    context, codes, name, block, options.explain, options.threads
                )
        if options.mpe:
            is_flagged = np.isnan(log_evidence)
            results += most_probable.compute_mpe_columns(
                context, codes, self.targets, is_flagged, options.threads
            )
        return results


def _reject_name_collisions(header: Sequence[Any], result_columns: Sequence[str]) -> None:
    for name, count in Counter([*header, *result_columns]).items():
        if count > 1 and name in header:
            raise TableError(
                f"Scoring would overwrite the column {name!r}. Rename it, or name other targets. If the "
                "table was scored before, drop all earlier results: columns VAR=state are read as evidence."
            )
        if count > 1:
            raise TableError(f"Two results would share the column {name!r}. Score their targets separately.")


def build_best_column(states: Sequence[str], posteriors: np.ndarray) -> np.ndarray:
    """Return each row's best state, or all tied states; None where the row has no result."""
    mask = is_best(posteriors)
    counts = mask.sum(axis=0)
    best = np.array([*states, None], dtype=object)[np.where(counts, mask.argmax(axis=0), -1)]
    tied_rows = np.flatnonzero(counts > 1)
    if len(tied_rows):
        packed = np.ascontiguousarray(np.packbits(mask[:, tied_rows], axis=0).T)
        _, first, inverse = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
        labels = [_TIE_SEPARATOR.join(compress(states, mask[:, row])) for row in tied_rows[first]]
        best[tied_rows] = np.array(labels, dtype=object)[inverse]
    return best


def _build_reason_column(invalid: Sequence[InvalidCells], row_count: int) -> np.ndarray:
    """Return for each row the message of its first invalid cell, or None."""
    reasons = np.full(row_count, None)
    for cells in reversed(invalid):
        reasons[cells.rows] = cells.reasons
    return reasons
