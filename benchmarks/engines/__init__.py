"""The engines that are compared.

Each module's `build_variants(network, contraction_plan, setup_cap)` yields its ways to compute all marginals,
with a `Skipped` instead of one whose estimated set-up exceeds `setup_cap` seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.harness.workloads import CHECKED_ROWS, get_cardinalities
from netpoly.network.definition import Network

Findings = tuple[tuple[Any, Any], ...]

MODULES = {
    "netpoly": "netpoly_engine",
    "pyAgrum": "pyagrum_engine",
    "ck": "ck_engine",
    "JAX": "jax_engine",
    "NumPy": "numpy_engine",
    "pgmpy": "pgmpy_engine",
}


@dataclass(frozen=True)
class Variant:
    """Only `evaluate` is timed."""

    label: str
    evaluate: Callable[[Any], Any]
    encode: Callable[[np.ndarray], Any] = np.asarray
    """Converts state codes to the argument of `evaluate`."""
    decode: Callable[[Any], np.ndarray] = np.asarray
    """Converts the result of `evaluate` to rows × all states."""
    chunk: int | None = None
    """For a variant whose work does not depend on the evidence: its number of rows per call."""
    is_query: bool = False
    """Whether this is a library's public call for one row."""


@dataclass(frozen=True)
class Skipped:
    subject: str
    seconds: float

    def __str__(self) -> str:
        return f"{self.subject} not tried, set-up estimated at {self.seconds:,.0f} s"


def build_query_variant(
    label: str,
    get_findings: Callable[[np.ndarray], dict[Any, Any]],
    run_query: Callable[[Findings], Any],
    get_posteriors: Callable[[Any], np.ndarray],
) -> Variant:
    """Return a variant that calls `run_query` per row. As in a service, only verified results are kept.

    `run_query` builds the library's evidence from pairs, queries, and reads one probability.
    """

    def evaluate(findings: list[Any]) -> list[Any]:
        retained = [run_query(evidence) for evidence in findings[:CHECKED_ROWS]]
        for evidence in findings[CHECKED_ROWS:]:
            run_query(evidence)
        return retained

    return Variant(
        label,
        evaluate,
        lambda codes: [tuple(get_findings(row).items()) for row in codes],
        lambda results: np.array([get_posteriors(result) for result in results]),
        is_query=True,
    )


def build_indicator_tables(network: Network) -> list[np.ndarray]:
    """Return, for each variable, a row of indicators per code; the last, for -1, is all ones."""
    return [np.vstack([np.eye(size), np.ones(size)]) for size in get_cardinalities(network)]
