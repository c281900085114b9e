"""The row type that every format's reader yields, and header detection for grids of cells."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from grace.core.errors import InputError
from grace.datasets.tables.columns import get_field_name, match_columns

log = logging.getLogger(__name__)

MAX_ROWS = 2_000_000
HEADER_ROWS = 50  # The header must be within this many rows; a title may precede it.

# A row's displayed number, with its (field, value) pairs or the error that prevented reading them.
Row = tuple[int, list[tuple[str, Any]] | ValueError]
Cells = Sequence[str | ValueError]
Line = tuple[int, Cells]


def check_row_count(path: Path, row_count: int) -> None:
    """Raise `InputError` if the table at `path` has a `row_count` above `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows, which is the limit. Split it.")


def select_columns(path: Path, names: Sequence[str]) -> dict[int, str]:
    """Match a table's header, and log the unused columns in case one is misspelt.

    Args:
        path: The table, for messages.
        names: The column names.

    Returns:
        The field of each used column, by column index.

    Raises:
        InputError: The header is ambiguous.
    """
    try:
        columns = match_columns(tuple(names))
    except ValueError as error:
        raise InputError(f"In {path}, {error}.") from error
    if unused_names := [
        name.strip()[:40] for index, name in enumerate(names) if name.strip() and index not in columns
    ]:
        log.info("These columns of %s are not used: %s.", path.name, ", ".join(unused_names[:20]))
    return columns


@dataclass(frozen=True)
class Grid:
    """A sheet split into header and body. `field_count` is the header's field count, or 0 without one."""

    names: list[str]
    field_count: int
    body: Iterable[Line]

    @classmethod
    def from_lines(cls, lines: Iterator[Line]) -> "Grid":
        """Split `lines` at the row that names the most fields: `question` and at least one other."""
        first_lines = list(islice(lines, HEADER_ROWS))
        names = [[cell if isinstance(cell, str) else "" for cell in cells] for _, cells in first_lines]
        field_sets = [set(filter(None, map(get_field_name, filter(None, row)))) for row in names]
        counts = [len(fields) if "question" in fields and len(fields) > 1 else 0 for fields in field_sets]
        if not any(counts):
            return cls(max(names, key=lambda row: sum(map(bool, row)), default=[]), 0, ())
        index = counts.index(max(counts))
        return cls(names[index], counts[index], chain(first_lines[index + 1 :], lines))

    def iter_rows(self, path: Path, *, ragged: bool) -> Iterator[Row]:
        """Stream the body, skipping blank rows and repeated headers.

        Args:
            path: The table, for messages.
            ragged: Allow rows longer than the header. In delimited text they indicate an unquoted separator.

        Yields:
            Each row.

        Raises:
            InputError: The table has no header, an ambiguous header or too many rows.
        """
        if not self.field_count:
            column_names = ", ".join(name.strip() for name in self.names if name.strip())[:120]
            raise InputError(
                f"{path} has no header that names a question column and a photo column"
                f"{f' (it has: {column_names})' if column_names else ''}. "
                "Name the columns image, question and answer, and give each question a row."
            )
        columns = select_columns(path, self.names)
        header = [
            (field, self.names[index]) for index, field in columns.items()
        ]  # Repeated headers are skipped.
        after_answer = max(
            (index + 1 for index, field in columns.items() if field in ("answer", "answers")), default=0
        )
        is_next_unnamed = (
            after_answer > 0 and not "".join(self.names[after_answer : after_answer + 1]).strip()
        )
        for row_number, cells in self.body:
            check_row_count(path, row_number)
            used_cells = [(field, cells[index]) for index, field in columns.items() if index < len(cells)]
            if not any(_is_filled(cell) for _, cell in used_cells) or used_cells == header:
                continue
            if not ragged and len(cells) > len(self.names):
                cause = f"has {len(cells)} cells, and the header has {len(self.names)}"
                yield row_number, ValueError(f"{cause}; put quotes around a text that holds the separator")
            elif is_next_unnamed and any(map(_is_filled, cells[after_answer : after_answer + 1])):
                cause = "has a value beside its answer, in a column with no name"
                yield row_number, ValueError(f"{cause}; name that column 'answer 2', or 'notes'")
            else:
                errors = (
                    ValueError(f"{field}: {cell}")
                    for field, cell in used_cells
                    if not isinstance(cell, str) and field != "choices"  # `attach_choices` judges those.
                )
                yield row_number, next(errors, None) or used_cells


def _is_filled(cell: str | ValueError) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())
