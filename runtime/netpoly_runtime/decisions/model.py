"""`DecisionModel`: the public methods of a compiled influence diagram."""

import math
from typing import Any, NoReturn

from netpoly_runtime.decisions.findings import FindingEncoder
from netpoly_runtime.decisions.programs import DecisionPrograms
from netpoly_runtime.decisions.results import OptionValues, Solution
from netpoly_runtime.decisions.solver import Solver
from netpoly_runtime.engines.program_store import ProgramStore
from netpoly_runtime.errors import ModelError, convert_errors
from netpoly_runtime.evidence.indicators import Evidence
from netpoly_runtime.messages import warn_at_caller
from netpoly_runtime.model import Model
from netpoly_runtime.queries.context import QueryContext
from netpoly_runtime.schema import Names


class UnsupportedQuery(ModelError, AttributeError):
    """A method of `Model` was requested from a `DecisionModel`."""


class DecisionContext(QueryContext):
    """What `score` and the command line need. `store` has only the diagram's document."""

    def __init__(self, programs: DecisionPrograms, store: ProgramStore) -> None:
        super().__init__(programs.value_engine, store)
        self.solver, self.findings = Solver(programs), FindingEncoder(programs.schema, programs.structure)

    def __reduce__(self) -> tuple[Any, ...]:
        return DecisionContext, (self.solver.programs, self.programs)


class DecisionModel:
    """An influence diagram that is ready to be solved. It stores no evidence, and threads may share it.

    Evidence is known to every decision that is not yet made. A finding on a decision makes it.
    """

    def __init__(self, programs: DecisionPrograms, store: ProgramStore) -> None:
        self._context, schema, structure = (
            DecisionContext(programs, store),
            programs.schema,
            programs.structure,
        )
        self.fingerprint, self.form, self.kind = store.fingerprint, programs.policy_engine.form, schema.kind
        self.variables, self.decisions = schema.variables, structure.decisions
        self.targets, self.inputs = schema.targets, schema.inputs
        self.no_forgetting, self.criterion = structure.no_forgetting, structure.criterion

    def states(self, name: str) -> tuple[str, ...]:
        self._context.schema.require_variable(name)
        return self._context.schema.states[name]

    @convert_errors
    def solve_decisions(self, evidence: Evidence | None = None) -> Solution:
        """Return the best policy of each decision, and their expected utility."""
        solver, (lam, findings) = self._context.solver, self._context.findings.encode(evidence)
        return Solution(solver.programs, solver.solve_row(lam, findings), lam)

    @convert_errors
    def evaluate_options(self, decision: str, evidence: Evidence | None = None) -> OptionValues:
        """Return the expected utility of each option, if the other open decisions are then optimal.

        A finding on `decision` itself is ignored.
        """
        solver, (lam, findings) = (
            self._context.solver,
            self._context.findings.encode_for_options(evidence, decision),
        )
        evaluated = solver.evaluate_row_options(lam, findings, decision)
        if math.isnan(evaluated.parts[0, 0]):
            raise solver.create_impossible_error(lam)
        return OptionValues(solver.programs, decision, evaluated)

    @convert_errors
    def compute_information_value(
        self, variable: str, decision: str, evidence: Evidence | None = None
    ) -> float:
        """Return the gain in expected utility from knowing `variable` when `decision` is made.

        With no-forgetting the later decisions know it too, and the earlier ones anticipate that.
        """
        lam, findings, informed = self._context.findings.encode_for_information(evidence, variable, decision)
        gain, is_optimal = self._context.solver.compute_information_value(lam, findings, variable, informed)
        if not is_optimal:
            message = f"The information value of {variable!r} compares local optima, so it may be inexact."
            warn_at_caller(message, UserWarning)
        return gain

    @convert_errors
    def score(self, table: Any, targets: Names | None = None, **options: Any) -> Any:
        """Return `table` with the columns EU(decision=option) and best(decision), as in `evaluate_options`.

        targets: decisions; a named one's column is not read. options: those of `Model.score`.
        """
        from netpoly_runtime.dataframes.scoring import apply_scorer
        from netpoly_runtime.decisions.scorer import DecisionScorer

        return apply_scorer(DecisionScorer, self._context, table, targets, options)

    @convert_errors
    def warm(self) -> "DecisionModel":
        """Do all just-in-time compilation now."""
        programs = self._context.solver.programs
        programs.policy_engine.warm()
        programs.value_engine.warm()
        return self

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(Model, name):
            raise UnsupportedQuery(
                f"`{name}` needs an ordinary network, and this is an influence diagram. Use "
                "`solve_decisions` (netpoly decide), or compile the diagram's `network`."
            )
        raise AttributeError(f"'DecisionModel' object has no attribute {name!r}")

    def __repr__(self) -> str:
        counts = f"{len(self.variables)} variables, {len(self.decisions)} decisions"
        return f"<DecisionModel: {self.kind}, {counts}, {self.fingerprint[:12]}>"


def get_decision_context(model: DecisionModel) -> DecisionContext:
    """Give netpoly's own packages the internals of a model, which are no part of its public interface."""
    return model._context
