"""The power of a replayed cluster's hosts, which take time to go off and to boot."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from trimtab.config.settings import Settings
from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted
from trimtab.model.platform import WakeProbe
from trimtab.model.power import PowerRecord, with_power
from trimtab.model.snapshot import Snapshot
from trimtab.planning.power_saving.need import with_awake

SHUTDOWN_SECONDS = 120
PROOF = "replay"


@dataclass(slots=True)
class Sleep:
    """A host's time away. It draws power while it shuts down and while it boots."""

    node: str
    asked: float
    off: float
    woken: float = math.inf
    up: float = math.inf


def all_awake(snapshot: Snapshot) -> Snapshot:
    """Every replay starts with no host asleep, so that they can be compared."""
    asleep = [node.name for node in snapshot.nodes if node.state == "sleeping"]
    nodes = (
        replace(node, power=None, overhead={} if node.name in asleep else node.overhead)
        for node in with_awake(snapshot, asleep).nodes
    )
    return replace(with_awake(snapshot, asleep), nodes=tuple(nodes))


def may_sleep(snapshot: Snapshot, settings: Settings) -> list[str]:
    """Those under `power.hosts` or, without any, all. Each is taken to be proved."""
    power = settings.power
    names = (node.name for node in snapshot.nodes if node.state == "online" and not node.keep)
    listed = (name for name in names if not power.hosts or name in power.hosts)
    return [name for name in listed if power.saving.enabled and not power.saving.keeps_on(name)]


class ReplayedHosts:
    """The part of a platform that switches hosts and keeps their records. Every wake succeeds."""

    def __init__(self, clock: Clock, wakeable: Collection[str], boot_time: float) -> None:
        self._host_clock, self._boot_time = clock, boot_time
        self._records = {name: PowerRecord(proof=PROOF) for name in wakeable}
        self._last: dict[str, Sleep] = {}
        self.sleeps: list[Sleep] = []

    @property
    def next_switch(self) -> float:
        """When a host is next off or up."""
        moments = (moment for one in self._last.values() for moment in (one.off, one.up))
        return min((one for one in moments if one > self._host_clock.time()), default=math.inf)

    def with_hosts(self, snapshot: Snapshot) -> Snapshot:
        if not self._records:
            return snapshot
        now = self._host_clock.time()
        down = [name for name, one in self._last.items() if now < one.up]
        nodes = (
            with_power(
                replace(node, state="offline") if node.name in down else node,
                self._records.get(node.name),
                wakeable=node.name in self._records,
                is_up=node.name not in down,
                now=now,
                wake_seconds=math.inf,
            )
            for node in snapshot.nodes
        )
        quorums = snapshot.quorums and tuple(
            replace(one, down=(*one.down, *(name for name in down if name in one.nodes)))
            for one in snapshot.quorums
        )
        return replace(snapshot, nodes=tuple(nodes), quorums=quorums)

    def power_records(self) -> Mapping[str, PowerRecord]:
        return dict(self._records)

    def keep_power_record(self, node: str, record: PowerRecord) -> None:
        self._records[node] = record

    def wake_method(self, node: str) -> str | None:
        return PROOF if node in self._records else None

    def probe(self, node: str) -> WakeProbe:
        return WakeProbe(identity=PROOF, is_on=self.has_power(node))

    def has_power(self, node: str) -> bool:
        last = self._last.get(node)
        return not (last and last.off <= self._host_clock.time() < last.woken)

    def wake(self, node: str) -> None:
        if not self.has_power(node):
            last, now = self._last[node], self._host_clock.time()
            last.woken, last.up = now, now + self._boot_time

    def shut_down(self, node: str) -> None:
        now = self._host_clock.time()
        self._last[node] = Sleep(node, now, now + SHUTDOWN_SECONDS)
        self.sleeps.append(self._last[node])

    def restart(self, node: str) -> None:
        raise NotPermitted("a replay restarts no node")
