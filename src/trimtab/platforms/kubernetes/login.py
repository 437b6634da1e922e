"""Turns a kubeconfig's context, or a pod's service account, into connections and headers."""

import base64
import os
import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from urllib3 import HTTPHeaderDict

from trimtab.config.files import read_bounded, read_text
from trimtab.config.kubernetes import KubernetesSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, NotPermitted
from trimtab.platforms.http.proxy import proxy_for
from trimtab.platforms.http.tls import MAX_PEM_BYTES, show_certificate, tls_context
from trimtab.platforms.http.transport import Network, basic_login
from trimtab.platforms.kubernetes.exec_plugin import Credentials, run_plugin
from trimtab.platforms.kubernetes.kubeconfig import KubeContext, chosen_context

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_SECONDS = 60  # tokens and certificates in files are rotated
EXPIRY_MARGIN = 10
CREDENTIAL_KEYS = (
    *("token", "tokenFile", "username", "password"),
    *("client-certificate", "client-certificate-data", "client-key", "client-key-data"),
)


@dataclass(frozen=True, slots=True, repr=False)
class ApiSession:
    """The way to an API server, and the headers that say who asks."""

    server: str
    network: Network
    headers: HTTPHeaderDict

    @property
    def secret(self) -> str:
        return self.headers.get("Authorization", "").rpartition(" ")[2]


class KubernetesLogin:
    """Keeps a session's credentials fresh. Safe from several threads."""

    def __init__(self, settings: KubernetesSettings, clock: Clock) -> None:
        if not settings.names_a_cluster:
            raise InputError(
                "kubernetes: needs kubeconfig, context or in_cluster, to say which cluster to reach"
            )
        self._context = None if settings.in_cluster else chosen_context(settings.kubeconfig, settings.context)
        self.name = f"context {self._context.name}" if self._context else "the pod's service account"
        self._clock, self._file = clock, settings.kubeconfig
        self._lock = threading.Lock()
        self._session: ApiSession | None = None
        self._credentials: Credentials | None = None
        self._reread_at = 0.0

    def own_pod(self) -> str | None:
        """`namespace/name` of the pod that trimtab runs in."""
        if self._context or not (file := SERVICE_ACCOUNT / "namespace").is_file():
            return None
        return f"{file.read_text().strip()}/{os.environ.get('POD_NAME') or socket.gethostname()}"

    def namespace(self) -> str:
        """The one that kubectl would use."""
        return self._context.namespace if self._context else (self.own_pod() or "default").partition("/")[0]

    @property
    def context(self) -> KubeContext:
        return self._context or _pod_context(self.name)

    def session(self) -> ApiSession:
        with self._lock:
            known = self._credentials
            if known and known.expires and self._clock.time() > known.expires - EXPIRY_MARGIN:
                self._session = self._credentials = None
            if not self._session:
                self._session = self._open()
            elif self._clock.monotonic() >= self._reread_at:
                with suppress(InputError):  # a file may be half replaced, and the last one still works
                    self._session = self._open()
            return self._session

    def discard(self) -> None:
        """The next session runs the plugin, or reads the token's file, again."""
        with self._lock:
            if self._session:
                self._session.network.close()
            self._session = self._credentials = None

    def renew(self) -> None:
        """After a rejection. New credentials in the kubeconfig count for the same cluster only."""
        if known := self._context:
            with suppress(InputError):
                fresh = chosen_context(self._file, known.name)
                if fresh.cluster == known.cluster:
                    self._context = replace(known, user=fresh.user, file=fresh.file)
        self.discard()

    def _open(self) -> ApiSession:
        self._reread_at = self._clock.monotonic() + REREAD_SECONDS
        context, failed = self.context, f"cannot log in with {self.name}"
        try:
            self._credentials = self._credentials or _credentials(context)
            headers = _impersonation(context.user)
            if authorization := _authorization(self._credentials.user, failed):
                if not re.fullmatch(r"[ -~]+", authorization):
                    raise NotPermitted(f"the token of {self.name} has characters that no token has")
                headers["Authorization"] = authorization
            network = _network(context.cluster, self._credentials.user, self._clock, failed)
        except OSError as error:
            raise InputError(f"{failed}: {error}") from None
        except (ValueError, TypeError, AttributeError, KeyError):  # their text may quote a secret
            raise InputError(f"{failed}: its cluster or user is malformed") from None
        return ApiSession(context.cluster["server"].rstrip("/"), network, headers)


class RecordedLogin(KubernetesLogin):
    """For a recording: it reads no file and runs no plugin."""

    def __init__(self, clock: Clock, own_pod: str | None) -> None:
        self.name, self._own_pod, self._context = "the recorded login", own_pod, None
        self._recorded = ApiSession("https://recording.invalid", Network(clock), HTTPHeaderDict())

    def own_pod(self) -> str | None:
        return self._own_pod

    def session(self) -> ApiSession:
        return self._recorded

    def discard(self) -> None:
        """It never expires."""


def is_in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and (SERVICE_ACCOUNT / "token").is_file()


def context_of(settings: KubernetesSettings) -> KubeContext:
    """Runs no plugin."""
    return (
        _pod_context("in-cluster")
        if settings.in_cluster
        else chosen_context(settings.kubeconfig, settings.context)
    )


def _pod_context(name: str) -> KubeContext:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not host or not port:
        raise InputError(f"cannot log in with {name}: KUBERNETES_SERVICE_HOST and _PORT are not set")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": SERVICE_ACCOUNT / "ca.crt"}
    return KubeContext(name, "", cluster, {"tokenFile": SERVICE_ACCOUNT / "token"})


def _authorization(user: dict[str, Any], failed: str) -> str | None:
    if "token" in user:
        return f"Bearer {str(user['token']).strip()}"
    if file := user.get("tokenFile"):
        if not (token := read_text(Path(file), MAX_PEM_BYTES, f"{failed}: {file}").strip()):
            raise InputError(f"{failed}: {file}: is empty")
        return f"Bearer {token}"
    return basic_login(user["username"], user.get("password", "")) if "username" in user else None


def pem_in(entry: dict[str, Any], key: str, failed: str) -> bytes | None:
    if data := entry.get(f"{key}-data"):
        return base64.b64decode(data)
    file = entry.get(key)
    return read_bounded(Path(file), MAX_PEM_BYTES, f"{failed}: {file}") if file else None


def _network(cluster: dict[str, Any], user: dict[str, Any], clock: Clock, failed: str) -> Network:
    server, verify = cluster["server"], not cluster.get("insecure-skip-tls-verify")
    authority = (
        pem_in(cluster, "certificate-authority", failed) if server.startswith("https") and verify else None
    )
    certificate, key = pem_in(user, "client-certificate", failed), pem_in(user, "client-key", failed)
    proxy = cluster.get("proxy-url") or proxy_for(server)
    part = "certificate-authority: "
    try:
        tls = tls_context(authority, verify=verify)
        tls.hostname_checks_common_name = False  # as with kubectl
        part = "client-certificate: "
        if certificate is not None:
            show_certificate(tls, certificate, key or certificate)
        part = ""
        return Network(clock, tls, server_name=cluster.get("tls-server-name"), proxy=proxy)
    except ValueError as error:
        raise InputError(f"{failed}: {part}{error}") from None


def _credentials(context: KubeContext) -> Credentials:
    """Chosen as kubectl does: none over plain HTTP, and those that are written down before a plugin's."""
    user = context.user
    if context.cluster["server"].startswith("http://"):
        return Credentials({}, None)
    if written := {key: user[key] for key in CREDENTIAL_KEYS if key in user}:
        return Credentials(written, None)
    if "exec" in user:
        return run_plugin(context)
    if not (provider := user.get("auth-provider")):
        return Credentials({}, None)
    # Renewing it would spend kubectl's refresh token.
    if token := (provider.get("config") or {}).get("id-token"):
        return Credentials({"token": token}, None)
    raise InputError(f"context {context.name} logs in by an auth-provider; use an exec plugin instead")


def _impersonation(user: dict[str, Any]) -> HTTPHeaderDict:
    pairs = [("User", user.get("as")), ("Uid", user.get("as-uid"))]
    pairs += [("Group", group) for group in user.get("as-groups") or ()]
    # Headers are sent as Latin-1, and the API server reads UTF-8.
    return HTTPHeaderDict(
        [(f"Impersonate-{name}", str(value).encode().decode("latin-1")) for name, value in pairs if value]
    )
