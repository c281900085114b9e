"""Layers a YAML file and single settings over a config."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from grace.core.config.root import Config
from grace.core.errors import ConfigError, format_validation_error
from grace.core.files import PathLike, translate_read_errors
from grace.core.shipped import find_file

Settings = Mapping[str, Any]


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects duplicate keys, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep=True)  # Deep, so that a recursive anchor is an error.


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML mapping.

    Args:
        path: The file.

    Returns:
        The mapping, which is empty for an empty file.

    Raises:
        ConfigError: The file is not valid YAML, or not a mapping.
        InputError: The file is unreadable.
    """
    try:
        with translate_read_errors(path):
            values = yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid YAML. Correct it.\n{error}") from error
    if not isinstance(values, dict | None):
        raise ConfigError(f"{path} must hold `key: value` lines.")
    return values or {}


def flatten_settings(values: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield nested `values` as (dotted key, value) pairs, each key preceded by `prefix`."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten_settings(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def load_config(
    config: PathLike | None = None, settings: Settings | None = None, *, base: Config | None = None
) -> Config:
    """Build a config from layers, of which later ones take precedence: `base`, `config`, `settings`.

    Args:
        config: A YAML file, or the name of a shipped config.
        settings: Values by dotted key, or nested mappings.
        base: The starting config. The default is `Config()`.

    Returns:
        The validated config.

    Raises:
        ConfigError: A key is unknown or a value is invalid.
    """
    resolved = base or Config()
    if config is not None:
        path = find_file(config, "configs", ".yaml")
        resolved = _apply_settings(resolved, read_yaml(path), str(path))
    return _apply_settings(resolved, settings or {}, "Settings")


def _apply_settings(base: Config, settings: Settings, source: str) -> Config:
    values = base.model_dump()
    known_keys = dict(flatten_settings(values))
    for key, value in flatten_settings(settings):
        if key not in known_keys:
            if nested_keys := [name for name in known_keys if name.startswith(f"{key}.")]:
                if value is None:  # A section with nothing in it.
                    continue
                raise ConfigError(f"{source}: {key} is a section. Set a key in it, such as {nested_keys[0]}.")
            close_matches = difflib.get_close_matches(key, known_keys, n=1, cutoff=0.5)
            hint = f"Did you mean {close_matches[0]}? " if close_matches else ""
            raise ConfigError(f"{source}: unknown key {key}. {hint}docs/config.md lists the keys.")
        *sections, name = key.split(".")
        section = values
        for part in sections:
            section = section[part]
        section[name] = str(value) if isinstance(value, Path) else value
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise ConfigError(
            f"{source}: {format_validation_error(error)}. docs/config.md lists the keys."
        ) from error


def merge_flags(settings: Settings | None, flags: Settings) -> dict[str, Any]:
    """Return `settings` by dotted key, overridden by each value of `flags` that is not `None`."""
    return dict(flatten_settings(settings or {})) | {
        key: value for key, value in flags.items() if value is not None
    }
