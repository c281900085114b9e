"""The scorer interface. Axes: Q questions, A answer classes of the pool, C ≥ A candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from grace.core.config import Config
from grace.core.records import Record
from grace.core.registry import Registry
from grace.retrieval.evidence import Evidence
from grace.retrieval.pool import ExamplePool
from grace.retrieval.retriever import QueryBatch, Retriever
from grace.retrieval.vocabulary import AnswerVocabulary
from grace.scoring.combiner import WeightPrior
from grace.scoring.results import Citation

MAIN_FEATURE = "score"
"""Among several features of one scorer, the key of the one that stands for its own opinion."""


@dataclass(frozen=True)
class PoolView:
    """The pool rows that a scorer may learn from: all of them, or all but one fold's."""

    pool: ExamplePool
    rows: np.ndarray
    retriever: Retriever

    @cached_property
    def records(self) -> list[Record]:
        """The rows, with their answers."""
        return [self.pool.split.records[row] for row in self.rows]

    @cached_property
    def evidence(self) -> Evidence:
        """The rows' features, such as `questions` and `images`."""
        return self.retriever.compute_evidence(self.pool.split.take(self.rows), is_pool=True)

    @property
    def vocabulary(self) -> AnswerVocabulary:
        """The answer classes of the whole pool. Read its `scores` at `rows` only."""
        assert self.pool.vocabulary, "a pool with a vote has a vocabulary"
        return self.pool.vocabulary

    @property
    def config(self) -> Config:
        """The run's settings."""
        return self.retriever.config


@dataclass(frozen=True)
class CandidateSet:
    """The candidate answers of a batch. In the set that a scorer scores, the pool's A classes come first.

    Attributes:
        answers: [C] the answers.
        mask: [Q, C] whether an answer is a candidate for a question.
        coverage: [Q] the proposer's probability that the right answer is among its proposals, if it has one.
        citations: For each question, the facts behind each proposed answer, best first.
    """

    answers: Sequence[str]
    mask: np.ndarray
    coverage: np.ndarray | None = None
    citations: Sequence[Mapping[str, Sequence[Citation]]] = ()

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[str]]) -> Self:
        """Returns the set in which each question has the answers of its entry of `lists`."""
        indexes = {answer: index for index, answer in enumerate({a: 0 for row in lists for a in row})}
        mask = np.zeros((len(lists), len(indexes)), bool)
        for query, answers in enumerate(lists):
            mask[query, [indexes[answer] for answer in answers]] = True
        return cls(list(indexes), mask)

    def pad_scores(self, scores: np.ndarray, value: float) -> np.ndarray:
        """Returns [Q, A] `scores` as [Q, C], with `value` for the candidates that the pool never gives."""
        return np.pad(scores, ((0, 0), (0, len(self.answers) - scores.shape[1])), constant_values=value)


class CandidateScorer(Protocol):
    """Scores candidate answers. A subclass needs only `score_candidates`."""

    def fit(self, pool: PoolView) -> Self:
        """Learns from `pool`. It is called on a copy of the scorer: once for each fold, and after loading."""
        return self

    def propose_candidates(self, batch: QueryBatch) -> CandidateSet:
        """Returns answers to consider besides the pool's own, which are always candidates."""
        return CandidateSet.from_lists([()] * len(batch))

    def score_candidates(
        self, batch: QueryBatch, candidates: CandidateSet
    ) -> np.ndarray | Mapping[str, np.ndarray]:
        """Returns [Q, C] scores on the scale of log-probabilities. A row of NaN abstains on a question.

        A dict of such arrays gives several features, if `get_weight_prior` returns a dict with its keys.
        """
        ...


DEFAULT_WEIGHT = WeightPrior(1.0)
"""The weight of a scorer that has no method `get_weight_prior(kind)`."""

SCORERS = Registry[CandidateScorer | type[CandidateScorer]](
    "scorer",
    {
        "network": "grace.scoring.network:NetworkScorer",
        "neighbours": "grace.scoring.neighbours:NeighbourScorer",
        "classifier": "grace.scoring.classifier:ClassifierScorer",
        "box-count": "grace.scoring.box_count:BoxCountScorer",
        "prior": "grace.scoring.prior:PriorScorer",
        "facts": "grace.scoring.facts:FactScorer",
        "rules": "grace.scoring.rules:RuleScorer",
    },
)


def register_scorer(name: str, scorer: CandidateScorer | type[CandidateScorer]) -> None:
    """Makes `scorer`, an object or a class, available as `scorers=[name]`.

    Args:
        name: The scorer's name in settings and explanations.
        scorer: A class is instantiated without arguments. An object is copied before each fit.

    Raises:
        ConfigError: `name` is blank or built in.
    """
    SCORERS.register(name, scorer)
