"""`grace demo`."""

from pathlib import Path

import typer

from grace.cli import options
from grace.cli.output import format_command, print_text

app = typer.Typer()

_SCORERS_SHOWN = ("reasoner", "classifier")


@app.command("demo")
def run_demo(
    run: options.Run = Path("runs/demo"),
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Run the whole pipeline on a few photos, with small real models (2.6 GB to download)."""
    from grace.demo.runner import count_correct, run_demo

    answers, results, report = run_demo(run=run, config=config, settings=options.parse_settings(assignments))
    for item in answers:
        record = item.record
        print_text(f"\n{record.image.name if record.image else record.id}: {record.question}")
        for scorer in filter(item.opinions.get, _SCORERS_SHOWN):
            print_text(f"  {scorer.capitalize() + ':':<12}{item.opinions[scorer]}")
        confidence = "" if item.confidence is None else f"{item.confidence:.0%} sure; "
        print_text(
            f"  {'Answer:':<12}{item.answer}   ({confidence}expected: {' or '.join(record.answers or ())})"
        )
    alone = ", ".join(f"the {scorer} alone {count_correct(answers, scorer)}" for scorer in _SCORERS_SHOWN)
    print_text(
        f"\nRight, of {results['n']} model-labelled questions: GRACE {count_correct(answers)}, {alone}."
    )
    print_text("\nNext:")
    print_text(f"  {format_command('eval', run)}     # intervals and fairness measures")
    print_text(f"  {format_command('audit', run)}    # swap the gendered words, and count what changes")
    print_text("  grace run --train pool.jsonl --test test.jsonl --knowledge knowledge.txt")
    print_text(f"The last takes your own files; the demo's are in {run / 'data'}, to copy from.")
    print_text(f"\nReport: {report}    (open it in a browser)")
