"""Finds files by name anywhere under a directory, archives included."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from grace.core.errors import InputError
from grace.core.files import translate_read_errors
from grace.datasets.archives import Entry, is_tar, is_zip, list_archive


def _walk_files(directory: Path) -> Iterator[Path]:
    """Yield the non-hidden files under `directory`, following each symlinked directory once."""
    visited = set()
    for parent, directories, names in os.walk(directory, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited:
            directories.clear()
            continue
        visited.add(real_path)
        directories[:] = sorted(name for name in directories if not name.startswith("."))
        base = Path(parent)
        yield from (base / name for name in sorted(names) if not name.startswith("."))


def _hash_entry(entry: Entry) -> str:
    with entry.open() as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Inventory:
    """An index of the files under a directory, in an archive, or of a single file.

    An unusable archive is skipped, since it may be unrelated to the benchmark. Its error is kept in
    `problems`, and reported if a required file is missing.

    Args:
        root: The directory, archive or file.

    Raises:
        InputError: `root` is not accessible.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.problems: list[str] = []
        with translate_read_errors(root):
            root.stat()
        self._paths = list(_walk_files(root)) if root.is_dir() else [root]

    @cached_property
    def unarchived_entries(self) -> list[Entry]:
        """The files that are in no archive."""
        return [Entry(path) for path in self._paths if not is_zip(path) and not is_tar(path)]

    @cached_property
    def _non_tar_entries(self) -> list[Entry]:
        return self.unarchived_entries + self._list_members(is_zip)

    @cached_property
    def _tar_entries(self) -> list[Entry]:
        return self._list_members(is_tar)

    def _list_members(self, is_archive: Callable[[Path], bool]) -> list[Entry]:
        entries = []
        for path in filter(is_archive, self._paths):
            try:
                entries += list_archive(path)
            except InputError as error:
                if path == self.root:
                    raise
                self.problems.append(str(error))
        return [entry for entry in entries if not entry.stored_name.startswith(".")]

    def iter_entries(self) -> Iterator[Entry]:
        """Yield unarchived files, then zip members, then tar members, which take a full read to list."""
        yield from self._non_tar_entries
        yield from self._tar_entries

    def find_matching(self, accept: Callable[[str], object], description: str) -> list[Entry]:
        """Select files by name. If `root` is a single file, it is always selected.

        Args:
            accept: The predicate on a file name.
            description: The kind of file, for the error message.

        Returns:
            The matching entries.

        Raises:
            InputError: Nothing matches, or an archive is unusable.
        """
        matches = [entry for entry in self.iter_entries() if entry == Entry(self.root) or accept(entry.name)]
        if self.problems:
            raise InputError("\n".join(self.problems))
        if not matches:
            raise InputError(f"{self.root} holds no {description}. Check the path.")
        return matches

    def _find_copies(self, name: str) -> list[Entry]:
        return [entry for entry in self._non_tar_entries if entry.name == name] or [
            entry for entry in self._tar_entries if entry.name == name
        ]

    def find_missing(self, names: Iterable[str]) -> list[str]:
        """Return the `names` that no file has."""
        return [name for name in names if not self._find_copies(name)]

    def require_files(self, names: Iterable[str], remedy: str) -> None:
        """Raise an `InputError` that ends in `remedy` if any of `names` is missing."""
        if missing := self.find_missing(names):
            raise InputError("\n".join([*self.problems, f"{self.root} lacks {', '.join(missing)}. {remedy}"]))

    def find_entry(self, name: str) -> Entry:
        """Look up a file that is known to exist.

        Args:
            name: Its base name, without `.gz`.

        Returns:
            The first copy.

        Raises:
            InputError: Two copies have different contents.
        """
        first, *others = self._find_copies(name)
        checksum = _hash_entry(first) if others else None
        for other in others:
            if _hash_entry(other) != checksum:
                raise InputError(
                    f"{first} and {other} have one name and different contents. "
                    "Give a directory that holds only the one that you mean."
                )
        return first
