"""`grace build-graphs`, `grace retrieve` and `grace run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from grace.cli import options
from grace.cli.evaluate import describe_scores
from grace.cli.output import format_command, print_result

app = typer.Typer()

_ANSWERS_SHOWN = 20

Retriever = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="grace (the default), paper, pica, promptcap, prophet or random."),
]
Shots = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="Examples for each question (20 by default).")
]


@app.command()
def run(
    train: options.Train,
    test: options.Test = None,
    knowledge: options.Knowledge = None,
    choices: options.Choices = None,
    skip_bad: options.SkipBad = False,
    retriever: Retriever = None,
    shots: Shots = None,
    reasoner: options.Reasoner = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    limit: options.Limit = None,
    fast: options.Fast = None,
    send_photos: options.SendPhotos = None,
    dry_run: options.DryRun = False,
    max_cost: options.MaxCost = None,
    benchmark: options.Benchmark = None,
    reference_field: Annotated[
        str | None, typer.Option(metavar="FIELD", help="answers or raw_answers.")
    ] = None,
    report: Annotated[bool, typer.Option(help="End by writing RUN/report.html.")] = True,
    as_json: options.AsJson = False,
    run: options.Run = options.DEFAULT_RUN,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Build graphs, retrieve, answer, score and write the report, in one go."""
    from grace.pipeline.run import run_all

    result = run_all(
        train,
        test,
        knowledge or (),
        run=run,
        choices=choices,
        retriever=retriever,
        shots=shots,
        reasoner=reasoner,
        model=model,
        base_url=base_url,
        limit=limit,
        fast=fast,
        max_cost=max_cost,
        dry_run=dry_run,
        benchmark=benchmark,
        reference_field=reference_field,
        report=report,
        config=config,
        settings=options.parse_settings(assignments, skip_bad=skip_bad, send_photos=send_photos),
    )
    print_result(result, as_json, lambda results: _describe_run(results, run))


def _describe_run(results: dict[str, Any], run: Path) -> str:
    """With nothing to score, the answers are the result."""
    from grace.core.files import read_jsonl
    from grace.runs.directory import RunDirectory
    from grace.text.templates import collapse_whitespace

    if results["n"]:
        return describe_scores(results)
    records = RunDirectory(run).read_records("test")[:_ANSWERS_SHOWN]
    lines = [
        collapse_whitespace(
            f"{r.image.name if r.image else r.id}: {r.question} -> {row['readable'] or '(none)'}"
        )
        for r, (_, row) in zip(records, read_jsonl(run / "answers.jsonl"), strict=False)
    ]
    if (more := results["answered"] - _ANSWERS_SHOWN) > 0:
        lines.append(f"... and {more:,} more.")
    return "\n".join(
        [*lines, "", *results["notes"], f"For the fairness measures: {format_command('eval', run)}"]
    )


@app.command()
def build_graphs(
    train: options.Train,
    test: options.Test = None,
    knowledge: options.Knowledge = None,
    choices: options.Choices = None,
    skip_bad: options.SkipBad = False,
    reasoner: options.Reasoner = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    dry_run: options.DryRun = False,
    max_cost: options.MaxCost = None,
    as_json: options.AsJson = False,
    run: options.Run = options.DEFAULT_RUN,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Turn each record into a context graph and its text.

    The reasoner options matter here only with --set knowledge.implicit=true.
    """
    from grace.pipeline.build import build_graphs

    result = build_graphs(
        train,
        test,
        knowledge or (),
        run=run,
        choices=choices,
        reasoner=reasoner,
        model=model,
        base_url=base_url,
        max_cost=max_cost,
        dry_run=dry_run,
        config=config,
        settings=options.parse_settings(assignments, skip_bad=skip_bad),
    )
    print_result(result, as_json, lambda summary: _describe_graphs(summary, run))


def _describe_graphs(summary: dict[str, Any], run: Path) -> str:
    return (
        f"Built graphs for {summary['pool']:,} pool and {summary['test']:,} test records.\n"
        f"Next: {format_command('retrieve', run)}"
    )


@app.command()
def retrieve(
    retriever: Retriever = None,
    shots: Shots = None,
    as_json: options.AsJson = False,
    run: options.Run = options.DEFAULT_RUN,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Pick in-context examples for each test question."""
    from grace.pipeline.retrieve import retrieve

    result = retrieve(
        run=run, retriever=retriever, shots=shots, config=config, settings=options.parse_settings(assignments)
    )
    print_result(result, as_json, lambda summary: _describe_examples(summary, run))


def _describe_examples(summary: dict[str, Any], run: Path) -> str:
    lines = [f"Picked examples for {summary['n']:,} questions with the {summary['retriever']} retriever."]
    if "median_subgraph_nodes" in summary:
        nodes, share = summary["median_subgraph_nodes"], summary["median_subgraph_share"]
        lines.append(f"The median reasoning subgraph keeps {nodes:g} nodes, and {share:.0%} of its graph.")
    return "\n".join([*lines, f"Next: {format_command('answer', run)}"])
