"""A saved cluster with its config is planned as the live one."""

import json

import pytest

from tests.support.clusters import apart, cluster, guests
from tests.support.command import trimtab_in_process
from trimtab.text.json import to_json

UNREACHABLE = {"hosts": ["127.0.0.1:9"], "token_id": "a@pve!t", "token_secret_file": "no-such-file"}


@pytest.fixture
def arguments(saved, tmp_path):
    def with_config(**config):
        path = tmp_path / "site.yaml"
        path.write_text(json.dumps({"proxmox": UNREACHABLE, **config}))
        snapshot = cluster("a b c", *guests(a=[20, 20, 20]), apart("a0", "a1"))
        return "-c", path, "--snapshot", saved(to_json(snapshot))

    return with_config


def test_the_config_sets_the_goal_and_needs_neither_cluster_nor_secret(arguments):
    given = arguments(balance={"threshold": 80, "repair_rules": False})
    assert json.loads(trimtab_in_process("plan", *given, "--json").stdout)["waves"] == []
    assert json.loads(trimtab_in_process("plan", *given[2:], "--json").stdout)["waves"] != []


@pytest.mark.parametrize("command", ["status", "check", "plan", "why a0", "best-node", "roll --dry-run"])
def test_each_command_takes_both_also_with_quorum_relaxed(arguments, command):
    assert trimtab_in_process(*command.split(), *arguments(search={"relax": ["quorum"]})).stdout
