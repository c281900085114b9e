"""The `answer` stage: asks the reasoner each test question, and weighs its reply against the vote."""

import logging
from collections.abc import Iterator
from typing import Any

from grace.core.config import Settings
from grace.core.config.answering import AUTO
from grace.core.errors import ConfigError, RunError
from grace.core.files import PathLike, hash_values, read_jsonl, write_bytes, write_json, write_jsonl
from grace.evaluation.submissions import format_submission
from grace.inference.answering import check_decisions, save_decision_weights
from grace.inference.components import parse_arguments
from grace.inference.results import Decision, Query, list_prompt_items
from grace.model import GraceModel
from grace.reasoners.base import Reasoner
from grace.reasoners.client.budget import Budget, Estimate
from grace.runs.answering import check_server, configure_answering
from grace.runs.copies import TEMPLATE, use_copied_files
from grace.runs.directory import DEFAULT_RUN, RunDirectory
from grace.scoring.results import Retrieval

log = logging.getLogger(__name__)


def answer(
    *,
    run: PathLike = DEFAULT_RUN,
    reasoner: str | Reasoner | None = None,
    model: str | None = None,
    base_url: str | None = None,
    limit: int | None = None,
    fast: bool | None = None,
    max_cost: float | None = None,
    dry_run: bool = False,
    budget: Budget | None = None,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> dict[str, Any] | Estimate:
    """Writes `answers.jsonl` and `predictions.json`. A stored reply is never requested again.

    Args:
        run: The run directory.
        reasoner: A reasoner's name, or a `Reasoner`.
        model: The reasoner's model.
        base_url: The reasoner's server.
        limit: How many of the first test questions to answer.
        fast: Whether a local language model reads each example once, which changes some replies.
        max_cost: The most to spend, in dollars.
        dry_run: Whether to only estimate the calls.
        budget: A budget that is shared with other calls, in place of `max_cost`.
        config: A config file, or the name of a shipped config.
        settings: Config overrides.

    Returns:
        A summary, in which `calls` and `cost` are this call's own, or with `dry_run` an `Estimate`.

    Raises:
        GraceError: The run is unfinished or stale, the reasoner failed, or most replies are unusable.
    """
    check_limit(limit)
    flags: dict[str, Any] = {"model": model, "base_url": base_url, "fast": fast, "max_cost": max_cost}
    settings, components = parse_arguments(settings, reasoner=reasoner, **flags)
    directory = RunDirectory(run)
    with directory.lock():
        run_config = configure_answering(directory, config, settings)
        grace_model = GraceModel.from_run(
            directory, use_copied_files(directory, run_config), components, budget
        )
        queries, step, spent = read_queries(directory, limit), grace_model.answering, grace_model.budget.spent
        grace_model.router.check_vote(all(query.vote for query in queries))
        answerers = step.list_answerers(queries)
        clients = list(dict.fromkeys(answerer.client for answerer in answerers))
        if not (components.reasoner or "reasoner.base_url" in settings):
            check_server(directory, clients[0])
        if dry_run:
            return step.estimate(queries, fit=True)
        if components.reasoner or run_config.reasoner.name != AUTO:
            run_config = run_config.model_copy(update={"reasoner": clients[0].config})
        sources = [answerer.template.source for answerer in answerers]
        inputs = {"n": len(queries), "reasoner": clients[0].identity, "template": hash_values(*sources)}
        if len(clients) > 1:
            inputs["second_reasoner"] = clients[1].identity
        # Only the client can detect whether a server still runs the model that gave the stored replies.
        may_reuse = (directory / "predictions.json").exists() and not clients[0].reasoner.server_url
        record = directory.reuse_stage("answer", run_config, inputs) if may_reuse else None
        if record is None:
            directory.begin_stage("answer")  # First: after a failure, older answers must not pass for these.
            step.fit(answerers)
            save_decision_weights(directory.path, grace_model.decision_weights)
            summary = _write_answers(directory, step.answer(queries))
            summary["reasoner"] = " and ".join(client.config.name for client in clients)
            summary["model"] = " and ".join(str(client.config.model) for client in clients)
            write_bytes(directory / TEMPLATE, sources[0].encode())
            models = {
                c.reasoner.name: str(c.identity.get("revision", c.served_model or "unknown")) for c in clients
            }
            record = directory.finish_stage(
                "answer",
                run_config,
                files=["answers.jsonl", TEMPLATE],
                inputs=inputs,
                models=models,
                summary=summary,
            )
    _log_warnings(record.summary, has_vote=bool(run_config.prompt.vote_weight and queries[0].vote))
    calls = sum(client.calls for client in clients)
    cost = grace_model.budget.spent - spent if clients[0].prices or not calls else None
    return record.summary | {"calls": calls, "cost": cost}


def check_limit(limit: int | None) -> None:
    """Raises `ConfigError` if `limit` is below 1."""
    if limit is not None and limit < 1:
        raise ConfigError(f"limit is {limit}. Give 1 or more.")


def read_queries(directory: RunDirectory, limit: int | None) -> list[Query]:
    """Returns the first `limit` test questions with their examples and votes.

    Raises:
        RunError: The run has no questions, or its pool has grown since they were retrieved.
    """
    items = list_prompt_items(directory.read_split("test"))[:limit]
    if "examples.jsonl" not in directory.read_manifest().stages["retrieve"].files:
        raise RunError(f"A model was saved into {directory.path}. Run `grace retrieve` with this --run.")
    retrievals = (Retrieval.from_row(row) for _, row in read_jsonl(directory / "examples.jsonl"))
    return [Query.from_retrieval(*pair) for pair in zip(items, retrievals, strict=False)]


def _write_answers(directory: RunDirectory, decisions: Iterator[Decision]) -> dict[str, Any]:
    answers: dict[str, str] = {}
    dropped_counts, statuses, lacks_logprob = [], [], []

    def iter_rows() -> Iterator[dict[str, Any]]:
        for decision in decisions:
            answers[decision.id] = decision.answer
            dropped_counts.append(decision.dropped_examples)
            statuses.append(decision.status)
            lacks_logprob.append(decision.status == "ok" and decision.logprob is None)
            yield decision.to_row()

    write_jsonl(directory / "answers.jsonl", iter_rows())
    reply_status = check_decisions(statuses)
    write_json(directory / "predictions.json", format_submission("vqav2", answers))
    return {
        "n": len(answers),
        "empty": sum(not text for text in answers.values()),
        "reply_status": reply_status,
        "without_logprobs": sum(lacks_logprob),
        "trimmed": sum(count > 0 for count in dropped_counts),
        "dropped_examples": sum(dropped_counts),
    }


def _log_warnings(summary: dict[str, Any], *, has_vote: bool) -> None:
    if has_vote and summary.get("without_logprobs"):  # Format 1 did not count them.
        log.warning(
            "%d of %d replies came without log-probabilities, so each is weighed against the pool's vote "
            "with a fixed probability.",
            *(summary["without_logprobs"], summary["n"]),
        )
    if summary["trimmed"]:
        log.warning(
            "To fit the model's window, %d of %d questions lost their least useful examples (%d in all).",
            *(summary[key] for key in ("trimmed", "n", "dropped_examples")),
        )
    if summary["empty"]:
        log.warning("%d of %d answers are empty, and will score as wrong.", summary["empty"], summary["n"])
