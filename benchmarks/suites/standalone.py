"""A standalone module's `marginals`, against the ordinary module's."""

import runpy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import netpoly
from benchmarks.engines import Variant
from benchmarks.engines.netpoly_engine import build_batch_variant
from benchmarks.harness import Cell, Options, Report, Table, Target
from benchmarks.harness.comparison import measure_row_microseconds
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.timing import log_durations, measure_seconds
from benchmarks.harness.workloads import DEFAULT_FRACTION, build_workload
from benchmarks.report.tables import NETWORK, RATIO

NETWORKS = ("alarm", "insurance", "hailfinder", "pathfinder")

METHOD = """\
All marginals on one core with Numba, 25% observed, answers checked first. The first call includes the JIT. A
ratio here is the standalone module's time over the ordinary module's, so lower is better.
"""


def run_suite(options: Options) -> Report:
    rows: list[list[Cell]] = []
    ratios = []
    for name in log_durations(options.select_networks(NETWORKS)):
        first_call, standalone, ordinary = run_isolated(
            partial(_time_modules, options.get_network_path(name)), options
        )
        ratios.append(standalone / ordinary)
        rows.append([name, first_call, standalone, ordinary, ratios[-1]])
    columns = [NETWORK, "First call, s", "Standalone, µs per row", "Ordinary, µs per row", RATIO]
    description = f"A standalone module against the ordinary one: worst of {len(ratios)}"
    target = Target(description, max(ratios, default=None), at_most=3)
    return Report("Standalone modules", METHOD, [Table(columns, rows)], [target])


def _time_modules(source: Path) -> tuple[float, float, float]:
    network = netpoly.read(source)
    rows = build_workload(network).rows[DEFAULT_FRACTION]
    with TemporaryDirectory() as directory:
        netpoly.compile(network, path := Path(directory, "standalone.py"), standalone=True)
        marginals = runpy.run_path(str(path))["marginals"]
        first_call = measure_seconds(lambda: marginals(rows.codes))
        variants = (
            Variant("standalone", lambda codes: marginals(codes)[0]),
            build_batch_variant(netpoly.compile(network).warm()),
        )
        standalone, ordinary = (measure_row_microseconds(variant, rows) for variant in variants)
    return first_call, standalone, ordinary
