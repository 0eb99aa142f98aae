"""A gate's full table, computed from its definition. It is independent of the chains, to check them."""

from collections.abc import Mapping, Sequence
from functools import reduce
from math import prod

import numpy as np

from netpoly.network.gates.definition import (
    WEIGHTED_FUNCTIONS,
    Argument,
    Gate,
    get_thresholds,
    is_output_reversed,
    list_arguments,
)
from netpoly.network.gates.rationals import scale_to_integers
from netpoly_runtime.semiring import Semiring

MAX_EXPANDED_ENTRIES = 10_000_000

SMALL_GATE_THRESHOLD = 4096
"""A gate with at most this many entries costs no more as a table than as a chain."""


def count_expanded_entries(gate: Gate, parent_cardinalities: Mapping[str, int], state_count: int) -> int:
    """Return the size of the largest array that `expand_gate` allocates."""
    return state_count * prod(
        len(argument.levels) if argument.link is None else max(argument.link.shape)
        for argument in list_arguments(gate, parent_cardinalities)
    )


def expand_gate(
    gate: Gate, parent_cardinalities: Mapping[str, int], state_count: int, semiring: Semiring
) -> np.ndarray:
    """Return rows × states: the function's deterministic table, contracted with each link."""
    arguments = list_arguments(gate, parent_cardinalities)
    output_levels = np.arange(state_count)[:: -1 if is_output_reversed(gate) else 1]
    table = (_evaluate_function(gate, arguments, state_count)[:, None] == output_levels).astype(float)
    row_count = 1
    for argument in arguments:
        link, level_count = argument.link, len(argument.levels)
        if link is None:
            row_count *= level_count
            continue
        by_level = table.reshape(row_count, level_count, 1, -1)
        terms = (semiring.multiply(link[:, z, None], by_level[:, z]) for z in range(level_count))
        table = reduce(semiring.add, terms)
        row_count *= len(link)
    return table.reshape(row_count, state_count)


def _evaluate_function(gate: Gate, arguments: Sequence[Argument], state_count: int) -> np.ndarray:
    """Return the output level for every combination of the arguments' states, the last one fastest."""
    vectors = [argument.levels for argument in arguments]
    max_level = state_count - 1
    if gate.function in (*WEIGHTED_FUNCTIONS, "vote"):
        weights, thresholds = scale_to_integers(
            [argument.weight for argument in arguments],
            get_thresholds(gate, state_count),
            max(map(len, vectors)),
        )
        terms = [
            weight * levels.astype(weights.dtype) for weight, levels in zip(weights, vectors, strict=True)
        ]
        totals = _reduce_outer(np.add, terms)
        return sum((totals > threshold for threshold in thresholds), np.zeros(len(totals), int))
    match gate.function:
        case "min" | "and":
            return _reduce_outer(np.minimum, vectors)
        case "max" | "or":
            return _reduce_outer(np.maximum, vectors)
        case "xor":
            return _reduce_outer(np.add, vectors) % 2
        case "not" | "inv":
            return max_level - vectors[0]
    assert gate.function == "hybrid"
    # Doubled, since the middle level may be a half-integer.
    doubled = max_level + _reduce_outer(np.add, [2 * levels - max_level for levels in vectors])
    return np.clip(doubled // 2, 0, max_level)


def _reduce_outer(operation: np.ufunc, vectors: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(lambda left, right: operation.outer(left, right).ravel(), vectors)
