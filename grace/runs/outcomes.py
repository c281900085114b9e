"""Loads a run's outcomes, and stores their evaluation."""

from dataclasses import replace
from typing import Any

from grace.core.config import Config
from grace.core.files import read_jsonl, write_json
from grace.evaluation.outcomes import Outcomes, ScoredFields
from grace.evaluation.results import Results
from grace.evaluation.scorers import validate_scoring_options
from grace.evaluation.submissions import format_submission
from grace.runs.directory import RunDirectory
from grace.text.groups import Lexicon

RESULTS_VERSION = 2  # Raise it when a measure changes, so that a report evaluates older results again.
NO_BENCHMARK = "none"


def load_evaluation_lexicon(run_directory: RunDirectory, config: Config) -> Lexicon:
    """Load the lexicon of `evaluation.groups`, or else the one that the run was built with."""
    return (
        Lexicon.load(config.evaluation.groups) if config.evaluation.groups else run_directory.read_lexicon()
    )


def list_run_files(run_directory: RunDirectory) -> list[str]:
    """List the files that `run.json` records. Others may be left from an earlier retriever or model."""
    return [name for stage in run_directory.read_manifest().stages.values() for name in stage.files]


def resolve_scoring(
    run_directory: RunDirectory, benchmark: str | None, reference_field: str | None
) -> tuple[str | None, str]:
    """Fill in unset scoring options from the run's last evaluation of the same test file.

    Args:
        run_directory: The run.
        benchmark: A benchmark's name, "none" for no benchmark, or `None` to keep the last one.
        reference_field: A field's name, or `None` to keep the last one.

    Returns:
        The benchmark or `None`, and the reference field.

    Raises:
        ConfigError: If `benchmark` or `reference_field` is unknown.
    """
    stage, current_hash = (
        run_directory.read_manifest().stages.get("eval"),
        _get_references_hash(run_directory),
    )
    last = stage.inputs if stage and stage.inputs.get("references", current_hash) == current_hash else {}
    benchmark = None if benchmark == NO_BENCHMARK else benchmark or last.get("benchmark")
    reference_field = reference_field or last.get("reference_field", "answers")
    validate_scoring_options(benchmark, reference_field)
    return benchmark, reference_field


def _get_references_hash(run_directory: RunDirectory) -> str | None:
    stages = run_directory.read_manifest().stages.values()
    return next((s.files.get(s.summary["references"]) for s in stages if "references" in s.summary), None)


def load_outcomes(
    run_directory: RunDirectory,
    config: Config,
    benchmark: str | None,
    reference_field: str,
    *,
    examples_only: bool = False,
) -> Outcomes:
    """Load what evaluation needs from a run.

    Args:
        run_directory: A run that the caller has locked and checked to be current.
        config: The config to evaluate with.
        benchmark: The benchmark whose official scorer to use, or `None`.
        reference_field: "answers" or "raw_answers".
        examples_only: Whether to leave `answers.jsonl` unread.

    Returns:
        The outcomes, in the order of the test file.
    """
    image_ids = (row["image_id"] for _, row in read_jsonl(run_directory / "test.jsonl"))
    records = [
        record if record.image_id == image_id else replace(record, image_id=image_id)
        for record, image_id in zip(run_directory.read_references(), image_ids, strict=True)
    ]
    pool, examples, rows = [], None, None
    if "examples.jsonl" in list_run_files(run_directory):
        pool = run_directory.read_records("pool")
        interned_ids = {record.id: record.id for record in pool}  # Millions of examples share these strings.
        examples_by_id = {
            row["id"]: [interned_ids[id_] for id_ in row["examples"]]
            for _, row in read_jsonl(run_directory / "examples.jsonl")
        }
        examples = [examples_by_id[record.id] for record in records]
    if not examples_only:
        reasoner_name = get_reasoner_name(run_directory)
        rows_by_id = {
            row["id"]: ScoredFields(
                row["answer"],
                row.get("readable", row["answer"]),
                get_reply_status(row, reasoner_name),
                row.get("confidence"),
                row.get("needs_review"),
            )
            for _, row in read_jsonl(run_directory / "answers.jsonl")
        }
        rows = [rows_by_id[record.id] for record in records[: len(rows_by_id)]]
    lexicon = load_evaluation_lexicon(run_directory, config)
    return Outcomes(
        str(run_directory.path), config, lexicon, benchmark, reference_field, records, pool, examples, rows
    )


def get_reasoner_name(run_directory: RunDirectory) -> str | None:
    """Return the name of the run's reasoner, or `None` if the run has no `answer` stage."""
    stage = run_directory.read_manifest().stages.get("answer")
    return stage.summary["reasoner"] if stage else None


def get_reply_status(row: dict[str, Any], reasoner_name: str | None) -> str | None:
    """Return the status of a row of `answers.jsonl`, or `None` if no reasoner was asked."""
    if "status" in row or reasoner_name in (None, "none"):
        return row.get("status")
    return "ok" if row["raw"].strip() else "empty"  # Format 1 stored no status.


def describe_method(run_directory: RunDirectory, config: Config, *, examples_only: bool) -> Results:
    """Return the keys of the results that describe the run. Those of stages that the run lacks are `None`."""
    manifest = run_directory.read_manifest()
    method = {
        key: getattr(config.retrieval, key) if "retrieve" in manifest.stages else None
        for key in ("retriever", "shots", "scorers")
    }
    if not examples_only:
        method["reasoner"] = get_reasoner_name(run_directory)
        method["models"] = manifest.answering.models
    if "train-vqa" in manifest.stages:
        method["vqa"] = config.vqa.model_dump(include={"model", "loss", "gamma", "css"})
    return method | {"scorers": method["scorers"] and list(method["scorers"])}


def save_results(run_directory: RunDirectory, outcomes: Outcomes, results: Results) -> None:
    """Finish the `eval` stage: write `results.json` and, for a benchmark, its `predictions.json`."""
    run_directory.begin_stage("eval")
    if outcomes.benchmark:
        answers = {r.id: row.answer for r, row in zip(outcomes.answered, outcomes.rows or (), strict=True)}
        write_json(run_directory / "predictions.json", format_submission(outcomes.benchmark, answers))
    write_json(run_directory / "results.json", results, indent=2)
    inputs = {
        "benchmark": outcomes.benchmark,
        "reference_field": outcomes.reference_field,
        "references": _get_references_hash(run_directory),
        "version": RESULTS_VERSION,
    }
    summary = {key: results[key] for key in ("n", "accuracy", "hit_rate")}
    run_directory.finish_stage(
        "eval", outcomes.config, files=["results.json"], inputs=inputs, summary=summary
    )
