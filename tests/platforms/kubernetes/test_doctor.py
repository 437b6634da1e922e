"""`doctor` and its bundles, against the real control plane."""

import json
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from tests.platforms.kubernetes.bed import wait_until
from tests.platforms.kubernetes.moving_rig import PROTECTED
from tests.support.causes import has
from tests.support.doctor import commands, found, nameless, replay, results, saved_snapshot, statuses
from tests.support.simulated import cluster_of, served, vm
from trimtab.model.kinds.doctor import Clocks, Rival, Setup
from trimtab.platforms.kubernetes import client
from trimtab.simulation.cluster import PASSWORD, ROOT

SECRET = "hunter2"
NAMES = ("zeus", "payroll", "finance", "oslo", "acme", "ledger")


def look(rig, *arguments, **options):
    return json.loads(rig.run(*arguments, "--json", **options).stdout)


def paste(bed, command):
    """As the administrator, whichever login the command names."""
    bed.kubectl(*(word for word in shlex.split(command)[1:] if not word.startswith("--kubeconfig")))


def test_it_names_blockers_rivals_and_clocks_and_changes_nothing(bed, rig):
    bed.nodes("a", "b", "c")
    bed.deployment("web", on=["a", "b"])
    bed.deployment("db", on=["a", "b"], spec={"volumes": [{"name": "tmp", "emptyDir": {}}]})
    bed.deployment("shy", on=["a", "b"], annotations=PROTECTED)
    bed.deployment("kube-system/descheduler", on=["c"])
    bed.daemon_set("kube-system/kured")
    ahead = (datetime.now(UTC) + timedelta(seconds=120)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": {"renewTime": ahead}}
    bed.kubectl(
        "apply", "-f-", stdin=json.dumps(lease | {"metadata": {"name": "b", "namespace": "kube-node-lease"}})
    )
    rig.configure(ignore_namespaces=["shopp"])
    report = look(rig, "doctor")
    assert [statuses(report, check) for check in ("login", "privileges", "versions")] == [{"ok"}] * 3
    assert has([one["cause"] for one in results(report, "clocks")], Clocks.NODE_CLOCKS_OFF, nodes=["b"])
    assert found(report, "config") == [Setup.PATTERN_MATCHES_NOTHING]
    assert set(found(report, "balancers")) == {Rival.DESCHEDULER_RUNS, Rival.KURED_RUNS}
    assert [[one["name"][:2] for one in node["blockers"]] for node in report["drains"]] == [
        ["db"],
        ["db"],
        [],
    ]
    assert (rig.cordoned(), rig.events(), (rig.folder / "state").exists()) == ([], {}, False)
    for command in commands(report, "balancers"):
        paste(bed, command)
    assert bed.api.get("Deployment", "kube-system/descheduler")["spec"]["replicas"] == 0


def test_its_commands_give_an_account_all_that_it_lacks(bed, rig):
    bed.nodes("a", "b")
    bed.namespace("newcomer")
    rig.kubeconfig = bed.kubeconfig_of("newcomer/default")
    rig.configure(surge=True)
    report = look(rig, "doctor", expect=1)
    assert (statuses(report, "login"), statuses(report, "cluster")) == ({"ok"}, {"failed"})
    for command in commands(report, "privileges"):
        paste(bed, command)
    wait_until(
        lambda: bed.kubectl("get", "nodes", "--as=system:serviceaccount:newcomer:default"), "the grants"
    )
    assert statuses(look(rig, "doctor"), "privileges") == {"ok"}


@pytest.mark.parametrize("flags", [(), ("--disguise",)])
def test_a_bundle_has_no_secret_and_plans_as_the_cluster_does(bed, rig, monkeypatch, flags):
    monkeypatch.setattr(client, "PAGE", 5)
    bed.nodes("a", "zeus", labels={"acme.example/rack": "oslo"})
    bed.nodes("b", "c", taints=["acme=ledger:PreferNoSchedule"])
    container = {"env": [{"name": "KEY", "value": SECRET}], "args": [SECRET], "image": f"acme/{SECRET}"}
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "ledger"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    bed.deployment(
        "finance/payroll", on=["zeus"] * 4, memory="2Gi", container=container, annotations={"note": SECRET}
    )
    bed.deployment("finance/ledger", on=["zeus", "a"], spec={"affinity": affinity})
    bed.deployment("acme/web", on=["zeus", "zeus"], spec={"nodeSelector": {"acme.example/rack": "oslo"}})
    bed.stateful_set("acme/db", on=["a"], spec={"volumes": [bed.volume("acme/ledger", nodes=["a"])]})
    bed.deployment("oslo-tools/cache", on=["b", "c"])
    bed.budget("finance/payroll", maxUnavailable=1)
    rig.configure(ignore_namespaces=["osl*"], min_pod_age=0)
    rig.run("doctor", "--bundle", bundle := rig.folder / "bundle.json", *flags)
    text = bundle.read_text().lower()
    assert SECRET not in text
    assert [name for name in NAMES if name in text] == ([] if flags else list(NAMES))
    live = nameless(look(rig, "snapshot"), look(rig, "plan"), look(rig, "plan", "--drain", "zeus"))
    saved = saved_snapshot(bundle)
    drain = replay(bundle, "plan", "--drain", saved["nodes"][-1]["name"])
    assert nameless(saved, replay(bundle, "plan"), drain) == live
    assert all(live["plans"])


def test_both_layers_are_checked_and_one_failure_hides_nothing_of_the_other(bed, rig):
    bed.nodes("w1", "w2")
    bed.deployment("web", on=["w1", "w2"])
    with served(cluster_of("a b c", vm(100, "a", name="w1"), vm(101, "b", name="w2"))) as server:
        login = {"hosts": server.hosts, "fingerprints": [server.certificate.fingerprint], "user": ROOT}
        rig.configure(top={"proxmox": login | {"password": PASSWORD}})
        report = look(rig, "doctor", "--bundle", bundle := rig.folder / "bundle.json", "--disguise")
        assert [one["node"] for one in report["drains"]] == ["a", "b", "c", "w1", "w2"]
        assert [node["machine"]["guest"] for node in saved_snapshot(bundle)["inner"]["nodes"]] == [
            "100",
            "101",
        ]
        rig.configure(top={"proxmox": login | {"password": "wrong"}})
        assert [one["node"] for one in look(rig, "doctor", expect=1)["drains"]] == ["w1", "w2"]
