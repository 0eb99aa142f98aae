"""`mpe` and `map`: the best joint state of all the variables, or of some."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from netpoly_runtime.backends.cpu.cost_model import NANOSECOND, estimate_program_seconds
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.errors import TooLarge
from netpoly_runtime.evidence.codes import convert_codes_to_indicators
from netpoly_runtime.evidence.indicators import Evidence
from netpoly_runtime.ir.program import MAX_ENUMERATED_STATES, ProgramKind
from netpoly_runtime.queries.context import QueryContext
from netpoly_runtime.queries.joint import compute_joint_values, validate_variables
from netpoly_runtime.results.text import format_table, nan_to_none
from netpoly_runtime.schema import Names
from netpoly_runtime.utils.threads import get_thread_count, map_row_chunks


@dataclass(frozen=True, repr=False)
class Assignment:
    states: dict[str, str]
    log_value: float
    """The natural log of the probability or possibility of these states and the evidence together."""

    def to_dict(self) -> dict[str, Any]:
        return {"states": dict(self.states), "log_value": nan_to_none(self.log_value)}

    def __repr__(self) -> str:
        table = format_table([("variable", "state"), *self.states.items()])
        return f"{table}\nlog_value = {self.log_value:.10g}"


def find_mpe(context: QueryContext, evidence: Evidence | None) -> Assignment:
    return _find_by_traceback(
        context, ProgramKind.MPE, context.schema.variables, context.encode_evidence(evidence)
    )


def compute_mpe_columns(
    context: QueryContext,
    codes: np.ndarray,
    names: Sequence[str],
    is_skipped: np.ndarray,
    threads: int | None,
) -> list[np.ndarray]:
    """Return each of `names` in each row's MPE, then its log value.

    Impossible and skipped rows have no states.
    """
    schema, engine = context.schema, context.get_engine("mpe", ProgramKind.MPE)
    states, log_values = trace_rows(
        engine,
        names,
        lambda start, stop: convert_codes_to_indicators(schema, codes[start:stop]),
        len(codes),
        threads,
    )
    states[:, is_skipped], log_values[is_skipped] = -1, np.nan
    labels = (np.array([*schema.states[name], None], object) for name in names)
    return [*(label[column] for label, column in zip(labels, states, strict=True)), log_values]


def trace_rows(
    engine: ExactEngine,
    names: Sequence[str],
    create_indicators: Callable[[int, int], np.ndarray],
    row_count: int,
    threads: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best states (len(names), row_count), -1 in an impossible row, and the log values.

    create_indicators: returns the evidence of the rows from a start to a stop.
    """
    variables, semiring = engine.number_traced_variables(names), engine.schema.semiring.maximising
    states, log_values = np.empty((len(names), row_count), np.int32), np.empty(row_count)

    def evaluate_chunk(start: int, stop: int) -> None:
        lam = create_indicators(start, stop)
        selected, log_values[start:stop] = engine.run_traceback(lam, semiring, variables)
        states[:, start:stop] = selected[:, :, 0]

    map_row_chunks(evaluate_chunk, row_count, estimate_traceback_seconds(engine), get_thread_count(threads))
    return states, log_values


def estimate_traceback_seconds(engine: ExactEngine) -> float:
    """Estimate one row's time, which includes a copy of all its inputs."""
    program = engine.program
    return estimate_program_seconds(program, engine.schema, 0.25) + program.signature.input_count * NANOSECOND


def find_marginal_map(context: QueryContext, variables: Names, evidence: Evidence | None) -> Assignment:
    schema = context.schema
    requested, lam = validate_variables(schema, variables), context.encode_evidence(evidence)
    # In the network's order, so that the order of `variables` does not decide a tie.
    names = tuple(sorted(requested, key=schema.variable_index.__getitem__))
    if schema.count_joint_states(names) > MAX_ENUMERATED_STATES:
        best = _find_by_traceback(context, ProgramKind.MAP, names, lam)
    else:
        best = _find_by_enumeration(context, "map", names, lam)
    return Assignment({name: best.states[name] for name in requested}, best.log_value)


def _find_by_enumeration(
    context: QueryContext, query: str, names: Sequence[str], lam: np.ndarray
) -> Assignment:
    values, log_evidence = compute_joint_values(context, query, names, lam)
    posteriors = values.tolist()
    threshold = max(posteriors) * (1 - context.schema.semiring.maximising.tie_tolerance)
    entries = zip(product(*map(context.schema.states.__getitem__, names)), posteriors, strict=True)
    states, posterior = next(entry for entry in entries if entry[1] >= threshold)
    return Assignment(dict(zip(names, states, strict=True)), math.log(posterior) + log_evidence)


def _find_by_traceback(
    context: QueryContext, kind: ProgramKind, names: Sequence[str], lam: np.ndarray
) -> Assignment:
    schema = context.schema
    try:
        labels, states, log_value = context.trace_states(kind, names, lam, schema.semiring.maximising)
    except TooLarge:
        # Without the compiler's help, evidence may still leave few states open, as of a wide gate's parents.
        weights = {name: lam[schema.get_indicator_slice(name)] for name in names}
        free_names = [name for name in names if np.count_nonzero(weights[name]) > 1] or names[:1]
        if schema.count_joint_states(free_names) > MAX_ENUMERATED_STATES:
            raise
        best = _find_by_enumeration(context, kind, free_names, lam)
        fixed = {name: schema.states[name][weights[name].argmax()] for name in names}
        return Assignment(fixed | best.states, best.log_value)
    pairs = zip(names, states.ravel().tolist(), strict=True)
    return Assignment({name: labels[name][state] for name, state in pairs}, log_value)
