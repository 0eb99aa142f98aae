"""A noisy-OR's link or leak, written as one probability."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from netpoly_runtime.errors import ModelError
from netpoly_runtime.parameters.rows import to_float_array
from netpoly_runtime.parameters.truth_labels import find_true_index


def is_single_number(value: Any) -> bool:
    return np.isscalar(value) or isinstance(value, Decimal) or getattr(value, "ndim", None) == 0


def expand_probability(
    probability: Any,
    subject: str,
    kind: str,
    function: str,
    states: Sequence[str],
    parent_states: Sequence[str] | None = None,
    is_output_reversed: bool | None = None,
) -> np.ndarray:
    """Return the link by which a true parent makes the gate true with `probability`.

    Without `parent_states`, return the leak. An array of probabilities adds its axes in front.
    subject: the link or leak, to start an error message.
    function, states: those of the gate.
    is_output_reversed: for a stored gate, whether it takes its first state as true.
    """
    subject = f"{subject} is a single number"
    if kind != "bayesian" or function not in ("or", "vote"):
        raise ModelError(
            f"{subject}, which only the gates 'or' and 'vote' of a 'bayesian' network take. Give its rows."
        )
    values = to_float_array(probability, subject)
    is_valid = (values >= 0) & (values <= 1)
    if isinstance(probability, str | bool | np.bool_) or not is_valid.all():
        invalid = values[~is_valid].tolist() or [probability]
        raise ModelError(f"{subject}, so it must be a probability from 0 to 1, not {invalid[0]!r}.")
    true_index = find_true_index(states)
    if true_index is None or is_output_reversed not in (None, true_index == 0):
        raise _build_ambiguity_error(subject, states)
    # In decimal arithmetic, 0.8 gives the same bits as the row [0.2, 0.8].
    complement = 1 - values if values.ndim else float(1 - Decimal(repr(float(values))))
    row = np.stack([complement, values] if true_index else [values, complement], axis=-1)
    if parent_states is None:
        return row
    if (parent_true_index := find_true_index(parent_states)) is None:
        raise _build_ambiguity_error(subject, parent_states)
    false_row = np.broadcast_to(np.eye(2)[1 - true_index], row.shape)
    return np.stack([false_row, row] if parent_true_index else [row, false_row], axis=-2)


def _build_ambiguity_error(subject: str, states: Sequence[str]) -> ModelError:
    return ModelError(
        f"{subject}, but it is ambiguous which of the states {list(states)!r:.80} means true. Give its rows."
    )
