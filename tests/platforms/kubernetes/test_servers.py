"""Control-plane nodes are left out by their taint, and vote by their role."""

import json

import pytest

from tests.platforms.kubernetes.rows import Rows
from tests.support.command import trimtab_in_process
from trimtab.model.cause import is_kind
from trimtab.model.kinds.failover import Failover
from trimtab.planning.failover.check import check_failover

ROLE = "node-role.kubernetes.io/control-plane"
K3S = {ROLE: "true", "node-role.kubernetes.io/etcd": "true"}
MICROK8S = {"node.kubernetes.io/microk8s-controlplane": "microk8s-controlplane"}


@pytest.mark.parametrize("labels", [K3S, {ROLE: ""}, MICROK8S])
def test_untainted_servers_are_online_vote_and_are_kept(labels):
    rows = Rows()
    for name in "abc":
        rows.node(name, labels)
    snapshot = rows.snapshot()
    assert all(node.state == "online" and node.keep for node in snapshot.nodes)
    assert [quorum.nodes for quorum in snapshot.quorums] == [("a", "b", "c")]


@pytest.mark.parametrize(
    ("key", "effect", "is_on", "state"),
    [
        (ROLE, "NoSchedule", False, "offline"),
        ("CriticalAddonsOnly", "NoExecute", False, "offline"),
        (ROLE, "NoSchedule", True, "online"),
        (ROLE, "PreferNoSchedule", False, "online"),
        ("node.kubernetes.io/disk-pressure", "NoSchedule", False, "online"),
    ],
)
def test_only_a_lasting_hard_taint_leaves_a_server_out(key, effect, is_on, state):
    rows = Rows()
    rows.node("a", K3S, taints=[{"key": key, "effect": effect}])
    rows.add("dns", "a", {"tolerations": [{"operator": "Exists"}]})
    assert rows.snapshot(kubernetes={"control_plane": is_on}).nodes[0].state == state


def test_a_server_that_is_alone_has_no_quorum_and_its_failure_is_not_absorbed():
    rows = Rows("agent")
    rows.node("server", {ROLE: "true"})
    snapshot = rows.snapshot()
    found = check_failover(snapshot, 1)
    assert (snapshot.quorums, found.answers) == ((), {"agent": "yes", "server": "no"})
    assert is_kind(found.lacks["server",].reason, Failover.ONLY_SERVER)


def run(bed, *arguments, **options):
    return json.loads(
        trimtab_in_process(*arguments, "--kubeconfig", bed.kubeconfig, "--json", **options).stdout
    )


def test_three_untainted_servers_are_balanced_drained_and_rolled_within_their_quorum(bed):
    bed.nodes("a", "b", "c", labels=K3S)
    bed.deployment("web", on=list("aaa"), uses={"memory": "2Gi"})
    assert run(bed, "check")["answers"] == dict.fromkeys("abc", "yes")
    assert [len(group) for group in run(bed, "roll", "--dry-run", "--at-once", 3)["groups"]] == [1, 1, 1]
    run(bed, "apply", "--yes")
    assert bed.where("web") == ["a", "b", "c"]
    run(bed, "drain", "a", "--yes")
    assert "a" not in bed.where("web")
    assert [cause["kind"] for cause in run(bed, "drain", "b", "--yes", expect=1)["causes"]] == ["quorum"]


def test_a_tainted_server_is_drained_and_then_left_out_again(bed):
    bed.node("server", labels={ROLE: ""}, taints=[f"{ROLE}:NoSchedule"])
    bed.nodes("a", "b")
    bed.deployment("dns", on=["server", "a"], spec={"tolerations": [{"key": ROLE, "operator": "Exists"}]})
    run(bed, "drain", "server", "--yes")
    assert "server" not in bed.where("dns")
    run(bed, "undrain", "server", "--yes")
    assert {node["name"]: node["state"] for node in run(bed, "status")["nodes"]}["server"] == "offline"
    assert not bed.api.get("Node", "server")["spec"].get("unschedulable")
