"""A large synthetic course, from its exports to a report."""

import runpy
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Options, Report, Table, Target
from benchmarks.harness.isolation import CORES, read_memory_gigabytes, run_isolated
from benchmarks.harness.timing import measure_seconds

STUDENTS = 2_000
LOG_ROWS = 2_000_000
GENERATOR = Path(__file__).resolve().parents[2] / "examples" / "moodle" / "make_exports.py"


def run_suite(options: Options) -> Report:
    with TemporaryDirectory() as name:
        directory = Path(name)
        course, report = str(directory / "course.toml"), directory / "report"
        exports = run_isolated(partial(_write_exports, directory), options, cores=CORES)
        commands = {"init": [*exports, "-o", course], "report": [course, "-o", str(report)]}
        measured = {
            command: run_isolated(partial(_measure_command, [command, *arguments]), options, cores=CORES)
            for command, arguments in commands.items()
        }
        assert len(list(report.glob("students/*.html"))) == STUDENTS
    return Report(
        "Course reports",
        f"The five exports of a synthetic course with {STUDENTS:,} students and {LOG_ROWS:,} log rows, "
        f"on {len(CORES)} cores. Each command runs once in a new process, imports included. The report has a "
        "page and an email draft for each student.",
        [
            Table(
                ["Command", "Seconds", "Peak memory, GB"], [[f"`{c}`", *both] for c, both in measured.items()]
            )
        ],
        [
            target
            for command, (seconds, memory) in measured.items()
            for target in (
                Target(f"`netpoly-course {command}`, time", seconds, at_most=15, unit=" s"),
                Target(f"`netpoly-course {command}`, peak memory", memory, at_most=2, unit=" GB"),
            )
        ],
    )


def _write_exports(directory: Path) -> list[str]:
    course = runpy.run_path(str(GENERATOR))["SyntheticCourse"](directory, STUDENTS)
    return [str(path) for path in course.write_exports(LOG_ROWS)]


def _measure_command(arguments: list[str]) -> tuple[float, float]:
    def command() -> None:
        from netpoly_education.application import app

        with redirect_stdout(StringIO()):
            app(arguments, standalone_mode=False)

    return measure_seconds(command), read_memory_gigabytes("VmHWM")
