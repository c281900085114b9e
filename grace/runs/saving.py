"""Writes a `GraceModel` as a run directory whose `build-graphs` and `retrieve` stages are finished."""

import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from grace.core.cache import CacheTable
from grace.core.config import Config
from grace.core.config.answering import AUTO
from grace.core.errors import RunError
from grace.core.files import translate_write_errors, write_bytes
from grace.core.records import Record, write_records
from grace.core.sources import SourceFiles
from grace.graphs.split import Split
from grace.runs.copies import TEMPLATE, list_user_files
from grace.runs.directory import REPLIES, RunDirectory
from grace.text.templates import Template

_ADDED_FILE = "pool-added.jsonl"
_QUESTION_PREFIXES = ("test", "references", "skipped")


def save_model_run(
    target: RunDirectory,
    source: RunDirectory,
    config: Config,
    pool: Split,
    write_parts: Callable[[Path, Split], tuple[list[str], list[str]]],
    *,
    revisions: Mapping[str, str],
    inputs: Mapping[str, Any],
    image_directories: Sequence[Path],
    added_ids: Collection[str],
    ignores_choices: bool,
) -> None:
    """Writes the files beside `target`'s own, and replaces those only once all are complete.

    Args:
        target: The directory to write.
        source: The directory that the model loads from. If it is `target`, its test questions are kept.
        config: The model's settings.
        pool: The model's pool.
        write_parts: Writes the model with the given pool, and returns each of the two stages' file names.
        revisions: The pretrained models' revisions.
        inputs: Inputs to record for `build-graphs`.
        image_directories: Directories of photos that were given in memory, which are copied.
        added_ids: The ids of the pool rows that came from `add_examples`.
        ignores_choices: Whether the pool's `choices` column was ignored.

    Raises:
        RunError: `target` holds another run with questions.
    """
    with target.lock(create=True):
        old = target.read_manifest().stages
        built = old.get("build-graphs")
        question_files = [
            name for name in (built.files if built else ()) if name.startswith(_QUESTION_PREFIXES)
        ]
        if "train-vqa" in old or (question_files and source.path.resolve() != target.path.resolve()):
            raise RunError(
                f"{target.path} holds another run, which saving would replace. Give a new directory."
            )
        with translate_write_errors(target.path), TemporaryDirectory(prefix=".", dir=target.path) as name:
            scratch = Path(name).absolute()
            records = [_copy_image(record, image_directories, scratch) for record in pool.records]
            built_files, retrieved_files = write_parts(scratch, replace(pool, records=records))
            if added_ids:
                write_records(scratch / _ADDED_FILE, [record for record in records if record.id in added_ids])
                built_files.append(_ADDED_FILE)
            built_files += [
                RunDirectory(scratch).copy_file(path, n) for n, path in list_user_files(config).items()
            ]
            if config.prompt.template != AUTO and "answer" not in old:  # Else that stage has its own copy.
                write_bytes(scratch / TEMPLATE, Template(config.prompt.template).source.encode())
            if (source / REPLIES).exists():
                target_replies = CacheTable(target / REPLIES, irreplaceable=True)
                CacheTable(source / REPLIES, irreplaceable=True).merge_into(target_replies)
            target.begin_stage("build-graphs")
            for file in [path for path in scratch.rglob("*") if path.is_file()]:
                destination = target.path / file.relative_to(scratch)
                destination.parent.mkdir(exist_ok=True)
                file.replace(destination)
        if not question_files:
            SourceFiles().save(target / "sources.json")
        old_inputs, old_summary = (built.inputs, built.summary) if built and question_files else ({}, {})
        summary = old_summary | {"pool": len(pool), "added": len(added_ids)}
        if ignores_choices:
            summary["ignores_choices"] = True
        files = built_files + question_files
        target.finish_stage(
            "build-graphs",
            config,
            files=files,
            inputs={**inputs, **old_inputs},
            models=revisions,
            summary=summary,
        )
        target.finish_stage(
            "retrieve", config, files=retrieved_files, inputs={"saved": True}, models=revisions
        )


def read_added_ids(run: RunDirectory) -> set[str]:
    """Returns the ids of the pool rows that `add_examples` gave to a saved run."""
    built = run.read_manifest().stages.get("build-graphs")
    is_stored = built and _ADDED_FILE in built.files and (run / _ADDED_FILE).exists()
    return {row["id"] for row in run.read_rows(_ADDED_FILE)} if is_stored else set()


def check_added_examples(run: RunDirectory, records: Iterable[Record]) -> None:
    """Raises `RunError` if rebuilding `run` from the training `records` would drop added examples."""
    if missing_ids := read_added_ids(run).difference(record.id for record in records):
        raise RunError(
            f"{run.path} has {len(missing_ids):,} example(s) from add_examples that the training data lacks, "
            f"such as the id {min(missing_ids)!r}, and rebuilding would drop them. Add the rows of "
            f"{run / _ADDED_FILE} to the training data with their ids, or use another --run. "
            "To discard them, delete that file."
        )


def _copy_image(record: Record, image_directories: Sequence[Path], directory: Path) -> Record:
    if not (record.image and record.image.parent in image_directories and record.image.is_file()):
        return record
    copy = directory / "images" / record.image.name
    copy.parent.mkdir(exist_ok=True)
    return replace(record, image=copy if copy.exists() else shutil.copyfile(record.image, copy))
