"""The inputs of a conditioned program: table entries that each lane's observed states select."""

import math
from typing import Any

import numpy as np

from netpoly_runtime.backends.cpu.intrinsics.gather import (
    add_gathered,
    gather_lanes,
    is_in_range,
    store_gathered_pairs,
    write_flat_indices,
)
from netpoly_runtime.backends.cpu.intrinsics.pointers import (
    PackedProgram,
    Pointer,
    WorkspacePointer,
    cast_pointer,
    inlined_helper,
    kernel_helper,
    offset_pointer,
    unpack_record,
)
from netpoly_runtime.backends.cpu.intrinsics.simd_types import (
    SlotMemory,
    load_constant,
    load_lanes,
    write_indicators,
)
from netpoly_runtime.backends.cpu.packing import Interface
from netpoly_runtime.backends.cpu.workspace import Workspace
from netpoly_runtime.ir.lookup_table import LookupTable


@inlined_helper
def match_state_codes(
    program: PackedProgram, memory: SlotMemory, workspace: WorkspacePointer, codes: Pointer, width: int
) -> None:
    """Set the indicators, and `log_factors`: NaN in a lane with a code that the program does not accept."""
    interface, regions = unpack_record(program, Interface), unpack_record(workspace, Workspace)
    for lane in range(width):
        regions.log_factors[lane] = 0.0
    for variable in range(interface.variable_count):
        lanes, stop = offset_pointer(codes, variable * width), interface.code_stop[variable]
        if not is_in_range(memory, lanes, interface.code_start[variable], stop):
            _replace_invalid_codes(lanes, interface.code_start[variable], stop, regions.log_factors, width)
        if interface.has_indicators[variable]:
            write_indicators(memory, 1 + interface.indicator_start[variable], stop, lanes)


@kernel_helper
def _replace_invalid_codes(codes: Pointer, start: int, stop: int, log_factors: Pointer, width: int) -> None:
    for lane in range(width):
        if not start <= codes[lane] < stop:
            codes[lane], log_factors[lane] = start, math.nan


@inlined_helper
def decode_observed_states(program: PackedProgram, lam: Pointer, workspace: WorkspacePointer) -> None:
    """For one row, set the code of each observed variable from its indicators, and `log_factors`."""
    interface, regions = unpack_record(program, Interface), unpack_record(workspace, Workspace)
    regions.log_factors[0] = 0.0
    for variable in range(interface.variable_count):
        regions.state_codes[variable] = 0
        for state in range(interface.code_stop[variable] if interface.code_start[variable] == 0 else 0):
            if lam[interface.indicator_start[variable] + state] > 0:
                regions.state_codes[variable] = state


@inlined_helper
def run_lookups(
    program: PackedProgram,
    memory: SlotMemory,
    workspace: WorkspacePointer,
    codes: Pointer,
    width: int,
    divides: bool,
) -> None:
    """Set the looked-up inputs from `codes`, and add the scalar factors to `log_factors`."""
    table = unpack_record(program, LookupTable)
    gather_lookups(table, table.values, memory, unpack_record(workspace, Workspace), codes, width, divides)


@inlined_helper
def gather_lookups(
    table: Any, entries: Pointer, memory: SlotMemory, regions: Any, codes: Pointer, width: int, divides: bool
) -> None:
    """`run_lookups` on unpacked records. `entries` replaces `table.values`, so `table` may be a constant."""
    indices = cast_pointer(regions.lookup_indices, np.int32)
    values, log_factors = regions.lookup_values, regions.log_factors
    memory[table.scalar_slot] = load_constant(memory, 1.0)
    for lookup in range(table.lookup_count):
        first_axis = table.axis_start[lookup]
        variables, strides = (
            offset_pointer(table.axis_variable, first_axis),
            offset_pointer(table.axis_stride, first_axis),
        )
        write_flat_indices(
            memory,
            codes,
            variables,
            strides,
            table.axis_start[lookup + 1] - first_axis,
            indices,
        )
        entry, stop = table.entry_start[lookup], table.entry_start[lookup + 1]
        while entry < stop:
            source = offset_pointer(entries, table.entry_offset[entry])
            if lookup < table.scalar_count:
                if divides:
                    add_gathered(memory, source, indices, log_factors)
                else:
                    memory[table.scalar_slot] = memory[table.scalar_slot] * gather_lanes(
                        memory, source, indices
                    )
            elif entry + 1 < stop and table.entry_offset[entry + 1] == table.entry_offset[entry] + 1:
                store_gathered_pairs(
                    memory, source, indices, table.entry_slot[entry], table.entry_slot[entry + 1]
                )
                entry += 1
            else:
                memory[table.entry_slot[entry]] = gather_lanes(memory, source, indices)
            entry += 1
    if divides:
        for lane in range(width):
            values[lane] = 0.0 if log_factors[lane] == -math.inf else 1.0
        memory[table.scalar_slot] = load_lanes(memory, values)
