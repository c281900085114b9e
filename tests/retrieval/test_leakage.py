from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from grace.core.records import Record
from grace.graphs.split import Split
from grace.perception.fingerprints import FINGERPRINT_SIZE
from grace.retrieval.leakage import LeakageFilter
from tests.tasks import PHOTO_QUESTION, create_photo, create_photo_rows, fit_model, use_fakes  # noqa: F401


def create_split(records, photo_hashes):
    empty = np.zeros((len(records), 0))
    return Split(records, photo_hashes, [""] * len(records), empty, empty, None)


def test_own_rows_are_found_by_image_id_photo_or_identity():
    pool = [Record(id=str(i), question=f"q{i}", image_id=image) for i, image in enumerate("aabcd")]
    queries = [
        Record(id="x", question="?", image_id="a"),
        Record(id="y", question="?", image_id="new"),
        Record(id="3", question="q3", image_id="renamed"),
        Record(id="4", question="only the row number is the same", image_id="new"),
    ]
    leakage_filter = LeakageFilter(create_split(pool, [None, None, "hash", None, None]))
    own_rows = leakage_filter.find_own_rows(create_split(queries, [None, "hash", None, None]))
    assert [rows.tolist() for rows in own_rows] == [[0, 1], [2], [3], []]


def test_the_same_row_number_and_question_on_another_photo_is_an_example():
    pool = create_split([Record(id="1", question="What is this?", image_id="a", caption="A cat.")], ["a"])
    query = create_split([Record(id="1", question="What is this?", image_id="b", caption="A dog.")], ["b"])
    assert LeakageFilter(pool).find_own_rows(query)[0].tolist() == []


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_resized_copy_of_the_test_photo_is_neither_an_example_nor_a_vote(tmp_path, suffix):
    photo = create_photo("red", 999)
    photo.resize((48, 48)).save(tmp_path / f"copy.{suffix}", quality=90)
    copy = {
        "id": "copy",
        "image": tmp_path / f"copy.{suffix}",
        "question": PHOTO_QUESTION,
        "answer": "secret",
    }
    model = fit_model([*create_photo_rows(12), copy], shots=20)
    answer = model.ask(photo, PHOTO_QUESTION)
    assert len(answer.examples) == 12 and "copy" not in [example.id for example in answer.examples]
    assert answer.answer == "tomato" and "secret" not in [item["answer"] for item in answer.candidates]
    assert "copy" in [example.id for example in model.ask(create_photo("red", 998), PHOTO_QUESTION).examples]


@pytest.mark.parametrize(
    ("files", "questions", "answers", "query_file", "expected"),
    [
        ("aabbc", "qrqrq", "xyxyx", "z", [0, 1, 2, 3, 4]),  # Three files that agree.
        ("abcd", "qqqq", "xxxx", "z", []),
        ("aabcd", "qrqqq", "xxxxx", "a", [0, 1]),  # The file hash still matches.
        ("ab", "qq", "xy", "z", []),
        ("ab", "qr", "xy", "z", [0, 1]),
        ("aa", "qq", "xy", "z", [0, 1]),  # One file cannot disagree with itself.
        ("ab", "qq", ["xy", "Y"], "z", [0, 1]),  # The files share a reference.
    ],
)
def test_fingerprint_matches_need_few_files_that_agree(files, questions, answers, query_file, expected):
    def create_matching_split(records, photo_hashes):
        fingerprints = np.ones((len(records), FINGERPRINT_SIZE), np.uint8)
        return replace(create_split(records, list(photo_hashes)), fingerprints=fingerprints)

    pool = [
        Record(id=str(row), question=question, answers=tuple(references), image_id=str(row))
        for row, (question, references) in enumerate(zip(questions, answers, strict=True))
    ]
    query = create_matching_split([Record(id="new", question="q", image_id="new")], query_file)
    assert LeakageFilter(create_matching_split(pool, files)).find_own_rows(query)[0].tolist() == expected


def test_photos_from_a_fixed_camera_are_examples():
    def create_part_photo(seed):
        photo = Image.new("L", (512, 512), 30)
        ImageDraw.Draw(photo).ellipse((100, 100, 412, 412), fill=200)
        if seed % 2:
            ImageDraw.Draw(photo).line((200 + 5 * seed, 200, 230 + 5 * seed, 290), fill=40, width=2)
        noise = np.random.default_rng(seed).normal(0, 4, (512, 512))
        return Image.fromarray((np.asarray(photo) + noise).clip(0, 255).astype(np.uint8))

    rows = [
        {"image": create_part_photo(seed), "question": "Status?", "answer": ("ok", "scratch")[seed % 2]}
        for seed in range(12)
    ]
    answer = fit_model(rows, shots=12).ask(create_part_photo(13), "Status?")
    assert len(answer.examples) == 12
    assert {candidate["answer"] for candidate in answer.candidates} == {"ok", "scratch"}
