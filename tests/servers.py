"""A scripted OpenAI-compatible server on loopback."""

import base64
import json
import re
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = "hang"
DISCONNECT = "disconnect"


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        return "".join(part.get("text", "") for part in self.parts)

    @property
    def parts(self):
        content = self.body["messages"][-1]["content"] if "messages" in self.body else self.body["prompt"]
        return content if isinstance(content, list) else [{"type": "text", "text": content}]

    @property
    def photos(self):
        """The bytes of each uploaded photo."""
        urls = [part["image_url"]["url"] for part in self.parts if part["type"] == "image_url"]
        return [base64.b64decode(url.removeprefix("data:image/jpeg;base64,")) for url in urls]

    @property
    def question(self):
        """The prompt's last question, or all of a prompt that has none."""
        return (re.findall(r"^Question: (.*)", self.prompt, re.MULTILINE) or [self.prompt])[-1]


@dataclass
class Response:
    body: dict | bytes
    status: int = 200
    headers: dict = field(default_factory=dict)
    byte_delay: float = 0  # Seconds between the bytes of the body.


def make_completion(text, *, finish="stop", logprobs=None, usage=(100, 2), model=None):
    """A reply that both the completions API and the chat API can read."""
    choice = {"text": text, "message": {"content": text}, "finish_reason": finish, "logprobs": logprobs}
    counts = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return Response({"choices": [choice], "usage": counts, "model": model})


def make_error_response(status, message="No.", *, headers=None, **fields):
    return Response({"error": {"message": message, **fields}}, status, headers or {})


def echo_last_word(request):
    return make_completion(" " + re.findall(r"\w+", request.question)[-1])


class ScriptedServer(ThreadingHTTPServer):
    """Plays `script` first, and then asks `respond`, which by default repeats the question's last word.

    `HANG` holds a request until `release` is set, and then answers it in the default way.
    """

    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = deque()
        self.respond = echo_last_word
        self.models = None  # The entries of `/models`, which is missing by default.
        self.requests = []
        self.hanging = 0
        self.release = threading.Event()
        self.changed = threading.Condition()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()

    @property
    def questions(self):
        return [request.question for request in self.requests]

    def wait_until(self, condition):
        with self.changed:
            assert self.changed.wait_for(condition, timeout=120), "the requests never came"

    def play(self, request):
        with self.changed:
            self.requests.append(request)
            response = self.script.popleft() if self.script else self.respond(request)
            self.hanging += response is HANG
            self.changed.notify_all()
        if response is HANG:
            self.release.wait()
            return echo_last_word(request)
        return response


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send_response(
            Response({"data": self.server.models}) if self.server.models else make_error_response(404)
        )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.play(Request(self.path, headers, body))
        if response is not DISCONNECT:
            self._send_response(response)

    def _send_response(self, response):
        data = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        with suppress(ConnectionError):
            self.send_response(response.status)
            standard = {"Content-Type": "application/json", "Content-Length": str(len(data))}
            for name, value in (standard | response.headers).items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [bytes([byte]) for byte in data] if response.byte_delay else [data]:
                self.wfile.write(chunk)
                time.sleep(response.byte_delay)

    def log_message(self, *_):
        pass
