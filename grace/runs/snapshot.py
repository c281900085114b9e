"""A run directory as it was when it was opened, for answering new questions: never locked or written to."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from grace.core.cache import CacheTable
from grace.core.errors import RunError
from grace.core.files import PathLike, translate_read_errors
from grace.core.records import Record, read_records
from grace.runs.directory import REPLIES, RunDirectory, SplitName
from grace.runs.manifest import Manifest, Stage, StageRecord

_REQUIRED_STAGES: tuple[Stage, ...] = ("build-graphs", "retrieve")
_UNREAD_PREFIXES = ("test", "references", "examples", "pool-graphs")  # Most of these files are large.


class RunSnapshot(RunDirectory):
    """Only the run's own files count: those that it was built from may have changed or been deleted.

    `resolve_config("answer", ...)` starts from the prompt, reasoner and device of the run's last answers.

    Raises:
        RunError: The run is missing, unfinished, damaged, or from `train-vqa`.
    """

    def __init__(self, path: PathLike) -> None:
        super().__init__(Path(path).absolute())
        with translate_read_errors(self.path):
            if not (self / "run.json").is_file():
                raise RunError(f"{path} holds no run. Check --run, or start with `grace run`.")
            self.refresh()
        stages = self._manifest.stages
        with self.require_unchanged():
            self._check_stages([*self._list_earlier_stages("retrieve"), "retrieve"], stages)
        if answered := stages.get("answer"):
            sections = {key: getattr(answered.config, key) for key in ("prompt", "reasoner", "device")}
            stages["retrieve"].config = stages["retrieve"].config.model_copy(update=sections)

    def __truediv__(self, name: str) -> Path:
        return self._replies_copy if name == REPLIES else super().__truediv__(name)

    def refresh(self) -> None:
        """Accepts the directory's present state."""
        self._manifest = super().read_manifest()

    def read_manifest(self) -> Manifest:
        return self._manifest

    def require_stage(self, stage: Stage) -> StageRecord:
        return self._manifest.stages[stage]

    def read_records(self, split: SplitName) -> list[Record]:
        try:
            return super().read_records(split)
        except RunError:  # Without sources.json, photos are at their recorded paths.
            return read_records(self / f"{split}.jsonl", split)

    @contextmanager
    def require_unchanged(self) -> Iterator[None]:
        """Raises `RunError` if a stage has rewritten what the block read. A stage drops its record first."""
        try:
            yield
        finally:
            if _list_fingerprints(super().read_manifest()) != _list_fingerprints(self._manifest):
                raise RunError(
                    f"{self.path} has changed or moved since it was loaded. "
                    "Load it again once its stages have finished."
                )

    def _needs_file(self, name: str) -> bool:
        return not name.startswith(_UNREAD_PREFIXES)

    @cached_property
    def _replies_copy(self) -> Path:
        """A private copy: the run's replies are not paid for again, and new ones are not added to them."""
        copy = Path(tempfile.mkdtemp(prefix="grace-")) / REPLIES
        weakref.finalize(self, shutil.rmtree, copy.parent, ignore_errors=True)
        if (self.path / REPLIES).exists():
            CacheTable(self.path / REPLIES, irreplaceable=True).copy_to(copy)
        return copy


def _list_fingerprints(manifest: Manifest) -> list[str]:
    return [manifest.stages[name].fingerprint for name in _REQUIRED_STAGES if name in manifest.stages]
