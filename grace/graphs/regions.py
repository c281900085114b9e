"""Region features and image embeddings, projected to the graph's width and stored on disk."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial

import numpy as np

from grace.compute.disk_rows import DiskRows
from grace.core.config.graphs import GraphConfig
from grace.core.progress import track_progress
from grace.core.records import Record
from grace.graphs.layout import NodeLayout
from grace.graphs.space import MEAN_SHRINKAGE, project_vectors
from grace.perception.features import load_features


class Regions:
    """The visual feature vectors of some records.

    Attributes:
        rows: The projected vectors, [row count, dim].
        total: The sum of the region rows.
        of_record: Each record's region rows, by record index.
        image_rows: The row of each record's image embedding, by record index.
        image_count: The number of rows that are image embeddings.
    """

    def __init__(self, dim: int) -> None:
        self.rows = DiskRows.create(None, dim, "float16")
        self.total = np.zeros(dim, np.float32)
        self.of_record: dict[int, range] = {}
        self.image_rows: dict[int, int] = {}
        self.image_count = 0
        self._image_total = np.zeros(dim, np.float32)
        self._of_source: dict[Hashable, range] = {}

    def add(self, index: int, source: Hashable, load: Callable[[], np.ndarray]) -> None:
        """Adds the [n, d] region features of record `index`. `load` runs once for each distinct `source`."""
        if source not in self._of_source:
            start, features = len(self.rows), project_vectors(load(), self.rows.width)
            self.rows.append(features)
            self.total += features.sum(axis=0)
            self._of_source[source] = range(start, start + len(features))
        self.of_record[index] = self._of_source[source]

    def add_images(self, embeddings: Sequence[np.ndarray]) -> None:
        """Adds a row for each distinct photo, from each encoder's [records, d] matrix. Skips zero rows."""
        rows_by_hash: dict[int, int] = {}
        for index in np.flatnonzero(embeddings[0].any(axis=1)).tolist():
            vector = np.concatenate([matrix[index] for matrix in embeddings])
            if (key := hash(vector.tobytes())) not in rows_by_hash:
                rows_by_hash[key], projected = len(self.rows), project_vectors(vector, self.rows.width)
                self.rows.append(projected)
                self._image_total += projected
                self.image_count += 1
            self.image_rows[index] = rows_by_hash[key]

    def compute_image_centre(self) -> np.ndarray | None:
        """Returns the shrunken mean of the image rows, or `None` if there are none."""
        return self._image_total / (self.image_count + MEAN_SHRINKAGE) if self.image_count else None


def build_node_layout(
    records: Sequence[Record],
    detected: Mapping[int, np.ndarray],
    config: GraphConfig,
    *,
    embeddings: Mapping[str, np.ndarray] | None = None,
    tags: Mapping[int, tuple[str, ...]] | None = None,
) -> tuple[NodeLayout, Regions]:
    """Lists the nodes of the records' graphs, and stores their visual features.

    Args:
        records: Give the objects, captions and feature files.
        detected: The detector's region features, by record index, for records without a feature file.
        config: Gives the graph's width and maximum size.
        embeddings: Each encoder's [len(records), d] image embeddings. A record with a non-zero row gets one
            image node. The encoders must be the same, in the same order, for the pool and for queries.
        tags: Each record's tags, by record index. They become nodes.

    Returns:
        The two arguments of a `GraphInputBuilder`.

    Raises:
        InputError: A feature file is unreadable.
    """
    regions = Regions(config.dim)
    for index, record in enumerate(track_progress(records, label="Reading regions", unit="record")):
        if record.features:
            regions.add(index, record.features, partial(load_features, record.features))
        elif index in detected:
            regions.add(index, record.image, detected[index].copy)
    if embeddings:
        regions.add_images(list(embeddings.values()))
    layout = NodeLayout.from_records(records, regions.of_record, config.max_nodes, regions.image_rows, tags)
    return layout, regions
