import gzip
import json

import pytest

from grace.core.errors import InputError
from grace.evaluation.scorers import SCORERS
from grace.evaluation.submissions import format_submission, read_predictions

ANSWERS = {"12": "café", "007": "", "n5": "2"}


def test_submission_has_each_benchmarks_format():
    assert format_submission("okvqa", ANSWERS) == [
        {"question_id": 12, "answer": "café"},
        {"question_id": "007", "answer": ""},
        {"question_id": "n5", "answer": "2"},
    ]
    assert format_submission("gqa-ood", {"12": "no"}) == [{"questionId": "12", "prediction": "no"}]
    assert format_submission("aokvqa", {"12": "no"}) == {"12": {"direct_answer": "no"}}


@pytest.mark.parametrize("benchmark", SCORERS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_submission_reads_back(tmp_path, benchmark, encoding):
    path = tmp_path / "p.json"
    path.write_bytes(json.dumps(format_submission(benchmark, ANSWERS), ensure_ascii=False).encode(encoding))
    assert read_predictions(path) == ANSWERS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.jsonl", '{"id": "1", "answer": 2}\r\n\r\n{"id": 2, "answer": "2.5"}'),
        ("p.json.gz", '[{"question_id": 1.0, "answer": 2.0}, {"question_id": " 2", "answer": 2.5}]'),
        ("p.json", '{"1": "2", "2": "2.5"}'),
    ],
)
def test_predictions_are_read_from_alternative_formats(tmp_path, name, text):
    path = tmp_path / name
    path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    assert read_predictions(path) == {"1": "2", "2": "2.5"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"question_id": 1, "answer": "a"}, {"question_id": "1", "answer": "a"}]', "entry 2: duplicate id"),
        ('{"x": {"direct_answer": "a"}, "x": {"direct_answer": "b"}}', "duplicate key 'x'"),
        ('[{"question_id": 1, "answer": null}]', "entry 1: .* answer"),
        ('[{"question_id": 1, "answer": NaN}]', "entry 1: .* answer"),
        ('[{"question_id": 1, "answer": true}]', "entry 1: .* answer"),
        ('[{"answer": "a"}, 3]', "entry 2: .* question_id"),
        ('[{"question_id": 1,', "cannot be read as JSON"),
        pytest.param("[" * 100_000, "cannot be read as JSON", id="deep"),
        ("[]", "no predictions"),
        ("3", "no predictions"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    path = tmp_path / "p.json"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_predictions(path)
