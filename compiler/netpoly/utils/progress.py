"""The progress callback of long operations, and the bar that displays it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from netpoly_runtime.utils.progress_bar import get_console

Progress = Callable[[str, int, int | None], None]
"""Called with the stage's name, its completed step count, and its total step count if that is known."""


def ignore_progress(stage: str, completed_count: int, total_count: int | None) -> None:
    """The `Progress` that shows nothing."""


@contextmanager
def show_stage_progress() -> Iterator[Progress]:
    """Yield a `Progress` that shows one bar for the current stage, if standard error is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield ignore_progress
        return
    import rich.progress

    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(text_format_no_percentage="{task.completed:,}"),
        rich.progress.TimeElapsedColumn(),
        console=get_console(),
        transient=True,
        redirect_stdout=False,  # Results must not be moved to standard error.
    )
    current_stage = "Reading"
    task = bar.add_task(current_stage, total=None)

    def update_bar(stage: str, completed_count: int, total_count: int | None) -> None:
        nonlocal task, current_stage
        if stage != current_stage:
            bar.remove_task(task)
            task, current_stage = bar.add_task(stage, total=total_count), stage
        bar.update(task, completed=completed_count, total=total_count)

    with bar:
        yield update_bar
