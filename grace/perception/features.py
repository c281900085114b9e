"""Region feature files: an [n, d] array, a row for each region."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from grace.core.errors import InputError
from grace.core.progress import track_progress
from grace.core.records import MAX_OBJECTS

MAX_WIDTH = 16_384
_MAX_BYTES = 8 * MAX_OBJECTS * MAX_WIDTH + 2**20
_REMEDY = (
    "Save each photo's features as one finite [n, d] array in a .npy or .safetensors file, all with one d."
)


def load_features(path: Path) -> np.ndarray:
    """Reads a region feature file.

    Args:
        path: A `.npy` file, or a `.safetensors` file with one array.

    Returns:
        [n, d] float32.

    Raises:
        InputError: The file is unreadable, or does not hold one finite matrix within the limits.
    """
    try:
        return _read_checked(path)
    except ValueError as error:
        raise InputError(f"{path}: {error}. {_REMEDY}") from error


def check_features(paths: Iterable[Path]) -> tuple[dict[Path, int], dict[Path, str]]:
    """The rows in each good file, and the cause for each bad one. All must be as wide as the first."""
    rows, causes = {}, {}
    first: tuple[Path, int] | None = None
    for path in track_progress(list(dict.fromkeys(paths)), label="Checking features", unit="file"):
        try:
            count, width = _read_checked(path).shape
            first = first or (path, width)
            if width != first[1]:
                raise ValueError(f"its width is {width}, but that of {first[0]} is {first[1]}")
            rows[path] = count
        except ValueError as error:
            causes[path] = f"{path}: {error}. {_REMEDY}"
    return rows, causes


def _read_checked(path: Path) -> np.ndarray:
    array = _open_array(path)
    if array.dtype.kind not in "fiu":
        raise ValueError(f"it holds {array.dtype} values, not real numbers")
    if array.ndim != 2:
        raise ValueError(f"its shape is {list(array.shape)}, not [n, d]")
    if not array.size:
        raise ValueError(f"it is empty, with shape {list(array.shape)}")
    if len(array) > MAX_OBJECTS or array.shape[1] > MAX_WIDTH:
        raise ValueError(f"its shape {list(array.shape)} is past the limit of [{MAX_OBJECTS}, {MAX_WIDTH}]")
    with np.errstate(over="ignore"):
        features = np.array(array, np.float32, order="C")
    if len(bad_rows := np.flatnonzero(~np.isfinite(features).all(1))):
        raise ValueError(f"row {bad_rows[0] + 1} holds NaN or an infinite value")
    return features


def _open_array(path: Path) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".safetensors"):
        raise ValueError("it is neither a .npy nor a .safetensors file")
    try:
        if suffix == ".npy":  # Mapped, so nothing is unpickled, and a huge array is refused unread.
            return np.lib.format.open_memmap(path, mode="r")
        arrays = load_file(path) if path.stat().st_size <= _MAX_BYTES else None
    except OSError as error:
        raise ValueError(f"cannot read it ({error.strerror or error})") from error
    except Exception as error:  # A damaged header can raise any of Python's parsing errors.
        raise ValueError(f"it is damaged, or not an array that NumPy can hold ({error})") from error
    if arrays is None:
        raise ValueError(f"it is larger than an array at the limit of [{MAX_OBJECTS}, {MAX_WIDTH}]")
    if len(arrays) != 1:
        raise ValueError(f"it holds {len(arrays)} arrays, not one")
    return next(iter(arrays.values()))
