"""`KernelRunner`: one compiled kernel, with a pool of workspaces and its scaled fallback."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from netpoly_runtime.backends.cpu.specialization import KernelSpec
from netpoly_runtime.backends.cpu.workspace import WorkspaceLayout
from netpoly_runtime.backends.protocol import RowOutput, ScaledOutput
from netpoly_runtime.ir.program import Table
from netpoly_runtime.utils.progress_bar import show_wait

COMPILING = "Compiling machine code"


class KernelRunner:
    """Every kernel takes the packed program and a workspace as its last two arguments."""

    def __init__(
        self,
        compile_kernel: Callable[[KernelSpec], Any],
        spec: KernelSpec,
        table: Table,
        variable_count: int,
        packed_program: np.ndarray,
        linked_code: object = None,
    ) -> None:
        """linked_code: the owner of the machine code that `packed_program` has the address of."""
        self._linked_code = linked_code
        self._compile_kernel, self.spec, self._table = compile_kernel, spec, table
        self._variable_count, self._packed_program = variable_count, packed_program
        with show_wait(COMPILING):
            self._kernel = compile_kernel(spec).entry_point
        self._value_count = len(table.output_slot) - 1
        self.layout = WorkspaceLayout(spec, table, variable_count)
        # A call takes a workspace and returns it, so threads never share one.
        self._pool: list[np.ndarray] = []

    @cached_property
    def fallback(self) -> "KernelRunner":
        arguments = self._table, self._variable_count, self._packed_program
        return KernelRunner(self._compile_kernel, self.spec.fallback, *arguments)

    def warm(self) -> None:
        self._pool.append(self._acquire_workspace())
        if self.spec.checks_range:
            self.fallback.warm()

    def call(self, *arguments: Any) -> Any:
        workspace = self._acquire_workspace()
        result = self._kernel(*arguments, self._packed_program, workspace)
        self._pool.append(workspace)
        return result

    def evaluate_row(self, inputs: np.ndarray) -> RowOutput:
        """Call a row kernel. This inlines `call`, whose overhead would show in a small network's query."""
        values, pool = np.empty(self._value_count), self._pool
        try:
            workspace = pool.pop()
        except IndexError:
            workspace = self.layout.allocate()
        log_evidence = self._kernel(inputs, values, self._packed_program, workspace)
        pool.append(workspace)
        return (values, log_evidence) if log_evidence == log_evidence else self.fallback.evaluate_row(inputs)

    def evaluate_unnormalised(self, inputs: np.ndarray) -> ScaledOutput:
        """Call a row kernel, and read the outputs from its workspace."""
        workspace, slots = self._acquire_workspace(), self._table.output_slot
        log_evidence = self._kernel(inputs, np.empty(self._value_count), self._packed_program, workspace)
        mantissas, exponents = (
            self.layout.get_region(workspace, name).view(np.float64) for name in ("slots", "exponents")
        )
        output = ScaledOutput(
            mantissas[slots], exponents[slots].astype(np.int64) if self.spec.is_scaled else 0
        )
        self._pool.append(workspace)
        return output if log_evidence == log_evidence else self.fallback.evaluate_unnormalised(inputs)

    def _acquire_workspace(self) -> np.ndarray:
        try:
            return self._pool.pop()
        except IndexError:
            return self.layout.allocate()
