import sqlite3
from contextlib import closing

import pytest

from grace.core.cache import Cache
from grace.core.errors import StorageError
from grace.core.files import write_atomically, write_bytes


def test_checksum_mismatch_is_a_cache_miss():
    table = Cache().get_table("things")
    table.put_many({"a": b"1", "b": b"2"})
    with closing(sqlite3.connect(table.path)) as database, database:
        database.execute("UPDATE entries SET value = ? WHERE key = 'a'", (b"9",))
    assert table.get_many(["a", "b", "c"]) == {"b": b"2"}


def test_a_damaged_table_is_rebuilt_unless_it_is_irreplaceable():
    table = Cache().get_table("things")
    write_bytes(table.path, b"not a database" * 100)
    with pytest.raises(StorageError, match="is damaged"):
        Cache().get_table("things", irreplaceable=True).get_many(["a"])
    table.put_many({"a": b"1"})
    assert table.get_many(["a"]) == {"a": b"1"}


@pytest.mark.parametrize("damaged", ["file", "checksums.json"])
def test_a_directory_is_built_once_and_again_if_damaged(damaged):
    builds = []

    def build(path):
        builds.append((path / "file").write_text("content"))

    entry = Cache().get_or_build_directory("things", "key", build)
    assert Cache().get_or_build_directory("things", "key", build) == entry and len(builds) == 1
    (entry / damaged).write_text("{}")
    rebuilt = Cache().get_or_build_directory("things", "key", build)
    assert (rebuilt / "file").read_text() == "content" and len(builds) == 2


def test_unwritable_cache_error_names_the_environment_variable(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="GRACE_CACHE"):
        Cache(tmp_path / "file").get_table("things").get_many(["a"])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_bytes(tmp_path / "a", b"old")
    with pytest.raises(StorageError, match="No space"), write_atomically(tmp_path / "a") as temporary_path:
        temporary_path.write_bytes(b"half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"old")]
