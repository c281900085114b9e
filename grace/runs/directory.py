"""The run directory: what each stage wrote, and whether that is still current."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from grace.core.config import Config, Settings, load_config
from grace.core.config.load import flatten_settings
from grace.core.errors import ConfigError, InputError, RunError
from grace.core.files import (
    PathLike,
    hash_file,
    hash_values,
    lock_directory,
    read_jsonl,
    write_atomically,
    write_json,
)
from grace.core.records import Record, read_records
from grace.core.sources import SourceListing
from grace.graphs.split import Split
from grace.runs.manifest import SECTIONS, Manifest, Stage, StageRecord, read_manifest
from grace.text.groups import Lexicon

log = logging.getLogger(__name__)

DEFAULT_RUN = "runs/default"
REPORT, REPLIES, HELD_OUT = "report.html", "replies.sqlite", "pool-held-out.jsonl"

SplitName = Literal["pool", "test"]

_PACKAGES = ("grace-vqa", "torch", "torch-geometric", "transformers", "faiss-cpu", "pot", "numpy", "openai")


class RunDirectory:
    """One experiment on disk. `docs/runs.md` lists its files."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @contextmanager
    def lock(self, *, create: bool = False) -> Iterator[None]:
        """Locks the directory against other processes. Every stage runs inside this.

        Raises:
            RunError: It holds other JSON files or, without `create`, no run.
            StorageError: Another process has the lock.
        """
        if not create and not (self / "run.json").exists():
            raise RunError(f"{self.path} holds no run. Check --run, or start with `grace build-graphs`.")
        names = sorted(path.name for path in self.path.glob("[!.]*.json*"))
        if names and not {"run.json", "sources.json"}.intersection(names):
            raise RunError(f"{self.path} is not a run, and holds {names[0]}. Give a new directory as --run.")
        with lock_directory(self / ".lock", "--run"):
            yield

    def check_outside(self, paths: Iterable[Path]) -> None:
        """Raises `InputError` if one of the input files `paths` is in this directory."""
        if inside := next((path for path in paths if path.resolve().parent == self.path.resolve()), None):
            raise InputError(
                f"{inside} is in the run directory, where it could be overwritten. Use another --run."
            )

    def read_manifest(self) -> Manifest:
        """Returns the content of `run.json`, in the current format."""
        return read_manifest(self / "run.json")

    def require_stage(self, stage: Stage) -> StageRecord:
        """Returns the record of `stage`. `answer` denotes whichever stage writes the run's answers.

        Raises:
            RunError: It or an earlier stage is unfinished, damaged or stale.
        """
        manifest = self.read_manifest()
        stage = manifest.order[-2] if stage == "answer" else stage
        self._check_stages([*self._list_earlier_stages(stage), stage], manifest.stages)
        if source := self.read_sources().find_changed():
            raise RunError(
                f"{self.path} is stale: {source} has changed. Run `grace {manifest.order[0]}` again."
            )
        return manifest.stages[stage]

    def resolve_config(self, stage: Stage, config: PathLike | None, settings: Settings | None) -> Config:
        """Returns the config of the stage before `stage`, which must be current, with these changes.

        Raises:
            ConfigError: A change is to a setting of an earlier stage.
        """
        earlier = self._list_earlier_stages(stage)
        if not earlier:
            return load_config(config, settings)
        base = self.require_stage(earlier[-1]).config
        resolved = load_config(config, settings, base=base)
        old = dict(flatten_settings(base.model_dump()))
        for key, value in flatten_settings(resolved.model_dump()):
            owner = next((name for name in earlier if key.split(".")[0] in SECTIONS[name]), None)
            if owner and value != old[key]:
                raise ConfigError(
                    f"{key} is {old[key]} in this run, and {stage} cannot change it. "
                    f"Run `grace {owner}` again with that setting."
                )
        return resolved

    def reuse_stage(self, stage: Stage, config: Config, inputs: Mapping[str, Any]) -> StageRecord | None:
        """Returns the record of `stage` if running it with `config` and `inputs` would change nothing."""
        manifest = self.read_manifest()
        record, relevant = manifest.stages.get(stage), {"seed", *SECTIONS[stage]}
        if (
            record is None
            or hash_values(record.inputs) != hash_values(dict(inputs))
            or record.config.model_dump(include=relevant) != config.model_dump(include=relevant)
            or self._find_problem(record, self._get_upstream(stage))
        ):
            return None
        record.config = config  # Later stages start from it.
        self._write_manifest(manifest)
        log.info("%s is up to date.", stage)
        return record

    def begin_stage(self, stage: Stage) -> None:
        """Marks `stage` as unfinished, so that an interruption cannot leave old results looking current."""
        self._list_earlier_stages(stage)
        manifest = self.read_manifest()
        manifest.vqa |= stage == "train-vqa"
        manifest.stages.pop(stage, None)
        if stage != "eval":  # The page shows answers that are about to be replaced.
            (self / REPORT).unlink(missing_ok=True)
        self._write_manifest(manifest)

    def finish_stage(
        self,
        stage: Stage,
        config: Config,
        *,
        files: list[str],
        inputs: Mapping[str, Any] | None = None,
        models: Mapping[str, str] | None = None,
        summary: Mapping[str, Any] | None = None,
    ) -> StageRecord:
        """Records that `stage` has written `files`, and returns its record."""
        manifest = self.read_manifest()
        manifest.stages[stage] = StageRecord(
            config=config,
            inputs=dict(inputs or {}),
            models=dict(models or {}),
            packages=_get_package_versions(),
            files={name: hash_file(self / name) for name in files},
            upstream=self._get_upstream(stage),
            summary=dict(summary or {}),
        )
        self._write_manifest(manifest)
        return manifest.stages[stage]

    def copy_file(self, source: Path, name: str) -> str:
        """Copies `source` into the directory as `name`, and returns `name`."""
        with write_atomically(self / name) as scratch:
            shutil.copyfile(source, scratch)
        return name

    def read_rows(self, name: str) -> list[dict[str, Any]]:
        """Returns the objects of one of the directory's JSON Lines files."""
        return [row for _, row in read_jsonl(self / name)]

    def read_sources(self) -> SourceListing:
        """Returns the list of the user's files that the run was built from."""
        return SourceListing(self / "sources.json")

    def read_records(self, split: SplitName) -> list[Record]:
        """Returns a split's records with what perception added. Test records have no labels."""
        return self.read_sources().relocate(read_records(self / f"{split}.jsonl", split))

    def read_split(self, split: SplitName) -> Split:
        """Returns a split's records with their features.

        Raises:
            RunError: The run is a saved model, which has no test split.
        """
        files = self.read_manifest().first.files
        if f"{split}.jsonl" not in files:
            raise RunError(
                f"{self.path} is a saved model, with no questions. Use `grace ask`, or predict in Python."
            )
        return Split.load(self.path, split, self.read_records(split), list(files))

    def read_references(self) -> list[Record]:
        """Returns the test records as they were given, labels included. Only evaluation may call this."""
        return read_records(self / self.read_manifest().first.summary["references"], "references")

    def read_lexicon(self) -> Lexicon:
        """Returns the groups that the run was built with."""
        return Lexicon.model_validate_json((self / "groups.json").read_bytes())

    def read_photo_hashes(self, split: SplitName) -> list[str | None]:
        """Returns the hash of each record's photo or, without one, of its feature file."""
        return [row["photo"] for row in self.read_rows(f"{split}-contexts.jsonl")]

    def read_contexts(self, split: SplitName) -> dict[str, str]:
        """Returns each record's context text, by id."""
        return {row["id"]: row["context"] for row in self.read_rows(f"{split}-contexts.jsonl")}

    def _list_earlier_stages(self, stage: Stage) -> tuple[Stage, ...]:
        """A directory keeps the order of stages that its first one began."""
        order = self.read_manifest().order
        if stage in order:
            return order[: order.index(stage)]
        if (self / "run.json").exists():
            raise RunError(
                f"{self.path} is a `grace {order[0]}` run, which has no {stage} stage. Use another --run."
            )
        return ()

    def _check_stages(self, stages: Iterable[Stage], records: Mapping[Stage, StageRecord]) -> None:
        upstream = None
        for stage in stages:
            if problem := self._find_problem(records.get(stage), upstream):
                raise RunError(f"In {self.path}, {stage} {problem}. Run `grace {stage}` with this --run.")
            upstream = records[stage].fingerprint

    def _find_problem(self, record: StageRecord | None, upstream: str | None) -> str | None:
        if record is None:
            return "has not finished"
        if record.upstream != upstream:
            return "is stale, because an earlier stage has changed"
        for name, checksum in record.files.items():
            if self._needs_file(name) and not (
                (self / name).is_file() and hash_file(self / name) == checksum
            ):
                return f"is damaged: {name} is missing or was changed"
        return None

    def _needs_file(self, name: str) -> bool:
        return True

    def _get_upstream(self, stage: Stage) -> str | None:
        earlier = self._list_earlier_stages(stage)
        return self.read_manifest().stages[earlier[-1]].fingerprint if earlier else None

    def _write_manifest(self, manifest: Manifest) -> None:
        write_json(self / "run.json", manifest.model_dump(mode="json"), indent=2)


def _get_package_versions() -> dict[str, str]:
    versions = {}
    for name in _PACKAGES:
        with suppress(ModuleNotFoundError):  # faiss-gpu may replace faiss-cpu.
            versions[name] = version(name)
    return versions
