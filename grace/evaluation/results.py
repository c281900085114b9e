"""The object that `eval` and `score` report. `docs/evaluation.md` lists its keys."""

from collections.abc import Sequence
from typing import Any

from grace.core.records import Record
from grace.evaluation.accuracy import (
    MAX_SLICES,
    Scores,
    compute_accuracy_breakdown,
    compute_headline_statistics,
    summarize_statistics,
)
from grace.evaluation.intervals import Bootstrap, Statistic

Results = dict[str, Any]


def flatten_statistics(statistics: dict[str, Statistic]) -> Results:
    """Return each value under its name, its interval under `intervals` and its size under `counts`."""
    summaries = summarize_statistics(statistics)
    return {
        **{name: summary["value"] for name, summary in summaries.items()},
        "intervals": {name: summary["interval"] for name, summary in summaries.items()},
        "counts": {name: summary["n"] for name, summary in summaries.items()},
    }


def build_accuracy_results(
    records: Sequence[Record],
    scores: Scores,
    bootstrap: Bootstrap,
    *,
    benchmark: str | None,
    reference_field: str,
    extra: dict[str, Statistic] | None = None,
) -> Results:
    """Build the results that `eval` and `score` share.

    Args:
        records: The questions, with their labels.
        scores: Their scores.
        bootstrap: The resamples of the same questions.
        benchmark: The benchmark that scored them, or `None`.
        reference_field: The field that they were scored against.
        extra: More statistics to report beside accuracy.

    Returns:
        Accuracy, its breakdowns, and a note on everything that was left out.
    """
    statistics = compute_headline_statistics(records, scores.values, bootstrap)
    n = statistics["accuracy"].n
    notes = []
    if not n:
        notes.append(f"No question has {reference_field}, so there is nothing to score.")
    elif n < len(records):
        notes.append(
            f"{len(records) - n:,} of {len(records):,} questions have no {reference_field} to score."
        )
    if n and benchmark == "gqa-ood" and "tail" not in statistics:
        notes.append("No question has a subset, so there is no head or tail.")
    if n and "tail" in statistics and statistics["delta"].summary()["value"] is None:
        notes.append("Δ is undefined: it needs head and tail questions, and a tail accuracy above 0.")
    breakdowns = {}
    for field in ("answer_type", "question_type"):
        if summaries := compute_accuracy_breakdown(records, scores.values, bootstrap, field):
            breakdowns[field] = summarize_statistics(summaries)
        elif len({getattr(record, field) for record in records}) > MAX_SLICES:
            notes.append(f"{field} has more than {MAX_SLICES} values, so it is not broken down.")
    return {
        "n": n,
        **flatten_statistics(statistics | (extra or {})),
        "benchmark": benchmark,
        "metric": scores.metric,
        "reference_field": reference_field,
        "without_references": len(records) - n,
        "breakdowns": breakdowns,
        "notes": notes,
    }
