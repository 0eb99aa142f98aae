"""The commands of `netpoly-course`. Imports are deferred to keep `--help` fast."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from netpoly.toolkit import show_stage_progress

_as_of_option = click.option(
    "--as-of", metavar="DATE", help="Use only what was known by then: 2025-11-03, or a day such as 60."
)


@click.group(context_settings={"max_content_width": 120})
def app() -> None:
    """From Moodle downloads, or any table of students, to a report on who needs attention."""


@app.command()
@click.argument(
    "exports",
    nargs=-1,
    required=True,
    type=Path,
    help="Gradebook, logs, quizzes, completion, attendance, tables.",
)
@click.option("-o", "--output", type=Path, default="course.toml", show_default=True, help="The course file.")
@_as_of_option
@click.option("--dates", metavar="ORDER", help='"day first" or "month first", for 03/04/2025.')
def init(exports: tuple[Path, ...], output: Path, as_of: str | None, dates: str | None) -> None:
    """Write a first course file from your downloads."""
    from netpoly_education import commands
    from netpoly_education.console_summary import format_summary
    from netpoly_education.errors import format_names

    with _show_progress() as on_progress:
        result = commands.init(exports, output, as_of=as_of, dates=dates, on_progress=on_progress)
    suggestion = result.suggestion
    _print_lines(f"Wrote {output}, for {len(suggestion.cohort):,} students.", "")
    _print_lines(*format_summary(result.assessment, result.notes))
    if suggestion.inferred_maxima:
        _print_lines(
            f"Check the maximum mark, which no file states, of: {format_names(suggestion.inferred_maxima)}."
        )
    if suggestion.course.letter_percentages:
        _print_lines("Check the percentage that each letter counts as, under [letters].")
    if suggestion.unused_columns:
        _print_lines(f"Columns not used: {format_names(suggestion.unused_columns, 40)}.")
    _print_lines("Next, run `netpoly-course report` on that file.")


@app.command(short_help="Write pages on the class and on each student. Nothing is sent.")
@click.argument("course", type=Path, help="The course file.")
@click.option("-o", "--output", type=Path, default="report", show_default=True, help="The output directory.")
@_as_of_option
@click.option("--previous", metavar="REPORT", help="Show who moved since an earlier report, or a date.")
@click.option("--pseudonyms", is_flag=True, help="Hide names, and write no drafts.")
def report(course: Path, output: Path, as_of: str | None, previous: str | None, pseudonyms: bool) -> None:
    """Write pages on the class and on each student, email drafts and indicators.csv. Nothing is sent."""
    from netpoly_education import commands
    from netpoly_education.console_summary import format_summary
    from netpoly_education.errors import format_names
    from netpoly_education.report.labels import get_pseudonym_path

    with _show_progress() as on_progress:
        contents = commands.report(
            course, output, as_of=as_of, previous=previous, pseudonyms=pseudonyms, on_progress=on_progress
        )
    _print_lines(*format_summary(contents.assessment, contents.notes))
    for reason, labels in contents.group_undrafted_students().items():
        _print_lines(f"No email draft ({reason}): {format_names(label.name for label in labels)}.")
    if pseudonyms:
        _print_lines(f"{get_pseudonym_path(course)} says who is who. Keep it to yourself.")
    _print_lines(
        f"Wrote a report on {len(contents.labels):,} students. Open {output / 'index.html'} in a browser."
    )


def _print_lines(*lines: str) -> None:
    """Replace control characters, which a name could use to send terminal commands."""
    for line in lines:
        print("".join(char if char.isprintable() else " " for char in line))


@contextmanager
def _show_progress() -> Iterator[Callable[[str, float], None]]:
    with show_stage_progress() as progress:
        yield lambda description, fraction: progress(description, int(100 * fraction), 100)
