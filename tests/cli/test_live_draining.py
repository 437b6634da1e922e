"""The program against the simulator, over HTTPS: `drain` and `undrain`."""

import pytest

from tests.support.simulated import ct, vm
from trimtab.model.cause import Cause
from trimtab.model.kinds.run import RunSummary
from trimtab.simulation.cluster import AUDITOR, User
from trimtab.simulation.ha_config import HaResource
from trimtab.text.say import say


def states(site, **options):
    return [node["state"] for node in site.json("status", **options)["nodes"]]


@pytest.fixture
def mixed(serve):
    guests = (
        vm(100, "a"),
        vm(101, "a"),
        vm(102, "a", running=False),
        vm(103, "a", template=True),
        ct(200, "a"),
    )
    return serve(*guests, ha={101: HaResource()})


def test_a_drain_moves_every_kind_of_guest_and_every_instance_sees_it_until_undrain(mixed, tmp_path):
    elsewhere = {"XDG_STATE_HOME": str(tmp_path / "another-machine")}
    lines = mixed.spawn("drain", "A.example.net", "--yes").stdout.splitlines()
    assert lines[-1] == say(
        Cause.all(
            Cause(RunSummary.NODES_EMPTY, nodes=["a"]),
            Cause(RunSummary.MOVES_MADE, moves=5, platform="proxmox"),
        )
    )
    assert [line.split()[0] for line in lines if "DOWNTIME" in line] == ["guest-200"]
    assert mixed.on("a") == set()
    assert states(mixed, env=elsewhere) == ["maintenance", "online", "online"]
    mixed.run("undrain", "a", "--no-return", "--yes")
    assert states(mixed, env=elsewhere) == ["online"] * 3
    assert len(mixed.migrated) == 5


@pytest.mark.slow
def test_undrain_brings_every_kind_of_guest_back(mixed):
    mixed.run("drain", "a", "--yes")
    assert mixed.json("undrain", "a", "--yes")["ok"]
    assert mixed.on("a") == {100, 101, 102, 103, 200}


@pytest.mark.slow
def test_an_offer_that_is_declined_is_made_again(crowded):
    crowded.run("drain", "a", "--yes")
    with crowded.terminal("undrain", "a") as terminal:
        terminal.wait_for("End the maintenance of a? [y/N] ")
        terminal.type("y\n")
        terminal.wait_for("Bring 3 guests back? [y/N] ")
        terminal.type("n\n")
        assert terminal.exit_code() == 0
    assert crowded.on("a") == set()
    crowded.run("undrain", "a", "--yes")
    assert crowded.on("a") == {100, 101, 102}


@pytest.mark.slow
def test_an_incomplete_drain_names_who_stays_and_relax_bends_only_the_rule_named(serve):
    apart = (vm(vmid, node, tags=["plb_anti_affinity_db"]) for vmid, node in enumerate("abc", 100))
    site = serve(
        *apart, vm(110, "a", config={"usb0": "host=1-2"}), vm(111, "a", tags=["plb_pin_a"]), vm(112, "a")
    )
    report = site.json("drain", "a", "--yes", expect=1)
    reasons = {entry["workload"]: entry["reason"] for entry in report["unresolved"]}
    assert reasons.keys() == {"100", "110", "111"}
    assert "--relax plb_anti_affinity_db" in reasons["100"]
    assert "usb" in reasons["110"].lower()
    assert "plb_pin_a" in reasons["111"]
    assert site.on("a") == {100, 110, 111}
    printed = site.run("drain", "a", "--yes", "--relax", "plb_anti_affinity_db", expect=1).stdout
    assert printed.splitlines()[-1].startswith("guest-110 (110) and guest-111 (111) stay on a. 1 ")
    assert site.on("a") == {110, 111}


def test_without_the_privilege_the_drain_is_recorded_here_with_a_warning(serve):
    site = serve(vm(100, "a"), User("mover@pve", "secret", {"/": AUDITOR | {"VM.Migrate"}}))
    site.configure({"user": "mover@pve", "password": "secret"})
    assert site.run("drain", "a", "--yes").stderr.count("recorded on this machine only") == 1
    assert states(site)[0] == "maintenance"
    site.run("undrain", "a", "--yes")
    assert site.on("a") == {100}


@pytest.mark.parametrize("command", ["drain", "undrain"])
def test_an_unknown_node_is_named_before_any_question(crowded, command):
    assert "there is no node 'z'" in crowded.run(command, "z", expect=2).stderr
    assert crowded.changes == []


@pytest.mark.parametrize("flag", ["--dry-run", "--dry-run=client", "--dry-run=server"])
def test_a_dry_run_shows_the_plan_and_changes_nothing(serve, flag):
    site = serve(vm(100, "a"))
    plan = site.json("drain", "node/a", flag, "--timeout", "5m", "--ignore-daemonsets")
    assert [move["workload"] for move in plan["waves"][0]] == ["100"]
    site.run("drain", "a", flag, "--max-moves", 0, expect=1)
    assert (len(site.migrated), states(site)) == (0, ["online"] * 3)
