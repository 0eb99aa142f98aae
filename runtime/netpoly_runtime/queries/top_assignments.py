"""`find_top_assignments`: the best joint states, by Lawler's partitioning around each MPE.

After the best assignment of a set is taken, the others fall into disjoint sets: those that agree with it up
to one variable, and differ there. Each such set is evidence, and so a row for the MPE program.
"""

import heapq
from itertools import count as count_from
from typing import NamedTuple

import numpy as np

from netpoly_runtime.errors import TooLarge
from netpoly_runtime.evidence.indicators import Evidence
from netpoly_runtime.ir.program import ProgramKind
from netpoly_runtime.queries.context import QueryContext
from netpoly_runtime.queries.most_probable import Assignment, estimate_traceback_seconds, trace_rows
from netpoly_runtime.results.text import format_table
from netpoly_runtime.schema import Schema
from netpoly_runtime.utils.arguments import require_integer
from netpoly_runtime.utils.progress_bar import show_progress

MAX_STORED_INDICATORS = 2**27
"""The limit on the number of assignments × the states of all variables."""


class _Partition:
    """The assignments that `lam` allows, other than `states`, in one subset for each open variable."""

    def __init__(self, schema: Schema, owners: np.ndarray, lam: np.ndarray, states: np.ndarray) -> None:
        starts = np.fromiter(schema.indicator_start.values(), np.int64)
        self._lam, self._owners, self._selected = lam, owners, starts + states
        self.variables = np.flatnonzero(np.add.reduceat(lam > 0, starts) > 1)

    def create_indicators(self, start: int, stop: int) -> np.ndarray:
        """Return the evidence of the subsets from `start` to `stop`, as rows."""
        variables, fixed = self.variables[start:stop], np.zeros_like(self._lam)
        fixed[self._selected] = self._lam[self._selected]
        lam = np.where(self._owners < variables[:, None], fixed, self._lam)
        lam[np.arange(len(variables)), self._selected[variables]] = 0
        return lam


class _Candidate(NamedTuple):
    """The best assignment of a subset. Candidates sort best first, and then in the order of discovery."""

    negated_log_value: float
    sequence_number: int
    states: np.ndarray
    partition: _Partition | None = None
    subset: int = 0


def find_top_assignments(context: QueryContext, count: int, evidence: Evidence | None) -> list[Assignment]:
    require_integer("count", count)
    lam, names = context.encode_evidence(evidence), context.schema.variables
    engine, inputs, log_partition = context.select_traceback("top", ProgramKind.MPE, names, lam)
    schema = engine.schema
    count = min(int(count), schema.count_joint_states(names))
    if count > (max_count := MAX_STORED_INDICATORS // len(inputs)):
        raise TooLarge(f"count={count:,} exceeds the maximum of {max_count:,} for this network.")
    states, log_values = trace_rows(engine, names, lambda *_: inputs[None], 1, 1)
    if log_values[0] == -np.inf:
        raise context.create_impossible_error(lam)

    owners = np.arange(len(names)).repeat([len(labels) for labels in schema.states.values()])
    heap, numbers = [_Candidate(-float(log_values[0]), 0, states[:, 0])], count_from(1)
    assignments: list[Assignment] = []
    seconds = count * len(names) * estimate_traceback_seconds(engine) / 2
    with show_progress("Finding assignments", count, seconds) as advance:
        while heap and len(assignments) < count:
            best = heapq.heappop(heap)
            pairs = zip(schema.states.items(), best.states.tolist(), strict=True)
            labels = {name: domain[state] for (name, domain), state in pairs}
            assignments.append(Assignment(labels, -best.negated_log_value - log_partition))
            advance(1)
            if not (remaining_count := count - len(assignments)):
                break
            if best.partition:
                inputs = best.partition.create_indicators(best.subset, best.subset + 1)[0]
            partition = _Partition(schema, owners, inputs, best.states)
            states, log_values = trace_rows(
                engine, names, partition.create_indicators, len(partition.variables), None
            )
            # A subset's best cannot exceed that of its set, except by rounding.
            negated = np.maximum(-log_values, best.negated_log_value)
            for subset in np.argsort(negated, kind="stable")[:remaining_count].tolist():
                if negated[subset] < np.inf:
                    key = float(negated[subset]), next(numbers)
                    heapq.heappush(heap, _Candidate(*key, states[:, subset].copy(), partition, subset))
            if len(heap) > 2 * remaining_count:
                heap = heapq.nsmallest(remaining_count, heap)
    return assignments


def format_assignments(assignments: list[Assignment]) -> str:
    """Return a table with a column for each assignment."""
    header = "variable", *(str(rank) for rank in range(1, len(assignments) + 1))
    rows = [(name, *(each.states[name] for each in assignments)) for name in assignments[0].states]
    return format_table([header, *rows, ("log_value", *(f"{each.log_value:.6g}" for each in assignments))])
