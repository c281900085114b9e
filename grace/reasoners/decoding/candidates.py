"""Candidate likelihoods: the log-probability that a model's reply is exactly each candidate answer.

A prompt's candidates form a prefix tree of tokens, which is evaluated on the prompt's KV cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix
from typing import Any, Self

import torch
from torch import Tensor

from grace.reasoners.base import Likelihoods, list_reply_variants

type Tokens = tuple[int, ...]

END_OF_LINE = -1  # Represents every token that ends a line or the text.
MIN_FIRST_LOGPROB = -9.0  # A variant whose first token is below this gets that token's value, an upper bound.


class CandidateTokenizer:
    """Tokenizes candidates as a reply would contain them.

    Args:
        tokenizer: The model's tokenizer.
        eos_ids: The tokens that end a text.
        chat: Whether the model is a chat model.
    """

    def __init__(self, tokenizer: Any, eos_ids: Sequence[int], *, chat: bool) -> None:
        self._tokenizer = tokenizer
        self._eos_ids = eos_ids
        self._chat = chat

    @cached_property
    def line_end_ids(self) -> list[int]:
        """The tokens that `END_OF_LINE` represents."""
        texts = self._tokenizer.batch_decode([[token] for token in range(self._tokenizer.vocab_size)])
        return sorted({*self._eos_ids, *(token for token, text in enumerate(texts) if text.startswith("\n"))})

    def tokenize_variants(self, candidate: str, prompt: str, max_tokens: int | None) -> list[Tokens]:
        """Tokenizes each reply that counts as `candidate`.

        Args:
            candidate: A candidate answer.
            prompt: The rendered prompt, whose last character decides whether a space precedes the reply.
            max_tokens: The length at which a variant is truncated, as a reply is.

        Returns:
            The tokens of each variant, followed by `END_OF_LINE`.
        """
        texts = list_reply_variants(candidate, chat=self._chat)
        # A tokenizer may treat the start of a text specially, so a placeholder prompt ending is prepended.
        prefix, separator = ("\n", "") if prompt[-1:].isspace() or not texts[0] else (":", " ")
        prefix_ids, *rows = self._tokenizer(
            [prefix, *(prefix + separator + text for text in texts)],
            add_special_tokens=False,
            split_special_tokens=True,
            verbose=False,
        ).input_ids
        return [(*row[count_common_tokens(prefix_ids, row) :], END_OF_LINE)[:max_tokens] for row in rows]


def count_common_tokens(first: Sequence[int], second: Sequence[int]) -> int:
    """Returns the length of the longest common prefix of two sequences of the same type."""
    return len(commonprefix([first, second]))  # type: ignore[list-item]  # noqa: RUF071 - not paths


@dataclass(frozen=True, slots=True)
class TokenTree:
    """A prefix tree of continuations. A node is the path to it, and comes after its parent."""

    nodes: Sequence[Tokens]

    @classmethod
    def from_paths(cls, paths: Sequence[Tokens]) -> Self:
        """Returns the tree of the input tokens that score `paths`: all but the last of each."""
        return cls(list(dict.fromkeys(path[:end] for path in paths for end in range(1, len(path)))))

    @property
    def tokens(self) -> list[int]:
        """The token at each node."""
        return [node[-1] for node in self.nodes]

    @property
    def depths(self) -> list[int]:
        """The depth of each node, from 0."""
        return [len(node) - 1 for node in self.nodes]

    @property
    def attention_mask(self) -> Tensor:
        """[n, n]: whether the column's node is on the path to the row's."""
        rows = [[node[: len(other)] == other for other in self.nodes] for node in self.nodes]
        return torch.tensor(rows, dtype=torch.bool).view(len(rows), len(rows))


@dataclass(frozen=True, slots=True)
class CandidateBatch:
    """The tokenized candidates of a batch. `rows` is indexed by prompt, candidate and variant."""

    rows: Sequence[Sequence[Sequence[Tokens]]]
    line_end_ids: Sequence[int]

    @property
    def max_tree_size(self) -> int:
        """The largest node count that a prompt's tree can have."""
        trees = (TokenTree.from_paths([path for paths in row for path in paths]) for row in self.rows)
        return max(len(tree.nodes) for tree in trees)

    def compute_likelihoods(
        self, logits: Tensor, compute_tree_logits: Callable[[list[TokenTree]], Tensor]
    ) -> list[Likelihoods | None]:
        """Sums the probabilities of each candidate's variants.

        Args:
            logits: [prompts, vocabulary], for the first token of each reply.
            compute_tree_logits: Maps one tree for each prompt to the logits after every node, in order.

        Returns:
            For each prompt, its candidates' log-probabilities, or `None` if it has no candidates.
        """
        if not any(self.rows):
            return [None] * len(self.rows)
        first_logprobs = self._compute_logprobs(logits)
        rows = [
            [{path if first[path[0]] > MIN_FIRST_LOGPROB else path[:1] for path in paths} for paths in row]
            for row, first in zip(self.rows, first_logprobs, strict=True)
        ]
        trees = [TokenTree.from_paths(sorted(set().union(*row))) for row in rows]
        has_nodes = any(tree.nodes for tree in trees)
        node_logprobs = iter(self._compute_logprobs(compute_tree_logits(trees)) if has_nodes else ())
        likelihoods: list[Likelihoods | None] = []
        for row, first, tree in zip(rows, first_logprobs, trees, strict=True):
            logprobs = {(): first} | {node: next(node_logprobs) for node in tree.nodes}
            likelihoods.append(tuple(_sum_paths(paths, logprobs) for paths in row) or None)
        return likelihoods

    def _compute_logprobs(self, logits: Tensor) -> Tensor:
        """Appends a last column for `END_OF_LINE`."""
        logprobs = logits.float().log_softmax(-1)
        return torch.cat([logprobs, logprobs[:, self.line_end_ids].logsumexp(-1, keepdim=True)], 1).cpu()


def _sum_paths(paths: set[Tokens], logprobs: dict[Tokens, Tensor]) -> float:
    """`logprobs` maps a node to the distribution of the next token."""
    sums = [
        sum(logprobs[path[:index]][token].item() for index, token in enumerate(path))
        for path in sorted(paths)
    ]
    return torch.tensor(sums).logsumexp(0).item()
