"""Which port a host is reached on. `https://HOST` may be a node on 8006 or a proxy on 443."""

from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

from urllib3 import BaseHTTPResponse
from urllib3.util import Url

from trimtab.platforms.http.failure import HttpFailure, RequestStage
from trimtab.platforms.http.transport import Transport, close_transport

PORT, PROXY_PORT = 8006, 443
SCHEME = "https://"
NOTHING_SENT = (RequestStage.UNREACHABLE, RequestStage.NO_HANDSHAKE, RequestStage.DISTRUSTED)


def addresses_of(host: str) -> list[str]:
    """Each as HOST:PORT, in the order in which they are tried."""
    if host.startswith(SCHEME):
        return [f"{host.removeprefix(SCHEME)}:{port}" for port in (PORT, PROXY_PORT)]
    return [host if urlsplit(f"//{host}").port else f"{host}:{PORT}"]


class PortFallback:
    """A transport that tries 443 where 8006 takes no connection, and then keeps to the port that did."""

    def __init__(self, transport: Transport, hosts: Collection[str]) -> None:
        self._transport = transport
        self._ports: dict[str, tuple[int, ...]] = {
            addresses_of(host)[0].lower(): (PORT, PROXY_PORT) for host in hosts if host.startswith(SCHEME)
        }

    def close(self) -> None:
        close_transport(self._transport)

    def __call__(
        self, method: str, url: Url, headers: Mapping[str, str], body: bytes | None, timeout: float
    ) -> BaseHTTPResponse:
        if not (self._ports and (ports := self._ports.get(address := url.netloc or ""))):
            return self._transport(method, url, headers, body, timeout)
        failures = {}
        for port in ports:
            try:
                response = self._transport(method, url._replace(port=port), headers, body, timeout)
            except HttpFailure as failure:
                if failure.stage not in NOTHING_SENT:
                    raise
                failures[port] = failure
            else:
                self._ports[address] = (port,)
                return response
        telling = max(failures.values(), key=lambda failure: NOTHING_SENT.index(failure.stage))
        text = "; ".join(f"port {port}: {failure}" for port, failure in failures.items())
        raise HttpFailure(telling.stage, text, telling.distrust)
