"""`StepEngine`: selects the step programs for each batch, and unrolls the network if none fits."""

from dataclasses import replace

import numpy as np

from netpoly_runtime.backends.protocol import BatchOutput
from netpoly_runtime.engines.program_store import is_compiler_available
from netpoly_runtime.errors import TooLarge
from netpoly_runtime.ir.step import DynamicSchema, Step, StepKey, Task
from netpoly_runtime.sequences.batch import SequenceBatch
from netpoly_runtime.sequences.step_store import StepStore
from netpoly_runtime.sequences.sweeps import SweepRunner
from netpoly_runtime.sequences.unrolled_engine import UnrolledEngine, explain_refusal
from netpoly_runtime.utils.segments import compute_starts


def create_general_key(dynamic: DynamicSchema, task: Task, observed: tuple[str, ...] = ()) -> StepKey:
    """Return the key of a program for any evidence in which `observed` have states."""
    schema = dynamic.schema
    if task is Task.DECODE:
        unobserved = tuple(name for name in schema.variables if name not in observed)
        return StepKey(task, unobserved, schema.variables, observed)
    return StepKey(task, schema.targets, schema.inputs, observed)


class StepEngine:
    def __init__(self, store: StepStore) -> None:
        self.store, self.dynamic, self.runner = store, store.dynamic, SweepRunner(store.max_memory)

    def compute_posteriors(
        self, task: Task, batch: SequenceBatch, targets: tuple[str, ...], thread_count: int
    ) -> BatchOutput:
        try:
            steps = self._select_steps(task, batch, targets)
        except TooLarge as error:
            with explain_refusal(error, batch):
                return self._create_unrolled_engine().compute_posteriors(task, batch, targets, thread_count)
        values, log_evidence = self._run_steps(steps, batch, targets, thread_count)
        schema = self.dynamic.schema.derive(targets, None)
        for name in (name for name in targets if name not in steps[0].key.targets):
            posteriors = values[schema.get_value_slice(name)]
            np.equal(
                batch.codes[batch.names.index(name)],
                np.arange(len(posteriors), dtype=np.int32)[:, None],
                out=posteriors,
            )
            if log_evidence.min(initial=0) == -np.inf:
                posteriors[:, log_evidence == -np.inf] = np.nan
        return values, log_evidence

    def decode_states(self, batch: SequenceBatch, thread_count: int) -> tuple[np.ndarray, np.ndarray]:
        """The first round fixes a best path of the interface, given which the steps are independent.

        Each later round resolves one tied variable in every step.
        """
        try:
            steps = self._select_steps(Task.DECODE, batch, ())
        except TooLarge as error:
            with explain_refusal(error, batch):
                return self._create_unrolled_engine().decode_states(batch, thread_count)
        schema, names = self.dynamic.schema, steps[0].key.targets
        states = np.full((len(schema.variables), batch.step_count), -1, np.int32)
        states[[schema.variable_index[name] for name in batch.names]] = batch.codes
        starts = compute_starts([len(schema.states[name]) for name in names])
        values, log_values = self._run_steps(steps, batch, names, thread_count)
        may_resolve_tie = np.zeros(batch.step_count, bool)
        while True:
            has_ties = False
            for name, is_best in zip(names, np.split(values == 1, starts[1:-1]), strict=False):
                is_tied = is_best.sum(axis=0) > 1
                is_undecided = is_tied & ~may_resolve_tie
                states[schema.variable_index[name]] = np.where(is_undecided, -1, is_best.argmax(axis=0))
                may_resolve_tie &= ~is_tied
                has_ties |= bool(is_undecided.any())
            if not has_ties:
                break
            clamped = replace(batch, names=schema.variables, codes=states)
            values, _ = self._run_steps(steps, clamped, names, thread_count)
            may_resolve_tie[:] = True
        states[:, log_values == -np.inf] = -1
        return states, log_values

    def _select_steps(self, task: Task, batch: SequenceBatch, targets: tuple[str, ...]) -> tuple[Step, ...]:
        """A module's own programs serve until the work justifies those for the batch's evidence pattern."""
        dynamic, store = self.dynamic, self.store
        observed = batch.find_observed_variables(dynamic)
        is_conditioned = set(dynamic.schema.observed).issubset(observed)
        general = create_general_key(dynamic, task, dynamic.schema.observed if is_conditioned else ())
        if store.is_embedded(general):
            steps = store.get_steps(general)
            if not (self.runner.is_heavy(steps, batch.step_count) and is_compiler_available()):
                return steps
        if task is Task.DECODE:
            return store.get_steps(create_general_key(dynamic, task, observed))
        unobserved = tuple(name for name in targets if name not in observed)  # The others need no program.
        return store.get_steps(StepKey(task, unobserved, batch.names, observed))

    def _run_steps(
        self, steps: tuple[Step, ...], batch: SequenceBatch, targets: tuple[str, ...], thread_count: int
    ) -> BatchOutput:
        schema = self.dynamic.schema.derive(targets, None)
        rows = np.array([schema.value_start.get(name, -1) for name in steps[0].key.targets], np.int64)
        group_rows = tuple(rows[:0] if step.marginal_lag is None else rows for step in steps)
        return self.runner.run_sweeps(steps, batch, group_rows, schema.value_count, thread_count)

    def _create_unrolled_engine(self) -> UnrolledEngine:
        return UnrolledEngine(self.dynamic, self.store.compiler.compile_unrolled)
