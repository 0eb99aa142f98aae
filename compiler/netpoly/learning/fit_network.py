"""`fit`: parameter learning for a network whose graph is given."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from netpoly.driver.sequence_sources import resolve_dynamic_source
from netpoly.learning.data.dataset import OnUnknown
from netpoly.learning.data.weights import Weights
from netpoly.learning.diagnostics import SparseDataWarning, issue_warning
from netpoly.learning.given_structure import GivenStructure, read_structure, require_bayesian
from netpoly.learning.observations import TABLE_OPTIONS, TYPE_OPTIONS, TableOptions, open_observations
from netpoly.learning.options import EstimationOptions, validate_option_names
from netpoly.learning.parameters.em import estimate_parameters
from netpoly.learning.parameters.gate_expansion import GateExpansion
from netpoly.learning.parameters.priors import Cpts, build_prior
from netpoly.network.definition import Network
from netpoly.network.dynamic import DynamicNetwork
from netpoly.utils.progress import Progress, ignore_progress
from netpoly_runtime.dataframes.encoding import format_row_index
from netpoly_runtime.errors import NetpolyError
from netpoly_runtime.messages import join_truncated
from netpoly_runtime.parameters.rows import format_parent_states
from netpoly_runtime.sequences.grouping import SequenceColumns
from netpoly_runtime.utils.arguments import as_tuple

FIT_OPTIONS = ("pseudocount", "iterations", "trust", "fixed", *TABLE_OPTIONS, *TYPE_OPTIONS)


def fit(
    net: Any,
    table: Any,
    pseudocount: Any = None,
    iterations: int | None = None,
    *,
    trust: float | None = None,
    weights: Any = None,
    fixed: Any = None,
    columns: Mapping[Any, str] | None = None,
    ignore: Any = None,
    missing: Any = None,
    on_unknown: OnUnknown = "error",
    sheet: str | None = None,
    decimal: str | None = None,
    sequence: Any = None,
    order: Any = None,
    step: Any = None,
    progress: Progress = ignore_progress,
    **type_options: Any,
) -> Any:
    """Return `net` with its CPTs, links and leaks estimated from `table`.

    net: a Network or a model file; a Builder, whose variables need no tables; or only a graph, as a list of
        arcs or a networkx or pgmpy DAG. The table then determines the states, as in `learn`, whose options
        target, cuts, bins, categorical and numeric apply.
    pseudocount: the Dirichlet prior, as one number or {variable: array shaped like its CPT}. The default
        is 1, or 0 with `trust`; 0 alone gives maximum likelihood.
    iterations: the number of EM steps, for missing values and gates. By default EM runs to convergence.
    trust: add each row of `net`'s CPTs to the prior, with this equivalent sample size.
    weights: a column's name, or a number for each row. A row of weight w counts as w rows.
    fixed: the variables that keep their CPTs or gates.
    columns, ignore, missing, on_unknown, sheet, decimal: as in `score`.
    sequence, order, step: for a dynamic network, as in `filter_sequences`. Its zeros stay.
    """
    validate_option_names(type_options, (*FIT_OPTIONS, "progress"))
    options = EstimationOptions(pseudocount, iterations)
    table_options = TableOptions(weights, columns, ignore, missing, on_unknown, sheet, decimal)
    sequence_columns = SequenceColumns.from_options(sequence, order, step)
    if isinstance(net := resolve_dynamic_source(net), DynamicNetwork):
        from netpoly.learning.fit_sequences import fit_sequences

        validate_option_names(type_options, (*FIT_OPTIONS[: -len(TYPE_OPTIONS)], "sequence", "order", "step"))
        return fit_sequences(net, table, sequence_columns, table_options, options, trust, fixed, progress)
    if sequence_columns.names:
        raise NetpolyError("Each of sequence, order and step needs a dynamic network.")
    structure = require_bayesian(read_structure(net))
    fixed_names = parse_fixed_names(structure, fixed)
    with open_observations(structure, table, table_options, type_options, progress) as observations:
        network, codes, source, _ = observations
        return fit_codes(
            network, codes, source.weights, options, progress, trust, fixed_names, source.format_row
        )


def parse_fixed_names(structure: GivenStructure, fixed: Any) -> tuple[str, ...]:
    names = tuple(map(str, as_tuple(fixed)))
    for name in filter(structure.unspecified_names.__contains__, names):
        raise NetpolyError(
            f"fixed names {name!r}, which has no table to keep. Pass a Builder or a Network with it."
        )
    return names


def fit_codes(
    network: Network,
    codes: np.ndarray,
    weights: Weights,
    options: EstimationOptions,
    progress: Progress = ignore_progress,
    trust: float | None = None,
    fixed: Sequence[str] = (),
    format_row: Callable[[int], str] = format_row_index,
) -> Network:
    """`fit` for state codes: variables × rows, -1 where missing."""
    latent_names = [name for name, column in zip(network.variables, codes, strict=True) if column.max() < 0]
    expansion = GateExpansion(network)
    prior = build_prior(expansion, latent_names, options.pseudocount, trust, fixed)
    if latent_names:
        issue_warning(
            f"The table has no values for {join_truncated(list(map(repr, latent_names)))}. EM fits such "
            "hidden variables; one without an observed descendant keeps its CPT.",
            SparseDataWarning,
        )
    estimate = estimate_parameters(
        expansion.network,
        expansion.pad_codes(codes),
        weights,
        prior,
        options.iterations,
        progress,
        format_row,
    )
    report_unobserved_configurations(
        network, {name: counts for name, counts in estimate.counts.items() if name not in prior.fallbacks}
    )
    return expansion.collapse_gates(estimate.cpts)


def report_unobserved_configurations(network: Network, counts: Cpts) -> None:
    descriptions = []
    for name, family_counts in counts.items():
        if len(empty_rows := np.flatnonzero(family_counts.sum(axis=1) == 0)):
            suffix = f" and {len(empty_rows) - 1} more" if len(empty_rows) > 1 else ""
            parents = {parent: network.states(parent) for parent in network.parents(name)}
            descriptions.append(f"{name!r} given {format_parent_states(parents, int(empty_rows[0]))}{suffix}")
    if descriptions:
        issue_warning(
            "Some parent combinations occur in no row of the table, so the prior alone sets their "
            f"probabilities (uniform, if there is none): {join_truncated(descriptions, 3, '; ')}.",
            SparseDataWarning,
        )
