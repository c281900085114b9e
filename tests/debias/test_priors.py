import numpy as np

from grace.debias.priors import TypePrior
from grace.debias.targets import build_answer_targets
from grace.text.answers import find_usual_spellings

POOL = {
    "Is the man tall?": "yes",
    "Is the man old?": "yes",
    "is the dog wet": "no",
    "Is the cat wet?": "no",
    "Why?": "yes",
    "???": "yes",
}


def test_types_are_the_longest_common_leading_words():
    vocabulary, targets = build_answer_targets([[answer] for answer in POOL.values()], 10)
    prior = TypePrior(list(POOL), targets, min_count=2)
    assert (vocabulary, prior.names) == (["yes", "no"], ["", "is the man", "is the"])
    assert prior.pool_types.tolist() == [1, 1, 2, 2, 0, 0]
    # Two questions of the type, and one average question: 2/3 yes.
    expected = [[8 / 9, 1 / 9], [2 / 9, 7 / 9], [8 / 9, 1 / 9]]
    np.testing.assert_allclose(prior(["IS THE MAN here", "Is the", "Is it?"]), expected, rtol=1e-6)


def test_a_pool_with_one_answer_has_a_finite_prior():
    _, targets = build_answer_targets([["?"]], 10)
    assert TypePrior(["What?"], targets)(["Who?"]).tolist() == [[1]]


def test_answers_are_spelt_as_the_pool_spells_them():
    given = [["t-shirt", "t shirt"], ["t-shirt"], ["Two"]]
    vocabulary, _ = build_answer_targets(given, 10)
    assert vocabulary == ["t shirt", "2"]
    assert find_usual_spellings(a for row in given for a in row) == {"t shirt": "t-shirt", "2": "Two"}
