"""Installs the Helm chart on the bed, and runs its pods as processes, as a kubelet would in containers."""

import base64
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.platforms.kubernetes.bed import wait_until
from tests.platforms.kubernetes.bed.control_plane import PROGRAMS, free_ports

CHART = Path(__file__).parents[3] / "deploy" / "chart"
NAME, ACCOUNT = "trimtab/trimtab", "system:serviceaccount:trimtab:trimtab"
# The one path that is neither in the pod's spec nor in its config.
IN_POD = """
import pathlib, sys
from trimtab.cli.main import main
from trimtab.platforms.kubernetes import login
login.SERVICE_ACCOUNT = pathlib.Path(sys.argv.pop(1))
main()
"""


def helm(folder, *arguments, values, expect=0, chart=CHART):
    (file := folder / "values.json").write_text(json.dumps({"image": {"repository": "trimtab"}} | values))
    command = [PROGRAMS / "helm", *arguments, "trimtab", chart, "--namespace=trimtab", f"--values={file}"]
    result = subprocess.run(command, env={"HOME": str(folder)}, capture_output=True, text=True, timeout=120)
    assert result.returncode == expect, result.stderr
    return result


def install(bed, folder, **values):
    bed.namespace("trimtab", labels={"pod-security.kubernetes.io/enforce": "restricted"})
    for section, port in zip(("http", "webhook"), free_ports(2), strict=True):
        values[section] = {"port": port} | values.get(section, {})
    helm(folder, "upgrade", "--install", f"--kubeconfig={bed.kubeconfig}", values=values)


def secret(bed, name):
    data = wait_until(lambda: bed.api.get("Secret", f"trimtab/{name}").get("data"), f"the Secret {name}")
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


class Container:
    """Mounts become folders under `root`, and :PORT is opened on `address`, which is on loopback."""

    def __init__(self, bed, pod, root, address):
        self._bed, self._pod, self._root, self._address = bed, pod, root, address
        [self._spec] = pod["spec"]["containers"]
        self.log = root / "log"
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in self._spec["volumeMounts"]:
            folder = root / mount["mountPath"].lstrip("/")
            folder.mkdir(parents=True)
            for name, text in self._files(volumes[mount["name"]]).items():
                (folder / name).write_text(text)

    @contextmanager
    def running(self):
        server = self._bed.api.http.base_url
        env = {each["name"]: self._value(each["valueFrom"]) for each in self._spec["env"]}
        env |= {"KUBERNETES_SERVICE_HOST": server.host, "KUBERNETES_SERVICE_PORT": str(server.port)}
        account = self._root / "var/run/secrets/kubernetes.io/serviceaccount"
        command = [sys.executable, "-c", IN_POD, account, *map(self._localised, self._spec["args"])]
        with self.log.open("w") as log:
            process = subprocess.Popen(command, env=os.environ | env, stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def passes(self, probe):
        request = self._spec[probe]["httpGet"]
        try:
            return self.get(request["path"], request["port"]).is_success
        except httpx.TransportError:
            return False

    def get(self, path, port="http", **options):
        [number] = (each["containerPort"] for each in self._spec["ports"] if each["name"] == port)
        return httpx.get(f"http://{self._address}:{number}{path}", trust_env=False, timeout=30, **options)

    def _files(self, volume):
        if "configMap" in volume:
            data = self._bed.api.get("ConfigMap", f"trimtab/{volume['configMap']['name']}")["data"]
            return {name: self._localised(text) for name, text in data.items()}
        if "secret" in volume:
            return secret(self._bed, volume["secret"]["secretName"])
        if "projected" in volume:
            return self._bed.credentials_of(f"trimtab/{self._pod['spec']['serviceAccountName']}")
        return {}

    def _value(self, source):
        if reference := source.get("secretKeyRef"):
            return secret(self._bed, reference["name"])[reference["key"]]
        return self._pod["metadata"][source["fieldRef"]["fieldPath"].removeprefix("metadata.")]

    def _localised(self, text):
        mounts = "|".join(mount["mountPath"] for mount in self._spec["volumeMounts"])
        moved = re.sub(rf"(?<!\S)({mounts})(?![\w-])", rf"{self._root}\1", text)
        return re.sub(r"(?<![^\s'\"])(?=:\d+)", self._address, moved)
