"""Small answered runs with photos, and the data inside their reports."""

import json
import re

import pytest
from PIL import Image

from grace.pipeline.answer import answer
from grace.pipeline.build import build_graphs
from grace.pipeline.retrieve import retrieve
from grace.runs.directory import RunDirectory
from tests.evaluation.reasoners import Knowing
from tests.runs import KNOWLEDGE, TINY_SETTINGS, create_rows, use_fake_encoder, write_rows

SECRET = "Secret Camera Owner"
BOXES = [[0.1, 0.2, 0.5, 0.9], [0.5, 0.25, 1.0, 0.75]]


def save_photo(path, shade):
    """Stored on its side, 60 × 40, with metadata: upright it is 40 × 60."""
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, SECRET
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (60, 40), (shade, 90, 200)).save(path, exif=exif, xmp=SECRET.encode(), comment=SECRET)


def create_test_rows(directory):
    """t0 to t11, on a man and a woman in turn. t0 and t1 share a photo, t2 has its own, t3's is absent."""
    rows = create_rows("t", ["green"])
    for index, row in enumerate(rows):
        row["question_type"] = "vehicle" if index < 2 or index >= 10 else "other thing"
    for row in rows[:4]:
        row["objects"][:2] = [{"label": x, "box": box} for x, box in zip(row["objects"], BOXES, strict=False)]
    for index, name in enumerate(["first.jpg", "first.jpg", "zweites bild ä.jpg"]):
        save_photo(directory / "photos" / name, len(name) * 10)
        rows[index]["image"] = f"photos/{name}"
    rows[3]["image"] = "C:\\Users\\private\\absent.jpg"
    return rows


def build_answered_run(
    directory, name, reasoner=None, *, rows=None, pool=None, retriever="paper", settings=None, **options
):
    """A run in `directory/name` on files in `directory/data`. By default it is correct only for men."""
    data = directory / "data"
    train = write_rows(data / "train.jsonl", pool or create_rows("p", ["red", "blue"]))
    test = write_rows(data / "test.jsonl", rows or create_test_rows(data))
    (data / "knowledge.tsv").write_text(KNOWLEDGE)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GRACE_CACHE", str(directory / "cache"))
        use_fake_encoder(monkeypatch)
        build_graphs(
            train,
            test,
            data / "knowledge.tsv",
            run=directory / name,
            settings=TINY_SETTINGS | (settings or {}),
        )
        retrieve(run=directory / name, retriever=retriever)
        answer(run=directory / name, reasoner=reasoner or Knowing("man"), **options)
    return directory / name


def update_answer_rows(run, get_changes):
    """Merges `get_changes(index)` into each row of `answers.jsonl`, and keeps the run current."""
    run_directory = RunDirectory(run)
    rows = [row | get_changes(index) for index, row in enumerate(run_directory.read_rows("answers.jsonl"))]
    write_rows(run / "answers.jsonl", rows)
    stage = run_directory.read_manifest().stages["answer"]
    run_directory.finish_stage("answer", stage.config, files=["answers.jsonl"], summary=stage.summary)


def read_report_data(report):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', report.read_text("utf-8"))[1])
