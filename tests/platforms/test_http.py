"""What all clients share: proxies, kept connections, limits and the classes of errors."""

import gzip
import socket
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.proxy import running_proxy
from tests.support.simulated import VirtualClock
from trimtab.model.errors import Refused, Transient
from trimtab.platforms.http.client import HttpClient, post_json
from trimtab.platforms.http.failure import HttpFailure, RequestStage
from trimtab.platforms.http.proxy import proxy_for
from trimtab.platforms.http.transport import IDLE_SECONDS, Network

LIMITS = {"timeout": 30, "total": 30}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.client_address, self.headers))
        body = gzip.compress(bytes(2**20))
        self.send_response(200)
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # clients hang up
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def environment(monkeypatch):
    for name in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{name}_proxy", raising=False)
        monkeypatch.delenv(f"{name.upper()}_PROXY", raising=False)
    return monkeypatch.setenv


@pytest.mark.parametrize(
    ("url", "exempt", "is_direct"),
    [
        ("https://api.example.test", "", False),
        ("https://api.example.test", "*", True),
        ("https://api.example.test", "other, Example.test", True),
        ("https://api.example.test", ".example.test", True),
        ("https://api.example.test", "*.example.test", True),
        ("https://api.example.test", "ample.test", False),
        ("https://api.example.test", "api.example.test:443", True),
        ("https://api.example.test:6443", "api.example.test:443", False),
        ("https://192.0.2.7:6443", "192.0.2.0/24", True),
        ("https://192.0.2.7:6443", "192.0.2.8", False),
        ("https://[2001:db8::1]:6443", "2001:db8::/32", True),
        ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("https://localhost:6443", "", True),
        ("https://127.0.0.1:6443", "", True),
        ("http://api.example.test", "", True),
    ],
)
def test_which_addresses_go_through_the_environments_proxy(environment, url, exempt, is_direct):
    environment("HTTPS_PROXY", "proxy.test:3128")
    environment("NO_PROXY", exempt)
    assert proxy_for(url) == (None if is_direct else "http://proxy.test:3128")


def test_a_webhook_goes_through_the_proxy_and_each_gets_its_own_login(server, environment):
    with running_proxy(server.server_port) as proxy:
        environment("HTTP_PROXY", f"http://me:p%40ss@{proxy.address}")
        assert post_json("http://you:word@chat.test/hook", {}, 30) == 200
    assert proxy.asked == [("http://chat.test/hook", "me:p@ss")]
    [(_, headers)] = server.seen
    assert (headers["Host"], headers["Authorization"]) == ("chat.test", "Basic eW91OndvcmQ=")


def test_a_connection_that_has_been_idle_is_not_used_again(server):
    clock = VirtualClock()
    with closing(HttpClient(Network(clock), clock, 2**20, gzip=True)) as client:
        for pause in (0, IDLE_SECONDS / 2, IDLE_SECONDS):
            clock.sleep(pause)
            assert client.send("GET", server.url, {}, **LIMITS).content == bytes(2**20)
    first, second, third = (address for address, _ in server.seen)
    assert first == second != third


def test_the_limit_of_size_is_for_what_is_unpacked(server):
    with (
        closing(HttpClient(Network(time), time, 2**19, gzip=True)) as client,
        pytest.raises(HttpFailure) as caught,
    ):
        client.send("GET", server.url, {}, **LIMITS)
    assert caught.value.kind(harmless=True) is Refused


def test_a_change_that_was_never_sent_may_be_tried_again_and_its_address_is_not_quoted(server):
    with socket.socket() as deaf, closing(HttpClient(Network(time), time, 1)) as client:
        deaf.bind(("127.0.0.1", 0))
        for url, stage in (
            (f"http://127.0.0.1:{deaf.getsockname()[1]}", RequestStage.UNREACHABLE),
            (server.url.replace("http", "https"), RequestStage.NO_HANDSHAKE),
        ):
            with pytest.raises(HttpFailure) as caught:
                client.send("POST", f"{url}/s3cret", {}, timeout=0.5, total=30)
            assert caught.value.stage is stage
            assert caught.value.kind(harmless=False) is Transient
            assert "s3cret" not in str(caught.value)
