"""Remembers the hosts, nodes and kinds of request that hang, so that each costs one timeout and not many."""

import re
import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from trimtab.model.clock import Clock, backoff
from trimtab.model.errors import Transient
from trimtab.model.names import match_node
from trimtab.platforms.proxmox.api_values import Row, flag

EXPORT = "/cluster/metrics/export"  # the host asks its peers, and waits for each
CEPH = "/cluster/ceph/"  # and here it waits for Ceph
PROBE_SHARE = 0.2  # of the timeout
FULL_RETRY_EVERY = 10  # or a node that is only slow would never be seen again
PAUSES = (15, 60)  # the first and the longest
ROUTE_PAUSES = (15, 300)
STORAGE_PAUSES = (300, 1800)  # each try on a dead mount may block one of the node's three workers


class Hung(Transient):
    """One node, or one kind of request, does not answer. The rest of the cluster may."""


class Endpoint(NamedTuple):
    """What can hang: a listed host, a node behind it, or the requests of one route."""

    kind: Literal["host", "node", "route"]
    name: str


@dataclass(slots=True)
class _Hang:
    text: str
    tries: int = 1
    retry_at: float = 0


def node_in(path: str) -> str | None:
    """The node that a request is forwarded to. Any host has the graphs of all, and wakes any."""
    match = re.match(r"/nodes/([^/]+)/", path)
    return unquote(match[1]) if match and not path.endswith(("/rrddata", "/wakeonlan")) else None


def endpoints_of(path: str, values: Row) -> list[Endpoint]:
    """Those behind the host. A route stands for all guests and tasks of its node, but for one storage."""
    if node := node_in(path):
        route = re.sub(r"(/(?:qemu|lxc|tasks))/[^/]+", r"\1/*", path)
        return [Endpoint("node", node), Endpoint("route", f"{route}?{values.get('storage', '')}")]
    return [Endpoint("route", path)] if path == EXPORT or path.startswith(CEPH) else []


class Hangs:
    """Passes over what hangs, and now and then lets one read try it again. Safe from several threads."""

    def __init__(self, hosts: Collection[str], clock: Clock, timeout: float) -> None:
        self.probe_timeout = PROBE_SHARE * timeout
        self._hosts, self._clock, self._timeout = hosts, clock, timeout
        self._lock = threading.RLock()
        self._hangs: dict[Endpoint, _Hang] = {}
        self._node_of: dict[str, str] = {}  # by host
        self._unchecked: set[str] = set()  # hung hosts whose own node has not been probed since

    def __contains__(self, endpoint: Endpoint) -> bool:
        return endpoint in self._hangs

    @property
    def nodes(self) -> dict[str, str]:
        """Those that hang, each with what was seen."""
        with self._lock:
            return {key.name: hang.text for key, hang in self._hangs.items() if key.kind == "node"}

    def timeout_for(self, endpoints: Iterable[Endpoint], is_read: bool) -> float:
        """Raises Hung if the request is not to be sent. With no host left, each is tried in full."""
        timeout = self._timeout
        with self._lock:
            for key in filter(self._hangs.__contains__, endpoints):
                if key.kind == "host" and all(Endpoint("host", one) in self for one in self._hosts):
                    continue
                hang = self._hangs[key]
                if not is_read or self._clock.monotonic() < hang.retry_at:
                    raise Hung(hang.text)
                hang.tries += 1
                self.add(key, hang.text)
                if key.kind != "route" and hang.tries % FULL_RETRY_EVERY:
                    timeout = self.probe_timeout
        return timeout

    def add(self, key: Endpoint, text: str) -> Hung:
        """The first text stays, so that a warning does not change from one read to the next."""
        pauses = PAUSES if key.kind != "route" else STORAGE_PAUSES if "/storage" in key.name else ROUTE_PAUSES
        with self._lock:
            if key.kind == "host" and key not in self:
                self._unchecked.add(key.name)
            hang = self._hangs.setdefault(key, _Hang(text))
            hang.retry_at = self._clock.monotonic() + backoff(pauses[0], hang.tries, pauses[1])
            return Hung(hang.text)

    def clear(self, endpoints: Iterable[Endpoint]) -> None:
        with self._lock:
            for key in endpoints:
                self._hangs.pop(key, None)

    def learn_members(self, host: str, status: Iterable[Row]) -> None:
        """Which node each host is, from the /cluster/status that this one gave."""
        members = {str(row.get("name")): row for row in status if row.get("type") == "node"}
        by_address = {row.get("ip"): name for name, row in members.items()}
        with self._lock:
            for one in self._hosts:
                address = urlsplit(f"//{one}").hostname or ""
                if name := by_address.get(address) or match_node(address, members):
                    self._node_of.setdefault(one, name)
            for name, row in members.items():
                if flag(row.get("local")):
                    self._node_of[host] = name

    def node_of(self, host: str) -> str | None:
        return self._node_of.get(host)

    def take_suspicion(self, node: str) -> bool:
        """True once after the node has hung as a host. Perhaps only our way to it is blocked."""
        with self._lock:
            hosts = {host for host in self._unchecked if self._node_of.get(host) == node}
            self._unchecked -= hosts
            return bool(hosts)
