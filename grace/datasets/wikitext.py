"""WikiText-2, from the Parquet file that is published to the text file that `--knowledge` takes."""

from collections.abc import Iterable
from pathlib import Path

from grace.core.errors import InputError
from grace.core.files import write_bytes

WIKITEXT = "wikitext-2"


def _read_text_column(path: Path) -> list[str]:
    import pyarrow
    import pyarrow.parquet

    remedy = "Delete it and run the same command again."
    try:
        rows = pyarrow.parquet.ParquetFile(path).read(columns=["text"])["text"].to_pylist()
    except (pyarrow.ArrowException, OSError, KeyError) as error:
        raise InputError(f"{path} is not a Parquet file with a column called text. {remedy}") from error
    lines = [row.rstrip("\r\n") + "\n" for row in rows if isinstance(row, str) and row.strip()]
    if not lines:
        raise InputError(f"{path} holds no text. {remedy}")
    return lines


def write_wikitext(parquet_files: Iterable[Path], target: Path) -> int:
    """Convert WikiText's Parquet files to one text file.

    Args:
        parquet_files: Files with a `text` column.
        target: The output file, which gets one line per non-blank row.

    Returns:
        The number of lines.

    Raises:
        InputError: A file is not Parquet, or has no text.
    """
    lines = [line for path in parquet_files for line in _read_text_column(path)]
    write_bytes(target, "".join(lines).encode())
    return len(lines)
