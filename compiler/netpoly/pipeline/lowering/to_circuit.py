"""Lower the equations to scalar terms."""

import math

import numpy as np

from netpoly.pipeline.lowering.circuit_builder import CircuitBuilder, find_first_occurrences
from netpoly.pipeline.lowering.sparse_tensor import BudgetExceeded, SparseTensor, find_entries, join_tensors
from netpoly.pipeline.problem.definition import Leaf, Problem
from netpoly.pipeline.symbolic.equations import EquationSystem
from netpoly_runtime.ir.circuit import ONE, ZERO, Circuit, encode_constants

_UNIT = SparseTensor((), np.zeros(1, np.int64), np.array([ONE]))

TERMS_PER_FORWARD_TERM = 3
"""Each term of the forward pass adds at most two to the backward pass."""


def lower_to_circuit(system: EquationSystem, budget: float = math.inf) -> Circuit:
    """A node's level is the index of its equation. Raises BudgetExceeded beyond about `budget` terms."""
    problem = system.problem
    builder = CircuitBuilder(problem.semiring, problem.signature.input_count)
    tensors = {
        name: _lower_leaf(leaf, problem) for name, leaf in zip(system.leaves, problem.leaves, strict=True)
    }
    # A tensor that depends on a target without indicators has an adjoint, even where its value is constant.
    has_constant_target = {system.leaves[leaf] for leaf in problem.outputs if problem.leaves[leaf].constant}
    polynomial_index = [equation.target for equation in system.equations].index(system.polynomial)
    for index, equation in enumerate(system.equations):
        a, b = [*(tensors[operand] for operand in equation.operands), _UNIT][:2]
        scope = system.get_scope(equation.target)
        if equation.adjoint_of is None:
            in_a, in_b, flat_indices = join_tensors(a, b, scope, problem.cardinalities, 4 * budget)
            terms = flat_indices, a.refs[in_a], b.refs[in_b]
            if not has_constant_target.isdisjoint(equation.operands):
                has_constant_target.add(equation.target)
        else:
            primal = tensors[equation.adjoint_of]
            destinations = SparseTensor(scope, primal.flat_indices, primal.flat_indices)
            if equation.adjoint_of not in has_constant_target:
                destinations = _find_representatives(primal)
            terms = _list_adjoint_terms(destinations, a, b, problem, 4 * budget)
        tensors[equation.target] = SparseTensor(scope, *builder.add_nodes(index, *terms))
        if builder.term_count > budget * (1 if index < polynomial_index else 2):
            raise BudgetExceeded
        if index == polynomial_index and builder.term_count * TERMS_PER_FORWARD_TERM > budget:
            # Many nodes may be dead. If too many are live, skip the backward pass.
            forward_pass = builder.build_circuit(tensors[system.polynomial].refs)
            if len(forward_pass.left) * TERMS_PER_FORWARD_TERM > budget:
                raise BudgetExceeded
    value = tensors[system.polynomial] if problem.needs_value else _UNIT
    outputs = [
        _to_dense_refs(tensor, problem) for tensor in (*map(tensors.__getitem__, system.outputs), value)
    ]
    return builder.build_circuit(np.concatenate(outputs))


def _lower_leaf(leaf: Leaf, problem: Problem) -> SparseTensor:
    if leaf.constant:
        return SparseTensor(leaf.scope, leaf.constant.flat_indices, encode_constants(leaf.constant.values))
    flat_indices = np.arange(problem.count_states(leaf.scope))
    if not leaf.lookup:
        return SparseTensor(leaf.scope, flat_indices, leaf.start + flat_indices)
    # An entry that no observed state changes is a constant, and equal entries share one input.
    table = np.ascontiguousarray(leaf.lookup.table)
    first_equal = find_first_occurrences(table.view(f"V{table.itemsize * table.shape[1]}").ravel())
    refs = np.where(
        (table == table[:, :1]).all(axis=1), encode_constants(table[:, 0].copy()), leaf.start + first_equal
    )
    return SparseTensor(leaf.scope, flat_indices[refs != ZERO], refs[refs != ZERO])


def _find_representatives(tensor: SparseTensor) -> SparseTensor:
    """Return the entries that are not constant, each with the flat index of the first that has its node.

    Entries that share a node share its derivative too, so their adjoints can be accumulated in one of them.
    """
    varies = tensor.refs >= 0
    flat_indices = tensor.flat_indices[varies]
    return SparseTensor(tensor.scope, flat_indices, flat_indices[find_first_occurrences(tensor.refs[varies])])


def _list_adjoint_terms(
    destinations: SparseTensor, a: SparseTensor, b: SparseTensor, problem: Problem, budget: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the terms of a ⊗ b with their destinations.

    The two sparser tensors fix the densest one's entry.
    """
    tensors = [destinations, a, b]
    densities = [len(tensor.flat_indices) / problem.count_states(tensor.scope) for tensor in tensors]
    third = densities.index(max(densities))
    first, second = (index for index in range(3) if index != third)
    in_first, in_second, flat_indices = join_tensors(
        tensors[first], tensors[second], tensors[third].scope, problem.cardinalities, budget
    )
    is_present, third_refs = find_entries(tensors[third], flat_indices)
    refs = {
        first: tensors[first].refs[in_first[is_present]],
        second: tensors[second].refs[in_second[is_present]],
        third: third_refs,
    }
    return refs[0], refs[1], refs[2]


def _to_dense_refs(tensor: SparseTensor, problem: Problem) -> np.ndarray:
    refs = np.full(problem.count_states(tensor.scope), ZERO)
    refs[tensor.flat_indices] = tensor.refs
    return refs
