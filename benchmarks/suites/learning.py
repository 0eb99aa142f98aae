"""Learning, against pyAgrum: K2, hill climbing and an EM iteration; and a large table's memory."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

import netpoly
from benchmarks.harness import Options, Report, Table, Target
from benchmarks.harness.isolation import MeasurementError, read_memory_gigabytes, run_isolated
from benchmarks.harness.timing import measure_best_time, measure_seconds
from benchmarks.harness.workloads import get_cardinalities, sample_rows
from netpoly.learning import LearningWarning, fit, learn
from netpoly.learning.data.dataset import build_dataset
from netpoly.learning.data.loading import open_table
from netpoly.learning.learn_network import learn_from_dataset
from netpoly.learning.options import parse_options
from netpoly.learning.parameters.em import replace_cpts
from netpoly.learning.parameters.priors import normalise_rows
from netpoly.learning.structure.scores import FamilyScorer
from netpoly.network.definition import Network, Variable
from netpoly.utils.progress import ignore_progress

ROWS, MAX_PARENTS = 100_000, 3
EM_ROWS, EM_MISSING_FRACTION, EM_STEPS = 500, 0.2, 100

METHOD = f"""Both sides read the same CSV file of synthetic rows, on one core, and end with a fitted network.
The searches have {ROWS:,} rows and at most {MAX_PARENTS} parents. K2 has the true order and the K2 score.
Hill climbing has BIC; netpoly keeps its default tabu list and restarts, while pyAgrum makes one greedy climb.
"Loaded" excludes reading the file. Both graphs are scored by one scorer. EM has {EM_ROWS} rows with
{EM_MISSING_FRACTION:.0%} of the cells empty; an iteration is a long run minus a short one."""


def run_suite(options: Options) -> Report:
    searches: list[list[Any]] = []
    targets = []
    for name in options.select_networks(["alarm", "hepar2"]):
        for method in ("K2", "Hill climbing"):
            row = _measure_isolated(
                partial(_time_structure_search, options.get_network_path(name), method), options, 5
            )
            searches.append([name, method, *row])
            description = f"{method} on {name}"
            targets += [
                Target(
                    f"{description}, from the file, against pyAgrum",
                    compute_ratio(row[1], row[0]),
                    at_least=10,
                ),
                Target(f"{description}, loaded, against pyAgrum", compute_ratio(row[3], row[2]), at_least=10),
                Target(f"{description}, score above pyAgrum's", row[4], at_least=0, unit="nats"),
            ]
    netpoly_seconds, peer_seconds = _measure_isolated(
        partial(_time_em_iteration, options.get_network_path("alarm")), options, 2
    )
    with TemporaryDirectory() as directory:
        _write_large_table(path := Path(directory, "large.csv"))
        seconds, memory = _measure_isolated(partial(_time_large_table, path), options, 2)
    targets += [
        Target(
            "An EM iteration on alarm, against pyAgrum",
            compute_ratio(peer_seconds, netpoly_seconds),
            at_least=100,
        ),
        Target("Learning from a million rows of 100 columns, peak memory", memory, at_most=2, unit="GB"),
    ]
    columns = ["netpoly, s", "pyAgrum, s", "netpoly loaded, s", "pyAgrum loaded, s", "Score gain, nats"]
    tables = [
        Table(["Network", "Search", *columns], searches),
        Table(["EM iteration", "netpoly, s", "pyAgrum, s"], [["alarm", netpoly_seconds, peer_seconds]]),
        Table(["Hill climbing from CSV", "Seconds", "Peak GB"], [["1,000,000 × 100", seconds, memory]]),
    ]
    return Report("Learning", METHOD, tables, targets)


def _measure_isolated(function: Callable[[], Any], options: Options, value_count: int) -> list[Any]:
    try:
        return list(run_isolated(partial(_call_without_warnings, function), options))
    except MeasurementError as reason:
        print(f"learning: {reason}")
        return [None] * value_count


def _call_without_warnings(function: Callable[[], Any]) -> Any:
    with warnings.catch_warnings(action="ignore", category=LearningWarning):
        return function()


def compute_ratio(peer_seconds: float | None, netpoly_seconds: float | None) -> float | None:
    return None if peer_seconds is None or netpoly_seconds is None else peer_seconds / netpoly_seconds


def decode_rows(network: Network, codes: np.ndarray) -> pl.DataFrame:
    """Return codes (rows × variables) as labels; -1 is a missing value."""
    return pl.DataFrame(
        pl.Series(name, [*network.states(name), None]).gather(codes[:, index].astype(np.int64))
        for index, name in enumerate(network.variables)
    )


def _time_structure_search(model: Path, method: str) -> tuple[float, ...]:
    import pyagrum

    network = netpoly.read(model)
    order = list(
        TopologicalSorter({name: network.parents(name) for name in network.variables}).static_order()
    )
    codes = sample_rows(network, ROWS, np.random.default_rng(0))
    score = "k2" if method == "K2" else "bic"
    options: dict[str, Any] = {"order": order if method == "K2" else None, "max_parents": MAX_PARENTS}
    learners, graphs = [], []
    with TemporaryDirectory() as directory:
        decode_rows(network, codes).write_csv(path := Path(directory, "cases.csv"))
        learnt = learn(path, **options)
        from_file = measure_best_time(lambda: learn(path, **options))
        with open_table(path, (), (), ignore_progress) as source:
            cases = build_dataset(source, parse_options(**options))
        loaded = measure_best_time(lambda: learn_from_dataset(cases, parse_options(**options)))
        peer_read_seconds = measure_seconds(
            lambda: learners.append(pyagrum.BNLearner(str(path), ["?"], False))
        )
    learner = learners[0]
    learner.setNumberOfThreads(1)
    learner.setMaxIndegree(MAX_PARENTS)
    learner.useNoPrior()
    if method == "K2":
        learner.useScoreK2().useK2([learner.idFromName(name) for name in order])
    else:
        learner.useScoreBIC().useGreedyHillClimbing()
    peer_search_seconds = measure_seconds(lambda: graphs.append(learner.learnDAG()))
    learner.useSmoothingPrior(1)
    peer_search_seconds += measure_seconds(lambda: learner.learnParameters(graphs[0]))

    scorer = FamilyScorer(np.ascontiguousarray(codes.T), get_cardinalities(network), score)
    gain = sum(
        scorer.score_family(child, tuple(sorted(map(network.variables.index, learnt.parents(name)))))
        - scorer.score_family(child, tuple(sorted(graphs[0].parents(child))))
        for child, name in enumerate(network.variables)
    )
    return (
        from_file,
        peer_read_seconds + peer_search_seconds,
        loaded,
        peer_search_seconds,
        round(float(gain), 3) + 0.0,
    )


def _time_em_iteration(model: Path) -> tuple[float, float]:
    import pyagrum

    from benchmarks.engines.pyagrum_engine import build_bayes_net

    named = netpoly.read(model)
    rename = {name: f"v{index}" for index, name in enumerate(named.variables)}
    network = Network(
        replace(
            variable,
            name=rename[variable.name],
            states=list(map(str, range(size))),
            parents=list(map(rename.get, variable.parents)),
        )
        for variable, size in zip(map(named.variable, named.variables), get_cardinalities(named), strict=True)
    )
    random = np.random.default_rng(0)
    codes = sample_rows(network, EM_ROWS, random)
    codes[random.random(codes.shape) < EM_MISSING_FRACTION] = -1
    table = decode_rows(network, codes)
    # From the true tables the prior lowers the likelihood, and pyAgrum would undo its step.
    network = replace_cpts(
        network, {name: normalise_rows(network.rows(name) + 0.5) for name in network.variables}
    )
    fit(network, table, iterations=EM_STEPS)
    short, long = (
        measure_best_time(partial(fit, network, table, iterations=iteration_count))
        for iteration_count in (1, 1 + EM_STEPS)
    )

    def run_peer_em(iteration_count: int) -> tuple[float, int, Any]:
        learner = pyagrum.BNLearner(str(path), build_bayes_net(network), ["?"])
        learner.setNumberOfThreads(1)
        learner.useSmoothingPrior(1).useEMWithDiffCriterion(1e-12, 0.0).EMsetMaxIter(iteration_count)
        fitted: list[Any] = []
        seconds = measure_seconds(lambda: fitted.append(learner.learnParameters(build_bayes_net(network))))
        return seconds, learner.EMnbrIterations(), fitted[0]

    with TemporaryDirectory() as directory:
        table.write_csv(path := Path(directory, "cases.csv"), null_value="?")
        (few_seconds, few, fitted), (more_seconds, more, _) = run_peer_em(1), run_peer_em(3)
    refitted = fit(network, table, iterations=few)
    for name in network.variables:
        peer_table = fitted.cpt(name).reorganize([name, *reversed(network.parents(name))]).toarray()
        if (error := abs(refitted.table(name) - peer_table).max()) > 1e-6:
            raise MeasurementError(f"EM's tables differ by {error:.1g}")
    return (long - short) / EM_STEPS, (more_seconds - few_seconds) / (more - few)


def _write_large_table(path: Path) -> None:
    """Write a million rows of a random network of 100 three-state variables, each with up to two parents."""
    random = np.random.default_rng(0)
    parents = [random.choice(index, min(index, 2), replace=False) for index in range(100)]
    network = Network(
        Variable(
            f"v{index}",
            ["low", "mid", "high"],
            [f"v{parent}" for parent in parent_indices],
            random.dirichlet([1] * 3, 3 ** len(parent_indices)),
        )
        for index, parent_indices in enumerate(parents)
    )
    with path.open("wb") as file:
        for part in range(10):
            decode_rows(network, sample_rows(network, 100_000, random)).write_csv(
                file, include_header=not part
            )


def _time_large_table(path: Path) -> tuple[float, float]:
    return measure_seconds(lambda: learn(path)), read_memory_gigabytes("VmHWM")
