"""A sweep from a table file: each row is a variant, and each column such as `P(B=b1 | A=a0)` one entry."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from netpoly.tables.readers.dispatch import locate_errors, read_table
from netpoly_runtime.dataframes.adapters import Frame, append_columns, get_column, wrap_frame
from netpoly_runtime.dataframes.column_reader import ColumnReader, MissingValues
from netpoly_runtime.dataframes.encoding import format_row_index, raise_for_invalid_cells
from netpoly_runtime.errors import ModelError, TableError
from netpoly_runtime.evidence.indicators import Evidence
from netpoly_runtime.ir.parameters import ParameterBlock, ParameterLayout, format_entry
from netpoly_runtime.messages import choices
from netpoly_runtime.model import Model, get_context
from netpoly_runtime.queries.specs import require_supported
from netpoly_runtime.schema import Schema

_ENTRY_COLUMN = re.compile(r"\s*(P|link|leak)\s*\(.*\)\s*", re.DOTALL | re.IGNORECASE)
_SPACED_DELIMITER = re.compile(r"\s*([()=|,])\s*")


def sweep_file(
    model: Model, path: Path, evidence: Evidence, targets: Sequence[str] | None, sheet: str | None
) -> pl.DataFrame:
    """Return the table in `path` with each variant's posteriors and log evidence added."""
    context = get_context(model)
    schema, names = context.schema, context.validate_targets(targets or model.targets)
    require_supported("tables", schema)
    frame = wrap_frame(read_table(path, sheet=sheet))
    with locate_errors(path):
        tables = _read_variants(frame, context.require_programs("tables").layout, schema)
    try:
        values, log_evidence = model.sweep_tables(tables, evidence)
    except ModelError as error:
        raise type(error)(f"{path}: {error}") from None
    labels = [f"{name}={state}" for name in names for state in schema.states[name]]
    results = dict(zip(labels, values.T[schema.get_value_indices(names)], strict=True))
    results["log_evidence"] = log_evidence
    if repeated := [name for name in frame.columns if name in results]:
        raise TableError(f"{path}: The sweep would overwrite the column {repeated[0]!r}. Rename it.")
    return append_columns(frame, results)


def _read_variants(frame: Frame, layout: ParameterLayout, schema: Schema) -> dict[str, Any]:
    """Return the argument of `sweep_tables`."""
    given: dict[ParameterBlock, np.ndarray] = {}
    for column, (block, index) in _match_entries(frame.columns, layout, schema).items():
        reader = ColumnReader(column, block.variable, (), (), None, MissingValues(()))
        numbers, invalid = reader.read_weights(get_column(frame, column))
        raise_for_invalid_cells(invalid, format_row_index)
        if block not in given:
            given[block] = np.full((len(frame), block.rows.size), np.nan)
        given[block][:, index] = numbers
    tables: dict[str, Any] = {}
    for block, entries in given.items():
        rows = _complete_rows(block.rows, entries.reshape(-1, *block.rows.shape), schema.possibilistic)
        if block.part == "table":
            tables[block.variable] = rows
        elif block.part == "leak":
            tables.setdefault(block.variable, {})["leak"] = rows
        else:
            tables.setdefault(block.variable, {}).setdefault("links", {})[block.parents[0]] = rows
    return tables


def _match_entries(
    header: Sequence[str], layout: ParameterLayout, schema: Schema
) -> Mapping[str, tuple[ParameterBlock, int]]:
    """Return the block and flat index of each column that is named like an entry."""
    columns = [column for column in header if _ENTRY_COLUMN.fullmatch(column)]
    if not columns:
        raise TableError("No column names an entry, as P(A=a0), P(B=b1 | A=a0) or leak(C=yes) do.")
    entries: dict[str, list[tuple[ParameterBlock, int]]] = {}
    for block in layout.blocks:
        if any(block.variable.strip() in column for column in columns):
            assignments = product(*(schema.states[parent] for parent in block.parents), block.states)
            for index, (*parent_states, state) in enumerate(assignments):
                given = dict(zip(block.parents, parent_states, strict=True))
                label = format_entry(block.part, block.variable, state, given)
                entries.setdefault(_remove_spaces(label), []).append((block, index))
    matches: dict[tuple[ParameterBlock, int], str] = {}
    for column in columns:
        if len(candidates := entries.get(_remove_spaces(column), [])) != 1:
            raise TableError(f"The column {column!r} must name one entry. {choices(column, list(entries))}")
        if (other := matches.setdefault(candidates[0], column)) != column:
            raise TableError(f"The columns {other!r} and {column!r} name the same entry.")
    return {column: entry for entry, column in matches.items()}


def _remove_spaces(label: str) -> str:
    return _SPACED_DELIMITER.sub(r"\1", label).strip()


def _complete_rows(original: np.ndarray, given: np.ndarray, is_possibilistic: bool) -> np.ndarray:
    """Fill the NaN of `given` (variant_count, row_count, state_count) from the `original` rows.

    Probabilities keep their proportions, or share equally if they are all 0, so that each row sums to 1.
    """
    is_open = np.isnan(given)
    if is_possibilistic:
        return np.where(is_open, original, given)
    weights = original * is_open
    weights = np.where(weights.any(axis=2, keepdims=True), weights, is_open)
    remainder = np.maximum(1 - np.nansum(given, axis=2, keepdims=True), 0)
    with np.errstate(invalid="ignore"):
        return np.where(is_open, weights / weights.sum(axis=2, keepdims=True) * remainder, given)
