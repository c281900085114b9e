"""The only way to call a reasoner: no reply is lost, paid for twice or requested beyond the budget."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from grace.compute.cluster import require_ray
from grace.core.cache import Cache
from grace.core.config.answering import ReasonerConfig
from grace.core.errors import ConfigError
from grace.core.files import hash_file, hash_values
from grace.core.progress import track_progress
from grace.core.prompt import Prompt
from grace.reasoners.base import Reasoner, Reply
from grace.reasoners.client.budget import Budget, Estimate, Prices
from grace.reasoners.client.distributed_job import DistributedJob
from grace.reasoners.client.job import Job
from grace.reasoners.client.retry import RetryPolicy
from grace.reasoners.client.served_model import ServedModel
from grace.reasoners.client.store import ReplyFilter, ReplyStore
from grace.reasoners.failures import ReasonerError
from grace.reasoners.registry import CUSTOM, build_reasoner, check_reasoner_type, make_fast_error
from grace.text.extraction import is_bare_answer

log = logging.getLogger(__name__)

_DEFAULT_MAX_NEW_TOKENS = 16
_TOKEN_LIMIT_FACTOR = 4  # The growth of the token limit after a truncated reply.
_ANSWER_BYTES_PER_TOKEN = 2  # Half of the average for English, to allow for codes and other scripts.
_ANSWER_MARGIN_TOKENS = 8  # For a lead-in, punctuation and the end of the line.
_MAX_REPORTED_CAUSES = 3
_MAX_REPORTED_NAMES = 10


class ReasonerClient:
    """Calls a reasoner with a reply store, retries and a budget.

    Args:
        config: The reasoner's settings.
        cache: The cache that stores the replies.
        device: The torch device for a local model.
        budget: The budget that calls are charged to.
        custom: A reasoner to call instead of the one that `config` names.
        own_copy: A file in the run directory that also stores the replies.
        workers: The number of Ray workers for a preset that runs a local model.

    Attributes:
        config: The settings, with the preset's values filled in.
        calls: The number of new replies so far.
        served_model: The models that the server named in the replies last returned, if it named any.

    Raises:
        ConfigError: The settings are invalid, or `custom` is not a `Reasoner`.
    """

    def __init__(
        self,
        config: ReasonerConfig,
        cache: Cache,
        *,
        device: str,
        budget: Budget,
        custom: Reasoner | None = None,
        own_copy: Path | None = None,
        workers: int = 0,
    ) -> None:
        if custom is None:
            self.reasoner, self.config = build_reasoner(config, str(device))
        else:
            check_reasoner_type(custom)
            if config.fast:
                raise make_fast_error(custom.name)
            self.reasoner = custom
            self.config = config.model_copy(update={"name": CUSTOM, "model": custom.name})
        self.max_new_tokens = self.config.max_new_tokens or _DEFAULT_MAX_NEW_TOKENS
        self.budget = budget
        self.calls = 0
        self.served_model: str | None = None
        self._store = ReplyStore(cache, own_copy)
        self._workers = workers if self.reasoner.runs_on_workers and not custom else 0
        self._device = str(device)
        self._logged_warnings: set[str] = set()

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The reasoner's `identity`."""
        return self.reasoner.identity()

    @property
    def prices(self) -> Prices | None:
        """The token prices, or `None` if they are unknown."""
        if self.reasoner.free:
            return Prices(0, 0)
        if self.config.input_price is None or self.config.output_price is None:
            return None
        return Prices(self.config.input_price, self.config.output_price)

    def check(self) -> None:
        """Detects, without a call, what would stop the first one.

        Raises:
            GraceError: The model, the memory for it, the API key or the prices for a budget are missing.
        """
        if self.budget.max_cost is not None and self.prices is None:
            raise ConfigError(
                f"--max-cost needs the prices of {self.reasoner.name}, in dollars for a million tokens. "
                "Add --set reasoner.input_price=X --set reasoner.output_price=Y (0 for a free server)."
            )
        if self._workers:  # Each worker checks its own memory.
            require_ray()
            self.reasoner.render(Prompt(""))
        else:
            self.reasoner.check()

    def warn_if_photos_unsent(self) -> None:
        """Warns once if a server gets only text by default. Call it if any record has a photo."""
        if self.reasoner.server_url and self.config.send_photos is None:
            self._warn_once(
                f"{self.reasoner.name} at {self.reasoner.server_url} does not see the photos: it answers "
                "from their text descriptions. Add --send-photos to upload them to a vision model, or "
                "--no-send-photos to hide this warning."
            )

    def estimate(
        self, prompts: Sequence[Prompt], *, max_new_tokens: int | None = None, longest_answer: str = ""
    ) -> Estimate:
        """Estimates the next call for each prompt. It needs neither the network nor an API key.

        Args:
            prompts: As for `complete`.
            max_new_tokens: As for `complete`.
            longest_answer: As for `complete`.

        Returns:
            The calls, tokens and cost, without the retries of replies that will turn out truncated.
        """
        by_key = dict(zip(self._compute_keys(prompts, max_new_tokens), prompts, strict=True))
        stored = self._store.get(by_key)
        accept = self._make_reply_filter(stored.values(), len(by_key))
        replies = {key: reply for key, reply in stored.items() if accept(reply)}
        next_limits: dict[str, int] = {}
        for limit in reversed(self._list_token_limits(prompts, max_new_tokens, longest_answer)):
            next_limits |= dict.fromkeys(_select_pending(by_key, replies, limit), limit)
        prompt_tokens = sum(self.reasoner.count_tokens(by_key[key]) for key in next_limits)
        output_tokens = sum(next_limits.values())
        prices = self.prices if next_limits else Prices(0, 0)
        cost = prices.compute_cost(prompt_tokens, output_tokens) if prices else None
        return Estimate(len(next_limits), len(prompts) - len(next_limits), prompt_tokens, output_tokens, cost)

    def complete(
        self,
        prompts: Sequence[Prompt],
        *,
        max_new_tokens: int | None = None,
        longest_answer: str = "",
        label: str = "Answering",
        names: Sequence[str] = (),
    ) -> list[Reply]:
        """Gets a reply for each prompt, from the store or from the reasoner.

        A truncated reply is requested again with a higher token limit, up to `config.length_retries` times.

        Args:
            prompts: The prompts. Duplicates share one call.
            max_new_tokens: A token limit for this task, if it is higher than the config's.
            longest_answer: The longest expected answer, which the first token limit must hold. It is not
                part of the reply key.
            label: The progress bar's label.
            names: The name of each prompt, for the error message.

        Returns:
            One reply for each prompt. `logprob` and `openings` are `None` unless they describe the answer.

        Raises:
            ReasonerError: Some calls failed. The other replies are stored.
            BudgetError: The next call could exceed the budget.
        """
        keys = self._compute_keys(prompts, max_new_tokens)
        by_key = dict(zip(keys, prompts, strict=True))
        model = ServedModel(self.reasoner.fetch_model_fingerprint() if prompts else None)
        stored = model.replace_stale_replies(self._store.get(by_key, copy_to_run=True), self._store)
        accept = self._make_reply_filter(stored.values(), len(by_key))
        replies = {key: reply for key, reply in stored.items() if accept(reply)}
        limits = self._list_token_limits(prompts, max_new_tokens, longest_answer)
        request = partial(
            self._request_replies, by_key, limits, accept, label, dict(zip(keys, names, strict=False))
        )
        new_replies = request(replies, model)
        replies |= new_replies
        # A router names several models in one job, so only a single name identifies the served model.
        if len(model_names := _list_served_models(new_replies.values())) == 1:
            model = replace(model, name=model_names[0])
            replies = model.replace_stale_replies(replies, self._store)
            if len(replies) < len(by_key):
                replies |= request(replies, model)
        self.served_model = ", ".join(_list_served_models(replies.values())) or None
        return [_remove_wrapper_scores(replies[key]) for key in keys]

    def _request_replies(
        self,
        prompts: Mapping[str, Prompt],
        limits: Sequence[int],
        accept: ReplyFilter,
        label: str,
        names: Mapping[str, str],
        stored: Mapping[str, Reply],
        model: ServedModel,
    ) -> dict[str, Reply]:
        """Runs one job for each token limit that is needed, and returns the new replies."""
        new_replies: dict[str, Reply] = {}

        def is_usable(limit: int, reply: Reply) -> bool:
            return accept(reply) and model.matches_reply(reply) and not _is_truncated_below(reply, limit)

        for limit in limits:
            replies = {**stored, **new_replies}
            if not (pending := _select_pending(prompts, replies, limit)):
                continue
            self.check()
            self._announce_upload(pending.values())
            job = self._build_job(pending, limit, partial(is_usable, limit))
            total = len(prompts)
            with track_progress(label=label, unit="prompt", total=total, initial=total - len(pending)) as bar:
                job.run(bar.update)
            self.calls += job.calls
            new_replies |= job.replies
            if missing_count := total - len(replies | job.replies):
                raise ReasonerError(_format_failures(job.failures, total, missing_count, names))
            for cause in set(job.failures.values()):  # These prompts keep their truncated replies.
                self._warn_once(f"Cannot retry a truncated reply with {limit:,} tokens: {cause}")
        return new_replies

    def _build_job(self, prompts: dict[str, Prompt], limit: int, accept: ReplyFilter) -> Job | DistributedJob:
        if self._workers:
            return DistributedJob(
                prompts, self.reasoner, self.config, self._store, limit, self._workers, self._device
            )
        retry_policy = RetryPolicy(
            self.reasoner,
            self.budget,
            self.prices or Prices(0, 0),
            max_new_tokens=limit,
            retries=self.config.retries,
            retry_wait=self.config.retry_wait,
        )
        return Job(prompts, self.reasoner, retry_policy, self._store, accept)

    def _make_reply_filter(self, stored: Collection[Reply], prompt_count: int) -> ReplyFilter:
        """Returns a filter that rejects the stored refusals and empty replies that are worth another call.

        An unbilled refusal always is. Billed ones are only if they are the majority, which indicates a fault
        of the server and would otherwise fail every later run. Format 1 replies, without `token_limit`, stay.
        """

        def is_retryable(reply: Reply) -> bool:
            return reply.status in ("empty", "refused") and bool(reply.token_limit) and not self.reasoner.free

        retry_all = sum(map(is_retryable, stored)) > max(1, prompt_count / 2)
        return lambda reply: not (is_retryable(reply) and (retry_all or reply.prompt_tokens == 0))

    def _get_base_limit(self, max_new_tokens: int | None) -> int:
        """A task can raise the config's limit but not lower it, as a model may need the tokens to reason."""
        return max(self.max_new_tokens, max_new_tokens or 0)

    def _list_token_limits(
        self, prompts: Sequence[Prompt], max_new_tokens: int | None, longest_answer: str
    ) -> list[int]:
        """Returns the limit of the first call, and of each retry after a truncated reply."""
        base_limit = self._get_base_limit(max_new_tokens)
        answer_limit = len(longest_answer.encode()) // _ANSWER_BYTES_PER_TOKEN + _ANSWER_MARGIN_TOKENS
        limit = first_limit = max(base_limit, answer_limit if longest_answer else 0)
        windows = [self.reasoner.window(), self.config.window] if limit > base_limit and prompts else []
        if window := min(filter(None, windows), default=None):
            # One long answer in the pool must not cost every prompt its examples.
            longest_prompt = max(prompts, key=lambda prompt: len(prompt.text))
            first_limit = max(base_limit, min(limit, window - self.reasoner.count_tokens(longest_prompt)))
        retries = range(1, self.config.length_retries + 1)
        return [first_limit, *(max(limit * 2**n, base_limit * _TOKEN_LIMIT_FACTOR**n) for n in retries)]

    def _compute_keys(self, prompts: Sequence[Prompt], max_new_tokens: int | None) -> list[str]:
        """A prompt without uploaded or example photos has the same key as in format 1."""
        settings = hash_values(self.identity, self._get_base_limit(max_new_tokens))
        hashes = {path: hash_file(path) for path in {path for prompt in prompts for path in prompt.images}}
        keys = []
        for prompt in prompts:
            parts: list[Any] = [prompt.text, prompt.image and hashes[prompt.image]]
            if self.reasoner.scores_candidates:
                parts += prompt.candidates
            if any(prompt.example_images):
                parts.append([path and hashes[path] for path in prompt.example_images])
            if self._uploads_photos(prompt):
                parts.append({"photo_size": self.config.photo_size})
            keys.append(hash_values(settings, *parts))
        return keys

    def _uploads_photos(self, prompt: Prompt) -> bool:
        return bool(self.reasoner.server_url and self.reasoner.sees_photos and prompt.images)

    def _announce_upload(self, prompts: Collection[Prompt]) -> None:
        if any(map(self._uploads_photos, prompts)):
            owners = "questions' and the examples'" if self.reasoner.sees_example_photos else "questions'"
            self._warn_once(
                f"Uploading the {owners} photos to {self.reasoner.server_url}, at most "
                f"{self.config.photo_size:,} pixels a side and without their metadata."
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._logged_warnings:
            self._logged_warnings.add(message)
            log.warning("%s", message)


def _is_truncated_below(reply: Reply, limit: int) -> bool:
    return reply.status == "truncated" and (reply.token_limit or 0) < limit


def _select_pending(
    prompts: Mapping[str, Prompt], replies: Mapping[str, Reply], limit: int
) -> dict[str, Prompt]:
    """Returns the prompts that have no reply, or one that was truncated at a lower limit than `limit`."""
    return {
        key: prompt
        for key, prompt in prompts.items()
        if key not in replies or _is_truncated_below(replies[key], limit)
    }


def _list_served_models(replies: Collection[Reply]) -> list[str]:
    return sorted({reply.served_model for reply in replies if reply.served_model})


def _remove_wrapper_scores(reply: Reply) -> Reply:
    """Removes probabilities that describe thoughts, a long wrapper or a fragment instead of the answer."""
    has_scores = reply.logprob is not None or reply.openings
    if not has_scores or (reply.status in ("ok", "empty") and is_bare_answer(reply.text)):
        return reply
    return replace(reply, logprob=None, openings=None)


def _format_failures(
    failures: Mapping[str, str], total: int, missing_count: int, names: Mapping[str, str]
) -> str:
    failed_names = [names[key] for key in failures if key in names][:_MAX_REPORTED_NAMES]
    skipped_count = max(0, missing_count - len(failures))
    causes = Counter(failures.values()).most_common(_MAX_REPORTED_CAUSES)
    return "\n".join(
        [
            f"{len(failures):,} of {total:,} prompts failed"
            + (f", and {skipped_count:,} more were skipped as no call succeeded:" if skipped_count else ":"),
            *(f"  {count:,} × {cause}" for cause, count in causes),
            *([f"Among them: {', '.join(failed_names)}."] if failed_names else []),
            f"{total - missing_count:,} replies are stored. Run the same command again to retry the rest.",
        ]
    )
