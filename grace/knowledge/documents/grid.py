"""Converts a table's rows to facts that keep their column names."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path

from grace.core.errors import InputError
from grace.datasets.tables.rows import HEADER_ROWS, Cells, Line
from grace.knowledge.prose import MAX_ITEM_CHARS, split_paragraph
from grace.knowledge.provenance import Fact
from grace.knowledge.triples import find_triple_columns, is_relation_name, split_triple, verbalise_triple
from grace.text.templates import collapse_whitespace

log = logging.getLogger(__name__)

_TEXT_COLUMN = re.compile(r"(?:fact[ _]?)?text|(?:fact|sentence|statement|passage)s?", re.IGNORECASE)
_SUBJECT_COLUMN = re.compile(r"title|heading|section|topic|subject|entity|name|item", re.IGNORECASE)
_ID_COLUMN = re.compile(r"_?id|uuid|url|#|meta(?:data)?|embedding|unnamed: \d+", re.IGNORECASE)
# Beside a text column these describe the fact. In another table, `source` or `weight` may be the fact.
_METADATA_COLUMN = re.compile(
    r"(?:.*[ _])?(?:id|url|date)|no\.|index|source|link|author|page|category|type|tags?|lang(?:uage)?"
    r"|licen[cs]e|score|confidence|weight|(?:created|updated|modified)(?:[ _](?:at|by|on))?",
    re.IGNORECASE,
)
_OTHER_COLUMN = re.compile(r"description|definition|notes?|rule|value|label", re.IGNORECASE)
_PREAMBLE = re.compile(r"#|```|sep=")  # Comments, code fences and Excel's separator hint are not titles.
_NUMBER = re.compile(r"(?!(?:19|20)\d\d$)[-+]?\d[\d.,]*")  # A year can name a column.


def has_known_column(cells: Sequence[str]) -> bool:
    """Return whether any of `cells` is a common column name, such as `id`, `name` or `text`."""
    patterns = (_TEXT_COLUMN, _SUBJECT_COLUMN, _ID_COLUMN, _METADATA_COLUMN, _OTHER_COLUMN)
    return any(pattern.fullmatch(cell) for pattern in patterns for cell in cells)


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """Find the header, which may follow title rows.

    Args:
        rows: A table's first non-blank rows.

    Returns:
        The header's index, or `None` if the table starts with data.
    """
    filled_rows = [[cell for cell in row if cell] for row in rows]
    for index, names in enumerate(filled_rows):
        is_below_titles = all(len(title) < max(len(names), 2) for title in filled_rows[:index])
        if is_below_titles and (any(map(_TEXT_COLUMN.fullmatch, names)) or find_triple_columns(names)):
            return index
    # A title has one cell, or far fewer than the table. A header may leave its first cell blank.
    width = max(map(len, filled_rows), default=0)
    min_width = max(width // 2 + 1, 2)
    for index, row in enumerate(rows[:-1]):
        if len(filled_rows[index]) + (not row[0]) >= min_width:
            is_data = (
                any(len(cell) > 60 or (cell.endswith(".") and cell.count(" ") > 1) for cell in row)
                or bool(_NUMBER.fullmatch(row[0]) or _NUMBER.fullmatch(filled_rows[index][-1]))
                or any(map(is_relation_name, row))
                or any(a and a == b for other in rows[index + 1 :] for a, b in zip(row, other, strict=False))
            )
            return index if has_known_column(row) or not is_data else None
    return None


def iter_grid_facts(
    path: Path, rows: Iterable[Line], heading: tuple[str, ...] = (), *, has_header: bool = False
) -> Iterator[Fact]:
    """Convert a table to facts.

    Args:
        path: The file, for messages.
        rows: Each row's number and cells.
        heading: The headings above the table.
        has_header: The first row is known to be the header. Otherwise the header is detected.

    Yields:
        The facts of each row. Rows above the header join the heading path of named cells.

    Raises:
        InputError: A cell that is used is unreadable.
    """
    filled_rows = ((number, row) for number, cells in rows if any(row := _clean_cells(cells)))
    first_rows = list(islice(filled_rows, HEADER_ROWS))
    texts = [[cell if isinstance(cell, str) else "" for cell in cells] for _, cells in first_rows]
    index = 0 if has_header and len(texts) > 1 else find_header(texts)
    if index is None:
        for row_number, cells in chain(first_rows, filled_rows):
            checked = _check_cells(path, row_number, {f"column {n}": cell for n, cell in enumerate(cells, 1)})
            yield from _iter_headerless_facts(list(checked.values()), heading, row_number)
        return
    names = texts[index]
    if not has_header:
        log.info("%s: row %d is the header (%.120s).", path.name, first_rows[index][0], ", ".join(names))
    if not any(map(_TEXT_COLUMN.fullmatch, names)) and not find_triple_columns(names):
        titles = (" ".join(filter(None, title)) for title in texts[:index])
        heading += tuple(title for title in titles if not _PREAMBLE.match(title))
    for row_number, cells in chain(first_rows[index + 1 :], filled_rows):
        if cells != names and cells != ["```"]:  # Concatenated exports and printed pages repeat the header.
            named_cells: dict[str, str | ValueError] = dict.fromkeys(names, "")
            for name, cell in zip_longest(names, cells, fillvalue=""):
                previous = named_cells.get(str(name))  # Columns may share a name, or have none.
                if cell and cell != previous:
                    named_cells[str(name)] = (
                        f"{previous}, {cell}" if previous and isinstance(cell, str) else cell
                    )
            yield from iter_row_facts(path, row_number, named_cells, heading)


def iter_row_facts(
    path: Path, row_number: int, cells: Mapping[str, str | ValueError], heading: tuple[str, ...] = ()
) -> Iterator[Fact]:
    """Convert one row to facts.

    Args:
        path: The file, for messages.
        row_number: The row's number.
        cells: The cells by column name, with collapsed whitespace.
        heading: The headings above the table.

    Yields:
        A triple, the sentences of a text column, or the cells with their column names.

    Raises:
        InputError: A cell that is used is unreadable.
    """
    names = list(cells)
    if (indices := find_triple_columns(names)) and all(cells[names[index]] for index in indices):
        triple = _check_cells(path, row_number, {names[index]: cells[names[index]] for index in indices})
        yield from split_triple(verbalise_triple(*triple.values()), row_number, heading)
        return
    names = [name for name in names if cells[name]]
    # pandas writes its index under no name.
    names = [
        name for name in names if not (_ID_COLUMN.fullmatch(name) if name else str(cells[name]).isdigit())
    ]
    text_names = [
        name for name in names if not (_METADATA_COLUMN.fullmatch(name) or _SUBJECT_COLUMN.fullmatch(name))
    ]
    if len(text_names) == 1 and _TEXT_COLUMN.fullmatch(text_names[0]):
        names = [*filter(_SUBJECT_COLUMN.fullmatch, names), *text_names]
        *subjects, text = _check_cells(path, row_number, {name: cells[name] for name in names}).values()
        for _, sentence in split_paragraph([(row_number, text)]):
            yield Fact.from_body(sentence, (*heading, *subjects), row_number)
    elif text_names or not any(map(_TEXT_COLUMN.fullmatch, cells)):  # A row with a blank text is skipped.
        if any(map(_TEXT_COLUMN.fullmatch, names)):
            names = [name for name in names if not _METADATA_COLUMN.fullmatch(name)]
        for group in _group_cells(_check_cells(path, row_number, {name: cells[name] for name in names})):
            text = "; ".join(f"{name}: {cell}" if name else cell for name, cell in group.items())
            yield Fact.from_body("; ".join(group.values()), heading, row_number, text=text, cells=group)


def _clean_cells(cells: Cells) -> list[str | ValueError]:
    return [collapse_whitespace(cell) if isinstance(cell, str) else cell for cell in cells]


def _check_cells(path: Path, row_number: int, cells: Mapping[str, str | ValueError]) -> dict[str, str]:
    """Return the non-empty `cells`. Raise `InputError` if one is unreadable."""
    for name, cell in cells.items():
        if isinstance(cell, ValueError):
            raise InputError(f"{path}, row {row_number}: {name or 'a cell'} {cell}.")
    return {name: str(cell) for name, cell in cells.items() if cell}


def _iter_headerless_facts(cells: list[str], heading: tuple[str, ...], row_number: int) -> Iterator[Fact]:
    if len(cells) >= 3 and is_relation_name(cells[1]):
        yield from split_triple(verbalise_triple(*cells[:3]), row_number, heading)
    else:
        for _, sentence in split_paragraph([(row_number, ", ".join(cells))]):
            yield Fact.from_body(sentence, heading, row_number)


def _group_cells(row: dict[str, str]) -> Iterator[dict[str, str]]:
    """Split a row into parts of about `MAX_ITEM_CHARS`. Each repeats the row's subject cell."""
    if not row:
        return
    subject = next(filter(_SUBJECT_COLUMN.fullmatch, row), next(iter(row)))
    prefix = {subject: row[subject]} if len(row[subject]) <= MAX_ITEM_CHARS else {}
    group = dict(prefix)
    for name, cell in row.items():
        if name in prefix:
            continue
        for _, piece in [(0, cell)] if len(cell) <= MAX_ITEM_CHARS else split_paragraph([(0, cell)]):
            length = sum(len(key) + len(value) + 4 for key, value in [*group.items(), (name, piece)])
            if name in group or (length > MAX_ITEM_CHARS and group != prefix):
                yield group
                group = dict(prefix)
            group[name] = piece
    yield group
