"""Resolves file paths in a table that was written on another computer or file system."""

import logging
import os
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path, PureWindowsPath

log = logging.getLogger(__name__)


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


class FileFinder:
    """Matches paths regardless of separator, letter case and Unicode form. Directory listings are cached.

    Args:
        directory: The table's directory, to which its relative paths have already been joined.
        portable: Treat an absolute path whose parent does not exist as another computer's, like a path with a
            drive letter.
    """

    def __init__(self, directory: Path, *, portable: bool) -> None:
        self._directory = self._base = directory
        self._portable = portable
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._foreign_paths: dict[Path, dict[PureWindowsPath, None]] = {}  # The paths matched to each file.

    def detect_photo_directory(self, paths: Iterable[Path]) -> None:
        """Use a subdirectory as the base, if no path is beside the table and only it has any."""
        original = [self._get_original_path(path) for path in set(paths)]
        first_parts = {_fold_name(path.parts[0]) for path in original if path.parts and not path.anchor}
        if (
            not first_parts
            or ".." in first_parts
            or not first_parts.isdisjoint(self._list_directory(self._directory))
        ):
            return
        children = (
            self._directory / name
            for names in self._list_directory(self._directory).values()
            for name in names
        )
        candidates = [
            directory
            for directory in children
            if any(name in first_parts for name in self._list_directory(directory))
        ]
        if len(candidates) == 1:
            self._base = candidates[0]
            log.info("The photos are taken from %s.", self._base)

    def find_all(self, paths: Iterable[Path]) -> tuple[dict[Path, Path], dict[Path, str]]:
        """Resolve the paths that do not exist as written.

        Args:
            paths: The paths in the table.

        Returns:
            The resolved file of each such path, and an error message for each ambiguous one.
        """
        resolved, ambiguous = {}, {}
        for path in dict.fromkeys(paths):
            try:
                file = None if os.path.lexists(path) else self._resolve_path(self._get_original_path(path))
                if file and file != path:
                    resolved[path] = file
            except ValueError as error:
                ambiguous[path] = str(error)
        for path, file in resolved.items():
            if len(original := self._foreign_paths.get(file, ())) > 1:
                first, second = (p if p.drive else p.as_posix() for p in islice(original, 2))
                ambiguous[path] = f"{first} and {second} could both be {file}; give relative paths"
        return resolved, ambiguous

    def _get_original_path(self, path: Path) -> PureWindowsPath:
        return PureWindowsPath(
            path.relative_to(self._directory) if path.is_relative_to(self._directory) else path
        )

    def _resolve_path(self, original: PureWindowsPath) -> Path | None:
        if not original.anchor:
            return self._match_parts(self._base, original.parts) or self._base.joinpath(*original.parts)
        if not original.drive:
            root = Path(original.root.replace("\\", "/"))
            if not self._portable or self._match_parts(root, original.parts[1:-1]):
                return self._match_parts(root, original.parts[1:])
        for start in range(1, len(original.parts)):  # A foreign path: match its longest local suffix.
            if resolved := self._match_parts(self._directory, original.parts[start:]):
                self._foreign_paths.setdefault(resolved, {})[original] = None
                return resolved
        return None

    def _match_parts(self, current: Path, parts: Sequence[str]) -> Path | None:
        for part in parts:
            names = [part] if part == ".." else self._list_directory(current).get(_fold_name(part))
            if not names:
                return None
            if len(names) > 1 and part not in names:
                raise ValueError(
                    f"{part} could be {' or '.join(sorted(names))} in {current}; write it exactly"
                )
            current /= part if part in names else names[0]
        return current

    def _list_directory(self, directory: Path) -> dict[str, list[str]]:
        if directory not in self._listings:
            listing = self._listings[directory] = {}
            try:
                for name in os.listdir(directory):  # noqa: PTH208 (names, not paths)
                    listing.setdefault(_fold_name(name), []).append(name)
            except OSError:  # Not a directory, or not readable: treat it as empty.
                pass
        return self._listings[directory]
