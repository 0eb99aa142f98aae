"""Colombo and Maathuis' PC-stable, with colliders ranked by p-value as in Ramsey's PC-Max."""

from itertools import combinations

import networkx as nx
import numpy as np

from netpoly.learning.data.counting import Graph
from netpoly.learning.structure.constraints import convert_to_graph
from netpoly.learning.structure.equivalence import extend_to_dag
from netpoly.learning.structure.independence import IndependenceTester
from netpoly.learning.structure.search_problem import SearchProblem

Separators = dict[tuple[int, int], tuple[float, list[int]]]
"""For each separated pair, in increasing order: a p-value, and the conditioning set that has it."""


def run_pc(problem: SearchProblem) -> Graph:
    """Return one DAG of the equivalence class that the independence tests give."""
    tester = IndependenceTester(problem.codes, problem.cardinalities, problem.weights)
    allowed = problem.constraints.allowed
    required = [
        (parent, child) for child, parents in enumerate(problem.constraints.required) for parent in parents
    ]
    skeleton = _find_skeleton(problem, tester, required)
    arcs = nx.DiGraph(required)
    arcs.add_nodes_from(skeleton)
    for first, second in list(skeleton.edges):
        if allowed[first, second] != allowed[second, first]:
            parent, child = (first, second) if allowed[first, second] else (second, first)
            if nx.has_path(arcs, child, parent):
                skeleton.remove_edge(parent, child)  # One direction is forbidden, and the other is a cycle.
            else:
                arcs.add_edge(parent, child)
    for first, middle, second in _find_colliders(skeleton, tester, problem.options.max_separator_size):
        if not (nx.has_path(arcs, middle, first) or nx.has_path(arcs, middle, second)):
            arcs.add_edges_from([(first, middle), (second, middle)])
    return extend_to_dag(skeleton, arcs)


def _find_skeleton(
    problem: SearchProblem, tester: IndependenceTester, required: list[tuple[int, int]]
) -> nx.Graph:
    """Remove the edges of the pairs that a set of neighbours separates, with sets of increasing size."""
    allowed, level = problem.constraints.allowed, float(problem.options.significance_level)
    is_adjacent, is_required = allowed | allowed.T, np.zeros_like(allowed)
    for parent, child in required:
        is_required[parent, child] = is_required[child, parent] = True
    is_adjacent |= is_required
    for size in range(min(problem.options.max_separator_size, len(allowed)) + 1):
        neighbours = convert_to_graph(
            is_adjacent
        )  # Fixed for each size, so the order of tests has no effect.
        pairs = np.argwhere(np.triu(is_adjacent & ~is_required)).tolist()
        for completed_count, pair in enumerate(pairs, 1):
            # The smaller neighbourhood has fewer subsets.
            for variable in sorted(pair, key=lambda each: len(neighbours[each]))[: 2 if size else 1]:
                candidates = [other for other in neighbours[variable] if other not in pair] if size else []
                if (
                    len(candidates) >= size
                    and tester.find_separator(pair[0], pair[1], candidates, size, level)[0] > level
                ):
                    is_adjacent[pair, pair[::-1]] = False
                    break
            problem.on_progress(completed_count, len(pairs))
    return nx.from_numpy_array(is_adjacent)


def _find_colliders(
    skeleton: nx.Graph, tester: IndependenceTester, max_size: int
) -> list[tuple[int, int, int]]:
    """Return the unshielded triples whose ends have their best p-value without the middle, best first."""
    separators: Separators = {}
    colliders = []
    for middle in skeleton:
        for pair in combinations(sorted(skeleton[middle]), 2):
            if skeleton.has_edge(*pair):
                continue
            if pair not in separators:
                separators[pair] = max(
                    (
                        tester.find_separator(*pair, sorted(skeleton[end]), size)
                        for end in pair
                        for size in range(min(max_size, len(skeleton[end])) + 1)
                    ),
                    key=lambda result: result[0],
                )
            p_value, separator = separators[pair]
            if middle not in separator:
                colliders.append((-p_value, pair[0], middle, pair[1]))
    return [(first, middle, second) for _, first, middle, second in sorted(colliders)]
