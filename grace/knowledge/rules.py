"""Reads what one English rule, such as "Never in the blue bin: glass", answers about its item."""

import re
from typing import NamedTuple

from grace.knowledge.entities import extract_content_stems, remove_photo_references
from grace.text.phrases import extract_phrases
from grace.text.stems import extract_stems

_NEGATION = re.compile(
    r"\b(?:no|not|never|cannot|none|nor|non|avoid|forbidden|prohibited|banned|false|out of)\b|n['’]t\b"
)
_CONDITION = re.compile(r"\b(?:if|unless|except|only|when|until)\b")
_CONTRAST = re.compile(r"[;.] |\b(?:but|however|whereas)\b")  # A negation does not reach past these.
_CLAUSE_BREAK = re.compile(r",(?= (?:and )?(?:not|never)\b)|\b(?=and (?:not|never)\b)")
_DEMONSTRATIVE = re.compile(r"\b(?:this|that|these|those) \w+(?= (?:go|be|belong)\b)")  # "this bottle go"
# A rule need not repeat these: "Blue bin: glass" answers "Can this go in the blue bin?".
_LIGHT_STEMS = extract_stems("go goes put place throw allowed ok okay")


class Verdict(NamedTuple):
    """A rule's answer. It is not `is_explicit` if the rule only names an alternative, such as another bin."""

    answer: str
    is_explicit: bool


def apply_rule(rule: str, question: str, *, is_yes_no: bool) -> Verdict | None:
    """Returns what `rule` answers, or `None` if it has no answer, or a condition that a photo may not meet.

    Args:
        rule: A fact that names the item in the photo.
        question: A question about that item. It must not be negated.
        is_yes_no: Whether the answer is yes or no. Otherwise it is one of the rule's noun phrases that has
            the question's noun, as "green bin" answers "Which bin?".
    """
    rule, question = rule.lower(), remove_photo_references(question).lower()
    if _CONDITION.search(rule) or _NEGATION.search(question):
        return None
    question = _DEMONSTRATIVE.sub("it", question)
    required = extract_content_stems(question) - _LIGHT_STEMS
    targets = [target for target in _list_noun_phrases(question) if target.stems & required]
    alternatives = []
    for clause in (clause for part in _CONTRAST.split(rule) for clause in _CLAUSE_BREAK.split(part)):
        is_negated, phrases = bool(_NEGATION.search(clause)), _list_noun_phrases(clause)
        missing = required - extract_stems(clause)
        # "Blue glass goes in the green bin" has both words of "blue bin", and not that phrase.
        unmatched = [t for t in targets if len(t.stems) > 1 and not any(t.stems <= p.stems for p in phrases)]
        if is_yes_no and required and not (missing or unmatched):
            return Verdict("no" if is_negated else "yes", is_explicit=True)
        for target in () if is_negated else unmatched if is_yes_no else targets[:1]:
            if missing <= target.stems:
                alternatives += [p for p in phrases if p.head == target.head and p.stems - target.stems]
    if not alternatives:
        return None
    return Verdict("no", is_explicit=False) if is_yes_no else Verdict(alternatives[0].text, is_explicit=True)


class _NounPhrase(NamedTuple):
    text: str
    stems: frozenset[str]
    head: frozenset[str]  # The stem of its last word.


def _list_noun_phrases(text: str) -> list[_NounPhrase]:
    texts = (" ".join([*p.modifiers, p.text]) for p in extract_phrases(text) if p.tag == "noun")
    return [_NounPhrase(text, extract_stems(text), extract_stems(text.split()[-1])) for text in texts]
