"""Records with everything that perception computed for them, ready for graphs or a VQA model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from grace.core.cache import Cache
from grace.core.config import Config
from grace.core.files import hash_values
from grace.core.records import Record, get_photo_hash, hash_description, serialize_record
from grace.perception.perceive import perceive_records


@dataclass(frozen=True)
class PerceivedRecords:
    """R records, each with an `image_id`.

    Attributes:
        records: The records.
        photos: The hash of each record's photo or, without one, of its feature file.
        detected: The detector's region features, by record index.
        images: [R, d] float16 unit vectors: the encoders' embeddings side by side, or zeros.
        fingerprints: [R, k] perceptual fingerprints. k is 0 if no record has a photo.
        image_widths: Each encoder's number of columns in `images`.
        revisions: The revision of each model that was needed, by name.
    """

    records: list[Record]
    photos: list[str | None]
    detected: dict[int, np.ndarray]
    images: np.ndarray
    fingerprints: np.ndarray
    image_widths: dict[str, int] = field(default_factory=dict)
    revisions: dict[str, str] = field(default_factory=dict)

    def take(self, rows: Sequence[int]) -> Self:
        """Returns the records at the indexes `rows`."""
        images = self.images[list(rows)]
        return replace(
            self,
            records=[self.records[row] for row in rows],
            photos=[self.photos[row] for row in rows],
            detected={index: self.detected[row] for index, row in enumerate(rows) if row in self.detected},
            images=images,
            fingerprints=self.fingerprints[list(rows)],
            image_widths=self.image_widths if images.any() else {},
        )

    def compute_hash(self) -> str:
        """Returns a hash of what the input file's own hash omits: the rows, their photos and captions."""
        rows = [hash_values(serialize_record(r)) if r.image or r.features else r.id for r in self.records]
        return hash_values(rows, self.photos, [record.choices for record in self.records if record.choices])


def split_images(images: np.ndarray, widths: Mapping[str, int]) -> dict[str, np.ndarray]:
    """Returns `images` as unit vectors for each encoder in `widths`, or nothing if either is empty."""
    if not (widths and images.size):
        return {}
    blocks = np.split(images.astype(np.float32) * len(widths) ** 0.5, np.cumsum(list(widths.values())), 1)
    return dict(zip(widths, blocks, strict=False))


def update_perception(config: Config, **settings: object) -> Config:
    """Returns `config` with these `settings` under `perception`."""
    return config.model_copy(update={"perception": config.perception.model_copy(update=settings)})


def perceive_split(
    records: Sequence[Record], config: Config, cache: Cache, photo_hashes: Mapping[Path, str] | None = None
) -> PerceivedRecords:
    """Runs `perceive_records` with the run's settings.

    Args:
        records: The records. Without an id or a file, two are on one image if they describe it alike.
        config: The settings. Photos are described unless `perception.describe` is false.
        cache: The cache of features.
        photo_hashes: The hashes of the records' photos and feature files.

    Returns:
        The records and their features.
    """
    result = perceive_records(
        records,
        config.perception,
        cache,
        describe=config.perception.describe is not False,
        device=config.device,
        workers=config.workers,
        photo_hashes=photo_hashes,
    )
    photos = [get_photo_hash(record, photo_hashes or {}) for record in result.records]
    images = np.zeros((len(records), 0), np.float16)
    if result.embeddings:
        images = (np.hstack(list(result.embeddings.values())) / len(result.embeddings) ** 0.5).astype(
            np.float16
        )
    return PerceivedRecords(
        [
            record if record.image_id else replace(record, image_id=photo or hash_description(record))
            for record, photo in zip(result.records, photos, strict=True)
        ],
        photos,
        {index: regions for index, regions in result.regions.items() if len(regions)},
        images,
        result.fingerprints if result.fingerprints[:, -1].any() else result.fingerprints[:, :0],
        {name: vectors.shape[1] for name, vectors in result.embeddings.items()},
        result.models,
    )
