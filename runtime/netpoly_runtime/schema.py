"""`Schema`: a model's names, and each variable's slice of the indicator and output vectors."""

import copy
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import accumulate

import numpy as np

from netpoly_runtime.errors import EvidenceError
from netpoly_runtime.messages import choices
from netpoly_runtime.semiring import SEMIRING_OF_KIND, is_possibilistic
from netpoly_runtime.utils.arguments import as_tuple

Names = str | Iterable[str]
Bounds = tuple[float | None, float | None]
"""The inclusive minimum and maximum of a variable's measurements; None where there is no limit."""


class Schema:
    """Variables and states in the network's order, with the targets and inputs that were compiled.

    The indicator vector concatenates the states of all variables, and the value vector those of the targets.
    `observed` are the inputs that must have a hard finding.
    """

    def __init__(
        self,
        kind: str,
        states: Mapping[str, Iterable[str]],
        targets: Names | None = None,
        inputs: Names | None = None,
        cuts: Mapping[str, Iterable[float]] | None = None,
        observed: Names | None = None,
        bounds: Mapping[str, Bounds] | None = None,
    ) -> None:
        self.kind = kind
        self.semiring = SEMIRING_OF_KIND[kind]
        self.possibilistic = is_possibilistic(kind)
        self.states = {name: tuple(labels) for name, labels in states.items()}
        self.cuts = {name: tuple(points) for name, points in (cuts or {}).items()}
        self.bounds = dict(bounds or {})
        self.variables = tuple(self.states)
        self.variable_index = {name: index for index, name in enumerate(self.variables)}
        self.indicator_start = self._compute_starts(self.variables)
        self.indicator_count = sum(map(len, self.states.values()))
        self._assign_roles(targets, inputs, observed)
        if not self.targets:
            raise EvidenceError("Name at least one target, or pass None for all of them.")

    def derive(self, targets: Names | None, inputs: Names | None, observed: Names | None = None) -> "Schema":
        """Return a schema of the same network with other targets and inputs."""
        schema = copy.copy(self)
        schema._assign_roles(targets, inputs, observed)
        return schema

    def _assign_roles(self, targets: Names | None, inputs: Names | None, observed: Names | None) -> None:
        self.targets_named = targets is not None
        self.targets = self.variables if targets is None else self.validate_names(targets)
        self.observed = () if observed is None else self.validate_names(observed)
        self.inputs = (
            self.variables if inputs is None else self.validate_names((*as_tuple(inputs), *self.observed))
        )
        self.value_start = self._compute_starts(self.targets)
        self.value_count = sum(len(self.states[name]) for name in self.targets)
        self._input_set = frozenset(self.inputs)
        for derived in ("code_range", "value_layout"):
            self.__dict__.pop(derived, None)

    @cached_property
    def value_layout(self) -> dict[str, tuple[slice, tuple[str, ...]]]:
        """Per target, its slice of the value vector and its states."""
        return {name: (self.get_value_slice(name), self.states[name]) for name in self.targets}

    @cached_property
    def code_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Per variable, the lowest state code that the program accepts, and one more than the highest."""
        observed = set(self.observed)
        starts = [0 if name in observed else -1 for name in self.variables]
        stops = [len(states) if name in self._input_set else 0 for name, states in self.states.items()]
        return np.array(starts), np.array(stops)

    def _compute_starts(self, names: tuple[str, ...]) -> dict[str, int]:
        sizes = (len(self.states[name]) for name in names)
        return dict(zip(names, accumulate(sizes, initial=0), strict=False))

    def validate_names(self, names: Names) -> tuple[str, ...]:
        """Validate one name or several, and return them in the given order without repeats."""
        items = as_tuple(names)
        for name in items:
            self.require_variable(name)
        return tuple(dict.fromkeys(map(str, items)))

    def get_indicator_slice(self, name: str) -> slice:
        return slice(self.indicator_start[name], self.indicator_start[name] + len(self.states[name]))

    def get_value_slice(self, name: str) -> slice:
        return slice(self.value_start[name], self.value_start[name] + len(self.states[name]))

    def get_indicator_indices(self, names: Iterable[str]) -> list[int]:
        return [
            self.indicator_start[name] + state for name in names for state in range(len(self.states[name]))
        ]

    def get_value_indices(self, names: Iterable[str]) -> list[int]:
        return [self.value_start[name] + state for name in names for state in range(len(self.states[name]))]

    def count_joint_states(self, names: Iterable[str]) -> int:
        return math.prod([len(self.states[name]) for name in names])

    def require_variable(self, name: object) -> None:
        if not isinstance(name, str) or name not in self.states:
            raise EvidenceError(f"There is no variable {name!r}. {choices(name, self.variables)}")

    def require_target(self, name: object) -> None:
        self.require_variable(name)
        if name not in self.value_start:
            raise EvidenceError(f"{name!r} is not among the targets. {choices(name, self.targets)}")

    def require_input(self, name: object) -> None:
        self.require_variable(name)
        if name not in self._input_set:
            raise EvidenceError(
                f"{name!r} is not among the inputs that this model was compiled for. "
                f"{choices(name, self.inputs)}"
            )
