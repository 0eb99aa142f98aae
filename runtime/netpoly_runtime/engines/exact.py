"""`ExactEngine`: one program, on whichever back end gives the result sooner."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from netpoly_runtime.backends import numpy_backend
from netpoly_runtime.backends.cpu import cost_model
from netpoly_runtime.backends.cpu.executable import CpuExecutable, is_jit_available
from netpoly_runtime.backends.protocol import (
    NO_PARAMETERS,
    Batch,
    BatchOutput,
    Executable,
    RowInputs,
    RowOutput,
    ScaledOutput,
    Traceback,
)
from netpoly_runtime.errors import NetpolyError
from netpoly_runtime.ir.program import Program
from netpoly_runtime.schema import Schema
from netpoly_runtime.semiring import Semiring
from netpoly_runtime.utils.single_job import is_single_job

Output = TypeVar("Output")

_MAX_NUMPY_CALLS, _MAX_NUMPY_ROWS = 16, 5000


class ExactEngine:
    """In a conditioned program, a row that does not match `schema.observed` has the log evidence NaN."""

    def __init__(self, schema: Schema, program: Program, parameters: np.ndarray = NO_PARAMETERS) -> None:
        self.schema, self.program, self.form, self._parameters = schema, program, program.form, parameters
        self.cpu = CpuExecutable(schema, program)
        self._numpy_usage = np.zeros(3)
        self._row_function: Callable[[np.ndarray], RowOutput] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ExactEngine, (self.schema, self.program, self._parameters)

    def bind_parameters(self, parameters: np.ndarray) -> "ExactEngine":
        """Return an engine that shares this one's kernels and workspaces. It does not copy `parameters`."""
        assert parameters.shape == (self.program.signature.parameter_count,) and parameters.dtype == float
        engine = object.__new__(ExactEngine)  # `copy.copy` would use `__reduce__`, and share nothing.
        row_function = self.cpu.bind_row_function(parameters) if self.cpu.has_kernels else None
        engine.__dict__ = self.__dict__ | {"_parameters": parameters, "_row_function": row_function}
        return engine

    def evaluate_row(self, lam: np.ndarray) -> RowOutput:
        if self._row_function is not None:
            return self._row_function(lam)
        output = self._run(lambda executable: executable.evaluate_row(lam, self._parameters), 1, lam)
        if self.cpu.has_kernels:
            self._row_function = self.cpu.bind_row_function(self._parameters)
        return output

    def evaluate_unnormalised(self, lam: np.ndarray) -> ScaledOutput:
        return self._run(lambda executable: executable.evaluate_unnormalised(lam, self._parameters), 1, lam)

    def evaluate_batch(
        self,
        state_codes: np.ndarray,
        target_indices: Sequence[int],
        thread_count: int,
        row_inputs: RowInputs | None = None,
    ) -> BatchOutput:
        batch = Batch(state_codes, self._parameters, row_inputs)
        return self._run(
            lambda executable: executable.evaluate_batch(batch, target_indices, thread_count),
            len(state_codes),
        )

    def run_traceback(
        self,
        lam: np.ndarray,
        semiring: Semiring,
        variables: np.ndarray,
        draw_count: int = 1,
        seed: int = 0,
        *,
        is_whole_query: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Select states for each row of `lam`; see `Executable.run_traceback`.

        is_whole_query: whether `lam` is one row, and no part of a batch. A script's first such calls can then
        avoid the import of Numba.
        """
        inputs = np.hstack([lam, np.tile(self._parameters, (len(lam), 1))]) if len(self._parameters) else lam
        is_small = is_whole_query and draw_count <= _MAX_NUMPY_ROWS and "numba" not in sys.modules
        uses_numpy = (is_small and self._is_numpy_faster(1, inputs[0])) or not is_jit_available()
        executable = self._load_numpy(retries_in_logs=True) if uses_numpy else self.cpu
        return executable.run_traceback(inputs, Traceback(semiring, variables, draw_count, seed))

    def number_traced_variables(self, names: Sequence[str]) -> np.ndarray:
        """Return the contraction table's numbers for `names`, which must be inputs."""
        if names is self.schema.variables:
            return self._traced_numbers
        return self._traced_numbers[[self.schema.variable_index[name] for name in names]]

    @cached_property
    def _traced_numbers(self) -> np.ndarray:
        assert self.program.contractions is not None
        slots = self.program.contractions.variables.slicing_slot.tolist()
        number_by_slot = {slot: number for number, slot in enumerate(slots)}
        return np.array([number_by_slot.get(1 + start, -1) for start in self.schema.indicator_start.values()])

    def warm(self, *, batches: bool = True, traceback_semiring: Semiring | None = None) -> None:
        if is_jit_available():
            self.cpu.warm(batches=batches, traceback_semiring=traceback_semiring)

    def compile_evaluate(self) -> Any:
        """Return the function `evaluate(lam, out, DATA)` of a generated module."""
        if not is_jit_available():
            raise NetpolyError("`evaluate` needs Numba with its JIT enabled. `model.query` works without.")
        return self.cpu.compile_evaluate()

    def _run(
        self, operation: Callable[[Executable], Output], row_count: int, lam: np.ndarray | None = None
    ) -> Output:
        if not self.cpu.has_kernels:
            if not row_count or self._is_numpy_faster(row_count, lam):
                with suppress(FloatingPointError):
                    return operation(self._load_numpy(retries_in_logs=False))
            if not is_jit_available():
                return operation(self._load_numpy(retries_in_logs=True))
        return operation(self.cpu)

    def _is_numpy_faster(self, row_count: int, lam: np.ndarray | None) -> bool:
        """Record a call, and compare the total so far with the wait for the kernels."""
        call_seconds = numpy_backend.estimate_seconds(self.program, row_count, lam)
        self._numpy_usage += 1, row_count, call_seconds
        call_count, total_row_count, seconds = self._numpy_usage.tolist()
        if not is_single_job() and (call_count > _MAX_NUMPY_CALLS or total_row_count > _MAX_NUMPY_ROWS):
            # Such a job is likely to go on, and two equal large batches should round alike.
            return False
        if total_row_count <= _MAX_NUMPY_ROWS and seconds <= cost_model.LOAD_SECONDS:
            return True
        is_faster = seconds <= self.cpu.estimate_wait_seconds(is_batch=lam is None)
        if is_faster and seconds > cost_model.LOAD_SECONDS:
            self.cpu.record_lost_seconds(call_seconds, is_batch=lam is None)
        return is_faster

    def _load_numpy(self, *, retries_in_logs: bool) -> Executable:
        return numpy_backend.NumpyExecutable(self.schema, self.program, retries_in_logs=retries_in_logs)
