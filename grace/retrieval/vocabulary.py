"""The pool's answers as classes: which rows give each, how it is spelled, and which texts mention it."""

import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse

from grace.compute.tensors import load_arrays, save_arrays
from grace.core.files import write_json
from grace.core.records import Record
from grace.debias.priors import TypePrior
from grace.debias.targets import build_answer_targets
from grace.text.answers import (
    compute_soft_scores,
    find_case_sensitive_answers,
    find_usual_spellings,
    fold_answer,
    get_majority_answer,
)
from grace.text.groups import Lexicon
from grace.text.record_groups import describe_photo
from grace.text.stems import extract_stems

_ARRAYS_FILE, _LISTS_FILE = "pool-answers.safetensors", "pool-answers.json"
_HALF_TRUST_PHOTOS = 50  # A pool of this many photos gets half the trust of a large one.
_MIN_NAMED_SHARE, _MIN_AGREEMENT = 0.5, 0.9


def _compute_trust(records: Sequence[Record], scores: sparse.csr_array, shown: np.ndarray) -> float:
    """Returns the share of rows whose answer another photo also has, shrunk for a small pool."""
    indexes: dict[str, int] = {}
    photos = np.array([indexes.setdefault(record.image_id or record.id, len(indexes)) for record in records])
    membership = sparse.csr_array((np.ones(len(records), np.float32), (photos, np.arange(len(records)))))
    photo_counts = np.append((membership @ scores > 0).sum(axis=0), 0)
    shrinkage = len(indexes) / (len(indexes) + _HALF_TRUST_PHOTOS)
    return round(float((photo_counts[shown] > 1).mean()) * shrinkage, 4)


def find_named_group(record: Record, lexicon: Lexicon) -> str | None:
    """Returns the group that the record's question and description name, if they name exactly one."""
    return lexicon.find_group(f"{record.question} {describe_photo(record)}")


def _find_text_dependent_classes(
    records: Sequence[Record], classes: list[str], shown: np.ndarray, lexicon: Lexicon
) -> list[int]:
    """Returns the classes whose group is, in the pool, the one that the row's own text names.

    That holds for "man" and "woman" as answers to "Who is this?", and not for a chess "king" and "queen".
    """
    groups = {index: group for index, name in enumerate(classes) if (group := lexicon.find_group(name))}
    neutral_forms = {index: lexicon.neutralise_text(classes[index]) for index in groups}
    outcomes: dict[str, list[bool | None]] = defaultdict(list)
    for row in np.flatnonzero(np.isin(shown, list(groups))).tolist():
        named = find_named_group(records[row], lexicon)
        outcomes[neutral_forms[shown[row]]].append(None if named is None else named == groups[shown[row]])

    def follows_text(agreements: list[bool | None]) -> bool:
        named_count = len(agreements) - agreements.count(None)
        is_often_named = named_count >= max(1, _MIN_NAMED_SHARE * len(agreements))
        return is_often_named and agreements.count(True) >= _MIN_AGREEMENT * named_count

    return [index for index, form in neutral_forms.items() if follows_text(outcomes[form])]


@dataclass(frozen=True)
class AnswerVocabulary:
    """The answers that the pool's vote chooses from. P is the number of pool rows, and A of classes.

    Attributes:
        classes: [A] folded answers. Two answers share a class only if they differ by spelling alone.
        spellings: [A] how the pool writes each class.
        scores: [P, A] soft scores.
        shown: [P] the class of each row's majority answer, or A if that is too rare to have one.
        questions: [P] the questions, as the retriever rewrites them.
        trust: How far these answers cover those of a new photo, in 0..1.
        rewritten: The classes that the retriever's rewriting changes, with their rewritten text.
        text_dependent: The classes whose group follows the group that a record's text names.
        closed_questions: The normalised questions that were closed sets before rows were added.
    """

    classes: list[str]
    spellings: list[list[str]]
    scores: sparse.csr_array
    shown: np.ndarray
    questions: list[str]
    trust: float
    rewritten: dict[str, str] = field(default_factory=dict)
    text_dependent: list[int] = field(default_factory=list)
    closed_questions: list[str] = field(default_factory=list)

    @classmethod
    def from_records(
        cls, records: Sequence[Record], lexicon: Lexicon | None, max_classes: int, first: Sequence[str] = ()
    ) -> Self:
        """Collects the answers of `records`.

        Args:
            records: The pool.
            lexicon: The lexicon that neutralises questions, or `None` to leave them as they are.
            max_classes: How many of the most frequent answers get a class.
            first: Classes that keep their indexes, because a trained network refers to them.

        Returns:
            The vocabulary: `first`, then the other classes by falling frequency.
        """
        answers = [record.answers or () for record in records]
        frequent, scores = build_answer_targets(answers, max_classes)
        classes = list(dict.fromkeys([*first, *frequent]))
        indexes = {name: index for index, name in enumerate(classes)}
        columns = np.array([indexes[name] for name in frequent], np.int32)[scores.indices]
        scores = sparse.csr_array((scores.data, columns, scores.indptr), (len(records), len(classes)))
        case_sensitive = find_case_sensitive_answers(answers)
        usual = find_usual_spellings((answer for row in answers for answer in row), case_sensitive)
        majorities = (fold_answer(get_majority_answer(row), case_sensitive) for row in answers)
        shown = np.array([indexes.get(answer, len(classes)) for answer in majorities])
        rewrite = cache(lexicon.neutralise_text) if lexicon else str
        return cls(
            classes,
            [[usual.get(name, name)] for name in classes],
            scores,
            shown,
            [rewrite(record.question) for record in records],
            _compute_trust(records, scores, shown),
            {name: rewrite(name) for name in classes if rewrite(name) != name},
            _find_text_dependent_classes(records, classes, shown, lexicon) if lexicon else [],
        )

    def extend(
        self, records: Sequence[Record], new_count: int, lexicon: Lexicon | None
    ) -> "AnswerVocabulary":
        """Returns the vocabulary of `records`. Every answer of the last `new_count` gets a class."""
        case_sensitive = find_case_sensitive_answers(record.answers or () for record in records)
        added = [
            name
            for r in records[-new_count:]
            for name in compute_soft_scores(r.answers or (), case_sensitive)
        ]
        # The new rows can change which answers are case-sensitive. Each class must keep its index even so.
        existing: dict[str, None] = {}
        for name, spellings in zip(self.classes, self.spellings, strict=True):
            refolded = fold_answer(spellings[0], case_sensitive)
            is_unused = refolded not in existing and refolded not in self.indexes
            existing[refolded if is_unused and refolded.casefold() == name.casefold() else name] = None
        first = list(dict.fromkeys([*existing, *added]))
        return self.from_records(records, lexicon, sys.maxsize, first).truncate(len(first))

    def truncate(self, class_count: int) -> "AnswerVocabulary":
        """Returns the vocabulary with only its first `class_count` classes."""
        if class_count == len(self.classes):
            return self
        return AnswerVocabulary(
            self.classes[:class_count],
            self.spellings[:class_count],
            self.scores[:, :class_count],
            self.shown.clip(max=class_count),
            self.questions,
            self.trust,
            self.rewritten,
            [index for index in self.text_dependent if index < class_count],
        )

    def fit_prior(self, rows: np.ndarray) -> TypePrior:
        """Returns the answer distribution of each question type among the pool rows `rows`."""
        return TypePrior([self.questions[row] for row in rows], self.scores[rows])

    @cached_property
    def indexes(self) -> dict[str, int]:
        """Each class's index."""
        return {name: index for index, name in enumerate(self.classes)}

    @cached_property
    def case_sensitive(self) -> frozenset[str]:
        """The argument of `fold_answer` that gives these classes."""
        return frozenset(name.casefold() for name in self.classes if name != name.casefold())

    @cached_property
    def row_counts(self) -> np.ndarray:
        """[A] how many pool rows give each answer."""
        return np.bincount(self.scores.indices, minlength=len(self.classes))

    @cached_property
    def one_hot(self) -> sparse.csr_array:
        """[P, A + 1] `shown` as a matrix."""
        row_count = len(self.shown)
        parts = (np.ones(row_count, np.float32), self.shown, np.arange(row_count + 1))
        return sparse.csr_array(parts, (row_count, len(self.classes) + 1))

    @cached_property
    def _stems(self) -> list[frozenset[str]]:
        return [extract_stems(self.rewritten.get(name, name)) for name in self.classes]

    @cached_property
    def _index_by_stems(self) -> dict[frozenset[str], int]:
        return {stems: index for index, stems in reversed(list(enumerate(self._stems))) if stems}

    @cached_property
    def _stem_shares(self) -> tuple[dict[str, int], sparse.csr_array]:
        """Each stem's row, and its share of each class's words: [stems, A]."""
        rows: dict[str, int] = {}
        cells = [
            (rows.setdefault(stem, len(rows)), index, 1 / len(stems))
            for index, stems in enumerate(self._stems)
            for stem in sorted(stems)
        ]
        row, column, share = np.array(cells).reshape(-1, 3).T
        coordinates = (row.astype(int), column.astype(int))
        return rows, sparse.csr_array((share, coordinates), (len(rows), len(self.classes)), np.float32)

    def find_mentions(self, texts: Sequence[str]) -> sparse.csr_array:
        """Returns [len(texts), A]: the share of each class's words that a text contains."""
        rows, shares = self._stem_shares
        cells = [
            (i, rows[stem]) for i, text in enumerate(texts) for stem in extract_stems(text) & rows.keys()
        ]
        coordinates = tuple(np.array(sorted(cells), int).reshape(-1, 2).T)
        counts = sparse.csr_array((np.ones(len(cells), np.float32), coordinates), (len(texts), len(rows)))
        return counts @ shares

    def match_labels(self, labels: Sequence[str]) -> np.ndarray:
        """Returns the class that each label names, or A."""
        missing = len(self.classes)
        return np.array([self._index_by_stems.get(extract_stems(x), missing) for x in labels], np.int64)

    def save(self, directory: Path) -> list[str]:
        """Writes the vocabulary into `directory`, and returns the file names."""
        parts = {name: getattr(self.scores, name) for name in ("data", "indices", "indptr")}
        save_arrays(directory / _ARRAYS_FILE, parts | {"shown": self.shown})
        names = ("classes", "spellings", "questions", "trust", "rewritten", "text_dependent")
        write_json(directory / _LISTS_FILE, {key: getattr(self, key) for key in (*names, "closed_questions")})
        return [_ARRAYS_FILE, _LISTS_FILE]

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Reads what `save` wrote."""
        arrays, lists = (
            load_arrays(directory / _ARRAYS_FILE),
            json.loads((directory / _LISTS_FILE).read_bytes()),
        )
        parts = (arrays["data"], arrays["indices"], arrays["indptr"])
        scores = sparse.csr_array(parts, (len(arrays["shown"]), len(lists["classes"])))
        return cls(scores=scores, shown=arrays["shown"], **lists)
