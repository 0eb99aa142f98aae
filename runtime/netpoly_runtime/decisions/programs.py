"""`DecisionPrograms`: the two programs of a diagram, and the arithmetic on their outputs."""

from typing import Any

import numpy as np

from netpoly_runtime.decisions.structure import GAIN, LOSS, WEIGHT, Structure
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.ir.program import Program
from netpoly_runtime.schema import Schema
from netpoly_runtime.semiring import TIE_TOLERANCE
from netpoly_runtime.utils.segments import compute_starts


class DecisionPrograms:
    """Both programs take the same inputs; see `Structure`.

    degrees: the entries of a possibilistic network's tables, which conditioning changes.
    """

    def __init__(
        self, schema: Schema, structure: Structure, policy: Program, value: Program, degrees: np.ndarray
    ) -> None:
        self.schema, self.structure = schema, structure
        self.policy_engine, self.value_engine = ExactEngine(schema, policy), ExactEngine(schema, value)
        self.degree_start = policy.signature.parameter_count - len(degrees)
        self.parameters = np.append(np.ones(self.degree_start), degrees)
        """With policies of all ones, which allow every option."""
        self.policy_outputs = _slice_outputs(structure, policy)
        self.value_outputs = _slice_outputs(structure, value)
        self.term_count = len(policy.terms.left) if policy.terms else _count_sliced_terms(policy)
        self._offset = float(structure.criterion == "pessimistic")

    def compute_utility(self, parts: Any) -> Any:
        """Return the criterion's value. The pessimistic loss is the possibility of a low utility."""
        return self._offset + (parts[GAIN] - parts[LOSS]) / parts[WEIGHT]


def find_best_options(parts: np.ndarray, axis: int) -> np.ndarray:
    """Return which options equal the best within the rounding error of their gains and losses.

    axis: that of the options, in each of the `parts`.
    """
    values, errors = parts[GAIN] - parts[LOSS], TIE_TOLERANCE * np.maximum(parts[GAIN], parts[LOSS])
    return values + errors >= (values - errors).max(axis, keepdims=True)


def _slice_outputs(structure: Structure, program: Program) -> dict[str | None, slice]:
    starts = compute_starts(program.signature.group_sizes).tolist()
    return {name: slice(*starts[index : index + 2]) for name, index in structure.group_index.items()}


def _count_sliced_terms(program: Program) -> int:
    assert program.contractions is not None
    return int(program.contractions.expected_term_counts[0])
