"""The problem of one step of a dynamic network. `netpoly_runtime.ir.step` describes its polynomial."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from netpoly.network.definition import Network, Variable, build_factor_graph, build_schema
from netpoly.network.dynamic import DynamicNetwork, format_previous_name
from netpoly.network.editing import build_constant_root
from netpoly.network.factor_graph import Factor, FactorGraph
from netpoly.pipeline.problem.construction import build_problem
from netpoly.pipeline.problem.definition import Problem
from netpoly_runtime.errors import ModelError
from netpoly_runtime.ir.step import DynamicSchema, StepKey, Task
from netpoly_runtime.schema import Names


def build_dynamic_schema(
    network: DynamicNetwork,
    targets: Names | None = None,
    inputs: Names | None = None,
    observed: Names | None = None,
) -> DynamicSchema:
    """Raises ModelError for what no sequence of steps can represent."""
    terminal_names = [name for name in network.variables if network.is_terminal(name)]
    roles = {"decision": network.decisions, "utility": network.utilities, "terminal variable": terminal_names}
    for role, names in roles.items():
        if names:
            raise ModelError(
                f"The dynamic network has the {role} {names[0]!r}, which needs a fixed number of steps. "
                "Use its `unroll(step_count)` instead."
            )
    schema = build_schema(network.initial_network, targets, inputs, observed)
    return DynamicSchema(schema, tuple(filter(network.is_static, network.variables)), network.interface)


def unroll_for_inputs(network: DynamicNetwork, step_count: int, inputs: Collection[str]) -> Network:
    """Return the unrolled network, with an exact copy of a static variable for each `NAME[t]` in `inputs`."""
    unrolled = cast(Network, network.unroll(step_count))
    originals = {name: unrolled.variable(name.rpartition("[")[0]) for name in inputs if name not in unrolled}
    copies = (
        Variable(name, original.states, [original.name], np.eye(len(original.states)))
        for name, original in originals.items()
    )
    return Network([*map(unrolled.variable, unrolled.variables), *copies], network.kind)


def build_step_network(network: DynamicNetwork, is_initial: bool) -> Network:
    """Return the variables of a step, as `DynamicSchema` numbers them. Those that alpha covers are roots."""
    source = network.initial_network if is_initial else network.transition_network
    variables = [
        build_constant_root(variable, network.kind)
        if network.is_static(name) and not is_initial
        else variable
        for name, variable in zip(network.variables, map(source.variable, network.variables), strict=True)
    ]
    previous = map(network.transition_network.variable, map(format_previous_name, network.interface))
    return Network([*variables, *previous], network.kind)


def build_step_problem(
    step_network: Network, dynamic: DynamicSchema, key: StepKey, parameters: Sequence[int] = ()
) -> Problem:
    """parameters: for the task COUNT, the factors that are inputs, and whose marginals are outputs."""
    index, visible_count = dynamic.schema.variable_index, len(dynamic.schema.variables) + len(dynamic.lagged)
    interface = dynamic.list_interface(key.observed)
    current, previous = (
        tuple(map(index.__getitem__, interface)),
        tuple(map(dynamic.get_previous_index, interface)),
    )
    graph = _build_step_graph(step_network, dynamic, key)
    messages = {"alpha": previous, "beta": current}
    symbols = [
        symbol
        for symbol, is_input in zip(messages, (not key.is_initial, key.is_backward), strict=True)
        if is_input
    ]
    potentials = [_create_unit_factor(graph, messages[symbol]) for symbol in symbols]
    message_factors = range(len(graph.factors), len(graph.factors) + len(symbols))
    lag = dynamic.get_marginal_lag(key)
    targets = (
        [] if lag is None else [*map(dynamic.get_previous_index if lag else index.__getitem__, key.targets)]
    )
    observed = dynamic.list_observed_indices(key)
    problem = build_problem(
        replace(graph, factors=(*graph.factors, *potentials)),
        dynamic.get_semiring(key.task),
        visible_count,
        targets=[*targets, *current],
        inputs=[*map(index.__getitem__, key.inputs), *observed],
        observed=observed if observed and key.indexes_tables else None,
        parameters=[*message_factors, *parameters],
        are_marginals=False,
    )
    leaves, message_leaves = list(problem.leaves), problem.outputs[len(targets) + len(current) :]
    for symbol, leaf in zip(symbols, message_leaves, strict=False):
        leaves[leaf] = replace(leaves[leaf], symbol=symbol, subscript="")

    def add_marginal(scope: Iterable[int]) -> int:
        """The derivative by a leaf of ones is the marginal of its variables."""
        variables = tuple(variable for variable in scope if graph.cardinalities[variable] > 1)
        leaves.append(
            problem.create_unit_leaf("unit", ",".join(graph.names[each] for each in variables), variables)
        )
        return len(leaves) - 1

    families = [graph.factors[factor].scope for factor in parameters] if key.is_backward else []
    outputs = [*(add_marginal([target]) for target in targets), *map(add_marginal, families)]
    if not key.is_backward:
        outputs.append(add_marginal(current))
    elif not key.is_initial:
        outputs.append(add_marginal(previous) if key.task is Task.DECODE else message_leaves[0])
    return replace(problem, leaves=tuple(leaves), outputs=tuple(outputs), needs_value=False)


def _build_step_graph(network: Network, dynamic: DynamicSchema, key: StepKey) -> FactorGraph:
    if key.task is Task.DECODE and not dynamic.schema.possibilistic:
        network = Network(expand_noisy_gate(network, name) for name in network.variables)
    graph = build_factor_graph(network)
    factors = list(graph.factors)
    for variable in () if key.is_initial else map(dynamic.get_previous_index, dynamic.list_interface()):
        factors[variable] = _create_unit_factor(graph, (variable,))  # Alpha replaces its table.
    return replace(graph, factors=tuple(factors))


def expand_noisy_gate(network: Network, name: str) -> Variable:
    """A maximum must not reach a gate's noise, which is summed out."""
    variable = network.variable(name)
    is_noisy = variable.gate and (variable.gate.links or variable.gate.leak is not None)
    return replace(variable, gate=None, table=network.rows(name)) if is_noisy else variable


def _create_unit_factor(graph: FactorGraph, scope: tuple[int, ...]) -> Factor:
    shape = tuple(graph.cardinalities[variable] for variable in scope)
    return Factor.from_dense(scope, shape, np.ones(math.prod(shape)))
