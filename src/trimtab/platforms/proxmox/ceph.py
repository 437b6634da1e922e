"""Reads the cluster's own Ceph with as few requests as will do.

The status is read each time. The lists behind it are read when it shows that their maps have changed.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from trimtab.model.ceph import Ceph, CephDaemon
from trimtab.model.clock import Clock, backoff
from trimtab.model.errors import NotPermitted, PlatformError, Refused, Transient
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot
from trimtab.planning.ceph import troubles
from trimtab.platforms.escape import one_line
from trimtab.platforms.proxmox.api_values import Row, flag
from trimtab.platforms.proxmox.ceph_api import CephApi
from trimtab.platforms.proxmox.ceph_crush import Osd, osds_in, pools_in
from trimtab.platforms.proxmox.ceph_status import daemons_in, health_in
from trimtab.platforms.proxmox.client import Absent, ProxmoxClient
from trimtab.platforms.proxmox.reading import ProxmoxReading

KEPT_SECONDS = 600  # for what the status shows no change of, and for there being no Ceph
URGENT_SECONDS = 30  # for a no of ok-to-stop, and for its answers about a node in maintenance
REUSED_SECONDS = 60  # by the reads before moves, which take no node away
PAUSES = (5, 60)  # after a failure, which may have cost a timeout: the first and the longest
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, RecursionError)


@dataclass(frozen=True, slots=True)
class _Kept:
    value: Any
    version: object
    time: float


class CephReader:
    """Adds Ceph to snapshots. What goes wrong is in the snapshot, and fails no read."""

    def __init__(self, api: CephApi, client: ProxmoxClient, clock: Clock) -> None:
        self._api, self._client, self._clock = api, client, clock
        self._ceph: Ceph | None = None
        self._read_at = self._seen_at = -math.inf
        self._failures = 0  # in a row
        self._lists: dict[str, _Kept] = {}
        self._answers: dict[str, _Kept] = {}  # of ok-to-stop, by node

    def add_to(self, snapshot: Snapshot, reading: ProxmoxReading, *, reuse: bool) -> Snapshot:
        if self._clock.monotonic() - self._read_at >= self._pause(reuse):
            urgent = {node.name for node in snapshot.nodes if node.may_go_down}
            self._ceph = self._read(reading, None if reuse else urgent)
            self._read_at = self._clock.monotonic()
            self._failures = self._failures + 1 if self._ceph and self._ceph.unread else 0
        return replace(snapshot, ceph=self._ceph) if self._ceph else snapshot

    def _pause(self, reuse: bool) -> float:
        if self._ceph is None:
            return KEPT_SECONDS
        if reuse:
            return REUSED_SECONDS
        return backoff(PAUSES[0], self._failures, PAUSES[1]) if self._failures else 0

    def _read(self, reading: ProxmoxReading, urgent: Collection[str] | None) -> Ceph | None:
        """With None for `urgent`, ok-to-stop is not asked."""
        ceph = Ceph()
        try:
            if (status := self._api.status(reading.hosts)) is None:
                if self._clock.monotonic() - self._seen_at < KEPT_SECONDS:  # as while a node is upgraded
                    raise Transient("it was there a moment ago, and now no node shows it")
                return None
            ceph, self._seen_at = health_in(status), self._clock.monotonic()
            if ceph.has_manager:  # or the list of OSDs would hang
                ceph = self._with_daemons(ceph, status, reading)
            if _is_external(ceph, reading):
                return None
            if not troubles(ceph):
                return self._with_answers(ceph, reading, urgent)
        except PlatformError as error:
            ceph = replace(ceph, unread=str(error), forbidden=isinstance(error, NotPermitted) or None)
        except MALFORMED as error:
            ceph = replace(ceph, unread=one_line(f"a reply is not as Ceph gives it: {error!r}"))
        self._answers.clear()
        if ceph.unread:
            self._lists.clear()
        return ceph

    def _listed(self, nodes: Collection[str], route: str, version: object) -> Any:
        """None where this release lacks the route."""

        def read() -> Any:
            with suppress(Absent):
                if (found := self._api.forwarded(nodes, route)) is None:
                    raise Transient(f"the reply about Ceph's {route} is empty")
                return found
            return None

        return self._remembered(route, version, read)

    def _remembered(self, key: str, version: object, read: Callable[[], Any]) -> Any:
        kept, now = self._lists.get(key), self._clock.monotonic()
        if kept is None or kept.version != version or now - kept.time >= KEPT_SECONDS:
            self._lists[key] = kept = _Kept(read(), version, now)
        return kept.value

    def _with_daemons(self, ceph: Ceph, status: Row, reading: ProxmoxReading) -> Ceph:
        others, osdmap = list(daemons_in(status)), status["osdmap"]
        nodes = _likely_first(reading, {*self._api.members, *(one.id for one in others if one.up)})
        counts = int(osdmap["num_up_osds"]), int(osdmap["num_in_osds"])
        version = osdmap.get("epoch"), counts
        if (tree := self._listed(nodes, "osd", version)) is None:
            raise Refused("the API does not list Ceph's OSDs")
        leaves = list(osds_in(tree["root"], {}))
        node_of = self._nodes_of(leaves, reading, version)
        osds = {
            one.id: CephDaemon(service="osd", id=one.id, node=node_of[one.id], up=one.up, out=one.out or None)
            for one in sorted(leaves, key=lambda one: int(one.id))
        }
        _require_agreement(counts, osds.values())
        rows, rules = (self._listed(nodes, route, version) for route in ("pool", "crush"))
        pools = None if rows is None or rules is None else pools_in(rows, rules, leaves, node_of)
        placed = self._placed(others, status, reading, nodes)
        return replace(ceph, daemons=(*osds.values(), *placed), pools=pools)

    def _nodes_of(
        self, osds: Collection[Osd], reading: ProxmoxReading, version: object
    ) -> dict[str, str | None]:
        """A CRUSH host has its node's name only by convention. Failing that, each OSD has told its own."""
        found = {one.id: match_node(one.buckets.get("host", ""), reading.nodes) for one in osds}
        if None in found.values():
            for row in self._remembered("metadata", version, self._api.metadata).get("osd") or ():
                if found.get(key := str(row["id"]), "") is None:
                    found[key] = match_node(str(row.get("hostname", "")), reading.nodes)
        return found

    def _placed(
        self, daemons: list[CephDaemon], status: Row, reading: ProxmoxReading, nodes: Collection[str]
    ) -> Iterator[CephDaemon]:
        """With their nodes, and with the standby metadata servers, which the status only counts."""
        for service in dict.fromkeys(one.service for one in daemons):
            known = tuple(one for one in daemons if one.service == service)
            rows: list[Row] = []
            if service == "mds" or any(one.id not in reading.nodes for one in known):
                rows = self._listed(nodes, service, (known, status.get("fsmap"))) or []
            standbys = (
                CephDaemon(service=service, id=str(row["name"]), node=None, standby=True)
                for row in rows
                if str(row.get("state")).startswith("up:standby")
            )
            hosts = {str(row.get("name")): str(row.get("host") or "") for row in rows}
            for one in (*known, *standbys):
                host = hosts.get(one.id)
                yield replace(one, node=match_node(host or one.id, reading.nodes) or host or None)

    def _with_answers(self, ceph: Ceph, reading: ProxmoxReading, urgent: Collection[str] | None) -> Ceph:
        """While every placement group is clean, the answers change only with the daemons and the pools."""
        version, now = (ceph.daemons, ceph.pools), self._clock.monotonic()
        self._answers = {node: kept for node, kept in self._answers.items() if kept.version == version}
        nodes = _likely_first(reading, ceph.nodes)

        def is_due(node: str) -> bool:
            if (kept := self._answers.get(node)) is None:
                return True
            is_urgent = node in (urgent or ()) or not all(one.ok_to_stop for one in kept.value.values())
            return now - kept.time >= (URGENT_SECONDS if is_urgent else KEPT_SECONDS)

        def ask(node: str) -> None:
            through = [node] if node in reading.hosts else []  # so that the nodes share the work
            daemons = [one for one in ceph.daemons if one.node == node]
            self._answers[node] = _Kept(self._ask([*through, *nodes], daemons), version, now)

        if urgent is not None:
            self._client.each(ask, [node for node in ceph.nodes if node in reading.nodes and is_due(node)])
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
                reply = self._api.forwarded(nodes, "cmd-safety", query)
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


def _is_external(ceph: Ceph, reading: ProxmoxReading) -> bool:
    """Some give Proxmox the config of another cluster's Ceph, to see it on the dashboard."""
    is_all_elsewhere = bool(ceph.daemons) and reading.nodes.keys().isdisjoint(ceph.nodes)
    return is_all_elsewhere and all(one.node for one in ceph.of("mon"))


def _require_agreement(counts: tuple[int, int], osds: Collection[CephDaemon]) -> None:
    """The tree is the manager's, which lags behind the monitors, and it leaves out OSDs that CRUSH lacks."""
    up, serving = sum(one.up for one in osds), sum(not one.out for one in osds)
    if (up, serving) != counts:
        raise Transient(
            f"Ceph counts {counts[0]} OSDs up and {counts[1]} in, but its CRUSH tree has {up} and {serving}"
        )
