"""Records together with the features that were computed for them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Self

import numpy as np

from grace.compute.tensors import load_arrays, save_arrays
from grace.core.files import read_jsonl, write_jsonl
from grace.core.records import Record, write_records
from grace.graphs.graphset import GraphSet
from grace.perception.readable import needs_photo


@dataclass(frozen=True)
class Split:
    """The pool, the test questions, or a batch of either. R is the number of records.

    Attributes:
        records: The records, with what perception added.
        photos: The hash of each record's photo or, without one, of its feature file.
        contexts: Each record's context text.
        images: [R, d] unit image embeddings, zero for a record without a photo. d is 0 if none has one.
        fingerprints: [R, k] perceptual fingerprints, which identify copies of a photo.
        load_graphs: Returns the context graphs. They are large, and answering does not need them.
        hints: The candidate answers that a retriever's own model adds to a prompt, by record id.
        vectors: [R, width] search vectors from a retriever's own model.
    """

    records: Sequence[Record]
    photos: Sequence[str | None]
    contexts: Sequence[str]
    images: np.ndarray
    fingerprints: np.ndarray
    load_graphs: Callable[[], GraphSet]
    hints: dict[str, str] = field(default_factory=dict)
    vectors: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.records)

    @property
    def graphs(self) -> GraphSet:
        """The records' context graphs."""
        return self.load_graphs()

    @property
    def has_image(self) -> np.ndarray:
        """[R] whether each record has an image embedding."""
        return self.images.any(axis=1)

    @property
    def has_photo(self) -> np.ndarray:
        """[R] whether each record has a readable photo."""
        return self.fingerprints.any(axis=1)

    def take(self, rows: np.ndarray) -> Self:
        """Returns the records at the indexes `rows`, with their features."""
        return replace(
            self,
            records=[self.records[row] for row in rows],
            photos=[self.photos[row] for row in rows],
            contexts=[self.contexts[row] for row in rows],
            images=self.images[rows],
            fingerprints=self.fingerprints[rows],
            load_graphs=cache(lambda: self.graphs.take(rows)),
            vectors=None if self.vectors is None else self.vectors[rows],
        )

    def concatenate(self, other: "Split") -> "Split":
        """Returns these records followed by those of `other`, without their search `vectors`."""
        return Split(
            [*self.records, *other.records],
            [*self.photos, *other.photos],
            [*self.contexts, *other.contexts],
            _stack_rows(self.images, other.images),
            _stack_rows(self.fingerprints, other.fingerprints),
            cache(lambda: self.graphs.concatenate(other.graphs)),
            self.hints | other.hints,
        )

    def apply_view(self, rows: Sequence[Mapping[str, str]]) -> Self:
        """Returns the split with the contexts and hints that a retriever stored, as `pool-shown.jsonl`."""
        contexts = {row["id"]: row["context"] for row in rows if "context" in row}
        return replace(
            self,
            records=[mark_described(record, contexts.get(record.id)) for record in self.records],
            contexts=[
                contexts.get(r.id, context) for r, context in zip(self.records, self.contexts, strict=True)
            ],
            hints={row["id"]: row["candidates"] for row in rows if "candidates" in row},
        )

    def save(self, directory: Path, name: str) -> list[str]:
        """Writes the split as `name`, which is `pool` or `test`, and returns the file names."""
        files = [f"{name}.jsonl", f"{name}-contexts.jsonl"]
        write_records(directory / files[0], self.records)
        rows = zip(self.records, self.contexts, self.photos, strict=True)
        write_jsonl(directory / files[1], ({"id": r.id, "context": c, "photo": p} for r, c, p in rows))
        if self.fingerprints.size:
            files.append(f"{name}-photos.safetensors")
            save_arrays(directory / files[2], {"images": self.images, "fingerprints": self.fingerprints})
        return files + self.graphs.save(directory, f"{name}-graphs")

    @classmethod
    def load(cls, directory: Path, name: str, records: Sequence[Record], files: Sequence[str]) -> Self:
        """Reads what `save` wrote.

        Args:
            directory: The run directory.
            name: `pool` or `test`.
            records: The split's records, with their paths resolved by the caller.
            files: The names that `save` returned. Other files may be left over from an earlier run.

        Returns:
            The split. Its graphs load on first use.
        """
        rows = [row for _, row in read_jsonl(directory / f"{name}-contexts.jsonl")]
        arrays = dict.fromkeys(("images", "fingerprints"), np.zeros((len(rows), 0), np.float32))
        if (file := f"{name}-photos.safetensors") in files:
            arrays = load_arrays(directory / file)
        return cls(
            records,
            [row["photo"] for row in rows],
            [row["context"] for row in rows],
            arrays["images"],
            arrays["fingerprints"],
            cache(partial(GraphSet.load, directory, f"{name}-graphs")),
        )


def mark_described(record: Record, context: str | None) -> Record:
    """Returns `record` with a retriever's `context` as its missing caption, so that none is generated."""
    if context is None or not needs_photo(record):
        return record
    return replace(record, caption=record.caption or context, objects=record.objects or ())


def resize_rows(array: np.ndarray, width: int) -> np.ndarray:
    """Returns [R, width] photo features from `array`, of which either width is 0 or both are equal."""
    return array if array.shape[1] == width else np.zeros((len(array), width), array.dtype)


def _stack_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    widest = max(first, second, key=lambda array: array.shape[1])
    return np.concatenate([resize_rows(a, widest.shape[1]) for a in (first, second)]).astype(widest.dtype)
