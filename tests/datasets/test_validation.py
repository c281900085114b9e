"""Records from Python objects get the same aliases, checks and errors as records from files."""

import copy
import hashlib
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from grace.core.cache import Cache
from grace.core.errors import InputError
from grace.core.photos import open_photo
from grace.core.records import Record, SceneObject
from grace.core.sources import SourceFiles
from grace.datasets.validation import load_records, validate_splits

ROW = {"caption": "A cat.", "question": "What is it?", "answer": "cat"}


@pytest.fixture
def load(tmp_path):
    def load_split(source, role="pool", **options):
        options = {"skip_bad": False, "image_directory": tmp_path / "images"} | options
        return load_records(source, role, Cache(), SourceFiles(), **options)

    return load_split


def make_image(mode="RGB"):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
    return Image.fromarray(pixels).convert(mode)


def encode_image(image, image_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def test_data_frame_and_csv_give_equal_records(load, tmp_path, monkeypatch):
    pandas = pytest.importorskip("pandas")
    monkeypatch.chdir(tmp_path)
    make_image().save("a.png")
    Path("a.csv").write_text(
        "Question ID,Photo,Question,Answer 1,Answer 2,choices,notes\n"
        "9007199254740993,a.png,How many?,2,3,2|3|4,x\n7,a.png,And now?,4,,,y\n"
    )
    frame = pandas.read_csv("a.csv")
    original = frame.copy()
    expected = [
        Record(
            "9007199254740993",
            "How many?",
            image=tmp_path / "a.png",
            answers=("2", "3"),
            choices=("2", "3", "4"),
        ),
        Record("7", "And now?", image=tmp_path / "a.png", answers=("4",)),
    ]
    for source in ("a.csv", frame, frame.convert_dtypes(), frame.set_index("Question ID")):
        assert load(source).records == expected
    assert frame.equals(original)
    with pytest.raises(InputError, match="no question column"):
        load(frame.drop(columns="Question"))


def test_data_frame_values_keep_their_displayed_text(load):
    pandas = pytest.importorskip("pandas")
    columns = {
        "answer 1": np.float32([0.1]),
        "answer 2": pandas.to_datetime(["2024-01-02"]),
        "answer 3": [np.array(["a", "b"])],
        "answer 4": pandas.to_datetime([None]),
    }
    frame = pandas.DataFrame({"question": ["?"], "image": [make_image()]} | columns)
    assert load(frame).records[0].answers == ("0.1", "2024-01-02", "a", "b")


def test_dicts_are_verbatim_and_unmodified(load):
    rows = [ROW | {"answer": "a|b", "objects": ({"label": "cat", "box": np.array([0, 0, 1, 0.5])},)}]
    (record,) = load(rows).records
    assert (record.answers, record.objects) == (("a|b",), (SceneObject("cat", (0, 0, 1, 0.5)),))
    rows = [ROW | {"answers": ["x"], "choices": ["x", "y"], "objects": ["cat"]}]
    original = copy.deepcopy(rows)
    load(rows)
    assert rows == original


def test_records_round_trip_and_test_role_drops_only_labels(load):
    fields = {"caption": "c", "objects": (), "choices": ("a", "b"), "features_aligned": False}
    record = Record("x", "?", answers=("a",), group="g", **fields)
    assert load([record]).records == [record]
    assert load([record], "test").records == [Record("x", "?", **fields)]


def test_default_ids_start_at_first_id_and_count_bad_rows(load):
    split = load([ROW, {"caption": "c"}, ROW], first_id=11, skip_bad=True)
    assert [record.id for record in split.records] == ["11", "13"]
    assert [bad_row.row for bad_row in split.skipped] == [2]


def test_errors_name_each_bad_row(load):
    closed = Image.open(io.BytesIO(encode_image(make_image(), "PNG")))
    closed.close()
    images = [b"junk", np.zeros((2, 2, 3)), closed, "missing.png"]
    with pytest.raises(InputError) as raised:
        load([ROW, "text", *(ROW | {"image": image} for image in images)])
    causes = ["found a str", "not in a known format", "not a ndarray", "cannot be decoded", "missing.png"]
    for row_number, (line, cause) in enumerate(
        zip(str(raised.value).splitlines()[:-1], causes, strict=True), 2
    ):
        assert line.startswith(f"<pool rows>, row {row_number}: ") and cause in line


@pytest.mark.parametrize("source", [ROW, 3, b"bytes", []])
def test_source_without_rows_is_rejected(load, source):
    with pytest.raises(InputError, match=r"Expected a path|no records"):
        load(source)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "1", "CMYK"])
def test_pil_image_is_stored_once_and_losslessly(load, tmp_path, mode):
    image = make_image(mode)
    first, second = load([ROW | {"image": image}, ROW | {"image": image.copy()}]).records
    assert list((tmp_path / "images").iterdir()) == [first.image] == [second.image]
    assert open_photo(first.image).tobytes() == image.convert("RGB").tobytes()


def test_exif_orientation_is_applied_exactly_once(load):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode_image(make_image(), "PNG", exif=exif)
    image = Image.open(io.BytesIO(data))
    records = load([ROW | {"image": value} for value in (image, data, {"bytes": data, "path": "x"})]).records
    expected = make_image().transpose(Image.Transpose.ROTATE_270).tobytes()
    assert [open_photo(record.image).tobytes() for record in records] == [expected] * 3
    assert (image.size, image.getexif()[0x0112]) == ((10, 6), 6)
    assert records[1].image.name == f"{hashlib.sha256(data).hexdigest()}.png"


def test_requires_photo_selects_the_photos_to_check(load):
    rows = [ROW | {"image": "missing.png", "objects": ["cat"]}]
    assert len(load(rows).records) == 1
    with pytest.raises(InputError, match=r"row 1: Cannot read .*missing.png"):
        load(rows, requires_photo=lambda record: True)


def test_choices_ignored_in_the_pool_are_ignored_in_the_questions():
    free_text_row = ROW | {"answers": ["cat", "kitty"], "choices": ["cat", "dog"]}
    splits = validate_splits(
        [free_text_row] * 3, [free_text_row], Cache(), SourceFiles(), skip_bad=False, seed=0
    )
    assert {record.choices for split in splits for record in split.records} == {None}


def test_single_source_checks_answers_against_choices():
    rows = [ROW | {"choices": ["cat", "dog"], "answer": answer} for answer in ("cat", None, "cow")]
    with pytest.raises(InputError, match="row 3: the answer 'cow' is not one of its choices"):
        validate_splits(rows, None, Cache(), SourceFiles(), skip_bad=False, seed=0)


def test_table_reader_imports_neither_pandas_nor_torch():
    code = "import sys, grace.datasets.tables.reading; assert not {'pandas', 'torch'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
