"""All marginals on the standard networks, against every peer."""

from functools import partial

import netpoly
from benchmarks.harness import Options, Report, Table, Target
from benchmarks.harness.comparison import PEERS, Comparison, compare_engines
from benchmarks.harness.floors import measure_floors
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.timing import log_durations
from benchmarks.harness.workloads import DEFAULT_FRACTION, STANDARD, build_workload
from benchmarks.report.tables import (
    NETWORK,
    RATIO,
    build_batch_table,
    build_floor_table,
    build_notes_table,
    build_ratio_targets,
)

OTHER_FRACTIONS = (0.05, 0.5, 0.9)
TARGET_NETWORKS = ("alarm", "hailfinder", "pathfinder")
PGMPY_NETWORK = "alarm"

METHOD = """\
One core, float64, all marginals. Rows are drawn from the network and each value is hidden at random. Each
engine runs in its own process, and its answers to up to 16 first rows of every batch must match the
interpreter's to 1e-9 before its time counts. A ratio is the fastest peer's time over netpoly's.

- **netpoly**: `marginals` and `query`, after `warm()`. `query` computes every marginal. In every engine, a
  query is timed from building the evidence to reading one probability.
- **pyAgrum**: the faster of two algorithms, one object reused, asked only about unobserved variables.
- **ck** (compiled-knowledge): the fastest of its back ends through a raw buffer, with the indicators laid out
  and the results normalised outside the timing; for one query, `compute_conditioned`.
- **JAX** and **NumPy**: two-operand contractions up and down the tree that netpoly plans, with no guard
  against underflow; the fastest of up to three chunk sizes, and in NumPy of `einsum` with the rows
  innermost and `matmul`.

The raw buffer, JAX and NumPy do the same arithmetic whatever is observed, so they are timed at 25% only. Each
engine takes as many first rows of one table as fill its time: where a row takes a peer a large part of a
second, its figure rests on a few rows.

No engine with netpoly's terms can beat the larger of two **floors**: filling a new array with the results,
and doing those terms at the core's multiply-add peak. Under slicing, the terms are those that a row leaves.
"""


def run_suite(options: Options) -> Report:
    comparisons, floors = {}, {}
    for name in log_durations(options.select_networks(STANDARD)):
        workload = build_workload(
            netpoly.read(options.get_network_path(name)), (DEFAULT_FRACTION, *OTHER_FRACTIONS)
        )
        comparisons[name] = compare_engines(
            workload, ["netpoly", *PEERS, *["pgmpy"] * (name == PGMPY_NETWORK)], options
        )
        floors[name] = run_isolated(partial(measure_floors, workload), options)
    tables = [
        build_batch_table(comparisons),
        _build_fraction_table(comparisons),
        _build_query_table(comparisons),
        _build_pgmpy_table(comparisons),
        build_floor_table(comparisons, floors),
        build_notes_table(comparisons),
    ]
    return Report("All marginals", METHOD, tables, _build_targets(comparisons))


def _build_fraction_table(comparisons: dict[str, Comparison]) -> Table:
    fractions = sorted((DEFAULT_FRACTION, *OTHER_FRACTIONS))
    return Table(
        [NETWORK, *(f"{quantity} at {fraction:.0%}" for quantity in ("µs", RATIO) for fraction in fractions)],
        [
            [
                name,
                *(comparison.get_time("netpoly", fraction, is_query=False) for fraction in fractions),
                *map(comparison.get_speedup, fractions),
            ]
            for name, comparison in comparisons.items()
        ],
        "netpoly's time per row, and its ratio, by the fraction of values observed",
    )


def _build_query_table(comparisons: dict[str, Comparison]) -> Table:
    engines = ("netpoly", "pyAgrum", "ck")
    return Table(
        [NETWORK, *engines, RATIO],
        [
            [
                name,
                *(comparison.get_time(engine, is_query=True) for engine in engines),
                comparison.get_speedup(is_query=True),
            ]
            for name, comparison in comparisons.items()
        ],
        "Microseconds for one query through the public call, 25% observed",
    )


def _build_pgmpy_table(comparisons: dict[str, Comparison]) -> Table:
    return Table(
        [NETWORK, "netpoly", "pgmpy"],
        [
            [name, comparison.get_time("netpoly", is_query=True), comparison.get_time("pgmpy")]
            for name, comparison in comparisons.items()
            if name == PGMPY_NETWORK
        ],
        "The same query in pgmpy, for reference",
    )


def _build_targets(comparisons: dict[str, Comparison]) -> list[Target]:
    default_ratios = [comparison.get_speedup() for comparison in comparisons.values()]
    targets = build_ratio_targets("`marginals`, 25% observed", default_ratios, 20, 4)
    for fraction in OTHER_FRACTIONS:
        ratios = [comparison.get_speedup(fraction) for comparison in comparisons.values()]
        bounds = (12, 3) if fraction < DEFAULT_FRACTION else (10, 2)
        targets += build_ratio_targets(f"`marginals`, {fraction:.0%} observed", ratios, *bounds)
    targets += build_ratio_targets(
        "One `query`", [comparison.get_speedup(is_query=True) for comparison in comparisons.values()], 50, 10
    )
    for name in (name for name in TARGET_NETWORKS if name in comparisons):
        suffix = " (a peer variant was not timed)" * comparisons[name].has_untimed_peer
        targets.append(Target(f"`marginals` on {name}{suffix}", comparisons[name].get_speedup(), 8))
    return targets
