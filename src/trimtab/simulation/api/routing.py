"""How an endpoint is declared, and what it is called with."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from trimtab.simulation.access import Caller
from trimtab.simulation.api.parameters import Check
from trimtab.simulation.cluster import Cluster, Guest, Node
from trimtab.simulation.messages import ApiError, Row
from trimtab.simulation.obstacles import missing_config
from trimtab.simulation.state import State

SYS_AUDIT = ("Sys.Audit", "/")
NODE_AUDIT = ("Sys.Audit", "/nodes/{node}")
VM_AUDIT = ("VM.Audit", "/vms/{vmid}")


@dataclass(frozen=True)
class Call:
    state: State
    caller: Caller
    node: Node  # the one that answers: the host that was asked, or the node it forwarded to
    values: Row

    @property
    def cluster(self) -> Cluster:
        return self.state.cluster

    def guest(self, kind: str) -> Guest:
        vmid = self.values["vmid"]
        guest = self.cluster.guests.get(vmid)
        if guest is None or (guest.node, guest.kind) != (self.node.name, kind):
            raise ApiError(missing_config(self.node.name, kind, vmid))
        return guest


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    answer: Callable[[Call], Any]
    needs: tuple[str, str] | None = None  # a privilege and the path on which it is checked
    required: Mapping[str, Check] = field(default_factory=dict)
    optional: Mapping[str, Check] = field(default_factory=dict)
    optional_on_9: Mapping[str, Check] = field(default_factory=dict)
    since: int = 8  # major version

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", self.path) + "/?")

    @property
    def is_forwarded(self) -> bool:
        return self.path.startswith("/nodes/{node}") and not self.path.endswith("/rrddata")
