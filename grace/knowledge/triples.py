"""ConceptNet triples as short sentences."""

import csv
import re
from collections.abc import Iterator, Sequence

from grace.knowledge.prose import split_long_sentence
from grace.knowledge.provenance import Fact, Triple
from grace.text.templates import collapse_whitespace

_PHRASES = {
    "Antonym": "is the opposite of",
    "AtLocation": "is found at",
    "CapableOf": "can",
    "Causes": "causes",
    "CausesDesire": "makes you want to",
    "CreatedBy": "is created by",
    "DefinedAs": "is",
    "DesireOf": "is wanted by",
    "Desires": "wants",
    "DistinctFrom": "is not",
    "Entails": "involves",
    "HasA": "has",
    "HasFirstSubevent": "starts with",
    "HasLastSubevent": "ends with",
    "HasPainCharacter": "feels",
    "HasPainIntensity": "feels",
    "HasPrerequisite": "requires",
    "HasProperty": "is",
    "HasSubevent": "involves",
    "InheritsFrom": "is like",
    "InstanceOf": "is",
    "IsA": "is",
    "LocatedNear": "is found near",
    "LocationOfAction": "happens at",
    "MadeOf": "is made of",
    "MannerOf": "is a way to",
    "MotivatedByGoal": "is motivated by",
    "NotCapableOf": "cannot",
    "NotDesires": "does not want",
    "NotHasA": "has no",
    "NotHasProperty": "is not",
    "NotIsA": "is not",
    "NotMadeOf": "is not made of",
    "NotUsedFor": "is not used for",
    "ObstructedBy": "is prevented by",
    "PartOf": "is part of",
    "ReceivesAction": "can be",
    "RelatedTo": "is related to",
    "SimilarTo": "is similar to",
    "SymbolOf": "is a symbol of",
    "Synonym": "means",
    "UsedFor": "is used for",
}
CONCEPTNET_PHRASES = frozenset(_PHRASES.values())
_PHRASE_BY_LOWERCASE_NAME = {name.lower(): phrase for name, phrase in _PHRASES.items()}
# Most of the official dump is about words, not things.
_LEXICAL_RELATIONS = {"/r/Antonym", "/r/RelatedTo", "/r/SimilarTo", "/r/Synonym"}
_COLUMNS = (
    dict.fromkeys(["head", "subject", "start", "source"], 0)
    | dict.fromkeys(["relation", "predicate", "rel"], 1)
    | dict.fromkeys(["tail", "object", "end", "target"], 2)
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|_")
_WEIGHT = re.compile(r"[\d.,]+")


def _parse_concept(field: str) -> str:
    """Convert `/c/en/ice_cream/n` or `ice_cream` to `ice cream`."""
    return (field.split("/")[3] if field.startswith("/c/en/") else field).replace("_", " ")


def _get_relation_phrase(relation: str) -> str | None:
    """Return the phrase for a ConceptNet relation in any spelling, such as `/r/UsedFor` or `used_for`."""
    return _PHRASE_BY_LOWERCASE_NAME.get(
        relation.removeprefix("/r/").lower().replace("_", "").replace(" ", "")
    )


def verbalise_triple(head: str, relation: str, tail: str, *notes: str) -> Fact:
    """Return a triple as a sentence. An unknown relation is split into words: `GrowsIn` to `grows in`."""
    phrase = _get_relation_phrase(relation) or _WORD_BREAK.sub(" ", relation).lower()
    if phrase == _PHRASES["AtLocation"] and _parse_concept(tail).startswith(("at ", "in ", "on ", "under ")):
        phrase = "is found"
    parts = _parse_concept(head), phrase, _parse_concept(tail)
    text = collapse_whitespace(", ".join([" ".join(parts), *notes]))
    return Fact(text, triple=Triple(*map(collapse_whitespace, parts)))


def split_triple(fact: Fact, line_number: int, heading: tuple[str, ...] = ()) -> Iterator[Fact]:
    """Yield the result of `verbalise_triple` with its location, in several parts if it is too long."""
    for piece in split_long_sentence(fact.text):
        yield Fact.from_body(piece, heading, line_number, triple=fact.triple)


def is_relation_name(cell: str) -> bool:
    """Return whether `cell` is a relation in ConceptNet's own spelling: `UsedFor` or `/r/UsedFor`."""
    return cell.startswith("/r/") or (cell in _PHRASES and bool(_WORD_BREAK.search(cell)))


def find_triple_columns(names: Sequence[str]) -> list[int] | None:
    """Return the indices of the head, relation and tail among the column `names`, if all are there."""
    indices = {_COLUMNS.get(name.lower()): index for index, name in reversed(list(enumerate(names)))}
    return [indices[0], indices[1], indices[2]] if indices.keys() >= {0, 1, 2} else None


class TripleReader:
    """Reads the rows of one file. A header row sets the order of the columns for the rows after it."""

    def __init__(self) -> None:
        self._header: tuple[str, list[int]] | None = None  # The delimiter, and the three column indices.

    def read_line(self, line: str) -> Fact | None:
        """Parse one line of the file.

        Args:
            line: The line.

        Returns:
            The triple's fact, a fact with no text for a header or an excluded triple, or `None` if the line
            is not a triple.
        """
        if line.startswith("/a/[") and len(fields := line.split("\t")) >= 4:
            _, relation, head, tail = fields[:4]
            is_fact = (
                _get_relation_phrase(relation)
                and relation not in _LEXICAL_RELATIONS
                and head[:6] == tail[:6] == "/c/en/"
            )
            return verbalise_triple(head, relation, tail) if is_fact else Fact("")
        for delimiter in "\t,;":
            if line.count(delimiter) >= 2 and len(line) < csv.field_size_limit():
                cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
                if (fact := self._parse_row(cells, delimiter)) is not None:
                    return fact
        return None

    def _parse_row(self, cells: list[str], delimiter: str) -> Fact | None:
        if column_indices := find_triple_columns(cells):
            self._header = (delimiter, column_indices)
            return Fact("")
        if self._header and self._header[0] == delimiter:
            parts = [cells[index] for index in self._header[1] if index < len(cells) and cells[index]]
            return verbalise_triple(*parts) if len(parts) == 3 else None
        if len(parts := [cell for cell in cells if cell]) < 3:
            return None
        head, relation, tail = parts[:3]
        if head in _PHRASES and not _get_relation_phrase(
            relation
        ):  # ConceptNet-100K puts the relation first.
            head, relation = relation, head
        # Prose has commas too, so there only ConceptNet's own spelling marks a triple.
        if delimiter != "\t" and relation.removeprefix("/r/") not in _PHRASES:
            return None
        notes = [part for part in parts[3:] if not _WEIGHT.fullmatch(part)]
        return verbalise_triple(head, relation, tail, *notes)
