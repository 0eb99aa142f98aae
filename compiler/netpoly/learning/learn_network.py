"""`learn`: structure search, then parameter estimation."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from netpoly.learning.data.dataset import Dataset, build_dataset
from netpoly.learning.data.loading import TableSource, open_table
from netpoly.learning.diagnostics import issue_warning
from netpoly.learning.fit_network import fit_codes
from netpoly.learning.given_structure import build_uniform_network, read_structure
from netpoly.learning.options import LearningOptions, parse_options
from netpoly.learning.parameters.em import replace_cpts
from netpoly.learning.parameters.priors import normalise_rows
from netpoly.learning.structure.constraints import build_constraints
from netpoly.learning.structure.registry import validate_search_options
from netpoly.learning.structure.search_problem import SearchProblem
from netpoly.learning.structure.structural_em import search_structure
from netpoly.network.definition import Network

_START_INDEPENDENT_ALGORITHMS = "naive-bayes", "tan", "chow-liu", "pc"


def learn(
    table: Any, order: Sequence[str] | None = None, max_parents: int | None = None, **options: Any
) -> Network:
    """Learn a Bayesian network from a table or a file: by default K2 given an `order`, else hill climbing.

    Structure search: algorithm (also naive-bayes, tan, chow-liu or pc), initial, score, sample_size,
        required, forbidden, tiers, tabu, restarts, significance_level, max_separator_size, seed.
    Columns: target, cuts, bins, categorical, numeric, ignore, missing, sheet, decimal, weights.
    Parameter estimation, as in `fit`: pseudocount, iterations, progress.
    """
    parsed = parse_learning_options(order=order, max_parents=max_parents, **options)
    return learn_from_dataset(load_dataset(table, parsed), parsed)


def parse_learning_options(initial: Any = None, **keywords: Any) -> LearningOptions:
    """Validate all that can be validated before the table is read."""
    parents = None if initial is None else read_structure(initial).parents
    if parents is not None and (algorithm := keywords.get("algorithm")) in _START_INDEPENDENT_ALGORITHMS:
        issue_warning(f"The option initial has no effect on the result of the algorithm {algorithm!r}.")
        parents = None
    options = parse_options(initial=parents, **keywords)
    validate_search_options(options.search, options.columns.target)
    return options


def open_learning_table(table: Any, options: LearningOptions) -> AbstractContextManager[TableSource]:
    columns = options.columns
    return open_table(
        table,
        options.named_columns,
        columns.missing,
        options.progress,
        columns.sheet,
        columns.decimal,
        weights=columns.weights,
    )


def load_dataset(table: Any, options: LearningOptions) -> Dataset:
    """The table is not retained: the codes take a quarter of its memory."""
    with open_learning_table(table, options) as source:
        return build_dataset(source, options)


def build_search_problem(dataset: Dataset, options: LearningOptions) -> SearchProblem:
    if dataset.codes.min() < 0 <= dataset.codes.max():
        # An empty row would add to the sample size of a score, and the file readers omit it.
        dataset = dataset.select_rows(np.flatnonzero(dataset.codes.max(axis=0) >= 0))
    constraints = build_constraints(
        dataset.names, dataset.cardinalities, options.search, options.columns.target
    )
    return SearchProblem(dataset.codes, dataset.cardinalities, dataset.weights, constraints, options.search)


def learn_from_dataset(dataset: Dataset, options: LearningOptions) -> Network:
    problem, names = build_search_problem(dataset, options), dataset.names
    graph, imputed_counts = search_structure(problem, options.progress)
    parents = {
        name: [names[parent] for parent in indices] for name, indices in zip(names, graph, strict=True)
    }
    network = build_uniform_network(dataset.variables, parents)
    if imputed_counts is not None:
        cpts = (normalise_rows(counts + 1) for counts in imputed_counts)
        network = replace_cpts(network, dict(zip(names, cpts, strict=True)))
    return fit_codes(network, problem.codes, problem.weights, options.estimation, options.progress)
