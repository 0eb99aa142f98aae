"""Policy optimisation: backward induction, and for the rest of a LIMID enumeration or local search."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from netpoly_runtime.decisions.evaluators import Evaluator, SingleEvaluator
from netpoly_runtime.decisions.programs import DecisionPrograms, find_best_options
from netpoly_runtime.decisions.schedule import Schedule, Stage, merge_utility_weights
from netpoly_runtime.decisions.structure import GAIN, LOSS, WEIGHT
from netpoly_runtime.utils.progress_bar import show_progress
from netpoly_runtime.utils.split_mix import draw_uniform

MAX_ENUMERATION_TERMS = 10**10
"""The limit on the terms that the enumeration of candidate policies evaluates."""

_TERMS_PER_CALL = 500
"""The work around the kernel for one candidate and stage, as a number of terms."""

_SECONDS_PER_TERM = 3e-10
_ENTRIES_PER_CHUNK = 2**18
_START_COUNT, _MAX_SWEEPS = 32, 100

Policies = dict[Stage, np.ndarray]


def count_chunk_rows(programs: DecisionPrograms) -> int:
    """Return the rows of a batch in which each row has parameters of its own."""
    return 1 + _ENTRIES_PER_CHUNK // (1 + len(programs.parameters))


def run_stages(evaluator: Evaluator, stages: Iterable[Stage]) -> Policies:
    policies = {}
    for stage in stages:
        parts = evaluator.evaluate_stage(stage)
        policies[stage] = (parts[GAIN] - parts[LOSS]).argmax(axis=1)
        evaluator.set_policy(stage, policies[stage])
    return policies


def optimise_policies(programs: DecisionPrograms, evaluator: SingleEvaluator, schedule: Schedule) -> bool:
    """Set all the policies that are not reused. Returns whether they are known to be a global optimum."""
    run_stages(evaluator, schedule.stages)
    if not schedule.searched:
        return True
    reachable = {
        stage: np.flatnonzero(evaluator.evaluate_stage(stage)[WEIGHT].any(axis=1))
        for stage in schedule.searched
    }
    log_count = sum(len(rows) * math.log(stage.option_count) for stage, rows in reachable.items())
    candidate_terms = (programs.term_count + _TERMS_PER_CALL) * (len(schedule.responses) + 1)
    if is_optimal := log_count <= math.log(MAX_ENUMERATION_TERMS / candidate_terms):
        policies = _enumerate_policies(programs, evaluator, reachable, schedule.responses, candidate_terms)
    else:
        order = programs.structure.group_index
        stages = sorted((*schedule.searched, *schedule.responses), key=lambda stage: -order[stage.decision])
        policies = _search_locally(programs, evaluator, stages)
    for stage, choices in policies.items():
        evaluator.set_policy(stage, choices)
    return is_optimal


def _enumerate_policies(
    programs: DecisionPrograms,
    evaluator: SingleEvaluator,
    reachable: dict[Stage, np.ndarray],
    responses: Sequence[Stage],
    candidate_terms: int,
) -> Policies:
    """Try every choice in the `reachable` rows of the searched stages, each with its best `responses`."""
    count = math.prod(stage.option_count ** len(rows) for stage, rows in reachable.items())
    chunk_size, best = count_chunk_rows(programs), None
    with show_progress("Comparing policies", count, count * candidate_terms * _SECONDS_PER_TERM) as advance:
        for start in range(0, count, chunk_size):
            digits = np.arange(start, min(start + chunk_size, count))
            batch, policies = evaluator.replicate(len(digits)), {}
            for stage, rows in reachable.items():
                policies[stage] = np.zeros((stage.row_count, len(digits)), np.intp)
                for row in rows:
                    digits, policies[stage][row] = np.divmod(digits, stage.option_count)
                batch.set_policy(stage, policies[stage])
            selected = _select_candidate(programs, batch, policies | run_stages(batch, responses))
            if best is None or selected[0] > best[0]:
                best = selected
            advance(len(digits))
    assert best is not None
    return best[1]


def _search_locally(
    programs: DecisionPrograms, evaluator: SingleEvaluator, stages: Sequence[Stage]
) -> Policies:
    """Update one policy at a time until none improves, from backward induction and from seeded policies."""
    batch, policies = evaluator.replicate(_START_COUNT), run_stages(evaluator, stages)
    for seed, stage in enumerate(stages):
        uniforms = draw_uniform(np.uint64(seed), np.arange(stage.row_count * (_START_COUNT - 1)))
        random_choices = (uniforms.reshape(stage.row_count, -1) * stage.option_count).astype(np.intp)
        policies[stage] = np.column_stack([policies[stage], random_choices])
        batch.set_policy(stage, policies[stage])
    for _ in range(_MAX_SWEEPS):
        is_converged = True
        for stage in stages:
            is_best = find_best_options(batch.evaluate_stage(stage), axis=1)
            is_kept = np.take_along_axis(is_best, policies[stage][:, None], axis=1)[:, 0]
            policies[stage] = np.where(is_kept, policies[stage], is_best.argmax(axis=1))
            batch.set_policy(stage, policies[stage])
            is_converged &= bool(is_kept.all())
        if is_converged:
            break
    return _select_candidate(programs, batch, policies)[1]


def _select_candidate(
    programs: DecisionPrograms, batch: Evaluator, policies: Policies
) -> tuple[float, Policies]:
    """Return the value and the policies of the first best row of `batch`."""
    utility_weights = merge_utility_weights(programs.structure, policies)
    values = programs.compute_utility(batch.evaluate_value(None, utility_weights)[0])
    row = values.argmax()
    return values[row], {stage: choices[:, row] for stage, choices in policies.items()}
