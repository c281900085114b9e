"""Reads text tables, plain or gzipped: delimited text, JSON and JSON Lines."""

import csv
import gzip
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from grace.core.errors import InputError
from grace.core.files import describe_json_error, translate_read_errors
from grace.datasets.archives import BLOCK_BYTES, DecompressionLimit
from grace.datasets.tables.columns import get_field_name, match_cells
from grace.datasets.tables.rows import Grid, Line, Row, check_row_count

MAX_LINE_CHARS = 16 * 2**20
_SEPARATORS = ",;\t|"


def check_gzip(path: Path) -> None:
    """Raise `InputError` if `path` is corrupt or exceeds the decompression limit, using constant memory."""
    with translate_read_errors(path), gzip.open(path) as file:
        limit = DecompressionLimit(path)
        while block := file.read(BLOCK_BYTES):
            limit.consume_bytes(len(block))


@contextmanager
def _open_text(path: Path) -> Iterator[TextIO]:
    """Open as UTF-8, or as UTF-16 or UTF-32 if the first bytes show it. Code pages are undetectable."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with translate_read_errors(path), opener(path, "rb") as file:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), newline="")
    except UnicodeDecodeError as error:
        excerpt = error.object[max(error.start - 20, 0) : error.end + 20].decode(error.encoding, "replace")
        raise InputError(
            f"{path} is not UTF-8 text (near {excerpt!r}), and its encoding is not stated in it. "
            "Save it with the encoding UTF-8: in Excel, choose 'CSV UTF-8' or an .xlsx workbook."
        ) from error


def _iter_lines(path: Path, file: TextIO) -> Iterator[str]:
    for row_number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS), ""), 1):
        check_row_count(path, row_number)
        if len(line) == MAX_LINE_CHARS:
            raise InputError(
                f"{path}, row {row_number}: is past the limit of {MAX_LINE_CHARS:,} characters. "
                "Write one question on each line, with the name of its photo and not the content."
            )
        yield line


def split_delimited_lines(path: Path, separator: str, *, strict: bool) -> Iterator[Line]:
    """Yield each row's number and cells. With `strict`, raise `InputError` at a stray quotation mark."""
    row_number = 0
    with _open_text(path) as file:
        reader = csv.reader(
            _iter_lines(path, file), delimiter=separator, skipinitialspace=True, strict=strict
        )
        try:
            for row_number, cells in enumerate(reader, 1):
                yield row_number, cells
        except csv.Error as error:  # The next row's start is unknown, so this one cannot be skipped.
            raise InputError(
                f"{path}, row {row_number + 1}: a quotation mark is out of place ({error}). "
                'Put quotes around the whole cell, and double those inside it: """Stop"" is on what?"'
            ) from error


def read_delimited_rows(path: Path) -> Iterator[Row]:
    """Stream a CSV-like file, using the separator with which its header names the most fields.

    Args:
        path: The file.

    Returns:
        An iterator of rows.

    Raises:
        InputError: The file has an unknown encoding, no header or unbalanced quotes.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    grids = {
        separator: Grid.from_lines(split_delimited_lines(path, separator, strict=False))
        for separator in _SEPARATORS
    }
    separator = max(grids, key=lambda candidate: grids[candidate].field_count)
    return Grid.from_lines(split_delimited_lines(path, separator, strict=True)).iter_rows(path, ragged=False)


def _convert_object(row_number: int, item: Any) -> Row:
    """Convert a JSON value to a row, which holds an error unless the value is an object."""
    if not isinstance(item, dict):
        return row_number, ValueError(f"found a {type(item).__name__}, not an object")
    try:
        return row_number, match_cells(item)
    except ValueError as error:
        return row_number, error


def read_jsonl_rows(path: Path) -> Iterator[Row]:
    """Stream a JSON Lines file.

    Args:
        path: The file.

    Yields:
        A row for each non-blank line. Invalid JSON gives a row that holds the error.

    Raises:
        InputError: The file has an unknown encoding, or exceeds a size limit.
    """
    with _open_text(path) as file:
        for row_number, line in enumerate(_iter_lines(path, file), 1):
            if text := line.lstrip("\ufeff").strip():  # Concatenated files keep their byte-order marks.
                try:
                    item = json.loads(text)
                except (ValueError, RecursionError) as error:
                    yield (
                        row_number,
                        ValueError(
                            f"this is not JSON ({describe_json_error(error)}); write one object a line"
                        ),
                    )
                else:
                    yield _convert_object(row_number, item)


def read_json_rows(path: Path) -> Iterator[Row]:
    """Read a JSON document, or JSON Lines with the suffix `.json`.

    Args:
        path: The file.

    Returns:
        An iterator of rows.

    Raises:
        InputError: The file is not JSON, or does not hold exactly one list of questions.
    """
    with _open_text(path) as file:
        text = file.read()
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", None) == "Extra data":  # Several tools give JSON Lines this suffix.
            return read_jsonl_rows(path)
        line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(
            f"{path}{line}: this is not JSON ({describe_json_error(error)}). Correct it."
        ) from error
    items = _extract_objects(path, document)
    check_row_count(path, len(items))
    return (_convert_object(row_number, item) for row_number, item in enumerate(items, 1))


def _extract_objects(path: Path, document: Any) -> list[Any]:
    """Return the row objects of a list, a list under one key, a mapping by id, or pandas' columns."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict):
        values = list(document.values())
        lists = [value for value in values if isinstance(value, list) and value and _is_row(value[0])]
        if len(lists) == 1:
            return lists[0]
        if values and all(map(_is_row, values)):
            return [row if _has_field(row, "id") else row | {"id": key} for key, row in document.items()]
        if not lists and _is_row(document):
            if all(isinstance(value, dict) for value in values):
                keys = dict.fromkeys(key for column in values for key in column)
                return [{name: column.get(key) for name, column in document.items()} for key in keys]
            if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
                return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
            return [document]
    raise InputError(
        f"{path} does not hold one list of questions. "
        'Write it as [{"image": ..., "question": ..., "answer": ...}, ...].'
    )


def _has_field(row: dict[str, Any], field: str) -> bool:
    return field in map(get_field_name, row)


def _is_row(value: Any) -> bool:
    return isinstance(value, dict) and _has_field(value, "question")
