"""Metrics of probabilistic predictions."""

from dataclasses import dataclass

import numpy as np

_BIN_COUNT = 10


@dataclass(frozen=True)
class CalibrationBin:
    """The rows whose predicted probability lies in one tenth of the unit interval."""

    cases: float
    """The row count, or the total weight."""
    predicted: float
    observed: float


@dataclass(frozen=True)
class Metrics:
    accuracy: float
    auc: float
    log_loss: float
    """Nats per row."""
    calibration_error: float
    """The mean of |predicted - observed| over the bins, weighted by their row counts."""
    calibration: tuple[CalibrationBin, ...]
    """Of the second state's probability if there are two states, otherwise of the most probable state's."""


def compute_metrics(
    probabilities: np.ndarray, target_codes: np.ndarray, folds: np.ndarray, weights: np.ndarray | None = None
) -> Metrics:
    """probabilities: rows × states. target_codes, folds, weights: each row's true state, fold and weight."""
    rows = np.arange(len(target_codes))
    weights = np.ones(len(rows)) if weights is None else weights
    predicted_codes = probabilities.argmax(axis=1)
    calibrated_codes = np.ones_like(predicted_codes) if probabilities.shape[1] == 2 else predicted_codes
    bins = _compute_calibration(
        probabilities[rows, calibrated_codes], target_codes == calibrated_codes, weights
    )
    with np.errstate(divide="ignore"):
        log_loss = -np.average(np.log(probabilities[rows, target_codes]), weights=weights)
    return Metrics(
        accuracy=float(np.average(predicted_codes == target_codes, weights=weights)),
        auc=_compute_auc(probabilities, target_codes, folds, weights),
        log_loss=float(log_loss) + 0.0,
        calibration_error=float(sum(b.cases * abs(b.predicted - b.observed) for b in bins) / weights.sum()),
        calibration=bins,
    )


def _compute_calibration(
    probabilities: np.ndarray, outcomes: np.ndarray, weights: np.ndarray
) -> tuple[CalibrationBin, ...]:
    indices = np.minimum((probabilities * _BIN_COUNT).astype(int), _BIN_COUNT - 1)
    sums = (np.bincount(indices, weights * values).tolist() for values in (1, probabilities, outcomes))
    return tuple(
        CalibrationBin(int(total) if total.is_integer() else total, predicted / total, observed / total)
        for total, predicted, observed in zip(*sums, strict=True)
        if total
    )


def _compute_auc(
    probabilities: np.ndarray, target_codes: np.ndarray, folds: np.ndarray, weights: np.ndarray
) -> float:
    """Return the mean one-versus-rest AUC. Rows are compared only within a fold, that is, under one model."""
    concordant_weights, pair_weights = np.zeros((2, probabilities.shape[1]))
    for fold in np.unique(folds):
        codes, scores, fold_weights = (
            values[folds == fold] for values in (target_codes, probabilities, weights)
        )
        for state in np.unique(codes):
            ranks = np.unique(scores[:, state], return_inverse=True)[1]
            positives, negatives = (
                np.bincount(ranks, fold_weights * mask) for mask in (codes == state, codes != state)
            )
            concordant_weights[state] += positives @ (negatives.cumsum() - negatives / 2)
            pair_weights[state] += positives.sum() * negatives.sum()
    has_pairs = pair_weights > 0
    return (
        float((concordant_weights[has_pairs] / pair_weights[has_pairs]).mean()) if has_pairs.any() else np.nan
    )
