"""A backup job: one task that locks its guests in turn."""

from collections.abc import Sequence
from functools import partial

from trimtab.simulation.cluster import ROOT, Guest
from trimtab.simulation.state import State


class Backup:
    """`arguments` are vzdump's, as its log shows them, and select the guests in `vmids`."""

    def __init__(self, state: State, node: str, arguments: str, vmids: Sequence[int], seconds: float) -> None:
        self._state, self._seconds, self._waiting = state, seconds, sorted(vmids)
        self.task = state.tasks.begin(node, "vzdump", vmids[0] if len(vmids) == 1 else "", ROOT)
        self.task.log.append(f"INFO: starting new backup job: vzdump {arguments}")
        self.missed: list[int] = []
        self._begin_next()

    def _begin_next(self) -> None:
        while self._waiting:
            guest = self._state.cluster.guests[self._waiting.pop(0)]
            if guest.node == self.task.node and not guest.lock:
                guest.lock = "backup"
                self.task.log.append(f"INFO: Starting Backup of VM {guest.vmid} ({guest.kind})")
                self._state.timeline.after(self._seconds, partial(self._finish, guest))
                return
            self.missed.append(guest.vmid)
            self.task.log.append(f"ERROR: Backup of VM {guest.vmid} failed - it is locked or gone")
        self._state.tasks.end(self.task, "job errors" if self.missed else "OK")

    def _finish(self, guest: Guest) -> None:
        guest.lock = None
        self.task.log.append(f"INFO: Finished Backup of VM {guest.vmid} (00:00:00)")
        self._begin_next()
