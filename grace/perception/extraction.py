"""The `Extractor` protocol, and the runner that adds caching, batching, Ray workers and a progress bar."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import batched
from typing import Any, NamedTuple, Protocol

from grace.compute.workers import map_batches
from grace.core.cache import Cache
from grace.core.errors import ModelError
from grace.core.files import hash_values
from grace.core.progress import track_progress

_VERSION = 1  # Part of every cache key. Increment when the same input and settings would give another result.

type BatchFunction[Input] = Callable[[Sequence[Input]], Sequence[bytes]]


class Task[Input](NamedTuple):
    """One input of an extractor. `identity` represents its content in the cache key: a photo's SHA-256."""

    identity: tuple[str, ...]
    value: Input


class Extractor[Input, Output](Protocol):
    """Computes one kind of feature. It is pickled for Ray workers, so it holds settings and no weights.

    Attributes:
        cache_kind: The cache table that stores the results.
        progress_label: The text of the progress bar.
        batch_size: The number of inputs in one call of the batch function, and in one cache write.
        settings: JSON-serialisable values that determine the result, such as the model's revision.
    """

    cache_kind: str
    progress_label: str
    batch_size: int
    settings: Any

    def load_model(self, device: str) -> BatchFunction[Input]:
        """Returns a function from a batch of inputs to their serialised results. Called on a cache miss."""
        ...

    def deserialize(self, data: bytes) -> Output:
        """Parses one result of the batch function."""
        ...


def run_extractor[Key, Input, Output](
    extractor: Extractor[Input, Output],
    tasks: Mapping[Key, Task[Input]],
    cache: Cache,
    *,
    device: str = "auto",
    workers: int = 0,
) -> dict[Key, Output]:
    """Computes the results that the cache lacks, storing each batch so that an interrupted run resumes.

    Args:
        extractor: The feature to compute.
        tasks: The inputs, under keys of the caller's choice. Tasks of equal identity are computed once.
        cache: The cache to read and write.
        device: The device for the model.
        workers: The number of Ray workers, or 0 to compute in this process.

    Returns:
        The result for each key of `tasks`.

    Raises:
        ModelError: The model cannot be loaded, or a single input does not fit in GPU memory.
    """
    if not tasks:
        return {}
    cache_keys = {
        key: hash_values(_VERSION, extractor.settings, *task.identity) for key, task in tasks.items()
    }
    inputs = {cache_keys[key]: task.value for key, task in tasks.items()}
    table = cache.get_table(extractor.cache_kind)
    stored = table.get_many(inputs)
    missing = [item for item in inputs.items() if item[0] not in stored]
    batches = [dict(batch) for batch in batched(missing, extractor.batch_size)]
    results = map_batches(partial(_BatchRunner, extractor), batches, workers=workers, device=device)
    with (
        track_progress(
            label=extractor.progress_label, unit="item", total=len(inputs), initial=len(stored)
        ) as progress,
        closing(results),
    ):
        for computed in results:
            table.put_many(computed)
            stored |= computed
            progress.update(len(computed))
    outputs = {cache_key: extractor.deserialize(data) for cache_key, data in stored.items()}
    return {key: outputs[cache_key] for key, cache_key in cache_keys.items()}


class _BatchRunner[Input]:
    """Runs a loaded extractor, and halves its batch size after each out-of-memory error."""

    def __init__(self, extractor: Extractor[Input, Any], device: str) -> None:
        self._compute, self._batch_size = extractor.load_model(device), extractor.batch_size

    def __call__(self, inputs: Mapping[str, Input]) -> Iterator[dict[str, bytes]]:
        import torch

        pending = list(inputs)
        while keys := pending[: self._batch_size]:
            try:
                results = self._compute([inputs[key] for key in keys])
            except torch.OutOfMemoryError as error:
                if self._batch_size == 1:
                    raise ModelError("The GPU has too little memory. Use --set device=cpu.") from error
                self._batch_size //= 2
                continue
            yield dict(zip(keys, results, strict=True))
            del pending[: len(keys)]
