"""Builds a reasoner from its name: a preset that names a backend, or a registered factory."""

import inspect
import pkgutil
from collections.abc import Callable

from pydantic import ValidationError

from grace.core.config import read_yaml
from grace.core.config.answering import ReasonerConfig
from grace.core.errors import ConfigError, format_validation_error
from grace.core.registry import Registry
from grace.core.shipped import find_file
from grace.reasoners.base import Reasoner

CUSTOM = "custom"

# Each class is imported on first use, and constructed as `Class(config, device)`.
BACKENDS = {
    "causal": "grace.reasoners.backends.causal:CausalReasoner",
    "vision": "grace.reasoners.backends.vision:VisionReasoner",
    "api": "grace.reasoners.backends.api:ApiReasoner",
    "none": "grace.reasoners.backends.null:NullReasoner",
}
REASONERS = Registry[Callable[..., Reasoner]]("reasoner", BACKENDS)
_FAST_BACKENDS = {"causal": "grace.reasoners.backends.fast:FastReasoner"}
_PRESET_DIRECTORY = "configs/reasoners"
_PRESET_KEYS = ("model", "chat", "max_new_tokens", "window", "base_url", "reasoning_effort", "send_photos")


def register_reasoner(name: str, factory: Callable[..., Reasoner]) -> None:
    """Makes `name` a value of `--reasoner`, and of `backend` in a preset.

    Args:
        name: The new name.
        factory: A `Reasoner` subclass, or a function that returns an instance. It takes either no arguments
            or `(config, device)`, where `config` is the `reasoner` section of the config.

    Raises:
        ConfigError: `name` is built in, or `factory` is not callable.
    """
    if name == CUSTOM or _is_preset(name):
        raise ConfigError(f"Cannot register a reasoner as {name!r}, which is built in. Choose another name.")
    if not callable(factory):
        raise ConfigError(f"The factory of the reasoner {name!r} must be a class or a function.")
    REASONERS.register(name, factory)


def resolve_preset(config: ReasonerConfig) -> tuple[str, ReasonerConfig]:
    """Looks up the preset or registered reasoner `config.name`.

    Args:
        config: The user's settings, which override the preset's.

    Returns:
        The backend's name, and `config` with the preset's values for its unset keys.

    Raises:
        ConfigError: The name is unknown, or the preset file is invalid.
    """
    if config.name == CUSTOM:
        return CUSTOM, config
    backends = REASONERS.list_names()
    if config.name in backends and config.name not in BACKENDS and not _is_preset(config.name):
        return config.name, config
    path = find_file(config.name, _PRESET_DIRECTORY, ".yaml")
    preset = read_yaml(path)
    backend = str(preset.pop("backend", None))
    if backend not in backends or not set(preset) <= set(_PRESET_KEYS):
        raise ConfigError(
            f"{path} must give a backend ({', '.join(backends)}), and no keys but {', '.join(_PRESET_KEYS)}."
        )
    try:
        return backend, ReasonerConfig.model_validate(preset | config.model_dump(exclude_none=True))
    except ValidationError as error:
        raise ConfigError(f"{path}: {format_validation_error(error)}. Correct it.") from None


def build_reasoner(config: ReasonerConfig, device: str) -> tuple[Reasoner, ReasonerConfig]:
    """Constructs the reasoner that `config` names, without loading its model.

    Args:
        config: The user's settings.
        device: The torch device for a local model.

    Returns:
        The reasoner, and `config` with the preset's values filled in.

    Raises:
        ConfigError: The name is unknown, no model is named, or the backend does not support `config.fast`.
    """
    backend, config = resolve_preset(config)
    if backend == CUSTOM:
        raise ConfigError(
            "This run's reasoner came from Python. Pass it again, or choose one with --reasoner."
        )
    if config.model is None and backend in BACKENDS:
        raise ConfigError(f"The reasoner {config.name} has no default model. Name one with --model.")
    if config.fast and backend not in _FAST_BACKENDS:
        raise make_fast_error(config.name)
    factory = pkgutil.resolve_name(_FAST_BACKENDS[backend]) if config.fast else REASONERS.get(backend)
    reasoner = factory(config, device) if _accepts_config(factory) else factory()
    check_reasoner_type(reasoner)
    if backend not in BACKENDS:
        reasoner.runs_on_workers = False  # A Ray worker does not have this process's registrations.
    return reasoner, config.model_copy(update={"model": config.model or reasoner.name})


def check_reasoner_type(reasoner: object) -> None:
    """Raises `ConfigError` unless `reasoner` is a `Reasoner` with a name."""
    if not (isinstance(reasoner, Reasoner) and isinstance(getattr(reasoner, "name", None), str)):
        raise ConfigError("Your reasoner must be an instance of a subclass of Reasoner, with a `name`.")


def make_fast_error(name: str) -> ConfigError:
    """Returns the error for `--fast` with the reasoner `name`, which does not support it."""
    return ConfigError(
        f"--fast cannot serve the reasoner {name}: it needs a language model that runs on this machine. "
        "Use --no-fast, or --reasoner local."
    )


def _is_preset(name: str) -> bool:
    try:
        return find_file(name, _PRESET_DIRECTORY, ".yaml").is_file()
    except ConfigError:
        return False


def _accepts_config(factory: Callable[..., Reasoner]) -> bool:
    try:
        inspect.signature(factory).bind("config", "device")
    except TypeError:
        return False
    return True
