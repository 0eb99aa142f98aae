"""Conditioning: index a variable's factors by each row's state, instead of summing over it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from netpoly.pipeline.problem.definition import Conditioning, Leaf, Lookup, Problem
from netpoly_runtime.errors import TooLarge

MAX_DENSE_ENTRIES = 2**24
"""The limit on the entries of all tables, in the forms that store their zeros too."""


def condition_on_observed(problem: Problem, observed: Collection[int]) -> Problem:
    """Remove `observed` from a problem that has only its factors so far.

    Scalar factors leave the polynomial.
    """
    leaves = [_condition_leaf(problem, leaf, set(observed)) for leaf in _require_dense(problem).leaves]
    scalars = tuple(get_lookup(leaf) for leaf in leaves if not leaf.scope and (leaf.constant or leaf.lookup))
    conditioning = Conditioning(problem.signature.input_count, scalars)
    leaves = [leaf for leaf in leaves if leaf.scope or not (leaf.constant or leaf.lookup)]
    leaves.append(Leaf("phi", "observed", (), start=conditioning.scalar_input))
    return allocate_inputs(replace(problem, conditioning=conditioning), leaves)


def condition_on_cutset(problem: Problem, cutset: Collection[int]) -> Problem:
    """Remove `cutset` from the leaves, whose indices stay. The caller accounts for its indicators."""
    variables, leaves = set(cutset), []
    outputs = tuple(leaf for leaf in problem.outputs if variables.isdisjoint(problem.leaves[leaf].scope))
    for leaf in _require_dense(problem).leaves:
        is_removed = leaf.symbol == "lambda" and leaf.scope[0] in variables
        leaves.append(
            problem.create_unit_leaf("one", "", ())
            if is_removed
            else _condition_leaf(problem, leaf, variables)
        )
    conditioning = replace(
        problem.conditioning or Conditioning(problem.signature.input_count), cutset=tuple(cutset)
    )
    return allocate_inputs(replace(problem, outputs=outputs, conditioning=conditioning), leaves)


def count_dense_entries(problem: Problem) -> int:
    return sum(problem.count_states(leaf.scope) for leaf in problem.leaves)


def _require_dense(problem: Problem) -> Problem:
    if count_dense_entries(problem) > MAX_DENSE_ENTRIES:
        raise TooLarge(
            f"The tables have more than the limit of {MAX_DENSE_ENTRIES:,} entries for conditioning."
        )
    return problem


def get_lookup(leaf: Leaf) -> Lookup:
    if leaf.constant:
        return Lookup((), leaf.constant.to_flat_array()[:, None])
    assert leaf.lookup is not None, "A parameter cannot be conditioned."
    return leaf.lookup


def _condition_leaf(problem: Problem, leaf: Leaf, variables: set[int]) -> Leaf:
    if variables.isdisjoint(leaf.scope):
        return leaf
    lookup, scope = get_lookup(leaf), tuple(variable for variable in leaf.scope if variable not in variables)
    axes = (*leaf.scope, *lookup.variables)
    indexed = tuple(sorted(set(axes).difference(scope)))
    table = lookup.table.reshape([problem.cardinalities[variable] for variable in axes])
    table = np.transpose(table, [axes.index(variable) for variable in (*scope, *indexed)])
    return replace(
        leaf,
        scope=scope,
        constant=None,
        lookup=Lookup(indexed, table.reshape(problem.count_states(scope), -1)),
    )


def allocate_inputs(problem: Problem, leaves: list[Leaf]) -> Problem:
    """Give each lookup consecutive inputs, after the scalar input."""
    assert problem.conditioning is not None
    end = problem.conditioning.scalar_input + 1
    for index, leaf in enumerate(leaves):
        if leaf.lookup:
            leaves[index], end = replace(leaf, start=end), end + len(leaf.lookup.table)
    return replace(problem, leaves=tuple(leaves), lookup_input_count=end - problem.conditioning.scalar_input)
