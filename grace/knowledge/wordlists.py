"""Loads the safety filter's word lists and matches them against text."""

import fnmatch
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from grace.core.config.document import Document

_WORD = re.compile(r"[^\W_]+")
_MARKS = re.compile("[\u0300-\u036f\u00ad\u200b-\u200d\u2060\ufeff]")  # Accents, and invisible characters.


class _WordListFile(Document):
    """Each list is one string of comma-separated entries. `configs/filters/english.yaml` explains them."""

    shipped_directory = "configs/filters"
    docs_page = "configs/filters/english.yaml"

    harmless: str = ""
    slurs: str = ""
    sexual: str = ""
    ambiguous: str = ""
    nature: str = ""
    people: str = ""
    sexes: str = ""
    sexes_of_any_species: str = ""
    groups: str = ""
    origins: str = ""
    traits: str = ""
    particular: str = ""
    defining: str = ""
    demeaning: str = ""
    technical: str = ""
    stereotypes: str = ""


@dataclass(frozen=True, slots=True)
class Term:
    """A word or listed phrase as written, and the names of the lists that hold it."""

    text: str
    lists: frozenset[str]


def _split_words(text: str) -> list[str]:
    return _WORD.findall(_MARKS.sub("", unicodedata.normalize("NFKD", text)))


def _pluralise(entry: str) -> str:
    if len(entry) <= 2:  # `is` is not the plural of `I`.
        return entry
    if entry.endswith(("s", "x", "ch", "sh")):
        return f"{entry}es"
    return f"{entry[:-1]}ies" if re.search(r"[^aeiou]y$", entry) else f"{entry}s"


class WordLists:
    """Matches whole words only, so `Essex` and `cocktail` are on no list.

    Args:
        name: A name in `configs/filters/`, or a YAML file.

    Raises:
        ConfigError: The file is missing or invalid.
    """

    def __init__(self, name: str) -> None:
        lists = _WordListFile.load(name)
        self._entries: dict[str, set[str]] = defaultdict(set)
        self._max_lengths: dict[str, int] = defaultdict(int)  # The longest phrase, by its first word.
        patterns = defaultdict(list)
        for kind, entries in lists:
            for entry in filter(None, map(str.strip, entries.lower().split(","))):
                if "*" in entry:
                    patterns[kind].append(fnmatch.translate(entry))
                elif words := _split_words(entry):
                    self._max_lengths[words[0]] = max(self._max_lengths[words[0]], len(words))
                    for form in (phrase := " ".join(words), _pluralise(phrase)):
                        self._entries[form].add(kind)
        self._patterns = {kind: re.compile("|".join(parts)) for kind, parts in patterns.items()}
        self._get_term = lru_cache(maxsize=200_000)(self._look_up_term)

    def find_terms(self, text: str) -> list[Term]:
        """Tokenise `text` by longest match, so that each listed phrase is one term."""
        words, terms, start = _split_words(text), [], 0
        while start < len(words):
            length = min(self._max_lengths.get(words[start].lower(), 1), len(words) - start)
            while length > 1 and " ".join(words[start : start + length]).lower() not in self._entries:
                length -= 1
            terms.append(self._get_term(" ".join(words[start : start + length])))
            start += length
        return terms

    def _look_up_term(self, text: str) -> Term:
        lower = text.lower()
        lists = self._entries.get(lower, set())
        if "harmless" in lists:
            return Term(text, frozenset())
        return Term(
            text, frozenset(lists | {k for k, pattern in self._patterns.items() if pattern.match(lower)})
        )
