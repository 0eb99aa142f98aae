"""The hardware, versions and limits of a run."""

import os
import platform
import re
from contextlib import suppress
from datetime import date
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy  # noqa: F401  (Loads the BLAS that threadpoolctl describes.)
from threadpoolctl import threadpool_info

from benchmarks.harness import Options
from benchmarks.harness.isolation import CORES

PACKAGES = (
    *("netpoly", "numba", "numpy", "polars"),
    *("pyagrum", "compiled-knowledge", "jax", "pgmpy", "pygms", "hmmlearn"),
)


def describe_conditions(options: Options) -> str:
    """Return a paragraph of Markdown."""
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    blas = {
        pool.get("architecture") or pool["internal_api"]
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    return (
        f"{date.today()}, {_describe_processor()}, {len(CORES)} of {os.cpu_count()} cores, "
        f"{platform.system()}. {', '.join(versions)}; "
        f"BLAS kernels: {', '.join(sorted(blas))}. Caps: {options.setup_cap:g} s for a peer's set-up, "
        f"{options.time_cap:g} s for any result, {options.memory_cap:g} GB."
    )


def _describe_processor() -> str:
    description = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", description)
    instruction_set = (
        "AVX-512" if "avx512f" in description else "AVX2" if "avx2" in description else platform.machine()
    )
    return f"{name[1] if name else platform.machine()} ({instruction_set})"
