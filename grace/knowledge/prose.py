"""Splits prose and WikiText into short knowledge items."""

import re
import textwrap
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from grace.text.sentences import split_sentences

NumberedText = tuple[int, str]  # A line, row or page number, and text that is on it.

MAX_ITEM_CHARS = 160  # About 30 words: anything longer would not fit a context.
MAX_WIKITEXT_TOKENS = 24

_CLAUSE_BOUNDARY = re.compile(r"(?<=[;:,]) |(?<=[。；，])")
_BULLET = re.compile(r"(?:[-*•>]|#+|\d{1,3}[.)]) ")
WRAP_WIDTH = 55  # A shorter line ends in a deliberate line break, not in word wrap.

_HEADING = re.compile(r"\s*= .* =\s*$")
# A sentence that starts like this refers to the previous one, so it cannot stand alone.
_ANAPHORIC_START = re.compile(
    r"(?:He|She|It|They|His|Her|Its|Their|This|That|These|Those|I|We|However|But)\b"
)
_DETOKENISATION_RULES = [
    (re.compile(r" @(.)@ "), r"\1"),
    (re.compile(r'" ([^"]*) "'), r'"\1"'),
    (re.compile(r" ([.,;:!?%)\]]|'(?:s|t|re|m|ve|ll|d)\b)"), r"\1"),
    (re.compile(r"([(\[$£]) "), r"\1"),
    (re.compile(r"(?<=s) '(?= )"), "'"),
]


def split_long_sentence(sentence: str) -> Iterator[str]:
    """Yield `sentence` in parts of at most `MAX_ITEM_CHARS`, split at clause boundaries if possible."""
    if len(sentence) <= MAX_ITEM_CHARS:
        yield sentence
        return
    piece = ""
    for clause in _CLAUSE_BOUNDARY.split(sentence):
        # Balanced widths, so that the last part is not a single word.
        width = min(MAX_ITEM_CHARS, len(clause) // (len(clause) // MAX_ITEM_CHARS + 1) + 20)
        words = (
            word[start : start + width] for word in clause.split() for start in range(0, len(word), width)
        )
        for part in textwrap.wrap(" ".join(words), width, break_on_hyphens=False):
            if piece and len(piece) + 1 + len(part) > MAX_ITEM_CHARS:
                yield piece
                piece = ""
            piece = f"{piece} {part}".lstrip()
    yield piece


def split_paragraph(lines: Sequence[NumberedText]) -> Iterator[NumberedText]:
    """Split a paragraph into sentences of at most `MAX_ITEM_CHARS`.

    Args:
        lines: The paragraph's non-empty lines, with collapsed whitespace.

    Yields:
        The number of the line on which a sentence starts, and the sentence.
    """
    # Offsets exclude spaces, because splitting adds and removes them.
    line_ends = list(accumulate(len(text) - text.count(" ") for _, text in lines))
    offset = 0
    for sentence in split_sentences(" ".join(text for _, text in lines)):
        for piece in split_long_sentence(sentence):
            yield lines[bisect_right(line_ends, offset, hi=len(lines) - 1)][0], piece
            offset += len(piece) - piece.count(" ")


def iter_paragraphs(lines: Iterable[NumberedText]) -> Iterator[list[NumberedText]]:
    """Yield each line as a paragraph without its bullet, grouping the lines of a word-wrapped sentence."""
    paragraph: list[NumberedText] = []
    for line_number, line in lines:
        is_wrapped = (
            paragraph
            and paragraph[0][1][:1].isupper()
            and len(paragraph[-1][1]) >= WRAP_WIDTH
            and paragraph[-1][1][-1] not in ".!?"
        )
        if paragraph and not (is_wrapped and line[:1].islower()):
            yield paragraph
            paragraph = []
        bullet = _BULLET.match(line)
        paragraph.append((line_number, line[bullet.end() :] if bullet else line))
    if paragraph:
        yield paragraph


def is_wikitext(lines: Sequence[str]) -> bool:
    """Return whether a file's first `lines` have WikiText's tokenisation and markers."""
    tokenised_count = sum(bool(_HEADING.match(line)) or line.rstrip().endswith(" .") for line in lines)
    has_markers = any(_HEADING.match(line) or " @-@ " in line or "<unk>" in line for line in lines)
    return has_markers and 2 * tokenised_count > len(lines)


def extract_wikitext_sentences(line: str) -> Iterator[str]:
    """Yield the short, self-contained sentences of a WikiText `line`, detokenised."""
    for sentence in re.split(r"(?<= [.!?]) ", line.strip()):
        is_complete = sentence[:1].isupper() and sentence.endswith(" .") and sentence.count('"') % 2 == 0
        is_short = 5 <= len(sentence.split()) <= MAX_WIKITEXT_TOKENS
        if is_complete and is_short and "<unk>" not in sentence and not _ANAPHORIC_START.match(sentence):
            for pattern, replacement in _DETOKENISATION_RULES:
                sentence = pattern.sub(replacement, sentence)
            yield sentence
