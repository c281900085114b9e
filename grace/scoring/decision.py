"""Chooses the answer from the reasoner's likelihoods and the pool's vote, with a calibrated confidence."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

from grace.prompting.cleanup import CleanAnswer
from grace.scoring.combiner import Combiner, WeightPrior, compute_log_probs
from grace.scoring.kinds import QuestionKind
from grace.scoring.results import Vote
from grace.text.answers import fold_answer

type ReplyMode = Literal["scored", "unscored", "no-reply"]

_VOTE_FLOOR = 0.01  # Added to every vote, so that a sure reasoner wins with an answer that the pool lacks.
_MIN_LIKELIHOOD = 1e-9
_PHOTO_LIKELIHOOD_FLOOR = 0.01  # A VLM all but rules out a label that it does not know, however right it is.
_PROPOSAL_RATIO = 1.5  # The vote's whole weight over the reasoner's, where a proposal is sure to be right.
_MAX_LOG_ODDS = 7.0
_CALIBRATION_PRIORS = {"slope": WeightPrior(1.0, 0.3, 0.1), "bias": WeightPrior(0.0, 0.5, None)}


def get_weight_priors(kind: QuestionKind, mode: ReplyMode) -> dict[str, WeightPrior]:
    """Returns the shipped weights of the decision's features, and how far a pool may move them."""
    reasoner, vote = (1.0, 1.0) if not kind.has_photo else (0.6, 1.2) if kind.form == "choice" else (1.0, 0.6)
    return {
        "reasoner": WeightPrior(reasoner, 0.3),
        "vote": WeightPrior(vote, 0.4),
        "proposals": WeightPrior(max(_PROPOSAL_RATIO * reasoner - vote, 0.0), 0.4),
        "reply": WeightPrior(0.0, 1.5 if mode == "unscored" else 0.5, None),
        "other": WeightPrior(0.0, 1.0, None),
    }


@dataclass(frozen=True)
class Options:
    """The C distinct answers to one question, and a last option that stands for all other answers.

    Attributes:
        answers: [C] the answers.
        features: Each feature's [C + 1] values.
        mask: [C + 1] which options are possible. The last is not, where the answers are a closed set.
        kind: The kind of question.
        mode: What the reasoner gave.
    """

    answers: list[CleanAnswer]
    features: dict[str, np.ndarray]
    mask: np.ndarray
    kind: QuestionKind
    mode: ReplyMode

    @property
    def key(self) -> str:
        """The combiner's key for these weights."""
        return f"{self.kind}/{self.mode}"


def build_options(
    likelihoods: Sequence[tuple[CleanAnswer, float]],
    replies: Sequence[CleanAnswer],
    vote: Vote,
    vote_weight: float,
    mode: ReplyMode,
    case_sensitive: frozenset[str] = frozenset(),
) -> Options:
    """Merges equal answers, and computes their features.

    Args:
        likelihoods: The reasoner's probabilities. Those of one answer are summed.
        replies: The answers that the reasoner gave.
        vote: The pool's vote. For a closed set, answers outside it are dropped.
        vote_weight: `prompt.vote_weight`.
        mode: What the reasoner gave.
        case_sensitive: As for `fold_answer`.

    Returns:
        The options, in the order of `likelihoods`.
    """
    shares = {
        fold_answer(text, case_sensitive): share for spellings, share in vote.answers for text in spellings
    }
    is_closed = vote.kind.form == "choice"
    answers: dict[str, CleanAnswer] = {}
    totals: dict[str, float] = defaultdict(float)
    for answer, probability in likelihoods:
        if (key := fold_answer(answer.scored, case_sensitive)) in shares or not is_closed:
            answers.setdefault(key, answer)
            totals[key] += probability
    replied = {fold_answer(answer.scored, case_sensitive) for answer in replies}
    probabilities = np.array([*totals.values(), 1 - sum(totals.values())])
    log_votes = np.log(np.array([*(shares.get(key, 0) for key in answers), 0]) + _VOTE_FLOOR)
    features = {
        "reasoner": np.log(
            probabilities.clip(min=_MIN_LIKELIHOOD) + _PHOTO_LIKELIHOOD_FLOOR * vote.kind.has_photo
        ),
        "vote": vote_weight * vote.trust * log_votes,
        "proposals": vote_weight * vote.proposal_trust * log_votes,
        "reply": np.array([*(key in replied for key in answers), False], float),
        "other": np.eye(len(answers) + 1)[-1],
    }
    return Options(
        list(answers.values()), features, np.array([True] * len(answers) + [not is_closed]), vote.kind, mode
    )


class Ranking(NamedTuple):
    """Indexes into `Options.answers`, best first, their probabilities, and the confidence in the best."""

    order: np.ndarray
    probabilities: np.ndarray
    confidence: float


class Decider:
    """Ranks a question's options with the weights in `combiner`."""

    def __init__(self, combiner: Combiner) -> None:
        self.combiner = combiner

    def rank_options(self, options: Options) -> Ranking:
        """Returns the ranking of `options`, which must have an answer."""
        order, probabilities = self._compute_probabilities(options)
        weights = self.combiner.get_weights(f"{options.key}/confidence", _CALIBRATION_PRIORS)
        confidence = expit(weights["slope"] * _compute_log_odds(probabilities[0]) + weights["bias"])
        return Ranking(order, probabilities, float(confidence))

    def fit(self, samples: Sequence[tuple[Options, np.ndarray]]) -> None:
        """Fits the weights, and then the confidence, to held-out options and each answer's credit."""
        for key in sorted({options.key for options, _ in samples}):
            group = [(options, credits) for options, credits in samples if options.key == key]
            first, width = group[0][0], max(len(options.mask) for options, _ in group)

            def stack_rows(rows: Sequence[np.ndarray], width: int = width) -> np.ndarray:
                return np.stack([np.pad(row, (0, width - len(row))) for row in rows])

            targets = stack_rows([np.append(credits, max(0.0, 1 - credits.sum())) for _, credits in group])
            self.combiner.fit(
                key,
                get_weight_priors(first.kind, first.mode),
                {
                    name: stack_rows([options.features[name] for options, _ in group])
                    for name in first.features
                },
                stack_rows([options.mask for options, _ in group]),
                targets / targets.sum(axis=1, keepdims=True),
            )
            self._fit_confidence(key, group)

    def _fit_confidence(self, key: str, group: Sequence[tuple[Options, np.ndarray]]) -> None:
        """Platt scaling, as a conditional logit over the outcomes right and wrong."""
        rankings = [self._compute_probabilities(options) for options, _ in group]
        log_odds = np.array([_compute_log_odds(probabilities[0]) for _, probabilities in rankings])
        credits = np.array([row[order[0]] for (_, row), (order, _) in zip(group, rankings, strict=True)])
        features = {"slope": np.outer(log_odds, [1, 0]), "bias": np.outer(np.ones(len(group)), [1, 0])}
        targets = np.stack([credits, 1 - credits], axis=1)
        self.combiner.fit(
            f"{key}/confidence", _CALIBRATION_PRIORS, features, np.ones_like(targets, bool), targets
        )

    def _compute_probabilities(self, options: Options) -> tuple[np.ndarray, np.ndarray]:
        weights = self.combiner.get_weights(options.key, get_weight_priors(options.kind, options.mode))
        probabilities = np.exp(compute_log_probs(options.features, options.mask, weights))[:-1]
        order = np.argsort(-probabilities, kind="stable")
        return order, probabilities[order]


def _compute_log_odds(probability: float) -> float:
    return float(np.clip(logit(probability), -_MAX_LOG_ODDS, _MAX_LOG_ODDS))
