"""`OnlineFilter`: filtering one step at a time, in constant memory."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from netpoly_runtime.backends.cpu.executable import is_jit_available
from netpoly_runtime.backends.numpy_sweeps import evaluate_step
from netpoly_runtime.errors import ImpossibleEvidence, MissingObservation, convert_errors
from netpoly_runtime.evidence.indicators import Evidence, IndicatorEncoder
from netpoly_runtime.ir.step import Task
from netpoly_runtime.results.posterior import Result
from netpoly_runtime.sequences.step_engine import create_general_key
from netpoly_runtime.sequences.step_store import StepStore
from netpoly_runtime.utils.arguments import require_integer

if TYPE_CHECKING:
    from netpoly_runtime.backends.cpu.single_step import CpuStep

_MAX_NUMPY_CALLS = 200
_MIN_FLOAT_LOG = -700
"""A belief with a smaller entry does not fit in floats, and stays in logarithms."""


class _Belief(NamedTuple):
    message: np.ndarray
    """Over the interface; empty before the first step."""
    log_scale: float
    """The logarithm of the factor that was removed from `message`."""
    in_logs: bool


class OnlineEvaluator:
    """The filter programs of a model, which all its online filters share."""

    def __init__(self, store: StepStore) -> None:
        self._store, self.schema, self._numpy_call_count = store, store.dynamic.schema, 0
        self._steps = store.get_steps(create_general_key(store.dynamic, Task.FILTER))
        self._add, self._divides = self.schema.semiring.add, self.schema.semiring.divides
        self._cpu_step: CpuStep | None = None
        self.encode_evidence = IndicatorEncoder(self.schema).encode

    def __reduce__(self) -> tuple[Any, ...]:
        return OnlineEvaluator, (self._store,)

    def load_kernel(self) -> None:
        if self._cpu_step is None and is_jit_available():
            from netpoly_runtime.backends.cpu.single_step import CpuStep

            self._cpu_step = CpuStep(self._steps[1])

    def advance_belief(self, belief: _Belief, lam: np.ndarray) -> tuple[_Belief, Result]:
        alpha, log_scale, in_logs = belief
        cpu_step = self._cpu_step
        if cpu_step and alpha.size and not in_logs and (output := cpu_step.evaluate_step(lam, alpha)):
            values, message = output
            if total := self._add.reduce(message):
                log_evidence = log_scale + math.log(total)
                if self._divides:
                    message, log_scale = message / total, log_evidence
                return _Belief(message, log_scale, False), Result(self.schema, values, log_evidence)
        return self._advance_in_numpy(belief, lam)

    def _advance_in_numpy(self, belief: _Belief, lam: np.ndarray) -> tuple[_Belief, Result]:
        """Products are computed in logarithms here, so no entry underflows."""
        self._numpy_call_count += 1
        if self._numpy_call_count > _MAX_NUMPY_CALLS:
            self.load_kernel()
        step = self._steps[1 if belief.message.size else 0]
        inputs = step.build_inputs()
        inputs[: len(lam)] = lam
        with np.errstate(divide="ignore"):
            alpha = np.log(belief.message) if self._divides and not belief.in_logs else belief.message
        output = evaluate_step(step, inputs[:, None], alpha[:, None])
        message, log_scale = output.message[:, 0], belief.log_scale + float(output.log_scale[0])
        in_logs = self._divides and bool(((message < _MIN_FLOAT_LOG) & (message > -np.inf)).any())
        if self._divides and not in_logs:
            message = np.exp(message)
        result = Result(self.schema, output.groups[:, 0], log_scale + float(output.log_total[0]))
        return _Belief(message, log_scale, in_logs), result


class OnlineFilter:
    """The belief after the steps so far. It can be pickled and copied; threads must not share one."""

    def __init__(self, evaluator: OnlineEvaluator) -> None:
        self._evaluator, self._belief = evaluator, _Belief(np.empty(0), 0.0, in_logs=False)
        self.step_count, self.log_evidence = 0, 0.0

    @convert_errors
    def update(self, evidence: Evidence | None = None) -> Result:
        """Add one step with `evidence`, and return its posteriors given all the steps so far.

        Impossible evidence raises ImpossibleEvidence, and leaves the filter as it was.
        """
        schema, lam = self._evaluator.schema, self._evaluator.encode_evidence(evidence)
        for name in schema.observed:
            indicators = lam[schema.get_indicator_slice(name)]
            if np.count_nonzero(indicators) != 1:
                raise MissingObservation(name)
        belief, result = self._evaluator.advance_belief(self._belief, lam)
        if result.log_evidence == -np.inf:
            raise ImpossibleEvidence(
                f"The evidence of step {self.step_count} is impossible after that of the earlier steps."
            )
        self._belief, self.step_count, self.log_evidence = belief, self.step_count + 1, result.log_evidence
        return result

    @convert_errors
    def predict(self, step_count: int = 1) -> Result:
        """Return the posteriors `step_count` steps after the last update. The filter does not change."""
        require_integer("step_count", step_count, 1)
        belief, lam = self._belief, np.ones(self._evaluator.schema.indicator_count)
        for _ in range(step_count):
            belief, result = self._evaluator.advance_belief(belief, lam)
        return result

    def __repr__(self) -> str:
        return f"<OnlineFilter: {self.step_count} steps, log_evidence {self.log_evidence:.10g}>"
