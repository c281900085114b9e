"""From records to what a VQA model reads. Its objects are the nodes that the record's graph would have."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from grace.compute.tensors import hash_arrays
from grace.core.config.vqa import VqaConfig
from grace.core.errors import InputError
from grace.core.files import hash_values
from grace.core.progress import track_progress
from grace.core.records import Record
from grace.debias.inputs import Objects, VqaInputs
from grace.debias.priors import tokenize_question
from grace.graphs.layout import NodeLayout
from grace.graphs.scenes import PLACEHOLDERS
from grace.perception.features import load_features
from grace.text.embeddings import TextEncoder, l2_normalize

log = logging.getLogger(__name__)

_VECTOR_NORM = 6.0  # Of a text vector and of a region feature, so that neither dominates the input.

Detected = Mapping[int, np.ndarray]  # The detector's region features, by record index.


def get_feature_width(records: Sequence[Record], detected: Detected) -> int:
    """That of the records' feature files, or else of the detector's features; 0 without either."""
    path = next((record.features for record in records if record.features), None)
    return load_features(path).shape[1] if path else next((r.shape[1] for r in detected.values()), 0)


class _Regions:
    """Numbers the region features of some records. A file is read again for each batch that needs it."""

    def __init__(self, records: Sequence[Record], detected: Detected, width: int) -> None:
        self._records, self._detected = records, detected
        self.of_record: dict[int, range] = {}
        self.digests: list[str] = []
        of_source: dict[Path | int, range] = {}
        total = 0
        for index, record in enumerate(track_progress(records, label="Reading regions", unit="record")):
            if (
                not (record.features or (index in detected and detected[index].shape[1] == width))
                or not width
            ):
                continue
            source = record.features or index
            if source not in of_source:
                features = self.load(index)
                if features.shape[1] != width:
                    raise InputError(
                        f"{source} holds features of width {features.shape[1]}, but the model was trained on "
                        f"width {width}. Give features of the kind that its training records had."
                    )
                of_source[source] = range(total, total := total + len(features))
                self.digests.append(hash_arrays(features))
            self.of_record[index] = of_source[source]
        if width and (missing_count := len(records) - len(self.of_record)):
            log.warning(
                "%d record(s) have no region features, so the model sees only their labels.", missing_count
            )
        if not width and any(record.features for record in records):
            log.warning("The model was trained without region features, so it ignores these records'.")

    def load(self, index: int) -> np.ndarray:
        path = self._records[index].features
        return load_features(path) if path else self._detected[index]


def build_vqa_inputs(
    records: Sequence[Record], detected: Detected, encoder: TextEncoder, config: VqaConfig, feature_dim: int
) -> tuple[VqaInputs, str]:
    """Builds the inputs of a VQA model.

    Args:
        records: The records.
        detected: The detector's region features, by record index.
        encoder: Embeds words and labels.
        config: Gives the maximum numbers of words and objects.
        feature_dim: The width of region features that the model reads, or 0.

    Returns:
        The inputs, and a hash of them.

    Raises:
        InputError: A feature file's width is not `feature_dim`.
    """
    regions = _Regions(records, detected, feature_dim)
    layout = NodeLayout.from_records(records, regions.of_record, config.max_objects)
    texts = {"": 0}

    def get_text_index(text: str) -> int:
        return 0 if text in PLACEHOLDERS else texts.setdefault(text, len(texts))

    labels = np.array([get_text_index(text) for text in layout.concepts], np.int64)[layout.concept]
    attributes = np.array([get_text_index(text) for text in layout.attributes], np.int64)[layout.attribute]
    questions = [
        [get_text_index(word) for word in tokenize_question(r.question)[: config.max_words]] for r in records
    ]
    words = np.zeros((len(records), max([1, *map(len, questions)])), np.int32)
    for row, question in zip(words, questions, strict=True):
        row[: len(question)] = question
    vectors = _VECTOR_NORM * encoder.encode(list(texts), "Embedding words")
    vectors[0] = 0

    def load_objects(rows: np.ndarray) -> Objects:
        nodes, mask = layout.get_padded(layout.of_record[rows])
        features = np.zeros((*mask.shape, feature_dim), np.float32)
        for row, index in enumerate(rows.tolist()):
            if index in regions.of_record:
                region_rows = layout.region[nodes[row]]
                has_region = mask[row] & (region_rows >= 0)
                features[row, has_region] = _VECTOR_NORM * l2_normalize(
                    regions.load(index)[region_rows[has_region] - regions.of_record[index].start]
                )
        return Objects(labels[nodes], attributes[nodes], layout.boxes[nodes], features, mask)

    arrays = words, labels, attributes, layout.boxes, layout.region, layout.offsets, layout.of_record
    key = hash_values(hash_arrays(*arrays), list(texts), encoder.files.revision, regions.digests)
    return VqaInputs(vectors, words, layout.sizes[layout.of_record], load_objects), key
