from pathlib import Path

import pytest

from grace.compute.hub import cap_hub_timeout
from tests.fakes import use_fake_image_encoders

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    """No test reads or writes the user's cache, or sees their API key."""
    monkeypatch.setenv("GRACE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


@pytest.fixture(autouse=True)
def fake_image_encoders(request, tmp_path_factory, monkeypatch):
    """Only a test marked `models` loads a real image encoder."""
    if not request.node.get_closest_marker("models"):
        use_fake_image_encoders(monkeypatch, tmp_path_factory.getbasetemp() / "image-encoders")


@pytest.fixture(scope="session")
def data():
    """The directory of real benchmark data, which is not part of the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the benchmark data in ../shared/data")
    return SHARED_DATA


def pytest_configure():
    cap_hub_timeout()  # Some tests download reference models without GRACE.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
