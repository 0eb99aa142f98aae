"""Naive Bayes, and the maximum-likelihood trees of Chow and Liu and of tree-augmented naive Bayes (TAN)."""

import numpy as np

from netpoly.learning.data.counting import Graph
from netpoly.learning.structure.search_problem import SearchProblem


def run_naive_bayes(problem: SearchProblem) -> Graph:
    target = problem.constraints.target
    assert target is not None
    return tuple(() if child == target else (target,) for child in range(len(problem.cardinalities)))


def run_chow_liu(problem: SearchProblem) -> Graph:
    """The root is the target, or else the first variable."""
    is_pending = np.ones(len(problem.cardinalities), bool)
    return _add_spanning_tree(problem, ((),) * len(is_pending), is_pending, problem.constraints.target)


def run_tan(problem: SearchProblem) -> Graph:
    """The root of the features' tree is the first feature."""
    is_pending = np.arange(len(problem.cardinalities)) != problem.constraints.target
    return _add_spanning_tree(problem, run_naive_bayes(problem), is_pending, None)


def _add_spanning_tree(
    problem: SearchProblem, base: Graph, is_pending: np.ndarray, root: int | None
) -> Graph:
    """Connect the variables in `is_pending` by Prim's algorithm. In `base` they all have the same parents.

    An arc's gain in likelihood is proportional to the mutual information given those parents, so it is
    symmetric. A variable that cannot be connected, such as a constant, starts another tree.
    """
    scorer, graph = problem.create_scorer("log-likelihood"), list(base)
    best_gains, best_parents = np.full(len(base), -np.inf), np.full(len(base), -1)
    if root is not None:
        best_gains[root] = 0
    for completed_count in range(1, (total_count := int(is_pending.sum())) + 1):
        is_best = is_pending & (best_gains >= best_gains[is_pending].max() - scorer.tolerance)
        variable = int(is_best.argmax())
        is_pending[variable] = False
        if best_parents[variable] >= 0:
            graph[variable] = tuple(sorted((*base[variable], int(best_parents[variable]))))
        _, gains = scorer.score_toggles(
            variable, base[variable], is_pending & problem.constraints.allowed[variable]
        )
        is_better = gains > best_gains + scorer.tolerance
        best_gains[is_better], best_parents[is_better] = gains[is_better], variable
        problem.on_progress(completed_count, total_count)
    return tuple(graph)
