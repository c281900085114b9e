import gzip
import stat
import tarfile
import zipfile

import pytest

from grace.core.errors import InputError
from grace.datasets import archives
from grace.datasets.archives import Entry, drain_stream, list_archive, open_entries
from grace.datasets.inventory import Inventory
from tests.datasets.official import build_tar, build_zip, write_files


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 100_000)


def read_entry(entry):
    with entry.open() as stream:
        return stream.read()


@pytest.mark.parametrize(
    "name", ["../x", "a/../../x", "/tmp/x", "..\\x", "C:\\x", "C:x", "\\\\host\\share\\x"]
)
@pytest.mark.parametrize(("suffix", "pack"), [("zip", build_zip), ("tar.gz", build_tar)])
def test_path_traversal_rejects_the_archive(tmp_path, name, suffix, pack):
    write_files(tmp_path, {f"a.{suffix}": pack({"fine.json": b"[]", name: b"x"})})
    with pytest.raises(InputError, match="leaves the archive's directory"):
        list_archive(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.CHRTYPE])
def test_links_and_devices_in_a_tar_are_refused(tmp_path, kind):
    link = tarfile.TarInfo("link")
    link.type, link.linkname = kind, "fine.json"
    write_files(tmp_path, {"a.tar": build_tar({"fine.json": b"[]", link: b""}, "w")})
    with pytest.raises(InputError, match="'link' is a link or a device"):
        list_archive(tmp_path / "a.tar")


def test_a_link_in_a_zip_is_refused(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    write_files(tmp_path, {"a.zip": build_zip({link: b"elsewhere"})})
    with pytest.raises(InputError, match="is a link"):
        list_archive(tmp_path / "a.zip")


@pytest.mark.parametrize(("suffix", "pack"), [("zip", build_zip), ("tgz", build_tar)])
def test_an_archive_bomb_is_refused_when_listed(tmp_path, low_limit, suffix, pack):
    write_files(tmp_path, {f"a.{suffix}": pack({"a.json": bytes(2_000_000)})})
    with pytest.raises(InputError, match="more than 200 times its size"):
        list_archive(tmp_path / f"a.{suffix}")


def test_a_gzip_bomb_is_refused_as_it_is_read(tmp_path, low_limit):
    write_files(tmp_path, {"a.json.gz": gzip.compress(bytes(2_000_000))})
    with pytest.raises(InputError, match="more than 200 times its size"):
        read_entry(Entry(tmp_path / "a.json.gz"))


def test_gzip_files_inside_an_archive_share_its_limit(tmp_path, low_limit):
    write_files(tmp_path, {"a.zip": build_zip({f"{i}.gz": gzip.compress(bytes(90_000)) for i in range(20)})})
    with pytest.raises(InputError, match="more than 200 times its size"):
        for _, stream in open_entries(list_archive(tmp_path / "a.zip")):
            drain_stream(stream)


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.json.gz"])
def test_truncation_and_bit_flips_give_the_content_or_an_input_error(tmp_path, name):
    content = bytes(range(200))
    pack = {"a.zip": build_zip, "a.tar.gz": build_tar}.get(name, lambda files: gzip.compress(content))
    intact = pack({"a.json": content})
    flips = [intact[:i] + bytes([intact[i] ^ 0x55]) + intact[i + 1 :] for i in range(len(intact))]
    error_count = 0
    for corrupt in [*flips, *(intact[:i] for i in range(1, len(intact), 7))]:
        write_files(tmp_path, {name: corrupt})
        try:
            assert [read_entry(entry) for entry in Inventory(tmp_path / name).iter_entries()] in (
                [content],
                [],
            )
        except InputError as error:
            assert name in str(error)
            error_count += 1
    assert error_count > len(content)


def test_duplicate_names_require_equal_content(tmp_path):
    write_files(
        tmp_path, {"v1/a.json": b"[1]", "a.zip": build_zip({"a.json": b"[1]", "__MACOSX/._a.json": b"?"})}
    )
    assert read_entry(Inventory(tmp_path).find_entry("a.json")) == b"[1]"
    write_files(tmp_path, {"v2/a.json.gz": gzip.compress(b"[2]")})
    with pytest.raises(InputError, match=r"v1.a\.json and .*v2.a\.json\.gz have one name"):
        Inventory(tmp_path).find_entry("a.json")


def test_symlinked_directories_are_followed_once(tmp_path):
    write_files(tmp_path, {"elsewhere/a.json": b"[]", "data/b.json": b"[]"})
    (tmp_path / "data" / "coco").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data" / "loop").symlink_to(tmp_path / "data")
    assert sorted(entry.name for entry in Inventory(tmp_path / "data").iter_entries()) == ["a.json", "b.json"]


def test_corrupt_archive_is_reported_only_if_a_file_is_missing(tmp_path):
    inventory = Inventory(write_files(tmp_path, {"a.json": b"[]", "other.zip": b"half a file"}))
    inventory.require_files(["a.json"], "Add it.")
    with pytest.raises(InputError, match=r"other\.zip is damaged(.|\n)*lacks b\.json\. Add it\."):
        inventory.require_files(["b.json"], "Add it.")
