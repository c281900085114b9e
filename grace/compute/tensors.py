"""Arrays and weights on disk, always as safetensors."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from grace.core.errors import StorageError
from grace.core.files import write_atomically

if TYPE_CHECKING:
    from torch import nn


def hash_arrays(*arrays: np.ndarray) -> str:
    """Return the SHA-256 hex digest of the dtypes, shapes and values of `arrays`."""
    checksum = hashlib.sha256()
    for array in arrays:
        checksum.update(f"{array.dtype}{array.shape}".encode())
        checksum.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return checksum.hexdigest()


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write named `arrays` to `path` atomically. Raise `StorageError` on failure."""
    with write_atomically(path) as temporary_path:
        try:
            save_file(
                {name: np.require(array, requirements="C") for name, array in arrays.items()}, temporary_path
            )
        except SafetensorError as error:
            raise OSError(str(error)) from error


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return the named arrays in `path`. Raise `StorageError` if it is missing or corrupt."""
    try:
        return load_file(path)
    except (SafetensorError, OSError) as error:
        raise StorageError(
            f"{path} is damaged or missing ({error}). Rerun the stage that wrote it."
        ) from error


def save_weights(path: Path, module: "nn.Module") -> None:
    """Write the state dict of `module` to `path` atomically."""
    save_arrays(path, {name: value.cpu().numpy() for name, value in module.state_dict().items()})


def load_weights(path: Path, module: "nn.Module") -> None:
    """Load the state dict in `path` into `module`."""
    import torch

    module.load_state_dict({name: torch.from_numpy(array) for name, array in load_arrays(path).items()})
