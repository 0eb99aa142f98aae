"""`CpuStep`: one forward step of one sequence in float64, with the fewest calls around the row kernel."""

from dataclasses import replace

import numpy as np

from netpoly_runtime.backends.cpu.executable import CpuExecutable
from netpoly_runtime.backends.cpu.kernels.entry_points import compile_row_kernel
from netpoly_runtime.backends.cpu.runner import COMPILING
from netpoly_runtime.backends.cpu.specialization import KernelSpec
from netpoly_runtime.backends.cpu.workspace import WorkspaceLayout
from netpoly_runtime.ir.step import Step
from netpoly_runtime.utils.progress_bar import show_wait


class CpuStep:
    """`step` has no observed variables. Threads may share an instance."""

    def __init__(self, step: Step) -> None:
        program, terms = replace(step.program, is_unrolled=False), step.terms
        spec = KernelSpec.select(program, terms, is_batch=False)
        with show_wait(COMPILING):
            self._kernel = compile_row_kernel(spec).entry_point
        self._packed_program = CpuExecutable(step.schema, program).packed_program
        self._layout = WorkspaceLayout(spec, terms, len(step.schema.variables))
        self._value_count, self._output_count = sum(step.group_sizes), len(terms.output_slot) - 1
        self._message_slots = terms.output_slot[self._value_count : -1].astype(np.intp)
        self._lagged_indicators = np.ones(step.schema.indicator_count - step.dynamic.schema.indicator_count)
        self._pool: list[tuple[np.ndarray, np.ndarray]] = []

    def evaluate_step(self, lam: np.ndarray, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the posteriors and the next alpha, unnormalised; None after an underflow or overflow."""
        try:
            workspace, slots = self._pool.pop()
        except IndexError:
            workspace = self._layout.allocate()
            slots = self._layout.get_region(workspace, "slots").view(np.float64)
        inputs, outputs = np.concatenate((lam, self._lagged_indicators, alpha)), np.empty(self._output_count)
        status = self._kernel(inputs, outputs, self._packed_program, workspace)
        message = slots[self._message_slots]
        self._pool.append((workspace, slots))
        # A copy, so that a stored result does not keep the normalised message alive.
        return (outputs[: self._value_count].copy(), message) if status == status else None
