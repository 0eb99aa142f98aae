"""`cross_validate`: stratified k-fold cross-validation of one variable's prediction."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from netpoly.learning.data.dataset import Dataset, build_dataset, encode_variables
from netpoly.learning.data.discretization import discretise_numbers
from netpoly.learning.data.loading import TableSource
from netpoly.learning.data.type_inference import get_declared_categories
from netpoly.learning.data.weights import Weights, are_frequencies, repeat_row_indices
from netpoly.learning.diagnostics import SparseDataWarning
from netpoly.learning.evaluation.prediction import predict_posteriors
from netpoly.learning.evaluation.validation import Predictions, Validation, summarise_predictions
from netpoly.learning.fit_network import FIT_OPTIONS, fit_codes, parse_fixed_names
from netpoly.learning.given_structure import read_structure, require_bayesian
from netpoly.learning.learn_network import learn_from_dataset, open_learning_table, parse_learning_options
from netpoly.learning.observations import Observations, open_observations, split_table_options
from netpoly.learning.options import EstimationOptions, LearningOptions, validate_option_names
from netpoly.learning.parameters.gate_expansion import GateExpansion
from netpoly.learning.parameters.priors import normalise_rows
from netpoly.network.definition import Network, Variable
from netpoly.utils.progress import Progress, ignore_progress
from netpoly_runtime.dataframes.adapters import get_column, wrap_frame
from netpoly_runtime.errors import NetpolyError, TableError
from netpoly_runtime.utils.arguments import as_tuple, require_integer

_MAX_REPEATED_ROWS = 1 << 24
"""Up to this total, rows of integer weight get exactly the folds of repeated rows."""


def cross_validate(
    table: Any, target: str, folds: int = 5, *, structure: Any = None, **options: Any
) -> Validation:
    """For each fold, train on the other folds and predict `target`.

    Without `structure`, the options are `learn`'s, and each fold learns its states, cut points, arcs and
    CPTs. The whole table determines only the target's states and the type of each column.
    With `structure`, which is anything that `fit` takes, they are `fit`'s and `seed`: only CPTs are fitted.
    independent=True declares that `structure` and the prior were made without `table`. Otherwise
    the folds start from uniform CPTs, and `trust`, `fixed` and per-entry pseudocounts are rejected.
    """
    require_integer("folds", folds, 2)
    is_independent = bool(options.pop("independent", False))
    has_given_values = (
        options.get("trust") or as_tuple(options.get("fixed")) or _has_array(options.get("pseudocount"))
    )
    if has_given_values and not is_independent:
        raise NetpolyError(
            "The values from trust, fixed or pseudocount may have been fitted to the test rows, which would "
            "inflate the metrics. Pass independent=True (--independent) if they were made without this table."
        )
    if structure is None:
        parsed = parse_learning_options(target=str(target), **options)
        with open_learning_table(table, parsed) as source:
            return _run_folds(
                _StructureTrainer(source, parsed), source, folds, parsed.search.seed, parsed.progress
            )
    validate_option_names(options, (*FIT_OPTIONS, "independent", "seed", "progress"))
    require_integer("seed", seed := options.get("seed", 0))
    given, progress = require_bayesian(read_structure(structure)), options.get("progress", ignore_progress)
    fit_fold = partial(
        fit_codes,
        options=EstimationOptions(options.get("pseudocount"), options.get("iterations")),
        trust=options.get("trust"),
        fixed=parse_fixed_names(given, options.get("fixed")),
    )
    with open_observations(given, table, *split_table_options(options), progress) as observations:
        if not is_independent:
            observations = observations._replace(network=_reset_parameters(observations.network))
        trainer = _ParameterTrainer(observations, str(target), fit_fold)
        return replace(
            _run_folds(trainer, observations.source, folds, seed, progress), has_given_structure=True
        )


class _StructureTrainer:
    """Learns states, cut points, arcs and CPTs from the training rows."""

    def __init__(self, source: TableSource, options: LearningOptions) -> None:
        self._options = replace(options, progress=ignore_progress)
        self._dataset = dataset = build_dataset(source, options, keep_numbers=True)
        target_index = dataset.names.index(str(options.columns.target))
        self.target, self.target_codes = dataset.variables[target_index], dataset.codes[target_index]
        self.unknown_count = 0
        columns = {str(key): get_column(source.frame, key) for key in source.frame.columns}
        declared_names = (name for name in dataset.names if get_declared_categories(columns[name]))
        self._fixed_names = {self.target.name, *options.columns.cuts, *declared_names}

    def train_fold(self, rows: np.ndarray, weights: Weights) -> tuple[Network, np.ndarray]:
        """Return the network learnt from `rows`, which have `weights`, and the codes of all rows."""
        variables, columns = [], []
        for variable, codes in zip(self._dataset.variables, self._dataset.codes, strict=True):
            if variable.name in self._dataset.numeric_columns:
                variable, codes = self._discretise_column(variable.name, rows, weights)
            elif variable.name not in self._fixed_names:
                variable, codes = self._remove_test_states(variable, codes, rows)
            variables.append(variable)
            columns.append(codes)
        codes = np.array(columns)
        training_set = Dataset(tuple(variables), codes.take(rows, axis=1), weights)
        return learn_from_dataset(training_set, self._options), codes

    def _discretise_column(
        self, name: str, rows: np.ndarray, weights: Weights
    ) -> tuple[Variable, np.ndarray]:
        numbers, bins = self._dataset.numeric_columns[name], self._options.columns.bins
        variable = discretise_numbers(name, numbers[rows], bins, self.target_codes[rows], weights)
        codes, _ = encode_variables([variable], TableSource(wrap_frame(pl.DataFrame({name: numbers}))))
        return variable, codes[0]

    def _remove_test_states(
        self, variable: Variable, codes: np.ndarray, rows: np.ndarray
    ) -> tuple[Variable, np.ndarray]:
        """Remove the states that occur only in test rows, whose values become missing."""
        training_codes = codes[rows][codes[rows] >= 0]
        retained_codes = np.flatnonzero(np.bincount(training_codes))
        if len(retained_codes) in (0, len(variable.states)):
            return variable, codes
        new_code_by_old = np.full(len(variable.states) + 1, -1, codes.dtype)
        new_code_by_old[retained_codes] = np.arange(len(retained_codes))
        new_codes = new_code_by_old[codes]
        self.unknown_count += int(((codes >= 0) & (new_codes < 0)).sum())
        return replace(
            variable, states=[variable.states[code] for code in retained_codes.tolist()]
        ), new_codes


class _ParameterTrainer:
    """Fits the CPTs of a given network to the training rows."""

    def __init__(self, observations: Observations, target: str, fit_fold: Callable[..., Network]) -> None:
        self._network, self._codes, self._source, self.unknown_count = observations
        self._fit_fold, self.target = fit_fold, self._network.variable(target)
        self.target_codes = self._codes[self._network.variables.index(target)]

    def train_fold(self, rows: np.ndarray, weights: Weights) -> tuple[Network, np.ndarray]:
        def format_row(index: int) -> str:
            return self._source.format_row(rows[index])

        network = self._fit_fold(
            self._network, self._codes.take(rows, axis=1), weights, format_row=format_row
        )
        return network, self._codes


def _run_folds(
    trainer: _StructureTrainer | _ParameterTrainer,
    source: TableSource,
    fold_count: int,
    seed: int,
    progress: Progress,
) -> Validation:
    target, target_codes = trainer.target, trainer.target_codes
    weights = np.ones(len(target_codes)) if source.weights is None else source.weights
    fold_predictions = []
    for fold, test_weights in enumerate(_split_weights(target, target_codes, weights, fold_count, seed)):
        progress("Cross-validating", fold, fold_count)
        training_weights = weights - test_weights
        training_rows, rows = np.flatnonzero(training_weights), np.flatnonzero(test_weights)
        with warnings.catch_warnings(action="ignore", category=SparseDataWarning):
            network, codes = trainer.train_fold(
                training_rows, None if source.weights is None else training_weights[training_rows]
            )
        posteriors = predict_posteriors(network, target.name, codes.take(rows, axis=1))
        counts = 1 + np.bincount(target_codes.astype(int) + 1, training_weights, len(target.states) + 1)[1:]
        base_rates = np.broadcast_to(counts / counts.sum(), posteriors.shape)
        fold_predictions.append((rows, np.full(len(rows), fold), test_weights[rows], posteriors, base_rates))
    progress("Cross-validating", fold_count, fold_count)
    predictions = Predictions(*map(np.concatenate, zip(*fold_predictions, strict=True)))
    return summarise_predictions(target, target_codes, predictions, source, trainer.unknown_count)


def _split_weights(
    target: Variable, target_codes: np.ndarray, weights: np.ndarray, fold_count: int, seed: int
) -> Iterator[np.ndarray]:
    """Yield for each fold the weight with which it tests each row.

    Integer weights are divided among the folds like repeated rows. Otherwise a table of distinct rows and
    their counts would be tested only on rows that training never saw.
    """
    if not are_frequencies(weights):
        folds = _assign_stratified_folds(target, target_codes, fold_count, seed)
        yield from (weights * (folds == fold) for fold in range(fold_count))
        return
    # Beyond the limit, each fold first gets an equal part of each row, and only the remainders are dealt.
    is_labelled = target_codes >= 0
    parts = np.maximum(weights // fold_count - 1, 0) * (weights.sum() > _MAX_REPEATED_ROWS)
    rows = repeat_row_indices(weights - fold_count * parts)
    folds = _assign_stratified_folds(target, target_codes[rows], fold_count, seed)
    for fold in range(fold_count):
        yield parts * is_labelled + np.bincount(rows[folds == fold], minlength=len(weights))


def _has_array(pseudocount: Any) -> bool:
    if isinstance(pseudocount, Mapping):
        return any(map(_has_array, pseudocount.values()))
    return np.iterable(pseudocount)


def _reset_parameters(network: Network) -> Network:
    """Return `network` with uniform CPTs, and with links and leaks uniform over their nonzero entries."""
    expansion = GateExpansion(network)
    rows = expansion.network.rows
    cpts = {
        name: np.ones_like(rows(name)) for name in network.variables if network.variable(name).gate is None
    }
    cpts |= {name: np.sign(rows(name)) for name in expansion.link_variables.values()}
    return expansion.collapse_gates({name: normalise_rows(cpt) for name, cpt in cpts.items()})


def _assign_stratified_folds(
    target: Variable, target_codes: np.ndarray, fold_count: int, seed: int
) -> np.ndarray:
    """Return each row's fold, assigned round-robin within each state; -1 where the target is missing."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(target_codes >= 0))
    if len(rows) < fold_count:
        raise TableError(f"{len(rows)} rows have a value of {target.name!r}: too few for {fold_count} folds.")
    if len(np.unique(target_codes[rows])) < 2:
        state = target.states[target_codes[rows[0]]]
        raise TableError(f"{target.name!r} is {state!r} in every row, so there is nothing to predict.")
    folds = np.full(len(target_codes), -1)
    folds[rows[np.argsort(target_codes[rows], kind="stable")]] = np.arange(len(rows)) % fold_count
    return folds
