"""Collects generated tokens, and decides where each reply ends."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import StoppingCriteria

from grace.core.errors import ModelError
from grace.reasoners.base import Likelihoods, Reply

# A line that is a short answer: no markup, no colon at its end, and at most 5 words, or 2 before a full stop.
_SHORT_ANSWER = re.compile(r"(?![<◁\[#`]|\*\*\S+ \S+\*\*)(\S+(?: \S+){0,4}(?<![.:!,*])|\S+(?: \S+)?[.!])")


class ReplyCollector(StoppingCriteria):
    """Collects each row's tokens, up to and including the one that ends its reply.

    A completion ends at its first line break. A chat reply ends there only if that line is a short answer.
    Otherwise it runs to the end-of-text token, because the answer may follow an explanation.

    Args:
        tokenizer: The model's tokenizer.
        row_count: The batch size.
        eos_ids: The tokens that end a text.
        chat: Whether the model is a chat model.
    """

    def __init__(self, tokenizer: Any, row_count: int, eos_ids: Sequence[int], *, chat: bool) -> None:
        self.finished = [False] * row_count
        self._tokens: list[list[int]] = [[] for _ in range(row_count)]
        self._texts = [""] * row_count
        self._tokenizer = tokenizer
        self._eos_ids = eos_ids
        self._chat = chat
        self._skipped_ids = {  # Answer extraction needs the delimiters of a think block.
            id_
            for id_, token in tokenizer.added_tokens_decoder.items()
            if token.special and "think" not in token.content.lower()
        }

    def __call__(self, input_ids: Tensor, scores: Any, **_: Any) -> Tensor:
        """Adds the last column of `input_ids`, and tells `generate` which rows are finished."""
        for row, token in enumerate(input_ids[:, -1].tolist()):
            if not self.finished[row]:
                self.add_token(row, token)
        return torch.tensor(self.finished, device=input_ids.device)

    def add_token(self, row: int, token: int) -> None:
        """Appends `token` to the reply of `row`, and updates `finished`."""
        self._tokens[row].append(token)
        if token in self._eos_ids:
            self.finished[row] = True
            return
        text = self._tokenizer.decode([id_ for id_ in self._tokens[row] if id_ not in self._skipped_ids])
        if self._chat:  # It may start with a line break. In a completion, that is an empty answer.
            text = text.lstrip()
        line, newline, _rest = text.partition("\n")
        self.finished[row] = bool(newline and (not self._chat or _SHORT_ANSWER.fullmatch(line.strip())))
        self._texts[row] = line if self.finished[row] else text

    def build_replies(
        self, logprobs: Tensor, prompt_lengths: Sequence[int], likelihoods: Sequence[Likelihoods | None]
    ) -> list[Reply]:
        """Builds the replies once decoding has stopped.

        Args:
            logprobs: [rows, steps], of the chosen tokens. A reply's sum includes the token that ends it.
            prompt_lengths: Each prompt's token count.
            likelihoods: Each prompt's candidate likelihoods.

        Returns:
            One reply for each row. An unfinished one has the status `truncated`.

        Raises:
            ModelError: A log-probability is not finite.
        """
        replies = []
        for row, tokens in enumerate(self._tokens):
            logprob = logprobs[row, : len(tokens)].sum()
            if not logprob.isfinite():
                raise ModelError(
                    "The reasoner's scores are not numbers. Use --set reasoner.dtype=float32; "
                    "if it is that already, download the model again."
                )
            replies.append(
                Reply(
                    self._texts[row],
                    logprob.item(),
                    prompt_lengths[row],
                    len(tokens),
                    likelihoods=likelihoods[row],
                    status="ok" if self.finished[row] else "truncated",
                )
            )
        return replies
