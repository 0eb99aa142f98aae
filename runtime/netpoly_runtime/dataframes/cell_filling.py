"""Write states into the cells of a pandas, Polars or PyArrow column, and keep its type."""

import sys
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from netpoly_runtime.dataframes.adapters import Frame, factorize_column, get_column
from netpoly_runtime.dataframes.fill_values import list_floats, list_integers, select_values
from netpoly_runtime.errors import TableError
from netpoly_runtime.evidence.indicators import is_unobserved
from netpoly_runtime.schema import Schema


class TextFormat(NamedTuple):
    """How a text column spells its cells. It is decided from the whole column, so that batches agree."""

    has_measurements: bool = False
    decimal: str = "."


def fill_cells(
    frame: Frame, column_name: Any, schema: Schema, variable: str, states: np.ndarray, text_format: TextFormat
) -> Any:
    """Return the native column with `states` in the rows where that is not -1.

    A type that can hold no state is that of an entirely empty column, which becomes text.
    """
    column, is_filled = get_column(frame, column_name), states >= 0
    if not is_filled.any() and len(column) > column.null_count():
        return column.to_native()
    values = _list_state_values(column, schema, variable, is_filled, text_format)
    if all(value is None for value in values):
        column, values = _create_empty_text(column), list(schema.states[variable])
    used, indices = np.unique(states[is_filled], return_inverse=True)
    for state in used.tolist():
        if values[state] is None:
            raise TableError(
                f"The column {column_name!r} has the type {column.dtype}, which cannot hold the state "
                f"{schema.states[variable][state]!r} of {variable!r}. Convert the column to text."
            )
    if not len(used):
        return column.to_native()
    library = column.implementation
    fill = _fill_polars if library.is_polars() else _fill_arrow if library.is_pyarrow() else _fill_pandas
    return fill(column.to_native(), is_filled, [values[state] for state in used.tolist()], indices)


def replace_columns(frame: Frame, columns: Mapping[Any, Any]) -> Any:
    """Return a native table like `frame`, with the native `columns` in place of those of the same names."""
    native = frame.to_native()
    if frame.implementation.is_polars():
        cells = (columns.get(column.name, column).alias(column.name) for column in native.get_columns())
        return type(native)({column.name: column for column in cells})
    if frame.implementation.is_pyarrow():
        for index, field in enumerate(native.schema):
            if (column := columns.get(field.name)) is not None:
                native = native.set_column(index, field.with_type(column.type), column)
        return native
    native = native.copy()
    for name, column in columns.items():
        native[name] = column  # Its index is the frame's own, so nothing is aligned.
    return native


def _list_state_values(
    column: nw.Series[Any], schema: Schema, name: str, is_filled: np.ndarray, text_format: TextFormat
) -> list[Any]:
    """Return the cell value for each state; None if the type of `column` has none."""
    dtype, labels = column.dtype, schema.states[name]
    if dtype == nw.Boolean:
        return select_values(schema, name, (False, True))
    if dtype.is_integer():
        limits = np.iinfo(getattr(np, str(dtype).lower(), np.int64))
        integers = (value for value in list_integers(schema, name) if limits.min <= value <= limits.max)
        return select_values(schema, name, integers)
    if dtype.is_numeric():
        return select_values(schema, name, list_floats(schema, name))
    if column.implementation.is_polars() and isinstance(dtype, nw.Enum):
        return select_values(schema, name, dtype.categories)
    if dtype not in (nw.String, nw.Categorical, nw.Enum, nw.Object):
        return [None] * len(labels)
    values, indices = factorize_column(column)
    kept = (values[index] for index in np.unique(indices[~is_filled & (indices >= 0)]))
    cells = [cell for cell in kept if not is_unobserved(cell, labels)]
    categories = _list_categories(column)
    candidates = categories + _list_similar_values(categories or cells, schema, name, text_format)
    return select_values(schema, name, candidates, text_format.decimal)


def _list_categories(column: nw.Series[Any]) -> list[Any]:
    """Return the values that a pandas or PyArrow column declares, whether cells use them or not."""
    native, library = column.to_native(), column.implementation
    if library.is_pyarrow() and column.dtype == nw.Categorical:
        return native.combine_chunks().dictionary.to_pylist()
    return list(getattr(native.dtype, "categories", ())) if library.is_pandas_like() else []


def _list_similar_values(cells: list[Any], schema: Schema, name: str, text_format: TextFormat) -> list[Any]:
    """Return values of the type that `cells` have, for a column whose own type does not tell."""
    labels = schema.states[name]
    if cells and all(isinstance(cell, bool | np.bool_) for cell in cells):
        return [False, True]
    if cells and all(isinstance(cell, Real) for cell in cells):
        are_integers = all(isinstance(cell, int | np.integer) for cell in cells)
        return [*(list_integers(schema, name) if are_integers else ()), *list_floats(schema, name)]
    if text_format.has_measurements:
        texts = (f"{number:.12g}".replace(".", text_format.decimal) for number in list_floats(schema, name))
        return [*texts, *labels]
    return list(labels)


def _create_empty_text(column: nw.Series[Any]) -> nw.Series[Any]:
    native = column.to_native()
    if column.implementation.is_pandas_like():
        empty = type(native)(None, native.index, "string", native.name)
        return nw.from_native(empty, series_only=True)
    return nw.new_series("", [None] * len(column), nw.String(), backend=column.implementation)


def _fill_pandas(cells: Any, is_filled: np.ndarray, values: list[Any], indices: np.ndarray) -> Any:
    pandas = sys.modules["pandas"]
    if isinstance(cells.dtype, pandas.CategoricalDtype):
        cells = cells.cat.add_categories([value for value in values if value not in cells.cat.categories])
    array = cells.array.copy()
    array[is_filled] = pandas.array(values, cells.dtype).take(indices)
    return pandas.Series(array, cells.index, cells.dtype, cells.name)


def _fill_polars(cells: Any, is_filled: np.ndarray, values: list[Any], indices: np.ndarray) -> Any:
    series = type(cells)
    fills = series(values).cast(cells.dtype).gather(_expand_indices(is_filled, indices))
    return fills.zip_with(series(is_filled), cells)


def _fill_arrow(cells: Any, is_filled: np.ndarray, values: list[Any], indices: np.ndarray) -> Any:
    import pyarrow as pa
    from pyarrow import compute

    indices = _expand_indices(is_filled, indices)
    if not pa.types.is_dictionary(cells.type):
        return compute.if_else(is_filled, pa.array(values).cast(cells.type).take(indices), cells)
    encoded = cells.combine_chunks()
    dictionary = list(dict.fromkeys([*encoded.dictionary.to_pylist(), *values]))
    old_codes = compute.index_in(encoded.dictionary_decode(), pa.array(dictionary, cells.type.value_type))
    codes = compute.if_else(
        is_filled, np.array([*map(dictionary.index, values)], np.int32)[indices], old_codes
    )
    return pa.DictionaryArray.from_arrays(
        codes.cast(cells.type.index_type),
        pa.array(dictionary, cells.type.value_type),
        ordered=cells.type.ordered,
    )


def _expand_indices(is_filled: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return an index for every row; 0 in those that are not filled."""
    expanded = np.zeros(len(is_filled), np.int64)
    expanded[is_filled] = indices
    return expanded
