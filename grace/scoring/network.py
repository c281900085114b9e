"""Scores an answer by the reasoning network's prediction."""

from typing import Self

import numpy as np

from grace.retrieval.retriever import QueryBatch
from grace.scoring.base import CandidateScorer, CandidateSet, PoolView
from grace.scoring.combiner import WeightPrior
from grace.scoring.kinds import QuestionKind
from grace.scoring.neighbours import NeighbourScorer


class NetworkScorer(CandidateScorer):
    """The network's log-probabilities. The neighbours' replace them where it has memorised the answer."""

    def fit(self, pool: PoolView) -> Self:
        self._fallback = NeighbourScorer().fit(pool)
        return self

    def get_weight_prior(self, kind: QuestionKind) -> WeightPrior:
        """Returns a lower weight for a photo, of which the network sees one node and some tags."""
        return WeightPrior(0.2 if kind.has_photo else 1.0)

    def score_candidates(self, batch: QueryBatch, candidates: CandidateSet) -> np.ndarray:
        if batch.reasoning is None:
            return np.full(candidates.mask.shape, np.nan, np.float32)
        scores = candidates.pad_scores(batch.reasoning.answers, -np.log(len(batch.vocabulary.classes)))
        if batch.is_memorised.any():
            scores[batch.is_memorised] = self._fallback.score_candidates(batch, candidates)[
                batch.is_memorised
            ]
        return scores
