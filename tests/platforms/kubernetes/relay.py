"""Stands between trimtab and the API server, so that a test can step in at a chosen request."""

import json
import math
import re
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.platforms.kubernetes.bed.extensions import encoded
from trimtab.simulation.server import Certificate

ALWAYS = math.inf
EVICTION = r"POST \S+/eviction "  # a dry run has a query
REHEARSAL = r"POST \S+/eviction\?dryRun"
FORWARDED = ("Accept", "Authorization", "Content-Type")


@dataclass
class Rule:
    pattern: str
    act: object
    left: float
    met: int = 0


def refusal(status, message):
    return status, {"kind": "Status", "code": status, "message": message}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        act = self.server.act_for(f"{self.command} {self.path} {body.decode()}")
        if reply := act(partial(self._forward, body)):
            content = json.dumps(reply[1]).encode()
            self.send_response(reply[0])
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)
        else:
            self.close_connection = True

    def log_message(self, *_):
        pass

    def _forward(self, body):
        headers = {key: self.headers[key] for key in FORWARDED if key in self.headers}
        response = self.server.api.http.request(self.command, self.path, content=body, headers=headers)
        return response.status_code, response.json()

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET  # noqa: N815


class Relay(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, api, certificate):
        super().__init__(("127.0.0.1", 0), Handler)
        tls = certificate.server_context()
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.api, self.rules, self.faults, self._lock = api, [], [], threading.Lock()

    def at(self, pattern, act, times=1):
        """`pattern` is for `METHOD PATH BODY`. `act` gets a function that passes the request on, and returns
        the status and the JSON of the reply, or None to hang up."""
        self.rules.append(rule := Rule(pattern, act, times))
        return rule

    def before(self, pattern, deed, *, skip=0):
        """The first `skip` such requests pass as they are."""

        def act(forward):
            deed()
            return forward()

        self.at(pattern, lambda forward: forward(), times=skip)
        return self.at(pattern, act)

    def after(self, pattern, deed):
        """The reply is held until the deed is done."""

        def act(forward):
            reply = forward()
            deed()
            return reply

        return self.at(pattern, act)

    def act_for(self, request):
        with self._lock:
            for rule in self.rules:
                if rule.met < rule.left and re.match(rule.pattern, request):
                    rule.met += 1
                    return rule.act
        return lambda forward: forward()

    def handle_error(self, *_):
        if not isinstance(sys.exception(), OSError):  # clients get killed
            self.faults.append(sys.exception())


@contextmanager
def relaying(bed, kubeconfig):
    """Writes a kubeconfig that leads through the relay."""
    certificate, config = Certificate(), json.loads(bed.kubeconfig.read_text())
    with Relay(bed.api, certificate) as relay:
        config["clusters"][0]["cluster"] = {
            "server": f"https://127.0.0.1:{relay.server_address[1]}",
            "certificate-authority-data": encoded(certificate.pem),
        }
        kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
    assert relay.faults == []
