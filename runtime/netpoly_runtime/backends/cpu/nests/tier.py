"""`NestTier`: whether a batch runs in loop nests, whose scheduling and compilation must pay off first."""

import hashlib
import math
import pickle
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from netpoly_runtime.backends.cpu import cost_model
from netpoly_runtime.backends.cpu.specialization import KernelSpec
from netpoly_runtime.ir.program import DEFAULT_MAX_MEMORY, Program
from netpoly_runtime.utils import disk_cache
from netpoly_runtime.utils.threads import ROWS_PER_BLOCK

if TYPE_CHECKING:
    from netpoly_runtime.backends.cpu.nests.schedule import NestSchedule

_MAX_TERMS, _MAX_ENTRIES = 4 * 10**7, 4 * 10**6
"""Scheduling has a mask over each equation's terms, and a larger arena would be bound by main memory."""

_COMPILE_SECONDS, _COMPILE_SECONDS_PER_EQUATION = 0.5, 2.5e-3
_MAX_WARM_SECONDS = 7.0
_MIN_WIDTH = 4


class NestTier:
    """Nests are built once the time spent in the other forms reaches the estimated time to build them."""

    def __init__(self, program: Program) -> None:
        self._program, self._elapsed_seconds = program, 0.0

    def warm(self) -> bool:
        """Skip the wait for nests that are quick to build. Returns whether a batch may now run in them."""
        if self._compile_seconds <= _MAX_WARM_SECONDS:
            self._elapsed_seconds = self._compile_seconds
        return self.select(0.0, ROWS_PER_BLOCK) is not None

    def select(self, observed_fraction: float, row_count: int) -> float | None:
        """Return the estimated time of one row in nests, if those are to evaluate `row_count` rows."""
        if self._compile_seconds == math.inf:
            return None
        program = self._program
        estimates = [
            cost_model.estimate_row_seconds(each, True, observed_fraction) for each in program.tables
        ]
        self._elapsed_seconds += row_count * min(estimates)
        if self._elapsed_seconds < self._compile_seconds:
            return None
        width = self.spec.width
        other_seconds = min(
            seconds * cost_model.estimate_slowdown(table, width)
            for seconds, table in zip(estimates, program.tables, strict=True)
        )
        fits = 16 * width * self.schedule.slot_count <= (program.max_memory or DEFAULT_MAX_MEMORY)
        is_faster = self._row_seconds * max(1, width / row_count) < other_seconds
        return self._row_seconds if fits and is_faster else None

    @cached_property
    def _compile_seconds(self) -> float:
        table = self._program.contractions
        if not table or table.entry_count > _MAX_ENTRIES or table.expected_term_counts[0] > _MAX_TERMS:
            return math.inf
        return _COMPILE_SECONDS + _COMPILE_SECONDS_PER_EQUATION * table.contractions.contraction_count

    @cached_property
    def spec(self) -> KernelSpec:
        program, width = self._program, self._geometry[0]
        is_conditioned, slot_count = program.lookups is not None, self.schedule.slot_count
        return KernelSpec("nests", program.semiring, width, False, is_conditioned, nest_slot_count=slot_count)

    @cached_property
    def schedule(self) -> "NestSchedule":
        from netpoly_runtime.backends.cpu.jit import compute_code_key
        from netpoly_runtime.backends.cpu.nests.schedule import schedule_nests

        table, semiring, digest = self._program.contractions, self._program.semiring, hashlib.sha256()
        assert table is not None
        for field in (field for record in table.records for field in record):
            digest.update(hashlib.sha256(np.ascontiguousarray(field).data).digest())
        key = compute_code_key(digest.hexdigest(), semiring, self._geometry)
        if entry := disk_cache.load_entry(key):
            return pickle.loads(entry)
        schedule = schedule_nests(table, semiring, *self._geometry)
        disk_cache.store_entry(key, pickle.dumps(schedule))
        return schedule

    @cached_property
    def _row_seconds(self) -> float:
        schedule = self.schedule
        counts = schedule.written_slot_count, schedule.slot_count, self.spec.width
        return cost_model.estimate_nest_seconds(schedule.cycles, *counts)

    @cached_property
    def _geometry(self) -> tuple[int, int]:
        """The rows in a vector, and the accumulators in a tile: those leave registers for the operands."""
        from netpoly_runtime.backends.cpu.jit import get_vector_registers

        register_count, lane_count = get_vector_registers()
        width = max(lane_count, _MIN_WIDTH)
        return width, register_count * lane_count // width * 3 // 4
