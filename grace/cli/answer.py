"""`grace answer`."""

from pathlib import Path
from typing import Any

import typer

from grace.cli import options
from grace.cli.output import format_command, print_result

app = typer.Typer()


@app.command()
def answer(
    reasoner: options.Reasoner = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    limit: options.Limit = None,
    fast: options.Fast = None,
    send_photos: options.SendPhotos = None,
    dry_run: options.DryRun = False,
    max_cost: options.MaxCost = None,
    as_json: options.AsJson = False,
    run: options.Run = options.DEFAULT_RUN,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Ask the reasoner each test question. After an interruption, the same command resumes."""
    from grace.pipeline.answer import answer as answer_questions

    result = answer_questions(
        run=run,
        reasoner=reasoner,
        model=model,
        base_url=base_url,
        limit=limit,
        fast=fast,
        max_cost=max_cost,
        dry_run=dry_run,
        config=config,
        settings=options.parse_settings(assignments, send_photos=send_photos),
    )
    print_result(result, as_json, lambda summary: _describe(summary, run))


def _describe(summary: dict[str, Any], run: Path) -> str:
    cost = f", ${summary['cost']:.4f}" if summary["cost"] else ""
    return (
        f"Answered {summary['n']:,} questions with {summary['model']} "
        f"({summary['calls']:,} new calls{cost}).\n"
        f"The answers are in {run / 'answers.jsonl'}. Score them with `{format_command('eval', run)}`."
    )
