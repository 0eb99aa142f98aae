"""Assign an acyclic graph's nodes to rows (layers), and order each row to reduce edge crossings."""

from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf, isqrt
from random import Random

import networkx as nx

from netpoly_runtime.errors import TooLarge

MAX_WAYPOINTS = 100_000
"""The limit on waypoints, over all edges."""

Edge = tuple[int, int]


@dataclass(frozen=True)
class Layers:
    """A long edge has a waypoint in each row that it passes. Waypoints are numbered after the nodes."""

    rows: list[list[int]]
    paths: list[list[int]]
    above: list[list[int]]
    below: list[list[int]]


def build_layers(node_count: int, edges: Sequence[Edge], groups: Sequence[Sequence[int]] = ()) -> Layers:
    """groups: a partition of the nodes. Each group gets its own rows, and no edge leads to an earlier one."""
    depth, first_row = [0] * node_count, 0
    for group in groups or [range(node_count)]:
        indices = {node: index for index, node in enumerate(group)}
        inner_edges = [
            (indices[tail], indices[head]) for tail, head in edges if tail in indices and head in indices
        ]
        for node, row in zip(group, _assign_depths(len(group), inner_edges), strict=True):
            depth[node] = first_row + row
        first_row = max(depth) + 1
    if sum(depth[head] - depth[tail] - 1 for tail, head in edges) > MAX_WAYPOINTS:
        raise TooLarge(
            f"The drawing's edges cross layers more than {MAX_WAYPOINTS:,} times, which is the limit."
        )
    paths = []
    for tail, head in edges:
        waypoint_rows = range(depth[tail] + 1, depth[head])
        paths.append([tail, *range(len(depth), len(depth) + len(waypoint_rows)), head])
        depth += waypoint_rows
    above: list[list[int]] = [[] for _ in depth]
    below: list[list[int]] = [[] for _ in depth]
    for upper, lower in (pair for path in paths for pair in pairwise(path)):
        below[upper].append(lower)
        above[lower].append(upper)
    return Layers(_minimise_crossings(depth, above, below), paths, above, below)


def _assign_depths(node_count: int, edges: Sequence[Edge]) -> list[int]:
    """Edges point down and are short. A full row overflows into the next, which limits the width."""
    graph = nx.DiGraph()
    graph.add_nodes_from(range(node_count))
    graph.add_edges_from(edges)
    height = {
        node: level
        for level, nodes in enumerate(nx.topological_generations(graph.reverse()))
        for node in nodes
    }
    order = sorted(graph, key=lambda node: -height[node])
    row_capacity, depth, row_sizes = max(8, isqrt(2 * node_count)), [0] * node_count, Counter[int]()

    def assign_first_free_row(node: int, rows: range) -> None:
        depth[node] = next((row for row in rows if row_sizes[row] < row_capacity), depth[node])
        row_sizes[depth[node]] += 1

    def get_min_depth(node: int) -> int:
        return max((depth[parent] + 1 for parent in graph.pred[node]), default=0)

    def move_towards_children(node: int) -> None:
        row_sizes[depth[node]] -= 1
        assign_first_free_row(
            node, range(min((depth[child] for child in graph[node]), default=0) - 1, depth[node], -1)
        )

    for node in order:
        assign_first_free_row(node, range(get_min_depth(node), node_count))
    # First move every node towards its children; then towards the side on which it has more edges.
    for node in reversed(order):
        move_towards_children(node)
    for node in [*order, *reversed(order)] * 2:
        if graph.out_degree(node) >= graph.in_degree(node):
            move_towards_children(node)
        else:
            row_sizes[depth[node]] -= 1
            assign_first_free_row(node, range(get_min_depth(node), depth[node]))
    row_indices = {row: index for index, row in enumerate(sorted(set(depth)))}
    return [row_indices[row] for row in depth]


def _minimise_crossings(depth: list[int], above: list[list[int]], below: list[list[int]]) -> list[list[int]]:
    """Return the order with the fewest crossings, then the least slant, over several random restarts."""
    random, nodes = Random(0), list(range(len(depth)))
    best: tuple[tuple[float, float], list[list[int]]] = ((inf, inf), [])
    for _ in range(max(1, min(24, 8000 // sum(map(len, above), len(depth))))):
        rows: list[list[int]] = [[] for _ in range(max(depth) + 1)]
        for node in nodes:
            rows[depth[node]].append(node)
        positions = {node: index for row in rows for index, node in enumerate(row)}
        for sweep in range(8):
            for row in rows[:: -1 if sweep % 2 else 1]:
                _sort_by_barycentre(row, below if sweep % 2 else above, positions)
            for row in rows:
                _swap_adjacent_nodes(row, (above, below), positions)
            crossings = sum(_count_crossings(row, below, positions) for row in rows)
            centred_positions = {node: index - len(row) / 2 for row in rows for index, node in enumerate(row)}
            slant = sum(
                (centred_positions[node] - centred_positions[child]) ** 2
                for node in nodes
                for child in below[node]
            )
            if (crossings, slant) < best[0]:
                best = ((crossings, slant), [list(row) for row in rows])
        nodes.sort(key=lambda _: random.random())
    return best[1]


def _sort_by_barycentre(row: list[int], neighbours: list[list[int]], positions: dict[int, int]) -> None:
    """Sort by the neighbours' mean position. A node without neighbours keeps its position."""
    barycentres = {
        node: sum(positions[other] for other in neighbours[node]) / len(neighbours[node])
        for node in row
        if neighbours[node]
    }
    sorted_nodes = iter(sorted(barycentres, key=barycentres.__getitem__))
    row[:] = [next(sorted_nodes) if node in barycentres else node for node in row]
    positions.update((node, index) for index, node in enumerate(row))


def _swap_adjacent_nodes(row: list[int], sides: Sequence[list[list[int]]], positions: dict[int, int]) -> None:
    """Exchange adjacent nodes wherever that removes crossings."""
    for index in (*range(len(row) - 1), *reversed(range(len(row) - 2))):
        left, right = row[index : index + 2]
        offsets = [positions[a] - positions[b] for side in sides for a in side[left] for b in side[right]]
        if sum((offset > 0) - (offset < 0) for offset in offsets) > 0:
            row[index : index + 2] = right, left
            positions[left], positions[right] = index + 1, index


def _count_crossings(row: list[int], below: list[list[int]], positions: dict[int, int]) -> int:
    sorted_ends: list[int] = []
    crossing_count = 0
    for node in row:
        for end in sorted(positions[child] for child in below[node]):
            crossing_count += len(sorted_ends) - bisect_right(sorted_ends, end)
            insort(sorted_ends, end)
    return crossing_count
