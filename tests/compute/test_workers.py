import os
import time
from functools import partial

import psutil
import pytest

from grace.compute import cluster as clusters
from grace.compute.cluster import allocate_resources
from grace.compute.workers import map_batches
from grace.core.errors import ConfigError, InputError, ModelError
from tests.clusters import two_workers  # noqa: F401


def test_zero_workers_runs_in_process_in_order():
    build_devices = []

    def build(device):
        build_devices.append(device)
        return iter

    assert list(map_batches(build, [[1, 2], [3]], workers=0, device="cuda:1")) == [1, 2, 3]
    assert list(map_batches(build, [], workers=2, device="cpu")) == []
    assert build_devices == ["cuda:1"]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(clusters, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r"grace-vqa\[ray\]"):
        list(map_batches(None, [1], workers=2, device="cpu"))


@pytest.mark.parametrize(
    ("nodes", "workers", "device", "share"),
    [
        ([{"CPU": 16}], 3, "auto", (5, 0)),
        (
            [{"CPU": 6}, {"CPU": 6}],
            3,
            "auto",
            (3, 0),
        ),  # 12 / 3 cores each would leave one worker unschedulable.
        ([{"CPU": 64}, {"CPU": 8, "GPU": 2}], 2, "auto", (4, 1)),
        ([{"CPU": 8, "GPU": 2}], 4, "cpu", (2, 0)),
        ([{}, {"CPU": 8, "GPU": 2}], 1, "cuda", (8, 1)),
    ],
)
def test_resources_are_divided_among_workers(nodes, workers, device, share):
    assert allocate_resources(nodes, workers, device) == share


@pytest.mark.parametrize(
    ("node", "device", "message"),
    [
        ({"CPU": 2}, "auto", "room for 2"),
        ({"CPU": 8, "GPU": 1}, "auto", "GPU"),
        ({"CPU": 8}, "cuda", "no GPU"),
    ],
)
def test_unschedulable_workers_are_rejected(node, device, message):
    with pytest.raises(ConfigError, match=message):
        allocate_resources([node], 3, device)


@pytest.mark.usefixtures("two_workers")
class TestOnRay:
    def test_results_stream_before_batches_finish(self, tmp_path):
        def process_batch(device, batch):
            yield batch, os.getpid(), device
            deadline = time.monotonic() + 300
            while not (tmp_path / "seen").exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            yield (tmp_path / "seen").exists()

        results = map_batches(lambda device: partial(process_batch, device), "ab", workers=2, device="cpu")
        batches, processes, devices = zip(next(results), next(results), strict=True)
        (tmp_path / "seen").touch()
        assert list(results) == [True, True]
        assert (sorted(batches), set(devices)) == (["a", "b"], {"cpu"})
        assert len({*processes, os.getpid()}) == 3

    @pytest.mark.parametrize(
        ("fault", "kind", "message"),
        [("input error", InputError, "^Replace the photo.$"), ("crash", ModelError, "same command again")],
    )
    def test_worker_failure_becomes_a_grace_error(self, fault, kind, message):
        def process_batch(_):
            if fault == "crash":
                os._exit(1)
            raise InputError("Replace the photo.")

        with pytest.raises(kind, match=message):
            list(map_batches(lambda _: process_batch, [1], workers=1, device="cpu"))

    def test_local_cluster_uses_only_loopback(self):
        addresses, commands = set(), []
        for process in psutil.Process().children(recursive=True):
            try:
                commands += process.cmdline()
                addresses |= {end.ip for c in process.net_connections() for end in (c.laddr, c.raddr) if end}
            except psutil.NoSuchProcess:
                continue
        assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        assert not any(part.endswith("dashboard.py") for part in commands)
