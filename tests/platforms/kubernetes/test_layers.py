"""The simulated hosts and the real control plane in one config."""

import json
from contextlib import ExitStack

import pytest

from tests.platforms.kubernetes.bed import BOUND, wait_until
from tests.support.causes import has
from tests.support.command import trimtab_in_process
from tests.support.simulated import cluster_of, served, vm
from trimtab.model.cause import Cause
from trimtab.model.kinds.run import HostDrainStep, RunSummary
from trimtab.simulation.cluster import PASSWORD, ROOT
from trimtab.text.say import say

CONTROL = {"node-role.kubernetes.io/control-plane": ""}
UUID = "6f1c2b9e-3d4a-4c5b-8e7f-0a1b2c3d4e5f"
GPU = {"hostpci0": "0000:01:00.0"}


@pytest.fixture
def hosts(rig):
    """Serves these guests on the hosts a, b and c, and names both clusters in the rig's config."""
    with ExitStack() as stack:

        def hosts(*guests, **sections):
            server = stack.enter_context(served(cluster_of("a b c", *guests), speed=200))
            login = {"hosts": server.hosts, "fingerprints": [server.certificate.fingerprint]}
            rig.top = {"proxmox": login | {"user": ROOT, "password": PASSWORD}} | sections
            rig.configure(top={"balance": {"tolerance": 50}} | rig.top)
            return server.simulator

        yield hosts


@pytest.fixture
def stuck(bed, hosts):
    """On a, the node gpu cannot migrate and the node w1 can."""
    bed.nodes("gpu", "w1", "w2", "w3")
    bed.deployment("web", on=["gpu", "w2"])
    return hosts(vm(100, "a", name="gpu", config=GPU), vm(101, "a", name="w1"), vm(102, "b", name="w2"))


def look(rig, *arguments, **options):
    return json.loads(rig.run(*arguments, "--json", **options).stdout)


def at_risk(rig):
    found = {
        host: ["quorum"] * one["quorum"] + one["services"]
        for host, one in look(rig, "check")["losses"].items()
    }
    return {host: lost for host, lost in found.items() if lost}


def labelled(bed):
    return {
        one["metadata"]["name"]: one["metadata"]["labels"].get("trimtab/host")
        for one in bed.api.items("Node")
    }


def switched(sim):
    return [
        one.path.rpartition("/")[2] for one in sim.requests if one.method == "POST" and "/status/" in one.path
    ]


def test_a_quorum_and_a_service_on_one_host_each_are_found_and_repaired(bed, rig, hosts, tmp_path):
    bed.nodes(
        "cp1", "cp2", "cp3", labels=CONTROL, taints=["node-role.kubernetes.io/control-plane:NoSchedule"]
    )
    bed.nodes("w1", "w2", "w3")
    bed.api.patch("Node", "cp1", {"spec": {"providerID": "proxmox://lab/101"}})
    bed.api.patch("Node", "cp2", {"status": {"nodeInfo": {"systemUUID": UUID.upper()}}}, "status")
    bed.deployment("web", on=["w1", "w1", "w2"])
    sim = hosts(
        vm(101, "a", 2, name="first"),
        vm(102, "a", 2, name="second", config={"smbios1": f"uuid={UUID}"}),
        vm(103, "a", 2, name="cp3"),
        *(vm(vmid, host, 16, name=name) for vmid, host, name in ((111, "b", "w1"), (112, "b", "w2"))),
        vm(113, "c", 16, name="w3"),
        layers={"label_nodes": True},
    )
    assert at_risk(rig) == {"a": ["quorum"], "b": ["default/Deployment/web"]}
    assert "every replica of default/Deployment/web" in rig.run("check").stdout
    assert look(rig, "status")["inner"]["places"]["cp2"] == {"guest": "102", "host": "a"}
    plan = look(rig, "plan")
    [[eviction]] = plan["inner"]["waves"]
    assert look(rig, "why", eviction["workload"])["target"] == "w3"
    (saved := tmp_path / "both.json").write_text(rig.run("snapshot").stdout)
    offline = json.loads(trimtab_in_process("plan", "--snapshot", saved, "--tolerance", 50, "--json").stdout)
    assert (offline["waves"], offline["inner"]["waves"]) == (plan["waves"], plan["inner"]["waves"])
    assert (sim.migrations, set(labelled(bed).values())) == ([], {None})

    report = rig.act("apply")
    assert [one["move"]["platform"] for one in report["moves"]] == ["proxmox", "proxmox", "kubernetes"]
    guests = sim.cluster.guests
    assert sorted(guests[vmid].node for vmid in (101, 102, 103)) == ["a", "b", "c"]
    assert (bed.where("web").count("w3"), bed.record.lowest_ready("web")) == (1, 2)
    assert labelled(bed) == {f"cp{n}": guests[100 + n].node for n in (1, 2, 3)} | {
        "w1": "b",
        "w2": "b",
        "w3": "c",
    }
    assert at_risk(rig) == {}
    assert rig.act("apply")["moves"] == []


def test_a_node_that_cannot_migrate_is_shut_down_only_on_request_and_started_even_after_a_kill(
    bed, rig, stuck
):
    assert "--shut-down" in rig.act("drain", "a", expect=1)["said"]
    assert ([one.vmid for one in stuck.migrations], rig.cordoned()) == ([101], ["gpu"])
    assert ("gpu" in bed.where("web"), switched(stuck)) == (False, [])
    rig.act("drain", "w3")  # by itself, so not the host's to end
    handle = stuck.handle

    def kill_before_the_reply(request):
        reply = handle(request)
        if request.target.endswith("/status/shutdown"):
            process.kill()
            process.wait()
        return reply

    stuck.handle = kill_before_the_reply
    with rig.process("drain", "a", "--shut-down", "--yes") as process:
        assert process.wait(BOUND * 2) == -9, rig.log
    rig.act("undrain", "a")
    guests = stuck.cluster.guests
    assert (switched(stuck), guests[100].running, guests[101].node) == (["shutdown", "start"], True, "a")
    assert rig.cordoned() == ["w3"]


def test_a_roll_shuts_a_node_down_for_its_hosts_turn(rig, stuck):
    def roll(expect):
        flags = ("--node", "a", "--no-restart", "--settle", 0, "--yes", "-c", rig.config)
        return trimtab_in_process("roll", *flags, "--", "true", expect=expect).stdout

    assert "a cannot be taken out of service" in roll(expect=1)
    rig.configure(top=rig.top | {"layers": {"shut_down": True}})
    assert "gpu (100) is shut down while" in roll(expect=0)
    assert (switched(stuck), stuck.cluster.guests[100].running, rig.marks()) == (
        ["shutdown", "start"],
        True,
        [],
    )


def test_a_pod_that_needs_a_flag_keeps_its_guest_running_until_it_is_given(bed, rig, stuck):
    bed.pod("training", on="gpu")
    assert "would stay" in rig.act("drain", "a", "--shut-down", expect=1)["verdict"]
    assert (switched(stuck), rig.cordoned(), bed.record.evictions()) == ([], [], [])
    rig.act("drain", "a", "--shut-down", "--force")
    assert (len(switched(stuck)), rig.cordoned(), bed.pods("training")) == (1, ["gpu"], [])


def test_without_kubernetes_it_says_so_and_only_drains(bed, rig, hosts):
    sim = hosts(vm(100, "a", 40), vm(101, "a", 40))
    rig.kubeconfig = rig.folder / "stranger.kubeconfig"
    bed.api.create("ServiceAccount", "stranger")
    rig.kubeconfig.write_text(bed.kubeconfig_of("default/stranger").read_text())
    rig.configure(top=rig.top)
    assert look(rig, "status")["inner_unread"]
    assert "losses" not in look(rig, "check", expect=1)
    assert has(rig.act("apply", expect=1)["verdict_cause"], HostDrainStep.INNER_UNREADABLE)
    assert sim.migrations == []
    assert "Kubernetes cannot be read" in rig.act("drain", "a")["said"]
    assert len(sim.migrations) == 2


def test_the_daemon_repairs_both_layers_and_empties_a_stranded_node(bed, rig, hosts):
    bed.kubelet.age = 3600
    bed.nodes("cp1", "cp2", labels=CONTROL, taints=["node-role.kubernetes.io/control-plane:NoSchedule"])
    bed.nodes("gpu", "w1")
    bed.deployment("web", on=["gpu", "gpu"])
    guests = [vm(100, "a", name="cp1"), vm(101, "a", name="cp2"), vm(102, "b", name="gpu", config=GPU)]
    eager = {"interval": 1, "objective": "balance", "sustain": 0, "settle": 0}
    sim = hosts(
        *guests, vm(103, "c", name="w1"), daemon=eager, layers={"label_nodes": True, "shut_down": True}
    )
    with rig.process("run") as process:
        wait_until(
            lambda: (
                say(
                    Cause(
                        RunSummary.IN_LAYER,
                        Cause(RunSummary.MOVES_MADE, moves=1, platform="kubernetes"),
                        layer="kubernetes",
                    )
                )
                in rig.log
            ),
            seconds=BOUND * 2,
        )
        assert bed.where("web") == ["gpu", "w1"]
        assert guests[0].node != guests[1].node
        assert (labelled(bed)["cp1"], labelled(bed)["cp2"]) == (guests[0].node, guests[1].node)
        sim.cluster.nodes["b"].maintenance = True
        wait_until(lambda: rig.ready_on("web", "w1", count=2), seconds=BOUND * 2)
        process.terminate()
        assert process.wait(BOUND) == 0, rig.log
    assert switched(sim) == []


def test_a_saved_snapshot_gives_the_live_plans(rig, stuck, tmp_path):
    (path := tmp_path / "saved.json").write_text(rig.run("snapshot").stdout)
    for flags, code in (((), 0), (("--drain", "w2"), 0), (("--drain", "a"), 1)):
        live = look(rig, "plan", *flags, expect=code)
        assert live["inner"]
        assert look(rig, "plan", *flags, "--snapshot", path, expect=code) == live
