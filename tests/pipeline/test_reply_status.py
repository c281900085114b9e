"""What the stages make of a server's wrapped, refused and unscored replies."""

import json
import shutil
from pathlib import Path

import pytest

import grace
from grace.core.errors import RunError
from grace.reasoners.failures import ReasonerError
from grace.runs.directory import RunDirectory
from tests.runs import OBJECT_USES, use_fake_encoder
from tests.servers import ScriptedServer, make_completion, make_error_response

CASES = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "reasoners" / "replies.jsonl").read_bytes().splitlines()
]
STATUSES = {"stop": "ok", "length": "truncated", "content_filter": "refused"}


@pytest.fixture
def run(built_run, tmp_path, monkeypatch):
    use_fake_encoder(monkeypatch)
    return RunDirectory(shutil.copytree(built_run, tmp_path / "run"))


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


def run_answer(run, server, **arguments):
    return grace.answer(run=run.path, reasoner="openai", model="m", base_url=server.url, **arguments)


def reply_correctly(request):
    return make_completion(OBJECT_USES[request.question.rstrip("?").split()[-1]])


def test_each_reply_case_gives_its_status_and_answer(run, server):
    cases = dict(zip((record.question for record in run.read_records("test")), CASES, strict=False))
    server.respond = lambda request: make_completion(
        cases[request.question]["content"], finish=cases[request.question]["finish_reason"]
    )
    summary = run_answer(run, server, limit=len(CASES), settings={"prompt.vote_weight": 0})
    assert [(row["status"], row["answer"]) for row in run.read_rows("answers.jsonl")] == [
        (STATUSES[case["finish_reason"]], case["expected"] or "") for case in CASES
    ]
    expected = {"ok": 8, "truncated": 2, "refused": 1}
    assert summary["reply_status"] == expected
    assert grace.evaluate(run=run.path)["reply_status"] == expected | {"empty": 0}


def test_a_server_that_refuses_everything_fails_the_run_until_it_recovers(run, server):
    server.respond = lambda _: make_completion(None, finish="content_filter")
    with pytest.raises(ReasonerError, match="12 refused"):
        run_answer(run, server)
    with pytest.raises(RunError, match="answer has not finished"):
        grace.evaluate(run=run.path)
    server.respond = reply_correctly
    assert run_answer(run, server)["reply_status"] == {"ok": 12}


def test_one_filtered_prompt_does_not_block_the_other_scores(run, server):
    filtered = run.read_records("test")[3].question
    server.respond = lambda request: (
        make_error_response(400, code="content_filter")
        if request.question == filtered
        else reply_correctly(request)
    )
    assert run_answer(run, server)["reply_status"] == {"ok": 11, "refused": 1}
    row, results = run.read_rows("answers.jsonl")[3], grace.evaluate(run=run.path)
    assert (row["status"], row["needs_review"]) == ("refused", True)
    assert (results["n"], results["reply_status"]["refused"]) == (12, 1)


def test_a_reply_without_logprobs_is_weighed_against_the_vote_and_counted(run, server, caplog):
    server.respond = lambda _: make_completion("cook")
    assert run_answer(run, server, settings={"prompt.vote_weight": 10})["without_logprobs"] == 12
    assert "12 of 12 replies came without log-probabilities" in caplog.text
    for row in run.read_rows("answers.jsonl"):
        assert row["answer"] in OBJECT_USES.values() and row["overruled_by"]
        assert "cook" in [candidate["answer"] for candidate in row["candidates"]]


def test_a_reply_with_logprobs_is_not_counted(run, server, caplog):
    logprobs = {"content": [{"token": "fly", "logprob": -1, "top_logprobs": []}]}
    server.respond = lambda _: make_completion("fly", logprobs=logprobs)
    assert run_answer(run, server)["without_logprobs"] == 0
    assert "log-probabilities" not in caplog.text


def test_another_model_at_the_same_address_does_not_get_the_stored_replies(run, server):
    for name, expected_calls in [("first", 2), ("first", 0), ("second", 2), ("first", 0)]:
        server.models = [{"id": name}]
        server.respond = lambda _, name=name: make_completion(name, model=name)
        assert run_answer(run, server, limit=2)["calls"] == expected_calls
        assert [row["raw"] for row in run.read_rows("answers.jsonl")] == [name] * 2
        assert grace.evaluate(run=run.path)["models"] == {"m": name}
