"""What guests' memory costs their nodes, and what it would cost others.

Proxmox's figure for a guest leaves out its hugepages and what is in swap. On 9 it is the cgroup's, which is
not charged for pages that KSM has merged. On 8 it is the resident size, merged pages included, scaled down by
the ratio of the VM's memory to QEMU's address space. KSM and swap are reported only for a whole node.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from trimtab.model.snapshot import Growth
from trimtab.platforms.proxmox.reading import Guest, Host, ProxmoxReading

PAGE = 4096
# QEMU's address space beyond the VM's memory, which the API does not show.
USUAL_ADDRESS_SPACE, LARGEST_ADDRESS_SPACE = 768 * 2**20, 2 * 2**30


@dataclass(frozen=True, slots=True)
class _Division:
    """One node's memory."""

    overhead: float | None
    used: Mapping[str, float]  # of the guests for which Proxmox's figure will not do
    growth: Mapping[str, Growth]


class GuestMemory:
    """Divides each node's memory among its guests, so that the parts add up to what was measured."""

    def __init__(self, reading: ProxmoxReading) -> None:
        self._reading = reading
        self._division = cache(self._divide)

    def used(self, guest: Guest) -> float | None:
        """What its node gets back when it leaves."""
        return self._division(guest.node).used.get(guest.vmid, self._reading.memory[guest.vmid])

    def growth(self, guest: Guest) -> Growth | None:
        return self._division(guest.node).growth.get(guest.vmid)

    def overhead(self, node: str) -> float | None:
        return self._division(node).overhead

    def _divide(self, node: str) -> _Division:
        reading = self._reading
        if (host := reading.hosts.get(node)) is None:
            return _Division(None, {}, {})
        figures = {g.vmid: size for g in reading.residents[node] if (size := reading.memory[g.vmid])}
        is_scaled = host.release < (9, 0)
        overhead, belief = self._overhead_and_belief(host, is_scaled)
        resident = {key: self._resident(key, size, belief * is_scaled) for key, size in figures.items()}
        if not (is_scaled or host.shared_memory or host.swapped_memory):
            return _Division(overhead, resident, {})

        sharing = {key: size for key, size in resident.items() if is_scaled and self._may_share(key)}
        counted_twice = _apportioned(host.shared_memory, sharing)
        used = {key: size - counted_twice.get(key, 0) for key, size in resident.items()}
        room = {
            key: max((reading.guests[key].max_memory or size) - size, 0) for key, size in resident.items()
        }
        # Each is a total, with the most of it that each guest may have, and whether that is likely.
        sources = [(host.shared_memory, counted_twice, True), *self._saved(host, room, is_scaled)]
        if is_scaled:
            doubt = {key: min(self._doubt(key, size, belief), room[key]) for key, size in figures.items()}
            sources.append((sum(doubt.values()) if overhead is None else overhead, doubt, False))
        return _Division(overhead, used, _growths(node, sources, room, counted_twice))

    def _overhead_and_belief(self, host: Host, is_scaled: bool) -> tuple[float | None, float]:
        """The second is the share of the usual correction on 8 that the node's own figure bears out."""
        if host.memory_overhead is None:
            return None, 1
        then = {key: size for key, size in host.measured_with.items() if key in self._reading.guests}
        rest = host.memory_overhead - sum(self._hugepages(key, size) for key, size in then.items())
        if not is_scaled:
            return max(rest, 0), 1
        rest = max(rest + host.shared_memory, 0)
        missing = sum(self._unscaled(key, size) for key, size in then.items())
        belief = min(rest / missing, 1) if missing else 1
        return max(_in_pages(rest - missing), 0) if missing else rest, belief

    def _saved(
        self, host: Host, room: Mapping[str, float], is_scaled: bool
    ) -> Iterator[tuple[float, Mapping[str, float], bool]]:
        if not is_scaled:
            yield host.shared_memory, {key: size for key, size in room.items() if self._may_share(key)}, True
        known = {key: size for key, size in (host.container_swap or {}).items() if key in room}
        yield sum(known.values()), {key: min(size, room[key]) for key, size in known.items()}, True
        others = {key: size for key, size in room.items() if key not in known}
        yield max(host.swapped_memory - sum(known.values()), 0), others, True

    def _resident(self, vmid: str, figure: float, belief: float) -> float:
        lacking = belief * self._unscaled(vmid, figure)
        return self._hugepages(vmid, figure) + (_in_pages(figure + lacking) if lacking else figure)

    def _hugepages(self, vmid: str, figure: float) -> float:
        """A kernel can be told to charge them to the cgroup, and the figure then has them."""
        config, size = self._reading.configs.get(vmid), self._reading.guests[vmid].max_memory or 0
        return size if config and config.hugepages and figure < size else 0

    def _unscaled(self, vmid: str, figure: float, address_space: float = USUAL_ADDRESS_SPACE) -> float:
        """What the figure of 8 lacks."""
        guest = self._reading.guests[vmid]
        return figure * address_space / guest.max_memory if guest.is_vm and guest.max_memory else 0

    def _doubt(self, vmid: str, figure: float, belief: float) -> float:
        return self._unscaled(vmid, figure, LARGEST_ADDRESS_SPACE - belief * USUAL_ADDRESS_SPACE)

    def _may_share(self, vmid: str) -> bool:
        config = self._reading.configs.get(vmid)
        return (config.allows_ksm and not config.hugepages) if config else self._reading.guests[vmid].is_vm


def _growths(
    node: str,
    sources: list[tuple[float, Mapping[str, float], bool]],
    room: Mapping[str, float],
    counted_twice: Mapping[str, float],
) -> dict[str, Growth]:
    likely, most, in_all = dict.fromkeys(room, 0.0), dict.fromkeys(room, 0.0), 0.0
    for total, bounds, is_likely in sources:
        in_all += min(total, sum(bounds.values()))
        for key, share in _apportioned(total, bounds).items():
            likely[key] += share * is_likely
            most[key] += min(total, bounds[key])
    # No guest ends up larger than its memory.
    most = {key: min(size, room[key] + counted_twice.get(key, 0)) for key, size in most.items()}
    return {
        key: Growth(
            node=node, likely=_in_pages(min(likely[key], size)), most=pages, most_in_all=_in_pages(in_all)
        )
        for key, size in most.items()
        if (pages := _in_pages(size))
    }


def _apportioned(total: float, bounds: Mapping[str, float]) -> dict[str, float]:
    """In proportion to the bounds, and never above them."""
    whole = sum(bounds.values())
    return {key: size * min(total / whole, 1) for key, size in bounds.items()} if total and whole else {}


def _in_pages(size: float) -> float:
    return float(round(size / PAGE) * PAGE)
