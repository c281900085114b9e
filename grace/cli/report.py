"""`grace report`."""

from pathlib import Path
from typing import Annotated

import typer

from grace.cli import options
from grace.cli.output import print_text

app = typer.Typer()


@app.command()
def report(
    run: options.Run = options.DEFAULT_RUN,
    against: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A second run, to show beside it.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default RUN/report.html.")] = None,
    photos: Annotated[bool, typer.Option(help="Include small copies of the photos.")] = True,
    details: Annotated[
        int | None,
        typer.Option(metavar="N", help="Show the evidence for the first N questions; by default 5,000."),
    ] = None,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Write a run's scores, fairness and answers to one HTML file that works offline."""
    from grace.pipeline.report import MAX_DETAILED, write_report

    path = write_report(
        run=run,
        against=against,
        out=out,
        photos=photos,
        details=MAX_DETAILED if details is None else details,
        config=config,
        settings=options.parse_settings(assignments),
    )
    print_text(f"Report: {path}")
