"""Nodes for the example scripts: real apt and dpkg on private roots, behind a stand-in for ssh."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
KERNEL = "6.8.12-9-pve"
needs_apt = pytest.mark.skipif(not shutil.which("apt-get"), reason="needs Debian's apt")

# Each acts on the node in $ROOT. With a file `drop`, ssh hangs up on that many connections in mid-upgrade.
STAND_INS = {
    "ssh": """
        while [[ $1 != -- ]]; do shift; done
        export ROOT=$NODES/$2 APT_CONFIG=$NODES/$2/apt.conf
        [[ -d $ROOT ]] || exit 255
        script=$(sed -E "s,/(run/(trimtab|reboot)|boot/|etc/kernel/),$ROOT&,g")
        [[ -s $ROOT/drop && $script =~ \\'(start|follow)\\' ]] || exec bash -c "$3" <<<"$script"
        sed -i 1d "$ROOT/drop"
        set -m
        bash -c "$3" <<<"$script" &
        until [[ -e $ROOT/installing ]]; do /bin/sleep 0.02; done
        kill -HUP -- -$! 2>/dev/null
        [[ -s $ROOT/drop ]] || touch "$ROOT/go-on"
        exit 255
    """,
    "dpkg": """
        exec /usr/bin/dpkg --root="${ROOT:?}" --log=/dev/null --refuse-confold,confdef \\
            --force-not-root,script-chrootless,bad-path "$@"
    """,
    "sudo": 'shift; touch "$ROOT/sudo"; exec "$@"',
    "uname": 'cat "$ROOT/kernel"',
    "systemd-run": 'echo "${ROOT##*/}" >>"$NODES/../calls"',
    "sleep": "",
}
FOLDERS = (
    "run boot repo etc/kernel etc/apt/preferences.d var/lib/dpkg var/cache/apt/archives/partial var/log/apt"
)


class AptNodes:
    def __init__(self, folder):
        self._folder, programs = folder / "nodes", folder / "bin"
        programs.mkdir()
        for name, text in STAND_INS.items():
            (programs / name).write_text(f"#!/bin/bash\n{text}\n")
            (programs / name).chmod(0o755)
        self.env = {"PATH": f"{programs}:{os.environ['PATH']}", "NODES": str(self._folder)}
        self._dpkg = programs / "dpkg"

    def add(self, name):
        return AptNode(self._folder / name, self._dpkg)

    def run(self, script, *arguments, **env):
        command, env = [EXAMPLES / script, *arguments], os.environ | self.env | env
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, check=False)


class AptNode:
    def __init__(self, root, dpkg):
        self.root, self._dpkg = root, dpkg
        for folder in FOLDERS.split():
            (root / folder).mkdir(parents=True)
        for name in ("var/lib/dpkg/status", "repo/Packages", f"boot/vmlinuz-{KERNEL}"):
            (root / name).touch()
        (root / "kernel").write_text(KERNEL)
        (root / "etc/apt/sources.list").write_text(f"deb [trusted=yes] file:{root}/repo ./\n")
        settings = {
            "Dir": root,
            "Dir::State::status": root / "var/lib/dpkg/status",
            "Dir::Bin::dpkg": dpkg,
            "APT::Sandbox::User": "root",
            "Acquire::Retries": 0,
            "Acquire::http::Proxy": "DIRECT",
        }
        (root / "apt.conf").write_text("".join(f'{key} "{value}";\n' for key, value in settings.items()))

    def install(self, name, **options):
        self.dpkg("--install", self._build(name, 1, **options)[0])

    def offer(self, name, **options):
        """Version 2 of the package."""
        package, control = self._build(name, 2, **options)
        data = package.read_bytes()
        with (self.root / "repo/Packages").open("a") as index:
            digest = hashlib.sha256(data).hexdigest()
            index.write(f"{control}Filename: {package.name}\nSize: {len(data)}\nSHA256: {digest}\n\n")

    def has(self, name):
        """The version that is fully installed."""
        status = self.dpkg("--status", name, check=False)
        return int(status.partition("Version: ")[2].split()[0]) if " ok installed" in status else None

    def dpkg(self, *arguments, check=True, stdin=None):
        env = os.environ | {"ROOT": str(self.root)}
        options = {"capture_output": True, "text": True, "input": stdin, "timeout": 60}
        return subprocess.run([self._dpkg, *arguments], env=env, check=check, **options).stdout

    def _build(self, name, version, files=(), postinst="", fields=""):
        tree = self.root / "repo" / f"{name}_{version}"
        control = (
            f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: -\nDescription: -\n{fields}"
        )
        contents = dict.fromkeys(files, f"version {version}\n") | {
            "DEBIAN/control": control,
            "DEBIAN/conffiles": "".join(f"/{path}\n" for path in files if path.startswith("etc/")),
            "DEBIAN/postinst": f"#!/bin/sh\n{postinst}\n",
        }
        for path, text in contents.items():
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            (tree / path).write_text(text)
        for path in ("DEBIAN", "DEBIAN/postinst"):
            (tree / path).chmod(0o755)
        subprocess.run(["dpkg-deb", "-Znone", "--build", tree], capture_output=True, check=True, timeout=60)
        return Path(f"{tree}.deb"), control
