"""Tells pressure that lasts from a spike, for each node and guest by itself."""

from trimtab.control.daemon.streaks import Streaks
from trimtab.model.clock import Clock
from trimtab.model.goal import Goal, Hold
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import duration_text
from trimtab.planning.pressure.heat import Heat


class Stalls:
    """Otherwise a hot spot that no move helps would let every spike through."""

    def __init__(self, goal: Goal, sustain: float, clock: Clock) -> None:
        self._goal, self._sustain = goal, sustain
        self._streaks = Streaks(clock, sustain)  # by node, and the guest or None for the node itself
        self._seen = Snapshot(nodes=())

    def note(self, snapshot: Snapshot) -> None:
        if not (self._goal.pressure and self._sustain):
            return
        self._seen, sources = snapshot, Heat(snapshot, self._goal).sources()
        nodes = ((one.node.name, None) for one in sources if one.is_hot)
        guests = ((one.node.name, guest.id) for one in sources for guest in one.hot_workloads)
        self._streaks.note((*nodes, *guests))

    def forget(self) -> None:
        self._streaks.forget()

    def holds_against(self, plan: Plan) -> list[Hold]:
        """Empty unless it acts on a spike. What it must move for other purposes stays free."""
        purposes = {move.workload: move.purpose for move in plan.moves}
        holds = {
            workload.id: Hold(workload=workload.id, reason=reason)
            for workload in self._seen.workloads
            if purposes.get(workload.id, "balance") == "balance" and (reason := self._why_young(workload))
        }
        # Those that it would move come first, as theirs is the reason to give.
        spiking = [holds.pop(key) for key in purposes if key in holds]
        return spiking and [*spiking, *holds.values()]

    def _why_young(self, workload: Workload) -> str | None:
        keys = (workload.node, None), (workload.node, workload.id)
        ages = [age for key in keys if (age := self._streaks.age(key)) is not None]
        if not ages or any(map(self._streaks.has_lasted, keys)):
            return None
        lasted = f"{duration_text(max(ages))} of {duration_text(self._sustain)}"
        return f"the pressure on {workload.node} has lasted {lasted}"
