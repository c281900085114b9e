"""The output directory of an import, with a manifest that protects other files from being overwritten."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from grace.core.errors import StorageError
from grace.core.files import PathLike, hash_file, lock_directory, write_json

log = logging.getLogger(__name__)

MANIFEST = "grace-data.json"


class Destination:
    """An import's output directory.

    Args:
        path: The directory.
        source: The name of the benchmark or corpus being imported.
        overwrite: Allow replacing files that are not an unchanged import of `source`.
    """

    def __init__(self, path: PathLike, source: str, *, overwrite: bool) -> None:
        self.path = Path(path).resolve()
        self.official = self.path / "official"
        self.images = self.path / "images"
        self.features = self.path / "features"
        self._source, self._overwrite = source, overwrite

    def lock(self) -> AbstractContextManager[None]:
        """Return a context manager that locks the directory against other imports."""
        return lock_directory(self.path / ".grace-data.lock", "--out")

    def _read_manifest(self) -> dict[str, dict[str, Any]]:
        """Return the manifest. An unreadable one is empty, so that no file counts as replaceable."""
        try:
            return {
                name: dict(item) for name, item in json.loads((self.path / MANIFEST).read_bytes()).items()
            }
        except (OSError, ValueError, TypeError, AttributeError):
            return {}

    def check_replaceable(self, names: Iterable[str]) -> None:
        """Check that output files may be written.

        Args:
            names: The file names.

        Raises:
            StorageError: A file exists and is not an unchanged import of the same source.
        """
        for name in () if self._overwrite else names:
            path, manifest_entry = self.path / name, self._read_manifest().get(name, {})
            if not path.exists():
                continue
            if manifest_entry.get("sha256") != hash_file(path):
                reason = (
                    "was changed since its import"
                    if manifest_entry
                    else "exists and was not written by an import"
                )
            elif manifest_entry.get("source") != self._source:
                reason = f"holds {manifest_entry.get('source')}"
            else:
                continue
            raise StorageError(f"{path} {reason}. Use another --out, or add --overwrite to replace it.")

    @contextmanager
    def track_output(self, name: str, **details: Any) -> Iterator[Path]:
        """Record an output file in the manifest once the block has written it.

        Args:
            name: The file name.
            **details: Extra values for its manifest entry.

        Yields:
            The path to write.
        """
        path = self.path / name
        previous_hash = self._read_manifest().get(name, {}).get("sha256") if path.exists() else None
        yield path
        item = {"source": self._source, "sha256": hash_file(path), **details}
        if previous_hash not in (None, item["sha256"]):
            log.info("Replaced the earlier %s.", path)
        write_json(self.path / MANIFEST, self._read_manifest() | {name: item}, indent=2)
