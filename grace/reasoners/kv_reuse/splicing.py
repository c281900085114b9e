"""Assembles a prompt's KV cache from those of its examples, each computed once and independently.

An example is prefilled after the prompt's header and a fixed primer: other examples, which the query never
attends to. It is thus encoded as one of a series, as it would be in the prompt. A rotary key holds its
position only as a rotation, so one more rotation moves it to its position in any prompt.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, groupby

from torch import Tensor

from grace.reasoners.decoding.candidates import Tokens, count_common_tokens
from grace.reasoners.kv_reuse.llama import KVCache, Llama

_LABEL_TOKENS = 8  # Examples start with the same label, such as "Context:", which is prefilled only once.
_BUFFER_GROWTH = 1.1


@dataclass(frozen=True, slots=True)
class PromptSegments:
    """A prompt's tokens, split at the boundaries of its parts, with a cache key for each example."""

    header: Tokens
    examples: Sequence[Tokens]
    keys: Sequence[Hashable]
    query: Tokens
    answer_positions: Sequence[int] = ()

    @property
    def tokens(self) -> Tokens:
        """The tokens of the whole prompt."""
        return tuple(chain(self.header, *self.examples, self.query))


class Splicer:
    """Caches each example's keys and values until `evict_entries` removes them."""

    def __init__(self, llama: Llama, primer: Tokens = ()) -> None:
        self._llama = llama
        self._primer = primer
        self._header: Tokens | None = None
        self._primed = self._label = self._buffer = llama.create_cache(0)
        self._examples: dict[Hashable, tuple[Tokens, Tensor]] = {}

    def assemble_caches(self, prompts: Sequence[PromptSegments], spare_capacity: int) -> list[KVCache]:
        """Builds the cache of each prompt's header and examples.

        Args:
            prompts: The batch.
            spare_capacity: The number of tokens that each cache must be able to hold after the query.

        Returns:
            The caches. The next call reuses their memory: filling new memory costs several times as much.
        """
        empty_caches = iter(self._allocate([len(prompt.tokens) + spare_capacity for prompt in prompts]))
        caches = []
        for header, members in groupby(prompts, lambda prompt: prompt.header):
            self._set_header(header)
            states = self._get_or_compute_states(group := list(members))
            for prompt, cache in zip(group, empty_caches, strict=False):
                cache.append(self._primed.states[..., : len(header), :])
                for tokens in filter(None, prompt.examples):
                    self._llama.append_shifted(cache, states[tokens], self._primed.length)
                caches.append(cache)
        return caches

    def evict_entries(self, keys: Iterable[Hashable]) -> None:
        """Frees the examples with these `keys`."""
        for key in keys:
            self._examples.pop(key, None)

    def _allocate(self, capacities: list[int]) -> list[KVCache]:
        if self._buffer.capacity < sum(capacities):
            self._buffer = self._llama.create_cache(0)  # Frees the old buffer first.
            self._buffer = self._llama.create_cache(int(sum(capacities) * _BUFFER_GROWTH))
        return self._buffer.partition(capacities)

    def _set_header(self, header: Tokens) -> None:
        if header != self._header:
            primed = self._llama.create_cache(len(tokens := header + self._primer))
            label = self._llama.create_cache(_LABEL_TOKENS)
            if tokens:
                self._llama.append_tokens([tokens], [primed])
            if self._primer:
                self._llama.append_tokens([self._primer[:_LABEL_TOKENS]], [label], prefix=primed)
            self._header, self._primed, self._label, self._examples = header, primed, label, {}

    def _get_or_compute_states(self, prompts: list[PromptSegments]) -> dict[Tokens, Tensor]:
        """Indexed by tokens, not by key: the same text can tokenize differently beside another example."""
        pairs = [pair for p in prompts for pair in zip(p.keys, p.examples, strict=True) if pair[1]]
        states = dict(self._examples[key] for key, _ in pairs if key in self._examples)
        if missing := list(dict.fromkeys(tokens for _, tokens in pairs if tokens not in states)):
            states |= zip(missing, self._prefill_examples(missing), strict=True)
        self._examples |= {key: (tokens, states[tokens]) for key, tokens in pairs}
        return states

    def _prefill_examples(self, examples: list[Tokens]) -> list[Tensor]:
        caches, suffixes = [self._llama.create_cache(len(tokens)) for tokens in examples], []
        for tokens, cache in zip(examples, caches, strict=True):
            shared_length = count_common_tokens(self._primer[:_LABEL_TOKENS], tokens[:-1])
            cache.append(self._label.states[..., :shared_length, :])
            suffixes.append(tokens[shared_length:])
        self._llama.append_tokens(suffixes, caches, prefix=self._primed)
        return [cache.states for cache in caches]
