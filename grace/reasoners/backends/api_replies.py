"""Parses the body of a completions, chat or model list response."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from grace.reasoners.base import Reply, ReplyStatus
from grace.reasoners.failures import TransientError
from grace.text.extraction import remove_thoughts

_MAX_OPENING_TOKENS = 8  # A longer prefix is unlikely to become a short answer.
_TRUNCATED_REASONS = ("length", "max_tokens", "model_length")
_REFUSED_REASONS = ("content_filter", "refusal", "safety")
_REFUSAL = re.compile(
    r"\s*(?:(?:I(?:['’]m| am) )?sorry[,.]? (?:but )?)?"
    r"I(?: can['’]?t| cannot| won['’]t|(?:['’]m| am) (?:unable|not able) to) "
    r"(?:help|assist|comply|provide|fulfil|answer)",
    re.IGNORECASE,
)


class _DecodingStep(NamedTuple):
    """A token of the reply, and the most probable tokens at its position."""

    token: str
    logprob: float | None
    top_logprobs: dict[str, Any]


class _Token(BaseModel):
    token: str = ""
    logprob: float | None = None
    top_logprobs: "list[_Token] | None" = None


class _Logprobs(BaseModel):
    """Chat and llama.cpp's completions have `content`. Other completions have the other lists."""

    content: list[_Token] | None = None
    tokens: list[str] | None = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[dict[str, float | None] | None] | Any = Field(None, union_mode="left_to_right")

    def iter_steps(self) -> Iterator[_DecodingStep]:
        for item in self.content or ():
            alternatives = {top.token: top.logprob for top in item.top_logprobs or ()}
            yield _DecodingStep(item.token, item.logprob, alternatives)
        if not self.content:
            tokens = iter(self.tokens or ())
            tops = iter(self.top_logprobs if isinstance(self.top_logprobs, list) else ())
            for logprob in self.token_logprobs or ():
                top = next(tops, None)
                yield _DecodingStep(next(tokens, ""), logprob, top if isinstance(top, dict) else {})


class _ContentPart(BaseModel):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None


class _Message(BaseModel):
    """A server may return thoughts in a separate field or part. `logprobs` still begins with them."""

    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    reasoning_content: Any = None
    reasoning: Any = None

    def list_parts(self) -> list[_ContentPart]:
        parts = self.content if isinstance(self.content, list) else [_ContentPart(text=self.content)]
        return [*parts, _ContentPart(refusal=self.refusal)]


class _Choice(BaseModel):
    text: Any = None
    message: _Message | None = None
    finish_reason: str | None = None
    # With an unknown format, the reply is kept without its log-probabilities.
    logprobs: _Logprobs | Any = Field(None, union_mode="left_to_right")


class _Usage(BaseModel):
    prompt_tokens: int | None = Field(default=None, ge=0)
    completion_tokens: int | None = Field(default=None, ge=0)


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None
    model: Any = None


class _ModelEntry(BaseModel):
    """vLLM gives the checkpoint as `root`, and llama.cpp its size in `meta`. `id` may be only an alias."""

    id: str
    root: str | None = None
    meta: dict[str, Any] | None = None


class _ModelList(BaseModel):
    data: list[_ModelEntry]


def parse_model_fingerprints(data: bytes) -> dict[str, str]:
    """Returns a fingerprint for each model id in the body of `/models`, or nothing if the body is invalid."""
    try:
        entries = _ModelList.model_validate_json(data).data
    except ValidationError:
        return {}
    fingerprints = {}
    for entry in entries:
        sizes = [f"{key}={value}" for key in ("n_params", "size") if (value := (entry.meta or {}).get(key))]
        fingerprints[entry.id] = " ".join([entry.root or entry.id, *sizes])
    return fingerprints


def parse_reply(data: bytes, *, chat: bool, max_new_tokens: int) -> Reply:
    """Parses a response. A text completion ends at its first line break, even if the server continued.

    Args:
        data: The response's body.
        chat: Whether it comes from the chat API.
        max_new_tokens: The request's token limit.

    Returns:
        The reply, without any thoughts.

    Raises:
        TransientError: The body is not a completion, or the server aborted the generation.
    """
    malformed = TransientError(
        "The server's reply is not a whole completion in JSON. Check that --base-url is its OpenAI API.",
        billed=True,
    )
    try:
        body = _Completion.model_validate_json(data)
    except ValidationError:
        raise malformed from None
    choice, usage = body.choices[0], body.usage or _Usage()
    reason = (choice.finish_reason or "").lower()
    has_thoughts = is_line_complete = False
    is_refused = reason in _REFUSED_REASONS
    if chat and (message := choice.message):
        parts = message.list_parts()
        content = "".join(part.text or "" for part in parts if part.type == "text")
        refusal = "".join(part.refusal or "" for part in parts)
        text = refusal or remove_thoughts(content)
        is_refused |= bool(refusal or _REFUSAL.match(text))
        has_thoughts = bool(message.reasoning_content or message.reasoning) or text != content
        has_thoughts |= any(part.type != "text" for part in parts)
    elif not chat and isinstance(choice.text, str):
        text, newline, _ = choice.text.partition("\n")
        is_line_complete = bool(newline)
    elif is_refused:
        text = ""
    else:
        raise malformed
    if reason in ("error", "abort") and not is_line_complete:
        raise TransientError("The server aborted its reply. Check its log.", billed=True)
    # Some servers give no reason, or `stop` when hidden reasoning has used up the limit.
    is_at_limit = (usage.completion_tokens or 0) >= max_new_tokens and (reason != "stop" or not text.strip())
    is_truncated = (reason in _TRUNCATED_REASONS or is_at_limit) and not is_line_complete
    status: ReplyStatus = "refused" if is_refused else "truncated" if is_truncated else "ok"
    has_scores = isinstance(choice.logprobs, _Logprobs) and not has_thoughts
    steps = list(_iter_first_line(choice.logprobs, chat=chat)) if has_scores else []
    logprobs = [step.logprob for step in steps if step.logprob is not None]
    return Reply(
        text,
        sum(logprobs) if steps and len(logprobs) == len(steps) else None,
        usage.prompt_tokens or None,
        usage.completion_tokens,
        openings=dict(_iter_openings(steps)) or None,
        status=status,
        served_model=body.model if isinstance(body.model, str) else None,
    )


def _iter_first_line(logprobs: _Logprobs, *, chat: bool) -> Iterator[_DecodingStep]:
    text = ""
    for step in logprobs.iter_steps():
        yield step
        text += step.token
        if "\n" in (text.lstrip() if chat else text):
            return


def _iter_openings(steps: list[_DecodingStep]) -> Iterator[tuple[str, float]]:
    """Yields each prefix that diverges from the reply. The first token alone may be a space or an article."""
    prefix, prefix_logprob = "", 0.0
    for token, logprob, top_logprobs in steps[:_MAX_OPENING_TOKENS]:
        for alternative, value in top_logprobs.items():
            if alternative != token and isinstance(value, int | float) and math.isfinite(value):
                yield prefix + alternative, prefix_logprob + value
        if logprob is None or not math.isfinite(logprob):
            return
        prefix, prefix_logprob = prefix + token, prefix_logprob + logprob
