"""Calls a reasoner on one batch: within the budget, with bounded retries, dropping examples if needed."""

import logging
import random
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from grace.core.prompt import Prompt
from grace.reasoners.base import Reasoner, Reply
from grace.reasoners.client.budget import Budget, Prices
from grace.reasoners.client.store import JobStoppedError
from grace.reasoners.failures import CallError, PromptTooLongError, ReasonerError, TransientError

log = logging.getLogger(__name__)

MAX_RETRY_AFTER = 600
_MAX_BACKOFF = 60
_CHAT_TEMPLATE_TOKENS = 64
_PHOTO_TOKEN_MARGIN = 4  # The same ratio of worst case to estimate as for text.


class RetryPolicy:
    """Shared by a job's threads, so that a Retry-After delays them all. Setting `stop` cancels its waits.

    Args:
        reasoner: The reasoner to call.
        budget: The budget that each call is charged to.
        prices: The reasoner's prices.
        max_new_tokens: The token limit of each reply.
        retries: The maximum number of retries after a `TransientError`.
        retry_wait: The delay before the first retry, in seconds.
    """

    def __init__(
        self,
        reasoner: Reasoner,
        budget: Budget,
        prices: Prices,
        *,
        max_new_tokens: int,
        retries: int,
        retry_wait: float,
    ) -> None:
        self.stop = threading.Event()
        self._reasoner = reasoner
        self._budget = budget
        self._prices = prices
        self._max_new_tokens = max_new_tokens
        self._retries = retries
        self._retry_wait = retry_wait
        self._resume_time = 0.0
        self._max_billed_cost = 0.0

    def request_replies(self, prompts: Sequence[Prompt]) -> list[Reply]:
        """Calls the reasoner. A single prompt that is too long loses a quarter of its examples until it fits.

        Args:
            prompts: One batch.

        Returns:
            One reply for each prompt, with `dropped` and `token_limit` set.

        Raises:
            CallError: The call failed, after any retries.
            ReasonerError: No call can succeed.
            BudgetError: The call could exceed the budget.
            JobStoppedError: `stop` was set.
        """
        batch, dropped = prompts, 0
        while True:
            try:
                replies = self._call_with_retries(batch)
                return [replace(r, dropped=dropped, token_limit=self._max_new_tokens) for r in replies]
            except PromptTooLongError:
                if len(batch) > 1 or not batch[0].examples:
                    raise
                dropped += max(1, len(batch[0].examples) // 4)
                batch = [prompts[0].drop_examples(dropped)]

    def _call_with_retries(self, prompts: Sequence[Prompt]) -> list[Reply]:
        for attempt in range(self._retries):
            try:
                return self._call_once(prompts)
            except TransientError as error:
                backoff = min(self._retry_wait * 2**attempt, _MAX_BACKOFF) * random.uniform(1, 1.25)
                if (delay := max(backoff, error.retry_after or 0)) >= 5:
                    log.info("Retrying in %.0f seconds: %s", delay, error)
            self.stop.wait(backoff)
        return self._call_once(prompts)

    def _call_once(self, prompts: Sequence[Prompt]) -> list[Reply]:
        while (delay := self._resume_time - time.monotonic()) > 0 and not self.stop.wait(delay):
            pass
        max_costs = [self._compute_max_cost(prompt) for prompt in prompts]
        reserved, cost = sum(max_costs), 0.0
        self._budget.reserve(reserved)
        try:
            if self.stop.is_set():
                raise JobStoppedError
            replies = self._reasoner.generate_and_score(prompts, self._max_new_tokens)
            if not _has_one_reply_each(replies, prompts):
                raise ReasonerError(
                    f"{self._reasoner.name}: generate must return one Reply for each prompt, in a list, "
                    "and each one's text must be a str."
                )
            cost = sum(map(self._compute_cost, replies, max_costs))
            return replies
        except CallError as error:
            cost = reserved if error.billed else 0.0
            if isinstance(error, TransientError) and error.retry_after:
                self._delay_calls(error, error.retry_after)
            raise
        finally:
            self._budget.settle(reserved, cost)

    def _delay_calls(self, error: CallError, seconds: float) -> None:
        if seconds > MAX_RETRY_AFTER:
            raise ReasonerError(
                f"{error} It requests a delay of {seconds:,.0f} seconds: run the same command again then."
            )
        self._resume_time = max(self._resume_time, time.monotonic() + seconds)

    def _compute_max_cost(self, prompt: Prompt) -> float:
        """Bounds a prompt's cost: a token is at least one byte, unless the server has already billed more."""
        photo_tokens = len(prompt.images) * self._reasoner.photo_tokens * _PHOTO_TOKEN_MARGIN
        tokens = len(prompt.text.encode()) + photo_tokens + _CHAT_TEMPLATE_TOKENS
        return max(self._prices.compute_cost(tokens, self._max_new_tokens), self._max_billed_cost)

    def _compute_cost(self, reply: Reply, max_cost: float) -> float:
        if reply.prompt_tokens is None or reply.output_tokens is None:
            return max_cost
        cost = self._prices.compute_cost(reply.prompt_tokens, reply.output_tokens)
        self._max_billed_cost = max(self._max_billed_cost, cost)
        return cost


def _has_one_reply_each(replies: object, prompts: Sequence[Prompt]) -> bool:
    """An invalid reply must not be stored, or it would still be returned after the reasoner is fixed."""
    return (
        isinstance(replies, Sequence)
        and len(replies) == len(prompts)
        and all(isinstance(reply, Reply) and isinstance(reply.text, str) for reply in replies)
    )
