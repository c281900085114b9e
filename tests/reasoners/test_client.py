import sqlite3
import threading
from contextlib import closing, suppress

import numpy as np
import pytest

import grace
from grace.core.cache import Cache
from grace.core.config.answering import ReasonerConfig
from grace.core.errors import ConfigError, StorageError
from grace.core.prompt import Prompt
from grace.reasoners.base import Reasoner, Reply
from grace.reasoners.client.budget import Budget, BudgetError, Estimate
from grace.reasoners.client.client import ReasonerClient
from grace.reasoners.failures import CallError, ReasonerError
from grace.reasoners.registry import REASONERS

PROMPTS = [Prompt(f"prompt {letter}") for letter in "abcdef"]


class UpperCaseReasoner(Reasoner):
    name = "upper-case"
    batch_size = 2

    def __init__(self, before=lambda texts: None):
        self.before = before
        self.batches = []

    def generate(self, prompts, max_new_tokens):
        texts = [prompt.text for prompt in prompts]
        self.before(texts)
        self.batches.append(texts)
        return [Reply(text.upper()) for text in texts]


def make_client(reasoner, own_copy=None, **settings):
    config = ReasonerConfig(**settings)
    return ReasonerClient(config, Cache(), device="cpu", budget=Budget(), custom=reasoner, own_copy=own_copy)


def test_batches_hold_distinct_prompts_of_similar_length_and_replies_keep_their_order():
    texts = ["a" * 40, "b" * 400, "a" * 40, "c" * 36, "d" * 44]
    replies = make_client(reasoner := UpperCaseReasoner()).complete([Prompt(text) for text in texts])
    assert [reply.text for reply in replies] == [text.upper() for text in texts]
    assert ["".join(text[0] for text in batch) for batch in reasoner.batches] == ["b", "da", "c"]


def test_a_batch_stops_at_the_reasoners_token_limit():
    reasoner = UpperCaseReasoner()
    reasoner.batch_size, reasoner.batch_tokens = 8, 30
    make_client(reasoner).complete([Prompt("x" * 400), *(Prompt(letter * 40) for letter in "abcd")])
    assert [len(batch) for batch in reasoner.batches] == [1, 3, 1]


@pytest.mark.parametrize(("given", "expected"), [(np.float32(-0.5), -0.5), (np.nan, None), (-np.inf, None)])
def test_a_log_probability_is_a_plain_finite_number_or_absent(given, expected):
    (reasoner := UpperCaseReasoner()).generate = lambda *_: [Reply("cat", given)]
    assert make_client(reasoner).complete(PROMPTS[:1])[0].logprob == expected


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("concurrency", [0, 1])
def test_each_batch_is_stored_as_it_ends(interruption, concurrency):
    def interrupt(texts):
        if "prompt e" in texts:
            raise interruption

    (first := UpperCaseReasoner(interrupt)).concurrency = concurrency
    with pytest.raises(interruption):
        make_client(first).complete(PROMPTS)
    make_client(second := UpperCaseReasoner()).complete(PROMPTS)
    assert second.batches == [["prompt e", "prompt f"]]


def test_one_bad_prompt_does_not_fail_its_batch():
    def refuse(texts):
        if "prompt c" in texts:
            raise CallError("Not that one.")

    with pytest.raises(ReasonerError, match="1 × Not that one"):
        make_client(UpperCaseReasoner(refuse)).complete(PROMPTS)
    assert [make_client(UpperCaseReasoner()).estimate([prompt]).calls for prompt in PROMPTS] == [
        0,
        0,
        1,
        0,
        0,
        0,
    ]


@pytest.mark.parametrize(("has_own_copy", "repeated"), [(True, 2), (False, 4)])
def test_a_full_disk_stops_the_calls_and_the_next_run_resumes(tmp_path, monkeypatch, has_own_copy, repeated):
    class Full(sqlite3.Connection):
        def executemany(self, *_):
            raise sqlite3.OperationalError("database or disk is full")

    connect, own_copy = sqlite3.connect, tmp_path / "own.sqlite" if has_own_copy else None

    def fill_the_caches_disk(path, **options):
        return connect(path, **options, factory=sqlite3.Connection if path == own_copy else Full)

    with monkeypatch.context() as disk, pytest.raises(StorageError, match=r"disk is full.*Free some space"):
        first = UpperCaseReasoner(
            lambda texts: "prompt c" in texts and disk.setattr(sqlite3, "connect", fill_the_caches_disk)
        )
        make_client(first, own_copy).complete(PROMPTS)
    replies = make_client(second := UpperCaseReasoner(), own_copy).complete(PROMPTS)
    assert (len(first.batches), sum(map(len, second.batches))) == (2, repeated)
    assert [reply.text for reply in replies] == [prompt.text.upper() for prompt in PROMPTS]


def test_a_damaged_entry_is_asked_for_again_and_a_damaged_file_is_left_to_the_user():
    make_client(UpperCaseReasoner()).complete(PROMPTS)
    path = Cache().get_table("replies").path
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE entries SET value = ? WHERE rowid = 1", (b'{"text": "wrong"}',))
    assert make_client(reasoner := UpperCaseReasoner()).complete(PROMPTS)[0].text == "PROMPT A"
    assert reasoner.batches == [["prompt a"]]
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(StorageError, match="damaged"):
        make_client(UpperCaseReasoner()).complete(PROMPTS)


def test_a_task_can_lengthen_the_reply_but_not_cut_a_models_reasoning_tokens():
    assert make_client(UpperCaseReasoner()).estimate(PROMPTS[:1], max_new_tokens=32).max_output_tokens == 32
    assert (
        make_client(UpperCaseReasoner(), max_new_tokens=900)
        .estimate(PROMPTS[:1], max_new_tokens=32)
        .max_output_tokens
        == 900
    )


@pytest.mark.parametrize("returned", [[], ["text"], None, Reply("a"), [Reply(None)], [Reply(["a"])]])
def test_a_reasoner_that_breaks_the_interface_raises_an_error(returned):
    (reasoner := UpperCaseReasoner()).generate = lambda *_: returned
    with pytest.raises(ReasonerError, match="one Reply for each prompt"):
        make_client(reasoner).complete(PROMPTS[:1])
    assert make_client(UpperCaseReasoner()).estimate(PROMPTS[:1]).calls == 1


def test_a_preset_can_be_a_file_and_settings_override_it(tmp_path):
    (path := tmp_path / "lab.yaml").write_text(
        "backend: api\nmodel: m\nbase_url: http://127.0.0.1/v1\nchat: true"
    )
    config = make_client(None, name=str(path), chat=False).config
    assert (config.model, config.base_url, config.chat) == ("m", "http://127.0.0.1/v1", False)


@pytest.mark.parametrize(
    "text", ["model: m", "backend: os:system", "backend: api\nmodle: m", "backend: api\nwindow: 0"]
)
def test_a_bad_preset_is_named(tmp_path, text):
    (path := tmp_path / "lab.yaml").write_text(text)
    with pytest.raises(ConfigError, match=r"lab\.yaml"):
        make_client(None, name=str(path))


def test_estimates_add_up():
    assert Estimate(1, 2, 3, 4, 0.5) + Estimate(10, 20, 30, 40, 0.25) + Estimate() == Estimate(
        11, 22, 33, 44, 0.75
    )


def test_threads_spend_a_budget_as_far_as_the_worst_case_allows():
    budget = Budget(20)

    def spend():
        with suppress(BudgetError):
            while True:
                budget.reserve(4)
                budget.settle(4, 1)

    threads = [threading.Thread(target=spend) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert budget.spent == 17


@pytest.mark.parametrize("batch_size", [1, 8])
def test_prompts_that_always_fail_do_not_block_the_next_attempt(batch_size):
    def refuse(texts):
        if any(text.startswith("bad") for text in texts):
            raise CallError("refused")

    reasoner = UpperCaseReasoner(refuse)
    reasoner.batch_size = batch_size
    good = [Prompt(f"good {number}") for number in range(60)]
    prompts = [*(Prompt(f"bad and longer, so first in line: {number}") for number in range(8)), *good]
    for message in ("60 more were skipped", "8 of 68 prompts failed:"):
        with pytest.raises(ReasonerError, match=message):
            make_client(reasoner).complete(prompts)
    assert not make_client(reasoner).estimate(good).calls


def test_a_reasoner_can_score_candidates_in_either_method():
    class SeparateScorer(UpperCaseReasoner):
        def score_candidates(self, prompts):
            return [tuple(-len(candidate) for candidate in prompt.candidates) for prompt in prompts]

    class InlineScorer(UpperCaseReasoner):
        scores_candidates = True

        def generate(self, prompts, max_new_tokens):
            return [Reply("a", likelihoods=(-len(prompt.candidates[0]),)) for prompt in prompts]

    prompts = [Prompt("same", candidates=(candidate,)) for candidate in ("a", "bb")]
    for reasoner in (SeparateScorer(), InlineScorer()):
        assert [reply.likelihoods for reply in make_client(reasoner).complete(prompts)] == [(-1,), (-2,)]


@pytest.mark.parametrize("factory", [lambda: UpperCaseReasoner(), lambda config, device: UpperCaseReasoner()])
def test_a_registered_reasoner_has_a_name(monkeypatch, factory):
    monkeypatch.setattr(REASONERS, "_registered", {})
    grace.register_reasoner("mine", factory)
    client = make_client(None, name="mine")
    assert (client.complete(PROMPTS)[0].text, client.config.model) == ("PROMPT A", "upper-case")
    with pytest.raises(ConfigError, match="built in"):
        grace.register_reasoner("openai", factory)
