"""`grace compare`: paired differences between runs."""

from collections.abc import Sequence
from typing import Any

from grace.core.config import Settings, load_config
from grace.core.errors import ConfigError
from grace.core.files import PathLike
from grace.evaluation.comparison import compare_outcomes
from grace.runs.directory import RunDirectory
from grace.runs.outcomes import load_outcomes, resolve_scoring


def compare(
    runs: Sequence[PathLike],
    *,
    benchmark: str | None = None,
    reference_field: str | None = None,
    examples_only: bool = False,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Compute each run's figures and their differences from the first run's, with paired intervals.

    Args:
        runs: Two or more run directories, the baseline first.
        benchmark: As for `evaluate`. By default, that of the baseline's last evaluation.
        reference_field: Likewise.
        examples_only: Compare only hit rates, which need no answers.
        config: A config file, or the name of a shipped config.
        settings: Config overrides.

    Returns:
        The object that `grace compare --json` prints.

    Raises:
        GraceError: If a run is unfinished or stale, or the runs were built on different questions.
    """
    if len(runs) < 2:
        raise ConfigError("A comparison needs at least two runs. Give the baseline first.")
    scoring, outcomes = resolve_scoring(RunDirectory(runs[0]), benchmark, reference_field), []
    for run_directory in map(RunDirectory, runs):
        with run_directory.lock():
            base = run_directory.require_stage("retrieve" if examples_only else "answer").config
            run_config = load_config(config, settings, base=base)
            outcomes.append(load_outcomes(run_directory, run_config, *scoring, examples_only=examples_only))
    return compare_outcomes(outcomes)
