"""Patch day as the manual has it: the example script, real apt, and the simulator."""

import shlex

import pytest

from tests.support.apt_nodes import EXAMPLES, AptNodes, needs_apt
from tests.support.command import trimtab_in_process
from tests.support.simulated import vm

pytestmark = pytest.mark.slow
SCRIPT = EXAMPLES / "apt-proxmox"
USB = {"usb0": "host=1-2"}


@needs_apt
def test_each_node_gets_what_it_needs_and_a_guest_that_cannot_migrate_comes_back(serve, tmp_path):
    site = serve(vm(100, "a", config=USB), vm(101, "a"), vm(102, "a", config=USB, running=False))
    nodes = AptNodes(tmp_path)
    a, b, _ = map(nodes.add, "abc")
    for node, package in ((a, "proxmox-kernel-6.8"), (b, "tool")):
        node.install(package)
        node.offer(package)
    flags = ("--yes", "--settle", 0, "--reboot", "--shut-down", "--check", shlex.join([str(SCRIPT), "check"]))
    trimtab_in_process("roll", "-c", site.config, *flags, "--", SCRIPT, "upgrade", env=nodes.env)
    assert (a.has("proxmox-kernel-6.8"), b.has("tool")) == (2, 2)
    assert [path for path in site.changes if "/status" in path] == [
        "/nodes/a/qemu/100/status/shutdown",
        "/nodes/a/status",
        "/nodes/a/qemu/100/status/start",
    ]
    assert [guest.running for guest in site.simulator.cluster.guests.values()] == [True, True, False]
    assert site.json("status")["roll"] is None


def test_the_question_a_stop_status_and_abandon_all_name_the_guest_that_is_down(serve):
    site = serve(vm(100, "a", name="gpu", config=USB))
    flags = ("roll", "-c", site.config, "--node", "a", "--no-restart", "--shut-down")
    with site.terminal("roll", "--node", "a", "--reboot", "--shut-down") as terminal:
        terminal.wait_for("[y/N]")
        assert "gpu (100)" in terminal.screen.splitlines()[-1]
        terminal.type("n\n")
        terminal.exit_code()
    remedy = "`trimtab undrain a` starts it"
    assert remedy in trimtab_in_process(*flags, "--yes", "--", "false", expect=1).stdout
    status = site.run("status")
    assert ("A roll has stopped at a" in status.stdout, remedy in status.stderr) == (True, True)
    roll = site.json("status")["roll"]
    assert (roll["state"], roll["under_way"]) == ("stopped", ["a"])
    abandoned = site.run("roll", "--abandon", "--yes")
    assert remedy in abandoned.stdout + abandoned.stderr
    site.run("undrain", "a", "--yes")
    assert site.simulator.cluster.guests[100].running
