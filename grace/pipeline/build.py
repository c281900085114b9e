"""The `build-graphs` stage: perception, knowledge, the graph model, and each record's context."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from grace.compute.tensors import save_arrays
from grace.core.config import Settings
from grace.core.files import PathLike, hash_file, hash_values
from grace.inference.components import parse_arguments
from grace.knowledge.corpus import list_knowledge_files
from grace.model import GraceModel
from grace.reasoners.base import Reasoner
from grace.reasoners.client.budget import Budget, Estimate
from grace.reasoners.client.consent import record_user_consent
from grace.retrieval.methods import Method
from grace.runs.copies import find_filter_words, list_user_files
from grace.runs.directory import DEFAULT_RUN, RunDirectory
from grace.runs.inputs import RunInputs
from grace.runs.saving import check_added_examples

log = logging.getLogger(__name__)

TEST_REGIONS = "test-regions.safetensors"


def build_graphs(
    train: PathLike,
    test: PathLike | None = None,
    knowledge: PathLike | Sequence[PathLike] = (),
    *,
    run: PathLike = DEFAULT_RUN,
    choices: str | Sequence[str] | None = None,
    retriever: str | Method | None = None,
    reasoner: str | Reasoner | None = None,
    model: str | None = None,
    base_url: str | None = None,
    max_cost: float | None = None,
    dry_run: bool = False,
    budget: Budget | None = None,
    on_validated: Callable[[GraceModel, RunInputs], None] | None = None,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> dict[str, Any] | Estimate:
    """Trains the graph model on the pool, and writes a graph and a context for every record.

    Args:
        train: The pool.
        test: The questions. By default, the rows of `train` without an answer, or else a held-out share.
        knowledge: Files or directories of facts.
        run: The run directory.
        choices: The allowed answers of every question that has none of its own.
        retriever: The retriever that will follow. With `reasoner`, it decides whether photos are captioned.
        reasoner: A name or a `Reasoner`. It is called only with the setting `knowledge.implicit`.
        model: The reasoner's model.
        base_url: The reasoner's server.
        max_cost: The most to spend, in dollars.
        dry_run: Whether to change no run, and only estimate the reasoner's calls.
        budget: A budget that is shared with other calls, in place of `max_cost`.
        on_validated: Called once the rows prove valid, for checks that bad rows should not wait for.
        config: A config file, or the name of a shipped config.
        settings: Config overrides.

    Returns:
        The numbers of records and of knowledge items, or with `dry_run` an `Estimate`.

    Raises:
        GraceError: An input or a setting is invalid, or rebuilding would drop added examples.
    """
    directory = RunDirectory(run)
    flags: dict[str, Any] = {"model": model, "base_url": base_url, "max_cost": max_cost}
    settings, components = parse_arguments(settings, retriever=retriever, reasoner=reasoner, **flags)
    run_config = directory.resolve_config("build-graphs", config, settings)
    record_user_consent(run_config.reasoner)  # A first stage's config is all the user's own.
    grace_model = GraceModel.from_run(directory, run_config, components, budget)
    router, is_implicit = grace_model.router, run_config.knowledge.implicit
    if dry_run and not is_implicit:
        return Estimate()
    knowledge_files, user_files = list_knowledge_files(knowledge), list_user_files(run_config)
    inputs = RunInputs.load(directory, train, test, run_config, [*knowledge_files, *user_files.values()])
    featurizer = grace_model.create_featurizer(inputs.pool.records)
    word_lists = hash_values(featurizer.lexicon.model_dump(), hash_file(find_filter_words(run_config)))
    if dry_run:
        splits = inputs.perceive(featurizer.perceive)
        return router.estimate_facts(
            {concept for split in splits for concept in featurizer.list_concepts(split)}
        )

    with directory.lock(create=True):
        if is_implicit and "build-graphs" not in directory.read_manifest().stages:
            router.get_fact_client().check()
        if on_validated:
            on_validated(grace_model, inputs)
        pool, questions = inputs.perceive(featurizer.perceive, choices)
        stage_inputs = {
            "records": inputs.compute_hash(pool, questions),
            "knowledge": [inputs.sources.add(knowledge_files), list(knowledge_files.values())],
            "word_lists": word_lists,
            "models": hash_values(featurizer.encoder.files.revision, featurizer.revisions),
            "implicit": router.identify_fact_writer() if is_implicit else None,
        }
        record = directory.reuse_stage("build-graphs", run_config, stage_inputs)
        if record is None:
            check_added_examples(directory, inputs.pool.records + ([] if test else inputs.test.records))
            directory.begin_stage("build-graphs")
            grace_model.fit_graphs(pool, knowledge_files, directory.path)  # Before any test record is read.
            files = grace_model.build_graphs(questions, directory.path).save(directory.path, "test")
            save_arrays(
                directory / TEST_REGIONS, {str(row): array for row, array in questions.detected.items()}
            )
            input_files, summary = inputs.save(directory.path)
            files += [TEST_REGIONS, *input_files, *grace_model.save_graphs(directory.path)]
            files += [directory.copy_file(path, name) for name, path in user_files.items()]
            summary |= {
                "knowledge": featurizer.knowledge.sources,
                "knowledge_withheld": featurizer.knowledge.withheld,
            }
            if inputs.pool.ignores_choices:
                summary["ignores_choices"] = True
            record = directory.finish_stage(
                "build-graphs",
                run_config,
                files=files,
                inputs=stage_inputs,
                models=featurizer.revisions,
                summary=summary,
            )
        inputs.sources.save(directory / "sources.json")
    used = ", ".join(f"{name} ({count:,} items)" for name, count in record.summary["knowledge"].items())
    log.info("Knowledge: %s.", used or "none. Add some with --knowledge")
    return record.summary
