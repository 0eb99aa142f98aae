"""Emit the module of a dynamic network."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from netpoly.pipeline.codegen.module_emitter import MAX_INLINE_NETWORK_LENGTH, EmittedModule
from netpoly.pipeline.codegen.templates import format_literal, render_template
from netpoly.pipeline.compiler import Compilation
from netpoly.pipeline.printing.equation_printer import list_equations
from netpoly_runtime.ir.step import STORED_STEP_PREFIX, DynamicSchema, StepKey, Task
from netpoly_runtime.serialization import format1
from netpoly_runtime.serialization.programs import dump_program


def emit_dynamic_module(
    dynamic: DynamicSchema,
    document: dict[str, Any],
    fingerprint: str,
    compilations: Mapping[StepKey, Compilation],
    max_memory: int | None,
) -> EmittedModule:
    schema, network_json = dynamic.schema, json.dumps(document, separators=(",", ":"))
    is_inline = len(network_json) <= MAX_INLINE_NETWORK_LENGTH
    named_arrays = {
        STORED_STEP_PREFIX + key.compute_hash(): np.frombuffer(dump_program(compilation.program), np.uint8)
        for key, compilation in compilations.items()
    }
    named_arrays |= {} if is_inline else format1.write_packed_network(network_json)
    arrays = format1.dump_npz({format1.MARKER_KEY: 2} | named_arrays) if named_arrays else b""
    optional_settings = {"BOUNDS": schema.bounds, "OBSERVED": schema.observed, "MAX_MEMORY": max_memory}
    settings = {
        "CUTS": schema.cuts,
        "STATIC": dynamic.static,
        "LAGGED": dynamic.lagged,
        "TARGETS": schema.targets if schema.targets_named else None,
        "INPUTS": None if schema.inputs == schema.variables else schema.inputs,
        **{name: value for name, value in optional_settings.items() if value},
    }
    printed_key = StepKey(Task.SMOOTH, schema.targets, schema.inputs, is_initial=False, is_backward=True)
    source = render_template(
        "dynamic_module.py.jinja",
        schema=schema,
        fingerprint=fingerprint,
        settings=settings,
        equations=list_equations(compilations[printed_key].system) if printed_key in compilations else [],
        arrays=format1.compute_checksum(arrays) if arrays else None,
        network=format_literal(document) if is_inline else None,
    )
    return EmittedModule(source, arrays)
