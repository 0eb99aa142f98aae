"""`StepStore`: the step programs of a dynamic model, from its module or else from the compiler."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from netpoly_runtime.engines.program_store import is_compiler_available
from netpoly_runtime.errors import NotCompiled, TooLarge
from netpoly_runtime.ir.program import Program
from netpoly_runtime.ir.step import MAX_INTERFACE_STATES, DynamicSchema, Step, StepKey
from netpoly_runtime.messages import join_truncated
from netpoly_runtime.serialization import format1
from netpoly_runtime.serialization.programs import load_program

if TYPE_CHECKING:
    from netpoly.driver.step_compiler import StepCompiler

_MAX_CACHED_TASKS = 64
_MAX_UNROLLED_TERMS = 15_000


@dataclass(eq=False)
class StepStore:
    dynamic: DynamicSchema
    fingerprint: str
    network: dict[str, Any] | bytes
    """The network's document, possibly packed."""
    embedded: Mapping[str, bytes] = field(default_factory=dict)
    """By `StepKey.compute_hash`."""
    max_memory: int | None = None

    def __post_init__(self) -> None:
        self._steps: dict[StepKey, tuple[Step, ...] | TooLarge] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return StepStore, (self.dynamic, self.fingerprint, self.network, self.embedded, self.max_memory)

    @property
    def document(self) -> dict[str, Any]:
        return format1.unpack_network(self.network) if isinstance(self.network, bytes) else self.network

    def is_embedded(self, key: StepKey) -> bool:
        return key.compute_hash() in self.embedded

    def get_steps(self, key: StepKey) -> tuple[Step, ...]:
        """Return the passes of a task, which are loaded or compiled on first use. Raises TooLarge."""
        if (steps := self._steps.get(key)) is None:
            try:
                require_small_interface(self.dynamic, key.observed)
                steps = tuple(map(self._load_step, key.list_passes()))
            except TooLarge as error:
                steps = error.with_traceback(None)
            if len(self._steps) >= _MAX_CACHED_TASKS:
                self._steps.pop(next(iter(self._steps)), None)
            self._steps[key] = steps
        if isinstance(steps, TooLarge):
            raise TooLarge(str(steps))
        return steps

    @cached_property
    def compiler(self) -> "StepCompiler":
        if not is_compiler_available():
            raise NotCompiled(
                "This module has no step program for this call, and the compiler is not installed. "
                "Install netpoly."
            )
        from netpoly.driver.step_compiler import StepCompiler

        return StepCompiler(self.dynamic, self.fingerprint, lambda: self.document, self.max_memory)

    def _load_step(self, key: StepKey) -> Step:
        content = self.embedded.get(key.compute_hash()) or self.compiler.compile_step(key)
        return create_step(self.dynamic, key, load_program(content, self.dynamic.build_step_schema(key)))


def create_step(dynamic: DynamicSchema, key: StepKey, program: Program) -> Step:
    """A short term table that reuses no slot may become straight-line code."""
    terms = program.terms
    assert terms is not None
    reuses_slots = terms.slot_count < 1 + program.signature.input_count + len(terms.node_slot)
    is_unrolled = not reuses_slots and len(terms.left) <= _MAX_UNROLLED_TERMS
    program = replace(program, semiring=dynamic.get_semiring(key.task), is_unrolled=is_unrolled)
    return Step(
        dynamic, key, program, dynamic.build_step_schema(key), dynamic.count_interface_states(key.observed)
    )


def require_small_interface(dynamic: DynamicSchema, observed: tuple[str, ...]) -> None:
    if (size := dynamic.count_interface_states(observed)) > MAX_INTERFACE_STATES:
        names = dynamic.list_interface(observed)
        raise TooLarge(
            f"The interface between two steps has {len(names)} variables "
            f"({join_truncated(list(map(repr, names)), 5)}) with {min(size, 10**300):.1e} joint states, and "
            f"the limit is {MAX_INTERFACE_STATES:,}. A variable with a state in every row does not count."
        )
