import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grace.core.records import Record
from grace.evaluation.scorers import select_scorer
from grace.evaluation.vqa_normalisation import normalise_answer
from grace.prompting.cleanup import AnswerCleaner
from grace.text.answers import (
    compute_soft_scores,
    compute_vqa_accuracy,
    find_case_sensitive_answers,
    fold_answer,
    get_majority_answer,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  The\tBlack\nDog. ", "black dog"),
        ("an apple a day", "apple day"),
        ("None", "0"),
        ("ten or eleven", "10 or eleven"),
        ("t-shirt", "t shirt"),
        ("t-shirt - red", "tshirt red"),  # A mark that touches a space anywhere is deleted everywhere.
        ("1,000 t-shirts", "1000 tshirts"),
        ("red,white", "red white"),
        ("2.5 m.p.h.", "2.5 mph"),
        (".5", ".5"),
        ("10:30", "10:30"),
        ("dog's", "dog's"),
        ("dont", "don't"),
        ("couldnt've", "couldn't've"),
        ("couldntve", "couldntve"),
        ("5 oclock", "5 o'clock"),
        ("shed", "shed"),
        ("im", "im"),
        ("x" + "." * 33, "x."),
        ("Café", "café"),
    ],
)
def test_answer_normalises_to_expected_text(text, expected):
    assert normalise_answer(text) == expected


def test_agreement_with_ten_references():
    assert [compute_vqa_accuracy(matches, 10) for matches in range(6)] == [0, 0.3, 0.6, 0.9, 1, 1]


@settings(derandomize=True)
@given(st.lists(st.booleans(), min_size=1, max_size=12))
def test_agreement_is_the_leave_one_out_mean(matches):
    sets = [matches[:index] + matches[index + 1 :] for index in range(len(matches))]
    expected = sum(min(sum(others) / 3, 1) for others in sets) / len(sets)
    assert compute_vqa_accuracy(sum(matches), len(matches)) == pytest.approx(expected)


def test_the_shown_answer_is_the_commonest_that_is_not_blank():
    assert get_majority_answer(["", " ", "", "cat", "dog", "dog "]) == "dog"
    assert get_majority_answer(["zebra", "ant", "ant", "zebra"]) == "zebra"
    assert get_majority_answer([" "]) == ""


def test_soft_scores_match_expected_values():
    ten = ["Two", "2", "2", "2", "3", "3", "four", "", "", ""]
    assert compute_soft_scores(ten) == {"2": 1, "3": 0.6, "4": 0.3}
    assert compute_soft_scores(["The Dog"]) == {"dog": 1}
    assert compute_soft_scores(["dog", "dog", "cat"]) == {"dog": 1, "cat": 0.5}
    assert compute_soft_scores([""]) == {}


MATCH_CASES = [
    (case["answer"], case["reference"], case["equal"])
    for case in map(json.loads, Path(__file__).with_name("matches.jsonl").read_text("utf-8").splitlines())
]
EQUAL_PAIRS = """
    −18|-18 1,000|1000 $1,250.50|$1250.5 .5|0.5 1,5|1.5 0,125|0.125 10.0|10 0.0|0 2.50~kg|2.5kg 50~%|50%
    20℃|20~°C ＡＢ１|ab1 twenty-one|21 T-shirt|t~shirt brown_spot|Brown~spot U.S.|US 5~p.m.|5pm
    red,white|red,~white riding~a~horse|riding~horse a~flat~tire|flat~tire B+.|b+ 1–2|1-2 ﬁsh|fish cat!|cat
"""
DIFFERENT_PAIRS = """
    007|7 01.10|01.1 10|1 100|1 +5|-5 5~kg|5~g 5~kg|5 $5|€5 5%|5 10²|102 1½|11/2 1.000|1 1.500|1,500 1,10|1,1
    (1,100)|(1100) python~3.10|python~3.1 1.10.2|1.1.2 A|A+ A-|A C#|C A~minor|minor A~positive|positive
    A~or~B|or~B vitamin~A~deficiency|vitamin~deficiency A-frame|frame none|0 5!|5 résumé|resume 10:30|1030
    5'10|510 ?|! ...|.. 1~2|12 the|a
"""


def parse_pairs(text, equal):
    return [(*pair.replace("~", " ").split("|"), equal) for pair in text.split()]


@pytest.mark.parametrize(
    ("answer", "reference", "equal"),
    MATCH_CASES + parse_pairs(EQUAL_PAIRS, True) + parse_pairs(DIFFERENT_PAIRS, False),
)
def test_matching_ignores_only_spelling(answer, reference, equal):
    assert (fold_answer(answer) == fold_answer(reference)) == equal
    for count in (1, 3, 10):
        references = [reference] * count
        assert select_scorer(None, references).score(answer, references) == equal


@settings(derandomize=True)
@given(st.integers(-(10**7), 10**7), st.integers(-(10**7), 10**7))
def test_numbers_match_exactly_when_their_values_are_equal(first, second):
    assert fold_answer(f"{first / 100:,.2f}") == fold_answer(str(first / 100))
    assert (fold_answer(str(first / 100)) == fold_answer(str(second / 100))) == (first == second)


@settings(derandomize=True)
@given(st.text("aAthe10.,-+!$ é"))
def test_only_a_blank_answer_folds_to_an_empty_key(text):
    assert bool(fold_answer(text)) == bool(text.strip())


@pytest.mark.parametrize(
    ("reference_lists", "expected"),
    [
        ([["5 mW"], ["5 MW"], ["cat"]], {"5 mw"}),
        ([["AA"], ["Aa"], ["aa"], ["B"], ["b"]], {"aa", "b"}),
        ([["Polish"], ["polish"]], {"polish"}),
        ([["glass"]] * 9 + [["Glass"]], set()),
        ([["Yes"], ["yes"], ["CT"], ["ct"]], set()),
        ([["Cat"], ["cat"], ["dog"], ["DOG"]], set()),
        ([["TV", "tv"]], set()),
    ],
)
def test_case_is_kept_where_the_file_uses_it_consistently(reference_lists, expected):
    assert find_case_sensitive_answers(reference_lists) == expected


def test_a_case_sensitive_answer_keeps_its_other_spellings():
    keys = [fold_answer(text, frozenset({"5 mw"})) for text in ("5 mW", "5.0mW.", "5 MW", "Cat")]
    assert keys == ["5 mW", "5 mW", "5 MW", "cat"]


def test_clean_up_keeps_the_letter_case_that_the_pool_depends_on():
    cleaner = AnswerCleaner([Record(answer, "Q?", answers=(answer,)) for answer in ("5 MW", "5 mW")])
    assert [cleaner.clean(reply).scored for reply in ("5mW.", "5.0 MW")] == ["5 mW", "5 MW"]
