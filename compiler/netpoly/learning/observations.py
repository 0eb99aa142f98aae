"""A table encoded for a given structure: the common first step of fitting, scoring and validating it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from netpoly.learning.data.dataset import OnUnknown, build_dataset, encode_for_network
from netpoly.learning.data.loading import TableSource, open_table
from netpoly.learning.given_structure import GivenStructure, build_uniform_network
from netpoly.learning.options import parse_options
from netpoly.network.definition import Network
from netpoly.utils.progress import Progress
from netpoly_runtime.dataframes.adapters import require_unique_columns
from netpoly_runtime.errors import ModelError, NetpolyError, TableError
from netpoly_runtime.messages import choices
from netpoly_runtime.utils.arguments import as_tuple


class TableOptions(NamedTuple):
    """How a table is read. `fit` describes the fields."""

    weights: Any = None
    columns: Mapping[Any, str] | None = None
    ignore: Any = None
    missing: Any = None
    on_unknown: OnUnknown = "error"
    sheet: str | None = None
    decimal: str | None = None


TABLE_OPTIONS = TableOptions._fields

TYPE_OPTIONS = ("target", "cuts", "bins", "categorical", "numeric")
"""The options of `learn` that determine states, for a structure that has none."""


def split_table_options(options: Mapping[str, Any]) -> tuple[TableOptions, dict[str, Any]]:
    """Return the `TableOptions` among `options`, and the `TYPE_OPTIONS`."""
    table_options = TableOptions(**{name: options[name] for name in TABLE_OPTIONS if name in options})
    return table_options, {name: options[name] for name in TYPE_OPTIONS if name in options}


class Observations(NamedTuple):
    network: Network
    codes: np.ndarray
    """Variables × rows, -1 where missing."""
    source: TableSource
    unknown_count: int


@contextmanager
def open_observations(
    structure: GivenStructure,
    table: Any,
    options: TableOptions,
    type_options: Mapping[str, Any],
    progress: Progress,
) -> Iterator[Observations]:
    """Yield the network and its codes. If `table` is a path, a TableError in the block names the file."""
    if structure.network is not None and type_options:
        raise NetpolyError(
            f"There is no option {next(iter(type_options))!r} for a network that has states. "
            "It applies where only arcs are given."
        )
    if not structure.parents:
        raise ModelError("The list of arcs is empty. For variables without arcs, pass a networkx DiGraph.")
    expected_columns = [*structure.parents, *(options.columns or ()), *map(str, as_tuple(options.ignore))]
    with open_table(
        table,
        expected_columns,
        options.missing,
        progress,
        options.sheet,
        options.decimal,
        structure.states,
        options.weights,
    ) as source:
        network = structure.network
        if network is None:
            network = _infer_network(structure, source, options, type_options)
        codes, unknown_count = encode_for_network(
            network, source, options.columns, options.ignore, options.missing, options.on_unknown
        )
        yield Observations(network, codes, source, unknown_count)


def _infer_network(
    structure: GivenStructure, source: TableSource, options: TableOptions, type_options: Mapping[str, Any]
) -> Network:
    """Return a network of uniform CPTs, whose states are inferred from the columns as in `learn`."""
    renamed, ignored = dict(options.columns or {}), as_tuple(options.ignore)
    name_by_key = {key: renamed.get(key, str(key)) for key in source.frame.columns if key not in ignored}
    for name in structure.parents:
        if name not in name_by_key.values():
            raise TableError(
                f"The table has no column {name!r}. {choices(name, [*name_by_key.values()])} "
                "A hidden variable needs states, so declare it in a Builder."
            )
    name_by_key = {key: name for key, name in name_by_key.items() if name in structure.parents}
    require_unique_columns(name_by_key.values())
    unused_keys = [key for key in source.frame.columns if key not in name_by_key]
    frame = source.frame.drop(unused_keys).rename({k: name for k, name in name_by_key.items() if k != name})
    parsed = parse_options(missing=options.missing, **type_options)
    dataset = build_dataset(replace(source, frame=frame), replace(parsed, given_names=(*structure.parents,)))
    return build_uniform_network(dataset.variables, structure.parents)
