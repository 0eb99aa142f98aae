"""A table as variables and state codes. Values are encoded by the same rules as in `score`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from netpoly.learning.data.discretization import build_interval_variable, discretise_numbers
from netpoly.learning.data.identifiers import find_index_columns
from netpoly.learning.data.loading import TableSource
from netpoly.learning.data.type_inference import UnusableColumn, infer_column_type
from netpoly.learning.data.weights import Weights, select_weights
from netpoly.learning.diagnostics import ColumnWarning, issue_warning
from netpoly.learning.options import MAX_COLUMNS, LearningOptions
from netpoly.network.definition import Network, Variable, build_schema
from netpoly_runtime.dataframes.adapters import get_column
from netpoly_runtime.dataframes.column_matching import EvidenceColumns, match_columns
from netpoly_runtime.dataframes.column_reader import MissingValues
from netpoly_runtime.dataframes.encoding import TableEncoder, raise_for_invalid_cells
from netpoly_runtime.errors import NetpolyError, TableError, TooLarge
from netpoly_runtime.evidence.state_matching import UnknownStateError
from netpoly_runtime.messages import choices, join_truncated
from netpoly_runtime.schema import Schema
from netpoly_runtime.utils.arguments import as_tuple

OnUnknown = Literal["error", "missing"]
"""What to do with a value that matches no state: raise an error, or treat the value as missing."""


@dataclass(frozen=True)
class Dataset:
    variables: tuple[Variable, ...]
    """Without parents or CPTs."""
    codes: np.ndarray
    """Variables × rows, -1 where missing."""
    weights: Weights = None
    numeric_columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    """On request, the values of the features whose cut points were learnt."""

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @property
    def cardinalities(self) -> list[int]:
        return [len(variable.states) for variable in self.variables]

    def select_rows(self, rows: np.ndarray) -> "Dataset":
        """rows: indices."""
        return Dataset(self.variables, self.codes.take(rows, axis=1), select_weights(self.weights, rows))


def build_dataset(
    source: TableSource, options: LearningOptions, target: Variable | None = None, keep_numbers: bool = False
) -> Dataset:
    """Infer a variable for each usable column, and encode the rows.

    target: the target's variable, if its states are known. keep_numbers: fill `numeric_columns`.
    """
    column_options = options.columns
    keys = {str(key): key for key in source.frame.columns}
    options.validate_columns(tuple(keys))
    if len(keys) > MAX_COLUMNS:
        raise TooLarge(f"The table has {len(keys):,} columns, and learning accepts at most {MAX_COLUMNS:,}.")
    numeric_columns = {}
    index_columns = find_index_columns(tuple(keys)).difference(options.required_columns)

    def infer_variable(name: str, target_codes: np.ndarray | None) -> Variable:
        if name in index_columns:
            raise UnusableColumn("is an unnamed index")
        if name in column_options.cuts:
            return build_interval_variable(name, column_options.cuts[name])
        try:
            states_or_numbers = infer_column_type(
                name, get_column(source.frame, keys[name]), source.decimal, options, source.weights
            )
        except UnusableColumn as cause:
            if name in options.required_columns:
                raise TableError(f"The column {name!r} {cause}.") from None
            raise
        if isinstance(states_or_numbers, list):
            return Variable(name, states_or_numbers)
        if keep_numbers and name != column_options.target:
            numeric_columns[name] = states_or_numbers
        return discretise_numbers(name, states_or_numbers, column_options.bins, target_codes, source.weights)

    target_codes = None
    if column_options.target is not None:
        target = target or infer_variable(column_options.target, None)
        target_codes = encode_variables([target], source, column_options.missing)[0][0]
    variables, exclusions = {}, []
    for name in (name for name in keys if name not in column_options.ignore):
        try:
            variables[name] = target if target and name == target.name else infer_variable(name, target_codes)
        except UnusableColumn as cause:
            exclusions.append(f"{name!r} {cause}")
    if not variables:
        raise TableError(
            f"No column is left to learn from: {join_truncated(exclusions) or 'all are ignored'}."
        )
    if exclusions:
        issue_warning(
            f"Columns left out: {join_truncated(exclusions, 20)}. "
            "To use one, list it under categorical (--categorical) or numeric (--numeric).",
            ColumnWarning,
        )
    sorted_variables = _sort_variables(variables, options.search.order)
    codes, _ = encode_variables(sorted_variables, source, column_options.missing)
    return Dataset(sorted_variables, codes, source.weights, numeric_columns)


def encode_variables(
    variables: Sequence[Variable], source: TableSource, missing: Any = None, on_unknown: OnUnknown = "error"
) -> tuple[np.ndarray, int]:
    """Return the codes (variables × rows) of the columns named like `variables`, and the unknown count."""
    cuts = {variable.name: variable.cuts for variable in variables if variable.cuts}
    schema = Schema("bayesian", {variable.name: variable.states for variable in variables}, cuts=cuts)
    keys = {str(key): key for key in source.frame.columns if str(key) in schema.states}
    return _encode_columns(schema, source, keys, missing, on_unknown)


def encode_for_network(
    network: Network,
    source: TableSource,
    columns: Mapping[Any, str] | None,
    ignore: Any,
    missing: Any,
    on_unknown: OnUnknown,
) -> tuple[np.ndarray, int]:
    """Like `encode_variables`, but match the columns to the variables as `score` does."""
    schema = build_schema(network)
    matched = match_columns(schema, source.frame.columns, columns, ignore)
    for variable, weight_columns in matched.soft.items():
        raise TableError(
            f"The columns {list(weight_columns.values())} contain weights, which only `score` reads. "
            f"Ignore them, or replace them by one column of states, {variable!r}."
        )
    accounted_keys = {*matched.hard.values(), *as_tuple(ignore)}
    report_unused_columns([key for key in source.frame.columns if key not in accounted_keys])
    return _encode_columns(schema, source, matched.hard, missing, on_unknown)


def report_unused_columns(keys: Sequence[Any]) -> None:
    if keys:
        issue_warning(
            f"Columns not used, because the network has no such variables: "
            f"{join_truncated(list(map(repr, keys)), 20)}. List them under ignore (--ignore) to confirm it.",
            ColumnWarning,
        )


def _encode_columns(
    schema: Schema,
    source: TableSource,
    keys: Mapping[str, Any],
    missing: Any,
    on_unknown: OnUnknown,
) -> tuple[np.ndarray, int]:
    if on_unknown not in get_args(OnUnknown):
        raise NetpolyError(f"on_unknown cannot be {on_unknown!r}. {choices(on_unknown, get_args(OnUnknown))}")
    separators = {(key, source.decimal) for key in keys.values()} if source.decimal else None
    encoder = TableEncoder(
        schema,
        EvidenceColumns(dict(keys), {}),
        MissingValues(as_tuple(missing)),
        separators.copy if separators else None,
    )
    codes, invalid_cells = encoder.encode_states(source.frame, None)
    tolerated_type = UnknownStateError if on_unknown == "missing" else None
    errors = [cells for cells in invalid_cells if cells.error_type is not tolerated_type]
    raise_for_invalid_cells(errors, source.format_row)
    return codes.T, sum(len(cells.rows) for cells in invalid_cells)


def _sort_variables(variables: dict[str, Variable], order: Sequence[str] | None) -> tuple[Variable, ...]:
    if order is None:
        return tuple(variables.values())
    if absent_names := [repr(name) for name in variables if name not in order]:
        raise TableError(
            f"The order lacks {join_truncated(absent_names)}. Put every column in it, or ignore the others."
        )
    return tuple(variables[name] for name in order if name in variables)
