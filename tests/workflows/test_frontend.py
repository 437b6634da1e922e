"""Workflows run for any frontend, with no terminal."""

from contextlib import nullcontext

import pytest

from tests.support.fake_platform import cluster, guest
from tests.support.operating import Rig, plan_of
from tests.support.rolling import Rolling
from tests.support.simulated import Simulated, cluster_of
from trimtab.cluster.stack import Stack
from trimtab.model.goal import Goal
from trimtab.model.kinds.removal import Gate
from trimtab.simulation.ceph_config import Ceph
from trimtab.workflows.apply import apply
from trimtab.workflows.drain import drain, undrain
from trimtab.workflows.session import DECLINED, WorkflowSession

DRAIN = Goal(balance=(), drain=("a",))


class Scripted:
    """Gives these answers, and notes each plan and question."""

    def __init__(self, *answers):
        self.answers, self.seen = list(answers), []

    def show_plan(self, proposal):
        self.seen.append(proposal.plan.destinations)

    def confirm(self, action):
        self.seen.append("?")
        return self.answers.pop(0)

    def working(self, expected_moves=0):
        return nullcontext()

    def warn(self, warnings):
        self.seen += warnings

    def show_step(self, verdict):
        self.seen.append("step")


@pytest.fixture
def rig(tmp_path):
    return Rig(cluster("ab", guest("x", "a")), tmp_path)


def session(rig, frontend):
    return WorkflowSession(Stack(rig.restart()), frontend)


@pytest.mark.parametrize("run", [lambda one: apply(one, plan_of("x:a>b")), lambda one: drain(one, DRAIN)])
def test_a_plan_is_shown_before_the_question_and_a_no_changes_nothing(rig, run):
    frontend = Scripted(False)
    assert run(session(rig, frontend)) == DECLINED
    assert frontend.seen == [{"x": "b"}, "?"]
    assert (rig.rows(), rig.platform.recorded) == ([], set())


@pytest.mark.parametrize(("returns", "node"), [(True, "a"), (False, "b")])
def test_the_end_of_a_drain_and_the_return_are_confirmed_apart(rig, returns, node):
    assert drain(session(rig, Scripted(True)), DRAIN).ok
    frontend = Scripted(True, returns)
    assert undrain(session(rig, frontend), "a", bring_back=True).ok
    assert frontend.seen == ["?", "step", {"x": "a"}, "?"]
    assert (rig.platform.places(), rig.platform.recorded) == ({"x": node}, set())


@pytest.mark.slow
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_quick_drain_outlasts_the_time_in_which_a_frozen_osd_looks_well(tmp_path, is_frozen):
    sim = Simulated(cluster_of("a b c", ceph=Ceph.on("abc")))
    if is_frozen:
        sim.ceph.stop("osd.2", freezes=True)
    report = drain(WorkflowSession(Rolling(sim, tmp_path, "").stack(), Scripted(True)), DRAIN)
    assert report.ok != is_frozen
    assert [cause.kind for cause in report.causes or ()] == [Gate.CEPH_NOT_READY] * is_frozen
