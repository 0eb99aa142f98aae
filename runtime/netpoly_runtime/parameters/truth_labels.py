"""State labels that spell true and false."""

from collections.abc import Sequence

_TRUE_LABELS = frozenset(
    {"true", "t", "yes", "y", "on", "1", "1.0", "present", "positive", "pos"}
    | {"vrai", "oui", "wahr", "ja", "verdadero", "sí", "si", "sì", "vero", "verdadeiro", "sim"}
)
_FALSE_LABELS = frozenset(
    {"false", "f", "no", "n", "off", "0", "0.0", "absent", "negative", "neg"}
    | {"faux", "non", "falsch", "nein", "nee", "falso", "não"}
)
_FAULT_LABELS = frozenset({"broken", "defective", "fail", "failed", "failure", "fault", "faulty"})
"""True in a fault tree, but false in a reliability block diagram."""


def is_true_first(states: Sequence[str]) -> bool:
    """Return whether `states` are a label for true and then one for false, in any letter case."""
    labels = [state.strip().casefold() for state in states]
    return len(labels) == 2 and labels[0] in _TRUE_LABELS and labels[1] in _FALSE_LABELS


def find_true_index(states: Sequence[str]) -> int | None:
    """Return the index of the state that a Boolean gate takes as true.

    Return None unless there are two states, or if a label contradicts the convention of false first.
    """
    if len(states) != 2:
        return None
    if is_true_first(states):
        return 0
    first, second = (state.strip().casefold() for state in states)
    return None if first in _TRUE_LABELS | _FAULT_LABELS or second in _FALSE_LABELS else 1
