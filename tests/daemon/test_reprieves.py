"""What the daemon leaves alone for a while: a person's migrations, and a node that has failed."""

import pytest

from tests.support.causes import has, made
from tests.support.simulated import vm
from tests.support.sleeping import Agreeing
from tests.support.unattended import OLD_LOGIN, OLD_USER, crowd, evenly
from trimtab.cluster.emptied_nodes import EmptiedNodes
from trimtab.cluster.stack import Stack
from trimtab.execution.events import Notice
from trimtab.model.clock import HOUR
from trimtab.model.goal import Goal
from trimtab.model.kinds.daemon import DaemonState, Throttled
from trimtab.model.kinds.run import Leader
from trimtab.platforms.proxmox.boots import downtime_after
from trimtab.platforms.proxmox.tasks import migration_tasks, requested_moves
from trimtab.simulation.cluster import Node
from trimtab.simulation.faults import NodeLoss
from trimtab.simulation.ha_config import HaResource
from trimtab.workflows.apply import apply
from trimtab.workflows.session import WorkflowSession

PROMPT = {"sustain": 0, "settle": 0}
slow = pytest.mark.slow


def by_hand(w, targets):
    for vmid, target in targets.items():
        path = f"/nodes/{w.cluster.guests[vmid].node}/qemu/{vmid}/migrate"
        w.sim.client().post(path, data={"target": target, "online": 1}).raise_for_status()


@pytest.fixture
def emptied(world):
    """A person has emptied a, under the eyes of the daemon."""

    def start(*parts, in_ha=(), **daemon):
        w = world("a b c", *evenly("abc"), *parts)
        w.cluster.ha |= {vmid: HaResource() for vmid in in_ha}
        one = w.start(daemon=PROMPT | daemon)
        one.tick()
        by_hand(w, dict(zip(w.on("a"), "bcbc", strict=False)))
        one.after(100)
        return w, one

    return start


@slow
@pytest.mark.parametrize("given", [{}, {"objective": "balance"}, {"in_ha": range(100, 104)}], ids=str)
def test_a_node_that_a_person_has_emptied_is_not_filled_for_hours(emptied, given):
    w, one = emptied(**given)
    assert has(one.after(3 * HOUR), Throttled.EMPTIED_BY_HAND, node="a")
    assert (w.on("a"), len(w.moved)) == ([], 4)
    one.after(HOUR)
    assert len(w.on("a")) == 4


@slow
@pytest.mark.parametrize("objective", ["contention", "balance"])
def test_an_overload_that_nothing_else_relieves_may_use_that_node(emptied, objective):
    w, one = emptied(objective=objective)
    w.use(200, 45)
    w.use(300, 36)
    one.after(60)
    assert {one.source for one in w.sim.migrations if one.target == "a"} == {"b"}


@slow
def test_so_may_a_drain(emptied):
    w, one = emptied()
    w.maintain("b")
    one.after(60)
    assert w.on("b") == []


def command(w, machine, **sections):
    """What a one-off command of that machine runs with."""
    return WorkflowSession(Stack(w.start(machine, **sections).open_cluster()), Agreeing())


@pytest.fixture
def applied(world):
    """`apply --drain a` has run beside the daemon."""

    def start(machine="one", **daemon):
        w = world("a b c", *evenly("abc"))
        one = w.start(daemon=PROMPT | {"rest": 0} | daemon)
        one.tick()
        one.daemon.close()
        assert apply(command(w, machine), goal=Goal(drain=("a",))).ok
        return w, w.start(daemon=PROMPT | {"rest": 0} | daemon)

    return start


@slow
@pytest.mark.parametrize("machine", ["one", "another"])
def test_a_node_that_apply_has_emptied_is_not_filled_for_hours(applied, machine):
    w, one = applied(machine)
    assert has(one.after(3 * HOUR), Throttled.EMPTIED_BY_APPLY, node="a")
    assert w.on("a") == []
    one.after(HOUR)
    assert len(w.on("a")) == 4
    assert not [name for name in w.leases if "daemon" not in name]


@slow
@pytest.mark.parametrize("end", ["restart", "undrain"])
def test_until_it_has_restarted_or_been_undrained(applied, end):
    w, one = applied(probation=0)
    if end == "restart":
        w.sim.inject(NodeLoss(node="a", seconds=100))
    else:
        w.start("another").open_cluster().undrain("a")
    one.after(200)
    assert len(w.on("a")) == 4


def held(w, machine="one"):
    return sorted(EmptiedNodes(w.start(machine).open_cluster().context).recent())


@slow
def test_a_plan_that_has_gone_stale_during_the_question_holds_no_node(world):
    w = world("a b c", *evenly("abc"))
    session = command(w, "one")
    saved = session.stack.plan(Goal(drain=("a",))).plan
    session.frontend.confirm = lambda question: w.cluster.guests.pop(100)
    report = apply(session, saved)
    assert not (report.ok or report.moves or held(w))


@slow
def test_the_cooldown_of_a_commands_config_does_not_decide_what_the_daemon_holds(applied):
    w, one = applied(manual_cooldown=24 * HOUR)
    w.sim.clock.sleep(5 * HOUR)
    assert apply(command(w, "laptop"), goal=Goal(drain=("b",))).moves
    note = EmptiedNodes(one.open_cluster().context)
    assert sorted(note.recent()) == ["a", "b"]
    w.start("laptop").open_cluster().undrain("a")
    assert sorted(note.recent()) == ["b"]


@slow
def test_a_login_without_pools_is_warned_once_and_can_undrain(world):
    w, told = world("a b c", *evenly("abc"), OLD_USER), []
    cluster = w.start(proxmox=OLD_LOGIN).open_cluster(listener=told.append)
    assert apply(WorkflowSession(Stack(cluster), Agreeing()), goal=Goal(drain=("a",))).ok
    notices = [one.text for one in told if isinstance(one, Notice)]
    assert (sum(has(one, Leader.NO_COMMAND_LEASE) for one in notices), held(w)) == (1, ["a"])
    cluster.undrain("a")
    assert held(w) == []


@slow
def test_what_such_a_login_once_noted_does_not_hide_later_notes_from_the_daemon(world):
    w = world("a b c", *evenly("abc"), OLD_USER)
    assert apply(command(w, "one", proxmox=OLD_LOGIN), goal=Goal(drain=("a",))).ok
    w.sim.clock.sleep(5 * HOUR)
    (one := w.start(daemon=PROMPT)).tick()
    one.daemon.close()
    assert apply(command(w, "laptop"), goal=Goal(drain=("b",))).ok
    assert held(w) == ["b"]


@slow
def test_a_guest_that_a_person_has_moved_stays_while_others_are_levelled(world):
    w = world("a b c", vm(100, "a", 25), *crowd(count=4, first=101), *evenly("bc", first=200))
    one = w.start(daemon=PROMPT | {"objective": "balance"}, balance={"tolerance": 25})
    one.tick()
    by_hand(w, {200: "a"})
    assert made(one.after(100))
    assert 200 in w.on("a")
    assert {migration.target for migration in w.sim.migrations[1:]} == {"c"}


@slow
def test_a_hard_rule_that_a_person_breaks_is_repaired(world):
    w = world("a b", vm(100, "a", tags=["plb_anti_affinity_x"]), vm(200, "b", tags=["plb_anti_affinity_x"]))
    one = w.start(daemon=PROMPT)
    one.tick()
    by_hand(w, {100: "b"})
    one.after(100)
    assert len(w.on("a")) == len(w.on("b")) == 1


@slow
@pytest.mark.parametrize("machine", ["one", "another"])
def test_what_trimtab_has_moved_is_no_persons_move(world, machine):
    w = world("a b c", *evenly("abc"))
    one = w.start(daemon=PROMPT | {"rest": 0})
    one.tick()
    one.daemon.close()
    other = w.start(machine, nodes={"maintenance": "a"})
    assert made(other.tick()) == 4
    other.daemon.close()
    w.start(daemon=PROMPT | {"rest": 0}).after(100)
    assert len(w.on("a")) == 4


@slow
def test_nor_is_what_another_leader_moved_while_this_one_stood_by(world):
    w = world("a b c", *evenly("abc", 1, gib=20))
    one = w.start(daemon=PROMPT)
    one.tick()
    other = w.start("another", nodes={"maintenance": "a"})
    assert made(other.after(91)) == 1
    assert has(one.tick(), DaemonState.STANDING_BY)
    other.daemon.close()
    assert made(one.tick()) == 1


def test_only_a_login_that_cannot_be_trimtabs_proves_a_person_and_ha_asks_for_nothing():
    def task(kind, vmid, login, **more):
        return {"upid": f"UPID:a:1:1:{vmid:X}:{kind}:{vmid}:{login}:", "endtime": 1, "status": "OK"} | more

    rows = [
        task("qmigrate", 100, "ann@pve"),
        task("qmigrate", 101, "trimtab@pve"),
        task("vzmigrate", 102, "other@pve!token"),
        task("qmigrate", 103, "ann@pve", status="migration aborted"),
        task("qmigrate", 200, "root@pam"),
        task("hamigrate", 201, "root@pam"),
        task("qmigrate", 201, "root@pam"),
    ]
    found = requested_moves(migration_tasks(rows), {"200", "201"}, "trimtab@pve")
    assert [(one.workload, one.by_person) for one in found] == [
        ("100", True),
        ("101", False),
        ("102", False),
        ("201", True),
    ]


@slow
@pytest.mark.parametrize("started", ["before", "afterwards"])
def test_a_node_that_has_crashed_is_filled_only_after_an_hour(world, started):
    w = world("a b c", *evenly("bc", first=200))
    w.sim.inject(NodeLoss(node="a", seconds=100))
    one = w.start(daemon=PROMPT)
    if started == "before":
        one.tick()
    assert has(one.after(200), Throttled.ON_PROBATION, node="a")
    one.after(HOUR - 200)
    assert w.moved == []
    assert made(one.after(200))


@slow
def test_so_is_one_that_was_only_cut_off(world):
    w = world("a b c", *evenly("bc", first=200))
    w.cluster.nodes["a"].online = False
    one = w.start(daemon=PROMPT)
    one.after(60)
    w.cluster.nodes["a"].online = True
    w.sim.advance()
    assert has(one.after(60), Throttled.ON_PROBATION, node="a")


@slow
@pytest.mark.parametrize("how", ["rebooted", "joined", "repaired"])
def test_other_nodes_that_come_up_are_filled_at_once(world, how):
    w = world("b c" if how == "joined" else "a b c", *evenly("bc", first=200))
    if how == "rebooted":
        w.sim.client().post("/nodes/a/status", data={"command": "reboot"}).raise_for_status()
    elif how == "repaired":
        w.sim.inject(NodeLoss(node="a", seconds=60))
        w.maintain("a")
    one = w.start(daemon=PROMPT)
    one.after(30)
    if how == "joined":
        w.cluster.add(Node("a", online=False))
        w.sim.advance()
    one.after(60)
    w.cluster.nodes["a"].online, w.cluster.nodes["a"].maintenance = True, False
    w.sim.advance()
    one.after(60)
    assert w.on("a")


@pytest.mark.parametrize(
    ("tasks", "downtime"),
    [
        ({}, "unknown"),
        ({9990: "startall"}, "unknown"),
        ({10: "startall", 9000: "stopall", 9001: "qmshutdown", 9990: "startall"}, "orderly"),
        ({10: "stopall", 100: "startall"}, "crash"),
        ({5000: "aptupdate"}, "crash"),
        ({100: "stopall", 9000: "aptupdate"}, "crash"),
    ],
)
def test_the_tasks_before_a_boot_tell_a_shutdown_from_a_crash(tasks, downtime):
    assert downtime_after([{"starttime": at, "type": kind} for at, kind in tasks.items()], 10000) == downtime
