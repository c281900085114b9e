"""The result of parsing one table: its records and its bad rows."""

from bisect import insort
from dataclasses import dataclass, field
from pathlib import Path

from grace.core.records import Record, has_answer


@dataclass(frozen=True, slots=True)
class BadRow:
    """A row that failed validation. `answered` is true if it appears to have an answer."""

    file: Path
    row: int
    cause: str
    answered: bool

    def __str__(self) -> str:
        return f"{self.file}, row {self.row}: {self.cause}"


@dataclass
class Sheet:
    """A parsed table.

    Attributes:
        path: The file, or a placeholder name for rows in memory.
        records: The valid records, by the row number that a spreadsheet or editor shows.
        bad_rows: The other rows, in order.
        ignores_choices: True if the table has a `choices` column that does not list allowed answers.
    """

    path: Path
    records: dict[int, Record] = field(default_factory=dict)
    bad_rows: list[BadRow] = field(default_factory=list)
    ignores_choices: bool = False

    def reject_row(self, row_number: int, cause: str) -> None:
        """Move row `row_number` from `records` to `bad_rows`, with `cause` as its error."""
        bad_row = BadRow(self.path, row_number, cause, has_answer(self.records.pop(row_number)))
        insort(self.bad_rows, bad_row, key=lambda other: other.row)
