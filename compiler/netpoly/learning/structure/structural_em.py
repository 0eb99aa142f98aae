"""Structure search on a dataset that may have missing values: directly, or by structural EM."""

from dataclasses import replace
from functools import partial

import numpy as np

from netpoly.learning.data.counting import Graph
from netpoly.learning.parameters.gibbs import GibbsImputer
from netpoly.learning.parameters.priors import normalise_rows
from netpoly.learning.structure.registry import get_search
from netpoly.learning.structure.search_problem import SearchProblem
from netpoly.utils.progress import Progress

_MAX_ROUNDS = 10
"""Sampling noise can change a marginal arc in every round, so the graph need not reach a fixed point."""

_SWEEPS_PER_ROUND = 6


def search_structure(problem: SearchProblem, progress: Progress) -> tuple[Graph, list[np.ndarray] | None]:
    """Return the graph and, if missing values were imputed, the estimated counts of its families."""
    search = get_search(problem.options)
    if search.takes_missing_values or problem.codes.min() >= 0:
        return search.run(replace(problem, on_progress=partial(progress, "Searching"))), None
    return _run_structural_em(problem, progress)


def _run_structural_em(problem: SearchProblem, progress: Progress) -> tuple[Graph, list[np.ndarray]]:
    """Alternate structure search with Gibbs sampling of the missing values from the current network.

    The search needs expected counts of families that the current network lacks, which its circuit cannot
    compute. Sampling estimates all of them.
    """
    imputer = GibbsImputer(problem.codes, problem.cardinalities, problem.weights, problem.options.seed)
    problem = replace(
        problem, codes=imputer.codes, weights=imputer.weights, replica_count=imputer.replica_count
    )
    for round_index in range(_MAX_ROUNDS):
        on_progress = partial(progress, f"Searching, round {round_index + 1}")
        graph = get_search(problem.options).run(replace(problem, on_progress=on_progress))
        if round_index and graph == problem.constraints.initial:
            break
        problem = replace(problem, constraints=replace(problem.constraints, initial=graph))
        for _ in range(_SWEEPS_PER_ROUND):
            imputer.run_sweep(graph, [normalise_rows(counts + 1) for counts in imputer.count_families(graph)])
    return graph, imputer.count_families(graph)
