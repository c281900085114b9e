"""Captions in COCO's formats, and captions and tags in PICa's TSV files."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from grace.core.records import MAX_CAPTION_CHARS, MAX_OBJECTS, SceneObject
from grace.datasets.archives import Entry
from grace.datasets.benchmarks import Collection
from grace.datasets.image_ids import parse_image_id
from grace.datasets.rows import iter_json_items, iter_tsv_rows, parse_rows

# The file names to select in a directory or archive. COCO's also has instances_*.json, PICa's *.lineidx.
CAPTION_FILES = re.compile(r"caption.*\.json$|(?<!\.score\.json)\.tsv$", re.IGNORECASE)
TAG_FILES = re.compile(r"\.tsv$", re.IGNORECASE)

_CAPTION = TypeAdapter(Annotated[str, Field(max_length=MAX_CAPTION_CHARS)])


def _read_pica_rows(
    entry: Entry, collection: Collection, convert: Callable[[list[dict[str, Any]]], Any], description: str
) -> Iterator[tuple[str, Any]]:
    def parse_row(cells: list[bytes]) -> tuple[str, Any]:
        try:  # A spreadsheet puts quotes around the JSON.
            texts = next(csv.reader([b"\t".join(cells).decode()], delimiter="\t"))
        except csv.Error as error:
            raise ValueError("the row is too long, or its lines end in a bare CR") from error
        if len(texts) != 2 or not texts[1].lstrip().startswith("["):
            raise ValueError("expected an image id, a tab and a JSON list")
        return parse_image_id(texts[0], collection), convert(json.loads(texts[1]))

    return parse_rows(entry, iter_tsv_rows(entry), parse_row, description)


def _get_first_caption(items: list[dict[str, Any]]) -> str:
    texts = (" ".join(_CAPTION.validate_python(item["caption"]).split()) for item in items)
    return next(filter(None, texts), "")


def read_captions(entry: Entry, collection: Collection) -> Iterator[tuple[str, str]]:
    """Stream a caption file.

    Args:
        entry: COCO's JSON or PICa's TSV.
        collection: The photo collection of the image ids.

    Returns:
        An iterator of (image id, caption) pairs, without blank captions.

    Raises:
        InputError: The file is malformed, or is for another collection.
    """

    def parse_row(row: dict[str, Any]) -> tuple[str, str]:
        return parse_image_id(row["image_id"], collection), _get_first_caption([row])

    def check_photo(row: dict[str, Any]) -> None:
        if "coco_url" in row:
            raise ValueError("these are COCO's photos, whose ids name other photos in GQA")

    if not entry.name.lower().endswith(".json"):
        pairs = _read_pica_rows(entry, collection, _get_first_caption, "captions in PICa's TSV format")
    else:
        if collection == "gqa" and (photos := list(islice(iter_json_items(entry, "images"), 1))):
            list(parse_rows(entry, photos, check_photo, "captions for GQA"))
        pairs = parse_rows(
            entry, iter_json_items(entry, "annotations"), parse_row, "captions in COCO's format"
        )
    return ((image_id, caption) for image_id, caption in pairs if caption)


def read_tags(entry: Entry, collection: Collection) -> Iterator[tuple[str, tuple[SceneObject, ...]]]:
    """Stream one of PICa's tag files.

    Args:
        entry: The TSV file.
        collection: The photo collection of the image ids.

    Returns:
        An iterator of (image id, objects) pairs.

    Raises:
        InputError: The file is malformed.
    """

    def parse_objects(items: list[dict[str, Any]]) -> tuple[SceneObject, ...]:
        if len(items) > MAX_OBJECTS:
            raise ValueError(f"more than {MAX_OBJECTS:,} tags")
        return tuple(SceneObject(label=label) for label in dict.fromkeys(item["class"] for item in items))

    return _read_pica_rows(entry, collection, parse_objects, "tags in PICa's TSV format")
