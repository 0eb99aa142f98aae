"""`replace_tables`, `sweep_tables` and `do`: the model with other numbers, on the same compiled program."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from netpoly_runtime.backends.protocol import BatchOutput, RowInputs
from netpoly_runtime.engines.observed import ObservedEngine
from netpoly_runtime.engines.program_store import VariantStore
from netpoly_runtime.engines.replacement import ParametricProgram, TableReplacer
from netpoly_runtime.errors import ModelError
from netpoly_runtime.evidence.indicators import Evidence
from netpoly_runtime.ir.parameters import ParameterLayout
from netpoly_runtime.parameters.changes import Changes, count_variants, validate_tables, validate_variants
from netpoly_runtime.parameters.interventions import encode_interventions
from netpoly_runtime.queries.context import QueryContext
from netpoly_runtime.schema import Schema
from netpoly_runtime.utils.progress_bar import show_progress
from netpoly_runtime.utils.threads import ROWS_PER_BLOCK, get_thread_count

_VALUES_PER_BATCH = 2**18
"""This many entries are transposed within the cache."""

_MAX_BATCH_SECONDS = 0.5
_PLANNING_SECONDS = 0.5


def replace_tables(context: QueryContext, tables: Mapping[Any, Any]) -> QueryContext:
    return _create_variant(context, validate_tables(_get_layout(context), context.schema, tables))


def intervene(context: QueryContext, settings: Mapping[str, Any]) -> QueryContext:
    """A table whose rows are all equal makes its variable independent of the parents, as if it had none."""
    layout, tables = _get_layout(context), {}
    for name, row in encode_interventions(context.schema, settings).items():
        if not (blocks := layout.blocks_by_variable[name]) or blocks[0].part != "table":
            raise ModelError(
                f"{name!r} has a gate, which a compiled model cannot detach from its parents. "
                "Call `do` on the network, and compile the result."
            )
        tables[name] = np.tile(row, (len(blocks[0].rows), 1))
    return replace_tables(context, tables)


def sweep_tables(
    context: QueryContext, tables: Mapping[Any, Any], evidence: Evidence | None, threads: int | None
) -> BatchOutput:
    """Return the posteriors (target_state_count, variant_count), and each variant's log evidence."""
    schema, thread_count = context.schema, get_thread_count(threads)
    variants, lam = validate_variants(_get_layout(context), schema, tables), context.encode_evidence(evidence)
    if isinstance(context.engine, ObservedEngine):
        context.engine.require_findings(lam)
    count, changes = count_variants(variants), context.require_programs("tables").changes
    program = _get_replacer(context).select_program(changes | variants, count)
    row_seconds = program.batch_row_seconds if program else _PLANNING_SECONDS
    step = min(
        _VALUES_PER_BATCH // sum(block.rows.size for block in variants), _MAX_BATCH_SECONDS / row_seconds
    )
    batch_size = max(1, int(step) // ROWS_PER_BLOCK) * ROWS_PER_BLOCK if program else 1

    def evaluate_variants(rows: slice) -> BatchOutput:
        if program:
            batch = {block: entries[rows] for block, entries in variants.items()}
            return _evaluate_batch(program, changes, batch, lam, thread_count)
        variant = {block: entries[rows.start] for block, entries in variants.items()}
        values, log_evidence = _create_variant(context, variant).engine.evaluate_row(lam)
        return values[:, None], np.array([log_evidence])

    if 0 < count <= batch_size:
        return evaluate_variants(slice(0, count))
    values, log_evidence = np.empty((schema.value_count, count)), np.empty(count)
    with show_progress("Sweeping", count, count * row_seconds) as advance:
        for rows in (slice(start, min(start + batch_size, count)) for start in range(0, count, batch_size)):
            values[:, rows], log_evidence[rows] = evaluate_variants(rows)
            advance(rows.stop - rows.start)
    return values, log_evidence


def _evaluate_batch(
    program: ParametricProgram, changes: Changes, variants: Changes, lam: np.ndarray, thread_count: int
) -> BatchOutput:
    """Each variant is a row, whose inputs are its entries and the weights of soft findings."""
    engine, count = program.bind_changes(changes), count_variants(variants)
    schema = engine.schema
    codes, indicators = _split_findings(schema, lam)
    indices = [indicators, *(len(lam) + np.r_[program.vector.slices[block]] for block in variants)]
    inputs = [entries.T for entries in variants.values()]
    if len(indicators):
        inputs.insert(0, np.broadcast_to(lam[indicators, None], (len(indicators), count)))
    return engine.evaluate_batch(
        np.broadcast_to(codes, (count, len(codes))),
        range(len(schema.targets)),
        thread_count,
        RowInputs(np.concatenate(indices), np.concatenate(inputs) if len(inputs) > 1 else inputs[0]),
    )


def _split_findings(schema: Schema, lam: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the state codes of the hard findings, and the indices of the other indicators that are not 1."""
    starts = np.fromiter(schema.indicator_start.values(), np.int64)
    is_hard = (np.add.reduceat(lam > 0, starts) == 1) & (np.maximum.reduceat(lam, starts) == 1)
    is_hard &= schema.code_range[1] > 0  # A variable with one state need not be an input.
    codes = np.where(is_hard, np.maximum.reduceat((lam > 0) * np.arange(len(lam)), starts) - starts, -1)
    return codes, np.flatnonzero((lam != 1) & ~is_hard.repeat(np.diff(starts, append=len(lam))))


def _create_variant(context: QueryContext, changes: Changes) -> QueryContext:
    programs = VariantStore(context.require_programs("tables"), changes)
    return QueryContext(_get_replacer(context).create_engine(programs), programs, context.original or context)


def _get_layout(context: QueryContext) -> ParameterLayout:
    return context.require_programs("tables").layout


def _get_replacer(context: QueryContext) -> TableReplacer:
    return (context.original or context).get_cached(_create_replacer)


def _create_replacer(context: QueryContext) -> TableReplacer:
    return TableReplacer(context.engine, context.require_programs("tables"))
