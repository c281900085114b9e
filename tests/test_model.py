"""`GraceModel`: its inputs, persistence, growth and extension."""

import copy
import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import grace
from grace.core.errors import ConfigError, InputError, RunError
from grace.retrieval.methods import RETRIEVERS
from grace.runs.directory import RunDirectory
from grace.scoring.base import SCORERS
from grace.text.templates import Template
from tests.runs import EchoReasoner, create_rows, write_input_files, write_rows
from tests.tasks import (
    FITTED_SETTINGS,
    PHOTO_QUESTION,
    ConstantReasoner,
    compute_accuracy,
    create_model,
    create_photo_rows,
    create_text_rows,
    fit_model,
    use_fakes,  # noqa: F401
)

ONE_FOLD = {"retrieval.grace.held_out_rows": 4}
POOL, TEST = create_text_rows(24), create_text_rows(6, "t")
DRILLS = {"drill": "bore"}


def encode_png(image):
    buffer = io.BytesIO()
    image.save(buffer, "png")
    return buffer.getvalue()


def write_photos(directory, rows):
    directory.mkdir(exist_ok=True)
    for row in rows:
        row["image"].save(directory / f"{row['id']}.png")
    return [row | {"image": str(directory / f"{row['id']}.png")} for row in rows]


def summarize(predictions):
    """Returns what must not depend on the input's form or the model's location."""
    return [
        (a.answer, pytest.approx(a.confidence, abs=2e-3), [e.id for e in a.examples]) for a in predictions
    ]


def read_files(directory):
    return {
        path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.name != ".lock"
    }


def build_staged_run(tmp_path, name="run", **arguments):
    files = write_rows(tmp_path / "pool.jsonl", POOL), write_rows(tmp_path / "test.jsonl", TEST)
    grace.build_graphs(*files, run=tmp_path / name, settings=FITTED_SETTINGS | ONE_FOLD)
    summary = grace.retrieve(run=tmp_path / name, **arguments)
    grace.answer(run=tmp_path / name, reasoner="none")
    return tmp_path / name, summary


def test_every_input_form_gives_the_same_answers(tmp_path):
    pool, test = create_photo_rows(12), create_photo_rows(4, 100)
    converters = {
        "bytes": lambda rows: [row | {"image": encode_png(row["image"])} for row in rows],
        "paths": lambda rows: write_photos(tmp_path / "photos", rows),
        "dataframe": pd.DataFrame,
        "file": lambda rows: write_rows(
            tmp_path / f"{len(rows)}.jsonl", write_photos(tmp_path / "photos", rows)
        ),
    }
    model = fit_model(pool, ONE_FOLD)
    expected = summarize(model.predict(test))
    assert [answer for answer, *_ in expected] == [row["answer"] for row in test]
    for name, convert in converters.items():
        assert summarize(fit_model(convert(pool), ONE_FOLD).predict(convert(test))) == expected, name
    path = tmp_path / "photos" / "r100.png"
    for photo in (test[0]["image"], path.read_bytes(), path, str(path)):
        assert summarize([model.ask(photo, PHOTO_QUESTION)]) == expected[:1]


def test_nothing_is_written_to_the_working_directory_before_save(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    model = fit_model(create_photo_rows(6), ONE_FOLD).add_examples(create_photo_rows(1, 50))
    model.predict(create_photo_rows(2, 100))
    assert list((tmp_path / "work").iterdir()) == []
    assert (model.save("model") / "run.json").is_file()


def test_an_unfitted_model_says_to_call_fit(tmp_path):
    model = create_model()
    for method, argument in ((model.predict, TEST), (model.add_examples, POOL), (model.save, tmp_path / "m")):
        with pytest.raises(RunError, match="Call fit first"):
            method(argument)
    assert not (tmp_path / "m").exists()


def test_to_dataframe_has_a_row_for_each_question():
    predictions = fit_model(POOL, ONE_FOLD).predict(TEST)
    frame = predictions.to_dataframe()
    assert frame[["id", "question", "answer"]].equals(pd.DataFrame(TEST)[["id", "question", "answer"]])
    assert frame["confidence"].tolist() == [answer.confidence for answer in predictions]
    assert frame["needs_review"].dtype == bool and set(frame["retriever"]) == {"grace"}


@pytest.mark.parametrize("retriever", ["grace", "paper", "pica"])
def test_the_model_agrees_with_the_stages(tmp_path, retriever):
    train, test, knowledge = write_input_files(tmp_path / "data")
    arguments = {"retriever": retriever, "reasoner": EchoReasoner(), "settings": FITTED_SETTINGS}
    grace.build_graphs(train, test, knowledge, run=tmp_path / "run", settings=FITTED_SETTINGS)
    grace.retrieve(run=tmp_path / "run", retriever=retriever)
    grace.answer(run=tmp_path / "run", reasoner=EchoReasoner())
    expected = RunDirectory(tmp_path / "run").read_rows("answers.jsonl")
    loaded = grace.load_run(tmp_path / "run", reasoner=EchoReasoner())
    for model in (grace.GraceModel(**arguments).fit(train, knowledge), loaded):
        for answer, row in zip(model.predict(test), expected, strict=True):
            assert {key: answer.to_row()[key] for key in row} == row


@pytest.mark.parametrize("in_memory", [True, False])
def test_a_saved_model_gives_the_same_answers_after_a_move(tmp_path, in_memory):
    pool, test = create_photo_rows(16), create_photo_rows(4, 100, {"red": "tomato", "blue": "?"})
    model = fit_model(pool if in_memory else write_photos(tmp_path / "photos", pool))
    expected = model.predict(test)
    moved = shutil.move(model.save(tmp_path / "old" / "model"), tmp_path / "moved")
    del model
    shutil.rmtree(tmp_path / "cache")
    loaded = grace.GraceModel.load(moved)
    assert [replace(a, image=None) for a in loaded.predict(test)] == [
        replace(a, image=None) for a in expected
    ]
    assert expected[1].unfamiliar and all(record.image.is_file() for record in loaded.pool.records)


def test_a_reasoner_objects_fitted_weights_are_saved(tmp_path):
    model = fit_model(POOL, reasoner=ConstantReasoner("fly", 0.999))
    reasoner = ConstantReasoner("fly", 0.999)
    loaded = grace.GraceModel.load(model.save(tmp_path / "model"), reasoner=reasoner)
    assert loaded.predict(TEST) == model.predict(TEST)
    assert len(reasoner.prompts) == len(TEST)
    with pytest.raises(ConfigError):
        grace.GraceModel.load(tmp_path / "model").predict(TEST)


@pytest.mark.parametrize("added_count", [1, 3])
def test_an_added_answer_can_win_and_is_saved(tmp_path, added_count):
    model, test = fit_model(create_photo_rows(20)), create_photo_rows(3, 100, {"blue": "plum"})
    assert compute_accuracy(model, test) == 0
    model.add_examples(create_photo_rows(added_count, 50, {"blue": "plum"}))
    test += create_photo_rows(4, 200)
    assert compute_accuracy(model, test) == 1
    assert summarize(grace.load_run(model.save(tmp_path / "m")).predict(test)) == summarize(
        model.predict(test)
    )


@pytest.mark.parametrize("retriever", ["paper", "pica", "prophet", "random"])
def test_every_retriever_can_grow_after_loading(tmp_path, retriever):
    settings = {"vqa": {"hidden_dim": 16, "word_dim": 16, "training": {"epochs": 1}}}
    fit_model(POOL[:6], settings, retriever=retriever, reasoner=EchoReasoner(), shots=8).save(
        tmp_path / "old"
    )
    model = grace.load_run(tmp_path / "old", reasoner=EchoReasoner())
    expected = model.add_examples(create_text_rows(2, "new", DRILLS)).predict(TEST)
    assert {"new0", "new1"} < {example.id for example in expected[0].examples}
    model.save(tmp_path / "new")
    shutil.rmtree(tmp_path / "old")
    assert grace.load_run(tmp_path / "new", reasoner=EchoReasoner()).predict(TEST) == expected


def test_a_loaded_model_can_be_fitted_again_and_saved_over_its_directory(tmp_path):
    path = fit_model(create_photo_rows(6), ONE_FOLD).save(tmp_path / "model")
    model = grace.load_run(path).fit(POOL)
    assert grace.load_run(model.save(path)).predict(TEST) == model.predict(TEST)


def test_knowledge_and_a_users_template_are_saved_with_the_model(tmp_path):
    train, test, knowledge = write_input_files(tmp_path / "data")
    template = tmp_path / "data" / "mine.jinja"
    template.write_text(Template("paper").source.replace("Answer:", "Reply:"))
    model = create_model(ONE_FOLD | {"prompt.template": template}, reasoner=ConstantReasoner("fly", 0.5))
    expected = model.fit(train, knowledge).predict(test)
    model.save(tmp_path / "first")
    shutil.rmtree(tmp_path / "data")
    grace.load_run(tmp_path / "first", reasoner=ConstantReasoner("fly", 0.5)).save(tmp_path / "second")
    shutil.rmtree(tmp_path / "first")
    loaded = grace.load_run(tmp_path / "second", reasoner=ConstantReasoner("fly", 0.5))
    assert "Reply:" in expected[0].prompt and loaded.predict(create_rows("t", ["green"])) == expected


def test_save_does_not_overwrite_a_directory_of_other_files(tmp_path):
    path = write_rows(tmp_path / "data" / "pool.jsonl", POOL)
    files = read_files(path.parent)
    with pytest.raises(RunError, match="directory"):
        fit_model(path, ONE_FOLD).save(path.parent)
    assert read_files(path.parent) == files


def test_an_added_answer_can_win_without_photos():
    model = fit_model(POOL).add_examples(create_text_rows(4, "new", DRILLS))
    assert compute_accuracy(model, create_text_rows(3, "u", DRILLS) + TEST) == 1


def test_rows_with_and_without_photos_can_be_added_to_either_pool():
    photos, photo_test = create_photo_rows(12), create_photo_rows(4, 100)
    assert compute_accuracy(fit_model(photos, ONE_FOLD).add_examples(POOL), photo_test + TEST) == 1
    described = [row | {"caption": row["answer"] + " " + row["id"], "objects": []} for row in photos]
    model = fit_model(POOL, ONE_FOLD).add_examples(described[:10])
    assert compute_accuracy(model, described[10:] + TEST) == 1


def test_added_rows_without_ids_get_unused_ones():
    rows = [{key: value for key, value in row.items() if key != "id"} for row in POOL]
    model = fit_model(rows[:4]).add_examples(rows[4:6]).add_examples(rows[6:7])
    assert len({record.id for record in model.pool.records}) == 7


def test_saving_over_the_source_run_keeps_its_questions(tmp_path):
    run, _ = build_staged_run(tmp_path)
    model, test = grace.load_run(run), create_text_rows(2, "u", DRILLS) + TEST
    for prefix in ("new", "newer"):
        model.add_examples(create_text_rows(3, prefix, DRILLS)).save(run)
        assert summarize(grace.load_run(run).predict(test)) == summarize(model.predict(test))
    with pytest.raises(RunError, match="grace retrieve"):
        grace.answer(run=run, reasoner="none")
    grace.retrieve(run=run)
    assert grace.answer(run=run, reasoner="none")["n"] == len(TEST)
    assert grace.evaluate(run=run)["accuracy"] > 50 and len(RunDirectory(run).read_records("pool")) == 30


def test_a_rebuild_does_not_drop_added_examples(tmp_path):
    run, _ = build_staged_run(tmp_path)
    added = create_text_rows(3, "new", DRILLS)
    grace.load_run(run).add_examples(added[:2]).save(run)
    grace.load_run(run).add_examples(added[2:]).save(run)
    files, settings = read_files(run), FITTED_SETTINGS | {"seed": 5}
    train, test = tmp_path / "pool.jsonl", tmp_path / "test.jsonl"
    with pytest.raises(RunError, match=r"3 example\(s\).*'new0'.*pool-added\.jsonl"):
        grace.build_graphs(train, test, run=run, settings=settings)
    assert read_files(run) == files
    train.write_text(train.read_text() + (run / "pool-added.jsonl").read_text())
    assert grace.build_graphs(train, test, run=run, settings=settings)["pool"] == len(POOL) + 3


def test_save_merges_new_replies_into_the_stored_ones(tmp_path):
    path = tmp_path / "model"
    fit_model(POOL[:6], {"retrieval.grace.held_out_rows": 0}).save(path)
    models = [grace.load_run(path, reasoner=ConstantReasoner("fly", free=False)) for _ in range(2)]
    for model, row in zip(models, TEST, strict=False):
        model.predict([row])
    for model in models:
        model.save(path)
    shutil.rmtree(tmp_path / "cache")
    reasoner = ConstantReasoner("fly", free=False)
    grace.load_run(path, reasoner=reasoner).predict(TEST[:3])
    assert len(reasoner.prompts) == 1


def test_predict_ignores_choices_if_the_pools_column_is_ignored(tmp_path):
    pool, test = ([row | {"choices": ["x", "y"]} for row in rows] for rows in (POOL, TEST))
    files = write_rows(tmp_path / "pool.jsonl", pool), write_rows(tmp_path / "test.jsonl", test)
    grace.build_graphs(*files, run=tmp_path / "run", settings=FITTED_SETTINGS | ONE_FOLD)
    grace.retrieve(run=tmp_path / "run")
    fitted = fit_model(pool, ONE_FOLD)
    loaded = [
        grace.load_run(path, reasoner="none") for path in (tmp_path / "run", fitted.save(tmp_path / "m"))
    ]
    for model in (fitted, *loaded):
        assert [a.answer for a in model.predict(test)] == [a.answer for a in model.predict(TEST)]


def test_a_format_1_run_can_grow_and_be_saved(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stored" / "format-1.tar.xz", tmp_path)
    model = grace.load_run(tmp_path / "graphs", reasoner=EchoReasoner())
    test = create_text_rows(1, "u", DRILLS)
    expected = model.add_examples(create_text_rows(3, "new", DRILLS)).predict(test)
    assert "bore" in [example.answer for example in expected[0].examples]
    for path in (tmp_path / "copy", tmp_path / "graphs"):
        assert grace.load_run(model.save(path), reasoner=EchoReasoner()).predict(test) == expected


def test_save_replaces_a_saved_model_but_not_another_run(tmp_path):
    run, _ = build_staged_run(tmp_path)
    files, model = read_files(run), fit_model(create_text_rows(3, "p", DRILLS))
    with pytest.raises(RunError, match="holds another run"):
        model.save(run)
    assert read_files(run) == files
    grace.load_run(run).save(tmp_path / "model")
    assert compute_accuracy(grace.load_run(tmp_path / "model"), TEST) == 1
    assert grace.load_run(model.save(tmp_path / "model")).predict(TEST)[0].answer == "bore"


class FailingScorer(grace.CandidateScorer):
    def fit(self, pool):
        if "bore" in pool.vocabulary.classes:
            raise ZeroDivisionError
        return self

    def score_candidates(self, batch, candidates):
        return np.zeros(candidates.mask.shape)


def test_a_failed_fit_or_add_changes_nothing(tmp_path):
    model = fit_model(POOL, ONE_FOLD, scorers=[FailingScorer()])
    expected, drills = model.predict(TEST), create_text_rows(6, "new", DRILLS)
    missing_photo = {"question": "?", "answer": "x", "image": tmp_path / "absent.png"}
    failures = [
        (model.fit, [*drills, {"question": "No answer?"}], InputError),
        (model.fit, drills, ZeroDivisionError),
        (model.add_examples, [*drills, POOL[0]], InputError),
        (model.add_examples, [*drills, missing_photo], InputError),
        (model.add_examples, drills, ZeroDivisionError),
    ]
    for method, rows, error in failures:
        with pytest.raises(error):
            method(rows)
        assert len(model.pool) == len(POOL) and model.predict(TEST) == expected


def test_a_second_fit_discards_the_first():
    drills = create_text_rows(6, "new", DRILLS)
    assert fit_model(POOL, ONE_FOLD).fit(drills).predict(TEST) == fit_model(drills, ONE_FOLD).predict(TEST)


def test_a_question_changes_no_shared_state(tmp_path):
    train, test, knowledge = write_input_files(tmp_path / "data")
    model = grace.load_run(create_model(ONE_FOLD).fit(train, knowledge).save(tmp_path / "model"))
    expected, files = model.predict(test), read_files(tmp_path / "model")

    def get_state():
        pool = model.selector.pool
        lists = [pool.vocabulary.classes, pool.vocabulary.indexes, pool.index.concepts, pool.split.records]
        return copy.deepcopy(
            [*lists, model.selector.combiner, model.decision_weights, pool.leakage_filter._rows]
        )

    state = get_state()
    model.ask(question="Which zebra is it?", caption="A zebra.", objects=["zebra"], choices=["left", "right"])
    model.predict(create_rows("x", ["violet"]))
    assert get_state() == state and read_files(tmp_path / "model") == files
    assert model.predict(test) == expected
    assert summarize(model.predict(create_rows("t", ["green"])[3:4])) == summarize(expected[3:4])


def compute_number_parts(evidence, config):
    """Rows are similar if their ids end in the same digit."""
    return [(1.0, np.eye(10)[[int(record.id[-1]) for record in evidence.split.records]])]


BY_DIGIT = grace.Method(compute_number_parts, name="by-digit")


class ZebraScorer(grace.CandidateScorer):
    """Proposes an answer that the pool lacks, for test questions only."""

    name = "zebra"

    def propose_candidates(self, batch):
        assert not any(record.answers for record in batch.records)
        return grace.CandidateSet.from_lists(
            [["zebra"] * record.id.startswith("t") for record in batch.records]
        )

    def score_candidates(self, batch, candidates):
        return np.tile([25.0 * (answer == "zebra") for answer in candidates.answers], (len(batch), 1))


@pytest.fixture(params=["objects", "names"])
def extensions(request, monkeypatch):
    """The `retriever` and `scorers` arguments."""
    if request.param == "objects":
        return {"retriever": BY_DIGIT, "scorers": [ZebraScorer()]}
    for registry in (RETRIEVERS, SCORERS):
        monkeypatch.setattr(registry, "_registered", {})
    grace.register_retriever("by-digit", BY_DIGIT)
    grace.register_scorer("zebra", ZebraScorer)
    return {"retriever": "by-digit", "scorers": ["zebra"]}


def test_a_users_retriever_and_scorer_work_in_the_model(tmp_path, extensions):
    model = fit_model(POOL, {"retrieval.grace.closed_sets": False}, shots=2, **extensions)
    predictions = model.predict(TEST)
    for answer in predictions:
        assert (answer.answer, answer.retriever) == ("zebra", "by-digit")
        assert [example.id[-1] for example in answer.examples] == [answer.id[-1]] * 2
        assert ("zebra", "zebra") in [(opinion.name, opinion.answer) for opinion in answer.scorers]
    path, is_registered = model.save(tmp_path / "model"), isinstance(extensions["retriever"], str)
    assert grace.load_run(path, **{} if is_registered else extensions).predict(TEST) == predictions
    if not is_registered:
        with pytest.raises(ConfigError, match="no retriever called 'by-digit'"):
            grace.load_run(path).predict(TEST)


def test_a_users_retriever_and_scorer_work_in_the_stages(tmp_path, extensions):
    run, summary = build_staged_run(tmp_path, settings={"retrieval.grace.closed_sets": False}, **extensions)
    directory = RunDirectory(run)
    assert summary["retriever"] == "by-digit"
    assert all(row["examples"][0][-1] == row["id"][-1] for row in directory.read_rows("examples.jsonl"))
    for row in directory.read_rows("answers.jsonl"):
        assert row["answer"] == "zebra" and "zebra" in [opinion["name"] for opinion in row["scorers"]]
    assert grace.evaluate(run=run)["accuracy"] == 0


class PlainScorer:
    """Does not subclass `CandidateScorer`."""

    def __init__(self, extra_columns=0):
        self.extra_columns = extra_columns

    def score_candidates(self, batch, candidates):
        return np.zeros((len(batch), len(candidates.answers) + self.extra_columns))


def test_a_scorer_needs_only_score_candidates_of_the_right_shape():
    assert compute_accuracy(fit_model(POOL, ONE_FOLD, scorers=[PlainScorer()]), TEST) == 1
    with pytest.raises(ConfigError, match=r"PlainScorer returned shape \(4, 4\)"):
        fit_model(POOL, ONE_FOLD, scorers=[PlainScorer(1)])


@pytest.mark.parametrize(
    "parts",
    [
        lambda evidence, _: [(-1.0, evidence.questions)],
        lambda evidence, _: [(1.0, evidence.questions[:1])],
        lambda evidence, _: [(1.0, evidence.questions * np.nan)],
        lambda evidence, _: [],
    ],
)
def test_a_retrievers_invalid_parts_are_reported(parts):
    with pytest.raises(ConfigError, match="The retriever broken returned"):
        fit_model(POOL, retriever=grace.Method(parts, name="broken"), reasoner=EchoReasoner())
