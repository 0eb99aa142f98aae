"""`compute_holdout_metrics`: how well a given network predicts one variable of a table."""

from typing import Any

import numpy as np

from netpoly.learning.evaluation.prediction import predict_posteriors
from netpoly.learning.evaluation.validation import Predictions, Validation, summarise_predictions
from netpoly.learning.given_structure import read_structure, require_bayesian
from netpoly.learning.observations import TABLE_OPTIONS, open_observations, split_table_options
from netpoly.learning.options import validate_option_names
from netpoly.utils.progress import Progress, ignore_progress
from netpoly_runtime.errors import ModelError, TableError


def compute_holdout_metrics(
    net: Any, table: Any, target: str, *, progress: Progress = ignore_progress, **options: Any
) -> Validation:
    """Predict `target` in each row from the row's other columns, with the CPTs that `net` has.

    net: a Network, a Model, a model file or a generated module. The options weights, columns, ignore,
    missing, on_unknown, sheet and decimal are `fit`'s. The base rate is that in `table`.
    """
    validate_option_names(options, (*TABLE_OPTIONS, "progress"))
    structure = require_bayesian(read_structure(net))
    if structure.network is None or structure.unspecified_names:
        raise ModelError("Hold-out metrics need a network with all its tables. `fit` estimates them.")
    variable = structure.network.variable(str(target))
    with open_observations(structure, table, *split_table_options(options), progress) as observations:
        network, codes, source, unknown_count = observations
        target_codes = codes[network.variables.index(variable.name)]
        if not len(rows := np.flatnonzero(target_codes >= 0)):
            raise TableError(f"No row has a value of {variable.name!r}, so there is nothing to compare with.")
    weights = np.ones(len(rows)) if source.weights is None else source.weights[rows]
    posteriors = predict_posteriors(network, variable.name, codes.take(rows, axis=1))
    base_rate = np.bincount(target_codes[rows], weights, len(variable.states)) / weights.sum()
    predictions = Predictions(
        rows, np.zeros(len(rows), int), weights, posteriors, np.broadcast_to(base_rate, posteriors.shape)
    )
    return summarise_predictions(variable, target_codes, predictions, source, unknown_count)
