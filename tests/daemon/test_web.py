import json
import queue
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.causes import made
from tests.support.unattended import crowd
from trimtab.model.errors import InputError, TrimtabError
from trimtab.web import webhook
from trimtab.web.server import listening

TOKEN = "a-token-of-some-length"


def get(url, **options):
    return httpx.get(url, trust_env=False, **options)


def test_status_health_and_metrics_follow_the_daemon(world):
    w = world("a b", *crowd(count=2))
    one = w.start()
    one.run(30)
    with listening("127.0.0.1:0", None, lambda: one.status, w.clock) as url:
        assert made(get(url + "api/v1/status").json()["verdict_cause"]) == 1
        families = text_string_to_metric_families(get(url + "metrics").text)
        samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
        assert all(name.startswith("trimtab_") for name, *_ in samples)
        assert samples["trimtab_moves_total", "balance", "arrived"] == 1
        assert samples["trimtab_node_load_percent", "b", "memory"] == 10
        assert get(url, headers={"Host": "elsewhere.example"}).status_code == 403
        assert get(url + "healthz").json() == {"status": "ok"}
        w.clock.sleep(700)
        assert get(url + "healthz").status_code == 503
        with pytest.raises(TrimtabError, match="cannot listen"), listening(url[7:-1], None, None, w.clock):
            pass


def test_a_token_guards_all_but_health(world):
    w = world("a b")
    one = w.start()
    with listening("127.0.0.1:0", TOKEN, lambda: one.status, w.clock) as url:
        assert [get(url + route).status_code for route in ("", "metrics", "healthz")] == [401, 401, 200]
        assert get(url, auth=("", "wrong")).status_code == 401
        assert get(url, auth=("anybody", TOKEN)).status_code == 200
        assert get(url + "metrics", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


@pytest.mark.parametrize(
    ("address", "cause"),
    [("0.0.0.0:0", "listen_token"), ("9480", "HOST:PORT"), ("127.0.0.1:70000", "HOST:PORT")],
)
def test_an_open_or_malformed_address_is_refused_before_anything_listens(address, cause):
    with pytest.raises(InputError, match=cause), listening(address, None, None, None):
        pass


@pytest.fixture
def receiver(monkeypatch):
    """Answers each request with the next status that the test puts in `replies`."""
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setenv("no_proxy", "*")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.replies.get(timeout=30))
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.replies = queue.Queue(), queue.Queue()
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_is_tried_again_drops_its_excess_and_keeps_its_url_secret(receiver, caplog, monkeypatch):
    caplog.set_level("DEBUG")
    monkeypatch.setattr(webhook, "PAUSES", (0,))
    monkeypatch.setattr(webhook, "MOST_WAITING", 2)
    with closing(webhook.Webhook()) as hook:
        hook.url = receiver.url
        hook.send({"n": 0})
        assert receiver.received.get(timeout=30) == {"n": 0}
        for number in range(1, 10):  # while the receiver has yet to answer
            hook.send({"n": number})
        for status in (500, 200, 200, 200):
            receiver.replies.put(status)
        assert [receiver.received.get(timeout=30)["n"] for _ in range(3)] == [0, 1, 2]
    assert caplog.text.count("are being dropped") == 1
    assert "secret-path" not in caplog.text
