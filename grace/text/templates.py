"""The Jinja templates of `prompts/`. Users' text is only ever a value in one, never a template."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jinja2 import StrictUndefined, meta
from jinja2.sandbox import SandboxedEnvironment

from grace.core.errors import ConfigError
from grace.core.files import PathLike, translate_read_errors
from grace.core.shipped import find_file

_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def collapse_whitespace(text: str) -> str:
    """`text` with each run of white space and control characters as one space."""
    return _BREAKS.sub(" ", text).strip()


# A value cannot start a line of its own, and a template from someone else's run cannot reach Python.
_ENVIRONMENT = SandboxedEnvironment(
    undefined=StrictUndefined,
    trim_blocks=True,
    finalize=lambda value: collapse_whitespace(value) if isinstance(value, str) else value,
)


class Template:
    """`prompts/NAME.jinja`, or a user's file. Line breaks right after a tag and at the end are dropped."""

    def __init__(self, name: PathLike) -> None:
        self.path = find_file(name, "prompts", ".jinja")
        with translate_read_errors(self.path):
            data = self.path.read_bytes()
        with self._translate_errors():
            # A space that nobody can see after "Answer:" would change the model's reply.
            self.source = "\n".join(line.rstrip() for line in data.decode("utf-8-sig").splitlines())
            self._template = _ENVIRONMENT.from_string(self.source)
            self.variables = meta.find_undeclared_variables(_ENVIRONMENT.parse(self.source))

    def render(self, **values: Any) -> str:
        """Render the whole template. An error in it raises `ConfigError`."""
        with self._translate_errors():
            return self._template.render(values)

    def render_block(self, name: str, /, **values: Any) -> str:
        """Render `{% block name %}`. A missing block, or an error in it, raises `ConfigError`."""
        if name not in self._template.blocks:
            raise ConfigError(f"{self.path} has no {{% block {name} %}}. Add one.")
        with self._translate_errors():
            return "".join(self._template.blocks[name](self._template.new_context(values)))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # An expression in a template can raise anything.
            line = f", line {error.lineno}" if hasattr(error, "lineno") else ""
            raise ConfigError(
                f"{self.path}{line}: {error}. Correct the template, and save it as UTF-8."
            ) from error
