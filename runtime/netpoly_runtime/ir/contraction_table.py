"""`ContractionTable`: the equations over whole tensors, which the sliced form evaluates.

Tensors are numbered leaves first, then contractions. Slot 0 holds 1, and slot i + 1 holds input i.
Each tensor's axes are listed fastest first, and all tensors order their axes alike.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from netpoly_runtime.ir.records import Float64Array, Int32Array, Int64Array
from netpoly_runtime.utils.segments import multiply_segments

IN_LEFT, IN_RIGHT, IN_RESULT = 1, 2, 4
"""The bits of an operand mask: which tensors of a contraction have an axis."""

MAX_AXES = 64
"""Exceeds the number of axes with two or more states in any tensor or contraction."""


class Variables(NamedTuple):
    variable_count: int
    state_start: Int32Array
    slicing_slot: Int32Array
    """Per variable, the first slot of the input whose zeros exclude its states; 0 if there is none."""


class Leaves(NamedTuple):
    leaf_count: int
    axis_start: Int32Array
    axis_variable: Int32Array
    axis_stride: Int32Array
    size: Int32Array
    input_slot: Int32Array
    """Per leaf, its first slot; 0 for a constant leaf."""
    constant_start: Int32Array
    """Per leaf, its offset in `constants`; 0 for an input."""
    constants: Float64Array


class Contractions(NamedTuple):
    """Contraction i computes tensor `leaf_count + i`, the ⊕ of `left` ⊗ `right` over the summed axes."""

    contraction_count: int
    axis_start: Int32Array
    axis_variable: Int32Array
    axis_mask: Int32Array
    left: Int32Array
    right: Int32Array
    is_traced: Int32Array
    """Per contraction, 1 if a traceback selects the states of the variables that it eliminates."""
    alias: Int32Array
    """Per tensor, an earlier tensor that equals it, or itself."""
    hard_alias: Int32Array
    """The same, given that every indicator is 0 or 1."""


class Outputs(NamedTuple):
    output_count: int
    are_marginals: int
    """1 if each output is leaf ⊗ derivative, and 0 if it is the derivative alone."""
    polynomial: int
    """The tensor that holds the polynomial."""
    slot_count: int
    """The slots of the inputs and outputs. The tensors follow them."""
    tensor: Int32Array
    leaf: Int32Array
    output_slot: Int32Array
    """Consecutive slots: the entries of each output, and last the polynomial."""


class Constraints(NamedTuple):
    """The constant leaves that contain zeros, as bit sets for arc consistency."""

    constraint_count: int
    leaf: Int32Array
    word_count: Int32Array
    support_start: Int32Array
    support: Int64Array
    """Per constraint, axis and state: a bit for each nonzero entry, set if the entry has that state."""
    incidence_start: Int32Array
    incidence: Int32Array
    """Per variable, its constraints."""


@dataclass(frozen=True, eq=False)
class ContractionTable:
    variables: Variables
    leaves: Leaves
    contractions: Contractions
    outputs: Outputs
    constraints: Constraints

    @property
    def records(self) -> tuple[tuple, ...]:
        return self.variables, self.leaves, self.contractions, self.outputs, self.constraints

    @property
    def output_slot(self) -> np.ndarray:
        return self.outputs.output_slot

    @property
    def slot_count(self) -> int:
        return self.outputs.slot_count

    @property
    def tensor_count(self) -> int:
        return self.leaves.leaf_count + self.contractions.contraction_count

    @cached_property
    def cardinalities(self) -> np.ndarray:
        return np.diff(self.variables.state_start).astype(np.int64)

    @cached_property
    def entry_count(self) -> int:
        """The summed sizes of all tensors when no state is excluded."""
        return int(self.leaves.size.sum() + self._multiply_axes(in_result=True).sum())

    @cached_property
    def max_extent(self) -> int:
        """The maximum of any tensor's size and of the number of terms in one entry."""
        extents = self.leaves.size, self._multiply_axes(in_result=True), self._multiply_axes(in_result=False)
        return int(np.concatenate(extents).max())

    @cached_property
    def expected_term_counts(self) -> np.ndarray:
        """The mean term count after slicing, at 11 evenly spaced fractions of observed inputs from 0 to 1."""
        observed = np.linspace(0, 1, 11)[:, None] * (self.variables.slicing_slot > 0)
        return self.count_terms(observed + (1 - observed) * self.cardinalities).round()

    def count_terms(self, domain_sizes: np.ndarray) -> np.ndarray:
        """Return the number of terms, given the variables' domain sizes on the last axis."""
        sizes = np.asarray(domain_sizes, float)
        leaves, contractions = (
            multiply_segments(sizes[..., part.axis_variable], part.axis_start).sum(axis=-1)
            for part in (self.leaves, self.contractions)
        )
        return leaves + contractions

    def find_domains(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Return each variable's states that no zero in `inputs` excludes."""
        pairs = zip(self.variables.slicing_slot.tolist(), self.cardinalities.tolist(), strict=True)
        return [inputs[slot - 1 :][:size].nonzero()[0] if slot else np.arange(size) for slot, size in pairs]

    def count_domain_sizes(self, inputs: np.ndarray) -> np.ndarray:
        """Return the lengths of `find_domains(inputs)`."""
        slots, nonzero_before = self.variables.slicing_slot, np.append(0, np.cumsum(inputs > 0))
        starts = np.maximum(slots - 1, 0)
        stops = np.minimum(starts + self.cardinalities, len(inputs))
        return np.where(slots, nonzero_before[stops] - nonzero_before[starts], self.cardinalities)

    def _multiply_axes(self, *, in_result: bool) -> np.ndarray:
        contractions = self.contractions
        is_selected = (contractions.axis_mask & IN_RESULT > 0) == in_result
        sizes = np.where(is_selected, self.cardinalities[contractions.axis_variable], 1)
        return multiply_segments(sizes, contractions.axis_start)


def list_axes(starts: np.ndarray, variables: np.ndarray, details: np.ndarray) -> list[list[tuple[int, int]]]:
    """Return each tensor's pairs of a variable and its stride or mask, slowest axis first."""
    pairs, bounds = list(zip(variables.tolist(), details.tolist(), strict=True)), starts.tolist()
    return [pairs[start:stop][::-1] for start, stop in pairwise(bounds)]
