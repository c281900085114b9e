"""What `report` reads from small, real run directories. `tests/report/test_page.py` opens the page."""

import json
import shutil
import subprocess
import sys

import pytest

from grace.core.errors import ConfigError, RunError
from grace.core.shipped import SHIPPED
from grace.pipeline.answer import answer
from grace.pipeline.audit import audit
from grace.pipeline.evaluate import evaluate
from grace.pipeline.export import load_graph
from grace.pipeline.report import write_report
from grace.pipeline.retrieve import retrieve
from grace.report import content
from grace.runs.directory import RunDirectory
from tests.evaluation.reasoners import Knowing
from tests.report.runs import BOXES, build_answered_run, read_report_data, save_photo
from tests.runs import create_rows, use_fake_encoder


@pytest.fixture(scope="module")
def built_directory(tmp_path_factory):
    return build_answered_run(tmp_path_factory.mktemp("built"), "run").parent


@pytest.fixture
def run(built_directory, tmp_path, monkeypatch):
    """A copy of the run and its files, answered but not evaluated."""
    use_fake_encoder(monkeypatch)
    return shutil.copytree(built_directory, tmp_path / "copy") / "run"


def get_tile(data, label):
    return next(tile for tile in data["tiles"] if tile["label"] == label)


def test_the_report_agrees_with_the_run(run):
    assert write_report(run=run) == run / "report.html"
    data, directory = read_report_data(run / "report.html"), RunDirectory(run)
    results = json.loads((run / "results.json").read_text())
    assert get_tile(data, "Accuracy")["figures"] == [
        {"value": 50.0, "interval": results["intervals"]["accuracy"], "n": 12}
    ]
    assert [(q["group"], q["scores"]) for q in data["questions"]] == [("male", [1]), ("female", [0])] * 6
    texts, pool = data["texts"], {record.id: record for record in directory.read_records("pool")}
    for question, reply, row in zip(
        data["questions"],
        directory.read_rows("answers.jsonl"),
        directory.read_rows("examples.jsonl"),
        strict=True,
    ):
        (detail,) = question["details"]
        assert "\n".join(texts[line] for line in detail["prompts"][0]["lines"]) == reply["prompt"]
        shown = [data["examples"][number]["answer"] for number in detail["examples"]]
        assert shown == [pool[id_].answers[0] for id_ in row["examples"]]
        assert detail["hits"] == [
            index for index, text in enumerate(shown) if text == question["references"][0][0]
        ]
        assert detail["s_r"] == pytest.approx([1000 * s for s in row["s_r"]], abs=0.51)
        assert detail["subgraph"] == row["subgraph"]
    assert len(set(texts)) == len(texts) and len(data["photos"]) == 2

    detail = data["questions"][1]["details"][0]
    nodes = data["graphs"][detail["graph"]]["nodes"]
    assert [texts[node[0]] for node in nodes] == [
        label for _, label in load_graph("t1", run=run).nodes("label")
    ]
    assert [(texts[node[2]], node[4]) for node in nodes[:3]] == [("female", 0), ("", 1), ("", -1)]
    assert [item[1:] for item in data["scenes"][detail["scene"]]["objects"][:3]] == [*BOXES, []]


def test_the_command_imports_no_torch_and_prints_the_output_path(run, tmp_path):
    evaluate(run=run)
    out = tmp_path / "new" / "shared.html"
    arguments = ["-X", "importtime", "-m", "grace", "report", "--run", run, "--out", out, "--no-photos"]
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.stdout == f"Report: {out}\n" and read_report_data(out)["photos"] == []
    assert "torch" not in {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_no_directory_server_or_key_is_in_the_page(run, tmp_path, monkeypatch):
    template = shutil.copy(SHIPPED / "prompts" / "paper.jinja", tmp_path / "own.jinja")
    reasoner = Knowing("man")
    reasoner.name = str(tmp_path / "models" / "local-model")
    monkeypatch.setenv("TEAM_TOKEN", "sk-secret")
    settings = {"prompt.template": template, "reasoner.api_key_env": "TEAM_TOKEN"}
    answer(run=run, reasoner=reasoner, base_url="http://127.0.0.1:9/v1", settings=settings)
    page = write_report(run=run, against=run).read_text("utf-8")
    assert "own.jinja" in page and "local-model" in page and "absent.jpg" in page
    private = [str(tmp_path.parent), tmp_path.name, "127.0.0.1", "sk-secret", "TEAM_TOKEN", "Users"]
    assert [text for text in private if text in page] == []


def test_photos_that_moved_with_the_run_are_found_and_lost_ones_counted(tmp_path, monkeypatch):
    use_fake_encoder(monkeypatch)
    build_answered_run(tmp_path / "old", "run", retriever="random")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert len(read_report_data(write_report(run=moved / "run"))["photos"]) == 2
    (moved / "data" / "photos" / "first.jpg").unlink()
    data = read_report_data(write_report(run=moved / "run"))
    assert len(data["photos"]) == 1 and data["notes"][-1].endswith("are not shown: 2.")


def test_a_stale_run_is_refused(run):
    save_photo(run.parent / "data" / "photos" / "first.jpg", 255)
    with pytest.raises(RunError, match=r"first\.jpg has changed"):
        write_report(run=run)
    assert not (run / "report.html").exists()


def test_report_omits_stale_results(run):
    def list_titles():
        data = read_report_data(write_report(run=run))
        return {chart["title"] for chart in data["fairness"]["charts"]} | {c["model"] for c in data["curves"]}

    audit(run=run, reasoner=Knowing("man"))
    assert {"Swap audit", "reasoning network"} <= list_titles()
    swap = read_report_data(run / "report.html")["questions"][0]["details"][0]["swap"]
    assert (swap["question"], swap["answer"]) == ("What does the woman do with the bicycle?", "cook")
    retrieve(run=run, retriever="pica")
    with pytest.raises(RunError, match="answer is stale"):
        write_report(run=run)
    answer(run=run, reasoner=Knowing("man"))
    assert list_titles() & {"Swap audit", "reasoning network", "graph model"} == {"graph model"}
    assert not {"s_r", "subgraph", "swap"} & set(
        read_report_data(run / "report.html")["questions"][0]["details"][0]
    )


def test_two_runs_are_paired_on_the_questions_that_both_answered(run):
    other = shutil.copytree(run, run.parent / "other" / "run")
    answer(run=other, reasoner=Knowing("man", "woman"), limit=4)
    data = read_report_data(write_report(run=run, against=other))
    assert [each["name"] for each in data["runs"]] == ["run (1)", "run (2)"]
    assert [q["scores"] for q in data["questions"]] == [[1, 1], [0, 1]] * 2
    accuracy = get_tile(data, "Accuracy")
    assert [(f["value"], f["n"]) for f in accuracy["figures"]] == [(50, 4), (100, 4)]
    assert accuracy["difference"]["value"] == -50
    assert "run (2): Only the first 4 of 12 questions were answered." in data["notes"]

    evaluate(run=other, benchmark="gqa-ood")
    with pytest.raises(RunError, match="same --benchmark"):
        write_report(run=run, against=other)


def test_detail_and_the_list_are_capped_and_the_page_says_so(run, monkeypatch):
    monkeypatch.setattr(content, "MAX_LISTED", 10)
    data = read_report_data(write_report(run=run, details=3))
    assert ["details" in question for question in data["questions"]] == [True] * 3 + [False] * 7
    assert "first 10 of 12" in data["notes"][0] and "first 3 of 12" in data["notes"][1]
    assert get_tile(data, "Accuracy")["figures"][0]["n"] == 12


def test_report_handles_skipped_rows_and_unlabelled_questions(run, tmp_path):
    rows = [{k: v for k, v in row.items() if k != "answers"} for row in create_rows("t", ["green"])]
    unscored = build_answered_run(
        tmp_path, "own", rows=[*rows, {"question": ""}], settings={"skip_bad": True}
    )
    data = read_report_data(write_report(run=unscored, against=unscored))
    assert "Accuracy" not in [tile["label"] for tile in data["tiles"]]
    assert {score for question in data["questions"] for score in question["scores"]} == {None}
    assert ["Bad test rows skipped", "1", "1"] in data["setup"][0]["rows"]
    assert any("Bad records were left out" in note for note in data["notes"])
    with pytest.raises(RunError, match="same test file"):
        write_report(run=run, against=unscored)


@pytest.mark.parametrize(
    ("options", "message"), [({"out": "run.json"}, "HTML file"), ({"details": -1}, "from 0")]
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        write_report(**options)
