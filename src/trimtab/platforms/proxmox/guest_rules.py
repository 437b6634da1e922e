"""What the operator asks for through tags, pools and the config's guest lists."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Literal

from trimtab.compat.proxlb.tags import parse_tags, pinned_node
from trimtab.config.settings import GuestSettings
from trimtab.model.cause import Cause, Named
from trimtab.model.kinds.platforms import Unmatched
from trimtab.model.kinds.proxmox import GuestPin, NoMigration, ProxmoxWarning, RuleSource
from trimtab.model.names import match_node
from trimtab.model.snapshot import Pin, Rule
from trimtab.model.wording import closest
from trimtab.platforms.proxmox.reading import Guest, ProxmoxReading


class GuestRules:
    """The pins, affinity rules and exclusions that tags, pools and settings give guests."""

    def __init__(self, reading: ProxmoxReading, settings: GuestSettings) -> None:
        self._reading = reading
        self._settings = settings
        self._tags = {vmid: parse_tags(guest.tags) for vmid, guest in reading.guests.items()}

    def why_ignored(self, guest: Guest) -> Cause | None:
        if tags := self._tags[guest.vmid].ignore:
            return Cause(NoMigration.IGNORE_TAG, tag=tags[0])
        if any(self._is_meant(guest, pattern) for pattern in self._settings.ignore):
            return Cause(NoMigration.GUEST_IGNORED)
        return None

    def is_own(self, guest: Guest) -> bool:
        return self._settings.own is not None and self._is_meant(guest, self._settings.own)

    def pins(self, guest: Guest) -> Iterator[Pin]:
        """Tags and a strict pool add up to one list of nodes, as in ProxLB."""
        tags = [tag for tag in self._tags[guest.vmid].pins if self._nodes([pinned_node(tag)])]
        nodes = self._nodes(map(pinned_node, tags))
        pool = self._settings.pools.get(guest.pool)
        pooled, name = self._nodes(pool.pin if pool else ()), f"pool:{guest.pool}"
        by_pool = Cause(GuestPin.POOL_PIN, pool=guest.pool, nodes=pooled) if pooled else None
        if nodes:
            joins = pool is not None and pool.strict
            reason = Cause(GuestPin.PIN_TAG, by_pool if joins else None, tags=tags)
            yield Pin(nodes=self._nodes((*nodes, *pooled)) if joins else nodes, reason=reason, name=tags[0])
        elif pool and by_pool:
            yield Pin(nodes=pooled, reason=by_pool, strict=pool.strict, name=name)

    def rules(self) -> Iterator[Rule]:
        """A template's tags are there for its clones, so it is in no rule."""
        guests = [guest for guest in self._reading.guests.values() if not self._reading.is_template(guest)]
        groups: dict[tuple[str, Literal["together", "apart"]], list[str]] = defaultdict(list)
        for guest in guests:
            for tag in self._tags[guest.vmid].together:
                groups[tag, "together"].append(guest.vmid)
            for tag in self._tags[guest.vmid].apart:
                groups[tag, "apart"].append(guest.vmid)
        for (tag, kind), members in sorted(groups.items()):
            yield Rule(
                name=tag, kind=kind, workloads=tuple(members), reason=Cause(RuleSource.FROM_TAG, tag=tag)
            )
        for name, pool in self._settings.pools.items():
            if pool.rule and (pooled := tuple(guest.vmid for guest in guests if guest.pool == name)):
                yield Rule(
                    name=f"pool:{name}",
                    kind=pool.rule,
                    workloads=pooled,
                    strict=pool.strict,
                    reason=Cause(RuleSource.FROM_POOL, pool=name),
                    topology=pool.topology,
                )

    def warnings(self) -> Iterator[Cause]:
        """Of tags and settings that have no effect."""
        reading, settings = self._reading, self._settings
        useless: dict[tuple[str, bool], list[Named]] = defaultdict(list)  # by tag, and whether it is a pin
        for vmid, tags in self._tags.items():
            stray = ((tag, True) for tag in tags.pins if not self._nodes([pinned_node(tag)]))
            for entry in (*stray, *((tag, False) for tag in tags.unknown)):
                useless[entry].append(reading.named(vmid))
        for (tag, is_pin), guests in useless.items():
            yield Cause(
                ProxmoxWarning.TAG_NAMES_NO_NODE if is_pin else ProxmoxWarning.TAG_UNKNOWN,
                tag=tag,
                workloads=guests,
            )
        own = [settings.own] if settings.own else []
        for key, pattern in (*(("ignore", one) for one in settings.ignore), *(("own", one) for one in own)):
            if not any(self._is_meant(guest, pattern) for guest in reading.guests.values()):
                yield Cause(Unmatched.UNMATCHED_GUEST, setting=f"guests.{key}", name=pattern)
        for name, pool in settings.pools.items():
            if name not in reading.pools:
                yield Cause(Unmatched.UNMATCHED_POOL, name=name, closest=closest(name, reading.pools))
            for written in pool.pin:
                if not self._nodes([written]):
                    yield Cause(Unmatched.UNMATCHED_NODE, setting=f"guests.pools.{name}.pin", name=written)

    def _is_meant(self, guest: Guest, pattern: str) -> bool:
        folded = pattern.casefold()
        return fnmatchcase(guest.vmid, folded) or fnmatchcase(self._reading.name_of(guest).casefold(), folded)

    def _nodes(self, written: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted({node for name in written if (node := match_node(name, self._reading.nodes))}))
