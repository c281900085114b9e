"""Sensitive groups: the words that name them, and how to swap or remove those words."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, StringConstraints, model_validator

from grace.core.config.document import Document

if TYPE_CHECKING:
    from grace.text.embeddings import TextEncoder

_WORD = re.compile(r"[^\W_]+")
_NEXT_WORD = re.compile(r"\s+[\"“']?([^\W_]+)")
_ARTICLE = re.compile(r"\b([Aa])[Nn]?(\s+)$")

_Term = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^[^\W_](.*[^\W_])?$")
]
_Rows = tuple[tuple[_Term, ...], ...]


class _Entry(NamedTuple):
    term: str
    group: int
    swapped: str
    neutral: str


class _Match(NamedTuple):
    start: int
    end: int
    entry: _Entry | None  # None for a neutral term.


class Lexicon(Document):
    """The groups of one attribute. A row holds a term for each group, then the neutral term for them all.

    Whole words match, in any letter case, and the longest term wins. A term's first row gives its swap.
    """

    shipped_directory = "configs/groups"
    docs_page = "docs/fairness.md"

    attribute: _Term
    names: tuple[_Term, ...] = Field(min_length=2)
    """The groups. A swap turns each into the next."""
    words: _Rows = Field(min_length=1)
    before_noun: _Rows = ()
    """Rows that come first where the next word may start a noun phrase: "her" in "her hat"."""
    not_nouns: tuple[_Term, ...] = ()
    """Words that do not start one: "to" in "hand her to"."""
    neutral: tuple[_Term, ...] = ()
    """Words and phrases that name no group, though they may seem to."""
    hints: _Rows = ()
    """Rows of a word for each group, such as first names, that only help to find the group directions."""
    min_similarity: float = Field(0.6, ge=0, le=1)
    """The least cosine to a group at which an unlisted label joins it."""
    margin: float = Field(0.15, ge=0)
    """How much closer that label must be to its group than to any other, and to the neutral terms."""

    @model_validator(mode="after")
    def _validate_rows(self) -> Self:
        if len(set(self.names)) < len(self.names):
            raise ValueError("names: a group is listed twice")
        for row in self.hints:
            if len(row) != len(self.names):
                raise ValueError(f"hints: {list(row)} needs a word for each group, and no neutral one")
        for rows in (self.words, self.before_noun):
            meanings: dict[str, tuple[int, str]] = {}
            for row in rows:
                if len(row) != len(self.names) + 1:
                    raise ValueError(f"{list(row)} needs a term for each group, then a neutral one")
                for group, term in enumerate(row[:-1]):
                    if meanings.setdefault(term, (group, row[-1])) != (group, row[-1]):
                        raise ValueError(f"{term!r} must have one group and one neutral term in all its rows")
            if both := meanings.keys() & self._neutral_terms:
                raise ValueError(f"{min(both)!r} is listed both in a group and as neutral")
        return self

    @cached_property
    def _neutral_terms(self) -> set[str]:
        return {*self.neutral, *(row[-1] for row in self.words)}

    @cached_property
    def _entries(self) -> dict[str, _Entry | None]:
        return {**dict.fromkeys(self._neutral_terms), **_build_entries(self.words)}

    @cached_property
    def _entries_before_noun(self) -> dict[str, _Entry]:
        return _build_entries(self.before_noun)

    @cached_property
    def _max_term_lengths(self) -> dict[str, int]:
        """For each word that starts a term, the most words in such a term."""
        return {words[0]: len(words) for words in sorted(map(_WORD.findall, self._entries), key=len)}

    def _iter_matches(self, text: str) -> Iterator[_Match]:
        words = list(_WORD.finditer(text))
        end_offset = 0
        for index, first in enumerate(words):
            max_words = self._max_term_lengths.get(first[0].lower())
            if max_words is None or first.start() < end_offset:
                continue
            for last in reversed(words[index : index + max_words]):
                term = " ".join(text[first.start() : last.end()].lower().replace("’", "'").split())
                if term not in self._entries:
                    term = term.replace("-", " ").replace("_", " ")
                if term in self._entries:
                    end_offset = last.end()
                    yield _Match(first.start(), end_offset, self._select_entry(term, text, end_offset))
                    break

    def _select_entry(self, term: str, text: str, end: int) -> _Entry | None:
        if term in self._entries_before_noun:
            following = _NEXT_WORD.match(text, end)
            if following and following[1].lower() not in self.not_nouns:
                return self._entries_before_noun[term]
        return self._entries[term]

    def _rewrite(self, text: str, choose: Callable[[_Entry], str]) -> str:
        parts, end_offset = [], 0
        for start, end, entry in self._iter_matches(text):
            if entry:
                term = _match_case(text[start:end], choose(entry))
                parts += [_fit_article(text[end_offset:start], term), term]
                end_offset = end
        return "".join([*parts, text[end_offset:]])

    def find_groups(self, text: str) -> set[str]:
        """Every group that the text's words name."""
        return {self.names[match.entry.group] for match in self._iter_matches(text) if match.entry}

    def find_group(self, text: str) -> str | None:
        """The one group that the text's words name; `None` if they name none, or several."""
        groups = self.find_groups(text)
        return groups.pop() if len(groups) == 1 else None

    def make_group_filter(self, text: str) -> Callable[[str], bool]:
        """Return a predicate that rejects texts which name a group that `text` does not, if it names any."""
        named = self.find_groups(text)
        return lambda other: not named or self.find_groups(other) <= named

    def neutralise_text(self, text: str) -> str:
        """`text` with a neutral term for each group's. A text and its swap give the same result."""
        return self._rewrite(text, lambda entry: entry.neutral)

    def swap(self, text: str) -> str:
        """Replace each group term with the next group's, unless that would change the neutralised text."""
        swapped = self._rewrite(text, lambda entry: entry.swapped)
        return (
            swapped
            if swapped == text or self.neutralise_text(swapped) == self.neutralise_text(text)
            else text
        )

    def reword(self, text: str, rows: Sequence[Sequence[str]]) -> str:
        """`text` with another term of the same group, where one of `rows` has the same neutral term."""
        terms = {row[-1]: row for row in rows}
        return self._rewrite(text, lambda e: terms[e.neutral][e.group] if e.neutral in terms else e.term)

    def assign_group_indices(self, labels: Sequence[str], encoder: "TextEncoder") -> np.ndarray:
        """Assign each label to a group, by its words or, if it is unlisted, by cosine similarity.

        Args:
            labels: Node labels.
            encoder: Embeds the unlisted labels and the lexicon.

        Returns:
            Each label's index in `names`, or `len(names)` for no group.
        """
        other = len(self.names)
        group_indices = np.full(len(labels), other, np.int64)
        unlisted = []
        for index, label in enumerate(labels):
            if group := self.find_group(label):
                group_indices[index] = self.names.index(group)
            elif not any(self._iter_matches(label)):
                unlisted.append(index)
        if unlisted:
            vectors = encoder.encode([labels[index] for index in unlisted])
            columns = [sorted(set(column)) for column in zip(*self.words, strict=True)]
            centroids = np.stack([encoder.encode(column).mean(axis=0) for column in columns])
            cosines = vectors @ (centroids / np.linalg.norm(centroids, axis=1, keepdims=True)).T
            runner_up, best = np.sort(cosines, axis=1)[:, -2:].T
            is_clear = (best >= self.min_similarity) & (best - runner_up >= self.margin)
            group_indices[unlisted] = np.where(is_clear, cosines.argmax(axis=1), other)
        return group_indices


def _build_entries(rows: _Rows) -> dict[str, _Entry]:
    return {
        term: _Entry(term, group, terms[(group + 1) % len(terms)], neutral)
        for *terms, neutral in reversed(rows)
        for group, term in enumerate(terms)
    }


def _match_case(original: str, term: str) -> str:
    if original.isupper() and len(original) > 1:
        return term.upper()
    return term.capitalize() if original[0].isupper() else term


def _fit_article(before: str, term: str) -> str:
    """`before`, with its closing "a" or "an" chosen to suit `term`."""
    n = "" if term[0].lower() not in "aeiou" else "N" if term.isupper() else "n"
    return _ARTICLE.sub(rf"\g<1>{n}\2", before)
