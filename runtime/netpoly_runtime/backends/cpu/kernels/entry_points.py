"""The kernels that Python calls.

Around any form, they load inputs, normalise outputs and detect underflow.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numba import types

from netpoly_runtime.backends.cpu.cost_model import BYTE_CODE_WIDTH
from netpoly_runtime.backends.cpu.intrinsics.arithmetic import Float64Arithmetic, ScaledArithmetic
from netpoly_runtime.backends.cpu.intrinsics.fp_exceptions import test_and_clear_range_flags
from netpoly_runtime.backends.cpu.intrinsics.pointers import (
    PackedProgram,
    Pointer,
    cast_pointer,
    get_pointer,
    inlined_helper,
    kernel_helper,
    offset_pointer,
    unpack_record,
)
from netpoly_runtime.backends.cpu.intrinsics.simd_types import (
    SlotMemory,
    get_slot_memory,
    load_constant,
    load_lanes,
    write_conditioned,
    write_log,
)
from netpoly_runtime.backends.cpu.jit import compile_entry_point
from netpoly_runtime.backends.cpu.kernels.indicators import (
    set_indicators,
    transpose_byte_rows,
    transpose_state_codes,
)
from netpoly_runtime.backends.cpu.kernels.linked_forms import run_and_write_linked_form, run_linked_form
from netpoly_runtime.backends.cpu.kernels.lookups import (
    decode_observed_states,
    match_state_codes,
    run_lookups,
)
from netpoly_runtime.backends.cpu.kernels.sliced import run_sliced
from netpoly_runtime.backends.cpu.kernels.straight_line import build_straight_line
from netpoly_runtime.backends.cpu.kernels.term_table import run_term_table
from netpoly_runtime.backends.cpu.packing import Interface, Linkage
from netpoly_runtime.backends.cpu.specialization import INVALID_CODE, KernelSpec
from netpoly_runtime.backends.cpu.workspace import Workspace
from netpoly_runtime.ir.contraction_table import Outputs
from netpoly_runtime.ir.term_table import TermTable

_VECTOR, _MATRIX, _INDICES = types.float64[::1], types.float64[:, ::1], types.int64[::1]
PROGRAM_AND_WORKSPACE = types.Array(types.int64, 1, "C", readonly=True), types.int64[::1]
_ROW_SIGNATURE = _VECTOR, _VECTOR, *PROGRAM_AND_WORKSPACE
_BATCH_SIGNATURE = (
    *(types.int64, types.int64, types.int64, types.Array(types.uint8, 2, "A", readonly=True), types.int64),
    *(_VECTOR, _INDICES, _MATRIX, _INDICES, _MATRIX, _VECTOR, *PROGRAM_AND_WORKSPACE),
)


def create_arithmetic(spec: KernelSpec) -> Float64Arithmetic:
    return (ScaledArithmetic if spec.is_scaled else Float64Arithmetic)(spec.semiring, spec.width)


def _select_form(spec: KernelSpec) -> tuple[Any, Any]:
    """Return the function that evaluates the form, and the type of the record that has `output_slot`."""
    if spec.unrolled_table is not None:
        return build_straight_line(spec.unrolled_table), TermTable
    if spec.form == "table":
        return run_term_table, TermTable
    return run_sliced if spec.form == "sliced" else run_linked_form, Outputs


def _may_link_formulas(spec: KernelSpec) -> bool:
    """The scaled fallback of formulas runs their term table."""
    return spec.form == "table" and not spec.is_scaled


@lru_cache(maxsize=256)
def compile_row_kernel(spec: KernelSpec) -> Any:
    arithmetic, checks_range = create_arithmetic(spec), spec.checks_range
    is_conditioned, may_link, divides = spec.is_conditioned, _may_link_formulas(spec), spec.semiring.divides
    run_form, output_record = _select_form(spec)

    def evaluate_row(inputs: np.ndarray, out: np.ndarray, packed: np.ndarray, words: np.ndarray) -> float:
        """Fill `out`, and return the log evidence; NaN after an underflow or overflow."""
        program, workspace = get_pointer(packed), get_pointer(words)
        interface, regions = unpack_record(program, Interface), unpack_record(workspace, Workspace)
        output_slot = unpack_record(program, output_record).output_slot
        memory = get_slot_memory(arithmetic, regions.slots, regions.exponents)
        if checks_range:
            test_and_clear_range_flags()
        load_inputs(memory, get_pointer(inputs), 0, interface.argument_count)
        log_offset = interface.log_partition[0]
        if is_conditioned:
            decode_observed_states(program, get_pointer(inputs), workspace)
            run_lookups(program, memory, workspace, regions.state_codes, 1, divides)
            log_offset -= regions.log_factors[0]
        if may_link and unpack_record(program, Linkage).address:
            run_linked_form(program, memory, workspace)
        else:
            run_form(program, memory, workspace)
        for group in range(interface.group_count):
            start, stop = interface.group_start[group], interface.group_start[group + 1]
            values = offset_pointer(get_pointer(out), start)
            _normalise_group(memory, offset_pointer(output_slot, start), stop - start, values, 1)
        polynomial = memory[output_slot[interface.group_start[interface.group_count]]]
        write_log(polynomial, log_offset, regions.scalar)
        return math.nan if checks_range and test_and_clear_range_flags() else regions.scalar[0]

    return compile_entry_point(evaluate_row, _ROW_SIGNATURE, spec)


@lru_cache(maxsize=256)
def compile_batch_kernel(spec: KernelSpec) -> Any:
    arithmetic, checks_range, width = create_arithmetic(spec), spec.checks_range, spec.width
    is_conditioned, may_link, divides = spec.is_conditioned, _may_link_formulas(spec), spec.semiring.divides
    run_form, output_record = _select_form(spec)
    has_byte_codes = width == BYTE_CODE_WIDTH
    code_type = np.int8 if has_byte_codes else np.int32

    def evaluate_rows(
        start: int,
        stop: int,
        check_interval: int,
        codes: np.ndarray,
        itemsize: int,
        parameters: np.ndarray,
        input_indices: np.ndarray,
        input_values: np.ndarray,
        column_offsets: np.ndarray,
        out: np.ndarray,
        log_evidence: np.ndarray,
        packed: np.ndarray,
        words: np.ndarray,
    ) -> int:
        """Evaluate the rows from `start` to `stop`. Returns the first row without a result, or INVALID_CODE.

        column_offsets: per group, the offset of its first column in `out`; negative if it is not requested.
        """
        program, workspace = get_pointer(packed), get_pointer(words)
        interface, regions = unpack_record(program, Interface), unpack_record(workspace, Workspace)
        output_slot = unpack_record(program, output_record).output_slot
        memory = get_slot_memory(arithmetic, regions.slots, regions.exponents)
        polynomial_slot, pitch = output_slot[interface.group_start[interface.group_count]], out.shape[1]
        has_formulas = may_link and unpack_record(program, Linkage).address != 0
        for index in range(interface.indicator_count if is_conditioned else 0):
            memory[1 + index] = load_constant(memory, 1.0)  # Those of observed variables are never set.
        load_inputs(memory, get_pointer(parameters), interface.indicator_count, len(parameters))
        if checks_range:
            test_and_clear_range_flags()
        verified_row, code_block = start, cast_pointer(regions.state_codes, code_type)
        for row in range(start, stop, width):
            is_transposed = False
            if has_byte_codes:
                is_transposed = (
                    itemsize == 1
                    and row + width <= stop
                    and transpose_byte_rows(program, memory, codes, row, width, code_block)
                )
            if not is_transposed:
                transpose_state_codes(program, codes, itemsize, row, stop - row, width, code_block)
            if is_conditioned:
                match_state_codes(program, memory, workspace, code_block, width)
                run_lookups(program, memory, workspace, code_block, width, divides)
            elif not set_indicators(program, memory, width, code_block):
                return INVALID_CODE
            for index in range(len(input_indices)):
                lanes = offset_pointer(get_pointer(input_values), index * pitch + row)
                memory[1 + input_indices[index]] = load_lanes(memory, lanes)
            block = offset_pointer(get_pointer(out), row)
            if may_link and has_formulas:
                run_and_write_linked_form(
                    program, memory, workspace, get_pointer(column_offsets), block, pitch
                )
            else:
                run_form(program, memory, workspace)
                _write_columns(program, memory, output_slot, get_pointer(column_offsets), block, pitch)
            log_block = offset_pointer(get_pointer(log_evidence), row)
            write_log(memory[polynomial_slot], interface.log_partition[0], log_block)
            if is_conditioned:
                for lane in range(width):
                    log_block[lane] += regions.log_factors[lane]
            if row + width >= min(verified_row + check_interval, stop):
                if checks_range and test_and_clear_range_flags():
                    return verified_row
                verified_row = row + width
        return stop

    return compile_entry_point(evaluate_rows, _BATCH_SIGNATURE, spec)


@inlined_helper
def load_inputs(memory: SlotMemory, values: Pointer, first_input: int, count: int) -> None:
    """Set slot 0 to 1, and `count` inputs to `values`, in every lane."""
    memory[0] = load_constant(memory, 1.0)
    for index in range(count):
        memory[1 + first_input + index] = load_constant(memory, values[index])


@kernel_helper
def _normalise_group(memory: SlotMemory, slots: Pointer, size: int, out: Pointer, pitch: int) -> None:
    total = memory[slots[0]]
    for state in range(1, size):
        total += memory[slots[state]]
    for state in range(size):
        write_conditioned(memory[slots[state]], total, offset_pointer(out, state * pitch))


@kernel_helper
def _write_columns(
    program: PackedProgram,
    memory: SlotMemory,
    output_slot: Pointer,
    offsets: Pointer,
    out: Pointer,
    pitch: int,
) -> None:
    interface = unpack_record(program, Interface)
    for group in range(interface.group_count):
        start, stop = interface.group_start[group], interface.group_start[group + 1]
        if offsets[group] >= 0:
            column = offset_pointer(out, offsets[group])
            _normalise_group(memory, offset_pointer(output_slot, start), stop - start, column, pitch)
