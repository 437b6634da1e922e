"""A cluster in memory on a virtual clock. It judges every request by rules of its own, not the planner's."""

from collections import Counter
from dataclasses import dataclass, replace

from tests.support.simulated import VirtualClock
from trimtab.model.errors import NotPermitted, Refused, Transient, Uncertain
from trimtab.model.plan import Move
from trimtab.model.platform import Progress
from trimtab.model.snapshot import Node, Rule, Snapshot, Workload


class AlarmClock(VirtualClock):
    @property
    def now(self):
        return self.monotonic()

    def at(self, moment, action):
        def ring():
            if self.now >= moment:
                self.after_sleep = [other for other in self.after_sleep if other is not ring]
                action()

        self.after_sleep.append(ring)


def guest(key, node, memory=10, **fields):
    return Workload(id=key, node=node, used={"memory": memory}, **{"cost": 10, **fields})


def rule(kind, *members, **fields):
    return Rule(name="-".join(members), kind=kind, workloads=members, **fields)


def cluster(nodes, *guests, rules=()):
    """Each node has room for 100."""
    limits = {"used": {"memory": 100}}
    nodes = tuple(Node(name=name, capacity={"memory": 100}, limits=limits) for name in nodes)
    return Snapshot(nodes=nodes, workloads=guests, rules=tuple(rules))


@dataclass
class Task:
    move: Move
    began: float
    ends: float
    fault: str | None
    ours: bool = True
    done: bool = False


class FakePlatform:
    """`fault(move)` may name what goes wrong with a request:

    refuse, busy (Transient), drop (no reply, no effect), lose-reply, fail, fail-late (it arrives), hang.
    """

    name = "fake"

    def __init__(self, snapshot, clock, *, shows="moving_to"):
        self.clock = clock
        self.identity = "test"
        self.nodes = dict(snapshot.node_by_name)
        self.guests = dict(snapshot.workload_by_id)
        self.rules = snapshot.rules
        self.shows = shows  # how a running move appears: moving_to, lock or nothing
        self.takes_partners_along = False
        self.may_record = True
        self.recorded = set()
        self.down = set()  # the calls that raise Transient
        self.fault = lambda move: None
        self.boundary = lambda: None  # called on the way into and out of each change
        self.tasks = []
        self.requests = []
        self.calls = Counter()
        self.unsafe = []
        self._fresh = set()

    def cluster_id(self):
        return self.identity

    def observe(self, afresh=()):
        self._enter("observe")
        self._fresh = set(afresh)
        nodes = tuple(
            replace(node, state="maintenance", reason="drained") if node.name in self.recorded else node
            for node in self.nodes.values()
        )
        return Snapshot(
            nodes=nodes, workloads=tuple(map(self._shown, self.guests.values())), rules=self.rules
        )

    def start(self, move):
        self._enter("start")
        for index, task in enumerate(self.tasks):
            if not task.ours and (task.move.workload, task.move.target) == (move.workload, move.target):
                return str(index)
        self.unsafe += [f"{move.workload} to {move.target}: {why}" for why in self._objections(move)]
        self.requests.append(move)
        fault = self.fault(move)
        if error := {"refuse": Refused, "busy": Transient, "drop": Uncertain}.get(fault):
            raise error(f"the cluster says {fault}")
        handle = str(len(self.tasks))
        self.begin(move, fault)
        for key in self._partners(move.workload, "together") if self.takes_partners_along else ():
            self.begin(Move(workload=key, source=self.guests[key].node, target=move.target), ours=False)
        self.boundary()
        if fault == "lose-reply":
            raise Uncertain("no reply")
        return handle

    def progress(self, move, handle, requested_at):
        self._enter("progress")
        since = requested_at - self.clock.time() + self.clock.now - 1e-3
        traces = (task for task in self.tasks if task.move.workload == move.workload and task.began >= since)
        task = self.tasks[int(handle)] if handle else next(traces, None)
        if task is None:
            return Progress("absent")
        if not task.done:
            return Progress("running", detail="copying")
        node = self.guests[move.workload].node
        if task.fault in ("fail", "fail-late"):
            return Progress("failed", node, "migration aborted")
        return Progress("arrived", node)

    def record_maintenance(self, node):
        self._enter("record_maintenance")
        if not self.may_record:
            raise NotPermitted("the login lacks Modify")
        self.recorded.add(node)
        self.boundary()

    def clear_maintenance(self, node):
        self._enter("clear_maintenance")
        if not self.may_record:
            raise NotPermitted("the login lacks Modify")
        was_recorded = node in self.recorded
        self.recorded.discard(node)
        return was_recorded

    def begin(self, move, fault=None, *, ours=True):
        seconds = float("inf") if fault == "hang" else self.guests[move.workload].cost
        self.tasks.append(Task(move, self.clock.now, self.clock.now + seconds, fault, ours))

    def change(self, key, **fields):
        self.guests[key] = replace(self.guests[key], **fields)

    def add(self, workload):
        self.guests[workload.id] = workload

    def places(self):
        self._settle()
        return {key: workload.node for key, workload in self.guests.items()}

    def requested(self):
        return [f"{move.workload}>{move.target}" for move in self.requests]

    def task_of(self, key):
        return next(task for task in self.tasks if task.move.workload == key)

    def most_at_once(self, node=None):
        tasks = [task for task in self.tasks if node in (None, task.move.source, task.move.target)]
        return max((sum(o.began <= task.began < o.ends for o in tasks) for task in tasks), default=0)

    def _enter(self, call):
        if call != "progress":
            self.boundary()
        self.calls[call] += 1
        self._settle()
        if call in self.down:
            raise Transient("no host answers")

    def _settle(self):
        for task in self.tasks:
            if not task.done and task.ends <= self.clock.now:
                task.done = True
                if task.fault != "fail":
                    self.change(task.move.workload, node=task.move.target)

    def _flying(self):
        return {task.move.workload: task.move.target for task in self.tasks if not task.done}

    def _shown(self, workload):
        target = self._flying().get(workload.id)
        if target is None or self.shows == "nothing":
            return workload
        if self.shows == "lock":
            return replace(workload, movable=False, reason="it is locked")
        return replace(workload, moving_to=target)

    def _partners(self, key, kind):
        rules = (r for r in self.rules if r.kind == kind and r.strict and key in r.workloads)
        return [other for r in rules for other in r.workloads if other != key]

    def _objections(self, move):
        workload, flying = self.guests[move.workload], self._flying()
        there = {key for key, other in self.guests.items() if move.target in (other.node, flying.get(key))}
        needed = sum(self.guests[key].used["memory"] for key in there | {workload.id})
        checks = {
            "it was not read afresh": workload.id not in self._fresh,
            "it is moving already": workload.id in flying,
            "it is not on the source": workload.node != move.source,
            "it may not move": not workload.movable,
            "the target is closed": self.nodes[move.target].state != "online" or move.target in self.recorded,
            "there is no room": needed > 100,
            "it meets a partner": not there.isdisjoint(self._partners(workload.id, "apart")),
        }
        return [why for why, found in checks.items() if found]
