"""The E step on sequences: expected family counts, summed over all steps, from the step programs."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netpoly.driver.step_generation import generate_step
from netpoly.learning.parameters.gate_expansion import GateExpansion, get_links
from netpoly.learning.parameters.priors import Cpts
from netpoly.network.definition import Network, find_link_factors
from netpoly.network.dynamic import DynamicNetwork
from netpoly.pipeline.problem.step import build_step_network
from netpoly_runtime.ir.step import DynamicSchema, Step, StepKey, Task
from netpoly_runtime.sequences.batch import SequenceBatch
from netpoly_runtime.sequences.step_store import create_step, require_small_interface
from netpoly_runtime.sequences.sweeps import SweepRunner
from netpoly_runtime.utils.segments import compute_starts
from netpoly_runtime.utils.threads import get_thread_count


class TiedFamilies:
    """All distributions of a dynamic network in one Network, each once, so that priors treat them as usual.

    `expansion.original` is the transition network, with a further variable for each distribution of step 0
    that is not tied to that of the later steps.
    """

    def __init__(self, network: DynamicNetwork) -> None:
        self.network, later = network, network.transition_network
        self.initial_names = {
            name: f"{name}[t=0]" for name in network.variables if network.variable(name).initial is not None
        }
        initial = (
            replace(network.initial_network.variable(name), name=copy)
            for name, copy in self.initial_names.items()
        )
        self.expansion = GateExpansion(Network([*map(later.variable, later.variables), *initial]))

    def locate_cpts(self, step_network: Network, is_initial: bool) -> dict[str, int]:
        """Return the index in the factor graph of `step_network` of each CPT, link and leak that it has."""
        link_factors, factors = find_link_factors(step_network), {}
        for index, name in enumerate(self.network.variables):
            if self.network.is_static(name) and not is_initial:
                continue
            family = self.initial_names.get(name, name) if is_initial else name
            if step_network.variable(name).gate is None:
                factors[family] = index
            for parent in get_links(step_network, name):
                factors[self.expansion.link_variables[family, parent]] = link_factors[name, parent]
        return factors

    def replace_cpts(self, cpts: Cpts) -> DynamicNetwork:
        fitted, variables = self.expansion.collapse_gates(cpts), []
        for name in self.network.variables:
            later = fitted.variable(name)
            variables.append(replace(self.network.variable(name), table=later.table, gate=later.gate))
            if name in self.initial_names:
                first = fitted.variable(self.initial_names[name])
                variables[-1] = replace(variables[-1], initial=first.gate or first.table)
        return DynamicNetwork(variables)


class _Pass(NamedTuple):
    step: Step
    cpt_names: list[str]


class SequenceCounter:
    """Compiled once for a batch. The CPTs in `shapes` are parameters, and the others constants."""

    def __init__(
        self,
        families: TiedFamilies,
        dynamic: DynamicSchema,
        batch: SequenceBatch,
        shapes: dict[str, tuple[int, ...]],
        iteration_count: int,
    ) -> None:
        self._batch, self._shapes, self._passes = batch, shapes, []
        self._runner = SweepRunner(repeat_count=iteration_count)
        self._starts = compute_starts([math.prod(shape) for shape in shapes.values()])
        observed = batch.find_observed_variables(dynamic)
        require_small_interface(dynamic, observed)
        for key in StepKey(Task.COUNT, (), batch.names, observed).list_passes():
            step_network = build_step_network(families.network, key.is_initial)
            factors = families.locate_cpts(step_network, key.is_initial)
            names = [name for name in shapes if name in factors]
            program = generate_step(step_network, dynamic, key, [factors[name] for name in names]).program
            self._passes.append(_Pass(create_step(dynamic, key, program), names))
        start_by_name = dict(zip(shapes, self._starts.tolist(), strict=False))
        self._group_rows = tuple(
            np.array([start_by_name[name] for name in names if step.key.is_backward], np.int64)
            for step, names in self._passes
        )

    def compute_expected_counts(self, cpts: Cpts) -> tuple[Cpts, np.ndarray]:
        """Return the counts, shaped like `cpts`, and each sequence's log evidence."""
        steps = tuple(
            replace(step, tables=np.concatenate([np.empty(0), *(cpts[name].ravel() for name in names)]))
            for step, names in self._passes
        )
        sums, log_evidence = self._runner.run_sweeps(
            steps, self._batch, self._group_rows, int(self._starts[-1]), get_thread_count()
        )
        blocks = zip(self._shapes.items(), np.split(sums, self._starts[1:]), strict=False)
        counts = {name: block.reshape(shape) for (name, shape), block in blocks}
        return counts, log_evidence[self._batch.starts[1:] - 1]
