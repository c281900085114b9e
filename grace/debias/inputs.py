"""What a VQA model reads: the words of R questions, and the objects of their photos.

Axes: B records in a batch, L words, n objects, e the text vectors' width, d that of region features.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

_MAX_COUNT = 10
GEOMETRY_DIM = 7 + _MAX_COUNT


@dataclass(frozen=True)
class VqaBatch:
    """The padded words and objects of B records."""

    words: Tensor  # [B, L, e]
    lengths: Tensor  # [B], on the CPU, where packing needs them
    word_mask: Tensor  # [B, L]
    objects: Tensor  # [B, n, e + GEOMETRY_DIM + d]
    mask: Tensor  # [B, n]


@dataclass(frozen=True)
class Objects:
    """Some records' objects, padded to [B, n]. Text 0 is the empty one."""

    labels: np.ndarray  # rows of the text vectors
    attributes: np.ndarray  # likewise
    boxes: np.ndarray  # [B, n, 4], NaN where there is none
    features: np.ndarray  # [B, n, d], zero where there are none
    mask: np.ndarray


def compute_geometry(objects: Objects) -> np.ndarray:
    """Each box's corners, sides and size, and how many objects have its label: [B, n, GEOMETRY_DIM].

    The count is an input because attention averages, so it cannot distinguish one object from three.
    """
    sides = objects.boxes[..., 2:] - objects.boxes[..., :2]
    shape = np.concatenate([objects.boxes, sides, np.sqrt(sides.prod(axis=-1, keepdims=True))], axis=-1)
    named = objects.mask & (objects.labels > 0)
    label_counts = ((objects.labels[:, :, None] == objects.labels[:, None]) & named[:, None]).sum(axis=-1)
    counts = np.minimum(label_counts, _MAX_COUNT)[..., None] == np.arange(1, _MAX_COUNT + 1)
    return np.concatenate([np.nan_to_num(2 * shape - 1), 3 * counts], axis=-1, dtype=np.float32)


@dataclass(frozen=True)
class VqaInputs:
    """`objects` gives those of some records, by index, so region features stay on disk until then."""

    vectors: np.ndarray  # [V, e] text vectors; row 0 is zero
    words: np.ndarray  # [R, L] rows of `vectors`, padded with 0
    sizes: np.ndarray  # [R] objects in each record
    objects: Callable[[np.ndarray], Objects]

    def gather_batch(self, rows: np.ndarray, device: torch.device) -> VqaBatch:
        """Gathers the records at the indices `rows` into padded tensors on `device`."""
        lengths = np.maximum((self.words[rows] > 0).sum(axis=1), 1)
        word_mask = np.arange(lengths.max()) < lengths[:, None]
        padded = self.objects(rows)
        texts = self.vectors[padded.labels]
        if padded.attributes.any():
            texts += self.vectors[padded.attributes]
        objects = np.concatenate([texts, compute_geometry(padded), padded.features], axis=-1)
        arrays = self.vectors[self.words[rows, : lengths.max()]], word_mask, objects, padded.mask
        words, *rest = (to_device(array, device) for array in arrays)
        return VqaBatch(words, torch.from_numpy(lengths), *rest)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy to a GPU does not make the host wait."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
