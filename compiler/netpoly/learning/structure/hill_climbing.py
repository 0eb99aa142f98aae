"""Hill climbing with a tabu list and random restarts. Among tied moves, the lowest variable index wins."""

from math import prod

import numpy as np

from netpoly.learning.data.counting import Graph
from netpoly.learning.options import MAX_CPT_SIZE
from netpoly.learning.structure.constraints import Constraints
from netpoly.learning.structure.scores import FamilyScorer
from netpoly.learning.structure.search_problem import SearchProblem
from netpoly_runtime.backends.cpu.jit import jit_kernel


def run_hill_climbing(problem: SearchProblem) -> Graph:
    """Search from the initial graph, then from `restarts` perturbations of the best graph so far."""
    options, scorer = problem.options, problem.create_scorer("bic")
    random = np.random.default_rng(options.seed)
    state = _SearchState(scorer, problem.constraints)
    best_graph, best_score = problem.constraints.initial, -np.inf
    for restart in range(options.restarts + 1):
        state.set_graph(best_graph)
        if restart:
            state.perturb_graph(random)
        graph, score = _run_tabu_search(state, options.tabu, scorer.tolerance)
        if score > best_score + scorer.tolerance:
            best_graph, best_score = graph, score
        problem.on_progress(restart + 1, options.restarts + 1)
    return best_graph


def _run_tabu_search(state: "_SearchState", tabu_length: int, tolerance: float) -> tuple[Graph, float]:
    """Apply the best move, even at a loss, until `tabu_length` consecutive moves find no better graph.

    The variable pairs of the last `tabu_length` moves are excluded, unless a move gives a new best score.
    """
    score = state.refresh_scores()
    best_graph, best_score = tuple(state.graph), score
    tabu_pairs = np.zeros((min(tabu_length, len(state.graph) ** 2), 2), np.int64)  # (0, 0) is never a move.
    move_count = non_improving_count = 0
    while True:
        min_gain = best_score - score + tolerance
        parent, child, is_reversal, is_improving = _select_move(
            state.toggle_gains, state.is_parent, state.is_ancestor, tabu_pairs, min_gain, tolerance
        )
        non_improving_count = 0 if is_improving else non_improving_count + 1
        if non_improving_count > tabu_length or parent < 0:
            return best_graph, best_score
        state.toggle_arc(parent, child)
        if is_reversal:
            state.toggle_arc(child, parent)
        if tabu_length:
            tabu_pairs[move_count % len(tabu_pairs)] = parent, child
        move_count, score = move_count + 1, state.refresh_scores()
        if is_improving:
            best_graph, best_score = tuple(state.graph), score


class _SearchState:
    """A DAG that changes one arc at a time, with its transitive closure and the gain of every move.

    The first axis of every matrix is the child or descendant.
    """

    def __init__(self, scorer: FamilyScorer, constraints: Constraints) -> None:
        variable_count = len(constraints.required)
        self._scorer, self._constraints = scorer, constraints
        self.graph: list[tuple[int, ...]] = [()] * variable_count
        self.is_parent = np.zeros((variable_count, variable_count), bool)
        self.is_ancestor = np.eye(variable_count, dtype=bool)  # A variable counts as its own ancestor.
        self.toggle_gains = np.empty((variable_count, variable_count))
        self._can_toggle = constraints.allowed.T.copy()
        for child, (initial, required) in enumerate(
            zip(constraints.initial, constraints.required, strict=True)
        ):
            for parent in initial:
                self._can_toggle[child, parent] = parent not in required
        self._family_scores = [0.0] * variable_count
        self._stale_children = set(range(variable_count))
        self._cached_scores: dict[tuple[int, tuple[int, ...]], tuple[float, np.ndarray]] = {}

    def refresh_scores(self) -> float:
        """Update `toggle_gains`, and return the graph's score."""
        for child in self._stale_children:
            key = _, parents = child, self.graph[child]
            if key not in self._cached_scores:
                is_candidate = self._can_toggle[child]
                if len(parents) >= self._constraints.max_parents:
                    is_candidate = is_candidate & self.is_parent[child]
                self._cached_scores[key] = self._scorer.score_toggles(child, parents, is_candidate)
            self._family_scores[child], self.toggle_gains[child] = self._cached_scores[key]
        self._stale_children.clear()
        return sum(self._family_scores)

    def toggle_arc(self, parent: int, child: int) -> None:
        self.graph[child] = tuple(sorted({parent}.symmetric_difference(self.graph[child])))
        self._stale_children.add(child)
        _toggle_arc(self.is_parent, self.is_ancestor, parent, child)

    def set_graph(self, graph: Graph) -> None:
        # Removals come first, so that no intermediate graph has a cycle.
        for source, destination in ((self.graph.copy(), graph), (graph, self.graph)):
            for child, parents in enumerate(source):
                for parent in set(parents).difference(destination[child]):
                    self.toggle_arc(parent, child)

    def perturb_graph(self, random: np.random.Generator) -> None:
        """Reverse, or else remove, a quarter of the arcs: wrong directions cause most local optima."""
        arcs = np.argwhere(self.is_parent.T)
        for parent, child in random.permutation(arcs)[: len(arcs) // 4 + 1].tolist():
            if self._can_toggle[child, parent]:
                self.toggle_arc(parent, child)
                if self._can_add_arc(child, parent):
                    self.toggle_arc(child, parent)

    def _can_add_arc(self, parent: int, child: int) -> bool:
        parents = self.graph[child]
        return (
            len(parents) < self._constraints.max_parents
            and self._can_toggle[child, parent]
            and not self.is_ancestor[parent, child]
            and prod(self._scorer.cardinalities[member] for member in (*parents, parent, child))
            <= MAX_CPT_SIZE
        )


@jit_kernel
def _select_move(
    toggle_gains: np.ndarray,
    is_parent: np.ndarray,
    is_ancestor: np.ndarray,
    tabu_pairs: np.ndarray,
    min_gain: float,
    tolerance: float,
) -> tuple[int, int, bool, bool]:
    """Return (parent, child, is_reversal, is_improving) for the best move; the parent is -1 if there is none.

    `tabu_pairs` applies only if no move gains more than `min_gain`.
    """
    size = len(toggle_gains)
    gains = np.full((2, size, size), -np.inf)  # (add or remove, reverse) × parent × child
    for child in range(size):
        for parent in range(size):
            if not is_ancestor[parent, child]:
                gains[0, parent, child] = toggle_gains[child, parent]
            if is_parent[child, parent]:
                path_count = 0
                for other in range(size):
                    path_count += is_parent[child, other] & is_ancestor[other, parent]
                if path_count == 1:
                    gains[1, parent, child] = toggle_gains[child, parent] + toggle_gains[parent, child]
    flat_gains = gains.ravel()
    max_gain = _find_maximum(flat_gains)
    is_improving = max_gain > min_gain
    if not is_improving:
        for index in range(len(tabu_pairs)):
            first, second = tabu_pairs[index, 0], tabu_pairs[index, 1]
            for kind in range(2):
                gains[kind, first, second] = gains[kind, second, first] = -np.inf
        max_gain = _find_maximum(flat_gains)
    if max_gain == -np.inf:
        return -1, -1, False, False
    index = 0
    while flat_gains[index] < max_gain - tolerance:
        index += 1
    return index // size % size, index % size, index >= size * size, is_improving


@jit_kernel
def _find_maximum(values: np.ndarray) -> float:
    """Unlike `values.max()`, this does not test for NaN."""
    maximum = -np.inf
    for value in values:
        maximum = max(maximum, value)
    return maximum


@jit_kernel
def _toggle_arc(is_parent: np.ndarray, is_ancestor: np.ndarray, parent: int, child: int) -> None:
    """Add or remove the arc, and recompute the ancestors of the child's descendants in topological order."""
    is_parent[child, parent] = not is_parent[child, parent]
    size = len(is_parent)
    stale_parent_counts, stack, stack_size = np.zeros(size, np.int64), np.full(size, child), 1
    for variable in range(size):
        if is_ancestor[variable, child]:
            for other in range(size):
                stale_parent_counts[other] += is_parent[other, variable]
    while stack_size:
        stack_size -= 1
        variable = stack[stack_size]
        for other in range(size):
            is_ancestor[variable, other] = other == variable
        for other in range(size):
            if is_parent[variable, other]:
                for ancestor in range(size):
                    is_ancestor[variable, ancestor] |= is_ancestor[other, ancestor]
            elif is_parent[other, variable]:
                stale_parent_counts[other] -= 1
                if not stale_parent_counts[other]:
                    stack[stack_size] = other
                    stack_size += 1
