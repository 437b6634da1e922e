"""What a simulated cluster tells its HA manager: resources, groups and rules."""

from dataclasses import dataclass
from typing import Literal


@dataclass
class HaResource:
    """A guest's entry with the HA manager."""

    state: Literal["started", "stopped", "disabled", "ignored", "error"] = "started"
    group: str | None = None
    failback: bool = True  # PVE 9; a group has its own
    auto_rebalance: bool = True  # PVE 9.2


@dataclass
class HaGroup:
    """Served while any node runs PVE 8."""

    name: str
    nodes: dict[str, int]  # with priorities
    restricted: bool = False
    nofailback: bool = False


@dataclass
class NodeAffinity:
    """An HA rule, served once every node runs PVE 9."""

    name: str
    vmids: list[int]
    nodes: dict[str, int]  # with priorities
    strict: bool = False
    negative: bool = False  # avoid these nodes
    disabled: bool = False
    conflicting: bool = False  # listed with errors, and not enforced


@dataclass
class ResourceAffinity:
    """An HA rule, served once every node runs PVE 9."""

    name: str
    vmids: list[int]
    affinity: Literal["positive", "negative"]
    disabled: bool = False
    conflicting: bool = False
