"""`SpecializingEngine`: the general program, and conditioned ones for large batches."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from netpoly_runtime.backends.cpu.cost_model import estimate_program_seconds
from netpoly_runtime.backends.protocol import BatchOutput, RowInputs, RowOutput
from netpoly_runtime.engines.evidence_pattern import (
    count_matches,
    evaluate_with_fallback,
    find_pattern,
    sample_rows,
)
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.engines.program_store import ProgramStore
from netpoly_runtime.errors import NotCompiled, TooLarge

_MIN_BATCH_SECONDS = 2e-4
"""A shorter batch neither tests for a pattern nor waits for a compilation."""

_ELAPSED_TIME_FACTOR = 4
"""The estimates rank programs on the widest processors. On AVX2 a small one takes this much longer."""

_MIN_MATCHING_FRACTION = 0.75
_MAX_SPECIALIZATIONS = 8

_IMPORT_SECONDS, _COMPILE_SECONDS_PER_VARIABLE = 0.5, 1e-3


class SpecializingEngine:
    """Specialises once the time spent in the general program reaches the estimated time to compile.

    That bounds the loss to the time already spent, whether or not more batches follow.
    """

    def __init__(self, general: ExactEngine, programs: ProgramStore) -> None:
        self.general, self._programs, self.schema, self.form = general, programs, general.schema, general.form
        self._specializations: list[ExactEngine] = []
        self._seconds_since_compile, self._backoff = 0.0, 1
        self.evaluate_row = general.evaluate_row  # type: ignore[method-assign]  # One call fewer per query.

    def __reduce__(self) -> tuple[Any, ...]:
        return SpecializingEngine, (self.general, self._programs)

    def evaluate_row(self, lam: np.ndarray) -> RowOutput:
        return self.general.evaluate_row(lam)

    def evaluate_batch(
        self,
        state_codes: np.ndarray,
        target_indices: Sequence[int],
        thread_count: int,
        row_inputs: RowInputs | None = None,
    ) -> BatchOutput:
        if not row_inputs and len(state_codes) * self._max_row_seconds >= _MIN_BATCH_SECONDS:
            targets = tuple(self.schema.targets[index] for index in target_indices)
            if engine := self._select_specialization(state_codes, targets):
                return evaluate_with_fallback(engine, self.general, state_codes, target_indices, thread_count)
        return self.general.evaluate_batch(state_codes, target_indices, thread_count, row_inputs)

    def warm(self) -> None:
        self.general.warm()

    @cached_property
    def _max_row_seconds(self) -> float:
        return estimate_program_seconds(self.general.program, self.schema, 0)

    def _select_specialization(self, state_codes: np.ndarray, targets: tuple[str, ...]) -> ExactEngine | None:
        sample = sample_rows(state_codes)
        observed_fraction = np.count_nonzero(sample >= 0) / len(sample) / max(1, len(self.schema.inputs))
        general_seconds = estimate_program_seconds(self.general.program, self.schema, observed_fraction)

        def estimate_seconds(engine: ExactEngine) -> float:
            matching_fraction = count_matches(engine.schema, sample) / len(sample)
            if engine.schema.targets != targets or matching_fraction < _MIN_MATCHING_FRACTION:
                return np.inf
            return (
                estimate_program_seconds(engine.program, engine.schema, 0)
                + (1 - matching_fraction) * general_seconds
            )

        best = min(self._specializations, key=estimate_seconds, default=None)
        row_seconds = min(general_seconds, estimate_seconds(best) if best else np.inf)
        self._seconds_since_compile += len(state_codes) * row_seconds * _ELAPSED_TIME_FACTOR
        if self._seconds_since_compile >= self._backoff * self._estimate_compile_seconds():
            self._seconds_since_compile, self._backoff = 0.0, 2 * self._backoff
            engine = self._specialize(state_codes, targets)
            if engine and estimate_seconds(engine) < row_seconds:
                self._specializations = [engine, *self._specializations][:_MAX_SPECIALIZATIONS]
                self._backoff = 1
                return engine
        return best if row_seconds < general_seconds else None

    def _specialize(self, state_codes: np.ndarray, targets: tuple[str, ...]) -> ExactEngine | None:
        key = find_pattern(self.schema, state_codes, targets)
        existing_engines = (self.general, *self._specializations)
        if not any(key.describes(engine.schema) for engine in existing_engines):
            with suppress(NotCompiled, TooLarge):
                engine = self._programs.compile_conditioned(key, self.general.program.log_partition)
                return engine if isinstance(engine, ExactEngine) else None
        return None

    def _estimate_compile_seconds(self) -> float:
        import_seconds = 0 if "sympy" in sys.modules else _IMPORT_SECONDS
        return import_seconds + _COMPILE_SECONDS_PER_VARIABLE * len(self.schema.variables)
