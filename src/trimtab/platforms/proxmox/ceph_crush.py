"""How many copies of one placement group the CRUSH rules may put on each node."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from trimtab.model.ceph import CephPool
from trimtab.platforms.proxmox.api_values import Row, flag

RULE = re.compile(r"^rule .*?\{\s*(?:id|ruleset) (\d+)(.*?)^\}", re.MULTILINE | re.DOTALL)
TAKE = re.compile(r"step take (\S+)(?: class (\S+))?(.*?)step emit", re.DOTALL)
CHOOSE = re.compile(r"step choose\w* (?:firstn |indep )?(-?\d+) type (\S+)")


@dataclass(frozen=True, slots=True, kw_only=True)
class Osd:
    """A leaf of the CRUSH tree. One that is linked into several roots has a leaf in each."""

    id: str
    up: bool
    out: bool
    device_class: str
    buckets: Mapping[str, str]  # those above it by type, and itself as "osd"


def osds_in(bucket: Row, above: Mapping[str, str]) -> Iterator[Osd]:
    for child in bucket.get("children") or ():
        path = {**above, str(child["type"]): str(child["name"])}
        if child["type"] == "osd":
            yield Osd(
                id=str(int(child["id"])),
                up=child.get("status") == "up",
                out=not flag(child.get("in", 1)),
                device_class=str(child.get("device_class", "")),
                buckets=path,
            )
        yield from osds_in(child, path)


def pools_in(
    rows: Sequence[Row], crush_map: str, osds: Sequence[Osd], node_of: Mapping[str, str | None]
) -> tuple[CephPool, ...]:
    """`crush_map` is decompiled, and `node_of` is by OSD."""
    rules = {int(number): text for number, text in RULE.findall(crush_map)}
    by_node: dict[str, list[Osd]] = defaultdict(list)
    for osd in osds:
        if not osd.out and (node := node_of[osd.id]):
            by_node[node].append(osd)
    pools = []
    for row in rows:
        size, rule = int(row["size"]), rules.get(int(row["crush_rule"]), "")
        copies = Counter({node: _most_copies(rule, size, by_node[node]) for node in sorted(by_node)})
        pools.append(
            CephPool(
                name=str(row["pool_name"]), size=size, min_size=int(row["min_size"]), copies=dict(+copies)
            )
        )
    return tuple(pools)


def _most_copies(rule: str, size: int, osds: Sequence[Osd]) -> int:
    """On the node that has these OSDs. A rule that is not understood may use any of them."""
    takes, most = TAKE.findall(rule), 0
    for root, device_class, steps in takes:
        taken = [
            one for one in osds if root in one.buckets.values() and device_class in ("", one.device_class)
        ]
        choices = [
            (int(count) if int(count) > 0 else max(size + int(count), 0), kind)
            for count, kind in CHOOSE.findall(steps)
        ]
        # A step takes each of the node's buckets once at most, and the later steps multiply that.
        bounds = (
            min(
                len({one.buckets.get(kind, one.id) for one in taken}),
                math.prod(n for n, _ in choices[: at + 1]),
            )
            * math.prod(n for n, _ in choices[at + 1 :])
            for at, (_, kind) in enumerate(choices)
        )
        most += min([len(taken), *bounds])
    return min(most if takes else size, size, len({one.id for one in osds}))
