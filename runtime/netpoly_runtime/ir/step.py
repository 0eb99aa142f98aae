"""The step programs of a dynamic network: their keys, their interface, and their inputs and outputs.

A step's polynomial is alpha ⊗ tables ⊗ indicators ⊗ beta, where alpha is over the interface of the step
before and beta over the step's own. Its derivative by beta is the next alpha, and by alpha the previous beta.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netpoly_runtime.ir.program import Program
from netpoly_runtime.ir.term_table import TermTable
from netpoly_runtime.schema import Schema
from netpoly_runtime.semiring import Semiring

MAX_INTERFACE_STATES = 2**17

STORED_STEP_PREFIX = "step."
"""In an array file, this and `StepKey.compute_hash` name a step program."""


class Task(StrEnum):
    """Stored modules rely on these strings."""

    FILTER = "filter"
    SMOOTH = "smooth"
    DECODE = "decode"
    """Max-marginals. Each backward step continues from one best state of the interface."""
    COUNT = "count"
    """The marginals of the families, with the tables as parameters."""


class StepKey(NamedTuple):
    task: Task
    targets: tuple[str, ...]
    inputs: tuple[str, ...]
    observed: tuple[str, ...] = ()
    """Inputs with a state in every step. They are no part of the interface."""
    is_initial: bool = True
    is_backward: bool = False

    def list_passes(self) -> list["StepKey"]:
        """Return the keys of the task's programs, in the order in which they run."""
        passes = [(True, False), (False, False), (False, True), (True, True)]
        return [
            self._replace(is_initial=is_initial, is_backward=is_backward)
            for is_initial, is_backward in passes[: 2 if self.task is Task.FILTER else 4]
        ]

    @property
    def indexes_tables(self) -> bool:
        """Whether `observed` index the tables. Parameters cannot be looked up, so COUNT uses indicators."""
        return self.task is not Task.COUNT

    def compute_hash(self) -> str:
        return hashlib.sha256(repr((self.task.value, *self[1:])).encode()).hexdigest()[:40]


@dataclass(frozen=True, eq=False)
class DynamicSchema:
    schema: Schema
    static: tuple[str, ...]
    lagged: tuple[str, ...]
    """The variables that have a child in the next step."""

    def list_interface(self, observed: Collection[str] = ()) -> list[str]:
        """Return the variables whose joint belief passes from one step to the next."""
        carried = {*self.static, *self.lagged}.difference(observed)
        return [name for name in self.schema.variables if name in carried]

    def count_interface_states(self, observed: Collection[str] = ()) -> int:
        return self.schema.count_joint_states(self.list_interface(observed))

    def get_marginal_lag(self, key: StepKey) -> int | None:
        """Return how many steps before its own a program's marginals are; None if it has none.

        If the interface has all the targets, a backward step smooths the step before, as alpha ⊗ the new
        beta. It then repeats no part of the forward pass, which smooths each sequence's last step.
        """
        if key.task is Task.SMOOTH and set(key.targets).issubset(self.list_interface(key.observed)):
            return (None if key.is_initial else 1) if key.is_backward else 0
        return 0 if key.is_backward or key.task is Task.FILTER else None

    def get_semiring(self, task: Task) -> Semiring:
        return self.schema.semiring.maximising if task is Task.DECODE else self.schema.semiring

    def get_previous_index(self, name: str) -> int:
        """A step's variables are the network's, and then a copy of each lagged one from the step before."""
        if name in self.lagged:
            return len(self.schema.variables) + self.lagged.index(name)
        return self.schema.variable_index[name]

    def list_observed_indices(self, key: StepKey) -> list[int]:
        previous = () if key.is_initial else map(self.get_previous_index, key.observed)
        return sorted({*map(self.schema.variable_index.__getitem__, key.observed), *previous})

    def build_step_schema(self, key: StepKey) -> Schema:
        """Return the schema of a step program, whose variables are named by their indices."""
        names = (*self.schema.variables, *self.lagged)
        states = {str(index): self.schema.states[name] for index, name in enumerate(names)}
        return Schema(self.schema.kind, states, observed=list(map(str, self.list_observed_indices(key))))


@dataclass(frozen=True, eq=False)
class Step:
    """A program whose parameters are alpha, beta and `tables`, and whose outputs are groups and a message."""

    dynamic: DynamicSchema
    key: StepKey
    program: Program
    schema: Schema
    interface_size: int
    tables: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def terms(self) -> TermTable:
        assert self.program.terms is not None
        return self.program.terms

    @cached_property
    def marginal_lag(self) -> int | None:
        return self.dynamic.get_marginal_lag(self.key)

    @property
    def alpha_size(self) -> int:
        return 0 if self.key.is_initial else self.interface_size

    @property
    def beta_size(self) -> int:
        return self.interface_size if self.key.is_backward else 0

    @property
    def message_size(self) -> int:
        return 0 if self.key.is_initial and self.key.is_backward else self.interface_size

    @property
    def group_sizes(self) -> tuple[int, ...]:
        sizes = self.program.signature.group_sizes
        return sizes[:-1] if self.message_size else sizes

    def build_inputs(self) -> np.ndarray:
        """Return the indicators and the parameters without evidence and without messages."""
        return np.append(np.ones(self.schema.indicator_count + self.alpha_size + self.beta_size), self.tables)

    def list_code_columns(self, names: Collection[str]) -> list["CodeColumn"]:
        """Return what the program reads from the codes of `names`."""
        dynamic, key, columns = self.dynamic, self.key, []
        for row, name in enumerate(names):
            state_count, is_index = (
                len(dynamic.schema.states[name]),
                key.indexes_tables and name in key.observed,
            )
            count = (
                0 if is_index and not (self.marginal_lag is not None and name in key.targets) else state_count
            )
            columns.append(CodeColumn(row, 0, dynamic.schema.variable_index[name], count))
            if name in key.observed and name in dynamic.lagged and not key.is_initial:
                columns.append(
                    CodeColumn(row, 1, dynamic.get_previous_index(name), 0 if is_index else state_count)
                )
        return columns


class CodeColumn(NamedTuple):
    row: int
    lag: int
    variable: int
    indicator_count: int
    """0 if only lookups read the variable."""


class SweepJob(NamedTuple):
    """The steps of all sequences are concatenated along the last axis of every array."""

    steps: tuple[Step, ...]
    """In the order of `StepKey.list_passes`."""
    names: tuple[str, ...]
    codes: np.ndarray
    """int32 (len(names), step_count); -1 where unobserved."""
    weight_indices: np.ndarray
    weights: np.ndarray
    """(len(weight_indices), step_count): factors of those indicators, whose variables are in `names`."""
    group_rows: tuple[np.ndarray, ...]
    """For each of `steps`, the first row in `values` of each output group; -1 to omit the group."""
    values: np.ndarray
    """Receives the conditioned groups. For the task COUNT it has no columns: a sweep returns their sums."""
    log_evidence: np.ndarray
    """Receives that of the steps so far for FILTER, else the sequence's; for COUNT, only at its last step."""
