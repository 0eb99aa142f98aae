"""Time estimates that select forms and SIMD widths. They affect speed, and never a result."""

import math

import numpy as np

from netpoly_runtime.ir.contraction_table import ContractionTable
from netpoly_runtime.ir.program import Program, Table
from netpoly_runtime.ir.term_table import TermTable
from netpoly_runtime.schema import Schema

NANOSECOND = 1e-9

BYTE_CODE_WIDTH = 32
"""Batch kernels of this width hold state codes in bytes, so that a variable's fill one vector."""

LOAD_SECONDS, RELOAD_SECONDS = 0.5, 0.03
"""The time to load a kernel from the cache, with the import of Numba and without it."""

_JIT_SECONDS = {"formulas": 2.5, "table": 2.5, "sliced": 5.0}
_JIT_SECONDS_PER_UNROLLED_TERM = 3e-4

_CYCLE_SECONDS = 0.27 * NANOSECOND
_NEST_SLOT_NANOSECONDS = (15, 18, 21, 23, 26), (0, 0.06, 0.2, 0.55, 1)
"""The binary logarithms of arena sizes in bytes, and at each the cost of one row's slot."""

_DENSE_SLICED_SLOWDOWN = 3
"""The cost factor of a term where no table has zeros, so that arc consistency removes none."""

_UNROLLED_TIME_FRACTION = 0.6

_UNSLICED_SLOWDOWN = 4
"""The cost factor of a term in tensors that are not sliced, and so exceed the cache."""


def select_width(table: TermTable, max_state_count: int) -> int:
    """More lanes amortise the index loads; fewer keep the slots in the cache."""
    if table.slot_count < 8000 and max_state_count <= np.iinfo(np.int8).max:
        return BYTE_CODE_WIDTH
    return 16 if table.slot_count < 30_000 else 8


def estimate_row_seconds(table: Table, is_batch: bool, observed_fraction: float) -> float:
    if isinstance(table, ContractionTable):
        term_counts = table.expected_term_counts
        term_count = float(np.interp(observed_fraction, np.linspace(0, 1, len(term_counts)), term_counts))
        term_count *= 1 if table.constraints.constraint_count else _DENSE_SLICED_SLOWDOWN
        return estimate_sliced_seconds(table.tensor_count, term_count, observed_fraction)
    term_count = len(table.left)
    batch_cost = 0.04 if term_count < 20_000 else 0.08 if term_count < 300_000 else 0.13
    return (5 + term_count * (batch_cost if is_batch else 0.5)) * NANOSECOND


def estimate_slowdown(table: Table, lane_count: int) -> float:
    """Return the factor on `estimate_row_seconds`, which is for 8 lanes, on a processor with `lane_count`.

    Part of the sliced form's time is scalar work.
    """
    return 8 / lane_count if isinstance(table, TermTable) else 0.5 + 4 / lane_count


def estimate_jit_seconds(form: str, table: Table) -> float:
    """Estimate the time to compile a form's kernel with an empty cache."""
    unrolled_term_count = len(table.left) if isinstance(table, TermTable) and form == "formulas" else 0
    return LOAD_SECONDS + _JIT_SECONDS[form] + _JIT_SECONDS_PER_UNROLLED_TERM * unrolled_term_count


def estimate_nest_seconds(cycles: float, written_slot_count: int, slot_count: int, width: int) -> float:
    """Estimate one row's time in loop nests. Each slot that is written is read again from the arena."""
    arena_bytes = slot_count * width * 8
    seconds_per_slot = np.interp(math.log2(arena_bytes), *_NEST_SLOT_NANOSECONDS) * NANOSECOND
    return cycles * _CYCLE_SECONDS / width + written_slot_count * float(seconds_per_slot)


def estimate_program_seconds(program: Program, schema: Schema, observed_fraction: float) -> float:
    """Estimate the time of one row of a batch, in the program's faster form."""
    seconds = min(estimate_row_seconds(table, True, observed_fraction) for table in program.tables)
    seconds *= _UNROLLED_TIME_FRACTION if program.is_unrolled else 1
    return seconds + estimate_interface_seconds(program, schema)


def estimate_interface_seconds(program: Program, schema: Schema) -> float:
    """Estimate one row's time for its indicators, lookups and outputs."""
    starts, stops = schema.code_range
    lookups, output_count = program.lookups, sum(program.signature.group_sizes)
    lookup_cost = 0.08 * len(lookups.axis_variable) + 0.25 * len(lookups.entry_slot) if lookups else 0
    return (0.15 * int(stops[starts < 0].sum()) + lookup_cost + 0.3 * output_count) * NANOSECOND


def estimate_sliced_seconds(tensor_count: int, term_count: float, observed_fraction: float = 0.5) -> float:
    """Evidence removes terms, and also each tensor that only an observed target needs."""
    return (tensor_count * (37 - 25 * observed_fraction) + term_count * 0.07) * NANOSECOND


def find_crossover(terms: TermTable, contractions: ContractionTable, is_batch: bool) -> float:
    """Return the observed fraction from which slicing beats the term table; above 1 if it never does."""
    for fraction in np.linspace(0, 1, 41).tolist():
        if estimate_row_seconds(contractions, is_batch, fraction) < estimate_row_seconds(
            terms, is_batch, fraction
        ):
            return fraction
    return 2.0


def is_slicing_faster(table: ContractionTable, lam: np.ndarray, query_count: int) -> bool:
    """Whether `query_count` queries that are sliced by `lam` are faster than one that is not sliced."""
    domain_sizes = np.maximum(table.count_domain_sizes(lam), 1)
    sliced_terms, all_terms = table.count_terms(np.array([domain_sizes, table.cardinalities]))
    unsliced_seconds = estimate_sliced_seconds(table.tensor_count, _UNSLICED_SLOWDOWN * all_terms)
    return query_count * estimate_sliced_seconds(table.tensor_count, sliced_terms) < unsliced_seconds
