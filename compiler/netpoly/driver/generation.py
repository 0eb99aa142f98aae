"""Run the pipeline on a network, for a module or for one auxiliary program."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netpoly.network.definition import Network, build_factor_graph
from netpoly.network.document import to_stored_document
from netpoly.network.factor_graph import FactorGraph
from netpoly.network.validation import require_nonzero_partition
from netpoly.pipeline.codegen.module_emitter import EmittedModule, emit_module
from netpoly.pipeline.codegen.standalone_emitter import emit_standalone_module, lower_standalone
from netpoly.pipeline.compiler import compile_problem
from netpoly.pipeline.form_selection import CompileOptions
from netpoly.pipeline.planning.search import MAX_ENTRIES
from netpoly.pipeline.problem.builders import build_auxiliary_problem, build_posterior_problem
from netpoly_runtime.engines.program_store import create_engine
from netpoly_runtime.errors import TooLarge
from netpoly_runtime.ir.program import (
    DEFAULT_MAX_MEMORY,
    Program,
    ProgramKey,
    ProgramKind,
)
from netpoly_runtime.queries.specs import list_required_programs
from netpoly_runtime.schema import Schema
from netpoly_runtime.serialization.programs import dump_program


def generate_module(
    network: Network, schema: Schema, options: CompileOptions, queries: Sequence[str] = ()
) -> EmittedModule:
    keys, graph = list_required_programs(schema, queries), build_factor_graph(network)
    compilation = compile_problem(build_posterior_problem(graph, schema), options)
    program = _add_log_partition(compilation.program, graph, schema)
    if program.cutset and "tables" in queries:
        raise TooLarge(
            "This module sums over a cutset to keep to max_memory, so it cannot embed `tables`. Raise "
            "max_memory, or call `replace_tables` where the compiler is installed."
        )
    embedded = {key: generate_program(network, graph, schema, key, CompileOptions()) for key in keys}
    document = to_stored_document(network)
    return emit_module(
        replace(compilation, program=program), schema, document, network.fingerprint, queries, embedded
    )


def generate_standalone_module(network: Network, schema: Schema) -> EmittedModule:
    graph, document = build_factor_graph(network), to_stored_document(network)
    system, circuit = lower_standalone(build_posterior_problem(graph, schema), document)
    log_partition = _compute_log_partition(graph, schema) if schema.kind == "markov" else 0.0
    source = emit_standalone_module(system, circuit, schema, document, network.fingerprint, log_partition)
    return EmittedModule(source, b"")


def generate_program(
    network: Network,
    graph: FactorGraph,
    schema: Schema,
    key: ProgramKey,
    options: CompileOptions,
    *,
    is_restricted: bool = False,
) -> bytes:
    """Return the serialised program for `key`. A conditioned or restricted program has ln Z = 0.

    is_restricted: whether `graph` has only the states that one row's evidence leaves, and serves that row.
    """
    if is_restricted:
        options = replace(options, row_count=1)
    elif key.kind in (ProgramKind.MAP, ProgramKind.MPE) and not key.parameters:
        graph = build_factor_graph(network, expand_gates=True)  # A chain would be summed out first anyway.
    options = replace(options, form="sliced" if key.kind.has_traceback else None, may_unroll=False)
    try:
        program = compile_problem(build_auxiliary_problem(network, graph, schema, key), options).program
    except TooLarge:
        _raise_for_wide_gate(network, schema, key)
        raise
    if not is_restricted and key.kind is not ProgramKind.CONDITIONED:
        program = _add_log_partition(program, graph, key.derive_schema(schema))
    return dump_program(program)


def _add_log_partition(program: Program, graph: FactorGraph, schema: Schema) -> Program:
    """Set ln Z, the logarithm of the polynomial without evidence."""
    if schema.kind != "markov":
        return program
    return replace(program, log_partition=_compute_log_partition(graph, schema, program))


def _compute_log_partition(graph: FactorGraph, schema: Schema, program: Program | None = None) -> float:
    """Evaluate `program` without evidence; if it is absent or needs evidence, a program for ln Z alone."""
    if program is None or schema.observed:
        # A variable without a potential is a factor of Z only if the program has it.
        schema = schema.derive((), (*schema.inputs, *schema.targets))
        max_memory = program.max_memory if program else None
        options = CompileOptions(row_count=1, max_memory=max_memory or DEFAULT_MAX_MEMORY)
        program = compile_problem(build_posterior_problem(graph, schema), options).program
    # Outside a traceback, the traced contractions sum too.
    _, log_partition = create_engine(schema, program).evaluate_row(np.ones(schema.indicator_count))
    require_nonzero_partition(log_partition)
    return log_partition


def _raise_for_wide_gate(network: Network, schema: Schema, key: ProgramKey) -> None:
    """If a noisy gate makes a maximisation too large, say so: the general advice would mislead."""
    if key.kind not in (ProgramKind.MAP, ProgramKind.MPE) or schema.kind != "bayesian":
        return
    for variable in map(network.variable, network.variables):
        parents = [parent for parent in variable.parents if not key.variables or parent in key.variables]
        is_noisy = variable.gate and (variable.gate.links or variable.gate.leak is not None)
        if is_noisy and (size := schema.count_joint_states(parents)) >= MAX_ENTRIES // 2:
            raise TooLarge(
                f"The noise in the gate of {variable.name!r} must be summed out first, which joins "
                f"{len(parents)} of its parents, with {min(size, 10**300):.1e} joint states. It would help "
                f"to ask `map` for fewer of them, or to observe more of them. `sample` has no such limit."
            ) from None
