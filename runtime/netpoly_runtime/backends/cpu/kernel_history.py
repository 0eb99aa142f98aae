"""What the cache knows of a kernel without Numba: that it is compiled, or the time lost by not compiling it.

A job that new processes repeat thus compiles its kernel in the end, even if no single run gains by it.
"""

import sys
from pathlib import Path

from netpoly_runtime.backends.cpu.specialization import KernelSpec
from netpoly_runtime.utils import disk_cache


def read_lost_seconds(spec: KernelSpec, is_batch: bool) -> float | None:
    """Return None if the kernel is compiled."""
    entry = disk_cache.load_entry(_compute_key(spec, is_batch))
    return 0.0 if entry is None else float(bytes(entry)) if entry else None


def add_lost_seconds(spec: KernelSpec, is_batch: bool, seconds: float) -> None:
    if (lost_seconds := read_lost_seconds(spec, is_batch)) is not None:
        disk_cache.store_entry(_compute_key(spec, is_batch), str(lost_seconds + seconds).encode())


def mark_compiled(spec: KernelSpec, is_batch: bool) -> None:
    if read_lost_seconds(spec, is_batch) is not None:
        disk_cache.store_entry(_compute_key(spec, is_batch), b"")


def _compute_key(spec: KernelSpec, is_batch: bool) -> str:
    sources = disk_cache.hash_sources(Path(__file__).parents[2])
    return disk_cache.compute_key("history", sys.version, sources, spec, is_batch)
