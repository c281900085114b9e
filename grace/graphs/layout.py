"""The nodes of many graphs in flat arrays, with no padding."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from grace.core.progress import track_progress
from grace.core.records import Record
from grace.graphs.scenes import PLACEHOLDERS, build_scene_nodes

_NO_BOX = (np.nan,) * 4


@dataclass(frozen=True)
class NodeLayout:
    """Graph g owns the nodes `offsets[g]:offsets[g + 1]`. Axes: V concepts, N nodes, R records."""

    concepts: list[str]  # [V] distinct labels
    attributes: list[str]  # distinct attribute texts, "" first
    concept: np.ndarray  # [N] index into `concepts`
    attribute: np.ndarray  # [N] index into `attributes`
    region: np.ndarray  # [N] row of the region features, or -1
    boxes: np.ndarray  # [N, 4], NaN where a node has none
    offsets: np.ndarray
    of_record: np.ndarray  # [R] each record's graph

    @classmethod
    def from_records(
        cls,
        records: Sequence[Record],
        regions: Mapping[int, range],
        max_nodes: int,
        image_rows: Mapping[int, int] | None = None,
        tags: Mapping[int, tuple[str, ...]] | None = None,
    ) -> Self:
        """Lists the nodes of `records`. Records with identical inputs share one graph.

        Args:
            records: Give the objects and captions.
            regions: Each record's rows of the region features, by record index.
            max_nodes: The maximum number of nodes in a graph.
            image_rows: The row that holds each record's image embedding, by record index.
            tags: Each record's tags, by record index.

        Returns:
            The layout.
        """
        image_rows, tags = image_rows or {}, tags or {}
        graphs: dict[object, int] = {}
        concepts: dict[str, int] = {}
        attributes = {"": 0}
        indices, boxes, offsets, of_record = array("i"), array("f"), [0], []
        for index, record in enumerate(track_progress(records, label="Finding nodes", unit="record")):
            rows, image_row, record_tags = (
                regions.get(index, range(0)),
                image_rows.get(index, -1),
                tags.get(index, ()),
            )
            scene = (record.caption, record.objects, rows, image_row, record_tags)
            of_record.append(graphs.setdefault(scene, len(graphs)))
            if len(graphs) < len(offsets):
                continue
            nodes = build_scene_nodes(record, len(rows), max_nodes, record_tags, image_row >= 0)
            offsets.append(offsets[-1] + len(nodes))
            for node in nodes:
                indices.append(concepts.setdefault(node.label, len(concepts)))
                indices.append(attributes.setdefault(node.attributes, len(attributes)))
                indices.append(-1 if node.region is None else rows[node.region])
                boxes.extend(node.box or _NO_BOX)
            if image_row >= 0:
                indices[-1] = image_row
        concept, attribute, region = np.array(indices).reshape(-1, 3).T
        corners = np.array(boxes).reshape(-1, 4)
        return cls(
            list(concepts),
            list(attributes),
            concept,
            attribute,
            region,
            corners,
            np.array(offsets),
            np.array(of_record, np.int64),
        )

    @property
    def named_concepts(self) -> list[str]:
        """The labels without the placeholders, in alphabetical order."""
        return sorted(set(self.concepts) - set(PLACEHOLDERS))

    @property
    def sizes(self) -> np.ndarray:
        """The number of nodes in each graph."""
        return np.diff(self.offsets)

    def get_node_slice(self, graph: int) -> slice:
        """Returns the range of one graph's nodes."""
        return slice(self.offsets[graph], self.offsets[graph + 1])

    def get_padded(self, graphs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The node indices of `graphs` as a [B, n] array, and the mask of its real entries."""
        starts = self.offsets[graphs]
        sizes = self.offsets[graphs + 1] - starts
        steps = np.arange(sizes.max())
        mask = steps < sizes[:, None]
        return np.where(mask, starts[:, None] + steps, 0), mask


def iter_index_batches(count: int, size: int) -> Iterator[np.ndarray]:
    """Yields the indices below `count`, in order, in arrays of at most `size`."""
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


def batch_by_size(sizes: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Returns all indices into `sizes`, in batches of similar size."""
    order = np.argsort(sizes, kind="stable")
    return [order[indices] for indices in iter_index_batches(len(order), batch_size)]
