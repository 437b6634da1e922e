import pytest

from tests.simulation.asking import Api
from tests.support.simulated import ct, vm
from trimtab.simulation.cluster import GIB, Node
from trimtab.simulation.faults import NodeLoss, StalledStatistics


def test_cpu_is_a_fraction_of_the_rows_own_size():
    api = Api(Node("a", cpu_overhead=1), vm(100, "a", cores=3, vcpus=4), ct(200, "b", cores=0.25, vcpus=0.5))
    found = [(row["cpu"], row["maxcpu"]) for row in map(api.row, ("qemu/100", "lxc/200", "node/a"))]
    assert found == [(0.75, 4), (0.5, 0.5), (0.125, 32)]


@pytest.mark.parametrize("speed", [1, 100])
def test_after_a_move_the_place_changes_first_then_the_loads_then_the_guests_cpu(speed):
    api = Api(vm(100, "a", gib=8, cores=1, migration_seconds=12), speed=speed)
    api.start_move(100)
    seen = []
    for seconds in (13, 10, 10):
        api.clock.sleep(seconds / speed)
        guest = api.row("qemu/100")
        seen.append((guest["node"], api.row("node/b")["mem"] / GIB, guest["cpu"]))
    assert seen == [("b", 0, 0.5), ("b", 8, 0), ("b", 8, 0.5)]


@pytest.mark.parametrize(
    ("fault", "status"), [(NodeLoss("a"), "offline"), (StalledStatistics("a"), "unknown")]
)
def test_guests_of_a_silent_node_seem_to_run_for_five_minutes_and_then_lose_even_their_name(fault, status):
    api = Api(vm(100, "a"))
    api.inject(fault)
    api.clock.sleep(280)
    assert api.row("qemu/100")["status"] == "running"
    api.clock.sleep(30)
    assert api.row("qemu/100") == {
        "id": "qemu/100",
        "type": "qemu",
        "vmid": 100,
        "node": "a",
        "status": "unknown",
    }
    assert api.row("node/a")["status"] == status
    assert "mem" not in api.row("node/a")


def test_a_new_guest_is_unknown_until_the_next_sample():
    api = Api()
    api.after(3, lambda: api.cluster.add(vm(100, "a")))
    api.clock.sleep(5)
    assert api.row("qemu/100")["status"] == "unknown"
    api.next_sample()
    assert api.row("qemu/100")["mem"] == GIB


@pytest.mark.parametrize(("version", "memhost", "arc"), [("8.4", None, None), ("9.2", 8 * GIB, 20 * GIB)])
def test_only_pve_9_tells_the_hosts_cost_and_the_zfs_cache(version, memhost, arc):
    api = Api(Node("a", version=version, zfs_arc=20 * GIB), vm(100, "a", gib=8, memory_seen=GIB))
    guest = api.row("qemu/100")
    assert (guest["mem"], guest.get("memhost")) == (GIB, memhost)
    assert api.row("node/a")["mem"] == 28 * GIB
    assert api.get("/nodes/a/rrddata", timeframe="hour")[0].get("arcsize") == arc


def test_a_nodes_guest_list_shows_no_cpu_until_each_worker_has_served_it():
    api = Api(vm(100, "a", cores=1))
    assert [api.get("/nodes/a/qemu")[0]["cpu"] for _ in range(4)] == [0, 0, 0, 0.5]


@pytest.mark.parametrize(
    ("version", "timeframe", "step", "count"),
    [("8.4", "hour", 60, 70), ("8.4", "day", 1800, 70), ("9.2", "hour", 60, 60), ("9.2", "week", 1800, 336)],
)
def test_history_is_oldest_first_and_ends_with_an_empty_row(version, timeframe, step, count):
    rows = Api(ct(200, "a", cores=1), version=version).get("/nodes/c/qemu/200/rrddata", timeframe=timeframe)
    assert (rows[1]["time"] - rows[0]["time"], len(rows)) == (step, count)
    assert list(rows[-1]) == ["time"]
    assert {row["cpu"] for row in rows[:-1]} == {0.5}
    assert ("pressureiosome" in rows[0]) == (version == "9.2")


def test_history_follows_changing_use_and_omits_what_a_stopped_guest_lacks():
    api = Api(vm(100, "a", cores=lambda time: 2 if time > -600 else 0), vm(101, "a", running=False))
    busy, stopped = (api.get(f"/nodes/a/qemu/{vmid}/rrddata", timeframe="hour") for vmid in (100, 101))
    assert [row["cpu"] for row in busy[:-1]] == [0] * 49 + [1] * 10
    assert not {"cpu", "mem"} & stopped[0].keys()


def test_the_export_is_doubly_wrapped_and_drops_a_dead_node_silently():
    api = Api(Node("c", online=False), vm(100, "a", cores=1), vm(101, "c"))
    points = api.get("/cluster/metrics/export", history=1)["data"]
    assert {point["id"] for point in points} == {"node/a", "node/b", "qemu/100"}
    assert [p["value"] for p in points if (p["id"], p["metric"]) == ("qemu/100", "cpu_current")] == [
        0.5
    ] * 180
