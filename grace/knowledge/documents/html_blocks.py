"""Extracts the headings, paragraphs, list items and tables of an HTML page."""

import re
from pathlib import Path

from lxml import etree

from grace.core.errors import InputError
from grace.datasets.tables.rows import Line
from grace.knowledge.documents.outline import BOLD_HEADING_LEVEL, Block, is_heading_like
from grace.knowledge.prose import NumberedText
from grace.text.templates import collapse_whitespace

LINE_ATTRIBUTE = "data-grace-line"  # In generated HTML, an element's line in the original file.
MAX_SPAN = 100

_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
_IGNORED_TAGS = frozenset(
    [
        "head",
        "script",
        "style",
        "template",
        "noscript",
        "nav",
        "footer",
        "svg",
        "iframe",
        "object",
        "select",
        "button",
        "del",
        "s",
        "strike",
    ]
)
_BLOCK_TAGS = _HEADING_LEVELS.keys() | frozenset(
    [
        "address",
        "article",
        "aside",
        "blockquote",
        "body",
        "br",
        "caption",
        "center",
        "dd",
        "details",
        "div",
        "dl",
        "dt",
        "fieldset",
        "figcaption",
        "figure",
        "form",
        "header",
        "hr",
        "legend",
        "li",
        "main",
        "ol",
        "p",
        "pre",
        "section",
        "summary",
        "table",
        "td",
        "th",
        "tr",
        "ul",
    ]
)
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none")
_ANCHOR_TEXT = re.compile(r"[\W\d_]*")  # A footnote mark or a permalink: `[1]`, `↑` or `¶`.
_MAX_SOURCE_LINE = 65535  # libxml2 stores an element's line in 16 bits.


def extract_blocks(path: Path, data: bytes, encoding: str | None, *, is_source: bool) -> list[Block]:
    """Parse a page.

    Args:
        path: The document, for messages.
        data: The HTML.
        encoding: Its encoding, or `None` for the one that it declares.
        is_source: Whether the lines of `data` are the lines of `path`. Otherwise `LINE_ATTRIBUTE` gives them.

    Returns:
        The visible blocks in reading order, without navigation, footers and deleted text.

    Raises:
        InputError: The page is binary, is nested too deeply or is not in its declared encoding.
    """
    parser = etree.HTMLParser(encoding=encoding, no_network=True)
    root = etree.fromstring(data, parser) if data.strip() else None
    errors = [error.message.strip() for error in parser.error_log.filter_from_fatals()]
    if b"\0" in data and not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        errors.append("it holds a NUL byte")
    if errors:
        raise InputError(f"{path} cannot be parsed ({errors[0]}). Save it again, or as plain UTF-8 text.")
    extractor = _BlockExtractor(is_source)
    if root is not None:
        extractor.visit_element(root)
        extractor.flush_block()
    return extractor.blocks


def _is_ignored(element: etree._Element) -> bool:
    if not isinstance(element.tag, str) or element.tag in _IGNORED_TAGS:  # A comment's tag is a function.
        return True
    if element.tag == "a" and element.get("href", "").startswith("#"):
        return bool(_ANCHOR_TEXT.fullmatch("".join(element.itertext())))
    return (
        element.get("hidden") not in (None, "until-found")
        or element.get("role") in ("navigation", "contentinfo", "search")
        or bool(_HIDDEN_STYLE.search(element.get("style", "")))
    )


def _get_span(cell: etree._Element, attribute: str) -> int:
    value = cell.get(attribute, "").strip()
    return min(max(int(value), 1), MAX_SPAN) if value.isdecimal() and len(value) < 6 else 1


class _BlockExtractor:
    """Walks the tree depth first, and ends the pending block at each block-level tag."""

    def __init__(self, is_source: bool) -> None:
        self.blocks: list[Block] = []
        self._is_source = is_source
        self._line_number = 1
        self._lines: list[NumberedText] = []
        self._ancestors: list[str] = []
        self._heading_level: int | None = None
        self._list_depth = 0
        self._starts_item = False
        self._has_regular_text = False

    def visit_element(self, element: etree._Element) -> None:
        """Add the blocks of `element` and its descendants."""
        self._update_line_number(element)
        tag = element.tag
        if _is_ignored(element):
            self._line_number += etree.tostring(element, with_tail=False).count(b"\n")
            return
        if tag in _BLOCK_TAGS:
            self.flush_block()
        if tag == "table" and not element.xpath(".//table|.//h1|.//h2|.//h3") and element.xpath(".//tr/*[2]"):
            self._add_table(element)  # Other tables lay out the page.
            return
        outer_state = self._heading_level, self._list_depth
        if tag in _HEADING_LEVELS:
            self._heading_level = (
                0 if element.get("class") == "title" and tag == "h1" else _HEADING_LEVELS[tag]
            )
        elif tag in ("summary", "legend"):
            self._heading_level = BOLD_HEADING_LEVEL
        elif tag in ("ul", "ol", "dl", "dd"):
            self._list_depth += 1
        self._starts_item |= tag in ("li", "dt", "dd")
        self._ancestors.append(tag)
        self._add_text(element.text)
        for child in element:
            self.visit_element(child)
            self._add_text(child.tail)
        if tag in _BLOCK_TAGS:
            self.flush_block()
        self._ancestors.pop()
        self._heading_level, self._list_depth = outer_state

    def flush_block(self) -> None:
        """End the pending block, if it has text."""
        lines = [(number, text) for number, line in self._lines if (text := collapse_whitespace(line))]
        if lines:
            block = Block("paragraph", self._list_depth, lines)
            if self._heading_level is not None:
                block.kind, block.level = "heading", self._heading_level
            elif self._starts_item:
                block.kind, block.level = "item", max(self._list_depth, 1)
            elif not self._has_regular_text and not self._list_depth and is_heading_like(block.text):
                block.kind, block.level = "heading", BOLD_HEADING_LEVEL
            self.blocks.append(block)
            self._starts_item = False
        self._lines, self._has_regular_text = [], False

    def _update_line_number(self, element: etree._Element) -> None:
        if not isinstance(element.tag, str):
            return
        if self._is_source and (element.sourceline or _MAX_SOURCE_LINE) < _MAX_SOURCE_LINE:
            self._line_number = element.sourceline
        elif element.get(LINE_ATTRIBUTE, "").isdecimal():
            self._line_number = int(element.get(LINE_ATTRIBUTE))

    def _add_text(self, text: str | None) -> None:
        for index, part in enumerate(text.split("\n") if text else ()):
            if index:
                self._line_number += 1
                if "pre" in self._ancestors:
                    self.flush_block()
            if self._lines and not index:
                self._lines[-1] = self._lines[-1][0], self._lines[-1][1] + part
            else:
                self._lines.append((self._line_number, part))
            if part.strip(" \t\r:") and not {"b", "strong"}.intersection(self._ancestors):
                self._has_regular_text = True

    def _add_table(self, table: etree._Element) -> None:
        """Add a table, repeating a merged cell in each row and column that it spans."""
        for caption in table.iterfind("caption"):
            self.visit_element(caption)
        rows: list[Line] = []
        spans: dict[int, tuple[int, str]] = {}  # By column: the last row index, and the text.
        elements = [row for row in table.iter("tr") if not _is_ignored(row)]
        line_offset = self._line_number - table.sourceline
        for row_index, row in enumerate(elements):
            self._line_number = row.sourceline + line_offset
            self._update_line_number(row)
            cells = {column: text for column, (last_row, text) in spans.items() if last_row >= row_index}
            column = 0
            for cell in row.iterchildren("td", "th"):
                extractor = _BlockExtractor(self._is_source)
                extractor.visit_element(cell)
                separator = ", " if any(block.kind == "item" for block in extractor.blocks) else " "
                text = separator.join(block.text for block in extractor.blocks)
                for span_index in range(_get_span(cell, "colspan")):
                    while column in cells:
                        column += 1
                    cells[column] = "" if span_index and len(row) == 1 else text  # A title is one cell.
                    spans[column] = row_index + _get_span(cell, "rowspan") - 1, cells[column]
            rows.append(
                (self._line_number, [cells.get(index, "") for index in range(max(cells, default=-1) + 1)])
            )
        first_tags = [cell.tag for row in elements[:1] for cell in row.iterchildren("td", "th")]
        if len(first_tags) == 2 and len(table.xpath(".//tr[th][td]")) == len(elements):  # An infobox.
            self.blocks += [
                Block("item", self._list_depth + 1, [(n, ": ".join(map(str, c)))]) for n, c in rows
            ]
        else:
            has_header = len(first_tags) > 1 and set(first_tags[1:]) == {"th"} and any(rows[0][1])
            self.blocks.append(Block("table", self._list_depth, rows=rows, has_header=has_header))
