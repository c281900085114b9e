import json
import subprocess
import sys

import pytest

from grace.core.errors import InputError
from grace.core.files import write_json, write_jsonl
from grace.evaluation.layouts import build_result_tables
from grace.evaluation.prediction_files import score
from grace.evaluation.submissions import format_submission


@pytest.fixture
def files(tmp_path):
    def write(benchmark, answers, *references):
        write_json(tmp_path / "p.json", format_submission(benchmark, answers))
        write_jsonl(tmp_path / "r.jsonl", ({"question": "Why?", **row} for row in references))
        return benchmark, tmp_path / "p.json", tmp_path / "r.jsonl"

    return write


def gqa(answer, subset):
    return {"answers": [answer], "subset": subset}


def test_vqa_with_breakdowns(files):
    results = score(
        *files(
            "okvqa",
            {"1": "yes", "2": "two", "3": "cat", "9": "extra"},
            {"answers": ["yes"] * 10, "answer_type": "yes/no", "question_type": "four"},
            {"answers": ["2"] * 2 + ["3"] * 8, "answer_type": "number", "question_type": "four"},
            {"answers": ["dog"] * 10, "answer_type": "number", "question_type": "other"},
            {"answer_type": "other"},
        )
    )
    assert (results["accuracy"], results["n"], results["reference_field"]) == (53.33, 3, "answers")
    assert (results["extra_predictions"], results["without_references"], len(results["notes"])) == (1, 1, 2)
    assert {k: {n: p["value"] for n, p in parts.items()} for k, parts in results["breakdowns"].items()} == {
        "answer_type": {"number": 30, "yes/no": 100},
        "question_type": {"Sports and Recreation": 80, "Other": 0},
    }


def test_head_tail_and_delta(files):
    references = [gqa("a", "head")] * 4 + [gqa("a", "tail")] * 2
    results = score(*files("gqa-ood", dict(zip("123456", "aaabaA", strict=True)), *references))
    assert [results[key] for key in ("accuracy", "head", "tail", "gap", "delta")] == [66.67, 75, 50, 25, 50]
    assert all(results["intervals"][k][0] < results[k] < results["intervals"][k][1] for k in ("head", "gap"))


@pytest.mark.parametrize("subset", ["head", "tail"])
def test_an_undefined_delta_is_null_and_explained(files, subset):
    results = score(*files("gqa-ood", {"1": "a", "2": "b"}, gqa("a", "head"), gqa("a", subset)))
    assert json.loads(json.dumps(results, allow_nan=False))["delta"] is None
    assert "Δ is undefined" in next(build_result_tables(results)).render()


@pytest.mark.parametrize(
    ("benchmark", "references", "field", "message"),
    [
        ("gqa-ood", [gqa("a", "head")] * 2, "answers", "missing 1 of the 2 questions .* such as 2"),
        ("gqa-ood", [gqa("a", "head")], "raw_answers", "has no raw_answers"),
        ("gqa-ood", [{"answers": [" "]}], "answers", "No question .* has answers"),
        ("gqa-ood", [{"answers": ["a"] * 10}], "answers", "has 10 answers, .* needs 1"),
        ("okvqa", [gqa("a", "head")], "answers", "has 1 answers, .* needs at least 4"),
    ],
)
def test_mismatched_files_are_rejected(files, benchmark, references, field, message):
    with pytest.raises(InputError, match=message):
        score(*files(benchmark, {"1": "a"}, *references), reference_field=field)


def test_questions_on_one_photo_are_one_cluster(files):
    references = [{"answers": ["a"], "image": "same.jpg"}] * 2
    assert score(*files("gqa-ood", {"1": "a", "2": "b"}, *references))["intervals"]["accuracy"] is None


def test_the_command_prints_json_alone_and_loads_no_torch(files):
    benchmark, predictions, references = files("aokvqa", {"1": "a"}, {"answers": [*"aabbbbbbbb"]})
    arguments = ["score", benchmark, "--predictions", predictions, "--references", references, "--json"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "grace", *arguments], capture_output=True, text=True
    )
    assert json.loads(done.stdout)["accuracy"] == 66.67
    assert "grace.evaluation.prediction_files" in done.stderr and "torch" not in done.stderr


@pytest.mark.parametrize("references", ["official", "test.jsonl.gz"])
@pytest.mark.parametrize(("name", "expected"), [("pica-gpt3", [48.48, 48.45]), ("llama2", [52.17, 59.45])])
def test_okvqa_scores_match_the_official_scorer(data, references, name, expected):
    paths = data / f"okvqa/predictions/{name}.json", data / "okvqa" / references
    found = [
        score("okvqa", *paths, reference_field=field)["accuracy"] for field in ("answers", "raw_answers")
    ]
    assert found == expected


def test_gqa_ood_scores_match_the_official_scorer(data):
    results = score("gqa-ood", data / "gqa-ood/predictions/llava-1.5-13b.json", data / "gqa-ood/official")
    assert [results[key] for key in ("accuracy", "head", "tail", "delta")] == [58.80, 61.74, 54.00, 14.34]
