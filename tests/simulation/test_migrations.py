import pytest

from tests.simulation.asking import Api
from tests.support.simulated import ct, vm
from trimtab.simulation.cluster import Mapping, Node, Replication, Storage

LOCAL_DISK = {"scsi1": "local-lvm:vm-100-disk-1,size=8G"}
OTHER_BRIDGE = {"net1": "name=eth1,bridge=vmbr9"}
WITH_DISKS = {"with-local-disks": 1}


def test_a_task_checks_then_locks_then_moves():
    api = Api(vm(100, "a"))
    task = api.start_move(100)
    seen = []
    for seconds in (0, 2, 9):
        api.clock.sleep(seconds)
        guest = api.row("qemu/100")
        seen.append((guest["node"], guest.get("lock"), api.exit_status(task)))
    assert seen == [("a", None, None), ("a", "migrate", None), ("b", None, "OK")]


def test_a_second_request_that_gets_in_before_the_lock_fails_in_its_task():
    api = Api(vm(100, "a"))
    tasks = [api.start_move(100, target) for target in "bc"]
    api.clock.sleep(60)
    assert [api.exit_status(task) for task in tasks] == ["OK", "migration aborted"]
    assert api.cluster.guests[100].node == "b"


def test_a_nodes_task_list_hides_running_tasks_unless_asked():
    api = Api(vm(100, "a"))
    api.start_move(100)
    assert api.get("/nodes/a/tasks") == []
    assert [row["status"] for row in api.get("/nodes/a/tasks", source="active")] == ["RUNNING"]
    assert "endtime" not in api.get("/cluster/tasks")[0]
    api.clock.sleep(60)
    assert [row["status"] for row in api.get("/nodes/a/tasks", vmid=100)] == ["OK"]


def test_a_bandwidth_limit_makes_it_longer():
    api = Api(vm(100, "a", gib=4))
    api.move(100, bwlimit=100 * 1024)
    [migration] = api.migrations
    assert migration.ended - migration.started == pytest.approx(40.96)


@pytest.mark.parametrize(
    ("parts", "options", "cause"),
    [
        ([vm(100, "a", lock="backup")], {}, "VM is locked (backup)"),
        ([vm(100, "a")], {"online": 0}, "without --online"),
        ([ct(100, "a")], {"restart": 0}, "without --online or --restart"),
        ([vm(100, "a"), Storage("shared", "rbd", nodes={"a"})], {}, "not available on node 'b'"),
        ([vm(100, "a"), Replication(100, "c")], {}, "replicated VM"),
    ],
)
def test_what_is_refused_at_once(parts, options, cause):
    api = Api(*parts)
    reply = api.post_move(100, **options)
    assert (reply.status_code, api.migrations) == (500, [])
    assert cause in reply.reason_phrase


@pytest.mark.parametrize(
    ("parts", "options", "cause"),
    [
        ([ct(100, "a", lock="backup")], {}, "CT is locked"),
        ([ct(100, "a")], {"online": 1}, "live migration is currently not implemented"),
        ([ct(100, "a", config={"mp0": "/srv,mp=/srv"})], {}, "bind mount"),
        ([vm(100, "a", config=LOCAL_DISK)], {}, "with-local-disks"),
        ([vm(100, "a", config=LOCAL_DISK | {"parent": "before"})], WITH_DISKS, "snapshot"),
        ([vm(100, "a", config={"ide2": "local:iso/a.iso,media=cdrom"})], WITH_DISKS, "cdrom"),
        ([vm(100, "a", config={"usb0": "host=1-2"})], {}, "local devices: usb0"),
        (
            [vm(100, "a", config={"hostpci0": "mapping=gpu"}), Mapping("gpu", {"a", "b"})],
            {},
            "mapped devices",
        ),
        ([vm(100, "a", config={"vga": "std,clipboard=vnc", "machine": "pc-q35-9.2"})], {}, "clipboard"),
        ([vm(100, "a", config=OTHER_BRIDGE)], {}, "bridge 'vmbr9' does not exist"),
        ([vm(100, "a", vcpus=16), Node("b", threads=8)], {}, "MAX 8 vcpus"),
        ([vm(100, "a"), Node("b", version="8.4")], {}, "too old"),
        ([vm(100, "a"), Node("b", online=False)], {}, "Can't connect"),
    ],
)
def test_what_fails_only_in_the_task(parts, options, cause):
    api = Api(*parts)
    guest = api.cluster.guests[100]
    lock = guest.lock
    status, log = api.move(100, **options)
    assert status.startswith("migration ")
    assert cause in log
    assert (guest.node, guest.running, guest.lock) == ("a", True, lock)


@pytest.mark.parametrize(
    "parts",
    [
        [vm(100, "a", config={"usb0": "spice", "serial0": "socket", "ide2": "none,media=cdrom"})],
        [vm(100, "a", config={"hostpci0": "mapping=gpu"}, running=False), Mapping("gpu", {"a", "b"})],
        [vm(100, "a", gib=60), vm(101, "b", gib=60)],
    ],
)
def test_what_does_not_stop_a_move(parts):
    assert Api(*parts).move(100)[0] == "OK"


@pytest.mark.parametrize(
    ("parts", "status"),
    [
        ([ct(100, "a", config=OTHER_BRIDGE)], "migration problems"),
        ([vm(100, "a", config={"cpu": "host"}), Node("b", cpu_vendor="GenuineIntel")], "OK"),
    ],
)
def test_what_nothing_checks_leaves_the_guest_down_on_the_target(parts, status):
    api = Api(*parts)
    assert api.move(100)[0] == status
    assert (api.row(f"{parts[0].kind}/100")["status"], parts[0].node) == ("stopped", "b")


def test_a_running_replication_holds_the_lock_that_the_task_needs():
    status, _ = Api(vm(100, "a"), Replication(100, "b", syncing=True)).move(100)
    assert status.endswith("got timeout")


def test_disks_go_to_the_mapped_storage_but_replicas_stay_and_replication_reverses():
    disks = {"scsi1": "zfs:vm-100-disk-1,size=8G,replicate=0", "scsi2": "zfs:vm-100-disk-2,size=8G"}
    storages = (Storage("zfs", "zfspool"), Storage("fast", nodes={"b"}))
    api = Api(vm(100, "a", config=disks), *storages, Replication(100, "b"))
    assert api.move(100, targetstorage="zfs:fast", **WITH_DISKS)[0] == "OK"
    config = api.get("/nodes/b/qemu/100/config")
    assert config["scsi1"] == "fast:100/vm-100-disk-0.raw,size=8G,replicate=0"
    assert config["scsi2"] == "zfs:vm-100-disk-2,size=8G"
    assert [one.space_on("b")[1] for one in storages] == [0, 8 * 2**30]
    assert api.get("/cluster/replication")[0]["target"] == "a"


def test_the_precondition_call_lists_allowed_nodes_as_not_allowed_too():
    guest = vm(100, "a", config=LOCAL_DISK | {"usb0": "host=1-2"})
    found = Api(guest, Storage("local-lvm", nodes={"a", "b"})).get("/nodes/a/qemu/100/migrate")
    assert found["allowed_nodes"] == ["b"]
    assert found["not_allowed_nodes"] == {"b": {}, "c": {"unavailable_storages": ["local-lvm"]}}
    assert found["local_resources"] == ["usb0"]
