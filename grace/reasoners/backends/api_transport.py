"""HTTP requests to an OpenAI-compatible server, each with a deadline for the whole response."""

import asyncio
import threading
import weakref
from functools import cache, cached_property
from typing import Any

import openai

from grace.core.errors import GraceError
from grace.reasoners.backends.api_errors import ErrorResponse
from grace.reasoners.backends.endpoint import OPENAI_URL, Endpoint
from grace.reasoners.failures import ReasonerError, TransientError

_PUBLIC_HEADERS = ("accept", "content-type", "user-agent", "authorization")
_MAX_CONNECT_TIMEOUT = 30
_setup_lock = threading.Lock()


@cache
def _start_event_loop() -> asyncio.AbstractEventLoop:
    """A socket timeout restarts with each byte, so only a cancellable coroutine can enforce a deadline."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class ApiTransport:
    """A thread-safe connection pool for one endpoint.

    Args:
        endpoint: The server, and the variable with its key.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._has_connected = False

    def send_request(self, path: str, body: dict[str, Any] | None, timeout: float) -> bytes | ErrorResponse:
        """Sends one request, without retries.

        Args:
            path: The path below the endpoint's URL.
            body: The JSON body of a POST request, or `None` for a GET request.
            timeout: The deadline in seconds for the whole response.

        Returns:
            The response's body, or the error that the server reported with any HTTP status.

        Raises:
            ConfigError: The API key is missing or malformed.
            ReasonerError: The server has never been reachable.
            TransientError: The deadline passed, or the connection failed.
        """
        with _setup_lock:
            client, headers, loop = self._client, self._omitted_headers, _start_event_loop()
        timeouts = openai.Timeout(None, connect=min(timeout / 2, _MAX_CONNECT_TIMEOUT))
        options: openai.RequestOptions = {"headers": headers, "timeout": timeouts}
        if body is None:
            request = client.get(path, cast_to=bytes, options=options)
        else:
            request = client.post(path, cast_to=bytes, options=options, body=body)
        try:
            data = asyncio.run_coroutine_threadsafe(asyncio.wait_for(request, timeout), loop).result()
            status, response_headers = 200, {}
        except openai.APIStatusError as error:
            data, status = error.response.content, error.status_code
            response_headers = dict(error.response.headers)
        except openai.APIConnectionError as error:
            raise self._translate_connection_error(error) from None
        except TimeoutError:
            raise TransientError(
                f"{self._endpoint.url} sent no complete reply in {timeout:g} seconds. "
                "Raise reasoner.timeout, or lower reasoner.concurrency.",
                billed=True,
            ) from None
        self._has_connected = True
        return ErrorResponse.parse(status, data, response_headers, self._endpoint) or data

    @cached_property
    def _client(self) -> openai.AsyncOpenAI:
        """Every credential is explicit, so that the SDK takes none from the environment."""
        key = self._endpoint.read_key() or "none"
        client = openai.AsyncOpenAI(
            base_url=self._endpoint.url,
            api_key=key,
            default_headers={"Authorization": f"Bearer {key}"},
            max_retries=0,
        )
        loop = _start_event_loop()
        weakref.finalize(self, lambda: asyncio.run_coroutine_threadsafe(client.close(), loop)).atexit = False
        return client

    @cached_property
    def _omitted_headers(self) -> dict[str, openai.Omit]:
        """The SDK adds an organisation and custom headers from the environment. Only OpenAI may get them."""
        if self._endpoint.is_from_environment or self._endpoint.url == OPENAI_URL:
            return {}
        names = [name for name in self._client.default_headers if name.lower() not in _PUBLIC_HEADERS]
        return dict.fromkeys(names + ([] if self._endpoint.key_variable else ["Authorization"]), openai.omit)

    def _translate_connection_error(self, error: openai.APIConnectionError) -> GraceError:
        url, cause = self._endpoint.url, type(error.__cause__).__name__
        connected = not cause.startswith(("Connect", "Proxy"))
        if not connected and not self._has_connected:
            return ReasonerError(
                f"Cannot connect to {url} ({self._endpoint.redact_key(str(error.__cause__)) or cause}). "
                "Check the network and --base-url, and that the server is running."
            )
        return TransientError(f"The connection to {url} broke ({cause}). Check the server.", billed=connected)
