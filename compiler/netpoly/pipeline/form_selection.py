"""Which lowerings to run: the form or forms that should be fastest."""

import math
from dataclasses import dataclass
from typing import NamedTuple, get_args

from netpoly.pipeline.lowering.sparse_tensor import BudgetExceeded
from netpoly.pipeline.lowering.to_circuit import TERMS_PER_FORWARD_TERM, lower_to_circuit
from netpoly.pipeline.lowering.to_contractions import lower_to_contractions
from netpoly.pipeline.planning.plan import Plan
from netpoly.pipeline.planning.search import TYPICAL_ROW_COUNT
from netpoly.pipeline.problem.conditioning import MAX_DENSE_ENTRIES, count_dense_entries
from netpoly.pipeline.symbolic.equations import EquationSystem
from netpoly_runtime.errors import NetpolyError, TooLarge
from netpoly_runtime.ir.circuit import Circuit
from netpoly_runtime.ir.contraction_table import ContractionTable
from netpoly_runtime.ir.program import Form
from netpoly_runtime.messages import choices

MAX_FORMULA_TERMS = 15_000
"""Beyond this, straight-line code takes long to compile and gains little over a term table."""

MAX_TABLE_TERMS = 20_000_000

_TABLE_TERM_THRESHOLD = 1_500_000
"""Beyond this, a term table exceeds the cache, and beats the sliced form only on rows
with little evidence.
"""

_TERMS_PER_EQUATION_THRESHOLD = 100
_TABLE_BYTES_PER_NODE = 32 * 16
"""The widest SIMD block, in scaled arithmetic."""


@dataclass(frozen=True)
class CompileOptions:
    form: Form | None = None
    """Forces one form."""
    may_unroll: bool = True
    """Whether the program is used enough to justify machine code of its own."""
    row_count: int = TYPICAL_ROW_COUNT
    """About how many rows the program will evaluate."""
    max_memory: int | None = None
    """The bytes of workspace, beyond which the plan is conditioned on a cutset."""

    def __post_init__(self) -> None:
        if self.form not in (None, *get_args(Form)):
            raise NetpolyError(f"There is no form {self.form!r}. {choices(self.form, get_args(Form))}")


class Lowering(NamedTuple):
    circuit: Circuit | None
    contractions: ContractionTable | None
    is_unrolled: bool = False


def lower_equations(plan: Plan, system: EquationSystem, options: CompileOptions) -> Lowering:
    form, can_slice = options.form, count_dense_entries(plan.problem) <= MAX_DENSE_ENTRIES
    if form == "sliced" and not can_slice:
        raise TooLarge(f"The tables have more than the limit of {MAX_DENSE_ENTRIES:,} entries for slicing.")
    may_slice, circuit = can_slice and form is None, None
    is_circuit_futile = options.row_count == 1 or _exceeds_table_threshold(plan)
    try:
        if form != "sliced" and not (may_slice and is_circuit_futile):
            circuit = lower_to_circuit(system, _TABLE_TERM_THRESHOLD if may_slice else MAX_TABLE_TERMS)
    except BudgetExceeded:
        if not may_slice:
            raise TooLarge(f"The circuit has more than the limit of {MAX_TABLE_TERMS:,} terms.") from None
    if circuit is None or (
        may_slice and len(circuit.arity) * _TABLE_BYTES_PER_NODE > (options.max_memory or math.inf)
    ):
        return Lowering(None, lower_to_contractions(system))
    is_small = len(circuit.left) <= MAX_FORMULA_TERMS
    # Much evidence favours slicing, unless the tensors are so small that their number is the cost.
    has_large_tensors = len(circuit.left) > _TERMS_PER_EQUATION_THRESHOLD * len(system.equations)
    has_both = may_slice and not is_small and has_large_tensors and not plan.problem.conditioning
    is_unrolled = form == "formulas" or (form is None and options.may_unroll and is_small)
    return Lowering(circuit, lower_to_contractions(system) if has_both else None, is_unrolled)


def _exceeds_table_threshold(plan: Plan) -> bool:
    """Without zeros the estimate is close, so it can also count the backward pass, as the lowering will."""
    constants = [leaf.constant for leaf in plan.problem.leaves if leaf.constant]
    is_dense = all(len(constant.values) == math.prod(constant.shape) for constant in constants)
    return estimate_circuit_terms(plan) * (TERMS_PER_FORWARD_TERM if is_dense else 1) > _TABLE_TERM_THRESHOLD


def estimate_circuit_terms(plan: Plan) -> float:
    """Estimate the forward pass's terms that are not 0 or constant, as if zeros were placed independently."""
    problem, term_count = plan.problem, 0.0
    densities = [
        len(leaf.constant.values) / math.prod(leaf.constant.shape) if leaf.constant else 1
        for leaf in problem.leaves
    ]
    varies = [leaf.constant is None for leaf in problem.leaves]
    for step in plan.steps:
        density = densities[step.left] * densities[step.right]
        densities.append(min(1, density * problem.count_states(step.summed)))
        varies.append(varies[step.left] or varies[step.right])
        term_count += varies[-1] * density * problem.count_states(step.scope + step.summed)
    return term_count
