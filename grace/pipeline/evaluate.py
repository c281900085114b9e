"""The `eval` stage: accuracy, calibration, hit rate and the fairness measures of a run."""

from collections.abc import Sequence

import numpy as np

from grace.core.config import Settings
from grace.core.files import PathLike
from grace.evaluation.results import Results
from grace.evaluation.run_results import compute_run_results
from grace.model import GraceModel
from grace.runs.directory import DEFAULT_RUN, RunDirectory
from grace.runs.outcomes import describe_method, load_outcomes, resolve_scoring, save_results


def evaluate(
    *,
    run: PathLike = DEFAULT_RUN,
    benchmark: str | None = None,
    reference_field: str | None = None,
    examples_only: bool = False,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> Results:
    """Score a run's answers and write `results.json`; with a benchmark, its submission file too.

    Args:
        run: The run directory.
        benchmark: Whose official scorer to use, or "none". By default, that of the run's last evaluation.
        reference_field: "answers" or "raw_answers". By default, that of the last evaluation, or "answers".
        examples_only: Measure only the examples and the graphs. This needs no answers and writes nothing.
        config: A config file, or the name of a shipped config.
        settings: Config overrides.

    Returns:
        The object that `grace eval --json` prints.

    Raises:
        GraceError: If the run is unfinished or stale, or its references do not suit the benchmark.
    """
    run_directory = RunDirectory(run)
    with run_directory.lock():
        scoring = resolve_scoring(run_directory, benchmark, reference_field)
        run_config = run_directory.resolve_config("answer" if examples_only else "eval", config, settings)
        outcomes = load_outcomes(run_directory, run_config, *scoring, examples_only=examples_only)
        manifest = run_directory.read_manifest()

        def embed_words(words: Sequence[str]) -> np.ndarray:
            return GraceModel.from_run(run_directory, run_config).featurizer.compute_word_features(words)

        skipped = manifest.first.summary.get("skipped", {"pool": 0, "test": 0})
        results = compute_run_results(
            outcomes, skipped, embed_words if "build-graphs" in manifest.stages else None
        )
        results |= describe_method(run_directory, run_config, examples_only=examples_only)
        if not examples_only:
            save_results(run_directory, outcomes, results)
    return results
