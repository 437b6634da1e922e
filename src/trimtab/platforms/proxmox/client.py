"""Requests to whichever host answers, with errors classed by what may be done next."""

import itertools
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote, urlencode, urlsplit

from trimtab.config.settings import ProxmoxSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, PlatformError, Refused, Transient, Uncertain
from trimtab.platforms.escape import one_line
from trimtab.platforms.http.client import HttpClient, HttpReply
from trimtab.platforms.http.failure import HttpFailure, RequestStage
from trimtab.platforms.http.transport import Network, Transport
from trimtab.platforms.proxmox.api_values import Row
from trimtab.platforms.proxmox.login import Headers, ProxmoxLogin
from trimtab.platforms.proxmox.tls import distrust_text, proxmox_tls

T = TypeVar("T")
R = TypeVar("R")
Find = Callable[[], str | None]  # the UPID of the task that a request has begun

PORT = 8006
CONNECTIONS = 4  # pveproxy has three workers
MOST_HOSTS_AT_ONCE = 4
READS_PER_HOST = 100  # fewer are not worth the timeout that a dead host would cost
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 4
MAX_REPLY_BYTES = 256 * 2**20
NOT_FORWARDED = (503, 595)


class Absent(Refused):
    """What was asked about is not there, or not in this version."""


class BadParameter(Refused):
    """A value does not fit the API's schema."""


class Unreachable(Transient):
    """No host answered, so other requests would fail too."""


class Unanswered(Unreachable):
    """A host took the connection, and then gave no usable reply."""


class _Distrusted(Refused):
    pass


class _LoginRejected(NotPermitted):
    pass


class ProxmoxClient:
    """Sends requests to whichever host of a cluster answers. Safe from several threads."""

    def __init__(self, settings: ProxmoxSettings, clock: Clock, transport: Transport | None) -> None:
        self.hosts = [host if urlsplit(f"//{host}").port else f"{host}:{PORT}" for host in settings.hosts]
        self.login = ProxmoxLogin(settings, clock)
        self._settings = settings
        self._clock = clock
        self._preferred = 0
        self._lane = threading.local()  # in a thread of `each`, the host that it prefers
        tls = proxmox_tls(settings)
        self._http = HttpClient(transport or Network(clock, tls), clock, MAX_REPLY_BYTES, gzip=True)

    def close(self) -> None:
        self._http.close()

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
        url, form, body = f"https://{host}/api2/json{path}", urlencode(values), None
        if method == "POST":
            headers, body = headers | {"Content-Type": "application/x-www-form-urlencoded"}, form.encode()
        elif form:
            url += f"?{form}"
        timeout = self._settings.timeout
        try:
            response = self._http.send(method, url, headers, body, timeout=timeout, total=6 * timeout)
        except HttpFailure as failure:
            if failure.distrust:
                raise _Distrusted(distrust_text(failure.distrust)) from None
            cause = self._quoted(str(failure))
            if failure.kind(harmless=harmless) is Uncertain:
                raise Uncertain(f"{host} sent no reply to {what}: {cause}") from None
            raise (Unreachable if failure.stage is RequestStage.UNREACHABLE else Unanswered)(cause) from None
        reply = response.json_object() or {}
        if response.status != 200:
            refusal = self._error(response, reply, what, harmless)
            is_doubtful = response.status >= 500 and not isinstance(refusal, Uncertain)
            if find and is_doubtful and (task := _task_despite(refusal, find)):
                return task
            raise refusal
        if "data" not in reply:
            raise (Unanswered if harmless else Uncertain)(f"the reply to {what} is not one of Proxmox VE's")
        return reply["data"]

    def _error(self, response: HttpReply, reply: Row, what: str, harmless: bool) -> PlatformError:
        status, details = response.status, reply.get("errors")
        said = str(reply.get("message") or response.reason)
        if isinstance(details, dict):
            said += "".join(f" {name}: {text}" for name, text in details.items())
        words = self._quoted(said)
        text = f"{words} (HTTP {status} to {what})"
        if status == 400:
            return BadParameter(text)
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
