"""Control-plane nodes are left out by their taint, and vote by their role."""

import json
from itertools import combinations

import pytest

from tests.platforms.kubernetes.rows import Rows
from tests.support.causes import has
from tests.support.command import trimtab_in_process
from trimtab.model.cause import is_kind
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.kubernetes import KubernetesNodeIs
from trimtab.model.kinds.removal import Gate
from trimtab.planning.failover.check import check_failover
from trimtab.planning.quorum import votes_of
from trimtab.planning.removal import Removal, why_not_remove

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


def servers(labels, names, down=""):
    rows = Rows()
    for name in names:
        rows.node(name, labels)
    for name in down:
        rows.nodes[name]["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    return rows


def keeps_quorum(snapshot, going):
    (votes,) = votes_of(snapshot)
    return not votes.is_lost_with(going)


@pytest.mark.parametrize("names", ["ab", "abc", "abcd", "abcde", "abcdefg"])
@pytest.mark.parametrize(("down", "going"), [("", "a"), ("", "ab"), ("b", "a")])
def test_microk8s_servers_may_go_only_if_that_is_safe_whichever_of_them_vote(names, down, going):
    size = 3 if len(names) >= 3 else 1  # as dqlite assigns its roles
    is_safe = all(len(set(voters) - {*down, *going}) > size / 2 for voters in combinations(names, size))
    assert keeps_quorum(servers(MICROK8S, names, down).snapshot(), going) == is_safe


def test_the_gate_says_that_microk8s_hides_its_voters_and_lets_five_etcd_members_spare_two():
    def causes(labels):
        snapshot = servers(labels, "abcde").snapshot(nodes={"maintenance": ["b"]})
        return why_not_remove(snapshot, Removal.of_drain(snapshot, Goal(drain=("a",))))

    assert has(causes(MICROK8S), Gate.VOTES_UNREAD) and not causes(K3S)
    assert has(causes(MICROK8S), KubernetesNodeIs.VOTERS_HIDDEN, voters=3)


def test_a_role_label_makes_no_voter_of_a_microk8s_worker():
    rows = servers(MICROK8S, "abc")
    rows.node("worker", K3S)
    assert [quorum.nodes for quorum in rows.snapshot().quorums] == [("a", "b", "c")]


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
