"""`sustain` where balancing goes by pressure."""

from dataclasses import replace

import pytest

from tests.support.causes import has, kinds
from tests.support.fake_platform import AlarmClock, FakePlatform, cluster, guest
from trimtab.cluster.stack import Stack
from trimtab.config.settings import Settings
from trimtab.daemon.reconciler import Reconciler
from trimtab.model.kinds.daemon import Throttled
from trimtab.model.snapshot import Pressure

LIMITS = {"memory": {"full": 2, "some": 2, "spikes": 2}}


def stalls(percent):
    return {"memory": Pressure(some=percent, full=percent, some_spikes=percent, full_spikes=percent)}


class Stalling:
    """The guest `stuck` on a has long been hot, and cannot move."""

    def __init__(self, folder):
        stuck = guest("stuck", "a", movable=False, reason="it is pinned", pressure=stalls(9))
        self.clock = AlarmClock()
        self.platform = FakePlatform(cluster("abcd", stuck, guest("x", "a"), guest("y", "b")), self.clock)
        for node in "abcd":
            self.set_node(node, pressure=stalls(node == "a"))
        settings = Settings(state_dir=folder, balance={"pressure": {"nodes": LIMITS, "guests": LIMITS}})
        self.reconciler = Reconciler(Stack.open(self.platform, settings, self.clock))
        assert self.after(0) == self.after(300) == []

    def set_node(self, name, **fields):
        self.platform.nodes[name] = replace(self.platform.nodes[name], **fields)

    def after(self, seconds):
        """Those that a cycle moves, that much later."""
        self.clock.sleep(seconds)
        self.cycle = self.reconciler.cycle(self.reconciler.poll(), balancing=True)
        return [one.move.workload for one in self.cycle.report.moves]


@pytest.mark.parametrize(
    ("spike", "moved"),
    [
        (lambda s: s.set_node("b", pressure=stalls(9)), "y"),
        (lambda s: s.set_node("a", pressure=stalls(9)), "x"),
        (lambda s: s.platform.change("x", pressure=stalls(9)), "x"),
    ],
)
def test_a_spike_beside_a_hot_spot_that_no_move_helps_has_to_last_too(tmp_path, spike, moved):
    s = Stalling(tmp_path)
    spike(s)
    assert s.after(20) == s.after(280) == []
    assert kinds(s.cycle.verdict)[:2] == [Throttled.HOLDING, Throttled.PRESSURE_TOO_RECENT]
    assert has(s.cycle.verdict, Throttled.PRESSURE_TOO_RECENT, lasted=280, seconds=300)
    assert s.after(20) == [moved]


def test_a_spike_does_not_hold_up_the_relief_of_what_has_lasted(tmp_path):
    s = Stalling(tmp_path)
    s.set_node("b", pressure=stalls(9))
    s.after(20)
    s.platform.change("x", pressure=stalls(9))
    assert s.after(300) == ["y"]


def test_nor_that_of_a_node_over_its_limit(tmp_path):
    s = Stalling(tmp_path)
    s.set_node("a", pressure=stalls(9))
    s.set_node("b", pressure=stalls(9), limits={"used": {"memory": 5}})
    assert s.after(20) == ["y"]
