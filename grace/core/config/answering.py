"""Settings of the prompt and the reasoner."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from grace.core.config.base import NameOrFile, Section

AUTO = "auto"


def validate_url(url: str) -> str:
    """Returns `url` without a trailing slash.

    Raises:
        ValueError: `url` is malformed or could contain a secret. The message quotes none of it.
    """
    url = url.strip()
    if any(mark in url for mark in "@?#"):
        raise ValueError(
            "must hold no user name, password or query. Put the key in an environment variable, "
            "and name that with --set reasoner.api_key_env=NAME"
        )
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise ValueError("must look like http://localhost:8000/v1")
    return url.rstrip("/")


class PromptConfig(Section):
    template: NameOrFile = AUTO
    """A template in `prompts/`, or a file. `auto` is `vision` for a local VLM with a photo, or `paper`."""
    ensemble: int = Field(default=1, ge=1, le=32)
    """Prompts for each question, which share its examples between them. Each is one call."""
    vote: Literal["sum", "best"] = "sum"
    """What wins in an ensemble: the highest summed probability (Prophet) or the likeliest reply (PICa)."""
    vote_weight: float = Field(default=1.0, ge=0, le=100)
    """The power of the pool's vote beside the reasoner's likelihood. With 0, the reply is the answer."""
    fit_photos: int | None = Field(default=None, ge=0)
    """Pool photos to ask the reasoner about, to fit its weight. Unset, 48 if it is free and else 0."""
    target_accuracy: float = Field(default=0.9, ge=0, le=1)
    """An answer whose confidence is below this has `needs_review`."""


class ReasonerConfig(Section):
    name: str = AUTO
    """A preset, a preset file or a registered name. `auto` is `vlm` for a photo, and else `local`."""
    model: str | None = Field(default=None, min_length=1)
    """Its model, if not the preset's: a Hub name, a directory, or the name that the server uses."""
    chat: bool | None = None
    """Send the prompt as a chat message, not as text to continue, if that differs from the preset."""
    max_new_tokens: int | None = Field(default=None, ge=1)
    """The token limit of a reply, reasoning included, if not the preset's. Long pool answers raise it."""
    length_retries: int = Field(default=2, ge=0, le=4)
    """Retries of a reply that reached its token limit, each with up to four times the limit."""
    window: int | None = Field(default=None, ge=1)
    """The most tokens in a prompt and its reply, if fewer than the model or the server allows."""
    fast: bool = False
    """Have a local language model read each example once, apart from the others. Some replies change."""
    batch_size: int = Field(default=16, ge=1)
    """The most prompts that a local model answers at once."""
    memory: float = Field(default=4, gt=0)
    """Gigabytes of keys and values that a Llama-like model may hold on a CPU, or anywhere if `fast`."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """A local model's precision. `auto` is float32, or 16 bits if `fast` or large and on a GPU."""
    split_photos: bool = False
    """Let a vision model such as SmolVLM also read each photo in tiles, at many times the cost."""
    base_url: Annotated[str, AfterValidator(validate_url)] | None = None
    """The address of an OpenAI-compatible server, such as `http://localhost:8000/v1`."""
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The environment variable that holds the server's key. Without it, `base_url` is sent no key."""
    reasoning_effort: str | None = None
    """How long a chat API's model may think before it answers, such as `low`. Unset, thinking is off."""
    send_photos: bool | None = None
    """Upload each question's photo to the server at `base_url`. Unset, only `openai-vision` does."""
    send_example_photos: bool = False
    """With `send_photos`, upload the examples' photos too."""
    photo_size: int = Field(default=768, ge=32, le=4096)
    """The maximum width and height of an uploaded photo, in pixels."""
    photo_tokens: int = Field(default=1200, ge=1)
    """The prompt tokens that one uploaded photo is assumed to take, for the cost estimate and the window."""
    concurrency: int = Field(default=4, ge=1, le=256)
    """Requests in flight at once."""
    timeout: float = Field(default=120, gt=0, le=86_400)
    """The deadline for a server's whole reply, in seconds."""
    retries: int = Field(default=5, ge=0, le=20)
    """Retries after a rate limit, a server error, a timeout or a malformed reply."""
    retry_wait: float = Field(default=0.5, ge=0, le=60)
    """Seconds before the first retry. It doubles each time, and a server's Retry-After can lengthen it."""
    input_price: float | None = Field(default=None, ge=0)
    """Dollars for a million prompt tokens."""
    output_price: float | None = Field(default=None, ge=0)
    """Dollars for a million reply tokens."""
    max_cost: float | None = Field(default=None, ge=0)
    """The most that one command may spend, in dollars."""
