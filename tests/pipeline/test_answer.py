import json
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from grace.cli.answer import app
from grace.compute.hub import locate_model
from grace.core.cache import Cache
from grace.core.errors import ConfigError, InputError, RunError, StorageError
from grace.core.files import write_json, write_jsonl
from grace.core.records import Record, write_records
from grace.core.sources import SourceFiles
from grace.pipeline.answer import answer
from grace.reasoners.base import Reasoner, Reply
from grace.reasoners.client.budget import Budget, BudgetError
from grace.reasoners.client.consent import record_consent
from grace.reasoners.failures import CallError, ReasonerError
from grace.runs.directory import RunDirectory
from grace.text.groups import Lexicon
from tests.servers import HANG, ScriptedServer, echo_last_word, make_completion, make_error_response

POOL = [
    Record("p1", "What sport?", caption="c", answers=("race",), raw_answers=("racing",)),
    Record("p2", "What pet?", caption="c", answers=("", "dog", "cat", "cat")),
    Record("p3", "How many?", caption="c", answers=("2",)),
    Record("p4", "What fruit?", caption="c", answers=("pear",)),
]
TEST = [Record(str(number), f"Is it thing{number}?", caption="c") for number in range(12)]


def make_run(path, test=TEST, settings=None):
    """A run as `retrieve` leaves it, in which every question has the whole pool as examples."""
    directory = RunDirectory(path)
    config = directory.resolve_config("build-graphs", None, settings)
    for split, records in (("pool", POOL), ("test", test)):
        write_records(directory / f"{split}.jsonl", records)
        write_jsonl(
            directory / f"{split}-contexts.jsonl",
            [{"id": r.id, "context": f"Scene {r.id}.", "photo": None} for r in records],
        )
    write_json(directory / "groups.json", Lexicon.load(config.groups).model_dump(mode="json"))
    SourceFiles().save(directory / "sources.json")
    directory.finish_stage("build-graphs", config, files=["pool.jsonl", "test.jsonl"])
    retrieval = {"examples": [record.id for record in POOL], "program": "", "scores": [], "s_f": []}
    write_jsonl(directory / "examples.jsonl", [{"id": record.id} | retrieval for record in test])
    write_jsonl(directory / "pool-shown.jsonl", [])
    directory.finish_stage("retrieve", config, files=["examples.jsonl"])
    return directory


class ScriptedReasoner(Reasoner):
    name = "scripted"

    def __init__(self, respond=lambda _: Reply(" Racing.", math.log(0.5))):
        self.respond = respond
        self.seen = []

    def generate(self, prompts, max_new_tokens):
        self.seen += prompts
        return [self.respond(prompt) for prompt in prompts]


@pytest.fixture
def directory(tmp_path):
    return make_run(tmp_path / "run")


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


def answer_via_server(server, directory, **arguments):
    return answer(run=directory.path, reasoner="openai", model="m", base_url=server.url, **arguments)


def build_flags(server, directory):
    return ["--run", str(directory.path), "--reasoner", "openai", "--model", "m", "--base-url", server.url]


def start_process(server, directory, *extra_flags):
    return subprocess.Popen(
        [sys.executable, "-m", "grace", "answer", *build_flags(server, directory), *extra_flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def test_the_papers_prompt_ends_on_the_best_example_and_the_reply_is_cleaned(directory):
    summary = answer(run=directory.path, reasoner=ScriptedReasoner(), limit=2)
    first, _ = directory.read_rows("answers.jsonl")
    assert first == {
        "id": "0",
        "prompt": "Please answer the question according to the following examples.\n\n"
        "Context: Scene p4.\nQuestion: What fruit?\nAnswer: pear\n\n"
        "Context: Scene p3.\nQuestion: How many?\nAnswer: 2\n\n"
        "Context: Scene p2.\nQuestion: What pet?\nAnswer: cat\n\n"
        "Context: Scene p1.\nQuestion: What sport?\nAnswer: race\n\n"
        "Context: Scene 0.\nQuestion: Is it thing0?\nAnswer:",
        "raw": " Racing.",
        "answer": "race",
        "readable": "racing",
        "logprob": -0.6931,
        "confidence": 0.5,
        "dropped_examples": 0,
        "status": "ok",
        "needs_review": True,
        "unfamiliar": False,
        "overruled_by": None,
        "scorers": [{"name": "reasoner", "answer": "racing", "probability": 0.5}],
        "facts": [],
    }
    predictions = json.loads((directory / "predictions.json").read_text())
    assert predictions == [{"question_id": 0, "answer": "race"}, {"question_id": 1, "answer": "race"}]
    assert summary["n"] == summary["calls"] == directory.require_stage("answer").summary["n"] == 2


def test_a_second_run_of_a_finished_job_makes_no_call_and_needs_no_key(
    server, directory, tmp_path, monkeypatch
):
    key_settings = {"reasoner.api_key_env": "MY_KEY"}
    monkeypatch.setenv("MY_KEY", "sk-test-0123456789")
    answer_via_server(server, directory, settings=key_settings)
    monkeypatch.delenv("MY_KEY")
    other = make_run(tmp_path / "other")
    assert (
        answer_via_server(server, directory, settings=key_settings)["calls"]
        == answer_via_server(server, other, settings=key_settings)["calls"]
        == 0
    )
    assert len(server.requests) == len(TEST)
    assert other.read_rows("answers.jsonl") == directory.read_rows("answers.jsonl")
    assert not any(b"sk-test" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_run_keeps_its_replies_when_the_cache_is_emptied(server, directory, tmp_path):
    answer_via_server(server, make_run(tmp_path / "other"), limit=3)
    answer_via_server(server, directory, limit=6)
    answer_via_server(server, directory, limit=1)
    shutil.rmtree(Cache().root)
    assert (
        answer_via_server(server, directory, dry_run=True).calls
        == answer_via_server(server, directory)["calls"]
        == 6
    )
    assert len(server.requests) == len(TEST)


def test_only_failed_questions_are_retried(server, directory):
    answer_via_server(server, directory, limit=2)
    server.respond = lambda request: (
        make_error_response(400, "Nope.") if "thing7" in request.question else echo_last_word(request)
    )
    with pytest.raises(ReasonerError, match=r"(?s)1 of 12 prompts failed.*Nope.*11 replies are stored"):
        answer_via_server(server, directory)
    with pytest.raises(RunError, match="answer has not finished"):
        directory.require_stage("answer")
    server.respond = echo_last_word
    assert answer_via_server(server, directory)["calls"] == 1
    assert [row["answer"] for row in directory.read_rows("answers.jsonl")] == [f"thing{n}" for n in range(12)]


def test_a_failure_exits_non_zero_without_a_traceback(server, directory):
    server.respond = lambda _: make_error_response(401)
    process = start_process(server, directory)
    out, err = process.communicate()
    assert (process.returncode, out) == (1, "")
    assert "needs an API key" in err
    assert "Traceback" not in err


def test_a_killed_job_repeats_only_the_calls_in_flight(server, directory, tmp_path):
    server.respond = lambda request: HANG if len(server.requests) > 5 else echo_last_word(request)
    process = start_process(server, directory, "--set", "reasoner.concurrency=3")
    server.wait_until(lambda: server.hanging == 3)
    with pytest.raises(StorageError, match="Another process"):
        answer_via_server(server, directory)
    process.kill()
    process.communicate()
    in_flight = server.questions[5:]
    server.respond = echo_last_word
    answer_via_server(server, directory)
    assert sorted(server.questions) == sorted([record.question for record in TEST] + in_flight)

    shutil.rmtree(Cache().root)
    answer_via_server(server, uninterrupted := make_run(tmp_path / "unbroken"))
    for name in ("answers.jsonl", "predictions.json"):
        assert (directory / name).read_bytes() == (uninterrupted / name).read_bytes()


def test_sigint_stores_the_replies_in_flight(server, directory):
    server.respond = lambda request: HANG if len(server.requests) > 2 else echo_last_word(request)
    process = start_process(server, directory)
    server.wait_until(lambda: server.hanging == 4)
    process.send_signal(signal.SIGINT)
    assert any("Storing the replies" in line for line in process.stderr)
    server.release.set()
    assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, len(server.requests)) == (130, 6)
    assert answer_via_server(server, directory)["calls"] == 6


def test_two_processes_on_one_cache_pay_once(server, directory, tmp_path, monkeypatch):
    monkeypatch.setattr("grace.reasoners.client.job._FIRST_CALL_TIMEOUT", 0)
    server.script.append(HANG)  # The other process waits on this prompt's claim, and does the rest.
    process = start_process(server, other := make_run(tmp_path / "other"), "--set", "reasoner.concurrency=1")
    server.wait_until(lambda: server.hanging == 1)

    def respond(request):
        if len(server.requests) == len(TEST):
            server.release.set()
        return echo_last_word(request)

    server.respond = respond
    assert answer_via_server(server, directory)["calls"] == len(TEST) - 1
    process.communicate()
    assert (process.returncode, len(server.requests)) == (0, len(TEST))
    assert directory.read_rows("answers.jsonl") == other.read_rows("answers.jsonl")


def test_an_empty_answer_is_stored_and_counted(server, directory, caplog):
    server.script.append(make_completion(""))
    assert answer_via_server(server, directory)["empty"] == 1
    assert directory.read_rows("answers.jsonl")[0]["answer"] == ""
    assert "1 of 12 answers are empty" in caplog.text


def test_a_small_window_drops_the_least_useful_examples_and_warns(directory, caplog):
    summary = answer(
        run=directory.path, reasoner=ScriptedReasoner(), limit=1, settings={"reasoner.window": 16 + 60}
    )
    (row,) = directory.read_rows("answers.jsonl")
    assert [record.question in row["prompt"] for record in POOL] == [True, True, False, False]
    assert row["prompt"].endswith("Is it thing0?\nAnswer:")
    assert (row["dropped_examples"], summary["trimmed"], summary["dropped_examples"]) == (2, 1, 2)
    assert "1 of 1 questions lost" in caplog.text


def test_a_question_that_cannot_fit_is_refused_before_any_call(tmp_path):
    directory = make_run(tmp_path / "run", [TEST[0], replace(TEST[1], question="Why? " * 300)])
    reasoner = ScriptedReasoner()
    with pytest.raises(InputError, match="Test question 1 "):
        answer(run=directory.path, reasoner=reasoner, settings={"reasoner.window": 200})
    assert not reasoner.seen


def test_the_recorded_prompt_is_the_last_one_sent(server, directory):
    server.script.append(make_error_response(400, code="context_length_exceeded"))
    assert answer_via_server(server, directory, limit=1)["dropped_examples"] == 1
    assert directory.read_rows("answers.jsonl")[0]["prompt"] == server.requests[1].prompt


@pytest.mark.parametrize(("vote", "winner", "confidence"), [("sum", "cat", 0.7 / 3), ("best", "pear", 0.5)])
def test_ensemble_returns_the_voted_answer(directory, vote, winner, confidence):
    replies = iter([Reply("Cat", math.log(0.3)), Reply("pear", math.log(0.5)), Reply("cat.", math.log(0.4))])
    settings = {"prompt.ensemble": 3, "prompt.vote": vote}
    answer(run=directory.path, reasoner=ScriptedReasoner(lambda _: next(replies)), limit=1, settings=settings)
    (row,) = directory.read_rows("answers.jsonl")
    assert (row["answer"], row["confidence"]) == (winner, round(confidence, 4))
    assert [member["prompt"].count("Question:") - 1 for member in row["ensemble"]] == [2, 1, 1]


def test_an_edited_template_or_a_missing_file_is_not_taken_as_up_to_date(directory, tmp_path):
    template = tmp_path / "mine.jinja"
    for word in ("one", "two"):
        blocks = {"header": word, "example": "", "query": " {{ question }}"}
        template.write_text("".join(f"{{% block {n} %}}{text}{{% endblock %}}" for n, text in blocks.items()))
        answer(run=directory.path, reasoner=ScriptedReasoner(), settings={"prompt.template": template})
        assert directory.read_rows("answers.jsonl")[0]["prompt"] == f"{word} Is it thing0?"
    (directory / "predictions.json").unlink()
    assert (
        answer(run=directory.path, reasoner=ScriptedReasoner(), settings={"prompt.template": template})[
            "calls"
        ]
        == 0
    )
    assert (directory / "predictions.json").exists()


def test_a_dry_run_prints_the_cost_and_changes_nothing(server, directory):
    before = {path: path.read_bytes() for path in directory.path.iterdir()}
    prices = ["--set", "reasoner.input_price=0", "--set", "reasoner.output_price=1000"]
    text = CliRunner().invoke(app, [*build_flags(server, directory), *prices, "--dry-run"]).stdout
    unpriced = json.loads(
        CliRunner().invoke(app, [*build_flags(server, directory), "--dry-run", "--json"]).stdout
    )
    assert "$0.3840" in text
    assert (unpriced["calls"], unpriced["max_output_tokens"], unpriced["cost"]) == (12, 12 * 32, None)
    assert not server.requests
    assert {path: path.read_bytes() for path in directory.path.iterdir() if path.name != ".lock"} == before


def test_one_budget_covers_several_calls(server, directory):
    prices = {"reasoner.input_price": 0, "reasoner.output_price": 500_000, "reasoner.max_new_tokens": 10}
    budget = Budget(7)  # A call reserves $5 and spends $1.
    assert answer_via_server(server, directory, limit=2, budget=budget, settings=prices)["cost"] == 2
    assert answer_via_server(server, directory, limit=3, budget=budget, settings=prices)["cost"] == 1
    with pytest.raises(BudgetError):
        answer_via_server(server, directory, limit=4, budget=budget, settings=prices)
    assert len(server.requests) == 3


def test_an_earlier_stages_model_prices_and_key_do_not_pass_to_another(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-test-0123456789")
    earlier = {"name": "openai", "model": "m", "base_url": server.url, "api_key_env": "MY_KEY"}
    directory = make_run(
        tmp_path / "run", TEST[:1], {"reasoner": earlier | {"input_price": 1, "output_price": 1}}
    )
    record_consent(directory.read_manifest().first.config.reasoner)  # As `build_graphs` does.
    assert answer(run=directory.path)["cost"] > 0
    assert answer(run=directory.path, model="dearer")["cost"] is None
    answer(run=directory.path, base_url=f"{server.url}/other")
    answer(run=directory.path, reasoner="gpt3", model="base", base_url=server.url)
    sent = [(request.body["model"], "authorization" in request.headers) for request in server.requests]
    assert sent == [("m", True), ("dearer", True), ("m", False), ("base", False)]


def test_a_vision_reasoner_accepts_records_without_a_photo(directory):
    reasoner = ScriptedReasoner()
    reasoner.sees_photos = True
    assert answer(run=directory.path, reasoner=reasoner)["n"] == len(TEST)
    assert {prompt.image for prompt in reasoner.seen} == {None}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reasoner": "gpt5"}, "llama2, llava, local, none, openai"),
        ({"reasoner": "openai"}, "--model"),
        ({"reasoner": ScriptedReasoner}, "instance"),
        ({"limit": 0}, "1 or more"),
        ({"max_cost": math.nan}, "max_cost"),
    ],
)
def test_bad_arguments_name_their_remedy(directory, arguments, message):
    with pytest.raises(ConfigError, match=message):
        answer(run=directory.path, **arguments)


@pytest.mark.models
def test_a_real_server_answers_a_run_as_the_local_reasoner_does(tmp_path):
    pytest.importorskip("fastapi", reason="`transformers serve` needs fastapi and uvicorn")
    model = str(locate_model("HuggingFaceTB/SmolLM2-135M-Instruct").path)
    questions = ("What colour is a banana?", "What pet barks?")
    directory = make_run(tmp_path / "run", [Record(q, q, caption="c") for q in questions])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", model, "--device", "cpu"]
    command += ["--dtype", "float32", "--host", "127.0.0.1", "--port", str(port), "--log-level", "info"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}

    def replies(**arguments):
        answer(run=directory.path, model=model, **arguments)
        return [row["raw"].strip().partition("\n")[0] for row in directory.read_rows("answers.jsonl")]

    with subprocess.Popen(command, env=os.environ | offline, **output) as process:
        try:
            assert any("Uvicorn running" in line for line in process.stdout)
            for reasoner, chat in (("openai", True), ("gpt3", False)):
                settings = {"reasoner.length_retries": 0, "reasoner.chat": chat, "reasoner.max_new_tokens": 6}
                served = replies(reasoner=reasoner, base_url=f"http://127.0.0.1:{port}/v1", settings=settings)
                assert all(served)
                assert served == replies(reasoner="local", settings=settings)
        finally:
            process.kill()


def test_a_failure_names_its_question(directory):
    def refuse(prompt):
        if "thing7" in prompt.query:
            raise CallError("refused")
        return Reply("cat")

    with pytest.raises(ReasonerError, match=r"Among them: question 7\."):
        answer(run=directory.path, reasoner=ScriptedReasoner(refuse))


def test_an_omitted_base_url_does_not_fall_back_to_the_default_server(directory, server):
    answer(run=directory.path, reasoner="openai", model="m", base_url=server.url, limit=2)
    with pytest.raises(ConfigError, match="Say where to send its prompts"):
        answer(run=directory.path, reasoner="openai", model="m", dry_run=True)


def test_changing_the_reasoner_requires_the_base_url(tmp_path, server):
    directory = make_run(tmp_path / "run", settings={"reasoner.base_url": server.url})
    with pytest.raises(ConfigError, match="Say where to send its prompts"):
        answer(run=directory.path, reasoner="openai", model="m", dry_run=True)
    assert (
        answer(run=directory.path, reasoner="openai", model="m", base_url=server.url, dry_run=True).calls
        == 12
    )
