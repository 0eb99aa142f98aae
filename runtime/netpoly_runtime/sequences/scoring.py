"""`score_sequences`: dispatch on the type of table."""

import sys
from typing import Any

import narwhals as nw

from netpoly_runtime.dataframes.adapters import wrap_frame
from netpoly_runtime.errors import warn_impossible_rows
from netpoly_runtime.schema import Names
from netpoly_runtime.sequences.scorer import SequenceRequest, SequenceScorer


def score_sequences(
    request: SequenceRequest, table: Any, targets: Names | None, options: dict[str, Any]
) -> Any:
    """Return a table of the same type. A lazy table stays lazy."""
    if nw.dependencies.is_dask_dataframe(table):
        from netpoly_runtime.sequences.dask_scoring import score_dask_sequences

        return score_dask_sequences(request, table, targets, options)
    if not nw.dependencies.is_polars_lazyframe(table):
        return _score_table(SequenceScorer(request, wrap_frame(table).columns, targets, **options), table)
    empty = sys.modules["polars"].DataFrame(schema=table.collect_schema())
    scorer = SequenceScorer(request, empty.columns, targets, **options)
    # Any row can affect any other, so the function needs the whole table at once.
    return table.map_batches(
        lambda whole: _score_table(scorer, whole),
        schema=scorer(empty)[0].schema,
        streamable=False,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


def _score_table(scorer: SequenceScorer, table: Any) -> Any:
    scored, impossible_count = scorer(table)
    if impossible_count:
        warn_impossible_rows(impossible_count, len(scored))
    return scored
