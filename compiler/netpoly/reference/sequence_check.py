"""The reference implementation of a dynamic network, and its comparison with a compiled model.

The reference is the interpreter on the unrolled network, so it shares no step program and no message.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from netpoly.network.definition import Network
from netpoly.network.document import from_stored_document
from netpoly.network.dynamic import DynamicNetwork
from netpoly.pipeline.problem.step import build_dynamic_schema, expand_noisy_gate, unroll_for_inputs
from netpoly.reference.differential_check import CheckReport, compare_outputs, describe_schema
from netpoly.reference.interpreter import InterpretedModel, create_interpreted_model
from netpoly_runtime.ir.step import DynamicSchema, Task
from netpoly_runtime.model import Model
from netpoly_runtime.schema import Names, Schema
from netpoly_runtime.sequences.batch import SequenceBatch
from netpoly_runtime.sequences.model import DynamicModel, get_engine
from netpoly_runtime.sequences.step_engine import StepEngine
from netpoly_runtime.sequences.unrolled_engine import UnrolledEngine
from netpoly_runtime.utils.segments import compute_starts

_MAX_LENGTH = 4


def create_interpreted_dynamic_model(
    network: DynamicNetwork, targets: Names | None = None, inputs: Names | None = None
) -> DynamicModel:
    engine = UnrolledEngine(
        build_dynamic_schema(network, targets, inputs), partial(_interpret_unrolled, network)
    )
    return DynamicModel(engine, network.fingerprint)


def check_dynamic_model(model: DynamicModel, round_count: int = 4, seed: int = 0) -> CheckReport:
    """Filter, smooth and decode seeded sequences, as the first calls do and then on the kernels."""
    engine = cast(StepEngine, get_engine(model))
    dynamic, network = engine.dynamic, cast(DynamicNetwork, from_stored_document(engine.store.document))
    schema, reference = dynamic.schema, get_engine(create_interpreted_dynamic_model(network))
    if (network.fingerprint, *_describe(reference.dynamic)) != (model.fingerprint, *_describe(dynamic)):
        return CheckReport(
            0, 0, np.inf, "the network that the module carries is not the one it was built from", 0
        )
    cold_engine, worst = StepEngine(engine.store), (0.0, "nowhere")
    maximiser = UnrolledEngine(reference.dynamic, partial(_interpret_maximum, network))
    model.warm()
    seconds, case_count, impossible_count = np.zeros(2), 0, 0
    for description, batch in _generate_batches(dynamic, round_count, np.random.default_rng(seed)):
        for task in (Task.FILTER, Task.SMOOTH):
            outputs, durations = [], []
            for each in (reference, cold_engine, engine):
                start = time.perf_counter()
                outputs.append(each.compute_posteriors(task, batch, schema.targets, 1))
                durations.append(time.perf_counter() - start)
            seconds += durations[0], min(durations[1:])
            expected, expected_logs = outputs[0]
            for values, logs in outputs[1:]:
                for step in range(batch.step_count):
                    actual = values[:, step], logs[step]
                    difference, entry = compare_outputs(
                        schema, actual, (expected[:, step], expected_logs[step])
                    )
                    worst = max(worst, (difference, f"{entry}, with {description}, through {task}"))
        is_possible = expected_logs > -np.inf
        states, log_values = engine.decode_states(batch, 1)
        assignment = replace(batch, names=schema.variables, codes=states.clip(min=0))
        _, expected_values = reference.compute_posteriors(Task.SMOOTH, assignment, schema.targets, 1)
        # The states must have the reported value, and no other states a higher one.
        _, maxima = maximiser.compute_posteriors(Task.SMOOTH, batch, schema.variables, 1)
        expected_values = np.stack([expected_values, maxima])
        difference = abs(log_values[is_possible] - expected_values[:, is_possible]).max(initial=0)
        if (log_values[~is_possible] != -np.inf).any() or np.isnan(difference):
            difference = np.inf
        worst = max(worst, (float(difference), f"log_mpe, with {description}, through decode"))
        case_count += len(batch.lengths)
        impossible_count += int(np.count_nonzero(~is_possible[batch.starts[:-1]]))
    return CheckReport(case_count, impossible_count, *worst, seconds[0] / seconds[1])


def _interpret_unrolled(
    network: DynamicNetwork, step_count: int, targets: Names, inputs: tuple[str, ...]
) -> Model:
    return create_interpreted_model(unroll_for_inputs(network, step_count, inputs), targets, inputs)


def _interpret_maximum(
    network: DynamicNetwork, step_count: int, targets: Names, inputs: tuple[str, ...]
) -> Model:
    """Return a model whose log evidence is the log value of the MPE. `targets` has all variables."""
    if network.kind != "bayesian":
        return _interpret_unrolled(network, step_count, targets, inputs)
    unrolled = unroll_for_inputs(network, step_count, inputs)
    expanded = Network(expand_noisy_gate(unrolled, name) for name in unrolled.variables)
    states = {name: expanded.states(name) for name in expanded.variables}
    return InterpretedModel(expanded, Schema("possibilistic-product", states, targets, inputs))


def _describe(dynamic: DynamicSchema) -> tuple[object, ...]:
    return *describe_schema(dynamic.schema), dynamic.static, dynamic.lagged


def _generate_batches(
    dynamic: DynamicSchema, round_count: int, rng: np.random.Generator
) -> Iterator[tuple[str, SequenceBatch]]:
    """One sequence runs in the scalar kernel, and several in the SIMD one."""
    schema = dynamic.schema
    names = tuple(name for name in schema.variables if name in schema.inputs)
    sizes = np.array([len(schema.states[name]) for name in names], np.int64)[:, None]
    is_observed = np.isin(names, schema.observed)[:, None]
    for sequence_count in (1, 3 * round_count):
        lengths = np.append(_MAX_LENGTH, rng.integers(1, _MAX_LENGTH + 1, sequence_count - 1))
        states = rng.integers(sizes, size=(len(names), lengths.sum()), dtype=np.int32)
        starts = compute_starts(lengths)
        for row in (row for row, name in enumerate(names) if name in dynamic.static):
            states[row] = states[row, starts[:-1]].repeat(lengths)

        def create_batch(
            fraction: float, states: np.ndarray = states, starts: np.ndarray = starts
        ) -> SequenceBatch:
            codes = np.where(is_observed | (rng.random(states.shape) < fraction), states, np.int32(-1))
            return SequenceBatch(starts, names, codes, {})

        yield "a few states", create_batch(min(0.3, 1 / max(1, len(names))))
        yield "arbitrary states", create_batch(0.6)
        weights = {
            name: rng.uniform(0.1, 1, (len(schema.states[name]), starts[-1]))
            for name in names
            if name not in schema.observed
        }
        yield "weights", replace(create_batch(0), weights=weights)
        tiny = {
            name: matrix * 10.0 ** -rng.choice([0, 200], matrix.shape) for name, matrix in weights.items()
        }
        yield "weights that underflow", replace(create_batch(0), weights=tiny)
