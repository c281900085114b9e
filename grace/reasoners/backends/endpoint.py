"""Determines which server is called, and which API key it may receive."""

import os
from dataclasses import dataclass
from typing import Self

from grace.core.config.answering import ReasonerConfig, validate_url
from grace.core.errors import ConfigError

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_KEY = "OPENAI_API_KEY"
_MIN_SECRET_LENGTH = 8  # A placeholder such as "x" is also a substring of ordinary words.


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A server's URL, with the name of the environment variable for its key but never the key itself."""

    url: str
    key_variable: str | None
    is_from_environment: bool = False

    @classmethod
    def from_config(cls, config: ReasonerConfig) -> Self:
        """Resolves the endpoint. OpenAI's key is sent only to OpenAI, or to `OPENAI_BASE_URL` if that is set.

        Args:
            config: The reasoner's settings.

        Returns:
            The endpoint for `config.base_url`, or else for `OPENAI_BASE_URL`, or else OpenAI's.

        Raises:
            ConfigError: `OPENAI_BASE_URL` is invalid, or photos would go to a server that nobody named.
        """
        if config.base_url:
            return cls(
                config.base_url, config.api_key_env or (OPENAI_KEY if config.base_url == OPENAI_URL else None)
            )
        url = os.environ.get("OPENAI_BASE_URL")
        if config.send_photos and not url:
            raise ConfigError(
                "Photos are uploaded only to a server that you name. Add --base-url URL; "
                f"OpenAI's is {OPENAI_URL}."
            )
        try:
            return cls(validate_url(url or OPENAI_URL), config.api_key_env or OPENAI_KEY, bool(url))
        except ValueError as error:
            raise ConfigError(f"OPENAI_BASE_URL {error}.") from None

    def read_key(self) -> str | None:
        """Returns the API key from the environment, or `None` if this endpoint gets none.

        Raises:
            ConfigError: The variable is unset, or its value cannot be an HTTP header.
        """
        if self.key_variable is None:
            return None
        key = os.environ.get(self.key_variable, "").strip()
        if not key:
            raise ConfigError(
                f"{self.url} needs a key, and the environment has none. Export it as {self.key_variable}, "
                "or use your own server with --base-url."
            )
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"{self.key_variable} has non-ASCII or control characters. Copy the key again.")
        return key

    def redact_key(self, text: str) -> str:
        """Returns the server's `text` without the API key, which some servers echo."""
        key = self.read_key() or ""
        return text.replace(key, "[key]") if len(key) >= _MIN_SECRET_LENGTH else text
