"""The pool of examples."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grace.debias.priors import tokenize_question
from grace.graphs.split import Split
from grace.retrieval.index import PoolIndex
from grace.retrieval.leakage import LeakageFilter
from grace.retrieval.vocabulary import AnswerVocabulary

_MIN_CLOSED_SET_PHOTOS = 8
_MAX_CLOSED_SET_SIZE = 24
_MIN_PHOTOS_PER_ANSWER = 3
_MAX_SINGLETON_SHARE = 0.02  # Good–Turing: the share of answers seen once estimates the chance of a new one.


@dataclass(frozen=True)
class ExamplePool:
    """The pool's rows with their indexes. It is immutable, so threads can share it.

    `Retriever.index_pool` builds one, and `Retriever.extend_pool` returns a larger one.

    Attributes:
        split: The rows, as the retriever's view shows them.
        index: The search index.
        vocabulary: The answer classes, if there is a reasoning network or a vote.
    """

    split: Split
    index: PoolIndex
    vocabulary: AnswerVocabulary | None

    def __len__(self) -> int:
        return len(self.split)

    @cached_property
    def leakage_filter(self) -> LeakageFilter:
        """Finds the rows on a question's own photo."""
        return LeakageFilter(self.split)

    @cached_property
    def closed_sets(self) -> dict[str, np.ndarray]:
        """The answer classes of each normalised question that is a closed set."""
        assert self.vocabulary, "only a vote uses closed sets"
        classes = self.vocabulary.classes
        photos: dict[str, set[tuple[str | None, int]]] = defaultdict(set)
        for record, answer in zip(self.split.records, self.vocabulary.shown.tolist(), strict=True):
            photos[_normalize_question(record.question)].add((record.image_id, answer))
        closed_sets = {}
        for question, pairs in photos.items():
            counts = Counter(answer for _, answer in pairs)
            if question in self.vocabulary.closed_questions or (
                len(pairs) >= max(_MIN_CLOSED_SET_PHOTOS, _MIN_PHOTOS_PER_ANSWER * len(counts))
                and 2 <= len(counts) <= _MAX_CLOSED_SET_SIZE
                and list(counts.values()).count(1) <= max(1, _MAX_SINGLETON_SHARE * len(pairs))
                and counts.keys().isdisjoint([len(classes), *self.vocabulary.text_dependent])
                and not any(classes[answer].isdecimal() for answer in counts)
            ):
                closed_sets[question] = np.array(sorted(counts))
        return closed_sets

    def find_closed_set(self, question: str) -> np.ndarray | None:
        """Returns the answer classes of `question` if the pool asks it often, with few and recurring answers.

        Numbers never form a closed set, because a new photo may have any count. Nor do answers that follow
        the group that the text names, because the pool's majority group would then overrule the text.
        """
        return self.closed_sets.get(_normalize_question(question))


def _normalize_question(question: str) -> str:
    return " ".join(tokenize_question(question))
