"""Load a whole table into memory, from a file or from a data frame."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from netpoly.learning.data.weights import Weights, extract_weights, repeat_row_indices
from netpoly.learning.diagnostics import issue_warning
from netpoly.learning.options import MAX_CARDINALITY
from netpoly.tables.batch import is_empty_row
from netpoly.tables.readers.dispatch import PARQUET_SUFFIXES, read_batches
from netpoly.tables.readers.summary_rows import drop_summary_rows
from netpoly.utils.progress import Progress
from netpoly_runtime.dataframes.adapters import Frame, wrap_frame
from netpoly_runtime.dataframes.encoding import format_row_index
from netpoly_runtime.errors import TableError, TooLarge
from netpoly_runtime.evidence.number_parsing import validate_decimal
from netpoly_runtime.utils.arguments import as_tuple

_CATEGORICAL_CELL_THRESHOLD = 10_000_000
"""In a smaller file, casting text to Categorical costs more time than its memory saving is worth."""

_NETICA_COLUMNS = ("IDnum", "NumCases")
"""Netica reserves these names for a row's identifier and its multiplicity."""

_MAX_REPEATED_CELLS = 100_000_000

_INTEGER = r"^-?(?:0|[1-9][0-9]*)$"
_UNAMBIGUOUS_DECIMAL = r"\.[0-9]{1,2}$|\.[0-9]{4}|^-?0\.|[0-9]{4}\."
"""A number in which the point cannot be a thousands separator."""


@dataclass(frozen=True)
class TableSource:
    frame: Frame
    format_row: Callable[[int], str] = format_row_index
    """Maps a row index to its location, for error messages."""
    decimal: str | None = None
    """The decimal separator of ambiguous numbers. By default each column's other values must imply it."""
    weights: Weights = None
    """Positive."""
    is_retained: np.ndarray | None = None
    """With `weights`, a mask of the original rows. `frame` lacks those of weight 0."""


@contextmanager
def open_table(
    table: Any,
    expected_columns: Collection[str],
    missing: Any,
    progress: Progress,
    sheet: str | None = None,
    decimal: str | None = None,
    states: Iterable[str] = (),
    weights: Any = None,
) -> Iterator[TableSource]:
    """Yield `table` in memory. If it is a path, a TableError raised in the block names the file.

    states: labels that are data, even if they resemble a unit or a total.
    weights: a column's name, or a number for each row.
    """
    validate_decimal(decimal)
    prefix = ""
    if weights is not None and np.ndim(weights) == 0:
        if str(weights) in expected_columns:
            raise TableError(f"The column {weights!r} has the weights, so nothing else may name it.")
        expected_columns = [*expected_columns, str(weights)]
    if isinstance(table, str | os.PathLike):
        markers, prefix = list(map(str, as_tuple(missing))), f"{table}: "
        read_file = partial(_read_file, table, expected_columns, markers, [*states], progress, sheet)
        try:
            source = read_file(cast_numbers=decimal != ",")
        except pl.exceptions.InvalidOperationError:  # A column that began with numbers has text too.
            source = read_file(cast_numbers=False)
    elif sheet is not None:
        raise TableError(f"sheet={sheet!r} needs the path of a workbook, not a {type(table).__name__}.")
    elif isinstance(table, TableSource):
        source = table
    else:
        source = TableSource(wrap_frame(table.compute() if hasattr(table, "__dask_graph__") else table))
    try:
        if not len(source.frame):
            raise TableError("The table has no rows to learn from.")
        source = replace(source, decimal=decimal or source.decimal)
        yield source if weights is None else attach_weights(source, weights)
    except TableError as error:
        error.args = (f"{prefix}{error}",)
        raise


def attach_weights(source: TableSource, weights: Any) -> TableSource:
    """Rows of weight 0 are removed, so that they add no states and move no cut points."""
    frame, values = extract_weights(source.frame, weights, source.decimal, source.format_row)
    rows = np.flatnonzero(values)
    return TableSource(
        frame if len(rows) == len(values) else frame[rows],
        lambda row: source.format_row(int(rows[row])),
        source.decimal,
        values[rows],
        values > 0,
    )


def _read_file(
    path: Any,
    expected_columns: Collection[str],
    markers: list[str],
    states: list[str],
    progress: Progress,
    sheet: str | None,
    cast_numbers: bool,
) -> TableSource:
    """Text takes 16 bytes a cell, so each batch is cast as it arrives: labels to 4 bytes, numbers to 8."""
    frames, row_number_chunks, casts = [], [], None
    notices: list[str] = []
    batches = read_batches(path, expected=expected_columns, sheet=sheet)
    if Path(path).suffix.lower() not in PARQUET_SUFFIXES:
        batches = drop_summary_rows(batches, markers + states, notices.append)
    for batch in batches:
        if casts is None:
            is_large = batch.frame.width * len(batch.frame) > batch.done * _CATEGORICAL_CELL_THRESHOLD
            casts = list(
                _choose_casts(batch.frame.head(4 * MAX_CARDINALITY), markers, is_large, cast_numbers)
            )
        has_values = ~batch.frame.select(is_empty_row()).to_series()
        frames.append(batch.frame.with_columns(casts).filter(has_values))
        row_number_chunks.append(np.array(batch.rows, np.int64)[has_values.to_numpy()])
        progress("Reading", int(100 * batch.done), 100)
    row_numbers = np.concatenate(row_number_chunks)
    for notice in notices:
        issue_warning(f"{path}: {notice}")
    frame = pl.concat(frames)
    if Path(path).suffix.lower() == ".cas" or {*_NETICA_COLUMNS} <= {*frame.columns}:
        reserved = [name for name in _NETICA_COLUMNS if name in frame and name not in expected_columns]
        if "NumCases" in reserved:
            indices = _expand_netica_cases(path, frame, row_numbers)
            frame, row_numbers = frame[indices], row_numbers[indices]
        frame = frame.drop(reserved)
    return TableSource(wrap_frame(frame), lambda row: f"Row {row_numbers[row]}")


def _expand_netica_cases(path: Any, frame: pl.DataFrame, row_numbers: np.ndarray) -> np.ndarray:
    """Return each row's index as many times as its NumCases says."""
    counts = frame["NumCases"].cast(pl.String).cast(pl.Float64, strict=False).to_numpy()
    if len(invalid := np.flatnonzero(~((counts >= 0) & (counts == counts.round())))):
        raise TableError(
            f"{path}: Row {row_numbers[invalid[0]]} has NumCases={frame['NumCases'][int(invalid[0])]}, which "
            "must be an integer of at least 0. Correct it, or list the column under ignore (--ignore)."
        )
    if counts.sum() * frame.width > _MAX_REPEATED_CELLS:
        raise TooLarge(f"{path}: NumCases expands the table to more than {_MAX_REPEATED_CELLS:,} cells.")
    return repeat_row_indices(counts)


def _choose_casts(
    sample: pl.DataFrame, markers: list[str], cast_labels: bool, cast_numbers: bool
) -> Iterator[pl.Expr]:
    """Yield casts for the text columns. A number cast is used only where the sample fixes the format."""
    for index, column in enumerate(sample):
        if column.dtype != pl.String:
            continue
        if column.n_unique() <= MAX_CARDINALITY:
            if cast_labels:
                yield pl.nth(index).cast(pl.Categorical)
        elif cast_numbers:
            texts = column.filter(~column.is_in(markers))
            unmarked = pl.when(~pl.nth(index).is_in(markers)).then(pl.nth(index))
            if texts.str.contains(_INTEGER).all():
                yield unmarked.cast(pl.Int64)
            elif (
                not texts.cast(pl.Float64, strict=False).has_nulls()
                and texts.str.contains(_UNAMBIGUOUS_DECIMAL).any()
            ):
                yield unmarked.cast(pl.Float64)
