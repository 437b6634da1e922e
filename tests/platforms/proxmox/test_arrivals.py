"""Guests that Proxmox would send to a node on which they do not start."""

import pytest

from tests.platforms.proxmox.rig import PROXLB_PRIVILEGES, Rig
from tests.support.causes import has, kinds
from tests.support.simulated import ct, vm
from trimtab.model.kinds.proxmox import GuestPin, NoMigration
from trimtab.platforms.proxmox.bridges import bridges_in
from trimtab.platforms.proxmox.guest_config import parse_config
from trimtab.platforms.proxmox.redaction import ProxmoxRedaction
from trimtab.platforms.recording.disguise import Disguise
from trimtab.simulation.cluster import EVERY_PRIVILEGE, Bridge, Node, Storage

CARD = "name=eth1,bridge=lan"
AWARE = Bridge("lan", {"a", "b"}, vlan_aware=True, ports="")


def raw(key, value):
    return {"config": {"lxc": [[key, value]]}}


@pytest.mark.parametrize(
    ("fields", "parts", "kind"),
    [
        ({"pending": {"net1": CARD}}, [Bridge("lan", {"b"})], GuestPin.NEEDS_BRIDGE),
        ({"config": {"net1": f"{CARD},tag=5"}}, [AWARE, Bridge("lan", {"c"}, ports="")], GuestPin.NEEDS_VLAN),
        ({"config": {"net1": f"{CARD},trunks=5;6"}}, [AWARE, Bridge("lan", {"c"})], GuestPin.NEEDS_TRUNKS),
        (raw("lxc.cgroup2.cpuset.cpus", "0-3,16-19"), [Node("c", threads=16)], GuestPin.NEEDS_CPUS),
        (
            raw("lxc.cgroup2.cpuset.mems", "1"),
            [Node("a", sockets=2), Node("b", sockets=2)],
            GuestPin.NEEDS_NUMA,
        ),
        (
            {"config": {"net1": "name=eth1,bridge=vmbr0,host-managed=1"}},
            [Node("b", version="9.1"), Node("c", version="9.0")],
            GuestPin.SETTING_NEEDS_VERSION,
        ),
        ({"config": {"entrypoint": "/app"}}, [Node("c", version="8.4")], GuestPin.SETTING_NEEDS_VERSION),
    ],
)
def test_a_container_goes_only_where_it_starts(fields, parts, kind):
    workload = Rig(ct(100, "a", **fields), *parts).guest(100)
    assert workload.allowed_nodes == ("a", "b")
    assert has([pin.reason for pin in workload.pins], kind)


@pytest.mark.parametrize(
    ("key", "value", "stays"),
    [
        ("lxc.apparmor.profile", "lxc-with-nfs", True),
        ("lxc.mount.fstab", "/etc/lxc/100.fstab", True),
        ("lxc.apparmor.profile", "unconfined", False),
        ("lxc.apparmor.profile", "lxc-container-default-with-nesting", False),
        ("lxc.mount.entry", "/lib/modules lib/modules none bind,ro 0 0", False),
    ],
)
def test_raw_settings_hold_a_container_only_if_other_nodes_may_lack_their_files(key, value, stays):
    workload = Rig(ct(100, "a", **raw(key, value))).guest(100)
    assert (workload.movable, workload.allowed_nodes) == (True, ("a",) if stays else None)


def with_deleted_hookscript(guest, privileges):
    files = {"snippets/other.sh": 1, "iso/setup.iso": 1}
    return Rig(
        guest,
        vm(101, "a", config={"ide2": "nas:iso/setup.iso,media=cdrom"}),
        Storage("nas", "nfs", content="snippets,iso", files=files, deleted={"snippets/hook.sh"}),
        privileges={"/": privileges},
    )


def test_a_running_guest_whose_shared_hookscript_is_gone_stays():
    config = {"hookscript": "nas:snippets/hook.sh"}
    rig = with_deleted_hookscript(ct(100, "a", config=config), EVERY_PRIVILEGE)
    assert NoMigration.HOOKSCRIPT_GONE in kinds(rig.guest(100).reason)
    assert rig.carry_out(100, "b").disruption == "down"
    stopped = with_deleted_hookscript(ct(100, "a", config=config, running=False), EVERY_PRIVILEGE)
    assert stopped.guest(100).movable
    assert with_deleted_hookscript(ct(100, "a", config=config), PROXLB_PRIVILEGES).guest(100).movable


def test_a_vm_keeps_off_a_qemu_that_has_dropped_its_machine_version():
    rig = Rig(vm(100, "a", config={"machine": "pc-i440fx-5.1"}), Node("c", oldest_machine=6))
    workload = rig.guest(100)
    assert workload.allowed_nodes == ("a", "b")
    assert has([pin.reason for pin in workload.pins], GuestPin.MACHINE_DROPPED, version="5.1")
    assert rig.carry_out(100, "c").state == "failed"


def in_a_bundle(request, data):
    disguise = Disguise(hides=True)
    redaction = ProxmoxRedaction(disguise)
    redaction.body(request, {"data": data})
    disguise.end_learning()
    return redaction.body(request, {"data": data})["data"]


def test_a_bundle_keeps_what_decides_where_a_container_starts():
    written = {
        "net0": f"{CARD},trunks=5;6,host-managed=1",
        "lxc": [
            ["lxc.apparmor.profile", "unconfined"],
            ["lxc.cgroup2.cpuset.cpus", "16-19"],
            ["lxc.mount.entry", "/lib/modules lib/modules none bind"],
        ],
    }
    config = parse_config(
        in_a_bundle("GET /nodes/a/lxc/100/config", written), {}, {}, is_vm=False, live=False
    )
    assert (config.host_files, config.devices, config.threads) == ((), (), 20)
    assert (config.newest_setting, [card.has_trunks for card in config.cards]) == ("host-managed", [True])
    rows = [
        {"iface": f"lan{n}", "type": "bridge", "bridge_ports": ports} for n, ports in enumerate(["eno1", ""])
    ]
    bridges = bridges_in(in_a_bundle("GET /nodes/a/network", rows))
    assert [bridge.carries(5) for bridge in bridges.values()] == [True, False]
