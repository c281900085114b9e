import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

import grace
from grace.cli.main import app
from grace.core.cache import Cache
from grace.core.cache_maintenance import KINDS, cache_contents, clear_cache
from grace.core.errors import ConfigError
from grace.core.files import hash_values, write_bytes

TABLE_KINDS = [kind for kind in KINDS if kind != "training"]


def populate_cache(rows=3, size=10):
    for kind in TABLE_KINDS:
        Cache().get_table(kind).put_many({str(row): bytes(size) for row in range(rows)})
    return Cache().get_or_build_directory(
        "training", hash_values(1), lambda entry: (entry / "weights").write_bytes(bytes(size))
    )


def count_entries():
    return {name: kind["entries"] for name, kind in cache_contents()["kinds"].items()}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def run_command(*arguments):
    result = CliRunner().invoke(app, ["cache", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@contextmanager
def start_job(code):
    """Run `code` in a subprocess, which reports progress on stdout and blocks at `input()`."""
    imports = "from grace.core.cache import Cache\nfrom grace.core.files import hash_values\n"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-u", "-c", imports + code], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_every_kind_that_the_package_stores_is_listed():
    source = "".join(path.read_text("utf-8") for path in Path(grace.__file__).parent.rglob("*.py"))
    assert set(
        re.findall(
            r'(?:cache(?:\(\))?\.(?:get_table|get_or_build_directory)\(\s*|cache_kind = )"([^"]+)"',
            source,
            re.I,
        )
    ) == set(KINDS)


def test_an_absent_cache_is_empty_and_stays_absent():
    assert set(count_entries().values()) == {0} and clear_cache(KINDS)["bytes"] == 0
    assert not Cache().root.exists()


def test_reported_contents_match_the_disk():
    populate_cache()
    contents = json.loads(run_command("--json"))
    assert count_entries() == dict.fromkeys(TABLE_KINDS, 3) | {"training": 1}
    assert contents["bytes"] == sum(map(len, read_files(Path(contents["path"])).values()))
    assert re.search(r"^captions +3 +12.3kB", run_command(), re.M) and str(Cache().root) in run_command()


def test_clearing_frees_disk_space_and_keeps_other_kinds():
    populate_cache(rows=2, size=500_000)
    before = sum(map(len, read_files(Cache().root).values()))
    cleared = json.loads(run_command("clear", "captions", "training", "--json"))
    assert cleared["bytes"] == before - sum(map(len, read_files(Cache().root).values())) > 1_490_000
    assert count_entries() == dict.fromkeys(TABLE_KINDS, 2) | {"captions": 0, "training": 0}
    assert not list((Cache().root / "training").iterdir())


def test_replies_are_cleared_only_by_name():
    populate_cache()
    assert "Replies are kept" in run_command("clear", "--all")
    assert count_entries() == dict.fromkeys(KINDS, 0) | {"replies": 3}
    run_command("clear", "replies")
    assert count_entries()["replies"] == 0


@pytest.mark.parametrize("kinds", [[], ["captions", "caption"], [".."], [""], ["captions/"]])
def test_unknown_kind_clears_nothing(kinds):
    populate_cache()
    before = read_files(Cache().root)
    with pytest.raises(ConfigError, match="objects, captions"):
        clear_cache(kinds)
    assert read_files(Cache().root) == before


def test_other_files_in_the_directory_are_neither_counted_nor_deleted(tmp_path):
    root = Cache().root
    names = ["notes.txt", "photos/a.jpg", "captions/mine.json", "training/model/checksums.json", "objects"]
    for name in [
        *names,
        "training/model.lock",
        f"training/{hash_values(2)}/data",
        f"training/{hash_values(3)}",
    ]:
        write_bytes(root / name, b"mine")
    write_bytes(tmp_path / "elsewhere" / "checksums.json", b"mine")
    (root / "training" / hash_values(4)).symlink_to(tmp_path / "elsewhere")
    (root / "knowledge").mkdir()
    with closing(sqlite3.connect(root / "knowledge" / "entries.sqlite")) as database:
        database.executescript("CREATE TABLE entries (note); INSERT INTO entries VALUES ('mine');")
    before = read_files(tmp_path)
    Cache().get_or_build_directory("training", hash_values(1), lambda entry: (entry / "weights").touch())
    assert count_entries() == dict.fromkeys(KINDS, 0) | {"training": 1}
    clear_cache(KINDS)
    assert read_files(tmp_path) == before and (root / "training" / hash_values(4)).is_symlink()


def test_a_damaged_file_is_shown_and_can_be_cleared():
    write_bytes(Cache().get_table("replies").path, b"junk" * 500)
    assert re.search(r"^replies +damaged", run_command(), re.M)
    assert clear_cache("replies")["bytes"] == 2000
    assert Cache().get_table("replies", irreplaceable=True).get_many(["a"]) == {}


@pytest.mark.parametrize("kind", ["knowledge", "replies"])
def test_clearing_does_not_break_concurrent_table_writers(kind):
    code = f"""
import select, sys
table, turn = Cache().get_table("{kind}", irreplaceable=True), 0
while not select.select([sys.stdin], [], [], 0.002)[0]:
    values = {{f"{{turn}}-{{row}}": bytes([row]) * 20_000 for row in range(5)}}
    table.put_many(values)
    assert table.get_many(values).items() <= values.items()
    turn += 1
    print(turn)
"""
    with start_job(code) as first, start_job(code) as second:
        for _ in range(20):
            assert first.stdout.readline() and second.stdout.readline()
            clear_cache(kind)
        for process in (first, second):
            process.communicate("\n")
            assert process.returncode == 0


TRAINING_SCRIPT = """
def build(entry):
    (entry / "checkpoint").write_text("half")
    input("building\\n")
    (entry / "weights").write_text((entry / "checkpoint").read_text() + " and half")
cache = Cache()
entry = cache.get_or_build_directory("training", hash_values("job"), build)
input("built\\n")
print((entry / "weights").read_text())
"""


def test_leased_directory_is_not_cleared():
    unused_entry = populate_cache()
    with start_job(TRAINING_SCRIPT) as process:
        assert process.stdout.readline() == "building\n"
        assert "kept 1 in use" in run_command("clear", "training") and not unused_entry.exists()
        os.write(process.stdin.fileno(), b"\n")
        assert process.stdout.readline() == "built\n"
        shared = Cache().get_or_build_directory(
            "training", hash_values("job"), lambda entry: pytest.fail("it is built")
        )
        assert clear_cache("training")["kinds"]["training"]["in_use"] == 1 and shared.exists()
        assert process.communicate("\n")[0] == "half and half\n"
    clear_cache("training")
    assert not list((Cache().root / "training").iterdir())


def test_the_checkpoint_of_a_killed_job_is_cleared():
    with start_job(TRAINING_SCRIPT) as process:
        assert process.stdout.readline() == "building\n"
    assert clear_cache("training")["kinds"]["training"] == {"bytes": 4, "in_use": 0}
    assert not list((Cache().root / "training").iterdir())


def test_concurrent_clearing_never_exposes_a_partial_directory():
    code = """
def build(entry):
    (entry / "weights").write_text("whole")
for turn in range(100):
    cache = Cache()
    entry = cache.get_or_build_directory("training", hash_values(turn % 2), build)
    assert (entry / "weights").read_text() == "whole"
"""
    with start_job(code) as first, start_job(code) as second:
        while None in (first.poll(), second.poll()):
            clear_cache("training")
        assert first.returncode == second.returncode == 0
