"""Build a `Problem` from a factor graph, without its barren variables."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod

from netpoly.network.factor_graph import FactorGraph
from netpoly.pipeline.problem.conditioning import condition_on_observed
from netpoly.pipeline.problem.definition import EliminationBlock, Leaf, Problem
from netpoly_runtime.semiring import Semiring


def build_problem(
    graph: FactorGraph,
    semiring: Semiring,
    visible_count: int,
    *,
    targets: Sequence[int],
    inputs: Collection[int],
    observed: Collection[int] | None = None,
    parameters: Sequence[int] = (),
    differentiates_parameters: bool = True,
    summed: Collection[int] = (),
    are_marginals: bool = True,
) -> Problem:
    """The first `visible_count` variables are the network's own.

    observed: inputs that have a hard finding in every row. If it is given, the problem is conditioned.
    parameters: factors whose entries become inputs. None of their variables may be `observed`.
    differentiates_parameters: whether they have outputs, after those of the `targets`.
    summed: variables that multiply a Markov polynomial by their cardinality even if no factor has them.
    """
    cardinalities, input_set, target_set = graph.cardinalities, set(inputs), set(targets)
    indicator_starts = list(accumulate(cardinalities[:visible_count], initial=0))
    parameter_sizes = [prod(graph.factors[index].shape) for index in parameters]
    parameter_start = dict(
        zip(parameters, accumulate(parameter_sizes, initial=indicator_starts[-1]), strict=False)
    )
    differentiated = parameter_start if differentiates_parameters else {}
    factor_indices = _find_relevant_factors(graph, target_set | input_set, differentiated)

    leaves = []
    for index in factor_indices:
        factor = graph.factors[index]
        name = ("phi", str(index)) if factor.child is None else ("theta", graph.names[factor.child])
        # One-state axes do not affect the order of the entries, and would only widen cliques.
        scope = tuple(variable for variable in factor.scope if cardinalities[variable] > 1)
        leaves.append(
            Leaf(*name, scope, None if index in parameter_start else factor, parameter_start.get(index, -1))
        )
    problem = Problem(
        semiring,
        graph.names,
        cardinalities,
        visible_count,
        tuple(leaves),
        (),
        are_marginals,
        sum(parameter_sizes),
    )
    if observed is not None:
        problem = condition_on_observed(problem, observed)
        leaves, input_set = list(problem.leaves), input_set - (set(observed) - target_set)

    indicator_leaf = {}
    for variable in sorted(target_set | input_set):
        indicator_leaf[variable], name = len(leaves), ("lambda", graph.names[variable])
        is_input = variable in input_set
        leaves.append(
            Leaf(*name, (variable,), start=indicator_starts[variable])
            if is_input
            else problem.create_unit_leaf(*name, (variable,))
        )
    in_factors = {variable for factor in graph.factors for variable in factor.scope}
    for variable in sorted(set(summed).difference(in_factors, targets, inputs)):
        leaves.append(problem.create_unit_leaf("one", graph.names[variable], (variable,)))
    use_counts = Counter(variable for leaf in leaves for variable in leaf.scope)
    for variable in sorted(variable for variable, count in use_counts.items() if count == 1):
        leaves.append(problem.create_unit_leaf("one", graph.names[variable], (variable,)))
    if len(leaves) < 2:
        leaves += [problem.create_unit_leaf("one", "", ())] * 2

    parameter_leaf = {leaf.start: index for index, leaf in enumerate(leaves) if leaf.symbol != "lambda"}
    outputs = [indicator_leaf[target] for target in targets] + [
        parameter_leaf[start] for start in differentiated.values()
    ]
    return replace(problem, leaves=tuple(leaves), outputs=tuple(outputs))


def add_joint_output(problem: Problem, variables: Sequence[int]) -> Problem:
    """Return `problem` with one output: the joint marginal of `variables`, which are among its targets."""
    scope = tuple(variable for variable in variables if problem.cardinalities[variable] > 1)
    leaves = (*problem.leaves, problem.create_unit_leaf("one", "joint", scope))
    return replace(problem, leaves=leaves, outputs=(len(problem.leaves),))


def add_elimination_blocks(problem: Problem, blocks: Sequence[EliminationBlock]) -> Problem:
    """Return `problem` with an elimination order that is constrained by `blocks`.

    A variable's unary leaf is what keeps it from being eliminated before its block. A traced variable that
    has none must be determined by the others, so that the operator makes no difference.
    """
    in_use = {variable for leaf in problem.leaves for variable in leaf.scope}
    untraced = sorted(
        variable for block in blocks if not block.is_traced for variable in block.variables & in_use
    )
    anchors = (problem.create_unit_leaf("one", problem.names[variable], (variable,)) for variable in untraced)
    return replace(problem, leaves=(*problem.leaves, *anchors), blocks=tuple(blocks))


def _find_relevant_factors(
    graph: FactorGraph, variables: Collection[int], required: Collection[int]
) -> list[int]:
    """Return the potentials, the `required` factors, and the tables of their and `variables`' ancestors."""
    factor_by_child = {factor.child: index for index, factor in enumerate(graph.factors)}
    stack = [index for index, factor in enumerate(graph.factors) if factor.child is None or index in required]
    stack += [factor_by_child[variable] for variable in variables if variable in factor_by_child]
    relevant = set(stack)
    while stack:
        for variable in graph.factors[stack.pop()].scope:
            if variable in factor_by_child and factor_by_child[variable] not in relevant:
                relevant.add(factor_by_child[variable])
                stack.append(factor_by_child[variable])
    return sorted(relevant)
