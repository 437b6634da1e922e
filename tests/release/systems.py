"""Debian systems to install on: a chroot, and the same files booted in QEMU. Neither has a network."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.platforms.kubernetes.bed.control_plane import DIE_WITH_PARENT
from tests.platforms.kubernetes.bed.waiting import wait_until

CHECKOUT = Path(__file__).parents[2]
KEPT = CHECKOUT / ".peers" / "release"
PYTHONS = {"bookworm": "3.11", "trixie": "3.13"}
PACKAGES = "systemd,systemd-sysv,dbus,procps,python3,python3-venv,ipmitool,openipmi"
SECONDS = 1500  # for one script: emulation on a busy machine is fifty times slower than the real thing
REQUIRED = bool(os.environ.get("RELEASE_TESTS_REQUIRED"))
LOOPBACK_ONLY = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-")
BYTECODE = "/var/cache/bytecode"
AGENT = (
    "[Unit]\nWants=dbus.service\nAfter=dbus.service\n[Service]\nExecStart=/usr/bin/python3 /root/agent.py\n"
)
BOOT = (
    "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 mitigations=off no_timer_check "
    "cryptomgr.notests systemd.unit=agent.service systemd.default_timeout_start_sec=900 "
    f"systemd.setenv=PYTHONPYCACHEPREFIX={BYTECODE}"
)

only_for_a_release = [
    pytest.mark.slow,
    pytest.mark.timeout(3600),
    pytest.mark.skipif(not REQUIRED, reason="`make test-release` runs it"),
]


def needs(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        (pytest.fail if REQUIRED else pytest.skip)(f"no {', '.join(missing)} here; see CONTRIBUTING.md")


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def debian(release):
    """A minimal system, which is built once and never changed."""
    assert os.geteuid() == 0, "these tests need root"
    needs("ip")
    if not (root := KEPT / release).exists():
        needs("mmdebstrap")
        shutil.rmtree(draft := root.with_suffix(".new"), ignore_errors=True)
        KEPT.mkdir(parents=True, exist_ok=True)
        # In a mount namespace of its own, so that no mount outlives a failure.
        call(
            *("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=apt", f"--include={PACKAGES}"),
            *('--aptopt=Acquire::Check-Valid-Until "false"', "--dpkgopt=force-unsafe-io"),
            *("--dpkgopt=path-exclude=/usr/share/locale/*", release, draft),
        )
        draft.rename(root)
    return root


def kernel():
    """Debian 12's for clouds finds an NVMe disk without an initrd. It boots both releases."""
    if not (path := KEPT / "vmlinuz").exists():
        name = call("apt-cache", "depends", "linux-image-cloud-amd64").partition("Depends:")[2].split()[0]
        with TemporaryDirectory() as folder:
            call("apt-get", "download", name, cwd=folder)
            call("dpkg-deb", "--extract", *Path(folder).glob("*.deb"), folder)
            shutil.copy(*Path(folder).glob("boot/vmlinuz-*"), path)
    return path


class System:
    def attempt(self, script):
        """Its exit code, its output and its errors. It ends at the first command that fails."""
        raise NotImplementedError

    def run(self, script):
        code, output, errors = self.attempt(script)
        assert code == 0, f"{script}\n{output}{errors}"
        return output.strip()

    def write(self, path, text):
        self.run(f"printf %s {shlex.quote(text)} > {path}")


class Chroot(System):
    def __init__(self, release, root):
        self.release, self.root = release, root
        call("cp", "--archive", debian(release), root)

    def attempt(self, script):
        alone = ("unshare", "--mount", "--pid", "--fork", f"--root={self.root}", "--mount-proc")
        done = subprocess.run(
            [*LOOPBACK_ONLY, *alone, "bash", "-eo", "pipefail", "-c", script],
            env={"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "HOME": "/root", "LANG": "C.UTF-8"},
            capture_output=True,
            text=True,
            timeout=SECONDS,
        )
        return done.returncode, done.stdout, done.stderr

    def keep_bytecode(self, under):
        """For the guest, which would otherwise compile for many minutes at each installation."""
        for compiled in self.root.glob(f"{under}/**/__pycache__/*.pyc"):
            folder = self.root / BYTECODE[1:] / compiled.parents[1].relative_to(self.root)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / compiled.name).hardlink_to(compiled)


class Guest(System):
    def __init__(self, port):
        self._port = port
        assert port.readline(), "the guest did not boot; see console.log"

    def attempt(self, script):
        print(json.dumps(script), file=self._port, flush=True)
        return json.loads(self._port.readline())

    def wait_for(self, script):
        wait_until(lambda: self.attempt(f"sleep 4; {script}")[0] == 0, script, SECONDS / 3)

    def show(self, unit, name):
        return self.run(f"systemctl show --value --property={name} {unit}")


@contextmanager
def booted(chroot):
    needs("qemu-system-x86_64", "mke2fs")
    root, folder = chroot.root, chroot.root.parent
    shutil.copy(Path(__file__).with_name("agent.py"), root / "root")
    (root / "etc/systemd/system/agent.service").write_text(AGENT)
    for name, text in {
        "hostname": "guest\n",
        "hosts": "127.0.0.1 localhost guest\n",
        "resolv.conf": "",
    }.items():
        (root / "etc" / name).write_text(text)
    call("mke2fs", "-q", "-t", "ext4", "-d", root, disk := folder / "disk.img", "3G")
    ours, its = socket.socketpair()
    ours.settimeout(SECONDS)
    command = [
        *(sys.executable, "-S", "-c", DIE_WITH_PARENT, shutil.which("qemu-system-x86_64")),
        *("-accel", "tcg", "-cpu", "Westmere", "-m", "2048", "-nic", "none", "-nodefaults", "-no-reboot"),
        *("-display", "none", "-serial", f"file:{folder}/console.log"),
        *("-chardev", f"socket,id=agent,fd={its.fileno()}", "-serial", "chardev:agent"),
        *("-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe"),
        *("-device", "nvme,drive=disk,serial=disk", "-kernel", kernel(), "-append", BOOT),
    ]
    with its:
        process = subprocess.Popen(command, pass_fds=[its.fileno()])
    try:
        with ours, ours.makefile("rw") as port:
            yield Guest(port)
    finally:
        process.kill()
        process.wait()
        disk.unlink()
