"""The one HTML file: the data, with the styles and scripts of `assets/` inlined."""

import base64
import hashlib
import html
import json
from pathlib import Path
from string import Template
from typing import Any

_ASSETS = Path(__file__).with_name("assets")
_STYLES = ("theme", "page", "charts", "list", "detail")
_SCRIPTS = (
    "data", "dom", "charts", "curves", "overview", "photo", "layout", "graph", "examples", "detail",
    "filters", "csv", "list", "main",
)  # fmt: skip


def render_page(content: dict[str, Any]) -> bytes:
    """Render the HTML file. Its content security policy allows only its own script and style."""
    style, script = _concatenate_assets(_STYLES, "css"), _concatenate_assets(_SCRIPTS, "js")
    data = json.dumps(content, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    page = Template(_concatenate_assets(("page",), "html")).substitute(
        title=html.escape(" vs ".join(run["name"] for run in content["runs"])),
        style=style,
        style_hash=_compute_csp_hash(style),
        script=script,
        script_hash=_compute_csp_hash(script),
        data=data.replace("<", r"\u003c"),  # No text can then close the element that holds it.
    )
    return page.encode(errors="replace")


def _concatenate_assets(names: tuple[str, ...], suffix: str) -> str:
    return "\n".join((_ASSETS / f"{name}.{suffix}").read_text("utf-8") for name in names)


def _compute_csp_hash(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"
