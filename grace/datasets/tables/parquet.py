"""Reads Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from grace.core.errors import InputError
from grace.core.files import translate_read_errors
from grace.datasets.archives import DecompressionLimit
from grace.datasets.tables.rows import Row, check_row_count, select_columns

_BATCH_ROWS = 4_096
_MIN_VALUE_BYTES = 4  # The minimum decoded size of a value, however well it compresses.


def read_parquet_rows(path: Path) -> Iterator[Row]:
    """Stream a Parquet file's rows, decoding only the used columns.

    Args:
        path: The file.

    Yields:
        Each row, numbered from 1.

    Raises:
        InputError: The file is corrupt, too large or has no question column.
    """
    with translate_read_errors(path), path.open("rb") as source:
        try:
            yield from enumerate(_iter_cells(path, pq.ParquetFile(source), source), 1)
        except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
            raise InputError(f"{path} is not a valid Parquet file ({error}). Save it again.") from error


def _iter_cells(path: Path, file: pq.ParquetFile, source: object) -> Iterator[list[tuple[str, object]]]:
    metadata, names = file.metadata, file.schema_arrow.names
    check_row_count(path, metadata.num_rows)
    fields = {names[index]: field for index, field in select_columns(path, names).items()}
    if "question" not in fields.values():
        raise InputError(f"{path} has no question column. Name the columns image, question and answer.")
    leaves = {index: leaf.path for index, leaf in enumerate(file.schema) if _is_in_columns(leaf.path, fields)}
    groups = range(metadata.num_row_groups)
    chunks = [metadata.row_group(group).column(index) for group in groups for index in leaves]
    DecompressionLimit(path).consume_bytes(
        sum(max(c.total_uncompressed_size, _MIN_VALUE_BYTES * c.num_values) for c in chunks)
    )
    # The metadata counts a repeated string once, so measure strings in dictionary form before decoding them.
    dictionary_file, limit = (
        pq.ParquetFile(source, read_dictionary=list(leaves.values())),
        DecompressionLimit(path),
    )
    for group in groups:
        table = dictionary_file.read_row_group(group, list(fields), use_threads=False)
        limit.consume_bytes(
            sum(_get_decoded_size(chunk) for column in table.columns for chunk in column.chunks)
        )
    for batch in file.iter_batches(_BATCH_ROWS, columns=list(fields), use_threads=False):
        columns = [_cast_to_display_type(batch[name]).to_pylist() for name in fields]
        yield from (list(zip(fields.values(), row, strict=True)) for row in zip(*columns, strict=True))


def _is_in_columns(leaf: str, columns: dict[str, str]) -> bool:
    return any(leaf == name or leaf.startswith(f"{name}.") for name in columns)


def _get_decoded_size(array: pa.Array) -> int:
    """Return the size of `array` in bytes after dictionary decoding."""
    if isinstance(array, pa.DictionaryArray):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pa.StructArray):
        return sum(map(_get_decoded_size, array.flatten()))
    return _get_decoded_size(array.values) if pa.types.is_nested(array.type) else array.nbytes


def _cast_to_display_type(column: pa.Array) -> pa.Array:
    """Cast types that lose their text in Python: float32 (0.1 to 0.10000000149), dates and decimals."""
    if pa.types.is_float32(column.type):
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"( 00:00:00)?\.0+$| 00:00:00$", "")
    if pa.types.is_date(column.type) or pa.types.is_decimal(column.type):
        return column.cast(pa.string())
    return column
