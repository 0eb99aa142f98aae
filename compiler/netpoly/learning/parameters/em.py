"""Parameter estimation: direct counting for fully observed families, and EM for the others."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from netpoly.learning.data.counting import count_family
from netpoly.learning.data.weights import Weights, merge_equal_rows, select_weights
from netpoly.learning.diagnostics import issue_warning
from netpoly.learning.parameters.markov_blanket import extract_blanket_network, get_families
from netpoly.learning.parameters.priors import Cpts, Prior, normalise_rows
from netpoly.network.definition import Network
from netpoly.utils.progress import Progress
from netpoly_runtime.errors import TableError
from netpoly_runtime.messages import join_truncated

_RELATIVE_TOLERANCE = 1e-12
"""EM has converged when an iteration raises its objective by less than this fraction."""

_MAX_ITERATIONS = 1000

_ZERO_REPLACEMENT = 0.01
"""If the initial CPTs make a row impossible, their zeros are raised to this fraction of uniform."""


@dataclass(frozen=True)
class Estimate:
    cpts: Cpts
    """Only the CPTs that were estimated."""
    counts: Cpts
    """Observed plus expected counts, without the prior."""


def estimate_parameters(
    network: Network,
    codes: np.ndarray,
    weights: Weights,
    prior: Prior,
    iterations: int | None,
    progress: Progress,
    format_row: Callable[[int], str],
) -> Estimate:
    """Estimate the CPTs that have a prior, by EM from `network`'s CPTs if `codes` has missing values.

    codes: variables × rows, -1 where missing. iterations: the number of EM steps, or None to converge.
    """
    is_informed = _find_informed_variables(network, codes)
    # The posterior of a barren variable's CPT is its prior: the given CPT, unless the caller set another.
    barren_counts = {
        name: np.zeros(prior.pseudocounts[name].shape)
        for name, has_data in zip(network.variables, is_informed, strict=True)
        if not has_data and name in prior.explicit_names
    }
    estimate = Estimate({}, {})
    if is_informed.any():
        if not is_informed.all():
            informed_names = np.array(network.variables, dtype=object)[is_informed]
            network, codes = Network(map(network.variable, informed_names)), codes[is_informed]
        estimate = _run_em(network, codes, weights, prior, iterations, progress, format_row)
    return Estimate(estimate.cpts | prior.compute_posterior_means(barren_counts), estimate.counts)


def replace_cpts(network: Network, cpts: Cpts) -> Network:
    variables = map(network.variable, network.variables)
    return Network(replace(variable, table=cpts.get(variable.name, variable.table)) for variable in variables)


def _find_informed_variables(network: Network, codes: np.ndarray) -> np.ndarray:
    """Return a mask of the variables that are observed in some row, or have such a descendant."""
    pending = [name for name, column in zip(network.variables, codes, strict=True) if column.max() >= 0]
    informed_names = set(pending)
    while pending:
        ancestors = set(network.parents(pending.pop())) - informed_names
        informed_names |= ancestors
        pending += ancestors
    return np.array([name in informed_names for name in network.variables])


@dataclass(frozen=True)
class EmStep:
    """One E step and M step."""

    objective: float
    """The log-likelihood plus log prior of the CPTs from which the step started."""
    estimate: Estimate
    impossible_rows: np.ndarray


class _EmProblem:
    """EM for one network and one dataset.

    Complete rows, and families without missing values, are counted once. The remainder goes through the
    E step, each distinct row once.
    """

    def __init__(
        self,
        network: Network,
        codes: np.ndarray,
        weights: Weights,
        prior: Prior,
        iterations: int | None,
        progress: Progress,
    ) -> None:
        self._prior = prior
        index_by_name = {name: index for index, name in enumerate(network.variables)}
        cardinalities = [len(network.states(name)) for name in network.variables]
        families = get_families(network)
        incomplete_names = {name for name, index in index_by_name.items() if codes[index].min() < 0}
        is_incomplete_row = codes.min(axis=0) < 0
        complete_rows = np.flatnonzero(~is_incomplete_row)
        self._incomplete_families = {n for n, f in families.items() if not incomplete_names.isdisjoint(f)}
        self.observed_counts = {
            name: count_family(
                codes,
                cardinalities,
                [index_by_name[member] for member in family],
                complete_rows if name in self._incomplete_families else None,
                weights,
            )
            for name, family in families.items()
            if name in prior.pseudocounts
        }
        self.has_missing_values = bool(incomplete_names)
        if self.has_missing_values:
            from netpoly.learning.parameters.expected_counts import create_e_step

            self._blanket = extract_blanket_network(network, incomplete_names)
            rows = np.flatnonzero(is_incomplete_row)
            indices = np.array([index_by_name[name] for name in self._blanket.variables])
            blanket_codes = codes[indices[:, None], rows]
            first_rows, self._weights = merge_equal_rows(blanket_codes, select_weights(weights, rows))
            self._run_e_step = create_e_step(
                self._blanket, blanket_codes[:, first_rows], self._weights, iterations, progress
            )
            self._row_indices = rows[first_rows]
            uniform_roots = set(self._blanket.variables) - self._incomplete_families
            self._log_root_factor = -np.log(sorted(len(network.states(n)) for n in uniform_roots)).sum()

    def run_step(self, cpts: Cpts) -> EmStep:
        names = self._blanket.variables
        is_fitted = {name: name in self._incomplete_families and name in cpts for name in names}
        parameters = [cpts[name] if is_fitted[name] else self._blanket.rows(name) for name in names]
        expected_counts, log_evidence = self._run_e_step(parameters)
        counts = dict(self.observed_counts)
        for name, family_counts in zip(names, expected_counts, strict=True):
            if is_fitted[name]:
                counts[name] = counts[name] + family_counts
        objective = (log_evidence - self._log_root_factor) @ self._weights
        with np.errstate(divide="ignore"):
            for name, cpt in cpts.items():
                exponents = self.observed_counts[name] + self._prior.pseudocounts[name]
                objective += exponents[exponents > 0] @ np.log(cpt[exponents > 0])
        estimate = Estimate(self._prior.compute_posterior_means(counts), counts)
        return EmStep(float(objective), estimate, np.sort(self._row_indices[log_evidence == -np.inf]))


def _run_em(
    network: Network,
    codes: np.ndarray,
    weights: Weights,
    prior: Prior,
    iterations: int | None,
    progress: Progress,
    format_row: Callable[[int], str],
) -> Estimate:
    problem = _EmProblem(network, codes, weights, prior, iterations, progress)
    if not problem.has_missing_values:
        return Estimate(prior.compute_posterior_means(problem.observed_counts), problem.observed_counts)
    cpts = break_latent_symmetry(
        network, codes, {name: network.rows(name) for name in problem.observed_counts}
    )
    step = problem.run_step(cpts)
    if len(step.impossible_rows):
        step = _restart_without_zeros(problem, cpts, prior.links, step.impossible_rows, format_row)
    return iterate_em(problem.run_step, step, iterations, progress)


def iterate_em(
    run_step: Callable[[Cpts], EmStep], step: EmStep, iterations: int | None, progress: Progress
) -> Estimate:
    """Continue after the first `step`, up to `iterations` steps, or if that is None to convergence."""
    if iterations is None:
        return _iterate_to_convergence(run_step, step, progress)
    progress("EM", 1, iterations)
    for iteration in range(2, iterations + 1):
        step = run_step(step.estimate.cpts)
        progress("EM", iteration, iterations)
    return step.estimate


def _iterate_to_convergence(run_step: Callable[[Cpts], EmStep], step: EmStep, progress: Progress) -> Estimate:
    """Run EM with squared extrapolation (SQUAREM), accepting only extrapolations that raise the objective.

    Plain EM closes a fraction of about observed rows / all rows of the remaining distance per step, which
    for a rarely observed variable takes more than `_MAX_ITERATIONS` steps.
    """
    max_step_length = 4.0
    for iteration in range(1, _MAX_ITERATIONS + 1):
        progress("EM", iteration, None)
        second_step = run_step(step.estimate.cpts)
        third_step = run_step(second_step.estimate.cpts)
        iterates = step.estimate.cpts, second_step.estimate.cpts, third_step.estimate.cpts
        cpts, step_length = _extrapolate_cpts(*iterates, max_step_length)
        extrapolated_step = run_step(cpts)
        is_accepted = extrapolated_step.objective >= third_step.objective
        max_step_length = max(4.0, 4 * step_length if is_accepted else step_length / 4)
        step = extrapolated_step if is_accepted else third_step
        gain = step.objective - second_step.objective
        if gain <= _RELATIVE_TOLERANCE * abs(step.objective):
            return step.estimate
    issue_warning(
        f"EM stopped at its limit of {_MAX_ITERATIONS:,} iterations without converging: the last gained "
        f"{gain:.2g} nats. Pass a larger number as iterations (--iterations)."
    )
    return step.estimate


def _extrapolate_cpts(first: Cpts, second: Cpts, third: Cpts, max_step_length: float) -> tuple[Cpts, float]:
    """Return the SQUAREM extrapolation of three successive EM iterates, and its step length.

    A row that would leave the interior of the simplex takes its value in `third`.
    """
    velocities = {name: second[name] - first[name] for name in first}
    accelerations = {name: third[name] - second[name] - velocities[name] for name in first}
    speed, curvature = (sum(np.vdot(d, d) for d in deltas.values()) for deltas in (velocities, accelerations))
    step_length = float(np.clip(np.sqrt(speed / curvature), 1, max_step_length)) if curvature else 1.0
    cpts = {}
    for name, cpt in third.items():
        extrapolated = first[name] + 2 * step_length * velocities[name] + step_length**2 * accelerations[name]
        is_valid = (np.sign(extrapolated) == np.sign(cpt)).all(axis=1, keepdims=True)
        cpts[name] = normalise_rows(np.where(is_valid, extrapolated, cpt))
    return cpts, step_length


def break_latent_symmetry(network: Network, codes: np.ndarray, cpts: Cpts) -> Cpts:
    """Perturb the children's CPTs of each latent variable that has two states with identical child rows.

    EM preserves that symmetry. Each entry is multiplied by U(0.5, 1.5), with seed 0, and renormalised.
    """
    random = np.random.default_rng(0)
    for latent_name, column in zip(network.variables, codes, strict=True):
        if column.max() >= 0 or (state_count := len(network.states(latent_name))) == 1:
            continue
        children = [name for name in network.variables if latent_name in network.parents(name)]
        if not any(child in cpts for child in children):
            continue
        slices = [np.moveaxis(network.table(c), network.parents(c).index(latent_name), 0) for c in children]
        effects = np.hstack([cpt.reshape(state_count, -1) for cpt in slices])
        if len(np.unique(effects, axis=0)) < state_count:
            for child in filter(cpts.__contains__, children):
                cpts[child] = normalise_rows(cpts[child] * random.uniform(0.5, 1.5, cpts[child].shape))
    return cpts


def _restart_without_zeros(
    problem: _EmProblem,
    cpts: Cpts,
    links: Collection[str],
    impossible_rows: np.ndarray,
    format_row: Callable[[int], str],
) -> EmStep:
    """Repeat the first step from positive CPTs. An impossible row adds no counts, so EM would omit it."""
    positive_cpts = {
        name: cpt if name in links else normalise_rows(cpt + (cpt == 0) * _ZERO_REPLACEMENT / cpt.shape[1])
        for name, cpt in cpts.items()
    }
    step = problem.run_step(positive_cpts)
    if len(step.impossible_rows):
        raise TableError(
            f"{join_truncated(list(map(format_row, step.impossible_rows)), 3)}: impossible under the "
            "network's gates or fixed CPTs. Correct the table, give the gate a leak, or remove the zeros."
        )
    issue_warning(
        f"{join_truncated(list(map(format_row, impossible_rows)), 3)}: impossible under the initial CPTs. "
        f"EM started with their zeros raised to {_ZERO_REPLACEMENT:.0%} of uniform."
    )
    return step
