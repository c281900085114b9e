"""The `grace` command. Command modules import the pipeline lazily, which keeps --help fast."""

import io
import logging
import sys

import typer

from grace.cli import answer, ask, cache, data, demo, evaluate, experiments, fairness, report, stages, vqa
from grace.cli.output import sanitize_text

app = typer.Typer(
    help="Few-shot, knowledge-based visual question answering that measures and reduces its own bias.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (demo, stages, answer, ask, report, evaluate, fairness, experiments, vqa, cache):
    app.add_typer(module.app)
app.add_typer(data.app, name="data")


class _LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return sanitize_text(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def main() -> None:
    """Run the command line. A `GraceError` becomes a message on standard error and exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormatter())
    log = logging.getLogger("grace")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        app()
    except Exception as error:
        from grace.core.errors import GraceError

        if isinstance(error, GraceError):
            sys.exit(sanitize_text(f"Error: {error}"))
        if isinstance(error, OSError) and error.filename:  # Even `Path.exists` can raise.
            cause = f"Cannot use {error.filename}: {error.strerror}"
            sys.exit(sanitize_text(f"Error: {cause}. Check the path and its permissions."))
        raise
