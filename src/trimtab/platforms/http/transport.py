"""Connections, which urllib3 opens and keeps. No request is sent twice, and no redirect is followed."""

import base64
import logging
import socket
import ssl
from collections.abc import Callable, Mapping
from functools import lru_cache
from http.client import HTTPException
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3 import BaseHTTPResponse, exceptions
from urllib3.contrib.socks import SOCKSProxyManager
from urllib3.util import Url, parse_url

from trimtab.model.clock import Clock
from trimtab.platforms.escape import printable
from trimtab.platforms.http.failure import HttpFailure, RequestStage
from trimtab.platforms.http.tls import system_tls

# Takes the method, address, headers, body and timeout, and returns once the reply's head has come.
Transport = Callable[[str, Url, Mapping[str, str], bytes | None, float], BaseHTTPResponse]

# pveproxy hangs up after 5 s, and a request that crosses that would be lost. Firewalls forget, too.
IDLE_SECONDS = 2
MOST_ORIGINS = 64
MOST_CONNECTIONS = 64  # that are kept for one origin
NETWORK_ERRORS = (exceptions.HTTPError, HTTPException, OSError)
NO_RETRY = urllib3.Retry(False, redirect=False)


class Network:
    """The real transport. Safe from several threads."""

    def __init__(
        self,
        clock: Clock | None,
        tls: ssl.SSLContext | None = None,
        *,
        server_name: str | None = None,
        proxy: str | None = None,
    ) -> None:
        """Without a clock, no connection is used twice. Raises ValueError for a bad proxy."""
        logging.getLogger("urllib3").setLevel(logging.CRITICAL)  # it would log each URL
        if tls and tls.verify_mode == ssl.CERT_NONE:  # the user has asked for it
            urllib3.disable_warnings(exceptions.InsecureRequestWarning)
        self._manager: Any = _manager(proxy, tls, server_name)
        pools: dict[str, Any] = self._manager.pool_classes_by_scheme
        self._manager.pool_classes_by_scheme = {
            scheme: type(pool.__name__, (pool,), {"ConnectionCls": _watched(pool.ConnectionCls, clock)})
            for scheme, pool in pools.items()
        }
        self._tls = tls
        self._pool = lru_cache(MOST_ORIGINS)(self._find_pool)

    def close(self) -> None:
        self._pool.cache_clear()
        self._manager.clear()

    def __call__(
        self, method: str, url: Url, headers: Mapping[str, str], body: bytes | None, timeout: float
    ) -> BaseHTTPResponse:
        pool = self._pool(url.scheme, url.host, url.port)
        is_forwarded = pool.proxy and url.scheme == "http"
        response: BaseHTTPResponse = pool.urlopen(
            method,
            url.url if is_forwarded else url.request_uri,
            body,
            {"Host": url.netloc, **headers, **pool.proxy_headers} if is_forwarded else headers,
            retries=NO_RETRY,
            redirect=False,
            assert_same_host=False,
            timeout=timeout,
            preload_content=False,
        )
        return response

    def open_socket(self, url: Url, timeout: float) -> socket.socket:
        """With the TLS and the proxy of any request, for another protocol. The caller closes it."""
        pool = self._pool(url.scheme, url.host, url.port)
        first_hop = pool.proxy or pool
        connection = pool.ConnectionCls(
            host=first_hop.host, port=first_hop.port, timeout=timeout, **pool.conn_kw
        )
        if pool.proxy:
            connection.set_tunnel(url.host, port_of(url), pool.proxy_headers, pool.proxy.scheme)
        connection.connect()
        opened: socket.socket = connection.sock
        return opened

    def _find_pool(self, scheme: str, host: str, port: int | None) -> Any:
        options = {"ssl_context": self._tls or system_tls()} if scheme == "https" else None
        return self._manager.connection_from_host(host, port, scheme, options)


def close_transport(transport: Transport) -> None:
    """Only some hold connections."""
    if close := getattr(transport, "close", None):
        close()


def port_of(url: Url) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def failure_of(error: BaseException) -> HttpFailure:
    """For an error after the connection was made."""
    is_late = isinstance(error, TimeoutError | exceptions.TimeoutError)
    return HttpFailure(RequestStage.TIMED_OUT if is_late else RequestStage.BROKE_OFF, _words(error))


def _manager(proxy: str | None, tls: ssl.SSLContext | None, server_name: str | None) -> urllib3.PoolManager:
    options: dict[str, Any] = {
        "num_pools": MOST_ORIGINS,
        "maxsize": MOST_CONNECTIONS,
        "server_hostname": server_name,
    }
    if not proxy:
        return urllib3.PoolManager(**options)
    try:
        address = parse_url(proxy)
    except ValueError:  # its text would quote the proxy's password
        address = Url()
    if address.host and address.scheme in ("socks5", "socks5h"):
        # As with kubectl, it is the proxy that looks names up.
        plain = Url("socks5h", host=address.host, port=address.port).url
        return SOCKSProxyManager(plain, *login_in(address), **options)
    if not address.host or address.scheme not in ("http", "https"):
        raise ValueError("the proxy should be an http://, https:// or socks5:// address")
    login = basic_login(*login_in(address)) if address.auth else None
    return urllib3.ProxyManager(
        address._replace(auth=None).url,
        proxy_headers={"Proxy-Authorization": login} if login else None,
        proxy_ssl_context=tls if address.scheme == "https" else None,
        **options,
    )


def login_in(address: Url) -> tuple[str, str]:
    user, _, password = (address.auth or "").partition(":")
    return unquote(user), unquote(password)


def basic_login(user: object, password: object) -> str:
    """The value of an Authorization header."""
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode(errors='surrogateescape')).decode()}"


def _watched(base: Any, clock: Clock | None) -> type:
    """urllib3 neither tells a failed handshake from a lost reply, nor lets a connection grow old."""

    class Connection(base):  # type: ignore[misc]
        fresh_until = 0.0

        def connect(self) -> None:
            try:
                super().connect()
            except (*NETWORK_ERRORS, ValueError, OverflowError) as error:
                self.close()
                if isinstance(error, ssl.SSLCertVerificationError):
                    raise HttpFailure(RequestStage.DISTRUSTED, _words(error), error) from None
                is_deaf = isinstance(error, exceptions.ConnectTimeoutError)
                raise HttpFailure(
                    RequestStage.UNREACHABLE if is_deaf else RequestStage.NO_HANDSHAKE, _words(error)
                ) from None

        def getresponse(self) -> Any:
            response = super().getresponse()
            self.fresh_until = clock.monotonic() + IDLE_SECONDS if clock else 0
            return response

        @property
        def is_connected(self) -> bool:
            return bool(clock and clock.monotonic() < self.fresh_until and super().is_connected)

    return Connection


def _words(error: BaseException) -> str:
    """The innermost error's, as urllib3's own may quote the address."""
    while isinstance(error, exceptions.HTTPError) and (inner := error.__cause__ or error.__context__):
        error = inner
    return printable(error) or type(error).__name__
