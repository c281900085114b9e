"""Streams the rows of JSON and TSV files, so that memory use does not depend on file size."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import ijson
from pydantic import ValidationError

from grace.core.errors import InputError, format_validation_error
from grace.core.progress import track_progress
from grace.datasets.archives import Entry, Stream

MAX_LINE_BYTES = 64 * 2**20

_REMEDY = "Check that it is the right file, unchanged."


def _skip_bom(stream: Stream) -> None:
    if stream.peek().startswith(codecs.BOM_UTF8):
        stream.read(len(codecs.BOM_UTF8))


@contextmanager
def _open_json(entry: Entry) -> Iterator[Stream]:
    try:
        with entry.open() as stream:
            _skip_bom(stream)
            yield stream
    except (ijson.JSONError, UnicodeError) as error:
        cause = str(error).partition("\n")[0][:80]
        raise InputError(
            f"{entry} is not valid JSON in UTF-8 ({cause}). Download it again, or save it as UTF-8."
        ) from error


def iter_json_items(entry: Entry, key: str) -> Iterator[tuple[str, Any]]:
    """Yield (location, item) for a JSON file that is a list, or that has a list under `key`."""
    with _open_json(entry) as stream:
        prefix = "item" if stream.peek().lstrip().startswith(b"[") else f"{key}.item"
        for row_number, row in enumerate(ijson.items(stream, prefix, use_float=True), 1):
            yield f"item {row_number}", row


def iter_json_pairs(entry: Entry) -> Iterator[tuple[str, tuple[str, Any]]]:
    """Yield (location, (key, value)) for a JSON file that is one object."""
    with _open_json(entry) as stream:
        for pair in ijson.kvitems(stream, "", use_float=True):
            yield f"entry {pair[0][:40]!r}", pair


def check_json(entry: Entry) -> None:
    """Parse `entry` to its end in constant memory. Raise `InputError` if it is not valid JSON."""
    with _open_json(entry) as stream:
        list(ijson.items(stream, "a prefix that nothing has"))


def iter_tsv_rows(entry: Entry) -> Iterator[tuple[str, list[bytes]]]:
    """Yield (location, cells) for each non-blank line of a TSV file."""
    with entry.open() as stream:
        _skip_bom(stream)
        for row_number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES), b""), 1):
            if len(line) == MAX_LINE_BYTES:
                raise InputError(
                    f"{entry}, row {row_number}: longer than {MAX_LINE_BYTES:,} bytes. {_REMEDY}"
                )
            if line.strip():
                yield f"row {row_number}", line.strip().split(b"\t")


def _describe_error(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return format_validation_error(error)
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if isinstance(error, UnicodeError):
        return "this is not UTF-8 text"
    return str(error) if isinstance(error, ValueError) else f"a value has the wrong form ({error})"


def parse_rows[T](
    entry: Entry, rows: Iterable[tuple[str, Any]], parse: Callable[[Any], T], description: str
) -> Iterator[T]:
    """Apply a parser to each row of a file, with a progress bar.

    Args:
        entry: The file, for messages.
        rows: (location, row) pairs.
        parse: Converts one row.
        description: What the file should hold, for messages.

    Yields:
        Each parsed row.

    Raises:
        InputError: `parse` failed, or there are no rows. The message names the file and the location.
    """
    location = None
    for location, row in track_progress(rows, label=f"Reading {entry.name}", unit=" rows"):
        try:
            value = parse(row)
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            raise InputError(
                f"{entry}, {location}: cannot be read as {description}: {_describe_error(error)}. {_REMEDY}"
            ) from error
        yield value
    if location is None:
        raise InputError(f"{entry} holds no {description}. {_REMEDY}")
