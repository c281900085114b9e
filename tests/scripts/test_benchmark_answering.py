import json
import subprocess
import sys
from pathlib import Path

import pytest

from grace.runs.directory import RunDirectory
from tests.reasoners.test_causal import SMOL
from tests.runs import build_run

SCRIPT = Path(__file__).parents[2] / "scripts" / "benchmark_answering.py"


@pytest.mark.models
def test_exact_replies_are_those_of_the_plain_loop_and_the_runs_are_kept(tmp_path, monkeypatch):
    run, out = build_run(tmp_path, monkeypatch), tmp_path / "out"
    sizes = ["--plain=2", "--exact=2", "--exact-api=1"]
    sizes += [f"--{part}=0" for part in ("plain-bfloat16", "plain-few", "fast", "fast-api")]
    command = [sys.executable, SCRIPT, run, "--out", out, "--model", SMOL, "--batch-sizes=2", *sizes]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    parts = json.loads((out / "benchmark.json").read_text())["parts"]
    assert printed.count("| 2 of 2 |") == 2
    assert printed.count("| 1 of 1 |") == 1
    assert parts["exact"]["ratios"] == {"plain": parts["plain"]["seconds"] / parts["exact"]["seconds"]}
    assert [RunDirectory(out / part).require_stage("answer").summary["n"] for part in parts] == [2, 2, 1]
    assert not (run / "answers.jsonl").exists()
