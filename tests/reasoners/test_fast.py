import shutil
from dataclasses import replace
from itertools import chain
from random import Random

import pytest
import torch

from grace.compute import memory
from grace.core.cache import Cache
from grace.core.config.answering import ReasonerConfig
from grace.core.errors import ConfigError
from grace.core.prompt import Prompt
from grace.pipeline.answer import answer
from grace.reasoners.backends import fast
from grace.reasoners.client.budget import Budget
from grace.reasoners.client.client import ReasonerClient
from grace.reasoners.kv_reuse.splicing import Splicer
from tests.pipeline.test_answer import make_run
from tests.reasoners.test_causal import SMOL, assert_same, limit_batches
from tests.runs import EchoReasoner

EXAMPLES = [f"Example {n} is: {'é' * n}</s>\n\n" for n in range(10)]
PROMPTS = [Prompt(f"Query {n} is:", "Header\n", tuple(Random(n).sample(EXAMPLES, 4))) for n in range(12)]
FAST = {"fast": True, "dtype": "float32"}


@pytest.fixture
def prefilled_examples(monkeypatch):
    recorded, prefill = [], Splicer._prefill_examples
    monkeypatch.setattr(
        Splicer, "_prefill_examples", lambda self, rows: recorded.extend(rows) or prefill(self, rows)
    )
    return recorded


@pytest.mark.parametrize("chat", [False, True])
def test_segments_are_the_prompts_own_tokens_cut_at_its_parts(local, tiny_llama, chat):
    reasoner = local(tiny_llama, chat=chat, **FAST).reasoner
    segments, decode = reasoner.split_prompt(PROMPTS[0]), reasoner.tokenizer.decode
    assert [*chain(segments.header, *segments.examples, segments.query)] == reasoner.tokenize_prompt(
        PROMPTS[0]
    ).input_ids
    shown = [text.replace("</s>", "< /s>") if chat else text for text in PROMPTS[0].examples]
    assert [decode(example) for example in segments.examples] == shown[:-1]
    assert decode(segments.query) == shown[-1] + ("Query 0 is:</s>ASSISTANT:" if chat else "Query 0 is:")


@pytest.mark.parametrize("chat", [False, True])
def test_with_no_primers_and_at_most_two_examples_fast_is_exact(local, tiny_llama, chat):
    prompts = [Prompt("Query"), Prompt("", "Header"), *(Prompt("Query", "H", (text,)) for text in EXAMPLES)]
    prompts += [replace(prompt, examples=prompt.examples[:2]) for prompt in PROMPTS[:4]]
    exact = local(tiny_llama, chat=chat).complete(prompts)
    assert_same(local(tiny_llama, chat=chat, **FAST).complete(prompts), exact)


@pytest.mark.parametrize("chat", [False, True])
def test_the_answers_are_found_by_the_word_that_ends_the_query(local, tiny_llama, chat):
    examples = ("Q: A: é</s>?\nA: 12:40\n\n", "No answer\n", "Q: b A: cat", "Q: best\nA: dog\n\n")
    reasoner = local(tiny_llama, chat=chat, **FAST).reasoner
    segments = reasoner.split_prompt(Prompt("Q: c\nA:", "A: header\n", examples))
    assert (
        reasoner.tokenizer.decode([segments.tokens[index] for index in segments.answer_positions])
        == ": 12:40\n: cat"
    )


def test_examples_that_are_all_answer_are_read_exactly(local, tiny_llama):
    prompts = [Prompt("Query :", "Header\n", tuple(f": {n * k}\n" for k in range(5))) for n in range(4)]
    assert_same(local(tiny_llama, **FAST).complete(prompts), local(tiny_llama).complete(prompts))


def test_memory_and_order_change_the_work_and_not_the_replies(local, tiny_llama, prefilled_examples):
    unlimited = local(tiny_llama, **FAST).complete(PROMPTS)
    assert len(prefilled_examples) == len(set(prefilled_examples)) == 10
    limited = local(tiny_llama, batch_size=2, memory=4e-5, **FAST).complete(PROMPTS[::-1])
    assert 10 < len(prefilled_examples) - 10 < 36
    assert_same(limited[::-1], unlimited)
    alone = local(tiny_llama, batch_size=1, **FAST).reasoner
    assert_same([alone.generate([prompt], 16)[0] for prompt in PROMPTS], unlimited)
    assert len({reply.text for reply in unlimited}) > 6


def test_a_smaller_batch_after_running_out_of_memory_gives_the_same_replies(local, tiny_llama):
    client = local(tiny_llama, **FAST)
    limit_batches(client, 2)
    assert_same(client.complete(PROMPTS), local(tiny_llama, batch_size=1, **FAST).complete(PROMPTS))
    assert not client.reasoner._splicer._examples


def test_fast_and_exact_share_no_reply(local, tiny_llama):
    local(tiny_llama).complete(PROMPTS[:2])
    local(tiny_llama, **FAST).complete(PROMPTS[2:5])
    assert [local(tiny_llama, **changes).estimate(PROMPTS).cached for changes in ({}, FAST)] == [2, 3]


def test_primers_are_part_of_the_identity_and_fill_at_most_half_the_window(local, tiny_llama):
    replies = []
    for primers in (("a" * 100, "b" * 100), ("a" * 100, "b" * 100, "c" * 100), ("c" * 100,)):
        client = local(tiny_llama, **FAST)
        client.reasoner.primers = primers
        replies.append(client.complete(PROMPTS[:2]))
        assert client.calls == 2
    assert replies[0] == replies[1] != replies[2]


@pytest.mark.parametrize("native", [True, False])
def test_emulated_bfloat16_logs_a_warning(monkeypatch, caplog, native):
    monkeypatch.setattr(memory, "has_bfloat16", lambda _: native)
    assert memory.choose_dtype("bfloat16", torch.device("cpu"), 1) == torch.bfloat16
    assert ("slower than float32" in caplog.text) != native


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bfloat16_is_used_only_where_it_is_native(local, tiny_llama, monkeypatch, native, dtype):
    monkeypatch.setattr(fast, "has_bfloat16", lambda _: native)
    client = local(tiny_llama, fast=True)
    client.complete(PROMPTS[:2])
    assert (client.reasoner.llama.dtype, client.identity["dtype"]) == (dtype, str(dtype))


def test_other_reasoners_are_refused(local, tmp_path):
    for name in ("llava", "gpt4"):
        with pytest.raises(ConfigError, match=rf"reasoner {name}.*--no-fast"):
            local(None, name, fast=True)
    with pytest.raises(ConfigError, match="reasoner echo"):
        ReasonerClient(
            ReasonerConfig(fast=True), Cache(tmp_path), device="cpu", budget=Budget(0), custom=EchoReasoner()
        )


def test_a_chat_template_that_rewrites_the_prompt_is_refused(local, tiny_llama, tmp_path):
    directory = shutil.copytree(tiny_llama, tmp_path / "uppercase")
    (directory / "chat_template.jinja").write_text("{{ messages[0].content | upper }}")
    with pytest.raises(ConfigError, match="hides where the examples are"):
        local(directory, chat=True, **FAST).check()


def test_rejected_model_leaves_stored_answers_unchanged(tiny_gpt2, tmp_path):
    directory = make_run(tmp_path / "run")
    answer(run=directory.path, reasoner=EchoReasoner())
    with pytest.raises(ConfigError, match=r"its type is gpt2.*--no-fast"):
        answer(run=directory.path, model=str(tiny_gpt2), fast=True)
    assert directory.require_stage("answer").summary["model"] == "echo"


def test_the_stage_trims_ensembles_and_resumes(tiny_llama, tmp_path, monkeypatch):
    # A model with random weights rarely ends its reply, which would fail the stage.
    monkeypatch.setattr("grace.inference.answering.check_reply_statuses", lambda counts: None)
    directory = make_run(tmp_path / "run")
    template = tmp_path / "short.jinja"
    template.write_text(
        "{% block header %}H {% endblock %}{% block example %}<{{ question }} {{ answer }}>{% endblock %}"
        "{% block query %}{{ question }}{% endblock %}"
    )
    settings = {"prompt.template": str(template), "prompt.ensemble": 2, "reasoner.window": 55}
    settings["reasoner.length_retries"] = 0
    options = {"run": directory.path, "model": str(tiny_llama), "fast": True, "settings": settings}
    assert [answer(**options, limit=limit)["calls"] for limit in (2, 3)] == [4, 2]
    row = next(iter(directory.read_rows("answers.jsonl")))
    assert row["dropped_examples"] == 2
    assert [member["prompt"] for member in row["ensemble"]] == [
        f"H <{example}>Is it thing0?" for example in ("What sport? race", "What pet? cat")
    ]
    assert answer(**options | {"fast": False}, limit=3)["calls"] == 6


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_replies(local, tiny_llama):
    replies = [local(tiny_llama, device=device, **FAST).complete(PROMPTS) for device in ("cuda", "cpu")]
    assert_same(*replies)


@pytest.mark.models
def test_a_real_model_keeps_the_form_of_reused_examples(local, prefilled_examples):
    def format_query(country):
        return f"Question: What is the capital of {country}?\nAnswer:"

    known = {"Spain": "Madrid", "Peru": "Lima", "Egypt": "Cairo", "Norway": "Oslo", "Kenya": "Nairobi"}
    shots = tuple(f"{format_query(country)} {city}\n\n" for country, city in known.items())
    client = local(SMOL, fast=True)
    client.reasoner.primers = shots[3:]
    prompts = [
        Prompt(format_query(country), "Answer each question.\n\n", shots[offset:3] + shots[:offset])
        for offset, country in enumerate(("France", "Italy", "Japan"))
    ]
    assert [reply.text for reply in client.complete(prompts)] == [" Paris", " Rome", " Tokyo"]
    assert len(prefilled_examples) == 3
