"""A `Job` distributed over Ray workers. Each runs a job on a shard of the prompts; this process stores."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from grace.compute.workers import map_batches
from grace.core.config.answering import ReasonerConfig
from grace.core.prompt import Prompt
from grace.reasoners.base import Reasoner, Reply
from grace.reasoners.client.budget import Budget, Prices
from grace.reasoners.client.job import Job
from grace.reasoners.client.retry import RetryPolicy
from grace.reasoners.client.store import ReplyStore
from grace.reasoners.failures import ReasonerError
from grace.reasoners.kv_reuse.eviction import order_by_shared_items
from grace.reasoners.registry import build_reasoner

_SHARD_SIZE = 256  # Prompts. With more, some workers would be idle at the end.
_FAST_SHARD_SIZE = 20_000  # With --fast an example is prefilled once per shard, so shards are large.
_CACHED_EXAMPLE_COUNT = 2_000  # Approximately the capacity of a worker's KV cache.


class _Shard(NamedTuple):
    prompts: dict[str, Prompt]
    failure_times: dict[str, int]


class _BatchResult(NamedTuple):
    replies: dict[str, Reply]
    failures: dict[str, str]


def split_into_shards(prompts: Mapping[str, Prompt], workers: int, *, fast: bool) -> list[list[str]]:
    """Splits the prompts into shards of similar size.

    Args:
        prompts: The prompts by reply key.
        workers: The number of workers.
        fast: Whether adjacent prompts should share examples. Otherwise they share a prefix.

    Returns:
        The keys of each shard.
    """
    keys = sorted(prompts, key=lambda key: (prompts[key].header, prompts[key].examples, prompts[key].query))
    if fast:
        order = order_by_shared_items([prompts[key].examples for key in keys], _CACHED_EXAMPLE_COUNT)
        keys = [keys[index] for index in order]
    shard_size = _FAST_SHARD_SIZE if fast else _SHARD_SIZE
    count = min(len(keys), workers * math.ceil(len(keys) / workers / shard_size))
    return [keys[index * len(keys) // count : (index + 1) * len(keys) // count] for index in range(count)]


@dataclass
class DistributedJob:
    """Has the same results as a `Job`. `reasoner` is this process's instance, which loads no weights."""

    prompts: Mapping[str, Prompt]
    reasoner: Reasoner
    config: ReasonerConfig
    store: ReplyStore
    max_new_tokens: int
    workers: int
    device: str
    replies: dict[str, Reply] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def calls(self) -> int:
        """The number of new replies."""
        return len(self.replies)

    def run(self, advance: Callable[[int], object]) -> None:
        """Processes the prompts, and calls `advance` with the number that each batch completed."""
        identity = self.reasoner.identity()
        config = self.config.model_copy(update={"dtype": identity["dtype"].removeprefix("torch.")})
        build_worker = partial(_Worker, config, self.reasoner.primers, identity, self.max_new_tokens)
        shards = [
            _Shard({key: self.prompts[key] for key in keys}, self.store.get_failure_times(keys))
            for keys in split_into_shards(self.prompts, self.workers, fast=config.fast)
        ]
        with closing(map_batches(build_worker, shards, workers=self.workers, device=self.device)) as results:
            for replies, failures in results:
                self.store.put(replies)
                if failures:
                    self.store.record_failures(failures)
                self.replies |= replies
                self.failures |= failures
                advance(len(replies) + len(failures))


class _ReplyBuffer(ReplyStore):
    """A worker's in-memory store, which holds only the results of the current batch."""

    def __init__(self, failure_times: dict[str, int]) -> None:
        self.replies: dict[str, Reply] = {}
        self.failed_keys: list[str] = []
        self._failure_times = failure_times

    def get(self, *_: Any, **__: Any) -> dict[str, Reply]:
        return {}

    def put(self, replies: Mapping[str, Reply]) -> None:
        self.replies |= replies

    def record_failures(self, keys: Collection[str]) -> None:
        self.failed_keys += keys

    def get_failure_times(self, keys: Collection[str]) -> dict[str, int]:
        return self._failure_times


class _Worker:
    def __init__(
        self,
        config: ReasonerConfig,
        primers: tuple[str, ...],
        identity: dict[str, Any],
        max_new_tokens: int,
        device: str,
    ) -> None:
        self._reasoner, _ = build_reasoner(config, device)
        self._reasoner.primers = primers
        if self._reasoner.identity() != identity:  # Its replies would be stored under the wrong keys.
            raise ReasonerError(
                f"A worker has another version of {config.model} than this machine. Give them all the same."
            )
        self._reasoner.check()
        limits = {"max_new_tokens": max_new_tokens, "retries": config.retries}
        self._build_retry_policy = partial(
            RetryPolicy, self._reasoner, Budget(None), Prices(0, 0), retry_wait=config.retry_wait, **limits
        )

    def __call__(self, shard: _Shard) -> Iterator[_BatchResult]:
        buffer = _ReplyBuffer(shard.failure_times)
        job = Job(shard.prompts, self._reasoner, self._build_retry_policy(), buffer)
        for _ in job.process_batches():
            yield _BatchResult(buffer.replies, {key: job.failures[key] for key in buffer.failed_keys})
            buffer.replies, buffer.failed_keys = {}, []
