"""The whole pipeline: from a `Problem` to a `Program`. `codegen` then prints it as a module."""

from dataclasses import dataclass

from netpoly.pipeline.form_selection import CompileOptions, lower_equations
from netpoly.pipeline.lowering.to_lookups import lower_to_lookups
from netpoly.pipeline.planning.plan import Plan
from netpoly.pipeline.planning.search import find_plan
from netpoly.pipeline.planning.tabulation import tabulate_messages
from netpoly.pipeline.problem.definition import Problem
from netpoly.pipeline.symbolic.equations import EquationSystem, differentiate, factorise
from netpoly_runtime.ir.circuit import Circuit
from netpoly_runtime.ir.program import Program
from netpoly_runtime.ir.schedule import schedule_circuit


@dataclass(frozen=True, eq=False)
class Compilation:
    """The result of each stage."""

    plan: Plan
    system: EquationSystem
    circuit: Circuit | None
    program: Program


def compile_problem(problem: Problem, options: CompileOptions | None = None) -> Compilation:
    options = options or CompileOptions()
    plan = find_plan(problem, options.row_count, options.max_memory)
    return compile_plan(tabulate_messages(plan) if options.row_count > 1 else plan, options)


def compile_plan(plan: Plan, options: CompileOptions) -> Compilation:
    system = differentiate(factorise(plan))
    circuit, contractions, is_unrolled = lower_equations(plan, system, options)
    problem = plan.problem  # A cutset changes the leaves.
    program = Program(
        problem.semiring,
        problem.signature,
        terms=schedule_circuit(circuit, reuse_slots=not is_unrolled) if circuit else None,
        contractions=contractions,
        is_unrolled=is_unrolled,
        lookups=lower_to_lookups(problem, circuit),
        cutset=problem.conditioning.cutset if problem.conditioning else (),
        max_memory=options.max_memory,
    )
    return Compilation(plan, system, circuit, program)
