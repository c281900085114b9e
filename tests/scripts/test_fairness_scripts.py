import runpy
import sys
from pathlib import Path

import pytest
import yaml

from grace.text import embeddings
from tests.fakes import FakeEncoder
from tests.runs import TINY_SETTINGS, build_run, write_input_files

SCRIPTS = Path(__file__).parents[2] / "scripts"


def run_script(monkeypatch, capsys, name, *arguments):
    """The rows of the Markdown tables that it prints."""
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(SCRIPTS / name), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("|")]


def test_weat_ablation_has_a_row_for_each_model(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(embeddings, "TextEncoder", FakeEncoder)
    train, _, knowledge = write_input_files(tmp_path)
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY_SETTINGS))
    options = [
        "--knowledge",
        knowledge,
        "--config",
        tmp_path / "tiny.yaml",
        "--weat",
        "caliskan",
        "--seeds",
        2,
    ]
    header, _, *rows = run_script(monkeypatch, capsys, "weat_ablation.py", train, *options)
    assert [row[1] for row in rows[:7]] == ["2", "2", "1", "1", "1", "1", "1"]
    terms = header.index("6b")
    assert rows[1][terms] == "0.000" and " to " in rows[0][terms]


def test_unlisted_swaps_measures_words_and_names(tmp_path, monkeypatch, capsys):
    rows = run_script(monkeypatch, capsys, "unlisted_swaps.py", "--run", build_run(tmp_path, monkeypatch))[2:]
    assert [row[:2] for row in rows] == [["Other words", "12"], ["First names", "12"]]
    assert all(0 <= float(row[2].split()[0]) <= 100 for row in rows)


@pytest.mark.parametrize("command", [["weat_ablation.py"], ["unlisted_swaps.py", "--run"]])
def test_a_missing_input_is_named(tmp_path, monkeypatch, capsys, command):
    with pytest.raises(SystemExit, match="1"):
        run_script(monkeypatch, capsys, *command, tmp_path / "absent")
    assert "absent" in capsys.readouterr().err
