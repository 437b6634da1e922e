"""What is found only when the guest starts on the target."""

import pytest

from tests.simulation.asking import Api, data
from tests.support.simulated import ct, vm
from trimtab.simulation.cluster import Bridge, Mapping, Node, Storage
from trimtab.simulation.faults import BrokenArrival, IgnoredShutdown
from trimtab.simulation.ha_config import HaResource

HOOK = {"hookscript": "local:snippets/hook.sh"}
JUMBO = Bridge("vmbr0", {"a"}, mtu=9000)


def card(options):
    return {"net0": f"virtio=BC:24:11:00:00:01,name=eth0,{options}"}


FOR_BOTH = [
    (HOOK, [], "script 'local:snippets/hook.sh' does not exist"),
    ({}, [Bridge("vmbr0", {"b"}, active=False)], "bridge 'vmbr0' does not exist"),
    (card("bridge=blue"), [Bridge("blue", {"a"}, zone="z")], "bridge 'blue' does not exist"),
    (card("bridge=vmbr0,mtu=9000"), [JUMBO], "is bigger than"),
    (card("bridge=vmbr0,tag=5"), [Bridge("vmbr0", {"b"}, ports="")], "no physical interface"),
    (card("bridge=vmbr0,trunks=5;6"), [Bridge("vmbr0", {"a"}, vlan_aware=True)], "vlan aware feature"),
    ({}, [Storage("shared", "rbd", dead_on={"b"})], "not online"),
]
FOR_VMS = [
    ({}, [JUMBO], "MTU '9000' is bigger"),
    (
        {"numa": 1, "numa0": "cpus=0-1,hostnodes=1,memory=1024,policy=bind"},
        [Node("a", sockets=2)],
        "NUMA node1",
    ),
    ({"affinity": "16-19"}, [Node("b", threads=16)], "taskset"),
    ({}, [Node("b", qemu="10.1")], "too old"),
    (
        {"hostpci0": "mapping=gpu"},
        [Mapping("gpu", {"a", "b"}, live_migration=True), vm(101, "b", config={"hostpci0": "mapping=gpu"})],
        "could not find a free device",
    ),
]
FOR_CONTAINERS = [
    ({"dev0": "/dev/dri/card0"}, [Node("b", missing_paths={"/dev/dri/card0"})], "Device /dev/dri")
]


def telling_lines(log, cause):
    return [line for line in log.splitlines() if cause in line and "ERROR:" not in line]


@pytest.mark.parametrize(("config", "parts", "cause"), FOR_BOTH + FOR_VMS)
def test_a_vm_runs_on_where_it_was(config, parts, cause):
    guest = vm(100, "a", config=dict(config))
    status, log = Api(guest, *parts).move(100)
    assert (status, guest.node, guest.running, guest.lock) == ("migration problems", "a", True, None)
    assert telling_lines(log, cause)


@pytest.mark.parametrize(("config", "parts", "cause"), FOR_BOTH + FOR_CONTAINERS)
def test_a_container_is_left_down_on_the_target(config, parts, cause):
    guest = ct(100, "a", config=dict(config))
    status, log = Api(guest, *parts).move(100)
    assert (status, guest.node, guest.running, guest.lock) == ("migration problems", "b", False, None)
    assert telling_lines(log, cause)


@pytest.mark.parametrize(
    ("parts", "version"),
    [
        ([vm(100, "a", config=HOOK), Storage("local", files_on={"b": {"snippets/hook.sh": 1}})], "9.2"),
        ([vm(100, "a", config={"affinity": "12-19"}), Node("b", threads=16)], "9.2"),
        ([vm(100, "a", config=card("bridge=vmbr0,tag=5"))], "9.2"),
        ([vm(100, "a", config={"machine": "pc-q35-9.2"}), Node("b", version="8.4")], "9.2"),
        ([vm(100, "a"), JUMBO], "8.4"),
        ([ct(100, "a"), JUMBO], "9.2"),
    ],
)
def test_what_starts(parts, version):
    assert Api(*parts, version=version).move(100)[0] == "OK"


def test_a_container_starts_with_its_pending_changes():
    api = Api(ct(100, "a", pending=card("bridge=vmbr9")))
    assert "bridge 'vmbr9' does not exist" in api.move(100)[1]


def test_a_missing_cloudinit_snippet_shows_only_at_the_next_start():
    config = {"ide2": "shared:vm-100-cloudinit,media=cdrom", "cicustom": "user=local:snippets/user.yaml"}
    api = Api(vm(100, "a", config=config))
    assert api.move(100)[0] == "OK"
    api.cluster.guests[100].running = False
    upid = data(api.http.post("/nodes/b/qemu/100/status/start"))
    api.clock.sleep(60)
    assert "user.yaml' does not exist" in api.exit_status(f"/nodes/b/tasks/{upid}")


def test_a_vm_keeps_its_machine_version_and_so_can_return_to_an_older_node():
    api = Api(vm(100, "a"), Node("a", version="8.4"))
    assert api.move(100)[0] == "OK"
    assert api.get("/nodes/b/qemu/100/status/current")["running-machine"] == "pc-i440fx-9.2+pve1"
    assert api.move(100, "a")[0] == "OK"


def test_only_qmpstatus_shows_a_vm_that_paused_on_arrival():
    api = Api(vm(100, "a"))
    api.inject(BrokenArrival())
    assert api.move(100)[0] == "OK"
    found = api.get("/nodes/b/qemu/100/status/current")
    assert (found["status"], found["qmpstatus"]) == ("running", "paused")


def test_a_container_that_does_not_stop_stays():
    guest = ct(100, "a")
    api = Api(guest)
    api.inject(IgnoredShutdown())
    assert "container did not stop" in api.move(100, timeout=30)[1]
    assert (guest.node, guest.running) == ("a", True)


def test_ha_tries_one_other_node_for_a_container_and_then_gives_up():
    guest = ct(100, "a", config=dict(HOOK))
    api = Api(guest, Node("a", maintenance=True), ha={100: HaResource()})
    api.clock.sleep(300)
    assert [(one.target, one.status) for one in api.migrations] == [("b", "OK"), ("c", "OK")]
    assert (guest.running, api.row("lxc/100")["hastate"]) == (False, "error")


@pytest.mark.parametrize(("device", "node"), [({"usb0": "host=1-2"}, "b"), ({"hostpci0": "01:00"}, "a")])
def test_ha_forces_a_vm_past_the_check_for_local_devices(device, node):
    guest = vm(100, "a", config=device)
    Api(guest, ha={100: HaResource()}).move(100)
    assert (guest.node, guest.running) == (node, True)
