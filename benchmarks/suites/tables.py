"""Tables that change at run time, against refilling a table of pyAgrum's and inferring again."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

import netpoly
from benchmarks.harness import Cell, Options, Report, Table, Target
from benchmarks.harness.isolation import MeasurementError, stream_isolated
from benchmarks.harness.timing import log_durations, measure_best_time
from benchmarks.harness.workloads import (
    DEFAULT_FRACTION,
    build_evidence_dict,
    get_observed_codes,
    sample_rows,
)
from netpoly.network.definition import Network

NETWORKS = ("alarm", "pathfinder")
VARIANT_COUNT, PEER_VARIANT_COUNT = 10_000, 8
_REPLACING, _SWEEPING = "Replace one table and query", f"Sweep {VARIANT_COUNT:,} variants"
_MIN_RATIOS = {_REPLACING: 10, _SWEEPING: 200}


def run_suite(options: Options) -> Report:
    rows: list[list[Cell]] = []
    targets = []
    for name in log_durations(options.select_networks(NETWORKS)):
        network = netpoly.read(options.get_network_path(name))
        for scope in ("one", "all"):
            timings = stream_isolated(partial(_time_tasks, network, scope == "one"), options)
            for task, seconds, peer_seconds, peer in timings:
                ratio = peer_seconds / seconds
                rows.append([name, task, scope, seconds * 1e6, peer_seconds * 1e6, peer, ratio])
                description = f"{task}, {name}, {scope} of the posteriors, against pyAgrum"
                targets.append(Target(description, ratio, _MIN_RATIOS[task]))
    return Report(
        "Changing tables",
        f"One core, {DEFAULT_FRACTION:.0%} of the variables observed, answers checked first, the first use "
        "not timed. The posteriors are those of the last unobserved variable, or of all. Each variant has "
        "random rows in the table of median size. netpoly's times include validation. pyAgrum refills the "
        f"table and reuses its inference object; its time is the mean of {PEER_VARIANT_COUNT} variants.",
        [Table(["Network", "Task", "Posteriors", "netpoly, µs", "pyAgrum, µs", "Algorithm", "Ratio"], rows)],
        targets,
    )


def _time_tasks(network: Network, has_one_target: bool) -> Iterator[tuple[str, float, float, str]]:
    import pyagrum

    random = np.random.default_rng(0)
    is_observed = random.random(len(network.variables)) < DEFAULT_FRACTION
    row = np.where(is_observed, sample_rows(network, 1, random)[0], -1)
    evidence = build_evidence_dict(network, row)
    targets = [each for each in network.variables if each not in evidence][-1 if has_one_target else 0 :]
    model = netpoly.compile(network, targets=targets)
    name = sorted(network.variables, key=lambda each: network.rows(each).size)[len(network.variables) // 2]
    *parent_shape, state_count = network.table(name).shape
    variants = random.dirichlet(np.ones(state_count), (VARIANT_COUNT, *parent_shape))
    checked = variants[:PEER_VARIANT_COUNT]

    model.replace_tables({name: variants[0]}).warm()
    results = [model.replace_tables({name: table}).query(evidence) for table in checked]
    expected = np.array(
        [[value for each in result.values() for value in each.values()] for result in results]
    )
    _require_close(model.sweep_tables({name: variants}, evidence)[0][: len(checked)], expected)

    peer_times = []
    for algorithm in (pyagrum.LazyPropagation, pyagrum.ShaferShenoyInference):
        run_variants = partial(_PyAgrumVariants(network, algorithm, name, row, targets).run, checked)
        _require_close([np.concatenate([p.toarray() for p in each]) for each in run_variants()], expected)
        peer_times.append((measure_best_time(run_variants) / len(checked), algorithm.__name__))

    tables = cycle(checked)
    replace_seconds = measure_best_time(lambda: model.replace_tables({name: next(tables)}).query(evidence))
    yield _REPLACING, replace_seconds, *min(peer_times)
    sweep_seconds = measure_best_time(lambda: model.sweep_tables({name: variants}, evidence))
    yield _SWEEPING, sweep_seconds / VARIANT_COUNT, *min(peer_times)


class _PyAgrumVariants:
    def __init__(
        self, network: Network, algorithm: type, name: str, row: np.ndarray, targets: list[str]
    ) -> None:
        from benchmarks.engines.pyagrum_engine import build_bayes_net

        self._bayes_net, self._evidence = build_bayes_net(network), get_observed_codes(row)
        self._table = self._bayes_net.cpt(network.variables.index(name))
        self._targets = [network.variables.index(target) for target in targets]
        self._inference = algorithm(self._bayes_net)
        self._inference.setNumberOfThreads(1)
        self._inference.setTargets(set(self._targets))

    def run(self, variants: np.ndarray) -> list[list[Any]]:
        """Setting the evidence again makes the inference object discard its messages."""
        results = []
        for table in variants:
            self._table.fillWith(table.ravel().tolist())
            self._inference.setEvidence(self._evidence)
            self._inference.makeInference()
            results.append([self._inference.posterior(variable) for variable in self._targets])
        return results


def _require_close(actual: Any, expected: np.ndarray) -> None:
    if not np.allclose(actual, expected, rtol=1e-9, atol=1e-12):
        raise MeasurementError("the posteriors of the variants differ")
