"""`CpuSweeps`: the passes over sequences, on the Numba kernels."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from netpoly_runtime.backends.cpu.kernels.linked_forms import link_formulas
from netpoly_runtime.backends.cpu.kernels.sequence_sweep import (
    FixedShape,
    SweepLayout,
    SweepShape,
    compile_sweep_kernel,
)
from netpoly_runtime.backends.cpu.packing import pack_records
from netpoly_runtime.backends.cpu.runner import KernelRunner
from netpoly_runtime.backends.cpu.specialization import KernelSpec
from netpoly_runtime.ir.program import Program
from netpoly_runtime.ir.records import cast_fields
from netpoly_runtime.ir.step import Step, SweepJob, Task
from netpoly_runtime.utils.segments import compute_starts

_MAX_FIXED_SHAPE_TERMS = 1000
"""In a longer step, the loop around it takes too little of the time to be worth specialising."""

_RUNNERS = WeakKeyDictionary[Program, dict[tuple[int, FixedShape | None], KernelRunner]]()


class CpuSweeps:
    """One job, `width` sequences at a time. Threads may run disjoint sets of its sequences.

    is_heavy: whether the job justifies kernels of its own for the steps after the first.
    """

    def __init__(self, job: SweepJob, width: int, is_heavy: bool) -> None:
        self._job, self._width = job, width
        self._passes = [
            self._prepare_pass(step, rows, is_heavy)
            for step, rows in zip(job.steps, job.group_rows, strict=True)
        ]

    def run_sweeps(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Run all passes over sequences of descending `lengths`. Returns the groups' sums, if it has any."""
        sums = self._run_passes(starts, lengths, is_scaled=False)
        if sums is None:
            sums = self._run_passes(starts, lengths, is_scaled=True)
        assert sums is not None
        return sums

    def _run_passes(self, starts: np.ndarray, lengths: np.ndarray, is_scaled: bool) -> np.ndarray | None:
        job, width, first = self._job, self._width, self._job.steps[0]
        message_counts = 1 + np.minimum(lengths[::width], 1 if first.key.task is Task.FILTER else lengths[0])
        block_slots = compute_starts(message_counts * first.interface_size)
        # Zeros, because the beta of an idle lane is read before it is written.
        planes = np.zeros((1 + is_scaled, block_slots[-1] * width))
        sums, log_scales = np.zeros((len(job.values), width)), np.zeros((len(message_counts), 2 * width))
        values = sums if first.key.task is Task.COUNT else job.values
        arguments = job.codes, job.weights, values, job.log_evidence, starts, lengths, block_slots[:-1]
        for runner, shape, layout in self._passes:
            if not (runner.fallback if is_scaled else runner).call(
                shape, layout, *arguments, planes, log_scales
            ):
                return None
        return sums.sum(axis=1)

    def _prepare_pass(
        self, step: Step, group_rows: np.ndarray, is_heavy: bool
    ) -> tuple[KernelRunner, np.ndarray, np.ndarray]:
        job, key, program = self._job, step.key, step.program
        columns, inputs = step.list_code_columns(job.names), step.build_inputs()
        indicator_starts = list(step.schema.indicator_start.values())
        shape = SweepShape(
            is_linked=int(program.is_unrolled),
            is_initial=int(key.is_initial),
            is_backward=int(key.is_backward),
            is_filter=int(key.task is Task.FILTER),
            marginal_lag=step.marginal_lag or 0,
            selects_state=int(key.task is Task.DECODE and key.is_backward),
            sums_groups=int(key.task is Task.COUNT),
            has_lookups=int(program.lookups is not None),
            interface_size=step.interface_size,
            column_count=len(columns),
            weight_count=len(job.weights),
            group_count=len(step.group_sizes),
            alpha_slot=1 + step.schema.indicator_count,
            column_variable=np.array([column.variable for column in columns]),
            column_slot=np.array([1 + indicator_starts[column.variable] for column in columns]),
            column_indicator_count=np.array([column.indicator_count for column in columns]),
            weight_slot=1 + job.weight_indices,
            group_start=compute_starts(step.group_sizes),
            output_slot=step.terms.output_slot,
        )
        layout = SweepLayout(
            input_count=len(inputs),
            inputs=inputs,
            column_offset=np.array([column.row * job.codes.shape[1] - column.lag for column in columns]),
            group_row=group_rows,
        )
        packed_shape, fixed_shape = pack_records(cast_fields(shape)), None
        if is_heavy and not key.is_initial and len(step.terms.left) <= _MAX_FIXED_SHAPE_TERMS:
            lookups = program.lookups and program.lookups._replace(values=np.empty(0))
            fixed_shape = FixedShape(packed_shape.tobytes(), pack_records(lookups).tobytes())
        runners, variant = _RUNNERS.setdefault(program, {}), (self._width, fixed_shape)
        if variant not in runners:
            runners[variant] = _create_runner(step, *variant)
        return runners[variant], packed_shape, pack_records(cast_fields(layout))


def _create_runner(step: Step, width: int, fixed_shape: FixedShape | None) -> KernelRunner:
    program, linkage, code = step.program, None, None
    if program.is_unrolled:
        formulas = KernelSpec.select(program, step.terms, is_batch=False)
        linkage, code = link_formulas(replace(formulas, width=width), ())
    return KernelRunner(
        lambda spec: compile_sweep_kernel(spec, None if spec.is_scaled else fixed_shape),
        KernelSpec("formulas", program.semiring, width, is_conditioned=True),
        step.terms,
        len(step.schema.variables),
        pack_records(program.lookups, step.terms, linkage),
        code,
    )
