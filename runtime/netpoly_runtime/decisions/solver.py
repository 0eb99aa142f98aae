"""`Solver`: from encoded evidence to optimal policies, and to the values of options and of information."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netpoly_runtime.decisions.evaluators import BatchEvaluator, InformedEvaluator, RowEvaluator
from netpoly_runtime.decisions.findings import Findings
from netpoly_runtime.decisions.programs import DecisionPrograms, find_best_options
from netpoly_runtime.decisions.schedule import (
    Schedule,
    Stage,
    UtilityWeights,
    build_schedule,
    merge_utility_weights,
)
from netpoly_runtime.decisions.search import optimise_policies, run_stages
from netpoly_runtime.decisions.structure import WEIGHT
from netpoly_runtime.errors import ImpossibleEvidence
from netpoly_runtime.queries.conflict import find_minimal_conflict

_MAX_CACHED_SCHEDULES = 256

_COPY = ""
"""The node that reveals a variable to some decisions. No variable has this name."""


class SolvedRow(NamedTuple):
    evaluator: RowEvaluator
    schedule: Schedule
    parts: np.ndarray
    is_optimal: bool


class OptionParts(NamedTuple):
    parts: np.ndarray
    """(part, option), or (part, option, row). Each option's weight is 1, or NaN for impossible evidence."""
    is_optimal: bool
    ranking_parts: np.ndarray
    """The parts that determine the best options. They may omit utilities that are the same for all."""


class Solver:
    def __init__(self, programs: DecisionPrograms) -> None:
        self.programs, self._structure = programs, programs.structure
        self._is_possibilistic = programs.schema.possibilistic
        self._schedules: dict[Findings, Schedule] = {}
        self._parameters = {0: programs.parameters}

    def get_schedule(self, findings: Findings) -> Schedule:
        if (schedule := self._schedules.get(findings)) is None:
            if len(self._schedules) >= _MAX_CACHED_SCHEDULES:
                self._schedules.clear()
            schedule = self._schedules[findings] = build_schedule(
                self._structure, findings, self._baseline[0]
            )
        return schedule

    def get_parameters(self, schedule: Schedule) -> np.ndarray:
        """Return the parameters with the schedule's reused policies, and all ones for the others."""
        if (parameters := self._parameters.get(len(schedule.reused))) is None:
            parameters = self.programs.parameters.copy()
            for stage in schedule.reused:
                entries = self._structure.policy_slices[stage.decision]
                parameters[entries] = self._baseline[1][entries]
            self._parameters[len(schedule.reused)] = parameters
        return parameters

    def solve_row(self, lam: np.ndarray, findings: Findings) -> SolvedRow:
        schedule = self.get_schedule(findings)
        evaluator = self._create_row_evaluator(lam, schedule)
        is_optimal = self._optimise(evaluator, schedule)
        parts, log_total = evaluator.evaluate_value()
        if log_total == -math.inf:
            raise self.create_impossible_error(lam)
        return SolvedRow(evaluator, schedule, parts, is_optimal)

    def evaluate_row_options(self, lam: np.ndarray, findings: Findings, decision: str) -> OptionParts:
        """`findings` includes `decision`, whose indicators are all 1."""
        schedule = self.get_schedule(findings)
        return self.evaluate_options(self._create_row_evaluator(lam, schedule), schedule, decision)

    def evaluate_options(
        self, evaluator: RowEvaluator | BatchEvaluator, schedule: Schedule, decision: str
    ) -> OptionParts:
        """schedule: for the evidence with `decision` made. A batch needs one that has no search."""
        evaluators, is_clamped = [evaluator], schedule.requires_clamping(decision)
        if is_clamped:
            options = range(self._structure.cardinalities[decision])
            evaluators = [evaluator.clamp_decision(decision, option) for option in options]
        is_optimal = True
        for each in evaluators:
            is_optimal &= self._optimise(each, schedule)

        def evaluate_parts(utility_weights: UtilityWeights) -> np.ndarray:
            if is_clamped:
                parts = np.stack(
                    [each.evaluate_value(None, utility_weights)[0] for each in evaluators], axis=1
                )
            else:
                parts, _ = evaluator.evaluate_value(decision, utility_weights)
            return parts / parts[WEIGHT]

        parts, utility_weights = evaluate_parts(None), schedule.option_weights.get(decision)
        # A large utility that the decision cannot affect may have absorbed the differences.
        if utility_weights is not None and find_best_options(parts, axis=0).sum(axis=0).max() > 1:
            return OptionParts(parts, is_optimal, evaluate_parts(utility_weights))
        return OptionParts(parts, is_optimal, parts)

    def compute_information_value(
        self, lam: np.ndarray, findings: Findings, variable: str, informed: Collection[str]
    ) -> tuple[float, bool]:
        """Return the gain, and whether both solutions that it compares are known to be optimal."""
        structure, uninformed = self._structure, self.solve_row(lam, findings)
        scopes = {name: (_COPY, *structure.parents[name]) for name in structure.decisions}
        extended = replace(
            structure,
            cardinalities={**structure.cardinalities, _COPY: structure.cardinalities[variable]},
            parents={**structure.parents, **scopes, _COPY: (variable,)},
        )
        information = {name: structure.parents[name] for name in structure.decisions if name not in informed}
        schedule = build_schedule(extended, findings, information=information)
        evaluator = InformedEvaluator(self.programs, self._create_row_evaluator(lam, schedule), variable)
        is_optimal = optimise_policies(self.programs, evaluator, schedule) and uninformed.is_optimal
        stages = (*schedule.stages, *schedule.searched, *schedule.responses)
        utility_weights = None if self._is_possibilistic else merge_utility_weights(structure, stages)
        parts = np.column_stack(
            [each.evaluate_value(None, utility_weights)[0] for each in (uninformed.evaluator, evaluator)]
        )
        parts /= parts[WEIGHT]
        without, with_information = self.programs.compute_utility(parts).tolist()
        return 0.0 if find_best_options(parts, axis=0)[0] else with_information - without, is_optimal

    def create_impossible_error(self, lam: np.ndarray) -> ImpossibleEvidence:
        def is_impossible(indicators: np.ndarray) -> bool:
            inputs = np.concatenate((indicators, self.programs.parameters))
            return RowEvaluator(self.programs, inputs).evaluate_value()[1] == -math.inf

        return ImpossibleEvidence(
            "The evidence is impossible in this diagram.",
            lambda: find_minimal_conflict(self.programs.schema, is_impossible, lam),
        )

    def _create_row_evaluator(self, lam: np.ndarray, schedule: Schedule) -> RowEvaluator:
        evaluator = RowEvaluator(self.programs, np.concatenate((lam, self.get_parameters(schedule))))
        if self._is_possibilistic:
            evaluator.condition_degrees(evaluator.evaluate_value()[1])
        return evaluator

    def _optimise(self, evaluator: RowEvaluator | BatchEvaluator, schedule: Schedule) -> bool:
        if not schedule.searched:
            run_stages(evaluator, schedule.stages)
            return True
        assert isinstance(evaluator, RowEvaluator)
        # Impossible evidence leaves nothing to compare. The caller reports it.
        is_impossible = evaluator.evaluate_value()[1] == -math.inf
        return is_impossible or optimise_policies(self.programs, evaluator, schedule)

    @cached_property
    def _baseline(self) -> tuple[tuple[Stage, ...], np.ndarray]:
        """The stages of backward induction without evidence, and the parameters with their policies.

        Min-based conditioning changes the tables themselves, so a possibilistic policy is never reused.
        """
        stages = () if self._is_possibilistic else build_schedule(self._structure, ()).stages
        inputs = np.append(np.ones(self.programs.schema.indicator_count), self.programs.parameters)
        evaluator = RowEvaluator(self.programs, inputs, scales_rows=True)
        run_stages(evaluator, stages)
        return stages, evaluator.parameters
