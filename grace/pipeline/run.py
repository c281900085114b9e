"""All four stages in turn, and then the report."""

import logging
from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import Any

from grace.core.config import Config, Settings, load_config
from grace.core.files import PathLike
from grace.evaluation.scorers import validate_scoring_options
from grace.evaluation.weat import WeatSuite
from grace.inference.components import Components, ScorerArgument, parse_arguments
from grace.inference.routing import ReasonerRouter
from grace.model import GraceModel
from grace.pipeline.answer import answer, check_limit
from grace.pipeline.build import build_graphs
from grace.pipeline.evaluate import evaluate
from grace.pipeline.retrieve import retrieve
from grace.reasoners.base import Reasoner
from grace.reasoners.client.budget import Budget, Estimate
from grace.retrieval.methods import Method
from grace.runs.directory import DEFAULT_RUN, RunDirectory
from grace.runs.inputs import RunInputs
from grace.text.groups import Lexicon
from grace.text.templates import Template

log = logging.getLogger(__name__)


def run_all(
    train: PathLike,
    test: PathLike | None = None,
    knowledge: PathLike | Sequence[PathLike] = (),
    *,
    run: PathLike = DEFAULT_RUN,
    choices: str | Sequence[str] | None = None,
    retriever: str | Method | None = None,
    scorers: Sequence[ScorerArgument] = (),
    shots: int | None = None,
    reasoner: str | Reasoner | None = None,
    model: str | None = None,
    base_url: str | None = None,
    limit: int | None = None,
    fast: bool | None = None,
    max_cost: float | None = None,
    dry_run: bool = False,
    benchmark: str | None = None,
    reference_field: str | None = None,
    report: bool = False,
    budget: Budget | None = None,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> dict[str, Any] | Estimate:
    """Runs `build_graphs`, `retrieve`, `answer` and `evaluate`, whose arguments it takes.

    Args:
        train: The records of the example pool.
        test: The records to answer.
        knowledge: The knowledge files or directories.
        run: The run directory.
        choices: As in `build_graphs`.
        retriever: As in `retrieve`.
        scorers: As in `answer`.
        shots: The number of examples in a prompt.
        reasoner: A reasoner's name, or a `Reasoner`.
        model: The reasoner's model.
        base_url: The URL of the reasoner's server.
        limit: The maximum number of questions to answer.
        fast: As in `answer`.
        max_cost: The spending limit for the calls of all stages together.
        dry_run: Whether to estimate the calls without making them.
        benchmark: As in `evaluate`.
        reference_field: As in `evaluate`.
        report: Whether to end by writing the run's `report.html`.
        budget: A spending limit that is shared with other calls.
        config: A config file, or the name of a shipped config.
        settings: Overrides of config keys.

    Returns:
        The scores. With `dry_run`, an `Estimate` of the calls, and the run directory is unchanged.

    Raises:
        GraceError: An input or a setting is invalid, or the reasoner failed.
    """
    validate_scoring_options(None if benchmark == "none" else benchmark, reference_field or "answers")
    check_limit(limit)
    flags: dict[str, Any] = {"model": model, "base_url": base_url, "fast": fast, "max_cost": max_cost}
    settings, components = parse_arguments(
        settings, retriever=retriever, scorers=scorers, shots=shots, reasoner=reasoner, **flags
    )
    run_config, custom = load_config(config, settings), components.reasoner
    check_settings(run_config, components)
    budget = budget or Budget(run_config.reasoner.max_cost)
    shared: dict[str, Any] = {"reasoner": custom, "budget": budget}
    building: dict[str, Any] = shared | {"choices": choices, "retriever": components.method, "config": config}
    retrieving: dict[str, Any] = {"retriever": components.method, "scorers": scorers}
    retrieving["settings"] = {"retrieval.scorers": run_config.retrieval.scorers}
    # `answer` takes a server or a key's variable on the user's own word, and not just on the run's.
    named = {key: settings[key] for key in ("reasoner.base_url",) if key in settings}
    named["reasoner.api_key_env"] = run_config.reasoner.api_key_env

    if dry_run:
        facts = build_graphs(train, test, knowledge, run=run, dry_run=True, settings=settings, **building)
        with TemporaryDirectory() as scratch:  # Contexts have a fixed budget, so unwritten facts cost little.
            build_graphs(
                train,
                test,
                knowledge,
                run=scratch,
                settings=settings | {"knowledge.implicit": False},
                **building,
            )
            retrieve(run=scratch, **retrieving)
            answers = answer(run=scratch, limit=limit, dry_run=True, **shared)
        assert isinstance(facts, Estimate) and isinstance(answers, Estimate)
        return facts + answers

    directory = RunDirectory(run)

    def check_reasoners(grace_model: GraceModel, inputs: RunInputs) -> None:
        answered = directory.read_manifest().stages.get("answer")
        for has_photo in {bool(record.image) for record in inputs.test.records}:
            client = grace_model.router.get_client(has_photo)
            if not answered or answered.config.reasoner not in (client.config, run_config.reasoner):
                client.check()  # Stored replies need no key or model.

    with directory.lock(create=True):
        build_graphs(
            train, test, knowledge, run=run, settings=settings, on_validated=check_reasoners, **building
        )
        retrieve(run=run, **retrieving)
        answer(run=run, limit=limit, settings=named, **shared)
        results = evaluate(run=run, benchmark=benchmark, reference_field=reference_field)
        if report:
            from grace.pipeline.report import write_report

            log.info(
                "The answers are in %s. Open %s to browse them.",
                directory / "answers.jsonl",
                write_report(run=run),
            )
    return results


def check_settings(config: Config, components: Components) -> None:
    """Reads now what the last stages will, so that a mistake does not cost the long work.

    Raises:
        ConfigError: A setting names something that does not exist, or nothing would answer.
    """
    router = ReasonerRouter(config, components, Budget(), None)
    Template(router.resolve_template(has_photo=False))
    router.check_vote(components.has_vote(config))
    if config.evaluation.groups:
        Lexicon.load(config.evaluation.groups)
    if config.evaluation.weat:
        WeatSuite.load(config.evaluation.weat)
