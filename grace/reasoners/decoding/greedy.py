"""Greedy decoding with candidate scoring, by transformers' `generate` or by `Llama`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, GenerationConfig

from grace.reasoners.base import Likelihoods, Reply
from grace.reasoners.decoding.candidates import CandidateBatch
from grace.reasoners.decoding.padded_trees import PaddedPrefill
from grace.reasoners.decoding.replies import ReplyCollector
from grace.reasoners.kv_reuse.llama import KVCache, Llama


def build_greedy_config(model: Any, tokenizer: Any) -> GenerationConfig:
    """Returns a config with only the special tokens of `model`, whose own may sample or penalize repeats."""
    original = model.generation_config
    eos_ids = original.eos_token_id if isinstance(original.eos_token_id, list) else [original.eos_token_id]
    return GenerationConfig(
        do_sample=False,
        bos_token_id=original.bos_token_id,
        decoder_start_token_id=original.decoder_start_token_id,
        eos_token_id=sorted({*eos_ids, tokenizer.eos_token_id} - {None}) or None,
        pad_token_id=tokenizer.pad_token_id,
        return_dict_in_generate=True,
        output_logits=True,
    )


def decode_padded(
    model: Any,
    inputs: Mapping[str, Any],
    collector: ReplyCollector,
    candidates: CandidateBatch,
    max_new_tokens: int,
) -> list[Reply]:
    """Decodes a batch with any transformers model.

    Args:
        model: The model.
        inputs: Its inputs, padded on the left.
        collector: An empty collector with a row for each prompt.
        candidates: The candidates to score. A model without a `DynamicCache` scores none.
        max_new_tokens: The token limit.

    Returns:
        One reply for each prompt.
    """
    mask = inputs["attention_mask"]
    likelihoods: list[Likelihoods | None] = [None] * len(mask)

    def score_after_prefill(_model: Any, _args: Any, kwargs: dict[str, Any], output: Any) -> None:
        """A sliding-window or recurrent cache cannot be rewound, so scoring must precede decoding."""
        hook.remove()
        if isinstance(cache := output.get("cache"), DynamicCache):
            prefill = PaddedPrefill(model, cache, mask, kwargs.get("position_ids"))
            likelihoods[:] = candidates.compute_likelihoods(output.logits[:, -1], prefill.compute_tree_logits)

    with model.register_forward_hook(score_after_prefill, with_kwargs=True) as hook:
        output = model.generate(**inputs, max_new_tokens=max_new_tokens, stopping_criteria=[collector])
    logprobs = torch.stack([step.log_softmax(-1).amax(-1) for step in output.logits], 1)
    return collector.build_replies(logprobs.cpu(), mask.sum(1).tolist(), likelihoods)


def decode_unpadded(
    llama: Llama,
    hidden: Tensor,
    caches: Sequence[KVCache],
    collector: ReplyCollector,
    candidates: CandidateBatch,
    max_new_tokens: int,
) -> list[Reply]:
    """Decodes after a prefill by `llama`. A row leaves the batch as soon as its reply ends.

    Args:
        llama: The model.
        hidden: Each prompt's last hidden state.
        caches: Each prompt's KV cache, with spare capacity for its reply and for its candidate tree.
        collector: An empty collector with a row for each prompt.
        candidates: The candidates to score.
        max_new_tokens: The token limit.

    Returns:
        One reply for each prompt.
    """
    prompt_lengths = [cache.length for cache in caches]
    logprobs = torch.zeros(len(caches), max_new_tokens, device=hidden.device)
    rows = list(range(len(caches)))
    logits = llama.compute_logits(hidden)
    likelihoods = candidates.compute_likelihoods(logits, partial(llama.compute_tree_logits, caches=caches))
    for step in range(max_new_tokens):
        logprobs[rows, step] = logits.log_softmax(-1).amax(-1)
        chosen = dict(zip(rows, logits.argmax(-1).tolist(), strict=True))
        for row, token in chosen.items():
            collector.add_token(row, token)
        rows = [row for row in rows if not collector.finished[row]]
        if not rows or step + 1 == max_new_tokens:
            break
        hidden = llama.append_tokens([[chosen[row]] for row in rows], [caches[row] for row in rows])
        logits = llama.compute_logits(hidden)
    return collector.build_replies(logprobs.cpu(), prompt_lengths, likelihoods)
