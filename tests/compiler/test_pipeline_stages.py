"""Each stage of the pipeline, in isolation."""

from dataclasses import replace
from itertools import product

import networkx as nx
import numpy as np
import pytest
import sympy
from hypothesis import given

import netpoly
import strategies
from example_networks import create_abc_network, create_chain, create_grid, create_star
from netpoly import Network, Variable
from netpoly.network.definition import build_factor_graph, build_schema
from netpoly.pipeline.lowering.to_circuit import lower_to_circuit
from netpoly.pipeline.planning.search import find_plan
from netpoly.pipeline.problem.builders import build_posterior_problem
from netpoly.pipeline.symbolic.equations import differentiate, factorise
from netpoly_runtime.backends import numpy_backend
from netpoly_runtime.ir.schedule import schedule_circuit
from netpoly_runtime.semiring import SEMIRING_OF_KIND, SUM_PRODUCT


def plan_network(network):
    return find_plan(build_posterior_problem(build_factor_graph(network), build_schema(network)))


def derive_equations(network):
    return differentiate(factorise(plan_network(network)))


def evaluate_circuit(circuit, **options):
    return numpy_backend.run_term_table(
        schedule_circuit(circuit, **options),
        numpy_backend.Arithmetic.create(SUM_PRODUCT, in_logs=False),
        np.ones((circuit.input_count, 1)),
    )[:, 0]


@pytest.mark.parametrize("kind", SEMIRING_OF_KIND)
def test_semiring_laws(kind):
    add, multiply = SEMIRING_OF_KIND[kind].add, SEMIRING_OF_KIND[kind].multiply
    a, b, c = np.array(list(product([0, 0.25, 0.5, 1], repeat=3))).T
    assert (add(a, 0) == a).all() and (multiply(a, 1) == a).all() and not multiply(a, 0).any()
    assert (multiply(a, add(b, c)) == add(multiply(a, b), multiply(a, c))).all()


@given(strategies.networks(max_variables=9))
def test_the_cliques_form_a_junction_tree_that_contains_each_leaf_once(network):
    plan = plan_network(network)
    tree = nx.empty_graph(len(plan.cliques))
    tree.add_edges_from((index, clique.parent) for index, clique in enumerate(plan.cliques) if index)
    assert nx.is_tree(tree)
    for variable in plan.order:
        assert nx.is_connected(
            tree.subgraph(index for index in tree if variable in plan.cliques[index].scope)
        )
    assigned_leaves = [(leaf, clique) for clique in plan.cliques for leaf in clique.leaves]
    assert sorted(leaf for leaf, _ in assigned_leaves) == list(range(len(plan.problem.leaves)))
    assert all(set(plan.problem.leaves[leaf].scope) <= set(clique.scope) for leaf, clique in assigned_leaves)


def test_plans_reach_the_known_treewidth():
    assert [
        plan_network(network).treewidth for network in (create_chain(100), create_star(400), create_grid(5))
    ] == [1, 1, 5]


def test_the_adjoints_are_the_derivatives_of_the_expanded_polynomial():
    system = derive_equations(create_abc_network())
    values = {}
    for equation in system.equations:
        right = (
            sympy.Sum(equation.summand, *((i, 0, 1) for i in equation.summed)).doit()
            if equation.summed
            else equation.summand
        )
        indices = [index for index in equation.target.indices if index.is_Symbol]
        for states in product(range(2), repeat=len(indices)):
            assignment = dict(zip(indices, states, strict=True))
            values[equation.target.subs(assignment)] = right.subs(assignment).xreplace(values)
    for leaf, output in zip(system.problem.outputs, system.outputs, strict=True):
        lam = system.leaves[leaf].base[1]
        assert sympy.expand(values[output.base[1]] - lam * values[system.polynomial].diff(lam)) == 0


def test_the_circuit_follows_the_symbolic_equations():
    system = derive_equations(create_abc_network())
    assert evaluate_circuit(lower_to_circuit(system)) == pytest.approx(
        [0.3, 0.7, 0.41, 0.59, 0.646, 0.354, 1]
    )
    (index,) = (
        index for index, equation in enumerate(system.equations) if equation.target == system.outputs[0]
    )
    altered = replace(system.equations[index], summand=system.leaves[system.problem.outputs[0]])
    system = replace(system, equations=(*system.equations[:index], altered, *system.equations[index + 1 :]))
    assert evaluate_circuit(lower_to_circuit(system))[:2] == pytest.approx([1, 1])


def test_lowering_prunes_zeros_and_shares_equal_rows():
    def count_terms(rows):
        states = [f"s{i}" for i in range(20)]
        network = Network([Variable("A", states, table=[0.05] * 20), Variable("B", states, ["A"], rows)])
        problem = build_posterior_problem(build_factor_graph(network), build_schema(network, ["A"], ["B"]))
        return len(lower_to_circuit(differentiate(factorise(find_plan(problem)))).left)

    dense = np.random.default_rng(0).dirichlet(np.ones(20), 20)
    assert max(count_terms(np.eye(20)), count_terms([dense[0]] * 20)) < count_terms(dense) / 4


def test_slots_are_reused():
    circuit = lower_to_circuit(derive_equations(create_grid(6)))
    assert (
        schedule_circuit(circuit).slot_count < 0.7 * schedule_circuit(circuit, reuse_slots=False).slot_count
    )
    assert np.array_equal(evaluate_circuit(circuit), evaluate_circuit(circuit, reuse_slots=False))


def test_the_form_follows_the_cost():
    assert [netpoly.compile(create_grid(side)).form for side in (3, 9, 15)] == [
        "formulas",
        "table + sliced",
        "sliced",
    ]
