"""Row weights. A row of weight w counts as w rows; None means that every weight is 1."""

from collections.abc import Callable
from typing import Any

import numpy as np

from netpoly_runtime.dataframes.adapters import Frame, convert_to_floats, factorize_column, get_column
from netpoly_runtime.errors import EvidenceError, TableError
from netpoly_runtime.evidence.number_parsing import numbers_of
from netpoly_runtime.messages import choices

Weights = np.ndarray | None

_HASH_MULTIPLIER = 0x5851F42D4C957F2D

_MAX_TOTAL_WEIGHT = 2.0**53
"""Up to this total, sums of integer weights are exact."""


def extract_weights(
    frame: Frame, weights: Any, decimal: str | None, format_row: Callable[[int], str]
) -> tuple[Frame, np.ndarray]:
    """Return `frame` without the column that `weights` names, and the validated weights.

    weights: a column's name, or a number for each row.
    """
    if np.ndim(weights) == 0:
        keys = {str(key): key for key in frame.columns}
        if (key := keys.get(str(weights))) is None:
            raise TableError(f"The table has no column {weights!r} for weights. {choices(weights, [*keys])}")
        frame, values = frame.drop(key), _parse_column(frame, key, decimal)
    else:
        try:
            values = np.array(weights, float)
        except (TypeError, ValueError):
            raise TableError("weights must be the name of a column, or a number for each row.") from None
        if values.shape != (len(frame),):
            raise TableError(f"weights has the shape {values.shape}, but the table has {len(frame):,} rows.")
    if len(invalid_rows := np.flatnonzero(~((values >= 0) & (values < np.inf)))):
        raise TableError(
            f"{format_row(int(invalid_rows[0]))}: the weight must be a finite number of at least 0."
        )
    if not values.any():
        raise TableError("All weights are zero, so the table has no rows to learn from.")
    if values.sum() > _MAX_TOTAL_WEIGHT:
        raise TableError(f"The weights sum to {values.sum():.1e}, and the limit is {_MAX_TOTAL_WEIGHT:.1e}.")
    return frame, values


def select_weights(weights: Weights, rows: np.ndarray) -> Weights:
    """rows: indices or a mask."""
    return None if weights is None else weights[rows]


def are_frequencies(weights: np.ndarray) -> bool:
    """Return whether every weight is an integer, so that the rows stand for repeated rows."""
    return bool((weights == weights.round()).all())


def repeat_row_indices(weights: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(weights)), weights.astype(np.int64))


def merge_equal_rows(codes: np.ndarray, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """Return the first index of each distinct row of `codes` (variables × rows), and its total weight.

    The order is that of the rows' hashes. A collision can only leave equal rows unmerged.
    """
    hashes = np.zeros(codes.shape[1], np.int64)
    for column in codes:
        hashes += column
        hashes *= _HASH_MULTIPLIER
        hashes ^= hashes >> 29
    order = hashes.argsort(kind="stable")
    is_first = np.arange(len(order)) == 0
    for column in codes:
        sorted_column = column.take(order)
        is_first[1:] |= sorted_column[1:] != sorted_column[:-1]
    return order[is_first], np.bincount(is_first.cumsum() - 1, select_weights(weights, order)).astype(float)


def _parse_column(frame: Frame, key: Any, decimal: str | None) -> np.ndarray:
    column = get_column(frame, key)
    if column.dtype.is_numeric():
        return convert_to_floats(column).astype(float)
    cells, indices = factorize_column(column)
    try:
        return np.append(numbers_of(cells, f"In the column {key!r}, ", decimal=decimal), np.nan)[indices]
    except EvidenceError as error:
        raise TableError(str(error)) from None
