"""Records which server may receive which API key or photos.

A run directory can come from anyone, so its config alone authorises neither. Consent is stored in the
user's cache.
"""

from contextlib import suppress

from grace.core.cache import Cache
from grace.core.config.answering import ReasonerConfig
from grace.core.errors import ConfigError
from grace.core.files import hash_values
from grace.reasoners.backends.endpoint import Endpoint
from grace.reasoners.registry import resolve_preset


def record_consent(config: ReasonerConfig) -> None:
    """Allows the key in `config.api_key_env` for its server. Call it only if the user named the variable."""
    if config.api_key_env:
        _grant(config.base_url or config.name, config.api_key_env)


def record_user_consent(requested: ReasonerConfig, resolved: ReasonerConfig | None = None) -> None:
    """Allows the key and the photo uploads that `requested` names, as for `record_photo_consent`."""
    if requested.api_key_env:
        record_consent(resolved or requested)
    record_photo_consent(requested, resolved)


def record_photo_consent(requested: ReasonerConfig, resolved: ReasonerConfig | None = None) -> None:
    """Allows photo uploads if the user asked for them, and has named the server now or earlier.

    Args:
        requested: The settings that the user gave to this command, with nothing from a run directory.
        resolved: The settings in effect, if they include values from a run directory.
    """
    requested = _apply_preset(requested)[1]
    backend, resolved = _apply_preset(resolved or requested)
    if requested.base_url:
        _grant(requested.base_url, "named")
    if backend != "api" or (resolved.base_url and not _is_granted(resolved.base_url, "named")):
        return
    for setting in ("send_photos", "send_example_photos"):
        if getattr(requested, setting):
            _grant(Endpoint.from_config(resolved).url, setting)


def require_consent(config: ReasonerConfig) -> None:
    """Checks that the user has allowed everything that `config` would send.

    Args:
        config: The settings in effect, which may come from a run directory.

    Raises:
        ConfigError: A key or photos would go to a server without the user's consent.
    """
    server = config.base_url or config.name
    if config.api_key_env and not _is_granted(server, config.api_key_env):
        raise ConfigError(
            f"This run would send the key in {config.api_key_env} to {server}. "
            f"To allow that, add --set reasoner.api_key_env={config.api_key_env} once."
        )
    backend, config = _apply_preset(config)
    if backend != "api" or not config.send_photos:
        return
    url = Endpoint.from_config(config).url
    if not _is_granted(url, "send_photos"):
        raise ConfigError(
            f"This run would upload photos to {url}. To allow that, add --send-photos --base-url {url} once. "
            "To send only text, add --no-send-photos."
        )
    if config.send_example_photos and not _is_granted(url, "send_example_photos"):
        raise ConfigError(
            f"This run would upload the examples' photos to {url}. To allow that, add "
            "--set reasoner.send_example_photos=true once. To prevent it, set it to false."
        )


def _apply_preset(config: ReasonerConfig) -> tuple[str | None, ReasonerConfig]:
    """An invalid preset cannot send anything, and is an error only if no `Reasoner` object replaces it."""
    with suppress(ConfigError):
        return resolve_preset(config)
    return None, config


def _grant(server: str, permission: str) -> None:
    Cache().get_table("servers").put_many({hash_values(server, permission): b"allowed"})


def _is_granted(server: str, permission: str) -> bool:
    return bool(Cache().get_table("servers").get_many([hash_values(server, permission)]))
