"""What a decision's best policy depends on, by d-separation (Shachter's Bayes-ball, 1998)."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from netpoly_runtime.decisions.structure import Criterion, find_descendants, list_children


class Relevance(NamedTuple):
    parents: tuple[str, ...]
    """The requisite parents. The others cannot change the best option."""
    utilities: tuple[int, ...]
    """The utilities that descend from the decision."""
    tables: frozenset[str]
    """The variables whose table or policy can change the best option."""
    connected: frozenset[str]
    """The variables on which a further finding can change it."""


def analyse_relevance(
    parents: Mapping[str, tuple[str, ...]],
    utilities: Sequence[tuple[str, ...]],
    decisions: Sequence[str],
    findings: Collection[str],
    criterion: Criterion,
) -> dict[str, Relevance]:
    """Remove the arcs into `decisions` that are not requisite, until none is left (Lauritzen and Nilsson).

    decisions: in topological order. findings: each counts as an observed child, which covers soft evidence.
    """
    parents, children = dict(parents), list_children(parents)
    # Under the optimistic criterion a utility acts like a finding, and so connects its parents.
    linked: dict[str, list[str]] = {}
    for scope in utilities if criterion == "optimistic" else ():
        for name in scope:
            linked.setdefault(name, []).extend(scope)
    relevance: dict[str, Relevance] = {}
    has_changed = True
    while has_changed:
        has_changed = False
        for decision in reversed(decisions):
            relevance[decision] = _trace_active_paths(
                parents, children, linked, utilities, decision, findings
            )
            for name in set(parents[decision]).difference(relevance[decision].parents):
                children[name].remove(decision)
                has_changed = True
            parents[decision] = relevance[decision].parents
    return relevance


def _trace_active_paths(
    parents: Mapping[str, tuple[str, ...]],
    children: Mapping[str, Sequence[str]],
    linked: Mapping[str, Sequence[str]],
    utilities: Sequence[tuple[str, ...]],
    decision: str,
    findings: Collection[str],
) -> Relevance:
    """Follow the active paths from the utilities that descend from `decision`, given it and its parents."""
    descendants, family = find_descendants(children, decision), {decision, *parents[decision]}
    indices = tuple(index for index, scope in enumerate(utilities) if not descendants.isdisjoint(scope))
    visited: set[str] = set()
    tables: set[str] = set()
    stack = [(name, True) for index in indices for name in utilities[index]]
    while stack:
        name, is_from_child = stack.pop()
        if name in family:
            reaches_parents = not is_from_child
        else:
            reaches_parents = is_from_child or name in findings
            if name not in visited:
                stack += ((child, False) for child in children.get(name, ()))
                stack += ((other, True) for other in linked.get(name, ()))
        visited.add(name)
        if reaches_parents and name not in tables:
            tables.add(name)
            stack += ((parent, True) for parent in parents[name])
    requisite = tuple(name for name in parents[decision] if name in visited)
    return Relevance(requisite, indices, frozenset(tables), frozenset(visited - family))
