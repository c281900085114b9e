"""`run.json`: what each stage wrote and from what, and the migrations of its older formats."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from grace.core.config import Config
from grace.core.errors import RunError
from grace.core.files import hash_values

FORMAT_VERSION = 2

Stage = Literal["build-graphs", "retrieve", "answer", "train-vqa", "eval"]

# The config sections that are fixed once each stage has run.
SECTIONS: dict[Stage, tuple[str, ...]] = {
    "build-graphs": ("encoder", "groups", "skip_bad", "perception", "knowledge", "graph", "context"),
    "retrieve": ("retrieval",),
    "answer": ("prompt", "reasoner"),
    "train-vqa": ("encoder", "groups", "skip_bad", "perception", "vqa"),
    "eval": ("evaluation",),
}
STAGES: tuple[Stage, ...] = ("build-graphs", "retrieve", "answer", "eval")
VQA_STAGES: tuple[Stage, ...] = ("train-vqa", "eval")


class StageRecord(BaseModel):
    """A finished stage."""

    config: Config
    inputs: dict[str, Any]  # Hashes and arguments, besides the config and the stage before.
    models: dict[str, str]  # Name → revision.
    packages: dict[str, str]
    files: dict[str, str]  # Path in the run directory → SHA-256.
    upstream: str | None  # The `fingerprint` of the stage before.
    summary: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        """A hash of this stage's files and of those of all earlier stages."""
        return hash_values(self.files, self.upstream)


class Manifest(BaseModel):
    """The content of `run.json`."""

    format_version: int = FORMAT_VERSION
    vqa: bool = False  # Whether `train-vqa` began this run.
    stages: dict[Stage, StageRecord] = {}

    @property
    def order(self) -> tuple[Stage, ...]:
        """The stages that this run can have."""
        return VQA_STAGES if self.vqa else STAGES

    @property
    def first(self) -> StageRecord:
        """The record of the stage that read the user's files."""
        return self.stages[self.order[0]]

    @property
    def answering(self) -> StageRecord:
        """The record of the stage that wrote `answers.jsonl`."""
        return self.stages[self.order[-2]]


def read_manifest(path: Path) -> Manifest:
    """Reads `path` and migrates it in memory. A missing file is an empty manifest.

    Raises:
        RunError: The file is damaged, or of a newer format.
    """
    if not path.exists():
        return Manifest()
    try:
        values = json.loads(path.read_bytes())
        if values["format_version"] > FORMAT_VERSION:
            raise RunError(f"{path.parent} was written by a newer GRACE. Upgrade to open it.")
        if values["format_version"] == 1:
            _migrate_format_1(values)
        return Manifest.model_validate(values)
    except (ValueError, ValidationError, KeyError, TypeError, AttributeError) as error:
        raise RunError(
            f"{path} is damaged. Delete it and rerun `grace build-graphs` or `grace train-vqa`; "
            "cached work is reused."
        ) from error


def _migrate_format_1(values: dict[str, Any]) -> None:
    """Gives the new settings the values under which a run builds the prompts that it has replies for."""
    values["format_version"] = 2
    for stage in values["stages"].values():
        config = stage["config"]
        config["perception"] |= {"image_encoders": [], "describe": True}
        config["retrieval"]["grace"] |= {"held_out_rows": 0, "closed_sets": False}
        config["retrieval"]["scorers"] = ["network", "neighbours", "classifier", "box-count", "prior"]
