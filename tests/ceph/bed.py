"""A real Ceph on loopback, behind the simulator: its daemons stop and start with the simulated nodes.

Each of three nodes has a monitor and an OSD that keeps its data in memory. The last has the only manager.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from tests.platforms.kubernetes.bed.control_plane import DIE_WITH_PARENT
from tests.platforms.kubernetes.bed.waiting import wait_until
from tests.support import ceph_replies
from tests.support.programs import reserved_address
from trimtab.simulation.messages import BASE_PATH, ApiError, Reply
from trimtab.simulation.simulator import Simulator

NODES = ("a", "b", "c")
MANAGER = "mgr.c"
SYSTEM_PYTHON = "/usr/bin/python3"
PROGRAMS = ("ceph-mon", "ceph-mgr", "ceph-osd", "monmaptool", "crushtool")
ROUTE = re.compile(rf"{BASE_PATH}/(?:cluster|nodes/([^/]+))/ceph/([^?]+)\??(.*)")
# Heartbeats and their grace are Ceph's own, as they decide for how long a frozen OSD looks well.
CONFIG = """[global]
fsid = {fsid}
mon_host = {monitors}
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
ms_bind_msgr1 = false
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
auth_allow_insecure_global_id_reclaim = false
keyring = /dev/null
run_dir = {folder}
crash_dir = {folder}
admin_socket =
log_file = {folder}/$name.log
mon_cluster_log_file = {folder}/cluster.$name.log
mon_data = {folder}/$name
mgr_data = {folder}/$name
osd_data = {folder}/$name
osd_objectstore = memstore
memstore_device_bytes = 268435456
osd_class_update_on_start = false
osd_crush_update_on_start = false
osd_pool_default_pg_autoscale_mode = off
mon_data_avail_warn = 1
mon_data_avail_crit = 1
mon_clock_drift_allowed = 5
mgr_initial_modules =
mgr_stats_period = 1
osd_mon_report_interval = 1
osd_recovery_sleep_hdd = 0.02
mon_lease = 3
mon_election_timeout = 3
"""


def require_ceph():
    """Skips the test without it, or fails under `make test-ceph`."""
    is_there = all(map(shutil.which, (*PROGRAMS, SYSTEM_PYTHON)))
    if not is_there or subprocess.run([SYSTEM_PYTHON, "-c", "import rados"], capture_output=True).returncode:
        give_up = pytest.fail if os.environ.get("CEPH_TESTS_REQUIRED") else pytest.skip
        give_up("no Ceph here; install Debian's ceph-mon, ceph-mgr and ceph-osd")


class RealCeph:
    def __init__(self, folder, addresses):
        self._folder, self._addresses = folder, dict(zip(NODES, addresses, strict=True))
        self._fsid, self._config = str(uuid.uuid4()), folder / "ceph.conf"
        self._processes, self._lock = {}, threading.Lock()

    def set_up(self):
        monitors = {node: f"[v2:{address}]" for node, address in self._addresses.items()}
        own = "".join(f"[mon.{node}]\npublic_addr = v2:{at}\n" for node, at in self._addresses.items())
        shared = CONFIG.format(fsid=self._fsid, monitors=",".join(monitors.values()), folder=self._folder)
        self._config.write_text(shared + own)
        members = (word for node, address in monitors.items() for word in ("--addv", node, address))
        self._run("monmaptool", "--create", "--fsid", self._fsid, *members, "monmap")
        for node in NODES:
            self._run("ceph-mon", "--mkfs", "-i", node, "--monmap", "monmap")
            self.start(f"mon.{node}")
        (self._folder / MANAGER).mkdir()
        self.start(MANAGER)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._spawn("client", SYSTEM_PYTHON, Path(__file__).with_name("client.py"), self._config, **pipes)
        wait_until(lambda: self.ask("status")["return_code"] == 0, "the monitors")
        for number, node in enumerate(NODES):
            self.do("osd new", uuid=(identity := str(uuid.uuid4())), id=number)
            self.do("osd crush add", id=number, weight=1.0, args=[f"host={node}", "root=default"])
            (self._folder / f"osd.{number}").mkdir()
            self._run("ceph-osd", "-i", number, "--mkfs", "--osd-uuid", identity)
            self.start(f"osd.{number}")
        self.do("osd pool create", pool="vms", pg_num=8, size=3)
        self.do("osd pool application enable", pool="vms", app="rbd")
        wait_until(lambda: len(self.do("osd pool ls")) > 1, "the manager's own pool", 120)
        self.await_health()

    def await_health(self):
        def is_healthy():
            status, pools = self.do("status"), self.do("osd dump")["pools"]
            clean = [{"state_name": "active+clean", "count": sum(pool["pg_num"] for pool in pools)}]
            return status["health"]["status"] == "HEALTH_OK" and status["pgmap"]["pgs_by_state"] == clean

        wait_until(is_healthy, "Ceph's health", 120)

    def tear_down(self):
        for process in self._processes.values():
            process.kill()
            process.communicate()

    def daemons_on(self, node):
        return [f"osd.{NODES.index(node)}", f"mon.{node}", *[MANAGER] * MANAGER.endswith(f".{node}")]

    def start(self, name):
        service, _, identity = name.partition(".")
        with (self._folder / f"{name}.out").open("a") as log:
            self._spawn(name, shutil.which(f"ceph-{service}"), "-f", "-i", identity, stdout=log, stderr=log)

    def stop(self, name):
        self.signal(name, signal.SIGTERM)
        self._processes[name].wait(60)

    def signal(self, name, number):
        self._processes[name].send_signal(number)

    def tell(self, message):
        """See client.py."""
        with self._lock:
            client = self._processes["client"]
            print(json.dumps(message), file=client.stdin, flush=True)
            return json.loads(client.stdout.readline())

    def ask(self, prefix, **arguments):
        return self.tell({"prefix": prefix, **arguments})

    def do(self, prefix, **arguments):
        """Fails as Proxmox does."""
        reply = self.ask(prefix, **arguments)
        if reply["return_code"]:
            raise ApiError(f"error with '{prefix}': {reply['status_message']}")
        return reply["data"]

    def crush_map(self):
        (self._folder / "crush").write_bytes(bytes.fromhex(self.do("osd getcrushmap", format="plain")))
        return self._run("crushtool", "-d", "crush")

    def _run(self, *command):
        options = {"cwd": self._folder, "env": self._environment(), "timeout": 120}
        return subprocess.check_output(list(map(str, command)), text=True, **options)

    def _spawn(self, name, *command, **streams):
        guarded = [sys.executable, "-S", "-c", DIE_WITH_PARENT, *map(str, command)]
        self._processes[name] = subprocess.Popen(
            guarded, cwd=self._folder, env=self._environment(), **streams
        )

    def _environment(self):
        return {"PATH": "/usr/bin:/bin", "CEPH_CONF": str(self._config)}


@contextmanager
def real_ceph(folder):
    require_ceph()
    with ExitStack() as stack:
        ceph = RealCeph(folder, [stack.enter_context(reserved_address()) for _ in NODES])
        stack.callback(ceph.tear_down)
        ceph.set_up()
        yield ceph


class SimulatorOnCeph(Simulator):
    """Answers Ceph's routes from the real one."""

    def __init__(self, cluster, ceph, speed):
        super().__init__(cluster, time, speed)
        self._real = ceph
        self._systemd = ThreadPoolExecutor(1)  # a daemon dies with the thread that started it
        self._steps, self._written = [], 0
        self.writes_without = {}  # by node: how many writes ended while its OSD was stopped
        self.shutdowns = []  # each a node, and whether noout was set
        self.node_power.listeners.append(self._follow)

    def _follow(self, node, phase):
        if step := {"stopping": self._shut_down, "up": self._boot}.get(phase):
            self._steps.append(self._systemd.submit(step, node))

    def _shut_down(self, node):
        """The OSD first, as systemd has it."""
        self.shutdowns.append((node, "noout" in self._real.do("osd dump")["flags"]))
        osd, *others = self._real.daemons_on(node)
        self._real.stop(osd)
        self._written = self._real.tell("count")
        with suppress(TimeoutError):  # a client that hangs is for the test to find
            wait_until(lambda: self._real.tell("count") > self._written + 1, seconds=5)
        for name in others:
            self._real.stop(name)

    def _boot(self, node):
        self.writes_without[node] = self._real.tell("count") - self._written
        for name in reversed(self._real.daemons_on(node)):
            self._real.start(name)

    def await_steps(self):
        for step in self._steps:
            step.result()

    def handle(self, request):
        self.advance()
        if not (match := ROUTE.fullmatch(request.target)):
            return super().handle(request)
        node, route, query = match.groups()
        try:
            if node and not self.cluster.nodes[node].online:
                raise ApiError("No route to host", 595)
            data = self._answer(request.method, route, dict(parse_qsl(query)))
        except ApiError as error:
            return error.reply()
        return Reply(200, "OK", json.dumps({"data": data}).encode(), time=time.time())

    def _answer(self, method, route, values):
        do = self._real.do
        match method, route:
            case "GET", "status":
                maps = {"monmap": do("mon dump"), "mgrmap": do("mgr dump")}
                return do("status") | {"health": do("health", detail="detail")} | maps
            case "GET", "osd":
                return ceph_replies.osd_tree(do("osd df", output_method="tree"), do("osd dump"))
            case "GET", "pool":
                return ceph_replies.pools(do("osd dump"))
            case "GET", "crush":
                return self._real.crush_map()
            case "GET", "cmd-safety":
                question = f"{values['service']} ok-to-stop"
                return ceph_replies.safety(self._real.ask(question, format="plain", ids=[values["id"]]))
            case "GET", "flags/noout":
                return int("noout" in do("osd dump")["flags"])
            case "PUT", "flags/noout":
                do("osd set" if values["value"] == "1" else "osd unset", key="noout")
                return None
        raise ApiError("not implemented", 501)
