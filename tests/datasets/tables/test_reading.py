import csv
import gzip
import io
import json
import zipfile
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grace.core.errors import InputError
from grace.datasets.references import read_references
from grace.datasets.tables.reading import read_sheet, read_table

HEADER = ["image", "question", "answer"]
ROWS = [
    ["a.jpg", "Who, if anyone; is it?", "007"],
    ["b.jpg", 'Is the "café" open?', "no"],
    ["c.jpg", "How many?", "None"],
    ["d.jpg", "Which element?", "NA"],
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
COLUMNS = {name: [row[name] for row in OBJECTS] for name in HEADER}


def encode_delimited(rows=(HEADER, *ROWS), encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def encode_workbook(rows=(HEADER, *ROWS), change=lambda sheet: None):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(data)
    return data.getvalue()


def patch_workbook(data, old, new):
    """A workbook with a change to its sheet's XML."""
    source, out = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    assert old in source.read("xl/worksheets/sheet1.xml")
    with zipfile.ZipFile(out, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return out.getvalue()


def encode_parquet(columns):
    data = io.BytesIO()
    pq.write_table(pa.table(columns), data, row_group_size=3)
    return data.getvalue()


def encode_json(value):
    return json.dumps(value).encode()


@pytest.fixture
def write_file(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


IRREGULAR_ROWS = [
    ["Questions"],
    [],
    ["", "Photo ", "QUESTION", "Answer", "Notes"],
    *(["", *r, "x"] for r in ROWS),
    [""] * 5,
]
EQUIVALENT_FILES = {
    "plain.csv": encode_delimited(),
    "marked.CSV": encode_delimited(encoding="utf-8-sig", delimiter=";"),
    "mac.tsv": encode_delimited(delimiter="\t", lineterminator="\r"),
    "excel-unicode.txt": encode_delimited(encoding="utf-16", delimiter="\t"),
    "stated.csv": b"sep=;\n" + encode_delimited(delimiter=";"),
    "untidy.csv": encode_delimited(IRREGULAR_ROWS),
    "joined.csv": encode_delimited([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "decomposed.csv": encode_delimited().replace("é".encode(), "e\u0301".encode()),
    "packed.csv.gz": gzip.compress(encode_delimited()),
    "plain.xlsx": encode_workbook(),
    "untidy.xlsx": encode_workbook(
        IRREGULAR_ROWS, lambda sheet: sheet.parent.create_sheet("Notes", 0).append(["Read me"])
    ),
    "tall-header.xlsx": encode_workbook(
        [[*HEADER, "Checked"], [None, None, None, "by"], *ROWS],
        lambda sheet: [sheet.merge_cells(f"{column}1:{column}2") for column in "ABC"],
    ),
    "understated.xlsx": patch_workbook(encode_workbook(), b'ref="A1:C5"', b'ref="A1:B2"'),
    "list.json": encode_json(OBJECTS),
    "wrapped.json": encode_json({"version": 1, "data": OBJECTS}),
    "by-id.json": encode_json(dict(enumerate(OBJECTS, 1))),
    "frame.json": encode_json({name: dict(enumerate(column)) for name, column in COLUMNS.items()}),
    "columns.json": encode_json(COLUMNS),
    "lines.json": b"\n".join(map(encode_json, OBJECTS)),
    "lines.jsonl": b"\n".join(map(encode_json, OBJECTS)),
    "gaps.jsonl": b"\n".join(encode_json(row | {"answers": None}) for row in OBJECTS),
    "decomposed.jsonl": b"\n".join(map(encode_json, OBJECTS)).replace(b"\\u00e9", b"e\\u0301"),
    "plain.parquet": encode_parquet(COLUMNS),
    "nested.parquet": encode_parquet(
        {
            "Image": [{"bytes": None, "path": row[0]} for row in ROWS],
            "question": COLUMNS["question"],
            "answers": [[{"answer": row[2]}] for row in ROWS],
        }
    ),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_files_give_equal_records(write_file, name):
    path = write_file(name, EQUIVALENT_FILES[name])
    actual = [(r.id, r.image, r.question, r.answers) for r in read_table(path, "pool")]
    assert actual == [(str(n), path.with_name(i), q, (a,)) for n, (i, q, a) in enumerate(ROWS, 1)]
    assert read_references("gqa-ood", path) == read_table(path, "pool")


def add_second_table(sheet):
    sheet.parent.create_sheet("More").append(HEADER)


BAD_FILES = {
    "windows.csv": (encode_delimited(encoding="cp1252"), "not UTF-8 text .*caf.*CSV UTF-8"),
    "headless.csv": (encode_delimited(ROWS), "no header"),
    "german.csv": (b"Bild,Frage\na.jpg,Wer?", "it has: Bild, Frage"),
    "empty.csv": (b"", "no header"),
    "bare.csv": (encode_delimited([HEADER]), "holds no records"),
    "twice.csv": (b"photo,file,question\n", "'photo' and 'file' could both be the image"),
    "wide.csv": (b"image,question,answer,Question 2,Answer 2\n", "'Question 2'.*a row of its own"),
    "asks.csv": (b"image,question,question 2\n", "'question 2'.*a row of its own"),
    "quote.csv": (b'image,question,answer\na.jpg,"Who?,me\nb.jpg,Why?,so\n', "row 2: a quotation mark"),
    "cut.csv.gz": (gzip.compress(encode_delimited())[:-9], "not a valid gzip"),
    "cut.xlsx": (encode_workbook()[:-40], "not a valid .xlsx"),
    "two.xlsx": (encode_workbook(change=add_second_table), "several sheets: Sheet, More"),
    "old.xls": (b"", "Save it as .xlsx"),
    "cut.parquet": (encode_parquet(COLUMNS)[:-9], "not a valid Parquet"),
    "far.parquet": (encode_parquet({"question": pa.array([[10**7]], pa.list_(pa.date32()))}), "out of range"),
    "other.parquet": (encode_parquet({"a": [1]}), "no question column"),
    "cut.json": (encode_json(OBJECTS)[:-9], "line 1: this is not JSON"),
    "two.json": (encode_json({"train": OBJECTS, "test": OBJECTS}), "one list of questions"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_file_is_reported_with_its_cause(write_file, name):
    content, cause = BAD_FILES[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_sheet(write_file(name, content), "pool")


@pytest.mark.parametrize(
    ("names", "cells", "answers"),
    [
        (["answer"], ["red, white; blue"], ("red, white; blue",)),
        (["answer"], ["cat | kitten"], ("cat", "kitten")),
        (["answers"], ["cat; 1,000"], ("cat", "1,000")),
        (["answers"], ['["a|b", 2]'], ("a|b", "2")),
        (["answers"], ["['cat', \"it's\"]"], ("cat", "it's")),
        (["answers"], ["['cat' 'kitten'\n 'pet']"], ("cat", "kitten", "pet")),
        (["answer"], ["\ufeffcat\u200b"], ("cat",)),
        (["answer"], ["[unclear]"], ("[unclear]",)),
        (["Answer 1", "answer_2", "answer3"], ["cat", "", "pet"], ("cat", "pet")),
        (["answer", "answer"], ["cat", "pet"], ("cat", "pet")),
        (["answer", "answers"], ["cat", "cat|pet"], ("cat", "pet")),
        (["answer", "answers"], ["cat", ""], ("cat",)),
        (["answer", "answer type", ""], ["cat", "other", "a note"], ("cat",)),
    ],
)
def test_multiple_answers_are_parsed(write_file, names, cells, answers):
    path = write_file("a.csv", encode_delimited([[*HEADER[:2], *names], ["a.jpg", "What?", *cells]]))
    assert read_table(path, "pool")[0].answers == answers


@pytest.mark.parametrize(
    ("cell", "cause"), [("cat, kitten", "one answer or several"), ("[a, b]", "valid list")]
)
def test_ambiguous_answer_lists_are_rejected(write_file, cell, cause):
    rows = [["image", "question", "answers"], ["a.jpg", "What?", cell], ["a.jpg", "What?", "1,000"]]
    (bad_row,) = read_sheet(write_file("a.csv", encode_delimited(rows)), "pool").bad_rows
    assert cause in bad_row.cause


def test_bad_rows_keep_row_numbers_and_default_ids_stable(write_file):
    text = "Title\nimage,question,answer,\na.jpg,Who, me?,no,\n\nb.jpg,Why?,so,thus\nc.jpg,,x\nd.jpg,How?,y\n"
    sheet = read_sheet(write_file("a.csv", text.encode()), "pool")
    assert {row: record.id for row, record in sheet.records.items()} == {7: "4"}
    causes = {3: "has 5 cells", 5: "has a value beside its answer", 6: "question: is blank"}
    assert {bad_row.row: bad_row.cause[: len(causes[bad_row.row])] for bad_row in sheet.bad_rows} == causes
    sheet = read_sheet(write_file("a.jsonl", b'{"question"\n[]\n' + encode_json(OBJECTS[0])), "pool")
    assert ([bad_row.row for bad_row in sheet.bad_rows], list(sheet.records)) == ([1, 2], [3])


def test_workbook_cells_are_read_as_displayed_or_rejected(write_file):
    def change(sheet):
        sheet["C3"].number_format = "000"
        sheet["C5"].number_format = "mm-dd-yy"
        sheet["D2"] = "=1/0"  # In no used column.
        sheet["D1"] = "notes"
        sheet.merge_cells("A2:A4")

    answers = [True, 7, 0.1 + 0.2, date(2024, 1, 2), "#N/A", "=1+1", "=2+2", "=3+3"]
    data = encode_workbook([HEADER, *(["a.jpg", "What?", answer] for answer in answers)], change)
    data = patch_workbook(data, b"<f>2+2</f><v></v>", b"<f>2+2</f><v>4</v>")
    data = patch_workbook(data, b"<f>3+3</f><v></v>", b"<f>3+3</f><v>0</v>")
    sheet = read_sheet(write_file("a.xlsx", data), "pool")
    assert [(r.image.name, *r.answers) for r in sheet.records.values()] == [
        ("a.jpg", answer) for answer in ("TRUE", "007", "0.3", "4")
    ]
    causes = ["format the cell as Text", "the error #N/A", "no stored result", "no stored result"]
    assert all(cause in bad_row.cause for cause, bad_row in zip(causes, sheet.bad_rows, strict=True))


@pytest.mark.parametrize(
    ("column", "answer"),
    [
        (pa.array([0.1], pa.float32()), "0.1"),
        ([2.0], "2"),
        ([False], "false"),
        ([Decimal("2.50")], "2.50"),
        ([date(2024, 1, 2)], "2024-01-02"),
        ([datetime(2024, 1, 2)], "2024-01-02"),
        (pa.array(["007"]).dictionary_encode(), "007"),
    ],
)
def test_typed_parquet_answers(write_file, column, answer):
    path = write_file(
        "a.parquet", encode_parquet({"image": ["a.jpg"], "question": ["What?"], "answer": column})
    )
    assert read_table(path, "pool")[0].answers == (answer,)


def test_embedded_photo_is_rejected(write_file):
    path = write_file(
        "a.parquet", encode_parquet({"image": [{"bytes": b"x", "path": "a.jpg"}], "question": ["What?"]})
    )
    with pytest.raises(InputError, match="holds the file itself"):
        read_table(path, "any")


WORDS = st.text(st.sampled_from("ab0 ,;\t\n\"'é写"), max_size=12).map(lambda text: f"{text}x".strip())


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_text_round_trips_with_any_separator(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(encode_delimited([HEADER, *(["a.jpg", *row] for row in rows)], delimiter=separator))
    assert [(r.question, *r.answers) for r in read_table(path, "pool")] == rows
