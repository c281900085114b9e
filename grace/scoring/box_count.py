"""Answers "how many" by counting boxes, as far as that agrees with the pool's own answers.

The network sees these counts too, but its answer layers are slow to tell one number from the next.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from grace.core.records import Record
from grace.retrieval.evidence import Evidence
from grace.retrieval.parser import Program
from grace.retrieval.retriever import QueryBatch
from grace.scoring.base import CandidateScorer, CandidateSet, PoolView
from grace.text.groups import Lexicon
from grace.text.phrases import singularize_phrase

_SIMILARITY_BINS = (0.4, 0.6, 0.99)  # Cosines that separate unrelated, related, near and equal nouns.
_MAX_RELIABLE_COUNT = 6  # Above this, box counts and people's counts diverge.
_CASE_SHAPE = (len(_SIMILARITY_BINS) + 1, 2, 2)
_HALF_TRUST_ROWS = 10  # A case with this many pool rows gets half of its κ.


class BoxCount(NamedTuple):
    """`case` numbers the situations that are about equally hard to count."""

    boxes: int
    case: int


def _find_counted_noun(program: Program) -> str | None:
    *steps, last = program
    nouns = [step.target or step.argument for step in steps if step.module != "Filter"]
    is_count = (last.module, last.argument) == ("Describe", "count")
    return singularize_phrase(nouns[-1]) if nouns and is_count else None


def _count_labels(record: Record, evidence: Evidence, lexicon: Lexicon) -> Counter[str]:
    """A question about men does not count a box labelled "woman"."""
    matches_group = lexicon.make_group_filter(record.question)
    labels = [item.label for item in record.objects or () if item.box]
    return Counter(singularize_phrase(evidence.rewrite(label)) for label in labels if matches_group(label))


def count_boxes(evidence: Evidence, lexicon: Lexicon) -> list[BoxCount | None]:
    """Returns, for each question that asks for a count, that of the label most similar to its noun."""
    programs = evidence.programs
    questions = {
        index: (noun, counts)
        for index, record in enumerate(evidence.split.records)
        if (noun := _find_counted_noun(programs[index]))
        and (counts := _count_labels(record, evidence, lexicon))
    }
    words = sorted({word for noun, counts in questions.values() for word in (noun, *counts)})
    vectors = dict(zip(words, evidence.encoder.encode(words) if words else (), strict=True))
    results: list[BoxCount | None] = [None] * len(programs)
    for index, (noun, counts) in questions.items():
        similarity, count = max((vectors[noun] @ vectors[label], n) for label, n in counts.items())
        has_conditions = len(programs[index]) > 2
        case = (
            np.digitize(similarity, _SIMILARITY_BINS),
            int(has_conditions),
            int(count > _MAX_RELIABLE_COUNT),
        )
        results[index] = BoxCount(count, int(np.ravel_multi_index(case, _CASE_SHAPE)))
    return results


def compute_count_trust(
    box_counts: Sequence[BoxCount | None], scores: sparse.csr_array, classes: dict[str, int]
) -> np.ndarray:
    """Computes, for each case, Cohen's κ between box counts and answers, shrunk for few rows.

    Args:
        box_counts: The counts of R pool rows.
        scores: [R, A] their soft scores.
        classes: Each answer's column.

    Returns:
        The trust in each case, from 0 to below 1.
    """
    trust = np.zeros(np.prod(_CASE_SHAPE), np.float32)
    for case in {item.case for item in box_counts if item}:
        rows = {row: item.boxes for row, item in enumerate(box_counts) if item and item.case == case}
        counts, count_indexes = np.unique(list(rows.values()), return_inverse=True)
        credits = np.zeros((len(rows), len(counts)))  # What each count would score on each row.
        for index, count in enumerate(counts):
            if (column := classes.get(str(count))) is not None:
                credits[:, index] = scores[:, [column]].toarray()[list(rows), 0]
        observed = credits[range(len(rows)), count_indexes].mean()
        chance = credits.mean(axis=0)[count_indexes].mean()
        if observed > chance:
            trust[case] = (observed - chance) / (1 - chance) * len(rows) / (len(rows) + _HALF_TRUST_ROWS)
    return trust


class BoxCountScorer(CandidateScorer):
    """The log-odds that would move a share of the network's probability, equal to the trust, to the count."""

    def fit(self, pool: PoolView) -> Self:
        self._pool, self._lexicon = pool, pool.retriever.featurizer.lexicon
        return self

    @cached_property
    def _trust(self) -> np.ndarray:
        view, records = self._pool, self._pool.pool.split.records
        rows = np.array([row for row in view.rows if "how" in records[row].question.lower()], np.int64)
        counts = count_boxes(PoolView(view.pool, rows, view.retriever).evidence, self._lexicon)
        trust = compute_count_trust(counts, view.vocabulary.scores[rows], view.vocabulary.indexes)
        return view.config.retrieval.grace.count_weight * trust

    def propose_candidates(self, batch: QueryBatch) -> CandidateSet:
        """Returns the counts, which stay candidates even if only rows on the question's photo give them."""
        answers: list[list[str]] = [[] for _ in range(len(batch))]
        for query, column, _ in self._iter_counts(batch):
            answers[query].append(batch.vocabulary.classes[column])
        return CandidateSet.from_lists(answers)

    def score_candidates(self, batch: QueryBatch, candidates: CandidateSet) -> np.ndarray:
        scores = np.full(candidates.mask.shape, np.nan, np.float32)
        for query, column, share in self._iter_counts(batch):
            log_prob = -np.log(len(batch.vocabulary.classes))
            if batch.reasoning and not batch.is_memorised[query]:
                log_prob = batch.reasoning.answers[query, column]
            scores[query] = 0
            scores[query, column] = np.logaddexp(0, np.log(share / (1 - share)) - log_prob)
        return scores

    def _iter_counts(self, batch: QueryBatch) -> Iterator[tuple[int, int, float]]:
        """Yields the question's index, the count's class and the trust, for each count that has both."""
        for query, item in enumerate(count_boxes(batch.evidence, self._lexicon)):
            column = item and batch.vocabulary.indexes.get(str(item.boxes))
            if item and column is not None and (share := self._trust[item.case]):
                yield query, column, share
