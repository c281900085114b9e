"""Runs the whole pipeline on the sample photos in `data/`, whose CREDITS.md gives their sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grace.core.config import Settings
from grace.core.errors import InputError
from grace.core.files import PathLike, hash_file, write_bytes
from grace.core.records import Record
from grace.evaluation.accuracy import score_answers
from grace.pipeline.report import write_report
from grace.pipeline.run import run_all
from grace.runs.directory import RunDirectory

_DATA_DIRECTORY = Path(__file__).with_name("data")
_INPUT_NAMES = ("pool.jsonl", "test.jsonl", "knowledge.txt")
# The pool.jsonl and test.jsonl that the demo of run format 1 left in its run directory.
_SUPERSEDED_HASHES = (
    "e3a1faeafb5e44daf47fd3b114883777695ee4ff80074b8faf3713706e2df5df",
    "c21f72e29c3830c789d255cc1aa73f83641a5071cfe4a4bcdfce68f0167064fc",
)


@dataclass(frozen=True)
class DemoAnswer:
    """One test question with its references, the answer, and each scorer's own answer by name."""

    record: Record
    answer: str
    confidence: float | None
    opinions: dict[str, str]


def run_demo(
    *, run: PathLike = "runs/demo", config: PathLike | None = None, settings: Settings | None = None
) -> tuple[list[DemoAnswer], dict[str, Any], Path]:
    """Copies the demo's files to `run/data`, as templates for the user's own, and runs every stage on them.

    Args:
        run: The run directory.
        config: A config's name or path.
        settings: Overrides of config keys.

    Returns:
        The answered test questions, the scores and the report's path.

    Raises:
        InputError: If a file in `run/data` has been edited.
    """
    run_directory = RunDirectory(run)
    _copy_data(run_directory / "data")
    pool_file, test_file, knowledge_file = (run_directory / "data" / name for name in _INPUT_NAMES)
    results = run_all(pool_file, test_file, knowledge_file, run=run, config=config, settings=settings)
    assert isinstance(results, dict)
    answers = [
        DemoAnswer(
            record, row["readable"], row["confidence"], {o["name"]: o["answer"] for o in row["scorers"]}
        )
        for record, row in zip(
            run_directory.read_references(), run_directory.read_rows("answers.jsonl"), strict=True
        )
    ]
    return answers, results, write_report(run=run)


def count_correct(answers: Sequence[DemoAnswer], scorer: str | None = None) -> int:
    """Returns how many `answers` are right or, with `scorer`, how many that scorer has right alone."""
    texts = [item.opinions.get(scorer, "") if scorer else item.answer for item in answers]
    return round(score_answers([item.record for item in answers], texts, None, "answers").values.sum())


def _copy_data(output_directory: Path) -> None:
    """Copies the sample files, and overwrites none that the user has edited."""
    for source in sorted(_DATA_DIRECTORY.iterdir()):
        target = output_directory / source.name
        if target.exists() and hash_file(target) not in {hash_file(source), *_SUPERSEDED_HASHES}:
            raise InputError(
                f"{target} differs from the demo's file. Use it with `grace run`, or give another --run."
            )
        if not target.exists() or hash_file(target) in _SUPERSEDED_HASHES:
            write_bytes(target, source.read_bytes())
