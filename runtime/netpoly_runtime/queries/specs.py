"""For each query: the kinds of network on which it is defined, and the programs that it needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from netpoly_runtime.errors import ModelError, NetpolyError
from netpoly_runtime.ir.program import MAX_ENUMERATED_STATES, ProgramKey, ProgramKind
from netpoly_runtime.messages import choices
from netpoly_runtime.schema import Schema


@dataclass(frozen=True)
class QuerySpec:
    list_programs: Callable[[Schema], list[ProgramKey]]
    """The programs that `compile --with` embeds."""
    kinds: tuple[str, ...] | None = None
    """The network kinds that support the query; None for all."""
    requirement: str = ""
    alternative: str = ""


def _list_posteriors(schema: Schema) -> list[ProgramKey]:
    is_sufficient = not schema.observed and set(schema.targets) == set(schema.inputs)
    return [] if is_sufficient else [ProgramKey(ProgramKind.POSTERIORS)]


def _list_map_programs(schema: Schema) -> list[ProgramKey]:
    targets = tuple(sorted(schema.targets, key=schema.variable_index.__getitem__))
    kind = (
        ProgramKind.MAP if schema.count_joint_states(targets) > MAX_ENUMERATED_STATES else ProgramKind.JOINT
    )
    return _list_posteriors(schema) + [ProgramKey(kind, targets)] * schema.targets_named


_PROBABILISTIC = "bayesian", "markov"

QUERY_SPECS = {
    "explain": QuerySpec(lambda schema: _list_posteriors(schema) if schema.observed else []),
    "impute": QuerySpec(lambda schema: [*_list_posteriors(schema), ProgramKey(ProgramKind.MPE)]),
    "information": QuerySpec(
        _list_posteriors, _PROBABILISTIC, "probabilities", "`explain` tells which findings matter."
    ),
    "joint": QuerySpec(_list_posteriors),
    "map": QuerySpec(_list_map_programs),
    "mpe": QuerySpec(lambda _: [ProgramKey(ProgramKind.MPE)]),
    "retract": QuerySpec(lambda schema: [*_list_posteriors(schema), ProgramKey(ProgramKind.DERIVATIVES)]),
    "sample": QuerySpec(
        lambda _: [ProgramKey(ProgramKind.SAMPLE)],
        _PROBABILISTIC,
        "probabilities",
        "`mpe` gives a most possible case.",
    ),
    "sensitivity": QuerySpec(
        lambda _: [ProgramKey(ProgramKind.GRADIENT)],
        ("bayesian",),
        "probabilities in rows that sum to 1",
        "`explain` tells which findings matter.",
    ),
    "tables": QuerySpec(
        lambda schema: [ProgramKey(ProgramKind.TABLES, parameters=schema.variables)],
        ("bayesian", "possibilistic-product", "possibilistic-min"),
        "a table for each variable",
        "`replace_tables` and `sweep_tables` change its potentials where the compiler is installed.",
    ),
    "top": QuerySpec(lambda _: [ProgramKey(ProgramKind.MPE)]),
}


def require_supported(query: str, schema: Schema) -> None:
    if query not in QUERY_SPECS:
        raise NetpolyError(f"There is no query {query!r}. {choices(query, tuple(QUERY_SPECS))}")
    spec = QUERY_SPECS[query]
    if spec.kinds and schema.kind not in spec.kinds:
        raise ModelError(
            f"`{query}` needs {spec.requirement}, and this network is {schema.kind}. {spec.alternative}"
        )


def list_required_programs(schema: Schema, queries: Sequence[str]) -> list[ProgramKey]:
    """Return the programs that a module needs for `queries`, in addition to its own."""
    for query in queries:
        require_supported(query, schema)
    keys = [key for query in queries for key in QUERY_SPECS[query].list_programs(schema)]
    if "tables" in queries:  # The other queries then work after `replace_tables` too.
        keys += [
            key._replace(parameters=schema.variables) for key in keys if key.kind is not ProgramKind.GRADIENT
        ]
    return list(dict.fromkeys(keys))
