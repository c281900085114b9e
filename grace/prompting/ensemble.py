"""One answer, and a confidence in it, from the replies to one or more prompts."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal


def choose_reply(
    answers: Sequence[str], logprobs: Sequence[float | None], vote: Literal["sum", "best"]
) -> tuple[int, float | None]:
    """The position of the winning reply, and the confidence in its answer, in 0..1.

    `sum` adds up each answer's probabilities, as Prophet does; the confidence is their mean over all prompts.
    `best` takes the likeliest reply, as PICa does; the confidence is its probability. Without probabilities
    the majority wins with its share, and a lone reply has no confidence. A blank wins only among blanks,
    with confidence 0, and ties go to the earlier prompt.
    """
    voters = [position for position, answer in enumerate(answers) if answer]
    if not voters:
        return 0, 0.0
    known = {i: math.exp(min(logprob, 0)) for i in voters if (logprob := logprobs[i]) is not None}
    weighted = len(known) == len(voters)
    weights = known if weighted else dict.fromkeys(voters, 1.0)
    if weighted and vote == "best":
        winner = max(voters, key=weights.__getitem__)
        return winner, weights[winner]
    totals: dict[str, float] = defaultdict(float)
    for position in voters:
        totals[answers[position]] += weights[position]
    winner = max(voters, key=lambda position: (totals[answers[position]], weights[position]))
    return winner, totals[answers[winner]] / len(answers) if weighted or len(answers) > 1 else None
