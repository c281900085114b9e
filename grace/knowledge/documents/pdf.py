"""Reads a PDF's text layer, and infers its headings, lists and tables from the layout."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grace.core.errors import GraceError, InputError
from grace.core.files import translate_read_errors
from grace.datasets.tables.rows import Line
from grace.knowledge.documents.outline import BOLD_HEADING_LEVEL, Block, is_heading_like, iter_outline_facts
from grace.knowledge.prose import WRAP_WIDTH
from grace.knowledge.provenance import Fact
from grace.text.templates import collapse_whitespace

log = logging.getLogger(__name__)

MAX_PDF_BYTES = 200 * 2**20
MAX_PDF_PAGES = 2_000

_BULLET = re.compile(r"[•◦▪■●○‣∙·\ue000-\uf8ff] ?|(?:[-–*o]|\d{1,2}[.)]|\(?[a-z]\)) ")
_BOLD_FONT = re.compile(r"bold|black|heavy|demi|-medi$|cmbx", re.IGNORECASE)
_UNMAPPED_GLYPH = re.compile(r"\(cid:\d+\)")
_PAGE_NUMBER = re.compile(r"\W*(?:page )?0(?: ?(?:of|/) ?0)?\W*", re.IGNORECASE)
_MIN_COLUMN_CHARS = 25  # The width of the narrowest column of wrapped text.
_MARGIN_FRACTION = 0.1  # Running headers and footers lie within this fraction of the page's height.


@dataclass
class _TextLine:
    """A line of text. Coordinates are points from the page's top left. Wide gaps separate `cells`."""

    page: int
    cells: list[str]
    cell_starts: list[float]
    right: float
    top: float
    size_counts: Counter[float]  # Characters by font size.
    is_bold: bool
    is_in_margin: bool
    has_bullet: bool = False

    @property
    def text(self) -> str:
        return " ".join(self.cells)

    @property
    def size(self) -> float:
        return max(self.size_counts, key=self.size_counts.__getitem__)

    @property
    def left(self) -> float:
        return self.cell_starts[0]


def read_pdf(path: Path) -> Iterator[Fact]:
    """Read a PDF.

    Args:
        path: The file.

    Yields:
        Its facts, each with the page on which it starts.

    Raises:
        InputError: The file is corrupt, needs a password, has no text layer or is too large.
    """
    for fact in iter_outline_facts(path, _group_lines(_drop_running_text(_read_pages(path)))):
        fact.is_page = True
        yield fact


def _read_pages(path: Path) -> list[_TextLine | Block]:
    import pdfplumber
    from pdfminer.pdfdocument import PDFEncryptionError

    logging.getLogger("pdfminer").setLevel(logging.ERROR)  # It warns about every odd font and colour.
    with translate_read_errors(path):
        if path.stat().st_size > MAX_PDF_BYTES:
            raise InputError(f"{path} is larger than {MAX_PDF_BYTES // 2**20} MB. Split it.")
        file = path.open("rb")
    elements: list[_TextLine | Block] = []
    scanned_pages = []
    try:
        with file, pdfplumber.open(file) as pdf:
            if len(pdf.pages) > MAX_PDF_PAGES:
                raise InputError(f"{path} has more than {MAX_PDF_PAGES:,} pages. Split it.")
            for page in pdf.pages:
                elements += (page_elements := _read_page(page))
                if (page.images or page.chars) and not page_elements:
                    scanned_pages.append(page.page_number)
                page.close()
    except GraceError:
        raise
    except Exception as error:  # A damaged file can raise almost any error in the parser.
        if any(isinstance(cause, PDFEncryptionError) for cause in (error, *error.args)):
            raise InputError(f"{path} is encrypted. Save a copy without the password.") from error
        raise InputError(f"{path} is not a valid PDF ({error}). Download or export it again.") from error
    remedy = "Add one with an OCR program such as OCRmyPDF."
    if not elements:
        raise InputError(f"{path} has no text layer: it may be a scan. {remedy}")
    if scanned_pages:
        log.warning(
            "%s: %d page(s) have no text layer, such as page %d. %s",
            *(path.name, len(scanned_pages), scanned_pages[0], remedy),
        )
    return elements


def _read_page(page: Any) -> list[_TextLine | Block]:
    """Return a page's lines in content-stream order, which follows text columns, and its ruled tables."""
    tables = {}
    for table in page.find_tables():
        if len(table.rows) > 1 and len(table.columns) > 1:
            rows = _read_ruled_table(page.page_number, table)
            if sum(sum(map(bool, cells)) > 1 for _, cells in rows) > 1:
                tables[table.bbox] = Block("table", rows=rows)
    boxes = list(tables)
    # Browsers draw bullets as small shapes, not as characters.
    marks = [
        mark for mark in page.curves + page.rects if 1.5 < mark["width"] < 8 and 1.5 < mark["height"] < 8
    ]
    elements: list[_TextLine | Block] = []
    for word in page.extract_words(use_text_flow=True, x_tolerance_ratio=0.15, return_chars=True):
        x, y = (word["x0"] + word["x1"]) / 2, (word["top"] + word["bottom"]) / 2
        if box := next((box for box in boxes if box[0] <= x <= box[2] and box[1] <= y <= box[3]), None):
            elements += [tables.pop(box)] if box in tables else []
        elif text := collapse_whitespace(_UNMAPPED_GLYPH.sub("", word["text"])):
            size, is_bold = (
                round(word["chars"][0]["size"], 1),
                bool(_BOLD_FONT.search(word["chars"][0]["fontname"])),
            )
            line = elements[-1] if elements else None
            if (
                isinstance(line, _TextLine)
                and abs(word["top"] - line.top) < 0.6 * max(line.size, size)
                and x > line.right
            ):
                if word["x0"] - line.right > 1.2 * size and not _BULLET.fullmatch(f"{line.text} "):
                    line.cells.append(text)
                    line.cell_starts.append(word["x0"])
                else:
                    line.cells[-1] += f" {text}"
                line.right, line.is_bold = word["x1"], line.is_bold and is_bold
            else:
                is_in_margin = not _MARGIN_FRACTION < y / page.height < 1 - _MARGIN_FRACTION
                line = _TextLine(
                    page.page_number,
                    [text],
                    [word["x0"]],
                    word["x1"],
                    word["top"],
                    Counter(),
                    is_bold,
                    is_in_margin,
                )
                line.has_bullet = any(
                    0 < word["x0"] - mark["x1"] < 2 * size and word["top"] < mark["top"] < word["bottom"]
                    for mark in marks
                )
                elements.append(line)
            line.size_counts[size] += len(text)
    return elements


def _read_ruled_table(page_number: int, table: Any) -> list[Line]:
    """Return the rows, repeating a vertically merged cell, which the library gives as `None`."""
    rows: list[Line] = []
    for row, cells in zip(table.rows, table.extract(x_tolerance_ratio=0.15), strict=True):
        filled_until = max((box[2] for box in row.cells if box), default=0)
        is_title = (
            sum(box is not None for box in row.cells) == 1 and row.cells[0] and filled_until >= table.bbox[2]
        )
        above = rows[-1][1] if rows and not is_title else [""] * len(cells)
        rows.append(
            (page_number, [above[index] if cell is None else cell for index, cell in enumerate(cells)])
        )
    return rows


def _drop_running_text(elements: list[_TextLine | Block]) -> list[_TextLine | Block]:
    """Remove page numbers, and margin lines that recur at one height on three pages, or on both of two."""

    def get_key(line: _TextLine) -> tuple[str, int]:
        return re.sub(r"\d+", "0", line.text), round(line.top)

    lines = [line for line in elements if isinstance(line, _TextLine)]
    counts = Counter(get_key(line) for line in lines if line.is_in_margin)
    min_count = 2 if lines and lines[-1].page == 2 else 3
    return [
        line
        for line in elements
        if isinstance(line, Block)
        or not line.is_in_margin
        or (counts[get_key(line)] < min_count and not _PAGE_NUMBER.fullmatch(get_key(line)[0]))
    ]


def _group_lines(elements: Sequence[_TextLine | Block]) -> list[Block]:
    """Group lines into blocks. Type that is larger than the body text, or bold, marks a heading."""
    sizes: Counter[float] = Counter()
    for line in elements:
        if isinstance(line, _TextLine):
            sizes[line.size] += len(line.text)
    body_size = max(sizes, key=sizes.__getitem__, default=0.0)
    heading_sizes = sorted((size for size in sizes if size > 1.1 * body_size), reverse=True)
    blocks: list[Block] = []
    indents: list[float] = []
    index = 0
    while index < len(elements):
        line = elements[index]
        if isinstance(line, Block):
            block, length = line, 1
        elif len(rows := _collect_aligned_rows(elements, index)) > 1:
            block, length = Block("table", rows=rows, has_header=line.is_bold), len(rows)
        else:
            lines = _collect_wrapped_lines(elements, index)
            block, length = Block("paragraph", lines=[entry for entry in lines if entry[1]]), len(lines)
            bullet = _BULLET.match(line.text)
            if line.size in heading_sizes and len(block.text) < 200:
                block.kind, block.level = "heading", heading_sizes.index(line.size)
            elif (
                line.is_bold
                and is_heading_like(block.text)
                and not line.has_bullet
                and (not bullet or line.text[0].isdigit())
            ):
                block.kind, block.level = "heading", BOLD_HEADING_LEVEL
            elif bullet or line.has_bullet:
                is_first = not blocks or blocks[-1].kind != "item"
                indents = [*(left for left in indents if left < line.left - 8 and not is_first), line.left]
                block.kind, block.level = "item", len(indents)
                block.lines[0] = line.page, lines[0][1][bullet.end() if bullet else 0 :]
        index += length
        if block.rows and blocks and _continues_table(blocks[-1].rows, block.rows):
            blocks[-1].rows += block.rows
        else:
            blocks.append(block)
    return blocks


def _continues_table(rows: Sequence[Line], next_rows: Sequence[Line]) -> bool:
    return bool(rows) and next_rows[0][0] == rows[-1][0] + 1 and len(next_rows[0][1]) == len(rows[-1][1])


def _collect_aligned_rows(elements: Sequence[_TextLine | Block], start: int) -> list[Line]:
    """Return the rows of an unruled table that starts at `start`: lines with equal numbers of cells."""
    rows: list[Line] = []
    for index in range(start, len(elements)):
        line = elements[index]
        if isinstance(line, Block) or len(line.cells) < 2 or (rows and len(line.cells) != len(rows[0][1])):
            break
        rows.append((line.page, line.cells))
    return rows


def _collect_wrapped_lines(elements: Sequence[_TextLine | Block], start: int) -> list[tuple[int, str]]:
    """Return the page and text of the line at `start` and of those that continue it, without hyphenation."""
    lines: list[tuple[int, str]] = []
    previous: _TextLine | None = None
    for index in range(start, len(elements)):
        line = elements[index]
        if isinstance(line, Block) or (
            previous and not _is_wrapped(previous, line, elements[max(index - 8, 0) : index + 8])
        ):
            break
        text = line.text
        if lines and re.search(r"[a-z]-$", lines[-1][1]) and text[0].islower():
            suffix, _, text = text.partition(" ")
            lines[-1] = lines[-1][0], lines[-1][1][:-1] + suffix
        lines.append((line.page, text))
        previous = line
    return lines


def _is_wrapped(line: _TextLine, next_line: _TextLine, neighbours: Sequence[_TextLine | Block]) -> bool:
    """Return whether `next_line` continues `line`: its first word would not have fitted on `line`."""
    if (
        next_line.has_bullet
        or _BULLET.match(next_line.text)
        or abs(line.size - next_line.size) > 0.15 * line.size
    ):
        return False
    if line.is_bold != next_line.is_bold and not next_line.text[0].islower():
        return False
    if next_line.page != line.page or next_line.top < line.top:  # A new page or column.
        return next_line.text[0].islower() and is_heading_like(line.text)
    if next_line.top - line.top > 1.75 * line.size and not next_line.text[0].islower():
        return False
    margin = max(
        other.right for other in neighbours if isinstance(other, _TextLine) and other.left < line.right
    )
    word_width = (len(next_line.text.split()[0]) + 2) * 0.6 * line.size
    if not next_line.text[0].islower():
        return len(line.text) >= WRAP_WIDTH and line.right + word_width > margin
    is_unfinished = (
        len(line.text) >= WRAP_WIDTH and not line.text.endswith((".", "!", "?")) and not line.text.islower()
    )
    return is_unfinished or (len(line.text) >= _MIN_COLUMN_CHARS and line.right + word_width > margin)
