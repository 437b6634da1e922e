"""`trimtab rules`, and the config's rules on a saved cluster."""

import json
from pathlib import Path

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.causes import has
from tests.support.command import trimtab_in_process
from tests.support.simulated import ct, vm
from trimtab.model.kinds.platforms import Unmatched
from trimtab.model.kinds.rules import RuleWarning
from trimtab.text.json import to_json

RELEASED = Path(__file__).parents[1] / "releases" / "0.1.0" / "snapshot.json"
GUESTS = (
    vm(100, "a", 30, tags=["dc"]),
    vm(101, "a", 30, tags=["dc", "trimtab_pin_a", "trimtab_pin_b"]),
    ct(200, "c", tags=["dc"]),
    vm(120, "c"),
)
RULES = [
    {"name": "stay", "kind": "ignore", "guests": "tag:dc"},
    {"name": "gpu", "kind": "node-affinity", "guests": 120, "nodes": "label:gpu=yes", "exclusive": True},
    {"name": "dc", "kind": "anti-affinity", "guests": ["100-101", "nobody"]},
]
RULED = {"rules": RULES, "nodes": {"labels": {"c": {"gpu": "yes"}}}}


@pytest.fixture
def run(tmp_path):
    def run(command, snapshot, config=None, **options):
        if not isinstance(snapshot, Path):
            (tmp_path / "saved.json").write_text(json.dumps(to_json(snapshot)))
            snapshot = tmp_path / "saved.json"
        (tmp_path / "c.yaml").write_text(json.dumps(config))
        given = ("-c", tmp_path / "c.yaml") if config is not None else ()
        return trimtab_in_process(*command.split(), "--snapshot", snapshot, *given, **options)

    return run


def read(**config):
    return Rig(*GUESTS, **config).platform.observe()


@pytest.mark.parametrize("command", ["plan --json", "rules --json"])
def test_a_rule_counts_as_it_is_in_the_config_now(run, command):
    plain, ruled = read(), read(**RULED)
    assert (
        run(command, plain, RULED).stdout == run(command, ruled, RULED).stdout == run(command, ruled).stdout
    )
    assert run(command, ruled, {}).stdout == run(command, plain).stdout != run(command, ruled).stdout


def test_a_saved_ignore_rule_can_be_relaxed_without_a_config(run):
    assert run("plan --drain a --relax stay", read(rules=RULES[:1])).stdout
    assert "stay" in run("plan --drain a", read(rules=RULES[:1]), expect=1).stdout


def test_the_list(run):
    rules = json.loads(run("rules --json", read(**RULED)).stdout)["rules"]
    assert [(one["name"], one["source"], one["guests"], one["nodes"], one["holds"]) for one in rules] == [
        ("stay", "config", ["100", "101", "200"], None, True),
        ("gpu", "config", ["120"], ["c"], False),
        ("dc", "config", ["100", "101"], None, False),
        ("trimtab_pin_a", "tag", ["101"], ["a"], True),
        ("trimtab_pin_b", "tag", ["101"], ["b"], True),
    ]
    assert has(rules[2]["cause"], "members-crowded", workloads=["100", "101"])
    table = run("rules", read(**RULED)).stdout
    assert table.index("gpu") < table.index("stay")


def test_a_snapshot_of_the_first_release_takes_what_it_can(run):
    rules = [{"name": "x", "kind": "ignore", "guests": ["db-*", "tag:dc"]}]
    found = json.loads(run("rules --json", RELEASED, {"rules": rules}).stdout)
    by_name = {one["name"]: one for one in found["rules"]}
    assert by_name["x"]["guests"] == ["103", "104"]
    assert {one["source"] for one in found["rules"]} >= {"config", "tag", "inferred"}
    assert has(found["warning_causes"], RuleWarning.SELECTORS_UNANSWERED, selectors=["tag:dc"])


def test_rules_are_refused_for_kubernetes(run, tmp_path):
    pods = {"platform": "kubernetes", "nodes": [{"name": "a", "capacity": {}}]}
    assert "Proxmox VE" in run("plan", pods, {"rules": RULES}, expect=2).stderr
    live = trimtab_in_process("plan", "-c", tmp_path / "c.yaml", "--kubeconfig", tmp_path / "none", expect=2)
    assert "Proxmox VE" in live.stderr


def test_the_tags_of_a_handwritten_snapshot_count_without_a_config(run):
    guest = {"id": "100", "node": "a", "tags": ["trimtab_ignore"]}
    written = {"nodes": [{"name": name, "capacity": {"memory": 8}} for name in "ab"], "workloads": [guest]}
    assert json.loads(run("plan --drain a --json", written, expect=1).stdout)["waves"] == []


def test_a_saved_cluster_is_warned_of_the_labels_in_the_config_now(run):
    stale, fresh = ({"nodes": {"labels": {name: {"rack": "1"}}}} for name in ("gone", "bb"))
    [warning] = json.loads(run("rules --json", read(**stale), fresh).stdout)["warning_causes"]
    assert has(warning, Unmatched.UNMATCHED_NODE, setting="nodes.labels", name="bb")
