"""`NumpySweeps`: the passes over sequences in NumPy, for small jobs, and for all jobs where there is no JIT.

Where ⊗ is a product, every value is a logarithm, so no entry of a belief underflows.
"""

from typing import NamedTuple

import numpy as np

from netpoly_runtime.backends.numpy_backend import Arithmetic, normalise_groups, run_lookups, run_term_table
from netpoly_runtime.ir.step import Step, SweepJob, Task
from netpoly_runtime.semiring import Semiring
from netpoly_runtime.utils.segments import compute_starts, concatenate_ranges


class StepOutput(NamedTuple):
    """Each array has a column for each sequence."""

    groups: np.ndarray
    message: np.ndarray
    """In logarithms with the maximum 0, where ⊗ is a product."""
    log_scale: np.ndarray
    """The logarithm of the factor that was removed from `message`."""
    log_total: np.ndarray
    """The logarithm of the ⊕ of `message`."""


def estimate_seconds(steps: tuple[Step, ...], longest_length: int, step_count: int) -> float:
    tables = [step.terms for step in steps if not step.key.is_initial]
    return sum(
        longest_length * (1e-4 + table.run_count * 1e-5) + step_count * (20 + len(table.left)) * 3e-8
        for table in tables
    )


def evaluate_step(step: Step, inputs: np.ndarray, messages: np.ndarray) -> StepOutput:
    """inputs: `Step.build_inputs` with the evidence. messages: alpha, then beta, as in `StepOutput`."""
    program, semiring, first_message = step.program, step.program.semiring, step.schema.indicator_count
    arithmetic, log_factor = Arithmetic.create(semiring, in_logs=semiring.divides), 0.0
    if program.lookups:
        inputs, log_factor = run_lookups(program, step.schema, inputs)
    with np.errstate(all="ignore"):
        inputs = arithmetic.encode(inputs)
        inputs[first_message : first_message + len(messages)] = messages
        return _split_outputs(step, run_term_table(step.terms, arithmetic, inputs), log_factor)


def _split_outputs(step: Step, outputs: np.ndarray, log_factor: float | np.ndarray) -> StepOutput:
    """outputs: those of the program, in logarithms where ⊗ is a product."""
    semiring, sizes = step.program.semiring, np.array(step.group_sizes, np.int64)
    groups = normalise_groups(semiring, outputs[: sizes.sum()], sizes, in_logs=semiring.divides)
    message = outputs[sizes.sum() : -1]
    if not semiring.divides:
        return StepOutput(groups, message, np.zeros(message.shape[1]), np.log(message.max(axis=0, initial=0)))
    shift = message.max(axis=0, initial=-np.inf)
    shift[shift == -np.inf] = 0
    message = message - shift
    log_total = np.log(semiring.add.reduce(np.exp(message), axis=0, initial=0))
    return StepOutput(groups, message, shift + log_factor, log_total)


class NumpySweeps:
    def __init__(self, job: SweepJob) -> None:
        self._job = job

    def run_sweeps(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Run all passes over sequences of descending `lengths`. Returns the groups' sums, if it has any."""
        job, first = self._job, self._job.steps[0]
        active_counts = np.searchsorted(-lengths, -np.arange(lengths[0]))
        sums, log_scales = np.zeros(len(job.values)), np.zeros(len(starts))
        alphas = [np.empty((0, len(starts)))]
        for index, count in enumerate(active_counts):
            rows = starts[:count] + index
            output = self._run_step(min(index, 1), rows, alphas[-1][:, :count], sums)
            log_scales[:count] += output.log_scale
            job.log_evidence[rows] = log_scales[:count] + output.log_total
            if first.key.task is Task.FILTER:
                alphas.pop()
            alphas.append(output.message)
        if first.key.task is Task.FILTER:
            return sums
        job.log_evidence[concatenate_ranges(starts, lengths)] = job.log_evidence[starts + lengths - 1].repeat(
            lengths
        )
        semiring = first.program.semiring
        beta = np.full((first.interface_size, len(starts)), 0.0 if semiring.divides else 1.0)
        for index, count in reversed(list(enumerate(active_counts))):
            messages = np.vstack([alphas[index][:, :count], beta[:, :count]])
            message = self._run_step(2 if index else 3, starts[:count] + index, messages, sums).message
            if index:
                beta[:, :count] = (
                    _select_state(semiring, message) if first.key.task is Task.DECODE else message
                )
        return sums

    def _run_step(
        self, pass_index: int, rows: np.ndarray, messages: np.ndarray, sums: np.ndarray
    ) -> StepOutput:
        job, step = self._job, self._job.steps[pass_index]
        inputs = step.build_inputs()[:, None].repeat(len(rows), 1)
        for column in step.list_code_columns(job.names):
            indicators = inputs[step.schema.get_indicator_slice(str(column.variable))]
            codes = job.codes[column.row, rows - column.lag]
            indicators[:] = (codes < 0) | (codes == np.arange(len(indicators))[:, None])
        inputs[job.weight_indices] *= job.weights[:, rows]
        output = evaluate_step(step, inputs, messages)
        sizes, first_rows = np.array(step.group_sizes, np.int64), job.group_rows[pass_index]
        is_kept = first_rows >= 0
        groups = output.groups[concatenate_ranges(compute_starts(sizes)[:-1][is_kept], sizes[is_kept])]
        destinations = concatenate_ranges(first_rows[is_kept], sizes[is_kept])
        if step.key.task is Task.COUNT:
            sums[destinations] += groups.sum(axis=1)
        else:
            job.values[destinations[:, None], rows - (step.marginal_lag or 0)] = groups
        return output


def _select_state(semiring: Semiring, message: np.ndarray) -> np.ndarray:
    """Return the encoded indicators of each column's first best state."""
    values = normalise_groups(semiring, message, np.array([len(message)]), in_logs=semiring.divides)
    is_selected = np.arange(len(message))[:, None] == (values == 1).argmax(axis=0)
    return np.where(is_selected, 0, -np.inf) if semiring.divides else is_selected
