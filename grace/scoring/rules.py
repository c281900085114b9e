"""Answers in two steps: the pool says what the item is, and a rule in the knowledge says what follows."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from grace.knowledge.provenance import Fact
from grace.knowledge.rules import Verdict, apply_rule
from grace.retrieval.retriever import QueryBatch
from grace.scoring.base import CandidateSet
from grace.scoring.classifier import compute_class_logits
from grace.scoring.combiner import WeightPrior
from grace.scoring.kinds import QuestionKind
from grace.scoring.knowledge import KnowledgeScorer, Proposal, index_by_stems
from grace.scoring.results import Citation
from grace.text.answers import fold_answer
from grace.text.embeddings import l2_normalize
from grace.text.stems import extract_stems

_RULE_COUNT = 40  # Facts retrieved for each label and question.
_MIN_LABEL_PROBABILITY = 0.05
_QUESTION_QUERY_WEIGHT = 0.5
_LOG_ODDS = 12.0  # Of a sure rule against a pool label, which answers the pool's question and not this one.


class RuleScorer(KnowledgeScorer):
    """The log of the summed probability of the labels whose rules give an answer."""

    def get_weight_prior(self, kind: QuestionKind) -> WeightPrior:
        """Returns a fixed 0 without knowledge."""
        return WeightPrior(1.0, 0.3) if self.has_facts else WeightPrior(0.0, deviation=0)

    def score_candidates(self, batch: QueryBatch, candidates: CandidateSet) -> np.ndarray:
        scores = np.zeros(candidates.mask.shape, np.float32)
        for query, column, proposal in self.locate_proposals(batch, candidates):
            scores[query, column] = _LOG_ODDS + math.log(proposal.probability)
        return scores

    def compute_proposals(self, batch: QueryBatch) -> list[dict[str, Proposal]]:
        labels = [_classify_item(batch, query) for query in range(len(batch))]
        pairs = {
            (label, batch.evidence.question_texts[q]): q for q, row in enumerate(labels) for label in row
        }
        label_vectors = batch.evidence.encoder.encode([label for label, _ in pairs], "Embedding labels")
        vectors = label_vectors + _QUESTION_QUERY_WEIGHT * batch.evidence.questions[list(pairs.values())]
        fact_ids, _ = self.knowledge.search(l2_normalize(vectors), _RULE_COUNT)
        verdicts = {
            (label, question): self._find_rule(label, question, ids, batch.is_yes_no(query))
            for ((label, question), query), ids in zip(pairs.items(), fact_ids.tolist(), strict=True)
        }
        rows = []
        for query, (row, question) in enumerate(zip(labels, batch.evidence.question_texts, strict=True)):
            allowed = index_by_stems(batch.evidence.split.records[query].choices or ())
            totals, cited = defaultdict[str, float](float), defaultdict(list)
            for label, probability in row.items():
                if found := verdicts[label, question]:
                    verdict, fact = found
                    stems = extract_stems(fold_answer(verdict.answer))
                    if answer := allowed.get(stems) if allowed else verdict.answer:
                        totals[answer] += probability
                        cited[answer].append(Citation(fact.text, fact.source, fact.line))
            ranked = sorted(totals.items(), key=lambda item: -item[1])
            rows.append({a: Proposal(p, list(dict.fromkeys(cited[a]))) for a, p in ranked})
        return rows

    def _find_rule(
        self, label: str, question: str, fact_ids: Sequence[int], is_yes_no: bool
    ) -> tuple[Verdict, Fact] | None:
        """Returns the nearest fact that names `label` and has an answer. An explicit answer comes first."""
        stems, found = extract_stems(label), []
        for fact in (self.knowledge.get_fact(id_) for id_ in fact_ids if id_ >= 0):
            names_label = stems <= extract_stems(fact.text)
            if names_label and (verdict := apply_rule(fact.text, question, is_yes_no=is_yes_no)):
                found.append((verdict, fact))
        return max(found, key=lambda pair: pair[0].is_explicit, default=None)


def _classify_item(batch: QueryBatch, query: int) -> dict[str, float]:
    """Returns the photo's likely labels under the pool's nearest closed question, best first.

    It returns none if the pool has no such question, or if it is the question itself.
    """
    pool, rows = batch.pool, batch.neighbours[query].rows
    if pool.find_closed_set(batch.evidence.split.records[query].question) is not None:
        return {}
    classes = batch.find_nearest_closed_set(query)
    if classes is None or {"yes", "no"} & {batch.vocabulary.classes[index] for index in classes}:
        return {}
    width = batch.question_width
    key = np.concatenate([pool.index.keys[rows[:1]][0, :width], batch.keys[query, width:]])
    probabilities = softmax(compute_class_logits(batch, key, rows)[classes])
    return {
        batch.vocabulary.spellings[classes[index]][0]: float(probabilities[index])
        for index in np.argsort(-probabilities, kind="stable")
        if probabilities[index] >= _MIN_LABEL_PROBABILITY
    }
