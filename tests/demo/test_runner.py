import re
import shutil

import pytest

import grace
from grace.core.errors import InputError, RunError
from grace.core.files import hash_file, read_jsonl
from grace.demo import runner
from grace.demo.runner import count_correct, run_demo

FAST_SETTINGS = {"prompt.fit_photos": 0, "graph.training.max_steps": 10, "perception.max_tag_vocabulary": 8}


@pytest.mark.models
def test_demo_beats_each_scorer_alone_and_detects_replaced_photo(tmp_path):
    run, data = tmp_path / "run", tmp_path / "run" / "data"
    answers, results, report = run_demo(run=run, settings=FAST_SETTINGS)
    assert results["n"] == 11
    assert count_correct(answers) > max(count_correct(answers, name) for name in ("reasoner", "classifier"))
    assert next(item.opinions["facts"] for item in answers if item.record.id == "rocket-1") == "engine"
    page = report.read_text("utf-8")
    assert report == run / "report.html" and "chelsea.jpg" in page and "data:image/webp" in page
    assert str(tmp_path) not in page

    shutil.copyfile(data / "coffee.jpg", data / "chelsea.jpg")
    with pytest.raises(RunError, match=r"chelsea\.jpg has changed"):
        grace.evaluate(run=run)


def test_every_photo_is_used_and_credited(tmp_path):
    runner._copy_data(tmp_path)
    photos = {row["image"] for path in tmp_path.glob("*.jsonl") for _, row in read_jsonl(path)}
    assert photos == {path.name for path in tmp_path.glob("*.jpg")}
    credits = (tmp_path / "CREDITS.md").read_text("utf-8")
    assert [name for name in photos if f"`{re.sub(r'-sample-\d', '', name)}`" not in credits] == []


def test_edited_file_is_kept_and_superseded_file_is_replaced(tmp_path, monkeypatch):
    runner._copy_data(tmp_path)
    pool_file = tmp_path / "pool.jsonl"
    expected = pool_file.read_bytes()
    pool_file.write_bytes(b"edited")
    with pytest.raises(InputError, match=r"pool\.jsonl differs"):
        runner._copy_data(tmp_path)
    assert pool_file.read_bytes() == b"edited"

    monkeypatch.setattr(runner, "_SUPERSEDED_HASHES", (hash_file(pool_file),))
    runner._copy_data(tmp_path)
    assert pool_file.read_bytes() == expected
