"""`--fast`: a causal model that prefills each example once, however many prompts contain it.

Only the best example and the other examples' answers are computed in each prompt's own context.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import accumulate, chain, pairwise
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from grace.compute.device import has_bfloat16
from grace.core.errors import ConfigError
from grace.core.files import hash_values
from grace.core.prompt import Prompt
from grace.reasoners.backends.causal import CausalReasoner
from grace.reasoners.control_tokens import escape_control_tokens
from grace.reasoners.decoding.candidates import Tokens
from grace.reasoners.kv_reuse.eviction import BeladyEvictionPolicy, order_by_shared_items
from grace.reasoners.kv_reuse.llama import KVCache, find_incompatibility
from grace.reasoners.kv_reuse.splicing import PromptSegments, Splicer

_METHOD_VERSION = 3  # Increment it when a change to the method changes its replies.
_IN_CONTEXT_COUNT = 1  # The number of best examples that are prefilled with the query, with full attention.
_BATCH_FRACTION = 0.15  # Of the memory, for a batch's KV caches, and again for its newly computed examples.
_MAX_PRIMER_TOKENS = 1024  # Never more than half the window.
_SAMPLE_SIZE = 20  # The number of prompts from which the mean example length is estimated.


class FastReasoner(CausalReasoner):
    """Prompt order and memory affect how often an example is prefilled, but not the replies."""

    primer_count = 8
    uses_llama = True

    @cached_property
    def dtype(self) -> torch.dtype:
        if self.config.dtype == "auto" and has_bfloat16(self.device):
            return torch.bfloat16
        return super().dtype

    def identity(self) -> dict[str, Any]:
        self._check_model()  # Every use of a reasoner starts here or in `check`, before a run is modified.
        return super().identity() | {"fast": _METHOD_VERSION, "primers": hash_values(self.primers)}

    def check(self) -> None:
        self._check_model()
        super().check()

    def _check_model(self) -> None:
        if reason := find_incompatibility(self.architecture):
            raise self._build_error(reason)
        self.split_prompt(Prompt("Query", "Header\n", ("Example\n",)), in_context_count=0)

    def _build_error(self, reason: str) -> ConfigError:
        return ConfigError(f"--fast cannot serve {self.name}: {reason}. Use --no-fast or another --model.")

    def plan(self, prompts: Sequence[Prompt]) -> list[int]:
        """Orders the prompts so that neighbours share examples, and resets the example cache."""
        token_capacity = self._compute_token_capacity()
        self.batch_tokens = token_capacity * _BATCH_FRACTION
        cache_tokens = token_capacity * (1 - 2 * _BATCH_FRACTION)
        lengths = [len(tokens) for p in prompts[:_SAMPLE_SIZE] for tokens in self.split_prompt(p).examples]
        requests = [prompt.examples[:-_IN_CONTEXT_COUNT] for prompt in prompts]
        order = order_by_shared_items(requests, int(cache_tokens / max(1, fmean(lengths or [1]))))
        self._steps = {prompts[index]: step for step, index in enumerate(order)}
        self._eviction_policy = BeladyEvictionPolicy((requests[index] for index in order), cache_tokens)
        self._splicer = Splicer(self.llama, self._tokenize_primers())
        return order

    def _prefill(self, prompts: Sequence[Prompt], spare_capacity: int) -> tuple[Tensor, list[KVCache]]:
        if "_steps" not in vars(self):
            self.plan(prompts)
        batch = [self.split_prompt(prompt) for prompt in prompts]
        caches = self._splicer.assemble_caches(batch, spare_capacity)
        # The batch's examples were loaded together, so they count as used at its last step.
        step = max(self._steps.get(prompt, 0) for prompt in prompts)
        sizes = {key: len(tokens) for p in batch for key, tokens in zip(p.keys, p.examples, strict=True)}
        self._splicer.evict_entries(self._eviction_policy.select_evictions(step, sizes))
        rows, recomputed = [p.tokens for p in batch], [p.answer_positions for p in batch]
        return self.llama.complete_caches(rows, recomputed, caches), caches

    def _tokenize_primers(self) -> Tokens:
        """As many whole primers as fit, tokenized as they are between other examples."""
        if not self.primers:
            return ()
        prompt = Prompt(self.primers[0], self.primers[0], self.primers)
        examples = self.split_prompt(prompt, in_context_count=0).examples
        limit = min(_MAX_PRIMER_TOKENS, self.architecture.max_position_embeddings // 2)
        return tuple(chain(*examples[: bisect_right(list(accumulate(map(len, examples))), limit)]))

    def split_prompt(self, prompt: Prompt, in_context_count: int = _IN_CONTEXT_COUNT) -> PromptSegments:
        """Tokenizes the whole prompt and splits the result, since separate parts would tokenize differently.

        Args:
            prompt: The prompt.
            in_context_count: The number of last examples that become part of the query.

        Returns:
            The segments.

        Raises:
            ConfigError: The tokenizer gives no offsets, or the chat template rewrites the text.
        """
        encoding = self.tokenize_prompt(prompt)
        keys = prompt.examples[: -in_context_count or None]
        parts = [prompt.header, *keys]
        if self.chat:
            parts = [escape_control_tokens(part, self.control_tokens) for part in parts]
        text, prefix = self.render(prompt), "".join(parts)
        start = text.find(prefix.lstrip()) - (len(prefix) - len(prefix.lstrip()))  # A chat template may trim.
        if not encoding.encodings or prefix.lstrip() not in text:
            raise self._build_error("its tokenizer or chat template hides where the examples are")
        # A special token that the tokenizer adds has no offset in the text, and takes the previous token's.
        offsets = list(accumulate((begin for begin, _ in encoding.encodings[0].offsets), max))
        find_token = partial(bisect_left, offsets, hi=len(offsets) - 1)  # The query needs at least one token.
        ends = [start + end for end in accumulate(map(len, parts))]
        bounds = pairwise([0, *map(find_token, ends), None])
        header, *examples, query = (tuple(encoding.input_ids[begin:end]) for begin, end in bounds)
        spans = [_find_answer_span(text, prompt.query, begin, end) for begin, end in pairwise(ends)]
        positions = [index for begin, end in spans for index in range(find_token(begin), find_token(end))]
        return PromptSegments(header, examples, keys, query, positions)


def _find_answer_span(text: str, query: str, begin: int, end: int) -> tuple[int, int]:
    """Locates the answer of the example `text[begin:end]`, with one character on either side.

    The answer is the rest of the line after the last word of `query`, such as "Answer:".
    """
    label = "".join(query.split()[-1:])
    if not label or (index := text.rfind(label, begin, end)) < 0:
        return end, end
    index += len(label)
    return index - 1, text.find("\n", index, end) + 1 or end
