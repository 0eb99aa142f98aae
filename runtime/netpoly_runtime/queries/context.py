"""`QueryContext`: everything that a query needs from a model."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from netpoly_runtime.backends.protocol import BatchOutput, RowInputs
from netpoly_runtime.engines.deferred import DeferredEngine
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.engines.program_store import ProgramStore
from netpoly_runtime.engines.protocol import Engine
from netpoly_runtime.engines.specializing import SpecializingEngine
from netpoly_runtime.errors import ImpossibleEvidence, ModelError, NotCompiled, TooLarge
from netpoly_runtime.evidence.codes import validate_codes
from netpoly_runtime.evidence.indicators import Evidence, IndicatorEncoder
from netpoly_runtime.ir.program import ProgramKey, ProgramKind
from netpoly_runtime.queries.conflict import find_minimal_conflict
from netpoly_runtime.schema import Names
from netpoly_runtime.semiring import Semiring
from netpoly_runtime.utils.threads import get_thread_count

Value = TypeVar("Value")


class QueryContext:
    """`programs` is None for the reference interpreter, which has no auxiliary programs.

    original: if tables were replaced, the context of the model that was compiled.
    """

    def __init__(
        self, engine: Engine, programs: ProgramStore | None, original: "QueryContext | None" = None
    ) -> None:
        self.engine, self.schema, self.programs, self.original = engine, engine.schema, programs, original
        self.encode_evidence: Callable[[Evidence | None], np.ndarray] = (
            original.encode_evidence if original else IndicatorEncoder(self.schema).encode
        )
        self._cache: dict[Callable[..., Any], Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return QueryContext, (self.engine, self.programs, self.original)

    @property
    def general_engine(self) -> ExactEngine | None:
        """The engine of the model's own program, if that accepts any evidence."""
        return self.engine.general if isinstance(self.engine, SpecializingEngine) else None

    def require_programs(self, query: str) -> ProgramStore:
        if self.programs is None:
            raise ModelError(f"`{query}` needs a compiled model, and this one is interpreted.")
        return self.programs

    def get_engine(self, query: str, kind: ProgramKind, variables: Sequence[str] = ()) -> ExactEngine:
        return self.require_programs(query).get_engine(query, ProgramKey(kind, tuple(variables)))

    def get_cached(self, create: Callable[["QueryContext"], Value]) -> Value:
        """Return `create(self)`, computed once per model."""
        if create not in self._cache:
            self._cache[create] = create(self)
        return self._cache[create]

    def extend_targets(self, query: str, *names: str) -> Engine:
        """Return an engine that has the model's targets and inputs, and `names`, in both roles."""
        schema = self.schema
        added = [name for name in names if name not in schema.targets and name not in schema.inputs]
        if not added and not schema.observed and set(schema.targets) == set(schema.inputs):
            return self.engine
        if isinstance(self.engine, DeferredEngine):
            return self.get_cached(_create_deferred_engine)
        return self.get_engine(query, ProgramKind.POSTERIORS, added)

    def trace_states(
        self,
        kind: ProgramKind,
        names: Sequence[str],
        lam: np.ndarray,
        semiring: Semiring,
        count: int = 1,
        seed: int = 0,
    ) -> tuple[Mapping[str, Sequence[str]], np.ndarray, float]:
        """Return labels, indices into them for `count` tracebacks (len(names), count), and the log value."""
        engine, inputs, log_partition = self.select_traceback(kind, kind, names, lam)
        variables = engine.number_traced_variables(names)
        states, (log_value,) = engine.run_traceback(
            inputs[None], semiring, variables, count, seed, is_whole_query=True
        )
        if log_value == -np.inf:
            raise self.create_impossible_error(lam)
        return engine.schema.states, states[:, 0], float(log_value) - log_partition

    def select_traceback(
        self, query: str, kind: ProgramKind, names: Sequence[str], lam: np.ndarray
    ) -> tuple[ExactEngine, np.ndarray, float]:
        """Return an engine, `lam` as its indicators, and the ln Z to subtract from its log values.

        If the general program is too large, the network is first restricted to the states that `lam` leaves.
        """
        key = ProgramKey(kind, tuple(names) if kind is ProgramKind.MAP else ())
        programs = self.require_programs(query)
        if not isinstance(self.engine, DeferredEngine):
            with suppress(TooLarge):
                return programs.get_engine(query, key), lam, 0.0
        if (restricted := programs.restrict_domains(query, lam)) is None:
            raise self.create_impossible_error(lam)
        engine = restricted[0].get_engine(query, key)
        needs_partition = self.schema.kind == "markov" and kind is not ProgramKind.SAMPLE
        log_partition = self.get_cached(_create_deferred_engine).log_partition if needs_partition else 0.0
        return engine, lam[restricted[1]], log_partition

    def evaluate_columns(
        self,
        codes: Any,
        targets: Sequence[str],
        threads: int | None = None,
        row_inputs: RowInputs | None = None,
    ) -> BatchOutput:
        """Return the posteriors of `targets` (state_count, row_count), and each row's log evidence."""
        schema = self.schema
        if targets is schema.targets:
            indices: Sequence[int] = range(len(targets))
        else:
            index_by_name = {name: index for index, name in enumerate(schema.targets)}
            indices = [index_by_name[name] for name in self.validate_targets(targets)]
        return self.engine.evaluate_batch(
            validate_codes(schema, codes), indices, get_thread_count(threads), row_inputs
        )

    def validate_targets(self, targets: Names) -> tuple[str, ...]:
        names = self.schema.validate_names(targets)
        for name in names:
            self.schema.require_target(name)
        return names

    def create_impossible_error(self, lam: np.ndarray) -> ImpossibleEvidence:
        return ImpossibleEvidence(
            "The evidence is impossible in this network.", partial(self._find_conflict, lam)
        )

    def _find_conflict(self, lam: np.ndarray) -> dict[str, Any]:
        """The search retracts findings, so it needs a program that does not depend on them."""
        try:
            if isinstance(self.engine, DeferredEngine):
                programs = self.require_programs("query")
                return find_minimal_conflict(
                    self.schema, lambda each: not programs.restrict_domains("query", each), lam
                )
            engine = self.extend_targets("retract") if self.schema.observed else self.engine
            return find_minimal_conflict(
                self.schema, lambda each: engine.evaluate_row(each)[1] == -np.inf, lam
            )
        except (NotCompiled, TooLarge):
            return {}


def _create_deferred_engine(context: QueryContext) -> DeferredEngine:
    """Return an engine with every variable as a target and an input."""
    programs = context.require_programs("query")
    return DeferredEngine(programs.derive(context.schema.derive(None, None)))
