"""Tracks the input files of a run: their hashes, their current paths, and whether they have changed."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from grace.core.errors import InputError, RunError
from grace.core.files import hash_file, translate_read_errors, write_json
from grace.core.records import Record


def _get_stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


class SourceFiles:
    """The input files of a run. `hashes` maps each absolute path to its SHA-256."""

    def __init__(self) -> None:
        self.hashes: dict[Path, str] = {}
        self._stamps: dict[Path, list[int]] = {}

    def add(self, paths: Iterable[Path]) -> list[str]:
        """Hash and register files. A file is hashed only the first time.

        Args:
            paths: The files.

        Returns:
            The hash of each.

        Raises:
            InputError: A file is unreadable.
        """
        return [self._add_file(path) for path in paths]

    def _add_file(self, path: Path) -> str:
        key = path.absolute()
        if key not in self.hashes:
            with translate_read_errors(path):
                self._stamps[key] = _get_stamp(path)  # Before hashing, to detect a concurrent change later.
            self.hashes[key] = hash_file(path)
        return self.hashes[key]

    def save(self, listing_path: Path) -> None:
        """Write each file's hash, size and timestamps to `listing_path`, in the run directory."""
        files = {
            str(path): {"sha256": checksum, "stamp": self._stamps[path]}
            for path, checksum in self.hashes.items()
        }
        write_json(listing_path, {"run": str(listing_path.absolute().parent), "files": files})


class SourceListing:
    """A listing saved by `SourceFiles`. If the run has moved, files that moved with it are preferred.

    Args:
        path: The listing file.

    Raises:
        RunError: The listing is missing or corrupt.
    """

    def __init__(self, path: Path) -> None:
        try:
            stored = json.loads(path.read_bytes())
            self._original_directory, self._current_directory = Path(stored["run"]), path.absolute().parent
            self._files = [
                (Path(name), entry["stamp"], entry["sha256"]) for name, entry in stored["files"].items()
            ]
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise RunError(f"{path} is damaged or missing. Run `grace build-graphs` again.") from error

    def _relocate_path(self, path: Path) -> Path:
        if (
            self._current_directory == self._original_directory
            or path.drive != self._original_directory.drive
        ):
            return path
        moved_path = Path(
            os.path.normpath(self._current_directory / os.path.relpath(path, self._original_directory))
        )
        return moved_path if os.path.isfile(moved_path) else path  # noqa: PTH113 (never raises)

    def relocate(self, records: list[Record]) -> list[Record]:
        """Return `records` with the current paths of their photos and feature files."""
        if self._current_directory == self._original_directory:
            return records
        relocate_path = cache(self._relocate_path)
        return [
            replace(
                r, image=r.image and relocate_path(r.image), features=r.features and relocate_path(r.features)
            )
            for r in records
        ]

    @cached_property
    def hashes(self) -> dict[Path, str]:
        """The recorded hash of each file, by its current path."""
        return {self._relocate_path(path): checksum for path, _, checksum in self._files}

    def find_changed(self) -> Path | None:
        """Return the first file whose content has changed, or `None`. Unreadable files are ignored."""
        for original_path, stamp, checksum in self._files:
            path = self._relocate_path(original_path)
            with suppress(OSError, InputError):  # Another user's run may name unreadable files.
                if path.is_file() and _get_stamp(path) != stamp and hash_file(path) != checksum:
                    return path
        return None
