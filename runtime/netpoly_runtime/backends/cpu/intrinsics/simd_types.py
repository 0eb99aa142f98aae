"""Numba types for numbers that live in SIMD registers, and for the memory that holds them.

In a kernel, `a * b` and `a + b` on `Lanes` are the semiring's ⊗ and ⊕, and `memory[slot]` loads and stores.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
    typeof_impl,
)

from netpoly_runtime.backends.cpu.intrinsics.arithmetic import Float64Arithmetic, Number
from netpoly_runtime.backends.cpu.intrinsics.llvm_vector import (
    DOUBLE,
    INT32,
    INT64,
    Vector,
    compare_code_range,
    load_codes,
    splat,
)

SlotMemory: TypeAlias = Any
"""In a kernel's annotations, a value of the Numba type `Memory`."""

VECTOR_WIDTH = 8
"""The number of lanes that `masked_load` and `broadcast` produce."""

_MAX_INDICATOR_LANES = 16
"""The codes and the defaults of more lanes would not fit in 16 registers."""


class _PlanarType(types.Type):
    """A type whose LLVM value has one part for each of the arithmetic's planes."""

    def __init__(self, arithmetic: Float64Arithmetic) -> None:
        self.arithmetic = arithmetic
        format_, semiring = type(arithmetic).__name__, arithmetic.semiring.name
        super().__init__(f"{type(self).__name__}({format_}, {semiring}, {arithmetic.width})")

    @property
    def part(self) -> ir.Type:
        return DOUBLE.as_pointer()

    def get_lanes_type(self, width: int | None = None) -> "Lanes":
        return Lanes(replace(self.arithmetic, width=width or self.arithmetic.width))


class Lanes(_PlanarType):
    @property
    def part(self) -> ir.Type:
        return ir.VectorType(DOUBLE, self.arithmetic.width)


class Memory(_PlanarType):
    """Slots of `width` numbers each."""


class _ArithmeticType(_PlanarType):
    """The type of an arithmetic itself, which a kernel closes over."""


@register_model(Lanes)
@register_model(Memory)
@register_model(_ArithmeticType)
class _PlanarModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _PlanarType) -> None:
        super().__init__(manager, numba_type, ir.ArrayType(numba_type.part, len(numba_type.arithmetic.zero)))


typeof_impl.register(Float64Arithmetic)(lambda arithmetic, _: _ArithmeticType(arithmetic))
lower_constant(_ArithmeticType)(
    lambda context, _builder, numba_type, _value: context.get_constant_null(numba_type)
)


def _unpack_planes(builder: ir.IRBuilder, value: ir.Value) -> list[ir.Value]:
    return cgutils.unpack_tuple(builder, value)


def _unpack_number(builder: ir.IRBuilder, value: ir.Value) -> Number:
    return tuple(Vector(builder, part) for part in _unpack_planes(builder, value))


def _load_number(builder: ir.IRBuilder, memory: ir.Value, offset: ir.Value, width: int) -> Number:
    return tuple(
        Vector.load(builder, builder.gep(base, [offset]), width) for base in _unpack_planes(builder, memory)
    )


def store_number(builder: ir.IRBuilder, memory: ir.Value, offset: ir.Value, number: Number) -> None:
    for base, vector in zip(_unpack_planes(builder, memory), number, strict=True):
        vector.store(builder.gep(base, [offset]))


def _broadcast_number(number: Number, width: int) -> Number:
    return tuple(vector.shuffle([0] * width) for vector in number)


def wrap_emitter(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt `emit(builder, arithmetic of the first argument, *arguments)` to Numba's calling convention."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        def convert_argument(numba_type: Any, value: ir.Value) -> Any:
            if isinstance(numba_type, types.Integer):
                return context.cast(builder, value, numba_type, types.int64)
            return _unpack_number(builder, value) if isinstance(numba_type, Lanes) else value

        result = emit(builder, signature.args[0].arithmetic, *map(convert_argument, signature.args, values))
        if isinstance(result, tuple):
            return cgutils.pack_array(builder, [vector.value for vector in result])
        return context.get_dummy_value() if result is None else result

    return lower


def compute_slot_offset(builder: ir.IRBuilder, arithmetic: Float64Arithmetic, slot: ir.Value) -> ir.Value:
    return builder.mul(slot, slot.type(arithmetic.width))


def _type_binary_operator(_: Any) -> Callable[..., Any]:
    return lambda a, b: a if isinstance(a, Lanes) and a == b else None


def _emit_multiply(_: Any, arithmetic: Float64Arithmetic, a: Number, b: Number) -> Number:
    return arithmetic.multiply(a, b)


def _emit_add(_: Any, arithmetic: Float64Arithmetic, a: Number, b: Number) -> Number:
    return arithmetic.add(a, b)


for _operator, _emit in (
    (operator.mul, _emit_multiply),
    (operator.add, _emit_add),
    (operator.iadd, _emit_add),
):
    type_callable(_operator)(_type_binary_operator)
    lower_builtin(_operator, Lanes, Lanes)(wrap_emitter(_emit))


@type_callable(operator.getitem)
def _type_load(_: Any) -> Callable[..., Any]:
    return lambda memory, slot: memory.get_lanes_type() if isinstance(memory, Memory) else None


@lower_builtin(operator.getitem, Memory, types.Integer)
@wrap_emitter
def _emit_load(
    builder: ir.IRBuilder, arithmetic: Float64Arithmetic, memory: ir.Value, slot: ir.Value
) -> Number:
    return _load_number(builder, memory, compute_slot_offset(builder, arithmetic, slot), arithmetic.width)


@type_callable(operator.setitem)
def _type_store(_: Any) -> Callable[..., Any]:
    return lambda memory, slot, value: types.none if isinstance(memory, Memory) else None


@lower_builtin(operator.setitem, Memory, types.Integer, Lanes)
@wrap_emitter
def _emit_store(
    builder: ir.IRBuilder, arithmetic: Float64Arithmetic, memory: ir.Value, slot: ir.Value, a: Number
) -> None:
    """A number that is wider than a slot continues in the next slots."""
    store_number(builder, memory, compute_slot_offset(builder, arithmetic, slot), arithmetic.renormalise(a))


@intrinsic
def get_slot_memory(_: Any, arithmetic: Any, mantissas: Any, exponents: Any) -> Any:
    """Return slot memory whose planes are at two float pointers. Float64 arithmetic uses only the first."""

    def emit(builder: Any, arithmetic: Float64Arithmetic, _: Any, *planes: ir.Value) -> ir.Value:
        return cgutils.pack_array(builder, planes[: len(arithmetic.zero)])

    return Memory(arithmetic.arithmetic)(arithmetic, mantissas, exponents), wrap_emitter(emit)


@intrinsic
def load_lanes(_: Any, memory: Any, floats: Any) -> Any:
    """Return a number whose lanes are the consecutive values at the float pointer `floats`."""

    def emit(builder: Any, arithmetic: Float64Arithmetic, _: Any, floats: ir.Value) -> Number:
        return arithmetic.from_floats(Vector.load(builder, floats, arithmetic.width))

    return memory.get_lanes_type()(memory, floats), wrap_emitter(emit)


@intrinsic
def load_constant(_: Any, memory: Any, number: Any) -> Any:
    """Return `number` in every lane."""

    def emit(builder: Any, arithmetic: Float64Arithmetic, _: Any, number: ir.Value) -> Number:
        return _broadcast_number(
            arithmetic.from_floats(Vector(builder, splat(builder, number, 1))), arithmetic.width
        )

    return memory.get_lanes_type()(memory, types.float64), wrap_emitter(emit)


@intrinsic
def write_indicators(_: Any, memory: Any, first: Any, states: Any, codes: Any) -> Any:
    """From slot `first` on, for each state: 1 in the lanes whose code is that state or -1, and otherwise 0.

    `codes` points to an integer for each lane. Returns whether all of them are a state or -1.
    """

    def emit(
        builder: Any, arithmetic: Float64Arithmetic, memory: Any, first: Any, states: Any, codes: Any
    ) -> ir.Value:
        def emit_part(lane: int, width: int) -> None:
            part = builder.sext(load_codes(builder, codes, width, lane), ir.VectorType(INT64, width))
            ones, zeros = (splat(builder, DOUBLE(value), width) for value in (1, 0))
            otherwise = builder.select(builder.icmp_signed("<", part, part.type(None)), ones, zeros)
            with cgutils.for_range(builder, states) as loop:
                is_match = builder.icmp_signed("==", part, splat(builder, loop.index, width))
                number = arithmetic.from_floats(Vector(builder, builder.select(is_match, ones, otherwise)))
                slot = compute_slot_offset(builder, arithmetic, builder.add(first, loop.index))
                store_number(builder, memory, builder.add(slot, INT64(lane)), number)

        for lane in range(0, arithmetic.width, _MAX_INDICATOR_LANES):
            emit_part(lane, min(arithmetic.width, _MAX_INDICATOR_LANES))
        return compare_code_range(builder, load_codes(builder, codes, arithmetic.width), INT64(-1), states)

    return types.boolean(memory, first, states, codes), wrap_emitter(emit)


@intrinsic
def is_positive(_: Any, number: Any) -> Any:
    """Whether the first lane is above 0."""

    def emit(builder: Any, _: Float64Arithmetic, a: Number) -> ir.Value:
        return builder.fcmp_ordered(">", builder.extract_element(a[0].value, INT32(0)), DOUBLE(0))

    return types.boolean(number), wrap_emitter(emit)


@intrinsic
def is_one(_: Any, number: Any) -> Any:
    """Whether the first lane is 1."""

    def emit(builder: Any, _: Float64Arithmetic, a: Number) -> ir.Value:
        planes = zip((builder.extract_element(part.value, INT32(0)) for part in a), (1, 0), strict=False)
        return reduce(builder.and_, (builder.fcmp_ordered("==", x, DOUBLE(one)) for x, one in planes))

    return types.boolean(number), wrap_emitter(emit)


@intrinsic
def write_conditioned(_: Any, joint: Any, total: Any, out: Any) -> Any:
    """Store each lane's posterior at the float pointer `out`, which for several lanes starts a cache line."""

    def emit(_: Any, arithmetic: Float64Arithmetic, joint: Number, total: Number, out: ir.Value) -> None:
        arithmetic.condition(joint, total).store_nontemporal(out)

    return types.none(joint, total, out), wrap_emitter(emit)


@intrinsic
def write_log(_: Any, number: Any, offset: Any, out: Any) -> Any:
    """Store each lane's natural log, minus `offset`, at the float pointer `out`."""

    def emit(builder: Any, arithmetic: Float64Arithmetic, a: Number, offset: ir.Value, out: ir.Value) -> None:
        (arithmetic.log(a) - Vector(builder, splat(builder, offset, arithmetic.width))).store(out)

    return types.none(number, offset, out), wrap_emitter(emit)


@intrinsic
def masked_load(_: Any, memory: Any, start: Any, count: Any) -> Any:
    """Load VECTOR_WIDTH consecutive numbers from one-lane memory; those past the first `count` read as 0."""

    def emit(
        builder: Any, arithmetic: Float64Arithmetic, memory: ir.Value, start: ir.Value, count: ir.Value
    ) -> Number:
        planes = zip(_load_number(builder, memory, start, VECTOR_WIDTH), arithmetic.zero, strict=True)
        return tuple(vector.mask_lanes(count, zero) for vector, zero in planes)

    return memory.get_lanes_type(VECTOR_WIDTH)(memory, start, count), wrap_emitter(emit)


@intrinsic
def masked_store(_: Any, memory: Any, start: Any, count: Any, number: Any) -> Any:
    """Store the first `count` lanes in consecutive slots of one-lane memory."""

    def emit(
        builder: Any, arithmetic: Float64Arithmetic, memory: Any, start: Any, count: Any, a: Number
    ) -> None:
        for base, vector in zip(_unpack_planes(builder, memory), arithmetic.renormalise(a), strict=True):
            vector.store_masked(count, builder.gep(base, [start]))

    return types.none(memory, start, count, number), wrap_emitter(emit)


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    """Repeat a one-lane number in VECTOR_WIDTH lanes."""
    return number.get_lanes_type(VECTOR_WIDTH)(number), wrap_emitter(
        lambda _builder, _arithmetic, a: _broadcast_number(a, VECTOR_WIDTH)
    )


@intrinsic
def reduce_lanes(_: Any, number: Any) -> Any:
    """Return the ⊕ of the lanes."""

    def emit(_: Any, arithmetic: Float64Arithmetic, a: Number) -> Number:
        while half := a[0].width // 2:
            low, high = (
                tuple(vector.shuffle(range(start, start + half)) for vector in a) for start in (0, half)
            )
            a = arithmetic.add(low, high)
        return a

    return number.get_lanes_type(1)(number), wrap_emitter(emit)
