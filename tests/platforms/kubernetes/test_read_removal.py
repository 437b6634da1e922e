"""What the reader tells the gate."""

import pytest

from tests.platforms.kubernetes.rows import HOSTNAME, NOW, ZONE, Rows, expression, on_nodes, stamp
from trimtab.model.cause import Cause, Named
from trimtab.model.kinds.kubernetes import KubernetesNodeIs, NoEviction
from trimtab.model.kinds.platforms import Marked
from trimtab.model.snapshot import DaemonSet
from trimtab.planning.removal import Removal, why_never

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


def test_a_daemon_set_can_opt_out_only_in_so_many_words():
    rows = Rows("a", "b")
    rows.add("driver", "a", kind="DaemonSet", annotations={"trimtab/node-local": "true"})
    theirs = {f"{AUTOSCALER}/{key}": "true" for key in ("safe-to-evict", "enable-ds-eviction")}
    rows.add("edge", "a", kind="DaemonSet", annotations=theirs)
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
        (BOUND | tied(HOSTNAME, "a", "b", "c"), ""),  # any node can reach it
        (BOUND | tied("example.com/nodepool", "main"), ""),
        (BOUND | tied(ZONE, "east"), ""),  # though a is alone there
        (BOUND, ""),
        (tied(HOSTNAME, "a") | {"local": {"path": "/x"}}, ""),  # never claimed
    ],
)
def test_volumes_that_no_pod_uses(spec, expected):
    rows, pool = Rows("c"), {"example.com/nodepool": "main"}
    rows.node("b", labels=pool)
    rows.node("a", labels=pool | {ZONE: "east", "topology.topolvm.io/node": "a", "example.com/serial": "7"})
    rows.volume("pv", **spec)
    assert "".join(sorted(holders(rows))) == expected


def test_a_host_path_without_affinity_is_where_its_pod_is_or_anywhere():
    rows = Rows("a", "b")
    mounted = rows.volume("pv", hostPath={"path": "/x"}, **BOUND)
    assert all(node.protections_unread["volumes"] == ("pv (default/data)",) for node in rows.snapshot().nodes)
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
    undisrupted = Cause(NoEviction.ANNOTATED, annotation="karpenter.sh/do-not-disrupt")
    assert kept == {
        "listed": Cause(Marked.NODE_IGNORED),
        "agent": Cause(
            KubernetesNodeIs.KEPT_FOR_POD, undisrupted, workload=Named("default/backup-0", "backup-0")
        ),
        "ca": Cause(NoEviction.ANNOTATED, annotation=f"{AUTOSCALER}/scale-down-disabled"),
        "karpenter": undisrupted,
        "master": Cause(KubernetesNodeIs.CONTROL_PLANE),
    }


def causes(snapshot, node, **terms):
    return {cause.kind for cause in why_never(snapshot, Removal(nodes=(node,), **terms))}


def servers(rows, role, *names, **fields):
    for name in names:
        rows.node(name, labels={f"node-role.kubernetes.io/{role}": ""}, **fields)


DRAINED = {"annotations": {"trimtab/drain": "cordoned"}, "unschedulable": True}


@pytest.mark.parametrize(("fields", "listed"), [(DRAINED, ()), ({}, "s1")])
def test_a_voter_that_is_left_alone_is_not_counted_on_once_it_is_drained(fields, listed):
    rows = Rows("a")
    servers(rows, "control-plane", "s1", **fields)
    servers(rows, "control-plane", "s2", "s3")
    snapshot = rows.snapshot(nodes={"maintenance": listed})
    assert [causes(snapshot, name, asked=True) for name in ("s1", "s2")] == [set(), {"quorum"}]


def test_the_api_servers_are_kept_where_etcd_has_its_own_nodes():
    rows = Rows("a")
    servers(rows, "etcd", "e1", "e2", "e3")
    servers(rows, "control-plane", "s1", **DRAINED)
    servers(rows, "control-plane", "s2")
    snapshot = rows.snapshot(kubernetes={"control_plane": True})
    assert causes(snapshot, "s2", asked=True) == {"daemon-set"}
    assert causes(snapshot, "s1", fate="destroyed") == {"kept"}


@pytest.mark.parametrize(
    ("node", "pod", "notes", "kinds"),
    [
        ({}, {}, {}, set()),
        (DRAINED, {}, {}, {"under-repair"}),
        ({}, {}, {f"{AUTOSCALER}/safe-to-evict": "false"}, {"kept"}),
        ({}, {"volumes": [{"name": "db", "hostPath": {"path": "/srv"}}]}, {}, {"kept"}),
        ({}, {"volumes": [{"name": "tmp", "emptyDir": {}}]}, {}, set()),
    ],
)
def test_what_keeps_a_node_that_is_lost(node, pod, notes, kinds):
    rows = Rows("b")
    rows.node("a", **node)
    rows.nodes["a"]["status"]["conditions"] = []
    rows.add("db", "a", pod, annotations=notes)
    rows.pods["db-0"]["metadata"]["deletionTimestamp"] = stamp(NOW)
    assert causes(rows.snapshot(), "a", fate="destroyed") == kinds


@pytest.mark.parametrize(("evict", "may_leave"), [((), False), (("system-critical",), True)])
def test_a_critical_pod_keeps_its_node_until_that_risk_is_accepted(evict, may_leave):
    rows = Rows("a", "b")
    rows.add("dns", "ab", {"priority": 2_000_000_000})
    assert rows.snapshot(kubernetes={"evict": evict}).workloads[0].may_leave_to_save == may_leave
