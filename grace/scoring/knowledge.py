"""The base class of the scorers that propose answers from the knowledge base."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from grace.knowledge.base import KnowledgeBase
from grace.retrieval.retriever import QueryBatch
from grace.scoring.base import CandidateScorer, CandidateSet, PoolView
from grace.scoring.results import Citation
from grace.text.answers import fold_answer
from grace.text.stems import extract_stems


class Proposal(NamedTuple):
    """A proposed answer's probability, its facts, best first, and any features that its scorer needs."""

    probability: float
    citations: list[Citation]
    features: tuple[float, ...] = ()


class KnowledgeScorer(CandidateScorer, ABC):
    """A subclass computes each batch's proposals once. Without knowledge, that method is never called."""

    def fit(self, pool: PoolView) -> Self:
        self.pool = pool
        self._last: tuple[QueryBatch, list[dict[str, Proposal]]] | None = None
        return self

    @property
    def knowledge(self) -> KnowledgeBase:
        """The facts from files. A reasoner's are unchecked, and can depend on the other questions."""
        return self.pool.retriever.featurizer.knowledge.explicit

    @property
    def has_facts(self) -> bool:
        """Whether there is any such fact."""
        return bool(self.knowledge.texts)

    @abstractmethod
    def compute_proposals(self, batch: QueryBatch) -> list[dict[str, Proposal]]:
        """Returns each question's proposals by answer. Their probabilities sum to at most 1."""

    def propose_candidates(self, batch: QueryBatch) -> CandidateSet:
        """Returns the proposals, with their facts and the probability that one of them is right."""
        rows = self._get_proposals(batch)
        return replace(
            CandidateSet.from_lists(list(map(list, rows))),
            coverage=np.array([sum(proposal.probability for proposal in row.values()) for row in rows]),
            citations=[{answer: proposal.citations for answer, proposal in row.items()} for row in rows],
        )

    def locate_proposals(
        self, batch: QueryBatch, candidates: CandidateSet
    ) -> Iterator[tuple[int, int, Proposal]]:
        """Yields each proposal after its question's index and its column in `candidates`."""
        case_sensitive = batch.vocabulary.case_sensitive
        columns = {fold_answer(answer, case_sensitive): i for i, answer in enumerate(candidates.answers)}
        for query, row in enumerate(self._get_proposals(batch)):
            for answer, proposal in row.items():
                yield query, columns[fold_answer(answer, case_sensitive)], proposal

    def _get_proposals(self, batch: QueryBatch) -> list[dict[str, Proposal]]:
        if not (self._last and self._last[0] is batch):
            self._last = batch, self.compute_proposals(batch) if self.has_facts else [{}] * len(batch)
        return self._last[1]


def index_by_stems(answers: Sequence[str]) -> dict[frozenset[str], str]:
    """Returns the first of `answers` with each set of stems."""
    return {extract_stems(fold_answer(answer)): answer for answer in reversed(answers)}
