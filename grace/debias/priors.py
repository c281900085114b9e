"""The language prior: the answer distribution per question type. Types come from the pool's text alone."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

TYPE_WORDS = 4  # As in "what color is the".


def tokenize_question(text: str) -> list[str]:
    """Returns the lower-cased words of `text`."""
    return re.findall(r"\w+", text.lower())


class TypePrior:
    """The answer distribution of each question type, from R pool questions and their soft scores [R, A].

    A type is a prefix of words. Longer prefixes go first, and one is a type if it begins at least
    `min_count` of the questions that are left: by default 20, or one in 500 of a large pool.
    The empty prefix takes the rest. Each type also counts one average question, which smooths it.
    """

    def __init__(
        self, questions: Sequence[str], targets: sparse.csr_array, *, min_count: int | None = None
    ) -> None:
        threshold = min_count or max(20, len(questions) // 500)
        self._index: dict[tuple[str, ...], int] = {(): 0}
        remaining = [tuple(tokenize_question(question)[:TYPE_WORDS]) for question in questions]
        for length in range(TYPE_WORDS, 0, -1):
            for prefix, count in Counter(
                words[:length] for words in remaining if len(words) >= length
            ).items():
                if count >= threshold:
                    self._index[prefix] = len(self._index)
            remaining = [words for words in remaining if words[:length] not in self._index]
        self.names = [" ".join(prefix) for prefix in self._index]
        self.pool_types = self.find_types(questions)
        shares = 1 / np.maximum(targets.sum(axis=1), 1e-9)
        coordinates = (self.pool_types, np.arange(len(questions)))
        counts = (
            sparse.csr_array((shares, coordinates), (len(self.names), len(questions))) @ targets
        ).toarray()
        counts += counts.sum(axis=0) / max(counts.sum(), 1e-9)
        self.table = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)).astype(np.float32)

    def find_type_prefix(self, question: str) -> tuple[str, ...]:
        """The words that make up the question's type."""
        words = tuple(tokenize_question(question)[:TYPE_WORDS])
        return next(words[:n] for n in range(len(words), -1, -1) if words[:n] in self._index)

    def find_types(self, questions: Sequence[str]) -> np.ndarray:
        """Each question's row of `table` [T, A] and of `names`. `pool_types` holds those of the pool."""
        return np.array([self._index[self.find_type_prefix(question)] for question in questions], np.int64)

    def __call__(self, questions: Sequence[str]) -> np.ndarray:
        """P(answer | type) for each question: [n, A]."""
        return self.table[self.find_types(questions)]
