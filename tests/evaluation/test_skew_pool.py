import json

import pytest
from typer.testing import CliRunner

from grace.cli.main import app
from grace.core.errors import ConfigError
from grace.core.files import write_jsonl
from grace.core.records import read_records
from grace.evaluation.skew import skew_pool


@pytest.fixture
def pool(tmp_path):
    people = ["young man"] * 20 + ["old woman"] * 4 + ["dog"] * 3
    rows = ({"question": f"Where is the {who}?", "image": "a.jpg", "answers": ["in"]} for who in people)
    write_jsonl(tmp_path / "in/pool.jsonl", rows)
    (tmp_path / "in/a.jpg").touch()
    return tmp_path / "in/pool.jsonl"


def test_the_command_writes_a_pool_whose_paths_resolve(pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ["skew", "in/pool.jsonl", "--share", "Male=0.6", "--out", "out/skewed.jsonl.gz"]
    result = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert result["groups"]["male"] == {"before": 20, "after": 6, "share": 60}
    records = read_records("out/skewed.jsonl.gz", "pool")
    assert len(records) == 13 and all(record.image.is_file() for record in records)
    assert set(records) <= set(read_records(pool, "pool"))
    assert "inferred from the text" in CliRunner().invoke(app, arguments).stdout


def test_another_attribute_and_the_seed(pool, tmp_path):
    def ids(seed):
        settings = {"groups": "age", "seed": seed}
        skew_pool(pool, tmp_path / "out.jsonl", {"old": 0.5}, grouped_only=True, settings=settings)
        return [record.id for record in read_records(tmp_path / "out.jsonl", "pool")]

    assert len(ids(0)) == 8
    assert ids(0) == ids(0) != ids(1)


def test_the_input_is_never_overwritten(pool):
    with pytest.raises(ConfigError, match="another --out"):
        skew_pool(pool, pool.parent / "../in/pool.jsonl", {"male": 0.5})
    assert len(read_records(pool, "pool")) == 27


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.xlsx"])
def test_json_lines_are_not_written_under_another_formats_name(pool, name):
    with pytest.raises(ConfigError, match=r"ends in \.jsonl"):
        skew_pool(pool, pool.parent / name, {"male": 0.5})
    assert not (pool.parent / name).exists()


def test_non_numeric_share_is_rejected(pool):
    result = CliRunner().invoke(app, ["skew", str(pool), "--share", "male", "--out", "x"])
    assert result.exit_code == 2 and "GROUP=SHARE" in result.output
