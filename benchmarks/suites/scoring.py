"""Scoring tables, side by side with what Polars needs just to handle the same data."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import netpoly
from benchmarks.harness import Options, Report, Table, Target
from benchmarks.harness.isolation import CORES, read_memory_gigabytes, run_isolated
from benchmarks.harness.timing import measure_best_time, measure_seconds
from benchmarks.harness.workloads import DEFAULT_FRACTION, Rows, build_workload
from netpoly.cli.application import app
from netpoly.network.definition import Network

TARGET = "HYPOVOLEMIA"
TABLE_ROWS = 1_000_000
FILE_ROWS = 10_000_000


def run_suite(options: Options) -> Report:
    source = options.get_network_path("alarm")
    network = netpoly.read(source)
    inputs, expected = build_input_table(network)
    model = netpoly.compile(network, targets=[TARGET]).warm()
    table = pl.concat([inputs] * (TABLE_ROWS // len(inputs) + 1), rechunk=True).head(TABLE_ROWS)
    result_columns = [f"{TARGET}={state}" for state in network.states(TARGET)]
    expected.verify_posteriors(model.score(table)[result_columns].to_numpy())
    enums = {name: pl.Enum(network.states(name)) for name in table.columns}
    scoring, casting = (
        measure_best_time(lambda: model.score(table)),
        measure_best_time(lambda: table.cast(enums)),
    )
    command, copying, memory = _time_file_scoring(options, source, table, expected, result_columns)

    rate = TABLE_ROWS / scoring / 1e6
    rate_or_ratio = (
        Target("`score` on a Polars table of strings", rate, at_least=3, unit=" million rows a second")
        if rate >= 3
        else Target("`score`, against casting the columns to enums", scoring / casting, at_most=1.5)
    )
    rows = [
        [f"`score`, {TABLE_ROWS:,} rows", scoring, casting, scoring / casting],
        [f"`netpoly score`, {FILE_ROWS:,} rows", command, copying, command / copying],
    ]
    return Report(
        "Scoring tables",
        f"alarm, one target, {DEFAULT_FRACTION:.0%} of the cells observed, on {len(CORES)} cores. "
        "In memory, Polars casts the same columns of strings to enums. On files, it "
        "streams the same CSV in and the same "
        "columns out, with precomputed numbers for results. Imports are not timed, and the cache is warm.",
        [Table(["Operation", "netpoly, s", "Polars, s", "Ratio"], rows)],
        [
            rate_or_ratio,
            Target("`netpoly score`, against Polars reading and writing", command / copying, at_most=2),
            Target("`netpoly score`, peak memory", memory, at_most=1, unit=" GB"),
        ],
    )


def build_input_table(network: Network) -> tuple[pl.DataFrame, Rows]:
    """Return rows of strings without the target, and the interpreter's posteriors for the first ones."""
    codes = build_workload(network).rows[DEFAULT_FRACTION].codes
    codes[:, network.variables.index(TARGET)] = -1
    columns = {
        name: pl.Series([*network.states(name), None]).gather(codes[:, index].astype(np.int64))
        for index, name in enumerate(network.variables)
        if name != TARGET
    }
    return pl.DataFrame(columns), Rows(codes, netpoly.interpret(network, [TARGET]).marginals(codes[:16])[0])


def _time_file_scoring(
    options: Options, model: Path, table: pl.DataFrame, expected: Rows, result_columns: list[str]
) -> tuple[float, float, float]:
    """Return seconds for the command and for Polars, and the command's peak gigabytes."""
    with TemporaryDirectory() as directory:
        inputs, scored = Path(directory, "cases.csv"), Path(directory, "scored.csv")
        with inputs.open("wb") as file:
            for index in range(FILE_ROWS // TABLE_ROWS):
                table.write_csv(file, include_header=index == 0)
        seconds, memory = run_isolated(partial(_time_command, model, inputs, scored), options, cores=CORES)
        expected.verify_posteriors(pl.read_csv(scored, n_rows=16, columns=result_columns).to_numpy())
        scored.unlink()
        return (
            seconds,
            run_isolated(partial(_time_copy, inputs, scored, len(result_columns) + 1), options, cores=CORES),
            memory,
        )


def _time_command(model: Path, inputs: Path, scored: Path) -> tuple[float, float]:
    arguments = ["score", str(model), str(inputs), "-t", TARGET, "-o", str(scored)]
    return measure_seconds(lambda: app(arguments, standalone_mode=False)), read_memory_gigabytes("VmHWM")


def _time_copy(inputs: Path, copy: Path, result_columns: int) -> float:
    numbers = [
        (pl.col("row") / (np.pi * FILE_ROWS + index)).alias(f"result {index}")
        for index in range(result_columns)
    ]
    rows = pl.scan_csv(inputs, infer_schema=False, row_index_name="row")
    return measure_seconds(lambda: rows.with_columns(numbers).drop("row").sink_csv(copy))
