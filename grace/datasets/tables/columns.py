"""Maps column names to record fields, and parses cell values."""

import ast
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields
from functools import lru_cache
from typing import Any

from grace.core.records import Record, format_number

_PHOTO_NAMES = (
    *(word + rest for word in ("image", "img", "photo", "picture") for rest in ("", "file", "name", "path")),
    *("images", "photos", "imagefilename", "photofilename", "file", "filename", "filepath", "path"),
)
_SYNONYMS = {"questionid": "id", "questions": "question", "photoid": "image_id"} | dict.fromkeys(
    _PHOTO_NAMES, "image"
)
_CANONICAL_NAMES = {field.name.replace("_", ""): field.name for field in fields(Record)}
_ANSWER = re.compile(r"answer\d*")
_NUMBERED_QUESTION = re.compile(r"question\d+")
_INVISIBLE = "\u200b\u200e\u200f\u202a\u202c\ufeff"  # Often included in copied text and Windows paths.

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_QUOTED_LIST = re.compile(rf"\[\s*+(?:(?:{_QUOTED})[\s,]*+)*+\]")  # As Python and NumPy print one.
_SEPARATORS = {
    "answer": r"\|",
    "answers": r"[|;]",
    "raw_answers": r"[|;]",
    "objects": r"[|;,]",
    "choices": r"[|;]",
}
_COMMA = re.compile(r"(?<!\d),|,(?!\d)")  # Not one inside a number.
_TEXT_FIELDS = (
    *("question", "caption", "answer", "answers", "raw_answers", "choices"),
    *("group", "question_type", "answer_type"),
)
_INTEGRAL_FLOAT = re.compile(r"\d+\.0")


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def get_field_name(name: str) -> str | None:
    """Return the record field for the column `name`, or `None`. Several columns can map to `answer`."""
    key = _normalize_name(name)
    return "answer" if _ANSWER.fullmatch(key) else _CANONICAL_NAMES.get(key) or _SYNONYMS.get(key)


@lru_cache(maxsize=256)
def match_columns(names: tuple[str, ...]) -> dict[int, str]:
    """Map a header to record fields. A field's canonical name takes precedence over its aliases.

    Args:
        names: The column names.

    Returns:
        The field of each used column, by column index.

    Raises:
        ValueError: Two columns map to one field, or a column is a numbered question.
    """
    candidates = defaultdict(list)
    for index, name in enumerate(names):
        if field := get_field_name(name):
            candidates[field].append(index)
    if numbered_questions := [name for name in names if _NUMBERED_QUESTION.fullmatch(_normalize_name(name))]:
        raise ValueError(
            f"the column {numbered_questions[0]!r} holds further questions; give each one a row of its own"
        )
    matched = dict.fromkeys(candidates.pop("answer", []), "answer")
    for field, indices in candidates.items():
        first, *others = [
            index for index in indices if _normalize_name(names[index]) in _CANONICAL_NAMES
        ] or indices
        if others:
            raise ValueError(
                f"the columns {names[first]!r} and {names[others[0]]!r} could both be the {field}; rename one"
            )
        matched[first] = field
    return matched


def match_cells(row: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the (field, value) pairs of a `row` that is keyed by column name; see `match_columns`."""
    values = list(row.values())
    return [(field, values[index]) for index, field in match_columns(tuple(row)).items()]


def parse_cells(cells: Iterable[tuple[str, Any]], *, verbatim: bool = False) -> dict[str, Any]:
    """Convert a row's cells to the input of `parse_record`.

    Args:
        cells: (field, value) pairs.
        verbatim: If true, text is neither trimmed nor split into lists.

    Returns:
        The values by field name, with the `answer` columns merged into `answers`.

    Raises:
        ValueError: A cell is ambiguous, or holds a file's content instead of its path.
    """
    values: dict[str, Any] = {}
    answers: list[Any] = []
    for field, cell in cells:
        value = cell if verbatim else _parse_cell(field, cell)
        value = _normalize_unicode(value) if field in _TEXT_FIELDS else value
        if field != "answer":
            values[field] = value
        elif value is not None:
            answers += value if isinstance(value, list) else [value]
    if answers and not format_number(values.get("answers")):
        values["answers"] = answers
    return values


def _normalize_unicode(value: Any) -> Any:
    """Apply NFC: macOS may store decomposed accents, and such an answer would match no reply."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    return list(map(_normalize_unicode, value)) if isinstance(value, list) else value


def _parse_cell(field: str, cell: Any) -> Any:
    if field in ("image", "features"):
        return _parse_path(field, cell)
    value = _clean_value(cell)
    if field in _SEPARATORS and isinstance(value, str):
        value = _parse_list(field, value) if value else None
    if field in ("answer", "answers") and isinstance(value, list):  # VQA's own files wrap each answer.
        return [item.get("answer", item) if isinstance(item, dict) else item for item in value]
    if field in ("id", "image_id") and isinstance(value, str) and _INTEGRAL_FLOAT.fullmatch(value):
        return value.removesuffix(".0")
    return value


def _parse_path(field: str, cell: Any) -> Any:
    if isinstance(cell, dict) and not cell.get("bytes"):  # Hugging Face's image column.
        return cell.get("path")
    if isinstance(cell, dict | bytes):
        raise ValueError(f"{field}: holds the file itself; save it beside the table, and give its name")
    if isinstance(cell, str):
        return cell.strip().strip(f'"{_INVISIBLE}')  # Windows copies a path in quotes.
    return cell


def _clean_value(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace("\xa0", " ").replace("\r\n", "\n").strip(f" \t\n\0{_INVISIBLE}")
    if isinstance(value, list):
        return [_clean_value(item) for item in value if item is not None]
    if isinstance(value, dict):
        return {key: _clean_value(item) for key, item in value.items() if item is not None}
    return json.dumps(value) if isinstance(value, bool) else value


def _parse_list(field: str, text: str) -> list[Any]:
    if text.startswith("[") and text.endswith("]"):
        try:
            return _clean_value(json.loads(text))
        except ValueError:
            pass
        if _QUOTED_LIST.fullmatch(text):
            try:
                return [_clean_value(ast.literal_eval(item)) for item in re.findall(_QUOTED, text)]
            except SyntaxError:
                pass
        if re.search("[,'\"]", text):
            raise ValueError(f'{field}: {text[:40]!r} is not a valid list; write it as ["a", "b"] or a | b')
    if field == "answers" and _COMMA.search(text) and not re.search(_SEPARATORS[field], text):
        raise ValueError(
            f"answers: {text[:40]!r} could be one answer or several; "
            "put | between several, or name the column 'answer' if each cell is one"
        )
    separator: str | re.Pattern[str] = _SEPARATORS[field]
    if field == "choices" and not re.search(separator, text):  # One choice is invalid, so commas separate.
        separator = _COMMA if ", " in text else ","
    return [item.strip() for item in re.split(separator, text) if item.strip()]
