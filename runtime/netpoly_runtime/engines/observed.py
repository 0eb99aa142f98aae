"""`ObservedEngine`: a model that was compiled with `observed`, for which a missing finding is an error."""

import copy
from collections.abc import Sequence

import numpy as np

from netpoly_runtime.backends.protocol import BatchOutput, RowInputs, RowOutput
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.engines.protocol import Engine
from netpoly_runtime.errors import MissingObservation
from netpoly_runtime.evidence.codes import validate_code_range
from netpoly_runtime.utils.segments import compute_starts, concatenate_ranges


class ObservedEngine:
    def __init__(self, conditioned: Engine) -> None:
        self.conditioned, self.schema, self.form = conditioned, conditioned.schema, conditioned.form
        starts = np.array([self.schema.indicator_start[name] for name in self.schema.observed])
        sizes = np.array([len(self.schema.states[name]) for name in self.schema.observed])
        self._indices, self._starts = concatenate_ranges(starts, sizes), compute_starts(sizes)[:-1]
        self._owners = np.arange(len(sizes)).repeat(sizes)

    def wrap_engine(self, engine: Engine) -> "ObservedEngine":
        """Require the same findings for `engine`, which may be conditioned on fewer of them."""
        wrapper = copy.copy(self)
        wrapper.conditioned, wrapper.form = engine, engine.form
        return wrapper

    def evaluate_row(self, lam: np.ndarray) -> RowOutput:
        self.require_findings(lam)
        return self.conditioned.evaluate_row(lam)

    def require_findings(self, lam: np.ndarray) -> None:
        weights = lam[self._indices]
        is_hard = (np.add.reduceat(weights > 0, self._starts) == 1) & (
            np.add.reduceat(weights, self._starts) == 1
        )
        if not is_hard.all():
            raise MissingObservation(self.schema.observed[is_hard.argmin()])

    def evaluate_batch(
        self,
        state_codes: np.ndarray,
        target_indices: Sequence[int],
        thread_count: int,
        row_inputs: RowInputs | None = None,
    ) -> BatchOutput:
        if row_inputs and (is_weighted := np.isin(self._indices, row_inputs.indices)).any():
            raise MissingObservation(self.schema.observed[self._owners[is_weighted.argmax()]])
        # A program that is conditioned on all the variables marks mismatched rows, at no cost.
        if not (isinstance(self.conditioned, ExactEngine) and self.conditioned.schema is self.schema):
            self._require_observations(state_codes)
        values, log_evidence = self.conditioned.evaluate_batch(
            state_codes, target_indices, thread_count, row_inputs
        )
        if np.isnan(log_evidence).any():
            self._require_observations(state_codes)
        return values, log_evidence

    def warm(self) -> None:
        self.conditioned.warm()

    def _require_observations(self, state_codes: np.ndarray) -> None:
        validate_code_range(self.schema, state_codes)
        is_missing = state_codes[:, [self.schema.variable_index[name] for name in self.schema.observed]] < 0
        if is_missing.any():
            row, column = np.unravel_index(is_missing.argmax(), is_missing.shape)
            raise MissingObservation(self.schema.observed[column], int(row))
