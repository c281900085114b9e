"""Evaluates a token tree after each prompt of a padded batch, with any decoder-only transformers model."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import batched
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, DynamicLayer

from grace.reasoners.decoding.candidates import Tokens, TokenTree

type _Node = tuple[int, Tokens]  # A row of the batch, and a path in that row's tree.

_MAX_BEAMS = 16  # Subtrees evaluated at once. Each holds a copy of its prompt's cache.


@dataclass(frozen=True, slots=True)
class PaddedPrefill:
    """The state of a model after the prefill of a left-padded batch.

    Attributes:
        model: The model.
        cache: The cache, which holds the prompts and nothing else.
        attention_mask: [rows, tokens].
        position_ids: [rows, tokens], or [axes, rows, tokens] as in Qwen-VL, or `None` as with ALiBi.
    """

    model: Any
    cache: DynamicCache
    attention_mask: Tensor
    position_ids: Tensor | None

    def compute_tree_logits(self, trees: Sequence[TokenTree]) -> Tensor:
        """Evaluates the trees, and leaves `cache` unchanged.

        Args:
            trees: One tree for each row.

        Returns:
            [nodes, vocabulary]: the logits after each node of each tree.
        """
        if (
            all(type(layer) is DynamicLayer for layer in self.cache.layers)
            and self.model.get_decoder()._supports_attention_backend
            and self.position_ids is not None
        ):
            return self._forward_with_tree_mask(trees, self.position_ids)
        nodes = [(row, path) for row, tree in enumerate(trees) for path in tree.nodes]
        logits: dict[_Node, Tensor] = {}
        for roots in batched((node for node in nodes if len(node[1]) == 1), _MAX_BEAMS):
            logits.update(self._forward_by_depth([node for node in nodes if (node[0], node[1][:1]) in roots]))
        return torch.stack([logits[node] for node in nodes])

    def _forward_with_tree_mask(self, trees: Sequence[TokenTree], position_ids: Tensor) -> Tensor:
        """One forward pass, for a model that keeps every token's keys and accepts any 4D mask."""
        sizes, length = torch.tensor([len(tree.nodes) for tree in trees]), self.attention_mask.shape[1]
        width, device = int(sizes.max()), self.attention_mask.device
        tokens, depths = torch.zeros(2, len(trees), width, dtype=torch.long)
        visible = torch.zeros(len(trees), width, length + width, dtype=torch.bool)
        visible[..., :length] = self.attention_mask[:, None].cpu()
        for row, (tree, size) in enumerate(zip(trees, sizes.tolist(), strict=True)):
            tokens[row, :size], depths[row, :size] = torch.tensor([tree.tokens, tree.depths])
            visible[row, :size, length : length + size] = tree.attention_mask
        mask = torch.where(visible[:, None], 0, torch.finfo(self.model.dtype).min)
        logits = self.model(
            input_ids=tokens.to(device),
            position_ids=position_ids[..., -1:] + 1 + depths.to(device),
            attention_mask=mask.to(device, self.model.dtype),
            cache=self.cache,
        ).logits
        self.cache.crop(-width)
        return logits[torch.arange(width) < sizes[:, None]]

    def _forward_by_depth(self, nodes: Sequence[_Node]) -> Iterator[tuple[_Node, Tensor]]:
        """One token a step, as in beam search, which sliding-window and recurrent layers also support."""
        cache, device = deepcopy(self.cache), self.attention_mask.device
        beams: list[_Node] = [(row, ()) for row in range(len(self.attention_mask))]
        for depth in range(1, max(len(path) for _, path in nodes) + 1):
            parents, beams = beams, [node for node in nodes if len(node[1]) == depth]
            cache.reorder_cache(torch.tensor([parents.index((row, path[:-1])) for row, path in beams]))
            rows = [row for row, _ in beams]
            inputs = {
                "input_ids": torch.tensor([path[-1:] for _, path in beams], device=device),
                "attention_mask": torch.nn.functional.pad(self.attention_mask[rows], (0, depth), value=1),
            }
            if self.position_ids is not None:
                inputs["position_ids"] = self.position_ids[..., rows, -1:] + depth
            yield from zip(beams, self.model(**inputs, cache=cache).logits[:, -1], strict=True)
