"""`UnrolledEngine`: each sequence as one query on the unrolled network.

It serves short sequences whose interface is too large for a step program, and the reference interpreter.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from netpoly_runtime.backends.protocol import BatchOutput
from netpoly_runtime.errors import ImpossibleEvidence, NotCompiled, TooLarge
from netpoly_runtime.ir.program import ProgramKind
from netpoly_runtime.ir.step import DynamicSchema, Task
from netpoly_runtime.model import Model, get_context
from netpoly_runtime.queries.context import QueryContext
from netpoly_runtime.sequences.batch import SequenceBatch
from netpoly_runtime.utils.progress_bar import show_progress

MAX_UNROLLED_STEPS = 64

_SECONDS_PER_STEP = 0.05

CreateModel = Callable[[int, tuple[str, ...], tuple[str, ...]], Model]
"""From a number of steps, and targets and inputs by their unrolled names.

An input `NAME[t]` of a static variable is an exact copy of it, which takes the weights of step t: their
product over all steps could underflow.
"""


@contextmanager
def explain_refusal(step_error: TooLarge, batch: SequenceBatch) -> Iterator[None]:
    """Around the unrolling that follows `step_error`, raise TooLarge with both sizes if it fails too."""
    length = int(batch.lengths.max(initial=0))
    if length > MAX_UNROLLED_STEPS:
        raise TooLarge(
            f"{step_error} Sequences of up to {MAX_UNROLLED_STEPS} steps are unrolled instead, but one has "
            f"{length:,}."
        ) from None
    try:
        yield
    except (TooLarge, NotCompiled) as error:
        raise TooLarge(f"{step_error} Unrolling {length} steps failed too. {error}") from None


@dataclass(frozen=True, eq=False)
class UnrolledEngine:
    dynamic: DynamicSchema
    create_model: CreateModel

    def compute_posteriors(
        self, task: Task, batch: SequenceBatch, targets: tuple[str, ...], thread_count: int
    ) -> BatchOutput:
        row_count = len(self.dynamic.schema.get_indicator_indices(targets))
        values, log_evidence = np.empty((row_count, batch.step_count)), np.empty(batch.step_count)
        for length, starts in _iterate_horizons(batch, includes_prefixes=task is Task.FILTER):
            steps = range(length - 1 if task is Task.FILTER else 0, length)
            context = self._create_context(batch, length, self._list_copies(targets, steps))
            indices = [context.schema.get_value_indices(self._list_copies(targets, [step])) for step in steps]
            for start in starts:
                posteriors, log_value = context.engine.evaluate_row(
                    self._encode(context, batch, start, length)
                )
                columns = slice(start + steps.start, start + length)
                values[:, columns], log_evidence[columns] = posteriors[np.array(indices, int).T], log_value
        return values, log_evidence

    def decode_states(self, batch: SequenceBatch, thread_count: int) -> tuple[np.ndarray, np.ndarray]:
        schema = self.dynamic.schema
        states = np.full((len(schema.variables), batch.step_count), -1, np.int32)
        log_values = np.full(batch.step_count, -np.inf)
        for length, starts in _iterate_horizons(batch, includes_prefixes=False):
            names = self._list_copies(schema.variables, range(length))
            context = self._create_context(batch, length, names)
            for start in starts:
                with suppress(ImpossibleEvidence):
                    lam = self._encode(context, batch, start, length)
                    labels, selected, log_values[start : start + length] = context.trace_states(
                        ProgramKind.MPE, names, lam, schema.semiring.maximising
                    )
                    codes = {
                        name: context.schema.states[name].index(labels[name][state])
                        for name, state in zip(names, selected.ravel().tolist(), strict=True)
                    }
                    for step in range(length):
                        copies = self._list_copies(schema.variables, [step])
                        states[:, start + step] = [codes[name] for name in copies]
        return states, log_values

    def _list_copies(self, names: Iterable[str], steps: Iterable[int]) -> tuple[str, ...]:
        static = self.dynamic.static
        copies = (
            name if name in static else _format_copy_name(name, step) for step in steps for name in names
        )
        return tuple(dict.fromkeys(copies))

    def _create_context(self, batch: SequenceBatch, length: int, targets: tuple[str, ...]) -> QueryContext:
        weighted = (_format_copy_name(name, step) for step in range(length) for name in batch.weights)
        inputs = dict.fromkeys((*self._list_copies(batch.names, range(length)), *weighted))
        return get_context(self.create_model(length, targets, tuple(inputs)))

    def _encode(self, context: QueryContext, batch: SequenceBatch, start: int, length: int) -> np.ndarray:
        schema = context.schema
        lam = np.ones(schema.indicator_count)
        for step in range(length):
            copies, codes = self._list_copies(batch.names, [step]), batch.codes[:, start + step]
            for copy, code in zip(copies, codes, strict=True):
                indicators = lam[schema.get_indicator_slice(copy)]
                indicators *= (code < 0) | (np.arange(len(indicators)) == code)
            for name, weights in batch.weights.items():
                lam[schema.get_indicator_slice(_format_copy_name(name, step))] *= weights[:, start + step]
        return lam


def _format_copy_name(name: str, step: int) -> str:
    return f"{name}[{step}]"


def _iterate_horizons(batch: SequenceBatch, includes_prefixes: bool) -> Iterator[tuple[int, list[int]]]:
    """Yield each length with the sequences' starts; the longest first, so that a refusal comes early."""
    lengths = batch.lengths
    horizons = range(1, lengths.max(initial=0) + 1) if includes_prefixes else np.unique(lengths).tolist()
    with show_progress("Unrolling", len(horizons), batch.step_count * _SECONDS_PER_STEP) as advance:
        for length in reversed(horizons):
            yield (
                length,
                batch.starts[:-1][lengths >= length if includes_prefixes else lengths == length].tolist(),
            )
            advance(1)
