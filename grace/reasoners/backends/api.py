"""The `api` backend: the completions or chat API of OpenAI or a compatible server."""

import logging
import math
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from grace.core.config.answering import ReasonerConfig
from grace.core.errors import ConfigError, GraceError
from grace.core.prompt import Prompt
from grace.reasoners.backends.api_errors import ErrorResponse
from grace.reasoners.backends.api_photos import build_content_parts
from grace.reasoners.backends.api_replies import parse_model_fingerprints, parse_reply
from grace.reasoners.backends.api_transport import ApiTransport
from grace.reasoners.backends.endpoint import OPENAI_URL, Endpoint
from grace.reasoners.base import Reasoner, Reply
from grace.reasoners.control_tokens import COMMON_CONTROL_TOKENS, escape_control_tokens
from grace.reasoners.failures import CallError, PromptTooLongError

log = logging.getLogger(__name__)

_TOP_LOGPROBS = 5  # The maximum of the completions API.
_LIMIT_PARAMETERS = {"max_completion_tokens", "max_tokens"}
_STANDARD_PENALTIES = {"frequency_penalty": 0, "presence_penalty": 0}
_EXTRA_PENALTIES = {"repetition_penalty": 1, "repeat_penalty": 1}  # vLLM's name, and llama.cpp's.
_MODEL_LIST_TIMEOUT = 10
# A lower bound on any tokenizer's count: words, and runs of three characters in scripts without spaces.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,3}|[^\s\u0e00-\u0eff\u3040-\u9fff]+")
_MIN_TOKENS_PER_WORD = 0.9
_MIN_TRUNCATED_TOKENS = 128  # No context window is so small, so a lower count is only a placeholder.


class ApiReasoner(Reasoner):
    """Calls a server. `config.send_photos` makes it upload photos.

    Args:
        config: The reasoner's settings, with the preset's values.
        device: Unused.

    Raises:
        ConfigError: Photos are requested without the chat API, or without a named server.
    """

    def __init__(self, config: ReasonerConfig, device: str) -> None:
        if config.send_photos and not config.chat:
            raise ConfigError(
                "--send-photos needs the chat API, but reasoner.chat is false. Use --reasoner openai-vision."
            )
        self.name = str(config.model)
        self.chat = bool(config.chat)
        self.concurrency = config.concurrency
        self.sees_photos = bool(config.send_photos)
        self.sees_example_photos = self.sees_photos and config.send_example_photos
        self.photo_tokens = config.photo_tokens if self.sees_photos else 0
        self._config = config
        self._endpoint = Endpoint.from_config(config)
        self.server_url = self._endpoint.url
        self._transport = ApiTransport(self._endpoint)
        self._lock = threading.Lock()
        self._rejected_parameters: set[str] = set()
        self._has_succeeded = False
        self._min_truncated_word_count = math.inf
        self._fingerprint: str | None = None
        self._may_swap_models = self.server_url != OPENAI_URL

    def identity(self) -> dict[str, Any]:
        effort = self._config.reasoning_effort if self.chat else None
        return {"url": self.server_url, "model": self.name, "chat": self.chat, "reasoning_effort": effort}

    def check(self) -> None:
        self._endpoint.read_key()

    def render(self, prompt: Prompt) -> str:
        return escape_control_tokens(prompt.text, COMMON_CONTROL_TOKENS)

    def fetch_model_fingerprint(self) -> str | None:
        """Reads the server's model list. A server with one model may answer with it under any name."""
        if self._may_swap_models:
            self._fingerprint = None
            with suppress(GraceError):  # Stored replies need neither the server nor its key.
                timeout = min(self._config.timeout, _MODEL_LIST_TIMEOUT)
                response = self._transport.send_request("/models", None, timeout)
                models = parse_model_fingerprints(response) if isinstance(response, bytes) else {}
                self._fingerprint = next(iter(models.values())) if len(models) == 1 else models.get(self.name)
                self._may_swap_models = len(models) <= 1  # A longer list can be megabytes: read it once.
        return self._fingerprint

    def generate(self, prompts: Sequence[Prompt], max_new_tokens: int) -> list[Reply]:
        return [self._generate_reply(prompt, max_new_tokens) for prompt in prompts]

    def _generate_reply(self, prompt: Prompt, max_new_tokens: int) -> Reply:
        word_count = len(_WORD.findall(prompt.text))
        if word_count >= self._min_truncated_word_count and prompt.examples:
            raise PromptTooLongError(f"{self.server_url} has truncated a shorter prompt.")
        response = self._send_prompt(prompt, max_new_tokens)
        if isinstance(response, ErrorResponse):
            return Reply("", prompt_tokens=0, output_tokens=0, status="refused")
        reply = parse_reply(response, chat=self.chat, max_new_tokens=max_new_tokens)
        if _MIN_TRUNCATED_TOKENS <= (reply.prompt_tokens or 0) < _MIN_TOKENS_PER_WORD * word_count:
            message = (
                f"{self.server_url} read only {reply.prompt_tokens:,} tokens of a prompt of {word_count:,} "
                "words. Raise the server's context size."
            )
            with self._lock:
                if self._min_truncated_word_count == math.inf:
                    log.warning("%s Until then, prompts are sent with fewer examples.", message)
                self._min_truncated_word_count = min(self._min_truncated_word_count, word_count)
            raise PromptTooLongError(message, billed=True)
        return replace(
            reply,
            text=self._endpoint.redact_key(reply.text),
            served_model=reply.served_model and self._endpoint.redact_key(reply.served_model),
            model_fingerprint=self._fingerprint,
        )

    def _build_parameters(self, max_new_tokens: int) -> dict[str, Any]:
        """Returns the token limit, the request for log-probabilities, and the user's own choices."""
        if not self.chat:
            return {"max_tokens": max_new_tokens, "temperature": 0, "logprobs": _TOP_LOGPROBS, "stop": ["\n"]}
        parameters: dict[str, Any] = {
            "max_completion_tokens": max_new_tokens,
            "temperature": 0,
            "logprobs": True,
            "top_logprobs": _TOP_LOGPROBS,
        }
        if self.server_url != OPENAI_URL:  # Some servers ignore the newer name, and would not stop.
            parameters["max_tokens"] = max_new_tokens
        if self._config.reasoning_effort:
            parameters["reasoning_effort"] = self._config.reasoning_effort
        return parameters

    def _build_overrides(self) -> dict[str, Any]:
        """Returns parameters that turn off penalties and thinking, which some servers enable by default."""
        is_openai = self.server_url == OPENAI_URL
        overrides: dict[str, Any] = _STANDARD_PENALTIES | ({} if is_openai else _EXTRA_PENALTIES)
        if self.chat and not self._config.reasoning_effort:
            overrides["reasoning_effort"] = "none"
        if self.chat and not is_openai and self._config.reasoning_effort in (None, "none"):
            overrides["chat_template_kwargs"] = {"enable_thinking": False}
        return overrides

    def _build_input(self, prompt: Prompt) -> dict[str, Any]:
        if not self.chat:
            return {"prompt": self.render(prompt)}
        if not self.sees_example_photos:
            prompt = replace(prompt, example_images=())
        has_photos = self.sees_photos and prompt.images
        content = build_content_parts(prompt, self._config.photo_size) if has_photos else self.render(prompt)
        return {"messages": [{"role": "user", "content": content}]}

    def _send_prompt(self, prompt: Prompt, max_new_tokens: int) -> bytes | ErrorResponse:
        """Returns the response's body, or a content filter's error.

        A parameter that the server rejects is omitted from then on, but one token limit always remains.
        """
        path = "/chat/completions" if self.chat else "/completions"
        body = {"model": self.name, **self._build_input(prompt)}
        overrides = self._build_overrides()
        all_parameters = self._build_parameters(max_new_tokens) | overrides
        rejected = set(self._rejected_parameters)
        while True:
            parameters = {name: value for name, value in all_parameters.items() if name not in rejected}
            response = self._transport.send_request(path, body | parameters, self._config.timeout)
            if isinstance(response, bytes):
                self._record_success(rejected, silent=_LIMIT_PARAMETERS | overrides.keys())
                return response
            if response.is_filtered:
                return response
            optional = set(parameters) - (
                set() if set(parameters) >= _LIMIT_PARAMETERS else _LIMIT_PARAMETERS
            )
            named = response.list_rejected_parameters(optional)
            culprits = (overrides.keys() & named) or set(named[:1])
            has_photos = self.sees_photos and bool(prompt.images)
            error = response.to_exception(self._endpoint, self.name, has_photos=has_photos)
            if not culprits and type(error) is CallError and not self._has_succeeded:
                culprits = overrides.keys() & optional  # A strict server may not name the unknown parameter.
            if not culprits:
                raise error
            rejected |= culprits | ({"top_logprobs"} if "logprobs" in culprits else set())

    def _record_success(self, rejected: set[str], silent: set[str]) -> None:
        with self._lock:
            self._has_succeeded = True
            new_names = rejected - self._rejected_parameters
            self._rejected_parameters = self._rejected_parameters | rejected
        for name in sorted(new_names - silent - {"top_logprobs"}):
            log.warning("%s rejects the parameter %s, so it is called without it.", self.name, name)
