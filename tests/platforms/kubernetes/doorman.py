"""A server on loopback that stands in for an empty cluster, and notes who asked."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.platforms.kubernetes.bed.extensions import encoded
from trimtab.simulation.server import Certificate

EMPTY = {
    "items": [],
    "metadata": {"uid": "1", "resourceVersion": "1"},
}  # will do for a list and for an object


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.headers)
        self.server.certificates.append(self.server.secure and self.connection.getpeercert())
        if self.server.throttles:
            self.send_response(429)
            self.send_header("Retry-After", str(self.server.throttles.pop(0)))
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        login = self.headers.get("Authorization", "")
        rejected = login.rpartition(" ")[2] in self.server.revoked
        body = json.dumps({"message": f"{login} is unknown"} if rejected else EMPTY).encode()
        self.send_response(401 if rejected else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


class Doorman(ThreadingHTTPServer):
    def __init__(self, secure):
        super().__init__(("127.0.0.1", 0), Handler)
        self.secure, self.certificate = secure, Certificate()
        self.seen, self.certificates, self.revoked = [], [], set()
        self.throttles = []  # the Retry-After of each of the next replies
        self._tls = self.certificate.server_context()
        if secure:
            self.socket = self._tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if secure else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.cluster = {"server": self.url, "certificate-authority-data": encoded(self.certificate.pem)}

    @property
    def tokens(self):
        return [headers.get("Authorization", "").rpartition(" ")[2] for headers in self.seen]

    def require_certificate(self, pem):
        self._tls.load_verify_locations(cadata=pem)
        self._tls.verify_mode = ssl.CERT_REQUIRED

    def handle_error(self, *_):
        pass  # a client that does not trust the certificate hangs up


@contextmanager
def running_doorman(*, secure=True):
    with Doorman(secure) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def kubeconfig(cluster, **users):
    """One context for each user, of the same name. The first is the current one."""
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": next(iter(users)),
        "clusters": [{"name": "here", "cluster": cluster}],
        "users": [{"name": name, "user": user} for name, user in users.items()],
        "contexts": [{"name": name, "context": {"cluster": "here", "user": name}} for name in users],
    }
