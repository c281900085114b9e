"""The question parser: a small grammar from a question's phrases to a program of reasoning steps.

A question names its target first and its anchor last ("what *food* is on the *plate*"), so the program
finds the last thing named, follows the relations back, and describes where it arrives.
"""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from grace.text.phrases import Phrase, extract_phrases, parse_word_set

Module = Literal["Find", "Filter", "Relate", "Describe"]
MAX_STEPS = 8

_SIDE = r"(?:on|to|in|at) the (left|right|top|bottom|middle|center)(?: side| part)?"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\b(what|who|where|how|it|there)['’]s\b", r"\1 is"),
        (r"n['’]t\b", " not"),
        (r"\b(?:in|of|on) (?:the|this) (?:picture|image|photo(?:graph)?|scene)\b", ""),
        (r"\b(?:do you (?:think|believe)|can you (?:tell|guess|name)(?: me)?)\b", ""),
        (r"\b(?:called|shown|pictured|both|either|(?:kind|type|sort|piece|item|article)s? of|name of)\b", ""),
        (r"\bdo you see\b", "is there"),
        (rf"\b{_SIDE} or (?={_SIDE} of)", ""),  # to the left or to the right of the cup
        (rf"\b{_SIDE} or {_SIDE}|, [^,]* or [^,]*\?", ""),  # the choices, which only Describe needs
        (rf"\b{_SIDE}\b(?! (?:side )?of)", r"that is \1-placed"),
    ]
]
_WH = parse_word_set("what which who whom whose where why when how")
_PROPERTIES = parse_word_set(
    "color colour material size shape side part height length width pattern gender age weather "
    "breed species brand style purpose"
)
_COPULAS = parse_word_set("look looks seem seems appear appears")
_ASKED_BY_WORD = {"where": "place", "why": "reason", "when": "time", "how": "manner"}
_THING = "thing"


class Step(NamedTuple):
    """One module call of a program."""

    module: Module
    argument: str
    target: str = ""  # What a Relate step arrives at.

    def __str__(self) -> str:
        return f"{self.module}({', '.join(filter(None, self[1:]))})"


Program = tuple[Step, ...]


@dataclass
class _Entity:
    name: str
    filters: list[str] = field(default_factory=list)
    link: list[str] = field(default_factory=list)  # The words that join it to the entity before.
    in_clause: bool = False  # Its link is a relative clause, so it is not what the question asks.

    @property
    def is_related(self) -> bool:
        return bool(self.link) and self.link[0] not in ("and", "or")


def format_program(program: Program) -> str:
    """Returns `program` on one line, as `Find(dog) -> Describe(color)`."""
    return " -> ".join(map(str, program))


def parse_question(question: str) -> Program:
    """Returns a program of at most `MAX_STEPS` steps, from Find to Describe. Any text has one."""
    text = question.lower()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    words = extract_phrases(text)
    is_yes_no = bool(words) and words[0].tag == "auxiliary"
    asked, target, words = ("verify", None, words) if is_yes_no else _read_wh_phrase(words)
    entities, link, predicate = _read_entities(words, target)

    if link[-1:] == ["doing"] or _is_made_of(link):
        asked = "activity" if link[-1] == "doing" else "material"
        entities = entities[1:] if target and len(entities) > 1 else entities
    elif link and (unlinked := [entity for entity in entities[1:] if not entity.link]):
        unlinked[-1].link = link  # the hat that the man is wearing; what is the girl wearing
    elif target and len(entities) == 1:  # who is standing; what device is black
        target.filters += [*link, *predicate][:1]
    elif target and target.name == _THING and not entities[1].link:  # what is the animal
        entities = entities[1:]

    last: list[Step] = []
    if is_yes_no and predicate:
        asked = f"verify {' '.join(predicate)}"
    elif is_yes_no and len(entities) > 1 and words[1].text != "there":
        other = entities[-1]
        if other.is_related and not other.in_clause:  # is the man wearing jeans
            last = [Step("Relate", " ".join(other.link), other.name)]
            entities.pop()
    steps = [*_build_locate_steps(entities or [_Entity("scene")]), *last]
    return (*steps[: MAX_STEPS - 1], Step("Describe", asked))


def _is_made_of(link: list[str]) -> bool:
    return link[-1:] in (["made of"], ["made from"])


def _read_wh_phrase(words: list[Phrase]) -> tuple[str, _Entity | None, list[Phrase]]:
    """Returns the queried property, the entity that the wh-phrase names if any, and the other words."""
    index = next((i for i, word in enumerate(words) if word.text in _WH), None)
    if index is None:
        return "name", None, words
    wh, before, rest = words[index].text, words[:index], words[index + 1 :]
    if wh.startswith("who"):
        return "name", _Entity("person"), rest + before
    if wh == "how" and rest and rest[0].tag != "auxiliary":  # how many dogs; how tall
        counted = rest[0].tag == "noun"
        return ("count", None, rest + before) if counted else (rest[0].text, None, rest[1:] + before)
    if wh in _ASKED_BY_WORD:
        return _ASKED_BY_WORD[wh], None, rest + before
    for skip in (0, 1):  # what color is; what is the color of
        if len(rest) > skip and rest[skip].text in _PROPERTIES:
            return rest[skip].text, None, rest[skip + 1 :]
    if rest and rest[0].tag == "noun":
        return "name", _Entity(rest[0].text, list(rest[0].modifiers)), rest[1:] + before
    return "name", _Entity(_THING), rest + before


def _read_entities(words: list[Phrase], target: _Entity | None) -> tuple[list[_Entity], list[str], list[str]]:
    """Returns the entities in order, then the trailing linking words and adjectives."""
    entities = [target] if target else []
    link: list[str] = []
    predicate: list[str] = []
    in_clause = False  # After "that is", an adjective narrows the entity before it.
    for word in words:
        if word.tag == "noun" and word.text in _PROPERTIES and entities:  # has brown color
            predicate += word.modifiers
            link = []
        elif word.tag == "noun" and _is_made_of(link) and entities:
            entities[-1].filters.append(word.text)
            link, in_clause = [], False
        elif word.tag == "noun":
            entities.append(_Entity(word.text, [*predicate, *word.modifiers], link, in_clause))
            link, predicate, in_clause = [], [], False
        elif word.tag == "adjective":
            narrows = in_clause and bool(entities)
            (entities[-1].filters if narrows else predicate).append(word.text.removesuffix("-placed"))
            in_clause = False
        elif word.text in ("that", "which", "who"):
            in_clause = True
        elif word.tag in ("verb", "preposition", "conjunction") and word.text not in _COPULAS:
            link.append(word.text)
    return entities, link, predicate


def _build_locate_steps(entities: list[_Entity]) -> list[Step]:
    """Returns the steps that arrive at the first entity, starting from the last."""
    steps = [Step("Find", entities[-1].name), *(Step("Filter", word) for word in entities[-1].filters)]
    for anchor, entity in pairwise(reversed(entities)):
        relate = Step("Relate", " ".join(anchor.link), entity.name)
        steps.append(relate if anchor.is_related else Step("Find", entity.name))
        steps += [Step("Filter", word) for word in entity.filters]
    return steps
