"""Out-of-fold fitting of the vote and of the decision, through `GraceModel`."""

import re
import zlib
from collections import Counter

import numpy as np
import pytest

import grace
from grace.scoring.folds import create_folds
from tests.tasks import (
    NOUN_ANSWERS,
    PHOTO_QUESTION,
    ConstantReasoner,
    compute_accuracy,
    create_noise_rows,
    create_photo,
    create_photo_rows,
    create_text_rows,
    fit_model,
    use_fakes,  # noqa: F401
)


class LookupScorer(grace.CandidateScorer):
    """Gives 3 to the answer in `answers`, by caption. For another caption it picks one by a hash."""

    def __init__(self, name, rows=()):
        self.name, self.answers = name, {row["caption"]: row["answer"] for row in rows}

    def score_candidates(self, batch, candidates):
        answers = list(candidates.answers)
        chosen = [
            self.answers.get(record.caption, answers[zlib.crc32(record.caption.encode()) % len(answers)])
            for record in batch.records
        ]
        return 3.0 * (np.array(chosen)[:, None] == answers)


class MemorisingScorer(LookupScorer):
    def fit(self, pool):
        self.answers = {record.caption: record.answers[0] for record in pool.records}
        return self


class OracleReasoner(grace.Reasoner):
    """Knows the answer of each of `rows`, but gives it a low probability."""

    name, free = "oracle", True

    def __init__(self, rows):
        self.answers = {row["id"]: row["answer"] for row in rows}

    def generate(self, prompts, max_new_tokens):
        return [grace.Reply(self.answers[re.search(r"[pt]\d+", p.query)[0]], np.log(0.04)) for p in prompts]


def get_vote_weights(model):
    (weights,) = model.selector.combiner.fitted.values()
    return weights


def test_folds_share_no_photo_and_no_copy_of_one():
    rows = create_photo_rows(15)
    rows += [row | {"id": f"{row['id']}-again", "question": "Is it ripe?"} for row in rows[:5]]
    rows += [row | {"id": f"{row['id']}-copy", "image": row["image"].resize((48, 48))} for row in rows[5:10]]
    pool = fit_model(rows, {"retrieval.grace.held_out_rows": 0}).selector.pool
    photos = np.array([record.id.partition("-")[0] for record in pool.split.records])
    for max_rows, fold_count in ((1000, 5), (5, 1), (0, 0)):
        folds = create_folds(pool, max_rows)
        held_out = [row for fold in folds for row in fold.held_out_rows]
        assert len(folds) == fold_count and len(held_out) == len(set(held_out)) == min(max_rows, 25)
        for training_rows, held_out_rows in folds:
            assert set(training_rows) == set(np.flatnonzero(~np.isin(photos, photos[held_out_rows])))


def test_random_labels_score_chance_out_of_fold_and_memorising_gets_no_weight():
    rows = create_noise_rows(120)
    network = {"hidden_dim": 64, "training": {"max_steps": 30, "epochs": 30}}
    model = fit_model(rows, {"retrieval.network": network}, scorers=[MemorisingScorer("memory")])
    labels, correct_counts = {row["id"]: row["answer"] for row in rows}, Counter()
    for retrieval in model._held_out:
        assert retrieval.id not in retrieval.examples
        correct_counts["vote"] += retrieval.vote.answers[0][0] == [labels[retrieval.id]]
        correct_counts.update(o.name for o in retrieval.vote.opinions if o.answer == labels[retrieval.id])
    assert len(model._held_out) == 120 and 0 < max(correct_counts.values()) < 0.42 * 120
    assert get_vote_weights(model)["memory"] < 0.15
    assert np.mean([answer.confidence for answer in model.predict(create_noise_rows(40, "t"))]) < 0.42


def test_a_useless_scorer_loses_weight_and_a_good_one_gains():
    pool, test = create_noise_rows(60), create_noise_rows(20, "t")
    model = fit_model(pool, scorers=[LookupScorer("good", pool + test)])
    assert get_vote_weights(model)["good"] > 1 and compute_accuracy(model, test) == 1
    assert get_vote_weights(fit_model(pool, scorers=[LookupScorer("useless")]))["useless"] < 0.25


def test_a_bad_reasoner_loses_to_a_good_vote_after_fitting():
    pool, test = create_text_rows(48), create_text_rows(12, "t")
    reasoner = ConstantReasoner("fly", 0.999)
    assert compute_accuracy(fit_model(pool, {"prompt.fit_photos": 0}, reasoner=reasoner), test) < 0.5
    model = fit_model(pool, reasoner=reasoner)
    assert compute_accuracy(model, test) == 1
    agreed, overruled = model.predict(test[:2])
    assert agreed.overruled_by is None and "neighbours" in overruled.overruled_by
    opinions = {opinion.name: opinion.answer for opinion in overruled.scorers}
    assert (opinions["reasoner"], opinions["neighbours"], overruled.raw) == ("fly", "sail", "fly")
    assert all(opinions[name] == "sail" for name in overruled.overruled_by)


def test_a_bad_vote_loses_to_a_good_reasoner_after_fitting():
    answers = ["bat"] * 12 + ["cup", "dot", "fig", "gum", "hen", "ink", "jam", "key"]
    pool, test = create_noise_rows(60, "p", answers), create_noise_rows(20, "t", answers[12:])
    reasoner, settings = OracleReasoner(pool + test), {"retrieval.grace.closed_sets": False}
    unfitted = fit_model(pool, settings | {"prompt.fit_photos": 0}, reasoner=reasoner)
    assert compute_accuracy(unfitted, test) < 0.9
    assert compute_accuracy(fit_model(pool, settings, reasoner=reasoner), test) == 1


@pytest.mark.parametrize(("fit_photos", "call_count"), [(None, 0), (1, 1)])
def test_a_reasoner_that_is_not_free_gets_fitting_calls_only_on_request(fit_photos, call_count):
    reasoner = ConstantReasoner("fly", 0.5, free=False)
    model = fit_model(create_text_rows(12), {"prompt.fit_photos": fit_photos}, reasoner=reasoner)
    assert len(reasoner.prompts) == call_count
    model.predict(create_text_rows(2, "t"))
    assert len(reasoner.prompts) == call_count + 2


@pytest.mark.parametrize("create_rows", [create_photo_rows, create_text_rows])
@pytest.mark.parametrize(("row_count", "class_count"), [(1, 1), (5, 2), (10, 1)])
def test_a_tiny_or_single_class_pool_answers(create_rows, row_count, class_count):
    answers = dict([("red", "tomato"), ("lime", "pepper")][:class_count])
    rows = create_rows(row_count + 2, answers=answers)
    predictions = fit_model(rows[:-2]).predict(rows[-2:])
    assert [answer.answer for answer in predictions] == [row["answer"] for row in rows[-2:]]
    assert all(0 < answer.confidence <= 1 for answer in predictions)


def test_confidence_matches_the_accuracy_under_label_noise():
    def create_rows(count, prefix):
        """A kite's label is always right. A boat's or a wheel's is a coin toss between their two."""
        labels = create_noise_rows(count, prefix, ["sail", "roll"])
        pairs = zip(create_text_rows(count, prefix), labels, strict=True)
        return [row if row["answer"] == "fly" else row | {"answer": noise["answer"]} for row, noise in pairs]

    predictions = fit_model(create_rows(240, "p")).predict(create_rows(90, "t"))
    confidences = np.array([answer.confidence for answer in predictions]).reshape(-1, len(NOUN_ANSWERS))
    assert confidences[:, 0].mean() > 0.9 and confidences[:, 1:].mean() == pytest.approx(0.5, abs=0.1)
    assert np.mean([answer.needs_review == (answer.answer != "fly") for answer in predictions]) > 0.9


def test_needs_review_follows_the_target_accuracy(tmp_path):
    test = create_text_rows(9, "t") + create_noise_rows(9, "n")
    model = fit_model(create_text_rows(24))
    confidences = [answer.confidence for answer in model.predict(test)]
    model.save(tmp_path / "model")
    for target, review_count in ((0, 0), (float(np.median(confidences)), 9), (1, 18)):
        predictions = grace.load_run(tmp_path / "model", settings={"prompt.target_accuracy": target}).predict(
            test
        )
        assert [answer.needs_review for answer in predictions] == [c < target for c in confidences]
        assert sum(answer.needs_review for answer in predictions) == review_count


def test_an_unfamiliar_photo_is_flagged_with_low_confidence():
    model = fit_model(create_photo_rows(40))
    familiar = model.predict(create_photo_rows(20, 100))
    assert sum(answer.unfamiliar for answer in familiar) <= 3
    assert np.median([answer.confidence for answer in familiar]) > 0.9
    answer = model.ask(create_photo("blue", 0), PHOTO_QUESTION)
    assert answer.unfamiliar and answer.needs_review and answer.confidence < 0.5
