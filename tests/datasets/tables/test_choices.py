"""The `choices` column and the `--choices` option."""

import csv
import json

import pytest

from grace.core.errors import ConfigError
from grace.core.records import Record, read_records, write_records
from grace.datasets.tables.choices import parse_choices
from grace.datasets.tables.reading import read_sheet, read_table

ROW = {"caption": "A card.", "question": "What colour?", "answer": "red", "choices": ["red", "green"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A,B,C", ("A", "B", "C")),
        (" red , green,red, ", ("red", "green")),
        ("5,10,100", ("5", "10", "100")),
        ("1,000, 2,000", ("1,000", "2,000")),
        ("yes, often | no", ("yes, often", "no")),
        ("a;b", ("a", "b")),
        ('["a|b", 2]', ("a|b", "2")),
        ("['a' 'b']", ("a", "b")),
        ("007,NA,None", ("007", "NA", "None")),
        ("cafe\u0301,tea", ("café", "tea")),
    ],
)
def test_option_and_cell_parse_alike(tmp_path, text, expected):
    assert parse_choices(text) == expected
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["caption", "question", "Choices"], ["c", "?", text]])
    assert read_table(tmp_path / "a.csv", "test")[0].choices == expected


@pytest.mark.parametrize("text", ["", " , ", "a", "a,a", "[{}, {}]"])
def test_option_needs_two_answers(text):
    with pytest.raises(ConfigError, match=r"^--choices: .*For example"):
        parse_choices(text)


def test_choices_survive_a_record_file(tmp_path):
    records = [Record("1", "?", caption="c", choices=("b", "a")), Record("2", "?", caption="c")]
    write_records(tmp_path / "a.jsonl", records)
    assert read_records(tmp_path / "a.jsonl", "test") == read_table(tmp_path / "a.jsonl", "test") == records


@pytest.mark.parametrize("cell", [None, "", [], [" "], float("nan")])
def test_blank_cell_means_no_choices(cell):
    assert read_table([ROW | {"choices": cell}], "pool")[0].choices is None


def test_isolated_mismatches_are_bad_rows():
    rows = [ROW | {"answer": "blue"}, ROW | {"choices": ["red"]}, ROW | {"answer": "Red"}, ROW]
    sheet = read_sheet(rows, "pool")
    assert [record.choices for record in sheet.records.values()] == [("red", "green")] * 2
    first, second = map(str, sheet.bad_rows)
    assert "row 1: the answer 'blue' is not one of its choices (red | green); correct the answer" in first
    assert "row 2: choices: has only 'red'; list at least two" in second
    assert not read_sheet(rows, "references").bad_rows


@pytest.mark.parametrize(
    "fields",
    [
        {"choices": 4},
        {"choices": {"A": "red", "B": "green"}},
        {"choices": [{"text": "red"}, {"text": "green"}]},
        {"answer": "A"},
        {"answers": ["red", "red", "crimson"]},
    ],
)
def test_column_in_another_sense_is_ignored(tmp_path, caplog, fields):
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, [ROW | fields] * 3 + [ROW])))
    assert [record.choices for record in read_table(tmp_path / "a.jsonl", "pool")] == [None] * 4
    assert "choices column" in caplog.text and "3 of 4 rows" in caplog.text


@pytest.mark.parametrize(("mismatch_count", "is_ignored"), [(15, False), (16, True)])
def test_large_table_tolerates_five_percent_as_typing_errors(mismatch_count, is_ignored):
    sheet = read_sheet([ROW | {"answer": "x"}] * mismatch_count + [ROW] * (300 - mismatch_count), "pool")
    assert (sheet.ignores_choices, len(sheet.bad_rows)) == (is_ignored, 0 if is_ignored else mismatch_count)


def test_test_labels_do_not_affect_choices():
    records = read_table([ROW | {"answer": "blue"}] * 3, "any")
    assert [record.choices for record in records] == [("red", "green")] * 3
