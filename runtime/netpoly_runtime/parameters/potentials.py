"""A Markov network's potentials: the keys that select them, and the validation of their entries."""

from collections.abc import Mapping, Sequence
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from netpoly_runtime.errors import ModelError
from netpoly_runtime.messages import join_truncated
from netpoly_runtime.parameters.rows import to_float_array

Scope = tuple[str, ...]


def index_potentials(scopes: Sequence[Scope], tables: Mapping[Any, Any]) -> dict[int, Any]:
    """Return `tables` by index into `scopes`. A key is an index, a scope, or the name in a unary scope."""
    indices_by_scope: dict[Scope, list[int]] = {}
    for index, scope in enumerate(scopes):
        indices_by_scope.setdefault(scope, []).append(index)
    indexed = {}
    for key, values in tables.items():
        if isinstance(key, Integral) and not isinstance(key, bool):
            indices = [int(key)] if int(key) in range(len(scopes)) else []
        else:
            indices = indices_by_scope.get(key if isinstance(key, tuple) else (key,), [])
        if not indices:
            raise ModelError(
                f"There is no potential {key!r:.80}. Give an index below {len(scopes)}, or a scope in its "
                f"declared order: {join_truncated(list(map(repr, indices_by_scope)))}."
            )
        if len(indices) > 1:
            raise ModelError(f"The potentials {indices} all have the scope {key!r}. Give an index instead.")
        if indices[0] in indexed:
            raise ModelError(f"Two keys select the potential over {list(scopes[indices[0]])}. Keep one.")
        indexed[indices[0]] = values
    return indexed


def validate_potential_table(values: Any, shape: tuple[int, ...], subject: str) -> np.ndarray:
    """Return a flat copy of `values`. `subject` starts the error message."""
    table = to_float_array(values, subject)
    require_table_shape(table, shape, subject)
    if not (np.isfinite(table) & (table >= 0)).all():
        raise ModelError(f"{subject} has an entry that is negative or not a finite number.")
    if not table.any():
        raise ModelError(f"{subject} is 0 everywhere, so nothing is possible.")
    return table.ravel()


def require_table_shape(table: np.ndarray, shape: tuple[int, ...], subject: str) -> None:
    """Raise ModelError unless `table` has `shape`, is rows × the last axis, or is flat."""
    if table.shape not in (shape, (prod(shape[:-1]), *shape[-1:]), (prod(shape),)):
        raise ModelError(f"{subject} has the shape {table.shape}, but needs {shape}.")
