import pytest

from tests.platforms.kubernetes.rows import GIB, NOW, ZONE, Rows, container, expression, on_nodes, stamp
from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.platforms import Unmatched
from trimtab.planning.problems import open_problems
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.reading.quantities import units
from trimtab.platforms.kubernetes.reading.specs import spec_of

SIDECAR = {"restartPolicy": "Always"}


def taint(key, effect="NoSchedule", value=""):
    return {"key": key, "effect": effect, "value": value}


def problems(rows):
    return open_problems(rows.snapshot(), Goal(balance=()))


def test_quantities_are_exact_and_round_up():
    memory = {"1e3": 1000, "1E3": 1000, "1E": 10**18, ".5": 1, "+1": 1, "102400m": 103, "1.5Gi": 3 * 2**29}
    assert {text: units("memory", text) for text in memory} == memory
    assert [units("cpu", text) for text in ("0.1", "1n", "2", "1001u")] == [100, 1, 2000, 2]
    for text in ("1K", "1ki", "", "NaN", "1e999"):
        with pytest.raises(ValueError, match="not a quantity"):
            units("memory", text)


@pytest.mark.parametrize(
    ("more", "cores"),
    [
        ({"initContainers": [container("i", cpu="200m")]}, 0.5),
        ({"initContainers": [container("s", cpu="200m") | SIDECAR]}, 0.7),
        ({"initContainers": [container("s", cpu="200m") | SIDECAR, container("i", cpu="1")]}, 1.2),
        ({"initContainers": [container("i", cpu="1"), container("s", cpu="200m") | SIDECAR]}, 1),
        ({"resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "250m"}}, 2.25),
        ({"containers": [{"name": "main", "resources": {"limits": {"cpu": "3"}}}]}, 3),
    ],
)
def test_the_effective_request(more, cores):
    assert spec_of({"containers": [container(cpu="500m")]} | more, "default", {}).requests == {"cpu": cores}


def test_a_resize_holds_the_larger_request():
    status = {"containerStatuses": [container(cpu="2", memory="1")]}
    spec = spec_of({"containers": [container(cpu="1", memory="5")]}, "default", {}, status)
    assert spec.requests == {"cpu": 2, "memory": 5}


def test_daemon_mirror_terminating_and_nominated_pods_hold_room_and_are_no_workloads():
    rows, large = Rows(*"abcdef"), {"containers": [container(memory="15.5Gi")]}
    rows.add("web", "aa")
    rows.add("daemon", "b", large, kind="DaemonSet", uses=2)
    rows.add("mirror", "c", large, kind="Node", annotations={"kubernetes.io/config.mirror": "x"})
    rows.add("going", "d", large, deletionTimestamp=stamp(NOW), uses=5)
    rows.add("waiting", [""], large)
    rows.pods["waiting-0"]["status"] = {"nominatedNodeName": "e"}
    snapshot = rows.snapshot()
    assert [each.id for each in snapshot.workloads] == ["default/web-0", "default/web-1"]
    assert [node.overhead["memory"] / GIB for node in snapshot.nodes] == [1, 3, 2, 1, 1, 1]
    assert rows.open_to("web-0") == "f"


def test_pod_counts_extended_resources_and_host_ports_limit_arrivals():
    rows = Rows("b")
    for name, pods in (("a", "9"), ("c", "1"), ("d", "9"), ("e", "9")):
        rows.node(name, resources={"example.com/gpu": "1", "pods": pods})
    rows.add(
        "gpu", "a", {"containers": [container(**{"example.com/gpu": "1"}) | {"ports": [{"hostPort": 80}]}]}
    )
    rows.add("filler", "c")
    hosted = {"hostNetwork": True, "containers": [{"name": "main", "ports": [{"containerPort": 80}]}]}
    rows.add("ingress", "d", hosted, kind="DaemonSet")
    rows.add("dns", "e", {"containers": [{"name": "main", "ports": [{"hostPort": 80, "protocol": "UDP"}]}]})
    assert rows.open_to("gpu-0") == "e"


def test_a_node_that_is_over_its_requests_takes_nothing_and_loses_nothing():
    rows = Rows("a", "b")
    rows.add("large", "aab", {"containers": [container(memory="10Gi")]})
    rows.add("web", "b")
    assert (rows.open_to("web-0"), problems(rows)) == ("", [])


@pytest.mark.parametrize(
    ("spec", "nodes"),
    [
        ({"nodeSelector": {"size": "5"}}, "b"),
        (on_nodes(expression("size", "NotIn", "5")), "cd"),
        (on_nodes(expression("size", "Gt", "5")), "c"),
        (on_nodes(expression("size", "Lt", "6"), expression("size", "DoesNotExist")), "bd"),
        (on_nodes(expression("size", "Exists")) | {"nodeSelector": {"size": "10"}}, "c"),
        (on_nodes({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["d"]}]}), "d"),
        (on_nodes({}), ""),
    ],
)
def test_selectors_and_node_affinity(spec, nodes):
    rows = Rows("a")
    for name, labels in (("b", {"size": "5"}), ("c", {"size": "10"}), ("d", {})):
        rows.node(name, labels)
    rows.add("web", "aa", spec)
    assert rows.open_to("web-0") == nodes


@pytest.mark.parametrize(
    ("toleration", "nodes"),
    [
        ({"key": "other", "operator": "Exists"}, ""),
        ({"key": "gpu", "value": "yes"}, "bcd"),
        ({"key": "gpu", "value": "no"}, ""),
        ({"operator": "Exists", "effect": "NoSchedule"}, "b"),
        ({"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}, ""),
    ],
)
def test_taints(toleration, nodes):
    rows = Rows("a")
    for name, effect in (("b", "NoSchedule"), ("c", "NoExecute"), ("d", "PreferNoSchedule")):
        rows.node(name, taints=[taint("gpu", effect, "yes")])
    rows.add("web", "aa", {"tolerations": [toleration]})
    rows.add("anywhere", "a", {"tolerations": [{"operator": "Exists"}]})
    assert rows.open_to("web-0") == nodes


def test_a_new_taint_evicts_nobody_and_pins_share_their_node_sets():
    rows = Rows("b", "c")
    rows.node("a", taints=[taint("wait")])
    rows.add("web", "ab")
    rows.add("api", "bc")
    assert problems(rows) == []
    assert list(rows.snapshot().node_sets.values()) == [("b", "c")]


def test_node_states():
    rows = Rows("plain", "unready", "listed", "ignored")
    rows.nodes["unready"]["status"] = {}
    rows.node(
        "master", {"node-role.kubernetes.io/master": ""}, taints=[taint("node-role.kubernetes.io/master")]
    )
    rows.node("theirs", unschedulable=True)
    rows.node("ours", annotations={marks.DRAIN: "{}"}, unschedulable=True)
    rows.node("uncordoned", annotations={marks.DRAIN: "{}"})
    rows.node("steered", taints=[taint(marks.STEERING_TAINT, "PreferNoSchedule")])
    rows.node("doomed", taints=[taint("ToBeDeletedByClusterAutoscaler")])
    rows.node("dedicated", taints=[taint("gpu")])
    snapshot = rows.snapshot(nodes={"maintenance": "listed,lsted", "ignore": "ign*"})
    states = {
        node.state: {n.name for n in snapshot.nodes if n.state == node.state} for node in snapshot.nodes
    }
    assert states == {
        "online": {"plain", "uncordoned", "steered"},
        "offline": {"unready", "master", "ignored"},
        "maintenance": {"listed", "ours"},
        "cordoned": {"theirs", "doomed", "dedicated"},
    }
    assert snapshot.warnings == (
        Cause(Unmatched.UNMATCHED_NODE, setting="nodes.maintenance", name="lsted", closest="listed"),
    )
    chosen = rows.snapshot(
        kubernetes={"control_plane": True, "node_labels": {"kubernetes.io/hostname": "m*"}}
    )
    assert [node.name for node in chosen.nodes if node.state != "offline"] == ["master"]


def test_volumes_tie_a_pod_to_zones_drivers_and_free_attachments():
    rows = Rows(a="1", b="1", c="2", d="1", e="1")
    affinity = {"required": {"nodeSelectorTerms": [expression(ZONE, "In", "1")]}}
    rows.add("db", "a", rows.volume("data", nodeAffinity=affinity))
    rows.add("old", "d", rows.volume("legacy", {"failure-domain.beta.kubernetes.io/zone": "2__3"}))
    assert (rows.open_to("db-0"), rows.open_to("old-0")) == ("bde", "c")
    rows.extras["attachment_limits"] = {name: {"disks": None if name == "b" else 1} for name in "abcd"}
    assert rows.open_to("db-0") == "b"


def test_the_replacement_follows_the_template_and_what_admission_added():
    rows = Rows(a="1", b="1", c="2", d="2")
    rows.add("db", "aa", kind="StatefulSet")
    rows.owners["db"]["spec"]["template"]["spec"] = {
        "containers": [container(memory="3Gi")],
        "nodeSelector": {ZONE: "2"},
    }
    rows.pods["db-0"]["spec"] |= on_nodes(expression("kubernetes.io/hostname", "NotIn", "d"))
    assert rows.workload("db-0").assigned == {"memory": 3 * GIB, "cpu": 0.1, "pods": 1}
    assert (rows.open_to("db-0"), rows.open_to("db-1")) == ("c", "cd")


def test_our_own_steering_is_ignored():
    rows = Rows(*"abc")
    rows.add("web", "aa", annotations={marks.STEERED: "a"})
    rows.pods["web-0"]["spec"] |= on_nodes(expression("kubernetes.io/hostname", "In", "a"))
    assert rows.open_to("web-0") == "bc"
    assert rows.workload("web-0").owner == "default/Deployment/web"
