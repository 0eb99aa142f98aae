"""The polynomial of an influence diagram: its network × its policies × its utilities.

A variable `part` selects the evidence's weight, the gains or the losses. Each utility has a binary selector,
and a chain allows exactly one of them to be on, so the ⊕ over the selectors is the ⊕ of the utilities.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netpoly.network.definition import build_factor_graph
from netpoly.network.diagram import InfluenceDiagram
from netpoly.network.factor_graph import Factor, FactorGraph
from netpoly.pipeline.problem.construction import build_problem
from netpoly.pipeline.problem.definition import Problem
from netpoly_runtime.decisions.structure import GAIN, LOSS, PART_COUNT, WEIGHT, Criterion, Structure
from netpoly_runtime.schema import Schema

_BINARY_SUM = np.array([[[1.0, 0], [0, 1]], [[0, 1], [0, 0]]])
"""[a, b, c] is 1 where c = a + b."""


class DecisionProblems(NamedTuple):
    policy: Problem
    value: Problem
    degrees: np.ndarray
    """The values of the last parameters; see `DecisionPrograms`."""
    utility_leaves: tuple[int, ...]
    """The leaf of each utility's table."""


class _GraphExtension:
    def __init__(self, graph: FactorGraph) -> None:
        self.names, self.cardinalities = list(graph.names), list(graph.cardinalities)
        self.factors = list(graph.factors)

    def add_variable(self, name: str, cardinality: int) -> int:
        while name in self.names:
            name += "'"
        self.names.append(name)
        self.cardinalities.append(cardinality)
        return len(self.names) - 1

    def add_factor(self, scope: tuple[int, ...], table: np.ndarray) -> int:
        self.factors.append(Factor.from_dense(scope, table.shape, table))
        return len(self.factors) - 1

    def build_graph(self) -> FactorGraph:
        return FactorGraph(tuple(self.names), tuple(self.cardinalities), tuple(self.factors))


def build_decision_problems(
    diagram: InfluenceDiagram, structure: Structure, schema: Schema, chain: Sequence[int] | None
) -> DecisionProblems:
    """chain: the utilities in the order of their chain. None omits it, for planning that order."""
    graph, index = _GraphExtension(build_factor_graph(diagram.network)), schema.variable_index
    degree_factors = [
        number
        for number, factor in enumerate(graph.factors)
        if schema.possibilistic and (factor.values < 1).any()
    ]
    families = [
        tuple(index[name] for name in (*structure.parents[each], each)) for each in structure.decisions
    ]
    for name, family in zip(structure.decisions, families, strict=True):
        policy = np.ones(structure.get_policy_shape(name))
        graph.factors[family[-1]] = Factor.from_dense(family, policy.shape, policy, child=family[-1])

    part = graph.add_variable("#part", PART_COUNT)
    selectors = [graph.add_variable(f"#{name}", 2) for name in diagram.utilities]
    weights = [graph.add_factor((selector,), np.ones(2)) for selector in selectors]
    tables = []
    for utility, selector in zip(map(diagram.utility, diagram.utilities), selectors, strict=True):
        scope = (part, selector, *(index[name] for name in utility.parents))
        tables.append(graph.add_factor(scope, _split_utility(utility.table, structure.criterion)))
    if not selectors:
        graph.add_factor((part,), np.array([1.0, structure.criterion == "optimistic", 0]))
    elif chain is not None and structure.criterion != "optimistic":
        _add_chain(graph, part, [selectors[utility] for utility in chain])

    problem = build_problem(
        graph.build_graph(),
        schema.semiring,
        len(schema.variables),
        targets=(),
        inputs=[index[name] for name in schema.inputs],
        parameters=[*(family[-1] for family in families), *weights, *degree_factors],
        are_marginals=False,
    )
    leaf_index = {leaf.constant: number for number, leaf in enumerate(problem.leaves)}
    return DecisionProblems(
        _set_outputs(problem, part, families),
        _set_outputs(problem, part, [family[-1:] for family in families]),
        np.concatenate([np.empty(0), *(graph.factors[number].to_flat_array() for number in degree_factors)]),
        tuple(leaf_index[graph.factors[number]] for number in tables),
    )


def _split_utility(table: np.ndarray, criterion: Criterion) -> np.ndarray:
    """Return the axes (part, selector, parents...)."""
    split = np.zeros((PART_COUNT, 2, *table.shape))
    if criterion == "optimistic":  # All selectors are on, and ⊗ takes the minimum of the utilities.
        split[WEIGHT, 0], split[GAIN, 1] = 1, table
    elif criterion == "pessimistic":  # min of max(1 − π, u) is 1 − max of min(π, 1 − u).
        split[:, 0], split[LOSS, 1] = 1, 1 - table
    else:
        split[:, 0], split[GAIN, 1], split[LOSS, 1] = 1, np.maximum(table, 0), np.maximum(-table, 0)
    return split


def _add_chain(graph: _GraphExtension, part: int, selectors: Sequence[int]) -> None:
    """Require no selector to be on for the weight, and exactly one for the gains and the losses."""
    total = selectors[0]
    for number, selector in enumerate(selectors[1:], 1):
        previous, total = total, graph.add_variable(f"#sum{number}", 2)
        graph.add_factor((previous, selector, total), _BINARY_SUM)
    graph.add_factor((part, total), np.eye(2)[(np.arange(PART_COUNT) != WEIGHT).astype(int)])


def _set_outputs(problem: Problem, part: int, scopes: Sequence[tuple[int, ...]]) -> Problem:
    """The derivative by a leaf of ones is the polynomial for each joint state of the leaf's variables."""
    leaves = [problem.create_unit_leaf("one", "", (part,))]
    for scope in scopes:
        axes = (part, *(variable for variable in scope if problem.cardinalities[variable] > 1))
        leaves.append(problem.create_unit_leaf("one", problem.names[scope[-1]], axes))
    outputs = tuple(range(len(problem.leaves), len(problem.leaves) + len(leaves)))
    return replace(problem, leaves=(*problem.leaves, *leaves), outputs=outputs)
