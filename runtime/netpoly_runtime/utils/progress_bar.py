"""Progress on the terminal, for a long computation in an interactive session."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

_MIN_SECONDS = 2.0

_wait_lock = threading.Lock()
"""Held by the outermost `show_wait`."""


@cache
def get_console() -> "Console":
    """Displays that share a console are stacked, instead of overwriting each other."""
    from rich.console import Console

    return Console(stderr=True)


@contextmanager
def show_progress(
    description: str, total: int, estimated_seconds: float
) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances the bar. Nothing is shown for a short job, or without a terminal."""
    if estimated_seconds < _MIN_SECONDS or not _is_interactive():
        yield lambda _: None
        return
    from rich.progress import Progress

    with Progress(console=get_console(), transient=True) as progress:
        yield partial(progress.advance, progress.add_task(description, total=total))


@contextmanager
def show_wait(description: str) -> Iterator[None]:
    """For a job of unknown length: once it has taken `_MIN_SECONDS`, show a spinner until it ends."""
    with ExitStack() as stack:
        if _is_interactive() and _wait_lock.acquire(blocking=False):
            stack.callback(_wait_lock.release)
            display = stack.enter_context(ExitStack())
            timer = threading.Timer(
                _MIN_SECONDS, lambda: display.enter_context(get_console().status(description))
            )
            timer.start()
            stack.callback(timer.join)
            stack.callback(timer.cancel)
        yield


def _is_interactive() -> bool:
    return bool(sys.stderr and sys.stderr.isatty() and find_spec("rich"))
