"""A file with a great many faults gets its first errors, also where memory is short."""

import json
import resource
import subprocess
import sys

import pytest

from tests.support.command import command_line

MEMORY = 1_000_000 * 2**10
EMPTY = [{}] * 1_000_000
ODD = [{"x": 1}] * 16_000  # nearly as many values as YAML may have
POLICY = {
    "scaling": {"services": [{"name": "web", "min_instances": 1, "max_instances": 2, "scaling_rule": "pass"}]}
}
SNAPSHOT = ("plan", "--snapshot", "bad")
CASES = {
    "snapshot": (SNAPSHOT, lambda: {"nodes": [], "workloads": EMPTY}, "workloads[0].id: is required"),
    "nested": (SNAPSHOT, lambda: {"nodes": [], "workloads": [{"pins": EMPTY * 2}]}, "workloads[0].id"),
    "keys": (SNAPSHOT, lambda: {"nodes": [], "workloads": [], **dict.fromkeys(range(1_500_000), 0)}, "limit"),
    "fewer keys": (SNAPSHOT, lambda: dict.fromkeys(range(200_000), 0), "unknown key"),
    "plan": (("apply", "--yes", "-c", "config", "--plan", "bad"), lambda: {"waves": [EMPTY]}, "waves[0][0]"),
    "config": (
        ("config", "check", "-c", "bad"),
        lambda: {"nodes": {"maintenance_windows": ODD}},
        "maintenance_windows[0]",
    ),
    "long config": (("config", "check", "-c", "bad"), lambda: {"nodes": EMPTY}, "limit"),
    "policy": (("policy", "check", "bad"), lambda: {"scaling": {"services": ODD}}, "line 1"),
    "long policy": (("policy", "check", "bad"), lambda: {"scaling": {"services": EMPTY}}, "limit"),
    "values": (("policy", "eval", "policy", "--values", "bad"), lambda: {"alerts": ODD}, "line 1"),
    "long values": (("policy", "eval", "policy", "--values", "bad"), lambda: {"alerts": EMPTY}, "limit"),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize("case", CASES)
def test_the_first_errors_are_given(tmp_path, case):
    arguments, document, first = CASES[case]
    config = {"proxmox": {"hosts": ["127.0.0.1:1"], "user": "root@pam", "password": "unused"}}
    for name, content in (("bad", document()), ("policy", POLICY), ("config", config)):
        (tmp_path / name).write_text(json.dumps(content, separators=(",", ":")))
    result = subprocess.run(
        command_line(*arguments),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=100,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY)),
    )
    assert result.returncode == 2, result.stderr[-1000:]
    assert first in result.stderr
    assert len(result.stderr) < 3000
