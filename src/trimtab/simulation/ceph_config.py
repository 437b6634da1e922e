"""The daemons, pools and flags that a simulated cluster's Ceph starts with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self


@dataclass
class CephPool:
    """A replicated pool over all OSDs."""

    name: str
    size: int = 3
    min_size: int = 2
    failure_domain: Literal["host", "osd"] = "host"


@dataclass
class Ceph:
    """The cluster's own Ceph. Nodes without a daemon do not have it installed."""

    osds: dict[str, int]  # how many on each node
    monitors: list[str]  # nodes
    managers: list[str]
    mds: list[str] = field(default_factory=list)
    pools: list[CephPool] = field(default_factory=lambda: [CephPool("vms")])
    crush_hosts: dict[str, str] = field(default_factory=dict)  # by node, where the names differ
    name_suffix: str = ""  # after its node's name, in that of each daemon but an OSD
    recovery_seconds: float = 34  # after an OSD is back
    flags: set[str] = field(default_factory=set)
    warnings: dict[str, str] = field(default_factory=dict)  # further health checks: messages by code
    errors: dict[str, str] = field(default_factory=dict)
    muted: set[str] = field(default_factory=set)
    not_ok_to_stop: set[str] = field(default_factory=set)  # daemons, such as "osd.1", whatever else is so

    @classmethod
    def on(cls, nodes: Sequence[str], osds_each: int = 2, **fields: Any) -> Self:
        """The usual layout: three monitors and two managers."""
        usual = {"osds": dict.fromkeys(nodes, osds_each), "monitors": [*nodes[:3]], "managers": [*nodes[:2]]}
        return cls(**{**usual, **fields})
