"""Elimination orders for the moral graph, by seeded, randomised min-fill."""

import heapq
import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from math import prod

import networkx as nx

MAX_ORDER_COST = 10**17
"""An order is abandoned once its cliques have this many entries: no search could make it fit."""

_MAX_SCORED_DEGREE = 56
"""A variable with more neighbours exceeds MAX_ORDER_COST by itself."""

Neighbours = dict[int, set[int]]


def moralise(scopes: Iterable[Sequence[int]]) -> nx.Graph:
    graph = nx.Graph()
    for scope in scopes:
        graph.add_nodes_from(scope)
        graph.add_edges_from(combinations(scope, 2))
    return graph


def generate_orders(
    graph: nx.Graph, cardinalities: Sequence[int], block_index: Sequence[int]
) -> Iterator[tuple[int, list[int]]]:
    """Yield pairs of the summed clique sizes and the order; without end, unless the graph is chordal.

    An order that reaches MAX_ORDER_COST is incomplete. Variables come in ascending `block_index`.
    """
    neighbours = {variable: set(adjacent) for variable, adjacent in graph.adjacency()}
    prefix_cost, prefix = _eliminate_simplicial(neighbours, cardinalities, block_index)
    rng, attempt = random.Random(0), 0
    while neighbours or attempt == 0:
        remaining = {variable: set(adjacent) for variable, adjacent in neighbours.items()}
        noise_scale = 0.0 if attempt < 2 else rng.choice((0.1, 0.5, 1.0))
        noise = {variable: 1 + noise_scale * rng.random() for variable in sorted(remaining)}
        cost, order = _run_min_fill(remaining, cardinalities, block_index, attempt % 2 == 0, noise)
        yield prefix_cost + cost, prefix + order
        attempt += 1


def _compute_clique_size(variable: int, neighbours: Neighbours, cardinalities: Sequence[int]) -> int:
    return cardinalities[variable] * prod(map(cardinalities.__getitem__, neighbours[variable]))


def _eliminate_simplicial(
    neighbours: Neighbours, cardinalities: Sequence[int], block_index: Sequence[int]
) -> tuple[int, list[int]]:
    """Remove the variables whose neighbours form a clique. That adds no edge, so no order does better."""
    order, cost, first_block = [], 0, min(map(block_index.__getitem__, neighbours), default=0)
    queue = [(len(adjacent), variable) for variable, adjacent in neighbours.items()]
    heapq.heapify(queue)
    while queue:
        degree, variable = heapq.heappop(queue)
        adjacent = neighbours.get(variable)
        if adjacent is None or len(adjacent) != degree:
            continue
        is_eligible = degree <= _MAX_SCORED_DEGREE and block_index[variable] == first_block
        if is_eligible and all(len(adjacent & neighbours[other]) == degree - 1 for other in adjacent):
            order.append(variable)
            cost += _compute_clique_size(variable, neighbours, cardinalities)
            for other in neighbours.pop(variable):
                neighbours[other].remove(variable)
                heapq.heappush(queue, (len(neighbours[other]), other))
    return cost, order


def _run_min_fill(
    neighbours: Neighbours,
    cardinalities: Sequence[int],
    block_index: Sequence[int],
    is_weighted: bool,
    noise: dict[int, float],
) -> tuple[int, list[int]]:
    """Repeatedly eliminate the variable that adds the fewest edges, optionally weighted by cardinalities."""

    def compute_weight(variables: set[int]) -> int:
        return sum(map(cardinalities.__getitem__, variables)) if is_weighted else len(variables)

    def compute_score(variable: int) -> tuple[int, float, float, int]:
        adjacent = neighbours[variable]
        if len(adjacent) > _MAX_SCORED_DEGREE:
            return block_index[variable], float("inf"), len(adjacent), variable
        if variable not in fill:
            fill[variable] = sum(
                weights[a] * (compute_weight(adjacent - neighbours[a]) - weights[a]) for a in adjacent
            )
        size = _compute_clique_size(variable, neighbours, cardinalities)
        return block_index[variable], fill[variable] * noise[variable], size * noise[variable], variable

    weights = cardinalities if is_weighted else [1] * len(cardinalities)
    # Twice the weight of the edges that a variable would add. A hub's is computed once its degree is low.
    fill: dict[int, int] = {}
    scores = {variable: compute_score(variable) for variable in neighbours}
    queue = sorted(scores.values())
    order, cost = [], 0
    while queue and cost < MAX_ORDER_COST:
        entry = heapq.heappop(queue)
        variable = entry[-1]
        if scores.get(variable) != entry:
            continue
        del scores[variable]
        order.append(variable)
        cost += _compute_clique_size(variable, neighbours, cardinalities)
        adjacent = neighbours.pop(variable)
        changed = set(adjacent)
        for a in adjacent:
            neighbours[a].remove(variable)
            if a in fill:
                fill[a] -= 2 * weights[variable] * compute_weight(neighbours[a] - adjacent)
        for a, b in combinations(adjacent, 2):
            if b not in neighbours[a]:
                common = neighbours[a] & neighbours[b]
                changed |= common
                for other in common & fill.keys():
                    fill[other] -= 2 * weights[a] * weights[b]
                for end, other in ((a, b), (b, a)):
                    if end in fill:
                        fill[end] += 2 * weights[other] * compute_weight(neighbours[end] - common)
                    neighbours[end].add(other)
        for other in changed:
            scores[other] = compute_score(other)
            heapq.heappush(queue, scores[other])
    return cost, order
