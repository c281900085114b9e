"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

DEFAULT_RUN = Path("runs/default")
BENCHMARKS = "okvqa, vqacp, vqav2, gqa-ood or aokvqa"

Run = Annotated[Path, typer.Option("--run", metavar="DIR", help="The run directory.")]
ConfigName = Annotated[
    str | None,
    typer.Option("--config", metavar="NAME_OR_FILE", help="A config from configs/, or a YAML file."),
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting; repeat for more.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

Train = Annotated[
    Path,
    typer.Option(metavar="FILE", help="The pool, with answers: JSON Lines, CSV, TSV, XLSX, JSON or Parquet."),
]
Test = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="The questions. By default, --train's rows with no answer, or else a fifth of its photos.",
    ),
]
Knowledge = Annotated[
    list[Path] | None, typer.Option(metavar="PATH", help="A document, table or directory; repeat for more.")
]
Choices = Annotated[
    str | None, typer.Option(metavar="A,B,C", help="The allowed answers of questions that have no `choices`.")
]
SkipBad = Annotated[
    bool, typer.Option("--skip-bad", help="Skip bad rows and unreadable photos, and count them.")
]

Reasoner = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="local, llama2, llava, gpt3, gpt4, openai, openai-vision or none."),
]
Model = Annotated[str | None, typer.Option(metavar="ID", help="The reasoner's model: a name or a directory.")]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="An OpenAI-compatible server.")]
Limit = Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the first N test questions.")]
Fast = Annotated[
    bool | None,
    typer.Option("--fast/--no-fast", help="A local model reads each example once, at some cost in accuracy."),
]
SendPhotos = Annotated[
    bool | None,
    typer.Option("--send-photos/--no-send-photos", help="Upload each question's photo to --base-url."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the calls, tokens and cost; call nothing.")]
MaxCost = Annotated[float | None, typer.Option(metavar="DOLLARS", min=0, help="Stop before spending more.")]

BenchmarkName = Annotated[str, typer.Argument(metavar="BENCHMARK", help=f"{BENCHMARKS}.")]
Benchmark = Annotated[str | None, typer.Option(metavar="NAME", help=f"{BENCHMARKS}.")]
Sample = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Keep a stratified sample of N questions a split.")
]
PoolSample = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Keep N questions of the pool, whatever --sample is.")
]
ReferenceField = Annotated[str, typer.Option(metavar="FIELD", help="answers or raw_answers.")]
ExamplesOnly = Annotated[
    bool, typer.Option("--examples-only", help="Skip everything that needs the reasoner's answers.")
]
Format = Annotated[
    Literal["markdown", "latex", "csv", "text"], typer.Option("--format", help="How to print the table.")
]


def parse_settings(
    assignments: list[str] | None, *, skip_bad: bool = False, send_photos: bool | None = None
) -> dict[str, Any]:
    """`--set` arguments as a mapping. Values stay text until the config gives each its type."""
    parsed: dict[str, Any] = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise typer.BadParameter(f"{assignment!r} is not KEY=VALUE.", param_hint="--set")
        parsed[key.strip()] = {"null": None, "true": True, "false": False}.get(value, value)
    if send_photos is not None:
        parsed["reasoner.send_photos"] = send_photos
    return parsed | {"skip_bad": True} if skip_bad else parsed
