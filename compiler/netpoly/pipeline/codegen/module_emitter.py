"""Emit a module: its source, and its large arrays."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from netpoly.pipeline.codegen.formula_printer import print_formulas
from netpoly.pipeline.codegen.templates import format_literal, render_template
from netpoly.pipeline.compiler import Compilation
from netpoly.pipeline.printing.equation_printer import describe_conditioning, list_equations
from netpoly_runtime.ir.program import ProgramKey
from netpoly_runtime.schema import Schema
from netpoly_runtime.serialization import format1, format2

MAX_INLINE_NETWORK_LENGTH = 100_000


@dataclass(frozen=True)
class EmittedModule:
    source: str
    arrays: bytes
    """The content of the .npz file; empty if the module needs none."""


def emit_module(
    compilation: Compilation,
    schema: Schema,
    document: dict[str, Any],
    fingerprint: str,
    queries: Sequence[str],
    embedded: Mapping[ProgramKey, bytes],
) -> EmittedModule:
    """embedded: the auxiliary programs that `queries` need. Format 1 is written wherever it suffices."""
    circuit, system, program = compilation.circuit, compilation.system, compilation.program
    network_json = json.dumps(document, separators=(",", ":"))
    is_inline = len(network_json) <= MAX_INLINE_NETWORK_LENGTH
    format_number = 2 if program.lookups or program.max_memory or document["format"] > 1 else 1
    named_arrays = format1.write_module_arrays(program, embedded, None if is_inline else network_json)
    named_arrays |= format2.write_conditioning(program)
    arrays = format1.dump_npz({format1.MARKER_KEY: format_number} | named_arrays) if named_arrays else b""

    formulas = print_formulas(circuit, system, schema) if circuit and program.is_unrolled else None
    source = render_template(
        "module.py.jinja",
        format=format_number,
        kind=schema.kind,
        semiring=schema.semiring.name,
        form=program.form,
        size=f"{len(circuit.left):,} terms" if circuit else f"{len(system.equations):,} equations",
        fingerprint=fingerprint,
        states=schema.states,
        cuts=schema.cuts,
        bounds=schema.bounds,
        targets=schema.targets if schema.targets_named else None,
        inputs=None if schema.inputs == schema.variables else schema.inputs,
        observed=schema.observed,
        max_memory=program.max_memory,
        queries=tuple(queries),
        log_partition=program.log_partition,
        indicator_count=schema.indicator_count,
        value_count=schema.value_count,
        conditioning=list(describe_conditioning(system.problem)),
        equations=[] if formulas else list_equations(system),
        formulas=formulas,
        has_evaluate=not program.cutset,
        arrays=format1.compute_checksum(arrays) if arrays else None,
        network=format_literal(document) if is_inline else None,
    )
    return EmittedModule(source, arrays)
