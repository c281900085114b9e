"""The pool's vote: the combined opinion of the scorers that need no reasoner."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from grace.core.errors import ConfigError
from grace.core.records import Record
from grace.retrieval.retriever import QueryBatch
from grace.retrieval.vocabulary import find_named_group
from grace.scoring.base import DEFAULT_WEIGHT, MAIN_FEATURE, CandidateScorer, CandidateSet, PoolView
from grace.scoring.combiner import Combiner, WeightPrior, compute_log_probs
from grace.scoring.kinds import QuestionKind
from grace.scoring.results import Citation, ScorerOpinion, Vote
from grace.text.answers import compute_soft_scores, fold_answer
from grace.text.embeddings import l2_normalize

_VOTE_LENGTH = 12  # How many of the likeliest answers `examples.jsonl` keeps.
_MAX_SCORE = np.float32(30)  # Replaces an infinite score, such as the logarithm of 0.
_PARAPHRASE_COSINES = (
    0.3,
    0.6,
)  # Two questions are unrelated below the first, and equivalent above the second.


@dataclass(frozen=True)
class ScoredBatch:
    """Q questions and C candidates.

    Attributes:
        candidates: The pool's classes, then the other proposals.
        features: Each scorer's [Q, C] scores, with rows of 0 where it abstains.
        kinds: Each question's kind.
        choices: Each question's allowed answers with their columns, or nothing if it is open.
        proposals: What each proposer returned, with the columns of its answers.
    """

    candidates: CandidateSet
    features: dict[str, np.ndarray]
    kinds: list[QuestionKind]
    choices: list[dict[str, int]]
    proposals: Sequence[tuple[CandidateSet, np.ndarray]] = ()

    def compute_proposal_trust(self, query: int, probabilities: np.ndarray, class_count: int) -> float:
        """Returns the vote's share on one proposer's answers, up to its coverage, for the best proposer.

        The pool's own `class_count` classes do not count for a proposer that states no coverage.
        """
        shares = [0.0]
        for proposal, columns in self.proposals:
            proposed = np.unique(columns[np.asarray(proposal.mask[query], bool)])
            if proposal.coverage is None:
                shares.append(probabilities[proposed[proposed >= class_count]].sum())
            else:
                shares.append(min(probabilities[proposed].sum(), proposal.coverage[query]))
        return round(float(max(shares)), 4)

    def collect_citations(self, query: int) -> dict[int, Sequence[Citation]]:
        """Returns the facts behind each column that has any. A later proposer's replace an earlier one's."""
        return {
            int(columns[index]): facts
            for proposal, columns in self.proposals
            if proposal.citations
            for index in np.flatnonzero(proposal.mask[query]).tolist()
            if (facts := proposal.citations[query].get(proposal.answers[index]))
        }

    def list_opinions(self, query: int, weights: Mapping[str, float]) -> list[ScorerOpinion]:
        """Returns the best allowed answer of each scorer that has weight and tells the answers apart."""
        columns = np.array(
            list(self.choices[query].values()) or np.flatnonzero(self.candidates.mask[query]), int
        )
        answers = list(self.choices[query]) or [self.candidates.answers[column] for column in columns]
        opinions = []
        for name, values in self.features.items():
            scores = values[query, columns]
            if weights.get(name) and len(scores) and (scores == scores.max()).sum() == 1:
                probability = round(float(softmax(scores).max()), 4)
                opinions.append(ScorerOpinion(name, answers[scores.argmax()], probability))
        return opinions


class HeldOutBatch(NamedTuple):
    """Out-of-fold scores, and the pool rows that they are about."""

    scored: ScoredBatch
    rows: np.ndarray


class Voter:
    """Fits copies of `scorers` on `pool`, and weighs them with `combiner`."""

    def __init__(
        self,
        scorers: Mapping[str, CandidateScorer | type[CandidateScorer]],
        pool: PoolView,
        combiner: Combiner,
    ) -> None:
        self.combiner = combiner
        self._pool = pool
        self._scorers = {}
        for name, scorer in scorers.items():
            instance = scorer() if isinstance(scorer, type) else copy.deepcopy(scorer)
            self._scorers[name] = (hasattr(instance, "fit") and instance.fit(pool)) or instance

    def get_weights(self, kind: QuestionKind) -> dict[str, float]:
        """Returns each feature's weight for questions of `kind`."""
        return self.combiner.get_weights(str(kind), self._get_priors(kind))

    def score_batch(self, batch: QueryBatch, *, for_fitting: bool = False) -> ScoredBatch:
        """Collects the candidates, and calls each scorer that has weight or, `for_fitting`, may get some.

        Raises:
            ConfigError: A scorer returned an array of another shape.
        """
        candidates, choices, proposals = self._collect_candidates(batch)
        kinds = [
            QuestionKind(
                bool(has_image),
                "choice" if allowed else "yes-no" if batch.is_yes_no(query) else "open",
            )
            for query, (has_image, allowed) in enumerate(
                zip(batch.evidence.split.has_image, choices, strict=True)
            )
        ]
        features: dict[str, np.ndarray] = {}
        for name, scorer in self._scorers.items():
            if any(
                self.get_weights(kind)[feature] or (for_fitting and prior.deviation)
                for kind in set(kinds)
                for feature, prior in self._get_scorer_priors(name, kind).items()
            ):
                scores = _name_features(name, scorer.score_candidates(batch, candidates))
                if unknown := scores.keys() - {f for k in set(kinds) for f in self._get_priors(k)}:
                    raise ConfigError(
                        f"The scorer {name} returned the features {sorted(unknown)}, which have no weight. "
                        "Return a dict with the same keys from get_weight_prior."
                    )
                features |= {key: _clean_scores(key, values, candidates) for key, values in scores.items()}
        return ScoredBatch(candidates, features, kinds, choices, proposals)

    def combine_scores(self, scored: ScoredBatch) -> np.ndarray:
        """Returns the vote's [Q, C] log-probabilities."""
        log_probs = np.zeros(scored.candidates.mask.shape, np.float32)
        for kind in set(scored.kinds):
            rows = np.array([other == kind for other in scored.kinds])
            weights = self.get_weights(kind)
            features = {name: values[rows] for name, values in scored.features.items() if name in weights}
            log_probs[rows] = compute_log_probs(features, scored.candidates.mask[rows], weights)
        return log_probs

    def create_votes(
        self, batch: QueryBatch, scored: ScoredBatch, log_probs: np.ndarray, unfamiliar: np.ndarray
    ) -> list[Vote]:
        """Returns each question's likeliest answers under `log_probs`, or all of its allowed answers."""
        vocabulary, votes = batch.vocabulary, []
        for query, (record, kind) in enumerate(zip(batch.records, scored.kinds, strict=True)):
            probabilities, shares = np.exp(log_probs[query]), Counter[tuple[str, ...]]()
            spelled: list[tuple[tuple[str, ...], int]]
            if choices := scored.choices[query]:
                spelled = [((answer,), column) for answer, column in choices.items()]
            else:
                columns = np.flatnonzero(scored.candidates.mask[query])
                best = columns[np.argsort(-probabilities[columns], kind="stable")[:_VOTE_LENGTH]]
                spelled = [(self._spell_answer(record, column, scored.candidates), column) for column in best]
            for spellings, column in spelled:
                shares[spellings] += probabilities[column]
            citations = scored.collect_citations(query)
            facts = {spellings[0]: citations[column] for spellings, column in spelled if column in citations}
            answers = [(list(spellings), round(float(share), 4)) for spellings, share in shares.most_common()]
            trust = self._compute_trust(batch, query, choices)
            if added := scored.compute_proposal_trust(query, probabilities, len(vocabulary.classes)):
                trust = round(trust + (1 - trust) * added, 4)
            weights = {name: w for name, w in self.get_weights(kind).items() if name in self._scorers}
            opinions = scored.list_opinions(query, weights)
            votes.append(Vote(answers, trust, kind, opinions, bool(unfamiliar[query]), facts, added))
        return votes

    def _compute_trust(self, batch: QueryBatch, query: int, choices: Mapping[str, int]) -> float:
        """Returns how far the pool's answers cover this question's, in 0..1."""
        trust, rows = batch.vocabulary.trust, batch.neighbours[query][0]
        classes = batch.pool.find_closed_set(batch.evidence.split.records[query].question)
        if classes is not None:
            return max(trust, float(np.isin(list(choices.values()), classes).mean())) if choices else trust
        if batch.find_nearest_closed_set(query) is not None:
            # The neighbours give the labels of another question, a case that fitting never sees.
            questions = l2_normalize(batch.pool.index.keys[rows][:, : batch.question_width])
            cosine = (questions @ l2_normalize(batch.keys[[query], : batch.question_width])[0]).max()
            return round(trust * float(np.interp(cosine, _PARAPHRASE_COSINES, (0, 1))), 4)
        return trust

    def _spell_answer(self, record: Record, column: int, candidates: CandidateSet) -> tuple[str, ...]:
        """Scorers read neutralised text, so an answer that follows the text gets its group here."""
        vocabulary, lexicon = self._pool.vocabulary, self._pool.retriever.featurizer.lexicon
        answer = candidates.answers[column]
        if column in vocabulary.text_dependent and (group := find_named_group(record, lexicon)):
            swaps = accumulate(lexicon.names[1:], lambda text, _: lexicon.swap(text), initial=answer)
            return (next((text for text in swaps if lexicon.find_group(text) == group), answer),)
        return tuple(vocabulary.spellings[column]) if column < len(vocabulary.spellings) else (answer,)

    def fit_weights(self, batches: Sequence[HeldOutBatch]) -> float:
        """Fits the combiner to out-of-fold scores for each kind of question, and returns their accuracy."""
        width = max(len(scored.candidates.answers) for scored, _ in batches)

        def stack_rows(arrays: Sequence[np.ndarray]) -> np.ndarray:
            return np.concatenate([np.pad(array, ((0, 0), (0, width - array.shape[1]))) for array in arrays])

        kinds = [kind for scored, _ in batches for kind in scored.kinds]
        mask = stack_rows([scored.candidates.mask for scored, _ in batches])
        targets = stack_rows([self._compute_targets(*batch) for batch in batches])
        credits, targets = targets, targets / targets.sum(axis=1, keepdims=True).clip(min=1)
        features = {
            name: stack_rows(
                [s.features.get(name, np.zeros(s.candidates.mask.shape, np.float32)) for s, _ in batches]
            )
            for name in {name: 0 for kind in sorted(set(kinds)) for name in self._get_priors(kind)}
        }
        for kind in sorted(set(kinds)):
            rows = np.array([other == kind for other in kinds]) & (targets * mask).any(axis=1)
            if rows.any():
                selected = {name: features[name][rows] for name in self._get_priors(kind)}
                self.combiner.fit(str(kind), self._get_priors(kind), selected, mask[rows], targets[rows])
        best = np.concatenate([self.combine_scores(scored).argmax(axis=1) for scored, _ in batches])
        return round(float(credits[range(len(best)), best].mean()), 4)

    def _get_priors(self, kind: QuestionKind) -> dict[str, WeightPrior]:
        return {k: v for name in self._scorers for k, v in self._get_scorer_priors(name, kind).items()}

    def _get_scorer_priors(self, name: str, kind: QuestionKind) -> dict[str, WeightPrior]:
        get_prior = getattr(self._scorers[name], "get_weight_prior", None)
        return _name_features(name, get_prior(kind) if get_prior else DEFAULT_WEIGHT)

    def _compute_targets(self, scored: ScoredBatch, rows: np.ndarray) -> np.ndarray:
        """Returns each candidate's [Q, C] credit, including that of a proposal which is no pool class."""
        vocabulary, answers = self._pool.vocabulary, scored.candidates.answers
        targets = scored.candidates.pad_scores(vocabulary.scores[rows].toarray(), 0)
        columns = {
            fold_answer(answers[column], vocabulary.case_sensitive): column
            for column in range(len(vocabulary.classes), len(answers))
        }
        for query, row in enumerate(rows if columns else ()):
            references = self._pool.pool.split.records[row].answers or ()
            for answer, credit in compute_soft_scores(references, vocabulary.case_sensitive).items():
                if answer in columns and scored.candidates.mask[query, columns[answer]]:
                    targets[query, columns[answer]] = credit
        return targets

    def _collect_candidates(
        self, batch: QueryBatch
    ) -> tuple[CandidateSet, list[dict[str, int]], list[tuple[CandidateSet, np.ndarray]]]:
        """Returns `ScoredBatch`'s candidates, choices and proposals. A class needs a row on another photo."""
        vocabulary, records = batch.vocabulary, batch.records
        given = CandidateSet.from_lists([record.choices or () for record in records])
        proposers = [scorer for scorer in self._scorers.values() if hasattr(scorer, "propose_candidates")]
        proposals = [given, *(scorer.propose_candidates(batch) for scorer in proposers)]
        answers, columns = [spellings[0] for spellings in vocabulary.spellings], dict(vocabulary.indexes)
        for answer in (answer for proposal in proposals for answer in proposal.answers):
            if columns.setdefault(fold_answer(answer, vocabulary.case_sensitive), len(answers)) == len(
                answers
            ):
                answers.append(answer)
        class_count, mask = len(vocabulary.classes), np.zeros((len(batch), len(answers)), bool)
        mask[:, :class_count] = vocabulary.row_counts > 0
        choices = []
        for query, (record, own_rows) in enumerate(zip(records, batch.own_rows, strict=True)):
            if len(own_rows):
                own_counts = np.bincount(vocabulary.scores[own_rows].indices, minlength=class_count)
                mask[query, :class_count] = vocabulary.row_counts > own_counts
            allowed: Sequence[str] = record.choices or ()
            if not allowed and self._pool.config.retrieval.grace.closed_sets:
                classes = batch.pool.find_closed_set(record.question)
                allowed = (
                    () if classes is None else [answers[index] for index in classes if mask[query, index]]
                )
            choices.append(
                {
                    answer: columns[fold_answer(answer, vocabulary.case_sensitive)]
                    for answer in sorted(allowed)
                }
            )
        located = [
            (p, np.array([columns[fold_answer(a, vocabulary.case_sensitive)] for a in p.answers], int))
            for p in proposals
        ]
        for proposal, indexes in located:
            queries, proposed = np.nonzero(proposal.mask)
            mask[queries, indexes[proposed]] = True
        return CandidateSet(answers, mask), choices, located[1:]


def _name_features[T](scorer: str, values: T | Mapping[str, T]) -> dict[str, T]:
    """Returns a scorer's values by feature name: its own name, or `scorer/key` for its other features."""
    if not isinstance(values, Mapping):
        return {scorer: values}
    return {scorer if key == MAIN_FEATURE else f"{scorer}/{key}": value for key, value in values.items()}


def _clean_scores(name: str, scores: np.ndarray, candidates: CandidateSet) -> np.ndarray:
    """Returns finite float32 scores. A NaN becomes the lowest score of its row, or 0 if the row has none."""
    scores = np.asarray(scores, np.float32)
    if scores.shape != candidates.mask.shape:
        raise ConfigError(
            f"The scorer {name} returned shape {scores.shape} from score_candidates. Return "
            f"{candidates.mask.shape}: a row for each question, and a column for each of candidates.answers."
        )
    scores = np.where(np.isinf(scores), np.sign(scores) * _MAX_SCORE, scores)
    if np.isnan(scores).any():
        scores = np.where(
            np.isnan(scores), np.nan_to_num(np.fmin.reduce(scores, axis=1, keepdims=True)), scores
        )
    return scores
