"""Serves the admission webhook from threads of its own. Whatever goes wrong, the pod is let in."""

import json
import logging
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from trimtab.config.kubernetes import KubernetesSettings, WebhookSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, PlatformError, TrimtabError
from trimtab.platforms.http.listen import listening_socket
from trimtab.platforms.kubernetes.client import KubernetesClient, Row
from trimtab.platforms.kubernetes.leases import LeaseObjects
from trimtab.platforms.kubernetes.objects import server_now
from trimtab.platforms.kubernetes.steering.admission import WebhookOrder, WebhookOrders, response_to
from trimtab.platforms.kubernetes.steering.certificate import OwnCertificate

MAX_REVIEW_BYTES = 8 * 2**20
MOST_CONNECTIONS = 128
IDLE_SECONDS = 120  # longer than the API server keeps an idle connection
HANDSHAKE_SECONDS = REQUEST_SECONDS = 2


@contextmanager
def serving(settings: KubernetesSettings, webhook: WebhookSettings, clock: Clock) -> Iterator[int]:
    """Yields the port."""
    namespace = settings.moving.lease_namespace
    hasty = settings.model_copy(update={"timeout": REQUEST_SECONDS, "retries": 0})
    with closing(KubernetesClient(hasty, clock)) as client:
        armings = WebhookOrders(LeaseObjects(client, namespace, clock), lambda: server_now(client, clock))

        def claim(owner: str, pod_namespace: str, name: str) -> WebhookOrder | None:
            try:
                return armings.claim(owner, pod_namespace, name)
            except PlatformError as error:
                logging.getLogger("trimtab").warning("the webhook let a pod in unsteered: %s", error)
                return None

        own = OwnCertificate(client, webhook.registration, clock) if webhook.registration else None
        with (
            WebhookServer(webhook, lambda request: response_to(request, claim, namespace), own) as server,
            own.kept_registered() if own else nullcontext(),
        ):
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            try:
                yield server.server_address[1]
            finally:
                server.has_ended = True
                server.shutdown()


class WebhookServer(ThreadingHTTPServer):
    """The HTTPS server of the admission webhook."""

    has_ended = False

    def __init__(
        self, settings: WebhookSettings, respond: Callable[[Row], Row], own: OwnCertificate | None = None
    ) -> None:
        self._settings, self.respond, self._own = settings, respond, own
        self._seats = threading.BoundedSemaphore(MOST_CONNECTIONS)
        try:
            self._tls()
        except OSError as error:
            raise InputError(
                f"kubernetes.steering.webhook: cannot use {settings.cert_file} and {settings.key_file} "
                f"as a certificate and its key: {error.strerror}"
            ) from error
        host, _, port = settings.listen.rpartition(":")
        super().__init__((host, int(port)), Handler, bind_and_activate=False)
        self.socket.close()
        try:
            self.socket = listening_socket(host.strip("[]"), int(port), MOST_CONNECTIONS)
            self.server_address = self.socket.getsockname()
        except OSError as error:
            raise TrimtabError(f"the webhook cannot listen on {settings.listen}: {error.strerror}") from error

    def finish_request(self, request: Any, client_address: Any) -> None:
        if not self._seats.acquire(blocking=False):
            return
        try:
            request.settimeout(HANDSHAKE_SECONDS)
            with suppress(OSError), self._tls().wrap_socket(request, server_side=True) as connection:
                Handler(connection, client_address, self)
        finally:
            self._seats.release()

    def admits(self, target: str) -> bool:
        """Any pod can reach the port, and could use up an order and read its nodes.

        With certificate files trimtab may not write its registration, so there is no secret to share.
        """
        return not self._own or self._own.admits(target)

    def _tls(self) -> ssl.SSLContext:
        """Made for each connection, so that a renewed certificate needs no restart."""
        if self._own:
            return self._own.tls
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._settings.cert_file or "", self._settings.key_file, password="")
        return context


class Handler(BaseHTTPRequestHandler):
    """Answers one admission review."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = IDLE_SECONDS
    server: WebhookServer

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self.server.has_ended:
            self.send_error(503)
        elif not self.server.admits(self.path):
            self.send_error(404)
        elif not (length.isdecimal() and len(length) < 10 and int(length) <= MAX_REVIEW_BYTES):
            self.send_error(413, f"a review needs a length, of at most {MAX_REVIEW_BYTES} bytes")
        else:
            self._answer(self.rfile.read(int(length)))

    def log_message(self, *_: object) -> None:
        """Every new pod of the cluster passes through here, and the path is a secret."""

    def _answer(self, content: bytes) -> None:
        try:
            response = self.server.respond(json.loads(content)["request"])
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            self.send_error(400, "not an AdmissionReview")
            return
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
