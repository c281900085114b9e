"""Scores an answer by the similarity of the pool rows that give it."""

from typing import Self

import numpy as np
from scipy.special import softmax

from grace.retrieval.retriever import QueryBatch
from grace.scoring.base import CandidateScorer, CandidateSet, PoolView
from grace.scoring.combiner import WeightPrior
from grace.scoring.kinds import QuestionKind

_UNSEEN_SHARE = 0.003  # The share that an answer has even if no neighbour gives it.
_PHOTO_FACTOR = 0.2  # With a photo the classifier reads the same rows, and does it better.


class NeighbourScorer(CandidateScorer):
    """The log of an answer's share of the neighbours' soft scores, weighted by a softmax of similarity."""

    def fit(self, pool: PoolView) -> Self:
        self._settings = pool.config.retrieval.grace
        return self

    def get_weight_prior(self, kind: QuestionKind) -> WeightPrior:
        """Returns `retrieval.grace.neighbour_weight`, reduced for a photo."""
        return WeightPrior(self._settings.neighbour_weight * (_PHOTO_FACTOR if kind.has_photo else 1))

    def score_candidates(self, batch: QueryBatch, candidates: CandidateSet) -> np.ndarray:
        shares = np.zeros((len(batch), len(batch.vocabulary.classes)), np.float32)
        for query, (rows, similarities) in enumerate(batch.neighbours):
            if len(rows):
                totals = softmax(similarities / self._settings.temperature) @ batch.vocabulary.scores[rows]
                shares[query] = totals / max(totals.sum(), 1e-9)
        return np.log(candidates.pad_scores(shares, 0) + _UNSEEN_SHARE)
