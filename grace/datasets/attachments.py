"""Captions, objects and features that a researcher already has, matched to photos by image id."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from grace.core.errors import ConfigError, InputError
from grace.core.files import PathLike
from grace.datasets.archives import Entry
from grace.datasets.benchmarks import Collection
from grace.datasets.captions import CAPTION_FILES, TAG_FILES, read_captions, read_tags
from grace.datasets.features import FEATURE_FILES, find_features
from grace.datasets.inventory import Inventory
from grace.datasets.scene_graphs import SCENE_GRAPH_FILES, read_scene_graphs

Paths = PathLike | Sequence[PathLike]

_Reader = Callable[[Entry, Collection], Iterable[tuple[str, Any]]]


def build_inventories(paths: Paths) -> list[Inventory]:
    """Return an `Inventory` for one path, or for each of several."""
    path_list = paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]
    return [Inventory(Path(path).resolve()) for path in path_list]


def _find_entries(paths: Paths, name_pattern: re.Pattern[str], description: str) -> list[Entry]:
    return [
        entry
        for inventory in build_inventories(paths)
        for entry in inventory.find_matching(name_pattern.search, description)
    ]


class Attachments:
    """Precomputed data about photos. The files are located on construction, so that errors raise early.

    Args:
        collection: The photo collection whose image ids the files use.
        captions: Files, directories or archives of captions.
        tags: The same, of PICa's tags.
        scene_graphs: The same, of GQA's scene graphs.
        features: The same, of region features.

    Raises:
        ConfigError: Scene graphs are given for COCO's photos.
        InputError: A path holds no file of its kind.
    """

    def __init__(
        self,
        collection: Collection,
        *,
        captions: Paths = (),
        tags: Paths = (),
        scene_graphs: Paths = (),
        features: Paths = (),
    ) -> None:
        if scene_graphs and collection != "gqa":
            raise ConfigError("GQA's scene graphs are not of COCO's photos. Leave out --scene-graphs.")
        self._collection = collection
        self._captions = _find_entries(captions, CAPTION_FILES, "*caption*.json or .tsv file")
        self._tags = _find_entries(tags, TAG_FILES, ".tsv file")
        self._graphs = _find_entries(scene_graphs, SCENE_GRAPH_FILES, "*sceneGraphs.json file")
        self._features = _find_entries(features, FEATURE_FILES, ".tsv, .npy, .npz or GQA feature file")

    def _read_entries(self, entries: list[Entry], reader: _Reader, image_ids: set[str]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for entry in entries:
            for image_id, value in reader(entry, self._collection):
                if image_id in image_ids:
                    values.setdefault(image_id, value)
        return _require_match(values, entries, image_ids)

    def load_fields(self, image_ids: set[str], feature_directory: Path) -> dict[str, dict[str, Any]]:
        """Read the attachments of some photos. The first value found for a photo takes precedence.

        Args:
            image_ids: The photos.
            feature_directory: Where converted feature files are written.

        Returns:
            The values by record field, then by image id.

        Raises:
            InputError: A file is malformed, or the files of one kind match no photo.
        """
        captions = self._read_entries(self._captions, read_captions, image_ids)
        tags = self._read_entries(self._tags, read_tags, image_ids)
        graphs = self._read_entries(self._graphs, read_scene_graphs, image_ids)
        features = find_features(self._features, image_ids, self._collection, feature_directory)
        return {
            "caption": captions,
            "objects": tags | graphs,
            "features": _require_match(features, self._features, image_ids),
        }


def _require_match(values: dict[str, Any], entries: list[Entry], image_ids: set[str]) -> dict[str, Any]:
    if entries and not values:
        others = f" and {len(entries) - 1:,} more" if len(entries) > 1 else ""
        raise InputError(
            f"Nothing in {entries[0]}{others} is about these questions' photos, such as {min(image_ids)}. "
            "Give files for this benchmark's photos, or leave the option out."
        )
    return values
