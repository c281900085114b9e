"""`grace report`: a run's scores, fairness and every answer's evidence, in one HTML file."""

from contextlib import ExitStack, suppress
from pathlib import Path

from grace.core.config import Settings
from grace.core.errors import ConfigError, RunError
from grace.core.files import PathLike, write_bytes
from grace.pipeline.evaluate import evaluate
from grace.report.content import MAX_DETAILED, MAX_LISTED, build_page_content
from grace.report.page import render_page
from grace.report.run_reader import RunReader
from grace.runs.directory import DEFAULT_RUN, REPORT, RunDirectory
from grace.runs.outcomes import RESULTS_VERSION


def write_report(
    *,
    run: PathLike = DEFAULT_RUN,
    against: PathLike | None = None,
    out: PathLike | None = None,
    photos: bool = True,
    details: int = MAX_DETAILED,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> Path:
    """Write a run's report. The run is evaluated first if it needs it, or if `config` or `settings` is given.

    Args:
        run: The run directory.
        against: A second run on the same test file, to show beside it.
        out: The HTML file to write; by default `RUN/report.html`.
        photos: Whether to include thumbnails.
        details: How many questions come with their photo, graph, examples and prompt.
        config: A config file, or the name of a shipped config.
        settings: Config overrides.

    Returns:
        The path of the report.

    Raises:
        GraceError: If an option is invalid, a run is unfinished or stale, or the runs do not compare.
    """
    run_directories = [RunDirectory(path) for path in (run, against) if path is not None]
    out = run_directories[0] / REPORT if out is None else Path(out)
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise ConfigError(f"{out} is not the name of an HTML file. Give one such as --out report.html.")
    if not 0 <= details <= MAX_LISTED:
        raise ConfigError(f"details is {details:,}. Give a number from 0 to {MAX_LISTED:,}.")
    with ExitStack() as locks:
        readers: list[RunReader] = []
        for run_directory in run_directories:
            locks.enter_context(run_directory.lock())
            if config is not None or settings or not _has_current_results(run_directory):
                # A second run that was never evaluated is scored like the first.
                inherits = readers and "eval" not in run_directory.read_manifest().stages
                scoring = {
                    key: readers[0].results[key] for key in ("benchmark", "reference_field") if inherits
                }
                evaluate(run=run_directory.path, config=config, settings=settings, **scoring)
            readers.append(RunReader(run_directory))
        content = build_page_content(readers, detail_count=details, photos=photos)
    write_bytes(out, render_page(content))
    return out


def _has_current_results(run_directory: RunDirectory) -> bool:
    with suppress(RunError):  # If the answers are stale too, `evaluate` reports it.
        return run_directory.require_stage("eval").inputs.get("version") == RESULTS_VERSION
    return False
