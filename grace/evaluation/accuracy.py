"""Accuracy over a set of questions, overall and by slice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from grace.core.errors import InputError
from grace.core.records import Record, raise_problems
from grace.evaluation.intervals import Bootstrap, Statistic
from grace.evaluation.scorers import select_scorer

MAX_SLICES = 200

OKVQA_CATEGORIES = {
    "one": "Vehicles and Transportation",
    "two": "Brands, Companies and Products",
    "three": "Objects, Material and Clothing",
    "four": "Sports and Recreation",
    "five": "Cooking and Food",
    "six": "Geography, History, Language and Culture",
    "seven": "People and Everyday life",
    "eight": "Plants and Animals",
    "nine": "Science and Technology",
    "ten": "Weather and Climate",
    "other": "Other",
}


@dataclass(frozen=True, slots=True)
class Scores:
    """Each question's score in 0..1, NaN if it has no references, and the metrics that were used."""

    values: np.ndarray
    metric: str | None


def get_references(record: Record, field: str) -> tuple[str, ...]:
    """Return a question's references in `field`, or none if all are blank."""
    references = getattr(record, field) or ()
    return references if any(map(str.strip, references)) else ()


def score_answers(
    records: Sequence[Record],
    predictions: Sequence[str],
    benchmark: str | None,
    field: str,
    case_sensitive: frozenset[str] = frozenset(),
) -> Scores:
    """Score each prediction against the references of the record at the same index.

    Args:
        records: The questions, with their labels.
        predictions: One answer for each record.
        benchmark: The benchmark whose official scorer to use, or `None`.
        field: "answers" or "raw_answers".
        case_sensitive: As for `fold_answer`.

    Returns:
        The scores, and the names of the metrics used.

    Raises:
        InputError: If a record lacks `field`, or its reference count does not suit the benchmark's scorer.
    """
    values = np.full(len(records), np.nan)
    metrics, problems = set(), []
    for index, (record, prediction) in enumerate(zip(records, predictions, strict=True)):
        references = get_references(record, field)
        if not references:
            if get_references(record, "answers"):
                raise InputError(f"Question {record.id!r} has no {field}. Use --reference-field answers.")
            continue
        scorer = select_scorer(benchmark, references, case_sensitive)
        if not scorer.min_references <= len(references) <= scorer.max_references:
            required_count = (
                f"at least {scorer.min_references}"
                if len(references) < scorer.min_references
                else scorer.max_references
            )
            problems.append(
                f"Question {record.id!r} has {len(references)} {field}, "
                f"and {benchmark}'s scorer needs {required_count}."
            )
        metrics.add(scorer.metric)
        values[index] = scorer.score(prediction, references)
    raise_problems(problems, "Check the benchmark's name. `grace eval` without one scores any references.")
    return Scores(values, " and ".join(sorted(metrics)) or None)


def build_slice_masks(labels: Iterable[str | None]) -> dict[str, np.ndarray]:
    """Return a mask for each label, in sorted order, or nothing if there are over `MAX_SLICES` labels."""
    labels = list(labels)
    codes = {name: code for code, name in enumerate(sorted(set(filter(None, labels))))}
    if len(codes) > MAX_SLICES:
        return {}
    label_codes = np.array([codes[label] if label else -1 for label in labels])
    return {name: label_codes == code for name, code in codes.items()}


def compute_headline_statistics(
    records: Sequence[Record], scores: np.ndarray, bootstrap: Bootstrap
) -> dict[str, Statistic]:
    """Compute the overall accuracy.

    Args:
        records: The questions, with their labels.
        scores: Each question's score in 0..1, or NaN.
        bootstrap: The resamples of the same questions.

    Returns:
        `accuracy`; and if records have a `subset`, `head`, `tail`, their `gap` in points and `delta` =
        100·gap/tail.
    """
    statistics = {"accuracy": bootstrap.mean(scores)}
    if any(record.subset for record in records):
        head, tail = (bootstrap.mean(scores, [r.subset == s for r in records]) for s in ("head", "tail"))
        gap = head.subtract(tail, head.n + tail.n)
        statistics |= {"head": head, "tail": tail, "gap": gap, "delta": gap.divide_as_percent(tail)}
    return statistics


def compute_accuracy_breakdown(
    records: Sequence[Record], scores: np.ndarray, bootstrap: Bootstrap, field: str
) -> dict[str, Statistic]:
    """Compute the accuracy for each value of a field.

    Args:
        records: The questions, with their labels.
        scores: Each question's score in 0..1, or NaN.
        bootstrap: The resamples of the same questions.
        field: "answer_type" or "question_type".

    Returns:
        The statistic of each value that has scored questions. OK-VQA's category codes become their names.
    """
    masks = build_slice_masks(getattr(record, field) for record in records)
    if field == "question_type" and masks.keys() <= OKVQA_CATEGORIES.keys() and masks.keys() != {"other"}:
        masks = {name: masks[code] for code, name in OKVQA_CATEGORIES.items() if code in masks}
    statistics = {name: bootstrap.mean(scores, mask) for name, mask in masks.items()}
    return {name: statistic for name, statistic in statistics.items() if statistic.n}


def summarize_statistics(statistics: dict[str, Statistic]) -> dict[str, dict[str, Any]]:
    """Convert each statistic to its JSON form."""
    return {name: statistic.summary() for name, statistic in statistics.items()}
