"""Imputation by Gibbs sampling, which gives structure search the counts of any candidate family."""

from collections.abc import Sequence
from math import prod

import numpy as np

from netpoly.learning.data.counting import Graph, compute_flat_indices, count_family
from netpoly.learning.data.weights import Weights, are_frequencies, repeat_row_indices

_TARGET_ROW_COUNT, _MAX_REPLICAS = 50_000, 32
"""A small dataset is imputed in several replicas, so that counts approach their expectations."""

_MAX_REPEATED_ROWS = 200_000
"""About this many copies of weighted rows get draws of their own."""


class GibbsImputer:
    """Stores `replica_count` copies of the codes (variables × rows), with a draw for each missing value."""

    def __init__(self, codes: np.ndarray, cardinalities: Sequence[int], weights: Weights, seed: int) -> None:
        self._cardinalities, self._random = cardinalities, np.random.default_rng(seed)
        if weights is not None:
            codes, weights = _split_heavy_rows(codes, weights)
        self.replica_count = int(np.clip(_TARGET_ROW_COUNT // codes.shape[1], 1, _MAX_REPLICAS))
        self.codes = np.tile(codes, self.replica_count)
        self.weights = None if weights is None else np.tile(weights, self.replica_count)
        self._missing_rows = {
            variable: np.flatnonzero(self.codes[variable] < 0).astype(np.uint32)
            for variable in np.flatnonzero(codes.min(axis=1) < 0).tolist()
        }
        for variable, rows in self._missing_rows.items():
            observed_codes = codes[variable, codes[variable] >= 0]
            population = observed_codes if len(observed_codes) else cardinalities[variable]
            self.codes[variable, rows] = self._random.choice(population, len(rows))

    def count_families(self, graph: Graph) -> list[np.ndarray]:
        families = ((*parents, child) for child, parents in enumerate(graph))
        return [
            count_family(self.codes, self._cardinalities, f, weights=self.weights) / self.replica_count
            for f in families
        ]

    def run_sweep(self, graph: Graph, cpts: Sequence[np.ndarray]) -> None:
        """Resample every missing value once."""
        for variable, rows in self._missing_rows.items():
            cumulative = _compute_full_conditional(graph, cpts, self.codes, variable, rows).cumsum(axis=0)
            thresholds = cumulative[-1] * self._random.random(len(rows))
            self.codes[variable, rows] = (cumulative[:-1] < thresholds).sum(axis=0)


def _split_heavy_rows(codes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Weights]:
    """Repeat rows in proportion to their weights: a single draw for a heavy row would dominate the counts."""
    if are_frequencies(weights) and weights.sum() <= _MAX_REPEATED_ROWS:
        return codes.take(repeat_row_indices(weights), axis=1), None
    copy_counts = np.ceil(weights / max(1, weights.sum() / _MAX_REPEATED_ROWS))
    rows = repeat_row_indices(copy_counts)
    return codes.take(rows, axis=1), (weights / copy_counts)[rows]


def _compute_full_conditional(
    graph: Graph, cpts: Sequence[np.ndarray], codes: np.ndarray, variable: int, rows: np.ndarray
) -> np.ndarray:
    """Return the unnormalised distribution of `variable` given all others, as states × `rows`.

    NaN where every state is impossible. codes: variables × rows, complete in `rows`.
    """
    cardinalities = [cpt.shape[1] for cpt in cpts]
    state_count = cardinalities[variable]
    log_weights = np.zeros((state_count, len(rows)))
    with np.errstate(divide="ignore", invalid="ignore"):
        for child, parents in enumerate(graph):
            if variable in (family := (*parents, child)):
                outer_size = prod(cardinalities[member] for member in family[: family.index(variable)])
                log_cpt = np.log(cpts[child]).reshape(outer_size, state_count, -1).swapaxes(0, 1)
                other_members = [member for member in family if member != variable]
                flat_indices = compute_flat_indices(codes, cardinalities, other_members, rows)
                log_weights += log_cpt.reshape(state_count, -1).take(flat_indices, axis=1)
        return np.exp(log_weights - log_weights.max(axis=0))
