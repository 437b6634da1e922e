"""Adds to a snapshot which hosts sleep, and which must stay on."""

import socket
from collections.abc import Iterator
from dataclasses import replace

from trimtab.config.settings import Settings
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.kinds.power import MustStayOn, PowerTrouble
from trimtab.model.names import match_node
from trimtab.model.power import PowerRecord, with_power
from trimtab.model.snapshot import Node, NodePower, Snapshot
from trimtab.planning.power import power_problems
from trimtab.platforms.proxmox import pool_records
from trimtab.platforms.proxmox.privileges import POWER_PRIVILEGE, holds, lacks
from trimtab.platforms.proxmox.reading import ProxmoxReading

API_NODES_KEPT_SECONDS = 600


class SleepingHosts:
    """Reads the power records. A cluster that has none, and no `power.hosts`, costs no request."""

    def __init__(self, pools: pool_records.Pools, settings: Settings, clock: Clock) -> None:
        self._pools, self._settings, self._clock = pools, settings, clock
        self._api_nodes: tuple[str, ...] = ()
        self._asked: tuple[set[str], float] = (set(), 0)  # with which nodes up, and when

    def add_to(self, snapshot: Snapshot, reading: ProxmoxReading) -> Snapshot:
        is_on = bool(self._settings.power.hosts)
        has_records = any(pool.startswith(pool_records.POWER_PREFIX) for pool in reading.pools)
        if not (is_on or has_records):
            return snapshot
        records = pool_records.power_records(self._pools.recent("snapshot")) if has_records else {}
        up = set(reading.online)
        unread = (
            Cause(PowerTrouble.RECORD_UNREAD, node=name, pool=pool_records.POWER_PREFIX + name)
            for name, record in records.items()
            if record is None
        )
        nodes = [self._node(one, records.get(one.name), one.name in up, reading) for one in snapshot.nodes]
        if is_on:
            reached = self._reached(up)
            nodes = [_serving_api(node, node.name in reached) for node in nodes]
        snapshot = replace(snapshot, nodes=tuple(nodes))
        troubles = (problem.reason for problem in power_problems(snapshot))
        return replace(snapshot, warnings=(*troubles, *unread, *snapshot.warnings))

    def _node(self, node: Node, record: PowerRecord | None, is_up: bool, reading: ProxmoxReading) -> Node:
        power, wakeable = self._settings.power, node.name in self._settings.power.hosts
        node = with_power(
            node,
            record,
            wakeable=wakeable,
            is_up=is_up,
            now=self._clock.time(),
            wake_seconds=power.wake_timeout,
        )
        listed = (match_node(written, reading.nodes) for written in self._settings.nodes.maintenance)
        if node.state == "sleeping" and node.name in listed:
            node = replace(node, in_maintenance=True)
        return replace(node, keep=Cause.all(*_duties(node.name, reading)) or None) if wakeable else node

    def _reached(self, up: set[str]) -> tuple[str, ...]:
        now, (were_up, then) = self._clock.monotonic(), self._asked
        if up != were_up or now - then >= API_NODES_KEPT_SECONDS or not self._api_nodes:
            self._api_nodes, self._asked = tuple(sorted(self._pools.client.nodes_reached(up))), (up, now)
        return self._api_nodes


def _serving_api(node: Node, serves: bool) -> Node:
    """One that is never switched off counts too."""
    if not (node.power or serves):
        return node
    return replace(node, power=replace(node.power or NodePower(wakeable=False), serves_api=serves))


def _duties(node: str, reading: ProxmoxReading) -> Iterator[Cause]:
    """A migration to its job's target turns the job round, so a drain can make a target of the source."""
    if match_node(socket.gethostname(), reading.nodes) == node:
        yield Cause(MustStayOn.OWN_HOST)
    if replicated := [
        reading.named(vmid)
        for vmid, guest in reading.guests.items()
        if any(
            node in (guest.node, target) and not (job.is_disabled or job.is_being_removed)
            for target, job in reading.replicas.get(vmid, {}).items()
        )
    ]:
        yield Cause(MustStayOn.REPLICATES, workloads=replicated)
    if storages := reading.served.get(node):
        yield Cause(MustStayOn.SERVES_STORAGE, storages=storages)
    if not holds(reading.granted, POWER_PRIVILEGE, path := f"/nodes/{node}"):
        yield lacks(reading.login, POWER_PRIVILEGE, path)
