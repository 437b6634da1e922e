"""Reads the cluster's own Ceph with as few requests as will do, and sets its noout flag.

The status is read each time. The lists behind it are read when it shows that their maps have changed.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from trimtab.model.ceph import Ceph, CephDaemon, CephPool
from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, PlatformError, Refused, Transient
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot
from trimtab.planning.ceph import troubles
from trimtab.platforms.escape import one_line, path_of
from trimtab.platforms.proxmox.api_values import Row, flag
from trimtab.platforms.proxmox.ceph_crush import Osd, osds_in, pools_in
from trimtab.platforms.proxmox.ceph_status import daemons_in, health_in
from trimtab.platforms.proxmox.client import Absent, NoCeph, ProxmoxClient
from trimtab.platforms.proxmox.reading import ProxmoxReading

T = TypeVar("T")

NOOUT = "/cluster/ceph/flags/noout"
NOT_INSTALLED = "binary not installed"  # of the node that answers. Its other errors speak of the cluster
KEPT_SECONDS = 600  # for what the status shows no change of, and for there being no Ceph
URGENT_SECONDS = 30  # for a no of ok-to-stop, and for its answers about a node in maintenance
REUSED_SECONDS = 60  # by the reads before moves, which take no node away
RETRY_SECONDS = 15  # after a failure, which may have cost Ceph's own timeout on each host
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, RecursionError)


@dataclass(frozen=True, slots=True)
class _Kept:
    value: Any
    version: object
    time: float


class CephClient:
    """The Ceph of a Proxmox VE cluster. An external one cannot be seen, and counts as none."""

    def __init__(self, client: ProxmoxClient, clock: Clock) -> None:
        self._client, self._clock = client, clock
        self._ceph: Ceph | None = None
        self._read_at = -math.inf
        self._is_known = False  # to exist, so that its absence is a fault
        self._members: list[str] = []  # the nodes that have Ceph, if the host that answers does not
        self._kept: dict[str, _Kept] = {}
        self._answers: dict[str, _Kept] = {}  # of ok-to-stop, by node

    def add_to(self, snapshot: Snapshot, reading: ProxmoxReading, *, reuse: bool) -> Snapshot:
        if self._clock.monotonic() - self._read_at >= self._pause(reuse):
            urgent = {node.name for node in snapshot.nodes if node.may_go_down}
            self._ceph = self._read(reading, None if reuse else urgent)
            self._read_at = self._clock.monotonic()
        return replace(snapshot, ceph=self._ceph) if self._ceph else snapshot

    def noout(self) -> bool:
        try:
            return flag(self._on_a_ceph_host(lambda: self._client.value(NOOUT)))
        except NoCeph:
            status = self._status(self._members or self._announced())
            return status is not None and health_in(status).noout

    def set_noout(self, on: bool) -> None:
        try:
            self._on_a_ceph_host(lambda: self._client.change("PUT", NOOUT, {"value": int(on)}))
        except NoCeph as error:
            raise NotPermitted(f"no listed host has Ceph, which setting noout needs: {error}") from None

    def _on_a_ceph_host(self, request: Callable[[], T]) -> T:
        """Flags are never forwarded."""
        for _ in self._client.hosts[1:]:
            with suppress(NoCeph):
                return request()
            self._client.prefer_next_host()
        return request()

    def _pause(self, reuse: bool) -> float:
        if self._ceph is None:
            return KEPT_SECONDS
        return REUSED_SECONDS if reuse else RETRY_SECONDS if self._ceph.unread else 0

    def _read(self, reading: ProxmoxReading, urgent: Collection[str] | None) -> Ceph | None:
        """With None for `urgent`, ok-to-stop is not asked."""
        ceph = Ceph()
        try:
            if (status := self._status(reading.hosts)) is None:
                return None
            self._is_known, ceph = True, health_in(status)
            if ceph.has_manager:  # or the list of OSDs would hang
                ceph = self._with_daemons(ceph, status, reading)
            if not troubles(ceph):
                return self._with_answers(ceph, reading, urgent)
        except PlatformError as error:
            ceph = replace(ceph, unread=str(error), forbidden=isinstance(error, NotPermitted) or None)
        except MALFORMED as error:
            ceph = replace(ceph, unread=one_line(f"a reply is not as Ceph gives it: {error!r}"))
        self._answers.clear()
        return ceph

    def _status(self, reachable: Collection[str]) -> Row | None:
        """None if the cluster has no Ceph."""
        try:
            return self._client.row("/cluster/ceph/status", retry=False)
        except Absent:
            if self._is_known:
                raise
            return None
        except NoCeph as error:
            if NOT_INSTALLED not in str(error):
                return None
            self._members = self._announced()
            if not (self._members or self._is_known):
                return None
        try:
            status: Row = self._forwarded([name for name in self._members if name in reachable], "status")
        except NoCeph:  # what a node has announced outlives its Ceph
            return None
        return status

    def _announced(self) -> list[str]:
        with suppress(Absent, NoCeph):
            return sorted(self._client.row("/cluster/ceph/metadata", {"scope": "versions"}).get("node") or ())
        return []

    def _forwarded(self, nodes: Collection[str], route: str, query: Row | None = None) -> Any:
        """From the first of these nodes that has Ceph."""
        error: PlatformError = Transient("no node that has Ceph answers")
        for node in nodes:
            try:
                return self._client.value(path_of("nodes", node, "ceph", route), query, retry=False)
            except NoCeph as absence:
                error = absence
        raise error

    def _listed(self, nodes: Collection[str], route: str, version: object) -> Any:
        """None where this release lacks the route."""

        def read() -> Any:
            with suppress(Absent):
                return self._forwarded(nodes, route)
            return None

        return self._remembered(route, version, read)

    def _remembered(self, key: str, version: object, read: Callable[[], Any]) -> Any:
        kept, now = self._kept.get(key), self._clock.monotonic()
        if kept is None or kept.version != version or now - kept.time >= KEPT_SECONDS:
            self._kept[key] = kept = _Kept(read(), version, now)
        return kept.value

    def _with_daemons(self, ceph: Ceph, status: Row, reading: ProxmoxReading) -> Ceph:
        others = list(daemons_in(status))
        nodes = _likely_first(reading, {*self._members, *(one.id for one in others if one.up)})
        version = status["osdmap"], [check.code for check in ceph.checks]
        if (tree := self._listed(nodes, "osd", version)) is None:
            raise Refused("the API does not list Ceph's OSDs")
        leaves = list(osds_in(tree["root"], {}))
        node_of = self._nodes_of(leaves, reading, version)
        osds = {
            one.id: CephDaemon(service="osd", id=one.id, node=node_of[one.id], up=one.up, out=one.out or None)
            for one in sorted(leaves, key=lambda one: int(one.id))
        }
        _require_agreement(status["osdmap"], osds.values(), self._kept)
        pools: tuple[CephPool, ...] | None = None
        rows, rules = (self._listed(nodes, route, version) for route in ("pool", "crush"))
        if rows is not None and rules is not None:
            pools = pools_in(rows, rules, leaves, node_of)
        placed = self._placed(others, status, reading, nodes)
        return replace(ceph, daemons=(*osds.values(), *placed), pools=pools)

    def _nodes_of(
        self, osds: Collection[Osd], reading: ProxmoxReading, version: object
    ) -> dict[str, str | None]:
        """A CRUSH host has its node's name only by convention. Failing that, each OSD has told its own."""
        found = {one.id: match_node(one.buckets.get("host", ""), reading.nodes) for one in osds}
        if None in found.values():
            with suppress(Absent, NoCeph):
                metadata = self._remembered(
                    "metadata",
                    version,
                    lambda: self._on_a_ceph_host(
                        lambda: self._client.row("/cluster/ceph/metadata", retry=False)
                    ),
                )
                for row in metadata.get("osd") or ():
                    if found.get(key := str(row["id"]), "") is None:
                        found[key] = match_node(str(row.get("hostname", "")), reading.nodes)
        return found

    def _placed(
        self, daemons: list[CephDaemon], status: Row, reading: ProxmoxReading, nodes: Collection[str]
    ) -> Iterator[CephDaemon]:
        """With their nodes, and with the standby metadata servers, which the status only counts."""
        for service in dict.fromkeys(one.service for one in daemons):
            known = [one for one in daemons if one.service == service]
            rows: list[Row] = []
            if service == "mds" or any(one.id not in reading.nodes for one in known):
                rows = self._listed(nodes, service, (known, status.get("fsmap"))) or []
            known += [
                CephDaemon(service=service, id=str(row["name"]), node=None, standby=True)
                for row in rows
                if str(row.get("state")).startswith("up:standby")
            ]
            hosts = {str(row.get("name")): row.get("host") for row in rows}
            for one in known:
                host = hosts.get(one.id)
                yield replace(one, node=match_node(str(host or one.id), reading.nodes) or host or None)

    def _with_answers(self, ceph: Ceph, reading: ProxmoxReading, urgent: Collection[str] | None) -> Ceph:
        """While every placement group is clean, the answers change only with the daemons and the pools."""
        version, now = (ceph.daemons, ceph.pools), self._clock.monotonic()
        self._answers = {node: kept for node, kept in self._answers.items() if kept.version == version}
        nodes = _likely_first(reading, ceph.nodes)

        def is_due(node: str) -> bool:
            if urgent is None or node not in reading.nodes or (kept := self._answers.get(node)) is None:
                return urgent is not None and node in reading.nodes
            is_urgent = node in urgent or not all(one.ok_to_stop for one in kept.value.values())
            return now - kept.time >= (URGENT_SECONDS if is_urgent else KEPT_SECONDS)

        def ask(node: str) -> None:
            through = [node] if node in reading.hosts else []  # so that the nodes share the work
            daemons = [one for one in ceph.daemons if one.node == node]
            self._answers[node] = _Kept(self._ask([*through, *nodes], daemons), version, now)

        if due := list(filter(is_due, ceph.nodes)):
            self._client.each(ask, due)
        answered = {name: one for kept in self._answers.values() for name, one in kept.value.items()}
        return replace(ceph, daemons=tuple(answered.get(one.name, one) for one in ceph.daemons))

    def _ask(self, nodes: Collection[str], daemons: Collection[CephDaemon]) -> Mapping[str, CephDaemon]:
        """Up to the first no."""
        answered = {}
        for daemon in daemons:
            if daemon.service == "mgr" or daemon.standby or not daemon.up:
                continue
            query = {"service": daemon.service, "id": daemon.id, "action": "stop"}
            try:
                reply = self._forwarded(nodes, "cmd-safety", query)
            except Absent:
                break
            is_safe = flag(reply["safe"])
            reason = None if is_safe else one_line(str(reply.get("status") or "")) or None
            answered[daemon.name] = replace(daemon, ok_to_stop=is_safe, reason=reason)
            if not is_safe:
                break
        return answered


def _likely_first(reading: ProxmoxReading, likely: Collection[str]) -> list[str]:
    """The nodes that answer, beginning with those that seem to have Ceph."""
    return sorted(reading.hosts, key=lambda name: (name not in likely, name))


def _require_agreement(counts: Row, osds: Collection[CephDaemon], kept: dict[str, _Kept]) -> None:
    """The tree is the manager's, which lags behind the monitors, and it leaves out OSDs that CRUSH lacks."""
    counts = counts.get("osdmap", counts)  # nested before Ceph 15
    up, serving = int(counts["num_up_osds"]), int(counts["num_in_osds"])
    listed_up, listed_in = sum(one.up for one in osds), sum(not one.out for one in osds)
    if (listed_up, listed_in) != (up, serving):
        del kept["osd"]
        raise Transient(
            f"Ceph counts {up} OSDs up and {serving} in, but its CRUSH tree has {listed_up} and {listed_in}"
        )
