"""Runs commands against the bed, and says what they left on it."""

import base64
import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.command import command_line, trimtab_in_process
from trimtab.config.loader import load_settings
from trimtab.config.steering import WebhookSettings
from trimtab.platforms.kubernetes.steering.webhook import serving

PAGE = Path(__file__).parents[2] / "docs" / "kubernetes-moving.md"


class Rig:
    def __init__(self, bed, folder):
        self.bed, self.folder, self.config = bed, folder, folder / "trimtab.yaml"
        self.configure()

    def configure(self, *, top=None, **kubernetes):
        section = {"kubeconfig": str(self.bed.kubeconfig)} | kubernetes
        whole = {"kubernetes": section, "state_dir": str(self.folder / "state")} | (top or {})
        self.config.write_text(json.dumps(whole))

    @property
    def settings(self):
        return load_settings(self.config)

    def run(self, *arguments, expect=0):
        return trimtab_in_process(*arguments, "-c", self.config, expect=expect)

    def act(self, *arguments, expect=0):
        """Returns the report, with all that was said besides under `said`."""
        result = self.run(*arguments, "--yes", "--json", expect=expect)
        return json.loads(result.stdout) | {"said": result.stderr}

    def move(self, *routes, flags=(), expect=0):
        """Makes exactly these moves, each a pod's JSON and a target."""
        moves = [
            {"workload": f"default/{pod['metadata']['name']}", "from": pod["spec"]["nodeName"], "to": target}
            for pod, target in routes
        ]
        (plan := self.folder / "plan.json").write_text(json.dumps({"waves": [moves]}))
        return self.act("apply", "--plan", plan, *flags, expect=expect)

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
        return sorted(set(ours) - {"trimtab/steered"})

    def claim(self, name):
        texts = [each["metadata"].get("annotations", {}).get("trimtab/claim") for each in self._leases(name)]
        return json.loads(texts[0]) if any(texts) else None

    def cordoned(self):
        nodes = self.bed.api.items("Node")
        return [node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")]

    def written(self, resource):
        return [each for each in self.bed.record.writes() if each.resource == resource]

    def webhook_files(self):
        """The bed's own certificate is for 127.0.0.1."""
        folder = self.bed.kubeconfig.parent
        return {"cert_file": str(folder / "tls.crt"), "key_file": str(folder / "tls.key")}

    @contextmanager
    def webhook(self):
        settings = WebhookSettings(listen="127.0.0.1:0", **self.webhook_files())
        with serving(self.settings.kubernetes, settings, time) as port:
            self.register_webhook(port)
            yield port

    def register_webhook(self, port):
        """As the manual says to, but on loopback."""
        manifest = yaml.safe_load(PAGE.read_text("utf-8").split("```yaml\n")[1].split("```")[0])
        authority = base64.b64encode(Path(self.webhook_files()["cert_file"]).read_bytes()).decode()
        manifest["webhooks"][0]["clientConfig"] = {"url": f"https://127.0.0.1:{port}/", "caBundle": authority}
        self.bed.api.create(manifest["kind"], "trimtab", webhooks=manifest["webhooks"])

    def _leases(self, name):
        return self.bed.api.items("Lease", "kube-system", fieldSelector=f"metadata.name=trimtab-{name}")
