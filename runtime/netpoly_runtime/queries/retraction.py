"""`retract`: each observed variable's posterior given all the other evidence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from netpoly_runtime.backends.cpu.cost_model import is_slicing_faster
from netpoly_runtime.backends.protocol import RowOutput
from netpoly_runtime.engines.deferred import DeferredEngine
from netpoly_runtime.engines.protocol import Engine
from netpoly_runtime.errors import ImpossibleEvidence
from netpoly_runtime.evidence.indicators import Evidence, list_observed, retract_findings
from netpoly_runtime.ir.program import ProgramKind
from netpoly_runtime.queries.context import QueryContext
from netpoly_runtime.results.posterior import Result


class Retraction(Result):
    """On impossible evidence it has the variables without which the rest is possible; the others raise."""

    __slots__ = ("_error",)
    _error: ImpossibleEvidence | None

    def to_dict(self) -> dict[str, Any]:
        if self._error is None:
            return super().to_dict()
        return super().to_dict() | {"log_evidence": None, "conflict": self._error.conflict}

    def __repr__(self) -> str:
        return super().__repr__() + (f"\n{self._error}" if self._error else "")

    def _create_missing_error(self, name: str) -> Exception:
        if self._error and name in self._schema.value_start:
            message = f"The evidence is impossible, whatever is known of {name!r}."
            return ImpossibleEvidence(message, self._error.conflict.copy)
        return super()._create_missing_error(name)


def compute_retraction(context: QueryContext, evidence: Evidence | None) -> Retraction:
    lam, findings = context.encode_evidence(evidence), list_observed(context.schema, evidence)
    if _prefers_repeated_queries(context, lam, len(findings) + 1):
        engine = context.extend_targets("retract")
        values, log_evidence = _retract_each(engine, lam, findings)
    else:
        # ∂f/∂λ is the joint value without the variable's own finding, so one pass serves all variables.
        engine = context.get_engine("retract", ProgramKind.DERIVATIVES)
        values, log_evidence = engine.evaluate_row(lam)

    schema, is_impossible = engine.schema, log_evidence == -np.inf
    names = (
        tuple(dict.fromkeys((*context.schema.targets, *findings))) if context.schema.targets_named else None
    )
    if is_impossible:
        names = tuple(name for name in findings if not np.isnan(values[schema.value_start[name]]))
    result = Retraction(schema, values, log_evidence, names)
    result._error = context.create_impossible_error(lam) if is_impossible else None
    return result


def _prefers_repeated_queries(context: QueryContext, lam: np.ndarray, query_count: int) -> bool:
    """The single pass needs the excluded states, so it cannot be sliced or conditioned."""
    table = context.general_engine and context.general_engine.program.contractions
    return is_slicing_faster(table, lam, query_count) if table else isinstance(context.engine, DeferredEngine)


def _retract_each(engine: Engine, lam: np.ndarray, findings: Sequence[str]) -> RowOutput:
    values, log_evidence = engine.evaluate_row(lam)
    for name in findings:
        value_slice = engine.schema.get_value_slice(name)
        values[value_slice] = engine.evaluate_row(retract_findings(engine.schema, lam, [name]))[0][
            value_slice
        ]
    return values, log_evidence
