import json

import pytest

from grace.core.errors import ConfigError
from grace.datasets.benchmarks import BENCHMARKS
from grace.evaluation.scorers import (
    SCORERS,
    score_direct_answer,
    score_exact_match,
    score_normalised_match,
    score_vqa_accuracy,
    select_scorer,
    validate_scoring_options,
)


@pytest.mark.parametrize(
    ("prediction", "references", "score"),
    [
        ("cat", ["cat"] + ["dog"] * 9, 0.3),
        ("cat", ["cat"] * 2 + ["dog"] * 8, 0.6),
        ("cat", ["cat"] * 3 + ["dog"] * 7, 0.9),
        ("cat", ["cat"] * 4 + ["dog"] * 6, 1),
        ("A Cat!", ["cat"] * 4 + ["dog"] * 6, 1),
        ("three", ["3", "Three", "three."] + ["4"] * 7, 0.9),
        ("Cat", ["cat"] * 10, 0),  # References that agree are not normalised.
        ("Cat", ["cat"] * 9 + ["cat\n"], 0),
        ("Cat", ["cat"] * 9 + ["Cat"], 1),
        ("\tcat ", ["cat"] * 10, 1),
        ("cats", ["cat"] * 9 + ["dog"], 0),
        ("", [""] * 2 + ["dog"] * 8, 0.6),
    ],
)
def test_vqa_accuracy_matches_expected_values(prediction, references, score):
    assert score_vqa_accuracy(prediction, references) == score


def test_edge_cases_match_the_official_scorer(data):
    cases = [json.loads(line) for line in (data / "okvqa/scorer-cases.jsonl").read_bytes().splitlines()]
    assert len(cases) == 21
    scores = [round(100 * score_vqa_accuracy(case["prediction"], case["answers"]), 2) for case in cases]
    assert scores == [case["accuracy"] for case in cases]


def test_gqa_and_aokvqa_compare_exact_strings():
    assert [score_exact_match(text, ("cat",)) for text in ("cat", "Cat", "cat ", "ca")] == [1, 0, 0, 0]
    references = ["a"] * 4 + ["b"] * 3 + ["c"] * 2 + ["d"]
    assert [score_direct_answer(text, references) for text in "abcdA"] == [1, 1, 2 / 3, 1 / 3, 0]


def test_normalised_match_keeps_answers_that_normalise_to_nothing_apart():
    assert score_normalised_match("Two.", ["3", "2"]) == 1
    assert [score_normalised_match(text, ["A", ""]) for text in ("a", "the", "", "?")] == [1, 0, 0, 0]


def test_without_a_benchmark_the_references_choose_the_scorer():
    references = ["B+"] * 2 + ["B-"] * 8
    assert select_scorer(None, references).score("b+", references) == 0.6
    assert select_scorer("vqav2", references).score("b+", references) == 1  # The official scorer drops signs.
    assert select_scorer(None, references[:9]).score("b+", references[:9]) == 1


def test_every_benchmark_has_a_scorer_and_nothing_else_does():
    assert set(SCORERS) == set(BENCHMARKS)
    with pytest.raises(ConfigError, match="okvqa, vqacp"):
        validate_scoring_options("ok-vqa", "answers")
    with pytest.raises(ConfigError, match="raw_answers"):
        validate_scoring_options(None, "question")
