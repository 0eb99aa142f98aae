"""Conversion of one column's cells to state codes or weights. Python sees each distinct value once."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from netpoly_runtime.dataframes.adapters import convert_to_floats, encode_exact_labels, factorize_column
from netpoly_runtime.errors import EvidenceError
from netpoly_runtime.evidence.indicators import is_unobserved
from netpoly_runtime.evidence.number_parsing import (
    AmbiguousNumberError,
    find_decimal_separators,
    has_ambiguous_number,
    parse_candidates,
    parse_number,
    plain_text,
)
from netpoly_runtime.evidence.state_matching import match_state, parse_state_numbers
from netpoly_runtime.schema import Bounds

UNOBSERVED = -1

_MAX_EXACT_INTEGER = 2**53
_SIMPLE_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")


@dataclass(frozen=True)
class InvalidCells:
    """The cells of one column that could not be read: ascending row indices, and each one's message."""

    column: Any
    rows: np.ndarray
    reasons: np.ndarray
    error_type: type = EvidenceError


class MissingValues:
    """The values of the option `missing`. Numbers match by value: -99, "-99" and "-99.0" are equivalent."""

    def __init__(self, values: Iterable[Any]) -> None:
        values = list(values)
        self.texts = {str(value) for value in values}
        self.numbers = {number for value in values for number in parse_candidates(value, ".")}

    def is_missing(self, value: Any, states: Sequence[str], decimal: str | None = None) -> bool:
        """Whether `value` means unobserved for a variable with these `states`."""
        if is_unobserved(value, states) or str(value) in self.texts:
            return True
        if isinstance(value, str):
            if value in states:
                return False
            if plain_text(value) in self.texts:
                return True
        if not self.numbers:
            return False
        numbers = parse_candidates(value, decimal)
        if len(numbers) > 1 and not self.numbers.isdisjoint(numbers):
            raise AmbiguousNumberError.from_candidates(value, numbers)
        return len(numbers) == 1 and numbers[0] in self.numbers

    def build_mask(self, numbers: np.ndarray) -> np.ndarray:
        """Return which of the floats `numbers` mean unobserved."""
        with np.errstate(over="ignore"):
            return np.isnan(numbers) | np.isin(numbers, np.array(list(self.numbers), numbers.dtype))


@dataclass(frozen=True)
class ColumnReader:
    """Reads the column `name`, which contains evidence on `variable`."""

    name: Any
    variable: str
    states: tuple[str, ...]
    cuts: tuple[float, ...]
    bounds: Bounds | None
    missing: MissingValues
    get_separators: Callable[[], Collection[str]] | None = None
    """Returns the whole column's decimal separators, if they do not follow from the cells being read."""

    def read_codes(self, column: nw.Series[Any], out: np.ndarray) -> list[InvalidCells]:
        """Write each cell's state code to `out`. Invalid cells are returned, and left unobserved."""
        rows = None
        if self.cuts and column.dtype.is_numeric():
            out[:], rows = self._discretise_floats(convert_to_floats(column))
        elif self.missing.texts.isdisjoint(self.states) and not self._get_conflicting_numbers():
            rows = encode_exact_labels(column, self.states, out)
        if rows is not None and len(rows) == 0:
            return []
        values, indices = factorize_column(column if rows is None else column[rows])
        codes, errors = self._match_values(values)
        out[slice(None) if rows is None else rows] = codes.astype(out.dtype)[indices]
        return self._locate_errors(errors, len(values), indices, rows)

    def read_weights(self, column: nw.Series[Any]) -> tuple[np.ndarray, list[InvalidCells]]:
        """Return each cell's number, with NaN where it is missing or invalid, and the invalid cells."""
        if column.dtype.is_numeric() and column.dtype != nw.Float32:
            numbers = convert_to_floats(column)
            return np.where(self.missing.build_mask(numbers), np.nan, numbers).astype(float), []
        values, indices = factorize_column(column)
        decimal = self._resolve_separator(values)
        weights = np.full(len(values) + 1, np.nan)
        errors: dict[int, EvidenceError] = {}
        simple, numbers = _parse_simple_numbers(values if decimal == "." else [])
        weights[simple] = np.where(self.missing.build_mask(numbers), np.nan, numbers)
        for index in np.delete(np.arange(len(values)), simple).tolist():
            try:
                if not self.missing.is_missing(values[index], (), decimal):
                    weights[index] = _parse_weight(values[index], decimal)
            except EvidenceError as error:
                errors[index] = error
        return weights[indices], self._locate_errors(errors, len(values), indices, None)

    def find_separators(self, values: Iterable[Any]) -> set[str]:
        """Return the decimal separators that `values` imply. Labels and missing values imply none."""
        excluded = {*self.states, *self.missing.texts}
        return find_decimal_separators(v for v in values if isinstance(v, str) and v not in excluded)

    def _resolve_separator(self, values: list[Any]) -> str | None:
        """Return the column's decimal separator; "." if no value depends on it; None if it is undecided."""
        texts = [value for value in values if isinstance(value, str)]
        if not has_ambiguous_number(text for text in texts if text not in self.states):
            return "."
        separators = self.get_separators() if self.get_separators else self.find_separators(texts)
        return next(iter(separators)) if len(separators) == 1 else None

    def _match_values(self, values: list[Any]) -> tuple[np.ndarray, dict[int, EvidenceError]]:
        """Return each value's code, with a final entry for nulls, and the errors by value index."""
        codes = np.full(len(values) + 1, UNOBSERVED)
        decimal = self._resolve_separator(values)
        is_pending = np.ones(len(values), dtype=bool)
        if self.cuts and decimal == ".":
            simple, numbers = _parse_simple_numbers(values)
            codes[simple], undecided = self._discretise_floats(numbers)
            is_pending[np.delete(simple, undecided)] = False
        errors: dict[int, EvidenceError] = {}
        for index in np.flatnonzero(is_pending).tolist():
            codes[index] = UNOBSERVED
            try:
                if not self.missing.is_missing(values[index], self.states, decimal):
                    codes[index] = match_state(
                        self.variable, self.states, values[index], self.cuts, decimal, self.bounds
                    )
            except EvidenceError as error:
                errors[index] = error.with_traceback(None)
        return codes, errors

    def _discretise_floats(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes of the floats `numbers`, and the indices of those that need `match_state`."""
        intervals = np.searchsorted(_round_cuts(self.cuts, numbers.dtype), numbers, side="right")
        codes = np.where(self.missing.build_mask(numbers), UNOBSERVED, intervals)
        # Large integers may have been rounded onto a cut or a missing value.
        inexact = [n for n in (*self.cuts, *map(float, self.missing.numbers)) if abs(n) >= _MAX_EXACT_INTEGER]
        with np.errstate(over="ignore"):
            undecided = np.array([*self._get_conflicting_numbers(), *inexact], numbers.dtype)
            minimum, maximum = np.array(self.bounds or (None, None), numbers.dtype)  # None becomes NaN.
        if not (len(undecided) or self.bounds):
            return codes, np.empty(0, np.intp)
        return codes, np.flatnonzero(
            np.isin(numbers, undecided) | (numbers <= minimum) | (numbers >= maximum)
        )

    def _get_conflicting_numbers(self) -> list[float]:
        """Return the numeric labels that the cuts assign to another state."""
        numbers = enumerate(parse_state_numbers(self.states)) if self.cuts else ()
        return [
            float(number)
            for index, number in numbers
            if number is not None and np.searchsorted(self.cuts, float(number), side="right") != index
        ]

    def _locate_errors(
        self, errors: dict[int, EvidenceError], value_count: int, indices: np.ndarray, rows: np.ndarray | None
    ) -> list[InvalidCells]:
        """Convert errors by value index to errors by row. `indices` has the value index of each of `rows`."""
        reasons_by_type: dict[type, np.ndarray] = defaultdict(lambda: np.full(value_count + 1, None))
        for index, error in errors.items():
            reasons_by_type[type(error)][index] = str(error)
        invalid = []
        for error_type, reasons in reasons_by_type.items():
            hits = np.flatnonzero(reasons.astype(bool)[indices])
            hit_rows = hits if rows is None else rows[hits]
            invalid.append(InvalidCells(self.name, hit_rows, reasons[indices[hits]], error_type))
        return invalid


def _parse_simple_numbers(values: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the texts that NumPy can convert at once, and their numbers."""
    indices = [
        i for i, value in enumerate(values) if isinstance(value, str) and _SIMPLE_NUMBER.fullmatch(value)
    ]
    return np.array(indices, np.intp), np.array([values[index] for index in indices], float)


def _parse_weight(value: Any, decimal: str | None) -> float:
    number = value if isinstance(value, bool | np.bool_) else parse_number(value, decimal)
    if number is None:
        raise EvidenceError(f"A weight must be a number, not {value!r}.")
    return float(number)


def _round_cuts(cuts: Sequence[float], dtype: np.dtype[Any]) -> np.ndarray:
    """Return for each cut the lowest `dtype` value that prints as at least the cut, as float32's 0.7 does."""
    if dtype == np.float64:
        return np.array(cuts)
    with np.errstate(over="ignore"):
        rounded = np.array(cuts, dtype)
        is_below = np.array([float(str(value)) for value in rounded]) < cuts
        return np.where(is_below, np.nextafter(rounded, dtype.type(np.inf)), rounded)
