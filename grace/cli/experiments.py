"""The command that turns a benchmark's directory into one of the paper's tables."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from grace.cli import options
from grace.cli.output import print_result

app = typer.Typer()


@app.command()
def experiment(
    name: Annotated[
        str,
        typer.Argument(
            metavar="EXPERIMENT", help="table1 to table5, components, epsilon, lambda, shots, or a YAML file."
        ),
    ],
    benchmark: options.BenchmarkName,
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Official files, or train.jsonl and test.jsonl.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For the runs and tables; runs/BENCHMARK/EXPERIMENT by default."),
    ] = None,
    row: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Run only this row; repeat for more.")
    ] = None,
    sample: options.Sample = None,
    pool_sample: options.PoolSample = None,
    split: Annotated[Literal["test", "val"], typer.Option(help="The questions to answer.")] = "test",
    knowledge: options.Knowledge = None,
    skip_bad: options.SkipBad = False,
    reasoner: options.Reasoner = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    limit: options.Limit = None,
    fast: options.Fast = None,
    send_photos: options.SendPhotos = None,
    reference_field: options.ReferenceField = "answers",
    examples_only: options.ExamplesOnly = False,
    dry_run: options.DryRun = False,
    max_cost: options.MaxCost = None,
    table_format: options.Format = "markdown",
    as_json: options.AsJson = False,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Run an experiment on a benchmark, and show its table beside the paper's."""
    from grace.pipeline.experiment import ExperimentResult, run_experiment

    result = run_experiment(
        name,
        benchmark,
        folder,
        out=out,
        rows=row or (),
        sample=sample,
        pool_sample=pool_sample,
        split=split,
        knowledge=knowledge or (),
        reasoner=reasoner,
        model=model,
        base_url=base_url,
        limit=limit,
        fast=fast,
        reference_field=reference_field,
        examples_only=examples_only,
        dry_run=dry_run,
        max_cost=max_cost,
        config=config,
        settings=options.parse_settings(assignments, skip_bad=skip_bad, send_photos=send_photos),
    )
    if isinstance(result, ExperimentResult):
        print_result(result.results, as_json, lambda _: result.table.render(table_format))
    else:
        print_result(result, as_json, str)
