"""Coordinates for boxes in rows, and for the edges between them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import inf

from netpoly.drawing.sugiyama.layering import Edge, Layers, build_layers

Point = tuple[float, float]

_BOX_SPACING, _EDGE_SPACING, _PORT_SPACING = 20, 9, 18
_CENTRING_WEIGHT = 0.15
"""The weight of each node's attraction to the centre, where an edge has 1. It limits the width."""


@dataclass(frozen=True)
class Layout:
    size: Point
    corners: list[Point]
    """Each box's top left."""
    edge_paths: list[list[Point]]
    """Two points per row: an edge is vertical within a row, and moves sideways only between rows."""


def compute_layout(
    sizes: Sequence[Point], edges: Sequence[Edge], layer_gap: float, groups: Sequence[Sequence[int]] = ()
) -> Layout:
    """sizes: each box's width and height. layer_gap: the minimum distance between two rows."""
    layers = build_layers(len(sizes), edges, groups)
    widths, heights = zip(*sizes, *[(0, 0)] * (len(layers.above) - len(sizes)), strict=True)
    x = _compute_centres(layers, widths)
    _straighten_edges(layers, widths, x)
    left = min(centre - width / 2 for centre, width in zip(x, widths, strict=True))
    x = [round(centre - left) for centre in x]
    top, bottom, y = {}, {}, 0.0
    for row in layers.rows:
        height = max(heights[node] for node in row)
        for node in row:
            top[node], bottom[node] = y, y + height + 3
        # Edges with a large horizontal extent need more vertical space to be distinguishable.
        max_extent = max((abs(x[node] - x[child]) for node in row for child in layers.below[node]), default=0)
        y += height + max(layer_gap, min(3 * layer_gap, max_extent / 9))
    exits, entries = _assign_ports(layers, x, widths)
    edge_paths = [
        [
            (start, top[tail] + heights[tail]),
            (start, bottom[tail]),
            *((x[node], side[node]) for node in waypoints for side in (top, bottom)),
            (end, top[head] - 7),
            (end, top[head]),
        ]
        for (tail, *waypoints, head), start, end in zip(layers.paths, exits, entries, strict=True)
    ]
    size = max(centre + width / 2 for centre, width in zip(x, widths, strict=True)), max(bottom.values())
    return Layout(size, [(x[node] - widths[node] / 2, top[node]) for node in range(len(sizes))], edge_paths)


def _compute_centres(layers: Layers, widths: Sequence[float]) -> list[float]:
    """Move each row in turn as near to its neighbours as its order allows. Long edges weigh most."""
    x = [0.0] * len(widths)
    offsets = [
        list(accumulate((_get_min_distance(widths[a], widths[b]) for a, b in pairwise(row)), initial=0.0))
        for row in layers.rows
    ]
    attractions = [
        [(other, 1 if widths[node] or widths[other] else 6) for other in above + below]
        for node, (above, below) in enumerate(zip(layers.above, layers.below, strict=True))
    ]
    weights = [_CENTRING_WEIGHT + sum(weight for _, weight in attraction) for attraction in attractions]
    for sweep in range(max(6, min(80, 200_000 // len(x)))):
        for row, packed in list(zip(layers.rows, offsets, strict=True))[:: -1 if sweep % 2 else 1]:
            targets = [
                (
                    sum(x[other] * weight for other, weight in attractions[node]) / weights[node] - offset,
                    weights[node],
                )
                for node, offset in zip(row, packed, strict=True)
            ]
            for node, offset, shift in zip(row, packed, _fit_isotonic(targets), strict=True):
                x[node] = offset + shift
    return x


def _straighten_edges(layers: Layers, widths: Sequence[float], x: list[float]) -> None:
    """Align each run of an edge's waypoints on one `x`, as far as their neighbours allow."""
    before = {right: left for row in layers.rows for left, right in pairwise(row)}
    after = {left: right for right, left in before.items()}
    for _, *waypoints, _ in layers.paths * 4:
        runs: list[tuple[list[int], float, float]] = []
        for node in waypoints:
            low = x[before[node]] + _get_min_distance(widths[before[node]], 0) if node in before else -inf
            high = x[after[node]] - _get_min_distance(0, widths[after[node]]) if node in after else inf
            run = [node]
            if runs and max(low, runs[-1][1]) <= min(high, runs[-1][2]):
                run, run_low, run_high = runs.pop()
                run.append(node)
                low, high = max(low, run_low), min(high, run_high)
            runs.append((run, low, high))
        for run, low, high in runs:
            common = min(max(x[run[len(run) // 2]], low), high)
            for node in run:
                x[node] = common


def _get_min_distance(left: float, right: float) -> float:
    return (left + right) / 2 + (_BOX_SPACING if left or right else _EDGE_SPACING)


def _fit_isotonic(targets: Sequence[tuple[float, float]]) -> list[float]:
    """Return the weighted least-squares non-decreasing fit, by the pool-adjacent-violators algorithm."""
    pools: list[tuple[float, float, int]] = []
    for value, weight in targets:
        count = 1
        while pools and pools[-1][0] > value:
            before, pool_weight, pool_count = pools.pop()
            value = (value * weight + before * pool_weight) / (weight + pool_weight)
            weight, count = weight + pool_weight, count + pool_count
        pools.append((value, weight, count))
    return [value for value, _, count in pools for _ in range(count)]


def _assign_ports(
    layers: Layers, x: Sequence[float], widths: Sequence[float]
) -> tuple[list[float], list[float]]:
    exits = _distribute_ports([(path[0], path[1]) for path in layers.paths], x, widths)
    entries = _distribute_ports([(path[-1], path[-2]) for path in layers.paths], x, widths)
    for index, path in enumerate(layers.paths):
        # A box's only edge attaches off-centre if that makes it straight.
        if len(path) == 2 and abs(exits[index] - entries[index]) < min(widths[path[0]], widths[path[1]]) / 4:
            if len(layers.above[path[1]]) == 1:
                entries[index] = exits[index]
            elif len(layers.below[path[0]]) == 1:
                exits[index] = entries[index]
    return exits, entries


def _distribute_ports(ends: Sequence[Edge], x: Sequence[float], widths: Sequence[float]) -> list[float]:
    """Return, for each (box, neighbour), the x at which their edge attaches, in the neighbours' order."""
    edges_by_box = defaultdict(list)
    for index, (box, _) in sorted(enumerate(ends), key=lambda item: x[item[1][1]]):
        edges_by_box[box].append(index)
    port_positions = [0.0] * len(ends)
    for box, indices in edges_by_box.items():
        step = min(_PORT_SPACING, 0.7 * widths[box] / len(indices))
        for rank, index in enumerate(indices):
            port_positions[index] = x[box] + step * (rank - (len(indices) - 1) / 2)
    return port_positions
