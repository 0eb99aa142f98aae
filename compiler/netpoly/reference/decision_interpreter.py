"""The reference implementation for influence diagrams. It shares only the factor graph with the compiler."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from netpoly.network.definition import build_factor_graph, build_schema
from netpoly.network.diagram import InfluenceDiagram
from netpoly.pipeline.problem.decision_structure import build_structure, list_information
from netpoly.reference.valuations import ALGEBRAS, Valuation, eliminate_variables
from netpoly_runtime.decisions.findings import FindingEncoder, Findings
from netpoly_runtime.errors import ImpossibleEvidence, TooLarge
from netpoly_runtime.evidence.indicators import Evidence

MAX_ENUMERATED_POLICIES = 4096

Information = Mapping[str, tuple[str, ...]]


class PolicyTable(NamedTuple):
    parents: tuple[str, ...]
    choices: np.ndarray
    """The index of an option, for each joint state of the parents."""


class ReferenceSolution(NamedTuple):
    expected_utility: float
    no_forgetting: bool
    is_optimal: bool = True


class DecisionInterpreter:
    """Has the values of `DecisionModel`, but no policies. It solves a LIMID by enumeration."""

    form = "interpreter"

    def __init__(
        self, diagram: InfluenceDiagram, no_forgetting: bool | None = None, criterion: str | None = None
    ) -> None:
        self.structure = structure = build_structure(diagram, no_forgetting, criterion)
        self.schema, self._algebra = build_schema(diagram.network), ALGEBRAS[structure.criterion]
        self.information = list_information(diagram, structure.decisions, structure.no_forgetting)
        self._encoder = FindingEncoder(self.schema, structure)
        graph = build_factor_graph(diagram.network, expand_gates=True)
        self._cardinalities, decisions = graph.cardinalities, self._get_scope(diagram.decisions)
        self._tables = [
            (factor.scope, factor.to_flat_array().reshape(factor.shape))
            for factor in graph.factors
            if factor.child not in decisions
        ]
        self._utilities = [
            (self._get_scope(diagram.parents(name)), diagram.table(name)) for name in diagram.utilities
        ]

    def solve_decisions(self, evidence: Evidence | None = None) -> ReferenceSolution:
        value = self._require_value(*self._encoder.encode(evidence), self.information)
        return ReferenceSolution(value, self.structure.no_forgetting)

    def evaluate_options(self, decision: str, evidence: Evidence | None = None) -> dict[str, float]:
        lam, findings = self._encoder.encode_for_options(evidence, decision)
        values, options = {}, self.schema.states[decision]
        for option, indicators in zip(options, np.eye(len(options)), strict=True):
            lam[self.schema.get_indicator_slice(decision)] = indicators
            values[option] = self._require_value(lam, findings, self.information)
        return values

    def compute_information_value(
        self, variable: str, decision: str, evidence: Evidence | None = None
    ) -> float:
        lam, findings, informed = self._encoder.encode_for_information(evidence, variable, decision)
        extended = {name: tuple(dict.fromkeys((*self.information[name], variable))) for name in informed}
        without = self._require_value(lam, findings, self.information)
        return self._require_value(lam, findings, self.information | extended) - without

    def count_candidates(self, findings: Findings, information: Information) -> int:
        """Return the number of combinations of policies that a solution enumerates, up to 2**64 or so."""
        return math.prod(
            len(self.schema.states[name]) ** min(self.schema.count_joint_states(information[name]), 64)
            for name in self._split_decisions(findings, information)[0]
        )

    def evaluate_policies(
        self,
        lam: np.ndarray,
        policies: Mapping[str, PolicyTable],
        optimised: Information,
        *,
        is_absolute: bool = False,
    ) -> float:
        """Return the value with these `policies` and the best ones for `optimised`; NaN if it is impossible.

        optimised: decisions that do not forget. is_absolute: use the absolute values of the utilities.
        """
        algebra, schema = self._algebra, self.schema
        tables = self._tables + [
            (self._get_scope([name]), lam[schema.get_indicator_slice(name)])
            for name in schema.variables
            if name not in optimised
        ]
        for name, (parents, choices) in policies.items():
            tables.append((self._get_scope((*parents, name)), np.eye(len(schema.states[name]))[choices]))
        decisions = [
            (schema.variable_index[name], self._get_scope(known)) for name, known in optimised.items()
        ]
        with np.errstate(divide="ignore", under="ignore"):
            if schema.possibilistic:
                valuations = [Valuation(scope, algebra.encode_weights(table)) for scope, table in tables]
                possibility, _ = eliminate_variables(algebra, valuations, self._cardinalities, ())
                tables = [(scope, np.where(table >= (possibility or 1), 1, table)) for scope, table in tables]
            valuations = [Valuation(scope, algebra.encode_weights(table)) for scope, table in tables]
            for scope, table in self._utilities:
                valuations.append(
                    Valuation(scope, algebra.encode_utility(abs(table) if is_absolute else table))
                )
            return algebra.decode(*eliminate_variables(algebra, valuations, self._cardinalities, decisions))

    def _require_value(self, lam: np.ndarray, findings: Findings, information: Information) -> float:
        if self.count_candidates(findings, information) > MAX_ENUMERATED_POLICIES:
            raise TooLarge(
                f"The interpreter would enumerate more than its limit of {MAX_ENUMERATED_POLICIES} policies."
            )
        enumerated, optimised = self._split_decisions(findings, information)
        candidates = [self._list_policies(name, information[name]) for name in enumerated]
        value = max(
            self.evaluate_policies(lam, dict(zip(enumerated, policies, strict=True)), optimised)
            for policies in product(*candidates)
        )
        if math.isnan(value):
            raise ImpossibleEvidence("The evidence is impossible in this diagram.")
        return value

    def _split_decisions(
        self, findings: Collection[str], information: Information
    ) -> tuple[list[str], Information]:
        """Return the open decisions to enumerate, and those to optimise, with what they know."""
        names = [name for name in self.structure.decisions if name not in findings]
        if self.structure.no_forgetting:
            return [], {name: information[name] for name in names}
        names.sort(key=lambda name: self.schema.count_joint_states(information[name]))
        return names[:-1], {name: information[name] for name in names[-1:]}

    def _list_policies(self, decision: str, parents: tuple[str, ...]) -> list[PolicyTable]:
        shape = [len(self.schema.states[name]) for name in parents]
        rows = product(range(len(self.schema.states[decision])), repeat=math.prod(shape))
        return [PolicyTable(parents, np.reshape(choices, shape)) for choices in rows]

    def _get_scope(self, names: Sequence[str]) -> tuple[int, ...]:
        return tuple(self.schema.variable_index[name] for name in names)
