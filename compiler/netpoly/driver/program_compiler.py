"""`ProgramCompiler`: compiles a model's auxiliary programs, when the runtime first needs each."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from netpoly.driver.cache_keys import compute_compiler_key
from netpoly.network.definition import Network, build_factor_graph
from netpoly.network.document import from_stored_plain_document
from netpoly.network.factor_graph import FactorGraph
from netpoly.pipeline.problem.domain_reduction import reduce_domains, restrict_graph
from netpoly.utils.gc_pause import pause_gc
from netpoly_runtime.ir.program import DEFAULT_MAX_MEMORY, ProgramKey, ProgramKind
from netpoly_runtime.schema import Schema
from netpoly_runtime.utils import disk_cache

if TYPE_CHECKING:
    from netpoly.driver.estimation import EstimationCompiler


class ProgramCompiler:
    def __init__(
        self,
        schema: Schema,
        fingerprint: str,
        get_document: Callable[[], dict[str, Any]],
        max_memory: int | None,
    ) -> None:
        self.schema, self._fingerprint, self._get_document = schema, fingerprint, get_document
        self._max_memory = max_memory or DEFAULT_MAX_MEMORY

    @cached_property
    def network(self) -> Network:
        return from_stored_plain_document(self._get_document())

    @cached_property
    def graph(self) -> FactorGraph:
        return build_factor_graph(self.network)

    def compile(self, key: ProgramKey) -> bytes:
        """Return the serialised program for `key`, through the disk cache."""
        schema = self.schema
        cache_key = compute_compiler_key(
            "program", self._fingerprint, schema.targets, schema.inputs, self._max_memory, key
        )
        if entry := disk_cache.load_entry(cache_key):
            return bytes(entry)
        content = self._generate(key)
        disk_cache.store_entry(cache_key, content)
        return content

    def restrict_domains(self, lam: np.ndarray) -> tuple["RestrictedCompiler", np.ndarray] | None:
        """Return a compiler for the states that `lam` leaves possible, and their indicator indices."""
        schema = self.schema
        masks = [lam[schema.get_indicator_slice(name)] > 0 for name in schema.variables]
        if (domains := reduce_domains(self.graph, masks)) is None:
            return None
        return RestrictedCompiler(self, domains), np.flatnonzero(np.concatenate(domains[: len(masks)]))

    def create_estimation_compiler(self) -> "EstimationCompiler":
        from netpoly.driver.estimation import EstimationCompiler

        return EstimationCompiler(self.graph, self.schema)

    def _generate(self, key: ProgramKey, *, is_restricted: bool = False) -> bytes:
        with pause_gc():
            from netpoly.driver.generation import generate_program
            from netpoly.pipeline.form_selection import CompileOptions

            # A cutset would index the tables as constants.
            may_use_cutset = key.kind is ProgramKind.CONDITIONED and not key.parameters
            options = CompileOptions(max_memory=self._max_memory if may_use_cutset else None)
            return generate_program(
                self.network, self.graph, self.schema, key, options, is_restricted=is_restricted
            )


class RestrictedCompiler(ProgramCompiler):
    """Its programs serve one row. They reveal that row's evidence, so they are not cached on disk."""

    def __init__(self, parent: ProgramCompiler, domains: list[np.ndarray]) -> None:
        full = parent.schema
        states = {
            name: [full.states[name][index] for index in np.flatnonzero(domain)]
            for name, domain in zip(full.variables, domains, strict=False)
        }
        schema = Schema(full.kind, states, full.targets, full.inputs)
        super().__init__(schema, parent._fingerprint, parent._get_document, parent._max_memory)
        self.network, self.graph = parent.network, restrict_graph(parent.graph, domains)

    def compile(self, key: ProgramKey) -> bytes:
        return self._generate(key, is_restricted=True)
