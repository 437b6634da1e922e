import re
import stat
from importlib.metadata import version

import pytest

from tests.support.command import trimtab, trimtab_in_process, trimtab_json
from trimtab.app.config import load_config
from trimtab.cli import inputs


def test_the_version_is_the_packages():
    assert trimtab("--version").stdout == f"trimtab {version('trimtab')}\n"


def test_help_loads_no_heavy_library():
    result = trimtab("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "highspy", "urllib3", "pydantic", "cryptography", "rich"}


@pytest.mark.parametrize(
    ("typed", "offered"), [("trimtab und", "undrain"), ("trimtab drain --tol", "--tolerance")]
)
def test_the_shell_completes_commands_and_flags(typed, offered):
    env = {"_TRIMTAB_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert trimtab(env=env).stdout.split() == [offered]


def test_init_writes_a_private_config_that_loads_once_it_has_its_secret(tmp_path):
    printed = trimtab("init", cwd=tmp_path).stdout
    config = tmp_path / "trimtab.yaml"
    assert stat.S_IMODE(config.stat().st_mode) == 0o600
    (tmp_path / "trimtab.secret").write_text("1234-abcd\n")
    settings = load_config(config).settings
    assert settings.daemon.observe_only
    assert settings.proxmox.verify_tls
    assert f"pveum user token add {settings.proxmox.user} {settings.proxmox.token_id}" in printed


def test_the_examples_in_the_first_config_are_valid(tmp_path):
    config = tmp_path / "new" / "site.yaml"
    made = trimtab_json("init", "-c", config)
    for name in (made["secret_file"], "pve-root-ca.pem"):
        (config.parent / name).write_text("x")
    config.write_text(re.sub(r"# ([a-z_]+: (?![^\n]*\. ))", r"\1", config.read_text()))
    settings = load_config(config).settings
    assert settings.moves.bandwidth
    assert settings.nodes.reserve


def test_init_never_overwrites(tmp_path):
    config = tmp_path / "trimtab.yaml"
    config.write_text("mine")
    assert "exists already" in trimtab("init", cwd=tmp_path, expect=2).stderr
    assert config.read_text() == "mine"


@pytest.mark.parametrize(
    ("raised", "debug", "said"),
    [
        (ValueError("hunter2"), "", "error: unexpected ValueError at test_program.py"),
        (ValueError("hunter2"), "1", "error: unexpected ValueError at test_program.py"),
        (KeyboardInterrupt(), "", "error: interrupted"),
    ],
)
def test_a_surprise_exits_1_without_its_text(monkeypatch, raised, debug, said):
    def fail(*_):
        raise raised

    monkeypatch.setattr(inputs, "cluster", fail)
    errors = trimtab_in_process("status", env={"TRIMTAB_DEBUG": debug}, expect=1).stderr
    assert errors.startswith(said)
    assert (len(errors.splitlines()) > 1) == bool(debug)
    assert "hunter2" not in errors


def test_status_loads_no_solver(lopsided, saved):
    result = trimtab("status", "--snapshot", saved(lopsided), env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported & {"pydantic", "numpy", "highspy"} == {"pydantic"}
