"""Asks each node about itself.

Memory is read on the spot, because the cluster's statistics still show a guest that has just left.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError, Transient
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import Row, number, version_in, words
from trimtab.platforms.proxmox.client import ProxmoxClient, Unreachable
from trimtab.platforms.proxmox.cpu_history import SAMPLE_SECONDS
from trimtab.platforms.proxmox.reading import Guest, Host

SURVEY_KEPT_SECONDS = 60


def release_in(version: object) -> tuple[int, int]:
    if not (release := version_in(version)):
        raise Transient("a node did not say which version it runs")
    return release


@dataclass(frozen=True, slots=True)
class _Survey:
    """What changes slowly."""

    bridges: frozenset[str]
    zfs_cache: float
    time: float


@dataclass(frozen=True, slots=True)
class _Visit:
    host: Host
    survey: _Survey
    time: float
    calm: bool  # no guest was arriving or leaving


class HostReader:
    """Reads what each node says of itself."""

    def __init__(self, client: ProxmoxClient, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._visits: dict[str, _Visit] = {}
        self._resident_memory: dict[str, float] = {}  # of VMs whose rows do not say what they cost the host

    def read(
        self, nodes: Collection[str], guests: Mapping[str, Guest], busy: Collection[str], reuse: bool
    ) -> tuple[dict[str, Host], dict[str, str]]:
        """The nodes that answered, and why the others did not. With `reuse`, recent answers will do."""
        self._visits = {name: visit for name, visit in self._visits.items() if name in nodes}
        self._resident_memory = {key: size for key, size in self._resident_memory.items() if key in guests}
        silent = {}

        def ask(name: str) -> None:
            residents = [guest for guest in guests.values() if guest.node == name]
            try:
                self._visits[name] = self._visit(name, residents, name not in busy, reuse)
            except Unreachable:
                raise
            except PlatformError as error:
                self._visits.pop(name, None)
                silent[name] = str(error)

        self._client.each(ask, [name for name in nodes if not (reuse and self._is_recent(name, busy))])
        return {name: self._visits[name].host for name in nodes if name in self._visits}, silent

    def memory_of(self, guest: Guest) -> float | None:
        if not guest.running:
            return 0
        if guest.status == "unknown":
            return None
        return guest.host_memory or self._resident_memory.get(guest.vmid) or guest.memory

    def _is_recent(self, name: str, busy: Collection[str]) -> bool:
        visit = self._visits.get(name)
        if visit is None or visit.host.memory_overhead is None or not (visit.calm or name in busy):
            return False
        return self._clock.monotonic() - visit.time < SAMPLE_SECONDS

    def _visit(self, name: str, residents: list[Guest], calm: bool, reuse: bool) -> _Visit:
        status = self._client.row(path_of("nodes", name, "status"))
        memory, cpu = status.get("memory") or {}, status.get("cpuinfo") or {}
        total, threads = number(memory.get("total")), number(cpu.get("cpus"))
        if not total or not threads:
            raise Transient("its status gives no memory or CPU count")
        release = release_in(status.get("pveversion"))
        if any(guest.is_vm and guest.running and not guest.host_memory for guest in residents):
            self._note_resident_memory(self._client.rows(path_of("nodes", name, "qemu")))
        before, now = self._visits.get(name), self._clock.monotonic()
        if before and reuse and now - before.survey.time < SURVEY_KEPT_SECONDS:
            survey = before.survey
        else:
            survey = _Survey(self._bridges(name), self._zfs_cache(name) if release >= (9, 0) else 0, now)
        if before and before.calm and not calm and before.host.memory_overhead is not None:
            # A guest under way is partly on both nodes, so the last calm figure is the better one.
            overhead: float | None = before.host.memory_overhead
            calm = True
        else:
            overhead = _rest(number(memory.get("used")), [survey.zfs_cache, *map(self.memory_of, residents)])
        vendor = re.search("Intel|AMD", str(cpu.get("vendor") or cpu.get("model")))
        host = Host(
            release=release,
            threads=threads,
            memory=total,
            cpu_vendor=vendor[0] if vendor else "",
            cpu_flags=frozenset(words(cpu.get("flags"))),
            bridges=survey.bridges,
            memory_overhead=overhead,
        )
        return _Visit(host, survey, now, calm)

    def _bridges(self, name: str) -> frozenset[str]:
        rows = self._client.rows(path_of("nodes", name, "network"), {"type": "any_bridge"})
        return frozenset(str(row.get("iface")) for row in rows)

    def _note_resident_memory(self, rows: Iterable[Row]) -> None:
        """Unlike the cluster's list, a node's own ignores the balloon driver."""
        for row in rows:
            if size := number(row.get("memhost")) or number(row.get("mem")):
                self._resident_memory[str(row.get("vmid"))] = size

    def _zfs_cache(self, name: str) -> float:
        """Where it cannot be told, it counts as load, which errs on the safe side."""
        try:
            rows = self._client.rows(
                path_of("nodes", name, "rrddata"), {"timeframe": "hour", "cf": "AVERAGE"}
            )
        except PlatformError:
            return 0
        sizes = (number(row.get("arcsize")) for row in reversed(rows[-5:]))
        return next((size for size in sizes if size is not None), 0)


def _rest(whole: float | None, parts: list[float | None]) -> float | None:
    if whole is None or None in parts:
        return None
    return max(whole - sum(filter(None, parts)), 0)  # pages that guests share are counted by each
