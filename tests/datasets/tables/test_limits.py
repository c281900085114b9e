"""Each input is read in a process whose memory is capped below what the input would take."""

import gzip
import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from grace.core.errors import InputError
from grace.datasets.tables import rows
from grace.datasets.tables.reading import read_table
from tests.runs import write_rows

MEMORY_LIMITED_SCRIPT = """
import resource, sys, psutil, pyarrow
from pathlib import Path
from grace.core.errors import InputError
from grace.core.photos import open_photo
from grace.datasets.tables import parquet, reading, workbook

pyarrow.set_memory_pool(pyarrow.system_memory_pool())
cap = psutil.Process().memory_info().vms + 128 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in map(Path, sys.argv[1:]):
    try:
        print(open_photo(path).size if path.suffix in (".jpg", ".png") else reading.read_table(path, "any"))
    except InputError as error:
        print(str(error).splitlines()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on memory")
def test_large_inputs_under_a_memory_cap(tmp_path):
    block = b"a" * 2**20
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(block) * 1000)
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        member.writelines([block] * 150)
    repeated = pa.DictionaryArray.from_arrays(pa.array([0] * 5000, pa.int32()), [block.decode()])
    pq.write_table(pa.table({"question": repeated}), tmp_path / "a.parquet", store_schema=False)
    list_column = pa.ListArray.from_arrays([0, 5000], repeated)
    pq.write_table(
        pa.table({"question": ["?"], "answers": list_column}), tmp_path / "b.parquet", store_schema=False
    )
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(2**30)
    Image.new("1", (12_000, 12_000)).save(tmp_path / "a.png")
    Image.new("RGB", (8_192, 6_144), "red").save(tmp_path / "a.jpg")
    Image.new("L", (16_320, 12_240)).save(tmp_path / "b.jpg")
    write_rows(tmp_path / "a.jsonl", [{"question": "?", "objects": ["a"] * 1_000_000}])
    write_rows(tmp_path / "b.jsonl", [{"question": "?" * 5_000_000, "caption": "a"}])
    write_rows(tmp_path / "c.jsonl", [{"question": "?", "caption": "a", "answers": ["a"] * 1_001}])
    expected = dict.fromkeys(["a.json.gz", "a.xlsx", "a.parquet", "b.parquet"], "more than 200 times") | {
        "a.csv": "past the limit of 16,777,216 characters",
        "a.png": "more than 120,000,000 pixels",
        "a.jpg": "(2048, 1536)",
        "b.jpg": "(2040, 1530)",
        "a.jsonl": "at most 1000",
        "b.jsonl": "at most 2000",
        "c.jsonl": "at most 1000",
    }
    completed = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *expected], cwd=tmp_path, capture_output=True, text=True
    )
    assert completed.returncode == 0, completed.stderr
    for (name, expected_text), line in zip(expected.items(), completed.stdout.splitlines(), strict=True):
        assert expected_text in line, name


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="more than 3 rows"):
        read_table(write_rows(tmp_path / "a.jsonl", [{}] * 4), "any")
