"""`StepCompiler`: compiles step programs and unrollings, when the runtime first needs each."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, cast

from netpoly.driver import cached_compile
from netpoly.driver.cache_keys import compute_compiler_key
from netpoly.network.document import from_stored_document
from netpoly.network.dynamic import DynamicNetwork
from netpoly.utils.gc_pause import pause_gc
from netpoly_runtime.ir.step import DynamicSchema, StepKey
from netpoly_runtime.model import Model
from netpoly_runtime.sequences.unrolled_engine import MAX_UNROLLED_STEPS
from netpoly_runtime.serialization.programs import dump_program
from netpoly_runtime.utils import disk_cache


class StepCompiler:
    def __init__(
        self,
        dynamic: DynamicSchema,
        fingerprint: str,
        get_document: Callable[[], dict[str, Any]],
        max_memory: int | None,
    ) -> None:
        self._dynamic, self._fingerprint, self._get_document = dynamic, fingerprint, get_document
        self._max_memory = max_memory
        self.compile_unrolled = lru_cache(MAX_UNROLLED_STEPS)(self._compile_unrolled)

    @cached_property
    def _network(self) -> DynamicNetwork:
        return cast(DynamicNetwork, from_stored_document(self._get_document()))

    def compile_step(self, key: StepKey) -> bytes:
        """Return the serialised program for `key`, through the disk cache."""
        cache_key = compute_compiler_key("step", self._fingerprint, key)
        if entry := disk_cache.load_entry(cache_key):
            return bytes(entry)
        with pause_gc():
            from netpoly.driver.step_generation import generate_step
            from netpoly.pipeline.problem.step import build_step_network

            step_network = build_step_network(self._network, key.is_initial)
            content = dump_program(generate_step(step_network, self._dynamic, key).program)
        disk_cache.store_entry(cache_key, content)
        return content

    def _compile_unrolled(self, step_count: int, targets: tuple[str, ...], inputs: tuple[str, ...]) -> Model:
        from netpoly.pipeline.problem.step import unroll_for_inputs

        network = unroll_for_inputs(self._network, step_count, inputs)
        return cached_compile.compile(network, None, targets, inputs, max_memory=self._max_memory)
