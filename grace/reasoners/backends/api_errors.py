"""Classifies a server's error: retry, change the request, count a refusal, fail the prompt or stop."""

import json
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Self

from grace.core.errors import GraceError
from grace.reasoners.backends.endpoint import Endpoint
from grace.reasoners.failures import CallError, PromptTooLongError, ReasonerError, TransientError
from grace.text.templates import collapse_whitespace

_NO_QUOTA = re.compile(r"insufficient_quota|billing_hard_limit|billing_not_active", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context.(?:length|size|window)|max_model_len|\bn_ctx\b|(?:prompt|input) is too long", re.IGNORECASE
)
_BAD_KEY = re.compile(r"invalid.api.key|api.key.(?:not.valid|invalid)", re.IGNORECASE)
_NO_MODEL = re.compile(
    r"model_not_found|(?:invalid|unknown).model|model .{0,200}(?:not exist|not found|deprecated)", re.I
)
_FILTERED = re.compile(r"content.(?:filter|policy|management.policy)|moderation|\bflagged\b", re.IGNORECASE)
_NO_PHOTOS = re.compile(
    r"(?:image|vision|multi.?modal).{0,60}(?:not |un|only )supported|not a multi.?modal"
    r"|(?:not support|no endpoints found that support).{0,30}(?:image|vision|multi.?modal)"
    r"|at most \d+ image|too many images",
    re.IGNORECASE,
)
_BAD_REQUEST_STATUSES = (400, 403, 422, 501)
_BAD_GATEWAY = 502
_MAX_MESSAGE_LENGTH = 2000
_MAX_QUOTE_LENGTH = 300


@dataclass(frozen=True, slots=True)
class ErrorResponse:
    """An error that a server reported. `message` does not contain the API key."""

    status: int
    code: str
    parameter: str
    message: str
    retry_after: float | None

    @classmethod
    def parse(cls, status: int, data: bytes, headers: Mapping[str, str], endpoint: Endpoint) -> Self | None:
        """Parses a response.

        Args:
            status: The HTTP status. With 200, the body may still hold an error, with the status as its code.
            data: The response's body.
            headers: The response's headers, with lower-case names.
            endpoint: The endpoint whose key is redacted.

        Returns:
            The error, or `None` if the response reports none.
        """
        body = _load_json(data)
        body = body[0] if isinstance(body, list) and body else body  # Gemini wraps its error in a list.
        error = _find_error(body)
        if status == 200 and not error:
            return None
        error = error or body
        fields = error if isinstance(error, dict) else {}
        if status == 200:
            code = str(fields.get("code"))
            status = int(code) if re.fullmatch(r"[45]\d\d", code) else _BAD_GATEWAY
        message = fields.get("message") or fields.get("detail") or error or ""
        return cls(
            status,
            f"{fields.get('code')} {fields.get('type')}",
            str(fields.get("param")),
            collapse_whitespace(endpoint.redact_key(str(message)))[:_MAX_MESSAGE_LENGTH],
            _parse_retry_after(headers),
        )

    @property
    def is_filtered(self) -> bool:
        """Whether a content filter rejected this one prompt."""
        is_possible = self.status in (400, 403, 422, 451) or "content_filter" in self.code
        return is_possible and self._matches(_FILTERED)

    def list_rejected_parameters(self, parameters: Collection[str]) -> list[str]:
        """Returns those of `parameters` that the error names, the most probable cause first."""
        if self.status not in _BAD_REQUEST_STATUSES or self._matches(_TOO_LONG):
            return []
        if self.parameter in parameters:
            return [self.parameter]
        return [word for word in re.findall(r"\w+", self.message.lower()) if word in parameters]

    def to_exception(self, endpoint: Endpoint, model: str, *, has_photos: bool) -> GraceError:
        """Classifies the error.

        Args:
            endpoint: The server.
            model: The requested model.
            has_photos: Whether the request included photos.

        Returns:
            One of the errors in `grace.reasoners.failures`, with a remedy. A plain `CallError` means that the
            cause is unknown.
        """
        cause = f"{endpoint.url} answered {self.status}"
        if self.status == 401 or self._matches(_BAD_KEY):  # Not quoted: it often has a part of the key.
            return ReasonerError(f"{cause}: {_format_key_remedy(endpoint)}")
        cause += f" ({self.message[:_MAX_QUOTE_LENGTH]})." if self.message else "."
        if self.status == 402 or self._matches(_NO_QUOTA):
            return ReasonerError(
                f"{cause} The account's quota is used up. Add credit, then run the same command again."
            )
        if has_photos and self._matches(_NO_PHOTOS):
            return ReasonerError(
                f"{cause} Pick a vision model with --model, or add --no-send-photos. If the limit is on the "
                "number of photos, set reasoner.send_example_photos=false."
            )
        if self.status in (404, 405, 410) or self._matches(_NO_MODEL):
            return ReasonerError(
                f"{cause} It does not serve the model {model} here; models get retired. Pick another with "
                f"--model from the list at {endpoint.url}/models, and check that --base-url ends in /v1 "
                "and that reasoner.chat suits the model."
            )
        if self.status == 403:
            return ReasonerError(f"{cause} Check that your key may use {model}, or pick another --model.")
        if self.status in (408, 409, 429):
            return TransientError(f"{cause} Lower reasoner.concurrency.", retry_after=self.retry_after)
        if self.status == 413 or self._matches(_TOO_LONG):
            return PromptTooLongError(f"{cause} Lower reasoner.max_new_tokens, or pick a larger --model.")
        if self.status >= 500:  # After a gateway timeout the model may still have run.
            return TransientError(cause, retry_after=self.retry_after, billed=self.status == 504)
        return CallError(cause)

    def _matches(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(f"{self.code} {self.message}"))


def _load_json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return data.decode(errors="replace")


def _find_error(body: Any) -> Any:
    """OpenRouter puts an error that occurs during generation into the choice."""
    match body:
        case {"error": error} if error:
            return error
        case {"choices": [{"error": error}, *_]}:
            return error
    return None


def _format_key_remedy(endpoint: Endpoint) -> str:
    if endpoint.key_variable:
        return f"it refused the API key in {endpoint.key_variable}. Export a valid one."
    return (
        "it needs an API key, and none was sent. Export the key, and name its variable with "
        "--set reasoner.api_key_env=NAME."
    )


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Returns seconds. The standard header has seconds or a date, and OpenAI's own has milliseconds."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
