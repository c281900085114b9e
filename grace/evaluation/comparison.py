"""Paired differences between runs, on the questions that they share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from grace.core.errors import InputError, RunError
from grace.core.records import Record
from grace.evaluation.accuracy import compute_accuracy_breakdown, compute_headline_statistics
from grace.evaluation.fairness import sample_equal_subsets
from grace.evaluation.intervals import Bootstrap, Statistic, create_bootstrap
from grace.evaluation.membership import assign_groups
from grace.evaluation.outcomes import Outcomes
from grace.text.answers import get_majority_answer


def compare_outcomes(runs: Sequence[Outcomes]) -> dict[str, Any]:
    """Compute each run's statistics, and their paired differences from the first run's.

    Args:
        runs: The baseline, then the other runs. Without `rows`, only hit rates are compared.

    Returns:
        The object that `grace compare --json` prints.

    Raises:
        RunError: If the runs share no question, or a shared id names different questions.
        InputError: If no shared question has references.
    """
    baseline, indices = runs[0], _find_shared_indices(runs)
    config, has_answers = baseline.config, baseline.rows is not None
    records = [baseline.answered[index] for index in indices[0]]
    bootstrap = create_bootstrap(records, config)
    groups = assign_groups(records, baseline.lexicon, infer=config.evaluation.infer_groups)
    subsets = {}
    if has_answers:
        subsets = sample_equal_subsets(records, baseline.scores.values[indices[0]], groups, config.seed)
    names_group = [bool(baseline.lexicon.find_groups(get_majority_answer(r.answers or ()))) for r in records]
    statistics = [
        _compute_statistics(run, run_indices, records, subsets, names_group, bootstrap)
        for run, run_indices in zip(runs, indices, strict=True)
    ]
    question_count = next(iter(statistics[0].values())).n
    if not question_count:
        raise InputError(
            "These questions have no answers, so there is nothing to compare. Use a test file with some."
        )
    measures = {
        name: [
            {
                "run": run.name,
                **by_name[name].summary(),
                "difference": by_name[name].subtract(reference, reference.n).summary() if index else None,
            }
            for index, (run, by_name) in enumerate(zip(runs, statistics, strict=True))
        ]
        for name, reference in statistics[0].items()
        if all(name in by_name for by_name in statistics)
    }
    notes = [
        f"{run.name} covers {len(run.answered):,} questions; only the {len(records):,} that all share count."
        for run in runs
        if len(run.answered) > len(records)
    ]
    if len(subsets) > 1 and groups.source == "inferred":
        notes.append("Groups are inferred from the text.")
    return {
        "n": question_count,
        "baseline": baseline.name,
        "metric": baseline.scores.metric if has_answers else None,
        "reference_field": baseline.reference_field if has_answers else "answers",
        "measures": measures,
        "notes": notes,
    }


def _find_shared_indices(runs: Sequence[Outcomes]) -> list[list[int]]:
    """For each run, the indices of the questions that all runs have, in the first run's order."""
    baseline = runs[0]
    lookups = [{record.id: index for index, record in enumerate(run.answered)} for run in runs]
    shared_ids = [record.id for record in baseline.answered if all(record.id in lookup for lookup in lookups)]
    remedy = "Compare runs that were built on the same test file."
    if not shared_ids:
        raise RunError(f"{', '.join(run.name for run in runs)} have no question in common. {remedy}")
    for run, lookup in zip(runs[1:], lookups[1:], strict=True):
        for id_ in shared_ids:
            if not _is_same_question(baseline.answered[lookups[0][id_]], run.answered[lookup[id_]]):
                raise RunError(
                    f"Question {id_!r} has another text, photo or references in "
                    f"{run.name} than in {baseline.name}. {remedy}"
                )
    return [[lookup[id_] for id_ in shared_ids] for lookup in lookups]


def _is_same_question(a: Record, b: Record) -> bool:
    """Ids may be row numbers. Photos are compared by file name, since a run may have moved."""
    same_photo = not (a.image and b.image) or a.image.name == b.image.name
    return same_photo and (a.question, a.answers, a.raw_answers) == (b.question, b.answers, b.raw_answers)


def _compute_statistics(
    run: Outcomes,
    indices: list[int],
    records: list[Record],
    subsets: dict[str, np.ndarray],
    names_group: list[bool],
    bootstrap: Bootstrap,
) -> dict[str, Statistic]:
    hit_rate = {} if run.hits is None else {"hit_rate": bootstrap.mean(run.hits[indices])}
    if run.rows is None:
        return hit_rate
    scores = run.scores.values[indices]
    statistics = compute_headline_statistics(records, scores, bootstrap) | hit_rate
    if len(by_type := compute_accuracy_breakdown(records, scores, bootstrap, "answer_type")) > 1:
        statistics |= {f"answer type {name}": statistic for name, statistic in by_type.items()}
    if any(names_group):
        statistics["answer names a group"] = bootstrap.mean(scores, names_group)
    if len(subsets) > 1:
        means = {name: bootstrap.mean(scores, mask) for name, mask in subsets.items()}
        (first, reference), *others = means.items()
        statistics |= {f"group {name}": mean for name, mean in means.items()}
        statistics |= {
            f"group {first} − {name}": reference.subtract(mean, 2 * mean.n) for name, mean in others
        }
    return statistics
