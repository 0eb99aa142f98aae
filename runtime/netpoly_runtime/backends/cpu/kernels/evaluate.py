"""A module's `evaluate`: one row, callable from users' own `@njit` code, with underflow handled inside."""

from functools import lru_cache
from typing import Any

import numpy as np

from netpoly_runtime.backends.cpu.intrinsics.pointers import get_pointer, unpack_record
from netpoly_runtime.backends.cpu.jit import jit_kernel
from netpoly_runtime.backends.cpu.kernels.entry_points import compile_row_kernel
from netpoly_runtime.backends.cpu.packing import EvaluateHeader, Interface
from netpoly_runtime.backends.cpu.specialization import KernelSpec
from netpoly_runtime.backends.cpu.workspace import Workspace
from netpoly_runtime.errors import EvidenceError

_REGION_COUNT = len(Workspace._fields)


@lru_cache(maxsize=256)
def compile_evaluate(spec: KernelSpec) -> Any:
    # Users' code may be cached, and so cannot hold the address of linked formulas: they are inlined.
    kernel = compile_row_kernel(spec if spec.form == "formulas" else spec.shared)
    fallback_kernel = compile_row_kernel(spec.fallback.shared) if spec.checks_range else kernel
    kernel_id, is_conditioned = spec.kernel_id, spec.is_conditioned
    max_indicator = 1.0 if spec.semiring.is_idempotent else np.finfo(float).max

    def evaluate(lam: np.ndarray, out: np.ndarray, data: np.ndarray) -> float:
        """Write the targets' conditioned values into `out`, and return the log evidence.

        lam: the concatenated indicators of all variables. Impossible evidence gives NaN, and -inf.
        """
        interface = unpack_record(get_pointer(data), Interface)
        header = unpack_record(get_pointer(data), EvaluateHeader)
        if header.kernel_id != kernel_id:
            raise EvidenceError("evaluate needs the DATA of its own module.")
        input_count, value_count = interface.argument_count, interface.group_start[interface.group_count]
        if len(lam) != input_count or len(out) != value_count:
            raise EvidenceError("lam needs an entry for each state, and out one for each target state.")
        # One allocation holds contiguous copies of `lam` and `out`, and the workspace of either kernel.
        buffer = np.empty(input_count + value_count + header.workspace_size)
        inputs, values = buffer[:input_count], buffer[input_count : input_count + value_count]
        workspace = buffer[input_count + value_count :].view(np.int64)
        for index in range(input_count):
            if not 0 <= lam[index] <= max_indicator:
                raise EvidenceError("An indicator is negative, not finite, or a possibility above 1.")
            inputs[index] = lam[index]
        for variable in range(interface.variable_count if is_conditioned else 0):
            weights = inputs[interface.indicator_start[variable] :][: interface.code_stop[variable]]
            if interface.code_start[variable] == 0 and (np.count_nonzero(weights) != 1 or weights.sum() != 1):
                raise EvidenceError("Each variable in OBSERVED needs one indicator of 1, and the others 0.")
        for region in range(_REGION_COUNT):
            workspace[region] = header.workspace_offsets[region]
        log_evidence = kernel(inputs, values, data, workspace)
        if np.isnan(log_evidence):
            for region in range(_REGION_COUNT):
                workspace[region] = header.fallback_offsets[region]
            log_evidence = fallback_kernel(inputs, values, data, workspace)
        for index in range(value_count):
            out[index] = values[index]
        return log_evidence

    return jit_kernel(evaluate, spec)
