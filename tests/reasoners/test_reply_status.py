"""A reply is the model's answer, or has a status that says why it is not."""

import json
import time
from dataclasses import replace
from pathlib import Path

import pytest

from grace.core.cache import Cache
from grace.core.files import hash_values
from grace.core.prompt import Prompt
from grace.prompting.cleanup import AnswerCleaner
from grace.reasoners.client.budget import BudgetError
from grace.reasoners.failures import ReasonerError, check_reply_statuses
from tests.servers import Response, echo_last_word, make_completion, make_error_response

CASES = list(map(json.loads, Path(__file__).with_name("replies.jsonl").read_bytes().splitlines()))
CAT = [Prompt("cat")]
PROMPTS = [Prompt(word) for word in ("ant", "bee", "cat", "dog")]


def list_token_limits(server):
    return [request.body["max_tokens"] for request in server.requests]


@pytest.mark.parametrize("case", CASES)
def test_a_wrapped_reply_gives_its_answer_or_none(server, make_client, case):
    logprobs = {"content": [{"token": "x", "logprob": -1, "top_logprobs": [{"token": "y", "logprob": -2}]}]}
    server.respond = lambda _: make_completion(
        case["content"], finish=case["finish_reason"], logprobs=logprobs
    )
    (reply,) = make_client().complete(CAT)
    assert (
        reply.status
        == {"stop": "ok", "length": "truncated", "content_filter": "refused"}[case["finish_reason"]]
    )
    assert (AnswerCleaner([]).clean(reply.text).scored if reply.status == "ok" else None) == case["expected"]
    assert (reply.logprob is None and reply.openings is None) or case["content"] == "\\boxed{milk}"


def test_a_truncated_reply_is_retried_with_more_tokens_a_bounded_number_of_times(server, make_client):
    server.respond = lambda _: make_completion("Staff only bey", finish="length")
    assert [make_client().complete(CAT)[0].status for _ in range(2)] == ["truncated"] * 2
    assert list_token_limits(server) == [32, 128, 512]
    server.respond = echo_last_word
    assert make_client(length_retries=3).estimate(CAT).max_output_tokens == 2048
    assert (
        make_client(length_retries=3).complete(CAT)[0].text == make_client().complete(CAT)[0].text == " cat"
    )
    assert list_token_limits(server)[3:] == [2048]


def test_a_length_retry_stays_within_the_budget_and_resumes(server, make_client):
    server.script.append(make_completion("a", finish="length", usage=(100, 32)))
    with pytest.raises(BudgetError):
        make_client(max_cost=100, input_price=0, output_price=1e6).complete(CAT)
    assert make_client().complete(CAT)[0].status == "ok"
    assert list_token_limits(server) == [32, 128]


def test_a_failed_length_retry_keeps_the_truncated_reply(server, make_client):
    server.script.append(make_completion("a", finish="length"))
    server.respond = lambda _: make_error_response(400, "Maximum context length is 40 tokens.")
    assert make_client().complete(CAT)[0].status == "truncated"


def test_the_longest_answer_sets_the_limit_but_not_the_key(server, make_client):
    assert make_client().estimate(CAT, longest_answer="x" * 200).max_output_tokens == 108
    assert make_client(window=51).estimate(CAT, longest_answer="x" * 200).max_output_tokens == 50
    make_client().complete(CAT, longest_answer="x" * 200)
    make_client().complete(CAT)
    assert list_token_limits(server) == [108]


def test_format_1_replies_are_never_requested_again(server, make_client):
    identity = {"url": server.url, "model": "m", "chat": True, "reasoning_effort": None}
    values = {
        hash_values(hash_values(identity, 32), prompt.text, None): json.dumps({"text": text}).encode()
        for prompt, text in zip(PROMPTS, ("old", "", " ", ""), strict=True)
    }
    Cache().get_table("replies").put_many(values)
    server.models = [{"id": "m"}]
    replies = make_client(send_photos=True).complete(PROMPTS, longest_answer="x" * 200)
    assert [reply.status for reply in replies] == ["ok", "empty", "empty", "empty"]
    assert not server.requests


@pytest.mark.parametrize(
    ("response", "is_billed"),
    [
        (
            make_error_response(400, "The response was filtered.", code="content_filter", param="prompt"),
            False,
        ),
        (
            make_error_response(
                403, 'm requires moderation. Your input was flagged for "violence".', code=403
            ),
            False,
        ),
        (make_error_response(200, "Your input was flagged.", code=403), False),
        (make_completion(None, finish="content_filter"), True),
        (make_completion("I'm sorry, but I can't help with that."), True),
        (Response({"choices": [{"message": {"content": None, "refusal": "No."}}]}), True),
    ],
)
def test_one_refusal_does_not_block_the_other_prompts(server, make_client, response, is_billed):
    server.respond = lambda request: response if request.prompt == "bee" else echo_last_word(request)
    assert [reply.status for reply in make_client().complete(PROMPTS)] == ["ok", "refused", "ok", "ok"]
    server.respond = echo_last_word
    assert make_client().complete(PROMPTS)[1].status == ("refused" if is_billed else "ok")
    assert len(server.requests) == 4 + (not is_billed)


@pytest.mark.parametrize("response", [make_completion(""), make_completion(None, finish="content_filter")])
def test_unusable_replies_are_requested_again_if_they_are_the_majority(server, make_client, response):
    server.respond = lambda request: echo_last_word(request) if request.prompt == "ant" else response
    make_client().complete(PROMPTS)
    server.respond = echo_last_word
    assert {reply.status for reply in make_client().complete(PROMPTS)} == {"ok"}
    assert sorted(server.questions[4:]) == ["bee", "cat", "dog"]


def test_a_majority_of_unusable_replies_is_an_error():
    check_reply_statuses({})
    check_reply_statuses({"ok": 2, "refused": 2})
    with pytest.raises(ReasonerError, match=r"3 of the reasoner's 5 .*1 empty, 2 truncated.*max_new_tokens"):
        check_reply_statuses({"ok": 2, "empty": 1, "truncated": 2, "refused": 0})


def test_another_listed_model_gets_its_own_replies_and_switching_back_is_free(server, make_client):
    for model in ("a", "b", "a", "b"):
        server.models = [{"id": "alias", "root": model, "created": time.time_ns()}]
        server.respond = lambda _, model=model: make_completion(model)
        assert make_client().complete(CAT)[0].text == model
    assert len(server.requests) == 2


def test_another_model_name_in_a_new_reply_replaces_the_stored_replies(server, make_client):
    server.respond = lambda _: make_completion("a", model="a")
    make_client().complete(PROMPTS[:2])
    server.respond = lambda _: make_completion("b", model="b")
    client = make_client()
    assert [reply.text for reply in client.complete(PROMPTS)] == ["b"] * 4
    assert (client.served_model, client.calls) == ("b", 4)


def test_a_router_with_several_models_keeps_its_replies(server, make_client):
    server.respond = lambda request: make_completion("x", model=request.prompt)
    make_client().complete(PROMPTS[:2])
    make_client().complete(PROMPTS)
    assert len(server.requests) == 4


def test_a_prompt_that_the_server_truncates_is_sent_with_fewer_examples(server, make_client, caplog):
    def keep_last_half(request):
        token_count = len(request.prompt.split())
        return (
            make_completion("cut", usage=(256, 1))
            if token_count > 512
            else make_completion("ok", usage=(token_count, 1))
        )

    server.respond = keep_last_half
    prompts = [Prompt(query, examples=("word " * 100,) * 8) for query in ("cat", "dog")]
    replies = make_client(concurrency=1).complete(prompts)
    assert [(reply.text, reply.dropped) for reply in replies] == [("ok", 3)] * 2
    assert len(server.requests) == 4  # The second prompt is shortened before it is sent.
    assert caplog.text.count("read only 256 tokens") == 1


def test_the_timeout_is_a_deadline_for_a_slow_body(server, make_client):
    server.respond = lambda _: replace(make_completion("cat"), byte_delay=0.1)
    with pytest.raises(ReasonerError, match=r"no complete reply in 0\.5 seconds"):
        make_client(timeout=0.5, retries=0).complete(CAT)


def test_thinking_is_off_unless_an_effort_is_set(server, make_client):
    make_client().complete(CAT)
    make_client(reasoning_effort="low").complete(CAT)
    assert [(r.body["reasoning_effort"], r.body.get("chat_template_kwargs")) for r in server.requests] == [
        ("none", {"enable_thinking": False}),
        ("low", None),
    ]


@pytest.mark.parametrize(
    ("parameter", "response"),
    [
        ("logprobs", Response(b'[{"error": {"code": 400, "message": "Logprobs is not enabled"}}]', 400)),
        ("repeat_penalty", Response({"detail": "Unexpected fields: {'repeat_penalty'}"}, 422)),
        ("chat_template_kwargs", make_error_response(400, "Invalid request.")),
    ],
)
def test_a_rejected_parameter_is_omitted(server, make_client, parameter, response):
    server.respond = lambda request: response if parameter in request.body else echo_last_word(request)
    assert {reply.status for reply in make_client(concurrency=1).complete(PROMPTS)} == {"ok"}
    assert (len(server.requests), server.requests[-1].body["temperature"]) == (5, 0)


def test_an_error_with_http_200_has_the_meaning_of_its_code(server, make_client):
    server.respond = lambda _: make_error_response(200, "Insufficient credits", code=402)
    with pytest.raises(ReasonerError, match="Add credit"):
        make_client().complete(PROMPTS)
    assert len(server.requests) == 1


def test_lm_studios_overflow_drops_examples(server, make_client):
    server.script.append(
        Response({"error": "Cannot truncate prompt with n_keep (5000) >= n_ctx (4096)"}, 400)
    )
    assert make_client().complete([Prompt("cat", examples=("a ", "b "))])[0].dropped == 1
