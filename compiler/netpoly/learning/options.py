"""The options of `learn` as frozen records, one for each stage. docs/learning.md describes each option."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain
from numbers import Real
from typing import Any

from netpoly.utils.progress import Progress, ignore_progress
from netpoly_runtime.errors import NetpolyError, TableError
from netpoly_runtime.messages import choices
from netpoly_runtime.utils.arguments import as_tuple, require_integer

MAX_CPT_SIZE = 1 << 20
"""Structure search considers no family whose CPT has more entries."""

MAX_CARDINALITY = 1000

DEFAULT_MAX_PARENTS = 3

MAX_COLUMNS = 5000
"""Structure search stores a score gain for every pair of columns."""

Arc = tuple[str, str]


@dataclass(frozen=True)
class ColumnOptions:
    """How columns become variables."""

    target: str | None = None
    cuts: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    bins: int = 3
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    missing: tuple[Any, ...] = ()
    sheet: str | None = None
    decimal: str | None = None
    weights: Any = None

    def __post_init__(self) -> None:
        require_integer("bins", self.bins, 2)
        if self.bins > MAX_CARDINALITY:
            raise NetpolyError(f"bins must be at most {MAX_CARDINALITY}, not {self.bins}.")
        for name in self.categorical:
            if name in self.cuts or name in self.numeric:
                raise NetpolyError(f"{name!r} is listed under categorical, and also under cuts or numeric.")


@dataclass(frozen=True)
class SearchOptions:
    """How the graph is chosen."""

    algorithm: str | None = None
    order: tuple[str, ...] | None = None
    max_parents: int | None = None
    initial: Mapping[str, Sequence[str]] | None = None
    """The parents of each variable in the graph from which hill climbing starts."""
    score: str | None = None
    sample_size: float = 1.0
    required: tuple[Arc, ...] = ()
    forbidden: tuple[Arc, ...] = ()
    tiers: tuple[tuple[str, ...], ...] = ()
    tabu: int = 10
    restarts: int = 10
    significance_level: float = 0.01
    max_separator_size: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("tabu", "restarts", "max_separator_size", "seed"):
            require_integer(name, getattr(self, name))
        if self.max_parents is not None:
            require_integer("max_parents", self.max_parents)
        if not isinstance(self.significance_level, Real) or not 0 < self.significance_level < 1:
            raise NetpolyError(
                f"significance_level must be a number between 0 and 1, not {self.significance_level!r}."
            )
        validate_sample_size(self.sample_size, self.score)
        _require_unique("order", self.order or ())
        _require_unique("tiers", chain(*self.tiers))

    @property
    def parent_limit(self) -> int:
        if self.max_parents is not None:
            return self.max_parents
        return max([DEFAULT_MAX_PARENTS, *map(len, (self.initial or {}).values())])


@dataclass(frozen=True)
class EstimationOptions:
    """How the CPTs are estimated."""

    pseudocount: Any = None
    iterations: int | None = None

    def __post_init__(self) -> None:
        if self.iterations is not None:
            require_integer("iterations", self.iterations, 1)


@dataclass(frozen=True)
class LearningOptions:
    columns: ColumnOptions
    search: SearchOptions
    estimation: EstimationOptions
    progress: Progress
    given_names: tuple[str, ...] = ()
    """The variables of a given structure."""

    @property
    def required_columns(self) -> tuple[str, ...]:
        """The columns that must become variables, even if they resemble identifiers."""
        columns = self.columns
        typed_columns = (*columns.cuts, *columns.categorical, *columns.numeric)
        graph_columns = (*chain(*self.search.required), *(self.search.initial or ()), *self.given_names)
        return (*as_tuple(columns.target), *typed_columns, *graph_columns)

    @property
    def named_columns(self) -> tuple[str, ...]:
        """The columns that any option names."""
        search = self.search
        constrained_columns = chain(search.order or (), *search.tiers, *search.forbidden)
        return (*self.required_columns, *self.columns.ignore, *constrained_columns)

    def validate_columns(self, header: Sequence[str]) -> None:
        for name in self.named_columns:
            if name not in header:
                raise TableError(f"The table has no column {name!r}. {choices(name, header)}")
        for name in self.required_columns:
            if name in self.columns.ignore:
                raise NetpolyError(f"The column {name!r} is ignored, but another option needs it.")


def parse_options(progress: Progress = ignore_progress, **keywords: Any) -> LearningOptions:
    """Normalise and validate the keyword arguments of `learn`, and distribute them over the records."""
    records = ColumnOptions, SearchOptions, EstimationOptions
    field_names = [[entry.name for entry in fields(record)] for record in records]
    validate_option_names(keywords, [*chain(*field_names), "progress"])
    values = {name: _PARSERS[name](value) if name in _PARSERS else value for name, value in keywords.items()}
    columns, search, estimation = ({n: values[n] for n in names if n in values} for names in field_names)
    return LearningOptions(
        ColumnOptions(**columns), SearchOptions(**search), EstimationOptions(**estimation), progress
    )


def validate_option_names(names: Iterable[str], valid_names: Collection[str]) -> None:
    for name in names:
        if name not in valid_names:
            raise NetpolyError(f"There is no option {name!r}. The options are: {', '.join(valid_names)}.")


def validate_sample_size(sample_size: Any, score: str | None) -> None:
    if not isinstance(sample_size, Real) or not 0 < float(sample_size) < math.inf:
        raise NetpolyError(f"sample_size must be a number above 0, not {sample_size!r}.")
    if sample_size != 1 and score != "bdeu":
        raise NetpolyError('sample_size is the equivalent sample size of BDeu, so it needs score="bdeu".')


def _require_unique(option: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise NetpolyError(f"The option {option} names {name!r} more than once.")


def _parse_names(value: Any) -> tuple[str, ...]:
    """Return one column name or several as strings: pandas allows integer names."""
    return tuple(map(str, as_tuple(value)))


def parse_arcs(value: Any) -> tuple[Arc, ...]:
    arcs = tuple(map(_parse_names, as_tuple(value)))
    if any(len(arc) != 2 for arc in arcs):
        raise NetpolyError(f"Arcs are a list of (parent, child) pairs, not {value!r}.")
    return tuple((parent, child) for parent, child in arcs)


def _parse_cuts(value: Any) -> dict[str, tuple[float, ...]]:
    if not isinstance(value, Mapping | None):
        raise NetpolyError(f"cuts must be a dict such as {{'grade': [10]}}, not {value!r}.")
    cuts = {str(name): as_tuple(cut_points) for name, cut_points in (value or {}).items()}
    for name, cut_points in cuts.items():
        if not cut_points or not all(isinstance(cut, Real) and math.isfinite(cut) for cut in cut_points):
            raise NetpolyError(f"The cuts of {name!r} must be one or more finite numbers, not {cut_points}.")
    return {name: tuple(sorted(set(map(float, cut_points)))) for name, cut_points in cuts.items()}


_PARSERS: dict[str, Any] = {
    "target": lambda value: None if value is None else str(value),
    "cuts": _parse_cuts,
    "categorical": _parse_names,
    "numeric": _parse_names,
    "ignore": _parse_names,
    "missing": as_tuple,
    "order": lambda value: None if value is None else _parse_names(value),
    "required": parse_arcs,
    "forbidden": parse_arcs,
    "tiers": lambda value: tuple(map(_parse_names, as_tuple(value))),
}
