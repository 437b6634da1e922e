"""Whole sentences, as real plans give them."""

from dataclasses import replace

import pytest

from tests.support.ceilings import with_ceilings
from tests.support.clusters import apart, cluster, guest, guests, node, together
from tests.support.planning import make_plan
from trimtab.model.goal import Goal
from trimtab.model.pressure import Limits, PressureGoal
from trimtab.model.snapshot import BrakeState, Pin, Pressure
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS, FLAGS

PIN = Pin(nodes=("a",), reason="only a has storage fast", name="storage")
DRAIN = Goal(drain=("a",), balance=())
STALLED, CALM = ({"memory": Pressure(some=x, full=x, some_spikes=x, full_spikes=x)} for x in (9, 0))
BY_PRESSURE = Goal(pressure=PressureGoal(nodes={"memory": Limits(full=1, some=2, spikes=5)}))
LOPSIDED = cluster("a b", *guests(a=[20, 20]))
CASES = {
    "balance": (replace(LOPSIDED, platform="proxmox"), Goal()),
    "evictions": (replace(LOPSIDED, platform="kubernetes"), DRAIN),
    "balanced": (cluster("a b", *guests(a=[20], b=[22])), Goal()),
    "threshold": (LOPSIDED, Goal(threshold=80)),
    "budget": (LOPSIDED, Goal(max_moves=0)),
    "giant": (cluster("a b", guest("db", "a", 90)), Goal()),
    "no room": (cluster("a b c", *guests(a=[20], b=[94], c=[94])), DRAIN),
    "making room": (cluster("a b c", *guests(a=[40], b=[50, 20], c=[72])), DRAIN),
    "unmovable": (cluster("a b", guest("usb", "a", 4, movable=False, reason="it has a USB device")), DRAIN),
    "pinned": (cluster("a b", guest("x", "a", 4, pins=(PIN,))), DRAIN),
    "relaxed": (cluster("a b", guest("x", "a", 4, pins=(PIN,))), replace(DRAIN, relax=("storage",))),
    "ceiling": (with_ceilings(cluster("a b", *guests(a=[10], b=[88]))), DRAIN),
    "anti-affinity": (cluster("a b", *guests(a=[1, 2, 3]), apart("a0", "a1", "a2", name="web")), Goal()),
    "conflict": (
        cluster("a b", *guests(a=[1, 1]), together("a0", "a1", name="app"), apart("a0", "a1", name="ha")),
        Goal(),
    ),
    "over a limit": (cluster("a b", *guests(a=[60, 30, 12])), Goal(balance=())),
    "headroom": (cluster("a b c", *guests(a=[55], b=[40, 15], c=[40, 15])), Goal(failover=1)),
    "headroom given up": (cluster("a b c", *guests(a=[10], b=[50], c=[50])), replace(DRAIN, failover=1)),
    "consolidation": (cluster("a b c", *guests(a=[5], b=[10], c=[20])), Goal(consolidate=True)),
    "failback": (
        cluster("a b", *guests(a=[50], b=[60, 5])),
        Goal(bring_back={"b0": "a", "b1": "a"}, balance=()),
    ),
    "pressure": (
        cluster("", node("a", pressure=STALLED), node("b", pressure=CALM), *guests(a=[5])),
        BY_PRESSURE,
    ),
    "pressure everywhere": (cluster("", node("a", pressure=STALLED), node("b"), *guests(a=[5])), BY_PRESSURE),
    "paused": (replace(LOPSIDED, brake=BrakeState(paused=True)), Goal()),
}
EXPECTED = {
    "balance": [
        "1 migration. Memory spread: 40.0 -> 0.0 points, within the tolerance of 10.",
        "Memory is at 40% on a and 0% on b.",
    ],
    "evictions": [
        "2 evictions. a will be empty.",
        "a is to be drained.",
    ],
    "balanced": [
        "Nothing to move. Memory spread: 2.0 points, within the tolerance of 10.",
    ],
    "threshold": [
        (
            "Nothing to move. Memory balancing starts once a node reaches the threshold of 80%. a is "
            "highest at 40%, and the spread is 40.0 points."
        ),
    ],
    "budget": [
        (
            "Nothing is moved. Memory spread: 40.0 points, above the tolerance of 10. The budget cut the "
            "plan short."
        ),
        (
            "Memory spread is 40 points (a 40%, b 0%), above the tolerance of 10. The move budget is used"
            " up. To allow more, raise --max-moves."
        ),
    ],
    "giant": [
        "No move helps. Memory spread: 90.0 points, above the tolerance of 10.",
        (
            "Memory spread is 90 points (a 90%, b 0%), above the tolerance of 10. No plan can solve this."
            " db alone takes 90% of a. Use smaller workloads or, to accept this spread, pass --tolerance 90."
        ),
    ],
    "no room": [
        "No move helps. 1 workload cannot leave a.",
        (
            "It has to leave a. No plan can solve this. Even with all their free room, "
            "the other nodes need 8 GiB more memory. It needs 14 GiB more memory on b or c."
        ),
    ],
    "making room": [
        "2 moves. a will be empty.",
        "It makes room on b for a0.",
    ],
    "unmovable": [
        "No move helps. 1 workload cannot leave a.",
        "It has to leave a. No plan can solve this: it has a USB device.",
    ],
    "pinned": [
        "No move helps. 1 workload cannot leave a.",
        (
            "It has to leave a. No plan can solve this. No node that it may go to is"
            " available: only a has storage fast. To lift the conflict, pass --relax storage."
        ),
    ],
    "relaxed": [
        "1 move. a will be empty. 1 constraint is still violated.",
        "a is to be drained. This violates a node preference (storage): only a has storage fast.",
        ("b is not one of its preferred nodes: only a has storage fast. This plan only empties nodes."),
    ],
    "ceiling": [
        "No move helps. 1 workload cannot leave a.",
        (
            "It has to leave a. No plan can solve this. Even with all their free room, "
            "the other nodes need 3 GiB more memory. It needs 3 GiB more memory on b. A drain fills no "
            "node above its ceiling of 95% memory. Free some memory, or raise --fill."
        ),
    ],
    "anti-affinity": [
        (
            "1 move. Memory spread: 6.0 -> 4.0 points, within the tolerance of 10. 1 constraint is still "
            "violated."
        ),
        "Rule web wants it apart from a1 and a2.",
        (
            "Rule web is violated. a1 and a2 share a. No plan can solve this. a0, a1 and a2 have only 2 "
            "nodes open to them. Change the constraint, or pass --relax web to make it soft."
        ),
    ],
    "conflict": [
        (
            "No move helps. Memory spread: 2.0 points, within the tolerance of 10. 1 constraint is still "
            "violated."
        ),
        (
            "Rule ha is violated. a0 and a1 share a. No plan can solve this. It conflicts with rule app. "
            "To lift the conflict, pass --relax app."
        ),
    ],
    "over a limit": [
        "1 move.",
        "a is 2 GiB over its limit of used memory.",
    ],
    "headroom": [
        "1 move. Memory spread: 0.0 -> 30.0 points, above the tolerance of 10.",
        "It lets a0 restart if a fails.",
        (
            "Memory spread is 30 points (c 70%, b 40%), above the tolerance of 10. The moves found to "
            "balance it would lose the failover headroom of a."
        ),
    ],
    "headroom given up": [
        (
            "1 move. a will be empty. 2 nodes have no failover headroom. This plan gives up the failover "
            "headroom of b and c."
        ),
        "a is to be drained.",
        (
            "There is no headroom for a failure of b. Restarting b0 needs 10 GiB more memory on c. No "
            "plan can solve this."
        ),
    ],
    "consolidation": [
        (
            "1 move. a could be switched off. Other nodes have to stay. Without a and b the cluster would "
            "lose quorum: it needs 2 of 3 votes and would have 1. To accept that, pass --relax quorum."
        ),
        "a can be spared.",
    ],
    "failback": [
        "1 move. 1 workload cannot return.",
        "It was on a before the drain.",
        "It cannot return to a. It needs 15 GiB more memory on a.",
    ],
    "pressure": [
        "1 move. This eases the pressure on a.",
        (
            "a is under memory pressure (some 9%, full 9%, spikes 9%). The pressure on a0 is unknown. The"
            " pressure on b is: some 0%, full 0%, spikes 0%."
        ),
    ],
    "pressure everywhere": [
        "No move helps. a stays under pressure. The memory pressure on b is unknown.",
        (
            "a is under memory pressure (some 9%, full 9%, spikes 9%). No other node can take its load. "
            "The pressure on b is unknown."
        ),
    ],
    "paused": [
        (
            "Optional moves are stopped. Nothing is moved. Memory spread: 40.0 points, above the "
            "tolerance of 10."
        ),
        ("Memory spread is 40 points (a 40%, b 0%), above the tolerance of 10. Optional moves are stopped."),
    ],
}


def sentences(plan, voice=FLAGS):
    return [
        say(one, voice)
        for one in (plan.verdict, *(each.reason for each in (*plan.moves[:1], *plan.unresolved[:1])))
    ]


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_the_first_move_and_the_first_thing_left(name):
    assert sentences(make_plan(*CASES[name])) == EXPECTED[name]


def test_the_daemon_is_advised_keys():
    assert sentences(make_plan(*CASES["giant"]), CONFIG_KEYS)[-1].endswith("set balance.tolerance: 90.")
    assert sentences(make_plan(*CASES["budget"]), CONFIG_KEYS)[-1].endswith(
        "raise daemon.moves_per_hour or search.max_moves."
    )


def test_a_drain_of_an_empty_node_does_not_claim_that_no_move_would_help():
    plan = make_plan(cluster("a b c", *guests(a=[20, 20])), Goal(drain=("c",)))
    assert plan.unresolved
    assert say(plan.verdict).startswith("Nothing to move.")
