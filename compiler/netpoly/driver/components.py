"""The components of each row's unobserved variables, grouped by the problem that they pose.

Given a row's observed variables, the others fall into connected components that are independent. Components
with the same cardinalities and scopes differ only in their tables, so one program evaluates them all.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from netpoly_runtime.backends.cpu.jit import jit_kernel
from netpoly_runtime.utils.segments import compute_starts

Scope = tuple[int, ...]


class Pattern(NamedTuple):
    """A set of variables, and the rows in which it is a component."""

    variables: Scope
    pruned_factors: Scope
    """The factors that have one of `variables`, but are the CPT of a barren variable in these rows."""
    rows: np.ndarray


class Shape(NamedTuple):
    """A component without the identity of its variables. No scope is a subset of another."""

    cardinalities: Scope
    scopes: tuple[Scope, ...]


def list_factors_by_variable(scopes: Sequence[Scope], variable_count: int) -> list[list[int]]:
    factors: list[list[int]] = [[] for _ in range(variable_count)]
    for factor, scope in enumerate(scopes):
        for variable in scope:
            factors[variable].append(factor)
    return factors


def find_barren_values(scopes: Sequence[Scope], is_missing: np.ndarray, root: int | None) -> np.ndarray:
    """Return where a variable is missing, and neither it nor a descendant is observed or the root."""
    parents: dict[int, list[int]] = {}
    for *others, child in scopes:
        parents.setdefault(child, []).extend(others)
    is_barren = is_missing.copy()
    if root is not None:
        is_barren[root] = False
    for child in reversed([*TopologicalSorter(parents).static_order()]):
        for parent in parents.get(child, ()):
            is_barren[parent] &= is_barren[child]
    return is_barren


def find_patterns(
    scopes: Sequence[Scope], is_missing: np.ndarray, is_barren: np.ndarray, root: int | None
) -> list[Pattern]:
    """Return all components, or only those of `root`, smallest first. Both masks are variables × rows."""
    # The nodes of this bipartite graph are the variables, then the factors.
    variable_count = len(is_missing)
    factor_lists = list_factors_by_variable(scopes, variable_count)
    neighbours = [*([variable_count + factor for factor in factors] for factors in factor_lists), *scopes]
    barren_counts = np.count_nonzero(is_barren, axis=1).tolist()
    members, sizes, rows = _list_components(
        np.ascontiguousarray((is_missing & ~is_barren).T),
        np.ascontiguousarray(is_barren.T),
        compute_starts(list(map(len, neighbours))).astype(np.int64),
        np.array([other for others in neighbours for other in others], np.int64),
        np.flatnonzero(is_missing.any(axis=1)) if root is None else np.array([root]),
        int(np.count_nonzero(is_missing)) + sum(barren_counts[scope[-1]] * len(scope) for scope in scopes),
    )
    starts = sizes.cumsum() - sizes

    def group_components(size: int) -> Iterator[Pattern]:
        indices = np.flatnonzero(sizes == size)
        nodes = np.sort(members[starts[indices, None] + np.arange(size)], axis=1)
        order = np.lexsort(nodes.T)
        nodes, sorted_rows = nodes[order], rows[indices[order]]
        edges = np.flatnonzero((nodes[1:] != nodes[:-1]).any(axis=1)) + 1
        for own_nodes, own_rows in zip(
            nodes[[0, *edges]].tolist(), np.split(sorted_rows, edges), strict=True
        ):
            count = bisect_left(own_nodes, variable_count)
            yield Pattern(
                tuple(own_nodes[:count]), tuple(node - variable_count for node in own_nodes[count:]), own_rows
            )

    patterns = (pattern for size in np.unique(sizes).tolist() for pattern in group_components(size))
    return sorted(patterns, key=lambda pattern: len(pattern.variables))


def find_shape(scopes: Sequence[frozenset[int]], cardinalities: Sequence[int]) -> tuple[Shape, list[Scope]]:
    """Return the shape of a component whose factors have these free `scopes`, and its scopes in variables.

    Colour refinement orders the variables, so that most isomorphic components get the same shape.
    """
    maximal_scopes: list[frozenset[int]] = []
    scopes_by_variable: dict[int, list[frozenset[int]]] = {}
    for scope in sorted(dict.fromkeys(scopes), key=len, reverse=True):
        if not any(scope <= other for other in scopes_by_variable.get(min(scope), ())):
            maximal_scopes.append(scope)
            for variable in scope:
                scopes_by_variable.setdefault(variable, []).append(scope)
    colours = {variable: cardinalities[variable] for variable in scopes_by_variable}
    for _ in range(2 if len(maximal_scopes) > 1 else 0):
        scope_colours = {
            scope: hash(tuple(sorted(map(colours.__getitem__, scope)))) for scope in maximal_scopes
        }
        colours = {
            variable: hash((colours[variable], *sorted(map(scope_colours.__getitem__, own_scopes))))
            for variable, own_scopes in scopes_by_variable.items()
        }
    variables = sorted(colours, key=lambda variable: (colours[variable], variable))
    rank = {variable: index for index, variable in enumerate(variables)}
    ranked_scopes = sorted(tuple(sorted(map(rank.__getitem__, scope))) for scope in maximal_scopes)
    shape = Shape(tuple(cardinalities[variable] for variable in variables), tuple(ranked_scopes))
    return shape, [tuple(variables[index] for index in scope) for scope in ranked_scopes]


@jit_kernel
def _list_components(
    is_free: np.ndarray,
    is_barren: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
    roots: np.ndarray,
    capacity: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the components' concatenated members, sizes and rows. Both masks are rows × variables.

    The members are the nodes of the free variables and of the pruned factors.
    """
    members, sizes, rows = (
        np.empty(capacity, np.int32),
        np.empty(capacity, np.int32),
        np.empty(capacity, np.int32),
    )
    last_component = np.full(len(starts) - 1, -1)
    member_count = component_count = 0
    for row in range(len(is_free)):
        first_component = component_count
        for root in roots:
            if not is_free[row, root] or last_component[root] >= first_component:
                continue
            start = index = member_count
            members[start], last_component[root] = root, component_count
            member_count += 1
            while index < member_count:
                node = members[index]
                index += 1
                if node >= is_free.shape[1]:
                    continue
                for edge in range(starts[node], starts[node + 1]):
                    factor = neighbours[edge]
                    if last_component[factor] == component_count:
                        continue
                    last_component[factor] = component_count
                    if is_barren[row, neighbours[starts[factor + 1] - 1]]:
                        members[member_count] = factor
                        member_count += 1
                        continue
                    for other_edge in range(starts[factor], starts[factor + 1]):
                        other = neighbours[other_edge]
                        if is_free[row, other] and last_component[other] != component_count:
                            members[member_count], last_component[other] = other, component_count
                            member_count += 1
            sizes[component_count], rows[component_count] = member_count - start, row
            component_count += 1
    return members[:member_count], sizes[:component_count], rows[:component_count]
