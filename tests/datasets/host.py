"""A loopback file server with fault injection."""

import hashlib
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server, name = self.server, self.path.lstrip("/")
        server.requests.append((name, self.headers.get("Range")))
        server.on_request(name)
        fault = server.faults[name].pop(0) if server.faults.get(name) else None
        if name in server.redirects:
            return self._send_response(302, b"", {"Location": server.redirects[name]})
        if name not in server.files or isinstance(fault, int):
            return self._send_response(fault or 404, b"<html>No.</html>", {})
        content = server.files[name]
        etag = f'"{hashlib.sha256(content).hexdigest()[:16]}"'
        status, body, headers = 200, content, {"ETag": etag} if server.tags else {}
        span = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        if span and server.supports_ranges and self.headers.get("If-Range", etag) == etag:
            start = 0 if fault == "wrong range" else int(span[1])
            if start >= len(content):
                return self._send_response(416, b"", {})
            status, body = 206, content[start:]
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        if fault in ("cut", "silent"):
            self.close_connection = True
            headers["Content-Length"] = len(body)
            body = body[: len(body) // 2 if fault == "cut" else 0]
        if fault == "huge":
            headers["Content-Length"] = 10**18
        self._send_response(status, body, headers)

    def _send_response(self, status, body, headers):
        self.send_response(status)
        for key, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body)


class FileServer(ThreadingHTTPServer):
    """`faults` maps a file name to one fault per request: an HTTP status, or a name in `_Handler`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.redirects, self.requests = {}, {}, {}, []
        self.supports_ranges = self.tags = True
        self.on_request = lambda name: None

    def get_requested_names(self):
        return [name for name, _ in self.requests]


@contextmanager
def start_server(monkeypatch):
    """Run a `FileServer`, with proxies bypassed and retry backoff disabled."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("grace.datasets.download.INITIAL_BACKOFF_S", 0)
    with FileServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
