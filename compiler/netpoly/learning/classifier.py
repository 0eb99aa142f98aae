"""A learnt network as a scikit-learn classifier. Only this module requires scikit-learn."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from netpoly.learning.data.dataset import OnUnknown, build_dataset, encode_variables
from netpoly.learning.data.loading import TableSource, attach_weights
from netpoly.learning.diagnostics import issue_warning
from netpoly.learning.evaluation.prediction import predict_posteriors, replace_impossible_rows
from netpoly.learning.learn_network import learn_from_dataset, parse_learning_options
from netpoly.network.definition import Variable
from netpoly_runtime.dataframes.adapters import Frame, append_columns, wrap_frame
from netpoly_runtime.errors import TableError


class NetworkClassifier(ClassifierMixin, BaseEstimator):
    """Learns a network over the features and the class, and marginalises missing features exactly.

    Features may be numbers or text. The parameters are `netpoly.learn`'s, with `score_name` for `score`.
    They refer to an array's columns as x0, x1, ..., and to the class as `target`.
    on_unknown: "missing" treats a value that `fit` did not see as unobserved, with a warning; "error" raises.
    After `fit`, `network_` is the Network.
    """

    def __init__(
        self,
        *,
        target: str = "class",
        algorithm: str | None = None,
        order: Sequence[str] | None = None,
        max_parents: int | None = None,
        initial: Any = None,
        score_name: str | None = None,
        sample_size: float = 1.0,
        required: Sequence[tuple[str, str]] = (),
        forbidden: Sequence[tuple[str, str]] = (),
        tiers: Sequence[Sequence[str]] = (),
        tabu: int = 10,
        restarts: int = 10,
        significance_level: float = 0.01,
        max_separator_size: int = 3,
        cuts: dict[str, Any] | None = None,
        categorical: Sequence[str] = (),
        numeric: Sequence[str] = (),
        ignore: Sequence[str] = (),
        missing: Sequence[Any] = (),
        decimal: str | None = None,
        on_unknown: OnUnknown = "missing",
        pseudocount: float = 1.0,
        iterations: int | None = None,
        seed: int = 0,
    ) -> None:
        self.target = target
        self.algorithm = algorithm
        self.order = order
        self.max_parents = max_parents
        self.initial = initial
        self.score_name = score_name
        self.sample_size = sample_size
        self.required = required
        self.forbidden = forbidden
        self.tiers = tiers
        self.tabu = tabu
        self.restarts = restarts
        self.significance_level = significance_level
        self.max_separator_size = max_separator_size
        self.cuts = cuts
        self.categorical = categorical
        self.numeric = numeric
        self.ignore = ignore
        self.missing = missing
        self.decimal = decimal
        self.on_unknown = on_unknown
        self.pseudocount = pseudocount
        self.iterations = iterations
        self.seed = seed

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """sample_weight: a number for each row. A row of weight w counts as w rows."""
        features = self._build_frame(X, reset=True)
        y = column_or_1d(y, warn=True)
        check_consistent_length(features.to_native(), y)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        if self.target in features.columns:
            raise ValueError(
                f"A feature is named {self.target!r}. Pass another name for the class as target."
            )
        self.classes_, class_codes = np.unique(y, return_inverse=True)
        target = Variable(self.target, [str(label) or '""' for label in self.classes_])
        table = append_columns(features, {self.target: np.array(target.states, dtype=object)[class_codes]})
        keywords = self.get_params(deep=False)
        del keywords["on_unknown"]
        options = parse_learning_options(score=keywords.pop("score_name"), **keywords)
        source = TableSource(wrap_frame(table), decimal=self.decimal)
        if sample_weight is not None:
            weights = (
                np.full(len(y), sample_weight)
                if isinstance(sample_weight, Real)
                else np.asarray(sample_weight)
            )
            try:
                source = attach_weights(source, weights)
            except TableError as error:
                raise ValueError(f"sample_weight is invalid. {error}") from None
        dataset = build_dataset(source, options, target)
        class_counts = np.bincount(
            dataset.codes[dataset.names.index(self.target)], dataset.weights, len(self.classes_)
        )
        self._base_rate = class_counts / class_counts.sum()
        self.network_ = learn_from_dataset(dataset, options)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the posterior of the class, as rows × `classes_`."""
        check_is_fitted(self)
        source = TableSource(self._build_frame(X, reset=False), decimal=self.decimal)
        variables = list(map(self.network_.variable, self.network_.variables))
        codes, unknown_count = encode_variables(variables, source, self.missing, self.on_unknown)
        if unknown_count:
            issue_warning(
                f"{unknown_count:,} values of X match no state that fit saw, and are treated as missing. "
                'on_unknown="error" rejects them, and names the first.'
            )
        probabilities = predict_posteriors(self.network_, self.target, codes)
        return replace_impossible_rows(probabilities, self._base_rate)

    def predict(self, X: Any) -> np.ndarray:
        class_codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_codes]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _build_frame(self, X: Any, reset: bool) -> Frame:
        if hasattr(X, "columns"):
            frame = wrap_frame(validate_data(self, X, reset=reset, skip_check_array=True))
        else:
            # Without dtype=object, NumPy would convert a NaN beside text to the string "nan".
            array = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
            array = validate_data(self, array, reset=reset, dtype=None, ensure_all_finite=False)
            frame = wrap_frame(
                pl.DataFrame([_build_series(str(i), values) for i, values in enumerate(array.T)])
            )
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])
        return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _build_series(name: str, values: np.ndarray) -> pl.Series:
    if values.dtype == object:
        return pl.Series(name, values.tolist(), dtype=pl.Object)
    return pl.Series(name, values)
