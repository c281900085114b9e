"""Reads plain text files: prose, triples and WikiText."""

import logging
from collections.abc import Iterator
from itertools import chain, dropwhile, groupby, islice
from pathlib import Path

from grace.core.errors import InputError
from grace.core.files import read_lines
from grace.knowledge.prose import (
    NumberedText,
    extract_wikitext_sentences,
    is_wikitext,
    iter_paragraphs,
    split_paragraph,
)
from grace.knowledge.provenance import Fact
from grace.knowledge.triples import TripleReader, split_triple
from grace.text.templates import collapse_whitespace

log = logging.getLogger(__name__)


def read_plain_text(path: Path, *, skips_title: bool = False) -> Iterator[Fact]:
    """Read a text file, whose format is recognised from its content.

    Args:
        path: A UTF-8 file, plain or `.gz`.
        skips_title: Skip the lines above the header of the triples, which the file must have.

    Yields:
        Each triple and sentence.

    Raises:
        InputError: The file is unreadable or is not UTF-8 text.
    """
    lines = _iter_lines(path)
    first_lines = list(islice(lines, 200))
    lines = chain(first_lines, lines)
    if is_wikitext([line for _, line in first_lines]):
        log.info("%s is WikiText: only its short, whole sentences are used.", path.name)
        for line_number, line in lines:
            yield from (Fact(sentence, line=line_number) for sentence in extract_wikitext_sentences(line))
        return
    triple_reader = TripleReader()
    rows = ((line_number, line, triple_reader.read_line(line)) for line_number, line in lines)
    body = dropwhile(lambda row: skips_title and (row[2] is None or bool(row[2].text)), rows)
    for is_prose, group in groupby(body, key=lambda row: row[2] is None):
        if is_prose:
            for paragraph in iter_paragraphs(
                (number, collapse_whitespace(line)) for number, line, _ in group
            ):
                yield from (Fact(text, line=number) for number, text in split_paragraph(paragraph))
        else:
            for line_number, _, fact in group:
                if fact and fact.text:
                    yield from split_triple(fact, line_number)


def _iter_lines(path: Path) -> Iterator[NumberedText]:
    carriage_return_count = 0  # Editors count a bare carriage return as a line end; `read_lines` does not.
    for line_number, text in read_lines(path):
        if "\0" in text:
            raise InputError(
                f"{path}, row {line_number}: this holds a NUL byte. Save it as plain UTF-8 text."
            )
        for number, line in enumerate(text.split("\r"), line_number + carriage_return_count):
            yield from ((number, part) for part in line.splitlines() if part.strip())
        carriage_return_count += text.count("\r")
