"""Finds the photos that questions are about."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from grace.core.files import write_atomically
from grace.core.progress import track_progress
from grace.datasets.archives import Entry, open_entries
from grace.datasets.benchmarks import Collection
from grace.datasets.image_ids import extract_photo_id
from grace.datasets.inventory import Inventory


def _select_photos(entries: Iterable[Entry], image_ids: set[str], collection: Collection) -> dict[str, Entry]:
    """Return the first entry for each of `image_ids`, consuming no more of `entries` than necessary."""
    selected: dict[str, Entry] = {}
    for entry in entries if image_ids else ():
        if (image_id := extract_photo_id(entry.name, collection)) in image_ids:
            selected.setdefault(str(image_id), entry)
            if len(selected) == len(image_ids):
                break
    return selected


def find_photos(
    official_paths: Mapping[str, str],
    inventories: Sequence[Inventory],
    collection: Collection,
    output_directory: Path,
) -> dict[str, Path]:
    """Locate photos by image id. COCO 2014 and 2017 share their photos and ids, so either matches.

    Args:
        official_paths: The official relative path of each photo, by image id.
        inventories: Where to search, besides `output_directory`.
        collection: The photo collection.
        output_directory: Archived photos are extracted to their official paths under it. Others are used in
            place.

    Returns:
        The file of each photo that was found, by image id.

    Raises:
        InputError: An archive is corrupt.
    """
    searched = [*inventories, Inventory(output_directory)] if output_directory.is_dir() else inventories
    plain_entries = (
        entry for inventory in searched for entry in inventory.unarchived_entries if entry.is_plain
    )
    paths = {
        image_id: entry.path
        for image_id, entry in _select_photos(plain_entries, set(official_paths), collection).items()
    }
    all_entries = chain.from_iterable(inventory.iter_entries() for inventory in inventories)
    archived_ids = {
        entry: key
        for key, entry in _select_photos(all_entries, set(official_paths) - set(paths), collection).items()
    }
    for entry, stream in track_progress(
        open_entries(archived_ids), label="Unpacking", unit=" photos", total=len(archived_ids)
    ):
        paths[archived_ids[entry]] = output_directory / official_paths[archived_ids[entry]]
        with (
            write_atomically(paths[archived_ids[entry]]) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            shutil.copyfileobj(stream, file)
    return paths
