"""The frozen maps from text, boxes and region features into the graph's space.

They are not trained, because the decoder reconstructs their output: a trained map would collapse it.
"""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from grace.compute.tensors import load_arrays, save_arrays
from grace.text.embeddings import l2_normalize

# Added to the count in a mean, so that the few vectors of a small pool do not cancel to zero when centred.
MEAN_SHRINKAGE = 10


@lru_cache(maxsize=8)
def get_projection_matrix(width: int, dim: int) -> np.ndarray:
    """A fixed [width, dim] map with orthonormal rows or columns, which keeps cosines nearly as they are."""
    # RandomState, unlike a Generator, gives the same numbers in every version of NumPy.
    basis, triangle = np.linalg.qr(np.random.RandomState(width).randn(max(width, dim), min(width, dim)))
    basis = (basis * np.sign(np.diag(triangle))).astype(np.float32)
    return basis if width >= dim else basis.T


def project_vectors(vectors: np.ndarray, dim: int) -> np.ndarray:
    """Maps [..., width] vectors to [..., dim] unit vectors."""
    return l2_normalize(
        vectors.astype(np.float32, copy=False) @ get_projection_matrix(vectors.shape[-1], dim)
    )


@dataclass(frozen=True)
class FeatureSpace:
    """The pool's mean concept, region and image, each [dim], which are subtracted from every vector.

    `group_directions` and `neutral_terms` say how group information is removed; see `blinding`.
    """

    text_centre: np.ndarray
    region_centre: np.ndarray
    group_directions: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # [k, width]
    neutral_terms: np.ndarray = field(default_factory=lambda: np.array(False))  # One boolean.
    image_centre: np.ndarray | None = None  # [dim]; `None` if the pool has no image nodes

    @property
    def dim(self) -> int:
        """The width of the space."""
        return len(self.text_centre)

    @classmethod
    def fit(
        cls, concept_vectors: np.ndarray, region_total: np.ndarray, region_count: int, **fields: Any
    ) -> Self:
        """Computes the pool's means.

        Args:
            concept_vectors: The sentence embedding of each of the pool's concepts.
            region_total: The sum of its projected regions, [dim].
            region_count: Their number.
            **fields: The values of the optional fields.

        Returns:
            The space.
        """
        space = cls(np.zeros_like(region_total), region_total / (region_count + MEAN_SHRINKAGE), **fields)
        text_total = project_vectors(space.remove_group_directions(concept_vectors), space.dim).sum(axis=0)
        return replace(space, text_centre=text_total / (len(concept_vectors) + MEAN_SHRINKAGE))

    def remove_group_directions(self, vectors: np.ndarray) -> np.ndarray:
        """Sentence embeddings without the group directions, still of the encoder's width."""
        directions = self.group_directions
        return l2_normalize(vectors - (vectors @ directions.T) @ directions) if len(directions) else vectors

    def project_text(self, vectors: np.ndarray) -> np.ndarray:
        """Sentence embeddings as unit vectors of this space."""
        return l2_normalize(
            project_vectors(self.remove_group_directions(vectors), self.dim) - self.text_centre
        )

    def center_regions(self, projected: np.ndarray, is_image: np.ndarray) -> np.ndarray:
        """Centres [n, dim] rows of `Regions` as unit vectors. `is_image` [n] marks the image embeddings."""
        image_centre = np.zeros_like(self.region_centre) if self.image_centre is None else self.image_centre
        return l2_normalize(projected - np.where(is_image[:, None], image_centre, self.region_centre))

    def project_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """[n, 4] corners as vectors no longer than 1. A missing box, all NaN, gives zeros."""
        return np.nan_to_num(boxes - 0.5) @ get_projection_matrix(4, self.dim)

    def save(self, path: Path) -> None:
        """Writes the space to a safetensors file."""
        save_arrays(path, {name: array for name, array in vars(self).items() if array is not None})

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads the file that `save` wrote."""
        return cls(**load_arrays(path))
