"""A plan claims only what lasts and what it has tried, and its advice mends the cause."""

from dataclasses import replace

import pytest

from tests.support.causes import has, kinds, remedies
from tests.support.clusters import apart, cluster, guest, guests, node
from tests.support.planning import make_plan
from trimtab.model.cause import Cause, Remedy
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.backups import BackupIs
from trimtab.model.kinds.claims import Assumed, HeldBack, Mend
from trimtab.model.kinds.daemon import Throttled
from trimtab.model.kinds.planning import Held, Left, NodeIs, Proven, Summary, Wrong
from trimtab.model.kinds.proxmox import NoBalancing, NoMigration
from trimtab.model.snapshot import BrakeState, Pin

BACKOFF = Cause(Throttled.BACKOFF, seconds=300, count=1)
PASSING = [
    BACKOFF,
    Cause(NoMigration.GUEST_LOCKED, lock="migrate"),
    Cause(NoMigration.MIGRATION_UNDER_WAY),
    Cause(BackupIs.BACKUP_STARTING, job="nightly"),
]
PROBLEMS = {
    "rule": (Goal(balance=()), [apart("x", "y")]),
    "drain": (Goal(balance=(), drain=("a",)), []),
    "spread": (Goal(), []),
}


def pair(**fields):
    return [guest(key, "a", 20, **fields) for key in "xy"]


def assert_only_waits(plan, kind):
    assert plan.unresolved
    for entry in plan.unresolved:
        assert has(entry.reason, kind)
        assert not (entry.proven or has(entry.reason, Left.IMPOSSIBLE) or remedies(entry.reason))
    assert not has(plan.verdict, Summary.NO_MOVE_HELPS)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("why", PASSING, ids=lambda why: why.kind)
def test_what_will_pass_is_not_impossible_and_no_setting_is_advised(problem, why):
    goal, rules = PROBLEMS[problem]
    assert_only_waits(make_plan(cluster("a b", *pair(movable=False, reason=why), *rules), goal), why.kind)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("barred", [None, "b"])
def test_so_is_any_hold_of_this_one_plan(problem, barred):
    goal, rules = PROBLEMS[problem]
    holds = tuple(Hold(workload=key, node=barred, reason=Cause(Held.NOT_IN_SPLIT_GROUP)) for key in "xy")
    plan = make_plan(cluster("a b", *pair(), *rules), replace(goal, holds=holds))
    assert_only_waits(plan, Held.NOT_IN_SPLIT_GROUP)


def test_so_is_a_passive_pin_that_keeps_guests_off_a_node_for_a_while():
    pin = Pin(nodes=("a",), reason=BACKOFF, strict=False, passive=True)
    assert_only_waits(make_plan(cluster("a b", *pair(pins=(pin,))), Goal()), Throttled.BACKOFF)


def test_a_rule_is_not_to_be_relaxed_as_the_one_free_node_is_in_backoff():
    snapshot = cluster("a b c", *guests(a=[1], b=[1]), apart("a0", "b0"))
    holds = [Hold(workload="a0", node="c", reason=BACKOFF), Hold(workload="b0", reason=BACKOFF)]
    plan = make_plan(snapshot, Goal(balance=(), drain=("a",), holds=tuple(holds)))
    assert_only_waits(plan, Throttled.BACKOFF)


def test_a_guest_that_could_make_room_but_for_its_backoff_is_named():
    snapshot = cluster("a b c", *guests(a=[50], b=[30, 30], c=[60]))
    holds = tuple(Hold(workload=key, reason=BACKOFF) for key in ("b0", "b1"))
    assert not make_plan(snapshot, Goal(balance=(), drain=("a",))).unresolved
    plan = make_plan(snapshot, Goal(balance=(), drain=("a",), holds=holds))
    assert_only_waits(plan, Throttled.BACKOFF)
    assert has(plan.unresolved[0].reason, HeldBack.HELD_BACK, workloads=["b0", "b1"])


def test_what_would_stay_impossible_afterwards_is_still_called_so():
    snapshot = cluster("a b", *guests(a=[1, 1], b=[1]), apart("a0", "a1", "b0"))
    [entry] = make_plan(snapshot, Goal(balance=(), holds=(Hold(workload="a0", reason=BACKOFF),))).unresolved
    assert entry.proven
    assert kinds(entry.reason)[2:5] == [Left.IMPOSSIBLE, Proven.TOO_FEW_DOMAINS, Left.COULD_BE_SOFT]
    assert kinds(entry.reason)[5:] == [HeldBack.HELD_BACK, Throttled.BACKOFF]


def test_nodes_barred_after_failures_prove_nothing_and_do_not_pass_for_balanced():
    snapshot = replace(cluster("a b c", *pair(), apart("x", "y")), brake=BrakeState(barred=("b", "c")))
    plan = make_plan(snapshot, Goal(failover=1))
    assert {entry.purpose for entry in plan.unresolved} == {"repair", "failover"}
    assert_only_waits(plan, NodeIs.ARRIVALS_FAILED)
    assert has(plan.verdict, Summary.SPREAD_WITHIN, unmeasured=["b", "c"])


def test_a_drain_claims_nothing_of_the_tolerance():
    plan = make_plan(cluster("a b c", *guests(a=[1], b=[20, 20, 20])), Goal(drain=("a",)))
    [entry] = plan.unresolved
    assert (entry.proven, kinds(entry.reason)) == (False, [Wrong.IMBALANCE, Held.NOT_NEEDED_FOR_DRAIN])


@pytest.mark.parametrize(
    ("state", "said"),
    [
        ("online", [Assumed.TO_BE_DRAINED, Assumed.HAS_TO_LEAVE]),
        ("maintenance", [NodeIs.IN_MAINTENANCE, Wrong.ON_DRAINED_NODE]),
    ],
)
def test_only_a_node_that_is_in_maintenance_is_said_to_be(state, said):
    snapshot = cluster("b", node("a", state=state), guest("x", "a", 1), guest("y", "a", 1, movable=False))
    plan = make_plan(snapshot, Goal(balance=(), drain=("a",)))
    assert [kinds(one.reason)[0] for one in (*plan.moves, *plan.unresolved)] == said


def test_a_node_that_containers_hold_up_is_advised_the_setting_that_frees_them():
    allow = Remedy("guests.move_containers", "always")
    why = Cause(NoBalancing.CONTAINER_RESTARTS, remedies=[allow])
    fixed = [guest(f"vm{n}", "a", 15, movable=False, reason=f"device {n}") for n in range(4)]
    containers = [guest(f"ct{n}", "a", 9, drain_only=True, reason=why) for n in range(4)]
    [entry] = make_plan(cluster("a b", *fixed, *containers), Goal()).unresolved
    assert has(entry.reason, Left.CANNOT_MOVE, workloads=["ct0", "ct1", "ct2", "ct3"])
    assert remedies(entry.reason) == [(allow.setting, allow.value)]


@pytest.mark.parametrize(
    ("parts", "step"),
    [
        ([node("a"), guest("usb", "a", 96, movable=False)], Mend.FREE_THE_WORKLOADS),
        ([node("a", overhead={"memory": 60 * 2**30})], Mend.CUT_THE_OVERHEAD),
    ],
)
def test_a_wider_tolerance_is_no_advice_for_a_node_that_is_held_up(parts, step):
    [entry] = make_plan(cluster("b", *parts), Goal()).unresolved
    assert (kinds(entry.reason)[-1], remedies(entry.reason)) == (step, [])
