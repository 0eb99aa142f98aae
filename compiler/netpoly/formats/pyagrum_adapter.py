"""Conversion between `Network` and pyAgrum's models. Only `to_pyagrum` imports pyAgrum.

The axes of a pyAgrum tensor's array are in the reverse order of its `names`.
"""

import math
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from netpoly.formats.common.intervals import create_variable, parse_outer_bounds
from netpoly.formats.common.model_assembler import ModelAssembler
from netpoly.formats.common.network_assembler import NetworkAssembler, ParsedNetwork
from netpoly.formats.common.writer_checks import (
    list_covering_potentials,
    require_library,
    require_supported_kind,
)
from netpoly.network.definition import Network, Potential, Variable
from netpoly_runtime.errors import ModelError


def from_pyagrum(model: Any, class_names: Set[str]) -> ParsedNetwork | None:
    """Convert `model`, whose pyAgrum base classes are `class_names`; return None if they are unsupported."""
    if class_names & {"BayesNet", "BayesNetFragment"}:
        return _convert_bayes_net(model)
    if "MarkovRandomField" in class_names:
        return _convert_random_field(model)
    if "InfluenceDiagram" in class_names:
        return _convert_influence_diagram(model)
    if "KTBN" in class_names:
        return _convert_dynamic_network(model)
    return None


def to_pyagrum(network: Network) -> Any:
    """Return a `BayesNet`, with gates expanded to tables, or a `MarkovRandomField`."""
    require_supported_kind(network, "pyAgrum", supports_markov=True)
    with require_library("pyagrum"):
        import pyagrum
    model: Any = pyagrum.MarkovRandomField() if network.kind == "markov" else pyagrum.BayesNet()
    for variable in map(network.variable, network.variables):
        if variable.cuts:
            description, ticks = ", ".join(variable.states), _choose_ticks(variable)
            discretized = pyagrum.DiscretizedVariable(variable.name, description, ticks)
            # An empirical variable maps numbers outside its ticks to the outer states.
            discretized.setEmpirical(None in (variable.minimum, variable.maximum))
            model.add(discretized)
        else:
            model.add(pyagrum.LabelizedVariable(variable.name, variable.name, list(variable.states)))
    if network.kind == "markov":
        _add_factors(model, network)
        return model
    for name in network.variables:
        for parent in network.parents(name):
            model.addArc(parent, name)
        _fill_tensor(model.cpt(name), network.table(name), (*network.parents(name), name))
    return model


def _list_variables(model: Any) -> list[Any]:
    return [model.variable(node) for node in sorted(model.nodes())]


def _convert_bayes_net(model: Any) -> ParsedNetwork:
    variables, assembler = _list_variables(model), NetworkAssembler()
    for variable in variables:
        assembler.declare_variable(variable.name(), variable.labels())
    for name in (variable.name() for variable in variables):
        cpt = model.cpt(name)
        parents = _list_parents(cpt, name)
        if missing_parents := [parent for parent in parents if parent not in assembler]:
            raise ModelError(f"The fragment lacks {missing_parents}, the parents of {name!r}. Install them.")
        assembler.set_parents(name, parents)
        _copy_table(assembler, name, cpt, name)
    return assembler.build_network()


def _convert_influence_diagram(model: Any) -> ParsedNetwork:
    names, assembler = {node: model.variable(node).name() for node in sorted(model.nodes())}, ModelAssembler()
    for node, name in names.items():
        if model.isUtilityNode(node):
            assembler.declare_utility(name)
        elif model.isDecisionNode(node):
            assembler.declare_decision(name, model.variable(node).labels())
        else:
            assembler.declare_variable(name, model.variable(node).labels())
    for node, name in names.items():
        if model.isDecisionNode(node):
            assembler.set_parents(name, [names[parent] for parent in sorted(model.parents(node))])
        else:
            tensor = model.utility(node) if model.isUtilityNode(node) else model.cpt(node)
            assembler.set_parents(name, _list_parents(tensor, name))
            _copy_table(assembler, name, tensor, name)
    return assembler.build_network()


def _convert_dynamic_network(model: Any) -> ParsedNetwork:
    """Convert a KTBN, whose template has the nodes `X[0]` to `X[k-1]`, and bare names for static ones."""
    if model.k() > 2:
        raise ModelError(
            f"The KTBN has k={model.k()}, a lag of up to {model.k() - 1} steps, but netpoly supports only "
            "arcs from the previous step (k=2)."
        )
    template, assembler = model.toBN(), ModelAssembler()
    copies = {
        variable.name(): (model.baseName(variable), model.timeSlice(variable))
        for variable in _list_variables(template)
    }
    for copy_name, (name, step) in copies.items():
        if step < 1:
            assembler.declare_variable(name, template.variable(copy_name).labels())
        if step == 0:
            assembler.mark_repeated(name)
    for copy_name, (name, step) in copies.items():
        cpt = template.cpt(copy_name)
        parents = [copies[parent] for parent in _list_parents(cpt, copy_name)]
        if step == 1:
            name = assembler.start_transition(name, [(parent, int(index == 0)) for parent, index in parents])
        else:
            assembler.set_parents(name, [parent for parent, _ in parents])
        _copy_table(assembler, name, cpt, copy_name)
    return assembler.build_network()


def _list_parents(tensor: Any, child: str) -> list[str]:
    return [name for name in tensor.names if name != child]


def _copy_table(assembler: NetworkAssembler, name: str, tensor: Any, child: str) -> None:
    """Set the table of `name` from `tensor`, in which that variable is called `child`."""
    shape = assembler.get_table_shape(name)
    assembler.set_table(name, np.moveaxis(_read_tensor(tensor), tensor.names.index(child), -1).reshape(shape))


def _convert_random_field(model: Any) -> ParsedNetwork:
    variables = [create_variable(variable.name(), variable.labels()) for variable in _list_variables(model)]
    factors = [model.factor(set(scope)) for scope in sorted(map(sorted, model.factors()))]
    potentials = [Potential(factor.names, _read_tensor(factor)) for factor in factors]
    return ParsedNetwork(Network(variables, "markov", potentials))


def _read_tensor(tensor: Any) -> np.ndarray:
    """Return the values of `tensor`, with axes in the order of its `names`."""
    # Noisy, logit and aggregator nodes compute their entries on demand, and `toarray` returns uninitialised
    # memory for them. `fillWith` evaluates each entry.
    dense_tensor = type(tensor)()
    for variable in tensor.variablesSequence():
        dense_tensor.add(variable)
    dense_tensor.fillWith(tensor)
    return dense_tensor.toarray().T.copy()


def _choose_ticks(variable: Variable) -> list[float]:
    """Return the cut points between two outer bounds, which pyAgrum requires to be finite."""
    cuts, (lower, upper) = variable.cuts, parse_outer_bounds(variable.states)
    lower = lower if variable.minimum is None else variable.minimum
    upper = upper if variable.maximum is None else variable.maximum
    margin = (cuts[-1] - cuts[0]) / (len(cuts) - 1) if len(cuts) > 1 else max(abs(cuts[0]), 1.0)
    return [
        lower if -math.inf < lower < cuts[0] else cuts[0] - margin,
        *cuts,
        upper if cuts[-1] < upper < math.inf else cuts[-1] + margin,
    ]


def _add_factors(model: Any, network: Network) -> None:
    products: dict[tuple[str, ...], np.ndarray] = {}  # pyAgrum allows one factor per set of variables.
    for potential in list_covering_potentials(network):
        scope = tuple(sorted(potential.scope))
        table = potential.table.reshape([len(network.states(name)) for name in potential.scope])
        table = table.transpose([potential.scope.index(name) for name in scope])
        products[scope] = products.get(scope, 1.0) * table
    for scope, table in products.items():
        _fill_tensor(model.addFactor(list(scope)), table, scope)


def _fill_tensor(tensor: Any, table: np.ndarray, scope: Sequence[str]) -> None:
    """Copy `table`, whose axes are `scope`, into `tensor`."""
    tensor.fillWith(table.transpose([scope.index(name) for name in reversed(tensor.names)]).ravel().tolist())
