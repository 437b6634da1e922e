"""The daemon over a recorded past."""

import numpy as np
import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.causes import has
from tests.support.simulated import ct, vm
from trimtab.config.settings import Settings
from trimtab.model.kinds.contention import Contended
from trimtab.model.plan import Move
from trimtab.model.snapshot import Node, Rule, Snapshot, Workload
from trimtab.replay.balancing import Deeds, ReplayedMigration, replay_balancing, without_gaps
from trimtab.replay.recording import Recording
from trimtab.replay.scores import scored
from trimtab.replay.sources import usage_of

MIDNIGHT, DAY, GIB = 1_767_571_200, 86400, 2**30


def cluster(rules=(), **homes):
    nodes = tuple(Node(name=name, capacity={"memory": 100}) for name in "ab")
    workloads = tuple(Workload(id=key, node=node, cost=60) for key, node in homes.items())
    return Snapshot(nodes=nodes, workloads=workloads, rules=rules)


def usage(step=300, **series):
    return Recording(MIDNIGHT, step, {(key, "memory"): np.array(one, float) for key, one in series.items()})


def test_a_node_is_overloaded_for_a_minute_of_reaction_and_until_the_migration_ends():
    snapshot, used = cluster(x="a", y="a"), usage(x=[50] * 12, y=[45] * 12)
    made = replay_balancing(snapshot, used, Settings(daemon={"observe_only": True}), MIDNIGHT)
    assert [(one.began - MIDNIGHT, one.ended - one.began) for one in made.migrations] == [(60, 60)]
    score = scored(snapshot, used, ["memory"], made, MIDNIGHT)[0]
    assert (score.overloaded_node_minutes, score.mean_spread) == (2, {"memory": (2 * 95 + 58 * 5) / 60})
    assert scored(snapshot, used, ["memory"], Deeds(), MIDNIGHT)[0].overloaded_node_minutes == 60


def test_rules_hold_in_a_replay():
    snapshot = cluster((Rule(name="pair", kind="together", workloads=("x", "y")),), x="a", y="a")
    assert replay_balancing(snapshot, usage(x=[50] * 4, y=[45] * 4), Settings(), MIDNIGHT).migrations == []


def test_a_bounce_is_a_second_move_within_a_day():
    def moved(after, source, target):
        return ReplayedMigration(
            Move(workload="x", source=source, target=target), MIDNIGHT + after, MIDNIGHT + after + 1, 7
        )

    made = [moved(0, "a", "b"), moved(DAY - 1, "b", "a"), moved(2 * DAY, "a", "b")]
    score = scored(cluster(x="a"), usage(DAY, x=[1, 1, 1]), ["memory"], Deeds(made), MIDNIGHT)[0]
    assert (score.migrations, score.bounces, score.bytes_moved) == (3, 1, 21)


def test_a_gap_keeps_the_value_before_it():
    filled = without_gaps(usage(x=[np.nan, 1, np.nan, 3], y=[np.nan] * 4))
    assert {key: one.tolist() for key, one in filled.series.items()} == {("x", "memory"): [1, 1, 1, 3]}


@pytest.mark.parametrize(("use_history", "is_overloaded"), [(True, False), (False, True)])
def test_from_their_past_the_nightly_jobs_are_parted_before_they_start(use_history, is_overloaded):
    steps = 6 * 48 + 12
    nightly = [48 if 8 <= step % 48 < 16 else 5 for step in range(steps)]
    snapshot, used = cluster(x="a", y="a", z="b"), usage(1800, x=nightly, y=nightly, z=[10] * steps)
    start = used.after_warm_up(6)
    made = replay_balancing(snapshot, used, Settings(daemon={"use_history": use_history}), start)
    assert len(made.migrations) == 1
    assert has(made.migrations[0].move.reason, Contended.SAVES_OVERLOAD, node="a")
    assert (made.migrations[0].began > start + 8 * 1800) == is_overloaded
    assert bool(scored(snapshot, used, ["memory"], made, start)[0].overloaded_node_minutes) == is_overloaded


@pytest.mark.parametrize(("version", "hours"), [("9.2", 72), ("8.4", 34.5)])
def test_a_cluster_has_a_history_of_its_own(version, hours):
    rig = Rig(vm(100, "a", 8), ct(200, "b", 2), version=version)
    snapshot = rig.platform.observe()
    used = usage_of(rig.platform, snapshot, rig.clock.time() - 3 * DAY)
    assert (used.step, (used.end - used.start) / 3600) == (1800, pytest.approx(hours, abs=0.5))
    for workload in snapshot.workloads:
        for resource in ("memory", "cpu"):
            assert used.series[workload.id, resource] == pytest.approx(workload.used[resource], rel=0.01)
