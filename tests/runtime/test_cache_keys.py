"""Cache keys cover everything that an entry depends on, and nothing that differs between equal processes."""

import os
import shutil
from pathlib import Path

import netpoly
import netpoly_runtime
from example_networks import run_python

KERNEL_SOURCE = """
from netpoly_runtime.backends.cpu.jit import jit_kernel

@jit_kernel
def increment(value):
    return value + 1
"""

PRINT_KEYS = """
from netpoly.driver.cache_keys import compute_compiler_key
from netpoly_runtime.backends.cpu import jit

print(compute_compiler_key("module"))
print(jit._MachineCodeCache(jit.jit_kernel)._compute_key(()))
"""


def test_machine_code_is_shared_by_equal_processes_and_keyed_by_numba_settings(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/__init__.py").write_text(KERNEL_SOURCE)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment["NETPOLY_CACHE"] = str(tmp_path / "cache")

    def count_cache_hits(**settings):
        script = "from kernels import increment; increment(1); print(increment.stats.cache_hits.total())"
        return int(run_python(script, cwd=tmp_path, env=environment | settings))

    assert count_cache_hits(NUMBA_OPT="0") == 0
    assert count_cache_hits() == 0
    assert count_cache_hits() == 1
    assert count_cache_hits(NUMBA_NUM_THREADS="7") == 1


def test_keys_change_with_a_file_in_any_subpackage(tmp_path):
    for package in (netpoly, netpoly_runtime):
        shutil.copytree(Path(package.__file__).parent, tmp_path / package.__name__)

    def compute_keys():
        return run_python(PRINT_KEYS, cwd=tmp_path).split()

    previous_keys = compute_keys()
    for relative_path, expected_changes in (
        ("netpoly_runtime/ir/schedule.py", [True, True]),
        ("netpoly/pipeline/planning/plan.py", [True, False]),
        ("netpoly/pipeline/codegen/module.py.jinja", [True, False]),
    ):
        path = tmp_path / relative_path
        path.write_bytes(path.read_bytes() + b"\n")
        keys = compute_keys()
        assert [new != old for new, old in zip(keys, previous_keys, strict=True)] == expected_changes, path
        previous_keys = keys
