import json
import re
import stat
import time
from fnmatch import fnmatchcase
from ipaddress import ip_interface

import pytest

from tests.support.command import trimtab_in_process
from tests.support.data import data_json, data_path
from tests.support.doctor import nameless, replay, saved_snapshot, statuses
from tests.support.simulated import ct, vm
from trimtab.app import doctor
from trimtab.cli import inputs
from trimtab.cluster.reservations import Reservations
from trimtab.model.goal import Goal
from trimtab.planning.new_guest.reservations import NewGuest
from trimtab.platforms.http.client import parsed_url
from trimtab.platforms.http.failure import HttpFailure
from trimtab.platforms.proxmox import reader
from trimtab.platforms.proxmox.redaction import ProxmoxRedaction
from trimtab.platforms.recording.disguise import Disguise
from trimtab.platforms.recording.playback import Playback
from trimtab.platforms.recording.recorder import Recorder
from trimtab.simulation.cluster import GIB, ROOT, Node, Pool, Token, User
from trimtab.simulation.faults import HungNode
from trimtab.text.json import to_json

SECRET = "hunter2"
NAMES = ("zeus", "payroll", "finance", "oslo", "gold", "alice", "keeper", "wiki", "acme")
CONFIG = {
    "daemon": {"notify": f"json://127.0.0.1/{SECRET}", "read_token": 3 * SECRET},
    "nodes": {
        "labels": {"zeus": {"site": "oslo"}, "b": {"site": "oslo"}},
        "reserve": {"zeus": {"memory": "1GiB"}},
    },
    "guests": {"ignore": ["wik*"], "pools": {"finance": {"rule": "apart"}}},
    "rules": [
        {
            "name": "acme",
            "kind": "node-affinity",
            "guests": ["tag:go*", "106-107"],
            "nodes": ["label:site=oslo"],
        }
    ],
}


@pytest.fixture
def site(serve):
    secrets = {
        "cipassword": SECRET,
        "sshkeys": f"ssh-rsa%20{SECRET}",
        "description": f"root: {SECRET}",
        "args": f"-vnc :1,password={SECRET} -cpu host",
        "smbios1": f"uuid=6f1c2b9e-3d4a-4c5b-8e7f-0a1b2c3d4e5f,serial={SECRET}",
    }
    site = serve(
        Node("zeus"),
        Pool("finance", SECRET),
        User("alice@pve", tokens={"keeper": Token(f"{SECRET}-token")}),
        vm(
            100,
            "zeus",
            20,
            name="payroll-1",
            pool="finance",
            config=secrets,
            pending={"cipassword": 987654321},
        ),
        vm(
            101,
            "zeus",
            20,
            name="payroll-2",
            pool="finance",
            snapshots={
                f"acme{n}": secrets | ({"ide2": "local:iso/acme.iso,media=cdrom"} if n == 4 else {})
                for n in range(9)
            },
        ),
        vm(102, "zeus", 10, name="wiki"),
        vm(103, "zeus", 10, tags=["gold", "plb_anti_affinity_acme"]),
        vm(104, "zeus", 10, tags=["plb_anti_affinity_acme", "trimtab_pin_zeus"]),
        vm(105, "a", tags=["plb_afinity_acme"]),
        ct(106, "zeus", config={"env": f"KEY={SECRET}"}),
        vm(107, "c"),
    )
    site.simulator.back_up("c", f"107 --mailto alice@acme.example --notes-template {SECRET}", [107], 10**6)
    tasks = site.simulator._state.tasks
    tasks.end(tasks.begin("zeus", "vncproxy", 100, "alice@pve"), f"command 'x --password {SECRET}' failed")
    site.configure({"token_id": "alice@pve!keeper", "token_secret": f"{SECRET}-token"}, **CONFIG)
    return site


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--disguise",)])
def test_a_bundle_has_no_secret_and_plans_as_the_cluster_does(site, tmp_path, flags):
    (bundle := tmp_path / "bundle.json").touch(0o644)
    site.run("doctor", "--bundle", bundle, *flags)
    text = bundle.read_text().lower()
    assert stat.S_IMODE(bundle.stat().st_mode) == 0o600
    assert (SECRET in text, "987654321" in text, "127.0.0.1" in text) == (False, False, False)
    assert [name for name in NAMES if name in text] == ([] if flags else list(NAMES))
    live = nameless(site.json("snapshot"), site.json("plan"), site.json("plan", "--drain", "zeus", expect=1))
    asked, saved = len(site.simulator.requests), saved_snapshot(bundle)
    drain = replay(bundle, "plan", "--drain", saved["nodes"][-1]["name"], expect=1)
    assert nameless(saved, replay(bundle, "plan"), drain) == live
    assert all(live["plans"])
    assert (len(site.simulator.requests), site.changes) == (asked, [])


@pytest.mark.parametrize("flags", [(), ("--disguise",)])
def test_a_bundle_keeps_the_room_of_a_new_worker_and_the_spread_of_its_group(serve, tmp_path, flags):
    guest = NewGuest(
        name="payroll-3", size={"memory": 30 * GIB}, tags=("gold",), pool="finance", group="wiki"
    )
    site = serve(
        Node("zeus"),
        *(vm(vmid, "a", 20, tags=["node-group.wiki"]) for vmid in (100, 101)),
        *(vm(vmid, "a", 20) for vmid in (102, 103)),
    )
    stack = inputs.cluster(site.config, None, ()).open_stack()
    Reservations(stack.outer.context).reserve(guest, "zeus")
    site.run("doctor", "--bundle", bundle := tmp_path / "bundle.json", *flags)
    live, saved = site.json("snapshot"), saved_snapshot(bundle)
    assert nameless(saved, replay(bundle, "plan")) == nameless(live, site.json("plan"))
    assert len(saved["rules"]) == 1 and "keep" in saved["nodes"][-1]
    assert saved["nodes"][-1]["ceilings"] == live["nodes"][-1]["ceilings"]
    assert not (flags and [name for name in NAMES if name in bundle.read_text().lower()])


def test_a_bundle_keeps_the_guest_that_trimtab_ran_in(serve, tmp_path, monkeypatch):
    site = serve(
        ct(100, "a", config={"net0": "name=eth0,bridge=vmbr0,hwaddr=BC:24:11:AA:00:01"}), ct(101, "a")
    )
    with monkeypatch.context() as inside:
        inside.setattr(reader, "own_mac_addresses", lambda: frozenset({"bc:24:11:aa:00:01"}))
        site.run("doctor", "--bundle", bundle := tmp_path / "bundle.json", "--disguise")
    assert [one["movable"] for one in saved_snapshot(bundle)["workloads"]] == [False, True]


def test_a_bundle_disguises_the_names_of_a_dead_nodes_guests():
    redaction = ProxmoxRedaction(disguise := Disguise(hides=True))
    volume = {"id": "101:scsi0", "name": "gold:vm-101-disk-0"}
    replies = {
        "GET /cluster/backup-info/not-backed-up": [{"vmid": 100, "name": "payroll"}],
        "GET /cluster/backup/all/included_volumes": {
            "children": [{"id": 101, "name": "wiki", "children": [volume]}]
        },
    }
    for key, data in replies.items():
        redaction.body(key, {"data": data})
    disguise.end_learning()
    assert [redaction.body(key, {"data": data})["data"] for key, data in replies.items()] == [
        [{"vmid": 100, "name": disguise.name("payroll")}],
        {"children": [{"id": 101, "name": disguise.name("wiki")}]},
    ]


def test_a_config_beside_a_bundle_sets_the_goal(crowded, tmp_path):
    crowded.run("doctor", "--bundle", bundle := tmp_path / "bundle.json")
    crowded.configure({"user": ROOT, "password_file": "absent"}, balance={"tolerance": 90})
    assert (len(replay(bundle, "plan")["waves"]), replay(bundle, "plan", "-c", crowded.config)["waves"]) == (
        1,
        [],
    )


def test_a_failed_login_is_saved_and_replayed(crowded, tmp_path):
    crowded.configure({"user": ROOT, "token_id": "none", "token_secret": SECRET})
    crowded.run("doctor", "--bundle", bundle := tmp_path / "bundle.json", expect=1)
    assert [one["status"] for one in json.loads(bundle.read_text())["replies"].values()] == [401]
    assert "root@pam!none" in trimtab_in_process("plan", "--snapshot", bundle, expect=1).stderr


@pytest.mark.slow
def test_a_node_that_hangs_does_so_in_the_replay_too(crowded, tmp_path):
    crowded.configure({"user": ROOT, "password": "demo", "timeout": 1})
    crowded.simulator.inject(HungNode("b"))
    crowded.run("doctor", "--bundle", bundle := tmp_path / "bundle.json")
    assert [node["overhead"]["memory"] is None for node in saved_snapshot(bundle)["nodes"]] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"format": "trimtab-bundle/2", "recorded_at": 1, "replies": {}}, "trimtab-bundle/2"),
        ({"recorded_at": 1, "replies": {"GET /": {}}}, "status"),
        ({"recorded_at": 1, "replies": {}, "settings": {}}, "settings"),
    ],
)
def test_a_bad_bundle_is_bad_input(saved, document, cause):
    assert cause in trimtab_in_process("plan", "--snapshot", saved(document), expect=2).stderr


@pytest.mark.parametrize("flags", [("--disguise",), ("--bundle", "."), ("--bundle", "absent/bundle.json")])
def test_a_bundle_that_cannot_be_made_is_refused_at_once(crowded, flags):
    crowded.run("doctor", *flags, expect=2)
    assert crowded.simulator.requests == []


def test_doctor_lets_no_change_pass():
    sent = []
    transport = Recorder(time, keeps=False).around(lambda *request: sent.append(request))
    with pytest.raises(HttpFailure):
        transport("POST", parsed_url("https://a/api/v1/namespaces/a/pods/b/eviction"), {}, b"", 1)
    assert sent == []


def test_texts_that_nobody_has_listed_are_left_out():
    disguise = Disguise(hides=False)
    disguise.end_learning()
    row = {
        "storage": "nas",
        "type": "pbs",
        "password": 123456,
        "encryption-key": SECRET,
        "future": {"a": SECRET},
        "timezone": "Europe/Oslo",
    }
    assert ProxmoxRedaction(disguise).body("GET /storage", {"data": [row]}) == {
        "data": [{"storage": "nas", "type": "pbs"}]
    }


def test_the_model_of_a_drive_is_free_text_and_that_of_a_card_is_not():
    config = {"ide0": f"local:vm-100-disk-0,model={SECRET}", "net0": "model=virtio,bridge=vmbr0"}
    kept = ProxmoxRedaction(Disguise(hides=False)).body("GET /nodes/a/qemu/100/config", {"data": config})
    assert kept["data"] == config | {"ide0": "local:vm-100-disk-0"}


@pytest.mark.parametrize(
    ("kind", "pattern", "names"),
    [("node", "gpu*.example.net", ("gpu1", "elm1")), ("pool", "Db*", ("Dbone", "dbtwo"))],
)
def test_a_pattern_in_disguise_matches_as_a_rule_does(kind, pattern, names):
    disguise = Disguise(hides=True)
    for name in names:
        disguise.name(name, kind)
    disguise.pattern(pattern, kind)
    disguise.end_learning()
    [hidden] = disguise.pattern(pattern, kind)
    assert [fnmatchcase(disguise.name(name), hidden) for name in names] == [True, False]


def test_addresses_in_disguise_stay_in_their_network():
    disguise = Disguise(hides=True)
    network, inside, outside = (
        ip_interface(disguise.address(one)) for one in ("10.7.0.0/24", "10.7.0.9/16", "10.8.0.9/24")
    )
    assert (inside.ip in network.network, outside.ip in network.network) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("release", ["8", "9"])
def test_the_replies_of_real_daemons_pass_and_survive_a_disguise(crowded, tmp_path, monkeypatch, release):
    name = f"pve-recordings/pve{release}.json"
    recording, bundle = data_json(name), tmp_path / "bundle.json"
    crowded.configure({"token_id": "trimtab@pve!trimtab", "token_secret": SECRET})
    with monkeypatch.context() as patched:
        patched.setattr(doctor, "Network", lambda *_: Playback(recording["replies"]))
        patched.setattr(time, "time", lambda: recording["recorded_at"])
        report = crowded.json("doctor", "--bundle", bundle, "--disguise")
    assert statuses(report, "cluster") | statuses(report, "versions") <= {"ok", "warning"}
    assert not re.search(r"(?<!\+)pve\d|mock|tank|vmbr|db1|10\.77\.|BC:24", bundle.read_text())

    def outcome(file):
        snapshot = saved_snapshot(file)
        cluster = inputs.cluster(None, file, ())
        drains = (cluster.plan(Goal(drain=(node["name"],))).plan for node in snapshot["nodes"])
        return nameless(snapshot, *map(to_json, drains))

    assert outcome(bundle) == outcome(data_path(name))
