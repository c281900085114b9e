"""Reads Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.utils import range_boundaries

from grace.core.errors import GraceError, InputError
from grace.core.files import translate_read_errors
from grace.datasets.archives import DecompressionLimit
from grace.datasets.tables.cells import format_cell
from grace.datasets.tables.rows import Grid, Line, Row

MAX_COLUMNS = 1_000

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_RECALCULATE = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


def read_workbook_rows(path: Path) -> Iterator[Row]:
    """Stream the only visible sheet that has a header.

    Args:
        path: The workbook.

    Yields:
        Each row, with its cells as displayed text.

    Raises:
        InputError: The workbook is corrupt or too large, or does not have exactly one such sheet.
    """
    with open_sheets(path) as sheets:
        yield from _find_grid(path, sheets).iter_rows(path, ragged=True)


@contextmanager
def open_sheets(path: Path) -> Iterator[dict[str, Iterator[Line]]]:
    """Open a workbook, and convert parser errors in the block to `InputError`.

    Args:
        path: The workbook.

    Yields:
        The rows of each visible sheet, by its title.

    Raises:
        InputError: The workbook is corrupt or too large.
    """
    with translate_read_errors(path):
        data = path.read_bytes()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and charts that it drops.
            yield _load_sheets(path, data)
    except GraceError:
        raise
    except Exception as error:  # A damaged workbook can raise any of the zip and XML parsers' errors.
        raise InputError(
            f"{path} is not a valid .xlsx workbook ({error}). Save it again as one, without a password."
        ) from error


def _load_sheets(path: Path, data: bytes) -> dict[str, Iterator[Line]]:
    archive = zipfile.ZipFile(BytesIO(data))
    DecompressionLimit(path).consume_bytes(sum(member.file_size for member in archive.infolist()))
    # openpyxl loads either formulas or cached results. Both are needed to detect a missing result.
    results, formulas = (
        load_workbook(BytesIO(data), read_only=True, data_only=data_only) for data_only in (True, False)
    )
    uncalculated = bool(_RECALCULATE.search(archive.read("xl/workbook.xml")))
    return {
        sheet.title: _iter_lines(sheet, formulas[sheet.title], archive, uncalculated)
        for sheet in results.worksheets
        if sheet.sheet_state == "visible"
    }


def _find_grid(path: Path, sheets: dict[str, Iterator[Line]]) -> Grid:
    grids = {title: Grid.from_lines(lines) for title, lines in sheets.items()}
    if len(tables := [title for title, grid in grids.items() if grid.field_count]) > 1:
        raise InputError(
            f"{path} has questions on several sheets: {', '.join(tables)}. "
            "Save each as a file of its own, or hide all but one."
        )
    return max(grids.values(), key=lambda grid: grid.field_count)


def _iter_lines(sheet: Any, formulas: Any, archive: zipfile.ZipFile, uncalculated: bool) -> Iterator[Line]:
    """Yield each row's cells, repeating a vertically merged cell in every row that it spans."""
    merges_by_row: dict[int, list[tuple[int, int]]] = {}
    for reference in _MERGED.findall(archive.read(sheet._worksheet_path)):
        column, top, _, bottom = range_boundaries(reference.decode())
        merges_by_row.setdefault(top, []).append((column - 1, bottom))
    for view in (sheet, formulas):
        view.reset_dimensions()  # Some writers declare too small a range, which would drop rows.
    active_merges: dict[int, tuple[int, str | ValueError]] = {}
    for row_number, (row, sources) in enumerate(zip(sheet.rows, formulas.rows, strict=True), 1):
        pairs = zip(row[:MAX_COLUMNS], sources, strict=False)
        cells = [_read_cell(cell, source.data_type == "f", uncalculated) for cell, source in pairs]
        for index, bottom in merges_by_row.get(row_number, ()):
            if index < len(cells):
                active_merges[index] = bottom, cells[index]
        active_merges = {
            index: (bottom, cell) for index, (bottom, cell) in active_merges.items() if bottom >= row_number
        }
        if any(cells):
            cells += [""] * (max(active_merges, default=0) + 1 - len(cells))
            for index, (_, cell) in active_merges.items():
                cells[index] = cell
        yield row_number, cells


def _read_cell(cell: Any, is_formula: bool, uncalculated: bool) -> str | ValueError:
    """Return a cell's text, or its error: an unreadable cell matters only if its column is used."""
    value = cell.value
    # A script that writes a formula stores no result, or a zero and a request to calculate on opening.
    if is_formula and ((value is None and cell.data_type != "str") or (uncalculated and value == 0)):
        return ValueError(
            "is a formula with no stored result; open the workbook in a spreadsheet and save it"
        )
    if value is None:
        return ""
    if cell.data_type == "e":
        return ValueError(f"shows the error {value}; correct the cell")
    try:
        return format_cell(value, "@" if isinstance(value, str) else cell.number_format)
    except ValueError as error:
        return error
