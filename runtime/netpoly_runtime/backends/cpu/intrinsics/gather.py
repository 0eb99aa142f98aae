"""Intrinsics on lanes of state codes: range tests, flat indices, and gathers from a table.

Each takes slot memory first, whose arithmetic gives the number of lanes.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from netpoly_runtime.backends.cpu.intrinsics.arithmetic import Float64Arithmetic, Number
from netpoly_runtime.backends.cpu.intrinsics.llvm_vector import (
    DOUBLE,
    INT32,
    INT64,
    Vector,
    compare_code_range,
    load_codes,
    point_to_lanes,
    splat,
)
from netpoly_runtime.backends.cpu.intrinsics.simd_types import compute_slot_offset, store_number, wrap_emitter

TRANSPOSED_BYTES = 16


def _iterate_addresses(
    builder: ir.IRBuilder, table: ir.Value, indices: ir.Value, width: int
) -> Iterator[ir.Value]:
    for lane in range(width):
        yield builder.gep(table, [builder.zext(builder.load(cgutils.gep(builder, indices, lane)), INT64)])


def _gather(builder: ir.IRBuilder, table: ir.Value, indices: ir.Value, width: int) -> Vector:
    """Scalar loads are as fast as a hardware gather on most processors, and exist on all."""
    result = ir.Constant(ir.VectorType(DOUBLE, width), None)
    for lane, address in enumerate(_iterate_addresses(builder, table, indices, width)):
        result = builder.insert_element(result, builder.load(address), INT32(lane))
    return Vector(builder, result)


def _shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, indices: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(INT32, len(indices)), list(indices))
    )


def _concatenate(builder: ir.IRBuilder, vectors: Sequence[ir.Value]) -> ir.Value:
    if len(vectors) == 1:
        return vectors[0]
    first, second = (
        _concatenate(builder, half) for half in (vectors[: len(vectors) // 2], vectors[len(vectors) // 2 :])
    )
    return _shuffle(builder, first, second, range(2 * first.type.count))


def _interleave(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, group_size: int) -> list[ir.Value]:
    """Alternate the elements of two vectors within each group. A group of 16 bytes takes one instruction.

    Returns the result for the groups' first halves, and that for their second halves.
    """
    count, half = first.type.count, group_size // 2
    starts = [group + element for group in range(0, count, group_size) for element in range(half)]
    return [
        _shuffle(
            builder, first, second, [start + offset + source for start in starts for source in (0, count)]
        )
        for offset in (0, half)
    ]


@intrinsic
def is_in_range(_: Any, memory: Any, codes: Any, start: Any, stop: Any) -> Any:
    """Whether `start` <= code < `stop` in every lane of the pointer `codes`."""

    def emit(
        builder: Any, arithmetic: Float64Arithmetic, _: Any, codes: Any, start: Any, stop: Any
    ) -> ir.Value:
        return compare_code_range(builder, load_codes(builder, codes, arithmetic.width), start, stop)

    return types.boolean(memory, codes, start, stop), wrap_emitter(emit)


@intrinsic
def transpose_byte_codes(_: Any, memory: Any, source: Any, row_stride: Any, out: Any) -> Any:
    """Copy TRANSPOSED_BYTES adjacent bytes of each lane's row to `out`, as (TRANSPOSED_BYTES, width)."""

    def emit(builder: Any, arithmetic: Any, _: Any, source: Any, row_stride: Any, out: Any) -> None:
        size, width, rows = TRANSPOSED_BYTES, arithmetic.width, []
        for _lane in range(width):
            rows.append(load_codes(builder, source, size))
            source = builder.gep(source, [row_stride])
        vectors = [_concatenate(builder, rows[row::size]) for row in range(size)]
        for _round in range(4):  # Each perfect shuffle moves one bit from the row's index to the column's.
            pairs = zip(vectors[: size // 2], vectors[size // 2 :], strict=True)
            vectors = [vector for pair in pairs for vector in _interleave(builder, pair[0], pair[1], size)]
        for column, vector in enumerate(vectors):
            builder.store(
                vector, point_to_lanes(builder, cgutils.gep(builder, out, column * width), width), align=1
            )

    return types.none(memory, source, row_stride, out), wrap_emitter(emit)


@intrinsic
def write_flat_indices(
    _: Any, memory: Any, codes: Any, variables: Any, strides: Any, count: Any, out: Any
) -> Any:
    """Store each lane's Σ code × stride over `count` variables. `codes` is (variable_count, width)."""

    def emit(
        builder: Any, arithmetic: Any, _: Any, codes: Any, variables: Any, strides: Any, count: Any, out: Any
    ) -> None:
        width = arithmetic.width
        total = cgutils.alloca_once_value(builder, ir.Constant(ir.VectorType(INT32, width), None))
        with cgutils.for_range(builder, count) as loop:
            variable, stride = (
                builder.load(builder.gep(array, [loop.index])) for array in (variables, strides)
            )
            lanes = builder.gep(codes, [builder.mul(builder.zext(variable, INT64), INT64(width))])
            states = load_codes(builder, lanes, width)
            if states.type.element != INT32:
                states = builder.zext(states, ir.VectorType(INT32, width))
            term = builder.mul(states, splat(builder, stride, width))
            builder.store(builder.add(builder.load(total), term), total)
        builder.store(builder.load(total), point_to_lanes(builder, out, width), align=4)

    return types.none(memory, codes, variables, strides, count, out), wrap_emitter(emit)


@intrinsic
def gather_lanes(_: Any, memory: Any, table: Any, indices: Any) -> Any:
    """Return the number whose lane i is `table[indices[i]]`."""

    def emit(builder: Any, arithmetic: Float64Arithmetic, _: Any, table: Any, indices: Any) -> Number:
        return arithmetic.from_floats(_gather(builder, table, indices, arithmetic.width))

    return memory.get_lanes_type()(memory, table, indices), wrap_emitter(emit)


@intrinsic
def store_gathered_pairs(
    _: Any, memory: Any, table: Any, indices: Any, first_slot: Any, second_slot: Any
) -> Any:
    """Like `gather_lanes` at `table` and one float further, into two slots, with half as many loads."""

    def emit(
        builder: Any, arithmetic: Float64Arithmetic, memory: Any, table: Any, indices: Any, *slots: Any
    ) -> None:
        addresses = _iterate_addresses(builder, table, indices, arithmetic.width)
        for lane in range(0, arithmetic.width, 4):
            pairs = [Vector.load(builder, address, 2).value for address in islice(addresses, 4)]
            if len(pairs) == 1:
                vectors = [_shuffle(builder, pairs[0], pairs[0], [index]) for index in (0, 1)]
            else:
                vectors = _interleave(
                    builder, _concatenate(builder, pairs[::2]), _concatenate(builder, pairs[1::2]), 2
                )
            for slot, vector in zip(slots, vectors, strict=True):
                offset = builder.add(compute_slot_offset(builder, arithmetic, slot), INT64(lane))
                store_number(builder, memory, offset, arithmetic.from_floats(Vector(builder, vector)))

    return types.none(memory, table, indices, first_slot, second_slot), wrap_emitter(emit)


@intrinsic
def add_gathered(_: Any, memory: Any, table: Any, indices: Any, totals: Any) -> Any:
    """Add `table[indices[i]]` to the float `totals[i]`, in every lane."""

    def emit(
        builder: Any, arithmetic: Float64Arithmetic, _: Any, table: Any, indices: Any, totals: Any
    ) -> None:
        width = arithmetic.width
        (Vector.load(builder, totals, width) + _gather(builder, table, indices, width)).store(totals)

    return types.none(memory, table, indices, totals), wrap_emitter(emit)
