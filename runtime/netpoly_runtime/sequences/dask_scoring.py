"""Dask DataFrames: shuffle each sequence into one partition, and the results back to their rows."""

from typing import Any

import dask
import dask.dataframe as dd
import numpy as np

from netpoly_runtime.dataframes.adapters import append_columns, wrap_frame
from netpoly_runtime.dataframes.encoding import ColumnSeparators, format_row_index
from netpoly_runtime.dataframes.lazy_scoring import create_dask_tasks, limit_threads, list_dask_columns
from netpoly_runtime.errors import warn_impossible_rows
from netpoly_runtime.schema import Names
from netpoly_runtime.sequences.scorer import SequenceRequest, SequenceScorer

_PARTITION, _ROW = "__netpoly_partition", "__netpoly_row"


def score_dask_sequences(
    request: SequenceRequest, table: Any, targets: Names | None, options: dict[str, Any]
) -> Any:
    scorer = SequenceScorer(request, list_dask_columns(table), targets, **limit_threads(options))
    meta, partitions = scorer(table._meta)[0], table.to_delayed()
    read_columns = list(
        dict.fromkeys([*request.columns.names, *(column for _, column in scorer.columns.list_columns())])
    )
    located = _build_frame(
        [dask.delayed(_locate_rows)(part, read_columns, number) for number, part in enumerate(partitions)],
        _locate_rows(table._meta, read_columns, 0),
    )
    keys = list(request.columns.sequence)
    grouped = located.shuffle(on=keys) if keys else located.repartition(npartitions=1)
    tasks = create_dask_tasks(scorer, table)
    scored = [dask.delayed(_score_sequences)(part, *tasks) for part in grouped.to_delayed()]
    if request.future_step_count:
        return _build_frame(scored, meta)
    results = _build_frame(scored, _score_sequences(located._meta, scorer, set()))
    divisions = [*range(len(partitions)), len(partitions) - 1]
    returned = results.set_index(_PARTITION, divisions=divisions).to_delayed()
    joined = [dask.delayed(_join_results)(*pair) for pair in zip(partitions, returned, strict=True)]
    return _build_frame(joined, meta, table.divisions if table.known_divisions else None)


def _build_frame(partitions: list[Any], meta: Any, divisions: Any = None) -> Any:
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(partitions, meta=meta, divisions=divisions, verify_meta=False)


def _locate_rows(partition: Any, columns: list[Any], number: int) -> Any:
    location = {_PARTITION: np.full(len(partition), number), _ROW: np.arange(len(partition))}
    return partition[columns].reset_index(drop=True).assign(**location)


def _score_sequences(rows: Any, scorer: SequenceScorer, separators: ColumnSeparators) -> Any:
    """A shuffle loses the table's order, which is the default order of a sequence and decides ties."""
    rows = rows.sort_values([_PARTITION, _ROW], ignore_index=True)

    def format_row(row: int) -> str:
        return f"{format_row_index(rows[_ROW].iloc[row])} of partition {rows[_PARTITION].iloc[row]}"

    scored, impossible_count = scorer(rows, format_row, separators.copy)
    if impossible_count:
        warn_impossible_rows(impossible_count, len(scored))
    return scored if scorer.request.future_step_count else scored[[_PARTITION, _ROW, *scorer.result_columns]]


def _join_results(partition: Any, results: Any) -> Any:
    results = results.sort_values(_ROW).drop(columns=_ROW)
    columns = {
        name: cells.to_numpy() if cells.dtype.kind == "f" else cells.to_numpy(object, na_value=None)
        for name, cells in results.items()
    }
    return append_columns(wrap_frame(partition), columns)
