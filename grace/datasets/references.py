"""Reads the reference answers that predictions are scored against."""

from pathlib import Path

from grace.core.files import PathLike
from grace.core.records import Record
from grace.datasets.archives import Entry, is_tar, is_zip
from grace.datasets.benchmarks import find_benchmark
from grace.datasets.inventory import Inventory
from grace.datasets.questions import read_split
from grace.datasets.tables.reading import read_table


def read_references(benchmark: str, path: PathLike) -> list[Record]:
    """Read the scored test questions of a benchmark, with their labels. No photo is needed.

    Args:
        benchmark: One of `BENCHMARKS`.
        path: A directory or archive of official files, the annotations file, or a table of records.

    Returns:
        The records. Without the VQA family's questions file, each `question` is `UNKNOWN_QUESTION`.

    Raises:
        ConfigError: `benchmark` is unknown.
        InputError: A file is missing or malformed.
    """
    spec, path = find_benchmark(benchmark), Path(path)
    split = spec.splits["test"]
    if not (path.is_dir() or is_zip(path) or is_tar(path) or Entry(path).name in split.files):
        return read_table(path, "references")
    inventory = Inventory(path)
    inventory.require_files(
        split.labels, f"Give the directory that holds {spec.title}'s official files, or a record file."
    )
    return read_split(spec, "test", inventory).records
