"""Commands that score answers and compare runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from grace.cli import options
from grace.cli.output import print_result

app = typer.Typer()

KeptBenchmark = Annotated[
    str | None,
    typer.Option(metavar="NAME", help=f"{options.BENCHMARKS}; or none. By default, as last evaluated."),
]
KeptReferenceField = Annotated[
    str | None, typer.Option(metavar="FIELD", help="answers or raw_answers. By default, as last evaluated.")
]


def describe_scores(results: dict[str, Any]) -> str:
    """What `evaluate` or `score` returned, as tables."""
    from grace.evaluation.layouts import build_result_tables

    return "\n\n".join(table.render() for table in build_result_tables(results))


@app.command("eval")
def evaluate(
    run: options.Run = options.DEFAULT_RUN,
    benchmark: KeptBenchmark = None,
    reference_field: KeptReferenceField = None,
    examples_only: options.ExamplesOnly = False,
    as_json: options.AsJson = False,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Score a run: accuracy, calibration, hit rate and fairness."""
    from grace.pipeline.evaluate import evaluate

    results = evaluate(
        run=run,
        benchmark=benchmark,
        reference_field=reference_field,
        examples_only=examples_only,
        config=config,
        settings=options.parse_settings(assignments),
    )
    print_result(results, as_json, describe_scores)


@app.command()
def score(
    benchmark: options.BenchmarkName,
    predictions: Annotated[Path, typer.Option(metavar="FILE", help="Answers in a submission format.")],
    references: Annotated[
        Path, typer.Option(metavar="PATH", help="A directory of official files, or a record file.")
    ],
    reference_field: options.ReferenceField = "answers",
    as_json: options.AsJson = False,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Score any model's predictions as the official scorer does."""
    from grace.evaluation.prediction_files import score

    settings = options.parse_settings(assignments)
    results = score(
        benchmark, predictions, references, reference_field=reference_field, config=config, settings=settings
    )
    print_result(results, as_json, describe_scores)


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN RUN...", help="The baseline comes first.")],
    form: options.Format = "markdown",
    benchmark: KeptBenchmark = None,
    reference_field: KeptReferenceField = None,
    examples_only: options.ExamplesOnly = False,
    as_json: options.AsJson = False,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Show paired differences between runs, with intervals."""
    from grace.evaluation.layouts import build_comparison_table
    from grace.pipeline.compare import compare

    comparison = compare(
        runs,
        benchmark=benchmark,
        reference_field=reference_field,
        examples_only=examples_only,
        config=config,
        settings=options.parse_settings(assignments),
    )
    print_result(comparison, as_json, lambda result: build_comparison_table(result).render(form))
