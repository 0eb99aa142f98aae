"""A gate's function, computed one argument at a time.

A transition is an integer array, (partial result) × (the next argument's state), of next partial results.
The first partial result is the first argument's state, and the last transition yields the output state.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from netpoly.network.gates.definition import (
    UNARY_FUNCTIONS,
    Argument,
    Gate,
    get_thresholds,
    is_output_reversed,
)
from netpoly.network.gates.rationals import scale_to_integers
from netpoly_runtime.errors import TooLarge

MAX_PARTIAL_SUMS = 1_000_000
"""The limit on distinct partial sums, over all transitions of one gate, whose output is still undecided."""

_FOLD_OPERATIONS: dict[str, np.ufunc] = {
    "min": np.minimum,
    "and": np.minimum,
    "max": np.maximum,
    "or": np.maximum,
    "xor": np.bitwise_xor,
}


def build_transitions(
    gate: Gate, name: str, arguments: Sequence[Argument], state_count: int
) -> tuple[Sequence[Argument], list[np.ndarray]]:
    """Return the arguments in evaluation order, and the transitions. For one argument it has one axis."""
    if gate.function in UNARY_FUNCTIONS or gate.function in _FOLD_OPERATIONS:
        return arguments, _build_fold_transitions(gate, arguments, state_count)
    thresholds = get_thresholds(gate, state_count)
    if gate.function == "hybrid":
        # It is an unweighted sum, minus the middle level for every argument but one.
        offset = Fraction((len(arguments) - 1) * (state_count - 1), 2)
        thresholds = [threshold + offset for threshold in thresholds]
    # With the widest ranges first, the thresholds decide the output soonest.
    arguments = sorted(arguments, key=lambda argument: -abs(argument.weight) * (len(argument.levels) - 1))
    vectors = [argument.levels for argument in arguments]
    weights, integer_thresholds = scale_to_integers(
        [argument.weight for argument in arguments], thresholds, max(map(len, vectors))
    )
    terms = [weight * levels.astype(weights.dtype) for weight, levels in zip(weights, vectors, strict=True)]
    transitions = _merge_equivalent_sums(_build_sum_transitions(name, terms, integer_thresholds))
    return arguments, _map_output_levels(gate, transitions)


def _map_output_levels(gate: Gate, transitions: list[np.ndarray]) -> list[np.ndarray]:
    """Return `transitions` with state indices, not levels, as the values of the last one."""
    return [*transitions[:-1], 1 - transitions[-1]] if is_output_reversed(gate) else transitions


def _build_fold_transitions(gate: Gate, arguments: Sequence[Argument], state_count: int) -> list[np.ndarray]:
    """Return transitions whose partial results are levels."""
    levels, transitions = arguments[0].levels, []
    for argument in arguments[1:]:
        transitions.append(_FOLD_OPERATIONS[gate.function].outer(levels, argument.levels))
        levels = np.arange(state_count)
    transitions = transitions or [state_count - 1 - levels if gate.function in UNARY_FUNCTIONS else levels]
    return _map_output_levels(gate, transitions)


def _build_sum_transitions(
    name: str, terms: Sequence[np.ndarray], thresholds: np.ndarray
) -> list[np.ndarray]:
    """Return transitions whose partial results index the distinct partial sums, ascending.

    terms: for each argument, weight × level for each of its states.
    """
    if len(terms) == 1:
        return [np.searchsorted(thresholds, terms[0])]
    sums, transitions, sum_count = terms[0], [], 0
    min_remainder, max_remainder = sum(map(min, terms[1:])), sum(map(max, terms[1:]))
    for term in terms[1:-1]:
        min_remainder, max_remainder = min_remainder - min(term), max_remainder - max(term)
        # `return_index` selects a stable sort, which merges these few sorted runs in linear time.
        candidates = np.add.outer(term, sums).ravel()
        sums, _, inverse = np.unique(candidates, return_index=True, return_inverse=True)
        min_outputs = np.searchsorted(thresholds, sums + min_remainder)
        max_outputs = np.searchsorted(thresholds, sums + max_remainder)
        # Sums that already determine the same output are adjacent, and the first represents them all.
        is_retained = np.r_[True, min_outputs[:-1] != max_outputs[1:]]
        transitions.append((np.cumsum(is_retained) - 1)[inverse].reshape(len(term), -1).T)
        sums = sums[is_retained]
        sum_count += len(sums)
        if sum_count > MAX_PARTIAL_SUMS:
            raise TooLarge(
                f"The gate of {name!r} has more than {MAX_PARTIAL_SUMS:,} distinct partial sums. "
                "Give its 'weights' fewer digits, or split it into several gates."
            )
    return [*transitions, np.searchsorted(thresholds, np.add.outer(sums, terms[-1]))]


def _merge_equivalent_sums(transitions: list[np.ndarray]) -> list[np.ndarray]:
    """Merge the partial sums with identical transition rows. The output is monotone, so they are adjacent."""
    for index in range(len(transitions) - 1, 0, -1):
        transition = transitions[index]
        is_retained = np.r_[True, (transition[:-1] != transition[1:]).any(axis=1)]
        transitions[index] = transition[is_retained]
        transitions[index - 1] = (np.cumsum(is_retained) - 1)[transitions[index - 1]]
    return transitions
