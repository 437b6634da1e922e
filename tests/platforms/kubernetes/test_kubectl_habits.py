"""kubectl's kubeconfig, flags and names, also as its plugin."""

import json
import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.platforms.kubernetes.bed import NEVER
from tests.platforms.kubernetes.bed.control_plane import PROGRAMS
from tests.platforms.kubernetes.doorman import kubeconfig, running_doorman
from tests.platforms.kubernetes.exec_kubelet import exec_kubelet
from tests.platforms.kubernetes.rows import Rows
from tests.support.command import on_terminal, trimtab_in_process
from tests.support.simulated import VirtualClock
from trimtab.app.settings import cluster_settings, daemon_settings
from trimtab.cli.program import in_our_order
from trimtab.config.kubernetes import KubernetesSettings, requirements_in
from trimtab.model.documents import parse_snapshot
from trimtab.model.errors import NotPermitted, Transient, Uncertain
from trimtab.platforms.kubernetes import login
from trimtab.platforms.kubernetes.client import KubernetesClient
from trimtab.platforms.kubernetes.scaling import pod_exec
from trimtab.text.json import to_json
from trimtab.web.metrics import _cluster

PROXMOX = "proxmox: {hosts: [127.0.0.1:1], user: root@pam, password: secret}"


@pytest.fixture
def file(doorman, tmp_path):
    (path := tmp_path / ".kube" / "config").parent.mkdir(mode=0o700)
    path.write_text(
        yaml.safe_dump(kubeconfig(doorman.cluster, staging={"token": "one"}, live={"token": "two"}))
    )
    return path


def as_json(*arguments, **options):
    return json.loads(trimtab_in_process(*arguments, "-o", "json", **options).stdout)


def test_the_usual_kubeconfig_is_used_and_its_context_named_before_a_change(doorman, file):
    said = trimtab_in_process("cleanup").stderr
    assert set(doorman.tokens) == {"one"}
    assert "staging" in said and doorman.url in said


def test_the_first_file_of_a_list_that_has_a_current_context_chooses(doorman, file, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "choice").write_text("current-context: live")
    files = os.pathsep.join(map(str, (tmp_path / "absent", tmp_path / "empty", tmp_path / "choice", file)))
    trimtab_in_process("status", env={"KUBECONFIG": files})
    assert set(doorman.tokens) == {"two"}


def test_without_any_cluster_the_error_names_both_ways(doorman):
    said = trimtab_in_process("status", expect=2).stderr
    assert "Proxmox VE" in said and ".kube/config" in said


def test_a_config_for_proxmox_wins(file, tmp_path):
    (config := tmp_path / "own.yaml").write_text(PROXMOX)
    assert cluster_settings(config, [], list).kubernetes is None


@pytest.mark.parametrize(
    ("text", "acts"), [("", False), ("balance: {tolerance: 5}", False), ("kubernetes: {evict: [jobs]}", True)]
)
def test_the_daemon_acts_on_the_current_context_only_with_a_config_for_kubernetes(file, tmp_path, text, acts):
    (config := tmp_path / "own.yaml").write_text(text)
    settings = daemon_settings(config, [], list)
    assert (settings.kubernetes.context, settings.acts_unattended) == ("staging", acts)


@pytest.mark.parametrize("text", ["kubernetes: {{kubeconfig: {file}}}", "kubernetes: {{evict: [jobs]}}"])
def test_a_daemon_stays_on_its_context_through_a_reload_and_new_logins(doorman, file, tmp_path, text):
    (config := tmp_path / "own.yaml").write_text(text.format(file=file))
    for _ in range(2):
        KubernetesClient(daemon_settings(config, [], list).kubernetes, time).get("/api/v1/nodes")
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"current-context": "live"}))
    assert set(doorman.tokens) == {"one"}


def test_why_takes_the_kind_and_the_name_as_two_words(tmp_path):
    rows = Rows(*"ab")
    rows.add("web", "ab")
    (saved := tmp_path / "saved.json").write_text(json.dumps(to_json(rows.snapshot())))
    assert as_json("why", "deployment", "web", "--snapshot", saved)["count"] == 2


def test_inside_a_pod_its_account_is_used(doorman, tmp_path, monkeypatch):
    monkeypatch.setattr(login, "SERVICE_ACCOUNT", tmp_path)
    (tmp_path / "token").write_text("pod")
    (tmp_path / "ca.crt").write_text(doorman.certificate.pem)
    address = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(doorman.server_port)}
    trimtab_in_process("status", env=address)
    assert set(doorman.tokens) == {"pod"}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("-n shop --context=a why web", "why -n shop --context=a web"),
        ("-nshop -A -o=json status", "status -nshop -A -o json"),
        ("-l=a=b apply --dry-run=server", "apply -l a=b --dry-run"),
        ("--context a replay balancing --days 1", "replay balancing --context a --days 1"),
        ("roll --dry-run=none -- x -n=1 --dry-run=none", "roll -- x -n=1 --dry-run=none"),
        ("--version", "--version"),
        ("-n", "-n"),
    ],
)
def test_flags_are_taken_as_kubectl_takes_them(typed, meant):
    assert in_our_order(typed.split()) == meant.split()


def test_yaml_is_the_same_document(file):
    assert yaml.safe_load(trimtab_in_process("-oyaml", "status").stdout) == as_json("status")


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ("status -o wide", "json or yaml"),
        ("run -o yaml", "-o"),
        ("plan -n *", "-n"),
        ("plan -l a=b=c", "label selector"),
        ("apply --plan saved -n shop", "--plan"),
        ("undrain", "-l"),
        ("undrain a -l b", "-l"),
        ("why", "WORKLOAD"),
    ],
)
def test_bad_flags_are_refused_before_any_request(doorman, file, typed, named):
    assert named in trimtab_in_process(*typed.split(), expect=2).stderr
    assert doorman.seen == []


def test_a_selector_has_all_of_kubectls_forms():
    assert requirements_in("a=1, b==2,c!=,x.io/d in (1, 2),e notin(3),f,!g,h>4") == [
        *(("a", "In", ("1",)), ("b", "In", ("2",)), ("c", "NotIn", ("",)), ("x.io/d", "In", ("1", "2"))),
        *(("e", "NotIn", ("3",)), ("f", "Exists", ()), ("g", "DoesNotExist", ()), ("h", "Gt", ("4",))),
    ]


def test_a_namespace_does_not_widen_the_config(file, tmp_path):
    (config := tmp_path / "own.yaml").write_text("kubernetes: {namespaces: [shop-*]}")
    trimtab_in_process("plan", "-c", config, "-n", "shop-eu")
    assert "kubernetes.namespaces" in trimtab_in_process("plan", "-c", config, "-n", "db", expect=2).stderr


def why(rows, *arguments, **options):
    return as_json(
        "why", *arguments, "--snapshot", "-", stdin=json.dumps(to_json(rows.snapshot())), **options
    )


def test_why_takes_kubectls_names():
    rows = Rows("a", "b")
    rows.add("web", "ab", namespace="shop")
    rows.add("db", "a", kind="StatefulSet", namespace="shop")
    for written in ("deploy/web", "deployments.apps/web", "shop/web", "web"):
        assert [one["name"] for one in why(rows, written)["workloads"]] == ["web-0", "web-1"]
    assert why(rows, "sts/db-rs", "-n", "shop")["count"] == 1
    assert why(rows, "pod/web-1")["workload"] == "shop/web-1"
    saved = json.dumps(to_json(rows.snapshot()))
    for wrong in (["sts/web"], ["web", "-n", "other"]):
        trimtab_in_process("why", *wrong, "--snapshot", "-", stdin=saved, expect=2)


def kinds_in(cause):
    return [one["kind"] for one in cause["because"]] if cause["kind"] == "all" else [cause["kind"]]


def test_why_advises_a_setting_only_where_it_could_help():
    rows = Rows("a", "b")
    rows.add("free", "a")
    rows.add("tied", "a", {"nodeSelector": {"kubernetes.io/hostname": "a"}})
    assert "kubernetes.evict" in why(rows, "free-0")["reason"]
    tied = why(rows, "tied-0")
    assert kinds_in(tied["cause"]) == ["node-selector", "single-replica"]
    assert "kubernetes.evict" not in json.dumps(tied)


def test_why_gives_every_hold_and_first_the_one_that_no_setting_lifts():
    rows = Rows("a", "b")
    rows.add("dns", "a", namespace="kube-system")
    rows.add("kept", "a", annotations={"karpenter.sh/do-not-disrupt": "true"})
    dns, kept = why(rows, "dns-0"), why(rows, "kept-0")
    assert kinds_in(dns["cause"]) == ["kube-system", "single-replica"]
    assert all(cause["remedies"] for cause in dns["cause"]["because"])
    assert kinds_in(kept["cause"]) == ["annotated", "single-replica"]
    assert "kubernetes.evict" not in json.dumps(kept)


@pytest.fixture
def client(file):
    return KubernetesClient(KubernetesSettings(kubeconfig=file), VirtualClock())


def test_a_rejected_token_is_read_again_from_the_same_context(doorman, file, client):
    client.get("/api")
    doorman.revoked.add("one")
    file.write_text(
        yaml.safe_dump(kubeconfig(doorman.cluster, live={"token": "two"}, staging={"token": "new"}))
    )
    client.get("/api")
    assert doorman.tokens == ["one", "one", "new"]


def test_a_context_that_now_names_another_cluster_is_not_followed(doorman, file, client):
    doorman.revoked.add("one")
    with running_doorman() as other:
        file.write_text(yaml.safe_dump(kubeconfig(other.cluster, staging={"token": "theirs"})))
        with pytest.raises(NotPermitted):
            client.get("/api")
    assert (set(doorman.tokens), other.seen) == ({"one"}, [])


def test_throttling_is_waited_out_as_the_server_asks(doorman, file):
    clock = VirtualClock()
    client, began = KubernetesClient(KubernetesSettings(kubeconfig=file), clock), clock.monotonic()
    doorman.throttles += [20, 1, 1, 1, 1]
    client.get("/api")
    assert clock.monotonic() - began == pytest.approx(20 + 1 + 1 + 2 + 4)
    doorman.throttles.append(1)
    assert client.change("POST", "/api/v1/events")


@pytest.mark.parametrize(
    ("method", "path", "pauses", "sent"),
    [("GET", "/api", [0] * 50, 11), ("GET", "/api", [3600], 1), ("POST", "/pods/a/eviction", [1], 1)],
)
def test_patience_has_its_limits(doorman, client, method, path, pauses, sent):
    doorman.throttles += pauses
    with pytest.raises(Transient):
        client.get(path) if method == "GET" else client.change(method, path)
    assert len(doorman.seen) == sent


def test_a_quiet_exec_is_pinged_and_still_has_its_deadline(bed, tmp_path, monkeypatch):
    bed.node("a")
    bed.pod("tools/shell", on="a")
    monkeypatch.setattr(pod_exec, "PING_SECONDS", 0.05)
    client = KubernetesClient(KubernetesSettings(kubeconfig=bed.kubeconfig), time)
    shell, pinged = pod_exec.PodShell(client, "tools", "shell", None, time), tmp_path / "pinged"
    with exec_kubelet(bed, "a") as kubelet:
        kubelet.on_ping = pinged.touch
        waits = ["timeout", "60", "sh", "-c", f"until [ -e {pinged} ]; do sleep 0.05; done; echo over"]
        assert shell.run(waits, 60).stdout == b"over\n"
        with pytest.raises(Uncertain):
            shell.run(["sleep", "30"], 0.3)


@pytest.fixture
def shop(bed, monkeypatch, tmp_path):
    """The current context's namespace is shop."""
    bed.node("a", labels={"pool": "old"})
    bed.node("b")
    for name in ("shop/web", "shop/api", "blog/web"):
        bed.deployment(name, on=list("aa"), uses={"memory": "2Gi"}, wait=False)
    bed.settle()
    document = yaml.safe_load(Path(bed.kubeconfig).read_text())
    document["contexts"][0]["context"]["namespace"] = "shop"
    (path := tmp_path / "kubeconfig").write_text(json.dumps(document))
    monkeypatch.setenv("KUBECONFIG", str(path))
    return document["current-context"], document["clusters"][0]["cluster"]["server"]


def test_the_flags_choose_pods_and_nodes(bed, shop):
    def moved(*flags):
        plan = as_json(*flags)
        return {move["workload"].split("-")[0] for wave in plan["waves"] for move in wave}

    def explained(*flags):
        return {one["workload"].split("-")[0] for one in as_json("why", *flags)["workloads"]}

    bed.record.clear()
    assert moved("-n", "blog", "plan") == {"blog/web"}
    assert moved("apply", "--dry-run=client", "-n", "shop", "-l", "app notin (web)") == {"shop/api"}
    assert explained("web") == explained("-l", "app=web") == {"shop/web"}
    assert explained("deploy/web", "-A") == {"shop/web", "blog/web"}
    assert [node["name"] for node in as_json("status", "-l", "pool=old")["nodes"]] == ["a"]
    assert list(as_json("check", "-l", "!pool")["answers"]) == ["b"]
    assert as_json("roll", "--dry-run", "-l", "!pool", "--timeout", "5m")["groups"] == [["b"]]
    assert "pool=new" in trimtab_in_process("status", "-l", "pool=new", expect=2).stderr
    assert bed.record.evictions() == []


def test_the_question_names_the_context_and_a_timeout_ends_the_run(bed, shop):
    with on_terminal("apply") as terminal:
        terminal.wait_for("[y/N]")
        assert all(part in terminal.screen.splitlines()[-1] for part in shop)
        terminal.type("n\n")
        assert terminal.exit_code() == 1
    bed.kubelet.start_delay["*"] = NEVER
    result = trimtab_in_process("apply", "--yes", "--timeout=2s", "-o", "json", expect=1)
    assert "timeout-passed" in result.stdout
    assert all(part in result.stderr for part in shop)


def test_kubectl_runs_the_plugin_which_passes_over_a_config_for_proxmox(bed, shop, tmp_path):
    scripts = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]["scripts"]
    module, function = scripts["kubectl-trimtab"].split(":")
    (plugin := tmp_path / "kubectl-trimtab").write_text(
        f"#!{sys.executable}\nfrom {module} import {function}\n{function}()\n"
    )
    plugin.chmod(0o755)
    (config := tmp_path / "proxmox.yaml").write_text(PROXMOX)
    env = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}", "TRIMTAB_CONFIG": str(config)}

    def kubectl(*arguments):
        command = [PROGRAMS / "kubectl", "trimtab", *arguments]
        return subprocess.run(
            command, env=env, capture_output=True, text=True, timeout=120, check=True
        ).stdout

    def is_cordoned():
        return bed.api.get("Node", "b")["spec"].get("unschedulable", False)

    assert "kubectl trimtab drain" in kubectl("drain", "--help")
    trimtab_in_process("drain", "node/b", "--yes")
    assert "`kubectl trimtab undrain b`" in kubectl("cleanup")
    trimtab_in_process("uncordon", "node/b", "--dry-run")
    trimtab_in_process("uncordon", "b", "misspelt", "--yes", expect=2)
    assert is_cordoned()
    assert "`kubectl trimtab drain`" in kubectl("status", "-o", "json")
    assert json.loads(kubectl("-o", "json", "uncordon", "-l", "kubernetes.io/hostname", "--yes"))["ok"]
    assert not is_cordoned()


def test_why_names_the_volume_that_ties_a_single_replica_first(bed):
    bed.nodes("a", "b")
    bed.stateful_set("shop/db", on=["a"], spec={"volumes": [bed.volume("shop/data", nodes=["a"])]})
    account = as_json("why", "shop/db-0", "--kubeconfig", bed.kubeconfig)
    assert kinds_in(account["cause"]) == ["volume-affinity", "single-replica"]
    assert "remedies" not in json.dumps(account)


def test_the_metric_of_pods_counts_all_and_what_is_not_measured_is_absent(bed):
    bed.node("a")
    bed.deployment("web", on=list("aa"), wait=False)
    bed.daemon_set("logs")
    room = {"pods": "10", "example.com/gpu": "1"}
    bed.api.patch("Node", "a", {"status": {"capacity": room, "allocatable": room}}, "status")
    snapshot = parse_snapshot(trimtab_in_process("snapshot", "--kubeconfig", bed.kubeconfig).stdout.encode())
    [family] = (one for one in _cluster(snapshot, "used") if one.name == "trimtab_node_load_percent")
    loads = {sample.labels["resource"]: sample.value for sample in family.samples}
    assert (loads["pods"], loads.keys()) == (30, {"pods", "memory", "cpu"})
