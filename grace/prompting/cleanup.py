"""Converts a reply to a short answer in the pool's spelling.

The official scorers compare strings almost verbatim, so "Racing." would not match "racing".
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

from grace.core.records import Record
from grace.prompting.stems import Stemmer
from grace.text.answers import find_case_sensitive_answers, find_usual_spellings, fold_answer
from grace.text.extraction import extract_answer
from grace.text.templates import collapse_whitespace

_LEADING_ARTICLE = re.compile(r"^(?:an?|the) ", re.IGNORECASE)
_CONVENTION_THRESHOLD = 0.95  # The fraction of the pool's answers that must follow a spelling convention.


@dataclass(frozen=True, slots=True)
class CleanAnswer:
    """An answer. `scored` differs from `readable` only if the pool's references are stemmed."""

    scored: str
    readable: str


class AnswerCleaner:
    """Applies the spelling, letter case and stemming of the pool's answers to replies.

    Args:
        pool: The labelled examples. Test records must not be included.
    """

    def __init__(self, pool: Sequence[Record]) -> None:
        counts = Counter(answer for record in pool for answer in record.raw_answers or record.answers or ())
        self._pool_answers = {collapse_whitespace(answer) for answer in counts}
        self.case_sensitive = find_case_sensitive_answers(record.answers or () for record in pool)
        self._spellings = find_usual_spellings(
            map(cache(collapse_whitespace), counts.elements()), self.case_sensitive
        )
        min_count = _CONVENTION_THRESHOLD * counts.total()
        self._is_lower_case = sum(n for answer, n in counts.items() if answer == answer.lower()) >= min_count
        self._omits_articles = (
            sum(n for answer, n in counts.items() if not _LEADING_ARTICLE.match(answer)) >= min_count
        )
        self._stemmer = Stemmer(pool)

    def clean(self, reply: str, shown: Collection[str] = ()) -> CleanAnswer:
        """Extracts the answer from a reply, and spells it as the pool does.

        Args:
            reply: The text of a reply whose status is `ok`.
            shown: The answers of the prompt's examples. One that the reply copies may be a stem.

        Returns:
            The answer, which is blank if the reply has none.
        """
        text = self._respell(extract_answer(reply, lambda text: self._find_spelling(text) is not None))
        return CleanAnswer(self._stemmer.stem(text), self._stemmer.unstem(text) if text in shown else text)

    def from_reference(self, answer: str) -> CleanAnswer:
        """Returns both forms of `answer`, which is one of the pool's references."""
        return CleanAnswer(answer, self._stemmer.unstem(answer))

    def _find_spelling(self, text: str) -> str | None:
        return self._spellings.get(fold_answer(text, self.case_sensitive))

    def _respell(self, text: str) -> str:
        if text in self._pool_answers:
            return text
        if self._is_lower_case and text.lower() in self._pool_answers:
            return text.lower()
        if spelling := self._find_spelling(text):
            return spelling
        if self._omits_articles:
            text = _LEADING_ARTICLE.sub("", text)
        return text.lower() if self._is_lower_case else text
