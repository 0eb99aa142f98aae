"""PC and the bootstrap of arcs, against pyAgrum and pgmpy."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

import netpoly
from benchmarks.harness import Options, Report, Table, Target
from benchmarks.harness.isolation import MeasurementError, run_isolated
from benchmarks.harness.timing import measure_best_time, measure_seconds
from benchmarks.harness.workloads import sample_rows
from benchmarks.suites.learning import compute_ratio, decode_rows

PC_ROWS, SIGNIFICANCE_LEVEL, MAX_SEPARATOR_SIZE = 100_000, 0.01, 3
BOOTSTRAP_ROWS, REPLICATES, PEER_REPLICATES = 10_000, 200, 20

METHOD = f"""Synthetic rows of alarm, on one core. PC-stable has {PC_ROWS:,} rows, the significance level
{SIGNIFICANCE_LEVEL} and separators of up to {MAX_SEPARATOR_SIZE} variables. The distance is between CPDAGs,
from the true network. The bootstrap has {REPLICATES} replicates of {BOOTSTRAP_ROWS:,} rows, with BIC and at
most 3 parents. pyAgrum makes one greedy climb on each of {PEER_REPLICATES} resamples, and its time is scaled
to {REPLICATES}. "Errors" counts the pairs that are adjacent either in the true network or in most replicates,
but not in both. pyAgrum's times exclude reading the rows; netpoly's include encoding them and, for PC,
fitting the CPTs."""

Arcs = list[tuple[str, str]]


def run_suite(options: Options) -> Report:
    path = options.get_network_path("alarm")
    network = netpoly.read(path)
    pc_results, bootstrap_results = {}, {}
    for name, time_pc in {"netpoly": _time_pc, "pyAgrum": _time_pyagrum_pc, "pgmpy": _time_pgmpy_pc}.items():
        seconds, arcs = _measure_engine(name, time_pc, path, PC_ROWS, options)
        pc_results[name] = seconds, arcs and netpoly.compare_structures(arcs, network).hamming_distance
    for name, time_bootstrap in {"netpoly": _time_bootstrap, "pyAgrum": _time_pyagrum_bootstrap}.items():
        seconds, arcs = _measure_engine(name, time_bootstrap, path, BOOTSTRAP_ROWS, options)
        bootstrap_results[name] = (
            seconds,
            arcs and len({*map(frozenset, arcs)} ^ {*map(frozenset, network.arcs)}),
        )
    (seconds, distance), *peers = pc_results.values()
    peer_seconds, peer_distance = min((peer for peer in peers if peer[0]), default=(None, None))
    excess = None if distance is None or peer_distance is None else distance - peer_distance
    bootstrap_ratio = compute_ratio(bootstrap_results["pyAgrum"][0], bootstrap_results["netpoly"][0])
    return Report(
        "Structure learning",
        METHOD,
        [
            Table(["PC", "Seconds", "Hamming distance"], [[name, *row] for name, row in pc_results.items()]),
            Table(
                ["Bootstrap", "Seconds", "Errors"], [[name, *row] for name, row in bootstrap_results.items()]
            ),
        ],
        [
            Target("PC on alarm, against the faster peer", compute_ratio(peer_seconds, seconds), at_least=10),
            Target("PC on alarm, Hamming distance above that peer's", excess, at_most=0, unit="arcs"),
            Target("Bootstrap on alarm, against a loop over pyAgrum", bootstrap_ratio, at_least=20),
        ],
    )


def _measure_engine(
    name: str, function: Callable[[pl.DataFrame], Any], path: Path, row_count: int, options: Options
) -> tuple[Any, Any]:
    try:
        return run_isolated(partial(_call_with_rows, function, path, row_count), options)
    except MeasurementError as reason:
        print(f"structure: {name}: {reason}")
        return None, None


def _call_with_rows(function: Callable[[pl.DataFrame], Any], path: Path, row_count: int) -> Any:
    network = netpoly.read(path)
    table = decode_rows(network, sample_rows(network, row_count, np.random.default_rng(0)))
    with warnings.catch_warnings(action="ignore"):
        return function(table)


def _time_pc(table: pl.DataFrame) -> tuple[float, Arcs]:
    settings = {"significance_level": SIGNIFICANCE_LEVEL, "max_separator_size": MAX_SEPARATOR_SIZE}
    learn = partial(netpoly.learn, table, None, None, algorithm="pc", **settings)
    arcs = list(learn().arcs)
    return measure_best_time(learn), arcs


def _time_pyagrum_pc(table: pl.DataFrame) -> tuple[float, Arcs]:
    learner = _create_learner(table)
    learner.usePC()
    learner.setPCAlpha(SIGNIFICANCE_LEVEL)
    learner.setPCMaxCondSetSize(MAX_SEPARATOR_SIZE)
    return _time_learner(learner)


def _time_pgmpy_pc(table: pl.DataFrame) -> tuple[float, Arcs]:
    from pgmpy.causal_discovery import PC

    frame = table.to_pandas().astype("category")
    search = PC(
        "stable",
        "chi_square",
        "dag",
        SIGNIFICANCE_LEVEL,
        max_cond_vars=MAX_SEPARATOR_SIZE,
        n_jobs=1,
        show_progress=False,
    )
    return measure_seconds(lambda: search.fit(frame)), list(search.causal_graph_.edges())


def _time_bootstrap(table: pl.DataFrame) -> tuple[float, Arcs]:
    bootstrap = partial(netpoly.bootstrap_arcs, table, REPLICATES)
    arcs = [(parent, child) for parent, child, strength, _ in bootstrap().iter_rows() if strength > 0.5]
    return measure_best_time(bootstrap), arcs


def _time_pyagrum_bootstrap(table: pl.DataFrame) -> tuple[float, Arcs]:
    total_seconds, pairs = 0.0, []
    for seed in range(PEER_REPLICATES):
        learner = _create_learner(table.sample(fraction=1, with_replacement=True, seed=seed))
        learner.useScoreBIC().useGreedyHillClimbing()
        learner.useNoPrior()
        learner.setMaxIndegree(3)
        seconds, arcs = _time_learner(learner)
        total_seconds += seconds
        pairs += [(min(arc), max(arc)) for arc in arcs]
    majority = [pair for pair in dict.fromkeys(pairs) if pairs.count(pair) > PEER_REPLICATES / 2]
    return total_seconds * REPLICATES / PEER_REPLICATES, majority


def _create_learner(table: pl.DataFrame) -> Any:
    import pyagrum

    with TemporaryDirectory() as directory:
        table.write_csv(path := Path(directory, "cases.csv"))
        learner = pyagrum.BNLearner(str(path), ["?"], False)
    learner.setNumberOfThreads(1)
    return learner


def _time_learner(learner: Any) -> tuple[float, Arcs]:
    graphs: list[Any] = []
    seconds = measure_seconds(lambda: graphs.append(learner.learnDAG()))
    return seconds, [
        (learner.nameFromId(parent), learner.nameFromId(child)) for parent, child in graphs[0].arcs()
    ]
