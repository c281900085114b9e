"""The record: one question about one photo. `docs/records.md` describes the file format."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)
from pydantic.dataclasses import dataclass

from grace.core.errors import InputError, format_validation_error
from grace.core.files import PathLike, hash_values, read_jsonl, write_jsonl

MAX_QUESTION_CHARS = 2_000
MAX_CAPTION_CHARS = 10_000
MAX_LABEL_CHARS = 500
MAX_PATH_CHARS = 4_000
MAX_OBJECTS = 1_000
MAX_LABELS = 1_000  # Answers to one question, or attributes of one object.
MAX_PROBLEMS_SHOWN = 100

# The fields of a test record that only `eval` may read.
LABEL_FIELDS = ("answers", "raw_answers", "answer_type", "question_type", "subset", "group", "program")
VISUAL_FIELDS = ("image", "caption", "objects", "features")

_INVALID_PATH = re.compile(r"^data:|[\0\ud800-\udfff]")

Role = Literal["pool", "test", "any", "references"]

_FINITE_FLOATS = ConfigDict(allow_inf_nan=False)


def _require_not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank")
    return text.strip()


def _validate_box(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    x0, y0, x1, y1 = box
    if not (0 <= x0 <= x1 <= 1 and 0 <= y0 <= y1 <= 1):
        raise ValueError(f"{list(box)} is not [x0, y0, x1, y1] as fractions of the width and height, in 0..1")
    return box


def format_number(value: Any) -> Any:
    """Return a number as text, and any other value unchanged.

    A data frame stores 12 as 12.0 and a missing value as NaN; these become "12" and "".
    """
    if type(value) is float:
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return str(value) if type(value) is int else value


def _coerce_list(value: Any) -> Any:
    items = [value] if isinstance(value, str | int | float) else value
    return [format_number(item) for item in items if item is not None] if isinstance(items, list) else items


def _coerce_object(value: Any) -> Any:
    if not isinstance(value, dict):
        return {"label": value} if isinstance(value, str) else value
    if "bbox" in value and "box" not in value:
        raise ValueError("has bbox, but the field is box: [x0, y0, x1, y1] in 0..1")
    return {key: item for key, item in value.items() if item is not None}


def _deduplicate_choices(choices: tuple[str, ...]) -> tuple[str, ...] | None:
    distinct = tuple(dict.fromkeys(filter(None, map(str.strip, choices))))
    if len(distinct) == 1:
        raise ValueError(f"has only {distinct[0][:40]!r}; list at least two allowed answers, or none")
    return distinct or None


_Label = Annotated[str, Field(max_length=MAX_LABEL_CHARS)]
_Text = Annotated[str, Field(max_length=MAX_CAPTION_CHARS)]
_Labels = Annotated[tuple[_Label, ...], Field(max_length=MAX_LABELS), BeforeValidator(_coerce_list)]
_Choices = Annotated[_Labels, AfterValidator(_deduplicate_choices)]
_Name = Annotated[_Label, AfterValidator(_require_not_blank)]
Box = Annotated[tuple[float, float, float, float], AfterValidator(_validate_box)]


@dataclass(frozen=True, slots=True, config=_FINITE_FLOATS)
class SceneObject:
    """An object in a photo. `box` is (x0, y0, x1, y1), normalised to 0..1."""

    label: _Name
    box: Box | None = None
    attributes: _Labels = ()


_Objects = Annotated[
    tuple[Annotated[SceneObject, BeforeValidator(_coerce_object)], ...], Field(max_length=MAX_OBJECTS)
]


@dataclass(frozen=True, slots=True, config=_FINITE_FLOATS)
class Record:
    """One question and the data about its photo. `docs/records.md` defines every field.

    Attributes:
        objects: `None` if unknown, and empty if the photo has none.
        features_aligned: False if row i of `features` does not describe object i.
        choices: The allowed answers: at least two distinct, non-blank strings. This is not a label, so test
            records keep it.
    """

    id: _Name
    question: Annotated[str, Field(max_length=MAX_QUESTION_CHARS), AfterValidator(_require_not_blank)]
    image_id: _Name | None = None
    image: Path | None = None
    caption: _Text | None = None
    objects: _Objects | None = None
    features: Path | None = None
    features_aligned: bool = True
    answers: _Labels | None = None
    raw_answers: _Labels | None = None
    question_type: _Label | None = None
    answer_type: _Label | None = None
    subset: Literal["head", "tail"] | None = None
    group: _Label | None = None
    program: _Text | None = None
    choices: _Choices | None = None


_ADAPTER = TypeAdapter(Record)
_CHOICES_ADAPTER: TypeAdapter[tuple[str, ...] | None] = TypeAdapter(_Choices | None)


def validate_choices(value: Any) -> tuple[str, ...] | None:
    """Normalise a value as `Record.choices` does.

    Args:
        value: The allowed answers, as strings or numbers.

    Returns:
        The distinct, trimmed, non-blank answers in order, or `None` if there are none.

    Raises:
        ValueError: `value` is not a list, or has exactly one answer.
    """
    try:
        return _CHOICES_ADAPTER.validate_python(value)
    except ValidationError as error:
        raise ValueError(f"choices: {format_validation_error(error)}") from error


def _is_present(value: Any) -> bool:
    return value is not None and not (isinstance(value, str) and not value.strip())


def has_answer(record: Record) -> bool:
    """Return whether `record` has an answer that is not blank."""
    return any(answer.strip() for answer in record.answers or ())


def check_new_id(record_id: str, row: int, first_row_by_id: dict[str, int]) -> None:
    """Check that an id is unique in its file, and register it.

    Args:
        record_id: The id to check.
        row: Its row number.
        first_row_by_id: The ids of the earlier rows; updated in place.

    Raises:
        ValueError: An earlier row has the same id.
    """
    if first_row_by_id.setdefault(record_id, row) != row:
        raise ValueError(f"duplicate id {record_id!r}, first used in row {first_row_by_id[record_id]}")


def parse_record(row: dict[str, Any], *, number: int, directory: Path, role: Role) -> Record:
    """Validate one row and convert it to a record.

    Args:
        row: The values by field name. Blank values count as missing.
        number: The default id.
        directory: The base of relative paths.
        role: `pool` requires an answer. `test` drops the labels before validation. `any` keeps them, as does
            `references`, which also needs no photo.

    Returns:
        The record.

    Raises:
        ValueError: The row is invalid. The message gives the field and the cause.
    """
    dropped_fields = LABEL_FIELDS if role == "test" else ()
    values = {
        key: text
        for key, value in row.items()
        if key not in dropped_fields and _is_present(text := format_number(value))
    }
    if "question" not in values:
        raise ValueError("question: is blank or missing")
    values.setdefault("id", str(number))
    for key in ("image", "features"):
        if isinstance(values.get(key), str):
            if len(values[key]) > MAX_PATH_CHARS or _INVALID_PATH.search(values[key]):
                raise ValueError(f"{key}: is not a path; give the path of a file, not its content")
            values[key] = directory / values[key]
    try:
        record = _ADAPTER.validate_python(values)
    except ValidationError as error:
        raise ValueError(format_validation_error(error)) from error
    if role != "references" and not any(key in values for key in VISUAL_FIELDS):
        raise ValueError(f"has no photo data; give one of {', '.join(VISUAL_FIELDS)}")
    if role == "pool" and not has_answer(record):
        raise ValueError("answers: a pool record needs at least one that is not blank")
    return record


def intern_values(record: Record, interned: dict[Any, Any]) -> Record:
    """Deduplicate repeated values across records, which more than halves their memory.

    Args:
        record: A newly parsed record; modified in place.
        interned: The canonical instance of each value so far; updated in place.

    Returns:
        `record`.
    """
    for name in ("image_id", "caption", "objects", "question_type", "answer_type"):
        if value := getattr(record, name):
            object.__setattr__(record, name, interned.setdefault(value, value))
    for name in ("answers", "raw_answers"):
        if values := getattr(record, name):
            object.__setattr__(record, name, tuple(map(interned.setdefault, values, values)))
    return record


def read_records(path: PathLike, role: Role) -> list[Record]:
    """Read a JSON Lines file written by `write_records`. `datasets.tables.reading` reads users' files.

    Args:
        path: The file, plain or gzipped.
        role: What each row must contain; see `parse_record`.

    Returns:
        The records, with absolute paths.

    Raises:
        InputError: The file is unreadable or empty, or has bad rows.
    """
    path = Path(path)
    directory = path.absolute().parent
    records, problems = [], []
    first_row_by_id: dict[str, int] = {}
    interned: dict[Any, Any] = {}
    for default_id, (row_number, row) in enumerate(read_jsonl(path), 1):
        try:
            record = parse_record(row, number=default_id, directory=directory, role=role)
            check_new_id(record.id, row_number, first_row_by_id)
            records.append(intern_values(record, interned))
        except ValueError as error:
            problems.append(f"{path}, row {row_number}: {error}")
    raise_problems(problems, "Correct or remove these rows.")
    if not records:
        raise InputError(f"{path} holds no records. Write one JSON object on each line.")
    return records


def format_problems(problems: Sequence[object]) -> list[str]:
    """Return one line per problem, truncated to `MAX_PROBLEMS_SHOWN` lines and a count of the rest."""
    omitted_count = len(problems) - MAX_PROBLEMS_SHOWN
    return [
        *map(str, problems[:MAX_PROBLEMS_SHOWN]),
        *([f"... and {omitted_count:,} more."] if omitted_count > 0 else []),
    ]


def raise_problems(problems: list[str], remedy: str) -> None:
    """Report a list of problems as one error. Do nothing if the list is empty.

    Args:
        problems: One message per problem.
        remedy: The last line of the error.

    Raises:
        InputError: `problems` is not empty.
    """
    if problems:
        raise InputError("\n".join([*format_problems(problems), remedy]))


def serialize_record(record: Record, directory: Path | None = None) -> dict[str, Any]:
    """Convert a record to a JSON object.

    Args:
        record: The record.
        directory: Paths under it are written relative to it.

    Returns:
        The fields that differ from their defaults.
    """
    row = _ADAPTER.dump_python(record, mode="json", exclude_defaults=True)
    for key, path in (("image", record.image), ("features", record.features)):
        if path and directory and path.is_relative_to(directory):
            row[key] = path.relative_to(directory).as_posix()
    if record.objects:
        row["objects"] = [item["label"] if len(item) == 1 else item for item in row["objects"]]
    return row


def hash_description(record: Record) -> str:
    """Return a hash of the caption and objects: the default `image_id` of a record with no file."""
    return hash_values(
        record.caption, [(item.label, item.box, item.attributes) for item in record.objects or ()]
    )


def write_records(path: Path, records: Iterable[Record]) -> None:
    """Write records atomically as JSON Lines.

    Args:
        path: The output file. Paths under its directory are written as relative paths.
        records: The records.

    Raises:
        StorageError: The file cannot be written.
    """
    directory = path.absolute().parent
    write_jsonl(path, (serialize_record(record, directory) for record in records))


def get_photo_hash(record: Record, hashes: Mapping[Path, str]) -> str | None:
    """Return the hash in `hashes` of the record's photo, else of its feature file, else `None`."""
    return next((hashes[path] for path in (record.image, record.features) if path and path in hashes), None)


def remove_labels(record: Record) -> Record:
    """Return `record` without the fields that only evaluation may read."""
    return replace(record, **dict.fromkeys(LABEL_FIELDS))  # type: ignore[arg-type]
