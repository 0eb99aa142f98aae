"""Variable elimination on pairs of a weight and a utility (Jensen, Jensen and Dittmer, 1994), in NumPy.

Where the compiled programs keep gains and losses apart and never divide, this keeps logarithms of
probabilities and conditional expected utilities, and maximises inside the elimination.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from netpoly_runtime.decisions.structure import Criterion
from netpoly_runtime.errors import TooLarge

MAX_VALUATION_ENTRIES = 2**26

Pair = tuple[np.ndarray, np.ndarray]


class Valuation(NamedTuple):
    scope: tuple[int, ...]
    pair: Pair
    """The weight and the value, with an axis for each variable in `scope`."""


class ExpectedUtility:
    """A pair is a log probability and a conditional expected utility."""

    def encode_weights(self, table: np.ndarray) -> Pair:
        return np.log(table), np.zeros_like(table)

    def encode_utility(self, table: np.ndarray) -> Pair:
        return np.zeros_like(table), table

    def decode(self, weight: float, value: float) -> float:
        return value if weight > -np.inf else np.nan

    def combine(self, a: Pair, b: Pair) -> Pair:
        return a[0] + b[0], a[1] + b[1]

    def marginalise(self, pair: Pair, axis: int) -> Pair:
        shift = np.nan_to_num(pair[0].max(axis, keepdims=True), neginf=0)
        weights = np.exp(pair[0] - shift)
        total = weights.sum(axis)
        return np.log(total) + shift.squeeze(axis), (weights * pair[1]).sum(axis) / np.where(total, total, 1)

    def optimise(self, pair: Pair, axis: int) -> Pair:
        return pair[0].max(axis), pair[1].max(axis)


class OptimisticUtility(ExpectedUtility):
    """A pair is a possibility, and the maximum of min(π, u)."""

    def encode_weights(self, table: np.ndarray) -> Pair:
        return table, table

    def encode_utility(self, table: np.ndarray) -> Pair:
        return np.ones_like(table), table

    def decode(self, weight: float, value: float) -> float:
        return value if weight else np.nan

    def combine(self, a: Pair, b: Pair) -> Pair:
        return np.minimum(a[0], b[0]), np.minimum(a[1], b[1])

    def marginalise(self, pair: Pair, axis: int) -> Pair:
        return pair[0].max(axis), pair[1].max(axis)


class PessimisticUtility(OptimisticUtility):
    """A pair is a possibility, and the minimum of max(1 − π, u)."""

    def encode_weights(self, table: np.ndarray) -> Pair:
        return table, np.ones_like(table)

    def combine(self, a: Pair, b: Pair) -> Pair:
        return np.minimum(a[0], b[0]), np.minimum(np.maximum(a[1], 1 - b[0]), np.maximum(1 - a[0], b[1]))

    def marginalise(self, pair: Pair, axis: int) -> Pair:
        return pair[0].max(axis), pair[1].min(axis)


ALGEBRAS: dict[Criterion, ExpectedUtility] = {
    "expected": ExpectedUtility(),
    "optimistic": OptimisticUtility(),
    "pessimistic": PessimisticUtility(),
}


def eliminate_variables(
    algebra: ExpectedUtility,
    valuations: Iterable[Valuation],
    cardinalities: Sequence[int],
    decisions: Sequence[tuple[int, Collection[int]]],
) -> tuple[float, float]:
    """Return the weight and the value of the best policies.

    decisions: in order, each with all that it knows, which includes what the earlier ones know.
    """
    pending = list(valuations)

    def find_scope(variable: int) -> tuple[int, ...]:
        return tuple(sorted({variable}.union(*(item.scope for item in pending if variable in item.scope))))

    def count_entries(variable: int) -> int:
        return prod(cardinalities[each] for each in find_scope(variable))

    def eliminate(variable: int, *, is_decision: bool) -> None:
        if (size := count_entries(variable)) > MAX_VALUATION_ENTRIES:
            raise TooLarge(
                f"The interpreter would need a table of {size:.1e} entries for this diagram, and its limit "
                f"is {MAX_VALUATION_ENTRIES:.1e}."
            )
        scope = find_scope(variable)
        if pairs := [_align_axes(item, scope) for item in pending if variable in item.scope]:
            pair = (algebra.optimise if is_decision else algebra.marginalise)(
                reduce(algebra.combine, pairs), scope.index(variable)
            )
            pending[:] = [item for item in pending if variable not in item.scope]
            pending.append(Valuation(tuple(each for each in scope if each != variable), pair))

    def marginalise_others(retained: Collection[int]) -> None:
        while others := {variable for item in pending for variable in item.scope}.difference(retained):
            eliminate(min(sorted(others), key=count_entries), is_decision=False)

    for decision, known in reversed(decisions):
        marginalise_others({decision, *known})
        eliminate(decision, is_decision=True)
    marginalise_others(())
    weight, value = reduce(
        algebra.combine, (item.pair for item in pending), algebra.encode_weights(np.ones(()))
    )
    return float(weight), float(value)


def _align_axes(valuation: Valuation, scope: tuple[int, ...]) -> Pair:
    """`scope` is ascending, and contains the valuation's."""
    order = np.argsort(valuation.scope)
    new_axes = tuple(axis for axis, variable in enumerate(scope) if variable not in valuation.scope)
    weight, value = (np.expand_dims(np.transpose(table, order), new_axes) for table in valuation.pair)
    return weight, value
