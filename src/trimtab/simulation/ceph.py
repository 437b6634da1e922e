"""A Ceph that lives on the simulated nodes, and learns of their fate as late as a real one does."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import combinations, islice

from trimtab.simulation.ceph_config import Ceph, CephPool
from trimtab.simulation.cluster import Cluster
from trimtab.simulation.node_power import NodePower
from trimtab.simulation.timeline import Timeline

# Seconds, as measured on Ceph 16.
NOTICE_SECONDS = 26  # until a daemon that has gone without a word is marked down
REPORT_SECONDS = 5  # and from then until placement groups and ok-to-stop show it
START_SECONDS = 10  # after its node is online
OUT_SECONDS = 600
BACKFILL_SECONDS = 900  # for an OSD that was marked out
FAILOVER_SECONDS = 5
CLEAN = "active+clean"
MOST_CHOICES = 256  # of failure domains, for one pool


@dataclass
class Daemon:
    """One daemon, as it is and as Ceph takes it to be."""

    service: str
    id: str
    node: str
    runs: bool = True
    up: bool = True  # to the monitors
    reported: bool = True  # to the placement groups, by way of the manager
    out: bool = False
    caught_up_at: float = -math.inf
    changes: int = 0  # so that an event knows when it has been overtaken

    @property
    def name(self) -> str:
        return f"{self.service}.{self.id}"


class CephCluster:
    """The daemons of `Cluster.ceph`, which are laid out once. Hold the simulator's lock to call it."""

    def __init__(self, cluster: Cluster, described: Ceph, timeline: Timeline, power: NodePower) -> None:
        self.described = described
        self._cluster, self._timeline, self._power = cluster, timeline, power
        hosts = [node for node, count in described.osds.items() for _ in range(count)]
        daemons = [Daemon("osd", str(number), node) for number, node in enumerate(hosts)]
        for service, nodes in (
            ("mon", described.monitors),
            ("mgr", described.managers),
            ("mds", described.mds),
        ):
            daemons += [Daemon(service, node + described.name_suffix, node) for node in nodes]
        self.daemons = {one.name: one for one in daemons}
        self.epoch = 1
        self.outages: list[float] = []  # the changes after which I/O was stopped
        self.marked_out: list[str] = []
        self._broken: dict[str, bool] = {}  # by daemon: whether it said goodbye
        self._active = {service: next(iter(self.of(service)), None) for service in ("mgr", "mds")}
        self._taken_over_at = -math.inf  # by a manager
        self._last_report: dict[str, int] = {}
        self._groups = {pool.name: self._placement_groups(pool) for pool in described.pools}
        self.follow_nodes()

    def of(self, service: str) -> list[Daemon]:
        return [one for one in self.daemons.values() if one.service == service]

    def active(self, service: str) -> Daemon | None:
        return self._active[service]

    def is_installed_on(self, node: str) -> bool:
        return any(one.node == node for one in self.daemons.values())

    def has_quorum(self) -> bool:
        monitors = self.of("mon")
        return 2 * sum(one.runs for one in monitors) > len(monitors)

    def stop(self, name: str, *, freezes: bool = False) -> None:
        self._broken[name] = not freezes
        self.follow_nodes()

    def start(self, name: str) -> None:
        self._broken.pop(name, None)
        self.follow_nodes()

    def set_flag(self, name: str, on: bool) -> None:
        (self.described.flags.add if on else self.described.flags.discard)(name)
        self.epoch += 1
        for osd in self.of("osd"):
            self._later(osd, OUT_SECONDS, self._mark_out)

    def warn(self, code: str, on: bool) -> None:
        self.described.warnings.pop(code, None)
        self.described.warnings |= {code: "simulated fault"} if on else {}

    def follow_nodes(self) -> None:
        running = {name for name, one in self.daemons.items() if self._cluster.nodes[one.node].online}
        running -= self._broken.keys()
        if not (changed := [one for name, one in self.daemons.items() if one.runs != (name in running)]):
            return
        self._last_report = self.states()
        for one in changed:
            one.changes += 1
            one.runs = not one.runs
            says_goodbye = self._broken.get(one.name, self._power.phase(one.node) == "stopping")
            if one.runs:
                one.caught_up_at = math.inf
                self._later(one, START_SECONDS, self._mark_up)
            elif says_goodbye and one.service != "mgr":
                self._mark_down(one)
            else:
                self._later(one, NOTICE_SECONDS, self._mark_down)
        if not (
            self.has_quorum() and self._is_served({one.id for one in self.of("osd") if self._holds(one)})
        ):
            self.outages.append(self._timeline.now)

    def states(self) -> dict[str, int]:
        """Placement groups by state. Without a manager they stay as they were last reported."""
        manager = self.active("mgr")
        if manager is None or not manager.runs:
            return self._last_report
        total = sum(map(len, self._groups.values()))
        if self._timeline.now < self._taken_over_at:
            return {"unknown": total}
        found: Counter[str] = Counter()
        for pool in self.described.pools:
            for group in self._groups[pool.name]:
                there = [one for one in group if one.reported]
                if len(there) < pool.min_size:
                    found["undersized+degraded+peered"] += 1
                elif len(there) < pool.size:
                    found["active+undersized+degraded"] += 1
                else:
                    is_behind = any(one.up and one.runs and self._is_behind(one) for one in there)
                    found["active+recovering+degraded" if is_behind else CLEAN] += 1
        return dict(found)

    def is_ok_to_stop(self, service: str, id_: str) -> bool:
        """As Ceph says: of one daemon, by what it has noticed, and yes of one that does not exist."""
        daemon = self.daemons.get(f"{service}.{id_}")
        if daemon is None:
            return True
        if daemon.name in self.described.not_ok_to_stop:
            return False
        if service == "mon":
            return 2 * sum(one.up and one is not daemon for one in self.of("mon")) > len(self.of("mon"))
        if service == "mds":
            return daemon is not self.active("mds") or sum(one.up for one in self.of("mds")) > 1
        whole = {one.id for one in self.of("osd") if one.reported and not self._is_behind(one)}
        return not daemon.reported or self._is_served(whole - {id_}, around=daemon)

    def _holds(self, osd: Daemon) -> bool:
        return osd.runs and not self._is_behind(osd)

    def _is_behind(self, osd: Daemon) -> bool:
        return self._timeline.now < osd.caught_up_at

    def _is_served(self, osds: Collection[str], around: Daemon | None = None) -> bool:
        return all(
            sum(one.id in osds for one in group) >= pool.min_size
            for pool in self.described.pools
            for group in self._groups[pool.name]
            if around is None or around in group
        )

    def _placement_groups(self, pool: CephPool) -> list[tuple[Daemon, ...]]:
        """One for each choice of failure domains, as a pool with many would have."""
        osds = self.of("osd")
        domains: dict[str, list[Daemon]] = {}
        for one in osds:
            domains.setdefault(one.node if pool.failure_domain == "host" else one.id, []).append(one)
        choices = combinations(domains.values(), min(pool.size, len(domains)))
        turns = range(max(map(len, domains.values()), default=0))
        return [
            tuple(domain[turn % len(domain)] for domain in choice)
            for choice in islice(choices, MOST_CHOICES)
            for turn in turns
        ]

    def _later(self, daemon: Daemon, seconds: float, event: Callable[[Daemon], None]) -> None:
        def unless_overtaken(changes: int) -> None:
            if daemon.changes == changes:
                self._last_report = self.states()
                event(daemon)

        self._timeline.after(seconds, partial(unless_overtaken, daemon.changes))

    def _mark_down(self, daemon: Daemon) -> None:
        daemon.up = False
        self._elect(daemon.service)
        if daemon.service == "osd":
            self.epoch += 1
            self._later(daemon, REPORT_SECONDS, lambda one: setattr(one, "reported", False))
            self._later(daemon, OUT_SECONDS, self._mark_out)

    def _mark_out(self, osd: Daemon) -> None:
        if not (osd.up or osd.out or "noout" in self.described.flags):
            osd.out = True
            self.marked_out.append(osd.name)
            self.epoch += 1

    def _mark_up(self, daemon: Daemon) -> None:
        seconds = BACKFILL_SECONDS if daemon.out else self.described.recovery_seconds
        daemon.caught_up_at = self._timeline.now + seconds / self._timeline.speed
        daemon.up, daemon.reported, daemon.out = True, True, False
        self.epoch += daemon.service == "osd"
        self._elect(daemon.service)

    def _elect(self, service: str) -> None:
        if service in self._active and not ((active := self._active[service]) and active.up):
            self._active[service] = next((one for one in self.of(service) if one.up), None)
            if service == "mgr":
                self._taken_over_at = self._timeline.now + FAILOVER_SECONDS / self._timeline.speed
