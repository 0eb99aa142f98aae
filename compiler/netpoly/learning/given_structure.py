"""The network whose graph is given: a model, a `Builder`, a list of arcs, or a networkx or pgmpy DAG."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import Any

import networkx as nx
import numpy as np

from netpoly.driver.model_files import read
from netpoly.learning.options import MAX_CPT_SIZE, parse_arcs
from netpoly.network.builder import Builder
from netpoly.network.definition import Network, Variable, require_arcs
from netpoly_runtime.errors import ModelError, TooLarge
from netpoly_runtime.model import Model, get_context

Parents = Mapping[str, Sequence[str]]
"""A DAG by names: every variable's parents."""


@dataclass(frozen=True)
class GivenStructure:
    parents: Parents
    network: Network | None
    """None if only arcs are given, so that a table must supply the states."""
    unspecified_names: frozenset[str] = frozenset()
    """The variables that came without a CPT or a gate. In `network` their CPTs are uniform."""

    @property
    def states(self) -> list[str]:
        network = self.network
        return [] if network is None else [s for name in network.variables for s in network.states(name)]


def read_structure(source: Any) -> GivenStructure:
    """source: anything that `read` accepts, a Model, a Builder, a DAG or a list of arcs."""
    unspecified_names: frozenset[str] = frozenset()
    if isinstance(source, Builder):
        network, unspecified_names = _complete_builder(source)
    elif isinstance(source, Model):
        from netpoly.network.document import from_stored_document

        network = from_stored_document(get_context(source).require_programs("learning").document)
    elif isinstance(source, nx.DiGraph) and not getattr(source, "cpds", None):
        return _read_arcs(source.edges(), source.nodes)
    elif isinstance(source, list | tuple | set | frozenset | Iterator | nx.reportviews.OutEdgeView):
        return _read_arcs(sorted(source, key=str) if isinstance(source, set | frozenset) else source)
    else:
        network = read(source)
    if not isinstance(network, Network):
        raise ModelError(f"Learning needs a static network here, not a {type(network).__name__}.")
    require_arcs(network, "Learning")
    return GivenStructure(
        {name: network.parents(name) for name in network.variables}, network, unspecified_names
    )


def require_bayesian(structure: GivenStructure) -> GivenStructure:
    if structure.network is not None and structure.network.kind != "bayesian":
        raise ModelError(
            "Counts give probabilities, so only a Bayesian network can be fitted or scored, "
            f"not a {structure.network.kind} one."
        )
    return structure


def build_uniform_network(variables: Iterable[Variable], parents: Parents) -> Network:
    """Return the network of `variables` with these parents and uniform CPTs, in the order of `parents`."""
    by_name = {variable.name: variable for variable in variables}
    return Network(
        replace(by_name[name], parents=own_parents, table=_build_uniform_cpt(by_name, name, own_parents))
        for name, own_parents in parents.items()
    )


def _complete_builder(builder: Builder) -> tuple[Any, frozenset[str]]:
    """Return the builder's network with uniform CPTs where it has none, and the names of those variables."""
    variables = {variable.name: variable for variable in builder.list_variables()}
    unspecified = [each for each in variables.values() if each.table is None and each.gate is None]
    if builder.kind == "bayesian":
        builder = deepcopy(builder)
        for variable in unspecified:
            builder.replace(
                variable.name, table=_build_uniform_cpt(variables, variable.name, variable.parents)
            )
    return builder.build(), frozenset(variable.name for variable in unspecified)


def _build_uniform_cpt(variables: Mapping[str, Variable], name: str, parents: Sequence[str]) -> np.ndarray:
    row_count, state_count = (
        prod(len(variables[parent].states) for parent in parents),
        len(variables[name].states),
    )
    if row_count * state_count > MAX_CPT_SIZE:
        raise TooLarge(
            f"With its {len(parents)} parents, the CPT of {name!r} would have {row_count * state_count:,} "
            f"entries. The limit for a learnt CPT is {MAX_CPT_SIZE:,}."
        )
    return np.full((row_count, state_count), 1 / state_count)


def _read_arcs(arcs: Iterable[Any], names: Iterable[Any] = ()) -> GivenStructure:
    parents: dict[str, list[str]] = {str(name): [] for name in names}
    for parent, child in dict.fromkeys(parse_arcs(list(arcs))):
        parents.setdefault(parent, [])
        parents.setdefault(child, []).append(parent)
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        raise ModelError(f"The arcs form a cycle: {' -> '.join(error.args[1])}.") from None
    return GivenStructure(parents, None, frozenset(parents))
