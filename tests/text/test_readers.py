"""Whole sentences of the readers, inside those of the planner, and as a saved snapshot gives them back."""

import json
from dataclasses import replace

import pytest

from tests.platforms.kubernetes.rows import HOSTNAME, ZONE, Rows, apart, term
from tests.platforms.proxmox.rig import PROXLB_PRIVILEGES, Rig
from tests.support.planning import make_plan
from tests.support.simulated import ct, vm
from tests.support.storages import StorageRig, stored
from trimtab.config.settings import Settings
from trimtab.model.documents import parse_snapshot
from trimtab.model.goal import Goal
from trimtab.platforms.kubernetes.reading.translation import snapshot_of
from trimtab.simulation.cluster import Storage
from trimtab.simulation.ha_config import HaResource, NodeAffinity
from trimtab.text.json import to_json
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS

DRAIN = Goal(drain=("a",), balance=())


@pytest.fixture(scope="module")
def guests():
    rig = Rig(
        vm(100, "a", config={"usb0": "host=1-2"}),
        vm(101, "a", config={"scsi0": "fast:vm-101-disk-0,size=8G"}),
        vm(102, "a", config={"ide2": "local:iso/debian.iso,media=cdrom"}),
        vm(103, "a"),
        ct(200, "b", tags=["plb_backup", "plb_affinity_x"]),
        Storage("fast", nodes={"a"}),
        NodeAffinity("home", [103], {"a": 2, "b": 1}),
        ha={103: HaResource()},
        nodes={"maintenance": "c"},
        privileges={"/": PROXLB_PRIVILEGES | {"Pool.Audit"}, "/vms/999": frozenset()},
    )
    rig.cluster.nodes["c"].maintenance = True
    return rig.platform.observe()


@pytest.fixture(scope="module")
def pods():
    rows = Rows(a="1", b="2")
    rows.node("c", annotations={"karpenter.sh/do-not-disrupt": "true"})
    rows.add("db", "a")
    rows.budget("db", "db", currentHealthy=1, desiredHealthy=1)
    rows.add("cache", "ab", {"volumes": [{"name": "tmp", "emptyDir": {}}]})
    rows.add("gpu", "aa", {"nodeSelector": {HOSTNAME: "a"}})
    rows.add("lone", "b")
    rows.add("edge", "c", apart(term("edge", ZONE)), uses=None)
    rows.volume("pv", hostPath={"path": "/x"}, claimRef={"namespace": "default", "name": "data"})
    return snapshot_of(rows.reading(), Settings())


@pytest.fixture(scope="module")
def disks():
    return StorageRig(stored(100, 200, lock="clone"), stored(101, 200)).platform.observe()


def left_by_a_drain(snapshot):
    return {one.workload: say(one.reason) for one in make_plan(snapshot, DRAIN).undrained}


def test_why_a_drain_leaves_a_guest(guests):
    assert left_by_a_drain(guests) == {
        "100": (
            "It has to leave a. No plan can solve this. Its usb0 passes through a device "
            "of its node. To have a drain or a roll shut it down meanwhile, pass --shut-down."
        ),
        "101": (
            "It has to leave a. No plan can solve this. No node that it may go to is "
            "available. Only a has storage fast. moves.storage_map can name the storages that stand in for "
            "it on other nodes. To have a drain or a roll shut it down meanwhile, pass --shut-down."
        ),
        "102": (
            "It has to leave a. No plan can solve this. Its ide2 holds the local image "
            "local:iso/debian.iso. Eject the image. To have a drain or a roll shut it down meanwhile, "
            "pass --shut-down."
        ),
        "103": (
            "It has to leave a. No plan can solve this. It leaves a only in HA "
            "maintenance, for which Proxmox has no API. HA rule home prefers a, and HA would migrate it "
            "back. Run `ha-manager crm-command node-maintenance enable a` on a node, or set "
            "proxmox.ha_command."
        ),
    }


def test_why_a_drain_leaves_a_pod(pods):
    assert left_by_a_drain(pods) == {
        "default/db-0": (
            "It has to leave a. It is held back. The PodDisruptionBudget "
            "default/db allows no eviction (1 healthy, 1 needed). To start the replacement first, pass "
            "--surge."
        ),
        "default/cache-0": (
            "It has to leave a. No plan can solve this. An eviction would lose the data "
            "in its emptyDir volume tmp. To allow it, add empty-dir to kubernetes.evict."
        ),
        "default/gpu-0": (
            "It has to leave a. No plan can solve this. No node that it may go to is "
            "available. Its nodeSelector asks for kubernetes.io/hostname=a."
        ),
        "default/gpu-1": (
            "It has to leave a. No plan can solve this. No node that it may go to is "
            "available. Its nodeSelector asks for kubernetes.io/hostname=a."
        ),
    }


def test_the_warnings(guests, pods):
    assert [say(one) for one in (*guests.warnings, *pods.warnings)] == [
        "Targets are not checked for a guest's bridges. root@pam!demo lacks SDN.Audit on /sdn.",
        (
            "Any node may hold guests that the login cannot see, so none counts as empty. root@pam!demo "
            "lacks VM.Audit on /vms/999."
        ),
        "The tag plb_backup of guest-200 (200) has no meaning, so it is ignored.",
        "Balancing leaves one pod alone for now. There are no recent metrics of default/edge-0.",
        (
            "default/db-0 cannot be evicted now. The PodDisruptionBudget default/db allows no eviction (1 "
            "healthy, 1 needed). To start the replacement first, pass --surge."
        ),
    ]


def test_what_a_snapshot_says_besides(guests, pods, disks):
    reasons = (
        guests.workload_by_id["200"].reason,
        guests.workload_by_id["103"].no_shutdown,
        guests.node_by_name["c"].reason,
        disks.workload_by_id["100/scsi0"].reason,
        pods.workload_by_id["default/lone-0"].reason,
        pods.workload_by_id["default/edge-0"].pins[0].reason,
        pods.node_by_name["c"].protections_unread,
    )
    assert list(map(say, reasons)) == [
        (
            "A migration restarts a container, so only a drain migrates it. To balance it too, set "
            "guests.move_containers: always."
        ),
        (
            "HA would force it off if it did not shut down in time. To take it out of HA, run `ha-manager "
            "set vm:103 --state ignored`."
        ),
        "nodes.maintenance lists it. Proxmox HA has it in maintenance mode.",
        "Its guest holds it back: It is locked (clone).",
        "It is the only Ready replica. To balance it too, add single-replicas to kubernetes.evict.",
        (
            "Its node has no label topology.kubernetes.io/zone, so nodes with that label cannot be judged. "
            "default/Deployment/edge has anti-affinity to app=edge by topology.kubernetes.io/zone."
        ),
        "No nodeAffinity or pod tells which node holds the hostPath volume pv (default/data).",
    ]


def test_the_daemon_is_advised_the_key_for_a_surge(pods):
    assert say(pods.workload_by_id["default/db-0"].reason, CONFIG_KEYS).endswith(
        "set kubernetes.surge: true."
    )


@pytest.mark.parametrize("name", ["guests", "pods", "disks"])
def test_a_saved_snapshot_is_the_same_and_gives_the_same_plan(name, request):
    live = request.getfixturevalue(name)
    saved = parse_snapshot(json.dumps(to_json(live)).encode())
    assert (saved, to_json(saved)) == (live, to_json(live))
    goal = Goal(balance=("disk",)) if name == "disks" else replace(DRAIN, failover=1)
    assert to_json(make_plan(saved, goal)) == to_json(make_plan(live, goal))


def test_pods_share_a_cause_again_once_it_is_read_back(pods):
    saved = parse_snapshot(json.dumps(to_json(pods)).encode()).workload_by_id
    assert saved["default/cache-0"].reason is saved["default/cache-1"].reason
