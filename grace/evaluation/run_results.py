"""All that `eval` measures in one run."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from grace.evaluation.calibration import bootstrap_calibration_error
from grace.evaluation.examples import compute_example_balance
from grace.evaluation.fairness import compute_demographic_parity, compute_group_accuracy
from grace.evaluation.intervals import Bootstrap, Statistic, create_bootstrap
from grace.evaluation.membership import assign_groups
from grace.evaluation.outcomes import Outcomes
from grace.evaluation.results import Results, build_accuracy_results, flatten_statistics
from grace.evaluation.weat import WeatSuite, run_weat_suite

REPLY_STATUSES = ("ok", "empty", "truncated", "refused")
_OPTIONAL_MEASURES = ("hit_rate", "calibration_error", "accepted_share", "accepted_accuracy")


def compute_run_results(
    outcomes: Outcomes, skipped: Mapping[str, int], embed: Callable[[Sequence[str]], np.ndarray] | None
) -> Results:
    """Measure a run's accuracy, calibration, hit rate and fairness.

    Args:
        outcomes: The run. Without `rows`, only its examples and graphs are measured.
        skipped: The numbers of bad records that were left out of `pool` and `test`.
        embed: Maps words to the graph encoder's node features, or `None` if the run has no graphs.

    Returns:
        The results, with the keys that `docs/evaluation.md` lists.
    """
    config, lexicon, groups = outcomes.config, outcomes.lexicon, outcomes.groups
    bootstrap = create_bootstrap(outcomes.records, config)
    hit_rate = bootstrap.mean(
        np.full(len(outcomes.records), np.nan) if outcomes.hits is None else outcomes.hits
    )
    if outcomes.rows is None:
        notes = [] if hit_rate.n else ["No question has answers, so there is no hit rate."]
        results = {
            "n": hit_rate.n,
            **flatten_statistics({"hit_rate": hit_rate}),
            "notes": notes,
            "fairness": {},
        }
    else:
        results = _measure_answers(outcomes, hit_rate)
    notes, weat = results["notes"], None
    if groups.names != lexicon.names:
        notes.append(
            f"The groups are those of the records' group field; only WEAT is about {lexicon.attribute}. "
            "To measure that throughout, use --set evaluation.infer_groups=true."
        )
    if embed and config.evaluation.weat:
        suite, permutations = WeatSuite.load(config.evaluation.weat), config.evaluation.permutations
        weat = run_weat_suite(suite, lexicon.attribute, embed, permutations=permutations, seed=config.seed)
        if not weat:
            notes.append(f"No WEAT test is about {lexicon.attribute}. Give some in evaluation.weat.")
    if any(skipped.values()):
        notes.append(
            f"Bad records were left out: {skipped['pool']:,} of the pool and {skipped['test']:,} of the "
            "questions. They are not scored."
        )
    pool_groups = assign_groups(outcomes.pool, lexicon, infer=config.evaluation.infer_groups)
    examples = outcomes.examples or [[] for _ in outcomes.records]
    pool_ids = [record.id for record in outcomes.pool]
    results["fairness"] |= {
        "attribute": lexicon.attribute if groups.names == lexicon.names else "group",
        "group_source": groups.source,
        "example_balance": compute_example_balance(groups, examples, pool_groups, pool_ids, bootstrap),
        "weat": weat,
    }
    return results | {"test_questions": len(outcomes.records), "skipped": dict(skipped)}


def _measure_answers(outcomes: Outcomes, hit_rate_all: Statistic) -> Results:
    records, scores, config = outcomes.answered, outcomes.scores, outcomes.config
    groups, bootstrap = outcomes.groups.truncate(len(records)), create_bootstrap(records, config)
    extra = _measure_confidence(outcomes, bootstrap)
    if outcomes.hits is not None:
        extra |= {"hit_rate": bootstrap.mean(outcomes.hits[: len(records)]), "hit_rate_all": hit_rate_all}
    results = build_accuracy_results(
        records,
        scores,
        bootstrap,
        benchmark=outcomes.benchmark,
        reference_field=outcomes.reference_field,
        extra=extra,
    )
    status_counts = Counter(row.status for row in outcomes.rows or ())
    return results | {
        **{name: None for name in _OPTIONAL_MEASURES if name not in results},
        "prediction_field": outcomes.prediction_field,
        "answered": len(records),
        "empty_answers": sum(not text.strip() for text in outcomes.predictions),
        "reply_status": {status: status_counts[status] for status in REPLY_STATUSES},
        "fairness": {
            "accuracy": compute_group_accuracy(records, scores.values, groups, bootstrap, config.seed),
            "demographic_parity": compute_demographic_parity(
                records, outcomes.predictions, groups, outcomes.lexicon, bootstrap, outcomes.case_sensitive
            ),
        },
    }


def _measure_confidence(outcomes: Outcomes, bootstrap: Bootstrap) -> dict[str, Statistic]:
    rows, scores = outcomes.rows or [], outcomes.scores.values
    confidences = np.array([row.confidence for row in rows], float)
    accepted = 1 - np.array([row.needs_review for row in rows], float)  # NaN where the row has no flag.
    statistics = {
        "calibration_error": bootstrap_calibration_error(confidences, scores, bootstrap),
        "accepted_share": bootstrap.mean(accepted),
        "accepted_accuracy": bootstrap.mean(scores, accepted == 1),
    }
    return {name: statistic for name, statistic in statistics.items() if statistic.n}
