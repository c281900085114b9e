"""The default vote keeps the distinctions and the prior of the pool's answers."""

import csv
from pathlib import Path

import pytest

import grace
from tests.runs import use_fake_encoder
from tests.tasks import compute_accuracy, create_text_rows, fit_model

CASES = Path(__file__).with_name("cases")


@pytest.mark.models
@pytest.mark.parametrize(("name", "expected"), [("imbalanced", 0.95), ("chess", 1.0)])
def test_default_settings_reach_the_best_possible_accuracy(name, expected):
    model = grace.GraceModel(reasoner="none").fit(CASES / f"{name}-train.csv")
    rows = list(csv.DictReader((CASES / f"{name}-test.csv").read_text(encoding="utf-8").splitlines()))
    assert compute_accuracy(model, rows) >= expected


@pytest.mark.parametrize("closed_sets", [True, False])
@pytest.mark.parametrize(
    "pair", [("bull", "cow"), ("king", "queen"), ("B+", "B-"), ("mW", "MW"), ("18", "-18")]
)
def test_similar_answers_stay_separate_through_the_vote(monkeypatch, pair, closed_sets):
    use_fake_encoder(monkeypatch)
    answers = dict(zip(("horn", "bell"), pair, strict=True))
    settings = {"retrieval.grace.closed_sets": closed_sets, "retrieval.grace.held_out_rows": 4}
    model = fit_model(create_text_rows(20, "p", answers), settings)
    predictions = model.predict(create_text_rows(4, "t", answers))
    assert [answer.readable for answer in predictions] == [*pair, *pair]
    assert {item["answer"] for item in predictions[0].candidates} == set(pair)
