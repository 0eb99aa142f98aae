"""`Validation`: the result of predicting one variable in rows that training did not use."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from netpoly.learning.data.loading import TableSource
from netpoly.learning.evaluation.metrics import Metrics, compute_metrics
from netpoly.learning.evaluation.prediction import replace_impossible_rows
from netpoly.network.definition import Variable


@dataclass(frozen=True)
class Validation:
    """The network's metrics, beside those of always predicting the base rate."""

    target: str
    states: tuple[str, ...]
    network: Metrics
    base_rate: Metrics
    probabilities: np.ndarray = field(repr=False)
    """Rows × states; NaN where the target is missing or the weight is 0. The mean, over a row's folds."""
    folds: np.ndarray = field(repr=False)
    """The last fold in which each row was tested, or -1. A hold-out table is the one fold 0."""
    unknown_count: int = 0
    """The number of values that matched no state of their fold's network, and were treated as missing."""
    has_given_structure: bool = False
    unlabelled_count: int = 0
    """The number of rows in which the target is missing."""

    def __str__(self) -> str:
        tested_count, fold_count = int((self.folds >= 0).sum()), self.folds.max() + 1
        method = f"{fold_count}-fold cross-validation" if fold_count > 1 else "hold-out metrics"
        lines = [f"Predicting {self.target!r}: {method} on {tested_count:,} rows"]
        if self.unlabelled_count:
            use = "are used only for training" if fold_count > 1 else "are skipped"
            lines[0] += f" ({self.unlabelled_count:,} more lack it, and {use})"
        if self.has_given_structure:
            lines.append("The arcs and cuts are given: only the fitting of the CPTs is validated.")
        lines += ["", f"{'':9}  accuracy    AUC  log loss  calibration error"]
        for name, metrics in ("network", self.network), ("base rate", self.base_rate):
            lines.append(
                f"{name:9}  {metrics.accuracy:8.3f}  {metrics.auc:5.3f}  "
                f"{metrics.log_loss:8.3f}  {metrics.calibration_error:17.3f}"
            )
        state = repr(self.states[1]) if len(self.states) == 2 else "the most probable state"
        lines += ["", f"Calibration of the probability of {state}", "predicted  observed      rows"]
        lines += [
            f"{b.predicted:9.3f}  {b.observed:8.3f}  {round(b.cases, 1):8,}" for b in self.network.calibration
        ]
        if self.unknown_count:
            lines += ["", f"Test values unknown to their network, treated as missing: {self.unknown_count:,}"]
        return "\n".join(lines)


class Predictions(NamedTuple):
    """An entry for each row that a fold tests. A row of integer weight can be in several folds."""

    rows: np.ndarray
    folds: np.ndarray
    weights: np.ndarray
    posteriors: np.ndarray
    """Entries × states; NaN where the row is impossible."""
    base_rates: np.ndarray


def summarise_predictions(
    target: Variable,
    target_codes: np.ndarray,
    predictions: Predictions,
    source: TableSource,
    unknown_count: int,
) -> Validation:
    rows, folds, weights, posteriors, base_rates = predictions
    posteriors, true_codes = replace_impossible_rows(posteriors, base_rates), target_codes[rows]
    row_count = len(target_codes)
    if source.is_retained is not None:
        rows, row_count = np.flatnonzero(source.is_retained)[rows], len(source.is_retained)
    row_weights, row_folds = np.bincount(rows, weights, row_count), np.full(row_count, -1)
    np.maximum.at(row_folds, rows, folds)
    probabilities = np.zeros((row_count, len(target.states)))
    np.add.at(probabilities, rows, posteriors * (weights / row_weights[rows])[:, None])
    probabilities[row_folds < 0] = np.nan
    return Validation(
        target.name,
        tuple(target.states),
        network=compute_metrics(posteriors, true_codes, folds, weights),
        base_rate=compute_metrics(base_rates, true_codes, folds, weights),
        probabilities=probabilities,
        folds=row_folds,
        unknown_count=unknown_count,
        unlabelled_count=int((target_codes < 0).sum()),
    )
