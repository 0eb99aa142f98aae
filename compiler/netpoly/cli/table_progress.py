"""Progress and notes of the commands that write a table."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from netpoly.utils.progress import Progress, ignore_progress, show_stage_progress


def show_table_progress(output: Path | None) -> AbstractContextManager[Progress]:
    # A progress bar would garble rows that go to the same terminal.
    return nullcontext(ignore_progress) if output is None and sys.stdout.isatty() else show_stage_progress()


def print_note(text: str) -> None:
    print(text, file=sys.stderr)
