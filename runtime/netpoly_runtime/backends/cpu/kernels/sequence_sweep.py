"""The loop over the steps of sequences, around a step program's form, with one sequence in each lane."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from netpoly_runtime.backends.cpu.intrinsics.fp_exceptions import test_and_clear_range_flags
from netpoly_runtime.backends.cpu.intrinsics.messages import compute_scale, needs_scaling, store_conditioned
from netpoly_runtime.backends.cpu.intrinsics.pointers import (
    Pointer,
    get_pointer,
    inlined_helper,
    offset_pointer,
    unpack_record,
)
from netpoly_runtime.backends.cpu.intrinsics.simd_types import (
    SlotMemory,
    get_slot_memory,
    load_constant,
    load_lanes,
    write_indicators,
    write_log,
)
from netpoly_runtime.backends.cpu.jit import compile_entry_point
from netpoly_runtime.backends.cpu.kernels.entry_points import (
    PROGRAM_AND_WORKSPACE,
    create_arithmetic,
    load_inputs,
)
from netpoly_runtime.backends.cpu.kernels.linked_forms import run_linked_form
from netpoly_runtime.backends.cpu.kernels.lookups import gather_lookups
from netpoly_runtime.backends.cpu.kernels.term_table import run_term_table
from netpoly_runtime.backends.cpu.specialization import KernelSpec
from netpoly_runtime.backends.cpu.workspace import Workspace
from netpoly_runtime.ir.lookup_table import LookupTable
from netpoly_runtime.ir.records import Float64Array, Int64Array

_STEPS_PER_FLAG_CHECK = 256
"""A test of the flags stalls the processor, but arithmetic on subnormal numbers is slower still."""

_LN_2 = math.log(2)


class SweepShape(NamedTuple):
    """The branches, loop bounds and slots of a step."""

    is_linked: int
    """Whether the step has straight-line code."""
    is_initial: int
    is_backward: int
    is_filter: int
    """Whether each step overwrites the last one's message, and writes its log evidence."""
    marginal_lag: int
    selects_state: int
    sums_groups: int
    has_lookups: int
    interface_size: int
    column_count: int
    weight_count: int
    group_count: int
    alpha_slot: int
    column_variable: Int64Array
    column_slot: Int64Array
    column_indicator_count: Int64Array
    weight_slot: Int64Array
    group_start: Int64Array
    output_slot: Int64Array


class SweepLayout(NamedTuple):
    """What differs between two jobs of one shape."""

    input_count: int
    inputs: Float64Array
    column_offset: Int64Array
    """Per column of codes, the offset of a step's code from the step's index."""
    group_row: Int64Array


class FixedShape(NamedTuple):
    """Packed records for a kernel to have as constants, so that LLVM removes its branches and short loops."""

    shape: bytes
    lookups: bytes
    """Without their values."""


_MATRIX, _INDICES = types.float64[:, ::1], types.int64[::1]
_SIGNATURE = (
    PROGRAM_AND_WORKSPACE[0],
    *(PROGRAM_AND_WORKSPACE[0], types.int32[:, ::1], _MATRIX, _MATRIX, types.float64[::1]),
    *(_INDICES, _INDICES, _INDICES, _MATRIX, _MATRIX, *PROGRAM_AND_WORKSPACE),
)


@lru_cache(maxsize=256)
def compile_sweep_kernel(spec: KernelSpec, fixed_shape: FixedShape | None) -> Any:
    """Without `fixed_shape` the kernel serves every shape."""
    arithmetic, checks_range, width = create_arithmetic(spec), spec.checks_range, spec.width
    is_scaled, divides, is_fixed = spec.is_scaled, spec.semiring.divides, fixed_shape is not None
    constant_shape, constant_lookups = (np.frombuffer(part, np.int64) for part in fixed_shape or (b"", b""))
    last_plane = len(arithmetic.zero) - 1

    def run_sweep(
        packed_shape: np.ndarray,
        packed_layout: np.ndarray,
        codes: np.ndarray,
        weights: np.ndarray,
        values: np.ndarray,
        log_evidence: np.ndarray,
        starts: np.ndarray,
        lengths: np.ndarray,
        block_slots: np.ndarray,
        planes: np.ndarray,
        log_scales: np.ndarray,
        packed: np.ndarray,
        words: np.ndarray,
    ) -> bool:
        """Run one pass over sequences of descending `lengths`. Returns False after an underflow or overflow.

        block_slots: where each block of `width` sequences has its beta in `planes`. The alphas follow it.
        log_scales: per block, the lanes' sums of removed exponents, and then of looked-up logarithms.
        """
        shape = unpack_record(
            get_pointer(constant_shape) if is_fixed else get_pointer(packed_shape), SweepShape
        )
        program, workspace = get_pointer(packed), get_pointer(words)
        layout = unpack_record(get_pointer(packed_layout), SweepLayout)
        lookups = unpack_record(get_pointer(constant_lookups) if is_fixed else program, LookupTable)
        entries = unpack_record(program, LookupTable).values
        regions, output_slot = unpack_record(workspace, Workspace), shape.output_slot
        memory = get_slot_memory(arithmetic, regions.slots, regions.exponents)
        mantissas = get_pointer(planes)
        messages = get_slot_memory(
            arithmetic, mantissas, offset_pointer(mantissas, last_plane * planes.shape[1])
        )
        message_slot = offset_pointer(output_slot, shape.group_start[shape.group_count])
        size, scratch = shape.interface_size, regions.lookup_values
        stride = 0 if shape.is_filter else size
        load_inputs(memory, layout.inputs, 0, layout.input_count)
        if checks_range:
            test_and_clear_range_flags()
        for block in range(len(block_slots)):
            lane_start = offset_pointer(get_pointer(starts), block * width)
            lane_length = offset_pointer(get_pointer(lengths), block * width)
            exponent_sums = offset_pointer(get_pointer(log_scales), 2 * block * width)
            beta, lane_count = get_pointer(block_slots)[block], min(width, len(starts) - block * width)
            active_count = lane_count
            for index in range(1 if shape.is_initial else lane_length[0] - 1):
                step = (
                    0 if shape.is_initial else lane_length[0] - 1 - index if shape.is_backward else index + 1
                )
                if width > 1:
                    active_count = _count_active_lanes(lane_length, lane_count, step, active_count)
                alpha = beta + size + step * stride
                # An idle lane repeats the evidence of lane 0, and its results are dropped.
                rows = regions.lookup_indices
                for lane in range(width):
                    rows[lane] = lane_start[lane if lane < active_count else 0] + step
                _load_evidence(memory, shape, layout, regions, codes, weights, rows, width)
                if shape.has_lookups:
                    for lane in range(width):
                        regions.log_factors[lane] = 0.0
                    gather_lookups(lookups, entries, memory, regions, regions.state_codes, width, divides)
                    for lane in range(0 if shape.is_backward else width):
                        exponent_sums[width + lane] += regions.log_factors[lane]
                for state in range(0 if shape.is_initial else size):
                    memory[shape.alpha_slot + state] = messages[alpha - stride + state]
                if shape.is_backward:
                    beta_slot = shape.alpha_slot + (0 if shape.is_initial else size)
                    for lane in range(_find_ending_lane(lane_length, active_count, step), active_count):
                        for cell in range(beta * width + lane, (beta + size) * width, width):
                            mantissas[last_plane * planes.shape[1] + cell] = 0.0
                            mantissas[cell] = 1.0
                    for state in range(size):
                        memory[beta_slot + state] = messages[beta + state]
                if shape.is_linked and not is_scaled:
                    run_linked_form(program, memory, workspace)
                else:
                    run_term_table(program, memory, workspace)
                is_reported = (
                    shape.is_backward or shape.is_filter or lane_length[active_count - 1] == step + 1
                )
                if is_reported:
                    _write_groups(
                        memory,
                        shape,
                        layout,
                        output_slot,
                        values,
                        lane_start,
                        active_count,
                        step,
                        scratch,
                        width,
                    )
                if shape.is_backward and not shape.sums_groups:
                    for lane in range(width):
                        if lane < active_count:
                            logs = offset_pointer(get_pointer(log_evidence), lane_start[lane])
                            logs[step] = logs[lane_length[lane] - 1]
                if shape.is_initial and shape.is_backward:
                    continue
                total, destination = (
                    _sum_slots(memory, message_slot, size),
                    beta if shape.is_backward else alpha,
                )
                if is_reported and not shape.is_backward:
                    write_log(total, 0.0, scratch)
                    for lane in range(active_count):
                        log_scale = exponent_sums[lane] * _LN_2 + exponent_sums[width + lane]
                        get_pointer(log_evidence)[lane_start[lane] + step] = scratch[lane] + log_scale
                if shape.selects_state:
                    _select_state(memory, message_slot, size, total, messages, beta, regions, width)
                elif checks_range and needs_scaling(total):
                    scale = compute_scale(total, exponent_sums)
                    for state in range(size):
                        messages[destination + state] = memory[message_slot[state]] * scale
                else:
                    for state in range(size):
                        messages[destination + state] = memory[message_slot[state]]
                if checks_range and (index + 1) % _STEPS_PER_FLAG_CHECK == 0 and test_and_clear_range_flags():
                    return False
        return not (checks_range and test_and_clear_range_flags())

    return compile_entry_point(run_sweep, _SIGNATURE, spec, fixed_shape)


@inlined_helper
def _count_active_lanes(lengths: Pointer, lane_count: int, step: int, estimate: int) -> int:
    while estimate < lane_count and lengths[estimate] > step:
        estimate += 1
    while lengths[estimate - 1] <= step:
        estimate -= 1
    return estimate


@inlined_helper
def _find_ending_lane(lengths: Pointer, active_count: int, step: int) -> int:
    """Return the first lane whose last step is `step`, or `active_count`."""
    while active_count > 0 and lengths[active_count - 1] == step + 1:
        active_count -= 1
    return active_count


@inlined_helper
def _load_evidence(
    memory: SlotMemory,
    shape: SweepShape,
    layout: Any,
    regions: Any,
    codes: np.ndarray,
    weights: np.ndarray,
    rows: Pointer,
    width: int,
) -> None:
    for column in range(shape.column_count):
        source = offset_pointer(get_pointer(codes), layout.column_offset[column])
        lanes = offset_pointer(regions.state_codes, shape.column_variable[column] * width)
        for lane in range(width):
            lanes[lane] = source[rows[lane]]
        slot, state_count, code = shape.column_slot[column], shape.column_indicator_count[column], lanes[0]
        if width > 1:
            write_indicators(memory, slot, state_count, lanes)
        else:  # With one lane, a selection would become a branch that the processor cannot predict.
            for state in range(state_count):
                memory[slot + state] = load_constant(memory, float((code < 0) + (code == state)))
    for index in range(shape.weight_count):
        for lane in range(width):
            regions.lookup_values[lane] = get_pointer(weights)[index * weights.shape[1] + rows[lane]]
        slot = shape.weight_slot[index]
        memory[slot] = memory[slot] * load_lanes(memory, regions.lookup_values)


@inlined_helper
def _sum_slots(memory: SlotMemory, slots: Pointer, size: int) -> Any:
    total = memory[slots[0]]
    for state in range(1, size):
        total += memory[slots[state]]
    return total


@inlined_helper
def _write_groups(
    memory: SlotMemory,
    shape: SweepShape,
    layout: Any,
    output_slot: Pointer,
    values: np.ndarray,
    lane_start: Pointer,
    active_count: int,
    step: int,
    scratch: Pointer,
    width: int,
) -> None:
    """Write each group to the lanes' columns of `values`; with `sums_groups`, add it to one for each lane."""
    for group in range(shape.group_count):
        if layout.group_row[group] < 0:
            continue
        slots = offset_pointer(output_slot, shape.group_start[group])
        size = shape.group_start[group + 1] - shape.group_start[group]
        total = _sum_slots(memory, slots, size)
        for state in range(size):
            store_conditioned(memory[slots[state]], total, scratch)
            row = offset_pointer(get_pointer(values), (layout.group_row[group] + state) * values.shape[1])
            for lane in range(width):  # A constant count lets LLVM unroll.
                if lane >= active_count:
                    break
                if shape.sums_groups:
                    row[lane] += scratch[lane]
                else:
                    row[lane_start[lane] + step - shape.marginal_lag] = scratch[lane]


@inlined_helper
def _select_state(
    memory: SlotMemory,
    slots: Pointer,
    size: int,
    total: Any,
    messages: SlotMemory,
    destination: int,
    regions: Any,
    width: int,
) -> None:
    """Store the indicators of each lane's first best state."""
    scratch, is_pending = regions.lookup_values, regions.lookup_indices
    for lane in range(width):
        is_pending[lane] = 1
    for state in range(size):
        store_conditioned(memory[slots[state]], total, scratch)
        for lane in range(width):
            is_selected = is_pending[lane] * (scratch[lane] == 1)
            is_pending[lane] -= is_selected
            scratch[lane] = is_selected
        messages[destination + state] = load_lanes(memory, scratch)
