"""`DecisionScorer`: adds each option's value, and the best option, to the rows of a table."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from netpoly_runtime.dataframes.adapters import wrap_frame
from netpoly_runtime.dataframes.column_reader import InvalidCells
from netpoly_runtime.dataframes.encoding import ColumnSeparators, format_row_index, raise_for_invalid_cells
from netpoly_runtime.dataframes.scorer import (
    LOG_EVIDENCE_COLUMN,
    ScoreOptions,
    TableScorer,
    build_best_column,
)
from netpoly_runtime.decisions.batch import (
    EvidenceRows,
    compute_log_evidence,
    evaluate_option_rows,
    find_distinct_rows,
)
from netpoly_runtime.decisions.findings import describe_unmade_decision
from netpoly_runtime.decisions.solver import Solver
from netpoly_runtime.errors import TableError
from netpoly_runtime.schema import Names
from netpoly_runtime.utils.threads import get_thread_count

_SAMPLED_ROW_COUNT, _MIN_DISTINCT_FRACTION = 4096, 0.99


class DecisionScorer(TableScorer):
    """The targets are decisions. context: a `DecisionContext`."""

    def __init__(
        self, context: Any, header: Sequence[Any], targets: Names | None = None, **keywords: Any
    ) -> None:
        for name in ("explain", "mpe"):
            if keywords.get(name):
                raise TableError(f"The option {name!r} does not apply to an influence diagram.")
        self._solver: Solver = context.solver
        structure = self._solver.programs.structure
        self._may_search = not structure.no_forgetting and len(structure.decisions) > 1
        super().__init__(context.schema, header, targets, ScoreOptions.from_keywords(keywords))
        self._unread_decisions = set(self.targets).intersection(header).difference(self.columns.hard)
        for name in structure.decisions:
            if name in self.columns.soft:
                raise TableError(f"{name!r} is a decision, so it takes one column of options, not weights.")

    def _list_result_columns(self) -> list[str]:
        states = self.schema.states
        names = [f"EU({name}={option})" for name in self.targets for option in states[name]]
        names += [*(f"best({name})" for name in self.targets), LOG_EVIDENCE_COLUMN]
        return (
            names + ["is_optimal"] * self._may_search + ["flag_reason"] * (self.options.on_unknown == "flag")
        )

    def __call__(
        self,
        table: Any,
        format_row: Callable[[int], str] = format_row_index,
        get_separators: Callable[[], ColumnSeparators] | None = None,
    ) -> tuple[Any, int]:
        schema, frame = self.schema, wrap_frame(table)
        codes, weights, invalid = self.encode_evidence(frame, format_row, get_separators)
        evidence = EvidenceRows(schema, codes, {name: matrix.T for name, matrix in weights.items()})
        invalid += self._find_unmade_decisions(evidence)
        if self.options.on_unknown != "flag":
            raise_for_invalid_cells(invalid, format_row)
        is_flagged = np.zeros(len(codes), bool)
        for cells in invalid:
            is_flagged[cells.rows] = True
        # Hard evidence often repeats, and a solution costs more than a look-up.
        if weights or self._is_mostly_distinct(codes, is_flagged):
            results = self._compute_results(evidence, is_flagged)
        else:
            rows, inverse = self._find_distinct_rows(codes, is_flagged)
            distinct_results = self._compute_results(evidence.select_rows(rows), is_flagged[rows])
            results = [column.take(inverse) for column in distinct_results]
        log_evidence = results[self.result_columns.index(LOG_EVIDENCE_COLUMN)]
        return self._append_results(frame, results, invalid), int(np.count_nonzero(log_evidence == -np.inf))

    def _find_distinct_rows(self, codes: np.ndarray, is_flagged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        columns = [codes[:, self.schema.variable_index[name]] for name in self.columns.hard]
        sizes = [len(self.schema.states[name]) + 1 for name in self.columns.hard]
        return find_distinct_rows([*columns, is_flagged], [*sizes, 2], len(codes))

    def _is_mostly_distinct(self, codes: np.ndarray, is_flagged: np.ndarray) -> bool:
        """Whether a sample of a long table has almost no repeats."""
        if (step := len(codes) // _SAMPLED_ROW_COUNT) < 2:
            return False
        rows, inverse = self._find_distinct_rows(codes[::step], is_flagged[::step])
        return len(rows) > _MIN_DISTINCT_FRACTION * len(inverse)

    def _compute_results(self, evidence: EvidenceRows, is_flagged: np.ndarray) -> list[np.ndarray]:
        schema, thread_count = self.schema, get_thread_count(self.options.threads)
        log_evidence = np.where(
            is_flagged, np.nan, compute_log_evidence(self._solver, evidence, thread_count)
        )
        values, best, is_optimal = [], [], np.ones(len(log_evidence), bool)
        for name in self.targets:
            parts, is_best, is_exact = evaluate_option_rows(
                self._solver, evidence, log_evidence, name, thread_count
            )
            values += list(self._solver.programs.compute_utility(parts))
            best.append(
                build_best_column(schema.states[name], np.where(np.isnan(values[-1]), np.nan, is_best))
            )
            is_optimal &= is_exact
        return [*values, *best, log_evidence, *[is_optimal] * self._may_search]

    def _find_unmade_decisions(self, evidence: EvidenceRows) -> list[InvalidCells]:
        """Return the cells whose findings depend on a decision that their row does not have."""
        index, invalid = evidence.schema.variable_index, []
        for decision, dependents in self._solver.programs.structure.dependents.items():
            is_unreported = ~evidence.has_finding[index[decision]]
            for variable, column in self.columns.list_columns():
                if variable in dependents:
                    rows = np.flatnonzero(is_unreported & evidence.has_finding[index[variable]])
                    reasons = np.full(len(rows), self._describe_unmade_decision(decision, variable), object)
                    invalid += [InvalidCells(column, rows, reasons)] if len(rows) else []
                    is_unreported[rows] = False
        return invalid

    def _describe_unmade_decision(self, decision: str, variable: str) -> str:
        if decision in self._unread_decisions:
            return (
                f"{variable!r} has a finding, but it depends on the decision {decision!r}, whose column is "
                f"not read because it is named in targets. Remove {decision!r} from targets, or leave "
                f"{variable!r} out."
            )
        return describe_unmade_decision(decision, variable)
