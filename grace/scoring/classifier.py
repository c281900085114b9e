"""Scores an answer by kernel ridge regression on the question's and the photo's embeddings.

The regression is solved for each question on its own neighbours. So it needs no training, a new example
counts at once, no row on the question's own photo takes part, and its cost is constant.
"""

import numpy as np
from scipy.linalg import solve

from grace.retrieval.retriever import QueryBatch
from grace.scoring.base import CandidateScorer, CandidateSet
from grace.scoring.combiner import WeightPrior
from grace.scoring.kinds import QuestionKind
from grace.text.embeddings import l2_normalize

_QUESTION_SHARPNESS = 2.0
_PHOTO_OFFSET = 0.5  # Lets the same question on an unrelated photo count, as a prior.
_RIDGE = 0.1
_SHARPNESS = 6.0  # Turns a regression output in 0..1 into log-odds.


def compute_kernel(keys: np.ndarray, question_width: int) -> np.ndarray:
    """Returns the [n, n] product of a question kernel and a photo kernel, with a diagonal of at most 1.

    Args:
        keys: [n, width] search keys.
        question_width: How many leading columns describe the question. The rest describe the photo.
    """
    questions, photos = map(l2_normalize, np.split(keys, [question_width], axis=1))
    question_kernel = np.exp(_QUESTION_SHARPNESS * (questions @ questions.T - 1))
    return question_kernel * (photos @ photos.T + _PHOTO_OFFSET) / (1 + _PHOTO_OFFSET)


def compute_class_logits(batch: QueryBatch, key: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns the [A] log-odds of the pool's classes for the search key `key`, from the pool rows `rows`."""
    kernel = compute_kernel(np.concatenate([key[None], batch.pool.index.keys[rows]]), batch.question_width)
    regularised = kernel[1:, 1:] + _RIDGE * np.eye(len(rows), dtype=np.float32)
    targets = batch.vocabulary.scores[rows]
    coefficients = solve(regularised, kernel[0, 1:], assume_a="pos")
    return _SHARPNESS * (coefficients / targets.sum(axis=1).clip(min=1) @ targets).astype(np.float32)


class ClassifierScorer(CandidateScorer):
    """The regression's estimate of each answer's share of the references."""

    def get_weight_prior(self, kind: QuestionKind) -> WeightPrior:
        """Returns 0 without a photo: there, it counts only once the pool shows that it helps."""
        return WeightPrior(1.0 if kind.has_photo else 0.0)

    def score_candidates(self, batch: QueryBatch, candidates: CandidateSet) -> np.ndarray:
        logits = np.zeros((len(batch), len(batch.vocabulary.classes)), np.float32)
        for query, (rows, _) in enumerate(batch.neighbours):
            if len(rows):
                logits[query] = compute_class_logits(batch, batch.keys[query], rows)
        return candidates.pad_scores(logits, 0)
