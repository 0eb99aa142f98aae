"""Evaluate the programs that a module embeds, each beside the interpreter's result for the same evidence."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from netpoly.network.document import from_stored_plain_document
from netpoly.reference.interpreter import Interpreter
from netpoly_runtime.backends.protocol import RowOutput
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.engines.program_store import ProgramStore, VariantStore
from netpoly_runtime.evidence.indicators import clamp_variables, retract_findings
from netpoly_runtime.ir.program import ProgramKey, ProgramKind
from netpoly_runtime.queries.specs import QUERY_SPECS, list_required_programs
from netpoly_runtime.schema import Schema

_WORK_PER_CASE = 10**5
"""Outputs that each need a run of the interpreter are sampled, to keep to about this much of its work."""

_NO_VALUES = np.empty(0)

OutputPair = tuple[RowOutput, RowOutput, list[str]]
"""The actual and the expected output, and the names of their values."""


def list_embedded_keys(programs: ProgramStore) -> list[ProgramKey]:
    kind = programs.schema.kind
    queries = [name for name, spec in QUERY_SPECS.items() if not spec.kinds or kind in spec.kinds]
    return list(filter(programs.is_embedded, list_required_programs(programs.schema, queries)))


def create_program_check(programs: ProgramStore, key: ProgramKey, rng: np.random.Generator) -> "ProgramCheck":
    """A program whose tables are inputs gets random ones, so that every entry affects the result."""
    engine, schema = programs.get_engine("check", key), key.derive_schema(programs.schema)
    parameters = _NO_VALUES
    if engine.program.signature.parameter_count:
        programs = VariantStore(programs, {})
        for block in programs.layout.blocks:
            rows = rng.uniform(0.1, 1, block.rows.shape)
            programs.changes[block] = (rows / schema.semiring.add.reduce(rows, 1)[:, None]).ravel()
        engine = engine.bind_parameters(parameters := programs.layout.vector.apply(programs.changes))
    if key.kind in (ProgramKind.GRADIENT, ProgramKind.MPE, ProgramKind.SAMPLE):
        schema = schema.derive(schema.targets[:1], None)
    elif key.variables:
        schema = schema.derive(key.variables[:1], (*schema.inputs, *key.variables))
    network = from_stored_plain_document(programs.document)
    block_starts = [block.start for block in programs.layout.blocks] if len(parameters) else []
    return ProgramCheck(key, engine, Interpreter(network, schema), parameters, block_starts, rng)


@dataclass(frozen=True)
class ProgramCheck:
    key: ProgramKey
    engine: ExactEngine
    interpreter: Interpreter
    parameters: np.ndarray
    block_starts: list[int]
    rng: np.random.Generator

    @property
    def description(self) -> str:
        return f"the embedded program {self.key.kind.value!r}" + " for new tables" * bool(self.key.parameters)

    @property
    def evidence_schema(self) -> Schema:
        """The variables of a joint posterior are inputs of the interpreter, but not of the program."""
        return self.engine.schema if self.key.kind is ProgramKind.JOINT else self.interpreter.schema

    def evaluate_case(self, lam: np.ndarray) -> Iterator[OutputPair]:
        kind, schema, expected = self.key.kind, self.interpreter.schema, self.interpreter.evaluate_row(lam)
        # Outside a traceback, a traced program sums too, which involves all its constants.
        actual = self.engine.evaluate_row(lam)
        if kind in (ProgramKind.POSTERIORS, ProgramKind.TABLES):
            yield actual, expected, list_value_names(schema, schema.targets)
            return
        yield (_NO_VALUES, actual[1]), (_NO_VALUES, expected[1]), []
        if -math.inf in (actual[1], expected[1]):
            return
        match kind:
            case ProgramKind.DERIVATIVES:
                yield from self._evaluate_retractions(lam, actual, expected)
            case ProgramKind.JOINT:
                yield from self._evaluate_joint(lam, actual, expected)
            case ProgramKind.GRADIENT:
                yield from self._evaluate_gradient(lam)
            case _:
                yield from self._evaluate_traceback(lam)

    def _evaluate_retractions(
        self, lam: np.ndarray, actual: RowOutput, expected: RowOutput
    ) -> Iterator[OutputPair]:
        schema = self.interpreter.schema
        findings = [name for name in schema.targets if (lam[schema.get_indicator_slice(name)] != 1).any()]
        posteriors = {name: expected[0] for name in schema.targets if name not in findings}
        for index in self._sample_indices(len(findings)):
            retracted = retract_findings(schema, lam, [findings[index]])
            posteriors[findings[index]] = self.interpreter.evaluate_row(retracted)[0]
        for name, values in posteriors.items():
            entries = schema.get_value_slice(name)
            yield (actual[0][entries], 0), (values[entries], 0), list_value_names(schema, [name])

    def _evaluate_gradient(self, lam: np.ndarray) -> Iterator[OutputPair]:
        """The polynomial is linear in each table, so Σ θ ∂f/∂θ over one table is f."""
        mantissas, exponents = self.engine.evaluate_unnormalised(lam)
        with np.errstate(under="ignore"):
            ratios = np.ldexp(mantissas / mantissas[-1], exponents - np.ravel(exponents)[-1])[:-1]
        sums = np.add.reduceat(ratios * self.parameters, self.block_starts)
        yield (sums, 0), (np.ones(len(sums)), 0), ["the derivatives by a table"] * len(sums)

    def _evaluate_joint(
        self, lam: np.ndarray, actual: RowOutput, expected: RowOutput
    ) -> Iterator[OutputPair]:
        schema = self.interpreter.schema
        assignments = list(product(*(range(len(schema.states[name])) for name in self.key.variables)))
        indices = self._sample_indices(len(assignments))
        logs = np.array([self._evaluate_clamped(lam, self.key.variables, assignments[i]) for i in indices])
        values = np.exp(logs - expected[1] * (schema.semiring.divides | (logs == expected[1])))
        yield (actual[0][indices], 0), (values, 0), [f"joint state {index}" for index in indices]

    def _evaluate_traceback(self, lam: np.ndarray) -> Iterator[OutputPair]:
        schema, is_sampling = self.interpreter.schema, self.key.kind is ProgramKind.SAMPLE
        names = self.key.variables or schema.variables
        semiring = schema.semiring if is_sampling else schema.semiring.maximising
        variables = self.engine.number_traced_variables(names)
        states, (log_value,) = self.engine.run_traceback(lam[None], semiring, variables)
        expected_log = self._evaluate_clamped(lam, names, states.ravel().tolist())
        if is_sampling and expected_log > -math.inf:  # A draw has no value of its own, but must be possible.
            return
        yield (_NO_VALUES, log_value), (_NO_VALUES, expected_log), []

    def _evaluate_clamped(self, lam: np.ndarray, names: Iterable[str], states: Iterable[int]) -> float:
        clamped = clamp_variables(self.interpreter.schema, lam, dict(zip(names, states, strict=True)))
        return self.interpreter.evaluate_row(clamped)[1]

    def _sample_indices(self, count: int) -> list[int]:
        max_count = max(2, _WORK_PER_CASE // self.interpreter.work_estimate)
        return self.rng.permutation(count)[:max_count].tolist()


def list_value_names(schema: Schema, targets: Iterable[str]) -> list[str]:
    return [f"{name}={state}" for name in targets for state in schema.states[name]]
