"""A knowledge item with its location and structure, and compact storage for those fields."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

MAX_HEADING_CHARS = 160

_COMPACT_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


class Triple(NamedTuple):
    """A triple as readable text, such as `("ladder", "is used for", "paint ceiling")`."""

    head: str
    relation: str
    tail: str


@dataclass(slots=True)
class Fact:
    """One knowledge item.

    Attributes:
        text: The text that is embedded and shown in prompts: the heading path, then the body.
        source: The file's name, or its path relative to the directory that was given. It is `"implicit"` for
            a reasoner's fact, and `None` in a format 1 knowledge base.
        line: The line, row, paragraph or page on which the item starts, counted from 1. `None` if unknown.
        is_page: Whether `line` is a page number.
        triple: The head, relation and tail, or `None` for prose.
        heading: The headings, lead-in sentences and parent list items above the item, outermost first.
        body: The item's own text, without heading path and column names. It defaults to `text`.
        cells: The cells in `text` by column name, the row's subject first. It is empty for a text column.
    """

    text: str
    source: str | None = None
    line: int | None = None
    is_page: bool = False
    triple: Triple | None = None
    heading: tuple[str, ...] = ()
    body: str = ""
    cells: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.body = self.body or self.text

    @classmethod
    def from_body(
        cls, body: str, heading: tuple[str, ...], line: int, text: str = "", **fields: Any
    ) -> "Fact":
        """Create a fact whose text starts with its heading path, as in `Rules > Blue bin: Tins`.

        Args:
            body: The item's own text.
            heading: The heading path. Beyond `MAX_HEADING_CHARS`, the text omits the outer headings.
            line: The line, row or page.
            text: What follows the heading path in the text. It defaults to `body`.
            **fields: Other attributes.

        Returns:
            The fact.
        """
        heading = tuple(part[:MAX_HEADING_CHARS] for part in heading if part)
        shown = heading
        while len(shown) > 1 and len(" > ".join(shown)) > MAX_HEADING_CHARS:
            shown = shown[1:]
        prefix = f"{' > '.join(shown)}: " if shown else ""
        return cls(prefix + (text or body), line=line, heading=heading, body=body, **fields)


@dataclass(frozen=True, eq=False)
class ProvenanceTable:
    """Every field but `text` of a sequence of facts, as JSON rows in one buffer: about 90 bytes a triple.

    Attributes:
        data: [bytes] uint8 The concatenated rows.
        offsets: [facts + 1] int64 The start of each row, and the end of the last.
    """

    data: np.ndarray
    offsets: np.ndarray

    @classmethod
    def create_blank(cls, fact_count: int) -> "ProvenanceTable":
        """Return a table of `fact_count` facts whose provenance is unknown."""
        return cls(np.zeros(0, np.uint8), np.zeros(fact_count + 1, np.int64))

    def append_facts(self, facts: Iterable[Fact]) -> "ProvenanceTable":
        """Return a new table with a row added for each of `facts`."""
        rows = [_encode_row(fact) for fact in facts]
        ends = self.offsets[-1] + np.cumsum([len(row) for row in rows], dtype=np.int64)
        data = np.frombuffer(b"".join(rows), np.uint8)
        return ProvenanceTable(np.concatenate([self.data, data]), np.concatenate([self.offsets, ends]))

    def get_fact(self, index: int, text: str) -> Fact:
        """Return the fact in row `index`, whose text is `text`."""
        row = self.data[self.offsets[index] : self.offsets[index + 1]].tobytes()
        if not row:
            return Fact(text)
        source, line, is_page, triple, heading, body, cells = json.loads(row)
        return Fact(
            text, source, line, bool(is_page), triple and Triple(*triple), tuple(heading), body, cells
        )


def _encode_row(fact: Fact) -> bytes:
    body = "" if fact.body == fact.text else fact.body
    row = [fact.source, fact.line, int(fact.is_page), fact.triple, fact.heading, body, fact.cells]
    return _COMPACT_JSON.encode(row).encode()
