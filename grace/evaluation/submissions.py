"""Prediction files, in the formats that the benchmarks' own scorers take."""

import gzip
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from grace.core.errors import InputError
from grace.core.files import read_jsonl, translate_read_errors
from grace.core.records import format_number, raise_problems

_ID_KEYS = ("question_id", "questionId", "id")
_ANSWER_KEYS = ("answer", "prediction", "direct_answer")
_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}")
_FORMATS = (
    'Write [{"question_id", "answer"}, ...], [{"questionId", "prediction"}, ...] '
    'or {id: {"direct_answer"}, ...}, with one answer for each question.'
)


def format_submission(benchmark: str, answers: Mapping[str, str]) -> Any:
    """Convert answers by question id to the JSON value that the benchmark's scorer reads."""
    if benchmark == "gqa-ood":
        return [{"questionId": id_, "prediction": answer} for id_, answer in answers.items()]
    if benchmark == "aokvqa":
        return {id_: {"direct_answer": answer} for id_, answer in answers.items()}
    return [
        {"question_id": int(id_) if _INTEGER.fullmatch(id_) else id_, "answer": answer}
        for id_, answer in answers.items()
    ]


def read_predictions(path: Path) -> dict[str, str]:
    """Read a prediction file.

    Args:
        path: A file in any benchmark's submission format or in JSON Lines, optionally gzipped.

    Returns:
        The answers by question id.

    Raises:
        InputError: If the file is unreadable or empty, or an entry is incomplete or repeats an id.
    """
    answers: dict[str, str] = {}
    problems = []
    for location, entry in _iter_entries(path):
        id_, answer = _get_text_field(entry, _ID_KEYS), _get_text_field(entry, _ANSWER_KEYS)
        if id_ is None or answer is None:
            keys = _ID_KEYS if id_ is None else _ANSWER_KEYS
            problems.append(f"{path}, {location}: found no text or number under {' or '.join(keys)}")
        elif id_.strip() in answers:
            problems.append(f"{path}, {location}: duplicate id {id_!r}")
        else:
            answers[id_.strip()] = answer
    raise_problems(problems, _FORMATS)
    if not answers:
        raise InputError(f"{path} holds no predictions. {_FORMATS}")
    return answers


def _get_text_field(entry: Any, keys: tuple[str, ...]) -> str | None:
    value = next((entry[key] for key in keys if key in entry), None) if isinstance(entry, dict) else None
    if type(value) is float and not math.isfinite(value):
        return None
    return text if isinstance(text := format_number(value), str) else None


def _iter_entries(path: Path) -> Iterator[tuple[str, Any]]:
    name = path.name.lower()
    if name.removesuffix(".gz").endswith(".jsonl"):
        yield from ((f"row {number}", row) for number, row in read_jsonl(path))
        return
    try:
        with translate_read_errors(path), (gzip.open if name.endswith(".gz") else open)(path, "rb") as file:
            document = json.load(file, object_pairs_hook=_reject_duplicate_keys)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} cannot be read as JSON ({error}). {_FORMATS} Name a JSON Lines file *.jsonl."
        ) from error
    if isinstance(document, list):
        yield from ((f"entry {number}", entry) for number, entry in enumerate(document, 1))
    elif isinstance(document, dict):
        for id_, entry in document.items():
            fields = entry if isinstance(entry, dict) else {"answer": entry}
            yield f"key {id_!r}", fields | {"question_id": id_}


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        raise ValueError(f"duplicate key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r}")
    return values
