"""Reads the user's pool and questions for the first stage of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from grace.core.cache import Cache
from grace.core.config import Config
from grace.core.files import PathLike, hash_values, write_jsonl
from grace.core.records import Record, remove_labels, write_records
from grace.core.sources import SourceFiles
from grace.datasets.single_question import apply_choices
from grace.datasets.validation import ValidatedSplit, validate_splits
from grace.perception.records import PerceivedRecords
from grace.runs.directory import RunDirectory


@dataclass(frozen=True)
class RunInputs:
    """The validated splits, and the hashes of the files that they came from. `test` still has its labels."""

    pool: ValidatedSplit
    test: ValidatedSplit
    sources: SourceFiles

    @classmethod
    def load(
        cls,
        run: RunDirectory,
        train: PathLike,
        test: PathLike | None,
        config: Config,
        other_files: Sequence[Path] = (),
    ) -> Self:
        """Reads and checks `train` and `test`, and hashes `other_files` too.

        Raises:
            InputError: A file is missing, malformed, or inside the run directory.
        """
        sources, files = SourceFiles(), [Path(train), Path(test or train), *other_files]
        sources.add(files)
        run.check_outside(files)
        test_path = None if test is None else Path(test)
        splits = validate_splits(
            Path(train), test_path, Cache(), sources, skip_bad=config.skip_bad, seed=config.seed
        )
        return cls(*splits, sources)

    def perceive(
        self,
        perceive_records: Callable[[list[Record], dict[Path, str]], PerceivedRecords],
        choices: str | Sequence[str] | None = None,
    ) -> tuple[PerceivedRecords, PerceivedRecords]:
        """Returns the pool and the questions without their labels. One call loads each model once."""
        questions = apply_choices(list(map(remove_labels, self.test.records)), choices)
        perceived, count = (
            perceive_records(self.pool.records + questions, self.sources.hashes),
            len(self.pool.records),
        )
        return perceived.take(range(count)), perceived.take(range(count, count + len(questions)))

    def compute_hash(self, *perceived: PerceivedRecords) -> str:
        """Returns a hash of the files, the skipped rows, and what perception computed."""
        skipped = [[(row.row, row.cause) for row in split.skipped] for split in (self.pool, self.test)]
        return hash_values(
            list(self.sources.hashes.values()), skipped, [part.compute_hash() for part in perceived]
        )

    def save(self, directory: Path) -> tuple[list[str], dict[str, Any]]:
        """Writes the test labels for `eval` and the skipped rows. Returns the file names and a summary."""
        references, listing = "references.jsonl", "skipped.jsonl"
        skipped = {"pool": self.pool.skipped, "test": self.test.skipped}
        write_records(directory / references, self.test.records)
        write_jsonl(
            directory / listing,
            (
                {"split": split, "file": bad.file.name, "row": bad.row, "cause": bad.cause}
                for split, rows in skipped.items()
                for bad in rows
            ),
        )
        counts = {"pool": len(self.pool.records), "test": len(self.test.records)}
        return [references, listing], counts | {
            "references": references,
            "skipped": {k: len(v) for k, v in skipped.items()},
        }
