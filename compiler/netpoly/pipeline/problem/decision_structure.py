"""What each decision of a diagram knows, and so the axes of its policy."""

import math
from itertools import pairwise

import networkx as nx

from netpoly.network.diagram import InfluenceDiagram
from netpoly_runtime.decisions.relevance import analyse_relevance
from netpoly_runtime.decisions.structure import Criterion, Structure
from netpoly_runtime.errors import ModelError, NetpolyError, TooLarge

MAX_POLICY_ENTRIES = 2**21
"""The limit on the entries of all policies: for each, the options times the joint states of its parents."""


def build_structure(
    diagram: InfluenceDiagram, no_forgetting: bool | None = None, criterion: str | None = None
) -> Structure:
    cardinalities = {name: len(diagram.states(name)) for name in diagram.variables}
    decisions, no_forgetting = order_decisions(diagram, no_forgetting)
    selected_criterion = _select_criterion(diagram, criterion)
    parents = {name: diagram.parents(name) for name in diagram.variables}
    utilities = tuple(tuple(diagram.utility(name).parents) for name in diagram.utilities)
    parents |= list_information(diagram, decisions, no_forgetting)
    if no_forgetting:
        # A parent that is not requisite with a finding on every variable is never requisite.
        relevance = analyse_relevance(parents, utilities, decisions, cardinalities, selected_criterion)
        parents |= {name: relevance[name].parents for name in decisions}
    for name in decisions:
        parents[name] = tuple(parent for parent in parents[name] if cardinalities[parent] > 1)
    structure = Structure(cardinalities, parents, decisions, utilities, no_forgetting, selected_criterion)
    _validate_policy_size(structure)
    _validate_total_utility(diagram)
    return structure


def order_decisions(diagram: InfluenceDiagram, no_forgetting: bool | None) -> tuple[tuple[str, ...], bool]:
    """Return the decisions in topological order, and `no_forgetting` with its default applied."""
    if no_forgetting not in (None, True, False):
        raise NetpolyError(f"no_forgetting must be True, False or None, not {no_forgetting!r}.")
    graph = nx.DiGraph((parent, name) for name in diagram.variables for parent in diagram.parents(name))
    graph.add_nodes_from(diagram.variables)
    index, is_decision = {name: index for index, name in enumerate(diagram.variables)}, set(diagram.decisions)
    order = nx.lexicographical_topological_sort(graph, key=lambda name: (name in is_decision, index[name]))
    decisions = tuple(name for name in order if name in is_decision)
    unordered = next((pair for pair in pairwise(decisions) if not nx.has_path(graph, *pair)), None)
    if no_forgetting and unordered:
        raise ModelError(
            f"no_forgetting needs an order of the decisions, but no directed path joins {unordered[0]!r} and "
            f"{unordered[1]!r}. Make the earlier one a parent of the later one."
        )
    return decisions, unordered is None if no_forgetting is None else bool(no_forgetting)


def list_information(
    diagram: InfluenceDiagram, decisions: tuple[str, ...], no_forgetting: bool
) -> dict[str, tuple[str, ...]]:
    """Return what each of the ordered `decisions` knows."""
    information: dict[str, tuple[str, ...]] = {}
    remembered: tuple[str, ...] = ()
    for name in decisions:
        information[name] = tuple(dict.fromkeys((*remembered, *diagram.parents(name))))
        if no_forgetting:
            remembered = (*information[name], name)
    return information


def _select_criterion(diagram: InfluenceDiagram, criterion: str | None) -> Criterion:
    if diagram.kind == "bayesian":
        if criterion is not None:
            raise NetpolyError("criterion applies only to a possibilistic diagram, and this one is Bayesian.")
        return "expected"
    if criterion not in (None, "optimistic", "pessimistic"):
        raise NetpolyError(f"criterion must be 'optimistic' or 'pessimistic', not {criterion!r}.")
    return "optimistic" if criterion == "optimistic" else "pessimistic"


def _validate_total_utility(diagram: InfluenceDiagram) -> None:
    gains = {name: float(diagram.table(name).max(initial=0)) for name in diagram.utilities}
    if sum(gains.values()) == math.inf:
        raise ModelError(
            f"The sum of the utilities can overflow float64: {max(gains, key=gains.__getitem__)!r} has the "
            f"entry {max(gains.values()):g}. Divide all utilities by one constant."
        )


def _validate_policy_size(structure: Structure) -> None:
    if structure.policy_entry_count > MAX_POLICY_ENTRIES:
        name = max(structure.decisions, key=lambda name: math.prod(structure.get_policy_shape(name)))
        advice = "Compile with no_forgetting=False, so that it knows only its own parents."
        raise TooLarge(
            f"The policies need {min(structure.policy_entry_count, 10**300):.1e} entries, and the limit is "
            f"{MAX_POLICY_ENTRIES:,}. The decision {name!r} depends on {len(structure.parents[name])} "
            f"variables. {advice if structure.no_forgetting else 'Remove some of its parents.'}"
        )
