"""Scoring of Dask DataFrames and Polars LazyFrames: the header is validated now, and each batch later.

A column's number format depends on all its batches, so text columns of numbers take a second pass.
"""

import sys
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any
from uuid import uuid4

from netpoly_runtime.dataframes.adapters import get_column, require_unique_columns, wrap_frame
from netpoly_runtime.dataframes.encoding import ColumnSeparators, format_row_index
from netpoly_runtime.dataframes.scorer import ScorerType, TableScorer
from netpoly_runtime.errors import warn_impossible_rows
from netpoly_runtime.evidence.state_matching import parse_state_numbers
from netpoly_runtime.queries.context import QueryContext


def score_lazy_frame(
    scorer_type: ScorerType, context: QueryContext, table: Any, targets: Any, options: dict[str, Any]
) -> Any:
    pl = sys.modules["polars"]
    empty = pl.DataFrame(schema=table.collect_schema())
    scorer = scorer_type(context, empty.columns, targets, **options)

    @cache
    def get_separators() -> ColumnSeparators:
        indices = map(empty.get_column_index, _list_text_number_columns(scorer, empty))
        columns = (table.select(pl.nth(index).unique()).collect(engine="in-memory") for index in indices)
        return _merge_separators(map(scorer.find_decimal_separators, columns))

    # No filter or slice is pushed down: it could refer to a result column, or hide an invalid cell.
    return table.map_batches(
        lambda batch: _score_batch(batch, scorer, "a batch", get_separators),
        schema=scorer(empty)[0].schema,
        streamable=True,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


def score_dask_frame(
    scorer_type: ScorerType, context: QueryContext, table: Any, targets: Any, options: dict[str, Any]
) -> Any:
    scorer = scorer_type(context, list_dask_columns(table), targets, **limit_threads(options))
    return table.map_partitions(
        _score_partition,
        *create_dask_tasks(scorer, table),
        meta=scorer(table._meta)[0],
        enforce_metadata=False,
    )


def list_dask_columns(table: Any) -> list[Any]:
    require_unique_columns(map(str, table.columns))
    return list(table.columns)


def limit_threads(options: dict[str, Any]) -> dict[str, Any]:
    """Dask has its own threads."""
    return {**options, "threads": 1} if options.get("threads") is None else options


def create_dask_tasks(scorer: TableScorer, table: Any) -> tuple[Any, Any]:
    """Return `scorer` and the decimal separators of `table` as tasks, which each worker receives once."""
    import dask

    scorer_task = dask.delayed(scorer, traverse=False, name=f"netpoly-scorer-{uuid4().hex}")
    columns = _list_text_number_columns(scorer, table._meta)
    partitions = table[columns].to_delayed() if columns else []
    find_separators = dask.delayed(type(scorer).find_decimal_separators)
    separators = [find_separators(scorer_task, partition) for partition in partitions]
    return scorer_task, dask.delayed(_merge_separators)(separators)


def _list_text_number_columns(scorer: TableScorer, empty_table: Any) -> list[Any]:
    """Return the non-numeric columns whose decimal separator can select between two results."""
    schema, frame = scorer.schema, wrap_frame(empty_table)
    return [
        column
        for variable, column in scorer.columns.list_columns()
        if scorer.writes_numbers or not scorer.options.decimal
        if not get_column(frame, column).dtype.is_numeric()
        if variable in schema.cuts
        or variable in scorer.columns.soft
        or any(number and abs(number) >= 1000 for number in parse_state_numbers(schema.states[variable]))
    ]


def _merge_separators(separator_sets: Iterable[ColumnSeparators]) -> ColumnSeparators:
    return set().union(*separator_sets)


def _score_partition(
    partition: Any,
    scorer: TableScorer,
    separators: ColumnSeparators,
    partition_info: dict[str, Any] | None = None,
) -> Any:
    name = "a partition" if partition_info is None else f"partition {partition_info['number']}"
    return _score_batch(partition, scorer, name, separators.copy)


def _score_batch(
    batch: Any, scorer: TableScorer, name: str, get_separators: Callable[[], ColumnSeparators]
) -> Any:
    scored, impossible_count = scorer(batch, lambda row: f"{format_row_index(row)} of {name}", get_separators)
    if impossible_count:
        warn_impossible_rows(impossible_count, len(batch))
    return scored
