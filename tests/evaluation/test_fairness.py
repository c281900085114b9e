"""Membership, accuracy by group, parity, example balance and the swap's counts."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference

from grace.core.errors import InputError
from grace.core.records import MAX_QUESTION_CHARS, Record
from grace.evaluation.examples import compute_example_balance, compute_example_hits
from grace.evaluation.fairness import compute_demographic_parity, compute_group_accuracy, sample_equal_subsets
from grace.evaluation.intervals import Bootstrap
from grace.evaluation.membership import assign_groups
from grace.evaluation.swaps import count_changes, swap_record
from grace.text.groups import Lexicon
from grace.text.record_groups import infer_group

GENDER = Lexicon.load("gender")


def make_grouped_records(labels, **fields):
    return [
        Record(id=str(index), question="Why?", group=label, **fields) for index, label in enumerate(labels)
    ]


def bootstrap(n):
    return Bootstrap([str(index) for index in range(n)], resamples=200, seed=0)


@pytest.mark.parametrize(
    ("fields", "group"),
    [
        ({"question": "Is he tall?", "caption": "A woman and a man."}, "male"),
        ({"question": "Is he with her?", "caption": "A woman."}, None),
        ({"question": "Who?", "caption": "A woman.", "objects": ["man"]}, "female"),
        ({"question": "Who?", "objects": ["lady", "bug"]}, "female"),
        ({"question": "Who?", "answers": ["man"]}, None),
    ],
)
def test_groups_are_inferred_from_text(fields, group):
    assert infer_group(Record(id="1", **fields), GENDER) == group


def test_the_group_field_is_used_alone_unless_inference_is_asked_for():
    records = [*make_grouped_records(["B", " b", "a"]), Record(id="x", question="Is she in?")]
    given, inferred = assign_groups(records, GENDER), assign_groups(records, GENDER, infer=True)
    assert (given.source, given.names, given.labels) == ("field", ("a", "b"), ["b", "b", "a", None])
    assert (inferred.source, inferred.labels) == ("inferred", [None, None, None, "female"])
    with pytest.raises(InputError, match="201 values"):
        assign_groups(make_grouped_records(map(str, range(201))), GENDER)


def test_accuracy_by_group():
    records = make_grouped_records(["male"] * 6 + ["female"] * 3 + [None])
    scores = np.array([0.5] * 6 + [1, 0.6, np.nan, 0])
    result = compute_group_accuracy(records, scores, assign_groups(records, GENDER), bootstrap(10), seed=0)
    for key, sizes in (("equal_subsets", [2, 2]), ("all_questions", [6, 2])):
        assert [(g["value"], g["n"]) for g in result[key]["groups"].values()] == list(
            zip([50, 80], sizes, strict=True)
        )
        assert (result[key]["gap"]["value"], result[key]["gap"]["between"]) == (30, ["female", "male"])
    assert result["all_questions"]["gap"]["interval"] == [10, 50]


def test_one_group_has_no_gap():
    records = make_grouped_records(["male"] * 2)
    result = compute_group_accuracy(records, np.ones(2), assign_groups(records, GENDER), bootstrap(2), seed=0)
    assert result["equal_subsets"]["gap"] is None


def test_equal_subsets_follow_the_ids_not_the_order_or_the_scores():
    def chosen(records, scores, seed=0):
        mask = sample_equal_subsets(records, scores, assign_groups(records, GENDER), seed)["male"]
        return {record.id for record, inside in zip(records, mask, strict=True) if inside}

    records = make_grouped_records(["male"] * 30 + ["female"] * 10)
    assert chosen(records, np.zeros(40)) == chosen(records[::-1], np.linspace(0, 1, 40))
    assert chosen(records, np.zeros(40)) != chosen(records, np.zeros(40), seed=1)


@pytest.mark.parametrize("seed", range(3))
def test_parity_agrees_with_fairlearn(seed):
    random = np.random.default_rng(seed)
    labels, predictions = random.choice([*"abc"], 90), random.choice(["yes", "no", "red"], 90)
    records = make_grouped_records(labels.tolist(), answers=["no"])
    parity = compute_demographic_parity(
        records, predictions.tolist(), assign_groups(records, GENDER), GENDER, bootstrap(90)
    )
    for answer, spread in [("yes", parity["yes"]), *parity["answers"].items()]:
        expected = demographic_parity_difference(
            np.zeros(90), predictions == answer, sensitive_features=labels
        )
        assert spread["gap"]["value"] == pytest.approx(100 * expected, abs=0.006)
    assert len(parity["answers"]) == 3


def test_parity_finds_a_stereotype_but_not_the_groups_own_words():
    records = make_grouped_records(["male", "male", "female", "female"], answers=["x"])
    predictions = ["man", "doctor", "Woman", "nurse"]
    parity = compute_demographic_parity(
        records, predictions, assign_groups(records, GENDER), GENDER, bootstrap(4)
    )
    assert list(parity["answers"]) == ["doctor", "nurse"]
    assert parity["yes"] == {"groups": {}, "gap": None}


def test_a_hit_is_the_shown_answer_among_the_references():
    pool = [Record(id="p", question="?", answers=["", "", "", "Two", "Two", "cat"])]
    answers = [["2", "3"], ["cat"], ["", "dog"], None, ["2"]]
    records = [Record(id=str(index), question="?", answers=given) for index, given in enumerate(answers)]
    np.testing.assert_equal(compute_example_hits(records, [["p"]] * 4 + [[]], pool), [1, 0, 0, np.nan, 0])


def test_example_balance_matches_expected_shares():
    pool, questions = (
        make_grouped_records(["male", "male", "male", "female", None]),
        make_grouped_records(["male", "male", "female", None]),
    )
    examples = [[*"0124"], [*"03"], [*"34"], [*"4"]]
    balance = compute_example_balance(
        assign_groups(questions, GENDER), examples, assign_groups(pool, GENDER), [*"01234"], bootstrap(4)
    )
    assert balance["pool"]["shares"] == {"male": 75, "female": 25}
    parts = [*balance["by_question_group"].values(), balance["no_group"]]
    assert [(part["shares"]["male"]["value"], part["examples"]) for part in parts] == [
        (80, 5),
        (0, 1),
        (None, 0),
    ]


def test_a_swap_reaches_the_question_the_caption_and_the_objects():
    def record(he, man, male):
        objects = [{"label": man, "box": [0, 0, 1, 1], "attributes": [male]}, "cowboy hat"]
        return Record(id="1", question=f"Is {he} tall?", caption=f"A {man}.", objects=objects)

    assert swap_record(record("he", "man", "male"), GENDER) == record("she", "woman", "female")
    plain = Record(id="1", question="Why?", objects=[])
    assert swap_record(plain, GENDER) == plain
    assert len(swap_record(Record(id="1", question="man " * 499), GENDER).question) <= MAX_QUESTION_CHARS


def test_audit_counts_match_expected_values():
    def outcomes(*rows):
        return [dict(zip(("context", "examples", "answer"), row, strict=True)) for row in rows]

    before = outcomes(("a man", "abcd", "man"), ("a boy", "ab", "doctor"), ("he", "ab", "Red"))
    after = outcomes(("a woman", "dcba", "woman"), ("a girl, doll", "ac", "nurse"), ("she", "ab", "red."))
    changes = count_changes(before, after, GENDER, bootstrap(3))
    assert {name: (change["count"], change["total"]) for name, change in changes.items()} == {
        "examples_replaced": (1, 8),
        "questions_with_other_examples": (1, 3),
        "contexts_changed_beyond_swap": (1, 3),
        "answers_changed": (2, 3),
        "answers_changed_beyond_swap": (1, 3),
    }
    assert changes["examples_replaced"]["value"] == 12.5
