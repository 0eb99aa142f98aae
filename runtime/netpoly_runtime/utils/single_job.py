"""Whether the process is a command that ends after its job, so that many calls predict no further ones."""

from collections.abc import Iterator
from contextlib import contextmanager

_active_jobs: list[None] = []
"""A context variable would not reach the job's threads."""


@contextmanager
def treat_as_single_job() -> Iterator[None]:
    _active_jobs.append(None)
    try:
        yield
    finally:
        _active_jobs.pop()


def is_single_job() -> bool:
    return bool(_active_jobs)
