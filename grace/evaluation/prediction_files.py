"""Scores any model's prediction file against a benchmark."""

from pathlib import Path

from grace.core.config import Settings, load_config
from grace.core.errors import InputError
from grace.core.files import PathLike
from grace.datasets.references import read_references
from grace.evaluation.accuracy import get_references, score_answers
from grace.evaluation.intervals import create_bootstrap
from grace.evaluation.results import Results, build_accuracy_results
from grace.evaluation.scorers import validate_scoring_options
from grace.evaluation.submissions import read_predictions


def score(
    benchmark: str,
    predictions: PathLike,
    references: PathLike,
    *,
    reference_field: str = "answers",
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> Results:
    """Score any model's predictions with a benchmark's official scorer.

    Args:
        benchmark: The benchmark's name.
        predictions: A file in a submission format. Predictions for other questions are counted and
            ignored.
        references: A directory of official files, or a record file.
        reference_field: "answers" or "raw_answers".
        config: A config file, or the name of a shipped config.
        settings: Config overrides.

    Returns:
        The object that `grace score --json` prints.

    Raises:
        GraceError: If a file is invalid, or a prediction is missing or repeated.
    """
    validate_scoring_options(benchmark, reference_field)
    resolved_config = load_config(config, settings)
    answers = read_predictions(Path(predictions))
    records = read_references(benchmark, references)
    scored = [record.id for record in records if get_references(record, reference_field)]
    if missing := [id_ for id_ in scored if id_ not in answers]:
        raise InputError(
            f"{predictions} is missing {len(missing):,} of the {len(scored):,} questions in {references}, "
            f"such as {', '.join(missing[:3])}. Answer them all, or give references for just those that you "
            "answered. `grace eval` scores a run that was answered with --limit."
        )
    scores = score_answers(records, [answers.get(r.id, "") for r in records], benchmark, reference_field)
    if not scored:
        raise InputError(f"No question in {references} has {reference_field}. Give a file that has them.")
    results = build_accuracy_results(
        records,
        scores,
        create_bootstrap(records, resolved_config),
        benchmark=benchmark,
        reference_field=reference_field,
    )
    results["extra_predictions"] = extra = len(answers.keys() - {record.id for record in records})
    if extra:
        results["notes"].append(f"Ignored {extra:,} extra predictions, whose ids are not in the references.")
    return results
