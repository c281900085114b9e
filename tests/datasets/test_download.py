import random

import pytest
import requests

from grace.core.errors import InputError, StorageError
from grace.datasets.download import MAX_ATTEMPTS, DownloadError, HostDownError, download_file
from tests.datasets.host import start_server

CONTENT = random.Random(0).randbytes(4_000)


@pytest.fixture
def server(monkeypatch):
    with start_server(monkeypatch) as file_server:
        file_server.files["a.bin"] = CONTENT
        yield file_server


@pytest.fixture
def download(server, tmp_path):
    def run_download(validate=lambda path: None):
        with requests.Session() as session:
            download_file(session, f"{server.url}/a.bin", tmp_path / "out" / "a.bin", validate, "a.bin")
        assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.bin"]
        return (tmp_path / "out" / "a.bin").read_bytes()

    return run_download


@pytest.fixture
def interrupt_download(server, download, tmp_path):
    """Simulate a download that failed after half of the file."""

    def run_interrupted():
        server.faults["a.bin"] = ["cut"] + ["silent"] * (MAX_ATTEMPTS - 1)
        with pytest.raises(HostDownError, match="the connection was cut"):
            download()
        assert not (tmp_path / "out" / "a.bin").exists()
        server.requests.clear()

    return run_interrupted


def test_dropped_connections_resume_while_progress_is_made(server, download):
    server.faults["a.bin"] = ["cut"] * 5
    assert download() == CONTENT
    starts = (2000, 3000, 3500, 3750, 3875)
    assert [range_header for _, range_header in server.requests] == [
        None,
        *(f"bytes={start}-" for start in starts),
    ]


@pytest.mark.parametrize("tags", [True, False])
def test_partial_download_resumes_in_a_later_call(server, download, interrupt_download, tags):
    server.tags = tags
    interrupt_download()
    assert download() == CONTENT
    assert server.requests == [("a.bin", "bytes=2000-")]


@pytest.mark.parametrize(("tags", "size"), [(True, 4_000), (False, 5_000), (False, 1_000)])
def test_changed_remote_file_restarts_the_download(server, download, interrupt_download, tags, size):
    server.tags = tags
    interrupt_download()
    server.files["a.bin"] = random.Random(1).randbytes(size)
    assert download() == server.files["a.bin"]


@pytest.mark.parametrize("faults", [["cut", "wrong range"], [503, 429, "cut"]])
def test_transient_faults_are_retried(server, download, faults):
    server.faults["a.bin"] = list(faults)
    assert download() == CONTENT


def test_retries_are_bounded_without_range_support(server, download):
    server.supports_ranges, server.faults["a.bin"] = False, ["cut"] * (MAX_ATTEMPTS + 1)
    with pytest.raises(HostDownError):
        download()
    assert download() == CONTENT


def test_a_redirect_is_followed_and_resumed(server, download):
    server.files["b.bin"], server.redirects["a.bin"], server.faults["b.bin"] = CONTENT, "/b.bin", ["cut"]
    assert download() == CONTENT
    assert server.requests[-1] == ("b.bin", "bytes=2000-")


@pytest.mark.parametrize("status", [403, 404])
def test_client_error_is_not_retried(server, download, status):
    server.faults["a.bin"] = [status]
    with pytest.raises(DownloadError, match=f"a.bin: the server answered HTTP {status}"):
        download()
    assert len(server.requests) == 1


def test_invalid_file_is_deleted(download, tmp_path):
    def validate(path):
        raise InputError(f"{path} is wrong. Delete it.")

    with pytest.raises(DownloadError, match=r"a\.bin: the file is wrong\. It was not kept\.$"):
        download(validate)
    assert not list((tmp_path / "out").iterdir())


def test_interrupted_validation_does_not_download_again(server, download):
    def validate(path):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        download(validate)
    assert download() == CONTENT
    assert len(server.requests) == 1


def test_insufficient_disk_space_fails_before_transfer(server, download):
    server.faults["a.bin"] = ["huge"]
    with pytest.raises(StorageError, match="GB free"):
        download()
