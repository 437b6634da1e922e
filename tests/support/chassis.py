"""Real controllers, ipmi_sim and sushy-tools, whose power state is that of the simulator's nodes.

    with ipmi_bed(simulator, ["b", "c"], tmp_path) as bed:   # or redfish_bed; on either clock
        settings = {"power": {"hosts": bed.hosts}}           # as in a config, with the password
        bed.commands                                         # [("c", "on")]: all but the reads
        with bed.frozen(): ...                               # no controller answers

Tests that use them carry the `power` marker.
"""

import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.platforms.kubernetes.bed.control_plane import DIE_WITH_PARENT
from tests.platforms.kubernetes.bed.waiting import wait_until
from tests.support.programs import reserved_address
from tests.support.stub_server import stub_server
from trimtab.simulation.server import Certificate

SUSHY = Path(__file__).parents[2] / ".peers" / "sushy" / "bin" / "python"
USER, PASSWORD = "trimtab", "-Pa;ss&w0rd"
CIPHER = 3  # ipmi_sim has no other that ipmitool would choose
LAG = 5  # simulated seconds between sushy's reply and the change

# ipmi_sim calls it as `get power`, `set power 1`, `set shutdown 1` or `set reset 1`.
CHASSIS_CONTROL = """#!/bin/bash
exec 3<>/dev/tcp/127.0.0.1/{port}
case "$*" in "get power") command=state;; "set power 1") command=on;; *) command=off;; esac
printf 'GET /{node}/%s HTTP/1.0\\r\\n\\r\\n' $command >&3
reply=$(cat <&3)
[ $command != state ] || echo "power:${{reply: -1}}"
"""
LAN = """name "{node}"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 {port}
  priv_limit admin
  guid a123456789abcdefa123456789abcdef
endlan
chassis_control "{control}"
user 2 true "{user}" "{password}" operator 10 md5
"""
BOARD = "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n"
# sushy's config is Python. Its fake systems keep all but their power.
SUSHY_CONFIG = """
from urllib.request import urlopen
from sushy_tools.emulator.resources.systems.fakedriver import FakeDriver

def ask(driver, identity, command):
    with urlopen("{chassis}/" + driver._get(identity)["name"] + "/" + command, timeout=60) as reply:
        return reply.read()

FakeDriver.get_power_state = lambda driver, uuid: "On" if ask(driver, uuid, "state") == b"1" else "Off"
FakeDriver.set_power_state = lambda driver, uuid, to: ask(driver, uuid, "on" if "On" in to else "off")
SUSHY_EMULATOR_STATE_DIR = "{folder}/state"
SUSHY_EMULATOR_AUTH_FILE = "{folder}/users"
SUSHY_EMULATOR_FAKE_SYSTEMS = {systems}
"""
HASH = "import bcrypt, sys; print(bcrypt.hashpw(sys.stdin.buffer.read(), bcrypt.gensalt(4)).decode())"


@dataclass
class Bed:
    hosts: dict = field(default_factory=dict)
    commands: list = field(default_factory=list)
    processes: list = field(default_factory=list)
    certificate: Certificate | None = None

    @contextmanager
    def frozen(self):
        for process in self.processes:
            process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for process in self.processes:
                process.send_signal(signal.SIGCONT)


def installed(name, remedy):
    """Its path. Without it the test is skipped, or fails under `make test-power`."""
    if found := shutil.which(name):
        return str(found)
    return (pytest.fail if os.environ.get("POWER_TESTS_REQUIRED") else pytest.skip)(f"no {name}; {remedy}")


@contextmanager
def ipmi_bed(simulator, nodes, folder):
    """One ipmi_sim for each node. It enforces no user's limit of privilege."""
    installed("ipmitool", "install Debian's ipmitool")
    program, bed = installed("ipmi_sim", "install Debian's openipmi"), Bed()
    with ExitStack() as stack:
        chassis = stack.enter_context(_chassis(simulator, bed.commands, lag=0))
        for node in nodes:
            (own := folder / f"ipmi-{node}").mkdir(parents=True)
            control, port = own / "chassis", _free_udp_port()
            control.write_text(CHASSIS_CONTROL.format(port=chassis.server_port, node=node))
            control.chmod(0o700)
            login = {"user": USER, "password": PASSWORD}
            (own / "lan").write_text(LAN.format(node=node, port=port, control=control, **login))
            (own / "board").write_text(BOARD)
            command = [program, "-n", "-c", "lan", "-f", "board", "-s", own]
            bed.processes.append(stack.enter_context(_running(command, own, lambda at=port: _is_bound(at))))
            bed.hosts[node] = {"wake": "ipmi", "address": f"127.0.0.1:{port}", "cipher": CIPHER, **login}
        yield bed


@contextmanager
def redfish_bed(simulator, nodes, folder):
    """One sushy-tools, with a system for each node."""
    python = installed(SUSHY, "`make test-power` installs it")
    bed, ids = Bed(certificate=Certificate()), {node: str(UUID(int=at)) for at, node in enumerate(nodes, 1)}
    (folder := folder / "redfish").mkdir(parents=True)
    key = bed.certificate._key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / "pem").write_bytes(key + bed.certificate.pem.encode())
    hashed = subprocess.check_output([python, "-I", "-c", HASH], input=PASSWORD, text=True)
    (folder / "users").write_text(f"{USER}:{hashed}")
    systems = json.dumps([{"uuid": ids[node], "name": node, "nics": []} for node in nodes])
    with _chassis(simulator, bed.commands, LAG) as chassis, reserved_address() as address:
        config, port = folder / "config.py", address.partition(":")[2]
        config.write_text(SUSHY_CONFIG.format(chassis=chassis.url, folder=folder, systems=systems))
        command = [python, "-m", "sushy_tools.emulator.main", "--fake", "--config", config]
        command += ["-i", "127.0.0.1", "-p", port, "--ssl-certificate", "pem", "--ssl-key", "pem"]
        with _running(command, folder, lambda: _shakes_hands(int(port))) as process:
            bed.processes.append(process)
            shared = {"wake": "redfish", "address": address, "user": USER, "password": PASSWORD}
            shared["fingerprints"] = bed.certificate.fingerprint
            bed.hosts = {node: shared | {"system": ids[node]} for node in nodes}
            yield bed


def _chassis(simulator, commands, lag):
    """Serves /NODE/state, /NODE/on and /NODE/off. All that is not `on` cuts the power."""

    def answer(request):
        _, node, command = request.path.split("/")
        with simulator.lock:
            if command != "state":
                commands.append((node, command))
                simulator.after(lag / simulator.speed, lambda: change(node, command))
            simulator.advance()
            return 200, str(int(simulator.node_power.phase(node) != "off"))

    def change(node, command):
        if command == "on":
            simulator.node_power.switch_on(node)
        else:
            simulator.cluster.nodes[node].online = False

    return stub_server(answer)


@contextmanager
def _running(command, folder, is_ready):
    with (log := folder / "log").open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-S", "-c", DIE_WITH_PARENT, *command],
            cwd=folder,
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        wait_until(lambda: process.poll() is not None or is_ready(), command[0])
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.kill()
        process.wait()


def _free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as holder:
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]


def _is_bound(port):
    return f" 0100007F:{port:04X} " in Path("/proc/net/udp").read_text()


def _shakes_hands(port):
    with suppress(OSError):
        return ssl.get_server_certificate(("127.0.0.1", port), timeout=30)
    return None
