"""`compute_score`: the score of a given graph on a table."""

from math import fsum, prod
from typing import Any

import numpy as np

from netpoly.learning.given_structure import read_structure, require_bayesian
from netpoly.learning.observations import TABLE_OPTIONS, TYPE_OPTIONS, open_observations, split_table_options
from netpoly.learning.options import MAX_CPT_SIZE, validate_option_names, validate_sample_size
from netpoly.learning.structure.scores import FamilyScorer, validate_score_name
from netpoly.utils.progress import Progress, ignore_progress
from netpoly_runtime.errors import TableError, TooLarge
from netpoly_runtime.messages import join_truncated


def compute_score(
    net: Any,
    table: Any,
    score: str = "bic",
    *,
    sample_size: float = 1.0,
    progress: Progress = ignore_progress,
    **options: Any,
) -> float:
    """Return the score of `net`'s graph on a complete `table`, in nats. Higher is better.

    score: "bic", "bdeu", "k2" or "log-likelihood", which is that of the maximum-likelihood CPTs. No score
    reads `net`'s own CPTs. sample_size: the equivalent sample size of BDeu.
    `net`, and the options that select and read columns and weights, are as in `fit`.
    """
    validate_option_names(options, ("sample_size", *TABLE_OPTIONS, *TYPE_OPTIONS, "progress"))
    validate_score_name(score)
    validate_sample_size(sample_size, score)
    structure = require_bayesian(read_structure(net))
    with open_observations(structure, table, *split_table_options(options), progress) as observations:
        network, codes, source, _ = observations
        if len(incomplete_rows := np.flatnonzero(codes.min(axis=0) < 0)):
            row = int(incomplete_rows[0])
            names = [repr(network.variables[index]) for index in np.flatnonzero(codes[:, row] < 0)]
            raise TableError(
                f"{source.format_row(row)} has no value for {join_truncated(names)}, and a score needs "
                f"complete rows. Remove or impute the {len(incomplete_rows):,} incomplete ones."
            )
    index_by_name = {name: index for index, name in enumerate(network.variables)}
    cardinalities = [len(network.states(name)) for name in network.variables]
    scorer = FamilyScorer(codes, cardinalities, score, sample_size, weights=source.weights)

    def score_variable(name: str) -> float:
        child, parents = index_by_name[name], [index_by_name[parent] for parent in network.parents(name)]
        if (entry_count := prod(cardinalities[member] for member in (*parents, child))) > MAX_CPT_SIZE:
            raise TooLarge(
                f"The family of {name!r} has {entry_count:,} entries; a score allows {MAX_CPT_SIZE:,}."
            )
        return scorer.score_family(child, parents)

    return fsum(map(score_variable, network.variables))
