"""Evaluators hold evidence and the current policies, and run the programs on them.

A batch adds a last axis, for its rows, to every argument and result.
"""

import math
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from netpoly_runtime.backends.protocol import BatchOutput, RowInputs, ScaledOutput
from netpoly_runtime.decisions.programs import DecisionPrograms
from netpoly_runtime.decisions.schedule import Stage, UtilityWeights
from netpoly_runtime.decisions.structure import PART_COUNT
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.semiring import TIE_TOLERANCE, Semiring


class Evaluator(Protocol):
    def evaluate_stage(self, stage: Stage) -> np.ndarray:
        """Reset the stage's policy to all ones, and return (part, row, option), each row at any scale."""

    def set_policy(self, stage: Stage, choices: np.ndarray) -> None:
        """choices: the index of an option, for each of the stage's rows."""

    def evaluate_value(
        self, decision: str | None = None, utility_weights: UtilityWeights = None
    ) -> tuple[np.ndarray, Any]:
        """Return (part, option), or (part,) for None, normalised as one group; and the log of its total."""


class SingleEvaluator(Evaluator, Protocol):
    def replicate(self, count: int) -> Evaluator:
        """Return a batch of `count` copies."""


class RowEvaluator:
    """One row. inputs: the indicators, then the parameters; the array is overwritten.

    scales_rows: whether to resolve a policy's rows that are too improbable for float64. They do not affect
    this evidence's value, but a policy that is shown, or reused with other evidence, needs them.
    """

    def __init__(self, programs: DecisionPrograms, inputs: np.ndarray, scales_rows: bool = False) -> None:
        self._programs, self._inputs, self._scales_rows = programs, inputs, scales_rows
        self.parameters = inputs[programs.schema.indicator_count :]

    def copy(self, *, scales_rows: bool = False) -> "RowEvaluator":
        return RowEvaluator(self._programs, self._inputs.copy(), scales_rows)

    def clamp_decision(self, decision: str, option: int) -> "RowEvaluator":
        """Return a copy in which `decision` is made."""
        clamped = self.copy()
        indicators = clamped._inputs[self._programs.schema.get_indicator_slice(decision)]
        indicators[:] = np.arange(len(indicators)) == option
        return clamped

    def condition_degrees(self, log_evidence: float) -> None:
        """Apply min-based conditioning to the inputs."""
        if log_evidence > -math.inf:
            self._inputs[:] = _condition_degrees(self._inputs, log_evidence)

    def evaluate_stage(self, stage: Stage) -> np.ndarray:
        programs = self._programs
        self.reset_policy(stage)
        if stage.utility_weights is not None:
            self.parameters[programs.structure.weight_slice] = stage.utility_weights
        outputs = programs.policy_outputs[stage.decision]
        if self._scales_rows:
            parts = _scale_rows(stage, programs.policy_engine.evaluate_unnormalised(self._inputs), outputs)
        else:
            parts = programs.policy_engine.evaluate_row(self._inputs)[0][outputs]
        if stage.utility_weights is not None:
            self.parameters[programs.structure.weight_slice].fill(1)
        return _sum_to_rows(programs.schema.semiring, stage, parts, ())

    def reset_policy(self, stage: Stage) -> None:
        self.parameters[self._programs.structure.policy_slices[stage.decision]].fill(1)

    def set_policy(self, stage: Stage, choices: np.ndarray) -> None:
        entries = self.parameters[self._programs.structure.policy_slices[stage.decision]]
        entries.fill(0)
        entries[stage.row_starts + (choices[stage.row_index] if stage.summed_axes else choices)] = 1

    def get_policy(self, stage: Stage) -> np.ndarray:
        entries = self.parameters[self._programs.structure.policy_slices[stage.decision]]
        choices = np.empty(stage.row_count, np.intp)
        choices[stage.row_index] = entries.reshape(-1, stage.option_count).argmax(axis=1)
        return choices

    def evaluate_value(
        self, decision: str | None = None, utility_weights: UtilityWeights = None
    ) -> tuple[np.ndarray, float]:
        if utility_weights is not None:
            weighted = self.copy()
            weighted.parameters[self._programs.structure.weight_slice] = utility_weights
            return weighted.evaluate_value(decision)
        values, log_total = self._programs.value_engine.evaluate_row(self._inputs)
        parts = values[self._programs.value_outputs[decision]]
        return (parts if decision is None else parts.reshape(PART_COUNT, -1)), log_total

    def replicate(self, count: int) -> "BatchEvaluator":
        schema = self._programs.schema
        rows = np.broadcast_to(self._inputs[:, None], (len(self._inputs), count))
        slices = {name: schema.get_indicator_slice(name) for name in schema.inputs}
        weights = {name: rows[part] for name, part in slices.items() if (self._inputs[part] != 1).any()}
        codes = np.full((count, len(schema.variables)), -1, np.int8)
        return BatchEvaluator(self._programs, codes, weights, self.parameters, 1)


class BatchEvaluator:
    """codes: (row_count, variable_count). weights: {variable: (state_count, row_count)}."""

    def __init__(
        self,
        programs: DecisionPrograms,
        codes: np.ndarray,
        weights: Mapping[str, np.ndarray],
        parameters: np.ndarray,
        thread_count: int,
    ) -> None:
        self._programs, self._codes, self._thread_count = programs, codes, thread_count
        self._parameters, self.weights = parameters.copy(), dict(weights)
        self._row_parameters: dict[int, np.ndarray] = {}
        """Blocks of parameters that differ between the rows, by their first index."""

    def clamp_decision(self, decision: str, option: int) -> "BatchEvaluator":
        """Return a copy in which `decision` is made."""
        codes = self._codes.copy("K")
        codes[:, self._programs.schema.variable_index[decision]] = option
        clamped = BatchEvaluator(self._programs, codes, self.weights, self._parameters, self._thread_count)
        clamped._row_parameters = dict(self._row_parameters)
        return clamped

    def condition_degrees(self, log_evidence: np.ndarray) -> None:
        """Apply min-based conditioning to the inputs. Every row must be possible."""
        start = self._programs.degree_start
        self._row_parameters[start] = _condition_degrees(self._parameters[start:, None], log_evidence)
        self.weights = {name: _condition_degrees(rows, log_evidence) for name, rows in self.weights.items()}

    def evaluate_stage(self, stage: Stage) -> np.ndarray:
        outputs, _ = self.evaluate_policy_outputs(stage)
        return _sum_to_rows(self._programs.schema.semiring, stage, outputs, (len(self._codes),))

    def evaluate_policy_outputs(self, stage: Stage) -> BatchOutput:
        structure, parameters = self._programs.structure, self._copy_parameters(stage.utility_weights)
        entries = structure.policy_slices[stage.decision]
        self._row_parameters.pop(entries.start, None)
        parameters[entries] = 1
        return self._evaluate(self._programs.policy_engine, stage.decision, parameters)

    def set_policy(self, stage: Stage, choices: np.ndarray) -> None:
        self.set_policy_entries(stage, choices[stage.row_index])

    def set_policy_entries(self, stage: Stage, choices: np.ndarray) -> None:
        """choices: for each joint state of all the policy's parents, and each row of the batch."""
        entries = choices[:, None] == np.arange(stage.option_count)[:, None]
        start = self._programs.structure.policy_slices[stage.decision].start
        self._row_parameters[start] = entries.reshape(-1, len(self._codes))

    def evaluate_value(
        self, decision: str | None = None, utility_weights: UtilityWeights = None
    ) -> BatchOutput:
        parameters = self._copy_parameters(utility_weights)
        parts, log_totals = self._evaluate(self._programs.value_engine, decision, parameters)
        return (parts if decision is None else parts.reshape(PART_COUNT, -1, len(self._codes))), log_totals

    def _copy_parameters(self, utility_weights: UtilityWeights) -> np.ndarray:
        parameters = self._parameters.copy()
        if utility_weights is not None:
            parameters[self._programs.structure.weight_slice] = utility_weights
        return parameters

    def _evaluate(self, engine: ExactEngine, decision: str | None, parameters: np.ndarray) -> BatchOutput:
        schema, row_inputs = self._programs.schema, None
        blocks = {schema.indicator_start[name]: rows for name, rows in self.weights.items()}
        blocks |= {schema.indicator_count + start: rows for start, rows in self._row_parameters.items()}
        if blocks:
            indices = np.concatenate([start + np.arange(len(rows)) for start, rows in blocks.items()])
            row_inputs = RowInputs(indices, np.concatenate([*blocks.values()], dtype=float))
        groups = [self._programs.structure.group_index[decision]]
        return engine.bind_parameters(parameters).evaluate_batch(
            self._codes, groups, self._thread_count, row_inputs
        )


class InformedEvaluator:
    """`row`, for stages whose first parent is a copy of `variable`. Each of its states is a row of a batch.

    batch_shape: () for a single row, or (row_count,).
    """

    def __init__(
        self, programs: DecisionPrograms, row: RowEvaluator, variable: str, batch_shape: tuple[int, ...] = ()
    ) -> None:
        self._programs, self._row, self._variable, self._batch_shape = programs, row, variable, batch_shape
        self._semiring, self._state_count = programs.schema.semiring, len(programs.schema.states[variable])
        self._batch = row.replicate(self._state_count * math.prod(batch_shape))
        is_selected = np.eye(self._state_count).repeat(math.prod(batch_shape), axis=1)
        self._batch.weights[variable] = is_selected * self._batch.weights.get(variable, 1)
        self._policies: dict[Stage, np.ndarray] = {}

    def evaluate_stage(self, stage: Stage) -> np.ndarray:
        outputs = self._restore_scale(*self._batch.evaluate_policy_outputs(stage))
        by_state = outputs.reshape(PART_COUNT, -1, *outputs.shape[1:]).swapaxes(1, 2)
        return _sum_to_rows(self._semiring, stage, by_state, self._batch_shape)

    def set_policy(self, stage: Stage, choices: np.ndarray) -> None:
        self._policies[stage] = choices
        by_state = choices[stage.row_index].reshape(self._state_count, -1, math.prod(self._batch_shape))
        self._batch.set_policy_entries(stage, by_state.swapaxes(0, 1).reshape(by_state.shape[1], -1))

    def evaluate_value(
        self, decision: str | None = None, utility_weights: UtilityWeights = None
    ) -> tuple[np.ndarray, None]:
        by_state = self._restore_scale(*self._batch.evaluate_value(None, utility_weights))
        parts = self._semiring.add.reduce(by_state, axis=1)
        return parts.reshape(PART_COUNT, *self._batch_shape), None

    def replicate(self, count: int) -> "InformedEvaluator":
        batch = InformedEvaluator(self._programs, self._row, self._variable, (count,))
        for stage, choices in self._policies.items():
            batch.set_policy(stage, choices[:, None].repeat(count, axis=1))
        return batch

    def _restore_scale(self, outputs: np.ndarray, log_totals: np.ndarray) -> np.ndarray:
        """Undo the normalisation of each state's row. Returns (output, state, row)."""
        log_totals = log_totals.reshape(self._state_count, -1)
        totals = np.exp(log_totals - (log_totals.max(axis=0) if self._semiring.divides else 0))
        return self._semiring.multiply(np.nan_to_num(outputs).reshape(-1, *totals.shape), totals)


def _condition_degrees(degrees: np.ndarray, log_evidence: Any) -> np.ndarray:
    """Raise to 1 the degrees that reach the evidence's. It commutes with min, so the joint follows."""
    return np.where(degrees >= np.exp(log_evidence) * (1 - TIE_TOLERANCE), 1.0, degrees)


def _sum_to_rows(
    semiring: Semiring, stage: Stage, outputs: np.ndarray, batch_shape: tuple[int, ...]
) -> np.ndarray:
    if stage.summed_axes:
        outputs = semiring.add.reduce(outputs.reshape(stage.output_shape + batch_shape), stage.summed_axes)
    return outputs.reshape(stage.row_shape + batch_shape)


def _scale_rows(stage: Stage, values: ScaledOutput, outputs: slice) -> np.ndarray:
    """Return the `outputs`, with the largest exponent of each row removed."""
    mantissas = values.mantissas[outputs]
    if not isinstance(values.exponents, np.ndarray):
        return mantissas
    exponents = np.where(mantissas > 0, values.exponents[outputs], -(2**30)).reshape(stage.output_shape)
    largest = exponents.max(axis=(0, *stage.summed_axes, -1), keepdims=True)
    return np.ldexp(mantissas.reshape(stage.output_shape), exponents - largest)
