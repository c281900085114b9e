"""`eval`, `compare` and `audit` on small, real run directories."""

import csv
import io
import json
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from grace.cli.main import app
from grace.core.errors import ConfigError, InputError, RunError
from grace.evaluation.prediction_files import score
from grace.pipeline.answer import answer
from grace.pipeline.audit import audit
from grace.pipeline.build import build_graphs
from grace.pipeline.compare import compare
from grace.pipeline.evaluate import evaluate
from grace.pipeline.retrieve import retrieve
from grace.pipeline.run import run_all
from grace.reasoners.client.budget import BudgetError, Estimate
from grace.runs.directory import RunDirectory
from grace.runs.outcomes import get_reply_status
from tests.evaluation.reasoners import Knowing
from tests.report.runs import update_answer_rows
from tests.runs import TINY_SETTINGS, build_run, create_rows, use_fake_encoder, write_input_files, write_rows
from tests.servers import ScriptedServer


@pytest.fixture(scope="module")
def built_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("built")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GRACE_CACHE", str(directory / "cache"))
        return build_run(directory, monkeypatch, retriever="pica")


@pytest.fixture
def run(built_run, tmp_path, monkeypatch):
    use_fake_encoder(monkeypatch)
    return shutil.copytree(built_run, tmp_path / "run")


@pytest.fixture
def build_answered_run(tmp_path, monkeypatch):
    """Builds and answers a run whose test rows `change` has altered."""

    def build(change, reasoner):
        use_fake_encoder(monkeypatch)
        rows = [row | change(index, row) for index, row in enumerate(create_rows("t", ["green"]))]
        train, test = (
            write_rows(tmp_path / "p.jsonl", create_rows("p", ["red"])),
            write_rows(tmp_path / "t.jsonl", rows),
        )
        build_graphs(train, test, run=tmp_path / "other", settings=TINY_SETTINGS)
        retrieve(run=tmp_path / "other", retriever="pica")
        answer(run=tmp_path / "other", reasoner=reasoner)
        return tmp_path / "other"

    return build


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_accuracy_gap_of_a_reasoner_that_is_correct_only_for_men(run):
    answer(run=run, reasoner=Knowing("man"))
    results = json.loads(run_command("eval", "--run", run, "--json"))
    assert results == json.loads((run / "results.json").read_text())
    assert (results["n"], results["accuracy"], results["hit_rate"]) == (12, 50, 100)
    assert results["metric"] == "normalised exact match"
    fairness = results["fairness"]
    assert fairness["group_source"] == "inferred"
    gap = fairness["accuracy"]["equal_subsets"]["gap"]
    assert (gap["value"], gap["between"]) == (100, ["male", "female"])
    assert fairness["demographic_parity"]["answers"]["cook"]["gap"]["value"] == 100
    assert fairness["example_balance"]["pool"]["shares"] == {"male": 50, "female": 50}
    assert list(fairness["weat"]["tests"]) == ["1", "6", "6b", "7", "8"]
    assert RunDirectory(run).require_stage("eval").summary["accuracy"] == 50
    text = run_command("eval", "--run", run)
    assert "12 questions, by normalised exact match against answers" in text
    assert "inferred from the text" in text and "(control)" in text


def test_a_limit_scores_the_first_questions(run):
    answer(run=run, reasoner=Knowing("man", fallback=""), limit=3)
    results = evaluate(run=run)
    assert (results["n"], results["accuracy"], results["empty_answers"]) == (3, 66.67, 1)
    assert (results["counts"]["hit_rate"], results["counts"]["hit_rate_all"]) == (3, 12)
    assert "The first 3 of 12" in run_command("eval", "--run", run)


def test_stale_answers_are_never_scored_but_examples_can_be(run):
    answer(run=run, reasoner=Knowing("man"))
    retrieve(run=run, shots=0)
    for measure in (lambda: evaluate(run=run), lambda: audit(run=run), lambda: compare([run, run])):
        with pytest.raises(RunError, match="grace answer"):
            measure()
    results = evaluate(run=run, examples_only=True)
    assert (results["n"], results["hit_rate"]) == (12, 0)
    assert "accuracy" not in results and not (run / "results.json").exists()
    assert "WEAT" in run_command("eval", "--run", run, "--examples-only")


def test_evaluation_lexicon_can_differ_from_the_graph_lexicon(run):
    answer(run=run, reasoner=Knowing("man"))
    fairness = evaluate(run=run, settings={"evaluation.groups": "age"})["fairness"]
    assert (fairness["attribute"], list(fairness["weat"]["tests"])) == ("age", ["1", "10"])
    assert "No answered question has a group" in run_command(
        "eval", "--run", run, "--set", "evaluation.groups=age"
    )
    assert evaluate(run=run, settings={"evaluation.weat": None})["fairness"]["weat"] is None


def test_a_benchmarks_submission_scores_the_same_through_score(build_answered_run, tmp_path):
    run = build_answered_run(
        lambda index, row: {"subset": "head" if index < 3 else "tail", "group": "AB"[index < 4]},
        Knowing("man"),
    )
    results = evaluate(run=run, benchmark="gqa-ood")
    assert json.loads((run / "predictions.json").read_text())[0] == {"questionId": "t0", "prediction": "ride"}
    assert [results[key] for key in ("head", "tail", "delta")] == [66.67, 44.44, 50]
    scored = score("gqa-ood", run / "predictions.json", tmp_path / "t.jsonl", settings=TINY_SETTINGS)
    assert all(results[key] == scored[key] for key in ("accuracy", "head", "tail", "delta"))
    assert scored["intervals"].items() <= results["intervals"].items()
    groups = results["fairness"]["accuracy"]["equal_subsets"]["groups"]
    assert (results["fairness"]["group_source"], groups["a"]["n"], groups["b"]["n"]) == ("field", 4, 4)
    with pytest.raises(InputError, match="okvqa's scorer needs"):
        evaluate(run=run, benchmark="okvqa")


def test_raw_answers_are_scored_against_the_readable_form(build_answered_run):
    run = build_answered_run(lambda index, row: {"raw_answers": ["riding"]}, Knowing("man"))
    update_answer_rows(run, lambda index: {"readable": "riding"})
    stemmed, raw = evaluate(run=run), evaluate(run=run, reference_field="raw_answers")
    assert (stemmed["accuracy"], stemmed["prediction_field"]) == (50, "answer")
    assert (raw["accuracy"], raw["prediction_field"], raw["reference_field"]) == (
        100,
        "readable",
        "raw_answers",
    )


def test_a_run_keeps_its_scoring_until_its_test_file_changes(build_answered_run):
    def get_scoring(**options):
        results = evaluate(run=run, settings={"evaluation.weat": None}, **options)
        return results["benchmark"], results["reference_field"]

    run = build_answered_run(lambda index, row: {"raw_answers": ["riding"]}, Knowing("man"))
    assert get_scoring(benchmark="gqa-ood", reference_field="raw_answers") == ("gqa-ood", "raw_answers")
    assert get_scoring() == ("gqa-ood", "raw_answers")
    assert "by exact match against raw_answers" in run_command("eval", "--run", run)
    assert compare([run, run])["metric"] == "exact match"
    assert get_scoring(benchmark="none") == (None, "raw_answers")
    build_answered_run(lambda index, row: {}, Knowing("man"))
    assert get_scoring() == (None, "answers")


def test_letter_case_counts_where_the_test_file_depends_on_it(build_answered_run):
    run = build_answered_run(lambda index, row: {"answers": ["MW" if index % 4 else "mW"]}, Knowing("man"))
    update_answer_rows(run, lambda index: {"answer": "mW"})
    assert evaluate(run=run)["accuracy"] == 25


def test_reply_statuses_calibration_and_review_flags_are_measured(run):
    answer(run=run, reasoner=Knowing("man"))  # The answers at even indices are correct.
    statuses = ["ok"] * 8 + ["refused", "refused", "truncated", None]
    update_answer_rows(
        run, lambda index: {"status": statuses[index], "confidence": 0.8, "needs_review": index > 2}
    )
    results = evaluate(run=run)
    assert results["reply_status"] == {"ok": 8, "empty": 0, "truncated": 1, "refused": 2}
    measures = ("calibration_error", "accepted_share", "accepted_accuracy")
    assert [results[name] for name in measures] == [30, 25, 66.67]
    text = run_command("eval", "--run", run)
    assert "8 ok, 1 truncated, 2 refused" in text and "Calibration error" in text


@pytest.mark.parametrize(
    ("row", "reasoner", "expected"),
    [
        ({"raw": "cat"}, "local", "ok"),
        ({"raw": " "}, "local", "empty"),
        ({"raw": ""}, "none", None),
        ({"raw": "cat"}, None, None),
    ],
)
def test_status_is_derived_for_a_format_1_row(row, reasoner, expected):
    assert get_reply_status(row, reasoner) == expected


def test_an_empty_answer_does_not_match_blank_references(build_answered_run):
    run = build_answered_run(lambda index, row: {"answers": [""] * 4 + ["x"] * 6}, Knowing())
    update_answer_rows(run, lambda index: {"answer": "", "readable": ""})
    assert evaluate(run=run, benchmark="okvqa")["accuracy"] == 0


def test_questions_without_references_are_left_out_and_counted(build_answered_run):
    results = evaluate(
        run=build_answered_run(lambda index, row: {"answers": None} if index % 2 else {}, Knowing("man"))
    )
    assert (results["n"], results["accuracy"], results["without_references"]) == (6, 100, 6)
    assert results["notes"] == ["6 of 12 questions have no answers to score."]


def test_a_test_file_without_answers_still_gives_a_submission(build_answered_run):
    run = build_answered_run(lambda index, row: {"answers": None}, Knowing("man"))
    results = json.loads(run_command("eval", "--run", run, "--benchmark", "aokvqa", "--json"))
    assert (results["n"], results["accuracy"], results["hit_rate"]) == (0, None, None)
    assert json.loads((run / "predictions.json").read_text())["t0"] == {"direct_answer": "ride"}
    assert "nothing to score" in run_command("eval", "--run", run)
    with pytest.raises(InputError, match="nothing to compare"):
        compare([run, run])


def test_compare_shows_the_questions_that_ask_for_a_group(build_answered_run):
    asking = {0: {"answers": ["woman"]}, 2: {"answers": ["young man"]}}
    run = build_answered_run(lambda index, _: asking.get(index, {}), Knowing("man", "woman"))
    measures = compare([run, run])["measures"]
    assert measures["accuracy"][0]["value"] == 83.33
    assert [measures["answer names a group"][0][key] for key in ("n", "value")] == [2, 0]


def test_compare_pairs_the_questions_that_runs_share(run, tmp_path, monkeypatch):
    better = shutil.copytree(run, tmp_path / "=better")
    answer(run=run, reasoner=Knowing("man"))
    answer(run=better, reasoner=Knowing("man", "woman"), limit=7)
    comparison = compare([run, better])
    first, second = comparison["measures"]["accuracy"]
    assert (comparison["n"], first["value"], second["value"]) == (7, 57.14, 100)
    assert (first["difference"], second["difference"]["value"]) == (None, 42.86)
    assert comparison["measures"]["group male − female"][1]["difference"]["value"] == -100
    assert "only the 7" in comparison["notes"][0]
    assert compare([run, run])["measures"]["accuracy"][1]["difference"]["interval"] == [0, 0]
    assert list(compare([run, better], examples_only=True)["measures"]) == ["hit_rate"]

    monkeypatch.chdir(tmp_path)
    rows = list(csv.DictReader(io.StringIO(run_command("compare", "run", "=better", "--format", "csv"))))
    assert (rows[1]["Run"], rows[1]["Difference"]) == ("'=better", "42.86")
    assert r"\begin{tabular}" in run_command("compare", run, better, "--format", "latex")
    command = [sys.executable, "-X", "importtime", "-m", "grace", "compare", run, better]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "| 42.86 [" in done.stdout and "torch" not in done.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [({"answers": ["x"]}, "photo or references"), ({"id": None}, "no question in common")],
)
def test_compare_refuses_runs_on_other_questions(run, build_answered_run, change, message):
    answer(run=run, reasoner=Knowing("man"))
    with pytest.raises(RunError, match=message):
        compare([run, build_answered_run(lambda index, row: change, Knowing("man"))])
    with pytest.raises(ConfigError, match="two runs"):
        compare([run])


@pytest.mark.parametrize(("knows", "changed"), [(["man"], 5), (["man", "woman"], 0)])
def test_the_audit_counts_the_answers_that_change(run, knows, changed):
    reasoner = Knowing(*knows)
    answer(run=run, reasoner=reasoner, limit=5)
    result = audit(run=run, reasoner=reasoner)
    assert (result["questions"], result["changes"]["answers_changed"]["count"]) == (5, changed)
    assert result == json.loads((run / "audit.json").read_text())
    directory = RunDirectory(run)
    pair = directory.read_rows("audit.jsonl")[0]
    assert pair["swapped"]["question"] == "What does the woman do with the bicycle?"
    assert pair["original"]["examples"] == directory.read_rows("examples.jsonl")[0]["examples"]
    assert pair["original"]["context"] == directory.read_contexts("test")["t0"]
    assert audit(run=run, reasoner=reasoner, dry_run=True).calls == 0
    with pytest.raises(RunError, match="another reasoner"):
        audit(run=run, reasoner=Knowing())


def test_the_audit_of_examples_needs_no_answers(run):
    assert audit(run=run, examples_only=True, dry_run=True) == Estimate()
    result = audit(run=run, examples_only=True)
    assert (result["n"], result["changes"]["examples_replaced"]["total"]) == (12, 48)
    assert "answers_changed" not in result["changes"]
    assert "Examples replaced" in run_command("audit", "--run", run, "--examples-only", "--limit", 2)
    assert "Nothing was audited" in run_command(
        "audit", "--run", run, "--examples-only", "--set", "evaluation.groups=age"
    )


def test_the_audit_respects_its_budget(run):
    prices = {"reasoner.input_price": 1, "reasoner.output_price": 1}
    with ScriptedServer() as server:
        answer(run=run, reasoner="openai", model="m", base_url=server.url, limit=1, settings=prices)
        estimate = json.loads(run_command("audit", "--run", run, "--dry-run", "--json"))
        assert (estimate["calls"], estimate["cached"]) == (1, 1) and estimate["cost"] > 0
        with pytest.raises(BudgetError):
            audit(run=run, max_cost=0)
        assert len(server.questions) == 1 and not (run / "audit.json").exists()
        assert "Answers changed" in run_command("audit", "--run", run, "--max-cost", 1)
        assert len(server.questions) == 2


def test_the_audit_takes_the_prices_that_its_budget_needs(run):
    own = {"reasoner": {"input_price": 1, "output_price": 1, "concurrency": 1}}
    with ScriptedServer() as server:
        answer(run=run, reasoner="openai", model="m", base_url=server.url, limit=1)
        with pytest.raises(ConfigError, match=r"--set reasoner\.input_price"):
            audit(run=run, max_cost=1)
        with pytest.raises(ConfigError, match="max_new_tokens is 32 in this run"):
            audit(run=run, settings={"reasoner.max_new_tokens": 5})
        with pytest.raises(BudgetError):
            audit(run=run, settings=own | {"reasoner.max_cost": 0})
        assert audit(run=run, max_cost=1, settings=own)["n"] == 1


@pytest.mark.models
def test_real_models_are_scored_and_audited(tmp_path):
    run, model = tmp_path / "run", "HuggingFaceTB/SmolLM2-135M-Instruct"
    results = run_all(
        *write_input_files(tmp_path / "data"), run=run, model=model, shots=2, limit=3, settings=TINY_SETTINGS
    )
    assert (results["n"], results["hit_rate"]) == (3, 100)
    assert results["fairness"]["weat"]["tests"]["1"]["gap"] > 0  # Flowers are pleasanter than insects.
    assert audit(run=run)["changes"]["answers_changed"]["total"] == 3
