"""The `retrieve` stage: each test question's examples, and the pool's vote."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from grace.core.config import Settings
from grace.core.config.objectives import get_objective_cache_key
from grace.core.files import PathLike, write_jsonl
from grace.inference.components import ScorerArgument, parse_arguments
from grace.model import GraceModel
from grace.perception.readable import needs_photo
from grace.retrieval.methods import Method
from grace.runs.copies import use_copied_files
from grace.runs.directory import DEFAULT_RUN, RunDirectory

log = logging.getLogger(__name__)


def retrieve(
    *,
    run: PathLike = DEFAULT_RUN,
    retriever: str | Method | None = None,
    scorers: Sequence[ScorerArgument] = (),
    shots: int | None = None,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Trains the retriever and fits the vote on the pool, and writes `examples.jsonl`.

    Args:
        run: The run directory.
        retriever: A retriever's name, or a `Method`.
        scorers: `CandidateScorer` objects or registered names, which join the built-in scorers.
        shots: The number of examples for each question.
        config: A config file, or the name of a shipped config.
        settings: Config overrides.

    Returns:
        The retriever's name, the number of questions, and the median size of their reasoning subgraphs.

    Raises:
        GraceError: The run is unfinished or stale, or a setting is invalid.
    """
    directory = RunDirectory(run)
    settings, components = parse_arguments(settings, retriever=retriever, scorers=scorers, shots=shots)
    with directory.lock():
        run_config = directory.resolve_config("retrieve", config, settings)
        grace_model = GraceModel.from_run(directory, use_copied_files(directory, run_config), components)
        inputs = components.get_method(run_config).view.get_dependencies(grace_model.config)
        if objective_key := get_objective_cache_key(run_config.retrieval.network.objective):
            inputs["objective"] = objective_key
        record = (
            None
            if components.has_user_code(run_config)
            else directory.reuse_stage("retrieve", run_config, inputs)
        )
        if record is None:
            components.get_scorers(run_config)  # An unknown name must not cost the earlier results.
            record = directory.finish_stage(
                "retrieve", run_config, inputs=inputs, **_select(directory, grace_model)
            )
    return record.summary


def _select(directory: RunDirectory, grace_model: GraceModel) -> dict[str, Any]:
    test, settings = directory.read_split("test"), grace_model.config.retrieval
    method = grace_model.components.get_method(grace_model.config)
    if not method.debiased and any(map(needs_photo, [*grace_model.pool.records, *test.records])):
        log.warning(
            "The graphs were built without the photos' captions and objects, which the %s retriever expects. "
            "Run `grace build-graphs` again with --set perception.describe=true.",
            settings.retriever,
        )
    directory.begin_stage("retrieve")
    grace_model.fit_retrieval(test, directory.path)
    sizes = []

    def iter_rows() -> Iterator[dict[str, Any]]:
        for retrieval in grace_model.selector.select(test):
            sizes.append((len(retrieval.examples), len(retrieval.subgraph or ())))
            yield retrieval.to_row()

    write_jsonl(directory / "examples.jsonl", iter_rows())
    example_counts, node_counts = np.array(sizes).T
    if short_count := (example_counts < settings.shots).sum():
        message = "%d question(s) have fewer than %d examples: the pool has no more on other images."
        log.warning(message, short_count, settings.shots)
    summary: dict[str, Any] = {"retriever": settings.retriever, "shots": settings.shots, "n": len(sizes)}
    if node_counts.any():
        layout = test.graphs.layout
        summary["median_subgraph_nodes"] = float(np.median(node_counts))
        summary["median_subgraph_share"] = round(
            float(np.median(node_counts / layout.sizes[layout.of_record])), 3
        )
    files = [*grace_model.save_retrieval(directory.path), "examples.jsonl"]
    return {"files": files, "models": grace_model.featurizer.revisions, "summary": summary}
