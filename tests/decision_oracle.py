"""Influence diagrams by enumeration of policies over the joint table, and strategies for small ones."""

from itertools import product
from math import prod

import numpy as np
from hypothesis import strategies as st

import oracle
import strategies
from netpoly import InfluenceDiagram, Utility, Variable

UTILITIES = st.sampled_from([1.0, 0.0, -1.0, 3.0, -7.5, 10.0, 0.25, -2.0, 100.0, -1e23])


@st.composite
def diagrams(draw, kind="bayesian", max_variables=6):
    """With gates, zeros, ties and one-state variables. The names are in topological order."""
    names = [f"V{index}" for index in range(draw(st.sampled_from(range(max_variables, 0, -1))))]
    sizes = {name: draw(st.sampled_from([2, 2, 2, 3, 2, 2, 1])) for name in names}
    decisions = draw(st.permutations(names))[: draw(st.sampled_from([2, 3, 2, 1, 3, 0]))]

    def draw_parents(candidates, counts):
        return {
            name: sizes[name] for name in draw(st.permutations(candidates))[: draw(st.sampled_from(counts))]
        }

    variables = []
    for index, name in enumerate(names):
        parents, definition = draw_parents(names[:index], [1, 2, 1, 0]), {}
        if name not in decisions and parents and draw(st.integers(0, 3)) == 3:
            definition["gate"] = draw(strategies.gates_over(kind, parents, sizes[name]))
        elif name not in decisions:
            definition["table"] = draw(strategies.rows(kind, prod(parents.values()), sizes[name]))
        variables.append(
            Variable(name, [f"s{state}" for state in range(sizes[name])], list(parents), **definition)
        )
    utilities, entries = [], UTILITIES if kind == "bayesian" else strategies.DEGREES
    for index in range(draw(st.sampled_from([2, 1, 3, 4, 0 if decisions else 1]))):
        parents = draw_parents(names, [2, 3, 2, 3, 1, 0])
        table = np.reshape([draw(entries) for _ in range(prod(parents.values()))], list(parents.values()))
        utilities.append(Utility(f"U{index}", list(parents), table))
    return InfluenceDiagram(draw(st.permutations(variables)), decisions, utilities, kind)


@st.composite
def evidence(draw, diagram):
    """Options for some decisions, and any findings on the variables that depend on no other decision."""
    made = [name for name in diagram.decisions if draw(st.integers(0, 3)) == 3]
    findings = draw(strategies.evidence(diagram.network))
    open_decisions = set(diagram.decisions).difference(made)
    return {name: draw(st.sampled_from(diagram.states(name))) for name in made} | {
        name: finding
        for name, finding in findings.items()
        if name not in made and open_decisions.isdisjoint(list_ancestors(diagram.network, name))
    }


def list_ancestors(network, name):
    """Includes `name`."""
    return {name}.union(*(list_ancestors(network, parent) for parent in network.parents(name)))


def list_information(diagram, no_forgetting):
    information = {name: set(diagram.parents(name)) for name in diagram.decisions}
    for name, earlier in product(diagram.decisions, repeat=2):
        if no_forgetting and earlier != name and earlier in list_ancestors(diagram, name):
            information[name] |= {earlier, *diagram.parents(earlier)}
    return information


class Oracle:
    """criterion: "expected", "optimistic" or "pessimistic"."""

    def __init__(self, diagram, findings, criterion):
        self.diagram, self.criterion = diagram, criterion
        self.open_decisions = [name for name in diagram.decisions if findings.get(name) is None]
        self.shape = [len(diagram.states(name)) for name in diagram.variables]
        self.indices = dict(zip(diagram.variables, np.indices(self.shape), strict=True))
        weights = np.reshape(list(oracle.compute_joint(diagram.network, findings).values()), self.shape)
        tables = [
            diagram.table(name)[tuple(map(self.indices.get, diagram.parents(name)))]
            for name in diagram.utilities
        ]
        self.is_possible, tables = weights.any(), [np.broadcast_to(table, self.shape) for table in tables]
        if criterion == "expected":
            self.utility = sum(tables, np.zeros(self.shape))
            self.weights = weights / (weights.sum() or 1) * self._count_states(self.open_decisions)
        else:
            self.utility = np.min([np.ones(self.shape), *tables], axis=0)
            self.weights = np.where(weights == weights.max(), 1, weights)

    def count_candidates(self, information):
        counts = [
            self._count_states([name]) ** self._count_states(information[name])
            for name in self.open_decisions
        ]
        return prod(sorted(counts)[:-1])

    def evaluate(self, is_chosen):
        """is_chosen: which joint states the policies allow."""
        weights, utility = self.weights[is_chosen], self.utility[is_chosen]
        if self.criterion == "expected":
            return weights @ utility
        if self.criterion == "optimistic":
            return np.minimum(weights, utility).max(initial=0)
        return np.maximum(1 - weights, utility).min(initial=1)

    def evaluate_policies(self, policies, rank=0):
        """rank: which of the tied options to take."""
        is_chosen = np.ones(self.shape, bool)
        for name in self.open_decisions:
            policy, options = policies[name], self.diagram.states(name)
            rows = product(*map(self.diagram.states, policy.parents))
            choices = [options.index(policy.get(row, options)[rank]) for row in rows]
            is_chosen &= np.take(choices, self._number_rows(policy.parents)) == self.indices[name]
        return self.evaluate(is_chosen)

    def find_optimum(self, information):
        """Enumerate all the policies but the largest, whose rows are then independent."""
        names = sorted(
            self.open_decisions,
            key=lambda name: self._count_states([name]) ** self._count_states(information[name]),
        )
        rows = {name: self._number_rows(information[name]) for name in names}
        candidates = (
            product(range(self._count_states([name])), repeat=self._count_states(information[name]))
            for name in names[:-1]
        )
        best = -np.inf
        for policies in product(*candidates):
            is_chosen = np.ones(self.shape, bool)
            for name, choices in zip(names, policies, strict=False):
                is_chosen &= np.take(choices, rows[name]) == self.indices[name]
            for last in names[-1:]:
                for row in range(self._count_states(information[last])):
                    in_row = is_chosen & (rows[last] == row)
                    options = range(self._count_states([last]))
                    option = np.argmax(
                        [self.evaluate(in_row & (self.indices[last] == each)) for each in options]
                    )
                    is_chosen &= ~in_row | (self.indices[last] == option)
            best = max(best, self.evaluate(is_chosen))
        return best

    def _number_rows(self, names):
        rows = np.zeros(self.shape, int)
        for name in names:
            rows = rows * self._count_states([name]) + self.indices[name]
        return rows

    def _count_states(self, names):
        return prod(len(self.diagram.states(name)) for name in names)
