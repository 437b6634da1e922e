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
from trimtab.platforms.proxmox.bridges import Bridge, bridges_in
from trimtab.platforms.proxmox.client import ProxmoxClient, Unreachable
from trimtab.platforms.proxmox.cpu_history import SAMPLE_SECONDS
from trimtab.platforms.proxmox.reading import Guest, Host

SURVEY_KEPT_SECONDS = 60
LIST_LAG = 3 * SAMPLE_SECONDS


def release_in(version: object) -> tuple[int, int]:
    if not (release := version_in(version)):
        raise Transient("a node did not say which version it runs")
    return release


@dataclass(frozen=True, slots=True)
class _Survey:
    """What changes slowly."""

    bridges: Mapping[str, Bridge]
    zfs_cache: float
    container_swap: Mapping[str, float] | None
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
        self._saving_on: dict[
            str, str
        ] = {}  # by VM: the node that shared or swapped memory while it ran there
        self._grown_at: dict[str, float] = {}  # when a VM was first seen to have left such a node

    def read(
        self, nodes: Collection[str], guests: Mapping[str, Guest], busy: Collection[str], reuse: bool
    ) -> tuple[dict[str, Host], dict[str, str]]:
        """The nodes that answered, and why the others did not. With `reuse`, recent answers will do."""
        self._visits = {name: visit for name, visit in self._visits.items() if name in nodes}
        self._resident_memory = {key: size for key, size in self._resident_memory.items() if key in guests}
        grown = self._note_grown(guests)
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

        due = [name for name in nodes if name in grown or not (reuse and self._is_recent(name, busy))]
        self._client.each(ask, due)
        return {name: self._visits[name].host for name in nodes if name in self._visits}, silent

    def memory_of(self, guest: Guest) -> float | None:
        if not guest.running:
            return 0
        if guest.status == "unknown":
            return None
        listed = None if guest.vmid in self._grown_at else guest.host_memory
        return listed or self._resident_memory.get(guest.vmid) or guest.host_memory or guest.memory

    def _note_grown(self, guests: Mapping[str, Guest]) -> set[str]:
        """Returns the nodes that such VMs have just reached. The cluster's list still has their old size."""
        now, before = self._clock.monotonic(), self._saving_on
        left = [guest for guest in guests.values() if before.get(guest.vmid, guest.node) != guest.node]
        self._saving_on = {
            key: node for key, node in before.items() if key in guests and guests[key].node == node
        }
        self._grown_at = {key: time for key, time in self._grown_at.items() if now - time < LIST_LAG}
        self._grown_at |= {guest.vmid: now for guest in left}
        return {guest.node for guest in left}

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
        shared = number((status.get("ksm") or {}).get("shared")) or 0
        swapped = number((status.get("swap") or {}).get("used")) or 0
        vms = [guest for guest in residents if guest.is_vm and guest.running]
        if shared or swapped:
            self._saving_on.update({guest.vmid: name for guest in vms})
        if any(not guest.host_memory or guest.vmid in self._grown_at for guest in vms):
            self._note_resident_memory(self._client.rows(path_of("nodes", name, "qemu")))
        before, now = self._visits.get(name), self._clock.monotonic()
        if before and reuse and now - before.survey.time < SURVEY_KEPT_SECONDS:
            survey = before.survey
        else:
            may_swap = swapped and any(guest.running and not guest.is_vm for guest in residents)
            survey = _Survey(
                self._bridges(name),
                self._zfs_cache(name) if release >= (9, 0) else 0,
                self._container_swap(name) if may_swap else None,
                now,
            )
        if before and before.calm and not calm and before.host.memory_overhead is not None:
            # A guest under way is partly on both nodes, so the last calm figure is the better one.
            overhead: float | None = before.host.memory_overhead
            measured_with, calm = before.host.measured_with, True
            if release < (
                9,
                0,
            ):  # where the guests' figures count it, the overhead lacks what was shared then
                overhead = before.host.memory_overhead + before.host.shared_memory - shared
        else:
            figures = {guest.vmid: self.memory_of(guest) for guest in residents}
            overhead = _rest(number(memory.get("used")), [survey.zfs_cache, *figures.values()])
            measured_with = {vmid: size for vmid, size in figures.items() if size}
        vendor = re.search("Intel|AMD", str(cpu.get("vendor") or cpu.get("model")))
        host = Host(
            release=release,
            threads=threads,
            memory=total,
            cpu_vendor=vendor[0] if vendor else "",
            cpu_flags=frozenset(words(cpu.get("flags"))),
            cpu_model=str(cpu.get("model", "")),
            sockets=number(cpu.get("sockets")) or 1,
            bridges=survey.bridges,
            memory_overhead=overhead,
            measured_with=measured_with,
            container_swap=survey.container_swap,
            shared_memory=shared,
            swapped_memory=swapped,
        )
        return _Visit(host, survey, now, calm)

    def _bridges(self, name: str) -> dict[str, Bridge]:
        return bridges_in(self._client.rows(path_of("nodes", name, "network"), {"type": "any_bridge"}))

    def _note_resident_memory(self, rows: Iterable[Row]) -> None:
        """Unlike the cluster's list, a node's own ignores the balloon driver."""
        for row in rows:
            if size := number(row.get("memhost")) or number(row.get("mem")):
                self._resident_memory[str(row.get("vmid"))] = size

    def _container_swap(self, name: str) -> dict[str, float] | None:
        try:
            rows = self._client.rows(path_of("nodes", name, "lxc"))
        except PlatformError:
            return None
        return {str(row.get("vmid")): size for row in rows if (size := number(row.get("swap"))) is not None}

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
    return whole - sum(filter(None, parts))
