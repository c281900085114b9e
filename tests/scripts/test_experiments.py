"""The scripts that make the paper's tables, and `run_experiment` behind them."""

import json
import logging
import runpy
import sys
from pathlib import Path

import pytest
import yaml

from grace.core.config import load_config
from grace.core.errors import GraceError
from grace.core.records import read_records
from grace.core.shipped import SHIPPED
from grace.evaluation.experiments import Experiment, get_benchmark_defaults
from grace.evaluation.splits import prepare_splits
from grace.pipeline.experiment import run_experiment
from grace.reasoners.client.budget import BudgetError
from grace.runs.directory import RunDirectory
from tests.evaluation.reasoners import Knowing
from tests.runs import TINY_SETTINGS, create_rows, use_fake_encoder, write_rows
from tests.servers import ScriptedServer

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture
def directory(tmp_path, monkeypatch):
    use_fake_encoder(monkeypatch)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY_SETTINGS))
    write_rows(tmp_path / "data/train.jsonl", create_rows("p", ["red", "blue"]))
    rows = [
        row | {"subset": "head" if index < 3 else "tail"}
        for index, row in enumerate(create_rows("t", ["green"]))
    ]
    write_rows(tmp_path / "data/test.jsonl", rows)
    return tmp_path / "data"


@pytest.fixture
def script(monkeypatch, capsys):
    log = logging.getLogger("grace")
    for name in ("handlers", "propagate", "level"):  # The command's own logging must not outlive the test.
        monkeypatch.setattr(log, name, getattr(log, name))

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments), "--config", "tiny.yaml"])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(SCRIPTS / name), run_name="__main__")
        assert not stop.value.code
        return capsys.readouterr().out

    return run


def index_by_method(table):
    return {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}


@pytest.mark.parametrize("path", sorted((SHIPPED / "configs/ablations").glob("*.yaml")), ids=lambda p: p.stem)
def test_each_shipped_row_is_a_valid_config_of_its_own(path):
    spec = Experiment.load(path.stem)
    # `no-lpf` differs from the default only on benchmarks that turn gamma on.
    plan = spec.plan([row.id for row in spec.rows if row.settings is not None and row.id != "no-lpf"], {})
    assert (
        len({load_config(settings=settings).model_dump_json() for settings in plan.values()}) == len(plan) > 1
    )
    assert all(set(figures) <= set(spec.measures) for row in spec.rows for figures in row.published.values())


def test_our_row_stands_beside_the_papers(directory):
    findings = run_experiment(
        "table1", "gqa-ood", directory, rows=["grace", "pica"], reasoner=Knowing("man"), config="tiny.yaml"
    )
    rows = index_by_method(findings.table)
    assert (rows["GRACE"]["Tail"]["value"], rows["GRACE"]["Tail, paper"]) == (44.44, 50.14)
    assert (rows["Prophet"]["Tail"], rows["Prophet"]["Tail, paper"]) == (None, 49.54)
    assert rows["GRACE"]["Accuracy change"]["interval"] == [0, 0]
    assert {id_: results["retriever"] for id_, results in findings.results.items()} == {
        "pica": "pica",
        "grace": "grace",
    }
    assert "retrieval.grace.gamma=1" in findings.table.notes[-1]
    assert (
        RunDirectory("runs/gqa-ood/table1/grace").require_stage("retrieve").config.retrieval.grace.gamma == 1
    )
    assert "Our reasoner: knows man, else cook." in findings.table.notes
    assert (
        Path("runs/gqa-ood/table1/table.tex").read_text(encoding="utf-8")
        == findings.table.render("latex") + "\n"
    )


def test_only_shifted_prior_benchmarks_turn_gamma_on_and_the_user_can_override_it(tmp_path):
    spec, key = Experiment.load("table1"), "retrieval.grace.gamma"
    for benchmark, expected in {"vqacp": 1, "gqa-ood": 1, "okvqa": None, "vqav2": None}.items():
        defaults = get_benchmark_defaults(benchmark, None)
        assert spec.plan([], {}, defaults)["grace"].get(key) == expected
        assert spec.plan([], {key: 0}, defaults)["grace"][key] == 0
    (tmp_path / "own.yaml").write_text("retrieval: {grace: {gamma: 0}}")
    assert get_benchmark_defaults("vqacp", tmp_path / "own.yaml") == {}


def test_the_ablation_shows_the_balance_of_the_examples(directory):
    options = {"rows": ["grace"], "reasoner": "none", "config": "tiny.yaml"}
    row = index_by_method(run_experiment("components", "gqa-ood", directory, **options).table)["Default"]
    assert row["Share of the examples"] == "male 50 / 50 / none"


@pytest.mark.parametrize(
    ("name", "references", "published"),
    [("eval_okvqa.py", 10, "60.32"), ("eval_vqacp.py", 10, "57.35"), ("eval_gqa_ood.py", 1, "50.14")],
)
def test_benchmark_script_writes_its_results(directory, script, name, references, published):
    rows = [row | {"answers": row["answers"] * references} for row in create_rows("t", ["green"])]
    write_rows(directory / "test.jsonl", rows)
    with ScriptedServer() as server:
        options = [
            directory,
            "--sample",
            6,
            "--limit",
            2,
            "--reasoner",
            "openai",
            "--model",
            "m",
            "--base-url",
            server.url,
        ]
        assert json.loads(script(name, *options, "--dry-run", "--json"))["calls"] == 2
        assert not server.questions
        assert published in script(name, *options)
        assert len(server.questions) == 2


def test_ablate_without_a_reasoner(directory, script):
    options = ["--row", "r-f", "--row", "rst-fr", "--examples-only", "--out", "grid", "--format", "csv"]
    header, *rows = script("ablate.py", "table2", "okvqa", directory, *options).splitlines()
    assert '"Hit rate change"' in header and '"WEAT, paper"' in header and "Accuracy" not in header
    assert len(rows) == 8
    configs = [RunDirectory(f"grid/{id_}").require_stage("retrieve").config for id_ in ("r-f", "rst-fr")]
    assert [(c.graph.losses.semantic > 0, c.retrieval.reasoning_weight) for c in configs] == [
        (False, 0),
        (True, 2.33),
    ]


@pytest.mark.parametrize(
    ("experiment", "arguments", "message"),
    [
        ("table9", {}, "table1, table2"),
        ("table1", {"rows": ["kat"]}, "pica, promptcap, prophet, paper, grace"),
        ("table1", {"settings": {"retrieval.retriever": "pica"}}, "defined by retrieval.retriever=grace"),
        ("table1", {"settings": {"retrieval.shot": 1}}, "unknown key"),
        ("table1", {"split": "val"}, "no val split"),
        ("components", {"rows": ["grace", "pica"], "reasoner": "none"}, "needs the vote"),
        ("table3", {"limit": 3}, "--sample"),
        ("table4", {"examples_only": True}, "needs answers"),
    ],
)
def test_invalid_experiment_fails_before_any_stage(directory, experiment, arguments, message):
    with pytest.raises(GraceError, match=message):
        run_experiment(experiment, "okvqa", directory, **arguments)
    assert not Path("runs").exists()


@pytest.mark.parametrize("in_a_row", [False, True])
def test_a_spending_limit_in_the_experiments_file_holds(directory, in_a_row):
    limit = {"reasoner": {"max_cost": 0, "input_price": 1, "output_price": 1}}
    row = {"id": "a", "name": "A", "settings": limit if in_a_row else {}}
    spec = {"title": "T", "measures": ["accuracy"], "settings": {} if in_a_row else limit, "rows": [row]}
    Path("own.yaml").write_text(yaml.safe_dump(spec))
    with ScriptedServer() as server, pytest.raises(BudgetError):
        reasoner = {"reasoner": "openai", "model": "m", "base_url": server.url}
        run_experiment("own.yaml", "gqa-ood", directory, config="tiny.yaml", **reasoner)
    assert not server.requests


def test_samples_never_replace_the_users_files(directory, tmp_path):
    options = {"split": "test", "sample": 4, "pool_sample": 10, "seed": 0}
    files = prepare_splits("okvqa", directory, tmp_path / "scratch", **options)
    assert [len(read_records(file, "pool")) for file in files] == [10, 4]
    with pytest.raises(GraceError, match="another --out"):
        prepare_splits("okvqa", directory, directory, **options)


def test_official_files_are_imported(data, tmp_path):
    options = {"split": "test", "sample": 20, "pool_sample": None, "seed": 0}
    files = prepare_splits("vqacp", data / "vqa-shift/official", tmp_path / "cp", **options)
    assert [len(read_records(file, "references")) for file in files] == [20, 20]
    with pytest.raises(GraceError, match="no train split"):
        prepare_splits("gqa-ood", data / "gqa-ood/official", tmp_path / "ood", **options)
