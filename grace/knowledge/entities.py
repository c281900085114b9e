"""Entity linking: the things that a fact names, and the role of each."""

import re
from functools import lru_cache
from typing import NamedTuple

from grace.text.phrases import Phrase, extract_phrases, parse_word_set, singularize_phrase
from grace.text.stems import extract_stems

_MAX_ENTITY_WORDS = 5
_PRONOUNS = parse_word_set(
    "i you we it he she they him them me us one someone somebody something anything thing things what which"
)
_INDEFINITE_SUBJECTS = ("something", "somewhere", "things")
# Function words, the words with which questions refer to a photo, and those that only state a relation.
_STOP_WORDS = _PRONOUNS | parse_word_set(
    "a an the this that these those there here his her its their your my our s some any "
    "am is are was were be been being do does did has have had can could may might will would should must "
    "of in on at to for from with by as into about than and or if when where who whom whose why how "
    "image picture photo photograph object item shown seen appear kind type sort "
    "belong category related used use capable find found likely usually often typically sometimes generally"
)
_STOP_PATTERN = re.compile(rf"\b(?:{'|'.join(sorted(_STOP_WORDS))})s?\b", re.IGNORECASE)
_PHOTO_REFERENCE = re.compile(
    r"\s*\b(?:(?:shown|seen|appear(?:s|ed|ing)?) )?(?:in|on|of|from) (?:this|the) "
    r"(?:image|picture|photo(?:graph)?)\b",
    re.IGNORECASE,
)
_DEMONSTRATIVE = re.compile(r"\b(?:this|these) (?!image|picture|photo)\w", re.IGNORECASE)
_IDENTIFICATION = re.compile(
    r"\b(?:name|kind|type|sort) of\b|^(?:what|who)(?: is| are|'s) (?:this|these) (?:\w+ ?)(?:called)?\W*$",
    re.IGNORECASE,
)


class Entity(NamedTuple):
    """One mention of an entity in a fact.

    Attributes:
        name: The entity, as an answer would spell it.
        is_head: Whether the fact is about it: it is a triple's head, or a sentence's subject.
        stems: The stems of its content words.
        other_stems: Those of the fact's other end.
    """

    name: str
    is_head: bool
    stems: frozenset[str]
    other_stems: frozenset[str]


def extract_content_stems(text: str) -> frozenset[str]:
    """Returns the stems of `text` without function words and generic relation words."""
    return extract_stems(_STOP_PATTERN.sub(" ", text))


def remove_photo_references(question: str) -> str:
    """Returns `question` without phrases such as "in this image", which match no fact."""
    return _PHOTO_REFERENCE.sub("", question)


def asks_about_subject(question: str) -> bool:
    """Returns whether `question` asks about a thing in the photo, rather than for its name."""
    return bool(_DEMONSTRATIVE.search(question)) and not _IDENTIFICATION.search(question)


@lru_cache(maxsize=2**16)
def link_entities(text: str, ends: tuple[str, str] | None = None) -> tuple[Entity, ...]:
    """Returns the entities of one fact.

    Args:
        text: The fact as a sentence.
        ends: Its head and tail, if it is a triple. Otherwise the entities are the phrases of `text`.
    """
    names = dict(zip(ends[::-1], (False, True), strict=True)) if ends else _find_entity_names(text)
    all_stems = extract_content_stems(" ".join(ends) if ends else text)
    return tuple(
        Entity(name, is_head, stems, all_stems - stems)
        for name, is_head in names.items()
        if (stems := extract_content_stems(name)) and (ends or len(name.split()) <= _MAX_ENTITY_WORDS)
    )


def _find_entity_names(sentence: str) -> dict[str, bool]:
    """Returns the subject, the noun phrases and the predicate's complement, and whether each is the head."""
    phrases = extract_phrases(sentence.rstrip(".!"))
    copulas = [index for index, phrase in enumerate(phrases) if phrase.text in ("is", "are")]
    if copulas and phrases[0].text in _INDEFINITE_SUBJECTS:  # "Something at a zoo is a bear" is about bears.
        phrases = [*phrases[copulas[-1] + 1 :], phrases[copulas[-1]], *phrases[: copulas[-1]]]
    # The first word is never the main verb: the tagger reads "Ski" and "Drum" as verbs.
    verb_index = next((i for i, p in enumerate(phrases) if i and p.tag in ("verb", "auxiliary")), 0)
    subject, predicate = phrases[:verb_index], phrases[verb_index:]
    names = [singularize_phrase(_join_phrases(subject))] if _is_name(subject) else []
    for phrase in phrases[verb_index if names else 0 :]:
        if phrase.tag == "noun" and extract_content_stems(phrase.text):
            names.append(singularize_phrase(phrase.text))
    start = next((i for i, p in enumerate(predicate) if extract_content_stems(p.text)), len(predicate))
    if names and _is_name(predicate[start:]):
        names.append(singularize_phrase(_join_phrases(predicate[start:])))
    return {name: name == names[0] for name in names}


def _is_name(phrases: list[Phrase]) -> bool:
    is_simple = all(p.tag not in ("auxiliary", "preposition", "conjunction", "other") for p in phrases)
    return bool(phrases) and is_simple and not any(p.text in _PRONOUNS for p in phrases)


def _join_phrases(phrases: list[Phrase]) -> str:
    return " ".join(word for phrase in phrases for word in (*phrase.modifiers, phrase.text))
