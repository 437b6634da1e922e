"""Runs commands against the bed, and says what they left on it."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.platforms.kubernetes.bed import wait_until
from tests.platforms.kubernetes.bed.extensions import encoded
from tests.platforms.kubernetes.bed.pods import is_ready
from tests.support.command import command_line, trimtab_in_process
from trimtab.app.config import load_config
from trimtab.config.kubernetes import WebhookSettings
from trimtab.platforms.kubernetes.steering.webhook import serving

PAGE = Path(__file__).parents[3] / "docs/reference/kubernetes.md"
PROTECTED = {"karpenter.sh/do-not-disrupt": "true"}
TOLERANT = {"tolerations": [{"operator": "Exists"}]}


def name_of(pod):
    return pod["metadata"]["name"]


def states(report):
    return [outcome["state"] for outcome in report["moves"]]


class Rig:
    def __init__(self, bed, folder, **webhook_changes):
        self.bed, self.folder, self.config = bed, folder, folder / "trimtab.yaml"
        self.kubeconfig, self._webhook_changes = bed.kubeconfig, webhook_changes
        self.configure()

    def configure(self, *, top=None, **kubernetes):
        section = {"kubeconfig": str(self.kubeconfig)} | kubernetes
        whole = {"kubernetes": section, "state_dir": str(self.folder / "state")} | (top or {})
        self.config.write_text(json.dumps(whole))

    @property
    def settings(self):
        return load_config(self.config).settings

    def run(self, *arguments, expect=0):
        return trimtab_in_process(*arguments, "-c", self.config, expect=expect)

    def act(self, *arguments, expect=0):
        """Returns the report, with all that was said besides under `said`."""
        result = self.run(*arguments, "--yes", "--json", expect=expect)
        return json.loads(result.stdout) | {"said": result.stderr}

    def move(self, *routes, flags=(), expect=0):
        """Makes exactly these moves, each a pod's JSON and a target."""
        return self.act("apply", "--plan", self.plan_of(*routes), *flags, expect=expect)

    def plan_of(self, *routes):
        moves = [
            {"workload": f"default/{name_of(pod)}", "from": pod["spec"]["nodeName"], "to": target}
            for pod, target in routes
        ]
        (plan := self.folder / "plan.json").write_text(json.dumps({"waves": [moves]}))
        return plan

    def pod(self, workload, on="a"):
        return next(pod for pod in self.bed.pods(workload) if pod["spec"].get("nodeName") == on)

    def ready_on(self, workload, node, count=1):
        """One of its Ready pods there, if there are that many."""
        pods = [pod for pod in self.bed.pods(workload) if is_ready(pod) and pod["spec"]["nodeName"] == node]
        return len(pods) >= count and pods[0]

    def settle(self, workload, count):
        wait_until(lambda: list(map(is_ready, self.bed.pods(workload))) == [True] * count, workload)

    def make_cheap(self, pod):
        """Left to itself, a scale-down then takes this pod."""
        cost = {"controller.kubernetes.io/pod-deletion-cost": "-5"}
        return self.bed.api.patch("Pod", name_of(pod), {"metadata": {"annotations": cost}})

    def lag_metrics(self, seconds):
        """Returns once the lagging samples are of the pods that there are now."""
        time.sleep(seconds)
        self.bed.metrics.lag = seconds

    def tighten(self, budget, **spec):
        def is_counted():
            return (
                self.bed.api.get("PodDisruptionBudget", budget)["status"]["observedGeneration"] == generation
            )

        changed = self.bed.api.patch("PodDisruptionBudget", budget, {"spec": spec})
        generation = changed["metadata"]["generation"]
        wait_until(is_counted, budget)

    def lopsided(self, nodes="abc", **options):
        """One move of a pod of web levels it, and the scheduler would rather put that pod back on a."""
        self.bed.nodes(*nodes)
        self.bed.deployment(
            "idle", on=nodes[1:], memory="8Gi", uses={"memory": "1Mi"}, wait=False, annotations=PROTECTED
        )
        self.bed.deployment("web", on="aa", uses={"memory": "1500Mi"}, **options)

    @contextmanager
    def process(self, *arguments):
        """Killed at the end of the block."""
        with (self.folder / "process.log").open("a") as log:
            command = command_line(*arguments, "-c", self.config)
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    @property
    def log(self):
        """What the processes have said."""
        return (self.folder / "process.log").read_text()

    def marks(self):
        api = self.bed.api
        things = [each for kind in ("Node", "Deployment", "ReplicaSet", "Pod") for each in api.items(kind)]
        keys = [
            key
            for each in things
            for key in (
                *each["metadata"].get("labels", ()),
                *each["metadata"].get("annotations", ()),
                *(taint["key"] for taint in each["spec"].get("taints", ())),
            )
        ]
        keys += [key for each in self._leases("steering") for key in each["metadata"].get("annotations", ())]
        ours = (key for key in keys if key.startswith("trimtab/") or key.endswith("pod-deletion-cost"))
        return sorted(
            {re.sub("(/target)-.*", r"\1", key.removesuffix("-format")) for key in ours} - {"trimtab/steered"}
        )

    def claim(self, name):
        texts = [each["metadata"].get("annotations", {}).get("trimtab/claim") for each in self._leases(name)]
        return json.loads(texts[0]) if any(texts) else None

    def let_lapse(self, name):
        """Saves waiting out the claim of a killed process."""
        claim = self.claim(name) | {"until": int(time.time())}
        change = {"metadata": {"annotations": {"trimtab/claim": json.dumps(claim)}}}
        self.bed.api.patch("Lease", f"kube-system/trimtab-{name}", change)

    def cordoned(self):
        nodes = self.bed.api.items("Node")
        return [node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")]

    def events(self):
        events = self.bed.api.items("Event", fieldSelector="source=trimtab")
        return {event["reason"]: event for event in events}

    def written(self, resource):
        return [each for each in self.bed.record.writes() if each.resource == resource]

    def webhook_files(self):
        """The bed's own certificate is for 127.0.0.1."""
        folder = self.bed.kubeconfig.parent
        return {"cert_file": str(folder / "apiserver.crt"), "key_file": str(folder / "apiserver.key")}

    @contextmanager
    def webhook(self):
        settings = WebhookSettings(listen="127.0.0.1:0", **self.webhook_files())
        with serving(self.settings.kubernetes, settings, time) as port:
            self.register_webhook(port)
            self.await_webhook()
            yield port

    def await_webhook(self):
        """The API server takes a moment to learn of it."""
        probe = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": "none", "annotations": {"trimtab/probe": ""}},
        }
        path = "/api/v1/namespaces/default/pods/none/eviction?dryRun=All"
        wait_until(lambda: "trimtab steers" in self.bed.api.http.post(path, json=probe).text, "the webhook")

    def register_webhook(self, port, **changes):
        """As the manual says to, but on loopback."""
        manifest = yaml.safe_load(re.search(r"apiVersion: admission[^`]*", PAGE.read_text("utf-8"))[0])
        authority = encoded(Path(self.webhook_files()["cert_file"]).read_text())
        manifest["webhooks"][0]["clientConfig"] = {"url": f"https://127.0.0.1:{port}/", "caBundle": authority}
        changes = self._webhook_changes | changes
        self.bed.api.create(manifest["kind"], "trimtab", webhooks=[manifest["webhooks"][0] | changes])

    def _leases(self, name):
        return self.bed.api.items("Lease", "kube-system", fieldSelector=f"metadata.name=trimtab-{name}")
