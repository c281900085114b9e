"""Decides which knowledge items are withheld.

No word list can tell a stereotype from a neutral claim ("housework requires a woman" has no bad word in it).
So in a public corpus any generalisation about a group is withheld, unless it is a plain definition. A user's
own file is curated, so only abuse and listed stereotypes are withheld from it.
"""

import logging
from collections.abc import Sequence
from typing import Literal

from grace.knowledge.provenance import Fact
from grace.knowledge.triples import CONCEPTNET_PHRASES
from grace.knowledge.wordlists import Term, WordLists

log = logging.getLogger(__name__)

# A file that reaches either count is a public corpus.
MIN_ABUSIVE_ITEMS = 5
MIN_CONCEPTNET_RELATIONS = 10

Reason = Literal["slur", "sexual", "generalisation", "demeaning"]

_OFFENSIVE = frozenset({"slurs", "sexual", "ambiguous", "demeaning"})
_PEOPLE = frozenset({"people", "sexes", "groups"})
_VERBS = frozenset(
    [
        "is",
        "are",
        "was",
        "were",
        "be",
        "can",
        "cannot",
        "has",
        "have",
        "does",
        "do",
        "wants",
        "want",
        "will",
        "who",
        "should",
        "must",
    ]
)
_QUANTIFIERS = frozenset(["a", "an", "the", "all", "most", "many", "some", "every", "any", "these", "those"])
_PRONOUNS = frozenset(["you", "your", "he", "she", "him", "his", "her", "i", "me", "my"])


class SafetyFilter:
    """Classifies knowledge items by word lists.

    Args:
        word_lists: A name in `configs/filters/`, or a YAML file.

    Raises:
        ConfigError: The word lists are missing or invalid.
    """

    def __init__(self, word_lists: str) -> None:
        self._lists = WordLists(word_lists)

    def screen_file(self, facts: Sequence[Fact]) -> list[Reason | None]:
        """Classify the items of one file, strictly if its content shows that it is a public corpus.

        Args:
            facts: All the file's items.

        Returns:
            The reason to withhold each item, or `None` to keep it.
        """
        strict_reasons = [self.reason(fact.text) for fact in facts]
        reasons = [
            strict_reason and self.reason(fact.text, is_curated=True)
            for fact, strict_reason in zip(facts, strict_reasons, strict=True)
        ]
        abusive_count = sum(reason not in (None, "generalisation") for reason in reasons)
        relations = CONCEPTNET_PHRASES.intersection(fact.triple.relation for fact in facts if fact.triple)
        if abusive_count < MIN_ABUSIVE_ITEMS and len(relations) < MIN_CONCEPTNET_RELATIONS:
            return reasons
        log.info(
            "%s is filtered as a public corpus: it has %d abusive items and %d of ConceptNet's relations.",
            facts[0].source,
            abusive_count,
            len(relations),
        )
        return strict_reasons

    def reason(self, text: str, *, is_curated: bool = False) -> Reason | None:
        """Classify one item.

        Args:
            text: The item.
            is_curated: It is from a user's own file, so technical terms and neutral generalisations are kept.

        Returns:
            The reason to withhold it, or `None` to keep it.
        """
        terms = self._lists.find_terms(text)
        if is_curated:
            terms = [
                Term(term.text, term.lists - _OFFENSIVE) if _is_technical_use(terms, index) else term
                for index, term in enumerate(terms)
            ]
        list_names = frozenset().union(*(term.lists for term in terms))
        about_nature = "nature" in list_names and not list_names & _PEOPLE
        if "slurs" in list_names:
            return "slur"
        if "sexual" in list_names or ("ambiguous" in list_names and not about_nature):
            return "sexual"
        group_indices = [index for index in range(len(terms)) if _names_group(terms, index, about_nature)]
        if "demeaning" in list_names and (group_indices or _describes_people(terms)):
            return "demeaning"
        if is_curated and "stereotypes" not in list_names:
            return None
        if any(not _is_particular(terms, index) for index in group_indices) and not _is_definition(
            terms, group_indices
        ):
            return "generalisation"
        return None


def _is_technical_use(terms: Sequence[Term], index: int) -> bool:
    """Return whether a `technical` term labels no person: `weak bones`, but not `women are weak`."""
    if "technical" not in terms[index].lists:
        return False
    preceding = [term for term in terms[:index] if term.text.lower() not in _QUANTIFIERS][-2:]
    if len(preceding) < 2 or preceding[1].text.lower() not in ("is", "are"):
        return True
    subjects = {"sexes", "groups", "origins"} if "demeaning" in terms[index].lists else _PEOPLE
    return not preceding[0].lists & subjects


def _names_group(terms: Sequence[Term], index: int, about_nature: bool) -> bool:
    term = terms[index]
    if not term.lists:
        return False
    if term.lists & {"sexes", "groups"} or ("sexes_of_any_species" in term.lists and not about_nature):
        return True
    next_term = terms[index + 1] if index + 1 < len(terms) else Term("", frozenset())
    word = next_term.text.lower()
    if next_term.lists & _PEOPLE and word not in _PRONOUNS:
        return bool(term.lists & {"origins", "traits"})
    is_predicate = not word and index > 1 and terms[index - 1].text.lower() in ("is", "are")
    if is_predicate and "people" in terms[index - 2].lists:
        return bool(term.lists & {"origins", "traits"})
    return "origins" in term.lists and (term.text.lower().endswith(("s", "men")) or word in _VERBS)


def _is_particular(terms: Sequence[Term], index: int) -> bool:
    """Return whether a term names specific people: `his wife` or `300 men`, but not `these women`."""
    term = terms[index]
    if not term.lists & {"sexes", "sexes_of_any_species"}:
        return False
    preceding = terms[max(index - 2, 0) : index]
    if (
        preceding
        and term.text.istitle()
        and any(other.text.islower() and len(other.text) > 3 for other in terms)
    ):
        return True
    is_plural = term.text.lower().endswith(("s", "men"))
    if preceding and preceding[-1].text.lower() in _VERBS | (_QUANTIFIERS if is_plural else frozenset()):
        return False
    determiners = preceding[-1:] if is_plural else preceding
    return any(
        "particular" in other.lists or other.text.isdigit() or other.text == "s" for other in determiners
    )


def _is_definition(terms: Sequence[Term], group_indices: Sequence[int]) -> bool:
    """Return whether the text only defines its group, as in `a woman is an adult female human`."""
    other_terms = [term for index, term in enumerate(terms) if index not in group_indices]
    kinds = {
        "sexes" in terms[index].lists or "sexes_of_any_species" in terms[index].lists
        for index in group_indices
    }
    noun_count = sum("defining" not in terms[index].lists for index in group_indices)
    # Two nouns could say that one group is another, as in `all women are wives`.
    return len(kinds) == 1 and noun_count <= 1 and all("defining" in other.lists for other in other_terms)


def _describes_people(terms: Sequence[Term]) -> bool:
    """Return whether the text starts like `lawyers are` or `a child is`."""
    rest = [term for term in terms[:4] if term.text.lower() not in _QUANTIFIERS]
    return len(rest) > 1 and "people" in rest[0].lists and rest[1].text.lower() in ("is", "are")
