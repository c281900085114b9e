"""Which reasoner gets a photo, when a photo is uploaded, and when it is captioned."""

import io
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

import grace
from grace.cli.main import app
from grace.compute.hub import ModelFiles
from grace.core.errors import InputError
from grace.inference import routing
from grace.reasoners.base import Reply
from grace.runs.directory import RunDirectory
from tests.pipeline.test_own_data import FakePerception
from tests.runs import OBJECT_USES, TINY_SETTINGS, EchoReasoner, create_rows, use_fake_encoder, write_rows
from tests.servers import ScriptedServer

COLOURS = ["red", "blue", "lime", "yellow", "white", "black"]


class RecordingReasoner(EchoReasoner):
    def __init__(self, name, sees_photos=False):
        self.name, self.sees_photos, self.prompts = name, sees_photos, []

    def generate(self, prompts, max_new_tokens):
        self.prompts += prompts
        return [Reply("sail") for _ in prompts]


@pytest.fixture
def captioned(monkeypatch):
    """The stem of each photo that the captioner has received."""
    stems = []

    class Captioner(FakePerception):
        def caption(self, requests):
            stems.extend(request.photo.stem for request in requests)
            return super().caption(requests)

    use_fake_encoder(monkeypatch)
    monkeypatch.setattr("grace.perception.detector.Detector", FakePerception)
    monkeypatch.setattr("grace.perception.captioner.Captioner", Captioner)
    monkeypatch.setattr("grace.perception.perceive.locate_model", lambda name: ModelFiles(name, Path(), "1"))
    return stems


@pytest.fixture
def run(tmp_path, captioned):
    """A retrieved run with default perception. Its first question has a photo, and its second has none."""
    rows = []
    for colour, (name, use) in zip(COLOURS, OBJECT_USES.items(), strict=True):
        Image.new("RGB", (8, 8), colour).save(tmp_path / f"{name}.png")
        rows.append({"image": f"{name}.png", "question": "What does a man do with it?", "answers": [use]})
    train = write_rows(tmp_path / "train.jsonl", rows[:5])
    test = write_rows(tmp_path / "test.jsonl", [rows[5], create_rows("t", ["green"])[0]])
    grace.build_graphs(train, test, run=tmp_path / "run", settings=TINY_SETTINGS)
    grace.retrieve(run=tmp_path / "run")
    assert captioned == []
    return RunDirectory(tmp_path / "run")


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


def run_answer_command(run, server, *flags):
    command = ["answer", f"--run={run.path}", "--reasoner=openai", "--model=m", f"--base-url={server.url}"]
    assert CliRunner().invoke(app, [*command, "--limit=1", *flags], catch_exceptions=False).exit_code == 0
    return server.requests[-1]


def test_photos_are_uploaded_only_with_send_photos(run, server, caplog):
    assert run_answer_command(run, server).photos == []
    assert "does not see the photos" in caplog.text and "Uploading" not in caplog.text
    (photo,) = run_answer_command(run, server, "--send-photos").photos
    assert Image.open(io.BytesIO(photo)).convert("RGB").getpixel((0, 0)) == (0, 0, 0)
    assert f"Uploading the questions' photos to {server.url}" in caplog.text
    request = run_answer_command(run, server, "--send-photos", "--set=reasoner.send_example_photos=true")
    assert len(set(request.photos)) == 5 and request.photos[-1] == photo
    run_answer_command(run, server)
    assert len(server.requests) == 3  # The last command found the text-only reply.


def test_a_text_reasoner_gets_captions_on_demand(run, captioned):
    reasoner = RecordingReasoner("text")
    grace.answer(run=run.path, reasoner=reasoner, limit=1)
    (prompt,) = reasoner.prompts
    assert "A boat." in prompt.query and len(captioned) == len(set(captioned)) == 5
    assert all("Context: A " in example for example in prompt.examples)
    result = grace.load_run(run.path, reasoner=reasoner).ask(
        run.path.parent / "boat.png", "What does a man do with it?"
    )
    assert (result.prompt, result.caption) == (prompt.text, "A boat.")


def test_a_pool_row_with_the_same_row_number_and_question_but_another_photo_is_an_example(run):
    grace.retrieve(run=run.path, shots=5)
    row = run.read_rows("examples.jsonl")[0]
    assert (row["id"], sorted(row["examples"])) == ("1", list("12345"))


def test_a_baseline_retriever_gets_captions_on_demand(run, captioned):
    grace.retrieve(run=run.path, retriever="pica")
    assert sorted(captioned) == sorted(OBJECT_USES)
    reasoner = RecordingReasoner("text")
    grace.answer(run=run.path, reasoner=reasoner, limit=1)
    assert "A boat." in reasoner.prompts[0].query and len(captioned) == len(OBJECT_USES)


def test_the_audit_swaps_a_caption_that_is_generated_on_demand(run, monkeypatch):
    monkeypatch.setattr(FakePerception, "caption", lambda _, requests: ["A man outside."] * len(requests))
    reasoner = RecordingReasoner("text")
    grace.answer(run=run.path, reasoner=reasoner, limit=1)
    grace.audit(run=run.path, reasoner=reasoner)
    assert "A woman outside." in reasoner.prompts[-1].query + reasoner.prompts[-2].query
    assert "A woman outside." in run.read_rows("audit.jsonl")[0]["swapped"]["context"]


def test_auto_routes_a_mixed_file_to_two_reasoners(run, captioned, monkeypatch):
    vision, text = RecordingReasoner("vision-model", sees_photos=True), RecordingReasoner("text-model")
    reasoners = {routing._PHOTO_PRESET: vision, routing._TEXT_PRESET: text}
    monkeypatch.setattr(
        "grace.reasoners.client.client.build_reasoner",
        lambda config, _: (reasoners[config.name], config.model_copy(update={"model": config.name})),
    )
    assert grace.answer(run=run.path, limit=1)["reasoner"] == "vlm" and captioned == []
    assert grace.answer(run=run.path)["reasoner"] == "vlm and local"
    assert [(prompt.image.name, prompt.examples) for prompt in vision.prompts] == [("boat.png", ())]
    assert [(prompt.image, len(prompt.examples)) for prompt in text.prompts] == [(None, 4)]
    assert set(grace.evaluate(run=run.path)["models"]) == {"vision-model", "text-model"}
    assert grace.audit(run=run.path)["n"] == 2 and grace.write_report(run=run.path).exists()


def test_an_example_whose_photo_is_missing_keeps_its_stored_context(run, captioned, caplog):
    for name in ("bicycle", "kite", "boat"):
        (run.path.parent / f"{name}.png").unlink()
    grace.retrieve(run=run.path, shots=5)
    model = grace.load_run(run.path, reasoner=RecordingReasoner("text"))
    result = model.ask(question="What does a man do with it?", caption="A jar.")
    assert len(result.examples) == 5 and sorted(captioned) == ["book", "guitar", "pizza"]
    assert f"Context: {run.read_contexts('pool')['1']}" in result.prompt
    assert caplog.text.count("keep their stored context") == 1
    with pytest.raises(InputError, match=r"boat\.png"):
        grace.answer(run=run.path, reasoner=RecordingReasoner("text"), limit=1)


def test_a_baseline_retriever_warns_of_undescribed_photos(run, caplog):
    assert "perception.describe=true" not in "".join(r.message for r in caplog.get_records("setup"))
    grace.retrieve(run=run.path, retriever="paper")
    assert caplog.text.count("perception.describe=true") == 1
    caplog.clear()
    files = run.path.parent / "train.jsonl", run.path.parent / "test.jsonl"
    grace.build_graphs(*files, run=run.path, settings=TINY_SETTINGS | {"perception.describe": True})
    grace.retrieve(run=run.path, retriever="paper")
    assert "perception.describe=true" not in caplog.text
