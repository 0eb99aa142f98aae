"""Tabulation: compute in advance the messages of a conditioned plan that depend on few observed variables.

Such a message becomes a leaf that each row looks up, or a constant if no observed variable affects it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netpoly.network.factor_graph import Factor
from netpoly.pipeline.planning.plan import Plan, Step
from netpoly.pipeline.problem.conditioning import allocate_inputs, get_lookup
from netpoly.pipeline.problem.definition import Leaf, Lookup, Problem

_MAX_LOOKUP_ENTRIES, _MAX_CONSTANT_ENTRIES = 2**13, 2**20
"""A larger table that rows index at random would miss the cache."""

_MAX_TOTAL_TERMS = 10**8
"""Bounds the time of the compiler, which computes each table for all observed states."""

_MAX_STEP_TERMS = 2**24
_TERMS_PER_GATHER = 3


class _Table(NamedTuple):
    """The axes of `values` are `scope`, and then the observed `variables`."""

    scope: tuple[int, ...]
    variables: tuple[int, ...]
    values: np.ndarray

    def align(self, axes: tuple[int, ...]) -> np.ndarray:
        """`axes` has an observed variable as its complement, because an observed target is in both roles."""
        own_axes = (*self.scope, *(~variable for variable in self.variables))
        values = self.values.transpose(sorted(range(len(own_axes)), key=lambda i: axes.index(own_axes[i])))
        return np.expand_dims(values, tuple(i for i, axis in enumerate(axes) if axis not in own_axes))


def tabulate_messages(plan: Plan) -> Plan:
    """Replace each subtree whose lookup is cheaper than its leaves and terms."""
    problem = plan.problem
    if problem.conditioning is None or problem.conditioning.cutset or problem.blocks or not problem.outputs:
        return plan
    tables = [
        _read_table(problem, leaf)
        if (leaf.constant or leaf.lookup) and index not in problem.outputs
        else None
        for index, leaf in enumerate(problem.leaves)
    ]
    # Wherever the plan multiplies by the scalar input, that can wait until the end.
    scalar_leaf = [leaf.start for leaf in problem.leaves].index(problem.conditioning.scalar_input)
    tables[scalar_leaf] = _Table((), (), np.ones(()))
    costs = [_count_lookup_cost(problem, table) if table else 0 for table in tables]
    selected, remaining_terms = dict[int, _Table](), _MAX_TOTAL_TERMS
    for tensor, step in enumerate(plan.steps, len(problem.leaves)):
        left, right, table = tables[step.left], tables[step.right], None
        cost = costs[step.left] + costs[step.right] + problem.count_states(step.scope + step.summed)
        if left and right:
            variables = tuple(sorted({*left.variables, *right.variables}))
            max_entries = _MAX_LOOKUP_ENTRIES if variables else _MAX_CONSTANT_ENTRIES
            term_count = problem.count_states(step.scope + step.summed + variables)
            fits = problem.count_states(step.scope + variables) <= max_entries
            if fits and term_count <= min(remaining_terms, _MAX_STEP_TERMS):
                table, remaining_terms = (
                    _contract(problem, step, variables, left, right),
                    remaining_terms - term_count,
                )
        if table and _count_lookup_cost(problem, table) < cost:
            selected[tensor], cost = table, _count_lookup_cost(problem, table)
        tables[step.left] = tables[step.right] = None
        tables.append(table)
        costs.append(cost)
    return _replace_subtrees(plan, selected, scalar_leaf) if selected else plan


def _read_table(problem: Problem, leaf: Leaf) -> _Table:
    """Axes of one state are dropped, so that their number stays within NumPy's limit."""
    lookup = get_lookup(leaf)
    scope, variables = (
        tuple(variable for variable in axes if problem.cardinalities[variable] > 1)
        for axes in (leaf.scope, lookup.variables)
    )
    return _Table(
        scope, variables, lookup.table.reshape([problem.cardinalities[v] for v in scope + variables])
    )


def _count_lookup_cost(problem: Problem, table: _Table) -> int:
    return _TERMS_PER_GATHER * problem.count_states(table.scope) + len(table.variables)


def _contract(
    problem: Problem, step: Step, variables: tuple[int, ...], left: _Table, right: _Table
) -> _Table | None:
    """Return None after an underflow or overflow, which the kernels can handle and a table cannot."""
    summed, scope = (
        tuple(variable for variable in axes if problem.cardinalities[variable] > 1)
        for axes in (step.summed, step.scope)
    )
    axes, semiring = (*summed, *scope, *(~variable for variable in variables)), problem.semiring
    try:
        with np.errstate(under="raise", over="raise"):
            terms = semiring.multiply(left.align(axes), right.align(axes))
            return _Table(scope, variables, np.asarray(semiring.add.reduce(terms, tuple(range(len(summed))))))
    except FloatingPointError:
        return None


def _replace_subtrees(plan: Plan, tables: dict[int, _Table], scalar_leaf: int) -> Plan:
    problem, first_step = plan.problem, len(plan.problem.leaves)
    is_used = {first_step + len(plan.steps) - 1}
    for tensor, step in reversed(list(enumerate(plan.steps, first_step))):
        if tensor in is_used and tensor not in tables:
            is_used |= {step.left, step.right}
    tensors = sorted(
        {*is_used, scalar_leaf}, key=lambda tensor: (tensor >= first_step and tensor not in tables, tensor)
    )
    number, leaves, steps = {tensor: index for index, tensor in enumerate(tensors)}, [], []
    for tensor in tensors:
        if tensor < first_step:
            leaves.append(problem.leaves[tensor])
            continue
        step = plan.steps[tensor - first_step]
        if tensor in tables:
            leaf = _create_leaf(problem, f"message{len(leaves)}", step.scope, tables[tensor])
            leaves.append(replace(leaf, sources=tuple(_iterate_tables(plan, tensor))))
        else:
            steps.append(replace(step, left=number[step.left], right=number[step.right]))
    if scalar_leaf not in is_used:
        steps.append(Step(len(tensors) - 1, number[scalar_leaf], (), ()))
    problem = allocate_inputs(
        replace(problem, outputs=tuple(map(number.__getitem__, problem.outputs))), leaves
    )
    return Plan(problem, tuple(steps), tuple(variable for step in steps for variable in step.summed))


def _iterate_tables(plan: Plan, root: int) -> Iterator[Leaf]:
    """Yield the network's tables in the subtree of the tensor `root`."""
    leaves, stack = plan.problem.leaves, [root]
    while stack:
        if (tensor := stack.pop()) >= len(leaves):
            step = plan.steps[tensor - len(leaves)]
            stack += step.right, step.left
        elif leaves[tensor].symbol != "one" and (leaves[tensor].constant or leaves[tensor].lookup):
            yield leaves[tensor]


def _create_leaf(problem: Problem, name: str, scope: tuple[int, ...], table: _Table) -> Leaf:
    if table.variables:
        lookup = Lookup(table.variables, table.values.reshape(problem.count_states(scope), -1))
        return Leaf("phi", name, scope, lookup=lookup)
    shape = tuple(problem.cardinalities[variable] for variable in scope)
    return Leaf("phi", name, scope, Factor.from_dense(scope, shape, table.values))
