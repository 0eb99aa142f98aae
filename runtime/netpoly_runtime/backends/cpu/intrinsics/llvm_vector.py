"""An LLVM vector of float64 with Python's operators, so that code generation reads like arithmetic."""

import math
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

DOUBLE, INT32, INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)

_FRACTION_BITS = 52
_BIAS = 1023
_LANES_PER_CACHE_LINE = 8
_INTEGER_IN_FRACTION = 2.0**_FRACTION_BITS
"""Adding this leaves a small integer in the low bits: a conversion that every CPU has in SIMD."""


def splat(builder: ir.IRBuilder, scalar: ir.Value, width: int) -> ir.Value:
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, width), None), scalar, INT32(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(INT32, width), None))


def point_to_lanes(builder: ir.IRBuilder, pointer: ir.Value, width: int) -> ir.Value:
    return builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, width).as_pointer())


def load_codes(builder: ir.IRBuilder, codes: ir.Value, width: int, first_lane: int = 0) -> ir.Value:
    """`codes` points to int8 or int32."""
    return builder.load(point_to_lanes(builder, cgutils.gep(builder, codes, first_lane), width), align=1)


def compare_code_range(builder: ir.IRBuilder, codes: ir.Value, start: ir.Value, stop: ir.Value) -> ir.Value:
    """Return whether `start` <= code < `stop` in every lane."""
    width, bounds = codes.type.count, (start, builder.sub(stop, INT64(1)))
    first, last = (splat(builder, builder.trunc(bound, codes.type.element), width) for bound in bounds)
    # A sign bit survives the bitwise or, so one test serves both bounds.
    signs = builder.or_(builder.sub(codes, first), builder.sub(last, codes))
    is_invalid = builder.bitcast(builder.icmp_signed("<", signs, signs.type(None)), ir.IntType(width))
    return builder.icmp_unsigned("==", is_invalid, is_invalid.type(0))


@dataclass(frozen=True, eq=False)
class Vector:
    builder: ir.IRBuilder
    value: ir.Value

    @classmethod
    def load(cls, builder: ir.IRBuilder, pointer: ir.Value, width: int) -> "Vector":
        vector_pointer = builder.bitcast(pointer, ir.VectorType(DOUBLE, width).as_pointer())
        return cls(builder, builder.load(vector_pointer, align=8))

    def store(self, pointer: ir.Value) -> None:
        self.builder.store(self.value, self.builder.bitcast(pointer, self.value.type.as_pointer()), align=8)

    def store_nontemporal(self, pointer: ir.Value) -> None:
        """Store a result. Full cache lines bypass the cache, which stays available to the circuit."""
        if self.width % _LANES_PER_CACHE_LINE:
            return self.store(pointer)
        vector_pointer = self.builder.bitcast(pointer, self.value.type.as_pointer())
        store = self.builder.store(self.value, vector_pointer, align=8 * _LANES_PER_CACHE_LINE)
        return store.set_metadata("nontemporal", self.builder.module.add_metadata([INT32(1)]))

    @property
    def width(self) -> int:
        return self.value.type.count

    @property
    def _flags(self) -> list[str]:
        """Several lanes may fuse a multiply with an add. One lane does not, so it rounds as NumPy does."""
        return ["contract"] if self.width > 1 else []

    def broadcast(self, other: Any) -> "Vector":
        """Return `other` as a vector of this width."""
        if isinstance(other, Vector):
            return other
        return self._wrap(ir.Constant(self.value.type, [float(other)] * self.width))

    def __add__(self, other: Any) -> "Vector":
        return self._wrap(self.builder.fadd(self.value, self.broadcast(other).value, flags=self._flags))

    def __sub__(self, other: Any) -> "Vector":
        return self._wrap(self.builder.fsub(self.value, self.broadcast(other).value))

    def __mul__(self, other: Any) -> "Vector":
        return self._wrap(self.builder.fmul(self.value, self.broadcast(other).value, flags=self._flags))

    def reciprocal(self) -> "Vector":
        return self._wrap(self.builder.fdiv(self.broadcast(1).value, self.value))

    add, multiply = __add__, __mul__

    def maximum(self, other: Any) -> "Vector":
        return self.select(">", other, self, other)

    def minimum(self, other: Any) -> "Vector":
        return self.select("<", other, self, other)

    def select(self, comparison: str, other: Any, then: Any, otherwise: Any) -> "Vector":
        condition = self.builder.fcmp_ordered(comparison, self.value, self.broadcast(other).value)
        return self._wrap(
            self.builder.select(condition, self.broadcast(then).value, self.broadcast(otherwise).value)
        )

    def mask_lanes(self, count: ir.Value, fill_value: float) -> "Vector":
        """Keep the first `count` lanes, and set the others to `fill_value`."""
        masked = self.builder.select(
            self._build_lane_mask(count), self.value, self.broadcast(fill_value).value
        )
        # Unfenced, LLVM multiplies first and selects afterwards, and the dropped lanes can flag an underflow.
        return self._wrap(masked)._call_intrinsic("arithmetic.fence")

    def store_masked(self, count: ir.Value, pointer: ir.Value) -> None:
        vector_pointer = self.builder.bitcast(pointer, self.value.type.as_pointer())
        arguments = self.value, vector_pointer, INT32(8), self._build_lane_mask(count)
        signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        name = f"llvm.masked.store.v{self.width}f64.p0"
        self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)

    def shuffle(self, indices: Any) -> "Vector":
        mask = ir.Constant(ir.VectorType(INT32, len(indices)), list(indices))
        return self._wrap(self.builder.shuffle_vector(self.value, self.value, mask))

    def log(self) -> "Vector":
        """Use the C library for one lane, and for several a SIMD series that is accurate to about an ulp."""
        if self.width == 1:
            return self._call_intrinsic("log")
        mantissa, exponent = self.frexp()
        exponent = exponent + mantissa.select(">", math.sqrt(2), 1, 0)
        f = mantissa * mantissa.select(">", math.sqrt(2), 0.5, 1) - 1
        # ln(1 + f) = 2 atanh(s) = f - s × (f - 2 (s²/3 + s⁴/5 + ...))
        s = f * (f + 2).reciprocal()
        series = self.broadcast(0)
        for power in range(21, 1, -2):
            series = (series + 2 / power) * (s * s)
        return self.select(">", 0, exponent * math.log(2) + (f - s * (f - series)), -math.inf)

    def exp2(self) -> "Vector":
        """For integers from -1022 to 1023."""
        biased = (self + (_INTEGER_IN_FRACTION + _BIAS))._to_bits()
        return self._from_bits(self.builder.shl(biased, self._splat_integer(_FRACTION_BITS)))

    def frexp_normal(self) -> tuple["Vector", "Vector"]:
        """Return the mantissa in [1, 2) and the exponent, for positive normal numbers."""
        builder, bits = self.builder, self._to_bits()
        fraction = builder.and_(bits, self._splat_integer(2**_FRACTION_BITS - 1))
        mantissa = self._from_bits(builder.or_(fraction, self.broadcast(1)._to_bits()))
        biased = builder.lshr(bits, self._splat_integer(_FRACTION_BITS))
        exponent = self._from_bits(builder.or_(biased, self.broadcast(_INTEGER_IN_FRACTION)._to_bits()))
        return mantissa, exponent - (_INTEGER_IN_FRACTION + _BIAS)

    def frexp(self) -> tuple["Vector", "Vector"]:
        """Like `frexp_normal`, and for subnormal numbers too."""
        shift = self.select("<", 2.0**-1000, 100, 0)
        mantissa, exponent = (self * shift.exp2()).frexp_normal()
        return mantissa, exponent - shift

    def _wrap(self, value: ir.Value) -> "Vector":
        return Vector(self.builder, value)

    def _call_intrinsic(self, name: str) -> "Vector":
        signature = ir.FunctionType(self.value.type, [self.value.type])
        function = cgutils.get_or_insert_function(
            self.builder.module, signature, f"llvm.{name}.v{self.width}f64"
        )
        return self._wrap(self.builder.call(function, [self.value]))

    def _build_lane_mask(self, count: ir.Value) -> ir.Value:
        lanes = ir.Constant(ir.VectorType(INT64, self.width), list(range(self.width)))
        return self.builder.icmp_signed("<", lanes, splat(self.builder, count, self.width))

    def _splat_integer(self, value: int) -> ir.Value:
        return ir.Constant(ir.VectorType(INT64, self.width), [value] * self.width)

    def _to_bits(self) -> ir.Value:
        return self.builder.bitcast(self.value, ir.VectorType(INT64, self.width))

    def _from_bits(self, bits: ir.Value) -> "Vector":
        return self._wrap(self.builder.bitcast(bits, self.value.type))
