"""A table of results as plain text, Markdown, LaTeX or CSV. In each, a cell's text stays text."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from grace.core.errors import ConfigError

Cell = str | int | float | Mapping[str, Any] | None  # A mapping is a figure, with `value` and `interval`.

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&$~#!]|(?<![^\W_])_|_(?![^\W_])")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"Δ": r"$\Delta$", "ε": r"$\epsilon$", "λ": r"$\lambda$", "−": "$-$"}
)


@dataclass(frozen=True, slots=True)
class Table:
    """A titled table with notes."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()

    def render(self, table_format: str = "text") -> str:
        """Render as "text", "markdown", "latex" or "csv". Any other format raises `ConfigError`."""
        validate_table_format(table_format)
        return _RENDERERS[table_format](self)


def validate_table_format(table_format: str) -> None:
    """Raise `ConfigError` if `table_format` is unknown."""
    if table_format not in _RENDERERS:
        raise ConfigError(f"Unknown format {table_format!r}. Choose one of: {', '.join(_RENDERERS)}.")


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, Mapping):
        interval = cell.get("interval")
        return _format_cell(cell["value"]) + (f" [{interval[0]:.2f}, {interval[1]:.2f}]" if interval else "")
    if isinstance(cell, str):
        return " ".join(cell.split())
    return "–" if cell is None else f"{cell:,}" if isinstance(cell, int) else f"{cell:.2f}"


def _build_padded_grid(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    """The header and the rows as padded text."""
    cells = [
        [escape(_format_cell(cell)) if isinstance(cell, str) else _format_cell(cell) for cell in row]
        for row in (table.header, *table.rows)
    ]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    return [[cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in cells]


def _render_text(table: Table) -> str:
    rows = [f"  {'  '.join(row)}".rstrip() for row in _build_padded_grid(table, str)] if table.rows else []
    return "\n".join([_format_cell(table.title), *rows, *map(_format_cell, table.notes)])


def _render_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", _format_cell(text))

    header, *rows = _build_padded_grid(table, escape)
    lines = [f"| {' | '.join(row)} |" for row in (header, ["-" * len(cell) for cell in header], *rows)]
    return "\n\n".join([f"**{escape(table.title)}**", "\n".join(lines), *map(escape, table.notes)])


def _render_latex(table: Table) -> str:
    def escape(text: str) -> str:
        return _format_cell(text).translate(_LATEX)

    header, *rows = (" & ".join(row) + r" \\" for row in _build_padded_grid(table, escape))
    caption = " ".join(map(escape, [f"{table.title}.", *table.notes]))
    lines = [
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        r"\hline",
        header,
        r"\hline",
        *rows,
        r"\hline",
    ]
    return "\n".join([r"\begin{table}", rf"\caption{{{caption}}}", *lines, r"\end{tabular}", r"\end{table}"])


def _render_csv(table: Table) -> str:
    """A column of figures becomes three of numbers. There is no room for the title and the notes."""
    has_figures = [
        any(isinstance(row[index], Mapping) for row in table.rows) for index in range(len(table.header))
    ]
    header: list[Cell] = []
    for name, has_interval in zip(table.header, has_figures, strict=True):
        header += [name, f"{name} low", f"{name} high"] if has_interval else [name]
    rows = [header]
    for row in table.rows:
        rows.append([])
        for cell, has_interval in zip(row, has_figures, strict=True):
            figure: Mapping[str, Any] = cell if isinstance(cell, Mapping) else {"value": cell}
            low, high = figure.get("interval") or (None, None)
            rows[-1] += [figure["value"], low, high] if has_interval else [cell]
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(
        [_escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return out.getvalue().rstrip("\n")


def _escape_formula(text: str) -> str:
    """`text` behind an apostrophe if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


_RENDERERS = {"text": _render_text, "markdown": _render_markdown, "latex": _render_latex, "csv": _render_csv}
