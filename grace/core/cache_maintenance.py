"""Measures and clears the cache, safely while jobs use it. Only files that `Cache` created are touched."""

import re
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from grace.core.cache import BUSY_TIMEOUT_SECONDS, CHECKSUMS, SCHEMA, Cache
from grace.core.errors import ConfigError, StorageError

KINDS = {
    "photo-checks": "which photos are readable",
    "objects": "detected objects and their features",
    "captions": "captions of photos",
    "image-embeddings": "vectors of photos and of tags",
    "fingerprints": "thumbnails that identify copies of a photo",
    "embeddings": "vectors of questions, captions and concepts",
    "knowledge": "vectors of knowledge files",
    "vlm-features": "a vision-language model's features of photos",
    "training": "trained weights and checkpoints",
    "failures": "when each failed prompt last failed",
    "servers": "the servers that you have allowed to receive an API key",
    "replies": "reasoners' replies, which may have been paid for",
}
_EXCLUDED_FROM_ALL = {"replies"}
_KEY_PATTERN = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True, slots=True)
class Usage:
    """The entry count and size of one kind. `entries` is `None` if its database file is corrupt."""

    entries: int | None
    bytes: int


def cache_contents() -> dict[str, Any]:
    """Measure the cache.

    Returns:
        The cache's `path` and `bytes`, and under `kinds` each kind's `entries`, `bytes`, `path` and `holds`.

    Raises:
        StorageError: The cache cannot be read.
    """
    cache = Cache()
    root = cache.root.absolute()
    kinds = {
        kind: asdict(measure_usage(cache, kind)) | {"path": str(root / kind), "holds": description}
        for kind, description in KINDS.items()
    }
    return {"path": str(root), "bytes": sum(kind["bytes"] for kind in kinds.values()), "kinds": kinds}


def clear_cache(kinds: str | Iterable[str] = (), *, everything: bool = False) -> dict[str, Any]:
    """Delete cache entries, without interrupting running jobs.

    Args:
        kinds: The kinds to clear, from `KINDS`.
        everything: Also clear every other kind except `replies`.

    Returns:
        The `bytes` freed, and under `kinds` each kind's `bytes` and the number of entries kept because they
        are `in_use` by a job.

    Raises:
        ConfigError: A kind is unknown, or none is selected.
        StorageError: The cache cannot be written.
    """
    named_kinds = {kinds} if isinstance(kinds, str) else set(kinds)
    if unknown_kinds := sorted(named_kinds - set(KINDS)):
        raise ConfigError(f"The cache has no kind {unknown_kinds[0]!r}. Choose from {', '.join(KINDS)}.")
    selected_kinds = [
        kind for kind in KINDS if kind in named_kinds or (everything and kind not in _EXCLUDED_FROM_ALL)
    ]
    if not selected_kinds:
        raise ConfigError(f"Name what to clear ({', '.join(KINDS)}), or give --all for all but replies.")
    cache, cleared = Cache(), {}
    for kind in selected_kinds:
        bytes_before = measure_usage(cache, kind).bytes
        in_use = clear_kind(cache, kind)
        cleared[kind] = {"bytes": max(0, bytes_before - measure_usage(cache, kind).bytes), "in_use": in_use}
    return {"bytes": sum(kind["bytes"] for kind in cleared.values()), "kinds": cleared}


def measure_usage(cache: Cache, kind: str) -> Usage:
    """Return the entry count and size of `kind`, without creating any file."""
    table, directories = cache.get_table(kind).path, _list_entry_directories(cache.root / kind)
    size = sum(_get_file_size(file) for directory in directories for file in directory.glob("*"))
    try:
        with _open_cache_table(table) as database:
            if database is None:
                return Usage(len(directories), size)
            (row_count,) = database.execute("SELECT count(*) FROM entries").fetchone()
            return Usage(len(directories) + row_count, size + _get_file_size(table))
    except sqlite3.DatabaseError:
        return Usage(None, size + _get_file_size(table))


def clear_kind(cache: Cache, kind: str) -> int:
    """Delete the entries of `kind`, and return the number of directories kept for running jobs."""
    with _translate_errors(cache.root / kind):
        _truncate_table(cache.get_table(kind).path)
        return sum(
            not _remove_unless_locked(directory) for directory in _list_entry_directories(cache.root / kind)
        )


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise StorageError(
            f"Cannot use {path}: {error}. Check its permissions, or try again once other jobs have ended."
        ) from error


def _get_file_size(file: Path) -> int:
    with suppress(FileNotFoundError):  # A job has just replaced it.
        return file.lstat().st_size
    return 0


@contextmanager
def _open_cache_table(path: Path) -> Iterator[sqlite3.Connection | None]:
    """Yield a connection, or `None` if `path` is missing or is another program's database."""
    with _translate_errors(path):
        if not path.is_file():
            yield None
            return
        with closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None)) as database:
            schema = database.execute("SELECT sql FROM sqlite_master WHERE name = 'entries'").fetchone()
            yield database if schema == (f"CREATE TABLE {SCHEMA}",) else None


def _truncate_table(path: Path) -> None:
    """Delete all rows under SQLite's own locks. Unlinking the file would break jobs that have it open."""
    try:
        with _open_cache_table(path) as database:
            if database is not None:  # These settings need no free disk space.
                database.executescript(
                    "PRAGMA journal_mode = MEMORY; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = OFF;"
                    "DELETE FROM entries; VACUUM;"
                )
    except sqlite3.DatabaseError:
        path.unlink(missing_ok=True)


def _list_entry_directories(parent: Path) -> list[Path]:
    """Return the complete and partial entries of `Cache.get_or_build_directory`."""
    with _translate_errors(parent):
        return [
            path
            for path in parent.glob("*")
            if _KEY_PATTERN.fullmatch(path.name)
            and path.is_dir()
            and not path.is_symlink()
            and ((path / CHECKSUMS).exists() or path.with_suffix(".lock").exists())
        ]


def _remove_unless_locked(directory: Path) -> bool:
    with ExitStack() as stack:
        try:
            locks = [directory.with_suffix(".lock")]
            stack.enter_context(FileLock(locks[0], timeout=0))  # First: this lock blocks new leases.
            for lease in directory.parent.glob(f"{directory.name}.{'[0-9a-f]' * 32}.lock"):
                stack.enter_context(FileLock(lease, timeout=0))
                locks.append(lease)
        except Timeout:
            return False
        with suppress(FileNotFoundError):  # A concurrent `clear_cache` removed it.
            shutil.rmtree(directory)
        for lock in locks:
            with suppress(OSError):  # Windows removes a lock's file on release, and not before.
                lock.unlink()
    return True
