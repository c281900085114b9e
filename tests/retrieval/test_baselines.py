from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

import grace
from grace.core.errors import ConfigError
from grace.perception import records as perception
from grace.runs.directory import RunDirectory
from grace.text.templates import Template
from tests.runs import TINY_SETTINGS, EchoReasoner, build_run, create_rows, use_fake_encoder, write_rows

VQA = {"vqa": {"hidden_dim": 64, "word_dim": 32, "training": {"epochs": 20, "learning_rate": 0.004}}}


def answer_run(run):
    grace.answer(run=run, reasoner=EchoReasoner())
    return RunDirectory(run).read_rows("answers.jsonl")


def build_graphs(tmp_path, monkeypatch, pool, test):
    use_fake_encoder(monkeypatch)
    files = write_rows(tmp_path / "pool.jsonl", pool), write_rows(tmp_path / "test.jsonl", test)
    grace.build_graphs(*files, run=tmp_path / "run", settings=TINY_SETTINGS)
    return tmp_path / "run"


def use_fake_captioner(monkeypatch, create_caption):
    """Replaces the question-aware captioner by `create_caption(record, config)`."""
    perceive_records = perception.perceive_records

    def perceive_with_captions(records, config, *arguments, **options):
        if not config.question_aware:
            return perceive_records(records, config, *arguments, **options)
        captioned = [replace(r, caption=r.caption or create_caption(r, config)) for r in records]
        result = perceive_records(captioned, config, *arguments, **options)
        result.models[config.captioner] = "abc"
        return result

    monkeypatch.setattr(perception, "perceive_records", perceive_with_captions)


def test_prophet_shows_candidates_and_finds_examples_by_answer(tmp_path, monkeypatch):
    run = build_run(tmp_path, monkeypatch, retriever="prophet", settings=VQA)
    rows, directory = answer_run(run), RunDirectory(run)
    assert [row["prompt"].count("\nCandidates: ") for row in rows] == [5] * 12
    assert rows[0]["prompt"].splitlines()[-2].startswith("Candidates: ride (")
    assert grace.evaluate(run=run)["accuracy"] == 100
    retrieved = grace.load_run(run, reasoner=EchoReasoner()).retrieve(directory.read_split("test"))
    assert [retrieval.to_row() for _, retrieval in retrieved] == directory.read_rows("examples.jsonl")

    (tmp_path / "bare.jinja").write_text(
        "".join(f"{{% block {name} %}}{{% endblock %}}" for name in ("header", "example", "query"))
    )
    with pytest.raises(ConfigError, match="never shows `candidates`"):
        grace.answer(run=run, reasoner=EchoReasoner(), settings={"prompt.template": tmp_path / "bare.jinja"})


def test_an_examples_candidates_never_saw_its_photo(tmp_path, monkeypatch):
    pool = [
        row | {"answers": [f"secret{i // 2}"], "image_id": str(i // 2)}
        for i, row in enumerate(create_rows("p", ["red"]))
    ]
    run = build_graphs(tmp_path, monkeypatch, pool, create_rows("t", ["green"]))
    grace.retrieve(run=run, retriever="prophet", settings=VQA)
    shown = RunDirectory(run).read_rows("pool-shown.jsonl")
    leaks = [row["answers"][0] in entry["candidates"] for row, entry in zip(pool, shown, strict=True)]
    assert leaks == [False] * 12


def test_prophet_with_one_photo_shows_no_pool_candidates(tmp_path, monkeypatch):
    run = build_graphs(tmp_path, monkeypatch, create_rows("p", ["red"])[:1], create_rows("t", ["green"])[:1])
    grace.retrieve(run=run, retriever="prophet", settings=VQA)
    assert answer_run(run)[0]["prompt"].count("\nCandidates: ") == 1


def test_promptcap_captions_each_photo_with_its_question_in_view(tmp_path, monkeypatch):
    use_fake_captioner(monkeypatch, lambda record, _: f"On: {record.question}")
    for colour in ("red", "green"):
        Image.new("RGB", (8, 8), colour).save(tmp_path / f"{colour}.png")
    pool = [row | {"image": "red.png"} for row in create_rows("p", ["red"])]
    first, second = create_rows("t", ["green"])[:2]
    run = build_graphs(tmp_path, monkeypatch, pool, [first | {"image": "green.png"}, second])
    grace.retrieve(run=run, retriever="promptcap")
    assert "abc" in RunDirectory(run).require_stage("retrieve").models.values()
    with_photo, without = (row["prompt"] for row in answer_run(run))
    assert with_photo.count("Context: On: What does") == 5
    assert f"Context: {second['caption']}\n" in without


def test_a_moved_project_captions_its_own_photos_with_its_own_template(tmp_path, monkeypatch):
    paths = set()

    def create_caption(record, config):
        paths.update([Path(config.caption_template), record.image])
        return "A kite."

    use_fake_captioner(monkeypatch, create_caption)
    use_fake_encoder(monkeypatch)
    old, new = tmp_path / "old", tmp_path / "new"
    rows = write_rows(old / "rows.jsonl", [row | {"image": "red.png"} for row in create_rows("p", ["red"])])
    Image.new("RGB", (8, 8), "red").save(old / "red.png")
    (old / "mine.jinja").write_text(Template("caption").source)
    settings = TINY_SETTINGS | {"perception.caption_template": old / "mine.jinja"}
    grace.build_graphs(rows, rows, run=old / "run", settings=settings)
    old.rename(new)
    grace.retrieve(run=new / "run", retriever="promptcap")
    assert paths == {new / "red.png", new / "run" / "caption.jinja"}
