"""Columns as NumPy arrays to group and sort by."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from numbers import Number
from typing import Any

import narwhals as nw
import numpy as np

from netpoly_runtime.dataframes.adapters import factorize_column
from netpoly_runtime.errors import EvidenceError, TableError
from netpoly_runtime.evidence.number_parsing import DECIMAL_HINT, detect_decimal_separator, parse_number
from netpoly_runtime.utils.segments import compute_run_lengths

Column = nw.Series[Any]

_NUMBERED_LABEL = re.compile(r"(\D*?)((?<=\s)-\d+|\d+)(\D*)")
"""A hyphen is a sign only after white space: `day -2`, but `visit-2`."""

_YEAR_AND_MONTH = re.compile(r"\d{4}-\d\d")


def encode_identifiers(column: Column) -> np.ndarray:
    """Return integers that are equal where the cells of `column` are. It has no nulls."""
    if _is_native_integer(column):
        return column.to_numpy()
    if column.dtype == nw.Object:  # `factorize_column` tells 1 from 1.0, which are one identifier.
        values, indices = factorize_column(column)
        first_indices: dict[Any, int] = {}
        keys = (value if isinstance(value, Number) else (index,) for index, value in enumerate(values))
        return np.array([first_indices.setdefault(key, index) for index, key in enumerate(keys)])[indices]
    if column.dtype != nw.String or len(column) < 2:
        return factorize_column(column)[1]
    # Comparing neighbours is faster than hashing, and the rows of a sequence are usually adjacent.
    starts = np.append(0, 1 + np.flatnonzero((column[1:] != column[:-1]).to_numpy()))
    labels = column[starts]
    numbers = np.arange(len(starts)) if labels.n_unique() == len(labels) else factorize_column(labels)[1]
    return numbers.repeat(compute_run_lengths(starts, len(column)))


def encode_order(column: Column, name: Any, decimal: str | None) -> np.ndarray:
    """Return an array that sorts as the cells of `column` do. Text is sorted by the value that it denotes."""
    if _is_native_order(column):
        return column.to_numpy()
    if column.dtype.is_temporal() and column.dtype != nw.Time:
        is_duration = column.dtype == nw.Duration
        return column.to_numpy() if is_duration else column.dt.timestamp(_get_time_unit(column)).to_numpy()
    values, indices = factorize_column(column)
    keys = _parse_sort_keys(column, values, name, decimal)
    try:
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    except TypeError as error:
        raise TableError(f"The column {name!r} cannot be sorted: {error}.") from None
    return np.array([ranks[key] for key in keys], np.int64)[indices]


def encode_step_numbers(
    column: Column, name: Any, decimal: str | None, format_row: Callable[[int], str]
) -> np.ndarray:
    if _is_native_order(column):
        numbers = column.to_numpy()
    else:
        values, indices = factorize_column(column)
        parsed = _parse_numbers(values, name, decimal)
        numbers = np.array([np.nan if number is None else number for number in parsed], float)[indices]
    if len(
        invalid := np.flatnonzero(~((numbers >= 0) & (numbers < 2.0**53) & (np.floor(numbers) == numbers)))
    ):
        row = int(invalid[0])
        cell = column[row : row + 1].to_list()[0]
        raise TableError(
            f"{format_row(row)}, column {name!r}: a step number is an integer of at least 0, not "
            f"{cell!r}. To sort by this column instead, pass it as order (--order)."
        )
    return numbers.astype(np.int64, copy=False)


def _is_native_order(column: Column) -> bool:
    return _is_native_integer(column) or column.dtype.is_float()


def _is_native_integer(column: Column) -> bool:
    """NumPy has no 128-bit integers."""
    return column.dtype.is_integer() and column.dtype not in (nw.Int128, nw.UInt128)


def _parse_date(text: str) -> datetime:
    return datetime.fromisoformat(f"{text}-01" if _YEAR_AND_MONTH.fullmatch(text) else text)


def _parse_time(text: str) -> time:
    """`time.fromisoformat` alone reads a range such as 10-12 as a time with a UTC offset."""
    if ":" not in text[:4]:
        raise ValueError(f"{text!r} does not start with hours and minutes.")
    return time.fromisoformat(text)


def _get_time_unit(column: Column) -> Any:
    return "ns" if getattr(column.dtype, "time_unit", None) == "ns" else "us"


def _parse_numbers(values: list[Any], name: Any, decimal: str | None) -> list[Decimal | None]:
    decimal = decimal or detect_decimal_separator(value for value in values if isinstance(value, str))
    try:
        return [parse_number(value, decimal, f"In the column {name!r}, ") for value in values]
    except EvidenceError as error:
        raise TableError(f"{error} {DECIMAL_HINT}") from None


def _parse_sort_keys(column: Column, values: list[Any], name: Any, decimal: str | None) -> list[Any]:
    if isinstance(column.dtype, nw.Enum):  # Also an ordered categorical of pandas.
        ranks = {str(label): rank for rank, label in enumerate(column.dtype.categories)}
        return [ranks[str(value)] for value in values]
    if not any(isinstance(value, str) for value in values):
        return values
    if None not in (numbers := _parse_numbers(values, name, decimal)):
        return numbers
    texts = [str(value).strip() for value in values]
    for parse in (_parse_date, _parse_time):
        with suppress(ValueError):
            return list(map(parse, texts))
    matches = [match for match in map(_NUMBERED_LABEL.fullmatch, texts) if match]
    if len(matches) == len(texts) and len({match.group(1, 3) for match in matches}) == 1:
        return [int(match[2]) for match in matches]
    raise TableError(
        f"The column {name!r} has text such as {min(texts)!r}, whose order is not known. Use numbers, ISO "
        "dates or times such as 2024-01-31, numbered labels such as 'visit 2', or an ordered categorical."
    )
