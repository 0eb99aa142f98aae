"""Intrinsics on the messages that pass between the steps of a sequence."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from netpoly_runtime.backends.cpu.intrinsics.arithmetic import Float64Arithmetic, Number
from netpoly_runtime.backends.cpu.intrinsics.llvm_vector import Vector
from netpoly_runtime.backends.cpu.intrinsics.simd_types import wrap_emitter

_MAX_MAGNITUDE = 2.0**100


@intrinsic
def needs_scaling(_: Any, total: Any) -> Any:
    """Whether a lane is far from 1. A branch on this takes the scaling off the critical path."""

    def emit(builder: Any, arithmetic: Float64Arithmetic, total: Number) -> ir.Value:
        clamped = total[0].maximum(1 / _MAX_MAGNITUDE).minimum(_MAX_MAGNITUDE)
        bits = ir.IntType(arithmetic.width)
        is_far = builder.bitcast(builder.fcmp_ordered("!=", clamped.value, total[0].value), bits)
        return builder.icmp_unsigned("!=", is_far, bits(0))

    return types.boolean(total), wrap_emitter(emit)


@intrinsic
def compute_scale(_: Any, total: Any, exponent_sums: Any) -> Any:
    """Return the power of 2 that brings a float64 `total` to about 1, which scales without rounding.

    Each lane's exponent is added to the floats at `exponent_sums`.
    """

    def emit(builder: Any, arithmetic: Float64Arithmetic, total: Number, sums: Any) -> Number:
        exponent = total[0].frexp_normal()[1].maximum(-1022).minimum(1022)
        (Vector.load(builder, sums, arithmetic.width) + exponent).store(sums)
        return arithmetic.from_floats((exponent.broadcast(0) - exponent).exp2())

    return total(total, exponent_sums), wrap_emitter(emit)


@intrinsic
def store_conditioned(_: Any, joint: Any, total: Any, out: Any) -> Any:
    """Like `write_conditioned`, but for values that are read again at once, and so must stay cached."""

    def emit(_: Any, arithmetic: Float64Arithmetic, joint: Number, total: Number, out: Any) -> None:
        arithmetic.condition(joint, total).store(out)

    return types.none(joint, total, out), wrap_emitter(emit)
