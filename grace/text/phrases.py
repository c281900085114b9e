"""Cuts English text into noun phrases and the words between them, with a lexicon tagger and a few rules."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

Tag = Literal["noun", "adjective", "verb", "auxiliary", "preposition", "determiner", "conjunction", "other"]

_POSITION_PHRASE = r"(?:to|on|at) the (?:left|right|side|top|bottom|edge|back|front)(?: side)? of"
_WORD = re.compile(
    rf"\b(?:{_POSITION_PHRASE}|on top of|in front of|in the middle of|"
    r"next to|close to|such as|made (?:of|from))\b"
    r"|\w+(?:[-.:]\w+)*|'s\b|[^\w\s]"
)
_PENN: dict[str, Tag] = {
    "NN": "noun",
    "JJ": "adjective",
    "CD": "adjective",
    "VB": "verb",
    "MD": "auxiliary",
    "IN": "preposition",
    "TO": "preposition",
    "DT": "determiner",
    "CC": "conjunction",
}
_CLOSED: dict[Tag, str] = {
    "auxiliary": "is are was were be been being am do does did",
    "determiner": "this these those his her their its your my our 's other another many several various",
    "other": "that not there here",
    "noun": "he she they him them someone bear bears sink stove saw train surfboard",
}
_FIXED = {word: tag for tag, words in _CLOSED.items() for word in words.split()}


def parse_word_set(words: str) -> frozenset[str]:
    """Split `words` at whitespace into a set."""
    return frozenset(words.split())


@dataclass(frozen=True, slots=True)
class Phrase:
    """A noun phrase ("tennis racket", with the modifier "red"), or one word of another kind."""

    text: str
    tag: Tag
    modifiers: tuple[str, ...] = ()


@lru_cache(maxsize=2**16)
def _get_penn_tag(word: str) -> str:
    from textblob.en import parser

    tag = str(parser.find_tags([word])[0][1])
    return "JJ" if "-" in word and word.endswith("ed") else tag  # long-sleeved


@lru_cache(maxsize=2**16)
def singularize_phrase(phrase: str) -> str:
    """A noun phrase in lower case, with its last word singular: the form in which concepts are compared."""
    from textblob.en.inflect import singularize

    start, space, last = phrase.lower().rpartition(" ")
    plural = last and _get_penn_tag(last) == "NNS" and not last.endswith("ss")
    return start + space + (singularize(last) if plural else last)


def _tag_words(words: list[str]) -> list[Tag]:
    """Each word's most frequent tag, corrected where its neighbours rule that tag out."""
    tags: list[Tag] = [
        "preposition"
        if " " in word
        else _FIXED.get(word)
        or (_PENN.get(_get_penn_tag(word)[:2], "other") if word[0].isalnum() else "other")
        for word in words
    ]
    for i, word in enumerate(words):
        before = tags[i - 1] if i else None
        after = tags[i + 1] if i + 1 < len(words) else None
        follows_article = before == "determiner" and words[i - 1] in (
            "a",
            "an",
            "the",
            "his",
            "their",
            "its",
            "'s",
        )
        if word == "that" and after == "noun" and before != "noun":
            tags[i] = "determiner"
        elif tags[i] == "verb" and (
            follows_article or (before == "adjective" and after == "noun" and word.endswith("ed"))
        ):
            tags[i] = "adjective" if after in ("noun", "adjective") else "noun"  # a parked car; the sink
        elif (
            tags[i] == "adjective"
            and follows_article
            and after not in ("noun", "adjective", "conjunction", "verb")
        ):
            tags[i] = "adjective" if words[i + 1 : i + 2] == [","] else "noun"  # the top
        elif tags[i] == "noun" and i and words[i - 1] in ("who", "that") and word.endswith("s"):
            tags[i] = "noun" if before == "determiner" else "verb"  # who rides
        elif tags[i] == "noun" and before == "noun" and after == "determiner" and word.endswith("s"):
            tags[i] = "noun" if words[i + 1] == "'s" else "verb"  # the image shows a
        elif tags[i] == "noun" and before in ("noun", "auxiliary") and word.endswith("ing") and len(word) > 5:
            tags[i] = "noun" if word in ("building", "clothing", "ceiling") else "verb"  # is skiing
    return tags


def extract_phrases(text: str) -> list[Phrase]:
    """The text's phrases in order, in lower case. Determiners are dropped."""
    words = _WORD.findall(text.lower().replace("’", "'"))
    tags = _tag_words(words)
    phrases: list[Phrase] = []
    i = 0
    while i < len(words):
        head = i
        while head < len(words) and _continues_modifiers(words, tags, head, i):
            head += 1
        end = head
        while end < len(words) and tags[end] == "noun":
            end += 1
        if end > head:
            modifiers = tuple(words[j] for j in range(i, head) if tags[j] == "adjective")
            phrases.append(Phrase(" ".join(words[head:end]), "noun", modifiers))
        else:
            end = max(head, i + 1)
            phrases += [Phrase(words[j], tags[j]) for j in range(i, end) if tags[j] != "determiner"]
        i = end
    return phrases


def _continues_modifiers(words: list[str], tags: list[Tag], i: int, start: int) -> bool:
    joins = words[i] in ("and", ",") and i > start and tags[i + 1 : i + 2] == ["adjective"]
    return tags[i] == "adjective" or joins
