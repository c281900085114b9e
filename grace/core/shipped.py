"""Finds the files of `configs/` and `prompts/`, in a checkout and in an installed wheel."""

import os
from pathlib import Path

from grace.core.errors import ConfigError
from grace.core.files import PathLike

_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent


def find_file(name: PathLike, directory: str, suffix: str) -> Path:
    """Resolve the name of a shipped file, or the path of a user's file.

    Args:
        name: The stem of a shipped file, which takes precedence, or a path.
        directory: The directory of the shipped files, relative to `SHIPPED`.
        suffix: Their suffix, such as `.yaml`.

    Returns:
        The file's path.

    Raises:
        ConfigError: `name` is neither.
    """
    shipped = {path.stem: path for path in (SHIPPED / directory).glob(f"*{suffix}")}
    path = shipped.get(str(name), Path(name))
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        raise ConfigError(
            f"{name} is not a file. Give a {suffix} file, or one of: {', '.join(sorted(shipped))}."
        )
    return path
