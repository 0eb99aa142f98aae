"""Raw pointers for the kernels. Unlike Numba's arrays they cost no reference counts and no sign checks."""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from netpoly_runtime.backends.cpu.jit import HelperCompiler
from netpoly_runtime.backends.cpu.packing import get_header_start
from netpoly_runtime.ir.records import get_field_dtypes

# Annotations for values that exist only inside kernels.
Pointer: TypeAlias = Any
PackedProgram: TypeAlias = Any
WorkspacePointer: TypeAlias = Any

_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_OPTIONS["pipeline_class"] = HelperCompiler
kernel_helper = register_jitable(**_OPTIONS)
"""Decorates a function that only kernels call, and that allocates nothing."""
inlined_helper = register_jitable(**_OPTIONS, forceinline=True)
"""The same, for a function that benefits from its caller's constants."""


@intrinsic
def get_pointer(_: Any, array: Any) -> Any:
    """Return the address of the first element. The caller keeps `array` alive."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> ir.Value:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), lower


@intrinsic
def offset_pointer(_: Any, pointer: Any, index: Any) -> Any:
    """Return the address of `pointer[index]`."""

    def lower(_context: Any, builder: Any, _: Any, values: Any) -> ir.Value:
        return builder.gep(values[0], values[1:])

    return pointer(pointer, types.int64), lower


@intrinsic
def cast_pointer(_: Any, pointer: Any, dtype: Any) -> Any:
    result_type = types.CPointer(dtype.instance_type)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> ir.Value:
        return builder.bitcast(values[0], context.get_value_type(result_type))

    return result_type(pointer, dtype), lower


@intrinsic
def narrow_integer(_: Any, pointer: Any, value: Any) -> Any:
    """Return what `pointer[0]` would be after storing `value` there."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> ir.Value:
        return context.cast(builder, values[1], value, pointer.dtype)

    return pointer.dtype(pointer, value), lower


@intrinsic
def unpack_record(_: Any, words: Any, record_type: Any) -> Any:
    """Return a record of a packed program or a workspace, with pointers in place of its arrays."""
    cls = record_type.instance_class
    field_types = [
        types.CPointer(from_dtype(dtype)) if dtype else types.int64 for dtype in get_field_dtypes(cls)
    ]
    result_type = types.BaseTuple.from_types(field_types, cls)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> ir.Value:
        fields = []
        for index, field_type in enumerate(field_types, get_header_start(cls)):
            field = builder.load(cgutils.gep(builder, values[0], index))
            if isinstance(field_type, types.CPointer):
                field = builder.bitcast(builder.gep(values[0], [field]), context.get_value_type(field_type))
            fields.append(field)
        return context.make_tuple(builder, result_type, fields)

    return result_type(words, record_type), lower


def load_float_pointer(builder: ir.IRBuilder, words: ir.Value, record_type: Any, field: str) -> ir.Value:
    """Like `unpack_record`, for one array, in code that is emitted without Numba."""
    index = get_header_start(record_type) + record_type._fields.index(field)
    address = builder.gep(words, [builder.load(cgutils.gep(builder, words, index))])
    return builder.bitcast(address, ir.DoubleType().as_pointer())
