"""Cooper and Herskovits' K2 search."""

import numpy as np

from netpoly.learning.data.counting import Graph
from netpoly.learning.structure.search_problem import SearchProblem


def run_k2(problem: SearchProblem) -> Graph:
    """Add each variable's best parent until none improves its score. The earliest of tied parents wins.

    The constraints must allow only arcs from earlier variables. K2 never removes an arc, so it starts from
    the required arcs rather than from the initial graph.
    """
    scorer, constraints, graph = problem.create_scorer("k2"), problem.constraints, []
    for child, parents in enumerate(constraints.required):
        is_candidate = constraints.allowed[:, child].copy()
        while len(parents) < constraints.max_parents:
            is_candidate[list(parents)] = False
            _, gains = scorer.score_toggles(child, parents, is_candidate)
            if gains.max() <= scorer.tolerance:
                break
            parents = tuple(sorted((*parents, int(np.argmax(gains >= gains.max() - scorer.tolerance)))))
        graph.append(parents)
        problem.on_progress(child + 1, len(constraints.required))
    return tuple(graph)
