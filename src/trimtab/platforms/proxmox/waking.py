"""Wakes a node as the config says: through its controller, or by Wake-on-LAN from another node."""

import re
from typing import Protocol

from trimtab.config.power import PowerSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import Refused, Transient
from trimtab.model.platform import WakeProbe
from trimtab.platforms.bmc.ipmi import IpmiController
from trimtab.platforms.bmc.redfish import RedfishController
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import flag
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.privileges import require_power

MAC = re.compile(r"(?:^|,)(?:mac=)?((?:[0-9a-f]{2}:){5}[0-9a-f]{2})(?:,|$)")


class Switch(Protocol):
    """The means of waking one node."""

    def probe(self) -> WakeProbe: ...

    def switch_on(self) -> None: ...


class Waker:
    """Wakes the nodes under `power.hosts`."""

    def __init__(self, settings: PowerSettings, client: ProxmoxClient, clock: Clock) -> None:
        self._settings, self._client, self._clock = settings, client, clock

    def method(self, node: str) -> str | None:
        return host.wake if (host := self._settings.hosts.get(node)) else None

    def probe(self, node: str) -> WakeProbe:
        return self._switch(node).probe()

    def has_power(self, node: str) -> bool | None:
        return None if self.method(node) == "wol" else self.probe(node).is_on

    def wake(self, node: str) -> None:
        switch = self._switch(node)
        if isinstance(switch, WakeOnLan) or not switch.probe().is_on:
            switch.switch_on()

    def _switch(self, node: str) -> Switch:
        match self.method(node):
            case "wol":
                return WakeOnLan(self._client, node)
            case "ipmi":
                return IpmiController(self._settings, node)
            case "redfish":
                return RedfishController(self._settings, node, self._clock)
        raise Refused(f"{node} cannot be woken, as power.hosts does not list it")


class WakeOnLan:
    """The node that answers our requests sends the packet. Nothing tells whether it was heard."""

    def __init__(self, client: ProxmoxClient, node: str) -> None:
        self._client, self._node = client, node

    def probe(self) -> WakeProbe:
        node, client = self._node, self._client
        if not (is_up := self._turn_to_another_node()):
            raise Transient(f"the MAC address of {node} can be read only while it is up")
        require_power(client, node)
        config = client.row(path_of("nodes", node, "config"), {"property": "wakeonlan"})
        if not (mac := MAC.search(str(config.get("wakeonlan", "")).lower())):
            raise Refused(
                f"{node} has no MAC address for Wake-on-LAN. On it, run: pvenode config set --wakeonlan MAC"
            )
        return WakeProbe.of("wol", mac[1], is_on=is_up)

    def switch_on(self) -> None:
        self._turn_to_another_node()
        self._client.change("POST", path_of("nodes", self._node, "wakeonlan"), {})

    def _turn_to_another_node(self) -> bool:
        """No node can wake itself. Says whether the other one sees it online."""
        for _ in self._client.hosts:
            rows = self._client.rows("/cluster/status")
            members = {row.get("name"): row for row in rows if row.get("type") == "node"}
            if (own := members.get(self._node)) is None:
                raise Refused(f"the cluster has no node {self._node}")
            if not flag(own.get("local")):
                return flag(own.get("online"))
            self._client.prefer_next_host()
        raise Refused(
            f"{self._node} cannot wake itself, and no other node under proxmox.hosts answers; list one there"
        )
