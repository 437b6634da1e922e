"""Ceph's routes. Only a node that has Ceph installed can answer them, and the host that we reach may not."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

from trimtab.model.errors import NotPermitted, PlatformError, Transient, Uncertain
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import Row, flag
from trimtab.platforms.proxmox.ceph_status import health_in
from trimtab.platforms.proxmox.client import Absent, CephFailed, NoCeph, ProxmoxClient

T = TypeVar("T")

NOOUT = "/cluster/ceph/flags/noout"
NOT_INSTALLED = "binary not installed"  # on the node that answers. "Not initialized" speaks of the cluster
NO_CONNECTION = "rados_connect failed"


class CephApi:
    """Finds a node that can answer. An external Ceph cannot be seen, and counts as none."""

    def __init__(self, client: ProxmoxClient) -> None:
        self._client = client
        self.members: list[str] = []  # the nodes that have Ceph, if the host that answers does not

    def status(self, reachable: Collection[str] | None = None) -> Row | None:
        """None if the cluster has no Ceph. Of the nodes, only those `reachable` are asked."""
        try:
            return self._status(reachable)
        except CephFailed as error:
            if NO_CONNECTION in str(error) and self._has_no_monitor(reachable or ()):
                return None
            self._client.prefer_next_host()  # only this one may be cut off from Ceph
            self.members = self.members[1:] + self.members[:1]
            raise

    def forwarded(self, nodes: Collection[str], route: str, query: Row | None = None) -> Any:
        """From the first of these nodes that has Ceph."""
        error: PlatformError = Transient("no node that has Ceph answers")
        for node in nodes:
            try:
                return self._client.value(path_of("nodes", node, "ceph", route), query)
            except NoCeph as absence:
                error = absence
        raise error

    def metadata(self) -> Row:
        """Empty where no listed host has Ceph."""
        with suppress(Absent, NoCeph):
            return self._on_a_ceph_host(lambda: self._client.row("/cluster/ceph/metadata"))
        return {}

    def reaches_flags(self) -> bool:
        with suppress(NoCeph):
            self._on_a_ceph_host(lambda: self._client.value(NOOUT))
            return True
        return False

    def noout(self) -> bool:
        with suppress(NoCeph):
            return flag(self._on_a_ceph_host(lambda: self._client.value(NOOUT)))
        return (status := self.status()) is not None and health_in(status).noout

    def set_noout(self, on: bool) -> None:
        try:
            self._on_a_ceph_host(lambda: self._client.change("PUT", NOOUT, {"value": int(on)}))
        except NoCeph as error:
            raise NotPermitted(f"no listed host has Ceph, which setting noout needs: {error}") from None
        except CephFailed as error:  # the monitors may have got it all the same
            raise Uncertain(str(error)) from None

    def _status(self, reachable: Collection[str] | None) -> Row | None:
        try:
            return self._client.row("/cluster/ceph/status")
        except Absent:
            return None
        except NoCeph as error:
            if NOT_INSTALLED not in str(error):
                return None
        if sorted(self.members) != (announced := self._announced()):
            self.members = announced
        if not announced:
            return None
        nodes = [name for name in self.members if reachable is None or name in reachable]
        with suppress(NoCeph):  # what a node has announced outlives its Ceph
            return dict(self.forwarded(nodes, "status"))
        return None

    def _announced(self) -> list[str]:
        with suppress(Absent, NoCeph):
            return sorted(self._client.row("/cluster/ceph/metadata", {"scope": "versions"}).get("node") or ())
        return []

    def _has_no_monitor(self, nodes: Collection[str]) -> bool:
        """As after a setup that was broken off. The list needs no connection to Ceph."""
        with suppress(PlatformError):
            return bool(self.forwarded(nodes, "mon") == [])
        return False

    def _on_a_ceph_host(self, request: Callable[[], T]) -> T:
        """For what is never forwarded."""
        for _ in self._client.hosts[1:]:
            with suppress(NoCeph):
                return request()
            self._client.prefer_next_host()
        return request()
