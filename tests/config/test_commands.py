import json
import stat

import pytest

from tests.compat.proxlb.files import INI, YAML, YAML_LOGIN
from tests.support.command import trimtab_in_process
from trimtab.app.config import load_config

LIMITS = "{pressure_full: 1, pressure_some: 1, pressure_spikes: 2}"
PRESSURE = "balancing: {mode: psi, psi_thresholds: {memory: " + LIMITS + "}}"
AWKWARD = (
    "balancing: {ignore_guests: ['no', '010', 'null'], node_resource_reserve: {default: {memory: 0.001}}}"
)


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)

    def config(command, text, *flags, **options):
        (tmp_path / "old").write_text(text)
        return trimtab_in_process("config", command, "-c", "old", *flags, **options)

    return config


@pytest.mark.parametrize(
    "text",
    [INI, YAML, YAML_LOGIN + PRESSURE, YAML_LOGIN.replace("hunter2", "' hunter2 ü '") + AWKWARD],
    ids=["ini", "yaml", "pressure", "awkward"],
)
def test_a_converted_file_loads_to_equal_settings_and_keeps_the_secret_apart(config, tmp_path, text):
    result = config("convert", text, "--json", "-o", "new/site.yaml")
    written = json.loads(result.stdout)
    new, secret = tmp_path / written["config"], tmp_path / written["secret_file"]
    assert load_config(new).settings == load_config(tmp_path / "old").settings
    assert "hunter" not in new.read_text() + result.stdout + result.stderr
    assert {stat.S_IMODE(path.stat().st_mode) for path in (new, secret)} == {0o600}


@pytest.mark.parametrize("name", ["trimtab.yaml", "trimtab.secret"])
def test_converting_overwrites_nothing_and_leaves_no_half(config, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert "exists already" in config("convert", YAML, expect=2).stderr
    assert {path.name: path.read_text() for path in tmp_path.glob("trimtab.*")} == {name: "mine"}


def test_a_file_of_ours_is_not_converted(config):
    assert "trimtab config already" in config("convert", "failover: 1", expect=2).stderr


@pytest.mark.parametrize(
    ("text", "kind"), [(INI, "proxlb-1.0"), (YAML, "proxlb-2"), ("failover: 1", "trimtab")]
)
def test_check_names_the_format_and_gives_the_notes(config, text, kind):
    checked = json.loads(config("check", text, "--json").stdout)
    assert (checked["format"], bool(checked["notes"])) == (kind, kind != "trimtab")


def test_check_refuses_a_bad_file(config):
    result = config("check", YAML.replace("assigned", "asigned"), "--json", expect=2)
    assert (result.stdout, result.stderr) == (
        "",
        "error: old: balancing.mode: should be used, assigned or psi\n",
    )


def test_the_schema_admits_the_short_forms_that_files_use():
    sections = json.loads(trimtab_in_process("config", "schema").stdout)["$defs"]
    ignore = sections["GuestSettings"]["properties"]["ignore"]["anyOf"]
    assert [option["type"] for option in ignore] == ["array", ["string", "number"], "null"]
    assert {"const": "none"} in sections["DaemonSettings"]["properties"]["moves_per_hour"]["anyOf"]
    assert sections["ProxmoxSettings"]["required"] == ["hosts"]


def test_check_refuses_a_secret_of_the_daemon_that_is_given_twice(tmp_path):
    (config := tmp_path / "trimtab.yaml").write_text(
        "daemon: {webhook: 'http://127.0.0.1', webhook_env: HOOK}"
    )
    said = trimtab_in_process("config", "check", "-c", config, expect=2).stderr
    assert "webhook and webhook_env; keep only one" in said
