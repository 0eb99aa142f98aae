"""Emit the module of an influence diagram."""

import json

import numpy as np

from netpoly.network.diagram import InfluenceDiagram
from netpoly.network.document import to_stored_document
from netpoly.pipeline.codegen.module_emitter import MAX_INLINE_NETWORK_LENGTH, EmittedModule
from netpoly.pipeline.codegen.templates import format_literal, render_template
from netpoly.pipeline.compiler import Compilation
from netpoly.pipeline.printing.equation_printer import format_equation
from netpoly_runtime.decisions.structure import Structure
from netpoly_runtime.schema import Schema
from netpoly_runtime.serialization import decision_format, format1


def emit_decision_module(
    diagram: InfluenceDiagram,
    structure: Structure,
    schema: Schema,
    policy: Compilation,
    value: Compilation,
    degrees: np.ndarray,
) -> EmittedModule:
    document = to_stored_document(diagram)
    network_json = json.dumps(document, separators=(",", ":"))
    is_inline = len(network_json) <= MAX_INLINE_NETWORK_LENGTH
    arrays = decision_format.dump_arrays(
        policy.program, value.program, degrees, None if is_inline else network_json
    )
    source = render_template(
        "decision_module.py.jinja",
        format=decision_format.FORMAT,
        kind=schema.kind,
        semiring=schema.semiring.name,
        form=policy.program.form,
        fingerprint=diagram.fingerprint,
        states=schema.states,
        states_literal=format_literal(schema.states),
        cuts=schema.cuts,
        bounds=schema.bounds,
        targets=schema.targets if schema.targets_named else None,
        inputs=None if schema.inputs == schema.variables else schema.inputs,
        no_forgetting=structure.no_forgetting,
        criterion=structure.criterion if schema.possibilistic else None,
        decisions=structure.decisions,
        parents=format_literal(dict(structure.parents)),
        utilities=format_literal(dict(zip(diagram.utilities, structure.utilities, strict=True))),
        equations=[format_equation(policy.system, equation) for equation in policy.system.equations],
        arrays=format1.compute_checksum(arrays),
        network=format_literal(document) if is_inline else None,
    )
    return EmittedModule(source, arrays)
