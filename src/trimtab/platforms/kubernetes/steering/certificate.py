"""How the webhook and the API server know each other: by a certificate, and by a secret path.

The certificate's key never leaves the process. The path is only in the registration, which few may read.
"""

import base64
import logging
import re
import secrets
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from trimtab.model.clock import Clock
from trimtab.model.errors import Refused, TrimtabError
from trimtab.platforms.http.tls import show_certificate
from trimtab.platforms.kubernetes.client import KubernetesClient, Row
from trimtab.platforms.kubernetes.objects import update

REGISTRATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----\n?", re.DOTALL)
SECRET_PATH = re.compile(r"/[0-9a-f]{48}")
MOST_TRUSTED = 32  # each start of each replica adds one, and pushes out the oldest
CHECK_SECONDS, RETRY_SECONDS = 60, 5


class OwnCertificate:
    """Keeps itself in the `caBundle` of one registration, beside those of the other replicas.

    All of them share the path that the first has put there.
    """

    def __init__(self, client: KubernetesClient, registration: str, clock: Clock) -> None:
        self._client, self._registration, self._clock = client, registration, clock
        self._pem, self._secret = b"", f"/{secrets.token_hex(24)}"
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

    def admits(self, target: str) -> bool:
        """Whether a request for this path and query comes from the API server."""
        return secrets.compare_digest(target.partition("?")[0].encode(), self._secret.encode())

    @contextmanager
    def kept_registered(self) -> Iterator[None]:
        """Helm makes the registration after the pod, and a GitOps tool may replace it at any time."""
        ended = threading.Event()

        def keep() -> None:
            pause, said = 0, ""
            while not ended.wait(pause):
                try:
                    self.register()
                    pause, said = CHECK_SECONDS, ""
                except TrimtabError as error:
                    if str(error) != said:
                        logging.getLogger("trimtab").warning("the webhook is not trusted yet: %s", error)
                    pause, said = RETRY_SECONDS, str(error)

        threading.Thread(target=keep, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def register(self) -> None:
        path = f"{REGISTRATIONS}/{quote(self._registration, safe='')}"
        if not self._pem:
            configs = (hook["clientConfig"] for hook in self._client.get(path).get("webhooks") or ())
            if not (services := [config["service"] for config in configs if "service" in config]):
                raise Refused(f"the MutatingWebhookConfiguration {self._registration} names no Service")
            self._make([f"{service['name']}.{service['namespace']}.svc" for service in services])
        update(self._client, path, self._with_ours)

    def _with_ours(self, row: Row) -> Row | None:
        hooks, is_changed = row.get("webhooks") or [], False
        configs = [hook["clientConfig"] for hook in hooks if "service" in hook["clientConfig"]]
        paths = (config["service"].get("path", "") for config in configs)
        self._secret = next(filter(SECRET_PATH.fullmatch, paths), self._secret)
        for config in configs:
            if config["service"].get("path") != self._secret:
                config["service"]["path"], is_changed = self._secret, True
            trusted = PEM.findall(base64.b64decode(config.get("caBundle", "")))
            if self._pem not in trusted:
                bundle = b"".join([self._pem, *trusted][:MOST_TRUSTED])
                config["caBundle"], is_changed = base64.b64encode(bundle).decode(), True
        return {"webhooks": hooks} if is_changed else None

    def _make(self, names: Sequence[str]) -> None:
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.fromtimestamp(self._clock.time(), UTC)
        serial = x509.random_serial_number()
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"trimtab {serial:x}")])
        certificate = (
            x509.CertificateBuilder(subject, subject, key.public_key(), serial)
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=3650))
            .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, names)), critical=False)
            .sign(key, hashes.SHA256())
            .public_bytes(Encoding.PEM)
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        show_certificate(
            tls, certificate, key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        )
        self.tls, self._pem = tls, certificate
