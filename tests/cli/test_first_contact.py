"""The mistakes of a first login, in any command."""

import json
import os
import pwd
import shlex
import subprocess

import pytest

from tests.platforms.proxmox.rig import TOKEN_LOGIN, Rig
from tests.support.causes import kinds
from tests.support.command import trimtab_in_process
from trimtab.app import secret_files
from trimtab.app.secret_files import exposure
from trimtab.model.errors import PlatformError
from trimtab.model.kinds.doctor import SecretFile
from trimtab.platforms.http.failure import HttpFailure, RequestStage
from trimtab.simulation.cluster import ROOT, TOKEN_ID, TOKEN_SECRET, Token, User


@pytest.mark.parametrize(
    "command", ["plan", "status --storage", "drain a --yes", "roll --dry-run", "undrain a"]
)
def test_a_separated_token_without_a_grant_is_told_the_command(serve, command):
    site = serve(User("ops@pve", tokens={"t": Token("secret", privileges={})}))
    site.configure({"token_id": "ops@pve!t", "token_secret": "secret"})
    assert (
        "pveum acl modify / --roles Trimtab --tokens 'ops@pve!t'"
        in site.run(*command.split(), expect=1).stderr
    )


def test_a_grant_below_the_root_is_told_the_command_too(serve):
    held = {"Sys.Audit", "VM.Audit", "Datastore.Audit"}
    site = serve(User("ops@pve", privileges={"/nodes": held}))
    site.configure({"user": "ops@pve", "password": "demo"})
    assert "--roles Trimtab --users ops@pve" in site.run("status", expect=1).stderr


def behind(rig, open_ports, asked):
    def transport(method, url, *rest):
        asked.append(url.port)
        if url.port not in open_ports:
            raise HttpFailure(RequestStage.UNREACHABLE, "refused")
        return rig.sim.transport(method, url._replace(port=8006), *rest)

    return rig.new_process(transport)


@pytest.mark.parametrize(("open_ports", "used"), [({443}, 443), ({8006}, 8006), ({443, 8006}, 8006)])
def test_an_address_without_a_port_finds_the_node_or_its_proxy(open_ports, used):
    rig, asked = Rig(proxmox=TOKEN_LOGIN | {"hosts": ["https://PVE.example.net/"]}), []
    assert len(behind(rig, open_ports, asked).observe().nodes) == 3
    assert (asked[0], set(asked[1:])) == (8006, {used})


@pytest.mark.parametrize(
    ("host", "tried"), [("https://pve", {8006, 443}), ("pve", {8006}), ("https://pve:8006", {8006})]
)
def test_only_such_an_address_is_tried_on_443(host, tried):
    rig, asked = Rig(proxmox=TOKEN_LOGIN | {"hosts": [host]}), []
    with pytest.raises(PlatformError) as failure:
        behind(rig, (), asked).observe()
    assert set(asked) == tried
    assert all(str(port) in str(failure.value) for port in tried)


def secret_at(path, mode):
    path.parent.mkdir(exist_ok=True)
    path.write_text(TOKEN_SECRET)
    path.chmod(mode)
    return path


def test_a_readable_secret_is_named_once_with_a_command_that_works(crowded, tmp_path):
    file = secret_at(tmp_path / "it's $secret", 0o644)
    crowded.configure({"user": ROOT, "token_id": TOKEN_ID, "token_secret_file": file.name})
    command = f"chmod 600 {shlex.quote(str(file))}"
    assert crowded.run("status").stderr.count(command) == 1
    assert command in trimtab_in_process("config", "check", "-c", crowded.config).stderr
    subprocess.run(["sh", "-c", command], check=True)
    assert crowded.run("status").stderr == ""


@pytest.mark.parametrize(
    ("mode", "found"),
    [(0o600, []), (0o604, [SecretFile.SECRET_READABLE]), (0o602, [SecretFile.SECRET_WRITABLE])],
)
def test_the_mode_decides(tmp_path, mode, found):
    seen = exposure(secret_at(tmp_path / "secret", mode))
    assert kinds(seen and seen.reason) == found


@pytest.mark.parametrize(("others", "is_exposed"), [((), False), (("ann", "bob"), True)])
def test_a_group_counts_if_others_are_in_it(tmp_path, monkeypatch, others, is_exposed):
    members = {pwd.getpwuid(os.geteuid()).pw_name, *others}
    monkeypatch.setattr(secret_files, "_group_members", lambda info: members)
    assert bool(exposure(secret_at(tmp_path / "secret", 0o640))) == is_exposed


def test_a_file_of_another_user_is_not_closed_to_us_by_the_advice(tmp_path, monkeypatch):
    file = secret_at(tmp_path / "secret", 0o644)
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    assert exposure(file).commands == (f"sudo chown 54321 {file}", f"chmod 600 {file}")


def test_what_systemd_or_the_kubelet_mounts_is_no_alarm(tmp_path, monkeypatch):
    mounted = secret_at(tmp_path / "..2026_01_01_00_00_00.123" / "token", 0o644)
    (tmp_path / "token").symlink_to(mounted)
    credential = secret_at(tmp_path / "credentials" / "token", 0o444)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(credential.parent))
    assert (exposure(tmp_path / "token"), exposure(credential)) == (None, None)


@pytest.mark.slow
def test_the_proxlb_drop_in_gives_a_separated_token_the_command_too(serve):
    site = serve(User("ops@pve", tokens={"t": Token("secret", privileges={})}))
    login = {"user": "ops@pve", "token_id": "t", "token_secret": "secret", "ssl_verification": False}
    sections = {"balancing": {"enable": True}, "service": {"daemon": False}, "proxmox_cluster": {}}
    site.config.write_text(json.dumps({"proxmox_api": login | {"hosts": site.address["hosts"]}, **sections}))
    assert "--tokens 'ops@pve!t'" in site.spawn("proxlb", expect=1).stdout
