"""Type inference: whether a column is categorical or numeric, and the states of a categorical one."""

import datetime
import re
from collections import defaultdict
from decimal import Decimal
from numbers import Real
from typing import Any
from unicodedata import normalize

import narwhals as nw
import numpy as np

from netpoly.learning.data.discretization import format_number
from netpoly.learning.data.identifiers import (
    MAX_LEVELS,
    has_identifier_name,
    is_row_counter,
)
from netpoly.learning.data.weights import Weights, are_frequencies, select_weights
from netpoly.learning.diagnostics import ColumnWarning, issue_warning
from netpoly.learning.options import MAX_CARDINALITY, LearningOptions
from netpoly_runtime.dataframes.adapters import convert_to_floats, factorize_column
from netpoly_runtime.dataframes.column_reader import MissingValues
from netpoly_runtime.errors import TableError, TooLarge
from netpoly_runtime.evidence.number_parsing import (
    DECIMAL_HINT,
    AmbiguousNumberError,
    detect_decimal_separator,
    fold_fullwidth,
    has_ambiguous_number,
    is_error,
    numbers_of,
    parse_candidates,
    parse_number,
    plain_text,
)
from netpoly_runtime.evidence.state_matching import fold_case, parse_measurement
from netpoly_runtime.messages import join_truncated

_LEADING_ZERO = re.compile(r"0\d+")
"""A leading zero marks a code, such as a postcode, rather than a number."""

_TRAILING_ZERO = re.compile(r"[.,]\d*[1-9]0+\s*$")
"""1.10 equals 1.1 as a number, but not as a version or a diagnosis code."""

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d.*)?")

_SCALAR_TYPES = str | Real | Decimal | np.bool_ | datetime.date | datetime.time | datetime.timedelta


class UnusableColumn(TableError):
    """A column yields no variable. The message completes a sentence that starts with the column's name."""


def infer_column_type(
    name: str, column: nw.Series[Any], decimal: str | None, options: LearningOptions, weights: Weights = None
) -> list[str] | np.ndarray:
    """Return the states of a categorical column, or the values of a numeric one, with NaN where missing."""
    return _TypeInference(name, column, decimal, options, weights).infer_type()


def get_declared_categories(column: nw.Series[Any]) -> list[Any] | None:
    """Return the categories that the column's dtype lists. Polars' Categorical has no list of its own."""
    native = column.to_native()
    if column.dtype == nw.Enum or (column.dtype == nw.Categorical and column.implementation.is_pandas_like()):
        categories = native.dtype.categories
        return list(categories.to_numpy() if getattr(categories.dtype, "kind", "") == "f" else categories)
    if column.implementation.is_pyarrow() and getattr(native.type, "ordered", False):
        dictionary = nw.get_native_namespace(column).chunked_array([native.combine_chunks().dictionary])
        return factorize_column(nw.from_native(dictionary, series_only=True))[0]
    return None


class _TypeInference:
    def __init__(
        self,
        name: str,
        column: nw.Series[Any],
        decimal: str | None,
        options: LearningOptions,
        weights: Weights,
    ) -> None:
        self._name, self._column, self._decimal = name, column, decimal
        self._missing = MissingValues(options.columns.missing)
        self._is_required = name in options.required_columns
        self._is_categorical = name in options.columns.categorical
        self._is_numeric = name in options.columns.numeric
        self._has_target = options.columns.target is not None
        self._value_count = len(column) - column.null_count()
        self._frequencies = weights if weights is not None and are_frequencies(weights) else None
        if self._frequencies is not None:
            self._value_count = self._count_rows(~column.is_null().to_numpy())

    def infer_type(self) -> list[str] | np.ndarray:
        column = self._column
        if not self._name:
            raise UnusableColumn("has no name")
        if not self._is_numeric and (categories := get_declared_categories(column)) is not None:
            return self._name_categories(self._remove_missing(categories))
        has_number_dtype = column.dtype.is_numeric()
        if has_number_dtype and not self._is_categorical:
            numbers = convert_to_floats(column)
            numbers = np.where(self._missing.build_mask(numbers), np.nan, numbers)
            if self._is_continuous(numbers):
                return numbers
        values = self._get_distinct_values()
        texts = [value for value in values if isinstance(value, str) and value not in self._missing.texts]
        if self._decimal is None and has_ambiguous_number(texts):
            self._decimal = detect_decimal_separator(texts)
        values = self._remove_missing(values)
        self._validate_values(values)
        distinct_numbers = self._parse_numbers(values)
        if distinct_numbers is None:
            return self._name_text_states(values)
        # Few values in many rows are levels whatever their frequencies, so the rows need no pass.
        has_few_levels = len(values) <= MAX_LEVELS < self._value_count - MAX_LEVELS
        has_few_levels &= not self._is_numeric and bool(np.isfinite(distinct_numbers).all())
        if not (has_number_dtype or has_few_levels or self._is_categorical):
            all_values, indices = factorize_column(column)
            number_by_text = dict(zip(map(str, values), distinct_numbers, strict=True))
            numbers = np.array([*(number_by_text.get(str(v), np.nan) for v in all_values), np.nan])[indices]
            if self._is_continuous(numbers):
                return numbers
        return self._name_number_states(values, distinct_numbers)

    def _count_rows(self, mask: np.ndarray) -> int:
        return int(mask.sum() if self._frequencies is None else self._frequencies[mask].sum())

    def _get_distinct_values(self) -> list[Any]:
        column = self._column
        if column.implementation.is_polars() and column.dtype in (nw.String, nw.Categorical):
            return column.unique().drop_nulls().to_list()
        return factorize_column(column)[0]

    def _remove_missing(self, values: list[Any]) -> list[Any]:
        values = [value for value in values if not self._missing.is_missing(value, (), self._decimal or ".")]
        if not values:
            raise UnusableColumn("is empty")
        return values

    def _validate_values(self, values: list[Any]) -> None:
        for value in values:
            if not isinstance(value, _SCALAR_TYPES):
                raise UnusableColumn(f"contains a {type(value).__name__}, which is neither text nor a number")
        if errors := sorted(repr(value) for value in values if isinstance(value, str) and is_error(value)):
            raise TableError(
                f"The column {self._name!r} contains {join_truncated(errors)}, from a formula that failed. "
                "Correct the cells, or list the value under missing (--missing)."
            )
        if not self._is_required and all(map(_is_temporal, values)):
            raise UnusableColumn("contains dates or times")

    def _is_continuous(self, numbers: np.ndarray) -> bool:
        """Return whether the numbers are to be discretised. Raises UnusableColumn for an identifier."""
        finite_numbers = numbers[np.isfinite(numbers)]
        values = np.unique(finite_numbers)
        is_integral = bool((values == values.round()).all())
        if is_integral and not self._is_required:
            self._reject_identifier(finite_numbers, values)
        if np.isinf(numbers).any() or (self._is_numeric and len(values) > 0):
            if len(values) < 2:
                raise TableError(
                    f"The column {self._name!r} has fewer than two distinct finite numbers, so it cannot be "
                    "discretised. Give it cuts (--cut), or list it under ignore (--ignore)."
                )
            return True
        is_mostly_unique = 2 < len(values) > self._count_rows(np.isfinite(numbers)) / 2
        return len(values) > MAX_LEVELS or (not is_integral and is_mostly_unique)

    def _reject_identifier(self, integers: np.ndarray, values: np.ndarray) -> None:
        is_counter = is_row_counter(self._name, integers, values)
        if is_counter or has_identifier_name(self._name, len(values), len(integers)):
            raise UnusableColumn("looks like an identifier")
        if is_counter is None and self._has_target:
            raise TableError(
                f"The column {self._name!r} contains unique integers, sorted or evenly spaced, so it may be "
                "a row number or a measurement. List it under ignore (--ignore) or under numeric (--numeric)."
            )

    def _parse_numbers(self, values: list[Any]) -> np.ndarray | None:
        """Return the number that each value denotes, or None if the column is text."""
        if not self._is_numeric:
            if any(isinstance(value, str) and _LEADING_ZERO.fullmatch(value) for value in values):
                return None
            if not any(parse_candidates(value) for value in values[:MAX_CARDINALITY]):
                return None
        numbers = numbers_of(values, decimal=self._decimal or ".")
        for index in np.flatnonzero(np.isnan(numbers)):
            numbers[index] = next(iter(parse_measurement(values[index], None)), np.nan)  # It may be "inf".
        words = sorted(repr(value) for value, number in zip(values, numbers, strict=True) if np.isnan(number))
        if not words:
            return numbers if self._has_unambiguous_numbers(values) else None
        is_mostly_numbers = len(values) - len(words) > max(MAX_LEVELS, 2 * len(words))
        if self._is_numeric or (is_mostly_numbers and not self._is_categorical):
            raise TableError(
                f"The column {self._name!r} contains numbers, but also {join_truncated(words)}. List the "
                "markers of missing values under missing (--missing), or the column under categorical "
                "(--categorical)."
            )
        return None

    def _has_unambiguous_numbers(self, values: list[Any]) -> bool:
        """An ambiguous number, such as 62.000, is text in a `categorical` column, and otherwise an error."""
        texts = sorted(value for value in values if isinstance(value, str)) if self._decimal is None else []
        for text in texts if has_ambiguous_number(texts) else ():
            try:
                parse_number(text, context=f"In the column {self._name!r}, ")
            except AmbiguousNumberError as error:
                if self._is_categorical:
                    return False
                raise TableError(f"{error} {DECIMAL_HINT}") from None
        return True

    def _name_number_states(self, values: list[Any], numbers: np.ndarray) -> list[str]:
        """Return the states in increasing order: one per number, or one per text if `categorical`."""
        self._validate_cardinality(len(values))
        pairs = sorted(zip(numbers.tolist(), values, strict=True), key=lambda pair: (pair[0], str(pair[1])))
        texts_by_state: dict[str, list[str]] = defaultdict(list)
        for number, value in pairs:
            state = (
                format_number(number)
                if not 2**53 <= abs(number) < np.inf
                else f"{parse_number(value, self._decimal):f}"
            )
            texts_by_state[state].append(plain_text(value) if isinstance(value, str) else state)
        for state, texts in texts_by_state.items():
            is_padded = [bool(_TRAILING_ZERO.search(text)) for text in texts]
            if self._is_categorical and (len(set(texts)) > 1 or any(is_padded)):
                return list(dict.fromkeys(text for texts in texts_by_state.values() for text in texts))
            if any(is_padded) and len(set(texts)) > 1 and not float(state).is_integer():
                raise TableError(
                    f"The column {self._name!r} contains {texts[0]!r} and {texts[-1]!r}, which may be one "
                    "number or two labels. List it under numeric (--numeric) or categorical (--categorical)."
                )
        return list(texts_by_state)

    def _name_categories(self, categories: list[Any]) -> list[str]:
        if not self._value_count and not self._is_required:
            raise UnusableColumn("is empty")
        states = [
            format_number(float(str(value))) if isinstance(value, float | np.floating) else str(value)
            for value in categories
        ]
        if not nw.is_ordered_categorical(self._column):
            self._reject_text_identifier(len(states))
        self._validate_cardinality(len(states))
        return states

    def _name_text_states(self, values: list[Any]) -> list[str]:
        states = list(dict.fromkeys(normalize("NFC", plain_text(str(value))) for value in values))
        self._reject_text_identifier(len(states))
        self._validate_cardinality(len(states))
        if not self._is_categorical:
            states = self._merge_case_variants(states)
            self._report_similar_states(states)
        return sorted(states)

    def _reject_text_identifier(self, state_count: int) -> None:
        is_mostly_unique = MAX_LEVELS < state_count > self._value_count / 2
        is_named = has_identifier_name(self._name, state_count, self._value_count)
        if (is_mostly_unique or is_named) and not self._is_required:
            raise UnusableColumn("looks like an identifier")

    def _validate_cardinality(self, state_count: int) -> None:
        if state_count > MAX_CARDINALITY:
            raise TooLarge(
                f"The column {self._name!r} has {state_count:,} distinct values, and a variable may have "
                f"{MAX_CARDINALITY:,} states. Group the values, or list the column under ignore (--ignore)."
            )

    def _merge_case_variants(self, states: list[str]) -> list[str]:
        """Keep the most frequent of red, Red and RED. Short or mixed-case codes (Aa, AaBb) stay distinct."""
        variants_by_word = defaultdict(list)
        for state in sorted(states):
            variants_by_word[fold_case(state)].append(state)
        if len(variants_by_word) == len(states):
            return states
        values, indices = factorize_column(self._column)
        counts = np.bincount(indices[indices >= 0], select_weights(self._frequencies, indices >= 0))
        frequencies = dict(zip(map(str, values), counts, strict=False))
        merged_states = []
        for word, variants in variants_by_word.items():
            usual_cases = {word, word.upper(), word.capitalize(), word.title()}
            cases = {" ".join(fold_fullwidth(variant).split()) for variant in variants}
            if len(cases) == 1 or (cases <= usual_cases and (len(word) > 2 or word == "no")):
                merged_states.append(max(variants, key=lambda variant: frequencies.get(variant, 0)))
            else:
                merged_states += variants
        return merged_states

    def _report_similar_states(self, states: list[str]) -> None:
        """Aa and AA may be a typing error or two genotypes. Keeping both loses no information."""
        state_by_key: dict[str, str] = {}
        for state in sorted(states):
            first_state = state_by_key.setdefault(fold_case(normalize("NFKC", state)).rstrip("."), state)
            if first_state != state:
                message = f"In the column {self._name!r}, {first_state!r} and {state!r} are different states."
                issue_warning(message, ColumnWarning)
                return


def _is_temporal(value: Any) -> bool:
    """CSV files and workbooks give as ISO 8601 text what Parquet gives as a date."""
    if isinstance(value, str):
        return bool(_ISO_DATE.fullmatch(value))
    return isinstance(value, datetime.date | datetime.time | datetime.timedelta)
