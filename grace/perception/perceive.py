"""Runs the extractors on the photos of some records."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from grace.compute.hub import ModelFiles, locate_model
from grace.core.cache import Cache
from grace.core.config.perception import PerceptionConfig
from grace.core.errors import InputError
from grace.core.files import hash_file
from grace.core.photos import PHOTO_REMEDY
from grace.core.progress import track_progress
from grace.core.records import Record, raise_problems
from grace.perception.captions import CaptionExtractor, build_caption_tasks
from grace.perception.detections import DetectionExtractor
from grace.perception.embeddings import EmbeddingExtractor
from grace.perception.extraction import Task, run_extractor
from grace.perception.fingerprints import FINGERPRINT_SIZE, FingerprintExtractor
from grace.perception.readable import find_unreadable_photos, needs_photo

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PerceptionResult:
    """The features of some records' photos.

    Attributes:
        records: The records, with missing captions and objects filled in.
        regions: The detector's [objects, d] float16 features, by record index.
        models: The revision of each model that was needed, by name.
        embeddings: For each image encoder, [len(records), d] float32 unit rows, or zero rows for records
            without a photo. Empty if no record has a photo.
        fingerprints: [len(records), FINGERPRINT_SIZE] uint8 for `FingerprintIndex`, zero rows likewise.
    """

    records: list[Record]
    regions: dict[int, np.ndarray]
    models: dict[str, str]
    embeddings: dict[str, np.ndarray]
    fingerprints: np.ndarray


def perceive_records(
    records: Sequence[Record],
    config: PerceptionConfig,
    cache: Cache,
    *,
    describe: bool = True,
    device: str = "auto",
    workers: int = 0,
    photo_hashes: Mapping[Path, str] | None = None,
) -> PerceptionResult:
    """Computes the features of the records' photos. A model loads only if the cache lacks one of its results.

    Args:
        records: The records. A caption or objects that a record already has are kept.
        config: The models and their settings.
        cache: Stores every result under the photo's content hash.
        describe: Whether to run the detector and the captioner.
        device: The device for the models.
        workers: The number of Ray workers for the models, or 0 to run them in this process.
        photo_hashes: Any SHA-256 hashes of the photos that are already known.

    Returns:
        The completed records and their features.

    Raises:
        InputError: A record that lacks a caption or objects has an unreadable photo.
        ModelError: A model cannot be found or loaded.
    """
    photos = _create_photo_tasks(records, photo_hashes or {}, cache)
    to_detect = {i: task for i, task in photos.items() if describe and records[i].objects is None}
    to_caption = {i: task for i, task in photos.items() if describe and records[i].caption is None}
    # Locate every model first, so that a wrong name fails before any long work.
    detector = locate_model(config.detector) if to_detect else None
    captioner = locate_model(config.captioner) if to_caption else None
    embedders = [EmbeddingExtractor(name, config.batch_size) for name in config.image_encoders if photos]
    models: list[ModelFiles | None] = [detector, captioner, *(embedder.files for embedder in embedders)]

    extract = partial(run_extractor, cache=cache, device=device, workers=workers)
    completed, regions = list(records), {}
    if detector:
        for index, detections in extract(DetectionExtractor(detector, config), to_detect).items():
            is_aligned = records[index].features is None  # A feature file's rows are not these objects.
            completed[index] = replace(
                records[index], objects=detections.objects, features_aligned=is_aligned
            )
            if is_aligned:
                regions[index] = detections.regions
    if captioner:
        tasks = build_caption_tasks(records, to_caption, config)
        for index, caption in extract(CaptionExtractor(captioner, config), tasks).items():
            completed[index] = replace(completed[index], caption=caption)
    embeddings = {e.files.name: _stack_rows(extract(e, photos), len(records)) for e in embedders}
    fingerprints = np.broadcast_to(np.uint8(0), (len(records), FINGERPRINT_SIZE))  # It takes no memory.
    if photos:
        fingerprints = _stack_rows(run_extractor(FingerprintExtractor(), photos, cache), len(records))
    revisions = {model.name: model.revision for model in models if model}
    return PerceptionResult(completed, regions, revisions, embeddings, fingerprints)


def _create_photo_tasks(
    records: Sequence[Record], known_hashes: Mapping[Path, str], cache: Cache
) -> dict[int, Task[Path]]:
    """Returns a task for each record with a readable photo, by record index."""
    paths = {index: record.image for index, record in enumerate(records) if record.image}
    hashes = _hash_photos(paths.values(), known_hashes)
    causes = find_unreadable_photos(paths.values(), hashes, cache)
    required = {record.image for record in records if needs_photo(record)}
    raise_problems([cause for path, cause in causes.items() if path in required], PHOTO_REMEDY)
    if causes:
        log.warning(
            "%d photo(s) cannot be read, so only their records' captions and objects are used. The first: %s",
            *(len(causes), next(iter(causes.values()))),
        )
    return {index: Task((hashes[path],), path) for index, path in paths.items() if path not in causes}


def _hash_photos(paths: Iterable[Path], known_hashes: Mapping[Path, str]) -> dict[Path, str]:
    """An unreadable file gets a key that no cache holds, so that it is reported with the undecodable ones."""
    hashes = {}
    for path in track_progress(list(dict.fromkeys(paths)), label="Hashing photos", unit="photo"):
        try:
            hashes[path] = known_hashes.get(path) or hash_file(path)
        except InputError:
            hashes[path] = str(path)
    return hashes


def _stack_rows(rows: Mapping[int, np.ndarray], row_count: int) -> np.ndarray:
    """Returns a [row_count, d] matrix that is zero at the indices that `rows` lacks."""
    first = next(iter(rows.values()))
    matrix = np.zeros((row_count, len(first)), first.dtype)
    for index, row in rows.items():
        matrix[index] = row
    return matrix
