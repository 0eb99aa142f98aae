"""From a new process to its first answer."""

import gzip
import json
import os
import subprocess
import sys
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import polars as pl

import netpoly
from benchmarks.harness import Cell, Options, Report, Table, Target
from benchmarks.harness.isolation import MeasurementError
from benchmarks.harness.timing import log_durations, measure_interleaved
from benchmarks.harness.workloads import DEFAULT_FRACTION, STANDARD, build_evidence_dict, build_workload
from benchmarks.suites import scoring

NETWORKS = ("asia", "alarm", "hepar2", "pathfinder", "pigs", "barley", "munin2")
SMALL = STANDARD[: STANDARD.index("hepar2") + 1]

SCORED_ROWS = 100_000

NETPOLY_SCRIPT = """
import json, sys, netpoly
result = netpoly.compile(sys.argv[1]).query(json.loads(sys.argv[2]))
print(json.dumps({name: list(result[name].values()) for name in result}))
"""
PYAGRUM_SCRIPT = """
import json, sys, pyagrum
net = pyagrum.loadBN(sys.argv[1])
inference = pyagrum.LazyPropagation(net)
inference.setEvidence(json.loads(sys.argv[2]))
print(json.dumps({name: inference.posterior(name).tolist() for name in net.names()}))
"""

METHOD = """\
A script reads a BIF file, answers one query with 25% observed, and prints every marginal. The clock runs from
the start of its process to the end. Python's bytecode is cached on both sides, as after an installation.
Each figure is the best of five, interleaved. A ratio here is netpoly's time over pyAgrum's, so lower is
better. The command is `netpoly query --json` with a warm cache. `netpoly score` reads and writes a CSV file
of alarm's rows with one target.
"""


def run_suite(options: Options) -> Report:
    rows: list[list[Cell]] = []
    ratios: dict[str, list[float]] = {"small": [], "large": [], "warm": [], "command": []}
    for name in log_durations(options.select_networks(NETWORKS)):
        with TemporaryDirectory() as directory:
            peer_seconds, *times = _time_first_query(name, Path(directory), options)
        empty, warm, command = (seconds / peer_seconds for seconds in times)
        rows.append([name, peer_seconds, *times, empty, warm, command])
        ratios["small" if name in SMALL else "large"].append(empty)
        ratios["warm"].append(warm)
        ratios["command"] += [command] * (name in SMALL)
    bounds = {
        "small": ("empty cache, up to hepar2's size", 5),
        "large": ("empty cache, larger networks", 12),
        "warm": ("warm cache", 1.5),
        "command": ("the command, up to hepar2's size", 1.5),
    }
    targets = [
        Target(
            f"First answer against pyAgrum's, {description}: worst of {len(group_ratios)}",
            max(group_ratios),
            at_most=bound,
        )
        for group, (description, bound) in bounds.items()
        if (group_ratios := ratios[group])
    ]
    help_seconds = min(_time_python(["-m", "netpoly", "--help"], options)[0] for _ in range(10))
    columns = ["Network", "pyAgrum, s", "Empty cache, s", "Warm cache, s", "Command, s"]
    columns += "Ratio, empty", "Ratio, warm", "Ratio, command"
    empty, warm = _time_scoring(options)
    description = f"`netpoly score`, {SCORED_ROWS:,} rows: an empty cache against a warm one ({warm:.2f} s)"
    targets.append(Target(description, empty / warm, at_most=2))
    targets.append(Target("`netpoly --help`", help_seconds, at_most=0.3, unit="s"))
    return Report("Start-up time", METHOD, [Table(columns, rows)], targets)


def _time_first_query(name: str, directory: Path, options: Options) -> list[float]:
    """Return seconds for pyAgrum, then for netpoly with an empty and a warm cache, and for its command."""
    model = directory / f"{name}.bif"
    model.write_bytes(gzip.decompress(options.get_network_path(name).read_bytes()))
    network = netpoly.read(model)
    rows = build_workload(network).rows[DEFAULT_FRACTION]
    evidence = build_evidence_dict(network, rows.codes[0])
    arguments = [str(model), json.dumps(evidence)]

    def time_command() -> float:
        findings = [f"--evidence={variable}={state}" for variable, state in evidence.items()]
        command = ["-m", "netpoly", "query", str(model), "--json", *findings]
        seconds, printed = _time_python(command, options, {"NETPOLY_CACHE": str(directory / "0")})
        posteriors = json.loads(printed)["posterior"]
        rows.verify_posteriors(np.array([[p for each in posteriors.values() for p in each.values()]]))
        return seconds

    def time_script(script: str, cache: str) -> float:
        caches = dict.fromkeys(("NETPOLY_CACHE", "NUMBA_CACHE_DIR"), str(directory / cache))
        seconds, printed = _time_python(["-c", script, *arguments], options, caches)
        posteriors = json.loads(printed)
        values = np.concatenate([posteriors[variable] for variable in network.variables])
        # pyAgrum reads BIF at about single precision.
        rows.verify_posteriors(values[None], 1e-9 if script is NETPOLY_SCRIPT else 1e-5)
        return seconds

    new_cache_names = map(str, count())
    return measure_interleaved(
        lambda: time_script(PYAGRUM_SCRIPT, "0"),
        lambda: time_script(NETPOLY_SCRIPT, next(new_cache_names)),
        lambda: time_script(NETPOLY_SCRIPT, "0"),
        time_command,
        rounds=5,
    )


def _time_scoring(options: Options) -> list[float]:
    """Return seconds for `netpoly score` with an empty and with a warm cache."""
    model = options.get_network_path("alarm")
    table, expected = scoring.build_input_table(netpoly.read(model))
    with TemporaryDirectory() as directory:
        cases, scored = Path(directory, "cases.csv"), Path(directory, "scored.csv")
        pl.concat([table] * (SCORED_ROWS // len(table) + 1)).head(SCORED_ROWS).write_csv(cases)
        command = ["-m", "netpoly", "score", str(model), str(cases), "-t", scoring.TARGET, "-o", str(scored)]

        def time_command(cache: str) -> float:
            scored.unlink(missing_ok=True)
            seconds, _ = _time_python(command, options, {"NETPOLY_CACHE": str(Path(directory, cache))})
            expected.verify_posteriors(
                pl.read_csv(scored, n_rows=16).select(f"^{scoring.TARGET}=.*$").to_numpy()
            )
            return seconds

        new_cache_names = map(str, count())
        return measure_interleaved(
            lambda: time_command(next(new_cache_names)), lambda: time_command("0"), rounds=3
        )


def _time_python(
    arguments: list[str], options: Options, settings: dict[str, str] | None = None
) -> tuple[float, str]:
    command, environment = [sys.executable, *arguments], os.environ | (settings or {})
    start = perf_counter()
    process = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=options.time_cap
    )
    if process.returncode:
        raise MeasurementError(f"a script failed: {process.stderr.strip()[-200:]}")
    return perf_counter() - start, process.stdout
