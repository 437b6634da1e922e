"""Starts etcd, the API server, the scheduler and the controller manager, and ends them."""

import base64
import json
import secrets
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.platforms.kubernetes.bed.api import Api
from tests.platforms.kubernetes.bed.waiting import wait_until

PROGRAMS = Path(__file__).parents[4] / ".peers" / "kubernetes" / "bin"
NEEDED = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl", "helm")
CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,job,disruption,garbagecollector,namespace,serviceaccount,"
    "nodelifecycle,ttl-after-finished,horizontalpodautoscaling,serviceaccount-token"
)
# Linux then kills the program when its parent dies, however that happens. 1 is PR_SET_PDEATHSIG.
DIE_WITH_PARENT = "import ctypes, os, sys; ctypes.CDLL(None).prctl(1, 9); os.execv(sys.argv[1], sys.argv[1:])"
GO = {"GOGC": "300", "GOMAXPROCS": "1"}  # less CPU time goes on collecting garbage and on idle threads
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": ["bed", "system:apiserver"]}, {"level": "Request"}],
}


def missing_programs():
    return [name for name in NEEDED if not (PROGRAMS / name).exists()]


def free_ports(count):
    return [_reserved_port() for _ in range(count)]


def _reserved_port():
    """Left in TIME_WAIT: for a minute Linux picks it for nobody else, but a server may ask for it."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


class ControlPlane:
    """The bed and the controllers log in as `bed`, which the audit log leaves out. Tests are `admin`."""

    def __init__(self, folder):
        self.folder = folder
        self.audit_log = folder / "audit.log"
        self.authority = folder / "apiserver.crt"
        self._tokens = {"bed": secrets.token_hex(), "admin": secrets.token_hex()}
        self._processes = {}

    def start(self):
        client_port, peer_port, port = free_ports(3)
        self.url = f"https://127.0.0.1:{port}"
        etcd, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
        self._spawn(
            "etcd",
            "--data-dir=etcd --unsafe-no-fsync",
            f"--listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer} --initial-cluster=default={peer}",
        )
        self._start_api_server(etcd, port)
        own = self.write_kubeconfig("bed", self._tokens["bed"]).name
        common = f"--kubeconfig={own} --secure-port=0 --leader-elect=false"
        rate = "--kube-api-qps=500 --kube-api-burst=1000"
        self._spawn("kube-scheduler", common, rate)
        # With this much grace, nodes stay Ready without heartbeats.
        grace = "--node-monitor-grace-period=1000h"
        key = "--service-account-private-key-file=accounts.key"
        self._spawn("kube-controller-manager", common, rate, grace, key, f"--controllers={CONTROLLERS}")
        self.kubeconfig = self.write_kubeconfig("admin", self._tokens["admin"])

    def stop(self):
        for process in self._processes.values():
            process.kill()
            process.wait()

    @contextmanager
    def controllers_paused(self):
        """Yields a function that lets them go on before the block ends."""
        process = self._processes["kube-controller-manager"]
        process.send_signal(signal.SIGSTOP)
        resume = partial(process.send_signal, signal.SIGCONT)
        try:
            yield resume
        finally:
            resume()

    def check_alive(self):
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise RuntimeError(f"{name} ended:\n{(self.folder / f'{name}.log').read_text()[-2000:]}")

    def write_kubeconfig(self, user, token):
        authority = base64.b64encode(self.authority.read_bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "bed",
            "clusters": [{"name": "bed", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "bed", "context": {"cluster": "bed", "user": user}}],
        }
        path = self.folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def _start_api_server(self, etcd, port):
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self.folder / "accounts.key").write_bytes(key)
        (self.folder / "audit.json").write_text(json.dumps(AUDIT_POLICY))
        users = [f"{token},{user},{user},system:masters\n" for user, token in self._tokens.items()]
        (self.folder / "tokens.csv").write_text("".join(users))
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1",
            f"--secure-port={port} --cert-dir=. --token-auth-file=tokens.csv --authorization-mode=RBAC",
            "--endpoint-reconciler-type=none --service-cluster-ip-range=127.0.0.0/24",
            f"--service-account-issuer={self.url} --service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            f"--audit-policy-file=audit.json --audit-log-path={self.audit_log.name}",
            "--enable-priority-and-fairness=false",  # it never holds back an admin, and costs CPU time
            "--disable-admission-plugins=StorageObjectInUseProtection",  # its finalizers would slow a reset
        )
        self._wait((self.folder / "apiserver.key").exists, "the API server's certificate")
        self.api = Api(self.url, self._tokens["bed"], ssl.create_default_context(cafile=self.authority))
        self._wait(self._is_ready, "the API server")

    def _is_ready(self):
        try:
            return self.api.http.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def _wait(self, condition, what):
        wait_until(lambda: self.check_alive() or condition(), what, seconds=180)

    def _spawn(self, name, *flags):
        command = [sys.executable, "-S", "-c", DIE_WITH_PARENT, PROGRAMS / name, *" ".join(flags).split()]
        with (self.folder / f"{name}.log").open("w") as log:
            self._processes[name] = subprocess.Popen(
                command, cwd=self.folder, env=GO, stdout=log, stderr=log, start_new_session=True
            )
