"""The choice between NumPy and the kernels, and the spinner of a long wait."""

import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest

import netpoly
from example_networks import create_abc_network, run_python
from netpoly_runtime.backends import numpy_backend
from netpoly_runtime.backends.cpu.executable import CpuExecutable
from netpoly_runtime.model import get_context
from netpoly_runtime.utils import progress_bar
from netpoly_runtime.utils.single_job import treat_as_single_job


@pytest.mark.parametrize(
    ("wait_seconds", "context", "expected"),
    [
        (0, treat_as_single_job, [True, True]),
        (5, nullcontext, [True, True]),
        (5, treat_as_single_job, [False, False]),
    ],
)
def test_large_batches_use_numpy_only_in_a_job_that_ends_sooner(wait_seconds, context, expected, monkeypatch):
    monkeypatch.setattr(CpuExecutable, "estimate_wait_seconds", lambda *_, **__: wait_seconds)
    model, has_kernels = netpoly.compile(create_abc_network(), form="table"), []
    with context():
        for _ in expected:
            model.marginals(np.full((6000, 3), -1))
            has_kernels.append(get_context(model).general_engine.cpu.has_kernels)
    assert has_kernels == expected


@pytest.mark.parametrize(("min_seconds", "expected_count"), [(0, 1), (60, 0)])
def test_only_a_long_outermost_wait_shows_a_spinner(min_seconds, expected_count, monkeypatch):
    console = MagicMock()
    monkeypatch.setattr(progress_bar, "_is_interactive", lambda: True)
    monkeypatch.setattr(progress_bar, "_MIN_SECONDS", min_seconds)
    monkeypatch.setattr(progress_bar, "get_console", lambda: console)
    with progress_bar.show_wait("outer"), progress_bar.show_wait("inner"):
        time.sleep(0.3)
    assert console.status.call_count == console.status.return_value.__exit__.call_count == expected_count


def test_a_repeated_job_compiles_its_kernel_in_the_end(tmp_path, monkeypatch):
    monkeypatch.setenv("NETPOLY_CACHE", str(tmp_path))
    monkeypatch.setattr(numpy_backend, "estimate_seconds", lambda *_: 1.2)
    has_kernels = []
    for _ in range(4):
        model = netpoly.compile(create_abc_network(), form="table")
        with treat_as_single_job():
            model.marginals(np.full((6000, 3), -1))
        has_kernels.append(get_context(model).general_engine.cpu.has_kernels)
    assert has_kernels == [False, False, True, True]


def test_a_script_finds_an_mpe_and_draws_samples_without_numba():
    script = """if 1:
        import sys, netpoly
        from example_networks import create_abc_network
        model = netpoly.compile(create_abc_network())
        results = model.mpe({"C": "c1"}).states, model.sample(100, seed=0).rows()
        assert "numba" not in sys.modules
        import numba
        print(results == (model.mpe({"C": "c1"}).states, model.sample(100, seed=0).rows()))
    """
    assert run_python(script, cwd=Path(__file__).parents[1]) == "True"
