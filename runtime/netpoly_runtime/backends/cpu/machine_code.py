"""One network's machine code, compiled by LLVM alone. Kernels that all networks share call it by address.

Numba's front end and optimiser would take several times as long, and find nothing to improve in this code.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding, ir

from netpoly_runtime.backends.cpu.intrinsics.llvm_vector import DOUBLE, INT64
from netpoly_runtime.backends.cpu.jit import compute_code_key, get_target
from netpoly_runtime.utils import disk_cache

FORM_FUNCTION_TYPE = ir.FunctionType(
    ir.VoidType(),
    [
        INT64.as_pointer(),
        DOUBLE.as_pointer(),
        INT64.as_pointer(),
        INT64.as_pointer(),
        DOUBLE.as_pointer(),
        INT64,
    ],
)
"""The arguments are the packed program, the slots, the workspace, and `columns`, `out` and `pitch`."""

_ENTRY_NAME = "run_form"


class MachineCode(NamedTuple):
    address: int
    owner: Any
    """The code is unmapped when this is collected."""


def load_machine_code(emit: Callable[..., None], *key: object) -> MachineCode:
    """Return the function whose body is `emit(builder, *arguments)`. `key` identifies it in the cache."""
    triple, cpu, features = get_target()
    machine = binding.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=2, codemodel="jitdefault", jit=True
    )
    cache_key = compute_code_key(*key)
    if (object_code := disk_cache.load_entry(cache_key)) is None:
        module = ir.Module()
        module.triple, module.data_layout = triple, str(machine.target_data)
        function = ir.Function(module, FORM_FUNCTION_TYPE, _ENTRY_NAME)
        builder = ir.IRBuilder(function.append_basic_block())
        emit(builder, *function.args)
        builder.ret_void()
        object_code = machine.emit_object(binding.parse_assembly(str(module), binding.create_context()))
        disk_cache.store_entry(cache_key, object_code)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(bytes(object_code)))
    engine.finalize_object()
    return MachineCode(engine.get_function_address(_ENTRY_NAME), engine)
