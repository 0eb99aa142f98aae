"""The forms with machine code of their own, formulas and loop nests, and the call from a shared kernel."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from netpoly_runtime.backends.cpu.intrinsics.arithmetic import Float64Arithmetic
from netpoly_runtime.backends.cpu.intrinsics.pointers import load_float_pointer
from netpoly_runtime.backends.cpu.kernels.straight_line import emit_straight_line
from netpoly_runtime.backends.cpu.machine_code import FORM_FUNCTION_TYPE, MachineCode, load_machine_code
from netpoly_runtime.backends.cpu.nests.emitter import emit_nests
from netpoly_runtime.backends.cpu.nests.schedule import NestSchedule
from netpoly_runtime.backends.cpu.packing import Linkage, get_header_start
from netpoly_runtime.backends.cpu.specialization import KernelSpec


def link_formulas(spec: KernelSpec, groups: Sequence[int]) -> tuple[Linkage, MachineCode]:
    """groups: the sizes of the output groups, if the code is to write them."""
    assert spec.unrolled_table is not None
    arithmetic = Float64Arithmetic(spec.semiring, spec.width)
    code = load_machine_code(
        partial(emit_straight_line, spec.unrolled_table, groups, arithmetic), spec, groups
    )
    return Linkage(code.address, np.empty(0, np.int32), np.empty(0)), code


def link_nests(spec: KernelSpec, schedule: NestSchedule) -> tuple[Linkage, MachineCode]:
    def emit(builder: ir.IRBuilder, program: ir.Value, slots: ir.Value, *_: ir.Value) -> None:
        arrays = (load_float_pointer(builder, program, Linkage, field) for field in ("stream", "constants"))
        emit_nests(schedule.bodies, Float64Arithmetic(spec.semiring, spec.width), builder, slots, *arrays)

    code = load_machine_code(emit, spec, schedule.bodies)
    return Linkage(code.address, schedule.stream, schedule.constants), code


def _lower_call(context: Any, builder: ir.IRBuilder, _: Any, values: Sequence[ir.Value]) -> ir.Value:
    program, memory, *others = values
    address = builder.load(cgutils.gep(builder, program, get_header_start(Linkage)))
    arguments = [program, builder.extract_value(memory, 0), *others]
    arguments += [ir.Constant(unused, None) for unused in FORM_FUNCTION_TYPE.args[len(arguments) :]]
    builder.call(builder.inttoptr(address, FORM_FUNCTION_TYPE.as_pointer()), arguments)
    return context.get_dummy_value()


@intrinsic
def run_linked_form(_: Any, program: Any, memory: Any, workspace: Any) -> Any:
    return types.none(program, memory, workspace), _lower_call


@intrinsic
def run_and_write_linked_form(
    _: Any, program: Any, memory: Any, workspace: Any, columns: Any, out: Any, pitch: Any
) -> Any:
    """Like `run_linked_form`, for code that also writes its output groups."""
    return types.none(program, memory, workspace, columns, out, pitch), _lower_call
