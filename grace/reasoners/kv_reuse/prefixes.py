"""Prefill with prefix KV caching: reuse the longest prefix shared with the previous prompt."""

from collections.abc import Sequence

from torch import Tensor

from grace.reasoners.kv_reuse.llama import KVCache, Llama


class PrefixCache:
    """Keeps only the last prompt: in sorted order, no earlier one shares a longer prefix with the next."""

    def __init__(self, llama: Llama) -> None:
        self._llama = llama
        self._previous = llama.embed_tokens([]), llama.create_cache(0)

    def prefill(self, prompts: Sequence[Tensor], spare_capacity: int) -> tuple[Tensor, list[KVCache]]:
        """Computes the keys and values of a batch.

        Args:
            prompts: Each prompt's input embeddings, which unlike its tokens tell one photo from another.
            spare_capacity: The number of further tokens that each cache must be able to hold.

        Returns:
            Each prompt's last hidden state, and its cache.
        """
        caches = [self._llama.create_cache(len(prompt) + spare_capacity) for prompt in prompts]
        entries, sources = [self._previous, *zip(prompts, caches, strict=True)], []
        for prompt, (previous, cache) in zip(prompts, entries, strict=False):
            length = min(len(previous), len(prompt) - 1)  # The last token is needed for its hidden state.
            shared_length = (prompt[:length] == previous[:length]).all(1).cumprod(0).sum()
            sources.append(KVCache(cache.states, int(shared_length)))
        hidden = self._llama.prefill(prompts, caches, sources)
        self._previous = entries[-1]  # Only now: a prefill that runs out of memory leaves partial caches.
        return hidden, caches
