"""Finds or makes the two record files of an experiment."""

import logging
from pathlib import Path

from grace.core.errors import ConfigError, InputError
from grace.core.records import Record, raise_problems, write_records
from grace.datasets.importing import import_benchmark
from grace.datasets.sampling import sample_records
from grace.datasets.tables.reading import TABLE_SUFFIXES, read_sheet

log = logging.getLogger(__name__)


def prepare_splits(
    benchmark: str,
    directory: Path,
    output_directory: Path,
    *,
    split: str,
    sample: int | None,
    pool_sample: int | None,
    seed: int,
    skip_bad: bool = False,
) -> tuple[Path, Path]:
    """Find, import or sample an experiment's two record files.

    Args:
        benchmark: The benchmark's name.
        directory: Holds official files or record files.
        output_directory: Receives samples and imported records.
        split: "test" or "val".
        sample: The sample size of each split, or `None` for all records.
        pool_sample: Another sample size for the pool.
        seed: The sampling seed.
        skip_bad: Whether to sample around invalid rows.

    Returns:
        The paths of the pool and of `split`.

    Raises:
        GraceError: If a split is missing or invalid, or the two directories are the same.
    """
    if directory.resolve() == output_directory.resolve():
        raise ConfigError(
            f"{directory} is where this experiment writes its own records. Choose another --out."
        )
    sizes = {"train": sample if pool_sample is None else pool_sample, split: sample}
    if _find_record_file(directory, "train") or _find_record_file(directory, split):
        paths = {name: _find_record_file(directory, name) for name in sizes}
    else:
        imported = import_benchmark(
            benchmark,
            directory,
            output_directory,
            sample=sample,
            pool_sample=pool_sample,
            seed=seed,
            overwrite=True,
        )
        paths = {name: Path(file["path"]) for name, file in imported["files"].items()}
        sizes = dict.fromkeys(sizes)
    files = []
    for name, size in sizes.items():
        path = paths.get(name)
        if path is None:
            raise InputError(
                f"{directory} has no {name} split. Add {name}.jsonl or {name}.csv to a directory of record "
                "files, or that split's official files to a directory of those."
            )
        if size is not None:
            records = sample_records(_read_valid_records(path, skip_bad), size, seed)
            path = output_directory / f"{name}.jsonl"
            write_records(path, records)
        files.append(path)
    return files[0], files[1]


def _read_valid_records(path: Path, skip_bad: bool) -> list[Record]:
    sheet = read_sheet(path, "references")
    if not (skip_bad and sheet.records):
        remedy = f"Correct or remove these rows{', or add --skip-bad' if sheet.records else ''}."
        raise_problems(list(map(str, sheet.bad_rows)), remedy)
    if sheet.bad_rows:
        log.warning("The sample of %s is drawn without its %s bad row(s).", path, f"{len(sheet.bad_rows):,}")
    return list(sheet.records.values())


def _find_record_file(directory: Path, split: str) -> Path | None:
    names = (
        f"{split}{suffix}{compression}"
        for suffix in (".jsonl", *TABLE_SUFFIXES)
        for compression in ("", ".gz")
    )
    paths = [directory / name for name in names if (directory / name).is_file()]
    if len(paths) > 1:
        raise InputError(f"{directory} holds both {paths[0].name} and {paths[1].name}. Remove one.")
    return paths[0] if paths else None
