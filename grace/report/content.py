"""All that the page shows, as one JSON value."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from grace.core.errors import InputError, RunError
from grace.evaluation.comparison import compare_outcomes
from grace.report.charts import merge_charts
from grace.report.curves import build_loss_curves
from grace.report.details import DetailBuilder
from grace.report.fairness import build_fairness_charts, describe_group_source
from grace.report.photos import MAX_EXAMPLE_PHOTOS, ThumbnailStore
from grace.report.questions import build_question_row
from grace.report.run_reader import RunReader
from grace.report.scores import Comparison, build_difference_chart, build_score_charts, build_tiles
from grace.report.setup import build_setup_tables, list_run_notes, summarize_run
from grace.report.view import Evidence, Overview

MAX_DETAILED = 5_000
MAX_LISTED = 50_000


def build_page_content(readers: Sequence[RunReader], *, detail_count: int, photos: bool) -> dict[str, Any]:
    """Build the page's data.

    Args:
        readers: One run, or two to show side by side.
        detail_count: How many questions come with their evidence.
        photos: Whether to include thumbnails.

    Returns:
        The JSON value that `assets/data.js` reads.

    Raises:
        RunError: If two runs were scored differently, or were built on different questions.
    """
    comparison = _compare_runs(*readers) if len(readers) > 1 else None
    names = [reader.run_directory.path.resolve().name for reader in readers]  # No parent directory is shown.
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    runs = [reader.read_overview(name) for reader, name in zip(readers, names, strict=True)]
    by_id = [reader.read_outcomes() for reader in readers]
    shared_ids = [id_ for id_ in by_id[0] if all(id_ in each for each in by_id)]
    questions = [[each[id_] for each in by_id] for id_ in shared_ids]
    evidence = [reader.read_evidence(dict.fromkeys(shared_ids[:detail_count])) for reader in readers]
    shown = evidence if photos else []
    thumbnails = ThumbnailStore(
        (trace.perceived for each in shown for trace in each.traces.values()),
        (perceived for each in shown for perceived in each.examples.values()),
    )
    details, rows = DetailBuilder(thumbnails), []
    for outcomes in questions[:MAX_LISTED]:
        rows.append(build_question_row(outcomes, runs[0]))
        if (record := outcomes[0].record).id in evidence[0].traces:
            rows[-1]["details"] = [
                details.build_detail(record, index, each) for index, each in enumerate(evidence)
            ]
    differences = [[build_difference_chart(comparison, names)]] if comparison else []
    notes = [f"{run.name}: " * (len(runs) > 1) + note for run in runs for note in list_run_notes(run)]
    return {
        "runs": [{"name": run.name, "summary": summarize_run(run)} for run in runs],
        "notes": notes + _describe_limits(runs, len(questions), len(evidence[0].traces), thumbnails),
        "tiles": build_tiles([run.results for run in runs], comparison),
        "scores": merge_charts(differences) + merge_charts([build_score_charts(run.results) for run in runs]),
        "fairness": {
            "intro": describe_group_source(runs[0]),
            "charts": merge_charts(list(map(build_fairness_charts, runs))),
        },
        "groups": _list_group_names(rows, evidence),
        "curves": build_loss_curves(runs),
        "setup": build_setup_tables(runs),
        "questions": rows,
        **details.get_tables(),
    }


def _compare_runs(this: RunReader, other: RunReader) -> Comparison | None:
    """The paired differences, `this` minus `other`; `None` if their questions have no references."""
    methods = [f"{r.results['metric']} against {r.results['reference_field']}" for r in (this, other)]
    if methods[0] != methods[1] and this.results["n"] and other.results["n"]:
        raise RunError(
            f"{this.run_directory.path} is scored by {methods[0]}, and {other.run_directory.path} by "
            f"{methods[1]}. Run `grace eval` on both with the same --benchmark and --reference-field."
        )
    try:
        baseline = replace(other.outcomes, config=this.outcomes.config, lexicon=this.outcomes.lexicon)
        return compare_outcomes([baseline, this.outcomes])
    except InputError:
        return None


def _list_group_names(rows: list[dict[str, Any]], evidence: Sequence[Evidence]) -> list[str]:
    """Every group, in the order in which they get their colours."""
    of_nodes = [name for each in evidence if each.test_graphs for name in each.test_graphs.group_names]
    return list(dict.fromkeys([*of_nodes, *sorted({row["group"] for row in rows if "group" in row})]))


def _describe_limits(
    runs: Sequence[Overview], total: int, detailed: int, thumbnails: ThumbnailStore
) -> list[str]:
    notes = []
    if any(run.results["answered"] > total for run in runs):
        notes.append(
            f"The list and the paired figures cover the {total:,} questions that both runs answered. "
            "The other figures cover each run's own."
        )
    if total > MAX_LISTED:
        notes.append(f"The list holds the first {MAX_LISTED:,} of {total:,} questions; the scores count all.")
    if total > detailed:
        notes.append(
            f"To keep this page quick, only the first {detailed:,} of {total:,} questions come with their "
            "photo, graph, examples and prompt."
        )
    if thumbnails.missing_count:
        notes.append(
            f"Photos that are missing or have changed, and are not shown: {thumbnails.missing_count:,}."
        )
    if not thumbnails.has_examples:
        notes.append(f"The examples have more than {MAX_EXAMPLE_PHOTOS:,} photos, so theirs are not shown.")
    return notes
