"""Reads the questions and answers of one split from its official files."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from sys import intern
from typing import Any, Literal

from grace.core.errors import InputError
from grace.core.records import Record
from grace.datasets.benchmarks import Benchmark, Split
from grace.datasets.image_ids import build_coco_path, format_id, parse_image_id
from grace.datasets.inventory import Inventory
from grace.datasets.rows import iter_json_items, iter_json_pairs, parse_rows

log = logging.getLogger(__name__)

UNKNOWN_QUESTION = "?"  # The text of a question whose answers came without the questions file.

_SUBSETS: dict[str, Literal["head", "tail"]] = {"head.json": "head", "tail.json": "tail"}

# A question, the official path of its photo, and whether the official scorer counts it.
_Row = tuple[Record, str, bool]


@dataclass
class Questions:
    """The records of one split, and the official paths of their photos."""

    records: list[Record] = field(default_factory=list)
    photos: dict[str, str] = field(default_factory=dict)  # Image id → the photo's official path.


def _intern_answers(values: list[str]) -> tuple[str, ...]:
    """Validate and intern answers: millions of them are only a few thousand distinct strings."""
    if not isinstance(values, list) or set(map(type, values)) - {str}:
        raise ValueError("the answers are not a list of texts")
    if not values:
        raise ValueError("there are no answers")
    return tuple(map(intern, values))


def _read_vqa_rows(inventory: Inventory, split: Split) -> Iterator[_Row]:
    annotations = inventory.find_entry(split.labels[0])
    source = None
    questions_by_id: dict[str, dict[str, Any]] = {}

    def register_question(row: dict[str, Any]) -> None:
        question_fields = {key: row[key] for key in ("question", "image_id")} | {
            "directory": row.get("coco_split")
        }
        if questions_by_id.setdefault(format_id(row["question_id"]), question_fields) is not question_fields:
            raise ValueError(f"question {row['question_id']} appears twice")

    if split.questions and not inventory.find_missing([split.questions]):
        source = inventory.find_entry(split.questions)
        list(parse_rows(source, iter_json_items(source, "questions"), register_question, "VQA questions"))

    def parse_row(row: dict[str, Any]) -> _Row:
        photo, answers = parse_image_id(row["image_id"], "coco"), row["answers"]
        question = (
            questions_by_id.pop(format_id(row["question_id"]), None)
            if source
            else {"question": UNKNOWN_QUESTION}
        )
        if question is None:
            raise ValueError(f"question {row['question_id']} appears twice, or is not in {source}")
        if source and parse_image_id(question["image_id"], "coco") != photo:
            raise ValueError(f"question {row['question_id']} is about another photo in {source}")
        has_raw = any("raw_answer" in answer for answer in answers)
        record = Record(
            id=format_id(row["question_id"]),
            question=question["question"],
            image_id=photo,
            answers=_intern_answers([answer["answer"] for answer in answers]),
            raw_answers=_intern_answers([answer["raw_answer"] for answer in answers]) if has_raw else None,
            question_type=row.get("question_type"),
            answer_type=row.get("answer_type"),
        )
        directory = split.photo_directory or question.get("directory") or row.get("coco_split")
        if source and not directory:
            raise KeyError("coco_split")
        return record, build_coco_path(str(directory), photo) if source else "", True

    yield from parse_rows(
        annotations, iter_json_items(annotations, "annotations"), parse_row, "VQA annotations"
    )
    if questions_by_id:
        raise InputError(
            f"{annotations} has no answers for {len(questions_by_id):,} of the questions in {source}, "
            f"such as {next(iter(questions_by_id))}. Use two files of the same release."
        )


def _parse_gqa_row(subset: Literal["head", "tail"] | None, pair: tuple[str, dict[str, Any]]) -> _Row:
    question_id, row = pair
    record = Record(
        id=question_id,
        question=row["question"],
        image_id=parse_image_id(row["imageId"], "gqa"),
        answers=_intern_answers([row["answer"]]),
        question_type=row.get("types", {}).get("structural"),
        subset=subset,
        program=row.get("semanticStr"),
    )
    return record, f"{record.image_id}.jpg", _get_boolean(row, "isBalanced")


def _read_gqa_rows(inventory: Inventory, split: Split) -> Iterator[_Row]:
    for name in split.labels:
        entry, subset = inventory.find_entry(name), _SUBSETS.get(name.rpartition("_")[2])
        yield from parse_rows(entry, iter_json_pairs(entry), partial(_parse_gqa_row, subset), "GQA questions")


def _read_aokvqa_rows(inventory: Inventory, split: Split) -> Iterator[_Row]:
    def parse_row(row: dict[str, Any]) -> _Row:
        photo = parse_image_id(row["image_id"], "coco")
        record = Record(
            id=format_id(row["question_id"]),
            question=row["question"],
            image_id=photo,
            answers=_intern_answers(row["direct_answers"]),
        )
        return (
            record,
            build_coco_path(str(split.photo_directory), photo),
            not _get_boolean(row, "difficult_direct_answer"),
        )

    entry = inventory.find_entry(split.labels[0])
    return parse_rows(entry, iter_json_items(entry, "questions"), parse_row, "A-OKVQA questions")


def _get_boolean(row: dict[str, Any], key: str) -> bool:
    if not isinstance(row[key], bool):
        raise ValueError(f"{key} is not true or false")
    return row[key]


_READERS = {"vqa": _read_vqa_rows, "gqa": _read_gqa_rows, "aokvqa": _read_aokvqa_rows}


def read_split(benchmark: Benchmark, name: str, inventory: Inventory) -> Questions:
    """Read one split from its official files.

    Args:
        benchmark: The benchmark.
        name: The split's name.
        inventory: The official files.

    Returns:
        For `train`, the questions that have an answer. Otherwise, those that the official scorer counts.

    Raises:
        InputError: A file is malformed or inconsistent, or no question is usable.
    """
    split, questions = benchmark.splits[name], Questions()
    location = f"{' and '.join(split.labels)} in {inventory.root}"
    seen_ids: set[str] = set()
    for record, photo, is_scored in _READERS[benchmark.layout](inventory, split):
        if record.id in seen_ids:
            raise InputError(f"{location}: question {record.id} appears twice. Use the official files.")
        seen_ids.add(record.id)
        if any(map(str.strip, record.answers or ())) if name == "train" else is_scored:
            questions.records.append(record)
            questions.photos.setdefault(str(record.image_id), photo)
    if not questions.records:
        raise InputError(f"{location}: no question can be used. Use the official files.")
    if len(split.labels) > 1:  # Otherwise the first N questions would all be from the head.
        questions.records.sort(key=lambda record: record.id)
    if split.size not in (None, len(seen_ids)):
        log.warning(
            "%s's %s split has %s questions, and these files hold %s: scores will not match published ones.",
            *(benchmark.title, name, f"{split.size:,}", f"{len(seen_ids):,}"),
        )
    if excluded_count := len(seen_ids) - len(questions.records):
        reason = "have no answer" if name == "train" else "the official scorer does not count"
        log.info("Left out %s %s questions that %s.", f"{excluded_count:,}", name, reason)
    return questions
