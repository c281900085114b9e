import json
import logging
import math
import socket
import threading
import time
import traceback
from email.utils import formatdate

import pytest

from grace.core.cache import Cache
from grace.core.config import load_config
from grace.core.errors import ConfigError, GraceError
from grace.core.prompt import Prompt
from grace.reasoners.backends.endpoint import Endpoint
from grace.reasoners.client import retry
from grace.reasoners.client.budget import BudgetError
from grace.reasoners.client.job import MAX_CONSECUTIVE_FAILURES
from grace.reasoners.failures import ReasonerError
from tests.servers import DISCONNECT, HANG, Response, echo_last_word, make_completion, make_error_response

KEY = "sk-test-0123456789abcdef"
CAT = [Prompt("cat")]
MANY = [Prompt(f"word{number}") for number in range(30)]


@pytest.fixture
def delays(monkeypatch):
    """The seconds that the retries wait, on a clock that only those delays move."""
    seconds = []

    class Clock(threading.Event):
        Event = classmethod(lambda cls: cls())
        monotonic = staticmethod(lambda: sum(seconds))

        def wait(self, timeout):
            seconds.append(timeout)
            return False

    monkeypatch.setattr(retry, "threading", Clock)
    monkeypatch.setattr(retry, "time", Clock)
    return seconds


def test_completion_request_has_explicit_greedy_parameters(server, make_client):
    assert make_client("gpt3").complete(CAT)[0].text == " cat"
    assert server.requests[0].path == "/v1/completions"
    expected = {
        "model": "m",
        "prompt": "cat",
        "max_tokens": 16,
        "temperature": 0,
        "logprobs": 5,
        "stop": ["\n"],
        "frequency_penalty": 0,
        "presence_penalty": 0,
        "repetition_penalty": 1,
        "repeat_penalty": 1,
    }
    assert server.requests[0].body == expected
    assert type(server.requests[0].body["logprobs"]) is int


def test_chat_request_uses_chat_parameters(server, make_client):
    make_client("gpt4").complete(CAT)
    (request,) = server.requests
    assert request.path == "/v1/chat/completions"
    assert request.body["messages"] == [{"role": "user", "content": "cat"}]
    assert request.body["logprobs"] is True
    assert (request.body["max_completion_tokens"], request.body["temperature"]) == (256, 0)


LEGACY = {"tokens": [" hot", " dog", "\n", "Context"], "token_logprobs": [-0.5, -0.25, -0.125, -9]}
CHAT_SHAPED = {"content": [{"token": t, "logprob": p} for t, p in zip(*LEGACY.values(), strict=True)]}


@pytest.mark.parametrize("name", ["gpt3", "gpt4"])
@pytest.mark.parametrize(
    ("logprobs", "expected"),
    [
        (LEGACY, -0.875),
        (CHAT_SHAPED, -0.875),
        ({"token_logprobs": [-1, -2]}, -3),
        (None, None),
        ([-1, -2], None),
        ({"content": []}, None),
        ({"tokens": ["a"], "token_logprobs": [None]}, None),
        ({"tokens": ["a"], "token_logprobs": [-math.inf]}, None),
    ],
)
def test_both_shapes_of_log_probabilities_are_summed_over_the_answer(
    server, make_client, name, logprobs, expected
):
    server.script.append(make_completion(" hot dog\nContext", logprobs=logprobs))
    assert make_client(name).complete(CAT)[0].logprob == expected


@pytest.mark.parametrize(
    ("logprobs", "expected"),
    [
        (
            LEGACY | {"top_logprobs": [{" hot": -0.5, " cold": -2, " x": None}, {" tub": -3}, {}, {"a": -1}]},
            {" cold": -2, " hot tub": -3.5},
        ),
        (
            {"content": [{"token": "a", "logprob": -1, "top_logprobs": [{"token": "b", "logprob": -3}]}]},
            {"b": -3},
        ),
        (LEGACY | {"top_logprobs": [[1, 2]]}, None),
        (CHAT_SHAPED, None),
    ],
)
def test_each_diverging_prefix_is_stored(server, make_client, logprobs, expected):
    server.script.append(make_completion(" hot dog", logprobs=logprobs))
    fresh, stored = (make_client("gpt4").complete(CAT)[0] for _ in range(2))
    assert fresh.openings == stored.openings == expected and fresh.logprob < 0


@pytest.mark.parametrize(
    ("message", "logprob"),
    [
        ({"content": "cat", "reasoning_content": "Hm.\n"}, None),
        ({"content": "cat", "reasoning": "Hm.\n"}, None),
        ({"content": "Hm.\n</think>cat"}, None),
        ({"content": "cat", "reasoning_content": "", "reasoning": None}, -9),
    ],
)
def test_reasoning_token_probability_is_not_used_for_the_answer(server, make_client, message, logprob):
    first = {"token": "Hm.\n", "logprob": -9}
    choice = {
        "message": message,
        "logprobs": {"content": [first | {"top_logprobs": [first | {"token": "So"}]}]},
    }
    server.script.append(Response({"choices": [choice]}))
    (reply,) = make_client().complete(CAT)
    assert (reply.text, reply.logprob, bool(reply.openings)) == ("cat", logprob, bool(logprob))


@pytest.mark.parametrize(
    "response",
    [
        make_error_response(429, code="rate_limit_exceeded"),
        make_error_response(500),
        Response(b"<html>Bad gateway</html>", 502),
        Response(b'{"choices": [{"te'),
        Response(b""),
        Response(b"null"),
        Response({"choices": []}),
        Response({"choices": [{}]}),
        Response({"error": "overloaded"}),
        make_completion("", finish="abort"),
        DISCONNECT,
    ],
)
def test_a_transient_error_is_retried_a_bounded_number_of_times(server, make_client, response):
    server.script.extend([response] * 5)
    with pytest.raises(ReasonerError, match="1 of 1 prompts failed"):
        make_client().complete(CAT)
    assert len(server.requests) == 3
    assert make_client().complete(CAT)[0].text == " cat"


def test_a_hang_times_out_and_is_retried(server, make_client):
    server.respond = lambda _: HANG
    with pytest.raises(ReasonerError, match=r"no complete reply in 0\.5 seconds"):
        make_client(timeout=0.5, retries=1).complete(CAT)
    server.wait_until(lambda: server.hanging == 2)


@pytest.mark.parametrize("header", [{"Retry-After": "30"}, {"retry-after-ms": "30000"}])
def test_retry_after_is_honoured(server, make_client, delays, header):
    server.script.append(make_error_response(429, headers=header))
    assert make_client().complete(CAT)[0].text == " cat"
    assert sum(delays) == pytest.approx(30)


def test_retry_after_may_be_a_date(server, make_client, delays):
    server.script.append(
        make_error_response(503, headers={"Retry-After": formatdate(time.time() + 500, usegmt=True)})
    )
    make_client().complete(CAT)
    assert 300 < sum(delays) <= 500


def test_waits_double_without_a_usable_retry_after(server, make_client, delays):
    server.script.extend(
        make_error_response(429, headers={"Retry-After": value}) for value in ("soon", "nan", "-5")
    )
    make_client(retries=3, retry_wait=1).complete(CAT)
    assert [int(math.log2(wait)) for wait in delays] == [0, 1, 2]


@pytest.mark.parametrize(
    ("response", "remedy"),
    [
        (make_error_response(429, code="insufficient_quota"), "Add credit"),
        (make_error_response(429, type="insufficient_quota"), "Add credit"),
        (make_error_response(429, headers={"Retry-After": "86400"}), "86,400 seconds"),
        (make_error_response(401), "api_key_env"),
        (make_error_response(403), "may use m"),
        (make_error_response(404, code="model_not_found"), "Pick another with --model"),
        (make_error_response(400, "The model `m` does not exist"), "Pick another with --model"),
        (Response(b"404 page not found", 404), "ends in /v1"),
    ],
)
def test_a_permanent_error_stops_after_one_request(server, make_client, response, remedy):
    server.respond = lambda _: response
    with pytest.raises(ReasonerError, match=remedy):
        make_client().complete(MANY)
    assert len(server.requests) == 1


def test_a_server_that_is_not_running_stops_the_job(make_client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ReasonerError, match=r"Cannot connect.*server is running"):
            make_client(base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1").complete(MANY)


def test_a_server_that_fails_every_prompt_is_not_sent_them_all(server, make_client):
    server.respond = lambda _: make_error_response(500)
    with pytest.raises(ReasonerError, match="22 more were skipped"):
        make_client(retries=0, concurrency=1).complete(MANY)
    assert len(server.requests) == MAX_CONSECUTIVE_FAILURES


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("gpt4", make_completion(None, finish="length")),
        ("gpt4", make_completion("\n", finish="length")),
        ("gpt4", make_completion("<think>\nThe user asks", finish="length")),
        ("gpt4", make_completion("", usage=(100, 256))),
        ("gpt4", make_completion("a very long", finish=None, usage=(100, 256))),
        ("gpt3", make_completion(" a very long", finish="length")),
        ("gpt3", make_completion("", finish="length")),
    ],
)
def test_running_out_of_tokens_before_the_answer_is_truncation(server, make_client, name, reply):
    server.script.append(reply)
    assert make_client(name, length_retries=0).complete(CAT)[0].status == "truncated"
    assert make_client(name).estimate(CAT).calls
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("name", "reply", "text"),
    [
        ("gpt4", make_completion(""), ""),
        ("gpt4", make_completion(None, finish="content_filter"), ""),
        ("gpt3", make_completion(""), ""),
        ("gpt3", make_completion("\n\nContext: a", finish="length"), ""),
        ("gpt4", make_completion("<think>\nHm.\n</think>cat"), "cat"),
    ],
)
def test_the_models_own_reply_is_stored_even_if_empty(server, make_client, name, reply, text):
    server.script.append(reply)
    assert make_client(name).complete(CAT)[0].text == make_client(name).complete(CAT)[0].text == text
    assert len(server.requests) == 1


@pytest.mark.parametrize("by_field", [True, False])
@pytest.mark.parametrize(
    ("name", "unsupported"),
    [
        ("gpt3", {"stop", "temperature", "logprobs"}),
        ("gpt4", {"max_tokens", "temperature", "logprobs", "reasoning_effort"}),
        ("openai", {"max_completion_tokens"}),
    ],
)
def test_refused_parameters_are_learned_once(server, make_client, name, unsupported, by_field):
    def respond(request):
        for parameter in sorted(unsupported & set(request.body)):
            if by_field:
                return make_error_response(400, param=parameter)
            return make_error_response(
                400, f"'{parameter}' is not supported. Use 'max_completion_tokens' if in doubt."
            )
        return echo_last_word(request)

    server.respond = respond
    assert [r.text for r in make_client(name, concurrency=1).complete(MANY[:3])] == [
        " word0",
        " word1",
        " word2",
    ]
    assert len(server.requests) == 3 + len(unsupported)
    assert {"max_tokens", "max_completion_tokens"} & set(server.requests[-1].body)


def test_the_length_limit_is_never_omitted(server, make_client):
    server.respond = lambda _: make_error_response(400, "Bad max_tokens or max_completion_tokens.")
    with pytest.raises(ReasonerError, match="Bad max_tokens"):
        make_client().complete(CAT)
    assert all({"max_tokens", "max_completion_tokens"} & set(request.body) for request in server.requests)


def test_a_prompt_that_the_server_finds_too_long_loses_its_least_useful_examples(server, make_client):
    too_long = make_error_response(400, "Maximum context length is 9 tokens; lower max_tokens.")
    server.respond = lambda request: too_long if len(request.prompt) > 9 else echo_last_word(request)
    prompt = Prompt("cat", examples=("a ", "b ", "c ", "d ", "e "))
    assert make_client().complete([prompt])[0].dropped == make_client().complete([prompt])[0].dropped == 2
    assert len(server.requests) == 3
    assert server.requests[-1].prompt == "c d e cat"
    with pytest.raises(ReasonerError, match="context length"):
        make_client().complete([Prompt("a long question", examples=("a ",))])


def test_requests_run_concurrently_and_replies_keep_their_order(server, make_client):
    server.script.extend([make_completion(" word0"), HANG, HANG, HANG])
    threading.Thread(
        target=lambda: (server.wait_until(lambda: server.hanging == 3), server.release.set())
    ).start()
    replies = make_client(concurrency=3).complete(MANY)
    assert [reply.text for reply in replies] == [f" {prompt.query}" for prompt in MANY]


def test_two_jobs_on_one_cache_pay_once_for_each_prompt(server, make_client):
    results = []
    jobs = [threading.Thread(target=lambda: results.append(make_client().complete(MANY))) for _ in range(2)]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    assert results[0] == results[1]
    assert sorted(server.questions) == sorted(prompt.query for prompt in MANY)
    assert not list((Cache().root / "replies" / "claims").iterdir())


@pytest.mark.parametrize(
    "change", [{"model": "n"}, {"chat": False}, {"max_new_tokens": 5}, {"reasoning_effort": "low"}]
)
def test_replies_are_keyed_by_model_and_decoding(make_client, change):
    make_client().complete(CAT)
    assert make_client(concurrency=1, timeout=9, input_price=1).estimate(CAT).cached
    assert make_client(**change).estimate(CAT).calls


def test_replies_are_keyed_by_endpoint(server, make_client):
    make_client().complete(CAT)
    assert make_client(base_url=server.url + "/").estimate(CAT).cached
    assert make_client(base_url=server.url + "/other").estimate(CAT).calls


@pytest.mark.parametrize(
    "token", ["</s>", "<image>", "<|im_end|>", "<｜end▁of▁sentence｜>", "[/INST]", "<<SYS>>"]
)
def test_special_tokens_do_not_reach_a_server_whole(server, make_client, token):
    make_client().complete([Prompt(f"is 2 < 3 > 1 [a] {token} cat")])
    assert token not in server.requests[0].prompt
    assert server.requests[0].prompt.startswith("is 2 < 3 > 1 [a] ")
    assert token in server.requests[0].prompt.replace(" ", "")


PRICES = {"input_price": 10_000, "output_price": 0}  # A call of 100 prompt tokens costs a dollar.


@pytest.mark.parametrize("concurrency", [1, 8])
def test_max_cost_stops_in_time_and_the_next_run_resumes(server, make_client, concurrency):
    limited = make_client(max_cost=10.5, concurrency=concurrency, **PRICES)
    with pytest.raises(BudgetError, match=r"--max-cost 10\.5"):
        limited.complete(MANY)
    assert len(server.requests) == limited.budget.spent == 10
    make_client().complete(MANY)
    assert len(server.requests) == len(MANY)


@pytest.mark.parametrize(
    "reply", [make_completion("", finish="abort"), Response(b"{"), make_completion("a", usage=None)]
)
def test_failed_and_unmetered_calls_count_against_the_budget(server, make_client, reply):
    server.respond = lambda _: reply
    with pytest.raises(BudgetError):
        make_client(max_cost=3, **PRICES).complete(MANY)
    assert len(server.requests) == 4  # Each is charged for its 5 bytes and 64 tokens of chat framing.


@pytest.mark.parametrize("prices", [{}, {"input_price": 1}])
def test_max_cost_without_prices_is_refused(server, make_client, prices):
    with pytest.raises(ConfigError, match="output_price"):
        make_client(max_cost=5, **prices).complete(CAT)
    assert not server.requests


def test_an_estimate_calls_nothing_and_needs_no_key(server, make_client):
    make_client().complete(CAT)
    prompts = [*CAT, Prompt("x" * 400), Prompt("x" * 400)]
    estimate = make_client(api_key_env="UNSET_KEY", input_price=2, output_price=10).estimate(prompts)
    assert (estimate.calls, estimate.cached, estimate.prompt_tokens, estimate.max_output_tokens) == (
        1,
        2,
        100,
        32,
    )
    assert estimate.cost == pytest.approx((100 * 2 + 32 * 10) / 1e6)
    assert (estimate + make_client().estimate(prompts)).cost is None
    assert len(server.requests) == 1


def test_openais_credentials_go_to_another_server_only_when_named(server, make_client, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"authorization: Bearer {KEY}\napi-key: {KEY}")
    make_client("gpt4").complete(MANY[:1])
    assert KEY not in json.dumps(server.requests[0].headers)
    assert "authorization" not in server.requests[0].headers
    make_client("gpt4", api_key_env="OPENAI_API_KEY").complete(MANY[1:2])
    assert [name for name, value in server.requests[1].headers.items() if KEY in value] == ["authorization"]


def test_the_environment_can_pair_the_key_with_a_server(server, make_client, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(ConfigError, match="Export it as OPENAI_API_KEY"):
        make_client(base_url=None).check()
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\r\n")
    make_client(base_url=None).complete(CAT)
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        (None, "OPENAI_API_KEY"),
        ("https://api.openai.com/v1/", "OPENAI_API_KEY"),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com.example/v1", None),
    ],
)
def test_which_address_is_given_openais_key(url, variable):
    assert (
        Endpoint.from_config(load_config(settings={"reasoner.base_url": url}).reasoner).key_variable
        == variable
    )


@pytest.mark.parametrize(
    "echo",
    [
        *(
            make_error_response(status, f"Bad header: Bearer {KEY}")
            for status in (400, 401, 403, 404, 429, 500)
        ),
        make_error_response(401, f"Incorrect key: {KEY[:14]}***"),
        make_error_response(500, "x" * 285 + KEY),
        Response(f"<p>{KEY}</p>".encode(), 502),
        Response(f'{{"choices": "{KEY}"}}'.encode()),
        make_completion(f"Your key is {KEY}"),
    ],
)
def test_a_key_that_the_server_echoes_is_redacted(server, make_client, monkeypatch, caplog, delays, echo):
    monkeypatch.setenv("MY_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    server.respond = lambda _: echo
    try:
        output = repr(make_client(api_key_env="MY_KEY", retry_wait=10).complete(CAT))
    except GraceError as error:
        output = "".join(traceback.format_exception(error))
    stored = b"".join(path.read_bytes() for path in Cache().root.rglob("*") if path.is_file())
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert KEY[:12] not in output + caplog.text + stored.decode("latin-1")


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": f"http://me:{KEY}@127.0.0.1/v1"},
        {"base_url": f"http://127.0.0.1/v1?key={KEY}"},
        {"base_url": f"http://127.0.0.1:{KEY}/v1"},
        {"base_url": KEY},
        {"api_key_env": KEY},
    ],
)
def test_a_key_in_a_setting_is_refused_without_being_repeated(make_client, settings):
    with pytest.raises(ConfigError, match=next(iter(settings))) as error:
        make_client(**settings)
    assert KEY not in str(error.value)


def test_a_key_that_cannot_be_a_header_is_refused_without_being_repeated(make_client, monkeypatch):
    monkeypatch.setenv("MY_KEY", f"{KEY}\n{KEY}")
    with pytest.raises(ConfigError, match="Copy the key again") as error:
        make_client(api_key_env="MY_KEY").complete(CAT)
    assert KEY not in str(error.value)
