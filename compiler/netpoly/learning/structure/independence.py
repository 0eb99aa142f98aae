"""The G² test of conditional independence."""

from collections.abc import Sequence
from math import erfc, exp, lgamma, log, sqrt

import numpy as np

from netpoly.learning.data.counting import CountingData, build_counting_data, count_members
from netpoly.learning.data.weights import Weights, merge_equal_rows
from netpoly.learning.options import MAX_CPT_SIZE
from netpoly_runtime.backends.cpu.jit import jit_kernel


class IndependenceTester:
    """codes: variables × rows, -1 where missing. A test uses the rows that have all of its variables."""

    def __init__(self, codes: np.ndarray, cardinalities: Sequence[int], weights: Weights) -> None:
        rows, weights = merge_equal_rows(codes, weights)
        codes, self._state_counts = codes.take(rows, axis=1), np.array(cardinalities, np.int64)
        has_missing = codes.min(axis=1) < 0
        if has_missing.any():  # A missing value is counted as one more state, which the tests skip.
            codes = np.where(codes < 0, self._state_counts[:, None].astype(np.int16), codes)
        self._data = build_counting_data(codes, (self._state_counts + has_missing).tolist(), weights)

    def find_separator(
        self, first: int, second: int, candidates: Sequence[int], size: int, significance_level: float = 1.0
    ) -> tuple[float, list[int]]:
        """Test the pair given each subset of `candidates` of that `size`, until a p-value exceeds the level.

        Returns the highest p-value and its subset; -1 if no subset could be tested.
        """
        members = np.array((*candidates, first, second), np.int64)
        p_value, subset = _find_separator(self._data, self._state_counts, members, size, significance_level)
        return p_value, subset.tolist()[:size]


@jit_kernel
def _find_separator(
    data: CountingData, state_counts: np.ndarray, variables: np.ndarray, size: int, significance_level: float
) -> tuple[float, np.ndarray]:
    """variables: the candidates, then the pair."""
    candidate_count = len(variables) - 2
    indices, members = np.arange(size), variables[max(0, candidate_count - size) :].copy()
    best_p_value, best_members = -1.0, members.copy()
    while size <= candidate_count and best_p_value <= significance_level:
        for axis in range(size):
            members[axis] = variables[indices[axis]]
        p_value = _test_independence(data, state_counts, members)
        if p_value > best_p_value:
            best_p_value, best_members = p_value, members.copy()
        axis = size - 1  # Advance `indices` to the next combination in lexicographic order.
        while axis >= 0 and indices[axis] == candidate_count - size + axis:
            axis -= 1
        if axis < 0:
            break
        indices[axis] += 1
        for later_axis in range(axis + 1, size):
            indices[later_axis] = indices[later_axis - 1] + 1
    return best_p_value, best_members


@jit_kernel
def _test_independence(data: CountingData, state_counts: np.ndarray, members: np.ndarray) -> float:
    """Return the p-value of the last two `members` given the others; -1 if their table is too large.

    Only the states that occur in a stratum add degrees of freedom.
    """
    cardinalities, entry_count = data.cardinalities, 1.0
    for member in members:
        entry_count *= cardinalities[member]
    if entry_count > MAX_CPT_SIZE:
        return -1.0
    first, second = members[-2], members[-1]
    tables = count_members(data, members).reshape(-1, cardinalities[first], cardinalities[second])
    row_totals, column_totals = np.empty(state_counts[first]), np.empty(state_counts[second])
    statistic, degrees_of_freedom = 0.0, 0
    for stratum in range(len(tables)):
        quotient, is_observed = stratum, True
        for axis in range(len(members) - 3, -1, -1):
            is_observed &= quotient % cardinalities[members[axis]] < state_counts[members[axis]]
            quotient //= cardinalities[members[axis]]
        if not is_observed:
            continue
        row_totals[:], column_totals[:], total = 0.0, 0.0, 0.0
        row_count = column_count = 0
        for row in range(len(row_totals)):
            for column in range(len(column_totals)):
                count = tables[stratum, row, column]
                if count > 0:
                    row_count += row_totals[row] == 0
                    column_count += column_totals[column] == 0
                    row_totals[row] += count
                    column_totals[column] += count
                    total += count
        if row_count > 1 and column_count > 1:
            degrees_of_freedom += (row_count - 1) * (column_count - 1)
            for row in range(len(row_totals)):
                for column in range(len(column_totals)):
                    count = tables[stratum, row, column]
                    if count > 0:
                        statistic += 2 * count * log(count / row_totals[row] * total / column_totals[column])
    return compute_chi_square_tail(statistic, degrees_of_freedom)


@jit_kernel
def compute_chi_square_tail(statistic: float, degrees_of_freedom: int) -> float:
    """Return P(χ² ≥ statistic), by the finite series of the incomplete gamma function at half-integers."""
    if statistic <= 0 or degrees_of_freedom == 0:
        return 1.0
    half, is_odd = statistic / 2, degrees_of_freedom % 2
    tail, log_half = erfc(sqrt(half)) if is_odd else 0.0, log(half)
    for index in range(degrees_of_freedom // 2):
        power = index + is_odd / 2
        tail += exp(power * log_half - half - lgamma(power + 1))
    return min(tail, 1.0)
