"""Compare a compiled influence diagram with the interpreter, on seeded evidence."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from netpoly.network.diagram import InfluenceDiagram
from netpoly.network.document import from_stored_document
from netpoly.reference.decision_interpreter import DecisionInterpreter, PolicyTable
from netpoly.reference.differential_check import CheckReport, describe_schema
from netpoly.reference.interpreter import Interpreter
from netpoly_runtime.decisions.batch import EvidenceRows, compute_log_evidence, evaluate_option_rows
from netpoly_runtime.decisions.model import DecisionModel, get_decision_context
from netpoly_runtime.decisions.results import Policy
from netpoly_runtime.errors import EvidenceError, ImpossibleEvidence
from netpoly_runtime.evidence.indicators import Evidence
from netpoly_runtime.schema import Schema

_MAX_CANDIDATES = 64
"""For a LIMID with more combinations of policies, the check is that no single policy can be improved."""

_Comparison = tuple[str, float, float]
"""A description, the actual value and the expected one."""


def check_decision_model(model: DecisionModel, round_count: int = 4, seed: int = 0) -> CheckReport:
    """Check the solution and its policies, and one decision's options and one information value per case."""
    context, rng = get_decision_context(model), np.random.default_rng(seed)
    diagram = from_stored_document(context.require_programs("check").document)
    mismatch = CheckReport(
        0, 0, np.inf, "the diagram that the module carries is not the one it was built from", 0
    )
    if not isinstance(diagram, InfluenceDiagram) or diagram.fingerprint != model.fingerprint:
        return mismatch
    criterion = model.criterion if context.schema.possibilistic else None
    interpreter = DecisionInterpreter(diagram, model.no_forgetting, criterion)
    if describe_schema(interpreter.schema) != describe_schema(context.schema):
        return mismatch
    checker = _CaseChecker(model.warm(), interpreter, diagram, rng)
    worst, case_count, impossible_count = (0.0, "nowhere"), 0, 0
    for description, evidence in _generate_cases(diagram, interpreter, context.schema, round_count, rng):
        comparisons, scale = checker.compare(evidence)
        for entry, actual, expected in comparisons:
            difference = abs(actual - expected) / max(abs(actual), abs(expected), scale)
            if math.isnan(difference):
                difference = 0.0 if math.isnan(actual) and math.isnan(expected) else math.inf
            worst = max(worst, (difference, f"{entry}, with {description}"), key=lambda pair: pair[0])
        case_count, impossible_count = case_count + 1, impossible_count + math.isnan(comparisons[0][2])
    return CheckReport(
        case_count, impossible_count, *worst, checker.interpreter_seconds / checker.compiled_seconds
    )


class _CaseChecker:
    def __init__(
        self,
        model: DecisionModel,
        interpreter: DecisionInterpreter,
        diagram: InfluenceDiagram,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._context = model, get_decision_context(model)
        self._interpreter, self._rng = interpreter, rng
        magnitudes = np.concatenate([[], *(abs(diagram.table(name)).ravel() for name in diagram.utilities)])
        self._typical_utility = (
            float(np.quantile(magnitudes[magnitudes > 0], 0.25, method="lower")) if magnitudes.any() else 1.0
        )
        self.compiled_seconds = self.interpreter_seconds = 0.0

    def compare(self, evidence: Evidence) -> tuple[list[_Comparison], float]:
        """Also returns the size of the utilities, which can exceed that of their sum."""
        interpreter, (lam, findings) = self._interpreter, self._context.findings.encode(evidence)
        try:
            solution = self._model.solve_decisions(evidence)
        except ImpossibleEvidence:
            return [
                ("whether the evidence is possible", math.nan, interpreter.evaluate_policies(lam, {}, {}))
            ], 1
        value, schema = solution.expected_utility, interpreter.schema
        policies = {
            name: _tabulate(schema, policy)
            for name, policy in solution.policies.items()
            if name not in findings
        }
        start = time.perf_counter()
        self._model.solve_decisions(evidence)
        middle = time.perf_counter()
        comparisons = [("the value of the policies", value, interpreter.evaluate_policies(lam, policies, {}))]
        self.compiled_seconds += middle - start
        self.interpreter_seconds += time.perf_counter() - middle
        if interpreter.count_candidates(findings, interpreter.information) <= _MAX_CANDIDATES:
            comparisons.append(("the optimum", value, interpreter.solve_decisions(evidence).expected_utility))
            if policies:
                decision = list(policies)[self._rng.integers(len(policies))]
                comparisons += self._compare_options(evidence, decision)
                comparisons += self._compare_information(evidence, decision, value)
        else:
            for name in policies:
                others = {other: policy for other, policy in policies.items() if other != name}
                response = interpreter.evaluate_policies(lam, others, {name: interpreter.information[name]})
                comparisons.append((f"the best policy of {name}", value, response))
            # With the other decisions made, the options need no search.
            *made, decision = self._rng.permutation(np.array(list(policies), object))
            comparisons += self._compare_options(
                {**evidence, **{name: schema.states[name][0] for name in made}}, decision
            )
        magnitude = interpreter.evaluate_policies(lam, policies, {}, is_absolute=True)
        return comparisons, max(self._typical_utility, magnitude)

    def _compare_options(self, evidence: Evidence, decision: str) -> Iterator[_Comparison]:
        context, expected = self._context, self._interpreter.evaluate_options(decision, evidence)
        schema, lam = context.schema, context.encode_evidence(evidence)
        weights = {name: lam[schema.get_indicator_slice(name), None] for name in evidence}
        codes = np.full((1, len(schema.variables)), -1)
        for name in (name for name, finding in evidence.items() if isinstance(finding, str)):
            codes[0, schema.variable_index[name]] = weights.pop(name).argmax()
        rows = EvidenceRows(schema, codes, weights)
        parts, *_ = evaluate_option_rows(
            context.solver, rows, compute_log_evidence(context.solver, rows, 1), decision, 1
        )
        actual = {
            "evaluate_options": self._model.evaluate_options(decision, evidence).values(),
            "score": context.solver.programs.compute_utility(parts)[:, 0].tolist(),
        }
        for entry_point, values in actual.items():
            for option, value in zip(expected, values, strict=True):
                yield f"EU({decision}={option}) through {entry_point}", value, expected[option]

    def _compare_information(self, evidence: Evidence, decision: str, value: float) -> Iterator[_Comparison]:
        interpreter, variable = (
            self._interpreter,
            self._model.inputs[self._rng.integers(len(self._model.inputs))],
        )
        information = interpreter.information | {decision: (*interpreter.information[decision], variable)}
        if interpreter.count_candidates(frozenset(evidence), information) <= _MAX_CANDIDATES:
            with suppress(EvidenceError):  # The variable may depend on the decision.
                expected = interpreter.compute_information_value(variable, decision, evidence)
                actual = self._model.compute_information_value(variable, decision, evidence)
                yield f"the information value of {variable} for {decision}", value + actual, value + expected


def _tabulate(schema: Schema, policy: Policy) -> PolicyTable:
    choices = np.zeros([len(schema.states[name]) for name in policy.parents], np.intp)
    for states, options in policy.items():
        row = tuple(
            schema.states[name].index(state) for name, state in zip(policy.parents, states, strict=True)
        )
        choices[row] = schema.states[policy.decision].index(options[0])
    return PolicyTable(policy.parents, choices)


def _generate_cases(
    diagram: InfluenceDiagram,
    interpreter: DecisionInterpreter,
    schema: Schema,
    round_count: int,
    rng: np.random.Generator,
) -> Iterator[tuple[str, dict[str, Any]]]:
    decisions, dependents = interpreter.structure.decisions, interpreter.structure.dependents

    def select_findings(made: list[str], states: np.ndarray) -> dict[str, Any]:
        excluded = {*decisions}.union(*(dependents[name] for name in decisions if name not in made))
        names = [*made, *(name for name in schema.inputs if name not in excluded and rng.random() < 0.5)]
        return {name: schema.states[name][states[schema.variable_index[name]]] for name in names}

    def draw_weights(findings: dict[str, Any], scale: float) -> dict[str, Any]:
        return findings | {
            name: {state: rng.uniform(0.1, 1) * scale for state in schema.states[name]}
            for name in findings
            if name not in decisions
        }

    yield "no evidence", {}
    sizes = [len(states) for states in schema.states.values()]
    for states in Interpreter(diagram.network, interpreter.schema).draw_possible_assignments(
        round_count, rng
    ):
        earlier = list(decisions[: rng.integers(len(decisions) + 1)])
        yield "observed states", select_findings([], states)
        yield "the first decisions made", select_findings(earlier, states)
        yield (
            "arbitrary states",
            select_findings([name for name in decisions if rng.random() < 0.5], rng.integers(sizes)),
        )
        yield "weights", draw_weights(select_findings(earlier, states), 1)
        yield "weights that underflow", draw_weights(select_findings([], states), 1e-200)
