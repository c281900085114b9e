"""Reads rows that are Python objects: dicts, `Record`s or a pandas DataFrame."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from grace.core.errors import InputError
from grace.core.files import PathLike
from grace.core.records import Record, serialize_record
from grace.datasets.tables.columns import match_cells
from grace.datasets.tables.rows import Row, check_row_count, select_columns


class DataFrame(Protocol):
    """A pandas DataFrame, by structure: pandas is not a dependency."""

    @property
    def columns(self) -> Any: ...
    @property
    def iloc(self) -> Any: ...


type RecordSource = PathLike | Iterable[Mapping[str, Any] | Record] | DataFrame


def is_data_frame(source: object) -> bool:
    """Return whether `source` has the interface of a pandas DataFrame."""
    return hasattr(source, "columns") and hasattr(source, "iloc")


def read_memory_rows(source: Any, name: Path, image_directory: Path | None) -> Iterator[Row]:
    """Convert in-memory rows to the plain values that a file reader yields. `source` is not modified.

    Args:
        source: A DataFrame, or an iterable of mappings or `Record`s.
        name: What error messages call `source`.
        image_directory: Where images given as bytes or PIL images are written.

    Yields:
        Each row, numbered from 1.

    Raises:
        InputError: `source` is not a collection of rows, or has no question column.
    """
    if is_data_frame(source):
        source = _iter_frame_rows(source, name)
    elif isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise InputError(
            f"Expected a path, a list of dicts or a DataFrame, not a {type(source).__name__}. "
            'Write rows as [{"image": ..., "question": ..., "answer": ...}, ...].'
        )
    for row_number, row in enumerate(source, 1):
        check_row_count(name, row_number)
        try:
            yield row_number, _convert_row(row, image_directory)
        except (ValueError, RecursionError) as error:
            yield row_number, ValueError(str(error))


def _iter_frame_rows(frame: Any, name: Path) -> Iterator[dict[str, Any]]:
    if frame.index.name is not None and frame.index.name not in frame.columns:  # As after `set_index("id")`.
        frame = frame.reset_index()
    fields = select_columns(name, list(map(str, frame.columns)))
    if "question" not in fields.values():
        raise InputError(f"{name} has no question column. Name the columns image, question and answer.")
    # Column by column: iterating by row would cast integer ids to a common float type.
    keys = [f"answer{index}" if field == "answer" else field for index, field in fields.items()]
    for values in zip(*(frame.iloc[:, index].array for index in fields), strict=True):
        yield dict(zip(keys, values, strict=True))


def _convert_row(row: Any, image_directory: Path | None) -> list[tuple[str, Any]]:
    if isinstance(row, Record):
        row = serialize_record(row)
    if not isinstance(row, Mapping):
        raise ValueError(f"found a {type(row).__name__}, not a dict or a Record")
    return [
        (field, _convert_image(value, image_directory) if field == "image" else _convert_value(value))
        for field, value in match_cells({str(key): value for key, value in row.items()})
    ]


def _convert_image(value: Any, image_directory: Path | None) -> Any:
    from PIL import Image

    from grace.core.photos import store_photo

    if isinstance(value, Mapping):  # Hugging Face's image column.
        value = value.get("bytes") or value.get("path")
    if image_directory is not None and isinstance(value, Image.Image | bytes | bytearray | memoryview):
        return str(store_photo(value, image_directory))
    if isinstance(value, np.ndarray) or not isinstance(path := _convert_value(value), str | None):
        raise ValueError(
            f"image: expected a path, a file's bytes or a PIL image, not a {type(value).__name__}"
        )
    return path


def _convert_value(value: Any) -> Any:
    """Return a copy of `value` in JSON's types, with `None` for each kind of missing value."""
    if isinstance(value, np.floating):  # `item` would widen a float32 0.1 to 0.10000000149.
        value = float(str(value))
    elif isinstance(value, np.generic):
        value = value.item()
    if type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(_convert_value, value.reshape(-1) if isinstance(value, np.ndarray) else value))
    if isinstance(value, Mapping):
        return {key: _convert_value(item) for key, item in value.items()}
    if isinstance(value, date | time | Decimal):
        return str(value).removesuffix(" 00:00:00")
    return os.fspath(value) if isinstance(value, os.PathLike) else value
