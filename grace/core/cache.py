"""The content-addressed cache. Every entry has a checksum, and a corrupt entry is a cache miss."""

import hashlib
import json
import logging
import os
import shutil
import sqlite3
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock
from platformdirs import user_cache_path

from grace.core.errors import InputError, StorageError
from grace.core.files import hash_file, translate_write_errors, write_json

log = logging.getLogger(__name__)

CHECKSUMS = "checksums.json"
SCHEMA = "entries (key TEXT PRIMARY KEY, value, checksum)"
BUSY_TIMEOUT_SECONDS = 120
_REMEDY = "Free some space or set GRACE_CACHE to another directory, then run the same command again."


def _compute_checksum(key: str, value: bytes) -> bytes:
    return hashlib.blake2b(key.encode() + value, digest_size=8).digest()


class CacheTable:
    """A durable key-value store in one SQLite file, safe to share between threads and processes.

    Args:
        path: The database file, created on first use.
        irreplaceable: If true, a corrupt file raises `StorageError`. Otherwise it is deleted and recreated.
    """

    def __init__(self, path: Path, *, irreplaceable: bool = False) -> None:
        self.path = path
        self.irreplaceable = irreplaceable
        self._lock = threading.Lock()

    def get_many(self, keys: Iterable[str]) -> dict[str, bytes]:
        """Look up several keys in one query.

        Args:
            keys: The keys.

        Returns:
            The values by key. Keys that are absent or fail their checksum are omitted.

        Raises:
            StorageError: The database cannot be used.
        """
        keys_json = json.dumps(list(keys))
        query = "SELECT key, value, checksum FROM entries WHERE key IN (SELECT value FROM json_each(?))"

        def read_rows(database: sqlite3.Connection) -> dict[str, bytes]:
            rows = database.execute(query, (keys_json,))
            return {
                key: value
                for key, value, checksum in rows
                if isinstance(value, bytes) and _compute_checksum(key, value) == checksum
            }

        return self._run_with_recovery(read_rows)

    def put_many(self, values: Mapping[str, bytes]) -> None:
        """Insert or replace `values`, by key, in one transaction."""
        rows = [(key, value, _compute_checksum(key, value)) for key, value in values.items()]
        self._run_with_recovery(
            lambda database: database.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows)
        )

    def copy_to(self, path: Path) -> None:
        """Write a consistent backup to `path`. This needs only read access, and tolerates other writers."""

        def copy_database(database: sqlite3.Connection) -> None:
            with closing(sqlite3.connect(path)) as target:
                database.backup(target)

        self._run_with_recovery(copy_database)

    def merge_into(self, target: "CacheTable") -> None:
        """Add to `target` the entries whose keys it lacks, in one transaction."""
        rows = self._run_with_recovery(lambda database: database.execute("SELECT * FROM entries").fetchall())
        target._run_with_recovery(
            lambda database: database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", rows)
        )

    def _run_with_recovery[T](self, action: Callable[[sqlite3.Connection], T]) -> T:
        with self._lock:
            try:
                return self._run_transaction(action)
            except sqlite3.DatabaseError as error:
                if self.irreplaceable:
                    raise StorageError(
                        f"{self.path} is damaged ({error}). Restore it from a backup or with sqlite3's "
                        ".recover, or move it away to ask the reasoner again."
                    ) from error
                log.warning("%s is damaged, so its entries will be computed again.", self.path)
                self.path.unlink(missing_ok=True)
                return self._run_transaction(action)

    def _run_transaction[T](self, action: Callable[[sqlite3.Connection], T]) -> T:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=BUSY_TIMEOUT_SECONDS)) as database, database:
                database.execute(f"CREATE TABLE IF NOT EXISTS {SCHEMA}")
                return action(database)
        except (OSError, sqlite3.OperationalError) as error:
            raise StorageError(f"Cannot use the cache file {self.path}: {error}. {_REMEDY}") from error


class Cache:
    """Results of expensive computations, keyed by a hash of their inputs, in one directory per kind.

    Args:
        root: The cache directory. The default is `GRACE_CACHE`, or else the platform's user cache directory.
    """

    def __init__(self, root: Path | None = None) -> None:
        configured_root = root or os.environ.get("GRACE_CACHE") or user_cache_path("grace-vqa")
        self.root = Path(configured_root).expanduser()

    def get_table(self, kind: str, *, irreplaceable: bool = False) -> CacheTable:
        """Return the key-value table of `kind`. `CacheTable` describes `irreplaceable`."""
        return CacheTable(self.root / kind / "entries.sqlite", irreplaceable=irreplaceable)

    def get_or_build_directory(self, kind: str, key: str, build: Callable[[Path], None]) -> Path:
        """Return a cached directory of files, building it if it is missing or corrupt.

        The directory is protected from `clear_cache` for the lifetime of this `Cache`.

        Args:
            kind: The kind of entry.
            key: A `hash_values` digest of the inputs.
            build: Writes the files into the directory that it is given. After an interruption it finds the
                files that it had written, and may resume from them.

        Returns:
            The directory.

        Raises:
            StorageError: The cache is not writable.
        """
        path = self.root / kind / key
        with self._lock_entry(path):
            self._acquire_lease(path)
            if (path / CHECKSUMS).exists():
                if _verify_checksums(path):
                    return path
                log.warning("The cache entry %s is damaged, so it will be rebuilt.", path)
                shutil.rmtree(path)
            path.mkdir(exist_ok=True)
            build(path)
            write_json(path / CHECKSUMS, {file.name: hash_file(file) for file in path.iterdir()})
        return path

    def _acquire_lease(self, path: Path) -> None:
        """Mark an entry as in use. Each reader has its own lock file, which the OS releases on exit."""
        lease = FileLock(path.with_name(f"{path.name}.{uuid.uuid4().hex}.lock"), thread_local=False)
        with translate_write_errors(path):
            lease.acquire()
        weakref.finalize(self, _release_lease, lease)

    @contextmanager
    def _lock_entry(self, path: Path) -> Iterator[None]:
        lock = FileLock(path.with_name(f"{path.name}.lock"))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except OSError as error:
            raise StorageError(f"Cannot use the cache directory {path.parent}: {error}. {_REMEDY}") from error
        try:
            yield
        finally:
            lock.release()


def _release_lease(lease: BaseFileLock) -> None:
    lease.release()
    with suppress(OSError):
        Path(lease.lock_file).unlink()


def _verify_checksums(directory: Path) -> bool:
    try:
        checksums = json.loads((directory / CHECKSUMS).read_bytes())
        return bool(checksums) and all(
            hash_file(directory / name) == checksum for name, checksum in checksums.items()
        )
    except (ValueError, AttributeError, InputError):
        return False
