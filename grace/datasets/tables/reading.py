"""Parses a user's table, in any supported format or in memory, into records and bad rows."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from grace.core.errors import InputError
from grace.core.progress import track_progress
from grace.core.records import Record, Role, check_new_id, intern_values, parse_record, raise_problems
from grace.datasets.tables.choices import attach_choices
from grace.datasets.tables.columns import parse_cells
from grace.datasets.tables.memory import RecordSource, is_data_frame, read_memory_rows
from grace.datasets.tables.paths import FileFinder
from grace.datasets.tables.rows import Row
from grace.datasets.tables.sheet import BadRow, Sheet
from grace.datasets.tables.text import check_gzip, read_delimited_rows, read_json_rows, read_jsonl_rows

_DELIMITED_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (*_DELIMITED_SUFFIXES, *_WORKBOOK_SUFFIXES, ".json", ".parquet")
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")


def read_table(source: RecordSource, role: Role) -> list[Record]:
    """Read every row of a table as a record.

    Args:
        source: The table.
        role: What each row must contain; see `parse_record`.

    Returns:
        The records, in row order.

    Raises:
        InputError: The table is unreadable or has a bad row.
    """
    sheet = read_sheet(source, role)
    raise_problems([str(row) for row in sheet.bad_rows], "Correct or remove these rows.")
    return list(sheet.records.values())


def read_sheet(
    source: RecordSource,
    role: Role,
    *,
    image_directory: Path | None = None,
    first_id: int = 1,
    read_choices: bool = True,
    is_pool: bool = False,
) -> Sheet:
    """Read a table, collecting its bad rows instead of raising on them.

    Args:
        source: The table. Relative paths in it start from the file's directory or, for rows in memory,
            from the working directory.
        role: What each row must contain; see `parse_record`.
        image_directory: Where in-memory images are written. With `None` they are bad rows.
        first_id: The default id of the first row. Later rows count up from it, bad rows included.
        read_choices: False ignores a `choices` column.
        is_pool: Check answers against choices as for the role `pool`, although rows may lack an answer.

    Returns:
        The valid records and the bad rows.

    Raises:
        InputError: The table as a whole is unreadable or empty.
    """
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        rows, directory = _read_file_rows(path, suffix), path.absolute().parent
        is_portable = suffix in TABLE_SUFFIXES
        verbatim = not is_portable
    else:
        path = Path("<pool rows>" if is_pool or role == "pool" else "<question rows>")
        rows, directory = read_memory_rows(source, path, image_directory), Path.cwd()
        is_portable, verbatim = False, not is_data_frame(source)
    sheet = Sheet(path)
    first_row_by_id: dict[str, int] = {}
    interned: dict[Any, Any] = {}
    choice_cells: dict[int, Any] = {}
    tracked_rows = track_progress(rows, label=f"Reading {path.name}", unit=" rows")
    for default_id, (row_number, cells) in enumerate(tracked_rows, first_id):
        values: dict[str, Any] = {}
        try:
            if isinstance(cells, ValueError):
                raise cells
            values = parse_cells((cell for cell in cells if cell[0] != "choices"), verbatim=verbatim)
            record = parse_record(values, number=default_id, directory=directory, role=role)
            check_new_id(record.id, row_number, first_row_by_id)
            sheet.records[row_number] = intern_values(record, interned)
            choice_cells.update((row_number, cell) for field, cell in cells if field == "choices")
        except (ValueError, RecursionError) as error:
            is_answered = not values or bool(values.get("answers"))
            sheet.bad_rows.append(BadRow(path, row_number, str(error), is_answered))
    if not (sheet.records or sheet.bad_rows):
        raise InputError(f"{path} holds no records. Give each question a row.")
    if read_choices:
        attach_choices(sheet, choice_cells, "pool" if is_pool else role, verbatim=verbatim)
    _resolve_paths(sheet, directory, is_portable)
    return sheet


def _read_file_rows(path: Path, suffix: str) -> Iterator[Row]:
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(
            f"{path} is a {suffix} file, which GRACE cannot read. Save it as .xlsx or CSV UTF-8."
        )
    if suffix in _WORKBOOK_SUFFIXES:
        from grace.datasets.tables.workbook import read_workbook_rows

        return read_workbook_rows(path)
    if suffix == ".parquet":
        from grace.datasets.tables.parquet import read_parquet_rows

        return read_parquet_rows(path)
    if path.suffix.lower() == ".gz":
        check_gzip(path)
    if suffix in _DELIMITED_SUFFIXES:
        return read_delimited_rows(path)
    return read_json_rows(path) if suffix == ".json" else read_jsonl_rows(path)


def _resolve_paths(sheet: Sheet, directory: Path, is_portable: bool) -> None:
    finder = FileFinder(directory, portable=is_portable)
    if is_portable:
        finder.detect_photo_directory(record.image for record in sheet.records.values() if record.image)
    all_paths = (path for r in sheet.records.values() for path in (r.image, r.features) if path)
    resolved, ambiguous = finder.find_all(all_paths)
    for row_number, record in list(sheet.records.items()):
        paths = (record.image, record.features)
        if causes := [ambiguous[path] for path in paths if path in ambiguous]:
            sheet.reject_row(row_number, causes[0])
        elif any(path in resolved for path in paths):
            image, features = (path and resolved.get(path, path) for path in paths)
            sheet.records[row_number] = replace(record, image=image, features=features)
