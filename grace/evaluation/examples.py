"""What the retrieved examples hold: a right answer, and which groups."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from grace.core.records import Record
from grace.evaluation.accuracy import get_references
from grace.evaluation.intervals import Bootstrap
from grace.evaluation.membership import Membership
from grace.text.answers import fold_answer, get_majority_answer

Examples = Sequence[Sequence[str]]  # For each question, the pool ids of its examples.


def find_matching_answers(
    record: Record, answers: Iterable[str], case_sensitive: frozenset[str]
) -> list[int]:
    """Return the indices of the `answers` that match one of the record's references."""
    keys = {fold_answer(reference, case_sensitive) for reference in get_references(record, "answers")} - {""}
    return [index for index, answer in enumerate(answers) if fold_answer(answer, case_sensitive) in keys]


def compute_example_hits(
    records: Sequence[Record],
    examples: Examples,
    pool: Sequence[Record],
    case_sensitive: frozenset[str] = frozenset(),
) -> np.ndarray:
    """Find the questions for which an example shows a correct answer.

    Args:
        records: The questions, with their references.
        examples: The pool ids of each question's examples.
        pool: The records that those ids refer to.
        case_sensitive: As for `fold_answer`.

    Returns:
        1 or 0 for each question, and NaN for one without `answers`.
    """
    shown_answers = {record.id: get_majority_answer(record.answers or ()) for record in pool}
    hits = np.full(len(records), np.nan)
    for index, (record, ids) in enumerate(zip(records, examples, strict=True)):
        if get_references(record, "answers"):
            hits[index] = bool(
                find_matching_answers(record, (shown_answers[id_] for id_ in ids), case_sensitive)
            )
    return hits


def compute_example_balance(
    questions: Membership,
    examples: Examples,
    pool: Membership,
    pool_ids: Sequence[str],
    bootstrap: Bootstrap,
) -> dict[str, Any]:
    """Compute each group's share of the examples that have a group.

    Args:
        questions: The groups of the questions.
        examples: The pool ids of each question's examples.
        pool: The groups of the pool records.
        pool_ids: The ids of those records, in the same order.
        bootstrap: The resamples of the same questions.

    Returns:
        The shares under `pool`, `by_question_group` and `no_group`.
    """
    group_by_id: Mapping[str, str | None] = dict(zip(pool_ids, pool.labels, strict=True))
    column = {name: index for index, name in enumerate(pool.names)}
    counts = np.zeros((len(examples), len(column)), np.int32)  # [questions, groups]
    for row, ids in zip(counts, examples, strict=True):
        for name, count in Counter(map(group_by_id.__getitem__, ids)).items():
            if name:
                row[column[name]] = count
    totals = counts.sum(axis=1)

    def summarize_shares(mask: np.ndarray) -> dict[str, Any]:
        return {
            "questions": int(mask.sum()),
            "examples": int(totals[mask].sum()),
            "shares": {
                name: bootstrap.ratio(counts[:, index], totals, mask).summary()
                for name, index in column.items()
            },
        }

    sizes = {name: pool.labels.count(name) for name in pool.names}
    grouped = sum(sizes.values())
    return {
        "pool": {
            "source": pool.source,
            "examples": grouped,
            "shares": {
                name: round(100 * size / grouped, 2) if grouped else None for name, size in sizes.items()
            },
        },
        "by_question_group": {name: summarize_shares(mask) for name, mask in questions.masks.items()},
        "no_group": summarize_shares(np.array([label is None for label in questions.labels])),
    }
