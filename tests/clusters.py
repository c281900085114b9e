"""A Ray cluster on loopback."""

import pytest

from grace.compute.cluster import connect_cluster


@pytest.fixture(scope="module")
def two_workers():
    pytest.importorskip("ray.data", reason="needs the ray extra")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_ADDRESS", "local")  # Ray's word for a new cluster, which must stay on loopback too.
        with connect_cluster(2):
            yield
