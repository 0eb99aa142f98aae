"""Emit the LLVM functions of a `NestSchedule`."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from netpoly_runtime.backends.cpu.intrinsics.arithmetic import Float64Arithmetic, Number
from netpoly_runtime.backends.cpu.intrinsics.llvm_vector import DOUBLE, INT32, INT64, Vector
from netpoly_runtime.backends.cpu.nests.schedule import Body

_BYTE_POINTER, _STREAM = ir.IntType(8).as_pointer(), INT32.as_pointer()
_NEST_TYPE = ir.FunctionType(_STREAM, [_STREAM, _BYTE_POINTER, _BYTE_POINTER])


def emit_nests(
    bodies: Sequence[Body],
    arithmetic: Float64Arithmetic,
    builder: ir.IRBuilder,
    slots: ir.Value,
    stream: ir.Value,
    constants: ir.Value,
) -> None:
    """Call each equation's nest, which returns the position in `stream` at which the next one continues."""
    functions = {body: _emit_nest(builder.module, body, arithmetic) for body in dict.fromkeys(bodies)}
    memories = [builder.bitcast(pointer, _BYTE_POINTER) for pointer in (slots, constants)]
    stream = builder.bitcast(stream, _STREAM)
    for body in bodies:
        stream = builder.call(functions[body], [stream, *memories])


def _emit_nest(module: ir.Module, body: Body, arithmetic: Float64Arithmetic) -> ir.Function:
    function = ir.Function(module, _NEST_TYPE, module.get_unique_name("nest"))
    function.linkage = "internal"
    function.attributes.add("nounwind")
    builder, width = ir.IRBuilder(function.append_basic_block()), arithmetic.width
    first_word, *memories = function.args
    result_offsets = list(dict.fromkeys(term[0] for term in body.terms))

    def read_word(stream: ir.Value) -> tuple[ir.Value, ir.Value]:
        return builder.gep(stream, [INT64(1)]), builder.zext(builder.load(stream), INT64)

    def read_address(stream: ir.Value, is_constant: bool) -> tuple[ir.Value, ir.Value]:
        stream, offset = read_word(stream)
        return stream, builder.bitcast(builder.gep(memories[is_constant], [offset]), DOUBLE.as_pointer())

    def add_block(stream: ir.Value, *totals: ir.Value) -> list[ir.Value]:
        addresses, products = [], dict[Any, Number]()
        for is_constant in body.is_constant:
            stream, address = read_address(stream, is_constant)
            addresses.append(address)

        def load_operand(operand: int, offset: int) -> Vector:
            if body.is_constant[operand]:
                return Vector.load(builder, builder.gep(addresses[operand], [INT64(offset)]), 1).shuffle(
                    [0] * width
                )
            return Vector.load(builder, builder.gep(addresses[operand], [INT64(offset * width)]), width)

        def compute_product(product: Any, offsets: Sequence[int]) -> Number:
            """The terms of a block share their loads and partial products."""
            if isinstance(product, int):
                if (key := (product, offsets[product])) not in products:
                    products[key] = (load_operand(*key),)
                return products[key]
            left, right = (compute_product(factor, offsets) for factor in product)
            if (left, right) not in products:
                products[left, right] = arithmetic.multiply(left, right)
            return products[left, right]

        sums: dict[int, Number] = {
            offset: (Vector(builder, total),) for offset, total in zip(result_offsets, totals, strict=False)
        }
        for offset, *offsets in body.terms:
            term = compute_product(body.product, offsets)
            sums[offset] = arithmetic.add(sums[offset], term) if offset in sums else term
        return [stream, *(sums[offset][0].value for offset in result_offsets)]

    def compute_tile(stream: ir.Value) -> list[ir.Value]:
        stream, address = read_address(stream, False)
        if body.has_block_loop:
            stream, block_count = read_word(stream)
            zeros = [ir.Constant(ir.VectorType(DOUBLE, width), None)] * len(result_offsets)
            stream, *totals = _emit_loop(builder, block_count, add_block, [stream, *zeros])
        else:
            stream, *totals = add_block(stream)
        for offset, total in zip(result_offsets, totals, strict=True):
            Vector(builder, total).store(builder.gep(address, [INT64(offset * width)]))
        return [stream]

    stream, tile_count = read_word(first_word)
    builder.ret(*_emit_loop(builder, tile_count, compute_tile, [stream]))
    return function


def _emit_loop(
    builder: ir.IRBuilder, count: ir.Value, step: Callable[..., list[ir.Value]], state: list[ir.Value]
) -> list[ir.Value]:
    """Replace `state` by `step(*state)`, `count` times. It is in phi nodes, since no pass promotes memory."""
    entry, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(builder.icmp_unsigned("==", count, INT64(0)), after, loop)
    builder.position_at_end(loop)
    remaining, *current = phis = [builder.phi(value.type) for value in (count, *state)]
    following = step(*current)
    decremented, latch = builder.sub(remaining, INT64(1)), builder.block
    builder.cbranch(builder.icmp_unsigned("==", decremented, INT64(0)), after, loop)
    builder.position_at_end(after)
    final = [builder.phi(value.type) for value in state]
    for phi, first, later in zip(
        (*phis, *final), (count, *state, *state), (decremented, *following, *following), strict=True
    ):
        phi.add_incoming(first, entry)
        phi.add_incoming(later, latch)
    return final
