"""HTTP connections that are kept for the next request.

They are the standard library's: a round asks hundreds of queries, and httpx takes several times as long
over each.
"""

import select
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.client import HTTPConnection, HTTPSConnection

import httpx

from trimtab.model.clock import Clock
from trimtab.model.errors import Refused, Transient

KEPT_SECONDS = 5  # a firewall may forget an older one without a word

Origin = tuple[str, str, int]


class Connections:
    """Safe from several threads. No request is ever sent twice."""

    def __init__(self, clock: Clock, tls: ssl.SSLContext | None) -> None:
        self._clock, self._tls, self._lock = clock, tls, threading.Lock()
        self._idle: dict[HTTPConnection, tuple[Origin, float]] = {}

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.popitem()[0].close()

    @contextmanager
    def to(self, name: str, address: httpx.URL, seconds: float) -> Iterator[HTTPConnection]:
        """It is kept unless the block raises, so the block must read the whole reply."""
        origin = address.scheme, address.raw_host.decode(), port_of(address)
        connection = self._kept(origin) or self._opened(name, origin, seconds)
        try:
            connection.sock.settimeout(seconds)
            yield connection
        except BaseException:
            connection.close()
            raise
        if connection.sock:
            with self._lock:
                self._idle[connection] = origin, self._clock.monotonic() + KEPT_SECONDS

    def _kept(self, origin: Origin) -> HTTPConnection | None:
        with self._lock:
            for connection, (leads_to, until) in list(self._idle.items()):
                if (is_old := self._clock.monotonic() > until) or leads_to == origin:
                    del self._idle[connection]
                    if not is_old and not _has_hung_up(connection):
                        return connection
                    connection.close()
        return None

    def _opened(self, name: str, origin: Origin, seconds: float) -> HTTPConnection:
        scheme, host, port = origin
        connection = (
            HTTPSConnection(host, port, timeout=seconds, context=self._tls or _usual_tls())
            if scheme == "https"
            else HTTPConnection(host, port, timeout=seconds)
        )
        try:
            connection.connect()
        except (OSError, OverflowError) as error:
            connection.close()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise Refused(f"the certificate of {name} is not trusted: {error}") from None
            raise Transient(f"cannot reach {name}: {error}") from None
        return connection


def port_of(address: httpx.URL) -> int:
    usual = 443 if address.scheme == "https" else 80
    return usual if address.port is None else address.port


def _has_hung_up(connection: HTTPConnection) -> bool:
    poll = select.poll()
    poll.register(connection.sock, select.POLLIN)
    return bool(poll.poll(0))


@cache
def _usual_tls() -> ssl.SSLContext:
    """Shared, as loading the system's certificates is slow."""
    return ssl.create_default_context()
