"""Connects to the Ray cluster of the `workers` setting, and divides its resources among the workers."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import NamedTuple

import psutil

from grace.core.errors import ConfigError


class WorkerResources(NamedTuple):
    """The resources of one worker."""

    cores: int
    gpus: int


def require_ray() -> None:
    """Raise `ConfigError` if Ray is not installed."""
    if not find_spec("ray"):
        raise ConfigError(
            "The workers setting needs Ray. Run `pip install 'grace-vqa[ray]'`, or use --set workers=0."
        )


@contextmanager
def connect_cluster(workers: int) -> Iterator[None]:
    """Connect to Ray for the duration of the block.

    An existing connection is reused. Otherwise this joins the cluster at `RAY_ADDRESS`, or starts a local
    one.

    Args:
        workers: The minimum number of CPU slots in a local cluster.

    Raises:
        ConfigError: Ray is not installed, or the cluster is unreachable.
    """
    require_ray()
    import ray

    if ray.is_initialized():
        yield
        return
    logging_options = {"logging_level": "error", "log_to_driver": False}
    try:
        if (address := os.environ.get("RAY_ADDRESS") or "local") != "local":
            try:
                ray.init(address, **logging_options)
            except (OSError, ValueError, RuntimeError) as error:
                raise ConfigError(
                    f"Cannot join the Ray cluster at {address} ({error}). Start it, or unset RAY_ADDRESS."
                ) from error
            yield
        else:
            with _restrict_to_loopback():
                cores = max(workers, _count_local_cores())
                ray.init(
                    "local", num_cpus=cores, resources={"TPU": 0}, include_dashboard=False, **logging_options
                )
                yield
    finally:
        ray.shutdown()


def _count_local_cores() -> int:
    threads = os.environ.get("OMP_NUM_THREADS", "")
    return int(threads) if threads.isdecimal() else psutil.cpu_count(logical=False) or 1


@contextmanager
def _restrict_to_loopback() -> Iterator[None]:
    """Keep a local cluster off the network.

    By default Ray listens on every interface and finds its address through a route to a public server. It
    also starts an API server, even with the dashboard and usage statistics off, which queries cloud metadata
    addresses; Ray has no setting for that. (It queries them for TPUs too, unless the TPU count is 0.)
    """
    from unittest.mock import patch

    variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    variables["RAY_worker_niceness"] = "0"  # By default Ray lowers its workers' priority.
    with (
        patch.dict(os.environ, variables),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server", lambda node, **_: setattr(node, "_webui_url", "")),
    ):
        yield


def allocate_resources(nodes: Sequence[dict[str, float]], workers: int, device: str) -> WorkerResources:
    """Give each worker one GPU if available, and the largest core count at which all workers fit.

    Args:
        nodes: The `CPU` and `GPU` counts of each cluster node.
        workers: The number of workers.
        device: The `device` setting. With `cpu`, no GPU is allocated.

    Returns:
        The resources of one worker.

    Raises:
        ConfigError: The cluster cannot schedule that many workers, or lacks a required GPU.
    """
    gpus = sum(int(node.get("GPU", 0)) for node in nodes) if device != "cpu" else 0
    if device.startswith("cuda") and not gpus:
        raise ConfigError(f"device is {device}, but the Ray cluster has no GPU. Use --set device=cpu.")

    def count_slots(cores: int) -> int:
        return sum(
            int(min(node.get("CPU", 0) // cores, node.get("GPU", 0) if gpus else workers)) for node in nodes
        )

    if count_slots(1) < workers:
        raise ConfigError(
            f"workers is {workers}, but the Ray cluster has room for {count_slots(1)}, since each needs a "
            f"{'GPU and a ' if gpus else ''}core. Lower it, or add machines."
        )
    max_cores = int(max(node.get("CPU", 0) for node in nodes))
    return WorkerResources(
        next(cores for cores in range(max_cores, 0, -1) if count_slots(cores) >= workers), int(gpus > 0)
    )
