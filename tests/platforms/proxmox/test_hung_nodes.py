"""A node, a host or one kind of request that does not answer. Times are those of the virtual clock."""

from dataclasses import replace

import pytest

from tests.platforms.proxmox.rig import PASSWORD_LOGIN, TOKEN_LOGIN, Rig
from tests.support.causes import has, quoted
from tests.support.simulated import Intercepted, vm
from tests.support.unattended import World, crowd
from trimtab.cluster.cluster import Cluster
from trimtab.model.errors import Transient, Uncertain
from trimtab.model.kinds.proxmox import ProxmoxNode
from trimtab.model.kinds.removal import Gate
from trimtab.planning.planner import plan
from trimtab.planning.removal import Removal, why_not_remove
from trimtab.planning.request import PlanRequest
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.simulation.faults import HungNode, HungRequest

TIMEOUT = 10
A, B, C = "a.example.net:8006", "b.example.net:8007", "c.example.net:8008"


def three_nodes(*hosts, login=TOKEN_LOGIN, **options):
    guests = (vm(100, "a", 30), vm(101, "a", 30), vm(200, "b"), vm(300, "c"))
    return Rig(*guests, proxmox=login | {"hosts": list(hosts or [A])}, **options)


def observe(rig, *afresh):
    """The snapshot, and what it cost in timeouts."""
    began = rig.clock.monotonic()
    return rig.platform.observe(afresh), (rig.clock.monotonic() - began) / TIMEOUT


@pytest.mark.parametrize("hosts", [[A], [A, B], [C, A], [A, C]])
@pytest.mark.parametrize(("version", "login"), [("8.4", PASSWORD_LOGIN), ("9.2", TOKEN_LOGIN)])
def test_a_hung_node_is_named_and_the_rest_is_read(hosts, version, login):
    rig = three_nodes(*hosts, login=login, version=version, balance={"pressure": {}})
    rig.sim.inject(HungNode("c"))
    snapshot, timeouts = observe(rig)
    assert snapshot.unmeasured == {"c"}
    assert has(snapshot.warnings, ProxmoxNode.NODE_UNREAD, node="c")
    assert A not in quoted(*snapshot.warnings)
    assert [one.id for one in snapshot.workloads if not one.movable] == ["300"]
    assert timeouts <= (2.5 if hosts == [A, C] else 1.5)  # a later host is met only by asking it
    assert not [one for one in rig.sim.requests if one.delay]  # no worker waited in the export


def test_a_timeout_longer_than_proxmoxs_own_is_paid_once_too():
    rig = three_nodes(A, B, login=TOKEN_LOGIN | {"timeout": 40})
    rig.sim.inject(HungNode("c"))
    snapshot, timeouts = observe(rig)
    assert snapshot.unmeasured == {"c"}
    assert timeouts * TIMEOUT <= 40


def test_polls_do_not_pay_again_and_see_the_node_soon_after_it_recovers():
    rig = three_nodes(C, A)
    rig.sim.inject(HungNode("c", seconds=400))
    observe(rig)
    costs = []
    while rig.clock.monotonic() < 400:
        costs += [observe(rig)[1], observe(rig, "100")[1]]
        rig.clock.sleep(20)
    assert max(costs) < 0.5
    assert sum(map(bool, costs)) < len(costs) / 3
    rig.clock.sleep(60)
    assert not observe(rig)[0].unmeasured


@pytest.mark.parametrize("path", ["/nodes/c/network", "/qemu/300/pending", "/cluster/metrics/export"])
def test_a_node_that_hangs_in_the_middle_of_a_read_does_not_end_it(path):
    rig = three_nodes(A, B)

    def handle(request):
        if request.url.path.endswith(path):
            rig.sim.inject(HungNode("c"))
        return rig.sim.transport.handle_request(request)

    rig.platform = rig.new_process(Intercepted(handle))
    snapshot, timeouts = observe(rig)
    assert timeouts < 4  # this clock adds up the waits that run side by side
    assert all(snapshot.workload_by_id[key].movable for key in ("100", "200"))
    assert (observe(rig)[0] if "export" in path else snapshot).unmeasured == {"c"}


def test_a_dead_mount_is_asked_about_once_and_its_node_is_still_read():
    rig = three_nodes(A, B)
    rig.sim.inject(HungRequest("/nodes/c/storage"))
    client = ProxmoxClient(rig.settings.proxmox, rig.clock, rig.sim.transport)
    for _ in range(5):
        with pytest.raises(Transient, match="/nodes/c/storage"):
            client.rows("/nodes/c/storage", {"storage": "nas"})
        assert client.row("/nodes/c/status")
        rig.clock.sleep(20)
    assert len([one for one in rig.sim.requests if one.status == 596]) == 1


def test_nothing_moves_to_or_from_a_hung_node_and_its_vote_is_not_counted_on():
    rig = three_nodes()
    rig.sim.inject(HungNode("c"))
    snapshot = rig.platform.observe()
    moves = plan(snapshot, PlanRequest(rig.settings.goal())).moves
    assert [(move.source, move.target) for move in moves] == [("a", "b")]
    assert not plan(snapshot, PlanRequest(replace(rig.settings.goal(), drain=("c",)))).moves
    assert has(why_not_remove(snapshot, Removal(nodes=("a",))), Gate.QUORUM, absent=["c"])
    rig.cluster.nodes["b"].online = False  # c still votes, so it may not go either
    assert has(why_not_remove(rig.platform.observe(), Removal(nodes=("c",))), Gate.QUORUM)


def test_a_request_without_a_reply_stays_uncertain_and_the_next_is_not_sent():
    rig = three_nodes(A, B)

    def handle(request):
        if request.method == "POST":
            rig.sim.inject(HungNode("c"))
        return rig.sim.transport.handle_request(request)

    platform = rig.new_process(Intercepted(handle))
    with pytest.raises(Uncertain):
        platform.start(rig.move(300, "b"))
    with pytest.raises(Transient, match="c does not answer"):
        platform.start(rig.move(300, "b"))
    assert len(rig.posts) == 1


@pytest.mark.parametrize("node", ["a", "c"])
def test_a_migration_is_followed_to_its_end_though_either_node_hangs_for_a_while(node, tmp_path):
    rig = Rig(vm(100, "a", 30), vm(200, "b", 60), proxmox=TOKEN_LOGIN | {"hosts": [B]}, state_dir=tmp_path)
    cluster = Cluster(rig.platform, rig.settings, rig.clock)
    drain = cluster.plan(replace(rig.settings.goal(), drain=("a",))).plan
    rig.sim.inject(HungNode(node, after=2, seconds=70))
    assert [one.state for one in cluster.drain(drain).moves] == ["arrived"]
    assert len(rig.posts) == 1


@pytest.mark.slow
def test_the_daemon_balances_around_a_hung_node_and_again_once_it_is_back(tmp_path):
    with World(tmp_path, "a b c", *crowd(count=6)) as w:
        w.sim.inject(HungNode("c", seconds=600))
        daemon = w.start(daemon={"rest": 60})
        daemon.run(590)
        assert [len(w.on(name)) for name in "abc"] == [3, 3, 0]
        daemon.run(600)
        assert [len(w.on(name)) for name in "abc"] == [2, 2, 2]
