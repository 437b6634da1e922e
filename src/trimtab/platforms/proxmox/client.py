"""Requests to whichever host answers, with errors classed by what may be done next."""

import itertools
import json
import re
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote, urlencode, urlsplit

import httpx

from trimtab.config.settings import ProxmoxSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, PlatformError, Refused, Transient, Uncertain
from trimtab.platforms.proxmox.api_values import Row
from trimtab.platforms.proxmox.login import Headers, ProxmoxLogin
from trimtab.platforms.proxmox.tls import distrust, tls_context
from trimtab.platforms.quoting import one_line

T = TypeVar("T")
R = TypeVar("R")
Find = Callable[[], str | None]  # the UPID of the task that a request has begun

PORT = 8006
CONNECTIONS = 4  # pveproxy has three workers
MOST_HOSTS_AT_ONCE = 4
READS_PER_HOST = 100  # fewer are not worth the timeout that a dead host would cost
IDLE_SECONDS = 2  # pveproxy hangs up after 5, and a request that crosses that would be lost
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 4
MAX_REPLY_BYTES = 256 * 2**20
NOT_FORWARDED = (503, 595)
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


class Absent(Refused):
    """What was asked about is not there, or not in this version."""


class Unreachable(Transient):
    """No host answered, so other requests would fail too."""


class Unanswered(Unreachable):
    """A host took the connection, and then gave no usable reply."""


class _Distrusted(Refused):
    pass


class _LoginRejected(NotPermitted):
    pass


class ProxmoxClient:
    """Safe to call from several threads."""

    def __init__(
        self, settings: ProxmoxSettings, clock: Clock, transport: httpx.BaseTransport | None
    ) -> None:
        self.hosts = [host if urlsplit(f"//{host}").port else f"{host}:{PORT}" for host in settings.hosts]
        self.login = ProxmoxLogin(settings, clock)
        self._settings = settings
        self._clock = clock
        self._preferred = 0
        self._lane = threading.local()  # in a thread of `each`, the host that it prefers
        limits, trust = httpx.Limits(keepalive_expiry=IDLE_SECONDS), tls_context(settings)
        # One pool for each host: at every request, the library's work grows with the square of the pool.
        self._http = {
            host: httpx.Client(
                transport=transport or httpx.HTTPTransport(verify=trust, limits=limits),
                timeout=settings.timeout,
                trust_env=False,
            )
            for host in self.hosts
        }

    def close(self) -> None:
        for http in self._http.values():
            http.close()

    def prefer_next_host(self) -> None:
        self._preferred = (self._preferred + 1) % len(self.hosts)

    def row(self, path: str, query: Row | None = None, *, retry: bool = True) -> Row:
        data = self._request("GET", path, query or {}, retry)
        if not isinstance(data, dict):
            raise Transient(f"the reply to GET {path} is not an object")
        return data

    def rows(self, path: str, query: Row | None = None) -> list[Row]:
        data = self._request("GET", path, query or {})
        if not isinstance(data, list) or not all(isinstance(row, dict) for row in data):
            raise Transient(f"the reply to GET {path} is not a list of objects")
        return data

    def change(self, method: str, path: str, values: Row) -> object:
        """Sent again only where it is certain that nothing was done."""
        return self._request(method, path, values)

    def begin_task(self, path: str, values: Row, find: Find) -> object:
        """A server's error may come after the task has begun, so it is believed only if `find` sees none."""
        return self._request("POST", path, values, find=find)

    def each(self, read: Callable[[T], R], items: Collection[T]) -> list[R]:
        """Several at once, and very many through several hosts. The first error ends it."""
        hosts = min(len(items) // READS_PER_HOST, len(self.hosts), MOST_HOSTS_AT_ONCE)
        turns = itertools.cycle(range(self._preferred, self._preferred + hosts))

        def take_a_host() -> None:
            self._lane.preferred = next(turns) % len(self.hosts)

        pool = ThreadPoolExecutor(CONNECTIONS * max(hosts, 1), initializer=take_a_host if hosts > 1 else None)
        try:
            return list(pool.map(read, items))
        finally:
            pool.shutdown(cancel_futures=True)

    @staticmethod
    def both(first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
        """Side by side."""
        with ThreadPoolExecutor(1) as pool:
            pending = pool.submit(second)
            return first(), pending.result()

    def _request(
        self, method: str, path: str, values: Row, retry: bool = True, find: Find | None = None
    ) -> Any:
        failures: dict[str, PlatformError] = {}
        first = getattr(self._lane, "preferred", self._preferred)
        hosts = self.hosts[first:] + self.hosts[:first]
        for round_ in range(1 + self._settings.retries if retry else 1):
            hosts = [host for host in hosts if not isinstance(failures.get(host), Refused)]
            if round_ and hosts:
                self._clock.sleep(min(FIRST_PAUSE * 2 ** (round_ - 1), LONGEST_PAUSE))
            for host in hosts:
                try:
                    data = self._logged_in(host, method, path, values, find)
                except (Transient, _Distrusted, _LoginRejected) as error:
                    failures[host] = error
                except Uncertain:
                    self.prefer_next_host()
                    raise
                else:
                    self._prefer(self.hosts.index(host))
                    return data
        raise _summed_up(failures)

    def _prefer(self, index: int) -> None:
        if hasattr(self._lane, "preferred"):
            self._lane.preferred = index
        else:
            self._preferred = index

    def _logged_in(self, host: str, method: str, path: str, values: Row, find: Find | None) -> Any:
        ask_for_ticket = partial(self._exchange, host, "POST", "/access/ticket", {}, harmless=True)
        send = partial(self._exchange, host, method, path, values=values, harmless=method == "GET", find=find)
        headers = self.login.headers(ask_for_ticket)
        try:
            return send(headers)
        except _LoginRejected:
            if not self.login.discard(headers):
                raise
        return send(self.login.headers(ask_for_ticket))

    def _exchange(
        self,
        host: str,
        method: str,
        path: str,
        headers: Headers,
        values: Row,
        harmless: bool,
        find: Find | None = None,
    ) -> Any:
        what = f"{method} {unquote(path)}"
        body, query = (values, "") if method == "POST" else (None, urlencode(values))
        url = f"https://{host}/api2/json{path}{query and '?'}{query}"
        try:
            with self._http[host].stream(method, url, headers=headers, data=body) as response:
                reply = self._reply(response)
        except httpx.RequestError as error:
            if cause := distrust(error):
                raise _Distrusted(cause) from None
            cause = self._quoted(str(error) or type(error).__name__)
            if harmless or isinstance(error, NEVER_SENT):
                raise (Unanswered if _had_connected(error) else Unreachable)(cause) from None
            raise Uncertain(f"{host} sent no reply to {what}: {cause}") from None
        if response.status_code != 200:
            refusal = self._error(response, reply, what, harmless)
            is_doubtful = response.status_code >= 500 and not isinstance(refusal, Uncertain)
            if find and is_doubtful and (task := _task_despite(refusal, find)):
                return task
            raise refusal
        if "data" not in reply:
            raise (Unanswered if harmless else Uncertain)(f"the reply to {what} is not one of Proxmox VE's")
        return reply["data"]

    def _reply(self, response: httpx.Response) -> Row:
        """The library's timeout is for each read, which would let a trickle go on for ever."""
        deadline, content = self._clock.monotonic() + 6 * self._settings.timeout, bytearray()
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > MAX_REPLY_BYTES or self._clock.monotonic() > deadline:
                raise httpx.ReadTimeout("the reply does not end")
        try:
            reply = json.loads(content)
        except (ValueError, RecursionError):
            return {}
        return reply if isinstance(reply, dict) else {}

    def _error(self, response: httpx.Response, reply: Row, what: str, harmless: bool) -> PlatformError:
        status, details = response.status_code, reply.get("errors")
        said = str(reply.get("message") or response.reason_phrase)
        if isinstance(details, dict):
            said += "".join(f" {name}: {text}" for name, text in details.items())
        words = self._quoted(said)
        text = f"{words} (HTTP {status} to {what})"
        if status == 401:
            return _LoginRejected(f"the login of {self.login.name} was rejected: {words}")
        if status == 403:
            return NotPermitted(f"{self.login.name} lacks a privilege: {text}")
        if status == 501 or (status == 500 and ("does not exist" in said or "migrated to rules" in said)):
            return Absent(text)
        if status in NOT_FORWARDED or status == 429 or "no quorum" in said or (harmless and status >= 500):
            return Transient(text)
        return Uncertain(text) if status > 500 else Refused(text)

    def _quoted(self, said: str) -> str:
        return one_line(self.login.without_secrets(said))


def _task_despite(refusal: PlatformError, find: Find) -> str | None:
    try:
        return find()
    except PlatformError:
        raise Uncertain(str(refusal)) from None


def _had_connected(error: httpx.RequestError) -> bool:
    """The library counts the TLS handshake as part of connecting."""
    return not isinstance(error, NEVER_SENT) or bool(re.search("SSL|handshake|reset by peer", str(error)))


def _summed_up(failures: dict[str, PlatformError]) -> PlatformError:
    """What a host said tells more than the silence of others."""
    for kind in (Transient, _LoginRejected):
        for error in failures.values():
            if type(error) is kind:
                return error
    text = "cannot reach Proxmox VE: " + "; ".join(f"{host}: {error}" for host, error in failures.items())
    kinds = {type(error) for error in failures.values()}
    if kinds == {_Distrusted}:
        return Refused(text)
    return Unreachable(text) if kinds == {Unreachable} else Unanswered(text)
