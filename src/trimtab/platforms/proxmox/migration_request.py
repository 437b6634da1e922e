"""Requests a migration, once nothing speaks against it any more."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from trimtab.config.settings import MoveSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import Refused, Transient, Uncertain
from trimtab.model.plan import Move
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import Row, flag
from trimtab.platforms.proxmox.client import Absent, ProxmoxClient
from trimtab.platforms.proxmox.host_reader import release_in
from trimtab.platforms.proxmox.migration import HA_PATIENCE, Handle, MigrationFollower
from trimtab.platforms.proxmox.reading import Guest
from trimtab.platforms.proxmox.tasks import (
    UPID,
    disk_tasks,
    migration_tasks,
    newest_since,
    target_in,
)
from trimtab.platforms.proxmox.workloads import NOT_LIVE
from trimtab.text.say import say


class MigrationStarter:
    """Requests migrations, directly or through the HA manager."""

    def __init__(
        self, client: ProxmoxClient, clock: Clock, settings: MoveSettings, follower: MigrationFollower
    ) -> None:
        self._client = client
        self._clock = clock
        self._settings = settings
        self._follower = follower
        self._requests: dict[str, tuple[str, float]] = {}

    @property
    def requested(self) -> dict[str, str]:
        """The targets of requests that the cluster may not show yet."""
        since = self._clock.monotonic() - HA_PATIENCE
        return {vmid: target for vmid, (target, time) in self._requests.items() if time > since}

    def forget(self, vmid: str) -> None:
        self._requests.pop(vmid, None)

    def start(self, move: Move, companions: Collection[str], renames: Mapping[str, str]) -> Handle:
        """`companions` are the guests that HA moves with it, and `renames` its storages on the target."""
        ha_target = self._follower.ha_target(move.workload)
        earlier = self._follower.task_rows(move.source, move.workload)
        bound_for = ha_target or self._bound_for(move, companions, earlier)
        guest = self._follower.locate(move.workload, move.source)
        if guest is None:
            raise Refused("the guest no longer exists")
        if guest.node not in (move.source, move.target):
            raise Refused(f"it is on {guest.node}, and no longer on {move.source}")
        if bound_for not in (None, move.target):
            raise Refused(f"it is already moving to {bound_for}")
        if bound_for or guest.node == move.target:
            return Handle("running" if move.downtime else guest.status)  # HA may have stopped it already
        if guest.lock:  # a container's lock would be noticed only by the task
            raise Refused(f"it is locked ({guest.lock})")
        state = self._follower.state_of(guest)
        running = state != "stopped"
        if running and guest.is_vm and not self._settings.live:
            raise Refused(say(NOT_LIVE))
        values = self._options(move, guest, running)
        if renames:
            pairs = ",".join(f"{source}:{target}" for source, target in renames.items())
            values["targetstorage" if guest.is_vm else "target-storage"] = pairs
        self._requests[guest.vmid] = (move.target, self._clock.monotonic())
        try:
            upid = self._client.begin_task(
                path_of("nodes", guest.node, guest.kind, guest.vmid, "migrate"),
                values,
                lambda: newest_since(migration_tasks(earlier), self._follower.tasks_of(move)),
            )
        except (Refused, Transient):
            self.forget(guest.vmid)
            raise
        if not UPID.fullmatch(str(upid)):
            raise Uncertain("the reply to the request names no migration task")
        return Handle(state, str(upid))

    def _bound_for(self, move: Move, companions: Collection[str], rows: list[Row]) -> str | None:
        if any(task.outcome is None for task in disk_tasks(rows)):  # which puts no lock on a VM
            raise Refused("a disk of it is being moved")
        for task in migration_tasks(rows):
            if task.outcome is None and not task.is_request:
                return target_in(self._client.rows(f"{task.path}/log")) or "another node"
        requested = self.requested
        return move.target if any(requested.get(vmid) == move.target for vmid in companions) else None

    def _options(self, move: Move, guest: Guest, running: bool) -> Row:
        values: Row = {"target": move.target}
        if self._settings.bandwidth:
            values["bwlimit"] = self._settings.bandwidth // 1024
        if running and not guest.is_vm:
            values["restart"] = 1
        if running and guest.is_vm:
            values["online"] = 1
            if self._settings.local_disks:
                values["with-local-disks"] = 1
            if self._settings.conntrack and all(map(self._carries_conntrack, (move.source, move.target))):
                values["with-conntrack-state"] = 1
        return values

    def _carries_conntrack(self, node: str) -> bool:
        if release_in(self._client.row(path_of("nodes", node, "version")).get("version")) >= (9, 0):
            with suppress(Absent):
                abilities = self._client.row(path_of("nodes", node, "capabilities", "qemu", "migration"))
                return flag(abilities.get("has-dbus-vmstate"))
        return False
