"""Guests' network cards, and whether a node's bridge can carry them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from ipaddress import ip_interface

from trimtab.platforms.proxmox.api_values import Row, flag, number, options, words

USUAL_MTU = 1500
INHERIT_MTU = 1


@dataclass(frozen=True, slots=True)
class NetworkCard:
    """What a guest's card asks of its bridge."""

    bridge: str
    vlan: int | None
    mtu: float | None  # None unless the guest is told one
    is_virtio: bool
    has_trunks: bool


@dataclass(frozen=True, slots=True)
class Bridge:
    """A bridge or SDN vnet of a node."""

    active: bool  # one that is configured but not applied is listed too
    mtu: float | None  # None unless it is configured
    vlans: tuple[range, ...] | None  # None if it takes any tag
    takes_trunks: bool

    def carries(self, vlan: int | None) -> bool:
        return vlan is None or self.vlans is None or any(vlan in span for span in self.vlans)


def cards_in(config: Row, is_vm: bool) -> Iterator[NetworkCard]:
    for key, value in config.items():
        if re.fullmatch(r"net\d+", key) and "bridge" in (card := options(value, "model")):
            is_virtio = "virtio" in card or card.get("model") == "virtio"
            tag, mtu = number(card.get("tag")), number(card.get("mtu")) if is_virtio or not is_vm else None
            yield NetworkCard(card["bridge"], int(tag) if tag else None, mtu, is_virtio, "trunks" in card)


def bridges_in(rows: Iterable[Row]) -> dict[str, Bridge]:
    return {
        str(row.get("iface")): Bridge(
            flag(row.get("active")), number(row.get("mtu")), _vlans(row), not _is_plain(row)
        )
        for row in rows
    }


def mtu_needed(card: NetworkCard, present: Bridge, *, live: bool, keeps_mtu: bool) -> float:
    """A running VM takes its bridge's MTU along: if it asked for that, or with `keeps_mtu` always."""
    if card.mtu not in (None, INHERIT_MTU):
        return card.mtu or 0
    inherits = card.mtu == INHERIT_MTU or (keeps_mtu and card.is_virtio)
    return present.mtu or 0 if live and inherits else 0


def has_mtu(bridge: Bridge, mtu: float, present: Bridge) -> bool:
    """Where neither says, it comes from ports or a zone, and is taken to be the same."""
    return (bridge.mtu or (USUAL_MTU if present.mtu else mtu)) >= mtu


def has_address_in(network: str, rows: Iterable[Row]) -> bool:
    wanted = ip_interface(network).network
    written = (row[key] for row in rows for key in ("cidr", "cidr6") if row.get(key))
    return any(ip_interface(address).ip in wanted for address in written)


def _is_plain(row: Row) -> bool:
    return row.get("type") == "bridge" and not flag(row.get("bridge_vlan_aware"))


def _vlans(row: Row) -> tuple[range, ...] | None:
    if _is_plain(row) and not row.get("bridge_ports"):  # a tag would be put on its ports
        return ()
    if not (flag(row.get("bridge_vlan_aware")) and row.get("bridge_vids")):
        return None
    spans = (re.fullmatch(r"(\d+)(?:-(\d+))?", word) for word in words(row["bridge_vids"]))
    return (range(1, 2), *(range(int(span[1]), int(span[2] or span[1]) + 1) for span in spans if span))
