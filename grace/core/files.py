"""Hashes, atomic writes and JSON Lines."""

import gzip
import hashlib
import json
import os
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from grace.core.errors import InputError, StorageError

PathLike = str | os.PathLike[str]

_SORTED_JSON = json.JSONEncoder(sort_keys=True)  # `json.dumps` would build one for each call.


def hash_values(*parts: Any) -> str:
    """Return the SHA-256 hex digest of JSON-serialisable values, independent of dict key order."""
    return hashlib.sha256(_SORTED_JSON.encode(parts).encode()).hexdigest()


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert I/O and gzip errors in the block to an `InputError` that names `path`."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a valid gzip file ({error}). Download or save it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error


def hash_file(path: Path) -> str:
    """Return the SHA-256 hex digest of the file at `path`. Raise `InputError` if it is unreadable."""
    with translate_read_errors(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to a `StorageError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Free some space or choose a directory that you can write to, then run the same command again."
        ) from error


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Replace a file atomically, so that no reader sees a partial write.

    Args:
        path: The destination. Its parent directories are created.

    Yields:
        A temporary path, which is synced and renamed to `path` if the block succeeds.

    Raises:
        StorageError: The file cannot be written.
    """
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    with translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def lock_directory(lock_file: Path, option: str) -> Iterator[None]:
    """Hold an exclusive inter-process lock on a directory for the duration of the block.

    Args:
        lock_file: The lock file, inside the directory.
        option: The command-line option that selects the directory, for error messages.

    Raises:
        StorageError: Another process holds the lock, or the directory is not writable.
    """
    lock, directory = FileLock(lock_file, is_singleton=True), lock_file.parent
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout as error:
        raise StorageError(
            f"Another process is using {directory}. Wait for it, or use another {option}."
        ) from error
    except OSError as error:
        raise StorageError(f"Cannot write to {directory}: {error.strerror}. Use another {option}.") from error
    try:
        yield
    finally:
        lock.release()


def write_bytes(path: Path, data: bytes) -> None:
    """Write `data` to `path` atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    """Write `value` to `path` atomically, as UTF-8 JSON."""
    write_bytes(path, (json.dumps(value, ensure_ascii=False, indent=indent) + "\n").encode())


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    """Write `rows` to `path` atomically as JSON Lines, gzipped if its name ends in `.gz`."""
    opener = gzip.open if path.suffix == ".gz" else open
    with write_atomically(path) as temporary_path, opener(temporary_path, "wb") as file:
        for row in rows:
            file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Stream the non-blank lines of a text file.

    Args:
        path: A UTF-8 file, plain or `.gz`.

    Yields:
        The line number, counted from 1, and the line without its terminator.

    Raises:
        InputError: The file is unreadable or not UTF-8.
    """
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with translate_read_errors(path), opener(path, "rb") as file:
        for line_number, data in enumerate(file, 1):
            try:
                line = data.decode("utf-8-sig")
            except UnicodeDecodeError as error:
                raise InputError(
                    f"{path}, row {line_number}: this is not UTF-8 text. Save it as UTF-8."
                ) from error
            if line.strip():
                yield line_number, line.rstrip("\r\n")


def describe_json_error(error: Exception) -> str:
    """Return the cause of a JSON parse error, with its column if known."""
    return f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else str(error)


def read_jsonl(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Stream the objects of a JSON Lines file.

    Args:
        path: A UTF-8 file, plain or `.gz`.

    Yields:
        The line number, counted from 1, and the object.

    Raises:
        InputError: The file is unreadable, or a line is not a JSON object.
    """
    remedy = "Write one JSON object on each line, in UTF-8."
    for line_number, line in read_lines(path):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = describe_json_error(error)
            raise InputError(f"{path}, row {line_number}: this is not JSON ({cause}). {remedy}") from error
        if not isinstance(row, dict):
            raise InputError(
                f"{path}, row {line_number}: found a {type(row).__name__}, not an object. {remedy}"
            )
        yield line_number, row
