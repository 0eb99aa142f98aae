"""Two lower bounds on the time of a row: writing its results, and its terms at the multiply-add peak."""

import ctypes
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

import netpoly
from benchmarks.harness.timing import measure_best_time
from benchmarks.harness.workloads import DEFAULT_FRACTION, Workload
from netpoly_runtime.backends.cpu.intrinsics.llvm_vector import INT64, Vector
from netpoly_runtime.backends.cpu.jit import get_vector_registers
from netpoly_runtime.backends.cpu.kernels.entry_points import compile_row_kernel
from netpoly_runtime.backends.cpu.machine_code import load_machine_code
from netpoly_runtime.backends.cpu.specialization import KernelSpec
from netpoly_runtime.backends.cpu.workspace import WorkspaceLayout
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.evidence.codes import convert_codes_to_indicators
from netpoly_runtime.model import get_context
from netpoly_runtime.utils.segments import multiply_segments

_CHAIN_COUNT, _CHAIN_LENGTH, _ITERATION_COUNT = 12, 32, 2000
_SAMPLED_ROW_COUNT = 128


class Floors(NamedTuple):
    """Microseconds per row."""

    memory: float
    arithmetic: float


def measure_floors(workload: Workload) -> Floors:
    codes = workload.rows[DEFAULT_FRACTION].codes
    engine = get_context(netpoly.compile(workload.network)).general_engine
    assert engine is not None
    shape = engine.schema.value_count + 1, len(codes)
    memory_seconds = measure_best_time(lambda: np.full(shape, 0.5), repeats=5) / len(codes)
    term_counts = [len(terms.left)] if (terms := engine.program.terms) else []
    if engine.program.contractions:
        term_counts.append(_count_sliced_terms(engine, codes[:_SAMPLED_ROW_COUNT]))
    return Floors(1e6 * memory_seconds, 1e6 * min(term_counts) * _measure_term_seconds())


def _count_sliced_terms(engine: ExactEngine, codes: np.ndarray) -> float:
    """Return the mean number of terms in the contractions that the sliced kernel computes for a row."""
    table = engine.program.contractions
    assert table is not None
    spec, contractions = KernelSpec("sliced", engine.program.semiring), table.contractions
    layout = WorkspaceLayout(spec, table, 0)
    workspace, values, total = layout.allocate(), np.empty(len(table.output_slot) - 1), 0.0
    for lam in convert_codes_to_indicators(engine.schema, codes):
        compile_row_kernel(spec)(lam.copy(), values, engine.cpu.packed_program, workspace)
        sizes = layout.get_region(workspace, "domain_sizes")[contractions.axis_variable].astype(float)
        is_needed = layout.get_region(workspace, "is_needed")[table.leaves.leaf_count :]
        total += multiply_segments(sizes, contractions.axis_start) @ is_needed
    return total / len(codes)


def _measure_term_seconds() -> float:
    """Time independent chains of multiply-adds in the widest registers."""
    lane_count = get_vector_registers()[1]

    def emit(builder: ir.IRBuilder, _program: ir.Value, slots: ir.Value, *_: ir.Value) -> None:
        addresses = [cgutils.gep(builder, slots, chain * lane_count) for chain in range(_CHAIN_COUNT)]
        factor = Vector.load(builder, cgutils.gep(builder, slots, _CHAIN_COUNT * lane_count), lane_count)
        with cgutils.for_range(builder, INT64(_ITERATION_COUNT)):
            chains = [Vector.load(builder, address, lane_count) for address in addresses]
            for _step in range(_CHAIN_LENGTH):
                chains = [chain * factor + factor for chain in chains]
            for chain, address in zip(chains, addresses, strict=True):
                chain.store(address)

    code, slots = load_machine_code(emit, __name__), np.full((_CHAIN_COUNT + 1) * lane_count, 0.5)
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(code.address)
    seconds = measure_best_time(lambda: function(None, slots.ctypes.data), repeats=5)
    return seconds / (_CHAIN_COUNT * _CHAIN_LENGTH * _ITERATION_COUNT * lane_count)
