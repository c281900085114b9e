"""The list of questions: what can be searched, filtered and exported."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from grace.evaluation.accuracy import OKVQA_CATEGORIES
from grace.report.privacy import get_file_name, strip_directory
from grace.report.view import Outcome, Overview


def build_question_row(outcomes: Sequence[Outcome], first: Overview) -> dict[str, Any]:
    """One question, with each run's answer and score. Its labels and group are those of the `first` run."""
    outcome = outcomes[0]
    record = outcome.record
    category = OKVQA_CATEGORIES.get(record.question_type or "")
    is_named = category in first.results["breakdowns"].get("question_type", ())
    labels = {
        "image": record.image and get_file_name(str(record.image)),
        "question_type": category if is_named else record.question_type,
        "answer_type": record.answer_type,
        "subset": record.subset,
        "group": outcome.group,
    }
    return {
        "id": strip_directory(record.id),
        "question": record.question,
        "references": Counter(filter(str.strip, outcome.references)).most_common(),
        "answers": [each.answer for each in outcomes],
        "scores": [None if each.score is None else round(each.score, 4) for each in outcomes],
        **{key: value for key, value in labels.items() if value},
    }
