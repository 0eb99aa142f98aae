"""`SequenceBatch`: the evidence of many sequences, and the interface of the engines that evaluate it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from netpoly_runtime.backends.protocol import BatchOutput
from netpoly_runtime.ir.step import DynamicSchema, Task


@dataclass(frozen=True, eq=False)
class SequenceBatch:
    """The steps of all sequences are concatenated along the last axis of every array."""

    starts: np.ndarray
    """Each sequence's first step, and last the number of steps. No sequence is empty."""
    names: tuple[str, ...]
    """The variables with evidence, in the network's order."""
    codes: np.ndarray
    """int32 (len(names), step_count); -1 where unobserved."""
    weights: Mapping[str, np.ndarray]
    """{one of `names`: (state_count, step_count)}."""

    @property
    def step_count(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def find_observed_variables(self, dynamic: DynamicSchema) -> tuple[str, ...]:
        """Return the variables with a state in every step. A static one must keep it through a sequence."""
        return tuple(
            name
            for name, codes in zip(self.names, self.codes, strict=True)
            if codes.min(initial=0) >= 0 and name not in self.weights
            if name not in dynamic.static or (codes[self.starts[:-1]].repeat(self.lengths) == codes).all()
        )


class SequenceEngine(Protocol):
    @property
    def dynamic(self) -> DynamicSchema: ...

    def compute_posteriors(
        self, task: Task, batch: SequenceBatch, targets: tuple[str, ...], thread_count: int
    ) -> BatchOutput:
        """Filter or smooth. Returns (target_state_count, step_count), and each step's log evidence."""

    def decode_states(self, batch: SequenceBatch, thread_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the MPE (variable_count, step_count), -1 if impossible, and each step's log value."""
