"""LPF's weight against the language prior, for questions whose prior differs from the pool's."""

from typing import Self

import numpy as np

from grace.retrieval.retriever import QueryBatch
from grace.scoring.base import CandidateScorer, CandidateSet, PoolView
from grace.scoring.combiner import WeightPrior
from grace.scoring.kinds import QuestionKind

_MAX_SHARE = 0.999  # Below 1, so that the pool's only answer keeps some weight.


class PriorScorer(CandidateScorer):
    """log(1 − α), where α is an answer's share among the pool's questions of the same type."""

    def fit(self, pool: PoolView) -> Self:
        self._gamma = pool.config.retrieval.grace.gamma
        self._prior = pool.vocabulary.fit_prior(pool.rows) if self._gamma else None
        return self

    def get_weight_prior(self, kind: QuestionKind) -> WeightPrior:
        """Returns γ, which is never fitted: the pool cannot show how the questions' prior differs from it."""
        return WeightPrior(self._gamma, deviation=0)

    def score_candidates(self, batch: QueryBatch, candidates: CandidateSet) -> np.ndarray:
        assert self._prior, "a scorer whose weight is fixed at 0 is not called"
        scores = candidates.pad_scores(
            np.log1p(-self._prior(batch.evidence.question_texts).clip(max=_MAX_SHARE)), 0
        )
        scores[batch.is_memorised] = np.nan  # The pool holds the question, so its prior has not shifted.
        return scores
