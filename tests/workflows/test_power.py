"""Switching hosts off and on."""

import socket
from dataclasses import replace
from unittest.mock import patch

import pytest

from tests.support.causes import has, kinds
from tests.support.simulated import ct, vm
from tests.support.sleeping import Site, is_shutdown
from trimtab.cluster.cluster import InPowerCycle
from trimtab.model.cause import Remedy
from trimtab.model.errors import NotPermitted, Transient
from trimtab.model.kinds.power import MustStayOn, PowerRefusal, PowerStep, PowerTrouble
from trimtab.model.kinds.removal import Gate
from trimtab.model.power import STOP_SECONDS, WAKE_SECONDS
from trimtab.planning.power import power_problems
from trimtab.platforms.proxmox.cpu_history import SAMPLE_SECONDS
from trimtab.simulation.ceph_config import Ceph
from trimtab.simulation.cluster import BackupJob, Replication
from trimtab.simulation.faults import FailedMigration, HttpError, LostReply
from trimtab.workflows.drain import drain, undrain
from trimtab.workflows.power.commands import PowerIsOff


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path).proved("e")


@pytest.fixture
def asleep(site):
    daemon = site.start()
    assert daemon.begin_off("e").ok
    assert kinds([step.cause for step in daemon.poll(2)]) == [PowerStep.NOW_ASLEEP]
    return site


def is_untouched(site):
    return not (site.shutdowns or site.sim.migrations or site.in_maintenance)


def is_in_service(site, name="e"):
    node = site.node(name)
    return (node.state, node.power.stage, site.in_maintenance) == ("online", "awake", [])


@pytest.mark.slow
@pytest.mark.parametrize("controllers", [True, False])
def test_a_host_goes_off_only_once_a_test_has_woken_it(tmp_path, controllers):
    site = Site(tmp_path, controllers=controllers, speed=5)
    assert has(site.start().off("e").verdict, PowerRefusal.NOT_PROVED, node="e")
    assert is_untouched(site)

    report = site.start().test("e")
    assert has(report.verdict, PowerStep.WAKE_PROVED) and report.ok
    assert is_in_service(site) and site.node("e").power.proved
    assert (len(site.shutdowns), site.cluster.guests[100].node) == (1, "e")

    assert site.start().off("e").ok
    node = site.start("elsewhere", power={}).stack.observe().node_by_name["e"]
    assert (node.state, node.power.by, node.in_maintenance) == ("sleeping", "person", None)
    assert node.capacity["memory"] == 100 * 2**30
    assert site.cluster.guests[100].node != "e" and site.cluster.guests[100].running

    assert site.start().on("e").ok
    assert is_in_service(site) and site.cluster.guests[100].node == "e"


@pytest.mark.parametrize("command", ["off", "on", "test"])
def test_nothing_is_switched_without_power_hosts(tmp_path, command):
    with pytest.raises(PowerIsOff) as raised:
        getattr(Site(tmp_path, power={}).start(), command)("e")
    assert has(raised.value.cause, PowerRefusal.NO_POWER_HOSTS)


def test_a_controller_that_does_not_answer_keeps_the_host_on_and_its_proof(site):
    site.wiring["e"] = None
    assert has(site.start().off("e").verdict, PowerRefusal.PROBE_FAILED)
    assert is_untouched(site) and site.node("e").power.proved


def test_another_controller_voids_the_proof(site):
    site.wiring["e"] = "d"
    assert has(site.start().off("e").verdict, PowerRefusal.WAY_CHANGED)
    assert is_untouched(site) and not site.node("e").power.proved


@pytest.mark.slow
def test_a_controller_that_says_off_of_a_running_host_is_refused_even_for_a_test(asleep):
    asleep.wiring["d"] = "e"
    assert has(asleep.start(failover=0).test("d").verdict, PowerRefusal.OTHER_MACHINE)


@pytest.mark.slow
def test_a_controller_that_fails_during_the_drain_keeps_the_host_on(site):
    site.on_request = lambda request: site.sim.migrations and site.wiring.update(e=None)
    assert has(site.start().off("e").verdict, PowerRefusal.PROBE_FAILED)
    assert is_in_service(site) and not site.shutdowns


@pytest.mark.slow
def test_a_host_whose_controller_stays_on_is_not_asleep(site):
    daemon = site.start()
    daemon.begin_off("e")
    site.wiring["e"] = "d"
    assert daemon.poll(2) == []
    [step] = daemon.poll(seconds=STOP_SECONDS)
    assert has(step.cause, PowerTrouble.STILL_POWERED) and not step.ok
    assert (site.node("e").state, site.node("e").power.proved) == ("offline", False)


@pytest.mark.slow
def test_a_host_that_does_not_wake_is_a_problem_and_loses_its_proof(asleep):
    asleep.sim.node_power.unbootable.add("e")
    daemon = asleep.start()
    assert daemon.power.switch_on("e") is None
    assert daemon.poll(seconds=590) == [] and asleep.node("e").state == "sleeping"
    asleep.clock.sleep(20)
    assert has([one.reason for one in power_problems(asleep.snapshot())], PowerTrouble.DID_NOT_WAKE)
    [step] = daemon.poll(2)
    assert has(step.cause, PowerTrouble.DID_NOT_WAKE) and not step.ok
    assert (asleep.node("e").state, asleep.node("e").power.proved) == ("offline", False)


@pytest.mark.slow
def test_a_test_that_the_host_sleeps_through_proves_nothing(tmp_path):
    power = {"hosts": {"e": {"wake": "wol"}}, "wake_timeout": 100}
    site = Site(tmp_path, controllers=False, power=power)
    site.cluster.nodes["e"].hears_wakeonlan = False
    report = site.start().test("e")
    assert has(report.verdict, PowerTrouble.DID_NOT_WAKE) and not report.ok
    site.sim.node_power.switch_on("e")
    site.start().poll(seconds=100)
    assert is_in_service(site) and not site.node("e").power.proved


@pytest.mark.slow
def test_a_host_that_restarts_by_itself_does_not_pass_the_test(tmp_path):
    site = Site(tmp_path, controllers=False).proved("e")
    site.sim.node_power.listeners.append(lambda name, _: site.sim.node_power.switch_on(name))
    assert has(site.start().test("e").verdict, PowerTrouble.DID_NOT_GO_OFF)
    assert is_in_service(site) and not site.node("e").power.proved


@pytest.mark.slow
def test_a_host_switched_on_by_hand_returns_and_its_later_death_is_a_failure(asleep):
    asleep.sim.node_power.switch_on("e")
    asleep.clock.sleep(100)
    assert has([one.reason for one in power_problems(asleep.snapshot())], PowerTrouble.ON_BUT_CLOSED)
    asleep.start("elsewhere", power={}).poll()
    assert is_in_service(asleep) and asleep.node("e").power.proved
    asleep.cluster.nodes["e"].online = False
    assert (asleep.node("e").state, asleep.node("e").in_maintenance) == ("offline", None)


@pytest.mark.slow
def test_a_wake_straight_after_the_shutdown_request_waits_for_the_host_to_go_and_come(site):
    daemon = site.start()
    daemon.begin_off("e")
    daemon.power.switch_on("e")
    assert daemon.poll(seconds=0) == [] and site.node("e").state == "maintenance"
    assert kinds([step.cause for step in daemon.poll(7)]) == [PowerStep.BACK_ON]
    assert is_in_service(site) and len(site.shutdowns) == 1


@pytest.mark.slow
def test_a_shutdown_whose_reply_is_lost_is_not_sent_again(site):
    site.sim.inject(LostReply(path="*/e/status", times=1))
    assert site.start().off("e").ok
    assert (site.node("e").state, len(site.shutdowns)) == ("sleeping", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault", [HttpError(path="*/e/status", method="POST", status=403), FailedMigration(100)], ids=repr
)
def test_a_switch_off_that_fails_leaves_the_host_in_service(site, fault):
    site.sim.inject(fault)
    report = site.start().begin_off("e")
    assert has(report.verdict, PowerStep.LEFT_ON) and not report.ok
    assert is_in_service(site) and site.phase("e") == "up"


@pytest.mark.slow
def test_a_guest_that_arrives_after_the_drain_keeps_the_host_on(site):
    def slow_probe(node):
        if site.cluster.guests[100].node != "e":
            site.cluster.add(vm(101, "e", running=False))
        return probe(node)

    instance = site.start()
    probe, instance.platform.probe = instance.platform.probe, slow_probe
    assert has(instance.off("e").verdict, Gate.WORKLOADS, workloads=["101"])
    assert is_in_service(site) and not site.shutdowns


@pytest.mark.slow
def test_a_guest_that_arrives_with_the_shutdown_has_the_host_woken(site):
    site.on_request = lambda one: is_shutdown(one.method, one.url.path) and site.cluster.add(vm(101, "e"))
    report = site.start().off("e")
    assert has(report.verdict, PowerTrouble.WOKEN_FOR_GUESTS, workloads=["101"]) and not report.ok
    assert is_in_service(site)


@pytest.mark.slow
def test_stopped_guests_and_templates_leave_too(tmp_path):
    site = Site(tmp_path, vm(101, "e", running=False), vm(102, "e", template=True)).proved("e")
    assert site.start().begin_off("e").ok
    assert site.cluster.guests_on("e") == []


@pytest.mark.slow
def test_what_only_a_drain_may_move_needs_one_whose_maintenance_outlasts_the_sleep(tmp_path):
    site = Site(tmp_path, ct(200, "e"), speed=5).proved("e")
    assert has(site.start().off("e").verdict, PowerRefusal.NOT_EMPTIED)
    assert is_untouched(site)
    instance = site.start()
    assert drain(instance.session, replace(instance.settings.goal(), drain=("e",))).ok
    assert site.start().off("e").ok and site.node("e").in_maintenance
    assert has(site.start().on("e").verdict, PowerStep.STAYS_DRAINED)
    assert (site.node("e").state, site.cluster.guests_on("e")) == ("maintenance", [])


@pytest.mark.parametrize(
    ("parts", "options", "kind"),
    [
        ([vm(101, "a"), Replication(101, "e")], {}, MustStayOn.REPLICATES),
        ([Replication(100, "a")], {}, MustStayOn.REPLICATES),
        ([BackupJob("nightly", node="e")], {}, PowerRefusal.NOT_EMPTIED),
        ([], {"nodes": "a b e"}, MustStayOn.NO_SPARE_VOTE),
        ([], {"nodes": "a e", "hosts": "a", "failover": 0}, Gate.QUORUM),
        ([], {"ceph": Ceph.on(["c", "d", "e"])}, Gate.CEPH_MEMBER),
        ([], {"failover": 2}, MustStayOn.NO_SPARE_VOTE),
        ([], {"hosts": "a e"}, MustStayOn.LAST_WAY_IN),
        ([], {"hosts": "e", "failover": 0}, MustStayOn.LAST_WAY_IN),
    ],
)
def test_a_host_that_is_needed_stays_on_and_nothing_moves(tmp_path, parts, options, kind):
    site = Site(tmp_path, *parts, **options).proved("e")
    report = site.start().begin_off("e")
    assert has(report.verdict, kind) and is_untouched(site)


@pytest.mark.slow
def test_a_drain_beforehand_does_not_excuse_the_loss_of_headroom(tmp_path):
    site = Site(tmp_path, *(vm(101 + n, name, gib=60) for n, name in enumerate("abcd"))).proved("e")
    instance = site.start()
    assert drain(instance.session, replace(instance.settings.goal(), drain=("e",))).ok
    assert has(site.start().off("e").verdict, Gate.HEADROOM)


@pytest.mark.slow
def test_room_for_one_failure_is_kept_unless_the_config_says_otherwise(tmp_path):
    site = Site(tmp_path, *(vm(101 + n, name, gib=60) for n, name in enumerate("abcd"))).proved("e")
    assert has(site.start().off("e").verdict, Gate.HEADROOM)
    assert site.start(failover=0).begin_off("e").ok


@pytest.mark.slow
def test_a_sleeping_host_has_no_vote(asleep):
    assert has(asleep.proved("d").start().off("d").verdict, MustStayOn.NO_SPARE_VOTE, left=2, needed=3)


@pytest.mark.slow
def test_the_host_that_trimtab_runs_on_stays_on(site, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "e.example.org")
    assert has(site.start().off("e").verdict, MustStayOn.OWN_HOST)


@pytest.mark.slow
def test_the_client_goes_on_when_its_own_host_is_switched_off(tmp_path):
    site = Site(tmp_path, hosts="e a b", controllers=False, speed=5).proved("e")
    instance = site.start()
    assert instance.off("e").ok and instance.on("e", bring_back=False).ok
    assert is_in_service(site)


@pytest.mark.slow
def test_a_host_is_woken_without_quorum(asleep):
    asleep.cluster.quorate = False
    asleep.sim.node_power.listeners.append(lambda _, phase: setattr(asleep.cluster, "quorate", phase == "up"))
    assert asleep.start().on("e", bring_back=False).ok
    assert is_in_service(asleep)


@pytest.mark.slow
def test_neither_drain_nor_undrain_takes_a_sleeping_host(asleep):
    instance = asleep.start()
    for attempt in (
        lambda: undrain(instance.session, "e", bring_back=True),
        lambda: instance.stack.undrain("e"),
        lambda: drain(instance.session, replace(instance.settings.goal(), drain=("e",))),
    ):
        with pytest.raises(InPowerCycle):
            attempt()
    assert asleep.in_maintenance


@pytest.mark.slow
def test_a_person_takes_over_a_host_that_the_daemon_put_to_sleep(asleep):
    assert asleep.start().off("e").ok
    assert (asleep.node("e").power.by, len(asleep.shutdowns)) == ("person", 1)


def test_a_record_of_a_later_release_is_neither_sleep_nor_proof(site):
    site.cluster.pools["trimtab/power-e"].comment = '{"format": "trimtab-power/2", "proof": "bmc-e"}'
    assert has(site.snapshot().warnings, PowerTrouble.RECORD_UNREAD, node="e")
    assert has(site.start().off("e").verdict, PowerRefusal.NOT_PROVED)


def test_consolidation_spares_no_more_hosts_than_may_sleep(site):
    instance = site.start()
    plan = instance.stack.plan(replace(instance.settings.goal(), consolidate=True, failover=1)).plan
    assert len(plan.switch_off) == 1 and not {"a", "b"} & set(plan.switch_off)
    assert has(plan.verdict, MustStayOn.NO_SPARE_VOTE)


@pytest.mark.slow
@pytest.mark.parametrize(("error", "most"), [(NotPermitted, 1), (Transient, 6)])
def test_a_controller_that_rejects_the_login_is_not_hammered(asleep, error, most):
    def wake(node):
        tries.append(node)
        raise error("wrong password")

    tries, instance = [], asleep.start()
    instance.platform.wake = wake
    report = instance.on("e")
    assert has(report.verdict, PowerTrouble.WAKE_NOT_SENT) and not report.ok
    assert 1 <= len(tries) <= most


def test_a_refusal_advises_the_most_failures_that_the_votes_allow(site):
    verdict = site.start(failover=2).begin_off("e").verdict
    assert list(verdict.find(MustStayOn.NO_SPARE_VOTE).remedies) == [Remedy("failover", 1)]


def test_a_quorum_that_is_relaxed_for_rolls_still_keeps_a_host_on(tmp_path):
    site = Site(tmp_path, nodes="a e", hosts="a", failover=0, search={"relax": ["quorum"]}).proved("e")
    verdict = site.start().begin_off("e").verdict
    assert is_untouched(site) and not verdict.find(Gate.QUORUM).remedies


@pytest.mark.slow
def test_a_host_that_ignores_its_shutdown_needs_a_person(site):
    site.sim.node_power.shut_down = lambda name, comes_back: None
    daemon = site.start()
    daemon.begin_off("e")
    [step] = daemon.poll(seconds=STOP_SECONDS + 1)
    assert has(step.cause, PowerTrouble.DID_NOT_GO_OFF) and not step.ok and is_in_service(site)


@pytest.mark.slow
def test_a_controller_that_falls_silent_does_not_end_a_test_with_the_host_off(site):
    def has_power(node):
        if instance.power.record(node).stage == "asleep":
            raise Transient("the controller does not answer")
        return asked(node)

    instance = site.start()
    asked, instance.platform.has_power = instance.platform.has_power, has_power
    assert instance.test("e", bring_back=False).ok and is_in_service(site)


@pytest.mark.slow
def test_a_second_request_to_wake_gets_its_own_time(asleep):
    with patch.object(asleep.sim.node_power, "switch_on"):
        asleep.start().power.switch_on("e")
    asleep.clock.sleep(WAKE_SECONDS + 1)
    assert asleep.start().on("e", bring_back=False).ok and asleep.node("e").power.proved


@pytest.mark.slow
@pytest.mark.parametrize("command", ["on", "test"])
def test_the_verdict_tells_of_the_host_also_if_its_guests_cannot_be_brought_back(site, command):
    if command == "on":
        site.start().off("e")
    instance = site.start()
    with patch.object(instance.stack, "undrain", side_effect=Transient("no answer")):
        report = getattr(instance, command)("e")
    assert has(report.verdict, PowerStep.BACK_ON) and not report.ok


@pytest.mark.slow
def test_an_idle_guest_whose_history_sleeps_with_its_host_is_unknown_for_one_sample_only(site):
    site.cluster.guests[100].cpu_used = 0
    site.start().begin_off("e")
    site.clock.sleep(2 * SAMPLE_SECONDS)
    assert site.snapshot().workload_by_id["100"].used["cpu"] == 0
