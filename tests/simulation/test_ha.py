import pytest

from tests.simulation.asking import Api
from tests.support.simulated import vm
from trimtab.simulation.cluster import Node
from trimtab.simulation.faults import FailedMigration, NodeLoss
from trimtab.simulation.ha_config import HaGroup, HaResource, NodeAffinity, ResourceAffinity


def managed(*parts, **fields):
    """Every guest but 999 is an HA resource."""
    vmids = [part.vmid for part in parts if getattr(part, "vmid", 999) != 999]
    return Api(*parts, ha={vmid: HaResource() for vmid in vmids}, **fields)


def routes(api):
    return [(migration.vmid, migration.source, migration.target) for migration in api.migrations]


def test_the_task_ends_well_before_the_guest_moves_and_our_options_are_dropped():
    api = managed(vm(100, "a"))
    task = api.start_move(100, bwlimit=1)
    seen = []
    for seconds in (2, 10, 30):
        api.clock.sleep(seconds)
        guest = api.row("qemu/100")
        seen.append((api.exit_status(task), guest["node"], guest["hastate"]))
    assert seen == [("OK", "a", "started"), ("OK", "a", "migrate"), ("OK", "b", "started")]
    tasks = [(row["type"], row.get("tokenid")) for row in api.get("/nodes/a/tasks")]
    assert tasks == [("qmigrate", None), ("hamigrate", "demo")]


@pytest.mark.parametrize("target", [Node("b", maintenance=True), Node("b", online=False)])
def test_an_unavailable_target_is_ignored_silently(target):
    api = managed(vm(100, "a"), target)
    assert (api.move(100)[0], routes(api)) == ("OK", [])


def test_after_a_failed_move_the_state_is_started_again():
    api = managed(vm(100, "a"))
    api.inject(FailedMigration())
    assert api.move(100)[0] == "OK"
    assert [migration.status for migration in api.migrations] == ["migration aborted"]
    assert (api.row("qemu/100")["node"], api.row("qemu/100")["hastate"]) == ("a", "started")


@pytest.mark.parametrize(
    ("version", "failback", "expected"),
    [("8.4", True, "ba"), ("8.4", False, "b"), ("9.1", True, "ba"), ("9.2", True, ""), ("9.2", False, "b")],
)
def test_leaving_the_preferred_node(version, failback, expected):
    if version == "8.4":
        preference, resource = HaGroup("g", {"a": 1}, nofailback=not failback), HaResource(group="g")
    else:
        preference, resource = NodeAffinity("n", [100], {"a": 1}), HaResource(failback=failback)
    api = Api(vm(100, "a"), preference, version=version, ha={100: resource})
    status, _ = api.move(100)
    assert "".join(migration.target for migration in api.migrations) == expected
    assert (status == "OK") == bool(expected)


def test_positive_affinity_moves_all():
    api = managed(vm(100, "a"), vm(101, "a"), ResourceAffinity("r", [100, 101], "positive"))
    api.move(101)
    assert sorted(routes(api)) == [(100, "a", "b"), (101, "a", "b")]


def test_negative_affinity_fails_the_request():
    api = managed(vm(100, "a"), vm(101, "b"), ResourceAffinity("r", [100, 101], "negative"))
    status, log = api.move(100)
    assert (status != "OK", routes(api)) == (True, [])
    assert "cannot migrate resource" in log


def test_maintenance_takes_only_ha_guests_off_four_at_a_time_and_brings_them_back():
    api = managed(*(vm(vmid, "a", migration_seconds=30) for vmid in (*range(100, 106), 999)))
    api.cluster.nodes["a"].maintenance = True
    api.clock.sleep(20)
    assert len(api.migrations) == 4
    api.clock.sleep(200)
    assert [guest.vmid for guest in api.cluster.guests_on("a")] == [999]
    assert (api.row("node/a")["status"], api.row("node/a")["hastate"]) == ("online", "maintenance")
    [mode] = [row["status"] for row in api.get("/cluster/ha/status/current") if row["id"] == "lrm:a"]
    assert mode.startswith("a (maintenance mode, ")
    api.cluster.nodes["a"].maintenance = False
    api.clock.sleep(200)
    assert len(api.cluster.guests_on("a")) == 7


def test_only_ha_guests_of_a_dead_node_restart_elsewhere():
    api = managed(vm(100, "a"), vm(999, "a"))
    api.inject(NodeLoss("a"))
    api.clock.sleep(200)
    assert [guest.node for guest in api.cluster.guests.values()] == ["b", "a"]


@pytest.mark.parametrize(("mode", "by_ha"), [("freeze", []), ("ignore", [False])])
def test_disarmed_ha(mode, by_ha):
    api = managed(vm(100, "a"), ha_disarmed=mode)
    api.move(100)
    assert [migration.by_ha for migration in api.migrations] == by_ha


def ha_manager(api, action, node):
    return api.ha_manager(["crm-command", "node-maintenance", action, node])


def test_a_request_for_maintenance_takes_two_rounds_and_outlasts_a_reboot():
    api = managed(vm(100, "a"))
    assert ha_manager(api, "enable", "a") == (0, "")
    seen = []
    for seconds in (1, 10, 10):
        api.clock.sleep(seconds)
        status = api.get("/cluster/ha/status/manager_status")["manager_status"]
        seen.append(("node_request" in status, status["node_status"]["a"]))
    assert seen == [(False, "online"), (True, "online"), (True, "maintenance")]
    api.clock.sleep(60)
    api.node_power.shut_down("a", comes_back=True)
    api.clock.sleep(300)
    assert (api.row("node/a")["hastate"], routes(api)) == ("maintenance", [(100, "a", "b")])


def test_a_request_that_ha_will_ignore_succeeds_all_the_same():
    api = managed(vm(100, "a"), Node("b", online=False))
    assert ha_manager(api, "enable", "b") == (0, "")
    assert ha_manager(api, "enable", "nowhere")[0] == 255
    api.clock.sleep(60)
    api.cluster.nodes["b"].online = True
    api.clock.sleep(60)
    assert not api.cluster.nodes["b"].maintenance


def test_without_failback_a_guest_does_not_return_from_a_maintenance():
    api = Api(vm(100, "a"), ha={100: HaResource(failback=False)})
    for action in ("enable", "disable"):
        ha_manager(api, action, "a")
        api.clock.sleep(120)
    assert routes(api) == [(100, "a", "b")]


@pytest.mark.parametrize(("version", "target"), [("8.4", "b"), ("9.2", "c")])
def test_ha_counts_the_guests_that_it_does_not_manage_only_since_9_2(version, target):
    api = managed(vm(100, "a"), vm(999, "b"), version=version)
    ha_manager(api, "enable", "a")
    api.clock.sleep(120)
    assert routes(api) == [(100, "a", target)]
