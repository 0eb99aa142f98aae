"""The jointly best states of each row's unobserved cells. Variables without a column are summed out."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from netpoly_runtime.engines.deferred import DeferredEngine
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.errors import ImpossibleEvidence, NotCompiled, TooLarge
from netpoly_runtime.evidence.codes import convert_codes_to_indicators
from netpoly_runtime.ir.program import MAX_ENUMERATED_STATES, ProgramKind
from netpoly_runtime.queries.context import QueryContext
from netpoly_runtime.queries.most_probable import estimate_traceback_seconds, trace_rows
from netpoly_runtime.semiring import TIE_TOLERANCE
from netpoly_runtime.utils.progress_bar import show_progress
from netpoly_runtime.utils.threads import get_thread_count

_SECONDS_PER_BATCH = 0.25
_FALLBACK_ROW_SECONDS = 0.01


def impute_codes(
    context: QueryContext, codes: np.ndarray, names: Sequence[str], threads: int | None
) -> np.ndarray:
    """Return `codes` with a state for each of `names`, which are in the network's order.

    An impossible row keeps its gaps.
    """
    columns = [context.schema.variable_index[name] for name in names]
    incomplete = np.flatnonzero((codes[:, columns] < 0).any(axis=1))
    if not len(incomplete):
        return codes
    rows = np.ascontiguousarray(codes[incomplete])
    _, first, inverse = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), True, True)
    rows = rows[first]
    fill_rows, row_seconds = _select_method(context, names, threads)
    batch_size = max(1, int(_SECONDS_PER_BATCH / row_seconds))
    with show_progress("Imputing", len(rows), len(rows) * row_seconds) as advance:
        for start in range(0, len(rows), batch_size):
            fill_rows(batch := rows[start : start + batch_size])
            advance(len(batch))
    filled = codes.copy(order="K")
    filled[incomplete] = rows[inverse]
    return filled


def _select_method(
    context: QueryContext, names: Sequence[str], threads: int | None
) -> tuple[Callable[[np.ndarray], None], float]:
    """Return a function that fills rows of codes in place, and its estimated time for one row."""
    schema = context.schema
    if not isinstance(context.engine, DeferredEngine):
        is_mpe = len(names) == len(schema.variables) or schema.possibilistic
        key = (ProgramKind.MPE, ()) if is_mpe else (ProgramKind.MAP, names)
        with suppress(NotCompiled, TooLarge):
            engine = context.get_engine("impute", *key)
            return partial(_fill_by_traceback, engine, names, threads), estimate_traceback_seconds(engine)
    return partial(_fill_each_row, context, names, threads), _FALLBACK_ROW_SECONDS


def _fill_by_traceback(
    engine: ExactEngine, names: Sequence[str], threads: int | None, codes: np.ndarray
) -> None:
    schema = engine.schema.derive(None, None)
    states, _ = trace_rows(
        engine,
        names,
        lambda start, stop: convert_codes_to_indicators(schema, codes[start:stop]),
        len(codes),
        threads,
    )
    columns = [schema.variable_index[name] for name in names]
    codes[:, columns] = np.maximum(codes[:, columns], states.T)


def _fill_each_row(
    context: QueryContext, names: Sequence[str], threads: int | None, codes: np.ndarray
) -> None:
    """Maximise over only the row's own gaps, which may fit where all of `names` do not."""
    schema = context.schema.derive(None, None)
    for row in codes:
        gaps = [name for name in names if row[schema.variable_index[name]] < 0]
        columns = [schema.variable_index[name] for name in gaps]
        has_few_states = schema.count_joint_states(gaps) <= MAX_ENUMERATED_STATES
        if has_few_states and not isinstance(context.engine, DeferredEngine):
            states = np.indices([len(schema.states[name]) for name in gaps]).reshape(len(gaps), -1)
            completions = np.tile(row, (states.shape[1], 1))
            completions[:, columns] = states.T
            engine = context.extend_targets("impute", *names)
            _, log_values = engine.evaluate_batch(completions, [0], get_thread_count(threads))
            if log_values.max() > -np.inf:
                row[:] = completions[np.argmax(log_values >= log_values.max() - TIE_TOLERANCE)]
            continue
        lam = convert_codes_to_indicators(schema, row[None])[0]
        with suppress(ImpossibleEvidence):
            labels, states, _ = context.trace_states(ProgramKind.MAP, gaps, lam, schema.semiring.maximising)
            pairs = zip(gaps, states[:, 0].tolist(), strict=True)
            row[columns] = [schema.states[name].index(labels[name][state]) for name, state in pairs]
