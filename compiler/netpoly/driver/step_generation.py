"""Run the pipeline on the steps of a dynamic network, for a module or for one program."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product

from netpoly.network.definition import Network
from netpoly.network.document import to_stored_document
from netpoly.network.dynamic import DynamicNetwork
from netpoly.pipeline.codegen.dynamic_emitter import emit_dynamic_module
from netpoly.pipeline.codegen.module_emitter import EmittedModule
from netpoly.pipeline.compiler import Compilation, compile_plan
from netpoly.pipeline.form_selection import MAX_FORMULA_TERMS, CompileOptions
from netpoly.pipeline.planning.search import find_plan
from netpoly.pipeline.problem.step import build_dynamic_schema, build_step_network, build_step_problem
from netpoly_runtime.errors import NetpolyError, TooLarge
from netpoly_runtime.ir.step import DynamicSchema, StepKey, Task
from netpoly_runtime.schema import Names
from netpoly_runtime.sequences.step_engine import create_general_key
from netpoly_runtime.sequences.step_store import require_small_interface


def generate_dynamic_module(
    network: DynamicNetwork,
    *,
    embeds_programs: bool,
    targets: Names | None,
    inputs: Names | None,
    observed: Names | None,
    max_memory: int | None,
    **other_options: object,
) -> EmittedModule:
    """Embed every program that fits. The others are compiled on first use, for that call's evidence."""
    dynamic = build_dynamic_schema(network, targets, inputs, observed)
    for name in filter(other_options.get, other_options):
        raise NetpolyError(
            f"The option {name.removeprefix('is_')} does not apply to a dynamic network. "
            "Use it on the network's `unroll`."
        )
    compilations: dict[StepKey, Compilation] = {}
    tasks = (Task.FILTER, Task.SMOOTH, Task.DECODE) if embeds_programs else ()
    for task, names in product(tasks, dict.fromkeys([(), dynamic.schema.observed])):
        with suppress(TooLarge):
            require_small_interface(dynamic, names)
            compilations |= {
                key: generate_step(build_step_network(network, key.is_initial), dynamic, key)
                for key in create_general_key(dynamic, task, names).list_passes()
            }
    document = to_stored_document(network)
    return emit_dynamic_module(dynamic, document, network.fingerprint, compilations, max_memory)


def generate_step(
    step_network: Network, dynamic: DynamicSchema, key: StepKey, parameters: Sequence[int] = ()
) -> Compilation:
    """The loop over steps runs around a circuit, so the sliced form is not used."""
    plan = find_plan(build_step_problem(step_network, dynamic, key, parameters))
    return compile_plan(
        plan, CompileOptions("formulas" if plan.cost.term_count <= MAX_FORMULA_TERMS else "table")
    )
