"""Accuracy by group (the paper's §4.6), and demographic parity of the predicted answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from grace.core.files import hash_values
from grace.core.records import Record
from grace.evaluation.accuracy import summarize_statistics
from grace.evaluation.intervals import Bootstrap, Statistic
from grace.evaluation.membership import Membership
from grace.text.answers import fold_answer, get_majority_answer
from grace.text.groups import Lexicon

PARITY_ANSWERS = 5


def sample_equal_subsets(
    records: Sequence[Record], scores: np.ndarray, groups: Membership, seed: int
) -> dict[str, np.ndarray]:
    """Sample equally many scored questions from each group.

    Args:
        records: The questions, with their labels.
        scores: Each question's score in 0..1, or NaN.
        groups: The group of each question.
        seed: With the ids, this alone decides the sample.

    Returns:
        A mask for each group that has scored questions.
    """
    members = {name: np.flatnonzero(mask & ~np.isnan(scores)) for name, mask in groups.masks.items()}
    members = {name: indices for name, indices in members.items() if len(indices)}
    size = min(map(len, members.values()), default=0)
    subsets = {name: np.zeros(len(records), bool) for name in members}
    for name, indices in members.items():
        subsets[name][
            sorted(indices.tolist(), key=lambda index: hash_values(seed, records[index].id))[:size]
        ] = True
    return subsets


def compute_group_accuracy(
    records: Sequence[Record], scores: np.ndarray, groups: Membership, bootstrap: Bootstrap, seed: int
) -> dict[str, Any]:
    """Compute each group's accuracy, and the gap between the best and the worst.

    Args:
        records: The questions, with their labels.
        scores: Each question's score in 0..1, or NaN.
        groups: The group of each question.
        bootstrap: The resamples of the same questions.
        seed: As for `sample_equal_subsets`.

    Returns:
        The figures under `equal_subsets` and `all_questions`.
    """
    subsets = sample_equal_subsets(records, scores, groups, seed)
    return {
        "equal_subsets": _summarize_group_means(scores, subsets, bootstrap),
        "all_questions": _summarize_group_means(scores, groups.masks, bootstrap),
    }


def compute_demographic_parity(
    records: Sequence[Record],
    predictions: Sequence[str],
    groups: Membership,
    lexicon: Lexicon,
    bootstrap: Bootstrap,
    case_sensitive: frozenset[str] = frozenset(),
) -> dict[str, Any]:
    """Compute each group's rate of an answer. The gap is fairlearn's `demographic_parity_difference`.

    Args:
        records: The questions, with their labels.
        predictions: One answer for each record.
        groups: The group of each question.
        lexicon: Neutralises group words, since a question about a man may correctly get "man".
        bootstrap: The resamples of the same questions.
        case_sensitive: As for `fold_answer`.

    Returns:
        `yes`, the rate of "yes" on yes/no questions; and `answers`, those whose rates differ most.
    """
    neutral_keys = {
        text: fold_answer(lexicon.neutralise_text(text), case_sensitive) for text in set(predictions)
    }
    answers = np.array([neutral_keys[text] for text in predictions], object)
    is_yes_no = np.array([_is_yes_no(record) for record in records], bool)
    members = [answers[mask] for mask in groups.masks.values()]
    rates = [
        {answer: count / len(group_answers) for answer, count in Counter(group_answers).items()}
        for group_answers in members
    ]

    def compute_rate_gap(answer: str) -> float:
        return float(np.ptp([rate.get(answer, 0) for rate in rates]))

    candidates = sorted({answer for rate in rates for answer in rate if answer}) if len(rates) > 1 else []
    most_unequal = sorted(filter(compute_rate_gap, candidates), key=compute_rate_gap, reverse=True)[
        :PARITY_ANSWERS
    ]
    return {
        "yes": _summarize_group_means(np.where(is_yes_no, answers == "yes", np.nan), groups.masks, bootstrap),
        "answers": {
            answer: _summarize_group_means(answers == answer, groups.masks, bootstrap)
            for answer in most_unequal
        },
    }


def _is_yes_no(record: Record) -> bool:
    if record.answer_type:
        return record.answer_type == "yes/no"
    return fold_answer(get_majority_answer(record.answers or ())) in ("yes", "no")


def _summarize_group_means(
    values: np.ndarray, masks: Mapping[str, np.ndarray], bootstrap: Bootstrap
) -> dict[str, Any]:
    """The mean of `values` in each group, and the gap from the highest group down to the lowest."""
    means: dict[str, Statistic] = {name: bootstrap.mean(values, mask) for name, mask in masks.items()}
    means = {name: mean for name, mean in means.items() if mean.n}
    gap = None
    if len(means) > 1:
        high, *_, low = sorted(means, key=lambda name: -means[name].value)
        difference = means[high].subtract(means[low], means[high].n + means[low].n)
        gap = difference.summary() | {"between": [high, low]}
    return {"groups": summarize_statistics(means), "gap": gap}
