"""Every fetch here is given a mirror on loopback."""

import hashlib
import io
import socket
import threading
from functools import partial

import pytest
from typer.testing import CliRunner

from grace.cli.main import app
from grace.core.errors import ConfigError, InputError, StorageError
from grace.core.records import read_records
from grace.datasets.benchmarks import BENCHMARKS
from grace.datasets.download import MAX_ATTEMPTS, DownloadError
from grace.datasets.importing import fetch_benchmark
from tests.datasets.host import start_server
from tests.datasets.official import (
    OKVQA_PHOTOS,
    TEST_IDS,
    UNPACKED,
    build_published_files,
    build_tar,
    build_zip,
    make_coco_photos,
    make_jpeg,
    write_files,
)

ANNOTATIONS = "mscoco_val2014_annotations.json.zip"
PHOTO = "val2014/COCO_val2014_000000000007.jpg"


@pytest.fixture
def server(monkeypatch):
    with start_server(monkeypatch) as file_server:
        for benchmark in BENCHMARKS:
            file_server.files |= build_published_files(benchmark)
        for directory in ("train2014", "val2014", "train2017", "val2017"):
            photos = make_coco_photos(directory, range(1, 10))
            file_server.files |= photos | {f"{directory}.zip": build_zip(photos)}
        file_server.files["images.zip"] = build_zip(
            {f"images/{i}.jpg": make_jpeg() for i in ("1", "2", "n7", "n8", "n9")}
        )
        yield file_server


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def fetch(server, out):
    return partial(fetch_benchmark, out=out, mirror=server.url)


def list_requested_photos(server):
    return sorted(name for name in server.get_requested_names() if name.endswith(".jpg"))


@pytest.mark.parametrize("photos", ["needed", "archives"])
@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_each_benchmark_is_fetched_once(server, fetch, out, benchmark, photos):
    summary = fetch(benchmark, photos=photos)
    test = read_records(out / "test.jsonl", "test")
    assert tuple(record.id for record in test) == TEST_IDS[benchmark]
    records = [*read_records(out / "train.jsonl", "pool"), *test]
    assert set(out.rglob("*.jpg")) == {record.image for record in records}
    assert bool(list_requested_photos(server)) == (photos == "needed" and benchmark != "gqa-ood")
    server.requests.clear()
    assert fetch(benchmark, photos=photos) == summary
    assert not server.requests


def test_only_missing_sampled_photos_are_downloaded(server, fetch, out, tmp_path):
    fetch("okvqa", sample=1, images=write_files(tmp_path / "coco", make_coco_photos("train2014", (1, 2, 3))))
    (record,) = read_records(out / "test.jsonl", "test")
    assert list_requested_photos(server) == [record.image.relative_to(out / "images").as_posix()]


def test_photos_are_downloaded_concurrently(server, fetch):
    barrier = threading.Barrier(len(OKVQA_PHOTOS), timeout=30)
    server.on_request = lambda name: name.endswith(".jpg") and barrier.wait()
    fetch("okvqa", workers=len(OKVQA_PHOTOS))
    assert list_requested_photos(server) == sorted(OKVQA_PHOTOS) and not barrier.broken


def test_dropped_connections_are_resumed(server, fetch, out):
    server.faults = {ANNOTATIONS: ["cut"], PHOTO: ["cut"]}
    fetch("okvqa")
    assert (out / "official" / ANNOTATIONS).read_bytes() == server.files[ANNOTATIONS]
    assert (out / "images" / PHOTO).read_bytes() == server.files[PHOTO]
    assert [name for name, range_header in server.requests if range_header] == [ANNOTATIONS, PHOTO]


def flip_byte(content):
    return content[:90] + bytes([content[90] ^ 0xFF]) + content[91:]


@pytest.mark.parametrize(
    ("benchmark", "name", "corrupt", "message"),
    [
        ("okvqa", ANNOTATIONS, flip_byte, "the file is damaged"),
        ("okvqa", ANNOTATIONS, lambda content: b"<html>Moved</html>", "the file is damaged"),
        (
            "okvqa",
            ANNOTATIONS,
            lambda content: build_zip({"../../up": b"x"}),
            "leaves the archive's directory",
        ),
        ("aokvqa", "aokvqa_v1p0.tar.gz", flip_byte, "the file is damaged"),
        (
            "aokvqa",
            "aokvqa_v1p0.tar.gz",
            lambda content: build_tar({"../up": b"x"}),
            "leaves the archive's directory",
        ),
        (
            "aokvqa",
            "aokvqa_v1p0.tar.gz",
            lambda content: build_tar({"a": b"x"}),
            "does not hold aokvqa_v1p0_train",
        ),
        ("vqacp", "vqacp_v2_train_questions.json", lambda content: content[:-9], "not valid JSON"),
    ],
)
def test_invalid_file_is_deleted_and_retry_succeeds(
    server, fetch, out, tmp_path, benchmark, name, corrupt, message
):
    valid_content = server.files[name]
    server.files[name] = corrupt(valid_content)
    with pytest.raises(DownloadError, match=message):
        fetch(benchmark, photos="none")
    assert not [*tmp_path.rglob(f"*{name}*"), *tmp_path.rglob("up"), *out.glob("*.jsonl")]
    server.files[name] = valid_content
    assert fetch(benchmark, photos="none")["files"]["test"]["questions"] == len(TEST_IDS[benchmark])


def test_404_lists_paths_for_manual_download(server, fetch, out):
    del server.files[ANNOTATIONS]
    with pytest.raises(DownloadError, match="HTTP 404") as raised:
        fetch("okvqa", photos="none")
    listed = [line.split()[0] for line in str(raised.value).splitlines()[2:]]
    assert len(listed) == 3 and listed[0] == str(out / "official" / ANNOTATIONS)
    write_files(out / "official" / "unpacked", UNPACKED["okvqa"])
    server.requests.clear()
    assert fetch("okvqa", photos="none")["missing_files"] == []
    assert not server.requests


def test_unreachable_server_lists_missing_files(fetch, out):
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        with pytest.raises(DownloadError, match="the server cannot be reached") as raised:
            fetch("vqacp", mirror=f"http://127.0.0.1:{unlistened_socket.getsockname()[1]}")
    assert all(str(out / "official" / name) in str(raised.value) for name in UNPACKED["vqacp"])


@pytest.mark.parametrize("content", [None, b"<html>Busy</html>", make_jpeg()[:-30]])
def test_failed_photo_raises_but_keeps_other_results(server, fetch, out, content):
    valid_content = server.files.pop(PHOTO)
    server.files |= {PHOTO: content} if content else {}
    with pytest.raises(DownloadError, match="1 of 5 photos are still missing") as raised:
        fetch("okvqa")
    assert str(out / "images" / PHOTO) in str(raised.value)
    assert [r.image.exists() for r in read_records(out / "test.jsonl", "test")] == [False, False, True, True]
    server.files[PHOTO] = valid_content
    server.requests.clear()
    fetch("okvqa")
    assert server.get_requested_names() == [PHOTO]


def test_photo_downloads_abort_after_consecutive_failures(server, fetch, monkeypatch):
    monkeypatch.setattr("grace.datasets.fetching.MAX_CONSECUTIVE_FAILURES", 2)
    server.faults = {name: [503] * MAX_ATTEMPTS for name in OKVQA_PHOTOS}
    with pytest.raises(DownloadError, match=r"5 of 5 photos .* train2014\.zip, val2014\.zip"):
        fetch("okvqa", workers=1)
    assert len(list_requested_photos(server)) == 2 * MAX_ATTEMPTS


def test_an_archive_that_lacks_photos_is_an_error(server, fetch):
    server.files["val2014.zip"] = build_zip(make_coco_photos("val2014", (8,)))
    server.files["train2014.zip"] = build_zip(make_coco_photos("train2014", (1, 2, 3)))
    with pytest.raises(DownloadError, match="lack 1 of the photos"):
        fetch("okvqa", photos="archives")


def test_the_users_files_are_never_replaced(server, fetch, out):
    write_files(out, {"test.jsonl": b"mine", f"official/{ANNOTATIONS}": b"mine"})
    with pytest.raises(StorageError, match="--overwrite"):
        fetch("okvqa")
    assert not server.requests
    with pytest.raises(InputError, match=f"{ANNOTATIONS} is damaged"):
        fetch("okvqa", overwrite=True)
    assert (out / "official" / ANNOTATIONS).read_bytes() == (out / "test.jsonl").read_bytes() == b"mine"


def test_wikitext_becomes_a_knowledge_file(server, fetch, out, tmp_path):
    import pyarrow
    import pyarrow.parquet

    from grace.knowledge.corpus import read_items

    rows = ["", " = Café = \n", "", " A café is a well @-@ known place for coffee . \n"]
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"text": rows}), buffer)
    server.files["train-00000-of-00001.parquet"] = buffer.getvalue()
    with pytest.raises(DownloadError, match="does not have the SHA-256"):
        fetch("wikitext-2")
    checksum = hashlib.sha256(buffer.getvalue()).hexdigest()
    entry = f"{{url: '{server.url}/train-00000-of-00001.parquet', sha256: '{checksum}'}}"
    write_files(tmp_path, {"mine.yaml": f"files: {{wikitext-2: [{entry}]}}".encode()})
    assert fetch("wikitext-2", addresses=tmp_path / "mine.yaml")["lines"] == 2
    assert read_items(out / "wikitext-2.txt") == ["A café is a well-known place for coffee."]
    write_files(out, {"official/train-00000-of-00001.parquet": b"no table"})
    with pytest.raises(InputError, match="is not a Parquet file"):
        fetch("wikitext-2")


@pytest.mark.parametrize(
    ("benchmark", "options"),
    [
        ("coco", {}),
        ("okvqa", {"photos": "all"}),
        ("okvqa", {"workers": 0}),
        ("okvqa", {"sample": 0}),
        ("okvqa", {"captions": "nowhere.json"}),
        ("wikitext-2", {"sample": 5}),
    ],
)
def test_bad_options_are_refused_before_any_download(server, fetch, benchmark, options):
    with pytest.raises((ConfigError, InputError)):
        fetch(benchmark, **options)
    assert not server.requests


def test_fetch_command_prints_summary(server, out):
    result = CliRunner().invoke(app, ["data", "fetch", "okvqa", "--out", str(out), "--mirror", server.url])
    assert result.stdout.splitlines()[1] == f"{out / 'test.jsonl'}: 4 questions on 2 photos (2 found)"
