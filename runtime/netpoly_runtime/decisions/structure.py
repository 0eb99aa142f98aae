"""`Structure`: the graph of an influence diagram, and the layout of its programs' inputs and outputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod
from typing import Literal

from netpoly_runtime.errors import EvidenceError
from netpoly_runtime.messages import choices
from netpoly_runtime.schema import Schema

Criterion = Literal["expected", "optimistic", "pessimistic"]

WEIGHT, GAIN, LOSS = range(PART_COUNT := 3)
"""The first axis of every output: the evidence's weight, and that weight ⊗ the gains and the losses.

Programs have no negative values, so gains and losses stay apart until options are compared.
"""


@dataclass(frozen=True, eq=False)
class Structure:
    """The parameters are the policies, then the pair (1, weight) for each utility, then any degrees.

    Both programs start with the output (part,). For each decision, the policy program then has the output
    (part, parents..., option), and the value program has (part, option).
    """

    cardinalities: Mapping[str, int]
    parents: Mapping[str, tuple[str, ...]]
    """Per variable. Those of a decision are the axes of its policy, and each has two or more states."""
    decisions: tuple[str, ...]
    """In topological order."""
    utilities: tuple[tuple[str, ...], ...]
    """The parents of each utility."""
    no_forgetting: bool
    criterion: Criterion

    def require_decision(self, name: object) -> None:
        if name not in self.decisions:
            raise EvidenceError(f"There is no decision {name!r}. {choices(name, self.decisions)}")

    def derive_schema(
        self, schema: Schema, targets: Sequence[str] | None, inputs: Sequence[str] | None
    ) -> Schema:
        """The targets are decisions, by default all of them. Every decision is an input."""
        for name in targets or ():
            self.require_decision(name)
        derived = schema.derive(
            targets or self.decisions, None if inputs is None else (*inputs, *self.decisions)
        )
        derived.targets_named = bool(targets)
        return derived

    def get_policy_shape(self, decision: str) -> tuple[int, ...]:
        return tuple(self.cardinalities[name] for name in (*self.parents[decision], decision))

    @cached_property
    def policy_slices(self) -> dict[str, slice]:
        bounds = accumulate((prod(self.get_policy_shape(name)) for name in self.decisions), initial=0)
        return {name: slice(*pair) for name, pair in zip(self.decisions, pairwise(bounds), strict=True)}

    @cached_property
    def policy_entry_count(self) -> int:
        return max((entries.stop for entries in self.policy_slices.values()), default=0)

    @cached_property
    def weight_slice(self) -> slice:
        return slice(self.policy_entry_count + 1, self.policy_entry_count + 2 * len(self.utilities), 2)

    @cached_property
    def group_index(self) -> dict[str | None, int]:
        """The output of each decision; that of None has the parts alone."""
        return {name: index for index, name in enumerate((None, *self.decisions))}

    @cached_property
    def dependents(self) -> dict[str, frozenset[str]]:
        """Per decision, the chance variables that it reaches without passing through another decision."""
        chance = {name: parents for name, parents in self.parents.items() if name not in self.policy_slices}
        children = list_children(chance)
        return {name: frozenset(find_descendants(children, name) - {name}) for name in self.decisions}


def list_children(parents: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """Invert `parents`. A variable without children has no key."""
    children: dict[str, list[str]] = {}
    for child, names in parents.items():
        for name in names:
            children.setdefault(name, []).append(child)
    return children


def find_descendants(children: Mapping[str, Iterable[str]], name: str) -> set[str]:
    """Return `name` and its descendants."""
    descendants, stack = {name}, [name]
    while stack:
        for child in children.get(stack.pop(), ()):
            if child not in descendants:
                descendants.add(child)
                stack.append(child)
    return descendants
