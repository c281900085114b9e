"""`grace ask`."""

import gc
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from grace.cli import options
from grace.cli.output import print_json, print_text, sanitize_text

if TYPE_CHECKING:
    from grace.inference.results import Answer

app = typer.Typer()

_RUNNERS_UP = 3


@app.command()
def ask(
    photo: Annotated[
        str, typer.Argument(metavar="PHOTO", help="A photo, or - for none: then give --caption or --object.")
    ],
    questions: Annotated[
        list[str] | None,
        typer.Argument(metavar="[QUESTION]...", help="Without any, each line of standard input is one."),
    ] = None,
    caption: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Your own caption of the photo.")
    ] = None,
    objects: Annotated[
        list[str] | None, typer.Option("--object", metavar="LABEL", help="A thing in it; repeat for more.")
    ] = None,
    choices: options.Choices = None,
    reasoner: options.Reasoner = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    fast: options.Fast = None,
    send_photos: options.SendPhotos = None,
    max_cost: options.MaxCost = None,
    as_json: options.AsJson = False,
    run: options.Run = options.DEFAULT_RUN,
    config: options.ConfigName = None,
    assignments: options.Assignments = None,
) -> None:
    """Ask a built run about a new photo, and see why it answers as it does."""
    from grace.datasets.single_question import create_question
    from grace.model import load_run

    gc.set_threshold(200_000)  # Importing the model libraries makes many objects, and little garbage.
    path = None if photo == "-" else photo
    for question in questions or ["?"]:  # A mistake must not wait for the run to load.
        create_question(path, question, caption, objects, Path())
    loaded = load_run(
        run,
        reasoner=reasoner,
        model=model,
        base_url=base_url,
        fast=fast,
        max_cost=max_cost,
        config=config,
        settings=options.parse_settings(assignments, send_photos=send_photos),
    )
    typer.echo(sanitize_text(f"Asking {loaded.describe_reasoner(has_photo=path is not None)}."), err=True)
    answers = (
        loaded.ask(path, text, caption=caption, objects=objects, choices=choices)
        for text in questions or _read_questions()
    )
    if as_json:
        rows = list(map(asdict, answers))
        print_json(rows[0] if len(questions or ()) == 1 else {"answers": rows})
        return
    for answer in answers:
        _print_answer(answer)


def _read_questions() -> Iterator[str]:
    from grace.core.errors import InputError

    if sys.stdin.isatty():
        typer.echo("Type a question on each line. Ctrl-D ends (Ctrl-Z on Windows).", err=True)
    try:
        lines = filter(str.strip, typer.get_text_stream("stdin", encoding="utf-8-sig"))
        first = next(lines, None)
        if first is None:
            raise InputError("No question was given. Put one after the photo, or on standard input.")
        yield first
        yield from lines
    except UnicodeDecodeError as error:
        raise InputError("The questions on standard input are not UTF-8 text. Save them as UTF-8.") from error


def _print_answer(answer: "Answer") -> None:
    from grace.text.templates import collapse_whitespace

    def print_field(label: str, text: str) -> None:
        print_text(f"{label:<13}{collapse_whitespace(text)}")

    print_field("Question:", answer.question)
    print_field("Answer:", answer.readable or "(none)")
    print_field("Confidence:", "unknown" if answer.confidence is None else f"{answer.confidence:.0%}")
    if others := [other for other in answer.candidates[1 : 1 + _RUNNERS_UP] if other["probability"] >= 0.01]:
        print_field(
            "Runners-up:", ", ".join(f"{other['answer']} ({other['probability']:.0%})" for other in others)
        )
    if answer.needs_review:
        reasons = {
            "the photo is unlike the pool's": answer.unfamiliar,
            f"the reply is {answer.status}": answer.status not in ("ok", None),
        }
        print_field(
            "Review:", ", ".join(filter(reasons.get, reasons)) or "the confidence is below the target"
        )
    if answer.scorers:
        print_field("Scorers:", "; ".join(f"{opinion.name}: {opinion.answer}" for opinion in answer.scorers))
    if answer.overruled_by:
        print_field("Overruled:", f"the reply {answer.raw.strip()!r}, by {', '.join(answer.overruled_by)}")
    for index, fact in enumerate(answer.facts):
        print_field("" if index else "Facts:", f"{fact.text} ({fact.location})")
    if answer.context:
        print_field("Context:", answer.context)
    dropped = (
        f"; the last {answer.dropped_examples} did not fit the prompt" if answer.dropped_examples else ""
    )
    print_field("Examples:", f"{len(answer.examples)}, best first{dropped}")
    if answer.examples:
        print_text(f"{'s_F':>7}{'s_R':>7}")
    for example in answer.examples:
        s_r = "-" if example.s_r is None else f"{example.s_r:.2f}"
        text = collapse_whitespace(f"{example.question} -> {example.answer} [{example.id}]")
        print_text(f"{example.s_f:>7.2f}{s_r:>7}  {text}")
    print_text()
