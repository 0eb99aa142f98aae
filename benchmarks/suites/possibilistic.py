"""The MIN-MAX circuit, against message passing and against sums and products."""

from functools import partial
from pathlib import Path

import netpoly
from benchmarks.engines.netpoly_engine import build_batch_variant, build_model_query_variant
from benchmarks.harness import Cell, Options, Report, Table, Target
from benchmarks.harness.comparison import measure_row_microseconds
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.synthetic import refill_tables
from benchmarks.harness.timing import log_durations
from benchmarks.harness.workloads import DEFAULT_FRACTION, build_workload
from netpoly.network.definition import Network

COURSE = Path(__file__).resolve().parents[2] / "examples" / "course.toml"
STRUCTURES = ("course", "alarm", "insurance")

METHOD = """\
One core, all variables, 25% observed, answers checked first. The first table is `examples/course.toml`. In
the second, each structure is filled with dense random tables, once as a min-based possibilistic network and
once as a Bayesian one.
"""


def run_suite(options: Options) -> Report:
    interpreter_time, query_time, row_time = run_isolated(
        partial(_time_against_interpreter, netpoly.read(COURSE)), options
    )
    targets = [
        Target(
            "Course network: a compiled `query` against the interpreter's", interpreter_time / query_time, 50
        ),
        Target(
            "Course network: a row in a batch against the interpreter's `query`",
            interpreter_time / row_time,
            1000,
        ),
    ]
    rows: list[list[Cell]] = []
    for name in log_durations(options.select_networks(STRUCTURES)):
        structure = netpoly.read(COURSE if name == "course" else options.get_network_path(name))
        sum_product_time, max_min_time = run_isolated(partial(_time_semirings, structure), options)
        rows.append([name, sum_product_time, max_min_time, max_min_time / sum_product_time])
        targets.append(
            Target(f"Max-min against sum-product, dense {name}", max_min_time / sum_product_time, at_most=1.5)
        )
    tables = [
        Table(
            ["Interpreted `query`, µs", "Compiled `query`, µs", "Row in a batch, µs"],
            [[interpreter_time, query_time, row_time]],
        ),
        Table(["Structure", "Sum-product, µs per row", "Max-min, µs per row", "Ratio"], rows),
    ]
    return Report("Possibilistic networks", METHOD, tables, targets)


def _time_against_interpreter(network: Network) -> list[float]:
    model, rows = netpoly.compile(network).warm(), build_workload(network).rows[DEFAULT_FRACTION]
    variants = (
        build_model_query_variant(netpoly.interpret(network), network),
        build_model_query_variant(model, network),
        build_batch_variant(model),
    )
    return [measure_row_microseconds(variant, rows) for variant in variants]


def _time_semirings(structure: Network) -> list[float]:
    networks = [refill_tables(structure, kind) for kind in ("bayesian", "possibilistic-min")]
    return [
        measure_row_microseconds(
            build_batch_variant(netpoly.compile(network).warm()),
            build_workload(network).rows[DEFAULT_FRACTION],
        )
        for network in networks
    ]
