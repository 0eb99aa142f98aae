"""`bootstrap_arcs`: how often each arc is learnt from resampled rows."""

from collections import Counter
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl

from netpoly.learning.data.weights import merge_equal_rows
from netpoly.learning.learn_network import build_search_problem, load_dataset, parse_learning_options
from netpoly.learning.structure.equivalence import find_compelled_parents
from netpoly.learning.structure.registry import get_algorithm_name
from netpoly.learning.structure.search_problem import SearchProblem
from netpoly.learning.structure.structural_em import search_structure
from netpoly.utils.progress import ignore_progress
from netpoly_runtime.errors import NetpolyError
from netpoly_runtime.utils.arguments import require_integer
from netpoly_runtime.utils.progress_bar import show_progress

_SCHEMA = {"parent": pl.String, "child": pl.String, "strength": pl.Float64, "direction": pl.Float64}


def bootstrap_arcs(table: Any, replicate_count: int = 200, **options: Any) -> pl.DataFrame:
    """Learn a graph from each of `replicate_count` resamples of the rows, and count its arcs.

    The options are `learn`'s, except that `restarts` defaults to 0. The whole table determines the states
    and cut points. The result has a row for each direction of each pair that is ever adjacent, strongest
    first. `strength` is the fraction of replicates in which the pair is adjacent, and `direction` the
    fraction of those with the arc from `parent` to `child`; an arc that could be reversed counts half.
    """
    require_integer("replicate_count", replicate_count, 1)
    for name in filter(options.__contains__, ("pseudocount", "iterations")):
        raise NetpolyError(f"bootstrap_arcs fits no CPTs, so it does not take the option {name}.")
    parsed = parse_learning_options(**options)
    if get_algorithm_name(parsed.search) == "hill-climbing" and "restarts" not in options:
        parsed = replace(parsed, search=replace(parsed.search, restarts=0))
    dataset = load_dataset(table, parsed)
    problem = build_search_problem(dataset, parsed)
    rows, weights = merge_equal_rows(problem.codes, problem.weights)
    codes, probabilities = problem.codes.take(rows, axis=1), weights / weights.sum()
    random, draw_count = np.random.default_rng(parsed.search.seed), max(1, round(weights.sum()))

    def learn_replicate() -> list[tuple[int, int]]:
        frequencies = random.multinomial(draw_count, probabilities)
        rows = np.flatnonzero(frequencies)
        return _learn_half_arcs(
            replace(problem, codes=codes.take(rows, axis=1), weights=frequencies[rows].astype(float))
        )

    start_time = perf_counter()
    arc_counts = Counter(learn_replicate())
    # A caller's own `progress` replaces the bar.
    seconds = (perf_counter() - start_time) * replicate_count * (parsed.progress is ignore_progress)
    with show_progress("Bootstrapping", replicate_count - 1, seconds) as advance:
        for completed_count in range(2, replicate_count + 1):
            arc_counts.update(learn_replicate())
            advance(1)
            parsed.progress("Bootstrapping", completed_count, replicate_count)
    names, records = dataset.names, []
    for parent, child in sorted({*arc_counts, *(arc[::-1] for arc in arc_counts)}):
        count, total = arc_counts[parent, child], arc_counts[parent, child] + arc_counts[child, parent]
        records.append((names[parent], names[child], total / (2 * replicate_count), count / total))
    result = pl.DataFrame(records, _SCHEMA, orient="row")
    return result.sort("strength", "direction", descending=True, maintain_order=True)


def _learn_half_arcs(problem: SearchProblem) -> list[tuple[int, int]]:
    """Return each learnt arc twice; or once in each direction, if neither data nor constraints direct it."""
    parents = dict(enumerate(search_structure(problem, ignore_progress)[0]))
    constraints, arcs = problem.constraints, []
    for child, compelled_parents in find_compelled_parents(parents).items():
        for parent in parents[child]:
            is_constrained = parent in constraints.required[child] or not constraints.allowed[child, parent]
            is_directed = is_constrained or parent in compelled_parents
            arcs += [(parent, child), (parent, child) if is_directed else (child, parent)]
    return arcs
