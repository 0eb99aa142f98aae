"""`impute_missing`: read a table as `score` does, and fill its empty cells instead of appending columns."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from netpoly_runtime.dataframes.adapters import factorize_column, get_column, wrap_frame
from netpoly_runtime.dataframes.cell_filling import TextFormat, fill_cells, replace_columns
from netpoly_runtime.dataframes.encoding import (
    ColumnSeparators,
    format_row_index,
)
from netpoly_runtime.dataframes.scorer import ScoreOptions, TableScorer
from netpoly_runtime.errors import ImpossibleRowsWarning, TableError
from netpoly_runtime.evidence.number_parsing import is_number
from netpoly_runtime.messages import warn_at_caller
from netpoly_runtime.queries.context import QueryContext
from netpoly_runtime.queries.imputation import impute_codes

_MEASUREMENT_MARKER = ""
"""Among a column's decimal separators, it shows that the column has numbers, even if all are integers."""


class Imputer(TableScorer):
    """Any variable may have a column, whatever the targets and inputs that the model was compiled for."""

    writes_numbers = True

    def __init__(
        self, context: QueryContext, header: Sequence[Any], targets: None = None, **keywords: Any
    ) -> None:
        context.require_programs("impute")
        self._context = context
        super().__init__(context.schema.derive((), None), header, None, ScoreOptions.from_keywords(keywords))
        if self.columns.soft:
            raise TableError(
                f"Imputation takes only hard evidence, but {next(iter(self.columns.soft))!r} has columns of "
                "weights. Ignore those columns (ignore=, or --ignore)."
            )

    def __call__(
        self,
        table: Any,
        format_row: Callable[[int], str] = format_row_index,
        get_separators: Callable[[], ColumnSeparators] | None = None,
    ) -> tuple[Any, int]:
        """Return the filled table, and 0: impossible rows have a warning of their own."""
        frame, schema = wrap_frame(table), self.schema
        get_marked = get_separators or cache(lambda: self.find_decimal_separators(table))
        codes = self.encode_evidence(
            frame, format_row, lambda: {pair for pair in get_marked() if pair[1] != _MEASUREMENT_MARKER}
        ).codes
        names = [name for name in schema.variables if name in self.columns.hard]
        filled = impute_codes(self._context, codes, names, self.options.threads)

        columns, is_impossible = {}, np.zeros(len(frame), bool)
        for name in names:
            index, column = schema.variable_index[name], self.columns.hard[name]
            states = np.where(codes[:, index] < 0, filled[:, index], -1)
            text_format = TextFormat(decimal=self.options.decimal or ".")
            if (
                name in schema.cuts
                and (states >= 0).any()
                and not get_column(frame, column).dtype.is_numeric()
            ):
                markers = {separator for each, separator in get_marked() if each == column}
                decimal = self.options.decimal or ("," if markers == {",", _MEASUREMENT_MARKER} else ".")
                text_format = TextFormat(_MEASUREMENT_MARKER in markers, decimal)
            columns[column] = fill_cells(frame, column, schema, name, states, text_format)
            is_impossible |= filled[:, index] < 0
        if is_impossible.any():
            warn_at_caller(
                f"{is_impossible.sum()} of {len(frame)} rows hold impossible evidence, and were not filled.",
                ImpossibleRowsWarning,
            )
        return replace_columns(frame, columns), 0

    def find_decimal_separators(self, table: Any) -> ColumnSeparators:
        """Also mark the text columns that have measurements."""
        frame, separators = wrap_frame(table), super().find_decimal_separators(table)
        for name, column in self.columns.hard.items():
            if name in self.schema.cuts and column in frame.columns:
                cells = get_column(frame, column)
                values = [] if cells.dtype.is_numeric() else factorize_column(cells)[0]
                if any(self._is_measurement(name, value) for value in values):
                    separators.add((column, _MEASUREMENT_MARKER))
        return separators

    def _is_measurement(self, name: str, value: Any) -> bool:
        labels, decimal = self.schema.states[name], self.options.decimal or "."
        is_missing = self._encoder.missing.is_missing(value, labels, decimal)
        return not is_missing and value not in labels and is_number(str(value))

    def _list_result_columns(self) -> list[str]:
        return []
