"""What ties a guest down, each with its reason."""

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.causes import has, kinds, remedies
from tests.support.simulated import ct, vm
from trimtab.model.cause import Cause
from trimtab.model.kinds.proxmox import GuestPin, NoDowntime, NoMigration
from trimtab.model.kinds.rules import RuleHold, RulePin, RuleWarning
from trimtab.simulation.cluster import Bridge, Mapping, Node, Replication, Storage
from trimtab.simulation.ha_config import HaGroup, HaResource, NodeAffinity, ResourceAffinity

LOCAL_DISK = {"scsi0": "local-lvm:vm-100-disk-0,size=10G"}
ZFS = Storage("zfs", "zfspool")
ZFS_DISK = {"scsi0": "zfs:vm-100-disk-0,size=10G"}
GPU = {"hostpci0": "mapping=gpu,pcie=1"}


@pytest.mark.parametrize(
    ("guest", "kind", "facts"),
    [
        (vm(100, "a", tags=["plb_ignore_x"]), RuleHold.IGNORE_TAG, {"tag": "plb_ignore_x"}),
        (vm(100, "a", lock="snapshot"), NoMigration.GUEST_LOCKED, {"lock": "snapshot"}),
        (vm(100, "a", config={"usb0": "host=1-2"}), NoMigration.HOST_DEVICE, {"device": "usb0"}),
        (
            vm(100, "a", config={"hostpci1": "0000:01:00"}, running=False),
            NoMigration.HOST_DEVICE,
            {"device": "hostpci1"},
        ),
        (vm(100, "a", config={"serial0": "/dev/ttyS0"}), NoMigration.HOST_DEVICE, {"device": "serial0"}),
        (vm(100, "a", config=GPU), NoMigration.MAPPING_NOT_LIVE, {"mapping": "pci/gpu"}),
        (
            vm(100, "a", config={"usb0": "mapping=unseen"}),
            NoMigration.MAPPING_UNSEEN,
            {"mapping": "usb/unseen"},
        ),
        (
            vm(100, "a", config={"virtiofs0": "share"}),
            NoMigration.FEATURE_NOT_LIVE,
            {"features": ["virtiofs0"]},
        ),
        (
            vm(100, "a", config={"vga": "std,clipboard=vnc", "machine": "pc-q35-8.1"}),
            NoMigration.VNC_CLIPBOARD,
            {},
        ),
        (
            vm(100, "a", config={"ide2": "local:iso/debian.iso,media=cdrom"}),
            NoMigration.LOCAL_ISO,
            {"disk": "ide2", "storage": "local"},
        ),
        (vm(100, "a", config={"ide2": "cdrom,media=cdrom"}), NoMigration.HOST_DRIVE, {"disk": "ide2"}),
        (
            vm(100, "a", config={"scsi1": "/dev/disk/by-path/pci-0000:00:17.0,size=1T"}),
            NoMigration.HOST_PATH,
            {"disk": "scsi1"},
        ),
        (
            vm(100, "a", config={"scsi0": "local-lvm:base-9-disk-0/vm-100-disk-0"}),
            NoMigration.LOCAL_LINKED_CLONE,
            {"storage": "local-lvm"},
        ),
        (vm(100, "a", config=LOCAL_DISK | {"parent": "before"}), NoMigration.LOCAL_SNAPSHOTS, {}),
        (
            vm(100, "a", config={"scsi0": "unseen:vm-100-disk-0"}),
            NoMigration.STORAGE_UNSEEN,
            {"storage": "unseen"},
        ),
        (ct(100, "a", config={"mp0": "/srv/media,mp=/media"}), NoMigration.HOST_PATH, {"path": "/srv/media"}),
        (ct(100, "a", config={"dev0": "/dev/ttyUSB0"}), NoMigration.HOST_DEVICE, {"device": "dev0"}),
        (
            ct(100, "a", config={"lxc": [["lxc.mount.entry", "/dev/dri dev/dri none bind"]]}),
            NoMigration.HOST_DEVICE,
            {"device": "lxc.mount.entry"},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_keeps_a_guest_where_it_is(guest, kind, facts):
    workload = Rig(guest, Mapping("gpu", {"a", "b"})).guest(100)
    assert not workload.movable
    assert has(workload.reason, kind, **facts)


@pytest.mark.parametrize(
    "guest",
    [
        vm(100, "a", config={"usb0": "spice", "serial0": "socket", "ide2": "none,media=cdrom"}),
        vm(100, "a", config={"ide2": "local-lvm:vm-100-cloudinit,media=cdrom"}),
        vm(100, "a", config={"parent": "before", "vga": "std,clipboard=vnc"}),
        vm(100, "a", config={"ide2": "nas:iso/debian.iso,media=cdrom", "scsi1": "/dev/sdb,shared=1"}),
        vm(100, "a", config=LOCAL_DISK | {"cpu": "host"}),
        vm(100, "a", pending={"usb0": "host=1-2"}),
        vm(100, "a", config={"virtiofs0": "share"}, running=False),
        ct(100, "a", config={"mp0": "/mnt/nfs,mp=/media,shared=1"}),
    ],
)
def test_what_only_looks_like_a_tie(guest):
    rig = Rig(guest, Storage("nas", "nfs", content="iso"), Mapping("share", {"a", "b", "c"}, "dir"))
    workload = rig.guest(100)
    assert (workload.movable, workload.pins, workload.allowed_nodes) == (True, (), None)
    assert rig.carry_out(100, "b").state == "arrived"


@pytest.mark.parametrize(
    ("fields", "parts", "kind", "facts"),
    [
        (
            {"config": {"scsi0": "fast:vm-100-disk-0"}},
            [Storage("fast", nodes={"a", "b"})],
            GuestPin.NEEDS_STORAGE,
            {"storage": "fast", "nodes": ["a", "b"]},
        ),
        (
            {"config": {"scsi0": "nas:vm-100-disk-0"}},
            [Storage("nas", "nfs", nodes={"a", "b"})],
            GuestPin.NEEDS_STORAGE,
            {"storage": "nas"},
        ),
        ({}, [Node("c", bridges={"vmbr1"})], GuestPin.NEEDS_BRIDGE, {"bridge": "vmbr0"}),
        ({"vcpus": 8}, [Node("c", threads=4)], GuestPin.NEEDS_CPUS, {"cpus": 8}),
        (
            {"config": {"cpu": "cputype=host,flags=+aes"}},
            [Node("c", cpu_flags="fpu")],
            GuestPin.NEEDS_CPU_FLAGS,
            {"cpu_type": "host"},
        ),
        (
            {"config": {"cpu": "x86-64-v3"}},
            [Node("c", cpu_flags="fpu aes")],
            GuestPin.NEEDS_CPU_FLAGS,
            {"cpu_type": "x86-64-v3"},
        ),
        ({}, [Node("c", cpu_vendor="GenuineIntel")], GuestPin.NEEDS_CPU_VENDOR, {"vendor": "AMD"}),
        (
            {"running_machine": "pc-i440fx-9.2"},
            [Node("c", version="8.4")],
            GuestPin.NEEDS_VERSION,
            {"version": "9.2"},
        ),
        ({}, [Node("c", qemu="10.0")], GuestPin.NEEDS_MACHINE, {}),
        ({}, [Bridge("vmbr0", {"c"}, active=False)], GuestPin.BRIDGE_NOT_APPLIED, {"nodes": ["c"]}),
        ({}, [Bridge("vmbr0", {"a", "b"}, mtu=9000)], GuestPin.NEEDS_MTU, {"mtu": 9000}),
        (
            {"config": {"numa": 1, "numa0": "cpus=0-1,memory=1024,hostnodes=1,policy=bind"}},
            [Node("a", sockets=2), Node("b", sockets=2)],
            GuestPin.NEEDS_NUMA,
            {"count": 2},
        ),
        (
            {"config": {"hookscript": "local:snippets/hook.sh"}},
            [Storage("local", content="snippets", files_on={"b": {"snippets/hook.sh": 1}})],
            GuestPin.NEEDS_SNIPPET,
            {"setting": "hookscript"},
        ),
        (
            {
                "config": {
                    "cicustom": "user=local:snippets/u.yml",
                    "ide2": "shared:vm-100-cloudinit,media=cdrom",
                }
            },
            [Storage("local", content="snippets", files_on={"b": {"snippets/u.yml": 1}})],
            GuestPin.NEEDS_SNIPPET,
            {"setting": "cicustom"},
        ),
        (
            {"config": {"virtiofs0": "share"}, "running": False},
            [Mapping("share", {"a", "b"}, "dir")],
            GuestPin.NEEDS_MAPPING,
            {"mapping": "dir/share"},
        ),
        ({"config": ZFS_DISK}, [ZFS, Replication(100, "b")], GuestPin.NEEDS_REPLICA, {}),
        (
            {"config": GPU},
            [Mapping("gpu", {"a", "b"}, live_migration=True)],
            GuestPin.NEEDS_MAPPING,
            {"mapping": "pci/gpu"},
        ),
        (
            {"config": GPU, "running": False},
            [Mapping("gpu", {"a", "b"})],
            GuestPin.NEEDS_MAPPING,
            {"mapping": "pci/gpu"},
        ),
        (
            {"tags": ["plb_pin_a", "plb_pin_b", "plb_pin_zz"]},
            [],
            RulePin.PIN_TAG,
            {"tags": ["plb_pin_a", "plb_pin_b"]},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_keeps_a_guest_off_one_node(fields, parts, kind, facts):
    rig = Rig(vm(100, "a", **fields), *parts)
    workload = rig.guest(100)
    [pin] = workload.pins
    assert workload.allowed_nodes == pin.nodes == ("a", "b")
    assert has(pin.reason, kind, **facts)
    assert rig.carry_out(100, "b").state == "arrived"


def test_allowed_nodes_is_what_all_strict_pins_leave():
    rig = Rig(vm(100, "a", tags=["plb_pin_b", "plb_pin_c"]), Node("c", bridges=set()))
    assert rig.guest(100).allowed_nodes == ("b",)


def test_a_pin_holds_on_a_node_in_upper_case():
    assert Rig(Node("PVE-A"), vm(100, "a", tags=["plb_pin_pve-a"])).guest(100).allowed_nodes == ("PVE-A",)


def test_a_tag_without_effect_is_warned_of_by_its_guest():
    rig = Rig(vm(100, "a", name="db", tags=["plb_pin_zz", "plb_backup"]))
    assert rig.guest(100).allowed_nodes == ()
    assert has(rig.warnings(), RuleWarning.TAG_NAMES_NO_NODE, tag="plb_pin_zz", workloads=["100"])
    assert has(rig.warnings(), RuleWarning.TAG_UNKNOWN, tag="plb_backup", workloads=["100"])


def test_each_tag_is_a_rule_that_leaves_templates_out():
    tags = ["plb_affinity_one", "plb_exclude_two"]
    rig = Rig(
        vm(100, "a", tags=tags),
        ct(200, "b", tags=tags, running=False),
        vm(900, "a", tags=tags, template=True),
    )
    assert [(rule.name, rule.kind, rule.workloads, rule.strict) for rule in rig.platform.observe().rules] == [
        ("plb_affinity_one", "together", ("100", "200"), True),
        ("plb_exclude_two", "apart", ("100", "200"), True),
    ]


@pytest.mark.parametrize(("pin", "nodes"), [(["a", "b"], ("a", "b")), ("a", ("a",))])
def test_a_nested_pool_has_its_rule_and_pin(pin, nodes):
    pools = {"prod/db": {"rule": "apart", "pin": pin}, "prod/bd": {"rule": "apart"}}
    rig = Rig(
        vm(100, "a", pool="prod/db"),
        vm(101, "a", pool="prod/db"),
        vm(102, "a", pool="prod"),
        guests={"pools": pools},
    )
    [rule] = rig.platform.observe().rules
    assert (rule.kind, rule.workloads) == ("apart", ("100", "101"))
    assert rig.guest(100).allowed_nodes == nodes
    assert has(rig.warnings(), RuleWarning.SELECTS_NO_GUEST, name="pool:prod/bd", closest="pool:prod/db")


def test_a_pool_that_is_not_strict_is_a_preference_and_a_strict_one_adds_to_tags():
    pools = {"soft": {"pin": "a", "strict": False}, "hard": {"pin": "a"}}
    rig = Rig(
        vm(100, "a", pool="soft"), vm(101, "a", pool="hard", tags=["plb_pin_b"]), guests={"pools": pools}
    )
    assert (rig.guest(100).allowed_nodes, rig.guest(100).pins[0].strict) == (None, False)
    assert rig.guest(101).allowed_nodes == ("a", "b")


@pytest.mark.parametrize(
    ("guests", "of_vm", "of_container"),
    [
        ({}, "always", "drain"),
        ({"move_vms": "drain", "move_containers": "always"}, "drain", "always"),
        ({"move_vms": "never", "move_containers": "never"}, "never", "never"),
        ({"ignore": ["Guest-1*", 200]}, "never", "never"),
        ({"own": "guest-100"}, "drain", "drain"),
        ({"own": 200, "move_containers": "always"}, "always", "never"),
    ],
)
def test_the_config_says_when_guests_move(guests, of_vm, of_container):
    workloads = Rig(vm(100, "a"), ct(200, "a"), guests=guests).platform.observe().workloads
    when = ["drain" if one.drain_only else "always" if one.movable else "never" for one in workloads]
    assert when == [of_vm, of_container]
    assert [bool(one.reason) for one in workloads] == [word != "always" for word in when]
    assert [one.downtime for one in workloads] == [False, True]


def test_local_disks_can_be_forbidden():
    reason = Rig(vm(100, "a", config=LOCAL_DISK), moves={"local_disks": False}).guest(100).reason
    assert (kinds(reason), remedies(reason)) == ([NoMigration.LOCAL_DISKS_OFF], [("moves.local_disks", True)])


def test_cost_is_set_up_and_what_is_copied():
    guests = [vm(n, "a", gib=8, config={"scsi0": f"zfs:vm-{n}-disk-0,size=10G"}) for n in (101, 102)]
    parts = (vm(100, "a", gib=8), *guests, vm(103, "a", running=False), ct(200, "a"))
    parts += (ZFS, Replication(102, "b"))
    assert [one.cost for one in Rig(*parts).platform.observe().workloads] == [13, 23, 13, 5, 20]
    assert Rig(*parts, moves={"bandwidth": "256MiB"}).guest(100).cost == 37


def under_ha(version, nodes, strict=False, failback=True):
    if version == "8.4":
        wish, resource = HaGroup("g", nodes, strict, not failback), HaResource(group="g")
    else:
        wish, resource = NodeAffinity("g", [100], nodes, strict), HaResource(failback=failback)
    return Rig(vm(100, "a"), wish, version=version, ha={100: resource})


@pytest.mark.parametrize("version", ["8.4", "9.2"])
@pytest.mark.parametrize(
    ("nodes", "strict", "failback", "allowed"),
    [
        ({"a": 2, "b": 1}, False, True, ("a",)),
        ({"a": 0, "b": 0}, False, True, ("a", "b")),
        ({"a": 2, "b": 1}, True, False, ("a", "b")),
        ({"a": 2, "b": 1}, False, False, None),
    ],
)
def test_an_ha_guest_may_go_only_where_ha_would_leave_it(version, nodes, strict, failback, allowed):
    rig = under_ha(version, nodes, strict, failback)
    assert rig.guest(100).allowed_nodes == allowed
    for target in (allowed or "ac")[1:]:
        assert rig.carry_out(100, target).state == "arrived"
        rig.clock.sleep(120)
        assert rig.cluster.guests[100].node == target


@pytest.mark.parametrize("version", ["8.4", "9.2"])
def test_ha_maintenance_opens_the_next_priority(version):
    rig = under_ha(version, {"a": 2, "b": 1})
    rig.cluster.nodes["a"].maintenance = True
    assert rig.guest(100).allowed_nodes == ("a", "b")


def test_ha_rules_count_only_while_ha_enforces_them():
    rules = (
        ResourceAffinity("pair", [100, 101, 102], "negative"),
        ResourceAffinity("off", [100, 101], "positive", disabled=True),
        ResourceAffinity("clash", [100, 101], "positive", conflicting=True),
        NodeAffinity("avoid", [100], {"c": 0}, strict=True, negative=True),
    )
    ha = {100: HaResource(), 101: HaResource(), 102: HaResource("ignored")}
    rig = Rig(vm(100, "a"), vm(101, "b"), vm(102, "b"), *rules, ha=ha)
    [rule] = rig.platform.observe().rules
    assert (rule.kind, rule.workloads, rule.relaxable) == ("apart", ("100", "101"), False)
    assert rig.guest(100).allowed_nodes == ("a", "b")
    rig.cluster.ha_disarmed = "ignore"
    assert (rig.platform.observe().rules, rig.guest(100).movable) == ((), True)
    rig.cluster.ha_disarmed = "freeze"
    assert has(rig.guest(100).reason, NoMigration.HA_DISARMED)


def test_an_ha_guest_in_error_stays():
    assert has(
        Rig(vm(100, "a"), ha={100: HaResource("error")}).guest(100).reason,
        NoMigration.HA_STATE,
        state="error",
    )


def test_guests_that_proxmox_balances_are_left_to_it():
    rig = Rig(
        vm(100, "a"),
        vm(101, "a"),
        vm(102, "a"),
        ha={100: HaResource(), 101: HaResource(auto_rebalance=False)},
    )
    assert not rig.guest(100).drain_only
    rig.cluster.crs = {"ha": "dynamic", "ha-auto-rebalance": 1}
    assert [workload.drain_only for workload in rig.platform.observe().workloads] == [True, False, False]


@pytest.mark.parametrize(
    ("config", "bond"),
    [
        ({}, None),
        (LOCAL_DISK, Cause(NoDowntime.LOCAL_DISK, disk="scsi0", storage="local-lvm")),
        ({"hostpci1": "0000:01:00"}, Cause(NoMigration.HOST_DEVICE, device="hostpci1")),
    ],
)
def test_what_would_be_lost_with_the_node(config, bond):
    assert Rig(vm(100, "a", config=config)).guest(100).node_bound == bond


@pytest.mark.parametrize(
    ("guest", "options"),
    [
        (vm(100, "a"), {"guests": {"move_vms": "never"}}),
        (vm(100, "a"), {"guests": {"move_vms": "drain"}}),
        (ct(100, "a"), {}),
        (vm(100, "a"), {"moves": {"live": False}}),
        (vm(100, "a", config=LOCAL_DISK), {"moves": {"local_disks": False}}),
    ],
)
def test_a_remedy_lifts_its_cause(guest, options):
    before = Rig(guest, **options).guest(100).reason
    [(setting, value)] = remedies(before)
    section, key = setting.split(".")
    after = Rig(guest, **{section: {key: value}}).guest(100)
    assert after.movable and before.kind not in kinds(after.reason)
