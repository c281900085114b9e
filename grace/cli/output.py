"""What the commands print on standard output."""

import json
import re
import shlex
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grace.reasoners.client.budget import Estimate

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NO_PRICES = "unknown; set reasoner.input_price and reasoner.output_price"


def sanitize_text(text: str) -> str:
    """Return `text` with terminal control characters replaced by U+FFFD."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def print_text(text: str = "") -> None:
    """Print `text` with its control characters replaced, and flush."""
    print(sanitize_text(text), flush=True)


def print_json(value: Any) -> None:
    """Print `value` as one line of strict JSON."""
    print(json.dumps(value, allow_nan=False))


def print_result(
    result: "dict[str, Any] | Estimate", as_json: bool, describe: Callable[[dict[str, Any]], str]
) -> None:
    """Print a command's result.

    Args:
        result: The result, or the cost estimate of a dry run.
        as_json: Print JSON instead of text.
        describe: Formats a result that is not an estimate as text.
    """
    if not isinstance(result, dict):
        result, describe = asdict(result), _describe_estimate
    if as_json:
        print_json(result)
    else:
        print_text(describe(result))


def _describe_estimate(estimate: dict[str, Any]) -> str:
    cost = estimate["cost"]
    return (
        f"Calls:          {estimate['calls']:,} ({estimate['cached']:,} more need none)\n"
        f"Prompt tokens:  about {estimate['prompt_tokens']:,}\n"
        f"Reply tokens:   at most {estimate['max_output_tokens']:,}\n"
        f"Cost:           {_NO_PRICES if cost is None else f'about ${cost:,.4f}'}"
    )


def format_command(name: str, run: Path) -> str:
    """Return the shell-quoted command line that runs the command `name` on the directory `run`."""
    return f"grace {name} --run {shlex.quote(run.as_posix())}"
