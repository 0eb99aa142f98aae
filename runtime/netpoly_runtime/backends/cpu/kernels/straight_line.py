"""The formulas form's kernel: straight-line machine code for one circuit.

It is written as LLVM directly, because Numba's front end is superlinear on long functions.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from netpoly_runtime.backends.cpu.intrinsics.arithmetic import Float64Arithmetic, Number
from netpoly_runtime.backends.cpu.intrinsics.llvm_vector import Vector
from netpoly_runtime.backends.cpu.intrinsics.pointers import load_float_pointer
from netpoly_runtime.backends.cpu.intrinsics.simd_types import VECTOR_WIDTH
from netpoly_runtime.backends.cpu.jit import get_vector_registers
from netpoly_runtime.backends.cpu.workspace import Workspace
from netpoly_runtime.ir.term_table import TermTable

_TERMS_PER_FUNCTION = 400
"""LLVM's time is superlinear too, in the length of one function."""

_NATIVE_WIDTH_TERM_THRESHOLD = 4000
"""Longer code compiles sooner with one register per value. Shorter code stores whole cache lines."""


class Node(NamedTuple):
    slot: int
    is_weighted: bool
    """Whether the left operands are constants."""
    terms: list[tuple[int, int]]

    @property
    def input_slots(self) -> list[int]:
        return [slot for term in self.terms for slot in term[self.is_weighted :]]


class Group(NamedTuple):
    """Outputs to condition and write."""

    group_index: int
    input_slots: list[int]


CodeBlock = list[Node | Group]


def build_straight_line(table: TermTable) -> Any:
    """Return an intrinsic like `run_term_table`, for one `table` that reuses no slot."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        program, memory, workspace = values
        slots = builder.extract_value(memory, 0)
        emit_straight_line(table, (), signature.args[1].arithmetic, builder, program, slots, workspace)
        return context.get_dummy_value()

    def run(_: Any, program: Any, memory: Any, workspace: Any) -> Any:
        return types.none(program, memory, workspace), lower

    return intrinsic(run)


def emit_straight_line(
    table: TermTable,
    groups: Sequence[int],
    arithmetic: Float64Arithmetic,
    builder: ir.IRBuilder,
    program: ir.Value,
    slots: ir.Value,
    workspace: ir.Value,
    *output_arguments: ir.Value,
) -> None:
    """Given the sizes of the output `groups`, and `columns`, `out` and `pitch` as `output_arguments`, the
    code writes each group as soon as it is computed, so that the stores overlap the arithmetic.

    Constants are still read from the packed program: LLVM would fold them without flagging an underflow.
    """
    blocks = list(_split_blocks(_order_items(table, groups)))
    output_slots = set(table.output_slot[sum(groups) :].tolist())
    spill_slots, spill_count = _allocate_spill_slots(blocks, output_slots)
    is_long = len(table.left) > _NATIVE_WIDTH_TERM_THRESHOLD
    lanes = min(arithmetic.width, get_vector_registers()[1] if is_long else VECTOR_WIDTH)
    constants = load_float_pointer(builder, program, TermTable, "constants")
    spill_memory = load_float_pointer(builder, workspace, Workspace, "spill_slots")

    def build_arguments(lane: int) -> list[ir.Value]:
        arguments = [constants, cgutils.gep(builder, slots, lane)]
        arguments.append(cgutils.gep(builder, spill_memory, lane * spill_count))
        if groups:
            columns, out, pitch = output_arguments
            arguments += columns, cgutils.gep(builder, out, lane), pitch
        return arguments

    function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in build_arguments(0)])
    for block in blocks:
        function = ir.Function(builder.module, function_type, builder.module.get_unique_name("formulas"))
        _emit_block(function, block, spill_slots, output_slots, table, arithmetic, lanes)
        # Fetching the code is the bottleneck, so each block serves all lanes while it is cached.
        for lane in range(0, arithmetic.width, lanes):
            builder.call(function, build_arguments(lane))


def _order_items(table: TermTable, groups: Sequence[int]) -> CodeBlock:
    """Order the nodes as in the source, which keeps few values live, and each group after its last node."""
    arities, flags = (
        part.repeat(table.run_size).tolist() for part in (table.run_arity, table.run_is_weighted)
    )
    terms, outputs = (
        zip(table.left.tolist(), table.right.tolist(), strict=True),
        iter(table.output_slot.tolist()),
    )
    items: CodeBlock = [
        Node(slot, bool(is_weighted), list(islice(terms, arity)))
        for slot, arity, is_weighted in zip(table.node_slot.tolist(), arities, flags, strict=True)
    ]
    items += [Group(number, list(islice(outputs, size))) for number, size in enumerate(groups)]
    return sorted(items, key=lambda item: item.slot if isinstance(item, Node) else max(item.input_slots))


def _split_blocks(items: CodeBlock) -> Iterator[CodeBlock]:
    block: CodeBlock = []
    size = 0
    for item in items:
        block.append(item)
        size += len(item.terms) if isinstance(item, Node) else 2 * len(item.input_slots)
        if size >= _TERMS_PER_FUNCTION:
            yield block
            block, size = [], 0
    yield block


def _allocate_spill_slots(blocks: list[CodeBlock], output_slots: set[int]) -> tuple[dict[int, int], int]:
    """Return a spill slot for each value that a later block reads, and the number of spill slots."""
    last_read = {
        slot: index for index, block in enumerate(blocks) for item in block for slot in item.input_slots
    }
    spill_slots: dict[int, int] = {}
    expiring: list[list[int]] = [[] for _ in blocks]
    free_slots, spill_count = list[int](), 0
    for index, block in enumerate(blocks):
        for slot in (item.slot for item in block if isinstance(item, Node)):
            if last_read.get(slot, index) > index and slot not in output_slots:
                spill_slots[slot] = free_slots.pop() if free_slots else spill_count
                spill_count = max(spill_count, spill_slots[slot] + 1)
                expiring[last_read[slot]].append(spill_slots[slot])
        free_slots += expiring[index]
    return spill_slots, spill_count


def _emit_block(
    function: ir.Function,
    block: CodeBlock,
    spill_slots: dict[int, int],
    output_slots: set[int],
    table: TermTable,
    arithmetic: Float64Arithmetic,
    lanes: int,
) -> None:
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("nounwind")
    for argument in function.args[:5]:
        argument.add_attribute("noalias")
    builder = ir.IRBuilder(function.append_basic_block())
    constants, slots, spill_memory, *output_arguments = function.args
    registers: dict[int, Number] = {}

    def get_address(slot: int) -> ir.Value:
        if slot in spill_slots:
            return cgutils.gep(builder, spill_memory, spill_slots[slot] * lanes)
        return cgutils.gep(builder, slots, slot * arithmetic.width)

    def load_value(slot: int) -> Number:
        if slot not in registers:
            registers[slot] = (Vector.load(builder, get_address(slot), lanes),)
        return registers[slot]

    def emit_term(is_weighted: bool, left: int, right: int) -> Number:
        if not is_weighted:
            return (
                load_value(right) if left == 0 else arithmetic.multiply(load_value(left), load_value(right))
            )
        if table.constants[left] == 1:
            return load_value(right)
        weight = (Vector.load(builder, cgutils.gep(builder, constants, left), 1).shuffle([0] * lanes),)
        return weight if right == 0 else arithmetic.multiply(weight, load_value(right))

    def write_group(group: Group) -> None:
        columns, out, pitch = output_arguments
        joints, column = (
            list(map(load_value, group.input_slots)),
            builder.load(cgutils.gep(builder, columns, group.group_index)),
        )
        with builder.if_then(builder.icmp_signed(">=", column, column.type(0)), likely=True):
            total = reduce(arithmetic.add, joints)
            for joint in joints:
                arithmetic.condition(joint, total).store_nontemporal(builder.gep(out, [column]))
                column = builder.add(column, pitch)

    for item in block:
        if isinstance(item, Group):
            write_group(item)
            continue
        registers[item.slot] = reduce(
            arithmetic.add, (emit_term(item.is_weighted, *operands) for operands in item.terms)
        )
        if item.slot in spill_slots or item.slot in output_slots:
            registers[item.slot][0].store(get_address(item.slot))
    builder.ret_void()
