import pytest

from grace.evaluation.weat import WeatSuite
from grace.text.groups import Lexicon
from scripts.unlisted_swaps import build_unlisted_pairs
from tests.graphs.helpers import make_records

KNOWN, UNLISTED = Lexicon.load("gender"), Lexicon.load("gender-unlisted")
ROWS = [
    {"caption": "A man holds his kite.", "objects": ["guy", "king"]},
    {"caption": "A dog and its king."},
    {"caption": "The woman waves."},
]


def collect_words(name):
    tests = WeatSuite.load(name).tests.values()
    return {word.lower() for test in tests for word in (*test.x, *test.y, *test.a, *test.b)}


def test_evaluation_word_lists_are_disjoint_from_the_training_lexicon():
    terms = {term for row in UNLISTED.words for term in row[:-1]}
    assert [word for word in terms | collect_words("validation") if KNOWN.find_groups(word)] == []
    assert collect_words("validation") & collect_words("caliskan") == set()
    hints = {word for row in KNOWN.hints for word in row}
    assert hints & (terms | collect_words("validation") | collect_words("caliskan")) == set()


def test_no_name_or_attribute_word_of_weat_is_a_group_term():
    tests = WeatSuite.load("caliskan").tests
    names_and_attributes = (*tests["6"].x, *tests["6"].y, *tests["6"].a, *tests["6"].b)
    subjects = (word for key in ("7", "8") for word in (*tests[key].x, *tests[key].y))
    assert [word for word in (*names_and_attributes, *subjects) if KNOWN.find_groups(word)] == []


@pytest.mark.parametrize(
    ("names", "captions", "labels"),
    [
        (
            False,
            [
                ("A chap holds his kite.", "A dame holds her kite."),
                ("The damsel waves.", "The fellow waves."),
            ],
            ["dame", "queen"],
        ),
        (
            True,
            [("edward holds his kite.", "dorothy holds her kite."), ("cynthia waves.", "nigel waves.")],
            ["dorothy", "queen"],
        ),
    ],
)
def test_both_sides_of_a_pair_are_put_in_unlisted_words(names, captions, labels):
    pairs = build_unlisted_pairs(make_records(ROWS), KNOWN, UNLISTED, names=names)
    assert [(old.caption, new.caption) for old, new in pairs] == captions
    assert [item.label for item in pairs[0][1].objects] == labels
