"""The errors that a user can act on. Each message names the cause and the remedy."""

from pydantic import ValidationError

# Pydantic's messages name Python types, but users write JSON, YAML or a spreadsheet.
_MESSAGE_OVERRIDES = {
    "tuple_type": "Input should be a list",
    "dataclass_type": "Input should be an object",
    "path_type": "Input should be a file's path",
}


class GraceError(Exception):
    """The base of every error that the command line shows without a traceback."""


class InputError(GraceError):
    """A file that the user gave is missing or malformed."""


class ConfigError(GraceError):
    """A setting is unknown or out of range."""


class ModelError(GraceError):
    """A model cannot be found, loaded or trained."""


class RunError(GraceError):
    """A run directory is incomplete, stale or damaged."""


class StorageError(GraceError):
    """A file cannot be written, or stored work cannot be read."""


def format_validation_error(error: ValidationError, max_errors: int = 3) -> str:
    """Format a Pydantic error as one line.

    Args:
        error: The error.
        max_errors: The maximum number of field errors to include.

    Returns:
        `field.path: message` for each field error, joined by semicolons.
    """
    messages = []
    for item in error.errors()[:max_errors]:
        field = ".".join(map(str, item["loc"]))
        message = _MESSAGE_OVERRIDES.get(item["type"], item["msg"].removeprefix("Value error, "))
        messages.append(f"{field}: {message}" if field else message)
    return "; ".join(messages)
