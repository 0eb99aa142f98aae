"""Convert a block of rows of state codes to indicators, one row per lane."""

import numpy as np

from netpoly_runtime.backends.cpu.intrinsics.gather import TRANSPOSED_BYTES, transpose_byte_codes
from netpoly_runtime.backends.cpu.intrinsics.pointers import (
    PackedProgram,
    Pointer,
    cast_pointer,
    get_pointer,
    inlined_helper,
    narrow_integer,
    offset_pointer,
    unpack_record,
)
from netpoly_runtime.backends.cpu.intrinsics.simd_types import SlotMemory, write_indicators
from netpoly_runtime.backends.cpu.packing import Interface

_OUT_OF_RANGE = -2


@inlined_helper
def transpose_byte_rows(
    program: PackedProgram, memory: SlotMemory, codes: np.ndarray, first_row: int, width: int, block: Pointer
) -> bool:
    """Like `transpose_state_codes` for full blocks of adjacent bytes, in SIMD. Returns False for others.

    It reads past the end of each row, so further rows must follow.
    """
    row_stride, column_stride = codes.strides
    if (
        column_stride != 1
        or row_stride <= 0
        or (len(codes) - first_row - width) * row_stride < TRANSPOSED_BYTES
    ):
        return False
    for variable in range(0, unpack_record(program, Interface).variable_count, TRANSPOSED_BYTES):
        source = offset_pointer(get_pointer(codes), first_row * row_stride + variable)
        transpose_byte_codes(memory, source, row_stride, offset_pointer(block, variable * width))
    return True


@inlined_helper
def transpose_state_codes(
    program: PackedProgram,
    codes: np.ndarray,
    itemsize: int,
    first_row: int,
    row_count: int,
    width: int,
    block: Pointer,
) -> None:
    """Copy `width` rows from `first_row` on into `block`; -1 in the lanes past `row_count`.

    `codes` is a view of each integer's first byte, so that one kernel serves every integer dtype.
    """
    row_stride, column_stride = codes.strides
    for variable in range(unpack_record(program, Interface).variable_count):
        source = offset_pointer(get_pointer(codes), first_row * row_stride + variable * column_stride)
        lanes = offset_pointer(block, variable * width)
        if row_count >= width and row_stride == itemsize:
            _copy_codes(source, 0, itemsize, width, lanes)  # With these constants LLVM uses vector loads.
        else:
            _copy_codes(source, row_stride - itemsize, itemsize, min(row_count, width), lanes)
            for lane in range(row_count, width):
                lanes[lane] = -1


@inlined_helper
def set_indicators(program: PackedProgram, memory: SlotMemory, width: int, block: Pointer) -> bool:
    """Set the indicators from the codes in `block`. Returns False if a code is out of range."""
    interface, is_valid = unpack_record(program, Interface), True
    for variable in range(interface.variable_count):
        first_slot, state_count = 1 + interface.indicator_start[variable], interface.code_stop[variable]
        is_valid &= write_indicators(memory, first_slot, state_count, offset_pointer(block, variable * width))
    return is_valid


@inlined_helper
def _copy_codes(source: Pointer, gap: int, itemsize: int, count: int, lanes: Pointer) -> None:
    """gap: the bytes between two codes."""
    if itemsize == 8:
        _copy_integers(source, 8 + gap, count, lanes, np.int64)
    elif itemsize == 4:
        _copy_integers(source, 4 + gap, count, lanes, np.int32)
    elif itemsize == 2:
        _copy_integers(source, 2 + gap, count, lanes, np.int16)
    else:
        _copy_integers(source, 1 + gap, count, lanes, np.int8)


@inlined_helper
def _copy_integers(source: Pointer, stride: int, count: int, lanes: Pointer, dtype: type) -> None:
    for lane in range(count):
        code = cast_pointer(offset_pointer(source, lane * stride), dtype)[0]
        lanes[lane] = code if narrow_integer(lanes, code) == code else _OUT_OF_RANGE
