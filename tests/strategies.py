"""Hypothesis strategies for networks small enough for the oracle, and for evidence on them."""

from bisect import bisect_left
from dataclasses import replace
from fractions import Fraction
from itertools import product
from math import prod

from hypothesis import assume
from hypothesis import strategies as st

from netpoly import Gate, Network, Potential, Variable
from netpoly.network.gates.definition import (
    BOOLEAN_FUNCTIONS,
    GATE_FUNCTIONS,
    UNARY_FUNCTIONS,
    WEIGHTED_FUNCTIONS,
)

DIRECTED = ("bayesian", "possibilistic-min", "possibilistic-product")
KINDS = (*DIRECTED, "markov")

# Few values, so that zeros, ones and ties are common.
DEGREES = st.sampled_from([0.5, 1.0, 0.0, 0.1, 0.2, 0.25, 0.3, 0.7, 0.9, 0.0, 1e-3])
WEIGHTS = st.sampled_from([0.1, 0.2, 0.3, 0.5, 0.7, 1, 2, 0, -0.5, "1/3", "2/3", 0.125])
THRESHOLDS = st.sampled_from([-0.5, 0, 0.2, 0.3, 0.5, 0.6, 1, 1.5, 2, 3])


@st.composite
def rows(draw, kind, count, width):
    """`count` normalised rows."""
    table = []
    for _ in range(count):
        row = [draw(DEGREES) for _ in range(width)]
        row[draw(st.integers(0, width - 1))] = 1.0
        table.append([entry / sum(row) for entry in row] if kind == "bayesian" else row)
    return table


@st.composite
def gates_over(draw, kind, parents, levels):
    """A gate with `levels` states. `parents` maps names to numbers of states."""
    excluded = (BOOLEAN_FUNCTIONS if levels != 2 else ()) + (UNARY_FUNCTIONS if len(parents) != 1 else ())
    excluded += ("vote",)  # tests/gates/test_shorthands.py covers it.
    function = draw(st.sampled_from([name for name in GATE_FUNCTIONS if name not in excluded]))
    weighted = function in WEIGHTED_FUNCTIONS
    links = {
        parent: draw(
            rows(kind, cardinality, draw(st.sampled_from([levels, cardinality])) if weighted else levels)
        )
        for parent, cardinality in parents.items()
        if (cardinality != levels and not weighted) or draw(st.booleans())
    }
    leaky = function not in UNARY_FUNCTIONS and (not parents or draw(st.booleans()))
    thresholds = st.lists(THRESHOLDS, min_size=levels - 1, max_size=levels - 1, unique=True).map(sorted)
    gate = Gate(
        function,
        weights=[draw(WEIGHTS) for _ in parents] if function == "wavg" else None,
        thresholds=draw(st.none() | thresholds) if weighted else None,
        links=links,
        leak=draw(rows(kind, 1, levels))[0] if leaky else None,
        leak_weight=draw(WEIGHTS) if leaky and weighted else None,
    )
    return draw(_with_reachable_states(gate, parents, levels)) if weighted else gate


@st.composite
def _with_reachable_states(draw, gate, parent_cardinalities, state_count):
    """Keep the thresholds of `gate` if they leave no state unreachable; else draw them among its sums."""
    terms = [
        [
            Fraction(str(weight)) * level
            for level in range(len(gate.links[name][0]) if name in gate.links else count)
        ]
        for (name, count), weight in zip(
            parent_cardinalities.items(), _get_weights(gate, len(parent_cardinalities)), strict=True
        )
    ]
    if gate.leak is not None:
        terms.append([Fraction(str(gate.leak_weight)) * level for level in range(len(gate.leak))])
    sums = sorted(set(map(sum, product(*terms))))
    thresholds = [
        Fraction(str(value)) for value in gate.thresholds or [i + 0.5 for i in range(state_count - 1)]
    ]
    if len({bisect_left(thresholds, total) for total in sums}) == state_count:
        return gate
    assume(len(sums) >= state_count)
    return replace(gate, thresholds=sorted(draw(st.permutations(sums[:-1]))[: state_count - 1]))


def _get_weights(gate, parent_count):
    return gate.weights or [f"1/{parent_count}" if gate.function == "mean" else 1] * parent_count


@st.composite
def networks(draw, kind=None, gates=True, max_variables=6):
    """A network of `kind`, or of any kind. With `gates`, about half of the children have one."""
    kind = kind or draw(st.sampled_from(KINDS))
    count = draw(st.integers(1, max_variables))
    cardinalities = {f"V{index}": draw(st.sampled_from([2, 3, 2, 3, 1, 4])) for index in range(count)}
    states = {
        name: [f"s{level}" for level in range(cardinality)] for name, cardinality in cardinalities.items()
    }
    if kind == "markov":
        return Network(
            [Variable(name, states[name]) for name in cardinalities], kind, draw(_potentials(cardinalities))
        )
    variables = []
    for index, (name, levels) in enumerate(cardinalities.items()):
        parents = {parent: cardinalities[parent] for parent in draw(_subsets(list(cardinalities)[:index]))}
        if gates and parents and draw(st.booleans()):
            definition = {"gate": draw(gates_over(kind, parents, levels))}
        else:
            definition = {"table": draw(rows(kind, prod(parents.values()), levels))}
        variables.append(Variable(name, states[name], list(parents), **definition))
    return Network(draw(st.permutations(variables)), kind)


@st.composite
def _subsets(draw, names, min_size=0):
    """Up to three of `names`, in any order."""
    return draw(st.permutations(names))[: draw(st.sampled_from([2, 1, 3, min_size]))]


@st.composite
def _potentials(draw, cardinalities):
    # One assignment is nonzero in every potential, so that Z is not 0.
    nonzero_assignment = {
        name: draw(st.integers(0, cardinality - 1)) for name, cardinality in cardinalities.items()
    }
    potentials = []
    for _ in range(draw(st.integers(0, len(cardinalities) + 2))):
        scope, flat_index = draw(_subsets(list(cardinalities), min_size=1)), 0
        table = [draw(DEGREES | st.just(7.0)) for _ in range(prod(cardinalities[name] for name in scope))]
        for name in scope:
            flat_index = flat_index * cardinalities[name] + nonzero_assignment[name]
        table[flat_index] = table[flat_index] or 2.0
        potentials.append(Potential(scope, table))
    return potentials


@st.composite
def evidence(draw, network):
    """Hard, set and soft findings and None, on some of the variables. It may be impossible."""
    weights = DEGREES if network.kind.startswith("possibilistic") else DEGREES | st.just(4.0)
    findings = {}
    for name in draw(st.lists(st.sampled_from(network.variables), unique=True)):
        state = st.sampled_from(network.states(name))
        soft = st.fixed_dictionaries(dict.fromkeys(network.states(name), weights))
        partial = st.dictionaries(state, weights, min_size=1)
        findings[name] = draw(state | st.lists(state, min_size=1, unique=True) | soft | partial | st.none())
    return findings
