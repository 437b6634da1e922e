"""What the reader tells the gate."""

import pytest

from tests.kubernetes.rows import HOSTNAME, NOW, ZONE, Rows, expression, on_nodes, stamp
from trimtab.model.snapshot import DaemonSet

AUTOSCALER = "cluster-autoscaler.kubernetes.io"
BOUND = {"claimRef": {"namespace": "default", "name": "data"}}


def test_a_daemon_set_has_the_nodes_whose_pods_are_being_replaced():
    rows = Rows(*"abcdef")
    rows.add("edge", "abcd", kind="DaemonSet")
    del rows.pods["edge-1"]["status"]
    rows.pods["edge-2"]["metadata"]["deletionTimestamp"] = stamp(NOW)
    rows.nodes["d"]["status"]["conditions"] = []
    for_e = on_nodes({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["e"]}]})
    rows.add("edge", [""], for_e, kind="DaemonSet")
    assert rows.snapshot().daemon_sets == (
        DaemonSet(name="default/edge-rs", nodes=tuple("abcde"), down=tuple("bcde")),
    )


@pytest.mark.parametrize("key", ["safe-to-evict", "enable-ds-eviction"])
def test_a_daemon_set_can_opt_out(key):
    rows = Rows("a", "b")
    rows.add("driver", "a", kind="DaemonSet", annotations={f"{AUTOSCALER}/{key}": "true"})
    rows.add("edge", "a", kind="DaemonSet", annotations={f"{AUTOSCALER}/{key}": "false"})
    assert [each.name for each in rows.snapshot().daemon_sets] == ["default/edge-rs"]


def tied(key, *values):
    return {"nodeAffinity": {"required": {"nodeSelectorTerms": [expression(key, "In", *values)]}}}


def holders(rows):
    return "".join(node.name for node in rows.snapshot().nodes if node.local_data)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (BOUND | tied(HOSTNAME, "a") | {"local": {"path": "/x"}}, "a"),
        (BOUND | tied(HOSTNAME, "a") | {"hostPath": {"path": "/x"}}, "a"),
        (BOUND | tied("topology.topolvm.io/node", "a"), "a"),
        (BOUND | tied("example.com/serial", "7"), "a"),
        (BOUND | tied(HOSTNAME, "a", "b"), "ab"),
        (BOUND | tied(ZONE, "east"), ""),  # though a is alone there
        (BOUND, ""),
        (tied(HOSTNAME, "a") | {"local": {"path": "/x"}}, ""),  # never claimed
    ],
)
def test_volumes_that_no_pod_uses(spec, expected):
    rows = Rows("b", "c")
    rows.node("a", labels={ZONE: "east", "topology.topolvm.io/node": "a", "example.com/serial": "7"})
    rows.volume("pv", **spec)
    assert "".join(sorted(holders(rows))) == expected


def test_a_host_path_without_affinity_is_where_its_pod_is_or_anywhere():
    rows = Rows("a", "b")
    mounted = rows.volume("pv", hostPath={"path": "/x"}, **BOUND)
    assert all("pv (default/data)" in node.protections_unread for node in rows.snapshot().nodes)
    rows.add("logs", "ab", mounted, kind="DaemonSet")
    assert not any(node.local_data or node.protections_unread for node in rows.snapshot().nodes)
    rows.add("db", "b", mounted)
    assert [node.local_data for node in rows.snapshot().nodes] == [None, ("pv (default/data)",)]


def test_a_volume_that_ends_with_its_pod_holds_no_node():
    rows = Rows("a", "b")
    rows.volume("agent-0-cache", **BOUND, **tied(HOSTNAME, "a"))
    rows.add("agent", "a", {"volumes": [{"name": "cache", "ephemeral": {}}]}, kind="DaemonSet")
    assert holders(rows) == ""


def test_marks_that_keep_a_node():
    rows = Rows("plain", "listed", "agent")
    rows.node("ca", annotations={f"{AUTOSCALER}/scale-down-disabled": "true"})
    rows.node("karpenter", annotations={"karpenter.sh/do-not-disrupt": "true"})
    rows.node("lifted", annotations={"karpenter.sh/do-not-disrupt": "false"})
    rows.node("master", labels={"node-role.kubernetes.io/control-plane": ""})
    rows.node("dead")
    rows.nodes["dead"]["status"]["conditions"] = []
    rows.add("backup", ["agent"], kind="DaemonSet", annotations={"karpenter.sh/do-not-disrupt": "true"})
    kept = {node.name: node.keep for node in rows.snapshot(nodes={"ignore": "list*"}).nodes if node.keep}
    assert kept == {
        "listed": "nodes.ignore lists it",
        "agent": "its pod default/backup-0 is annotated karpenter.sh/do-not-disrupt",
        "ca": f"it is annotated {AUTOSCALER}/scale-down-disabled",
        "karpenter": "it is annotated karpenter.sh/do-not-disrupt",
        "master": "control plane, and kubernetes.control_plane is off",
    }
