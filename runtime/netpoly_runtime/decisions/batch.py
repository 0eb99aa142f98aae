"""The options' values for many rows. Rows with the same decisions made share a schedule."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from math import prod

import numpy as np

from netpoly_runtime.decisions.evaluators import BatchEvaluator
from netpoly_runtime.decisions.programs import find_best_options
from netpoly_runtime.decisions.search import count_chunk_rows
from netpoly_runtime.decisions.solver import OptionParts, Solver
from netpoly_runtime.decisions.structure import PART_COUNT
from netpoly_runtime.evidence.codes import convert_codes_to_indicators
from netpoly_runtime.schema import Schema
from netpoly_runtime.utils.progress_bar import show_progress

_MIN_SEARCH_SECONDS = 1e-3
"""Per row, for the progress bar."""

_KEYS_PER_ROW = 16
"""Up to this ratio, a table of all keys is faster than a sort of the rows."""


@dataclass(frozen=True)
class EvidenceRows:
    schema: Schema
    codes: np.ndarray
    """(row_count, variable_count); -1 means unobserved."""
    weights: Mapping[str, np.ndarray]
    """{variable: (state_count, row_count)}; all ones where unobserved."""

    @cached_property
    def has_finding(self) -> np.ndarray:
        """(variable_count, row_count)."""
        has_finding = self.codes.T >= 0
        for name, weights in self.weights.items():
            has_finding[self.schema.variable_index[name]] = (weights != 1).any(axis=0)
        return has_finding

    def select_rows(self, rows: np.ndarray) -> "EvidenceRows":
        """Return a copy of `rows`, with the codes column-major."""
        weights = {name: matrix.take(rows, axis=1) for name, matrix in self.weights.items()}
        return EvidenceRows(self.schema, self.codes.T.take(rows, axis=1).T, weights)

    def list_findings(self) -> frozenset[str]:
        return frozenset(compress(self.schema.variables, np.asarray(self.has_finding.any(axis=1))))


def find_distinct_rows(
    columns: Sequence[np.ndarray], sizes: Sequence[int], row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return one row of each distinct value, and for every row the index of its representative.

    columns: each has `size` consecutive integer values, which start at 0 or -1.
    """
    keys, key_count = np.zeros(row_count, np.int64), 1
    for column, size in zip(columns, sizes, strict=True):
        if key_count * size > 2**62:
            distinct, keys = np.unique(keys, return_inverse=True)
            key_count = len(distinct)
        keys *= size
        keys += column
        key_count *= size
    if prod(sizes) > _KEYS_PER_ROW * row_count:
        return np.unique(keys, return_index=True, return_inverse=True)[1:]
    table = np.full(key_count, -1)  # A negative key wraps to an entry that no other key has.
    table[keys] = np.arange(row_count)
    used = np.flatnonzero(table >= 0)
    representatives, table[used] = table[used], np.arange(len(used))
    return representatives, table[keys]


def compute_log_evidence(solver: Solver, evidence: EvidenceRows, thread_count: int) -> np.ndarray:
    """No finding depends on a decision that is not made, so any of its options serves."""
    programs, codes = solver.programs, evidence.codes.copy("K")
    for name in programs.structure.decisions:
        column = codes[:, programs.schema.variable_index[name]]
        np.maximum(column, 0, out=column)
    parameters = programs.parameters.copy()
    parameters[programs.structure.weight_slice] = 0
    return BatchEvaluator(programs, codes, evidence.weights, parameters, thread_count).evaluate_value()[1]


def evaluate_option_rows(
    solver: Solver, evidence: EvidenceRows, log_evidence: np.ndarray, decision: str, thread_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (part, option, row), which (option, row) are best, and which rows are known to be optimal.

    A finding on `decision` itself is ignored. The parts are NaN in a row whose log evidence is not finite,
    or in which a finding depends on `decision`.
    """
    schema, structure, row_count = evidence.schema, solver.programs.structure, len(log_evidence)
    parts = np.full((PART_COUNT, structure.cardinalities[decision], row_count), np.nan)
    is_best = np.zeros(parts.shape[1:], bool)
    is_optimal, index = np.ones(row_count, bool), schema.variable_index
    has_consequence = evidence.has_finding[[index[name] for name in structure.dependents[decision]]].any(
        axis=0
    )
    others = [evidence.has_finding[index[name]] for name in structure.decisions if name != decision]
    for rows in _group_rows(others, np.isfinite(log_evidence) & ~has_consequence):
        group = evidence
        if len(rows) < row_count or evidence.has_finding[index[decision]].any():
            group = evidence.select_rows(rows)
            group.codes[:, index[decision]] = -1
        schedule = solver.get_schedule(group.list_findings() | {decision})
        if schedule.searched:
            results = _search_row_by_row(solver, group, decision)
            row_parts, is_optimal[rows], ranking_parts = (
                np.stack(field, -1) for field in zip(*results, strict=True)
            )
            parts[..., rows], is_best[:, rows] = row_parts, find_best_options(ranking_parts, axis=0)
            continue
        chunk_size = (
            count_chunk_rows(solver.programs) if schedule.stages or schema.possibilistic else len(rows)
        )
        for chunk in (slice(start, start + chunk_size) for start in range(0, len(rows), chunk_size)):
            weights = {name: matrix[:, chunk] for name, matrix in group.weights.items()}
            evaluator = BatchEvaluator(
                solver.programs, group.codes[chunk], weights, solver.get_parameters(schedule), thread_count
            )
            if schema.possibilistic:
                evaluator.condition_degrees(log_evidence[rows[chunk]])
            destination = chunk if len(rows) == row_count else rows[chunk]
            parts[..., destination], _, ranking_parts = solver.evaluate_options(evaluator, schedule, decision)
            is_best[:, destination] = find_best_options(ranking_parts, axis=0)
    return parts, is_best, is_optimal


def _group_rows(columns: Sequence[np.ndarray], is_selected: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the selected rows that agree in the Boolean `columns`."""
    rows = np.flatnonzero(is_selected)
    varying = [column for column in (each[rows] for each in columns) if column.any() and not column.all()]
    if varying:
        _, groups = find_distinct_rows(varying, [2] * len(varying), len(rows))
        yield from np.split(rows[groups.argsort(kind="stable")], np.bincount(groups).cumsum()[:-1])
    elif len(rows):
        yield rows


def _search_row_by_row(solver: Solver, evidence: EvidenceRows, decision: str) -> list[OptionParts]:
    """Each row's candidate policies are a batch of their own."""
    schema, row_count, results = evidence.schema, len(evidence.codes), []
    with show_progress("Solving rows", row_count, row_count * _MIN_SEARCH_SECONDS) as advance:
        for row in range(row_count):
            lam = convert_codes_to_indicators(schema, evidence.codes[row, None])[0]
            for name, weights in evidence.weights.items():
                lam[schema.get_indicator_slice(name)] = weights[:, row]
            findings = frozenset((decision, *compress(schema.variables, evidence.has_finding[:, row])))
            results.append(solver.evaluate_row_options(lam, findings, decision))
            advance(1)
    return results
