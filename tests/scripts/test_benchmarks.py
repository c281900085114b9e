"""The benchmark scripts' own logic, with the run_child processes that they would time left out."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

import grace
from tests.runs import build_run, write_rows


@pytest.fixture
def run_script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")

    def run(name, *arguments, **stubs):
        module = importlib.import_module(name)
        for key, value in stubs.items():
            monkeypatch.setattr(module, key, value)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        module.main()

    return run


def test_one_invocation_runs_every_part_and_stops_at_a_failure(run_script, tmp_path, monkeypatch):
    commands = {}

    def run_child(command, **_):
        commands[command[1].stem] = command[2:]
        assert command[1].exists()
        return subprocess.CompletedProcess(command, "fail" in command, f"table {len(commands)}")

    monkeypatch.setattr(subprocess, "run", run_child)
    common = ["benchmark", "a", "b", "--out", tmp_path, "--photo-records", "c", "d"]
    run_script(*common, "--answering=--plain 2")
    assert list(commands) == [f"benchmark_{part}" for part in ("stages", "answering", "perception", "scale")]
    assert f"--keep-run={commands['benchmark_answering'][0]}" in commands["benchmark_stages"]
    assert commands["benchmark_answering"][-2:] == ["--plain", "2"]
    assert "table 4" in (tmp_path / "benchmark.md").read_text()
    commands.clear()
    with pytest.raises(SystemExit, match=r"benchmark_answering\.py failed"):
        run_script(*common, "--answering=fail", "--skip", "stages")
    assert list(commands) == ["benchmark_answering"]


def test_the_answering_benchmark_resumes_after_an_interruption(run_script, tmp_path, monkeypatch, capsys):
    run, timed = build_run(tmp_path, monkeypatch), []

    def time_part(directory, part, limit, _):
        timed.append(part)
        if timed == ["plain", "exact"]:
            raise KeyboardInterrupt
        write_rows(directory / "answers.jsonl", [{"raw": "cat"}])
        return {"n": 1, "seconds": 6 if part == "plain" else 2, "peak_gb": 1}

    def run_benchmark(*extra_arguments):
        skipped = [f"--{part}=0" for part in ("plain-few", "fast", "exact-api", "fast-api")]
        stubs = {"time_plain": time_part, "time_grace": time_part, "has_bfloat16": lambda _: False}
        run_script("benchmark_answering", run, "--out", tmp_path / "out", *skipped, *extra_arguments, **stubs)

    with pytest.raises(KeyboardInterrupt):
        run_benchmark()
    run_benchmark()
    assert timed == ["plain", "exact", "exact"]
    assert "| `grace answer` | 1 | 2.000 | 3.00 |" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="a new directory as --out"):
        run_benchmark("--exact=5")


def test_the_timed_parts_run_on_a_small_run(run_script, tmp_path, monkeypatch):
    run, timed_parts = str(build_run(tmp_path, monkeypatch)), importlib.import_module("timed_parts")
    assert timed_parts.time_questions(run)["agreement_percent"] == 100
    grace.retrieve(run=run, shots=2)  # Otherwise the stage is up to date, and does not search.
    assert timed_parts.time_retrieve(run)["search"]["seconds"] > 0


def test_the_scale_benchmark_resumes_after_an_interruption(run_script, tmp_path, capsys):
    words = ["word" + "".join(chr(97 + int(digit)) for digit in str(index)) for index in range(300)]
    pool = write_rows(
        tmp_path / "p.jsonl", [{"question": w, "objects": ["cat"], "answers": ["a"]} for w in words]
    )
    timed = []

    def time_stage(stage, directory, _):
        timed.append(stage)
        if timed == ["build-graphs", "retrieve"]:
            raise KeyboardInterrupt
        write_rows(directory / "run" / "pool-graphs.json", [{"concepts": ["cat"]}])
        search = {"seconds": 4, "cpu_seconds": 3} if stage == "retrieve" else None
        return {"seconds": 20, "cpu_seconds": 10, "peak_gb": 1.5, "search": search}

    def run_benchmark(*extra_arguments):
        arguments = [pool, "--shares", 0.0001, "--out", tmp_path, *extra_arguments]
        run_script("benchmark_scale", *arguments, time_stage=time_stage, describe_hardware=dict)

    with pytest.raises(KeyboardInterrupt):
        run_benchmark()
    run_benchmark("--stages", "retrieve")
    assert timed == ["build-graphs", "retrieve", "retrieve"]
    printed = capsys.readouterr().out
    assert "| 44 | 22 | 1 | `build-graphs` | 10 | 20 | 1.5 |" in printed
    assert "`retrieve` less search, resumed from its cache | 7 | 16 |" in printed
    lines = (tmp_path / "share-0.0001" / "train.jsonl").read_text().splitlines()
    assert len({json.loads(line)["question"] for line in lines}) == 44
    with pytest.raises(SystemExit, match="another --out"):
        run_benchmark("--set", "seed=1")
