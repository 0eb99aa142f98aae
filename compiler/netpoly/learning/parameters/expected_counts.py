"""The E step: expected family counts, from a program whose table entries are parameters."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from netpoly.driver.component_engine import ComponentEngine
from netpoly.network.definition import Network, build_factor_graph, build_schema, require_arcs
from netpoly.pipeline.compiler import compile_problem
from netpoly.pipeline.form_selection import CompileOptions
from netpoly.pipeline.problem.builders import build_parameter_problem
from netpoly.utils.progress import Progress
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.evidence.codes import validate_codes
from netpoly_runtime.utils.threads import ROWS_PER_BLOCK

_TYPICAL_STEP_COUNT = 30

_VALUES_PER_CHUNK = 2**19
"""Family marginals are summed in chunks of about this size, so that memory does not grow with the rows."""


ExpectedCounts = tuple[list[np.ndarray], np.ndarray]
"""The counts, shaped like the CPTs, and each row's log evidence."""


def create_e_step(
    network: Network, codes: np.ndarray, weights: np.ndarray, iterations: int | None, progress: Progress
) -> Callable[[Sequence[np.ndarray]], ExpectedCounts]:
    """Return a function of all CPTs. codes: variables × rows.

    iterations: the number of plain steps, or None to converge. Then a row may omit the counts of its barren
    variables, which changes EM's path, but neither its objective nor its fixed points.
    """
    graph = build_factor_graph(network)
    engine = ComponentEngine(
        graph.cardinalities,
        [factor.scope for factor in graph.factors],
        codes,
        prunes_barren=iterations is None,
        progress=progress,
    )
    problem = build_parameter_problem(network, graph, build_schema(network), are_marginals=True)
    if not engine.is_faster_than(problem, iterations or _TYPICAL_STEP_COUNT):
        return partial(CountEstimator(network).compute_expected_counts, codes=codes.T.copy(), weights=weights)

    def compute_expected_counts(cpts: Sequence[np.ndarray]) -> ExpectedCounts:
        counts, log_evidence = engine.sum_marginals(_concatenate_cpts(cpts), weights)
        return _split_counts(counts, cpts), log_evidence

    return compute_expected_counts


class CountEstimator:
    """Compiled once for a structure. No entry is pruned, folded or shared because of its value."""

    def __init__(self, network: Network) -> None:
        require_arcs(network, "Counting")
        schema = build_schema(network)
        problem = build_parameter_problem(network, build_factor_graph(network), schema, are_marginals=True)
        # A structure search visits many structures, so none justifies machine code of its own.
        self._engine = ExactEngine(schema, compile_problem(problem, CompileOptions(may_unroll=False)).program)

    def compute_expected_counts(
        self, cpts: Sequence[np.ndarray], codes: np.ndarray, weights: np.ndarray | None = None
    ) -> ExpectedCounts:
        """Return Σ over rows of weight × θ × ∂f/∂θ / f, shaped like `cpts`, and each row's log evidence."""
        codes = validate_codes(self._engine.schema, codes)
        weights = np.ones(len(codes)) if weights is None else np.asarray(weights, float)
        parameters = _concatenate_cpts(cpts)
        engine, counts, log_evidence = (
            self._engine.bind_parameters(parameters),
            np.zeros(len(parameters)),
            np.empty(len(codes)),
        )
        chunk_size = max(1, _VALUES_PER_CHUNK // len(parameters) // ROWS_PER_BLOCK) * ROWS_PER_BLOCK
        for rows in (slice(start, start + chunk_size) for start in range(0, len(codes), chunk_size)):
            marginals, log_evidence[rows] = engine.evaluate_batch(codes[rows], range(len(cpts)), 1)
            marginals[:, np.isneginf(log_evidence[rows])] = 0
            counts += marginals @ weights[rows]
        return _split_counts(counts, cpts), log_evidence


def _concatenate_cpts(cpts: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(cpt) for cpt in cpts], dtype=float)


def _split_counts(counts: np.ndarray, cpts: Sequence[np.ndarray]) -> list[np.ndarray]:
    blocks = np.split(counts, np.cumsum([np.size(cpt) for cpt in cpts])[:-1])
    return [block.reshape(np.shape(cpt)) for block, cpt in zip(blocks, cpts, strict=True)]
