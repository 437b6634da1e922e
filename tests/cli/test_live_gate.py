"""Hidden guests and real votes, through the commands."""

import pytest

from tests.support.causes import has
from tests.support.command import trimtab_in_process
from tests.support.simulated import vm
from tests.support.unattended import World
from trimtab.model.cause import Cause, Named
from trimtab.model.kinds.failover import Conclusion, Failover
from trimtab.model.kinds.planning import Summary
from trimtab.model.kinds.run import RunSummary
from trimtab.simulation.cluster import EVERY_PRIVILEGE, QDevice, User
from trimtab.simulation.ha_config import HaResource
from trimtab.text.say import say

pytestmark = pytest.mark.slow
LOGIN = {"user": "team@pve", "password": "secret"}


def denied(path):
    return User("team@pve", "secret", {"/": EVERY_PRIVILEGE, path: set()})


def roll(site, expect=0):
    result = trimtab_in_process(
        "roll", "-c", site.config, "--yes", "--no-restart", "--settle", 0, "--", "true", expect=expect
    )
    return result.stdout + result.stderr


@pytest.mark.parametrize("path", ["/vms/101", "/pool/private"])
def test_no_command_calls_a_node_empty_that_holds_a_hidden_guest(serve, path):
    site = serve(vm(100, "a"), vm(101, "a", pool="private"), vm(102, "b", gib=20), denied(path))
    site.configure(LOGIN)
    assert not site.json("plan", "--consolidate").get("switch_off")
    assert path in roll(site, expect=1)
    assert site.changes == []
    assert path in " ".join(site.json("check")["warnings"])
    report = site.json("drain", "a", "--yes", expect=1)
    assert ([cause["kind"] for cause in report["causes"]], site.on("a")) == (["hidden"], {101})
    assert not has(report["verdict_cause"], RunSummary.NODES_EMPTY)


def test_the_daemon_calls_no_node_empty_that_holds_a_hidden_guest(tmp_path):
    with World(tmp_path, "a b c", vm(100, "a"), vm(101, "a"), denied("/vms/101")) as w:
        one = w.start(proxmox=LOGIN | {"hosts": ["127.0.0.1"]}, nodes={"maintenance": ["a"]})
        one.run(300)
        assert w.on("a") == [101]
        assert not [
            cycle
            for cycle in one.cycles
            if has(cycle.verdict, RunSummary.NODES_EMPTY) or has(cycle.verdict, Summary.NODES_EMPTIED)
        ]
        assert "/vms/101" in say(one.cycles[0].verdict)


def test_two_nodes_drain_and_roll_while_their_qdevice_works(serve):
    site = serve(vm(100, "a"), vm(101, "b"), qdevice=QDevice(connected=False))
    del site.simulator.cluster.nodes["c"]
    assert "QDevice" in site.json("drain", "a", "--yes", expect=1)["verdict"]
    site.run("roll", "--dry-run", expect=1)
    assert site.changes == []
    site.simulator.cluster.qdevice.connected = True
    site.run("drain", "a", "--yes")
    assert site.on("a") == set()
    site.run("undrain", "a", "--yes")
    assert "2 nodes done" in roll(site)


def test_check_gives_no_plain_yes_for_a_guest_outside_ha_or_for_a_dead_node(serve):
    site = serve(vm(100, "a", name="db"), vm(101, "b"), ha={101: HaResource()}, qdevice=QDevice("lms"))
    site.simulator.cluster.nodes["c"].online = False
    lines = [" ".join(line.split()) for line in site.run("check").stdout.splitlines()]
    assert lines[1:4] == [
        f"a by hand {say(Cause(Failover.NOT_RESTARTED, workloads=[Named('100', 'db')]))}",
        "b yes",
        "c down It is down already.",
    ]
    verdict = site.json("check")["verdict_cause"]
    assert has(verdict, Conclusion.NODES_DOWN, nodes=["c"]) and has(
        verdict, Conclusion.RESTARTS_BY_HAND, count=1
    )
    assert has(verdict, Conclusion.NODES_WITH_HEADROOM, count=2, total=3)
    document = site.json("check")
    assert document["failover"] == {"a": True, "b": True, "c": False}
    assert document["answers"] == {"a": "by hand", "b": "yes", "c": "down"}
    assert document["not_restarted"] == {"a": ["100"]}
