"""GQA's scene graphs as objects."""

import re
from collections.abc import Iterator
from typing import Any

from grace.core.records import MAX_OBJECTS, SceneObject
from grace.datasets.archives import Entry
from grace.datasets.benchmarks import Collection
from grace.datasets.image_ids import parse_image_id
from grace.datasets.rows import iter_json_pairs, parse_rows

SCENE_GRAPH_FILES = re.compile(r"scene.?graphs.*\.json$", re.IGNORECASE)


def _normalize_span(start: float, length: float, size: float) -> tuple[float, float]:
    """Convert a pixel span to fractions of `size`, clipped to 0..1."""
    low, high = (round(min(max(edge / size, 0.0), 1.0), 4) for edge in sorted((start, start + length)))
    return low, high


def _parse_object(item: dict[str, Any], width: float, height: float) -> SceneObject:
    x, y, w, h = (float(item[key]) for key in "xywh")
    (x0, x1), (y0, y1) = _normalize_span(x, w, width), _normalize_span(y, h, height)
    box = (x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None
    return SceneObject(label=item["name"], box=box, attributes=item.get("attributes", ()))


def read_scene_graphs(entry: Entry, collection: Collection) -> Iterator[tuple[str, tuple[SceneObject, ...]]]:
    """Stream a GQA scene graph file. Empty graphs were never annotated, so they are skipped.

    Args:
        entry: The JSON file.
        collection: The photo collection of the image ids.

    Returns:
        An iterator of (image id, objects) pairs.

    Raises:
        InputError: The file is malformed.
    """

    def parse_row(pair: tuple[str, dict[str, Any]]) -> tuple[str, tuple[SceneObject, ...]]:
        key, graph = pair
        width, height, items = float(graph["width"]), float(graph["height"]), graph["objects"]
        if min(width, height) <= 0:
            raise ValueError(f"the photo's size is {width} by {height}")
        if len(items) > MAX_OBJECTS:
            raise ValueError(f"more than {MAX_OBJECTS:,} objects")
        return parse_image_id(key, collection), tuple(
            _parse_object(item, width, height) for item in items.values()
        )

    return (
        pair for pair in parse_rows(entry, iter_json_pairs(entry), parse_row, "GQA scene graphs") if pair[1]
    )
