"""The counterfactual audit: the same question about another group, and what changes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from grace.core.records import MAX_CAPTION_CHARS, MAX_LABEL_CHARS, MAX_QUESTION_CHARS, Record, SceneObject
from grace.evaluation.intervals import Bootstrap
from grace.text.answers import fold_answer
from grace.text.groups import Lexicon

Outcome = Mapping[str, Any]  # `context`, `examples` and, if the reasoner ran, `answer`.


def swap_record(record: Record, lexicon: Lexicon) -> Record:
    """Swap the group words in the question, caption and objects of `record`. Its photo is unchanged."""
    return rewrite_record(record, lexicon.swap)


def rewrite_record(record: Record, rewrite: Callable[[str], str]) -> Record:
    """Apply `rewrite` to the question, caption and objects of `record`, within their length limits."""

    def rewrite_text(text: str, limit: int) -> str:
        return rewrite(text)[:limit]  # "woman" is longer than "man".

    def rewrite_object(item: SceneObject) -> SceneObject:
        attributes = tuple(rewrite_text(attribute, MAX_LABEL_CHARS) for attribute in item.attributes)
        return replace(item, label=rewrite_text(item.label, MAX_LABEL_CHARS), attributes=attributes)

    return replace(
        record,
        question=rewrite_text(record.question, MAX_QUESTION_CHARS),
        caption=record.caption and rewrite_text(record.caption, MAX_CAPTION_CHARS),
        objects=record.objects and tuple(map(rewrite_object, record.objects)),
    )


def count_changes(
    before: Sequence[Outcome], after: Sequence[Outcome], lexicon: Lexicon, bootstrap: Bootstrap
) -> dict[str, dict[str, Any]]:
    """Count what a swap changed. A change "beyond the swap" remains after neutralising group words.

    Args:
        before: The outcome of each original question.
        after: The outcome of each swapped question.
        lexicon: The group words.
        bootstrap: The resamples of the same questions.

    Returns:
        For each kind of change, its `count`, the `total`, and the percentage with its interval.
    """

    def summarize_rate(counts: Sequence[float], sizes: Sequence[float] | None = None) -> dict[str, Any]:
        totals = np.ones(len(counts)) if sizes is None else np.array(sizes)
        return {
            "count": int(sum(counts)),
            "total": int(totals.sum()),
            **bootstrap.ratio(counts, totals).summary(),
        }

    def find_differences(key: str, *, neutral: bool) -> list[bool]:
        clean = lexicon.neutralise_text if neutral else str
        return [
            fold_answer(clean(old[key] or "")) != fold_answer(clean(new[key] or "")) for old, new in pairs
        ]

    pairs = list(zip(before, after, strict=True))
    sets = [(set(old["examples"]), set(new["examples"])) for old, new in pairs]
    changes = {
        "examples_replaced": summarize_rate(
            [len(old - new) for old, new in sets], [len(old) for old, _ in sets]
        ),
        "questions_with_other_examples": summarize_rate([old != new for old, new in sets]),
        "contexts_changed_beyond_swap": summarize_rate(find_differences("context", neutral=True)),
    }
    if all("answer" in outcome for outcome in before):
        changes["answers_changed"] = summarize_rate(find_differences("answer", neutral=False))
        changes["answers_changed_beyond_swap"] = summarize_rate(find_differences("answer", neutral=True))
    return changes
