import gzip
import json

import pytest

from grace.core.errors import InputError
from grace.core.records import LABEL_FIELDS, SceneObject, read_records, write_records
from tests.runs import write_rows

ROW = {"question": "What is it?", "caption": "A café.", "answers": ["007"]}
LINES = (json.dumps(ROW, ensure_ascii=False) + "\n" + json.dumps(ROW | {"id": 7})).encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES),
        ("a.jsonl", b"\xef\xbb\xbf\r\n" + LINES.replace(b"\n", b"\r\n") + b"\r\n \r\n"),
        ("a.jsonl.gz", gzip.compress(LINES, mtime=0)),
    ],
)
def test_bom_crlf_and_gzip_are_accepted(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    records = read_records(tmp_path / name, "pool")
    assert [(r.id, r.caption, r.answers) for r in records] == [(i, "A café.", ("007",)) for i in "17"]


def test_records_round_trip_with_paths_relative_to_the_file(tmp_path):
    row = ROW | {
        "image": "photos/a.jpg",
        "objects": ["cat", {"label": "hat", "box": [0, 0, 0.5, 1]}],
        "answers": 3,
    }
    (record,) = read_records(write_rows(tmp_path / "in" / "a.jsonl", [row]), "pool")
    assert (record.image, record.answers) == (tmp_path / "in" / "photos" / "a.jpg", ("3",))
    assert record.objects == (SceneObject("cat"), SceneObject("hat", (0, 0, 0.5, 1)))
    write_records(tmp_path / "out" / "b.jsonl", [record])
    assert read_records(tmp_path / "out" / "b.jsonl", "pool") == [record]


def test_data_frame_floats_and_missing_values(tmp_path):
    missing = float("nan")
    row = {
        "id": 12.0,
        "question": "?",
        "objects": [{"label": "cat", "box": None, "attributes": None}],
        "caption": missing,
        "group": missing,
        "answers": [2.0, None, 2.5],
    }
    first, second = read_records(
        write_rows(tmp_path / "a.jsonl", [row, ROW | {"answers": missing}]), "references"
    )
    assert (first.id, first.caption, first.group, first.answers) == ("12", None, None, ("2", "2.5"))
    assert first.objects == (SceneObject("cat"),) and second.answers is None


def test_a_test_record_has_no_labels(tmp_path):
    labels = {
        "raw_answers": ["a"],
        "group": "male",
        "subset": "not even valid",
        "program": "x",
        "answer_type": "y",
    }
    (record,) = read_records(write_rows(tmp_path / "a.jsonl", [ROW | labels]), "test")
    assert all(getattr(record, field) is None for field in LABEL_FIELDS) and record.answers is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": "1"}, "duplicate id '1', first used in row 1"),
        ({"question": " \t"}, "question: is blank"),
        ({"question": "x" * 2001}, "at most 2000"),
        ({"caption": None}, "has no photo data"),
        ({"answers": ["", " "]}, "at least one that is not blank"),
        ({"objects": [{"label": "a", "box": [10, 20, 300, 400]}]}, "in 0..1"),
        ({"objects": [{"label": "a", "box": [0, 0, float("nan"), 1]}]}, "finite"),
        ({"objects": [{"label": "a", "bbox": [0, 0, 1, 1]}]}, "the field is box"),
        ({"image": "data:image/jpeg;base64,AAAA"}, "image: is not a path"),
        ({"features": "\ud83d.npy"}, "features: is not a path"),
        ({"group": "\ud83d"}, "group: .*unicode"),
        ({"objects": "cat, dog"}, "objects: Input should be a list"),
        ({"objects": [1]}, "objects.0: Input should be an object"),
        ({"image": ["a.jpg"]}, "image: Input should be a file's path"),
    ],
)
def test_bad_row_is_reported_with_its_number(tmp_path, change, cause):
    with pytest.raises(InputError, match=rf"a\.jsonl, row 2: .*{cause}.*\nCorrect"):
        read_records(write_rows(tmp_path / "a.jsonl", [ROW, ROW | change]), "pool")


def test_all_bad_rows_are_reported_together(tmp_path):
    with pytest.raises(InputError, match=r"(?s)row 1:.*row 100:.*and 15 more"):
        read_records(write_rows(tmp_path / "a.jsonl", [{}] * 115), "test")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", b"\n", "holds no records"),
        ("a.jsonl", LINES[:-5], "row 2: this is not JSON"),
        ("a.jsonl", b"[]", "found a list"),
        ("a.jsonl", LINES.decode().encode("cp1252"), "row 1: this is not UTF-8"),
        ("a.jsonl.gz", gzip.compress(LINES, mtime=0)[:-12], "not a valid gzip file"),
    ],
)
def test_bad_file_is_reported_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_records(tmp_path / name, "pool")


def test_repeated_values_are_interned(tmp_path):
    row = '{"question": "Why?", "caption": "A cat.", "objects": ["%s"], "answers": ["tabby cat"]}\n'
    (tmp_path / "pool.jsonl").write_text(row % "cat" + row % "dog" + row % "cat")
    first, other, last = read_records(tmp_path / "pool.jsonl", "pool")
    assert first.objects is last.objects and other.objects[0].label == "dog"
    assert first.caption is other.caption and first.answers[0] is other.answers[0]
