"""`score`: dispatch on the type of table."""

from collections.abc import Iterable
from typing import Any

import narwhals as nw

from netpoly_runtime.dataframes.adapters import wrap_frame
from netpoly_runtime.dataframes.lazy_scoring import score_dask_frame, score_lazy_frame
from netpoly_runtime.dataframes.scorer import Scorer, ScorerType
from netpoly_runtime.errors import warn_impossible_rows
from netpoly_runtime.queries.context import QueryContext


def score(
    context: QueryContext, table: Any, targets: str | Iterable[str] | None = None, **options: Any
) -> Any:
    """Return `table` with the targets' posteriors appended, as the same type. A lazy table stays lazy.

    options: the fields of `ScoreOptions`.
    """
    return apply_scorer(Scorer, context, table, targets, options)


def apply_scorer(
    scorer_type: ScorerType, context: QueryContext, table: Any, targets: Any, options: dict[str, Any]
) -> Any:
    if nw.dependencies.is_dask_dataframe(table):
        return score_dask_frame(scorer_type, context, table, targets, options)
    if nw.dependencies.is_polars_lazyframe(table):
        return score_lazy_frame(scorer_type, context, table, targets, options)
    scored, impossible_count = scorer_type(context, wrap_frame(table).columns, targets, **options)(table)
    if impossible_count:
        warn_impossible_rows(impossible_count, len(scored))
    return scored
