import pytest

from grace.core.records import Record
from grace.prompting.stems import Stemmer

VERBS = ("walk", "talk", "jump", "cook", "sail", "read", "kick", "sing", "rest")


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("hitting", "hit"),
        ("stopped", "stop"),
        ("making", "make"),
        ("dancing", "dance"),
        ("rotating", "rotate"),
        ("eating", "eat"),
        ("adding", "add"),
        ("rolling", "roll"),
        ("snowing", "snow"),
        ("spring", "spring"),
    ],
)
def test_a_small_pool_stems_an_unseen_verb_to_a_word(word, expected):
    pairs = [(verb + suffix, verb) for verb in (*VERBS, "camp") for suffix in ("ing", "ed")]
    pool = [Record(raw, "Q?", answers=(stem,), raw_answers=(raw,)) for raw, stem in pairs]
    assert Stemmer(pool).stem(word) == expected
