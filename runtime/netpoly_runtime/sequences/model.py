"""`DynamicModel`: the public methods of a compiled dynamic network."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from netpoly_runtime.errors import ModelError, TooLarge, convert_errors
from netpoly_runtime.ir.step import Task
from netpoly_runtime.model import Model
from netpoly_runtime.schema import Names
from netpoly_runtime.sequences.batch import SequenceBatch, SequenceEngine
from netpoly_runtime.sequences.step_engine import StepEngine
from netpoly_runtime.utils.arguments import require_integer

if TYPE_CHECKING:
    from netpoly_runtime.sequences.online_filter import OnlineEvaluator, OnlineFilter

Columns = Hashable | Sequence[Hashable] | None


class StaticQueryError(ModelError, AttributeError):
    """Also an AttributeError, so that `hasattr(model, "query")` tells the models apart."""


class DynamicModel:
    """A dynamic network that is ready for sequences. It stores no evidence, and threads may share it.

    In a table, a row is one step. sequence: the columns that identify a row's sequence; by default the table
    is one sequence. order: the columns to sort a sequence by, stably; by default the table's order. step:
    instead, a column of step numbers from 0, where skipped steps are unobserved. The other options are those
    of `Model.score`.
    """

    def __init__(self, engine: SequenceEngine, fingerprint: str) -> None:
        self._engine, schema = engine, engine.dynamic.schema
        self.fingerprint, self.kind = fingerprint, schema.kind
        self.form = "steps" if isinstance(engine, StepEngine) else "interpreted"
        self.variables, self.targets = schema.variables, schema.targets
        self.inputs, self.observed = schema.inputs, schema.observed

    def states(self, name: str) -> tuple[str, ...]:
        self._engine.dynamic.schema.require_variable(name)
        return self._engine.dynamic.schema.states[name]

    def filter_sequences(
        self,
        table: Any,
        targets: Names | None = None,
        *,
        sequence: Columns = None,
        order: Columns = None,
        step: Hashable | None = None,
        **options: Any,
    ) -> Any:
        """Return `table` with each row's posteriors and log evidence, given its sequence up to that row."""
        return self._score(Task.FILTER, table, targets, sequence, order, step, options)

    def smooth_sequences(
        self,
        table: Any,
        targets: Names | None = None,
        *,
        sequence: Columns = None,
        order: Columns = None,
        step: Hashable | None = None,
        **options: Any,
    ) -> Any:
        """Return `table` with each row's posteriors and log evidence, given its whole sequence."""
        return self._score(Task.SMOOTH, table, targets, sequence, order, step, options)

    def decode_sequences(
        self,
        table: Any,
        targets: Names | None = None,
        *,
        sequence: Columns = None,
        order: Columns = None,
        step: Hashable | None = None,
        **options: Any,
    ) -> Any:
        """Return `table` with `mpe(VAR)` and `log_mpe`: the best joint state of each whole sequence."""
        return self._score(Task.DECODE, table, targets, sequence, order, step, options)

    def predict_sequences(
        self,
        table: Any,
        targets: Names | None = None,
        *,
        step_count: int = 1,
        sequence: Columns = None,
        order: Columns = None,
        step: Hashable | None = None,
        **options: Any,
    ) -> Any:
        """Return a table with a row of posteriors for each of the `step_count` steps after each sequence.

        Unlike in the other methods, a target's own column is evidence: it is the history to predict from.
        """
        require_integer("step_count", step_count, 1)
        return self._score(Task.FILTER, table, targets, sequence, order, step, options, step_count)

    @convert_errors
    def create_filter(self) -> "OnlineFilter":
        """Return a filter for one sequence, before its first step."""
        from netpoly_runtime.sequences.online_filter import OnlineFilter

        return OnlineFilter(self._online_evaluator)

    @convert_errors
    def warm(self) -> "DynamicModel":
        """Load the kernels now, for one sequence, for many, and for `create_filter`."""
        if isinstance(self._engine, StepEngine):
            self._engine.runner.prefer_kernels()
            for sequence_count in (1, 8):
                codes = np.empty((0, sequence_count), np.int32)
                batch = SequenceBatch(np.arange(sequence_count + 1), (), codes, {})
                self._engine.compute_posteriors(Task.FILTER, batch, self.targets, 1)
            with suppress(TooLarge):
                self._online_evaluator.load_kernel()
        return self

    @cached_property
    def _online_evaluator(self) -> "OnlineEvaluator":
        from netpoly_runtime.sequences.online_filter import OnlineEvaluator

        if not isinstance(self._engine, StepEngine):
            raise ModelError("`create_filter` needs a compiled model, and this one is interpreted.")
        return OnlineEvaluator(self._engine.store)

    @convert_errors
    def _score(
        self,
        task: Task,
        table: Any,
        targets: Names | None,
        sequence: Columns,
        order: Columns,
        step: Hashable | None,
        options: dict[str, Any],
        future_step_count: int = 0,
    ) -> Any:
        from netpoly_runtime.sequences.grouping import SequenceColumns
        from netpoly_runtime.sequences.scorer import SequenceRequest
        from netpoly_runtime.sequences.scoring import score_sequences

        columns = SequenceColumns.from_options(sequence, order, step)
        return score_sequences(
            SequenceRequest(self._engine, task, columns, future_step_count), table, targets, options
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name == "_context" or (not name.startswith("_") and hasattr(Model, name)):
            raise StaticQueryError(
                f"{'This query' if name == '_context' else f'`{name}`'} needs a static network, and this one "
                "is dynamic. Use filter_sequences, smooth_sequences, predict_sequences or decode_sequences "
                "(netpoly filter, smooth, predict or decode), or compile the network's `unroll`."
            )
        raise AttributeError(f"'DynamicModel' object has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"<DynamicModel: {self.kind}, {len(self.variables)} variables, {self.fingerprint[:12]}>"


def get_engine(model: DynamicModel) -> SequenceEngine:
    """Give netpoly's own packages the internals of a model, which are no part of its public interface."""
    return model._engine
