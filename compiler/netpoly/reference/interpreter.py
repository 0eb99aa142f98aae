"""The reference implementation: Hugin propagation over the junction tree, in NumPy.

It shares the network and the tree with the compiler, and nothing after them. Where the compiled circuit
multiplies floats and never divides, this works on logarithms and divides by old messages.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from netpoly.network.definition import Network, build_factor_graph, build_schema
from netpoly.network.document import from_stored_plain_document, to_stored_document
from netpoly.network.validation import require_nonzero_partition
from netpoly.pipeline.planning.search import find_plan
from netpoly.pipeline.problem.builders import build_posterior_problem
from netpoly_runtime.backends.protocol import BatchOutput, RowInputs, RowOutput
from netpoly_runtime.engines.row_by_row import evaluate_row_by_row
from netpoly_runtime.errors import TooLarge
from netpoly_runtime.evidence.indicators import Evidence
from netpoly_runtime.ir.parameters import ParameterLayout
from netpoly_runtime.model import Model
from netpoly_runtime.parameters.changes import apply_changes, count_variants, validate_variants
from netpoly_runtime.schema import Names, Schema

MAX_CLIQUE_ENTRIES = 2**29
"""The limit on the cliques' summed sizes, 4 GiB: unlike the compiler, the interpreter materialises them."""

_ENTRIES_PER_CLIQUE = 1000
"""The fixed cost of a clique, as a number of entries."""

Scope = Sequence[int]
Domains = dict[int, np.ndarray]
"""For each variable that evidence restricts, the states that it leaves."""


def create_interpreted_model(
    network: Network, targets: Names | None = None, inputs: Names | None = None
) -> Model:
    return InterpretedModel(network, build_schema(network, targets, inputs))


class InterpretedModel(Model):
    """It has no program to share with its variants, so each is interpreted from a network of its own."""

    def __init__(self, network: Network, schema: Schema) -> None:
        super().__init__(Interpreter(network, schema), network.fingerprint)
        self._network, self._schema = network, schema

    def replace_tables(self, tables: Mapping[Any, Any]) -> Model:
        return InterpretedModel(self._network.replace_tables(tables), self._schema)

    def do(self, settings: Mapping[str, Any]) -> Model:
        return InterpretedModel(self._network.do(settings), self._schema)

    def sweep_tables(
        self, tables: Mapping[Any, Any], evidence: Evidence | None = None, threads: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        document, lam = to_stored_document(self._network), self.indicators(evidence)
        variants = validate_variants(ParameterLayout(document), self._schema, tables)
        count = count_variants(variants)
        values, log_evidence = np.empty((count, self._schema.value_count)), np.empty(count)
        for index in range(count):
            changes = {block: entries[index] for block, entries in variants.items()}
            interpreter = Interpreter(
                from_stored_plain_document(apply_changes(document, changes)), self._schema
            )
            values[index], log_evidence[index] = interpreter.evaluate_row(lam)
        return values, log_evidence


class Interpreter:
    form = "interpreter"

    def __init__(self, network: Network, schema: Schema) -> None:
        plan = find_plan(build_posterior_problem(build_factor_graph(network, expand_gates=True), schema))
        self.schema = schema
        self._problem = plan.problem
        self._cliques = plan.cliques
        if (
            entries := sum(plan.problem.count_states(clique.scope) for clique in plan.cliques)
        ) > MAX_CLIQUE_ENTRIES:
            raise TooLarge(
                f"The interpreter would need {entries:.1e} entries, and its limit is "
                f"{MAX_CLIQUE_ENTRIES:.1e}. It would help to name the targets and inputs that you need, "
                "or to round a wide gate's weights."
            )
        self.work_estimate = entries + _ENTRIES_PER_CLIQUE * len(plan.cliques)
        self._uses_logs = schema.semiring.divides
        self._multiply = np.add if self._uses_logs else np.minimum
        self._zero, self._one = (-np.inf, 0.0) if self._uses_logs else (0.0, 1.0)
        self._clique_by_leaf = {
            leaf: index for index, clique in enumerate(self._cliques) for leaf in clique.leaves
        }
        self._log_partition = 0.0
        if schema.kind == "markov":
            self._log_partition = self.evaluate_row(np.ones(schema.indicator_count))[1]
            require_nonzero_partition(self._log_partition)

    def warm(self) -> None:
        """There is nothing to compile."""

    def evaluate_batch(
        self,
        state_codes: np.ndarray,
        target_indices: Sequence[int],
        thread_count: int,
        row_inputs: RowInputs | None = None,
    ) -> BatchOutput:
        return evaluate_row_by_row(self.schema, self.evaluate_row, state_codes, target_indices, row_inputs)

    def evaluate_row(self, lam: np.ndarray) -> RowOutput:
        impossible = np.full(self.schema.value_count, np.nan), -np.inf
        states = self._find_domains(lam)
        if any(len(remaining) == 0 for remaining in states.values()):
            return impossible
        with np.errstate(divide="ignore", under="ignore"):
            beliefs, messages, log_evidence = self._collect_messages(lam, states)
            if log_evidence == -np.inf:
                return impossible
            self._distribute_messages(beliefs, messages)
            values = [self._compute_posterior(beliefs, leaf, states) for leaf in self._problem.outputs]
        return np.concatenate(values), log_evidence - self._log_partition

    def draw_possible_assignments(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Draw joint assignments that are possible, as codes; -1 for pruned variables."""
        with np.errstate(divide="ignore", under="ignore"):
            beliefs, _, _ = self._collect_messages(np.ones(self.schema.indicator_count), {})
        assignments = np.full((count, len(self._problem.cardinalities)), -1)
        for assignment in assignments:
            for clique, belief in zip(self._cliques, beliefs, strict=True):
                free = [variable for variable in clique.scope if assignment[variable] < 0]
                remaining = belief[tuple(slice(None) if v in free else assignment[v] for v in clique.scope)]
                flat_index = rng.choice(np.flatnonzero(remaining > self._zero))
                assignment[free] = np.unravel_index(flat_index, remaining.shape) if free else ()
        return list(assignments[:, : len(self.schema.variables)])

    def draw_clique(self, rng: np.random.Generator) -> Scope:
        """Return the variables of a random clique."""
        return self._cliques[rng.integers(len(self._cliques))].scope

    def _find_domains(self, lam: np.ndarray) -> Domains:
        states = {}
        for leaf in self._problem.leaves:
            if leaf.constant is None:
                weights = lam[leaf.start : leaf.start + self._problem.count_states(leaf.scope)]
                if not weights.all():
                    states[leaf.scope[0]] = np.flatnonzero(weights)
        return states

    def _compute_potential(self, index: int, lam: np.ndarray, states: Domains) -> np.ndarray:
        """Return the ⊗ of one clique's tables and indicators."""
        clique, sizes = self._cliques[index], self._problem.cardinalities
        belief = np.full([len(states[v]) if v in states else sizes[v] for v in clique.scope], self._one)
        for leaf in (self._problem.leaves[number] for number in clique.leaves):
            flat = (
                leaf.constant.to_flat_array() if leaf.constant else lam[leaf.start :][: sizes[leaf.scope[0]]]
            )
            table = flat.reshape([sizes[variable] for variable in leaf.scope])
            for axis, variable in enumerate(leaf.scope):
                if variable in states:
                    table = table.take(states[variable], axis)
            table = np.log(table) if self._uses_logs else table
            self._absorb_table(belief, clique.scope, table.transpose(np.argsort(leaf.scope)), leaf.scope)
        return belief

    def _collect_messages(self, lam: np.ndarray, states: Domains) -> tuple[list[np.ndarray], dict, float]:
        beliefs = [self._compute_potential(index, lam, states) for index in range(len(self._cliques))]
        messages: dict[int, tuple[set[int], np.ndarray]] = {}
        log_scale = 0.0
        for index, clique in reversed(list(enumerate(self._cliques))):
            if self._uses_logs:
                # Logarithms near 0 keep their digits along a long chain.
                maximum = float(beliefs[index].max())
                if maximum == -np.inf:
                    return beliefs, messages, maximum
                beliefs[index] -= maximum
                log_scale += maximum
            if clique.parent is not None:
                parent_scope = self._cliques[clique.parent].scope
                separator = set(clique.scope).intersection(parent_scope)
                messages[index] = separator, self._project_belief(beliefs[index], clique.scope, separator)
                self._absorb_table(beliefs[clique.parent], parent_scope, messages[index][1], separator)
        total = self._project_belief(beliefs[0], self._cliques[0].scope, ())
        return beliefs, messages, log_scale + float(total if self._uses_logs else np.log(total))

    def _distribute_messages(self, beliefs: list[np.ndarray], messages: dict) -> None:
        for index, clique in enumerate(self._cliques):
            if clique.parent is not None:
                separator, old = messages[index]
                new = self._project_belief(
                    beliefs[clique.parent], self._cliques[clique.parent].scope, separator
                )
                # Under min, counting the old message twice changes nothing.
                update = new - np.where(old == -np.inf, 0, old) if self._uses_logs else new
                self._absorb_table(beliefs[index], clique.scope, update, separator)

    def _compute_posterior(self, beliefs: list[np.ndarray], leaf: int, states: Domains) -> np.ndarray:
        (variable,), index = self._problem.leaves[leaf].scope, self._clique_by_leaf[leaf]
        joint = np.full(self._problem.cardinalities[variable], self._zero)
        marginal = self._project_belief(beliefs[index], self._cliques[index].scope, (variable,))
        joint[states.get(variable, slice(None))] = marginal
        if self._uses_logs:
            joint = np.exp(joint - joint.max())
        if self.schema.possibilistic:
            return np.where(joint >= joint.max() * (1 - self.schema.semiring.tie_tolerance), 1.0, joint)
        return joint / joint.sum()

    def _absorb_table(self, belief: np.ndarray, scope: Scope, table: np.ndarray, table_scope: Any) -> None:
        """belief ⊗= table, whose axes are the variables `table_scope`, in ascending order."""
        shape = [size if v in table_scope else 1 for v, size in zip(scope, belief.shape, strict=True)]
        self._multiply(belief, table.reshape(shape), out=belief)

    def _project_belief(self, belief: np.ndarray, scope: Scope, onto: Any) -> np.ndarray:
        axes = tuple(axis for axis, variable in enumerate(scope) if variable not in onto)
        maximum = belief.max(axes, keepdims=True)
        if axes and not self.schema.possibilistic:
            shift = np.where(maximum == -np.inf, 0, maximum)
            maximum = shift + np.log(np.exp(belief - shift).sum(axes, keepdims=True))
        return np.asarray(maximum).squeeze(axes)
