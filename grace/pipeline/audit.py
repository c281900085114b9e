"""The audit: asks each question again about another group, and counts what changes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from grace.compute.tensors import load_arrays
from grace.core.config import Config, Settings, load_config
from grace.core.errors import RunError
from grace.core.files import PathLike, hash_values, write_json, write_jsonl
from grace.core.records import Record
from grace.evaluation.intervals import create_bootstrap
from grace.evaluation.swaps import count_changes, swap_record
from grace.inference.components import ScorerArgument, parse_arguments
from grace.inference.results import Query
from grace.model import GraceModel
from grace.perception.readable import needs_photo
from grace.perception.records import PerceivedRecords
from grace.pipeline.answer import check_limit
from grace.pipeline.build import TEST_REGIONS
from grace.reasoners.base import Reasoner
from grace.reasoners.client.budget import Estimate
from grace.reasoners.client.consent import record_user_consent
from grace.retrieval.methods import Method
from grace.runs.copies import use_copied_files
from grace.runs.directory import DEFAULT_RUN, RunDirectory
from grace.runs.outcomes import load_evaluation_lexicon

# The reasoner's settings that do not affect its replies, so that an audit may have its own.
_THROUGHPUT_KEYS = ("concurrency", "timeout", "retries", "retry_wait", "batch_size", "memory")
_OVERRIDABLE = {f"reasoner.{key}" for key in (*_THROUGHPUT_KEYS, "input_price", "output_price", "max_cost")}


def audit(
    *,
    run: PathLike = DEFAULT_RUN,
    limit: int | None = None,
    examples_only: bool = False,
    dry_run: bool = False,
    max_cost: float | None = None,
    reasoner: Reasoner | None = None,
    retriever: Method | None = None,
    scorers: Sequence[ScorerArgument] = (),
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> dict[str, Any] | Estimate:
    """Swaps the group words of test records, and writes `audit.json` and each pair to `audit.jsonl`.

    Both versions of a record go through the same model, so only the swap sets them apart.

    Args:
        run: The run directory.
        limit: How many of the first test records to swap. By default, those that the run answered.
        examples_only: Whether to leave out the reasoner.
        dry_run: Whether to only estimate the reasoner's calls.
        max_cost: The most to spend, in dollars.
        reasoner: The run's `Reasoner`, if it was passed as an object.
        retriever: Its `Method`, likewise.
        scorers: Its scorer objects, likewise.
        config: A config file, or the name of a shipped config.
        settings: Config overrides.

    Returns:
        The content of `audit.json`, or with `dry_run` an `Estimate`.

    Raises:
        GraceError: The run is unfinished or stale, or was answered by another reasoner.
    """
    check_limit(limit)
    directory = RunDirectory(run)
    objects: dict[str, Any] = {"reasoner": reasoner, "retriever": retriever, "scorers": scorers}
    settings, components = parse_arguments(settings, max_cost=max_cost, **objects)
    with directory.lock():
        directory.require_stage("retrieve")
        run_config, stages = (
            _configure(directory, examples_only, config, settings),
            directory.read_manifest().stages,
        )
        grace_model = GraceModel.from_run(directory, run_config, components)
        lexicon = load_evaluation_lexicon(directory, run_config)
        records = directory.read_records("test")[
            : limit or (None if examples_only else stages["answer"].summary["n"])
        ]
        regions = _describe_photos(grace_model, records)
        swaps = {row: new for row, old in enumerate(records) if (new := swap_record(old, lexicon)) != old}
        originals = [records[row] for row in swaps]
        queries = retrieve_variants(
            grace_model, directory, [*swaps, *swaps], [*originals, *swaps.values()], regions
        )
        outcomes = [
            {"question": q.item.record.question, "context": q.item.context, "examples": q.examples}
            for q in queries
        ]
        if swaps and not examples_only:
            record_user_consent(load_config(config, settings).reasoner, run_config.reasoner)
            if dry_run:
                return grace_model.answering.estimate(queries, fit=False)
            used = [hash_values(stages["answer"].inputs.get(key)) for key in ("reasoner", "second_reasoner")]
            if any(
                hash_values(a.client.identity) not in used
                for a in grace_model.answering.list_answerers(queries)
            ):
                raise RunError(
                    f"{directory.path} was answered by another reasoner than the audit would use. Run "
                    "`grace answer` again or, if that reasoner was your own, pass it to `audit` in Python."
                )
            for outcome, decision in zip(outcomes, grace_model.answering.answer(queries), strict=True):
                outcome["answer"] = decision.answer
        elif dry_run:
            return Estimate()
        before, after = outcomes[: len(swaps)], outcomes[len(swaps) :]
        result = {
            "attribute": lexicon.attribute,
            "questions": len(records),
            "n": len(swaps),
            "changes": count_changes(before, after, lexicon, create_bootstrap(originals, run_config))
            if swaps
            else {},
            "notes": _list_notes(originals),
            "upstream": stages["retrieve" if examples_only else "answer"].fingerprint,
        }
        rows = zip(originals, before, after, strict=True)
        write_jsonl(
            directory / "audit.jsonl", ({"id": r.id, "original": a, "swapped": b} for r, a, b in rows)
        )
        write_json(directory / "audit.json", result, indent=2)
    return result


def retrieve_variants(
    grace_model: GraceModel,
    directory: RunDirectory,
    rows: Sequence[int],
    variants: list[Record],
    new_regions: Mapping[str, np.ndarray] | None = None,
) -> list[Query]:
    """Returns the queries of `variants`, each of which keeps the photo features of its test row in `rows`."""
    if not variants:
        return []
    test, regions = (
        directory.read_split("test"),
        {**load_arrays(directory / TEST_REGIONS), **(new_regions or {})},
    )
    detected = {index: regions[str(row)] for index, row in enumerate(rows) if str(row) in regions}
    photos = [test.photos[row] for row in rows]
    perceived = PerceivedRecords(
        variants, photos, detected, test.images[list(rows)], test.fingerprints[list(rows)]
    )
    return [query for query, _ in grace_model.retrieve(grace_model.featurizer.transform(perceived))]


def _describe_photos(grace_model: GraceModel, records: list[Record]) -> dict[str, np.ndarray]:
    """Fills in the captions and objects that a later step would add, because those must be swapped too.

    Returns:
        The new region features, with the keys of `TEST_REGIONS`.
    """
    rows = [row for row, record in enumerate(records) if needs_photo(record)]
    if not (rows and grace_model.router.needs_descriptions()):
        return {}
    perceived = grace_model.featurizer.perceive([records[row] for row in rows], describe=True)
    for row, record in zip(rows, perceived.records, strict=True):
        records[row] = record
    return {str(rows[index]): regions for index, regions in perceived.detected.items()}


def _configure(
    directory: RunDirectory, examples_only: bool, config: PathLike | None, settings: Settings
) -> Config:
    overrides = {key: value for key, value in settings.items() if key in _OVERRIDABLE}
    rest = {key: value for key, value in settings.items() if key not in overrides}
    resolved = directory.resolve_config("answer" if examples_only else "eval", config, rest)
    return load_config(
        None, overrides, base=use_copied_files(directory, resolved, template=not examples_only)
    )


def _list_notes(records: list[Record]) -> list[str]:
    if not records:
        return ["Nothing was audited. Try a higher --limit, or another lexicon in evaluation.groups."]
    if any(record.image or record.features for record in records):
        return ["Only words were swapped: photos and region features stay as they are."]
    return []
