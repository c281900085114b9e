"""Maps batches over workers on Ray Data. Each worker builds its own copy of a model, once."""

import logging
import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from grace.compute.cluster import WorkerResources, allocate_resources, connect_cluster
from grace.compute.hub import get_first_line
from grace.core.errors import GraceError, ModelError


def map_batches[Batch, Result](
    build: Callable[[str], Callable[[Batch], Iterable[Result]]],
    batches: Sequence[Batch],
    *,
    workers: int,
    device: str,
) -> Generator[Result, None, None]:
    """Process batches in this process or on Ray workers, and stream the results.

    Args:
        build: Given a device name, returns the function that processes one batch. Called once per worker.
        batches: The batches. Each is processed entirely by one worker.
        workers: The number of Ray workers. With 0, batches run in this process, in order.
        device: The `device` setting.

    Yields:
        Each result as soon as it is ready. The cluster stays connected until the generator ends or is closed.

    Raises:
        ConfigError: Ray is missing, or the cluster is too small.
        ModelError: A worker crashed.
    """
    if not batches:
        return
    if not workers:
        yield from chain.from_iterable(map(build(device), batches))
        return
    workers = min(workers, len(batches))
    with connect_cluster(workers):
        import ray

        resources = allocate_resources(
            [node["Resources"] for node in ray.nodes() if node["Alive"]], workers, device
        )
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # About max_restarts.
                dataset = _build_dataset(build, batches, workers, resources)
            for block in dataset.iter_batches(batch_size=None, prefetch_batches=0):
                for result in map(ray.cloudpickle.loads, block.get("result", ())):
                    if isinstance(result, GraceError):
                        raise result
                    yield result
        except ray.exceptions.RayError as error:
            cause = get_first_line(getattr(error, "cause", error))
            raise ModelError(
                f"A Ray worker failed ({cause}). Run the same command "
                "again to resume, with fewer workers if memory ran out."
            ) from error


def _build_dataset(build: Any, batches: Sequence[Any], workers: int, resources: WorkerResources) -> Any:
    import ray.data
    from ray.cloudpickle import dumps

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # GRACE reports errors and progress itself.
    dataset = ray.data.from_items(
        [{"batch": dumps(batch)} for batch in batches], override_num_blocks=len(batches)
    )
    context = dataset.context
    context.enable_progress_bars = context.print_on_execution_start = False
    context.target_max_block_size = 1  # Stream each result instead of buffering a block.
    context.execution_no_progress_timeout_s = -1  # A download or a wait for a shared cluster may take long.
    return dataset.map_batches(
        _Worker,
        fn_constructor_args=(dumps(build), resources),
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=1),
        num_cpus=resources.cores,
        num_gpus=resources.gpus,
        max_restarts=0,  # An out-of-memory worker would restart indefinitely.
        max_task_retries=0,
    )


class _Worker:
    """A Ray actor. Ray Data rows hold only plain values, so batches and results are cloudpickled."""

    def __init__(self, build: bytes, resources: WorkerResources) -> None:
        os.environ["OMP_NUM_THREADS"] = str(resources.cores)  # Before `build` imports PyTorch.
        self._build, self._device = build, "cuda" if resources.gpus else "cpu"
        self._process_batch: Any = None

    def __call__(self, rows: dict[str, Any]) -> Iterator[dict[str, list[bytes]]]:
        from ray.cloudpickle import dumps, loads

        try:
            self._process_batch = self._process_batch or loads(self._build)(self._device)
            for batch in rows["batch"]:
                for result in self._process_batch(loads(batch)):
                    yield {"result": [dumps(result)]}
        except GraceError as error:
            yield {"result": [dumps(error)]}
