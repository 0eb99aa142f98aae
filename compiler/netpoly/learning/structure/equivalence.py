"""Markov equivalence: from a DAG to its CPDAG, and from a partially directed graph to a DAG."""

from collections.abc import Hashable, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import TypeVar

import networkx as nx

from netpoly.learning.data.counting import Graph

Node = TypeVar("Node", bound=Hashable)


def find_compelled_parents(parents: Mapping[Node, Sequence[Node]]) -> dict[Node, set[Node]]:
    """Return the parents whose arcs are in every equivalent DAG, by Chickering's labelling."""
    rank = {node: index for index, node in enumerate(TopologicalSorter(parents).static_order())}
    compelled: dict[Node, set[Node]] = {}
    for child in rank:
        own_parents = compelled[child] = set(parents[child])
        if own_parents:
            last_parent = max(own_parents, key=rank.__getitem__)
            has_collider = not own_parents <= {last_parent, *parents[last_parent]}
            if not has_collider and compelled[last_parent] <= own_parents:
                compelled[child] = compelled[last_parent]
    return compelled


def extend_to_dag(skeleton: nx.Graph, arcs: nx.DiGraph) -> Graph:
    """Direct the edges of `skeleton` that the acyclic `arcs` lacks, by Dor and Tarsi's removal of sinks.

    That adds no collider if it can be avoided. Otherwise each step takes the sink that adds the fewest.
    """
    skeleton, arcs = skeleton.copy(), arcs.copy()

    def count_new_colliders(sink: int) -> int:
        return sum(
            other != neighbour and not skeleton.has_edge(neighbour, other)
            for neighbour in skeleton[sink]
            if not arcs.has_edge(neighbour, sink)
            for other in skeleton[sink]
        )

    collider_counts = {node: count_new_colliders(node) for node in skeleton}
    graph: list[tuple[int, ...]] = [()] * len(skeleton)
    while skeleton:
        sink = min(
            (node for node in skeleton if not arcs[node]), key=lambda node: (collider_counts[node], -node)
        )
        graph[sink] = tuple(sorted(skeleton[sink]))
        skeleton.remove_node(sink)
        arcs.remove_node(sink)
        collider_counts |= {node: count_new_colliders(node) for node in graph[sink]}
    return tuple(graph)
