"""Scores answers by the reasoner's likelihoods, or by estimates where a server reports none."""

import math
import re
from collections.abc import Callable, Mapping

from grace.prompting.cleanup import CleanAnswer
from grace.reasoners.base import Reply, list_reply_variants
from grace.text.answers import fold_answer

_UNSCORED_REPLY = 0.4  # The probability of a reply that comes with none. Fitting corrects for it.
_UNSCORED_SHARE = 0.03  # An unscored candidate's share of the probability that the reply leaves.
_CONTINUATION = 0.5  # The chance that an opening continues as a longer candidate does.
_COMPLETE_WORD = re.compile(r"an?|the|\d+")  # Such an opening seldom continues: "A" is no sign of "apple".


def compute_likelihoods(
    reply: Reply,
    own: CleanAnswer,
    candidates: Mapping[str, CleanAnswer],
    is_plausible: Callable[[str], bool] = bool,
    *,
    chat: bool = False,
) -> list[tuple[CleanAnswer, float]]:
    """Returns the reasoner's probability for its own answer and for each candidate.

    Args:
        reply: The reply.
        own: Its answer, which is blank if it has none.
        candidates: The prompt's candidates, by their text.
        is_plausible: Selects the unscored candidates that get an estimate. The others are left out.
        chat: Whether the reasoner is a chat model.
    """
    scores = dict(zip(candidates, reply.likelihoods or (), strict=False))
    text = reply.text.strip() if own.scored else None
    same = next(
        (c for c, p in scores.items() if p is not None and text in list_reply_variants(c, chat=chat)), None
    )
    logprob = reply.logprob if same is None else scores[same]  # Measured as the candidates are, and once.
    probability = 0.0 if not own.scored else _UNSCORED_REPLY if logprob is None else math.exp(min(logprob, 0))
    likelihoods = [(own, probability)] if own.scored else []
    for candidate, answer in candidates.items():
        if candidate in (text, same):
            continue
        if (score := scores.get(candidate)) is not None:
            likelihoods.append((answer, math.exp(score)))
        elif is_plausible(candidate):
            likelihoods.append((answer, _estimate_likelihood(candidate, reply, probability)))
    return likelihoods


def _estimate_likelihood(candidate: str, reply: Reply, assigned: float) -> float:
    """Sums the server's matching openings, and a share of what they and the reply leave unassigned."""
    folded, estimate = fold_answer(candidate), 0.0
    for opening, logprob in (reply.openings or {}).items():
        share, prefix = math.exp(min(logprob, 0)), fold_answer(opening)
        assigned += share
        if prefix == folded:
            estimate += share
        elif (
            prefix
            and folded.startswith(prefix)
            and not (opening[-1].isspace() or _COMPLETE_WORD.fullmatch(prefix))
        ):
            estimate += share * _CONTINUATION
    return estimate + _UNSCORED_SHARE * max(0, 1 - assigned)
