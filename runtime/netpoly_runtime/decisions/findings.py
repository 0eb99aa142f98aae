"""Validation of evidence on an influence diagram: a finding cannot depend on a decision that is not made."""

from typing import Any

import numpy as np

from netpoly_runtime.decisions.structure import Structure, find_descendants, list_children
from netpoly_runtime.errors import EvidenceError
from netpoly_runtime.evidence.indicators import Evidence, IndicatorEncoder, is_unobserved
from netpoly_runtime.schema import Schema

Findings = frozenset[str]
"""The variables that have a finding. A decision that has one is made."""


class FindingEncoder:
    """Each method returns the indicators and the `Findings`, or raises EvidenceError."""

    def __init__(self, schema: Schema, structure: Structure) -> None:
        self._schema, self._structure = schema, structure
        self._encode_indicators = IndicatorEncoder(schema).encode

    def encode(self, evidence: Evidence | None) -> tuple[np.ndarray, Findings]:
        lam, findings = self._encode_findings(evidence)
        self._require_made_decisions(findings)
        return lam, findings

    def encode_for_options(self, evidence: Evidence | None, decision: str) -> tuple[np.ndarray, Findings]:
        """`decision` counts as made, and its indicators are all 1."""
        self._structure.require_decision(decision)
        lam, findings = self._encode_findings(evidence)
        if consequences := self._structure.dependents[decision] & findings:
            raise EvidenceError(
                f"The options of {decision!r} cannot be compared: {min(consequences)!r} has a finding, and "
                f"depends on that decision. Leave {min(consequences)!r} out."
            )
        self._require_made_decisions(findings)
        lam[self._schema.get_indicator_slice(decision)] = 1
        return lam, findings | {decision}

    def encode_for_information(
        self, evidence: Evidence | None, variable: str, decision: str
    ) -> tuple[np.ndarray, Findings, tuple[str, ...]]:
        """Also returns the decisions that know `variable` if `decision` does."""
        structure = self._structure
        self._schema.require_input(variable)
        structure.require_decision(decision)
        lam, findings = self.encode(evidence)
        if decision in findings:
            raise EvidenceError(
                f"{decision!r} has a finding, so it is made, and information cannot change it."
            )
        later = structure.decisions[structure.decisions.index(decision) :]
        informed, children = (
            later if structure.no_forgetting else (decision,),
            list_children(structure.parents),
        )
        if any(variable in find_descendants(children, name) for name in informed):
            raise EvidenceError(
                f"{variable!r} cannot be known when {decision!r} is made: it depends on that decision, or on "
                "a later one."
            )
        return lam, findings, informed

    def _encode_findings(self, evidence: Evidence | None) -> tuple[np.ndarray, Findings]:
        states, lam, findings = self._schema.states, self._encode_indicators(evidence), []
        for name, finding in () if evidence is None else evidence.items():
            if type(finding) is str and finding in states[name]:
                findings.append(name)
            elif not is_unobserved(finding, states[name]):
                findings.append(name)
                if name in self._structure.decisions:
                    _select_option(name, finding, lam[self._schema.get_indicator_slice(name)])
        return lam, frozenset(findings)

    def _require_made_decisions(self, findings: Findings) -> None:
        for decision, dependents in self._structure.dependents.items():
            if decision not in findings and not dependents.isdisjoint(findings):
                raise EvidenceError(describe_unmade_decision(decision, min(dependents & findings)))


def describe_unmade_decision(decision: str, variable: str) -> str:
    return (
        f"{variable!r} has a finding, but it depends on the decision {decision!r}, which is not made. "
        f"Give the option that was taken as a finding on {decision!r}, or leave {variable!r} out."
    )


def _select_option(decision: str, finding: Any, indicators: np.ndarray) -> None:
    """Set the one positive weight in `indicators` to 1."""
    if np.count_nonzero(indicators) != 1:
        raise EvidenceError(
            f"{decision!r} is a decision, so its finding must be one option, not {finding!r}."
        )
    indicators[:] = indicators > 0
