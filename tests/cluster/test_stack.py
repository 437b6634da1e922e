"""Guests that cannot leave a drained host: simulated hosts on a virtual clock, and a fake cluster inside."""

import itertools
from dataclasses import replace

import pytest

from tests.support.causes import has, quoted
from tests.support.fake_platform import AlarmClock, FakePlatform, cluster, guest
from tests.support.operating import Killed
from tests.support.rolling import FakeCommand
from tests.support.simulated import DirectTransport, Intercepted, cluster_of, vm
from tests.support.unattended import LOGIN
from trimtab.cluster.cluster import history
from trimtab.cluster.stack import Stack
from trimtab.config.settings import Settings
from trimtab.daemon.loop import Daemon
from trimtab.execution.report import Outcome
from trimtab.model.goal import Goal
from trimtab.model.kinds.roll import RollObstacle
from trimtab.model.kinds.run import HostDrainStep, MoveEvent
from trimtab.model.plan import Move
from trimtab.model.snapshot import Machine
from trimtab.platforms.atomic import write_atomically
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.cluster import Mapping
from trimtab.simulation.faults import FailedMigration, HttpError, IgnoredShutdown, LostReply
from trimtab.simulation.ha_config import HaResource
from trimtab.simulation.simulator import Simulator
from trimtab.workflows.roll.options import RollOptions
from trimtab.workflows.roll.runner import carry_out
from trimtab.workflows.roll.state import RollState, RollStore

pytestmark = pytest.mark.slow

DRAIN = Goal(balance=(), drain=("a",))


class World:
    """The node gpu, in guest 100 on a, cannot move while it runs."""

    def __init__(self, folder, *others, **fields):
        self.clock, self.gpu = AlarmClock(), vm(100, "a", name="gpu", config={"hostpci0": "mapping=card"})
        parts = (self.gpu, vm(101, "b", name="w"), Mapping("card", {"a", "b"}))
        self.sim = Simulator(cluster_of("a b c", *parts, *others, **fields), self.clock)
        self.clock.after_sleep.append(self.sim.advance)
        self.inner = FakePlatform(cluster(["gpu", "w"], guest("pod", "gpu")), self.clock)
        self.settings = Settings(
            proxmox=LOGIN, kubernetes={"in_cluster": True}, layers={"shut_down": True}, state_dir=folder
        )
        self.boundary = lambda: None  # on either side of each request that changes the hosts

    def platform(self):
        def send(request):
            self.request = request
            is_change = request.method != "GET" and "/ticket" not in request.url.path
            boundary = self.boundary if is_change else lambda: None
            boundary()
            reply = DirectTransport(self.sim, self.clock).handle_request(request)
            boundary()
            return reply

        platform = ProxmoxPlatform(self.settings, self.clock, Intercepted(send))
        platform.inner = self.inner
        return platform

    def command(self):
        stack = Stack.open(self.platform(), self.settings, self.clock)
        stack.adopt()
        return stack

    def drain(self):
        stack = self.command()
        return stack.drain(stack.plan(DRAIN).plan)

    def undrain(self):
        return self.command().undrain("a")

    def roll(self, *groups, named=(), command=lambda: None, resume=False, **options):
        """Returns the verdict, and the nodes for which the command ran."""
        fake = FakeCommand(self.clock, lambda _: command())
        roll_options = RollOptions(
            goal=Goal(),
            command=fake,
            settle=0,
            shutdowns=frozenset(named),
            **{"restarts": False, "timeout": 5} | options,
        )
        record = RollState(command="", began_at=0, groups=tuple(map(tuple, groups)))
        store = RollStore(self.settings.state_dir / "roll.json", write_atomically)
        record = (resume and store.load()) or record
        return carry_out(self.command(), store, record, roll_options).verdict, fake.calls

    @property
    def state(self):
        return self.gpu.running, self.gpu.node, self.inner.recorded

    @property
    def switched(self):
        paths = (one.path for one in self.sim.requests if one.method == "POST" and "/status/" in one.path)
        return [path.rpartition("/")[2] for path in paths]


@pytest.mark.parametrize(("ha", "loses_replies"), [({}, True), ({100: HaResource("ignored")}, False)])
def test_a_guest_is_shut_down_once_stays_and_is_started_once(tmp_path, ha, loses_replies):
    w = World(tmp_path, ha=ha)
    if loses_replies:
        w.sim.inject(LostReply(path="*/status/s*"))
    assert w.drain().ok
    assert (w.state, w.inner.places()) == ((False, "a", {"gpu"}), {"pod": "w"})
    assert w.drain().ok
    assert not w.undrain().still_in_maintenance
    assert (w.state, w.switched) == ((True, "a", set()), ["shutdown", "start"])
    assert [entry.move.action for entry in history(w.settings, workload="gpu")] == ["start", "shut-down"]
    w.gpu.running = False
    w.undrain()
    assert w.switched == ["shutdown", "start"]


def test_a_guest_that_will_not_go_down_fails_the_drain_and_is_not_forced(tmp_path):
    w = World(tmp_path)
    w.sim.inject(IgnoredShutdown(100))
    report = w.drain()
    assert (report.ok, "got timeout" in quoted(report.verdict)) == (False, True)
    w.undrain()
    assert (w.state, w.switched) == ((True, "a", set()), ["shutdown"])


def test_no_guest_goes_down_for_a_drain_that_has_failed(tmp_path):
    w = World(tmp_path)
    w.sim.cluster.guests[101].node = "a"
    w.sim.inject(FailedMigration(101))
    assert has(w.drain().verdict, HostDrainStep.OTHERS_NOT_GONE, workloads=["101"])
    assert w.switched == []


def test_a_roll_shuts_down_only_what_it_has_named(tmp_path):
    w = World(tmp_path)
    verdict, ran = w.roll("a")
    assert (
        has(verdict, RollObstacle.CANNOT_BE_DRAINED, workload="100"),
        ran,
        w.switched,
        w.inner.requests,
    ) == (True, [], [], [])
    assert (w.roll("a", named=["100"])[1], w.switched) == (["a"], ["shutdown", "start"])


def test_a_roll_does_not_begin_blind_to_the_inner_cluster(tmp_path):
    w = World(tmp_path)
    w.inner.down = {"observe"}
    verdict, ran = w.roll("b")
    assert (has(verdict, HostDrainStep.INNER_UNREADABLE), ran, w.sim.migrations) == (True, [], [])


def test_a_roll_stops_when_an_inner_node_is_lost(tmp_path):
    w = World(tmp_path)

    def lose():
        w.inner.nodes["w"] = replace(w.inner.nodes["w"], state="offline", machine=Machine(ready=False))

    verdict, ran = w.roll("b", "c", command=lose)
    assert (has(verdict, RollObstacle.INNER_NODE_UNREADY, node="w"), ran) == (True, ["b"])


def test_a_consolidation_that_meets_a_failure_bends_no_rule(tmp_path):
    w = World(tmp_path, vm(102, "c", gib=30))
    w.inner.nodes = {
        name: replace(node, machine=Machine(roles=("control-plane",))) for name, node in w.inner.nodes.items()
    }
    w.sim.inject(FailedMigration(101, times=1))
    stack = w.command()
    plan = stack.plan(Goal(consolidate=True)).plan
    assert plan.destinations == {"101": "c"}
    assert not stack.apply(plan).ok
    assert w.sim.cluster.guests[101].node == "b"


def test_a_locked_guest_is_left_alone(tmp_path):
    w = World(tmp_path)
    w.gpu.lock = "backup"
    assert not w.drain().ok
    assert (w.state, w.switched, w.inner.requests) == ((True, "a", set()), [], [])


def test_what_undrain_could_not_do_the_next_one_does(tmp_path):
    w = World(tmp_path)
    w.drain()
    w.sim.inject(HttpError(path="*/status/start", status=403, times=1))
    w.inner.down = {"observe"}
    verdict = (ended := w.undrain()).verdict
    assert ended.still_in_maintenance
    assert has(verdict, MoveEvent.POWER_FAILED, action="start")
    assert has(verdict, HostDrainStep.STILL_DRAINED, node="gpu")
    w.inner.down = set()
    assert w.command().find_drained("a") == ("a", False)
    assert not w.undrain().still_in_maintenance
    assert w.state == (True, "a", set())


@pytest.mark.parametrize("step", ["shutdown", "start"])
@pytest.mark.parametrize("is_sent", [False, True])
def test_undrain_undoes_all_after_a_kill_around_either_request(tmp_path, step, is_sent):
    w, calls = World(tmp_path), itertools.count()

    def kill():
        rows = history(w.settings, workload="gpu", limit=1)
        is_next = rows and (rows[0].state, rows[0].move.action.replace("-", "")) == ("running", step)
        if is_next and next(calls) == is_sent:
            raise Killed

    w.boundary = kill
    with pytest.raises(Killed):
        (w.drain(), w.undrain())
    assert (step in w.switched) == is_sent
    assert not w.undrain().still_in_maintenance
    assert w.state == (True, "a", set())
    assert w.switched == ([] if (step, is_sent) == ("shutdown", False) else ["shutdown", "start"])


def test_the_daemon_drains_a_host_while_the_inner_cluster_is_down(tmp_path):
    w = World(tmp_path)
    w.inner.down, w.sim.cluster.nodes["b"].maintenance = {"observe"}, True
    daemon = Daemon(lambda: w.settings, lambda settings: [(w.platform(), settings)], w.clock)
    daemon.tick()
    daemon.close()
    assert w.sim.cluster.guests[101].node != "b"
    assert quoted(daemon.reporter.status.verdict.find(HostDrainStep.INNER_UNREADABLE)) == "no host answers"


def test_the_daemon_empties_a_node_whose_guest_is_stranded_and_shuts_nothing_down(tmp_path):
    w = World(tmp_path)
    w.sim.cluster.nodes["a"].maintenance = True
    daemon = Daemon(lambda: w.settings, lambda settings: [(w.platform(), settings)], w.clock)
    daemon.tick()
    daemon.close()
    assert (w.inner.places(), w.switched) == ({"pod": "w"}, [])


def test_a_pod_whose_move_is_overdue_stays_in_the_status_and_alerts_once(tmp_path):
    w, alerts = World(tmp_path), []
    w.inner.fault, w.inner.recorded = lambda move: "hang", {"gpu"}
    w.settings = w.settings.model_copy(update={"moves": w.settings.moves.model_copy(update={"timeout": 5})})
    daemon = Daemon(lambda: w.settings, lambda given: [(w.platform(), given)], w.clock, alert=alerts.append)
    for _ in range(6):
        w.clock.sleep(daemon.tick())
        assert [move.workload for move in daemon.reporter.status.in_flight] == ["pod"]
    daemon.close()
    assert [alert["event"] for alert in alerts].count("overdue") == 1


def test_whoever_drains_a_host_has_a_failed_eviction_inside_it_tried_again(tmp_path):
    w = World(tmp_path)
    w.inner.guests["pod"] = replace(w.inner.guests["pod"], owner="shop/Deployment/db", downtime=True)
    stack = w.command()
    move = Move(workload="pod", owner="shop/Deployment/db", source="gpu", target="w", downtime=True)
    with stack.inner.locked():
        row = stack.inner.journal.intend(move, None, w.clock.time())
        stack.inner.journal.close(
            row, Outcome(move=move, state="failed", disruption="restarted"), w.clock.time()
        )
    assert not stack.observe().inner.workload_by_id["pod"].movable
    assert stack.plan(DRAIN).plan.inner.destinations == {"pod": "w"}
