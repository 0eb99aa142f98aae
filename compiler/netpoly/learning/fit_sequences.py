"""`fit` for a dynamic network: EM on sequences, with each table tied across the steps."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from netpoly.learning.data.dataset import report_unused_columns
from netpoly.learning.data.loading import TableSource, open_table
from netpoly.learning.observations import TableOptions
from netpoly.learning.options import EstimationOptions
from netpoly.learning.parameters.em import EmStep, Estimate, break_latent_symmetry, iterate_em
from netpoly.learning.parameters.priors import Cpts, Prior, build_prior
from netpoly.learning.parameters.sequence_counts import SequenceCounter, TiedFamilies
from netpoly.network.dynamic import DynamicNetwork, format_previous_name
from netpoly.pipeline.problem.step import build_dynamic_schema
from netpoly.utils.progress import Progress
from netpoly_runtime.dataframes.scorer import EvidenceReader, ScoreOptions
from netpoly_runtime.errors import ModelError, NetpolyError, TableError
from netpoly_runtime.ir.step import DynamicSchema
from netpoly_runtime.messages import join_truncated
from netpoly_runtime.sequences.batch import SequenceBatch
from netpoly_runtime.sequences.grouping import SequenceColumns
from netpoly_runtime.sequences.scorer import build_batch, ignore_sequence_columns
from netpoly_runtime.utils.arguments import as_tuple

_TYPICAL_ITERATION_COUNT = 30


def fit_sequences(
    network: DynamicNetwork,
    table: Any,
    columns: SequenceColumns,
    table_options: TableOptions,
    options: EstimationOptions,
    trust: float | None,
    fixed: Any,
    progress: Progress,
) -> DynamicNetwork:
    dynamic = build_dynamic_schema(network)
    if network.kind != "bayesian":
        raise ModelError(f"Counts give probabilities, so a {network.kind} network cannot be fitted.")
    if table_options.weights is not None:
        raise NetpolyError("weights does not apply to a dynamic network, whose rows are steps of sequences.")
    expected_columns = [*network.variables, *map(str, (*columns.names, *(table_options.columns or ())))]
    states = [state for name in network.variables for state in network.states(name)]
    file_options = table_options.sheet, table_options.decimal, states
    with open_table(table, expected_columns, table_options.missing, progress, *file_options) as source:
        batch, first_rows = _read_batch(dynamic, source, columns, table_options)
        observed = {name for name, codes in zip(batch.names, batch.codes, strict=True) if codes.max() >= 0}
        latent_names = [name for name in network.variables if name not in observed | {*batch.weights}]
        families = TiedFamilies(network)
        prior = _build_tied_prior(families, latent_names, options.pseudocount, trust, as_tuple(fixed))
        cpts = _choose_initial_cpts(families, prior, latent_names)
        shapes = {name: cpt.shape for name, cpt in cpts.items()}
        counter = SequenceCounter(
            families, dynamic, batch, shapes, options.iterations or _TYPICAL_ITERATION_COUNT
        )

        def run_step(cpts: Cpts) -> EmStep:
            counts, log_evidence = counter.compute_expected_counts(cpts)
            objective = log_evidence.sum()
            with np.errstate(divide="ignore"):
                for name, alpha in prior.pseudocounts.items():
                    objective += alpha[alpha > 0] @ np.log(cpts[name][alpha > 0])
            estimate = Estimate(prior.compute_posterior_means(counts), counts)
            return EmStep(float(objective), estimate, first_rows[log_evidence == -np.inf])

        first_step = run_step(cpts)
        _reject_impossible_sequences(first_step.impossible_rows, source.format_row)
    return families.replace_cpts(iterate_em(run_step, first_step, options.iterations, progress).cpts)


def _read_batch(
    dynamic: DynamicSchema, source: TableSource, columns: SequenceColumns, options: TableOptions
) -> tuple[SequenceBatch, np.ndarray]:
    """Return the evidence, and each sequence's first row."""
    if options.on_unknown == "flag":
        raise NetpolyError("on_unknown must be 'error' or 'missing' when fitting, not 'flag'.")
    keywords = {name: getattr(options, name) for name in ("columns", "ignore", "missing", "on_unknown")}
    schema, header = dynamic.schema, source.frame.columns
    score_options = ignore_sequence_columns(
        schema, header, columns, ScoreOptions(decimal=source.decimal, **keywords)
    )
    reader = EvidenceReader(schema, header, score_options)
    known_columns = {*score_options.ignore, *(column for _, column in reader.columns.list_columns())}
    report_unused_columns([name for name in header if name not in known_columns])
    index = columns.index_steps(source.frame, source.format_row, source.decimal)
    evidence = reader.encode_evidence(source.frame, source.format_row)
    return build_batch(schema, reader.columns, evidence, index), index.first_rows


def _build_tied_prior(
    families: TiedFamilies,
    latent_names: list[str],
    pseudocount: Any,
    trust: float | None,
    fixed: tuple[Any, ...],
) -> Prior:
    """A zero gets no pseudocount, and a row without counts keeps its values, so zeros stay."""
    network, initial_names = families.network, families.initial_names
    for name in fixed:
        if name not in initial_names.values():
            network.variable(name)  # Raises for an unknown name.
    if isinstance(pseudocount, Mapping):
        shared = {
            initial_names[n]: value
            for n, value in pseudocount.items()
            if n in initial_names and np.isscalar(value)
        }
        pseudocount = shared | dict(pseudocount)

    def add_copies(names: Any) -> list[str]:
        lagged = (format_previous_name(name) for name in names if name in network.interface)
        return [*names, *lagged, *(initial_names[name] for name in names if name in initial_names)]

    roots = map(format_previous_name, network.interface)
    prior = build_prior(
        families.expansion, add_copies(latent_names), pseudocount, trust, [*add_copies(fixed), *roots]
    )
    cpts = {name: families.expansion.network.rows(name) for name in prior.pseudocounts}
    pseudocounts = {name: alpha * (cpts[name] > 0) for name, alpha in prior.pseudocounts.items()}
    return replace(prior, pseudocounts=pseudocounts, fallbacks=cpts)


def _choose_initial_cpts(families: TiedFamilies, prior: Prior, latent_names: list[str]) -> Cpts:
    """Start from the given CPTs, perturbed only if no child tells any two states of a latent variable apart.

    Two states with equal emissions are no symmetry here, because their transitions can differ.
    """
    network = families.expansion.network

    def has_effect(name: str) -> bool:
        tables = (
            (network.table(child), network.parents(child).index(name)) for child in network.get_children(name)
        )
        return any(np.ptp(table, axis=axis).any() for table, axis in tables)

    codes = [[-1 if name in latent_names and not has_effect(name) else 0] for name in network.variables]
    return break_latent_symmetry(network, np.array(codes), dict(prior.fallbacks))


def _reject_impossible_sequences(first_rows: np.ndarray, format_row: Callable[[int], str]) -> None:
    if len(first_rows):
        raise TableError(
            f"{join_truncated(list(map(format_row, first_rows[:4].tolist())), 3)}: the row's sequence is "
            f"impossible under the network's zeros, which EM keeps ({len(first_rows):,} in all). Correct "
            "the table, or replace a zero by a small probability."
        )
