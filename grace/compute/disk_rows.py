"""A matrix that is too large to hold in memory."""

import mmap
import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from grace.core.files import translate_write_errors, write_atomically


class DiskRows:
    """An append-only matrix of raw little-endian floats in a file, with random access by row.

    The file is memory-mapped only during a read, so only the requested rows stay in memory.

    Args:
        path: An existing matrix file.
        width: The number of columns.
        dtype: The stored NumPy type, such as `float16`.
    """

    def __init__(self, path: Path, width: int, dtype: str) -> None:
        self.path = path
        self.width = width
        self._dtype = np.dtype(dtype).newbyteorder("<")

    @classmethod
    def create(cls, path: Path | None, width: int, dtype: str) -> Self:
        """Create an empty matrix.

        Args:
            path: The file to create. With `None`, a temporary file that is deleted with the object.
            width: The number of columns.
            dtype: The stored NumPy type.

        Returns:
            The matrix.

        Raises:
            StorageError: The file cannot be written.
        """
        if path is not None:
            with translate_write_errors(path):
                path.write_bytes(b"")
            return cls(path, width, dtype)
        handle, name = tempfile.mkstemp(prefix="grace-")
        os.close(handle)
        rows = cls(Path(name), width, dtype)
        weakref.finalize(rows, rows.path.unlink, missing_ok=True)
        return rows

    @classmethod
    def concatenate(cls, parts: Sequence["DiskRows"]) -> Self:
        """Return the rows of `parts`, which have one width and type, in a temporary file."""
        rows = cls.create(None, parts[0].width, parts[0]._dtype.name)
        with translate_write_errors(rows.path), rows.path.open("ab") as target:
            for part in parts:
                with part.path.open("rb") as source:
                    shutil.copyfileobj(source, target)
        return rows

    def save(self, path: Path) -> None:
        """Copy the matrix to `path`, unless it is already there."""
        if path.resolve() != self.path.resolve():
            with write_atomically(path) as scratch:
                shutil.copyfile(self.path, scratch)

    def append(self, rows: np.ndarray) -> None:
        """Append `rows`, of shape [n, width], to the file."""
        with translate_write_errors(self.path), self.path.open("ab") as file:
            file.write(np.ascontiguousarray(rows, self._dtype).data)

    def __len__(self) -> int:
        return self.path.stat().st_size // (self.width * self._dtype.itemsize)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """Return a float32 copy of the selected rows."""
        with self.path.open("rb", buffering=0) as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.array(np.frombuffer(data, self._dtype).reshape(-1, self.width)[rows], np.float32)
