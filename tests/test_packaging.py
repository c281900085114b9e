import os
import subprocess
import sys
import tomllib
import warnings
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
WHEEL_PREFIXES = {"grace": "grace", "configs": "grace/_shipped/configs", "prompts": "grace/_shipped/prompts"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    (path,) = WheelBuilder(str(ROOT)).build(
        directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"]
    )
    with zipfile.ZipFile(path) as archive:
        yield archive


def test_wheel_contains_exactly_the_package_files(wheel):
    """The build follows .gitignore, so a broad pattern there omits files that other tests find."""
    expected = {
        f"{prefix}/{path.relative_to(ROOT / directory).as_posix()}"
        for directory, prefix in WHEEL_PREFIXES.items()
        for path in (ROOT / directory).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    assert {"grace/py.typed", "grace/demo/data/chelsea.jpg", "grace/_shipped/prompts/paper.jinja"} < expected


def test_wheel_loads_its_data_files_outside_the_checkout(wheel, tmp_path):
    wheel.extractall(tmp_path)
    code = (
        "from grace.core.config import load_config; from grace.text.templates import Template;"
        "load_config('paper'); print(Template('paper').path)"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert Path(result.stdout.strip()) == tmp_path / "grace/_shipped/prompts/paper.jinja", result.stderr


def test_lock_file_pins_every_requirement_and_names_no_host():
    text = (ROOT / "requirements.lock").read_text("utf-8")
    assert "://" not in text
    pins = [Requirement(line) for line in text.splitlines() if not line.startswith("#")]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    for group in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()):
        for requirement in map(Requirement, group):
            if (name := canonicalize_name(requirement.name)) != PROJECT["name"]:
                assert name in versions, f"{name} is not pinned: run `make lock`"
                assert versions[name] in requirement.specifier, f"{name} is out of range: run `make lock`"


def test_runtime_dependencies_exclude_development_tools_and_ray():
    names = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]}
    assert not names & {"ray", "scikit-image", "pytest", "mypy", "ruff", "playwright"}


@pytest.mark.models
def test_hub_download_succeeds_with_huge_etag_timeout(tmp_path):
    code = (
        "from grace.compute.hub import locate_model; locate_model('sentence-transformers/all-MiniLM-L6-v2')"
    )
    environment = os.environ | {"HF_HUB_ETAG_TIMEOUT": "1500000000", "HF_HUB_CACHE": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and list(tmp_path.rglob("*.safetensors")), result.stderr


def test_warning_from_the_package_fails_a_test():
    with pytest.raises(FutureWarning):
        warnings.warn_explicit("deprecated call", FutureWarning, "files.py", 1, module="grace.core.files")
