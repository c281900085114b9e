"""Converts a document's blocks to facts, each under its heading path."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path
from typing import Literal

from grace.datasets.tables.rows import Line
from grace.knowledge.documents.grid import iter_grid_facts
from grace.knowledge.prose import MAX_ITEM_CHARS, NumberedText, split_paragraph
from grace.knowledge.provenance import Fact
from grace.text.sentences import split_sentences

BOLD_HEADING_LEVEL = 99  # A line in bold type ranks below every marked heading.

_COLONS = (":", "：")
_REFERS_TO_LIST = re.compile(r"\b(?:these|following|follows|below)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"""[.!?。]["'”’)]?$""")


@dataclass
class Block:
    """A heading, paragraph, list item or table.

    Attributes:
        kind: The type of block.
        level: A heading's rank, or the list depth of any other block: 0 outside a list.
        lines: The text, with collapsed whitespace. It is empty for a table.
        rows: A table's rows.
        has_header: Whether a table's markup declares a header row.
    """

    kind: Literal["heading", "paragraph", "item", "table"]
    level: int = 0
    lines: list[NumberedText] = field(default_factory=list)
    rows: list[Line] = field(default_factory=list)
    has_header: bool = False

    @property
    def text(self) -> str:
        """The lines, joined."""
        return " ".join(text for _, text in self.lines)


def is_heading_like(text: str) -> bool:
    """Return whether `text` is short and does not end like a sentence."""
    return len(text) <= MAX_ITEM_CHARS and not _SENTENCE_END.search(text)


def iter_outline_facts(path: Path, blocks: Iterable[Block]) -> Iterator[Fact]:
    """Split blocks into facts.

    Args:
        path: The document, for messages.
        blocks: Its blocks in reading order.

    Yields:
        Each sentence and table row, under its headings, its list's lead-in sentence and its parent items.

    Raises:
        InputError: A table is malformed.
    """
    headings: list[tuple[int, str]] = []
    parents: list[tuple[int, str]] = []  # A lead-in has level 0.
    for block, next_block in pairwise(chain(blocks, [Block("heading", -1)])):
        if block.kind == "heading":
            headings, parents = [entry for entry in headings if entry[0] < block.level], []
            if next_block.kind != "heading" or next_block.level > block.level:
                headings.append((block.level, block.text))
                continue  # Only a heading with nothing under it is a fact itself.
        elif block.kind == "item":
            parents = [entry for entry in parents if entry[0] < block.level]
        else:
            parents = [entry for entry in parents if entry[0] <= block.level]

        label = _find_label(block, next_block)
        if label and block.kind == "paragraph" and not block.level:
            parents = []
        heading = tuple(text.rstrip(":： ") for _, text in headings + parents)
        if block.kind == "table":
            yield from iter_grid_facts(path, block.rows, heading, has_header=block.has_header)
        else:
            yield from _iter_text_facts(block.lines, heading, label)
        if label:
            parents.append((block.level, label))
        elif not _continues_list(block, next_block):
            parents = []


def _find_label(block: Block, next_block: Block) -> str | None:
    """Return the last sentence of `block` if it introduces `next_block`, as `Never recycle:` does."""
    if block.kind in ("heading", "table") or next_block.kind == "heading":
        return None
    *_, sentence = split_sentences(block.text)
    if block.kind == "item":
        has_children = next_block.level >= block.level + (next_block.kind == "item")
        return sentence if has_children else None
    if sentence.endswith(_COLONS):
        return sentence
    is_before_list = next_block.kind == "table" or next_block.level > block.level
    return (
        sentence
        if is_before_list and (is_heading_like(sentence) or _REFERS_TO_LIST.search(sentence))
        else None
    )


def _continues_list(block: Block, next_block: Block) -> bool:
    """Return whether `next_block` stays under the lead-in of `block`. Some lists are unmarked lines."""
    if next_block.level:
        return block.level > 0
    is_plain_pair = block.kind == next_block.kind == "paragraph" and not block.level
    return is_plain_pair and is_heading_like(block.text) and is_heading_like(next_block.text)


def _iter_text_facts(
    lines: Sequence[NumberedText], heading: tuple[str, ...], label: str | None
) -> Iterator[Fact]:
    for line_number, sentence in split_paragraph(lines):
        if sentence != label or not sentence.endswith(_COLONS):
            yield Fact.from_body(sentence, heading, line_number)
