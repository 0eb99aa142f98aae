"""`SweepRunner`: a task's step programs over a batch, on whichever back end gives the result sooner."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from netpoly_runtime.backends import numpy_sweeps
from netpoly_runtime.backends.cpu.executable import is_jit_available
from netpoly_runtime.errors import TooLarge
from netpoly_runtime.ir.program import DEFAULT_MAX_MEMORY
from netpoly_runtime.ir.step import Step, StepKey, SweepJob, Task
from netpoly_runtime.sequences.batch import SequenceBatch
from netpoly_runtime.utils.progress_bar import show_progress
from netpoly_runtime.utils.threads import map_row_chunks

_NUMPY_BUDGET_SECONDS = 0.3
"""Up to this much work, NumPy finishes sooner than the kernels could be loaded."""

_HEAVY_TERM_COUNT = 2 * 10**7
"""From this many terms on, over all calls, a task justifies programs and machine code of its own."""

_SIMD_WIDTH, _MIN_MEAN_ACTIVE_LANES = 8, 3
_OVERHEAD_TERMS, _SECONDS_PER_TERM = 50, 3e-10
_TERMS_PER_CHUNK, _MAX_STEPS_PER_CHUNK = 2**25, 2**16


class SweepRunner:
    """repeat_count: about how many times each batch will run."""

    def __init__(self, max_memory: int | None = None, repeat_count: int = 1) -> None:
        self._max_memory, self._repeat_count = max_memory or DEFAULT_MAX_MEMORY, repeat_count
        self._numpy_seconds = 0.0
        self._step_counts = Counter[Task]()

    def __reduce__(self) -> tuple[Any, ...]:
        return SweepRunner, (self._max_memory, self._repeat_count)

    def prefer_kernels(self) -> None:
        self._numpy_seconds = np.inf

    def is_heavy(self, steps: Sequence[Step], step_count: int) -> bool:
        """Whether `step_count` more steps make the task one to specialise."""
        return (self._step_counts[steps[0].key.task] + step_count) * _count_terms(steps) >= _HEAVY_TERM_COUNT

    def run_sweeps(
        self,
        steps: tuple[Step, ...],
        batch: SequenceBatch,
        group_rows: tuple[np.ndarray, ...],
        row_count: int,
        thread_count: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `values` and `log_evidence` of a `SweepJob`; for the task COUNT, the summed values."""
        key, schema = steps[0].key, steps[0].dynamic.schema
        job = SweepJob(
            steps,
            batch.names,
            batch.codes,
            np.array(schema.get_indicator_indices(batch.weights), np.int64),
            np.vstack([np.empty((0, batch.step_count)), *batch.weights.values()]),
            group_rows,
            np.empty((row_count, 0 if key.task is Task.COUNT else batch.step_count)),
            np.empty(batch.step_count),
        )
        if not batch.step_count:
            return job.values, job.log_evidence
        longest_length, term_count = int(batch.lengths.max()), _count_terms(steps)
        sequence_bytes = _estimate_sequence_bytes(key, steps[0].interface_size, longest_length)
        self._require_memory(sequence_bytes, steps[0].interface_size, longest_length)
        # A chunk's messages fill at most half of the memory, but for one block of the longest sequences.
        chunk_steps = min(_MAX_STEPS_PER_CHUNK, _TERMS_PER_CHUNK // term_count)
        chunk_steps = max(1, min(chunk_steps, self._max_memory // (64 * steps[0].interface_size)))
        is_wide = batch.step_count >= _MIN_MEAN_ACTIVE_LANES * longest_length
        width = _SIMD_WIDTH if is_wide and 2 * _SIMD_WIDTH * sequence_bytes <= self._max_memory else 1
        sweeps = self._select_backend(job, width, longest_length)
        self._step_counts[key.task] += batch.step_count
        bounds = _split_sequences(batch.starts, chunk_steps, width)
        sums, seconds = (
            np.zeros((len(bounds) - 1, row_count)),
            batch.step_count * term_count * _SECONDS_PER_TERM,
        )
        chunk_bytes = width * sequence_bytes + 32 * chunk_steps * steps[0].interface_size
        thread_count = max(1, min(thread_count, self._max_memory // chunk_bytes))

        def run_chunks(start: int, stop: int) -> None:
            for chunk in range(start, stop):
                sequences = slice(bounds[chunk], bounds[chunk + 1])
                lengths = batch.lengths[sequences]
                order = _sort_descending(lengths)
                sums[chunk] = sweeps.run_sweeps(batch.starts[sequences][order], lengths[order])
                advance(1)

        with show_progress(key.task.capitalize(), len(sums), seconds) as advance:
            map_row_chunks(run_chunks, len(sums), seconds / len(sums), thread_count)
        return sums.sum(axis=0) if key.task is Task.COUNT else job.values, job.log_evidence

    def _select_backend(self, job: SweepJob, width: int, longest_length: int) -> Any:
        step_count = len(job.log_evidence)
        seconds = numpy_sweeps.estimate_seconds(job.steps, longest_length, step_count)
        self._numpy_seconds += seconds
        if (
            max(self._numpy_seconds, seconds * self._repeat_count) <= _NUMPY_BUDGET_SECONDS
            or not is_jit_available()
        ):
            return numpy_sweeps.NumpySweeps(job)
        from netpoly_runtime.backends.cpu.sweeps import CpuSweeps

        return CpuSweeps(job, width, self.is_heavy(job.steps, step_count))

    def _require_memory(self, sequence_bytes: int, interface_size: int, length: int) -> None:
        if sequence_bytes > self._max_memory:
            raise TooLarge(
                f"A sequence of {length:,} steps with {interface_size:,} interface states needs up to "
                f"{sequence_bytes:,} bytes for its beliefs, and max_memory is {self._max_memory:,}. Compile "
                "with a larger max_memory, or use filter_sequences, whose memory is constant."
            )


def _count_terms(steps: Sequence[Step]) -> int:
    return _OVERHEAD_TERMS + sum(len(step.terms.left) for step in steps if not step.key.is_initial)


def _estimate_sequence_bytes(key: StepKey, interface_size: int, length: int) -> int:
    """Scaled arithmetic takes 16 bytes a number."""
    return 16 * interface_size * (2 if key.task is Task.FILTER else 1 + length)


def _split_sequences(starts: np.ndarray, chunk_steps: int, width: int) -> list[int]:
    """Return the bounds of chunks of about `chunk_steps` steps, in whole blocks of `width` sequences.

    They decide which sequences are recomputed with one that underflows, so no thread count affects them.
    """
    block_starts = starts[:-1:width]
    is_first = np.diff(block_starts // chunk_steps, prepend=-1) > 0
    return [*(np.flatnonzero(is_first) * width).tolist(), len(starts) - 1]


def _sort_descending(lengths: np.ndarray) -> np.ndarray:
    """NumPy sorts 16-bit keys by radix, in linear time."""
    keys = lengths.max() - lengths
    return keys.astype(np.min_scalar_type(keys.max())).argsort(kind="stable")
