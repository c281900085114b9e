"""Runs as each released format stored them, made from `tests.runs` with the fake encoder.

An archive is never made again: a release that cannot open one needs a migration.
"""

import json
import shutil
from pathlib import Path

import pytest

import grace
from grace.pipeline import train_vqa
from grace.runs.directory import RunDirectory
from grace.runs.manifest import FORMAT_VERSION
from tests.fakes import FakeEncoder
from tests.runs import EchoReasoner, use_fake_encoder


class StoredReasoner(EchoReasoner):
    """Has the identity under which the replies are stored, and must never be called."""

    def identity(self):
        return {"class": "Parrot", "model": "parrot"}

    def generate(self, prompts, max_new_tokens):
        pytest.fail("A stored reply was requested again.")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path, monkeypatch):
    use_fake_encoder(monkeypatch)
    monkeypatch.setattr(train_vqa, "TextEncoder", FakeEncoder)
    shutil.unpack_archive(Path(__file__).parent / "stored" / f"format-{request.param}.tar.xz", tmp_path)
    return tmp_path


@pytest.mark.parametrize("kind", ["graphs", "vqa"])
def test_scores_and_report_are_reproduced(stored, kind):
    accuracy = json.loads((stored / kind / "results.json").read_bytes())["accuracy"]
    assert grace.evaluate(run=stored / kind)["accuracy"] == accuracy
    assert grace.write_report(run=stored / kind).exists()


def test_no_reply_is_paid_for_twice(stored):
    assert grace.answer(run=stored / "graphs", reasoner=StoredReasoner(), limit=11)["calls"] == 0


def test_the_trained_models_reproduce_their_answers(stored):
    graphs, vqa = RunDirectory(stored / "graphs"), RunDirectory(stored / "vqa")
    record, row = graphs.read_records("test")[0], graphs.read_rows("answers.jsonl")[0]
    result = grace.load_run(graphs.path, reasoner=StoredReasoner()).ask(
        question=record.question, caption=record.caption, objects=record.objects
    )
    assert (result.answer, result.context) == (row["readable"], graphs.read_contexts("test")[record.id])
    model = grace.load_vqa(vqa.path)
    actual = [model.answers[index] for index in model.predict(vqa.read_records("test")).best[:, 0]]
    assert actual == [row["answer"] for row in vqa.read_rows("answers.jsonl")]


def test_retrieve_and_answer_rerun_without_a_new_call(stored):
    run = RunDirectory(stored / "graphs")
    expected = [(row["prompt"], row["answer"]) for row in run.read_rows("answers.jsonl")]
    (run / "examples.jsonl").unlink()  # Otherwise both stages are up to date.
    (run / "predictions.json").unlink()
    grace.retrieve(run=run.path)
    assert grace.answer(run=run.path, reasoner=StoredReasoner(), limit=len(expected))["calls"] == 0
    assert [(row["prompt"], row["answer"]) for row in run.read_rows("answers.jsonl")] == expected
    assert grace.write_report(run=run.path).exists()


def test_the_audit_reproduces_the_stored_examples_and_answers(stored, monkeypatch):
    monkeypatch.setattr(StoredReasoner, "generate", EchoReasoner.generate)  # Swapped prompts are new.
    run = RunDirectory(stored / "graphs")
    assert grace.audit(run=run.path, reasoner=StoredReasoner())["n"] == len(run.read_rows("answers.jsonl"))
    rows = zip(*map(run.read_rows, ("audit.jsonl", "examples.jsonl", "answers.jsonl")), strict=False)
    for pair, retrieval, row in rows:
        assert pair["original"]["examples"] == retrieval["examples"]
        assert pair["original"]["answer"] == row["answer"]
