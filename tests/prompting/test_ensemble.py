import math

import pytest

from grace.prompting.ensemble import choose_reply


@pytest.mark.parametrize(
    ("answers", "probabilities", "vote", "winner", "confidence"),
    [
        (["cat"], [0.25], "sum", 0, 0.25),
        (["cat", "dog", "cat"], [0.2, 0.5, 0.4], "sum", 2, 0.2),
        (["cat", "dog", "cat"], [0.2, 0.5, 0.4], "best", 1, 0.5),
        (["cat", "dog"], [0.5, 0.5], "sum", 0, 0.25),
        (["", "dog"], [0.9, 0.1], "best", 1, 0.1),
        (["", ""], [0.9, 0.9], "sum", 0, 0),
        (["cat"], [None], "sum", 0, None),
        (["dog", "cat", "cat", ""], [0.9, None, 0.1, None], "best", 1, 0.5),
    ],
)
def test_the_vote_matches_hand_worked_values(answers, probabilities, vote, winner, confidence):
    logprobs = [probability and math.log(probability) for probability in probabilities]
    assert choose_reply(answers, logprobs, vote) == (winner, pytest.approx(confidence))
