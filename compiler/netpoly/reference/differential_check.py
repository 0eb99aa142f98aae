"""Compare a compiled model with the interpreter, on seeded evidence of every type."""

import copy
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from netpoly.network.definition import build_schema
from netpoly.network.document import from_stored_plain_document
from netpoly.reference.embedded_check import create_program_check, list_embedded_keys, list_value_names
from netpoly.reference.interpreter import Interpreter
from netpoly_runtime.backends.cpu.executable import is_jit_available
from netpoly_runtime.backends.protocol import RowOutput
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.engines.observed import ObservedEngine
from netpoly_runtime.evidence.codes import convert_codes_to_indicators
from netpoly_runtime.evidence.indicators import decode_finding
from netpoly_runtime.model import Model, get_context
from netpoly_runtime.results.posterior import Result
from netpoly_runtime.schema import Schema

TOLERANCE = 1e-9

_MAX_SPARSE_CASES, _SPARSE_WORK_LIMIT = 250, 10**7
"""Per round: the cases with few findings, and the interpreter's work on them."""


@dataclass(frozen=True)
class CheckReport:
    case_count: int
    impossible_count: int
    max_difference: float
    """The largest relative difference in a value, or in the evidence's probability or possibility."""
    location: str
    speedup: float

    @property
    def passed(self) -> bool:
        return self.max_difference <= TOLERANCE


class _Case(NamedTuple):
    description: str
    lam: np.ndarray
    codes: np.ndarray | None = None
    """Present if all the evidence is hard."""


def check_model(model: Model, round_count: int = 4, seed: int = 0) -> CheckReport:
    """Evaluate every case through each entry point of `model`, and then each program that it embeds."""
    context = get_context(model)
    schema, engine, network = (
        context.schema,
        context.engine,
        from_stored_plain_document(context.require_programs("check").document),
    )
    expected_schema = build_schema(network, schema.targets, schema.inputs)
    if (network.fingerprint, *describe_schema(expected_schema)) != (
        model.fingerprint,
        *describe_schema(schema),
    ):
        return CheckReport(
            0, 0, np.inf, "the network that the module carries is not the one it was built from", 0
        )
    interpreter = Interpreter(network, expected_schema)
    exact = engine.conditioned if isinstance(engine, ObservedEngine) else context.general_engine
    cold_engine = copy.copy(exact)
    model.warm()
    worst, seconds, impossible_count, case_count = (0.0, "nowhere"), np.zeros(2), 0, 0
    for case in _generate_cases(schema, interpreter, round_count, np.random.default_rng(seed)):
        expected, interpreter_seconds = _measure(interpreter.evaluate_row, case.lam)
        actual = {}
        if isinstance(exact, ExactEngine) and cold_engine and is_jit_available():
            actual["the first calls"], out = cold_engine.evaluate_row(case.lam), np.empty(schema.value_count)
            if not exact.program.signature.parameter_count:
                actual["evaluate"] = out, exact.compile_evaluate()(case.lam, out, exact.cpu.packed_program)
        if engine.form == "standalone":
            actual["the module's own query"] = _run_standalone_query(engine, case.lam)
        runs = (_measure(engine.evaluate_row, case.lam) for _ in range(2))
        actual["query"], compiled_seconds = min(runs, key=lambda run: run[1])
        if case.codes is not None:
            values, log_evidence = context.evaluate_columns(case.codes[None], schema.targets, 1)
            actual["marginals"] = values[:, 0], log_evidence[0]
        for entry_point, output in actual.items():
            difference, entry = compare_outputs(schema, output, expected)
            if difference > worst[0]:
                worst = difference, f"{entry}, with {case.description}, through {entry_point}"
        seconds += interpreter_seconds, compiled_seconds
        case_count, impossible_count = case_count + 1, impossible_count + (expected[1] == -np.inf)
    programs, rng = context.require_programs("check"), np.random.default_rng(seed)
    for key in list_embedded_keys(programs):
        check = create_program_check(programs, key, rng)
        for case in _generate_cases(check.evidence_schema, check.interpreter, round_count, rng):
            for output_pair in check.evaluate_case(case.lam):
                difference, entry = _compare_values(*output_pair)
                if difference > worst[0]:
                    worst = difference, f"{entry}, with {case.description}, through {check.description}"
            case_count += 1
    return CheckReport(case_count, impossible_count, *worst, seconds[0] / seconds[1])


def _run_standalone_query(engine: Any, lam: np.ndarray) -> RowOutput:
    """Call `query` in the source of a standalone module, which encodes the evidence itself."""
    schema, module = engine.schema, getattr(engine, "conditioned", engine).module
    names = [name for name in schema.inputs if (lam[schema.get_indicator_slice(name)] != 1).any()]
    try:
        result = module["query"](
            {name: decode_finding(schema, lam, name) for name in (*names, *schema.observed)}
        )
    except ValueError:
        return np.full(schema.value_count, np.nan), -np.inf
    posteriors = result["posterior"]
    values = np.array([posteriors[name][state] for name in schema.targets for state in schema.states[name]])
    is_consistent = result == Result(schema, values, result["log_evidence"]).to_dict()
    return values, result["log_evidence"] if is_consistent else np.nan


def describe_schema(schema: Schema) -> tuple[object, ...]:
    return schema.kind, list(schema.states.items()), schema.cuts, schema.bounds


def _measure(evaluate: Callable[[np.ndarray], RowOutput], lam: np.ndarray) -> tuple[RowOutput, float]:
    start = time.perf_counter()
    return evaluate(lam), time.perf_counter() - start


def compare_outputs(schema: Schema, actual: RowOutput, expected: RowOutput) -> tuple[float, str]:
    """Return the largest relative difference, and the name of its entry."""
    return _compare_values(actual, expected, list_value_names(schema, schema.targets))


def _compare_values(actual: RowOutput, expected: RowOutput, entries: list[str]) -> tuple[float, str]:
    (values, log_evidence), (expected_values, expected_log) = actual, expected
    if -np.inf in (log_evidence, expected_log):
        agrees = log_evidence == expected_log and np.isnan(values).all()
        return 0.0 if agrees else np.inf, "whether the evidence is possible"
    differences = abs(values - expected_values) / np.maximum(np.maximum(values, expected_values), 1e-290)
    # A logarithm in the thousands has too few fractional digits for an absolute bound.
    log_difference = abs(log_evidence - expected_log) / max(1, abs(expected_log) / 100)
    differences = np.nan_to_num(np.append(differences, log_difference), nan=np.inf)
    return float(differences.max()), [*entries, "log_evidence"][differences.argmax()]


def _generate_cases(
    schema: Schema, interpreter: Interpreter, round_count: int, rng: np.random.Generator
) -> Iterator[_Case]:
    sizes = np.array([len(states) for states in schema.states.values()])
    is_observed = schema.code_range[0] == 0
    is_optional = (schema.code_range[1] > 0) & ~is_observed

    def select_variables(fraction: float) -> np.ndarray:
        return is_optional & (rng.random(len(sizes)) < fraction)

    def create_hard_case(description: str, is_selected: np.ndarray, states: np.ndarray) -> _Case:
        codes = np.where(is_selected | is_observed, states, -1)
        return _Case(description, convert_codes_to_indicators(schema, codes[None])[0], codes)

    def draw_weights(is_selected: np.ndarray) -> np.ndarray:
        return np.where(is_selected.repeat(sizes), rng.uniform(0.1, 1, sizes.sum()), 1)

    assignments = interpreter.draw_possible_assignments(round_count, rng)
    yield (minimal := create_hard_case("no optional evidence", select_variables(0), assignments[0]))
    # With all weights distinct and none 0, every constant in a sum affects the result.
    yield _Case("weights on everything", minimal.lam * draw_weights(is_optional))
    for assignment in assignments:
        for fraction in (0.25, 0.6, 1.0):
            yield create_hard_case("observed states", select_variables(fraction), assignment)
        yield create_hard_case("arbitrary states", select_variables(0.5), rng.integers(sizes))
        hard = create_hard_case("", select_variables(0.6), assignment).lam
        others, weights = (
            rng.random(len(hard)) * select_variables(0.4).repeat(sizes),
            draw_weights(select_variables(0.5)),
        )
        yield _Case("sets of states", np.maximum(hard, others > 0.5))
        yield _Case("weights", np.maximum(hard, others) * weights)
        tiny = np.where(select_variables(0.7), 10.0 ** -rng.integers(100, 250, len(sizes)), 1).repeat(sizes)
        yield _Case("weights that underflow", hard * weights * tiny)
    if schema.possibilistic or schema.observed:
        # A maximum, or a lookup, shows a constant only for the evidence that selects it.
        for _ in range(
            round_count * max(1, min(_MAX_SPARSE_CASES, _SPARSE_WORK_LIMIT // interpreter.work_estimate))
        ):
            in_clique = np.isin(np.arange(len(sizes)), interpreter.draw_clique(rng))
            is_selected = select_variables(rng.uniform(0, 3) / len(sizes)) | (
                in_clique & select_variables(rng.random())
            )
            yield create_hard_case("a few states", is_selected, rng.integers(sizes))
