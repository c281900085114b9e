"""Reads tables of facts: delimited text, workbooks and JSON Lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from grace.core.errors import InputError
from grace.core.files import read_jsonl
from grace.datasets.tables.rows import HEADER_ROWS, Line
from grace.datasets.tables.text import split_delimited_lines
from grace.knowledge.documents.grid import find_header, has_known_column, iter_grid_facts, iter_row_facts
from grace.knowledge.plain import read_plain_text
from grace.knowledge.provenance import Fact
from grace.knowledge.triples import find_triple_columns, is_relation_name
from grace.text.templates import collapse_whitespace

_SEPARATORS = "\t;|,"  # Commas come last, because prose has them too.
_DEFAULT_SHEET_NAME = re.compile(
    r"(?:sheet|table|tabelle|feuil|hoja|foglio|blad|planilha) ?\d*", re.IGNORECASE
)
_PREDICATE = re.compile(r"[a-z]|.*[a-z][A-Z]")  # Such as `grows in` or `GrowsIn`, and unlike `Colour`.


def read_delimited(path: Path) -> Iterator[Fact]:
    """Read a CSV or TSV file.

    Args:
        path: The file.

    Returns:
        The facts of its rows. Headerless triples, and lines of prose, are read as in a text file.

    Raises:
        InputError: The file is unreadable, or a row has a stray quotation mark or separator.
    """
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))
    samples = {separator: _read_sample(path, separator) for separator in _SEPARATORS}
    separator = max(samples, key=lambda candidate: _score_separator(samples[candidate]))
    if not _score_separator(samples[separator]):
        separator = "\t"  # One column: commas belong to the text.
    rows = samples[separator]
    header_index = find_header(rows)
    header = [] if header_index is None else rows[header_index]
    if find_triple_columns(header):
        if separator == "\t":  # Such files rarely escape their quotation marks.
            return read_plain_text(path, skips_title=True)
        return iter_grid_facts(path, split_delimited_lines(path, separator, strict=True))
    if _is_headerless_triples(rows, header, separator):
        return read_plain_text(path)
    rows_stream = split_delimited_lines(path, separator, strict=bool(header))
    return iter_grid_facts(path, _check_row_widths(path, rows_stream, len(header)))


def _read_sample(path: Path, separator: str) -> list[list[str]]:
    lines = split_delimited_lines(path, separator, strict=False)
    rows = ([collapse_whitespace(str(cell)) for cell in cells] for _, cells in lines)
    return list(islice(filter(any, rows), HEADER_ROWS))


def _score_separator(rows: Sequence[Sequence[str]]) -> int:
    """Return the number of `rows` with the most common width, or 0 if they do not form columns."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    row_count = max(widths.values(), default=0)
    has_header = any(len(row) > 1 and (has_known_column(row) or find_triple_columns(row)) for row in rows)
    return row_count if has_header or 2 * widths.total() > len(rows) else 0


def _is_headerless_triples(rows: Sequence[Sequence[str]], header: Sequence[str], separator: str) -> bool:
    if any(is_relation_name(cell) for row in rows if len(row) >= 3 for cell in row[:2]):
        return True
    if separator != "\t" or max(map(len, rows), default=0) < 3:
        return False
    return len(header) < 3 or (bool(_PREDICATE.match(header[1])) and not has_known_column(header))


def _check_row_widths(path: Path, rows: Iterator[Line], width: int) -> Iterator[Line]:
    for row_number, cells in rows:
        if width and any(str(cell).strip() for cell in cells[width:]):
            raise InputError(
                f"{path}, row {row_number}: has {len(cells)} cells, and the header has {width}. "
                "Put quotes around a text that holds the separator."
            )
        yield row_number, cells


def read_workbook(path: Path) -> Iterator[Fact]:
    """Yield the facts of each visible sheet. Among several sheets, a sheet's name is a heading."""
    from grace.datasets.tables.workbook import open_sheets

    with open_sheets(path) as sheets:
        for title, rows in sheets.items():
            is_heading = len(sheets) > 1 and not _DEFAULT_SHEET_NAME.fullmatch(title)
            yield from iter_grid_facts(path, rows, (title,) if is_heading else ())


def read_json_lines(path: Path) -> Iterator[Fact]:
    """Yield the facts of a JSON Lines file, whose keys are the column names."""
    for line_number, row in read_jsonl(path):
        cells = {_clean_text(name): _clean_text(_format_value(value)) for name, value in row.items()}
        yield from iter_row_facts(path, line_number, cells)


def _clean_text(text: str) -> str:
    return collapse_whitespace(text.encode(errors="replace").decode())  # JSON can hold a lone surrogate.


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {text}" for name, item in value.items() if (text := _format_value(item)))
    if isinstance(value, list):
        return ", ".join(filter(None, map(_format_value, value)))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)
