import json
import shutil
from itertools import product

import numpy as np
import pytest
from typer.testing import CliRunner

import grace
from grace.cli.main import app
from grace.compute import training
from grace.core.cache import Cache
from grace.core.config import load_config
from grace.core.config.objectives import OBJECTIVES
from grace.core.errors import ConfigError, InputError, RunError
from grace.core.records import Record
from grace.debias import inputs
from grace.debias.objectives import CrossEntropy, Objective
from grace.debias.trained_vqa import fit_vqa
from grace.pipeline import train_vqa as stage
from grace.pipeline.answer import answer
from grace.pipeline.build import build_graphs
from grace.pipeline.compare import compare
from grace.pipeline.evaluate import evaluate
from grace.pipeline.report import write_report
from grace.pipeline.train_vqa import load_vqa, train_vqa
from grace.runs.directory import RunDirectory
from tests.fakes import FakeEncoder
from tests.runs import EchoReasoner, build_run, create_rows, write_input_files, write_rows

SMALL = {
    **{f"vqa.{name}_dim": 32 for name in ("word", "hidden", "branch")},
    "vqa.training.epochs": 60,
    "vqa.training.learning_rate": 0.01,
    "evaluation.resamples": 100,
}


@pytest.fixture(autouse=True)
def fake_encoder(request, monkeypatch):
    if not request.node.get_closest_marker("models"):
        monkeypatch.setattr(stage, "TextEncoder", FakeEncoder)


@pytest.fixture
def files(tmp_path):
    return write_input_files(tmp_path / "data")[:2]


def fit(records, device="cpu", **changes):
    config = load_config(settings=SMALL | {"vqa": changes}).vqa
    return fit_vqa(records, config, FakeEncoder(), Cache(), device=device)


def predict_answers(model, records):
    return [model.answers[index] for index in model.predict(records).best[:, 0]]


def animals():
    """Only the objects tell the answers."""
    return [
        Record(id=str(index), question=question, objects=[animal] * count, answers=[right])
        for index, (animal, count) in enumerate(product(("cat", "dog"), (1, 2)))
        for question, right in (("What is it?", animal), ("How many are there?", str(count)))
    ]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("model", ["updn", "ban", "smrl"])
def test_each_model_learns_object_labels_and_counts(model, device):
    records = animals()
    trained = fit(records, device, model=model, dropout=0)
    assert predict_answers(trained, records) == [record.answers[0] for record in records]


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        ("updn", "ce"),
        ("ban", "lpf"),
        ("smrl", "focal"),
        ("updn", "precomputed"),
        ("smrl", "rubi"),
        ("updn", "lmh"),
    ],
)
def test_css_combines_with_each_objective(model, loss):
    plain, css = (
        fit(animals(), model=model, loss=loss, css=on, training={"epochs": 5}) for on in (False, True)
    )
    assert (
        plain.model.state_dict().keys()
        == fit(animals(), model=model, training={"epochs": 0}).model.state_dict().keys()
    )
    assert not np.allclose(plain.predict(animals()).joint, css.predict(animals()).joint)


def test_lpf_removes_a_prior_that_cross_entropy_learns():
    records = [
        Record(id=str(index), question="Is it?", objects=[], answers=["yes" if index else "no"])
        for index in range(5)
    ]
    for loss, expected in (("ce", "yes"), ("lpf", "no")):
        assert predict_answers(fit(records, loss=loss, gamma=3, dropout=0), records[:1]) == [expected]


def test_region_features_are_read_from_their_files(tmp_path, caplog):
    records = []
    for index, name in enumerate(["cat", "dog"] * 2):
        np.save(tmp_path / f"{index}.npy", np.tile(np.eye(6)[index % 2], (index + 1, 1)))
        records.append(
            Record(id=str(index), question="What?", features=tmp_path / f"{index}.npy", answers=[name])
        )
    trained = fit(records)
    assert predict_answers(trained, records[::-1]) == ["dog", "cat"] * 2
    np.save(tmp_path / "0.npy", np.eye(6)[[1]])
    assert not np.allclose(fit(records).predict(records).joint, trained.predict(records).joint)
    predict_answers(trained, animals())
    assert "8 record(s) have no region features" in caplog.text
    np.save(tmp_path / "0.npy", np.ones((2, 5)))
    with pytest.raises(InputError, match=r"0\.npy holds features of width 5.*width 6"):
        predict_answers(trained, records)


def test_the_defaults_learn_from_a_small_pool():
    records = animals() * 16
    trained = fit_vqa(records, load_config().vqa, FakeEncoder(), Cache(), device="cpu")
    assert predict_answers(trained, records) == [record.answers[0] for record in records]


def test_a_record_may_have_no_word_and_no_object():
    records = [Record(id="1", question="?", objects=[], answers=["yes"])]
    assert predict_answers(fit(records, css=True, training={"epochs": 4}), records) == ["yes"]


def test_the_run_is_scored_compared_reported_and_loaded(files, tmp_path, monkeypatch):
    run = tmp_path / "vqa"
    train_vqa(*files, loss="lpf", gamma=0.5, run=run, settings=SMALL)
    results = evaluate(run=run)
    assert (results["n"], results["accuracy"], results["hit_rate"]) == (12, 100, None)
    assert results["vqa"] == {"model": "updn", "loss": "lpf", "gamma": 0.5, "css": False}
    assert "ride" not in (run / "test.jsonl").read_text()

    few_shot = build_run(tmp_path, monkeypatch)
    answer(run=few_shot, reasoner=EchoReasoner())
    for runs in ([run, few_shot], [few_shot, run]):
        measures = compare(runs)["measures"]
        assert "accuracy" in measures and "hit_rate" not in measures
    assert "bicycle" in write_report(run=run, against=few_shot).read_text("utf-8")
    with pytest.raises(RunError, match="another --run"):
        train_vqa(*files, run=few_shot, settings=SMALL)

    shutil.rmtree(Cache().root)
    moved = RunDirectory(run.rename(tmp_path / "moved"))
    model = load_vqa(moved.path)
    actual = model.predict(moved.read_records("test"), top=5)
    assert [model.candidates(actual, row) for row in range(12)] == [
        r["candidates"] for r in moved.read_rows("answers.jsonl")
    ]
    assert model.predict([], top=5).best.shape == (0, 5)


def test_other_stages_refuse_the_run_and_changes_make_it_stale(files, tmp_path):
    run = tmp_path / "vqa"
    train_vqa(*files, run=run, settings=SMALL | {"vqa.training.epochs": 1})
    for call in (
        lambda: build_graphs(*files, run=run),
        lambda: answer(run=run),
        lambda: evaluate(run=run, examples_only=True),
    ):
        with pytest.raises(RunError, match="is a `grace train-vqa` run"):
            call()
    with pytest.raises(ConfigError, match=r"vqa\.loss is ce in this run"):
        evaluate(run=run, settings={"vqa.loss": "lpf"})
    write_rows(files[1], create_rows("t", ["pink"]))
    with pytest.raises(RunError, match=r"has changed\. Run `grace train-vqa`"):
        evaluate(run=run)


def test_an_interrupted_training_resumes_to_the_same_weights(files, tmp_path, monkeypatch):
    options = {"loss": "lmh", "css": True, "settings": SMALL | {"vqa.training.epochs": 3}}
    train_vqa(*files, run=tmp_path / "whole", **options)
    shutil.rmtree(Cache().root)
    batch, calls = inputs.VqaInputs.gather_batch, []

    def failing(self, rows, device):
        calls.append(rows)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return batch(self, rows, device)

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(inputs.VqaInputs, "gather_batch", failing)
    with pytest.raises(KeyboardInterrupt):
        train_vqa(*files, run=tmp_path / "broken", **options)
    with pytest.raises(RunError, match="train-vqa has not finished"):
        evaluate(run=tmp_path / "broken")
    train_vqa(*files, run=tmp_path / "broken", **options)
    assert len(calls) == 5 + 2 + 1  # Two steps were left, and the answers are one batch.
    assert (
        len({(tmp_path / name / "vqa-model.safetensors").read_bytes() for name in ("whole", "broken")}) == 1
    )


def test_the_command_line_counts_skipped_rows(files, tmp_path):
    write_rows(files[1], [*create_rows("t", ["green"]), {"id": "bad", "objects": ["kite"]}])
    run = f"--run={tmp_path / 'vqa'}"
    command = ["train-vqa", f"--train={files[0]}", f"--test={files[1]}", "--model=ban", "--skip-bad", run]
    done = CliRunner().invoke(app, command + [f"--set={key}={value}" for key, value in SMALL.items()])
    assert "Trained ban with ce on 24 questions, and answered 12" in done.stdout
    assert json.loads(CliRunner().invoke(app, ["eval", "--json", run]).stdout)["skipped"] == {
        "pool": 0,
        "test": 1,
    }
    assert "0 of the pool and 1 of the questions" in CliRunner().invoke(app, ["eval", run]).stdout


class ConstantAnswer(Objective):
    """Trains the model to give the answer at `index` to every question."""

    def __init__(self, index=0):
        super().__init__()
        self.index = index

    def _loss(self, logits, targets):
        return -logits.float().log_softmax(dim=-1)[:, self.index].mean()


@pytest.fixture
def empty_registry(monkeypatch):
    monkeypatch.setattr(OBJECTIVES, "_registered", {})


def test_user_objectives_of_one_name_share_no_weights_or_run(files, tmp_path, empty_registry):
    run, settings, answers = tmp_path / "vqa", SMALL | {"vqa.training.epochs": 8}, []
    for objective in (ConstantAnswer, ConstantAnswer(1)):
        assert train_vqa(*files, loss=objective, run=run, settings=settings)["loss"] == "ConstantAnswer"
        answers.append({row["answer"] for row in json.loads((run / "predictions.json").read_bytes())})
    assert answers == [{"ride"}, {"fly"}]
    OBJECTIVES._registered.clear()
    assert evaluate(run=run)["vqa"]["loss"] == load_vqa(run).config.loss == "ConstantAnswer"


def test_registered_factory_gets_named_arguments_and_cache_key_enables_reuse(empty_registry):
    calls = []

    def create_objective(answers, gamma):
        calls.append((answers, gamma))
        return CrossEntropy()

    grace.register_objective("mine", create_objective)
    for version in ("1", "1", "2"):
        create_objective.cache_key = version
        fit(animals(), loss="mine", gamma=2, training={"epochs": 1})
    assert calls == [(4, 2)] * 2


@pytest.mark.parametrize(
    ("loss", "message"),
    [("bce", "no objective called 'bce'"), (lambda tau: None, "'tau'"), (lambda: 1, "Return a subclass")],
)
def test_invalid_objective_error_names_the_remedy(loss, message, empty_registry):
    with pytest.raises(ConfigError, match=message):
        fit(animals(), loss=loss)


@pytest.mark.models
def test_the_papers_settings_train_on_the_real_encoder(files, tmp_path):
    settings = {"vqa.training.max_steps": 2}
    train_vqa(*files, run=tmp_path / "vqa", config="lpf-paper", settings=settings)
    model = load_vqa(tmp_path / "vqa")
    assert model.predict(animals()).joint.shape == (8, 1024)
