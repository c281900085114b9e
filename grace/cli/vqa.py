"""`grace train-vqa`."""

from typing import Annotated

import typer

from grace.cli import options
from grace.cli.output import format_command, print_result

app = typer.Typer()


@app.command()
def train_vqa(
    train: options.Train,
    test: options.Test = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="updn (the default), ban or smrl.")
    ] = None,
    loss: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="ce (the default), lpf, focal, precomputed, rubi, lmh or a plugin."
        ),
    ] = None,
    gamma: Annotated[
        float | None, typer.Option(metavar="NUMBER", help="The exponent of lpf, focal and precomputed.")
    ] = None,
    css: Annotated[bool, typer.Option("--css", help="Also train on counterfactual samples.")] = False,
    skip_bad: options.SkipBad = False,
    as_json: options.AsJson = False,
    run: options.Run = options.DEFAULT_RUN,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Train a classic VQA model under a debiasing objective, and answer the test questions."""
    from grace.pipeline.train_vqa import train_vqa

    summary = train_vqa(
        train,
        test,
        model=model,
        loss=loss,
        gamma=gamma,
        css=css or None,
        run=run,
        config=config,
        settings=options.parse_settings(assignments, skip_bad=skip_bad),
    )
    text = (
        f"Trained {summary['model']} with {summary['loss']} on {summary['pool']:,} questions, and "
        f"answered {summary['test']:,}. To score them: {format_command('eval', run)}"
    )
    print_result(summary, as_json, lambda _: text)
