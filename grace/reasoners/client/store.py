"""Stores replies in the cache and, so that a run outlives the cache, in a file of the run directory."""

import json
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from grace.core.cache import Cache, CacheTable
from grace.core.errors import StorageError
from grace.reasoners.base import Reply

type ReplyFilter = Callable[[Reply], bool]


class JobStoppedError(Exception):
    """A wait was cancelled because its job stopped."""


class ReplyStore:
    """Replies by key, with the locks and failure times that processes share.

    Args:
        cache: The user's cache.
        run_store_path: The SQLite file with the run's copy of its replies, if there is a run directory.
    """

    def __init__(self, cache: Cache, run_store_path: Path | None = None) -> None:
        self._cache_table = cache.get_table("replies", irreplaceable=True)
        self._run_table = CacheTable(run_store_path, irreplaceable=True) if run_store_path else None
        self._failure_table = cache.get_table("failures")
        self._lock_directory = self._cache_table.path.parent / "claims"

    def get(
        self, keys: Collection[str], accept: ReplyFilter = lambda _: True, *, copy_to_run: bool = False
    ) -> dict[str, Reply]:
        """Reads replies, from the run's file first.

        Args:
            keys: The reply keys.
            accept: Whether a stored reply can be used. Any other counts as missing.
            copy_to_run: Whether to copy the replies that were only in the cache to the run's file.

        Returns:
            The accepted replies by key.
        """
        has_run_table = self._run_table and self._run_table.path.exists()
        replies = _read_replies(self._run_table, keys, accept) if self._run_table and has_run_table else {}
        cached = _read_replies(self._cache_table, [key for key in keys if key not in replies], accept)
        if copy_to_run and cached and self._run_table:
            self._run_table.put_many(_serialize_replies(cached))
        return replies | cached

    def put(self, replies: Mapping[str, Reply]) -> None:
        """Writes `replies` durably, replacing any with the same keys."""
        values = _serialize_replies(replies)
        try:
            self._cache_table.put_many(values)
        finally:  # If one disk is full, the other may still save what has been paid for.
            if self._run_table:
                self._run_table.put_many(values)

    def record_failures(self, keys: Collection[str]) -> None:
        """Records that the calls for `keys` have just failed."""
        self._failure_table.put_many(dict.fromkeys(keys, str(time.time_ns()).encode()))

    def get_failure_times(self, keys: Collection[str]) -> dict[str, int]:
        """Returns the time in nanoseconds of the last failure, for each of `keys` that has failed."""
        return {key: int(value) for key, value in self._failure_table.get_many(keys).items()}

    @contextmanager
    def lock_keys(self, keys: Collection[str], stop: threading.Event) -> Iterator[None]:
        """Prevents other processes from paying for the same prompts. A killed process releases its locks.

        A block that exits without an error must have stored the replies, as its lock files are then deleted.

        Args:
            keys: The reply keys to lock.
            stop: Cancels the wait for a lock.

        Raises:
            JobStoppedError: `stop` was set.
            StorageError: A lock file cannot be created.
        """
        paths = [self._lock_directory / f"{key}.lock" for key in sorted(keys)]
        with ExitStack() as stack:
            for path in paths:
                lock = FileLock(path)
                self._acquire_lock(lock, stop)
                stack.callback(lock.release)
            yield
        for path in paths:
            with suppress(OSError):
                path.unlink()

    def _acquire_lock(self, lock: FileLock, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                lock.acquire(timeout=0.5, poll_interval=0.02)
                return
            except Timeout:
                continue
            except OSError as error:
                raise StorageError(
                    f"Cannot write to {self._lock_directory}: {error.strerror}. Free some space or set "
                    "GRACE_CACHE to another directory, then run the same command again."
                ) from error
        raise JobStoppedError


def _read_replies(table: CacheTable, keys: Collection[str], accept: ReplyFilter) -> dict[str, Reply]:
    values = table.get_many(keys) if keys else {}
    return {key: reply for key, value in values.items() if accept(reply := Reply(**json.loads(value)))}


def _serialize_replies(replies: Mapping[str, Reply]) -> dict[str, bytes]:
    return {key: json.dumps(asdict(reply)).encode() for key, reply in replies.items()}
