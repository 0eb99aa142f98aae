"""`define`, the one name that generated modules import. Users keep those, so it reads every format."""

from collections.abc import Callable
from dataclasses import replace
from types import FunctionType
from typing import Any

from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.engines.observed import ObservedEngine
from netpoly_runtime.engines.program_store import ProgramStore, create_engine
from netpoly_runtime.engines.protocol import Engine
from netpoly_runtime.engines.specializing import SpecializingEngine
from netpoly_runtime.errors import ModelError
from netpoly_runtime.ir.program import Program, ProgramSignature
from netpoly_runtime.model import Model
from netpoly_runtime.schema import Schema
from netpoly_runtime.serialization import format1, format2

MODULE_FORMAT = 2


def define(module: dict[str, Any]) -> tuple[Model, Callable[[str], Any]]:
    """From a module's globals, return its model and the `__getattr__` that builds `evaluate` and `DATA`."""
    require_format(module.get("FORMAT"), module["__file__"])
    names = module["TARGETS"], module["INPUTS"]
    options = module["CUTS"], module.get("OBSERVED"), module.get("BOUNDS")
    schema = Schema(module["KIND"], module["STATES"], *names, *options)
    arrays = format1.load_arrays(module)
    engine = create_engine(schema, _read_program(module, schema, arrays))
    programs = ProgramStore(
        schema,
        module["FINGERPRINT"],
        module["NETWORK"] or format1.read_packed_network(arrays),
        format1.read_embedded_programs(arrays),
        module.get("MAX_MEMORY"),
    )

    attributes: dict[str, Any] = {}

    def build_attribute(name: str) -> Any:
        if name in attributes:
            return attributes[name]
        if name not in ("evaluate", "DATA"):
            raise AttributeError(f"module {module['__name__']!r} has no attribute {name!r}")
        if not isinstance(engine, ExactEngine):
            raise ModelError(f"This module sums over a cutset, so it has no `{name}`. Use `model.query`.")
        if name == "DATA":
            return attributes.setdefault(name, engine.cpu.packed_program)
        return attributes.setdefault(name, _compile_evaluate(module.get(name), engine.compile_evaluate()))

    model_engine: Engine = engine
    if schema.observed:
        model_engine = ObservedEngine(engine)
    elif isinstance(engine, ExactEngine):
        model_engine = SpecializingEngine(engine, programs)
    return Model(model_engine, module["FINGERPRINT"], programs), build_attribute


def _compile_evaluate(function: FunctionType | None, kernel: Any) -> Any:
    """Compile the module's `evaluate`, with its global `kernel` bound. Older modules define no function."""
    if function is None:
        return kernel
    from netpoly_runtime.backends.cpu.jit import jit_kernel

    # Inlining saves a round of optimisation of all the code that `kernel` calls.
    namespace = {"__name__": __name__, "kernel": jit_kernel(kernel.py_func, inline="always")}
    code = function.__code__
    constants = [constant for constant in code.co_consts if constant is not function.__doc__]
    key = kernel.py_func.__qualname__, code.co_code, code.co_names, constants
    return jit_kernel(FunctionType(code, namespace), *key)


def _read_program(module: dict[str, Any], schema: Schema, arrays: format1.Arrays) -> Program:
    terms, is_unrolled = format1.read_terms(arrays), "formulas" in module
    if is_unrolled:
        from netpoly_runtime.ir.schedule import schedule_circuit
        from netpoly_runtime.serialization.formula_tracer import trace_formulas

        input_count = schema.indicator_count + format2.count_lookup_inputs(arrays)
        terms = schedule_circuit(trace_formulas(module["formulas"], input_count), reuse_slots=False)
    cutset = {schema.variables[variable] for variable in format2.read_cutset(arrays)}
    group_sizes = tuple(len(schema.states[name]) for name in schema.targets if name not in cutset)
    signature = ProgramSignature(schema.indicator_count, 0, group_sizes)
    program = Program(
        schema.semiring, signature, terms, format1.read_contractions(arrays), is_unrolled, module["LOG_Z"]
    )
    return replace(format2.read_conditioning(program, arrays), max_memory=module.get("MAX_MEMORY"))


def require_format(format_number: object, path: object) -> None:
    if not isinstance(format_number, int) or format_number < 1:
        raise ModelError(f"{path}: the module is corrupt: it has no FORMAT. Compile the model file again.")
    if format_number > MODULE_FORMAT:
        raise ModelError(
            f"{path}: the module has format {format_number}, but this netpoly reads up to format "
            f"{MODULE_FORMAT}. Upgrade netpoly."
        )
