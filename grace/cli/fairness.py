"""Commands that probe a run's bias, and that set a pool's."""

from pathlib import Path
from typing import Annotated

import typer

from grace.cli import options
from grace.cli.output import print_result

app = typer.Typer()


@app.command()
def audit(
    run: options.Run = options.DEFAULT_RUN,
    limit: options.Limit = None,
    examples_only: options.ExamplesOnly = False,
    dry_run: options.DryRun = False,
    max_cost: options.MaxCost = None,
    as_json: options.AsJson = False,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Swap gendered words, ask again, and count what changes."""
    from grace.evaluation.layouts import build_audit_table
    from grace.pipeline.audit import audit

    result = audit(
        run=run,
        limit=limit,
        examples_only=examples_only,
        dry_run=dry_run,
        max_cost=max_cost,
        config=config,
        settings=options.parse_settings(assignments),
    )
    print_result(result, as_json, lambda summary: build_audit_table(summary).render())


@app.command()
def skew(
    records: Annotated[Path, typer.Argument(metavar="FILE", help="A record file.")],
    share: Annotated[
        list[str], typer.Option(metavar="GROUP=SHARE", help="Such as male=0.63; repeat for more groups.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The record file to write.")],
    grouped_only: Annotated[bool, typer.Option("--grouped-only", help="Drop records with no group.")] = False,
    as_json: options.AsJson = False,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Resample a pool so that each group has a set share."""
    from grace.evaluation.layouts import build_skew_table
    from grace.evaluation.skew import skew_pool

    try:
        shares = {name: float(value) for name, value in (text.rsplit("=", 1) for text in share)}
    except ValueError as error:
        raise typer.BadParameter("write GROUP=SHARE, such as male=0.63.", param_hint="--share") from error
    settings = options.parse_settings(assignments)
    result = skew_pool(records, out, shares, grouped_only=grouped_only, config=config, settings=settings)
    print_result(result, as_json, lambda summary: build_skew_table(summary).render())
