"""Proposes the entities of the facts that match a question and its photo, and cites those facts."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import softmax

from grace.knowledge.matching import FactMatch, match_facts
from grace.retrieval.retriever import QueryBatch
from grace.scoring.base import MAIN_FEATURE, CandidateSet
from grace.scoring.combiner import WeightPrior
from grace.scoring.concepts import list_photo_concepts
from grace.scoring.kinds import QuestionKind
from grace.scoring.knowledge import KnowledgeScorer, Proposal, index_by_stems
from grace.scoring.results import Citation
from grace.text.answers import fold_answer
from grace.text.stems import extract_stems

_MAX_PROPOSALS = 8
_MIN_LOG_ODDS = -3.0  # A weaker match proposes nothing, so unrelated knowledge changes nothing.
_MAX_CITATIONS = 3
_CITATION_MARGIN = 1.5  # How far a cited fact's log-odds may fall below those of the answer's best.
_PRIORS = {
    MAIN_FEATURE: WeightPrior(1.0, 0.3),
    "proposed": WeightPrior(0.0, 1.5, None),
    "head": WeightPrior(0.0, 1.0, None),
    "photo": WeightPrior(0.0, 1.5, None),
}


class FactScorer(KnowledgeScorer):
    """The log-odds of an answer's best fact. The other features let a pool correct the shipped ranking."""

    def get_weight_prior(self, kind: QuestionKind) -> WeightPrior | dict[str, WeightPrior]:
        """Returns a fixed 0 without knowledge, and for yes or no, which is no entity."""
        return _PRIORS if self.has_facts and kind.form != "yes-no" else WeightPrior(0.0, deviation=0)

    def score_candidates(self, batch: QueryBatch, candidates: CandidateSet) -> dict[str, np.ndarray]:
        class_count = len(batch.vocabulary.classes)
        features = np.zeros((len(_PRIORS), *candidates.mask.shape), np.float32)
        for query, column, proposal in self.locate_proposals(batch, candidates):
            log_odds, is_head, photo = proposal.features
            # The odds are against all of the pool's answers together. One of those keeps its own share.
            score = log_odds + math.log(class_count)
            score = np.logaddexp(score, 0) if column < class_count else score
            features[:, query, column] = score, 1, is_head, photo
        return dict(zip(_PRIORS, features, strict=True))

    def compute_proposals(self, batch: QueryBatch) -> list[dict[str, Proposal]]:
        evidence, photos = batch.evidence, list_photo_concepts(batch, self.pool.retriever.featurizer)
        rows = match_facts(self.knowledge, evidence.encoder, evidence.question_texts, photos)
        return [_create_proposals(self._group_matches(batch, query, row)) for query, row in enumerate(rows)]

    @cached_property
    def _pool_spellings(self) -> dict[frozenset[str], str]:
        return index_by_stems([spellings[0] for spellings in self.pool.vocabulary.spellings])

    def _group_matches(
        self, batch: QueryBatch, query: int, matches: Sequence[FactMatch]
    ) -> dict[str, list[FactMatch]]:
        """Groups `matches` by answer, spelled as the pool or the choices do. Only allowed answers remain."""
        record, vocabulary = batch.evidence.split.records[query], batch.vocabulary
        allowed: Sequence[str] = record.choices or ()
        if not allowed and self.pool.config.retrieval.grace.closed_sets:
            classes = batch.pool.find_closed_set(record.question)
            allowed = () if classes is None else [vocabulary.spellings[index][0] for index in classes]
        if not allowed and batch.is_yes_no(query):
            return {}
        spellings = index_by_stems(allowed) if allowed else self._pool_spellings
        answers: dict[frozenset[str], str] = {}
        groups: dict[str, list[FactMatch]] = {}
        for match in (match for match in matches if match.log_odds > _MIN_LOG_ODDS):
            stems = extract_stems(fold_answer(match.entity))
            if stems in spellings or not allowed:
                answer = answers.setdefault(stems, spellings.get(stems, match.entity))
                groups.setdefault(answer, []).append(match)
        return dict(list(groups.items())[:_MAX_PROPOSALS])


def _create_proposals(groups: dict[str, list[FactMatch]]) -> dict[str, Proposal]:
    probabilities = softmax([0.0, *(matches[0].log_odds for matches in groups.values())])[1:].tolist()
    proposals = {}
    for (answer, matches), probability in zip(groups.items(), probabilities, strict=True):
        log_odds, features = matches[0].log_odds, matches[0].features
        facts = (match.fact for match in matches if match.log_odds >= log_odds - _CITATION_MARGIN)
        citations = list(dict.fromkeys(Citation(f.text, f.source, f.line) for f in facts))[:_MAX_CITATIONS]
        proposals[answer] = Proposal(probability, citations, (log_odds, features.is_head, features.photo))
    return proposals
