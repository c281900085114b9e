import pytest

from tests.runs import build_run


@pytest.fixture(scope="module")
def built_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("built")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GRACE_CACHE", str(directory / "cache"))
        return build_run(directory, monkeypatch)
