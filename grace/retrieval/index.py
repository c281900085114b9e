"""The pool's search index."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse

from grace.compute.disk_rows import DiskRows
from grace.compute.tensors import load_arrays, save_arrays
from grace.core.files import write_json

KEYS_FILE, MEANS_FILE = "pool-keys.f32", "pool-means.f32"
_ARRAYS_FILE, _LISTS_FILE = "pool-index.safetensors", "pool-index.json"
_SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class PoolIndex:
    """Axes: P pool rows, C concepts of the merged reasoning graph (none without a reasoning network)."""

    keys: DiskRows  # [P, width]
    mean_nodes: DiskRows  # [P, dim], for s_F
    answers: np.ndarray  # [P], equal where two rows show the same answer
    groups: np.ndarray  # [P] index into the lexicon's names, or their number for none
    image_mean: np.ndarray  # [d], which is subtracted from image embeddings; d is 0 without photos
    concepts: list[str]  # [C]
    similarity: np.ndarray  # S [C, C]
    distributions: sparse.csr_array  # a [P, C]

    def concatenate(self, other: "PoolIndex") -> Self:
        """Returns this index followed by the rows of `other`, which has the same concepts."""
        return replace(
            self,
            keys=DiskRows.concatenate([self.keys, other.keys]),
            mean_nodes=DiskRows.concatenate([self.mean_nodes, other.mean_nodes]),
            answers=np.concatenate([self.answers, other.answers]),
            groups=np.concatenate([self.groups, other.groups]),
            distributions=sparse.vstack([self.distributions, other.distributions], format="csr"),
        )

    def save(self, directory: Path) -> list[str]:
        """Writes the index into `directory`, and returns the file names."""
        self.keys.save(directory / KEYS_FILE)
        self.mean_nodes.save(directory / MEANS_FILE)
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        save_arrays(
            directory / _ARRAYS_FILE, arrays | {n: getattr(self.distributions, n) for n in _SPARSE_PARTS}
        )
        lists = {"concepts": self.concepts, "width": self.keys.width, "dim": self.mean_nodes.width}
        write_json(directory / _LISTS_FILE, lists)
        return [KEYS_FILE, MEANS_FILE, _ARRAYS_FILE, _LISTS_FILE]

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Reads what `save` wrote."""
        arrays, lists = (
            load_arrays(directory / _ARRAYS_FILE),
            json.loads((directory / _LISTS_FILE).read_bytes()),
        )
        shape = (len(arrays["groups"]), len(lists["concepts"]))
        return cls(
            keys=DiskRows(directory / KEYS_FILE, lists["width"], "float32"),
            mean_nodes=DiskRows(directory / MEANS_FILE, lists["dim"], "float32"),
            answers=arrays["answers"],
            groups=arrays["groups"],
            image_mean=arrays.get("image_mean", np.zeros(0, np.float32)),
            concepts=lists["concepts"],
            similarity=arrays["similarity"],
            distributions=sparse.csr_array(tuple(arrays[name] for name in _SPARSE_PARTS), shape=shape),
        )
