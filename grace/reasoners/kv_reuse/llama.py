"""The forward pass of Llama and similar models, over sequences that each have their own KV cache.

The new tokens of all sequences go through the linear layers together, with no padding. Axes: l layers,
h key-value heads, g query heads for each of those, t cached tokens, n new tokens, d the head dimension.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Any

import torch
from torch import Tensor

from grace.compute.onednn import fuse_linears
from grace.reasoners.decoding.candidates import TokenTree

_MODEL_TYPES = ("llama", "mistral", "qwen2", "qwen3")
_STATIC_ROPE_TYPES = ("default", "linear", "llama3", "yarn")
_QUERY_BLOCK = 64  # Blockwise attention skips the masked half and keeps the scores in the CPU cache.
_CHUNK_SIZE = 512  # Tokens in one forward pass. More are no faster, and take more memory.
_COPY_COST = 8  # Copying keys and values takes as long as this many tokens' attention to them.


def find_incompatibility(config: Any) -> str | None:
    """Returns why `Llama` cannot run a model with this transformers config, or `None` if it can."""
    if config.model_type not in _MODEL_TYPES:
        return f"its type is {config.model_type}, not one of {', '.join(_MODEL_TYPES)}"
    if getattr(config, "sliding_window", None):
        return "its attention has a sliding window"
    if config.rope_parameters["rope_type"] not in _STATIC_ROPE_TYPES:
        return "its position encoding changes with the prompt's length"
    if getattr(config, "quantization_config", None):
        return "its weights are quantised"
    return None


def count_kv_elements(config: Any) -> int:
    """Returns the number of elements in one token's keys and values."""
    return 2 * config.num_hidden_layers * config.num_key_value_heads * _get_head_dim(config)


def _get_head_dim(config: Any) -> int:
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


@dataclass(slots=True)
class KVCache:
    """The keys and values of a sequence's first `length` tokens. The spare capacity holds finite values."""

    states: Tensor  # [2, l, h, capacity, d]
    length: int = 0

    @property
    def capacity(self) -> int:
        """The maximum `length`."""
        return self.states.shape[-2]

    @property
    def filled(self) -> Tensor:
        """A view of the first `length` tokens of `states`."""
        return self.states[..., : self.length, :]

    def append(self, states: Tensor) -> None:
        """Appends `states`, of shape [2, l, h, n, d]."""
        start, self.length = self.length, self.length + states.shape[-2]
        self.states[..., start : self.length, :] = states

    def partition(self, capacities: Sequence[int]) -> list["KVCache"]:
        """Returns empty caches with the given `capacities`, as views of this one's memory."""
        *outer, _, head_dim = self.states.shape
        sizes = [math.prod(outer) * capacity * head_dim for capacity in capacities]
        parts = self.states.view(-1)[: sum(sizes)].split(sizes)
        return [KVCache(part.view(*outer, -1, head_dim)) for part in parts]


@dataclass(frozen=True, slots=True)
class _Span:
    """New tokens for `cache`, stored from index `start`. Attention is causal unless `mask` is given."""

    cache: KVCache
    start: int
    embeddings: Tensor  # [n, hidden size]
    positions: Sequence[int]
    mask: Tensor | None = None  # Added to the last columns of the attention scores.
    recomputed: Tensor | None = None  # Indexes in `cache` that the first of the tokens overwrite.
    source: KVCache | None = None  # Where the `start` earlier tokens are copied from, layer by layer.

    @property
    def end(self) -> int:
        return self.start + len(self.positions) - (0 if self.recomputed is None else len(self.recomputed))


class _Layer:
    def __init__(self, layer: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self.attention_norm, self.mlp_norm = layer.input_layernorm, layer.post_attention_layernorm
        self.qkv = fuse_linears(attention.q_proj, attention.k_proj, attention.v_proj)
        self.q_norm: Callable[[Tensor], Tensor] = getattr(attention, "q_norm", torch.nn.Identity())
        self.k_norm: Callable[[Tensor], Tensor] = getattr(attention, "k_norm", torch.nn.Identity())
        self.out = fuse_linears(attention.o_proj)
        self.gate, self.up, self.down = map(fuse_linears, (mlp.gate_proj, mlp.up_proj, mlp.down_proj))
        self.activation = mlp.act_fn


class Llama:
    """A decoder for inference.

    Args:
        model: A transformers model. Its decoder's layers are moved out one at a time, so that memory holds
            the weights once.
    """

    @torch.inference_mode()
    def __init__(self, model: Any) -> None:
        config, decoder = model.config.get_text_config(), model.get_decoder()
        self.dtype, self.device = model.dtype, model.device
        self._heads, self._kv_heads = config.num_attention_heads, config.num_key_value_heads
        self._group, self._head_dim = self._heads // self._kv_heads, _get_head_dim(config)
        self._embedding, self._rotary, self._norm = decoder.embed_tokens, decoder.rotary_emb, decoder.norm
        self._layers = [_Layer(decoder.layers.pop(0)) for _ in range(len(decoder.layers))]
        self._head = fuse_linears(model.lm_head)
        self._causal_mask = self._build_mask(torch.ones(_QUERY_BLOCK, _QUERY_BLOCK, dtype=torch.bool).tril())

    def create_cache(self, capacity: int) -> KVCache:
        """Returns an empty cache for up to `capacity` tokens."""
        shape = (2, len(self._layers), self._kv_heads, capacity, self._head_dim)
        return KVCache(torch.zeros(shape, dtype=self.dtype, device=self.device))

    def embed_tokens(self, tokens: Sequence[int]) -> Tensor:
        """Returns the input embeddings of `tokens`, of shape [n, hidden size]."""
        return self._embedding(torch.tensor(tokens, dtype=torch.long, device=self.device))

    def compute_logits(self, hidden: Tensor) -> Tensor:
        """Returns the float32 logits for the last layer's `hidden` states."""
        return self._head(self._norm(hidden)).float()

    def append_shifted(self, cache: KVCache, states: Tensor, start: int) -> None:
        """Appends keys and values that were computed at other positions, and rotates the keys to match.

        Args:
            cache: The cache to extend.
            states: [2, l, h, n, d].
            start: The position at which the first token of `states` was computed.
        """
        angles = (self._rotary.inv_freq.float() * (cache.length - start)).repeat(2)
        rotation = _apply_rope(torch.eye(self._head_dim, device=self.device), angles.cos(), angles.sin())
        cache.length += states.shape[-2]
        keys, values = cache.filled[..., -states.shape[-2] :, :]
        keys[:], values[:] = states[0] @ rotation.to(self.dtype), states[1]

    def append_tokens(
        self, rows: Sequence[Sequence[int]], caches: Sequence[KVCache], prefix: KVCache | None = None
    ) -> Tensor:
        """Appends one or more tokens to each cache.

        Args:
            rows: The new tokens of each sequence.
            caches: The cache of each sequence.
            prefix: A cache that precedes every sequence. It is not changed.

        Returns:
            The last hidden state of each sequence.
        """
        offset, spans = prefix.length if prefix else 0, []
        for row, cache in zip(rows, caches, strict=True):
            positions = range(offset + cache.length, offset + cache.length + len(row))
            spans.append(_Span(cache, cache.length, self.embed_tokens(row), positions))
        return self._append_spans(spans, prefix)

    def prefill(
        self, embeddings: Sequence[Tensor], caches: Sequence[KVCache], sources: Sequence[KVCache]
    ) -> Tensor:
        """Fills empty caches, and copies the prefix of each from another cache.

        Args:
            embeddings: The input embeddings of each whole sequence.
            caches: An empty cache for each sequence.
            sources: For each sequence, a cache of a proper prefix of it. This may be a view of an earlier
                member of `caches`, so that a batch computes a shared prefix once.

        Returns:
            The last hidden state of each sequence.
        """
        spans, last_indexes = [], []
        for inputs, cache, source in zip(embeddings, caches, sources, strict=True):
            for start in range(source.length, len(inputs), _CHUNK_SIZE):
                chunk = inputs[start : start + _CHUNK_SIZE]
                positions = range(start, start + len(chunk))
                copied = source if start == source.length else None
                spans.append(_Span(cache, start, chunk, positions, source=copied))
            last_indexes.append(len(spans) - 1)
        return self._append_spans(spans)[last_indexes]

    def complete_caches(
        self, rows: Sequence[Sequence[int]], recomputed: Sequence[Sequence[int]], caches: Sequence[KVCache]
    ) -> Tensor:
        """Appends the tokens that each cache lacks, and recomputes some that it has.

        Args:
            rows: All tokens of each sequence.
            recomputed: For each sequence, the cached positions to recompute.
            caches: The cache of a prefix of each sequence.

        Returns:
            The last hidden state of each sequence.
        """
        spans = []
        for row, stale, cache in zip(rows, recomputed, caches, strict=True):
            positions = [*stale, *range(cache.length, len(row))]
            mask = self._build_mask(torch.arange(len(row)) <= torch.tensor(positions)[:, None])
            indexes = torch.tensor(stale, dtype=torch.long, device=self.device)
            embeddings = self.embed_tokens([row[position] for position in positions])
            spans.append(_Span(cache, cache.length, embeddings, positions, mask, indexes))
        return self._append_spans(spans)

    def compute_tree_logits(self, trees: Sequence[TokenTree], caches: Sequence[KVCache]) -> Tensor:
        """Evaluates a tree after each sequence.

        Args:
            trees: One tree for each sequence.
            caches: The cache of each sequence. Only its spare capacity changes.

        Returns:
            [nodes, vocabulary]: the logits after each node of each tree.
        """
        spans = []
        for tree, cache in zip(trees, caches, strict=True):
            if tree.nodes:
                positions = [cache.length + depth for depth in tree.depths]
                mask = self._build_mask(tree.attention_mask)
                spans.append(_Span(cache, cache.length, self.embed_tokens(tree.tokens), positions, mask))
        return self.compute_logits(self._forward(spans, None, last_only=False))

    def _build_mask(self, visible: Tensor) -> Tensor:
        """Converts a boolean mask [n, t] to an additive one [n·g, t]."""
        mask = torch.where(visible, 0, -torch.inf).to(self.device, self.dtype)
        return mask.repeat_interleave(self._group, 0)

    def _append_spans(self, spans: Sequence[_Span], prefix: KVCache | None = None) -> Tensor:
        hidden = self._forward(spans, prefix, last_only=True)
        for span in spans:
            span.cache.length = span.end
        return hidden

    def _forward(self, spans: Sequence[_Span], prefix: KVCache | None, *, last_only: bool) -> Tensor:
        ends = accumulate(len(span.positions) for span in spans)
        chunks = groupby(zip(ends, spans, strict=True), lambda pair: (pair[0] - 1) // _CHUNK_SIZE)
        return torch.cat(
            [self._forward_chunk([span for _, span in chunk], prefix, last_only) for _, chunk in chunks]
        )

    def _forward_chunk(self, spans: Sequence[_Span], prefix: KVCache | None, last_only: bool) -> Tensor:
        sizes, ends = [len(span.positions) for span in spans], [span.end for span in spans]
        x = torch.cat([span.embeddings for span in spans])
        positions = torch.tensor([[index for span in spans for index in span.positions]], device=self.device)
        cos, sin = (part[0, :, None] for part in self._rotary(x, positions))  # [n, 1, d]
        for index, layer in enumerate(self._layers):
            qkv = layer.qkv(layer.attention_norm(x)).unflatten(1, (-1, self._head_dim))
            q, k, v = qkv.split([self._heads, self._kv_heads, self._kv_heads], 1)
            q = _apply_rope(layer.q_norm(q), cos, sin).mul_(self._head_dim**-0.5)
            new = torch.stack([_apply_rope(layer.k_norm(k), cos, sin), v]).transpose(1, 2)  # [2, h, n, d]
            parts = new.split(sizes, 2)
            if last_only and layer is self._layers[-1]:  # From here on, the other tokens affect nothing.
                last = [end - 1 for end in accumulate(sizes)]
                x, q, sizes = x[last], q[last], [1] * len(sizes)
            q = q.unflatten(1, (self._kv_heads, self._group)).transpose(0, 1).flatten(1, 2)  # [h, n·g, d]
            outputs: list[Tensor] = []
            for span, part, rows, end in zip(
                spans, parts, q.split([size * self._group for size in sizes], 1), ends, strict=True
            ):
                states = span.cache.states[:, index]
                if span.source is not None:
                    states[:, :, : span.start] = span.source.filled[:, index]
                states[:, :, span.start : end] = part[:, :, span.start - end :]
                if span.recomputed is not None:
                    states[:, :, span.recomputed] = part[:, :, : len(span.recomputed)]
                if prefix:
                    states = torch.cat([prefix.filled[:, index], states], 2)
                outputs += self._attend(rows, states, end + (prefix.length if prefix else 0), span.mask)
            x += layer.out(torch.cat(outputs, 1).unflatten(1, (-1, self._group)).transpose(0, 1).flatten(1))
            normed = layer.mlp_norm(x)
            x += layer.down(layer.activation(layer.gate(normed)).mul_(layer.up(normed)))
        return x

    def _attend(self, q: Tensor, states: Tensor, end: int, mask: Tensor | None) -> Iterator[Tensor]:
        """Attention for the tokens just before `end`. Queries of one key head are stacked: [h, n·g, d]."""
        end -= q.shape[1] // self._group
        for block in q.split(_QUERY_BLOCK * self._group, 1) if mask is None else [q]:
            n = block.shape[1] // self._group
            end += n
            # A 16-bit product copies a slice first, so including the masked spare capacity can be faster.
            includes_spare = (states.shape[2] - end) * n <= _COPY_COST * end
            keys, values = states if includes_spare else states[:, :, :end]
            scores = torch.bmm(block, keys.mT)  # [h, n·g, t]
            scores[..., end:] = -torch.inf
            if n > 1:
                block_mask = self._causal_mask[: n * self._group, :n] if mask is None else mask
                scores[..., end - block_mask.shape[1] : end] += block_mask
            yield torch.bmm(scores.softmax(-1), values)


def _apply_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The rotary position encoding (Su et al. 2021), which pairs each head's two halves."""
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1).mul_(sin).addcmul_(x, cos)
