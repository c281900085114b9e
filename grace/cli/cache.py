"""`grace cache`."""

from typing import Annotated

import typer

from grace.cli import options
from grace.cli.output import print_json, print_text

app = typer.Typer()
commands = typer.Typer()
app.add_typer(commands, name="cache")


def _format_size(byte_count: int) -> str:
    from tqdm import tqdm

    return tqdm.format_sizeof(byte_count, "B") if byte_count else "0B"


@commands.callback(invoke_without_command=True)
def show_cache(context: typer.Context, as_json: options.AsJson = False) -> None:
    """Show what the cache holds, or clear it by kind."""
    context.obj = as_json
    if context.invoked_subcommand:
        return
    from grace.core.cache_maintenance import cache_contents

    contents = cache_contents()
    if as_json:
        print_json(contents)
        return
    print_text(f"{'Kind':<14}{'Entries':>10}{'Size':>9}  Holds")
    for name, kind in contents["kinds"].items():
        entries = "damaged" if kind["entries"] is None else f"{kind['entries']:,}"
        print_text(f"{name:<14}{entries:>10}{_format_size(kind['bytes']):>9}  {kind['holds']}")
    total_size = _format_size(contents["bytes"])
    print_text(f"\n{total_size} in {contents['path']}. Free it with `grace cache clear KIND...`.")


@commands.command("clear")
def clear_command(
    context: typer.Context,
    kinds: Annotated[
        list[str] | None, typer.Argument(metavar="KIND...", help="`grace cache` lists the kinds.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every kind but replies.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Delete cache entries. Replies are deleted only if named, and running jobs are not interrupted."""
    from grace.core.cache_maintenance import clear_cache

    cleared = clear_cache(kinds or (), everything=everything)
    if as_json or context.obj:
        print_json(cleared)
        return
    for name, kind in cleared["kinds"].items():
        kept_note = f"; kept {kind['in_use']:,} in use by a running job" if kind["in_use"] else ""
        print_text(f"{name}: freed {_format_size(kind['bytes'])}{kept_note}.")
    if everything and "replies" not in cleared["kinds"]:
        print_text(
            "Replies are kept, as they may have been paid for. `grace cache clear replies` deletes them."
        )
