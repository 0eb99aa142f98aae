"""`Schedule`: the order in which to optimise the policies, for one set of variables with findings."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from netpoly_runtime.decisions.relevance import Relevance, analyse_relevance
from netpoly_runtime.decisions.structure import PART_COUNT, Structure, find_descendants, list_children

UtilityWeights = np.ndarray | None
"""0 for each utility that is omitted so that rounding cannot absorb the others; None if all are 1."""


@dataclass(frozen=True, eq=False)
class Stage:
    """The optimisation of one policy. A row is a joint state of the requisite parents, the last fastest."""

    decision: str
    relevance: Relevance
    output_shape: tuple[int, ...]
    """Of the policy program's output: (part, parents..., option)."""
    summed_axes: tuple[int, ...]
    """The axes of that output whose parents are not requisite."""
    row_count: int
    option_count: int
    row_index: np.ndarray
    """The row of each joint state of all the parents."""
    row_starts: np.ndarray
    """The index in the policy of the first option, for each of those joint states."""
    utility_weights: UtilityWeights
    """Omits the utilities that the decision cannot affect."""

    @cached_property
    def row_shape(self) -> tuple[int, ...]:
        return PART_COUNT, self.row_count, self.option_count


@dataclass(frozen=True, eq=False)
class Schedule:
    """Each stage is optimal once those before it are known, except for the `searched` ones."""

    reused: tuple[Stage, ...]
    """The findings cannot change these policies, so those without evidence apply."""
    stages: tuple[Stage, ...]
    searched: tuple[Stage, ...]
    """These policies depend on each other or on the `responses`, so their candidates are tried."""
    responses: tuple[Stage, ...]
    relevant_tables: frozenset[str]
    """The variables whose table or policy can change a policy that is not reused."""
    option_weights: Mapping[str, UtilityWeights]
    """For each made decision, omits the additive utilities that are the same for all its options."""

    def requires_clamping(self, decision: str) -> bool:
        """Whether a policy may depend on the made `decision` in a way that it cannot observe."""
        return bool(self.searched) or decision in self.relevant_tables


def build_schedule(
    structure: Structure,
    findings: Collection[str],
    reusable: Sequence[Stage] = (),
    information: Mapping[str, tuple[str, ...]] | None = None,
) -> Schedule:
    """findings: the variables that have one. A decision with a finding is made, and has no policy.

    reusable: the `stages` without evidence. information: for any decision, the subset of its parents to use.
    """
    reused = tuple(
        takewhile(
            lambda stage: stage.decision not in findings and stage.relevance.connected.isdisjoint(findings),
            reusable,
        )
    )
    solved = {name: () for name in structure.decisions if name in findings} | {
        stage.decision: stage.relevance.parents for stage in reused
    }
    unsolved = [name for name in structure.decisions if name not in solved]
    parents = {**structure.parents, **(information or {}), **solved}
    relevance = analyse_relevance(parents, structure.utilities, unsolved, findings, structure.criterion)
    pending = {name: _build_stage(structure, name, relevance[name]) for name in reversed(unsolved)}
    if structure.criterion == "optimistic":
        # Its value is that of the best single trajectory, which each stage preserves in any order.
        return Schedule((), tuple(pending.values()), (), (), frozenset(structure.parents), {})

    stages: list[Stage] = []
    searched: list[Stage] = []
    responses: list[Stage] = []
    while pending:
        ready = (name for name in pending if relevance[name].tables.isdisjoint(pending))
        if (name := next(ready, None)) is not None:
            (responses if searched else stages).append(pending.pop(name))
        else:
            required = frozenset().union(*(relevance[name].tables for name in pending))
            candidates = (stage for stage in reversed(pending.values()) if stage.decision in required)
            smallest = min(candidates, key=lambda stage: stage.row_count * math.log(stage.option_count))
            searched.append(pending.pop(smallest.decision))
    tables = frozenset().union(*(item.tables for item in relevance.values()))
    option_weights: dict[str, UtilityWeights] = {}
    schedule = Schedule(reused, tuple(stages), tuple(searched), tuple(responses), tables, option_weights)
    if structure.criterion == "expected":
        children = list_children(parents | {name: item.parents for name, item in relevance.items()})
        for name in (name for name in structure.decisions if name in findings):
            affected = find_descendants(children, name)
            indices = [
                index for index, scope in enumerate(structure.utilities) if not affected.isdisjoint(scope)
            ]
            if schedule.requires_clamping(name):
                indices += (index for item in relevance.values() for index in item.utilities)
            option_weights[name] = _build_utility_weights(structure, indices)
    return schedule


def merge_utility_weights(structure: Structure, stages: Iterable[Stage]) -> UtilityWeights:
    """Omit the utilities that none of the `stages` can affect."""
    return _build_utility_weights(
        structure, [index for stage in stages for index in stage.relevance.utilities]
    )


def _build_utility_weights(structure: Structure, indices: Sequence[int]) -> UtilityWeights:
    weights = np.full(len(structure.utilities), float(structure.criterion == "optimistic"))
    weights[list(indices)] = 1
    return None if weights.all() else weights


def _build_stage(structure: Structure, decision: str, relevance: Relevance) -> Stage:
    *shape, option_count = structure.get_policy_shape(decision)
    is_requisite = [name in relevance.parents for name in structure.parents[decision]]
    row_shape = [size if is_kept else 1 for size, is_kept in zip(shape, is_requisite, strict=True)]
    return Stage(
        decision,
        relevance,
        output_shape=(PART_COUNT, *shape, option_count),
        summed_axes=tuple(axis for axis, is_kept in enumerate(is_requisite, 1) if not is_kept),
        row_count=math.prod(row_shape),
        option_count=option_count,
        row_index=np.broadcast_to(np.arange(math.prod(row_shape)).reshape(row_shape), shape).ravel(),
        row_starts=np.arange(math.prod(shape)) * option_count,
        utility_weights=_build_utility_weights(structure, relevance.utilities),
    )
