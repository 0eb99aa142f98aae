"""`TableReplacer`: the engines of a model's variants, from programs whose table entries are inputs."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from netpoly_runtime.backends.cpu.cost_model import NANOSECOND, estimate_row_seconds
from netpoly_runtime.engines.cutset import CutsetEngine
from netpoly_runtime.engines.deferred import DeferredEngine
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.engines.observed import ObservedEngine
from netpoly_runtime.engines.program_store import ProgramStore, VariantStore
from netpoly_runtime.engines.protocol import Engine
from netpoly_runtime.engines.specializing import SpecializingEngine
from netpoly_runtime.errors import TooLarge
from netpoly_runtime.ir.parameters import ParameterBlock, ParameterVector
from netpoly_runtime.ir.program import ProgramKey, ProgramKind
from netpoly_runtime.parameters.changes import Changes

_MIN_SPECIALIZED_SECONDS = 1e-5
"""If a query with all tables as inputs is faster than this, fewer inputs would gain nothing."""

_COMPILE_SECONDS = 1.0
_MAX_SPECIALIZATIONS = 16
_TYPICAL_OBSERVED_FRACTION = 0.25


class ParametricProgram:
    """An engine, and the tables that are its inputs."""

    def __init__(self, engine: ExactEngine, vector: ParameterVector) -> None:
        self.engine, self.vector, program = engine, vector, engine.program
        self.query_seconds, self.batch_row_seconds = (
            min(estimate_row_seconds(table, is_batch, _TYPICAL_OBSERVED_FRACTION) for table in program.tables)
            for is_batch in (False, True)
        )
        self.query_seconds += len(vector.values) * NANOSECOND
        self._is_warm = False

    def warm_once(self) -> None:
        """Load the kernels for a query now. By the usual tiers, some later variant would wait for them."""
        if not self._is_warm:
            self.engine.warm(batches=False)
            self._is_warm = True

    def bind_changes(self, changes: Changes) -> ExactEngine:
        return self.engine.bind_parameters(self.vector.apply(changes))


class TableReplacer:
    """The first use compiles the general program, in which all tables are inputs, so later ones need no plan.

    If that is slow, the first set of tables also gets a program in which the others stay constants, with
    their zeros pruned. Another set gets one when its time in the general program reaches the time to compile.
    """

    def __init__(self, engine: Engine, programs: ProgramStore) -> None:
        self._programs, self._schema = programs, engine.schema
        self._observed = engine if isinstance(engine, ObservedEngine) else None
        inner = self._observed.conditioned if self._observed else engine
        # These engines condition on variables of their own choice, which indexes tables as constants.
        self._needs_constants = isinstance(inner, CutsetEngine | DeferredEngine)
        self._needs_constants |= self._schema.kind == "markov"  # A program's ln Z is a constant.
        self._general_key = ProgramKey(ProgramKind.TABLES, parameters=self._schema.variables)
        self._may_specialize = not programs.is_embedded(self._general_key)
        self._specializations: dict[frozenset[str], ParametricProgram | None] = {}
        self._spent_seconds: dict[frozenset[str], float] = {}

    def create_engine(self, programs: VariantStore) -> Engine:
        """Return the engine for the tables of `programs`."""
        engine: Engine
        if program := self.select_program(programs.changes):
            program.warm_once()
            exact = program.bind_changes(programs.changes)
            engine = exact if exact.schema.observed else SpecializingEngine(exact, programs)
        else:
            engine = DeferredEngine(programs)
        return self._observed.wrap_engine(engine) if self._observed else engine

    def select_program(
        self, blocks: Iterable[ParameterBlock], variant_count: int = 0
    ) -> ParametricProgram | None:
        """Return a program with `blocks` among its inputs, for a query or a sweep; None if none fits."""
        if self._needs_constants:
            return None
        general = self._general
        if general and not (self._may_specialize and general.query_seconds >= _MIN_SPECIALIZED_SECONDS):
            return general
        names = frozenset([block.variable for block in blocks])
        if names in self._specializations:
            return self._specializations.get(names) or general
        if general and self._specializations:
            seconds = variant_count * general.batch_row_seconds or general.query_seconds
            seconds += self._spent_seconds.pop(names, 0.0)
            if seconds < _COMPILE_SECONDS:
                self._spent_seconds = _insert_bounded(self._spent_seconds, names, seconds)
                return general
        program = self._compile_program(self._create_key(names)) if names else None
        self._specializations = _insert_bounded(self._specializations, names, program)
        return program or general

    @cached_property
    def _general(self) -> ParametricProgram | None:
        return self._compile_program(self._general_key)

    def _create_key(self, names: frozenset[str]) -> ProgramKey:
        """The model stays conditioned on the observed variables that the tables of `names` do not have."""
        schema, layout = self._schema, self._programs.layout
        parameters = tuple(sorted(names, key=schema.variable_index.__getitem__))
        in_tables = names.union(*(block.parents for block in layout.list_blocks(parameters)))
        if observed := tuple(name for name in schema.observed if name not in in_tables):
            return ProgramKey(ProgramKind.CONDITIONED, schema.targets, schema.inputs, observed, parameters)
        return ProgramKey(ProgramKind.TABLES, parameters=parameters)

    def _compile_program(self, key: ProgramKey) -> ParametricProgram | None:
        try:
            engine = self._programs.get_engine("tables", key)
        except TooLarge:
            return None
        return ParametricProgram(engine, ParameterVector(self._programs.layout.list_blocks(key.parameters)))


def _insert_bounded(entries: dict[Any, Any], key: Any, value: Any) -> dict[Any, Any]:
    """Return a new dict, so that other threads may go on reading `entries`."""
    return dict([(key, value), *entries.items()][:_MAX_SPECIALIZATIONS])
