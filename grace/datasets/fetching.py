"""Downloads missing files and photos. An error says where to place them manually."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import requests

from grace.core.errors import InputError
from grace.core.files import hash_file
from grace.core.photos import open_photo
from grace.core.progress import track_progress
from grace.datasets.addresses import Address
from grace.datasets.archives import Entry, drain_stream, is_tar, is_zip, list_archive, open_entries
from grace.datasets.download import DownloadError, HostDownError, download_file
from grace.datasets.rows import check_json

log = logging.getLogger(__name__)

MAX_CONSECUTIVE_FAILURES = 8  # Unanswered photo requests after which the rest are skipped.

_RETRY_REMEDY = "Run the same command again, perhaps with --mirror URL."


def _check_file(address: Address, path: Path) -> None:
    if address.sha256 and address.sha256 != hash_file(path):
        raise InputError(f"{path} does not have the SHA-256 {address.sha256}. Download it again.")
    if is_zip(path) or is_tar(path):
        entries = list_archive(path)
        if missing_names := set(address.holds) - {entry.name for entry in entries}:
            raise InputError(f"{path} does not hold {', '.join(sorted(missing_names))}. Check its address.")
        for _, stream in track_progress(
            open_entries(entries), label="Checking", unit=" files", total=len(entries)
        ):
            drain_stream(stream)
    elif Entry(path).name.endswith(".json"):
        check_json(Entry(path))


def fetch_files(addresses: Sequence[Address], directory: Path) -> None:
    """Download and validate the files that a directory lacks. Existing files are never replaced.

    Args:
        addresses: The files.
        directory: The destination.

    Raises:
        DownloadError: A download failed. The message lists the remaining files.
    """
    pending = [address for address in addresses if not (directory / address.name).exists()]
    with requests.Session() as session:
        for index, address in enumerate(pending):
            log.info("Downloading %s", address.url)
            try:
                validate = partial(_check_file, address)
                download_file(session, address.url, directory / address.name, validate, address.name)
            except DownloadError as error:
                placement_lines = [
                    f"  {directory / remaining.name}  (from {remaining.url})" for remaining in pending[index:]
                ]
                remedy = f"{_RETRY_REMEDY} Or get these files another way first, and place them here:"
                raise DownloadError("\n".join([str(error), remedy, *placement_lines])) from error


def fetch_photos(base_url: str, paths: Sequence[str], directory: Path, workers: int) -> None:
    """Download photos concurrently. One failed photo does not stop the others.

    Args:
        base_url: The URL that `paths` are relative to.
        paths: The relative path of each photo, on the server and on disk.
        directory: The destination.
        workers: The number of threads.

    Raises:
        DownloadError: Some photos are still missing at the end.
    """
    thread_state = threading.local()
    sessions: list[requests.Session] = []
    consecutive_failures: list[str] = []

    def create_session() -> None:
        thread_state.session = requests.Session()
        sessions.append(thread_state.session)

    def fetch_photo(path: str) -> DownloadError | None:
        if len(consecutive_failures) >= MAX_CONSECUTIVE_FAILURES:
            return None
        try:
            download_file(thread_state.session, f"{base_url}/{path}", directory / path, open_photo)
        except DownloadError as error:
            if isinstance(error, HostDownError):
                consecutive_failures.append(path)
            return error
        consecutive_failures.clear()
        return None

    log.info("Downloading %s photos from %s", f"{len(paths):,}", base_url)
    executor = ThreadPoolExecutor(workers, initializer=create_session)
    try:
        errors = list(
            filter(
                None,
                track_progress(
                    executor.map(fetch_photo, paths), label="Photos", unit=" photos", total=len(paths)
                ),
            )
        )
    finally:
        executor.shutdown(cancel_futures=True)
        for session in sessions:
            session.close()
    if errors:
        missing_paths = [path for path in paths if not (directory / path).exists()]
        archives = ", ".join(sorted({f"{Path(path).parent}.zip" for path in missing_paths}))
        raise DownloadError(
            f"{errors[0]}\n{len(missing_paths):,} of {len(paths):,} photos are still missing. "
            f"{_RETRY_REMEDY} Or place them as {directory / missing_paths[0]} and so on, "
            f"or give --images a directory that holds COCO's {archives}."
        )
