"""The Helm chart on a real API server, with trimtab running under its service account."""

import re
import shlex
import tomllib
from contextlib import ExitStack

import pytest
import yaml

from tests.platforms.kubernetes.bed import BOUND, wait_until
from tests.platforms.kubernetes.bed.pods import is_ready
from tests.platforms.kubernetes.chart_rig import ACCOUNT, CHART, NAME, Container, helm, install, secret
from tests.support.command import trimtab_in_process
from trimtab.model.cause import Cause
from trimtab.model.kinds.scaling import Decided
from trimtab.text.say import say

CHECKOUT = CHART.parents[1]
EAGER = {
    "daemon": {"observe_only": False, "sustain": 0, "interval": 1, "settle": 0},
    "kubernetes": {"min_pod_age": 0},
}


def own_pods(bed, count):
    def ready():
        pods = list(filter(is_ready, bed.api.items("Pod", "trimtab")))
        return len(pods) == count and pods

    return wait_until(ready, "the chart's pods")


def as_the_account(bed, *arguments, expect=0):
    return trimtab_in_process(*arguments, "--kubeconfig", bed.kubeconfig_of(NAME), expect=expect)


def refusals(bed):
    """Without `surge`, the search for an unfinished one is turned down, as trimtab expects."""
    refused = {(each.verb, each.resource) for each in bed.record.requests() if each.status == 403}
    return refused - {("list", "deployments")}


def writes_allowed(bed):
    spec = {"namespace": "default"}
    path, headers = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", {"Impersonate-User": ACCOUNT}
    rules = bed.api.call("POST", path, json={"spec": spec}, headers=headers)["status"]["resourceRules"]
    allowed = {(verb, name) for rule in rules for verb in rule["verbs"] for name in rule["resources"]}
    assert not {name for _, name in allowed} & {"*", "secrets", "configmaps"}
    return {(verb, name) for verb, name in allowed if verb not in ("get", "list") and "self" not in name}


def test_the_account_can_balance_and_drain_and_little_else(bed, tmp_path):
    bed.nodes("a", "b", "c")
    bed.deployment("web", on=list("aaa"), uses={"memory": "2Gi"}, wait=False)
    bed.stateful_set("db", on=list("bc"), wait=False)
    bed.job("batch", on=["c"], spec={"volumes": [bed.volume("data")]})
    bed.budget("web", minAvailable=2)
    install(bed, tmp_path, nodeSelector={"kubernetes.io/os": "linux"})
    own_pods(bed, 1)
    bed.record.clear()

    as_the_account(bed, "apply", "--yes")
    assert bed.where("web") == ["a", "b", "c"]
    as_the_account(bed, "drain", "b", "--yes", "--balance", "none")
    assert "b" not in {pod["spec"]["nodeName"] for pod in bed.pods()}
    as_the_account(bed, "undrain", "b", "--no-return", "--yes")

    assert refusals(bed) == set()
    written = {each.resource for each in bed.record.writes() if each.user == ACCOUNT}
    assert written == {"pods/eviction", "nodes", "events", "leases"}
    assert writes_allowed(bed) == {("create", "pods/eviction"), ("create", "events"), ("patch", "nodes")}


def test_one_of_two_pods_leads_and_steers_through_the_service(bed, tmp_path):
    bed.nodes("a", "b")
    bed.deployment(
        "web", on=list("aa"), uses={"memory": "3Gi"}, spec={"tolerations": [{"operator": "Exists"}]}
    )
    bed.deployment("idle", on=list("bb"), memory="4Gi", uses={"memory": "10Mi"})
    bed.metrics.down = True  # until the webhook is up
    install(bed, tmp_path, replicas=2, webhook={"enabled": True}, config=EAGER)
    # The bed gives Services addresses on loopback, from 127.0.0.0/24. The other pod gets one outside it.
    addresses = (bed.api.get("Service", NAME)["spec"]["clusterIP"], "127.0.1.1")
    containers = [
        Container(bed, pod, tmp_path / address, address)
        for pod, address in zip(own_pods(bed, 2), addresses, strict=True)
    ]
    token = {"Authorization": f"Bearer {secret(bed, 'trimtab')['token']}"}

    def roles():
        pages = (each.get("/metrics", headers=token).text for each in containers)
        return sorted(re.search(r'trimtab_role{role="(\w+)"} 1', page)[1] for page in pages)

    with ExitStack() as stack:
        processes = [stack.enter_context(each.running()) for each in containers]
        for probe in ("readinessProbe", "livenessProbe"):
            wait_until(lambda probe=probe: all(each.passes(probe) for each in containers), probe)
        wait_until(lambda: roles() == ["leading", "standby"], "one leader")
        assert containers[0].get("/metrics").status_code == 401
        bed.metrics.down = False
        wait_until(lambda: bed.where("web") == ["a", "b"], "the move")
        for process in processes:
            process.terminate()
        assert [process.wait(60) for process in processes] == [0, 0]

    assert sum("trimtab/steered" in pod["metadata"].get("annotations", ()) for pod in bed.pods("web")) == 1
    assert len(bed.record.evictions()) == 1
    assert refusals(bed) == set()


def test_an_upgrade_keeps_the_secrets_and_can_allow_a_surge(bed, tmp_path):
    bed.nodes("a", "b")
    bed.deployment("lone", on=["a"])
    install(bed, tmp_path, replicas=0, webhook={"enabled": True}, rbac={"readOnly": True})
    secrets = [secret(bed, name) for name in ("trimtab", "trimtab-webhook")]
    assert writes_allowed(bed) == set()
    for command in ("status", "plan", "check"):
        as_the_account(bed, command)

    install(bed, tmp_path, replicas=0, webhook={"enabled": True}, config={"kubernetes": {"surge": True}})
    assert [secret(bed, name) for name in ("trimtab", "trimtab-webhook")] == secrets
    bed.record.clear()
    as_the_account(bed, "drain", "a", "--surge", "--yes")  # the webhook is registered, and nothing serves it
    assert (bed.where("lone"), bed.record.lowest_ready("lone")) == (["b"], 1)
    assert not [each for each in bed.record.requests() if each.status == 403]


def test_with_a_scaling_section_the_account_can_scale(bed, rig, tmp_path):
    bed.nodes("a")
    bed.deployment("web", on=["a"])
    install(bed, tmp_path, replicas=0, config={"scaling": {"namespace": "default"}})
    assert {("patch", "deployments/scale"), ("delete", "nodes")} & writes_allowed(bed) == {
        ("patch", "deployments/scale")
    }
    (tmp_path / "web.yaml").write_text(
        "scaling: {services: [{name: web, min_instances: 2, max_instances: 2}]}"
    )
    rig.kubeconfig = bed.kubeconfig_of(NAME)
    rig.configure(top={"scaling": {"policies": "web.yaml"}})
    with rig.process("run") as process:
        scaled = say(Cause(Decided.SCALED, group="services/web", before=1, count=2))
        wait_until(lambda: scaled in rig.log)
        assert rig.claim("scaling")
        process.terminate()
        assert (process.wait(BOUND), rig.claim("scaling"), refusals(bed)) == (0, None, set())


@pytest.mark.kubernetes
def test_secrets_and_a_claim_of_ones_own_are_used(tmp_path):
    values = {
        "webhook": {"enabled": True, "existingSecret": "certificate", "caBundle": "QUJD"},
        "http": {"existingSecret": "login"},
        "state": {"existingClaim": "journal"},
    }
    rendered = helm(tmp_path, "template", values=values).stdout
    objects = {each["kind"]: each for each in yaml.safe_load_all(rendered)}
    assert "Secret" not in objects
    assert objects["MutatingWebhookConfiguration"]["webhooks"][0]["clientConfig"]["caBundle"] == "QUJD"
    assert all(f"'{name}'" in str(objects["Deployment"]) for name in ("certificate", "login", "journal"))
    assert yaml.safe_load(objects["ConfigMap"]["data"]["trimtab.yaml"])["daemon"]["observe_only"] is True


@pytest.mark.kubernetes
@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {}}, "set image.repository"),
        ({"webhook": {"enable": True}}, "'enable' not allowed"),
        ({"webhook": {"enabled": True, "existingSecret": "own"}}, "needs webhook.caBundle"),
        ({"replicas": 2, "state": {"existingClaim": "journal"}}, "needs replicas: 1"),
        ({"rbac": {"readOnly": True}, "config": EAGER}, "needs config.daemon.observe_only"),
    ],
)
def test_values_that_cannot_work_are_refused(tmp_path, values, cause):
    assert cause in helm(tmp_path, "template", values=values, expect=1).stderr


@pytest.mark.kubernetes
@pytest.mark.parametrize("tag", [20260101, "1.10"])
def test_a_tag_stays_as_written(tmp_path, tag):
    rendered = helm(tmp_path, "template", values={"image": {"repository": "own", "tag": tag}}).stdout
    assert f'image: "own:{tag}"' in rendered


def test_the_chart_is_of_this_version_and_its_values_are_documented():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["version"]
    page = (CHECKOUT / "docs" / "kubernetes-deploy.md").read_text("utf-8")
    for key, value in yaml.safe_load((CHART / "values.yaml").read_text()).items():
        assert f"`{key}`" in page or (value and all(f"`{key}.{inner}`" in page for inner in value)), key


def test_the_image_copies_what_exists_and_is_not_ignored():
    copies = re.findall(r"^COPY (?!--)(.*)", (CHART.parent / "Dockerfile").read_text(), re.MULTILINE)
    sources = {source for line in copies for source in shlex.split(line)[:-1]}
    assert sources == set(re.findall(r"^!(.*)", (CHECKOUT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((CHECKOUT / source).exists() for source in sources)
