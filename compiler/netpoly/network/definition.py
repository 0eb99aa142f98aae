"""`Network`: an immutable, validated model. The functions below it derive the pipeline's inputs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from netpoly.network.base import BaseNetwork
from netpoly.network.editing import replace_distribution, require_table_mapping
from netpoly.network.factor_graph import Factor, FactorGraph
from netpoly.network.gates.decomposition import FactorGraphBuilder
from netpoly.network.gates.definition import count_free_parameters
from netpoly.network.gates.expansion import (
    MAX_EXPANDED_ENTRIES,
    SMALL_GATE_THRESHOLD,
    count_expanded_entries,
    expand_gate,
)
from netpoly.network.validation import validate_potential, validate_variables
from netpoly.network.variables import InvalidVariable, Potential, Variable
from netpoly_runtime.errors import ModelError, TooLarge
from netpoly_runtime.parameters.fingerprint import compute_fingerprint
from netpoly_runtime.parameters.interventions import encode_interventions
from netpoly_runtime.parameters.potentials import index_potentials
from netpoly_runtime.parameters.rows import freeze_array
from netpoly_runtime.schema import Bounds, Names, Schema
from netpoly_runtime.semiring import SEMIRING_OF_KIND
from netpoly_runtime.utils.arguments import as_tuple

if TYPE_CHECKING:
    import networkx as nx

__all__ = ["InvalidVariable", "Network", "Potential", "Variable"]


class Network(BaseNetwork[Variable]):
    """Variables with their states, parents and tables or gates; in the kind `markov`, potentials instead."""

    description = "a network"

    def __init__(
        self, variables: Iterable[Variable], kind: str = "bayesian", potentials: Iterable[Potential] = ()
    ) -> None:
        self._kind = kind
        self._variables = validate_variables(variables, kind)
        self._potentials = tuple(
            validate_potential(potential, self._variables, kind) for potential in potentials
        )

    @property
    def potentials(self) -> tuple[Potential, ...]:
        return self._potentials

    @property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        return tuple((parent, name) for name in self for parent in self.parents(name))

    def parents(self, name: str) -> tuple[str, ...]:
        require_arcs(self, "Asking for parents")
        return tuple(self.variable(name).parents)

    def table(self, name: str) -> np.ndarray:
        """Return a read-only array. Axes: the parents in order, then the variable. A gate is expanded."""
        rows = self.rows(name)
        try:
            return rows.reshape(*_get_cardinalities(self, self.parents(name)).values(), rows.shape[1])
        except ValueError as error:
            raise TooLarge(
                f"The table of {name!r} has more axes than NumPy allows. `rows(name)` has it with two."
            ) from error

    def rows(self, name: str) -> np.ndarray:
        """Like `table`, but with two axes: the parent combinations, last parent fastest, and the states."""
        require_arcs(self, "Asking for a variable's table")
        variable = self.variable(name)
        if variable.gate is None:
            return variable.table
        parents, state_count = _get_cardinalities(self, variable.parents), len(variable.states)
        if count_expanded_entries(variable.gate, parents, state_count) > MAX_EXPANDED_ENTRIES:
            raise TooLarge(
                f"The gate of {name!r} has {len(parents)} parents, and expanding it to a table would take "
                f"more than {MAX_EXPANDED_ENTRIES:,} entries. Queries and .toml files need no table."
            )
        return freeze_array(expand_gate(variable.gate, parents, state_count, SEMIRING_OF_KIND[self._kind]))

    def get_children(self, name: str) -> tuple[str, ...]:
        require_arcs(self, "Asking for children")
        return tuple(self._graph.successors(self.variable(name).name))

    def get_markov_blanket(self, name: str) -> tuple[str, ...]:
        """Return the variables that share a table or a potential with `name`, in the network's order."""
        blanket = set(self._graph[self.variable(name).name])
        if self._kind != "markov":
            blanket.update(parent for child in (name, *blanket) for parent in self.parents(child))
        return tuple(other for other in self if other in blanket and other != name)

    def is_d_separated(self, first: Names, second: Names, given: Names | None = ()) -> bool:
        """Return whether `given` blocks every path between the others. Each is a name or a list of names."""
        import networkx as nx

        require_arcs(self, "d-separation")
        observed = self._collect_names(given)
        left, right = self._collect_names(first) - observed, self._collect_names(second) - observed
        if not left or not right:
            return True
        return left.isdisjoint(right) and nx.is_d_separator(self._graph, left, right, observed)

    def to_networkx(self) -> "nx.Graph":
        """Return a new DiGraph, or for a Markov network a Graph. Each node has the attribute `states`."""
        if self._kind != "markov":
            return super().to_networkx()
        import networkx as nx

        graph = nx.Graph()
        graph.add_nodes_from((name, {"states": self.states(name)}) for name in self)
        graph.add_edges_from(pair for item in self._potentials for pair in combinations(item.scope, 2))
        return graph

    def do(self, settings: Mapping[str, Any]) -> "Network":
        """Return the network after an intervention, in which each variable in `settings` is a root.

        Its value is a state, or for a soft intervention a distribution: a dict in which omitted states are 0.
        """
        rows = encode_interventions(build_schema(self), settings).items()
        return self._replace_variables(
            {name: replace(self.variable(name), parents=(), table=row, gate=None) for name, row in rows}
        )

    def replace_tables(self, tables: Mapping[Any, Any]) -> "Network":
        """Return the network with other tables. A gate takes a table, or a dict of `links` and `leak`.

        In a Markov network, a key is a potential's scope or index.
        """
        items = require_table_mapping(tables).items()
        if self._kind == "markov":
            potentials = list(self._potentials)
            for index, table in index_potentials([tuple(item.scope) for item in potentials], tables).items():
                potentials[index] = replace(potentials[index], table=table)
            return Network(self._variables.values(), self._kind, potentials)
        return self._replace_variables(
            {name: replace_distribution(self.variable(name), value) for name, value in items}
        )

    @cached_property
    def _graph(self) -> Any:
        return self.to_networkx()

    def _collect_names(self, names: Names | None) -> set[str]:
        return {self.variable(name).name for name in as_tuple(names)}

    def _replace_variables(self, changed: Mapping[str, Variable]) -> "Network":
        return Network({**self._variables, **changed}.values(), self._kind)

    @cached_property
    def fingerprint(self) -> str:
        # The tables stay arrays: the lists of a stored document would cost more than the hash.
        sections = {name: _describe_variable(variable) for name, variable in self._variables.items()}
        potentials = [{"scope": item.scope, "table": item.table} for item in self._potentials]
        return compute_fingerprint({"kind": self._kind, "variables": sections, "potentials": potentials})

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (tuple(self._variables.values()), self._kind, self._potentials)

    def to_pgmpy(self) -> Any:
        from netpoly.formats.pgmpy_adapter import to_pgmpy

        return to_pgmpy(self)

    def to_pyagrum(self) -> Any:
        from netpoly.formats.pyagrum_adapter import to_pyagrum

        return to_pyagrum(self)

    def __repr__(self) -> str:
        return f"<Network: {self._kind}, {len(self._variables)} variables>"


def require_arcs(network: Network, operation: str) -> None:
    """Raise ModelError if `network` is undirected. `operation` starts the message."""
    if network.kind == "markov":
        raise ModelError(f"{operation} needs arcs, and a Markov network has none.")


def build_schema(
    network: Network, targets: Names | None = None, inputs: Names | None = None, observed: Names | None = None
) -> Schema:
    variables = [network.variable(name) for name in network.variables]
    states = {variable.name: variable.states for variable in variables}
    cut_points = {variable.name: variable.cuts for variable in variables if variable.cuts}
    return Schema(network.kind, states, targets, inputs, cut_points, observed, collect_bounds(network))


def collect_bounds(network: Network) -> dict[str, Bounds]:
    """Return (minimum, maximum) for each variable that has either."""
    pairs = {item.name: (item.minimum, item.maximum) for item in map(network.variable, network.variables)}
    return {name: bounds for name, bounds in pairs.items() if bounds != (None, None)}


def build_factor_graph(network: Network, *, expand_gates: bool = False) -> FactorGraph:
    """Decompose gates into chains of hidden variables; with `expand_gates`, the small ones become tables.

    In a directed network, factor i is the table of variable i.
    """
    if network.kind != "markov":
        return _decompose_network(network, expand_gates).build_graph()
    cardinalities = _get_cardinalities(network, network.variables)
    indices = {name: index for index, name in enumerate(cardinalities)}
    factors = tuple(
        Factor.from_dense(
            tuple(indices[name] for name in potential.scope),
            tuple(cardinalities[name] for name in potential.scope),
            potential.table,
        )
        for potential in network.potentials
    )
    return FactorGraph(network.variables, tuple(cardinalities.values()), factors)


def find_link_factors(network: Network) -> dict[tuple[str, str | None], int]:
    """Return the index in the factor graph of each link (variable, parent) and leak (variable, None)."""
    require_arcs(network, "Asking for links")
    return _decompose_network(network, expand_gates=False).link_indices


def count_gate_parameters(network: Network, name: str) -> tuple[int, int]:
    """Return the number of free parameters in the gate of `name`, and in the equivalent table."""
    variable = network.variable(name)
    if variable.gate is None:
        raise ModelError(f"{name!r} has no gate.")
    row_count = prod(_get_cardinalities(network, variable.parents).values())
    return count_free_parameters(variable.gate), row_count * (len(variable.states) - 1)


def _describe_variable(variable: Variable) -> dict[str, Any]:
    section = {key: getattr(variable, key) for key in ("states", "parents", "table", "minimum", "maximum")}
    section |= {"cuts": variable.cuts or None, **(variable.gate.serialise() if variable.gate else {})}
    return {key: value for key, value in section.items() if value is not None}


def _get_cardinalities(network: Network, names: Iterable[str]) -> dict[str, int]:
    return {name: len(network.variable(name).states) for name in names}


def _decompose_network(network: Network, expand_gates: bool) -> FactorGraphBuilder:
    builder = FactorGraphBuilder(_get_cardinalities(network, network.variables))
    for variable in map(network.variable, network.variables):
        gate, parents = variable.gate, _get_cardinalities(network, variable.parents)
        if gate is None or (
            expand_gates
            and count_expanded_entries(gate, parents, len(variable.states)) <= SMALL_GATE_THRESHOLD
        ):
            builder.add_table(variable.name, variable.parents, network.rows(variable.name))
        else:
            builder.add_gate(variable.name, parents, gate)
    return builder
