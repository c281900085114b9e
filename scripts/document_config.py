"""Rewrites the table of settings in docs/config.md from the config's own fields."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from grace.core.config import Config

PAGE = Path(__file__).parents[1] / "docs" / "config.md"
_HEAD = "| Key | Default | Meaning |\n|---|---|---|\n"


def _iter_rows(section: BaseModel, prefix: str = "") -> Iterator[str]:
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            yield from _iter_rows(value, f"{prefix}{name}.")
        else:
            default = value if isinstance(value, str) else json.dumps(value)
            yield f"| `{prefix}{name}` | `{default}` | {field.description} |\n"


def render_page() -> str:
    return PAGE.read_text("utf-8").partition(_HEAD)[0] + _HEAD + "".join(_iter_rows(Config()))


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
