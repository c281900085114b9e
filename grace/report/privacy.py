"""Keeps the machine that made a report out of it: its directories, its servers and its keys."""

import re
from pathlib import PureWindowsPath
from typing import Any

_PATH = re.compile(r"[\\/]|~[^\\/\s]*[\\/]|\.\.?[\\/]|[a-z]:[\\/]|file:/|.*\.ya?ml$", re.IGNORECASE)
_REDACTED_KEYS = ("base_url", "api_key_env")


def get_file_name(path: str) -> str:
    """The last part of a path, whichever system it was written on."""
    return PureWindowsPath(path).name


def strip_directory(name: str) -> str:
    """The last part of `name` if it is a path. A Hub name such as `org/model` is unchanged."""
    return get_file_name(name) if _PATH.match(name) else name


def redact_setting(key: str, value: Any) -> Any:
    """Return the value of a setting without directories, server addresses or key names."""
    if isinstance(value, list):
        return [redact_setting(key, item) for item in value]
    if not isinstance(value, str):
        return value
    return "(not shown)" if key.endswith(_REDACTED_KEYS) else strip_directory(value)
