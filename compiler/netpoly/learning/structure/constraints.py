"""The arcs that a structure search may use, and those that it must."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from math import prod

import numpy as np

from netpoly.learning.data.counting import Graph
from netpoly.learning.options import MAX_CPT_SIZE, Arc, SearchOptions
from netpoly_runtime.errors import ModelError, TooLarge


@dataclass(frozen=True)
class Constraints:
    allowed: np.ndarray
    """A Boolean matrix, parent × child."""
    required: Graph
    initial: Graph
    """The required arcs, and those of the option `initial`."""
    max_parents: int
    target: int | None


def build_constraints(
    names: Sequence[str], cardinalities: Sequence[int], options: SearchOptions, target: str | None = None
) -> Constraints:
    """Translate `options` to variable indices, and reject conflicts. `names` follows `options.order`."""
    index_by_name = {name: index for index, name in enumerate(names)}
    forbidden_by_cause = {
        "it would be its own parent": np.eye(len(names), dtype=bool),
        "it is forbidden too": _build_adjacency_matrix(options.forbidden, index_by_name),
        "it goes back to an earlier tier": _find_tier_violations(options.tiers, names),
    }
    if options.order is not None:
        forbidden_by_cause["it goes against the order"] = np.tri(len(names), dtype=bool)

    def build_graph(arcs: Sequence[Arc], role: str) -> Graph:
        for parent, child in arcs:
            for cause, is_forbidden in forbidden_by_cause.items():
                if is_forbidden[index_by_name[parent], index_by_name[child]]:
                    raise ModelError(f"The arc {parent!r} -> {child!r} is {role}, but {cause}.")
        graph = convert_to_graph(_build_adjacency_matrix(arcs, index_by_name))
        _validate_graph(graph, role, names, cardinalities, options.parent_limit)
        return graph

    initial_arcs = [
        (parent, child) for child, parents in (options.initial or {}).items() for parent in parents
    ]
    required = build_graph(options.required, "required")
    initial = build_graph([*options.required, *initial_arcs], "initial") if initial_arcs else required
    is_varying = np.array(cardinalities) > 1  # A constant is independent of every variable.
    allowed = ~np.any(list(forbidden_by_cause.values()), axis=0) & np.outer(is_varying, is_varying)
    target_index = None if target is None else index_by_name[target]
    return Constraints(allowed, required, initial, options.parent_limit, target_index)


def convert_to_graph(adjacency: np.ndarray) -> Graph:
    """adjacency: a Boolean matrix, parent × child."""
    return tuple(tuple(np.flatnonzero(column).tolist()) for column in adjacency.T)


def _build_adjacency_matrix(arcs: Iterable[Arc], index_by_name: dict[str, int]) -> np.ndarray:
    adjacency = np.zeros((len(index_by_name), len(index_by_name)), bool)
    for parent, child in arcs:
        if parent in index_by_name and child in index_by_name:  # An excluded column has no arcs to forbid.
            adjacency[index_by_name[parent], index_by_name[child]] = True
    return adjacency


def _find_tier_violations(tiers: Sequence[Sequence[str]], names: Sequence[str]) -> np.ndarray:
    """A variable in no tier is unconstrained: its NaN compares false in both directions."""
    tier_by_name = {name: index for index, tier in enumerate(tiers) for name in tier}
    tier_indices = np.array([tier_by_name.get(name, np.nan) for name in names])
    return tier_indices[:, None] > tier_indices[None, :]


def _validate_graph(
    graph: Graph, role: str, names: Sequence[str], cardinalities: Sequence[int], max_parents: int
) -> None:
    for child, parents in enumerate(graph):
        if len(parents) > max_parents:
            raise ModelError(
                f"{names[child]!r} has {len(parents)} {role} parents, but max_parents is {max_parents}."
            )
        if prod(cardinalities[member] for member in (*parents, child)) > MAX_CPT_SIZE:
            raise TooLarge(f"The {role} parents of {names[child]!r} need over {MAX_CPT_SIZE:,} CPT entries.")
    try:
        TopologicalSorter(dict(enumerate(graph))).prepare()
    except CycleError as error:
        cycle = " -> ".join(names[variable] for variable in error.args[1])
        raise ModelError(f"The {role} arcs form a cycle: {cycle}.") from error
