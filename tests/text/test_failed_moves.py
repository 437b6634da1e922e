"""After a migration has failed or hung: the cause, where the guest is, any lock, and the next step."""

import pytest

from tests.support.planning import make_plan
from tests.support.simulated import vm
from tests.support.unattended import World, crowd
from trimtab.cli.views.plan import unresolved_lines
from trimtab.model.goal import Goal
from trimtab.model.plan import Unresolved
from trimtab.simulation.faults import FailedMigration, StuckMigration
from trimtab.text.say import say

UNLOCK = "A migration has left it locked. Make sure that it runs on no other node, then run `qm unlock"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (FailedMigration(), "was lost. It is running on a. See the task's log on a."),
        (FailedMigration(when="crash"), f"It is running on a. {UNLOCK} 100` on a."),
        (FailedMigration(when="late"), "It is running on b. It did move, so do not migrate it again. Check"),
        (StuckMigration(), "the guest is still on a. See the task's log on a, and stop the task if"),
    ],
)
def test_the_log_says_what_to_do(tmp_path, caplog, fault, words):
    with World(tmp_path, "a b", *crowd(count=2, gib=20)) as world:
        world.sim.inject(fault)
        world.start(moves={"timeout": 60}).tick()
    assert any(words in line for line in caplog.messages), caplog.messages


def test_a_later_plan_names_the_lock_that_a_crash_has_left(tmp_path):
    pair = (vm(vmid, "a", tags=["plb_anti_affinity_db"]) for vmid in (100, 101))
    with World(tmp_path, "a b", *pair) as world:
        world.sim.inject(FailedMigration(when="crash"))
        (daemon := world.start()).tick()
        assert not any("unlock" in say(row.detail) for row in daemon.rows())  # it would outlive the lock
        [(platform, _)] = daemon.connect(daemon.settings())
        [left] = make_plan(platform.observe(), Goal()).unresolved
    assert say(left.reason) == (
        "Rule plb_anti_affinity_db is violated. guest-100 (100) and guest-101 (101) share a. "
        f"guest-100 (100) is held back. It is locked (migrate). {UNLOCK} 100` on a. "
        f"guest-101 (101) is held back. It is locked (migrate). {UNLOCK} 101` on a."
    )


def test_a_cause_that_many_share_is_told_once():
    entries = [Unresolved(workload=key, reason="own" if key == "b" else "shared") for key in "abcd"]
    lines = [" ".join(line.plain.split()) for line in unresolved_lines("Left", entries, None)]
    assert lines == ["Left", "a shared", "The same holds for c and d.", "b own", ""]
