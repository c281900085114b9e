"""Checks the arguments of `ask`, and the `choices` that apply to every question."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from grace.core.errors import ConfigError, InputError
from grace.core.photos import open_photo, store_photo
from grace.core.records import Record, SceneObject, parse_record
from grace.datasets.tables.choices import parse_choices
from grace.datasets.tables.columns import parse_cells

type Objects = Sequence[str | Mapping[str, Any] | SceneObject]


def create_question(
    photo: Any, question: str, caption: str | None, objects: Objects | None, image_directory: Path
) -> Record:
    """Returns the arguments of `ask` as a test record. An in-memory photo is written to `image_directory`.

    Raises:
        InputError: The photo is unreadable, the question is blank, or nothing is known of the photo.
    """
    if photo is None and not caption and not objects:
        raise InputError("Nothing is known of the photo. Give its file, a caption or some objects.")
    try:
        if photo is not None and not isinstance(photo, str | os.PathLike):
            photo = store_photo(photo, image_directory)
        row = {
            "id": "new",
            "question": question,
            "image": photo and Path(photo).absolute(),
            "caption": caption,
            "objects": [objects] if isinstance(objects, str) else objects,
        }
        record = parse_record(
            parse_cells(row.items(), verbatim=True), number=1, directory=Path(), role="test"
        )
    except ValueError as error:
        raise InputError(f"Cannot ask this ({error}). Correct it, and ask again.") from error
    if record.image:
        open_photo(record.image)
    return record


def apply_choices(records: Sequence[Record], choices: str | Sequence[str] | None) -> list[Record]:
    """Returns `records`, with `choices` on those that have none. A string is read as `--choices` is.

    Raises:
        ConfigError: `choices` has fewer than two distinct answers.
    """
    if choices is None:
        return list(records)
    allowed = (
        parse_choices(choices)
        if isinstance(choices, str)
        else tuple(dict.fromkeys(map(str.strip, map(str, choices))))
    )
    if len(allowed) < 2 or not all(allowed):
        raise ConfigError(f"choices is {list(choices)}. Give at least two different answers, none blank.")
    return [record if record.choices else replace(record, choices=allowed) for record in records]
