"""Image ids, and the file names that go with them."""

import re

from grace.core.records import format_number
from grace.datasets.benchmarks import Collection

_SUFFIXES = re.compile(r"(\.jpg)?(\.np[yz])?$", re.IGNORECASE)
_COCO_ID = re.compile(r"(?:COCO_[a-z]+\d{4}_)?0*(\d{1,12})", re.ASCII)
_COCO_PHOTO = re.compile(r"(?:COCO_[a-z]+\d{4}_)?\d{12}", re.ASCII)
_COCO_DIRECTORY = re.compile(r"[a-z]+\d{4}", re.ASCII)
_GQA_ID = re.compile(r"n?\d{1,12}", re.ASCII)


def format_id(value: object) -> str:
    """Return a string or integral `value` as text. Raise `ValueError` for any other value."""
    text = format_number(value)
    if not isinstance(text, str) or (isinstance(value, float) and not value.is_integer()):
        raise ValueError(f"{str(value)[:40]} is not an id")
    return text


def extract_image_id(name: str, collection: Collection) -> str | None:
    """Extract an image id, which is safe to use in a file name.

    Args:
        name: Text such as `391895`, `COCO_val2014_000000391895.jpg` or `n54424.npy`.
        collection: The photo collection.

    Returns:
        The id, or `None` if `name` does not match the collection's pattern.
    """
    stem = _SUFFIXES.sub("", name.strip())
    if collection == "gqa":
        return stem if _GQA_ID.fullmatch(stem) else None
    return match[1] if (match := _COCO_ID.fullmatch(stem)) else None


def parse_image_id(value: object, collection: Collection) -> str:
    """Return the image id in a row's `value`. Raise `ValueError` if it is not an id of `collection`."""
    if (image_id := extract_image_id(format_id(value), collection)) is None:
        raise ValueError(f"{str(value)[:40]!r} is not a {collection.upper()} image id")
    return image_id


def extract_photo_id(name: str, collection: Collection) -> str | None:
    """Return the image id of the photo file `name`, or `None`.

    A COCO name must have 12 digits, because GQA has photos with names such as `42.jpg`.
    """
    stem, _, suffix = name.partition(".")
    if suffix.lower() != "jpg" or (collection == "coco" and not _COCO_PHOTO.fullmatch(stem)):
        return None
    return extract_image_id(stem, collection)


def build_coco_path(directory: str, image_id: str) -> str:
    """Return a photo's official path, such as `val2014/COCO_val2014_000000391895.jpg`.

    Args:
        directory: A COCO directory, such as `val2014`.
        image_id: The photo's id.

    Returns:
        The relative path.

    Raises:
        ValueError: `directory` is not a COCO directory name.
    """
    if not _COCO_DIRECTORY.fullmatch(directory):
        raise ValueError(f"{directory[:40]!r} is not a COCO directory, such as val2014")
    prefix = "" if directory.endswith("2017") else f"COCO_{directory}_"
    return f"{directory}/{prefix}{image_id:0>12}.jpg"
