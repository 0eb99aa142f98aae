"""The content-addressed disk cache: private, bounded, safe under races, and never needed for correctness."""

import hashlib
import io
import os
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from netpoly_runtime.errors import FileError
from netpoly_runtime.utils.files import replace_atomically

MAX_BYTES = 2**30
"""Beyond this, the least recently used entries are removed."""

_SCANS_PER_CAPACITY, _BYTES_PER_BLOCK = 64, 4096
_SUFFIX = ".netpoly-cache"
_ABANDONED_AFTER_SECONDS = 24 * 3600


def get_cache_directory() -> Path | None:
    """Return None if the directory is unavailable, or writable by another user: entries contain code."""
    try:
        path = _get_root() / "entries"
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path if _is_private(path.lstat()) else None
    except (OSError, RuntimeError):  # RuntimeError: the user has no home directory.
        return None


def _get_root() -> Path:
    if configured := os.environ.get("NETPOLY_CACHE"):
        return Path(configured).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("netpoly")


def _is_private(status: os.stat_result) -> bool:
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o077)


def compute_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


@cache
def hash_sources(*roots: Path) -> str:
    """Hash the source under `roots`, so that no other version of it reads this one's entries."""
    digest = hashlib.sha256()
    # Every start-up pays for this, and pathlib would take several times as long.
    for root in roots:
        for directory, subdirectories, names in os.walk(root):
            subdirectories[:] = sorted(name for name in subdirectories if name != "__pycache__")
            for name in sorted(name for name in names if name.endswith((".py", ".jinja"))):
                with io.FileIO(f"{directory}/{name}") as file:
                    digest.update(file.readall())
    return digest.hexdigest()


def load_entry(key: str) -> memoryview | None:
    """Return the content stored under `key`, if it is present and intact."""
    if (directory := get_cache_directory()) is None:
        return None
    path = directory / (key + _SUFFIX)
    try:
        with path.open("rb") as file:
            # A user who can write to a parent directory could have replaced this one since it was checked.
            if not _is_private(os.fstat(file.fileno())):
                return None
            entry = memoryview(file.read())
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    return entry[:-4] if entry[-4:] == _compute_checksum(key, entry[:-4]) else None


def store_entry(key: str, content: bytes) -> None:
    if (directory := get_cache_directory()) is not None and len(content) < MAX_BYTES // 2:
        with suppress(FileError), replace_atomically(directory / (key + _SUFFIX)) as temporary_path:
            temporary_path.chmod(0o600)
            temporary_path.write_bytes(content + _compute_checksum(key, content))
        # A scan reads every entry's status. Drawing by the key spaces the scans out, across processes too.
        draw = zlib.crc32(key.encode()) / 2**32
        if draw * MAX_BYTES < _SCANS_PER_CAPACITY * max(len(content), _BYTES_PER_BLOCK):
            _evict_entries(directory)


def _compute_checksum(key: str, content: bytes | memoryview) -> bytes:
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(4, "little")


def _evict_entries(directory: Path) -> None:
    stale = time.time() - _ABANDONED_AFTER_SECONDS
    expired_paths = [
        path for used, _, path in _sort_by_last_use(directory.glob(".*.partial")) if used < stale
    ]
    total = 0
    for _, size, path in _sort_by_last_use(directory.glob("*" + _SUFFIX)):
        total += size
        if total > MAX_BYTES:
            expired_paths.append(path)
    for path in expired_paths:
        with suppress(OSError):
            path.unlink()


def _sort_by_last_use(paths: Iterable[Path]) -> list[tuple[float, int, Path]]:
    entries = []
    for path in paths:
        with suppress(OSError):  # Another process may be trimming too.
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    return sorted(entries, reverse=True)
