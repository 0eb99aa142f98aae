"""Run the pipeline on an influence diagram."""

from collections.abc import Sequence
from dataclasses import replace

from netpoly.network.definition import build_schema
from netpoly.network.diagram import InfluenceDiagram
from netpoly.pipeline.codegen.decision_emitter import emit_decision_module
from netpoly.pipeline.codegen.module_emitter import EmittedModule
from netpoly.pipeline.compiler import Compilation, compile_problem
from netpoly.pipeline.form_selection import CompileOptions
from netpoly.pipeline.planning.search import find_plan
from netpoly.pipeline.problem.decision_problem import build_decision_problems
from netpoly.pipeline.problem.decision_structure import build_structure
from netpoly.pipeline.problem.definition import Problem
from netpoly_runtime.decisions.structure import Structure
from netpoly_runtime.errors import NetpolyError, TooLarge
from netpoly_runtime.ir.program import Form
from netpoly_runtime.schema import Schema


def generate_decision_module(
    diagram: InfluenceDiagram,
    *,
    targets: Sequence[str] | None,
    inputs: Sequence[str] | None,
    form: Form | None,
    no_forgetting: bool | None,
    criterion: str | None,
    **unsupported: object,
) -> EmittedModule:
    """unsupported: the other options of `compile`, which must be unset."""
    names = [name.removeprefix("is_") for name, value in unsupported.items() if value]
    if names or form == "formulas":
        raise NetpolyError(
            f"An influence diagram cannot be compiled with {names[0] if names else f'{form=}'}."
        )
    structure = build_structure(diagram, no_forgetting, criterion)
    schema = structure.derive_schema(build_schema(diagram.network), targets, inputs)
    options = CompileOptions(form, may_unroll=False)
    try:
        problems = build_decision_problems(
            diagram, structure, schema, _order_utilities(diagram, structure, schema)
        )
        policy, value = (_compile_one_form(problem, options) for problem in (problems.policy, problems.value))
    except TooLarge as error:
        advice = "to compile with no_forgetting=False, " * structure.no_forgetting
        raise TooLarge(
            f"The influence diagram is too large for an exact solution. It would help {advice}to give the "
            "decisions fewer parents, to name the inputs that you need, or to merge states."
        ) from error
    return emit_decision_module(diagram, structure, schema, policy, value, problems.degrees)


def _compile_one_form(problem: Problem, options: CompileOptions) -> Compilation:
    """The choice between two forms counts zeros as evidence, and would mistake those of the policies."""
    compilation = compile_problem(problem, options)
    program = compilation.program
    return replace(compilation, program=replace(program, contractions=None)) if program.terms else compilation


def _order_utilities(diagram: InfluenceDiagram, structure: Structure, schema: Schema) -> Sequence[int]:
    """Order them depth first in a plan without their chain, which then crosses each message at most twice."""
    indices = range(len(structure.utilities))
    if len(indices) <= 2:
        return indices
    problems = build_decision_problems(diagram, structure, schema, chain=None)
    steps = find_plan(problems.policy, row_count=1).steps
    step_index = {operand: index for index, step in enumerate(steps) for operand in (step.left, step.right)}
    return sorted(indices, key=lambda utility: step_index[problems.utility_leaves[utility]])
