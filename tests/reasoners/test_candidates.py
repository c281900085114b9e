"""Likelihoods against plain forward passes over the prompt and each candidate."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from skimage import data

from grace.core.cache import Cache
from grace.core.config.answering import ReasonerConfig
from grace.core.prompt import Prompt
from grace.prompting.window import drop_examples
from grace.reasoners.client.budget import Budget
from grace.reasoners.client.client import ReasonerClient
from grace.reasoners.decoding import candidates
from grace.reasoners.decoding.candidates import END_OF_LINE, CandidateTokenizer, TokenTree
from grace.reasoners.kv_reuse.llama import Llama
from tests.reasoners.conftest import SMALL, byte_tokenizer
from tests.reasoners.test_causal import SMOL, assert_same
from tests.runs import EchoReasoner

PROMPTS = [
    Prompt("Answer:", "Header\n", ("One example\n",), candidates=("cat", "car", "cat food", "é", "cat")),
    Prompt("A prompt with none"),
    Prompt("Answer:\n", candidates=("</s>", "7", "")),
]


@pytest.fixture
def no_pruning(monkeypatch):
    monkeypatch.setattr(candidates, "MIN_FIRST_LOGPROB", -torch.inf)


@torch.inference_mode()
def compute_teacher_forced_logprob(model, reasoner, prompt, text):
    """The log-probability of `text` and then a line break or the end, from one pass over it all."""
    encode = reasoner.preprocess_batch if reasoner.sees_photos else reasoner.encode_batch
    inputs, tokenizer = dict(encode([prompt])), reasoner.tokenizer
    tokens = tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids
    ids = torch.tensor([inputs["input_ids"][0].tolist() + tokens])
    for name in {"token_type_ids", "mm_token_type_ids"} & inputs.keys():
        inputs[name] = torch.nn.functional.pad(inputs[name], (0, len(tokens)))
    logits = model(**inputs | {"input_ids": ids, "attention_mask": torch.ones_like(ids)}).logits
    *steps, last = logits[0, -len(tokens) - 1 :].log_softmax(-1)
    ends = [tokenizer.eos_token_id, *tokenizer("\n", add_special_tokens=False).input_ids]
    path = sum(step[token] for step, token in zip(steps, tokens, strict=True))
    return (path + last[ends].logsumexp(0)).item()


@pytest.mark.parametrize(
    ("model", "settings"),
    [("tiny_llama", {}), ("tiny_llama", {"fast": True, "dtype": "float32"}), ("tiny_gpt2", {})],
)
def test_likelihoods_are_those_of_plain_passes_and_change_no_reply(
    local, request, no_pruning, model, settings
):
    directory = request.getfixturevalue(model)
    reasoner = local(directory, **settings).reasoner
    model = transformers.AutoModelForCausalLM.from_pretrained(directory)
    replies = reasoner.generate_and_score(PROMPTS, 16)
    assert_same(replies, reasoner.generate(PROMPTS, 16))
    assert reasoner.score_candidates(PROMPTS)[0] == pytest.approx(replies[0].likelihoods, abs=2e-3)
    assert replies[1].likelihoods is None
    for index, gap in ((0, " "), (2, "")):
        expected = [
            compute_teacher_forced_logprob(model, reasoner, PROMPTS[index], gap + text)
            for text in PROMPTS[index].candidates
        ]
        assert replies[index].likelihoods == pytest.approx(expected, abs=2e-3)


def test_a_chat_model_that_sees_the_photo_may_add_a_capital_and_a_stop(
    local, tiny_llava, tmp_path, no_pruning
):
    Image.new("RGB", (40, 30), "red").save(path := tmp_path / "red.png")
    prompts = [Prompt(text, image=path, candidates=("red", "<image>")) for text in ("Colour?", "What is it?")]
    reasoner = local(tiny_llava, "llava").reasoner
    variants = [(" red", " Red", " red.", " Red."), (" <image>", " <image>.")]
    for prompt, reply in zip(prompts, reasoner.generate_and_score(prompts, 16), strict=True):
        each = [
            [compute_teacher_forced_logprob(reasoner.model, reasoner, prompt, text) for text in texts]
            for texts in variants
        ]
        assert reply.likelihoods == pytest.approx([np.logaddexp.reduce(s) for s in each], abs=2e-3)


def test_a_batch_takes_one_step_and_pruned_candidates_none(local, tiny_llama, monkeypatch):
    steps, compute = [], Llama.compute_tree_logits
    monkeypatch.setattr(
        Llama,
        "compute_tree_logits",
        lambda *args, **kwargs: steps.append(args[1]) or compute(*args, **kwargs),
    )
    reasoner = local(tiny_llama).reasoner
    monkeypatch.setattr(candidates, "MIN_FIRST_LOGPROB", -torch.inf)
    whole = reasoner.generate_and_score(PROMPTS, 16)[0].likelihoods
    monkeypatch.setattr(candidates, "MIN_FIRST_LOGPROB", 0)
    bounds = reasoner.generate_and_score(PROMPTS, 16)[0].likelihoods
    assert [[len(tree.nodes) for tree in trees] for trees in steps] == [[12, 0, 5]]
    assert len(set(bounds)) == 1  # Each starts with a space.
    assert max(whole) < bounds[0]


def test_candidate_tree_shares_prefixes_and_isolates_branches():
    tree = TokenTree.from_paths([(5, 6, END_OF_LINE), (5, 7, END_OF_LINE), (6, END_OF_LINE), (END_OF_LINE,)])
    assert (tree.tokens, tree.depths) == ([5, 6, 7, 6], [0, 1, 1, 0])
    assert tree.attention_mask.tolist() == [[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]]


def test_a_candidate_is_one_line_and_no_longer_than_a_reply():
    tokenizer = CandidateTokenizer(byte_tokenizer(), [1], chat=False)
    assert tokenizer.tokenize_variants(" a\n b ", "Answer:", 16) == tokenizer.tokenize_variants(
        "a b", "Answer:", 16
    )
    assert tokenizer.tokenize_variants("a" * 1000, "Answer:", 4) == [
        tokenizer.tokenize_variants("aaa", "Answer:", 16)[0][:-1]
    ]


@pytest.mark.parametrize(
    ("family", "changes"), [("bloom", {}), ("mistral", {"sliding_window": 4, "num_key_value_heads": 4})]
)
def test_alibi_and_sliding_window_models_score_candidates(local, tmp_path, no_pruning, family, changes):
    config = transformers.AutoConfig.for_model(
        family, **SMALL, vocab_size=259, eos_token_id=1, initializer_range=0.3, **changes
    )
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / family)
    byte_tokenizer().save_pretrained(tmp_path / family)
    reasoner = local(tmp_path / family).reasoner
    replies = reasoner.generate_and_score(PROMPTS, 16)
    assert_same(replies, reasoner.generate(PROMPTS, 16))
    expected = [
        compute_teacher_forced_logprob(reasoner.model, reasoner, PROMPTS[0], " " + text)
        for text in PROMPTS[0].candidates
    ]
    assert replies[0].likelihoods == pytest.approx(expected, abs=2e-3)


def test_candidates_count_in_the_key_only_where_they_are_scored(local, tiny_llama, tmp_path):
    others = [replace(PROMPTS[0], candidates=texts) for texts in ((), ("dog",))]
    scoring = local(tiny_llama)
    custom = ReasonerClient(
        ReasonerConfig(), Cache(tmp_path), device="cpu", budget=Budget(0), custom=EchoReasoner()
    )
    assert scoring.complete(PROMPTS[:1]) == scoring.complete(PROMPTS[:1])  # Fresh, and stored.
    assert custom.complete(PROMPTS[:1])[0].likelihoods is None
    assert [caller.estimate(others).calls for caller in (scoring, custom)] == [2, 0]


def test_a_trimmed_prompt_keeps_its_candidates(local, tiny_llama):
    long = replace(PROMPTS[0], examples=("x" * 600, *PROMPTS[0].examples))
    trimmed, short = local(tiny_llama).complete([long, drop_examples(long, 1)])
    assert trimmed.dropped == 1
    assert trimmed.likelihoods == pytest.approx(short.likelihoods, abs=2e-3)


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_likelihoods(local, tiny_llama, no_pruning):
    cuda, cpu = (local(tiny_llama, device=device).complete(PROMPTS)[0] for device in ("cuda", "cpu"))
    assert cuda.likelihoods == pytest.approx(cpu.likelihoods, abs=2e-3)


@pytest.mark.models
def test_a_real_model_gives_its_own_reply_that_replys_probability(local):
    shot = "Question: What is the capital of Spain?\nAnswer: Madrid\n\n"
    query = "Question: What is the capital of France?\nAnswer:"
    prompt = Prompt(query, examples=(shot,), candidates=("Lyon", "Paris", "Paris Hilton"))
    (reply,) = local(SMOL).complete([prompt])
    assert reply.text == " Paris"
    assert reply.logprob <= reply.likelihoods[1] < 0
    assert max(reply.likelihoods[::2]) < reply.logprob - 3


@pytest.mark.models
def test_real_vision_model_prefers_the_candidate_in_the_photo(local, tmp_path):
    Image.fromarray(data.chelsea()).save(path := tmp_path / "photo.png")
    prompt = Prompt("What animal is this? Answer with a single word.", image=path, candidates=("dog", "cat"))
    dog, cat = local("HuggingFaceTB/SmolVLM-256M-Instruct", "llava").complete([prompt])[0].likelihoods
    assert dog < -3 < -1 < cat
