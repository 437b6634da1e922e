"""What we predict of awkward guests, against the simulator. Each was written from Proxmox's source alone."""

import random

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.causes import kinds
from tests.support.seeds import seeds
from tests.support.simulated import ct, vm
from trimtab.model.errors import Refused
from trimtab.model.kinds.proxmox import GuestPin, NoMigration
from trimtab.platforms.proxmox.snapshot_reader import MOST_IN_ONE_READ
from trimtab.simulation.cluster import Bridge, Mapping, Node, Replication, Storage
from trimtab.simulation.ha_config import HaResource

STORAGE_TYPES = {"thin": "lvmthin", "thick": "lvm", "zfs": "zfspool", "files": "dir", "btrfs": "btrfs"}
STORAGES = [*STORAGE_TYPES, "shared", "shared", "nas", "nas-a", "chain", "own-a"]
BRIDGES = ["new", "jumbo", "jumbo,mtu=9000"]
# Proxmox migrates these, but the guest could not start afterwards, or another guest would lose its disk.
BROKEN_LATER = {GuestPin.NEEDS_STORAGE, NoMigration.DISK_IN_USE, NoMigration.HOST_DEVICE}


def volume(rng, types, is_vm, number, storage=None):
    storage = storage or rng.choice(STORAGES)
    kind, owner = types.get(storage, "rbd"), 9999 if rng.random() < 0.04 else 100
    name = f"{'subvol' if kind == 'zfspool' and not is_vm else 'vm'}-{owner}-disk-{number}"
    if kind in ("dir", "nfs", "btrfs"):
        name = f"{owner}/{name}.{rng.choice(['raw', 'qcow2']) if is_vm and kind != 'btrfs' else 'raw'}"
    return f"{storage}:{name}"


def extras_of_a_vm(rng, disk):
    return [
        {"scsi1": f"{disk(1)},size=2G"},
        {"scsi1": f"{disk(1)},size=2G,replicate=0"},
        {"tpmstate0": f"{disk(2)},size=4M"},
        {"ide2": rng.choice(["files", "nas", "nas-a", "local"]) + ":iso/setup.iso,media=cdrom"},
        {"ide2": rng.choice(["cdrom", "none"]) + ",media=cdrom"},
        {"ide0": rng.choice(["thin:vm-100-cloudinit", "files:100/vm-100-cloudinit.qcow2"]) + ",media=cdrom"},
        {"scsi2": "/dev/sdb" + rng.choice(["", ",shared=1", ",shared=1,replicate=0"])},
        {"net1": f"virtio=BC:24:11:00:00:01,bridge={rng.choice(BRIDGES)}"},
        {"virtiofs0": rng.choice(["share", "share-a"])},
        {"hostpci0": "mapping=gpu"},
        {"vga": "std,clipboard=vnc"},
        {"machine": rng.choice(["pc-q35-8.1", "pc-q35-9.2"])},
    ]


def extras_of_a_container(rng, disk):
    return [
        {"mp0": f"{disk(1)},mp=/data,size=2G"},
        {"mp0": f"{disk(1)},mp=/data,size=2G,replicate=0"},
        {"mp1": "/srv/media,mp=/media" + rng.choice(["", ",shared=1", ",shared=1,replicate=0"])},
        {"net1": f"name=eth1,bridge={rng.choice(BRIDGES)}"},
        {"dev0": "/dev/net/tun"},
    ]


def awkward_cluster(seed):
    rng = random.Random(seed)
    is_vm, version = rng.random() < 0.6, rng.choice(["8.4", "9.2"])
    own_types = [rng.choice(list(STORAGE_TYPES.values())) for _ in "ab"]
    types = STORAGE_TYPES | {"nas": "nfs", "nas-a": "nfs", "chain": "dir", "own-a": own_types[0]}

    def disk(number):
        return volume(rng, types, is_vm, number)

    def extras(most):
        choices = (extras_of_a_vm if is_vm else extras_of_a_container)(rng, disk)
        choices.append({"hookscript": rng.choice(["files", "nas", "nas-a"]) + ":snippets/hook.sh"})
        return {key: value for one in rng.sample(choices, rng.randint(0, most)) for key, value in one.items()}

    config = {"scsi0" if is_vm else "rootfs": f"{disk(0)},size=2G", **extras(2)}
    if rng.random() < 0.15:
        config["unused0"] = disk(3)
    running = rng.random() < 0.6
    guest = (vm if is_vm else ct)(
        100,
        "a",
        running=running,
        config=config,
        pending=extras(1) if running and rng.random() < 0.25 else {},
        snapshots={f"s{n}": extras(1) for n in range(rng.choice([0, 0, 0, 1, 2, 9]))},
    )
    everything = "images,rootdir,iso,snippets"
    hook = {"snippets/hook.sh": 1} if rng.random() < 0.5 else {}
    parts = [
        *(Storage(name, kind) for name, kind in STORAGE_TYPES.items()),
        Storage("files", "dir", content=everything, files=hook),
        Storage("nas", "nfs", content=rng.choice([everything] * 5 + ["images,snippets"])),
        Storage("nas-a", "nfs", content=everything, nodes={"a"}),
        Storage("chain", "dir", options={"snapshot-as-volume-chain": 1} if version == "9.2" else {}),
        *(Storage(f"own-{node}", kind, nodes={node}) for node, kind in zip("ab", own_types, strict=True)),
        Bridge("jumbo", {"a"}, mtu=9000),
        Bridge("jumbo", {"b"}, mtu=rng.choice([1500, 9000])),
        Bridge("new", {"a"}),
        Bridge("new", {"b"}, active=rng.random() < 0.5),
        Mapping("share", {"a", "b"}, "dir"),
        Mapping("share-a", {"a"}, "dir"),
        Mapping("gpu", {"a", rng.choice("bc")}, live_migration=rng.random() < 0.5),
    ]
    if rng.random() < 0.2:
        parts.append(Replication(100, rng.choice("bbc"), removing=rng.random() < 0.15))
    if version == "9.2" and rng.random() < 0.15:
        parts.append(Node("b", qemu="10.0"))
    ha = {100: HaResource("started" if running else "stopped")} if rng.random() < 0.15 else {}
    moves = {"storage_map": {"own-a": "own-b"}} if rng.random() < 0.8 else {}
    rig = Rig(guest, *parts, version=version, ha=ha, moves=moves)
    if guest.pending.get("mp1") == "/srv/media,mp=/media":  # nothing but the start on the target notices
        rig.cluster.nodes["b"].missing_paths.add("/srv/media")
    return rig


def compare(seed):
    """Returns whether it was predicted to work."""
    rig = awkward_cluster(seed)
    before = repr(rig.cluster.guests[100])
    # So many snapshots are read whole only just before the migration.
    afresh = ["100"] if len(rig.cluster.guests[100].snapshots) > MOST_IN_ONE_READ else []
    workload = rig.platform.observe(afresh).workload_by_id["100"]
    pins = [pin for pin in workload.pins if "b" not in pin.nodes]
    try:
        result = rig.carry_out(100, "b")
        works = result.state == "arrived"
    except Refused as refusal:
        result, works = refusal, False
    if workload.movable and not pins:
        assert works, f"seed {seed}: {result}\n{before}"
        return True
    firm = [pin.reason for pin in pins if not pin.name] + ([] if workload.movable else [workload.reason])
    assert not works or all(BROKEN_LATER & set(kinds(one)) for one in firm), f"seed {seed}: {firm}\n{before}"
    return False


@pytest.mark.parametrize("seed", [1092, 1779, 2478, 2643])
def test_paths_and_mount_points_in_snapshots_and_pending_changes(seed):
    assert compare(seed) == (seed in (1779, 2643))


@pytest.mark.parametrize("batch", seeds(0, 1, 6, 100))
def test_a_migration_works_if_and_only_if_that_is_predicted(batch):
    predictions = {compare(seed) for seed in range(30 * batch, 30 * batch + 30)}
    assert predictions == {True, False}
