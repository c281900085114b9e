import gzip
import math
import re
import runpy
from functools import partial
from pathlib import Path

import pytest
import torch

import grace
from grace.pipeline import train_vqa
from grace.runs.directory import RunDirectory
from tests.fakes import FakeEncoder
from tests.runs import (
    KNOWLEDGE,
    TINY_SETTINGS,
    EchoReasoner,
    build_run,
    create_rows,
    use_fake_encoder,
    write_input_files,
    write_rows,
)

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_the_config_page_is_current():
    script = runpy.run_path(ROOT / "scripts" / "document_config.py")
    page = script["PAGE"].read_text("utf-8")
    assert page == script["render_page"](), "run scripts/document_config.py"
    assert "| None |" not in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                name
            )


def test_the_model_example_runs(tmp_path, monkeypatch, capsys):
    use_fake_encoder(monkeypatch)
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "pool.jsonl", create_rows("p", ["red"]))
    write_rows(tmp_path / "test.jsonl", create_rows("t", ["green"]))
    (tmp_path / "knowledge.txt").write_text("A kite flies.")
    monkeypatch.setattr(
        grace, "GraceModel", partial(grace.GraceModel, reasoner="none", settings=TINY_SETTINGS)
    )
    exec(read_code_blocks("docs/api.md", "python")[0])
    assert capsys.readouterr().out.splitlines()[-1] == "meow"


def test_the_example_scorer_runs(monkeypatch):
    use_fake_encoder(monkeypatch)
    monkeypatch.setattr(
        grace, "GraceModel", partial(grace.GraceModel, reasoner="none", settings=TINY_SETTINGS)
    )
    names = {}
    exec(read_code_blocks("docs/extending.md", "python")[2], names)
    answer = names["model"].fit(create_rows("p", ["red"])).ask(question="What now?", caption="We sail.")
    assert ("caption-mention", "sail") in [(opinion.name, opinion.answer) for opinion in answer.scorers]


def test_the_api_example_runs(tmp_path, monkeypatch, capsys):
    use_fake_encoder(monkeypatch)
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "pool.jsonl", create_rows("p", ["red"]))
    write_rows(tmp_path / "test.jsonl", create_rows("", ["green"]))
    (tmp_path / "knowledge.txt").write_text("A kite flies.")
    build, answer = grace.build_graphs, grace.answer
    monkeypatch.setattr(
        grace, "build_graphs", lambda *a, settings, **k: build(*a, settings=TINY_SETTINGS | settings, **k)
    )
    monkeypatch.setattr(grace, "answer", lambda **options: answer(reasoner=EchoReasoner(), **options))
    exec(read_code_blocks("docs/api.md", "python")[1])
    assert "('woman', 'female')" in capsys.readouterr().out


def test_the_example_retriever_runs(tmp_path, monkeypatch):
    names = {}
    exec(read_code_blocks("docs/extending.md", "python")[0], names)
    run = build_run(tmp_path, monkeypatch, retriever=names["method"])
    assert grace.evaluate(run=run, examples_only=True)["hit_rate"] == 100


def test_the_example_loss_is_the_priors_own_for_blank_logits():
    names = {}
    exec(read_code_blocks("docs/extending.md", "python")[1], names)
    loss = names["LogitAdjustment"]()(torch.zeros(1, 2), torch.tensor([0]), prior=torch.tensor([[0.8, 0.2]]))
    assert loss.item() == pytest.approx(-math.log(0.8))


def test_the_example_reasoner_runs(tmp_path, monkeypatch):
    run = build_run(tmp_path, monkeypatch, retriever="pica")
    exec(read_code_blocks("docs/reasoners.md", "python")[0].replace('"runs/default"', "run"), {"run": run})
    assert {row["answer"] for row in RunDirectory(run).read_rows("answers.jsonl")} == {"yes"}


def test_the_filters_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conceptnet.tsv.gz").write_bytes(gzip.compress(KNOWLEDGE.encode()))
    listing, counting = read_code_blocks("docs/knowledge.md", "python")[:2]
    exec(listing)
    assert capsys.readouterr().out.count("conceptnet.tsv.gz ") == 6
    exec(counting)
    assert capsys.readouterr().out == "Counter({None: 6})\n"


def test_objective_example_trains_a_custom_model():
    class Mine(torch.nn.Linear):
        def forward(self, batch):
            return super().forward(batch), batch

    model = Mine(512, 3000)
    before = model.weight.detach().clone()
    given = {"torch": torch, "model": model, "batch": torch.ones(2, 512), "targets": torch.tensor([1, 2])}
    exec(read_code_blocks("docs/debiasing.md", "python")[0], given)
    assert not torch.equal(model.weight, before)


def test_documented_load_vqa_example_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(train_vqa, "TextEncoder", FakeEncoder)
    monkeypatch.chdir(tmp_path)
    grace.train_vqa(
        *write_input_files(tmp_path / "data")[:2], run="runs/lpf", settings={"vqa.hidden_dim": 16}
    )
    names = {"records": RunDirectory("runs/lpf").read_records("test")}
    exec(read_code_blocks("docs/debiasing.md", "python")[1], names)
    assert names["found"].joint.shape == (12, 16)
