"""Credentials and a connection pool from the `kubernetes` library, for the cluster that the settings name."""

import os
import socket
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import urllib3

from trimtab.config.kubernetes import KubernetesSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError
from trimtab.platforms.kubernetes.exec_plugin import Credentials, run_plugin
from trimtab.platforms.kubernetes.kubeconfig import KubeContext, chosen_context

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
IMPORTING = threading.Lock()  # the package imports itself in circles, which two threads at once would break
CONNECTIONS = 8
EXPIRY_MARGIN = 10
CREDENTIAL_KEYS = (
    *("token", "tokenFile", "username", "password"),
    *("client-certificate", "client-certificate-data", "client-key", "client-key-data"),
)


@dataclass(frozen=True, slots=True, repr=False)
class Session:
    server: str
    pool: urllib3.PoolManager
    configuration: Any
    headers: urllib3.HTTPHeaderDict
    expires: float | None

    def authorization(self) -> str:
        """The library renews a service account's token here."""
        return str(self.configuration.get_api_key_with_prefix("BearerToken") or "").strip()


class KubernetesLogin:
    """Safe to call from several threads."""

    def __init__(self, settings: KubernetesSettings, clock: Clock) -> None:
        if not settings.names_a_cluster:
            raise InputError(
                "kubernetes: needs kubeconfig, context or in_cluster, to say which cluster to reach"
            )
        # Read once: `kubectl config use-context` must not turn a running trimtab to another cluster.
        self._context = None if settings.in_cluster else chosen_context(settings.kubeconfig, settings.context)
        self.name = f"context {self._context.name}" if self._context else "the pod's service account"
        self._clock = clock
        self._lock = threading.Lock()
        self._session: Session | None = None

    def own_pod(self) -> str | None:
        """`namespace/name` of the pod that trimtab runs in."""
        if self._context or not (file := SERVICE_ACCOUNT / "namespace").is_file():
            return None
        return f"{file.read_text().strip()}/{os.environ.get('POD_NAME') or socket.gethostname()}"

    def namespace(self) -> str:
        """The one that kubectl would use."""
        return self._context.namespace if self._context else (self.own_pod() or "default").partition("/")[0]

    def session(self) -> Session:
        with self._lock:
            known = self._session
            if not known or (known.expires and self._clock.time() > known.expires - EXPIRY_MARGIN):
                known = self._session = self._opened()
            return known

    def discard(self) -> None:
        """The next session runs the plugin, or reads the token's file, again."""
        with self._lock:
            if self._session:
                self._session.pool.clear()
            self._session = None

    def _opened(self) -> Session:
        with IMPORTING:
            from kubernetes.client import Configuration
            from kubernetes.client.rest import RESTClientObject
            from kubernetes.config import ConfigException

        configuration, expires = Configuration(), None
        configuration.connection_pool_maxsize = CONNECTIONS
        try:
            if self._context:
                expires = _from_context(self._context, configuration)
            else:
                _in_pod(configuration)
            pool = RESTClientObject(configuration).pool_manager
        except (ConfigException, OSError) as error:
            raise InputError(f"cannot log in with {self.name}: {error}") from None
        except (ValueError, TypeError, AttributeError, KeyError):  # their text may quote a secret
            raise InputError(f"cannot log in with {self.name}: its cluster or user is malformed") from None
        if not configuration.verify_ssl:  # the kubeconfig asks for it
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        headers = _impersonation(self._context.user if self._context else {})
        return Session(configuration.host, pool, configuration, headers, expires)


def _in_pod(configuration: Any) -> None:
    from kubernetes.config.incluster_config import InClusterConfigLoader

    token, authority = (str(SERVICE_ACCOUNT / name) for name in ("token", "ca.crt"))
    InClusterConfigLoader(token, authority).load_and_set(configuration)


def _from_context(context: KubeContext, configuration: Any) -> float | None:
    """Returns when the credentials expire."""
    from kubernetes.config.kube_config import KubeConfigLoader

    credentials = _credentials(context)
    document = {
        "contexts": [{"name": "chosen", "context": {"cluster": "cluster", "user": "user"}}],
        "clusters": [{"name": "cluster", "cluster": context.cluster}],
        "users": [{"name": "user", "user": credentials.user}],
    }
    KubeConfigLoader(document, active_context="chosen").load_and_set(configuration)
    return credentials.expires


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
    # The library would renew it without checking the issuer's certificate, and spend kubectl's refresh token.
    if token := (provider.get("config") or {}).get("id-token"):
        return Credentials({"token": token}, None)
    raise InputError(f"context {context.name} logs in by an auth-provider; use an exec plugin instead")


def _impersonation(user: dict[str, Any]) -> urllib3.HTTPHeaderDict:
    """The library ignores these keys, and would act with more rights than the kubeconfig gives."""
    headers = urllib3.HTTPHeaderDict()
    for key, header in (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid")):
        if user.get(key):
            headers[header] = str(user[key])
    for group in user.get("as-groups") or ():
        headers.add("Impersonate-Group", str(group))
    return headers
