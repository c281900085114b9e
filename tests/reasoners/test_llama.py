"""GRACE's forward pass against that of transformers, on tiny random weights."""

from copy import deepcopy
from itertools import accumulate, chain, pairwise

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from grace.compute import onednn
from grace.reasoners.kv_reuse.llama import Llama, count_kv_elements, find_incompatibility
from grace.reasoners.kv_reuse.prefixes import PrefixCache
from grace.reasoners.kv_reuse.splicing import PromptSegments, Splicer

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
}
SCALED = {"rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 128}
KINDS = {
    "llama": ("llama", {}),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}),
    "llama3": (
        "llama",
        {
            "rope_parameters": SCALED
            | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
        },
    ),
    "yarn": ("llama", {"rope_parameters": SCALED | {"rope_type": "yarn"}}),
    "mistral": ("mistral", {"sliding_window": None}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", {"head_dim": 16}),
}


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.inference_mode():
        yield


def build_models(kind="llama"):
    family, changes = KINDS[kind]
    config = AutoConfig.for_model(family, **SIZES | changes)
    assert find_incompatibility(config) is None
    model = AutoModelForCausalLM.from_config(config).eval()
    for weight in model.parameters():
        weight += 0.2 * torch.randn_like(weight)
    return model, Llama(deepcopy(model))


def sample_tokens(count):
    return torch.randint(50, (count,)).tolist()


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=1e-4)


def compute_last_logits(model, rows):
    return torch.stack([model(torch.tensor([row])).logits[0, -1] for row in rows])


@pytest.mark.parametrize("kind", KINDS)
def test_batched_and_incremental_logits_match_transformers(kind):
    model, llama = build_models(kind)
    first, second = [sample_tokens(n) for n in (1, 64, 131)], [sample_tokens(n) for n in (70, 1, 2)]
    caches = [llama.create_cache(140) for _ in first]
    assert_close(llama.compute_logits(llama.append_tokens(first, caches)), compute_last_logits(model, first))
    whole = [a + b for a, b in zip(first, second, strict=True)]
    assert_close(llama.compute_logits(llama.append_tokens(second, caches)), compute_last_logits(model, whole))
    assert caches[0].filled.numel() == 71 * count_kv_elements(model.config)


def test_the_result_is_the_same_without_onednn(monkeypatch):
    monkeypatch.setattr(onednn, "_is_onednn_faster", lambda *_, **__: False)
    test_batched_and_incremental_logits_match_transformers("biases")


def test_the_result_is_the_same_in_small_chunks(monkeypatch):
    monkeypatch.setattr("grace.reasoners.kv_reuse.llama._CHUNK_SIZE", 50)
    test_batched_and_incremental_logits_match_transformers("llama")


def test_recomputed_tokens_replace_their_keys_and_values():
    model, llama = build_models()
    rows, recomputed = [sample_tokens(90), sample_tokens(12)], [[0, 5, 6, 19], []]
    caches = [llama.create_cache(95), llama.create_cache(13)]
    llama.append_tokens([rows[0][:20], rows[1][:11]], caches)
    caches[0].states[..., recomputed[0], :] = 9
    assert_close(
        llama.compute_logits(llama.complete_caches(rows, recomputed, caches)),
        compute_last_logits(model, rows),
    )
    assert_close(
        llama.compute_logits(llama.append_tokens([[3], [3]], caches)),
        compute_last_logits(model, [[*row, 3] for row in rows]),
    )


def test_a_shared_prefix_is_prefilled_once(monkeypatch):
    model, llama = build_models()
    monkeypatch.setattr("grace.reasoners.kv_reuse.llama._CHUNK_SIZE", 7)
    forward, sizes = llama._forward, []

    def record_sizes(spans, *args, **kwargs):
        sizes.extend(len(span.positions) for span in spans)
        return forward(spans, *args, **kwargs)

    llama._forward = record_sizes
    start = sample_tokens(10)
    prompts = [[*start, 1, 2], [*start, 3, 4, 5], [*start, 3, 4, 5], start[:4]]
    cache, embeddings = PrefixCache(llama), [llama.embed_tokens(prompt) for prompt in prompts]
    hidden = torch.cat([cache.prefill(batch, 2)[0] for batch in (embeddings[:2], embeddings[2:])])
    assert_close(llama.compute_logits(hidden), compute_last_logits(model, prompts))
    assert sizes == [7, 5, 3, 1, 1]


@pytest.mark.parametrize("kind", ["llama", "yarn", "qwen3"])
def test_shifted_keys_equal_keys_computed_at_that_position(kind):
    model, llama = build_models(kind)
    row, original, shifted = sample_tokens(9), llama.create_cache(9), llama.create_cache(309)
    llama.append_tokens([row], [original])
    shifted.length = 300
    llama.append_shifted(shifted, original.filled, 0)
    output = model(torch.tensor([row]), position_ids=torch.arange(300, 309)[None], use_cache=True)
    layers = output.cache.layers
    assert_close(shifted.filled[0, ..., 300:, :], torch.cat([layer.keys for layer in layers]))
    assert_close(shifted.filled[1, ..., 300:, :], torch.cat([layer.values for layer in layers]))


def compute_masked_logits(model, segments, primer):
    """One pass, in which each example follows a copy of the header and the primer that only it sees."""
    prefix, parts = segments.header + primer, [segments.header, *segments.examples, segments.query]
    starts = [0, *accumulate(map(len, parts))]
    blocks = []  # Token, position, its block, and whether the query attends to it.
    for number, (part, (start, end)) in enumerate(zip(parts, pairwise(starts), strict=True)):
        if 0 < number < len(parts) - 1:
            blocks += [(t, start - len(prefix) + index, number, False) for index, t in enumerate(prefix)]
        blocks += [(t, index, number, True) for t, index in zip(part, range(start, end), strict=True)]
    ids, positions, block, visible = map(torch.tensor, zip(*blocks, strict=True))
    mask = ((block[:, None] == block) | ((block[:, None] == len(parts) - 1) & visible)).tril()
    return model(ids[None], position_ids=positions[None], attention_mask=mask[None, None]).logits[0, -1]


@pytest.mark.parametrize("primer", [(), (7, 8, 9)])
@pytest.mark.parametrize("kind", ["llama", "llama3", "yarn", "qwen3"])
def test_spliced_examples_equal_one_pass_under_a_block_mask(kind, primer):
    model, llama = build_models(kind)
    a, b, c, header, other, query = (tuple(sample_tokens(n)) for n in (5, 70, 1, 6, 3, 4))
    splicer = Splicer(llama, primer)
    prompts = [
        PromptSegments(header, [a, b, c], "abc", query),
        PromptSegments(header, [c, a, a, (), b], "caa-b", query),
        PromptSegments(header, [b, a], "ab", query),  # The same keys, with other tokens.
        PromptSegments(header, [(*primer[:2], *a), primer], "de", query),  # They start as the primer does.
        PromptSegments(other, [b, a], "ab", query),
        PromptSegments((), [b, a], "ab", query),
        PromptSegments(header, [], "", query),
    ]
    expected = torch.stack([compute_masked_logits(model, segments, primer) for segments in prompts])
    for batches in ([[segments] for segments in prompts], [prompts]):
        hidden = [
            llama.append_tokens([query] * len(batch), splicer.assemble_caches(batch, 3)) for batch in batches
        ]
        assert_close(llama.compute_logits(torch.cat(hidden)), expected)


def test_one_spliced_example_is_exact_and_two_are_not():
    model, llama = build_models()
    header, a, b, query = (tuple(sample_tokens(8)) for _ in range(4))
    gaps = []
    for examples in ([a], [a, b]):
        (cache,) = Splicer(llama).assemble_caches([PromptSegments(header, examples, examples, query)], 0)
        exact = compute_last_logits(model, [list(chain(header, *examples, query))])
        gaps.append((llama.compute_logits(llama.append_tokens([query], [cache])) - exact).abs().max())
    assert gaps[0] < 1e-4 < 1e-2 < gaps[1]


@pytest.mark.parametrize(
    ("family", "changes", "cause"),
    [
        ("gpt2", {}, "gpt2"),
        ("mistral", {"sliding_window": 64}, "sliding window"),
        ("qwen2", {"use_sliding_window": True}, "sliding window"),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 2.0}}, "length"),
        ("llama", {"quantization_config": {"quant_method": "gptq"}}, "quantised"),
    ],
)
def test_incompatible_models_are_detected(family, changes, cause):
    assert cause in find_incompatibility(AutoConfig.for_model(family, **changes))
