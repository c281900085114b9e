import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock

from grace.core.errors import InputError, StorageError
from grace.core.files import read_jsonl
from grace.core.records import read_records
from grace.datasets.importing import import_benchmark
from grace.datasets.references import read_references
from tests.datasets.official import (
    OKVQA_PHOTOS,
    TEST_IDS,
    UNPACKED,
    build_published_files,
    build_tar,
    build_zip,
    encode_json,
    make_coco_photos,
    make_gqa_row,
    make_jpeg,
    write_files,
)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def okvqa(tmp_path):
    return write_files(tmp_path / "okvqa", build_published_files("okvqa"))


def read_photo_paths(path):
    return {record.image_id: record.image for record in read_records(path, "references")}


@pytest.mark.parametrize(
    ("benchmark", "pool", "photo"),
    [
        ("okvqa", 6, "val2014/COCO_val2014_000000000007.jpg"),
        ("vqav2", 6, "val2014/COCO_val2014_000000000007.jpg"),
        ("vqacp", 6, "train2014/COCO_train2014_000000000007.jpg"),
        ("gqa-ood", 2, "n7.jpg"),
        ("aokvqa", 3, "val2017/000000000007.jpg"),
    ],
)
def test_missing_photos_get_their_expected_paths(tmp_path, out, caplog, benchmark, pool, photo):
    summary = import_benchmark(benchmark, write_files(tmp_path / "in", build_published_files(benchmark)), out)
    assert len(read_records(out / "train.jsonl", "pool")) == summary["files"]["train"]["questions"] == pool
    test = read_records(out / "test.jsonl", "test")
    assert tuple(record.id for record in test) == TEST_IDS[benchmark]
    assert test[0].image == out / "images" / photo
    assert summary["files"]["test"]["photos_missing"] == 2
    assert "photos were not found" in caplog.text
    labels = [
        [r.answers for r in read_references(benchmark, p)] for p in (tmp_path / "in", out / "test.jsonl")
    ]
    assert labels[0] == labels[1]


def test_unarchived_photos_are_used_in_place(tmp_path, okvqa, out, caplog):
    write_files(okvqa / "coco", make_coco_photos("train2014", (1, 2, 3)))
    write_files(tmp_path / "other", make_coco_photos("train2017", (7, 8)))
    import_benchmark("okvqa", okvqa, out, images=tmp_path / "other")
    assert (
        read_photo_paths(out / "train.jsonl")["2"] == okvqa / "coco/train2014/COCO_train2014_000000000002.jpg"
    )
    assert read_photo_paths(out / "test.jsonl")["7"] == tmp_path / "other/train2017/000000000007.jpg"
    assert "not found" not in caplog.text
    assert not (out / "images").exists()


def test_gqa_photo_does_not_match_equal_coco_id(okvqa, out):
    write_files(okvqa, {"gqa/images/7.jpg": make_jpeg()})
    assert import_benchmark("okvqa", okvqa, out)["files"]["test"]["photos_with"]["image"] == 0


@pytest.mark.parametrize(("name", "pack"), [("coco.zip", build_zip), ("coco.tar.gz", build_tar)])
def test_only_required_photos_are_extracted_and_output_is_relocatable(tmp_path, okvqa, out, name, pack):
    write_files(okvqa, {name: pack(OKVQA_PHOTOS | make_coco_photos("val2014", (50, 51)))})
    import_benchmark("okvqa", okvqa, out)
    moved = shutil.move(out, tmp_path / "moved")
    files = {p.relative_to(moved / "images").as_posix(): p.read_bytes() for p in moved.rglob("*.jpg")}
    assert files == OKVQA_PHOTOS
    assert all(path.is_file() for path in read_photo_paths(moved / "test.jsonl").values())


def test_captioned_record_omits_missing_photo_path(tmp_path, okvqa, out, caplog):
    write_files(okvqa, make_coco_photos("val2014", (8,)))
    write_files(
        tmp_path,
        {"mine.json": encode_json([{"image_id": i, "caption": f"Photo {i}."} for i in (1, 2, 7, 8)])},
    )
    import_benchmark("okvqa", okvqa, out, captions=[tmp_path / "mine.json"])
    first, *_, last = read_records(out / "test.jsonl", "test")
    assert (first.caption, first.image) == ("Photo 7.", None)
    assert (last.caption, last.image.is_file()) == ("Photo 8.", True)
    assert "1 of 5 photos were not found" in caplog.text
    assert "COCO_train2014_000000000003.jpg" in caplog.text


def test_attached_objects_are_not_paired_with_attached_features(tmp_path, okvqa, out):
    write_files(tmp_path, {"tags.tsv": b'7\t[{"class": "cow"}]'})
    np.save(tmp_path / "7.npy", np.ones((1, 4), np.float32))
    import_benchmark("okvqa", okvqa, out, tags=[tmp_path / "tags.tsv"], features=[tmp_path / "7.npy"])
    first, *_, last = read_records(out / "test.jsonl", "test")
    assert (len(first.objects), first.features_aligned, last.features_aligned) == (1, False, True)


def test_samples_are_stratified_and_seeded(okvqa, out):
    def sample_ids(split, **options):
        import_benchmark("okvqa", okvqa, out, **options)
        return tuple(record.id for record in read_records(out / f"{split}.jsonl", "pool"))

    samples = [sample_ids("test", sample=2, seed=seed) for seed in (0, 0, 1, 2, 3, 4)]
    assert samples[0] == samples[1] and len(set(samples)) > 1
    assert all(sorted(i[-1] for i in sample) == ["0", "1"] for sample in samples)
    assert (len(sample_ids("train", sample=2)), len(sample_ids("train", sample=2, pool_sample=5))) == (2, 5)


def test_gqa_without_its_pool_and_with_its_validation_split(tmp_path, out, caplog):
    files = {name: content for name, content in UNPACKED["gqa-ood"].items() if name.startswith("ood")}
    files |= {
        "ood_val_head.json": encode_json({"1": make_gqa_row("5")}),
        "ood_val_tail.json": encode_json({"2": make_gqa_row("5")}),
    }
    summary = import_benchmark("gqa-ood", write_files(tmp_path / "in", files), out)
    assert (list(summary["files"]), summary["missing_files"]) == (
        ["val", "test"],
        ["train_balanced_questions.json"],
    )
    assert "No pool was written. Missing files: train_balanced_questions.json" in caplog.text
    assert [record.subset for record in read_records(out / "val.jsonl", "references")] == ["head", "tail"]


def test_a_pool_question_without_an_answer_is_left_out(tmp_path, out):
    pool = encode_json({"1": make_gqa_row("1", " "), "2": make_gqa_row("1")})
    import_benchmark(
        "gqa-ood", write_files(tmp_path, UNPACKED["gqa-ood"] | {"train_balanced_questions.json": pool}), out
    )
    assert [record.id for record in read_records(out / "train.jsonl", "pool")] == ["2"]


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize(
    ("content", "message"), [(b"PK half", "is damaged"), (build_zip({"../up.json": b"[]"}), "is refused")]
)
def test_a_bad_archive_writes_nothing(tmp_path, okvqa, out, split, content, message):
    write_files(okvqa, {f"mscoco_{split}2014_annotations.json.zip": content})
    with pytest.raises(InputError, match=message):
        import_benchmark("okvqa", okvqa, out)
    assert not list(out.glob("*.jsonl")) and not list(tmp_path.rglob("up.json"))


def test_only_an_unchanged_import_of_the_same_benchmark_is_replaced(okvqa, out):
    write_files(okvqa, UNPACKED["vqacp"])
    write_files(out, {"test.jsonl": b"mine"})
    with pytest.raises(StorageError, match="was not written by an import"):
        import_benchmark("okvqa", okvqa, out)
    assert (out / "test.jsonl").read_bytes() == b"mine" and not (out / "train.jsonl").exists()
    import_benchmark("okvqa", okvqa, out, overwrite=True)
    assert import_benchmark("okvqa", okvqa, out, sample=1)["files"]["test"]["questions"] == 1
    with pytest.raises(StorageError, match="holds okvqa"):
        import_benchmark("vqacp", okvqa, out)
    write_files(out, {"train.jsonl": b"edited"})
    with pytest.raises(StorageError, match="was changed since its import"):
        import_benchmark("okvqa", okvqa, out)


def test_locked_or_invalid_output_directory_is_rejected(okvqa, out):
    write_files(out, {"file": b""})
    with FileLock(out / ".grace-data.lock"), pytest.raises(StorageError, match="Another process"):
        import_benchmark("okvqa", okvqa, out)
    with pytest.raises(StorageError, match="Cannot write to"):
        import_benchmark("okvqa", okvqa, out / "file")


def test_import_command_reports_results_and_errors(okvqa, out):
    command = [sys.executable, "-m", "grace", "data", "import", "okvqa", "--out", str(out)]
    completed = subprocess.run(
        [*command, str(okvqa), "--json", "--sample", "2"], capture_output=True, text=True
    )
    assert json.loads(completed.stdout)["files"]["test"]["questions"] == 2
    assert "photos were not found" in completed.stderr
    failed = subprocess.run([*command, str(out)], capture_output=True, text=True)
    assert failed.returncode == 1 and "Traceback" not in failed.stderr
    assert "lacks mscoco_val2014_annotations.json" in failed.stderr


@pytest.mark.parametrize(
    ("benchmark", "directory", "sizes", "fields"),
    [
        ("okvqa", "okvqa", {"train": 9_009, "test": 2_495}, ("answers", "raw_answers", "question_type")),
        ("vqacp", "vqa-shift", {"train": 200, "test": 200}, ("answers", "question_type", "answer_type")),
        ("gqa-ood", "gqa-ood", {"test": 2_796}, ("answers", "question_type", "subset", "program")),
    ],
)
def test_real_official_files_match_reference_records(data, out, benchmark, directory, sizes, fields):
    summary = import_benchmark(benchmark, data / directory / "official", out)
    assert {split: file["questions"] for split, file in summary["files"].items()} == sizes
    for split, size in sizes.items():
        imported = {record.id: record for record in read_records(out / f"{split}.jsonl", "references")}
        files = [
            p for p in (data / directory).glob("*.jsonl.gz") if ("train" in p.name) == (split == "train")
        ]
        expected_rows = [row for path in files for _, row in read_jsonl(path) if row["id"] in imported]
        assert len(expected_rows) == (468 + 1_444 if benchmark == "gqa-ood" else size)
        for row in expected_rows:
            for field in ("question", "image_id", *fields):
                value = getattr(imported[row["id"]], field)
                assert row[field] == (list(value) if isinstance(value, tuple) else value)


def test_real_photos_are_found(data, out):
    summary = import_benchmark("okvqa", data / "okvqa" / "official", out, images=data / "photos")
    expected, found = read_photo_paths(data / "photos" / "train.jsonl"), read_photo_paths(out / "train.jsonl")
    assert summary["files"]["train"]["photos_with"]["image"] == len(expected)
    assert all(found[key].samefile(path) for key, path in expected.items())
