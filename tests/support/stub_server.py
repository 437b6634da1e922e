"""A loopback HTTP server that answers as a test tells it to, and keeps what it was asked."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: dict  # names in lower case
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        self.server.requests.append(request := Request(self.command, self.path, headers, body))
        if (reply := self.server.answer(request)) is None:
            return
        status, content, *more = reply
        content = json.dumps(content) if isinstance(content, dict | list) else content
        content = content.encode() if isinstance(content, str) else content
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (more[0] if more else {}).items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [content] if isinstance(content, bytes) else content:
                self.wfile.write(chunk)

    do_GET = do_POST = answer  # noqa: N815

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def stub_server(answer, tls=None):
    """`answer(request)` gives a status, a body and perhaps headers, or None to hang up.

    A body is text, bytes, JSON data or a generator of bytes. The server has `url`, `host` and `requests`.
    """
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.requests = answer, []
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"{'https' if tls else 'http'}://{server.host}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
