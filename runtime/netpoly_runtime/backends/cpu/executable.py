"""`CpuExecutable`: a program on the Numba kernels. It selects the form for each call."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from netpoly_runtime.backends.cpu import cost_model, kernel_history
from netpoly_runtime.backends.cpu.nests.tier import NestTier
from netpoly_runtime.backends.cpu.packing import EvaluateHeader, Interface, pack_records
from netpoly_runtime.backends.cpu.runner import COMPILING, KernelRunner
from netpoly_runtime.backends.cpu.specialization import INVALID_CODE, KernelSpec
from netpoly_runtime.backends.cpu.workspace import WorkspaceLayout, allocate_aligned
from netpoly_runtime.backends.protocol import Batch, BatchOutput, RowOutput, ScaledOutput, Traceback
from netpoly_runtime.evidence.codes import validate_code_range
from netpoly_runtime.ir.contraction_table import ContractionTable
from netpoly_runtime.ir.program import Program, Table
from netpoly_runtime.ir.records import cast_fields
from netpoly_runtime.schema import Schema
from netpoly_runtime.semiring import Semiring
from netpoly_runtime.utils.progress_bar import show_wait
from netpoly_runtime.utils.segments import compute_starts
from netpoly_runtime.utils.threads import ROWS_PER_BLOCK, map_row_chunks

_TYPICAL_OBSERVED_FRACTION = 0.25
"""Of two forms, a module's `evaluate` has the one that is faster with this much evidence."""

_SAMPLED_ROW_COUNT = 16
_NO_ROW_INPUTS = np.empty(0, np.int64), np.empty((0, 0))


@cache
def is_jit_available() -> bool:
    try:
        import numba
    except ImportError:
        return False
    return not numba.config.DISABLE_JIT


class CpuExecutable:
    """Numba is imported when the first kernel is needed."""

    def __init__(self, schema: Schema, program: Program) -> None:
        self._schema, self._program = schema, program
        self._all_groups = range(len(program.signature.group_sizes))
        self._nest_tier = NestTier(program)
        self._runners: dict[tuple[type, bool | Semiring], KernelRunner] = {}

    @property
    def has_kernels(self) -> bool:
        return bool(self._runners) or "_nest_runner" in self.__dict__

    def estimate_wait_seconds(self, *, is_batch: bool) -> float:
        """Estimate the time until a kernel runs, less what earlier processes lost by not compiling it."""
        table = self._select_table(is_batch, _TYPICAL_OBSERVED_FRACTION)
        spec = self._select_spec(table, is_batch)
        if (lost_seconds := kernel_history.read_lost_seconds(spec, is_batch)) is None:
            return cost_model.RELOAD_SECONDS if "numba" in sys.modules else cost_model.LOAD_SECONDS
        return max(cost_model.LOAD_SECONDS, cost_model.estimate_jit_seconds(spec.form, table) - lost_seconds)

    def record_lost_seconds(self, seconds: float, *, is_batch: bool) -> None:
        table = self._select_table(is_batch, _TYPICAL_OBSERVED_FRACTION)
        kernel_history.add_lost_seconds(self._select_spec(table, is_batch), is_batch, seconds)

    def evaluate_row(self, indicators: np.ndarray, parameters: np.ndarray) -> RowOutput:
        return self._select_row_runner(indicators).evaluate_row(np.concatenate([indicators, parameters]))

    def bind_row_function(self, parameters: np.ndarray) -> Callable[[np.ndarray], RowOutput]:
        """Return `evaluate_row` for fixed `parameters`, with the fewest calls around the kernel."""
        if len(parameters):
            tables = self._program.tables
            if len(tables) == 1 and (runner := self._runners.get((type(tables[0]), False))):
                return lambda lam: runner.evaluate_row(np.concatenate((lam, parameters)))
            return partial(self.evaluate_row, parameters=parameters)
        if len(self._program.tables) == 1:
            return self._get_runner(self._program.tables[0], is_batch=False).evaluate_row
        return lambda lam: self._select_row_runner(lam).evaluate_row(lam)

    def evaluate_unnormalised(self, indicators: np.ndarray, parameters: np.ndarray) -> ScaledOutput:
        return self._select_row_runner(indicators).evaluate_unnormalised(
            np.concatenate([indicators, parameters])
        )

    def evaluate_batch(self, batch: Batch, groups: Sequence[int], thread_count: int) -> BatchOutput:
        codes, row_count = batch.state_codes, len(batch.state_codes)
        column_count, first_columns = (
            self._all_columns if groups == self._all_groups else self._assign_columns(groups)
        )
        # Kernels write whole blocks of rows. An odd block count spreads the columns over the cache sets.
        pitch = (-(-row_count // ROWS_PER_BLOCK) | 1) * ROWS_PER_BLOCK
        values, log_evidence = allocate_aligned(column_count * pitch).reshape(-1, pitch), np.empty(pitch)
        if row_count:
            observed_fraction = self._estimate_observed_fraction(codes)
            runner, row_seconds = self._select_batch_runner(observed_fraction, row_count)
            row_inputs = _NO_ROW_INPUTS
            if batch.row_inputs:
                padded = np.ones((len(batch.row_inputs.indices), pitch))
                padded[:, :row_count] = batch.row_inputs.values
                row_inputs = np.array(batch.row_inputs.indices, np.int64), padded
            first_bytes = codes[..., None].view(np.uint8)[..., 0]
            inputs = first_bytes, codes.itemsize, batch.parameters, *row_inputs
            arguments = *inputs, first_columns * pitch, values, log_evidence

            def evaluate_chunk(start: int, stop: int) -> None:
                if _run_batch_kernel(runner, start, stop, arguments) == INVALID_CODE:
                    validate_code_range(self._schema, codes)

            row_seconds += self._interface_seconds
            if max_memory := self._program.max_memory:  # Scaled arithmetic doubles a workspace.
                thread_count = min(thread_count, max(1, max_memory // (16 * runner.layout.size)))
            map_row_chunks(evaluate_chunk, row_count, row_seconds, thread_count, runner.spec.width)
        return values[:, :row_count], log_evidence[:row_count]

    def run_traceback(self, inputs: np.ndarray, traceback: Traceback) -> tuple[np.ndarray, np.ndarray]:
        def run(runner: KernelRunner, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            states = np.full((len(traceback.variables), len(rows), traceback.draw_count), -1, np.int32)
            log_values = np.empty(len(rows))
            seed = np.uint64(traceback.seed)
            runner.call(np.ascontiguousarray(rows), seed, traceback.variables, states, log_values)
            if (is_out_of_range := np.isnan(log_values)).any():
                states[:, is_out_of_range], log_values[is_out_of_range] = run(
                    runner.fallback, rows[is_out_of_range]
                )
            return states, log_values

        return run(self._get_traceback_runner(traceback.semiring), inputs)

    @show_wait(COMPILING)
    def warm(self, *, batches: bool, traceback_semiring: Semiring | None = None) -> None:
        """Compile the traceback kernel if it has a semiring, and otherwise the row and batch kernels."""
        if traceback_semiring:
            return self._get_traceback_runner(traceback_semiring).warm()
        for table in self._program.tables:
            for is_batch in {False, batches}:
                self._get_runner(table, is_batch).warm()
        if batches and self._nest_tier.warm():
            self._nest_runner.warm()
        return None

    @show_wait(COMPILING)
    def compile_evaluate(self) -> Any:
        from netpoly_runtime.backends.cpu.kernels.evaluate import compile_evaluate

        table = self._select_table(False, _TYPICAL_OBSERVED_FRACTION)
        return compile_evaluate(KernelSpec.select(self._program, table, is_batch=False))

    @cached_property
    def packed_program(self) -> np.ndarray:
        return pack_records(*self._records)

    @cached_property
    def _records(self) -> tuple[Any, ...]:
        schema, program = self._schema, self._program
        is_target = [name in schema.value_start for name in schema.variables]
        interface = Interface(
            variable_count=len(schema.variables),
            indicator_count=program.signature.indicator_count,
            argument_count=program.signature.indicator_count + program.signature.parameter_count,
            group_count=len(program.signature.group_sizes),
            indicator_start=np.array(list(schema.indicator_start.values())),
            code_start=schema.code_range[0],
            code_stop=schema.code_range[1],
            has_indicators=np.where(schema.code_range[0], schema.code_range[1], is_target) > 0,
            group_start=compute_starts(program.signature.group_sizes),
            log_partition=np.array([program.log_partition]),
        )
        table = self._select_table(False, _TYPICAL_OBSERVED_FRACTION)
        spec = KernelSpec.select(program, table, is_batch=False)
        layout, fallback = (
            WorkspaceLayout(each, table, len(schema.variables)) for each in (spec, spec.fallback)
        )
        header = EvaluateHeader(
            spec.kernel_id, max(layout.size, fallback.size), layout.offsets, fallback.offsets
        )
        contraction_records = program.contractions.records if program.contractions else ()
        return (
            cast_fields(interface),
            cast_fields(header),
            program.lookups,
            program.terms,
            *contraction_records,
        )

    def _assign_columns(self, groups: Sequence[int]) -> tuple[int, np.ndarray]:
        """Return the number of output columns, and each group's first column; -1 if it is not requested."""
        all_sizes, indices = (
            np.array(self._program.signature.group_sizes, np.int64),
            np.array(groups, np.int64),
        )
        starts, first_columns = compute_starts(all_sizes[indices]), np.full(len(all_sizes), -1)
        first_columns[indices] = starts[:-1]
        return int(starts[-1]), first_columns

    def _select_spec(self, table: Table, is_batch: bool) -> KernelSpec:
        return KernelSpec.select(
            self._program, table, is_batch, int(self._schema.code_range[1].max(initial=0))
        )

    @cached_property
    def _interface_seconds(self) -> float:
        return cost_model.estimate_interface_seconds(self._program, self._schema)

    @cached_property
    def _all_columns(self) -> tuple[int, np.ndarray]:
        return self._assign_columns(self._all_groups)

    def _estimate_observed_fraction(self, codes: np.ndarray) -> float:
        if self._program.lookups or not self._program.contractions:
            return 0.0
        sample = codes[:: max(1, len(codes) // _SAMPLED_ROW_COUNT)]
        return np.count_nonzero(sample >= 0) / len(sample) / max(1, len(self._schema.inputs))

    def _select_table(self, is_batch: bool, observed_fraction: float) -> Table:
        return self._program.tables[-1 if observed_fraction >= self._crossovers[is_batch] else 0]

    @cached_property
    def _crossovers(self) -> list[float]:
        terms, contractions = self._program.terms, self._program.contractions
        if not (terms and contractions):
            return [0, 0]
        return [cost_model.find_crossover(terms, contractions, is_batch) for is_batch in (False, True)]

    def _select_row_runner(self, lam: np.ndarray) -> KernelRunner:
        """Observing a variable sets all but one of its indicators to 0."""
        observed_fraction = (len(lam) - np.count_nonzero(lam)) / self._max_zero_count
        return self._get_runner(self._select_table(False, observed_fraction), is_batch=False)

    @cached_property
    def _max_zero_count(self) -> int:
        return max(1, sum(len(self._schema.states[name]) - 1 for name in self._schema.inputs))

    def _select_batch_runner(self, observed_fraction: float, row_count: int) -> tuple[KernelRunner, float]:
        """Return the runner, and the estimated time of one row."""
        if nest_seconds := self._nest_tier.select(observed_fraction, row_count):
            return self._nest_runner, nest_seconds
        table = self._select_table(True, observed_fraction)
        return self._get_runner(table, is_batch=True), cost_model.estimate_row_seconds(
            table, True, observed_fraction
        )

    def _get_runner(self, table: Table, is_batch: bool) -> KernelRunner:
        if (key := (type(table), is_batch)) not in self._runners:
            spec = self._select_spec(table, is_batch)
            self._runners[key] = self._create_runner(spec, table, is_batch)
            kernel_history.mark_compiled(spec, is_batch)
        return self._runners[key]

    @cached_property
    def _nest_runner(self) -> KernelRunner:
        return self._create_runner(self._nest_tier.spec, self._program.tables[-1], is_batch=True)

    @show_wait(COMPILING)
    def _create_runner(self, spec: KernelSpec, table: Table, is_batch: bool) -> KernelRunner:
        from netpoly_runtime.backends.cpu.kernels import entry_points, linked_forms

        def compile_kernel(spec: KernelSpec) -> Any:
            return (entry_points.compile_batch_kernel if is_batch else entry_points.compile_row_kernel)(
                spec.shared
            )

        variable_count = len(self._schema.variables)
        if spec.form in ("table", "sliced"):
            return KernelRunner(compile_kernel, spec, table, variable_count, self.packed_program)
        if spec.form == "nests":
            linkage, code = linked_forms.link_nests(spec, self._nest_tier.schedule)
        else:
            groups = self._program.signature.group_sizes if is_batch else ()
            linkage, code = linked_forms.link_formulas(spec, groups)
        packed_program = pack_records(*self._records, linkage)
        return KernelRunner(compile_kernel, spec, table, variable_count, packed_program, code)

    def _get_traceback_runner(self, semiring: Semiring) -> KernelRunner:
        if (key := (ContractionTable, semiring)) not in self._runners:
            from netpoly_runtime.backends.cpu.kernels.state_traceback import compile_traceback_kernel

            table = self._program.tables[-1]
            compile_kernel = partial(compile_traceback_kernel, traced_semiring=semiring)
            spec = KernelSpec("sliced", self._program.semiring)
            self._runners[key] = KernelRunner(compile_kernel, spec, table, 0, self.packed_program)
        return self._runners[key]


def _run_batch_kernel(runner: KernelRunner, start: int, stop: int, arguments: tuple[Any, ...]) -> int:
    """Evaluate the rows from `start` to `stop`, in scaled arithmetic where needed.

    Returns `stop` or INVALID_CODE.
    """
    fallback_rows = runner.spec.check_interval
    while start != INVALID_CODE and start < stop:
        reached = runner.call(start, stop, runner.spec.check_interval, *arguments)
        if reached in (INVALID_CODE, stop):
            return reached
        # Exponential backoff: where block after block underflows, trying float64 first is mostly wasted.
        fallback_rows = 2 * fallback_rows if reached == start else runner.spec.check_interval
        start = runner.fallback.call(reached, min(reached + fallback_rows, stop), fallback_rows, *arguments)
    return start


def estimate_memory(program: Program, variable_count: int) -> int:
    """Return the bytes of the program's arrays and of one thread's largest workspace."""
    records = [
        program.terms or (),
        program.lookups or (),
        *(program.contractions.records if program.contractions else ()),
    ]
    layouts = (
        WorkspaceLayout(KernelSpec.select(program, table, is_batch=True), table, variable_count)
        for table in program.tables
    )
    array_bytes = sum(np.asarray(field).nbytes for record in records for field in record)
    return array_bytes + 8 * max(layout.size for layout in layouts)
