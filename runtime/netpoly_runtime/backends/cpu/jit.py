"""Numba dispatchers whose machine code is stored in netpoly's cache. All use of Numba's private API is here.

Numba's own cache is keyed by modification time, fails on a read-only install, and numbers its files in a way
that racing processes can confuse. This one is keyed by content.
"""

import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, codegen, compiler, event, registry, serialize
from numba.core.runtime import rtsys

from netpoly_runtime.utils import disk_cache

_SETTINGS_WITHOUT_EFFECT = re.compile("THREAD|CACHE|CUDA|COLOR")
"""Numba settings that cannot change a serial CPU kernel."""


@cache
def _describe_toolchain() -> str:
    names = (
        name for name in dir(numba.config) if name.isupper() and not _SETTINGS_WITHOUT_EFFECT.search(name)
    )
    settings = {name: getattr(numba.config, name) for name in names}
    return repr((sys.version, numba.__version__, llvmlite.__version__, np.__version__, settings))


def get_target() -> tuple[str, str, str]:
    """Return the triple, the processor and the features that Numba compiles for."""
    return registry.cpu_target.target_context.codegen().magic_tuple()


def get_vector_registers() -> tuple[int, int]:
    """Return the target's number of SIMD registers, and the float64 lanes in each."""
    triple, _, features = get_target()
    if triple.startswith(("aarch64", "arm64")):
        return 32, 2
    flags = features.split(",")
    return (32, 8) if "+avx512f" in flags else (16, 4) if "+avx" in flags else (16, 2)


def compute_code_key(*parts: object, module_name: str = __name__) -> str:
    """Return a cache key for machine code from the runtime's source, and that of `module_name`'s package."""
    packages = sorted({name.partition(".")[0] for name in (__name__, module_name)})
    sources = disk_cache.hash_sources(*(Path(sys.modules[name].__path__[0]) for name in packages))
    return disk_cache.compute_key(parts, _describe_toolchain(), sources, get_target())


class _MachineCodeCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__module__, function.__qualname__

    def _compute_key(self, signature: Any) -> str:
        return compute_code_key(self._name, str(signature), module_name=self._name[0])

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (entry := disk_cache.load_entry(self._compute_key(sig))) is None:
            return None
        # Numba's own cache calls `refresh`, whose imports serve only compiling and take longer than Numba's.
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(entry))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not cres.library.has_dynamic_globals:
            disk_cache.store_entry(self._compute_key(sig), serialize.dumps(cres._reduce()))


class _HelperLibrary(codegen.JITCodeLibrary):
    """Keeps a helper as LLVM code, to be linked into kernels.

    Numba would optimise it and generate its machine code, and do both again in each caller up to the kernel.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Without machine code there is no environment to set. Only calls from Python would read it."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class HelperCompiler(compiler.Compiler):
    """The `pipeline_class` of a function that only kernels call."""

    def __init__(self, typing_context: Any, target_context: Any, _library: Any, *arguments: Any) -> None:
        library = _HelperLibrary(target_context.codegen(), "helper")
        super().__init__(typing_context, target_context, library, *arguments)


def jit_kernel(function: Callable[..., Any], *closure_key: object, **options: Any) -> Any:
    """Return `njit(nogil=True)` of `function`, cached. A closure passes what it captures as `closure_key`."""
    if closure_key:
        # The name is also used in symbols, which must differ between closures from different processes.
        function.__qualname__ += "_" + disk_cache.compute_key(*closure_key)
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    dispatcher._cache = _MachineCodeCache(function)
    return dispatcher


def compile_entry_point(
    function: Callable[..., Any], signature: tuple[Any, ...], *closure_key: object
) -> Any:
    """Compile a kernel that allocates nothing. Its `entry_point` skips the dispatch on argument types."""
    dispatcher = jit_kernel(function, *closure_key, _nrt=False)
    dispatcher.entry_point = dispatcher.compile(signature)
    return dispatcher


@contextmanager
def time_compilation() -> Iterator[Any]:
    """Yield a listener whose `duration` is the time spent in Numba's passes, once `done` is true."""
    with event.install_listener("numba:run_pass", event.TimingListener()) as listener:
        yield listener
