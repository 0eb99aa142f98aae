"""Run the benchmark suites, and write the page of results."""

import argparse
import os
import sys
import traceback
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Options, store
from benchmarks.harness.timing import log_durations
from benchmarks.report.page import render_page
from netpoly_runtime.utils.files import write_bytes

SUITES = (
    *("marginals", "unseen", "possibilistic", "startup", "compiling", "threads", "underflow", "cpus"),
    *("standalone", "interfaces", "conditioned", "uai", "estimates"),
    *("reading", "scoring", "queries", "tables", "sequences", "decisions", "learning", "structure", "course"),
)
ROOT = Path(__file__).resolve().parents[1]
RESULTS_PATH = ROOT / "benchmarks" / "performance.json"


def main() -> int:
    arguments = _parse_arguments()
    options = Options(
        arguments.data,
        arguments.networks,
        arguments.setup_cap,
        arguments.time_cap,
        arguments.memory_cap,
        arguments.baseline,
    )
    output_directory = arguments.out or ROOT / "docs"
    results_path = arguments.out / RESULTS_PATH.name if arguments.out else RESULTS_PATH
    output_directory.mkdir(parents=True, exist_ok=True)
    names = [] if arguments.page_only else arguments.suites or list(SUITES)
    # A forced BLAS kernel slows the peers, and without bytecode every start is slower than an installed one.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE", "NETPOLY_THREADS"):
        os.environ.pop(name, None)
    with TemporaryDirectory() as cache_directory:
        os.environ["NETPOLY_CACHE"] = cache_directory
        # `compiling` needs the cache empty, and leaves it full for the others.
        ordered = sorted(dict.fromkeys(names), key=lambda name: name != "compiling")
        failed = [name for name in log_durations(ordered) if not _run_and_store(name, options, results_path)]
    _write_page(results_path, output_directory)
    if failed:
        print(f"Failed, so their earlier results stay on the page: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


def _run_and_store(name: str, options: Options, results_path: Path) -> bool:
    from benchmarks.harness.machine import (
        describe_conditions,  # NumPy must load after the environment is set.
    )

    print(name, file=sys.stderr)
    try:
        report = import_module(f"benchmarks.suites.{name}").run_suite(options)
    except Exception:
        traceback.print_exc()
        return False
    if any(table.rows for table in report.tables):
        store.save_results(
            results_path,
            store.load_results(results_path)
            | {name: store.Measurement(report, describe_conditions(options))},
        )
    return True


def _write_page(results_path: Path, output_directory: Path) -> None:
    from benchmarks.report.plot import render_plot

    results = store.load_results(results_path)
    plot_name = "performance.png" if "marginals" in results else None
    if plot_name:
        write_bytes(output_directory / plot_name, render_plot(results["marginals"].report.tables[0]))
    measurements = {name: results[name] for name in SUITES if name in results}
    write_bytes(output_directory / "performance.md", render_page(measurements, plot_name).encode())
    print(f"Wrote {output_directory / 'performance.md'}", file=sys.stderr)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    add("--networks", type=lambda names: tuple(names.split(",")), default=(), help="only these, as in a,b")
    add(
        "--data", type=Path, default=ROOT.parent / "shared", help="contains networks/, uai/ and formats/open/"
    )
    add("--baseline", type=Path, help="another checkout of netpoly, which the suite `uai` times too")
    add("--out", type=Path, help="for the page, plot and results (default: docs/ and benchmarks/)")
    add("--page-only", action="store_true", help="measure nothing; write the page from the saved results")
    add(
        "--setup-cap", type=float, default=Options.setup_cap, help="seconds for a peer's set-up (%(default)s)"
    )
    add("--time-cap", type=float, default=Options.time_cap, help="seconds for any result (%(default)s)")
    add("--memory-cap", type=float, default=Options.memory_cap, help="gigabytes per process (%(default)s)")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.suites) - set(SUITES)):
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if not arguments.page_only and not (arguments.data / "networks").is_dir():
        parser.error(f"{arguments.data} has no directory networks/; give --data")
    if arguments.baseline and not (arguments.baseline / "compiler" / "netpoly").is_dir():
        parser.error(f"--baseline {arguments.baseline} has no directory compiler/netpoly/")
    return arguments


if __name__ == "__main__":
    sys.exit(main())
