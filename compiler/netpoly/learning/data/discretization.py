"""Cut points for numeric columns. A number equal to a cut point belongs to the higher interval."""

from collections.abc import Sequence
from itertools import pairwise
from math import log

import numpy as np

from netpoly.learning.data.weights import Weights, select_weights
from netpoly.network.definition import Variable

_MAX_SUPERVISED_CUTS = 7
"""Large datasets would justify ever more cut points, and the CPTs would become too large for parents."""

_MAX_CANDIDATE_CUTS = 4096
"""Bounds the time and memory of supervised discretisation, which grow with candidates × classes."""


def discretise_numbers(
    name: str, numbers: np.ndarray, bins: int, target_codes: np.ndarray | None, weights: Weights = None
) -> Variable:
    """Return a variable of intervals: supervised given `target_codes`, otherwise of equal frequency.

    `numbers` is NaN where missing. With fewer than two distinct finite numbers, the one cut point is 0.
    """
    is_finite = np.isfinite(numbers)
    finite_weights = select_weights(weights, is_finite)
    if target_codes is None:
        cut_points = compute_quantile_cuts(numbers[is_finite], bins, finite_weights)
    else:
        is_labelled = is_finite & (target_codes >= 0)
        cut_points = compute_mdl_cuts(
            numbers[is_labelled], target_codes[is_labelled], select_weights(weights, is_labelled)
        )
        cut_points = cut_points or compute_quantile_cuts(numbers[is_finite], 2, finite_weights)
    return build_interval_variable(name, cut_points or (0.0,))


def build_interval_variable(name: str, cut_points: Sequence[float]) -> Variable:
    bounds = [format_number(cut) for cut in cut_points]
    bounded_states = (f"{low} to under {high}" for low, high in pairwise(bounds))
    states = (f"under {bounds[0]}", *bounded_states, f"{bounds[-1]} or more")
    return Variable(name, states, cuts=tuple(cut_points))


def format_number(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")


def compute_quantile_cuts(numbers: np.ndarray, bins: int, weights: Weights = None) -> tuple[float, ...]:
    """Return cut points for `bins` intervals of nearly equal frequency; fewer if one value spans several."""
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) < 2:
        return ()
    if weights is not None:
        counts = np.bincount(values.searchsorted(numbers), weights)
    cumulative_counts, total = np.cumsum(counts)[:-1], counts.sum()
    indices = {int(abs(cumulative_counts - total * rank / bins).argmin()) for rank in range(1, bins)}
    return tuple(_round_cut_point(values[index], values[index + 1]) for index in sorted(indices))


def compute_mdl_cuts(
    numbers: np.ndarray, target_codes: np.ndarray, weights: Weights = None
) -> tuple[float, ...]:
    """Return the cut points that Fayyad and Irani's minimum description length criterion accepts."""
    values, ranks = np.unique(numbers, return_inverse=True)
    if len(values) < 2:
        return ()
    stride = -(-len(values) // _MAX_CANDIDATE_CUTS)
    counts = np.zeros((-(-len(values) // stride), target_codes.max() + 1))
    np.add.at(counts, (ranks // stride, target_codes), 1 if weights is None else weights)
    edges = [0, len(counts)]
    while len(edges) < _MAX_SUPERVISED_CUTS + 2:
        splits = [
            _find_best_split(counts, start, stop) for start, stop in pairwise(edges) if stop - start > 1
        ]
        gain, edge = max(splits, default=(0.0, 0))
        if gain <= 0:
            break
        edges = sorted([*edges, edge])
    return tuple(_round_cut_point(values[edge * stride - 1], values[edge * stride]) for edge in edges[1:-1])


def _find_best_split(counts: np.ndarray, start: int, stop: int) -> tuple[float, int]:
    """Return the net gain in nats of the best split of `counts[start:stop]`, and the first row after it.

    counts: values × classes.
    """
    cumulative_counts = np.cumsum(counts[start:stop], axis=0)
    total, left = cumulative_counts[-1], cumulative_counts[:-1]
    costs = _compute_code_length(left) + _compute_code_length(total - left)
    best = int(costs.argmin())
    subsets = np.stack([total, left[best], total - left[best]])
    class_counts = np.count_nonzero(subsets, axis=1)
    entropy_terms = class_counts * _compute_code_length(subsets) / subsets.sum(axis=1)
    penalty = log(max(total.sum() - 1, 1)) + log(3 ** int(class_counts[0]) - 2)
    penalty += entropy_terms[1] + entropy_terms[2] - entropy_terms[0]
    return float(_compute_code_length(total) - costs[best] - penalty), start + best + 1


def _compute_code_length(counts: np.ndarray) -> np.ndarray:
    """Return entropy × row count in nats, for class counts on the last axis."""
    total = counts.sum(axis=-1)
    return _compute_x_log_x(total) - _compute_x_log_x(counts).sum(axis=-1)


def _compute_x_log_x(values: np.ndarray) -> np.ndarray:
    return values * np.log(np.where(values > 0, values, 1))


def _round_cut_point(low: float, high: float) -> float:
    """Return a number with few significant digits in the interval (low, high]."""
    for digit_count in range(1, 17):
        for candidate in (low / 2 + high / 2, high):
            # NumPy compares a float32 with a Python float in single precision, as `score` does.
            if low < (cut_point := float(f"{candidate:.{digit_count}g}")) <= high:
                return cut_point
    return float(high)
