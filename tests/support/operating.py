"""A Cluster on a fake platform, and plans written by hand."""

from dataclasses import replace

from tests.support.fake_platform import AlarmClock, FakePlatform
from trimtab.cluster.cluster import Cluster, history
from trimtab.config.settings import Settings
from trimtab.execution.stop import Stop
from trimtab.model.goal import Goal
from trimtab.model.plan import Move, Plan


class Killed(BaseException):
    """Stands in for SIGKILL: nothing in trimtab catches it."""


def kill():
    raise Killed


def plan_of(*waves, purpose="balance", **goal):
    """A wave is "x:a>b y:a>c"; "x:a>b+g" puts a move in group g."""
    return Plan(
        waves=tuple(tuple(_move(text, purpose) for text in wave.split()) for wave in waves),
        goal=Goal(**{"balance": (), **goal}),
    )


def _move(text, purpose):
    key, source, target, *group = text.replace(">", ":").replace("+", ":").split(":")
    return Move(
        workload=key, source=source, target=target, purpose=purpose, cost=10, group=next(iter(group), None)
    )


class Rig:
    def __init__(self, snapshot, state_dir, *, shows="moving_to", **settings):
        self.clock = AlarmClock()
        self.platform = FakePlatform(snapshot, self.clock, shows=shows)
        self.settings = Settings(state_dir=state_dir, **{"balance": {"tolerance": 100}, **settings})
        self.restart()

    def restart(self):
        """A new process: it knows only what the journal and the cluster tell it."""
        self.events = []
        self.stop = Stop()
        self.cluster = Cluster(
            self.platform, self.settings, self.clock, listener=self.events.append, stop=self.stop
        )
        return self.cluster

    def drain(self, node):
        with self.cluster.locked():
            self.cluster.adopt()
            return self.cluster.drain(self.plan_drain(node))

    def plan_drain(self, node):
        return self.cluster.plan(replace(self.settings.goal(), drain=(node,))).plan

    def fail(self, fault, *moves, times=1_000):
        """Each of `moves` is "x>b", "x>" or ">b"."""
        left = [times]

        def fault_of(move):
            if {f"{move.workload}>{move.target}", f"{move.workload}>", f">{move.target}"}.isdisjoint(moves):
                return None
            left[0] -= 1
            return fault if left[0] >= 0 else None

        self.platform.fault = fault_of

    def rows(self):
        return [(entry.move.workload, entry.state) for entry in reversed(history(self.settings))]

    def told(self, event):
        return [told for told in self.events if told.event == event]
