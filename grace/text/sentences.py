"""Cuts English text into sentences."""

import re
from collections.abc import Iterator

_STOP = re.compile(r"""(?<!\S)(\S*[.!?]["'”’)]?) (?=["'“‘(]?[^\W_a-z])""")
_ABBREVIATION = re.compile(
    r"\(?(?:(?:[A-Za-z]\.)+|\d{1,2}\.|(?:Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Nos?|Gen|Lt|Col|Fig|Vol|vs|ca|approx)\.)"
)


def split_sentences(paragraph: str) -> Iterator[str]:
    """Splits text whose words are one space apart."""
    start = 0
    for stop in _STOP.finditer(paragraph):
        if not _ABBREVIATION.fullmatch(stop[1]) or (stop[1][0].isdigit() and stop.start() > start):
            yield paragraph[start : stop.end(1)]
            start = stop.end()
    yield paragraph[start:]
