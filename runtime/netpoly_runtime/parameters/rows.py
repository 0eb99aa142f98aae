"""Conditional tables: validation of their rows, and row index <-> parent states."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netpoly_runtime.errors import ModelError
from netpoly_runtime.semiring import is_possibilistic

MAX_ROUNDING_ERROR = 0.01
"""No row of probabilities may miss the sum 1 by more, however few digits it has."""

SINGLE_PRECISION_ERROR = 1e-6
"""A row that misses 1 by less is normalised whatever its digits: many tools compute in float32."""

NORMALISED_TOLERANCE = 1e-12
"""A row that misses 1 by less is not normalised, so that saving and loading changes no bit."""

_MAX_LISTED_ENTRIES = 48
"""Up to this size, a loop in Python is faster than the calls of NumPy."""

ParentStates = Mapping[str, Sequence[str]]
"""Each parent's states, in the parents' order."""


def decode_row_index(parents: ParentStates, row_index: int) -> dict[str, str]:
    """Return each parent's state in row `row_index` of a table. The last parent changes fastest."""
    assignment = {}
    for parent in reversed(list(parents)):
        row_index, state_index = divmod(row_index, len(parents[parent]))
        assignment[parent] = parents[parent][state_index]
    return dict(reversed(assignment.items()))


def format_parent_states(parents: ParentStates, row_index: int) -> str:
    """Return the parents' states in row `row_index`, as in "A=a0, B=b1"."""
    return ", ".join(f"{parent}={state}" for parent, state in decode_row_index(parents, row_index).items())


def to_float_array(values: ArrayLike, subject: str) -> np.ndarray:
    """Return a float64 copy of `values`. `subject` starts the error message."""
    try:
        return np.array(values, dtype=np.float64, order="C") + 0.0  # Adding 0 turns -0.0 into 0.0.
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"{subject} is not a rectangular array of numbers.") from error


def align_labels(values: Any, parents: ParentStates, states: Sequence[str]) -> Any:
    """Return a pandas or Polars table of `values` in the order of the states that label its axes, if any do.

    `value_counts` and `crosstab` sort their labels, so positions would silently permute the entries.
    """
    if not hasattr(values, "to_numpy"):
        return values
    array, columns = values.to_numpy(), [(state,) for state in states]
    axes: list[tuple[Any, Sequence[tuple[str, ...]]]] = [(getattr(values, "index", None), columns)]
    if array.ndim == 2:
        rows = list(product(*parents.values())) if len(array) == prod(map(len, parents.values())) else []
        axes = [(getattr(values, "index", None), rows), (getattr(values, "columns", None), columns)]
    for axis, (labels, expected) in enumerate(axes):
        if labels is not None and not hasattr(labels, "step"):  # A RangeIndex has only positions.
            keys = (tuple(map(str, label if isinstance(label, tuple) else [label])) for label in labels)
            indices = {key: index for index, key in enumerate(keys)}
            if len(labels) == len(expected) and indices.keys() == set(expected):
                array = array.take([indices[key] for key in expected], axis)
    return array


def validate_rows(
    values: ArrayLike, shape: tuple[int, ...], kind: str, subject: str, describe_row: Callable[[int], str]
) -> np.ndarray:
    """Return `values` as a read-only array of normalised rows × states.

    `values` may have `shape` (the parents, then the states), be rows × states, or be flat.
    """
    table = to_float_array(values, subject)
    row_count, state_count = prod(shape[:-1]), shape[-1]
    if table.shape not in (shape, (row_count, state_count), (row_count * state_count,)):
        actual = f"has {' × '.join(map(str, table.shape))} entries" if table.ndim else "is a single number"
        expected = f"{row_count} rows of {{}}" if row_count > 1 else "a list of {}, one for each state"
        raise ModelError(f"{subject} {actual}, but needs {expected.format(state_count)}.")
    rows = table.reshape(row_count, state_count)
    if not is_possibilistic(kind) and are_normalised(rows):
        return freeze_array(rows)

    def reject_rows(is_invalid: Any, describe_cause: Callable[[np.ndarray], str]) -> None:
        if is_invalid.any():
            index = int(is_invalid.argmax())
            entries = ", ".join(f"{entry:.12g}" for entry in rows[index, :20])
            raise ModelError(f"{describe_row(index)} {describe_cause(rows[index])}. Found: {entries}.")

    reject_rows(~np.isfinite(rows).all(axis=1), lambda _: "has an entry that is not a finite number")
    reject_rows((rows < 0).any(axis=1), lambda _: "has a negative entry")
    if is_possibilistic(kind):
        reject_rows(rows.max(axis=1) != 1, lambda row: f"has the maximum {float(row.max())}, not 1")
        return freeze_array(rows)
    reject_rows((rows > 1 + MAX_ROUNDING_ERROR).any(axis=1), lambda _: "has an entry above 1")
    totals = rows.sum(axis=1)
    reject_rows(
        abs(totals - 1) > MAX_ROUNDING_ERROR + NORMALISED_TOLERANCE,
        lambda row: f"sums to {row.sum():.12g}, not 1",
    )
    reject_rows(
        _find_unexplained_sums(values, totals - 1),
        lambda row: (
            f"sums to {row.sum():.12g}, not 1, and rounding to its digits cannot explain the difference. "
            "Correct the entries so that they sum to 1"
        ),
    )
    rows /= np.where(abs(totals - 1) > NORMALISED_TOLERANCE, totals, 1.0)[:, None]
    return freeze_array(rows)


def are_normalised(rows: np.ndarray) -> bool:
    """A quick, sufficient test. It halves the tolerance, because it may add in another order."""
    tolerance = NORMALISED_TOLERANCE / 2
    if rows.size <= _MAX_LISTED_ENTRIES:
        return all(abs(sum(row) - 1) <= tolerance and min(row) >= 0 for row in rows.tolist())
    with np.errstate(all="ignore"):
        return rows.min() >= 0 and abs(rows @ np.ones(rows.shape[1]) - 1).max() <= tolerance


def _find_unexplained_sums(values: ArrayLike, errors: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose sum - 1, in `errors`, is more than rounding `values` can cause."""
    mask = abs(errors) > SINGLE_PRECISION_ERROR
    if mask.any():
        # The original objects, since a float from a model file prints the digits that were written.
        entries = np.asarray(values, None if isinstance(values, np.ndarray) else object)
        entries = entries.reshape(len(errors), -1)[mask]
        texts = (
            str(entry if isinstance(entry, float | np.floating) else float(entry)) for entry in entries.flat
        )
        units = np.fromiter(map(_get_rounding_unit, texts), float).reshape(entries.shape)
        finest = units.min(axis=1, keepdims=True)
        rounding = np.where(np.isinf(units), finest, units).sum(axis=1) / 2
        truncation = np.where(errors[mask] < 0, finest[:, 0] * len(units.T), 0)
        mask[mask] = abs(errors[mask]) > np.maximum(rounding, truncation) + NORMALISED_TOLERANCE
    return mask


@lru_cache(maxsize=2**14)
def _get_rounding_unit(text: str) -> float:
    """Return the value of the last digit of the number `text`; infinity for 0, which shows no precision."""
    number = Decimal(text)
    if len(number.as_tuple().digits) > 7:  # 0.33 that has passed through float32 is 0.33000001311.
        number = Decimal(f"{float(number):.7g}")
    if number == 0:
        return np.inf
    unit = 10.0 ** int(number.as_tuple().exponent)
    return min(unit, 0.01) if number == 1 else unit


def freeze_array(array: np.ndarray) -> np.ndarray:
    """Return a read-only copy that cannot be made writable again."""
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)
