"""The engine comparison on networks that netpoly was not tuned on."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import netpoly
from benchmarks.harness import Options, Report
from benchmarks.harness.comparison import PEERS, compare_engines
from benchmarks.harness.floors import measure_floors
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.synthetic import build_band, build_bipartite, build_grid, build_tree, fill_tables
from benchmarks.harness.timing import log_durations
from benchmarks.harness.workloads import STANDARD, build_workload, get_cardinalities
from benchmarks.report.tables import (
    build_batch_table,
    build_floor_table,
    build_notes_table,
    build_ratio_targets,
)
from netpoly.network.definition import Network
from netpoly_runtime.errors import NetpolyError

SYNTHETIC: dict[str, Callable[[], Network]] = {
    "tree": lambda: fill_tables(build_tree(150), (2, 3, 4)),
    "band": lambda: fill_tables(build_band(60, parent_count=3, window=6), (2, 3)),
    "band-with-zeros": lambda: fill_tables(
        build_band(60, parent_count=3, window=8), (3, 4), zero_fraction=0.6
    ),
    "grid": lambda: fill_tables(build_grid(9), (2,)),
    "two-layers": lambda: fill_tables(build_bipartite(16, 50, parent_count=3), (2,)),
    "many-states": lambda: fill_tables(build_band(20, parent_count=2, window=3), (12, 20)),
}
FILE_COUNT = 4

METHOD = f"""\
Seeded synthetic networks of {len(SYNTHETIC)} shapes, and the {FILE_COUNT} Bayesian networks with the most
table entries under `formats/open/`, excluding versions of the standard ones. The method is that of "All
marginals".
"""


def run_suite(options: Options) -> Report:
    factories = SYNTHETIC | _find_largest_files(options)
    comparisons, floors = {}, {}
    for name in log_durations(options.select_networks(list(factories))):
        workload = build_workload(factories[name]())
        comparisons[name] = compare_engines(workload, ["netpoly", *PEERS], options)
        floors[name] = run_isolated(partial(measure_floors, workload), options)
    return Report(
        "Other networks",
        METHOD,
        [
            build_batch_table(comparisons),
            build_floor_table(comparisons, floors),
            build_notes_table(comparisons),
        ],
        [
            *build_ratio_targets(
                "Other networks, `marginals`",
                [comparison.get_speedup() for comparison in comparisons.values()],
                10,
                3,
            ),
            *build_ratio_targets(
                "Other networks, `query`",
                [comparison.get_speedup(is_query=True) for comparison in comparisons.values()],
                15,
                3,
            ),
        ],
    )


def _find_largest_files(options: Options) -> dict[str, Callable[[], Network]]:
    seen = {
        tuple(sorted(get_cardinalities(netpoly.read(options.get_network_path(name))))) for name in STANDARD
    }
    entries = {}
    for path in sorted((options.data / "formats" / "open").glob("*/*")):
        with suppress(NetpolyError):  # Some files are invalid on purpose, and a Markov network has no tables.
            if not isinstance(network := netpoly.read(path), Network):
                continue
            if (signature := tuple(sorted(get_cardinalities(network)))) not in seen:
                seen.add(signature)
                entries[path] = sum(network.table(name).size for name in network.variables)
    largest = sorted(entries, key=entries.__getitem__, reverse=True)[:FILE_COUNT]
    return {path.name: partial(netpoly.read, path) for path in largest}
