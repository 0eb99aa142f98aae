"""`ProgramStore`: the auxiliary programs of a model, from its module or else from the compiler.

The runtime imports the compiler only here and in `sequences/step_store.py`.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from netpoly_runtime.engines.cutset import CutsetEngine
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.errors import NotCompiled, TooLarge
from netpoly_runtime.ir.program import DEFAULT_MAX_MEMORY, Program, ProgramKey, ProgramKind
from netpoly_runtime.schema import Schema
from netpoly_runtime.serialization import format1
from netpoly_runtime.serialization.programs import load_program

if TYPE_CHECKING:
    from netpoly.driver.estimation import EstimationCompiler
    from netpoly.driver.program_compiler import ProgramCompiler
    from netpoly_runtime.ir.parameters import ParameterLayout
    from netpoly_runtime.parameters.changes import Changes

_MAX_CACHED_ENGINES = 64
"""Each set of variables has its own program for `joint` and `map`, so their number is unbounded."""

_COMPILER_PACKAGES = "netpoly", "sympy", "networkx"


class ProgramStore:
    """network: the stored document, possibly packed. compiler: by default, one for that network.

    embedded: the programs of `compile --with`, by `format1.hash_program_key`.
    """

    def __init__(
        self,
        schema: Schema,
        fingerprint: str,
        network: dict[str, Any] | bytes,
        embedded: Mapping[str, bytes] | None = None,
        max_memory: int | None = None,
        compiler: "ProgramCompiler | None" = None,
    ) -> None:
        self.schema, self._fingerprint, self._network = schema, fingerprint, network
        self.embedded, self.max_memory, self._compiler = embedded or {}, max_memory, compiler
        self.changes: Changes = {}
        self._engines: dict[ProgramKey, ExactEngine | TooLarge] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ProgramStore, (self.schema, self.fingerprint, self._network, self.embedded, self.max_memory)

    @cached_property
    def fingerprint(self) -> str:
        return self._fingerprint

    @cached_property
    def document(self) -> dict[str, Any]:
        return format1.unpack_network(self._network) if isinstance(self._network, bytes) else self._network

    @cached_property
    def layout(self) -> "ParameterLayout":
        """The blocks that `changes` refers to."""
        from netpoly_runtime.ir.parameters import ParameterLayout

        return ParameterLayout(self.document)

    def derive(self, schema: Schema) -> "ProgramStore":
        """Return a store of the same network for other targets and inputs."""
        return ProgramStore(schema, self.fingerprint, self.document, max_memory=self.max_memory)

    def is_embedded(self, key: ProgramKey) -> bool:
        return format1.hash_program_key(key) in self.embedded

    def get_engine(self, query: str, key: ProgramKey) -> ExactEngine:
        """Return the engine for `key`, loading or compiling its program on first use.

        Raises TooLarge if the plan exceeds the limits; that error is cached too. `query` is named in errors.
        """
        if (engine := self._engines.get(key)) is None:
            try:
                engine = ExactEngine(key.derive_schema(self.schema), self._load_program(query, key))
            except TooLarge as error:
                engine = error.with_traceback(None)
            if len(self._engines) >= _MAX_CACHED_ENGINES:
                self._engines.pop(next(iter(self._engines)), None)
            self._engines[key] = engine
        if isinstance(engine, TooLarge):
            raise TooLarge(f"`{query}` does not fit. {engine}")
        return engine

    def compile_conditioned(self, key: ProgramKey, log_partition: float) -> ExactEngine | CutsetEngine:
        """Return a new engine for a key of the kind CONDITIONED."""
        program = replace(self._load_program("query", key), log_partition=log_partition)
        return create_engine(key.derive_schema(self.schema), program)

    def restrict_domains(self, query: str, lam: np.ndarray) -> tuple["ProgramStore", np.ndarray] | None:
        """Return a store for the network without the states that `lam` makes impossible, and the indices of
        the remaining indicators. Returns None if a variable has no state left. Its programs have ln Z = 0.
        """
        if (restricted := self._get_compiler(query).restrict_domains(lam)) is None:
            return None
        compiler, indices = restricted
        return ProgramStore(compiler.schema, self.fingerprint, {}, None, self.max_memory, compiler), indices

    def create_estimation_compiler(self) -> "EstimationCompiler":
        return self._get_compiler("estimate_posteriors").create_estimation_compiler()

    def warm(self) -> None:
        """Compile the kernels of the embedded programs."""
        semiring, variables = self.schema.semiring, self.schema.variables
        sampling_keys = {
            format1.hash_program_key(ProgramKey(ProgramKind.SAMPLE, parameters=names))
            for names in ((), variables)
        }
        sweep_key = format1.hash_program_key(ProgramKey(ProgramKind.TABLES, parameters=variables))
        for stored_key, content in self.embedded.items():
            program = load_program(content, self.schema)
            is_traced = program.contractions and program.contractions.contractions.is_traced.any()
            traced_semiring = semiring if stored_key in sampling_keys else semiring.maximising
            ExactEngine(self.schema, program).warm(
                batches=stored_key == sweep_key, traceback_semiring=traced_semiring if is_traced else None
            )

    def _load_program(self, query: str, key: ProgramKey) -> Program:
        if not (content := self.embedded.get(format1.hash_program_key(key))):
            content = self._get_compiler(query, has_parameters=bool(key.parameters)).compile(key)
        return replace(load_program(content, self.schema), max_memory=self.max_memory or DEFAULT_MAX_MEMORY)

    def _get_compiler(self, query: str, *, has_parameters: bool = False) -> "ProgramCompiler":
        if self._compiler is None:
            if not is_compiler_available():
                option = f"{query},tables" if has_parameters and query != "tables" else query
                raise NotCompiled(
                    f"This module was not compiled for this `{query}` query, and the compiler is not "
                    f"installed. Install netpoly, or compile the module again `--with {option}`, "
                    "with the query's variables as targets."
                )
            from netpoly.driver.program_compiler import ProgramCompiler

            self._compiler = ProgramCompiler(
                self.schema, self.fingerprint, lambda: self.document, self.max_memory
            )
        return self._compiler


class VariantStore(ProgramStore):
    """The programs of `parent` after `changes`. Whatever involves the whole network is computed on demand.

    A query shares its program with all other variants. Only programs that depend on the evidence are compiled
    from the new tables.
    """

    def __init__(self, parent: ProgramStore, changes: "Changes") -> None:
        super().__init__(parent.schema, "", b"", None, parent.max_memory)
        self._original: ProgramStore = parent._original if isinstance(parent, VariantStore) else parent
        self.layout, self.changes = parent.layout, parent.changes | changes

    def __reduce__(self) -> tuple[Any, ...]:
        entries = {block.start: values for block, values in self.changes.items()}
        return _restore_variant, (self._original, entries)

    @cached_property
    def fingerprint(self) -> str:
        from netpoly_runtime.parameters.fingerprint import compute_fingerprint

        return compute_fingerprint(self.document)

    @cached_property
    def document(self) -> dict[str, Any]:
        from netpoly_runtime.parameters.changes import apply_changes

        return apply_changes(self._original.document, self.changes)

    def get_engine(self, query: str, key: ProgramKey) -> ExactEngine:
        if self.schema.kind == "markov":  # A program's ln Z is a constant.
            return super().get_engine(query, key)
        if key.kind is ProgramKind.GRADIENT:  # Its caller supplies the parameters.
            return self._original.get_engine(query, key)
        try:
            engine = self._original.get_engine(query, key._replace(parameters=self.schema.variables))
        except TooLarge:  # Constant zeros may make it fit.
            return super().get_engine(query, key)
        return engine.bind_parameters(self._parameters)

    def warm(self) -> None:
        self._original.warm()

    @cached_property
    def _parameters(self) -> np.ndarray:
        return self.layout.vector.apply(self.changes)


def _restore_variant(original: ProgramStore, entries: Mapping[int, np.ndarray]) -> VariantStore:
    """entries: the changes, by the `start` of their blocks."""
    blocks = (block for block in original.layout.blocks if block.start in entries)
    return VariantStore(original, {block: entries[block.start] for block in blocks})


def create_engine(schema: Schema, program: Program) -> ExactEngine | CutsetEngine:
    return (CutsetEngine if program.cutset else ExactEngine)(schema, program)


def is_compiler_available() -> bool:
    return all(map(find_spec, _COMPILER_PACKAGES))
