"""One import: from official files, photos and attachments to record files."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from grace.core.progress import track_progress
from grace.core.records import Record, write_records
from grace.datasets.attachments import Attachments
from grace.datasets.benchmarks import Benchmark
from grace.datasets.destination import Destination
from grace.datasets.inventory import Inventory
from grace.datasets.photos import find_photos
from grace.datasets.questions import read_split
from grace.datasets.sampling import check_sample_size, sample_records

log = logging.getLogger(__name__)


class Importer:
    """Converts a benchmark: call `read_splits`, then `find_photos` any number of times, then `write_splits`.

    Args:
        benchmark: The benchmark.
        destination: The output directory.
        attachments: Precomputed captions, objects and features.
        sample: The number of questions to keep per split, or `None` for all.
        pool_sample: Overrides `sample` for the pool.
        seed: Seeds the samples.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        destination: Destination,
        attachments: Attachments,
        *,
        sample: int | None,
        pool_sample: int | None,
        seed: int,
    ) -> None:
        self._benchmark, self._destination, self._attachments = benchmark, destination, attachments
        self._sizes = {name: check_sample_size(sample) for name in benchmark.splits}
        self._sizes["train"] = check_sample_size(pool_sample) or sample
        self._seed = seed
        self._records: dict[str, list[Record]] = {}
        self._missing_pool_files: list[str] = []  # Empty if the pool was read.
        self._problems: list[str] = []  # Errors of archives that may hold the missing photos.
        self._official_paths: dict[str, str] = {}  # Image id → the photo's official path.
        self._fields: dict[str, dict[str, Any]] = {}  # Record field → image id → value.

    def read_splits(self, inventory: Inventory) -> None:
        """Read the test split, the other splits that are present, and the attachments.

        Args:
            inventory: The official files.

        Raises:
            InputError: The test split is missing, or a file is malformed.
            StorageError: An output file exists and may not be replaced.
        """
        name, splits = self._benchmark.name, self._benchmark.splits
        inventory.require_files(
            splits["test"].files,
            f"Place {self._benchmark.title}'s official files there, archived or not, "
            f"or download them with `grace data fetch {name}`.",
        )
        self._missing_pool_files = inventory.find_missing(splits["train"].files)
        if inventory.problems:  # The pool may be in the archive that could not be read.
            inventory.require_files(self._missing_pool_files, "Place the pool's official files there.")
        present_splits = [split for split in splits if not inventory.find_missing(splits[split].files)]
        self._destination.check_replaceable(f"{split}.jsonl" for split in present_splits)
        for split in present_splits:
            questions = read_split(self._benchmark, split, inventory)
            self._records[split] = sample_records(questions.records, self._sizes[split], self._seed)
            for record in self._records[split]:
                self._official_paths.setdefault(str(record.image_id), questions.photos[str(record.image_id)])
        self._fields = {"image": {}} | self._attachments.load_fields(
            set(self._official_paths), self._destination.features
        )

    def find_photos(self, inventories: Sequence[Inventory]) -> list[str]:
        """Search `inventories` for the photos not yet found, and return the official paths still missing."""
        found = self._fields["image"]
        pending_paths = {key: path for key, path in self._official_paths.items() if key not in found}
        found |= find_photos(pending_paths, inventories, self._benchmark.collection, self._destination.images)
        missing = [path for key, path in pending_paths.items() if key not in found]
        self._problems = (
            [problem for inventory in inventories for problem in inventory.problems] if missing else []
        )
        return missing

    def _get_known_fields(self, image_id: str) -> dict[str, Any]:
        return {field: values[image_id] for field, values in self._fields.items() if image_id in values}

    def _attach_fields(self, records: list[Record]) -> Iterator[Record]:
        """Add each photo's data. A record with none gets its photo's expected path, and so stays valid."""
        for record in track_progress(records, label="Writing", unit=" records"):
            key = str(record.image_id)
            known_fields = self._get_known_fields(key) or {"image": self._get_expected_path(key)}
            # Attached objects and features come from separate files, each in its own order.
            yield replace(
                record, **known_fields, features_aligned=not {"objects", "features"} <= known_fields.keys()
            )

    def _get_expected_path(self, image_id: str) -> Path:
        return self._destination.images / self._official_paths[image_id]

    def write_splits(self) -> dict[str, Any]:
        """Write the record files, log what is missing, and return the summary of `import_benchmark`."""
        files = {}
        for split, records in self._records.items():
            details = {"questions": len(records), "sample": self._sizes[split], "seed": self._seed}
            with self._destination.track_output(f"{split}.jsonl", **details) as path:
                write_records(path, self._attach_fields(records))
            photos = {str(record.image_id) for record in records}
            files[split] = {
                "path": str(path),
                "questions": len(records),
                "photos": len(photos),
                "photos_with": {field: len(photos & values.keys()) for field, values in self._fields.items()},
                "photos_missing": sum(not self._get_known_fields(key) for key in photos),
            }
        self._log_missing()
        return {"benchmark": self._benchmark.name, "files": files, "missing_files": self._missing_pool_files}

    def _log_missing(self) -> None:
        fetch_command = f"`grace data fetch {self._benchmark.name}`"
        for problem in self._problems:
            log.warning("%s", problem)
        if self._missing_pool_files:
            pool = self._destination.path / "train.jsonl"
            log.warning(
                "No pool was written. Missing files: %s.%s Scoring needs none. "
                "To answer questions, add the pool's files and import again, or run %s.",
                " and ".join(self._missing_pool_files),
                f" {pool} is not from this import." if pool.exists() else "",
                fetch_command,
            )
        if missing_ids := [key for key in self._official_paths if not self._get_known_fields(key)]:
            log.warning(
                "%s of %s photos were not found, and have no caption, objects or features. "
                "Scoring needs none. To answer questions, place them as %s and so on, "
                "import again with --images or --captions, or run %s.",
                *(
                    f"{len(missing_ids):,}",
                    f"{len(self._official_paths):,}",
                    self._get_expected_path(missing_ids[0]),
                    fetch_command,
                ),
            )
