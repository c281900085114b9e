"""Resumable download of one file, which is renamed to its target only after validation."""

import json
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import requests
import urllib3

from grace.core.errors import GraceError, InputError, StorageError
from grace.core.progress import track_progress

MAX_ATTEMPTS = 4  # Consecutive attempts without progress.
INITIAL_BACKOFF_S = 1.0
TIMEOUT_S = (15, 60)  # To connect, and between bytes.

_BLOCK_BYTES = 2**18
_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)


class DownloadError(GraceError):
    """A file could not be downloaded."""


class HostDownError(DownloadError):
    """The server is unreachable or keeps failing, so its other files would fail too."""


class _TransientError(Exception):
    """A retryable failure."""


class _PartialFile:
    """The bytes received so far, and a sidecar file with the remote file's validator and length."""

    def __init__(self, target: Path) -> None:
        self.path = target.with_name(f".part.{target.name}")  # Keeps the suffix, which validation uses.
        self._metadata_path = target.with_name(f".part.{target.name}.note")

    def get_size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def read_version(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._metadata_path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def restart(self, file_version: dict[str, Any]) -> None:
        self.path.write_bytes(b"")
        self._metadata_path.write_text(json.dumps(file_version))

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
        self._metadata_path.unlink(missing_ok=True)


def _parse_version(response: requests.Response) -> tuple[int, dict[str, Any]]:
    """Return the response's start offset, and the validator and length of the complete file."""
    headers = response.headers
    etag = headers.get("ETag", "")
    validator = etag if etag.startswith('"') else headers.get("Last-Modified")  # If-Range takes no weak tag.
    start, length = "0", headers.get("Content-Length", "")
    if response.status_code == 206:
        content_range = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", headers.get("Content-Range", ""))
        start, length = content_range.groups() if content_range else ("-1", "")
    return int(start), {"mark": validator, "length": int(length) if length.isdecimal() else None}


def _transfer_bytes(session: requests.Session, url: str, partial: _PartialFile, label: str | None) -> None:
    stored_version = partial.read_version()
    received_bytes = partial.get_size() if stored_version else 0
    if received_bytes and received_bytes == stored_version.get("length"):
        return
    headers = {"Accept-Encoding": "identity"}
    if received_bytes:
        headers |= {"Range": f"bytes={received_bytes}-"} | (
            {"If-Range": stored_version["mark"]} if stored_version.get("mark") else {}
        )
    with session.get(url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
        status, (start, version) = response.status_code, _parse_version(response)
        if status == 416 or (status == 206 and (start, version) != (received_bytes, stored_version)):
            partial.remove()
            raise _TransientError("the server sent another part than was asked for")
        if status not in (200, 206):
            error_type = _TransientError if status in _RETRYABLE_STATUSES else DownloadError
            raise error_type(f"the server answered HTTP {status}")
        length = version["length"]
        if status == 200:
            partial.restart(version)
        if length and length - start > (free_bytes := shutil.disk_usage(partial.path.parent).free):
            raise StorageError(
                f"{url} needs {(length - start) / 1e9:,.1f} GB, and {partial.path.parent} has "
                f"{free_bytes / 1e9:,.1f} GB free. Free some space, or use another --out."
            )
        with partial.path.open("ab") as file, _make_progress_bar(label, length, start) as bar:
            while block := response.raw.read1(_BLOCK_BYTES, decode_content=False):
                bar.update(file.write(block))
    if length not in (None, partial.get_size()):
        raise _TransientError("the connection was cut")


def _make_progress_bar(label: str | None, total: int | None, start: int) -> Any:
    bar = track_progress(label=label or "", unit="B", total=total, initial=start)
    bar.unit_scale = True
    if label is None:
        bar.close()
    return bar


def _describe_error(error: Exception) -> str:
    if isinstance(error, _TransientError):
        return str(error)
    if isinstance(error, requests.exceptions.SSLError):
        return "no trusted TLS connection could be made"
    if isinstance(error, requests.Timeout | urllib3.exceptions.TimeoutError):
        return "the server did not answer in time"
    if isinstance(error, urllib3.exceptions.HTTPError):
        return "the connection was cut"
    if isinstance(error, requests.ConnectionError):
        return "the server cannot be reached"
    return str(error)


def _download_with_retries(
    session: requests.Session, url: str, partial: _PartialFile, label: str | None
) -> None:
    max_received, failure_count = partial.get_size(), 0
    while True:
        try:
            return _transfer_bytes(session, url, partial, label)
        except (_TransientError, requests.RequestException, urllib3.exceptions.HTTPError) as error:
            if partial.get_size() > max_received:
                max_received, failure_count = partial.get_size(), 0
            failure_count += 1
            if failure_count == MAX_ATTEMPTS:
                raise HostDownError(_describe_error(error)) from error
            time.sleep(INITIAL_BACKOFF_S * 2 ** (failure_count - 1))


def download_file(
    session: requests.Session,
    url: str,
    target: Path,
    validate: Callable[[Path], object],
    label: str | None = None,
) -> None:
    """Download a file, with exponential backoff, resuming any earlier partial download.

    Args:
        session: The HTTP session.
        url: The source.
        target: The destination path.
        validate: Raises `InputError` if the downloaded file is invalid; the file is then deleted.
        label: The progress bar's label, or `None` for no bar.

    Raises:
        DownloadError: The server rejected the request, or the file is invalid.
        HostDownError: `MAX_ATTEMPTS` consecutive attempts made no progress.
        StorageError: The disk is full or not writable.
    """
    partial = _PartialFile(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _download_with_retries(session, url, partial, label)
        try:
            validate(partial.path)
            partial.path.replace(target)
        except InputError as error:
            partial.remove()
            cause = str(error).replace(str(partial.path), "the file").rpartition(". ")[0]  # No remedy.
            raise DownloadError(f"{cause}. It was not kept") from error
        partial.remove()
    except DownloadError as error:
        raise type(error)(f"Cannot download {url}: {error}.") from error
    except OSError as error:
        raise StorageError(
            f"Cannot write {target}: {error.strerror or error}. Free some space or use another --out, "
            "then run the same command again."
        ) from error
