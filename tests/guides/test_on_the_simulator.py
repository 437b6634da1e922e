"""Each guide for Proxmox VE leads to what it promises."""

import json
import re
import time

import pytest

from tests.guides.reader import CONFIG
from tests.support.command import trimtab_in_process
from trimtab.workflows.power import commands as power_commands

pytestmark = pytest.mark.slow


def asked(*arguments):
    return json.loads(trimtab_in_process(*arguments, "--json").stdout)


def places(*arguments):
    return {guest["name"]: guest["node"] for guest in asked("snapshot", *arguments)["workloads"]}


def conditions():
    return {node["name"]: node["condition"] for node in asked("status")["nodes"]}


def test_the_first_ten_minutes(reading):
    with reading("proxmox") as guide:
        guide.simulator()
        before = places()
        assert "chmod" not in guide.run("trimtab doctor")
        for command in ("status", "plan", "why", "check"):
            assert "postgres-2" in guide.run(f"trimtab {command}")
        assert places() == before

        guide.run("trimtab apply")
        assert asked("plan")["waves"] == []
        assert "postgres-2" in guide.run("trimtab history")

        balanced = places()
        assert "DOWNTIME" in guide.run("trimtab drain")
        assert "pve4" not in places().values()
        guide.run("trimtab undrain")
        assert places() == balanced


def test_keeping_two_vms_apart(reading):
    def holds():
        return next(rule["holds"] for rule in asked("rules")["rules"] if rule["name"] == "web")

    with reading("keep-apart") as guide:
        guide.simulator()
        guide.save(CONFIG)
        guide.run("trimtab rules")
        assert holds() is False
        guide.run("trimtab apply")
        guide.run("trimtab rules")
        assert holds() is True
        now = places()
        assert now["web-1"] != now["web-2"]


def test_patching(reading):
    with reading("patch") as guide:
        guide.simulator()
        running = {guest["id"]: guest.get("running") for guest in asked("snapshot")["workloads"]}
        assert "licence-server" in guide.run("trimtab roll --dry-run")
        guide.run("trimtab roll --dry-run")
        patched = re.findall(r"patching (pve\d)", guide.run("trimtab roll --reboot"))
        assert set(patched) == set(conditions())
        assert set(conditions().values()) == {"online"}
        assert {guest["id"]: guest.get("running") for guest in asked("snapshot")["workloads"]} == running


def test_a_node_that_died(reading):
    with reading("node-died", {"seconds=120": "seconds=30"}) as guide:
        guide.simulator()
        assert "analytics" in guide.run("trimtab status")
        assert conditions()["pve4"] == "down"
        assert guide.run("trimtab best-node").endswith("pve3\n")
        guide.run("trimtab apply")
        relieved = places()
        assert relieved["postgres-1"] != relieved["postgres-2"]
        guide.run("trimtab check")

        for _ in range(60):
            pve4 = asked("status")["nodes"][3]
            if pve4["condition"] == "online" and pve4["load"].get("memory"):
                break
            time.sleep(2)
        guide.run("trimtab apply")
        assert [*places().values()].count("pve4") > [*relieved.values()].count("pve4")
        assert "DOWNTIME" in guide.run("trimtab plan --fail")


def test_running_unattended(reading):
    with reading("unattended", {"daemon:\n": "daemon:\n  interval: 3\n"}) as guide:
        simulator = guide.simulator()
        before = places()
        guide.save(CONFIG)
        for command in ("echo", "openssl", "chmod", "trimtab test-alert"):
            guide.run(command)
        simulator.until("Alert received")

        daemon = guide.start("trimtab run")
        daemon.until("postgres-2")
        assert places() == before

        guide.config.write_text(guide.config.read_text().replace("observe_only: true", "observe_only: false"))
        guide.run("trimtab reload")
        daemon.until(" made.")
        assert "postgres-2" in guide.run("trimtab history")
        assert places() != before
        guide.run("curl")


def test_saving_power(reading, monkeypatch):
    monkeypatch.setattr(power_commands, "BLIND_SLEEP_SECONDS", 2)
    with reading("save-power") as guide:
        guide.simulator()
        assert float(re.search(r"saves ([\d.]+) host-hours", guide.run("trimtab replay"))[1]) > 0
        guide.save(CONFIG)
        guide.run("trimtab power test")
        guide.run("trimtab power off")
        assert conditions()["pve5"] == "sleeping"
        assert "pve5" in guide.run("trimtab power status")
        guide.run("trimtab power on")
        assert conditions()["pve5"] == "online"


def test_coming_from_proxlb(reading):
    with reading("from-proxlb") as guide:
        guide.simulator()
        guide.save("proxlb.yaml")
        assert "ProxLB" in guide.run("trimtab config check")
        assert "postgres-2" in guide.run("trimtab plan")
        guide.run("trimtab proxlb")
        guide.run("trimtab config convert")
        now = places("-c", "converted.yaml")
        assert now["postgres-1"] != now["postgres-2"]


def test_coming_from_drs(reading):
    with reading("from-drs") as guide:
        guide.simulator()
        guide.save(CONFIG)
        guide.run("trimtab apply")
        guide.run("trimtab rules")
        now, best = places(), guide.run("trimtab best-node").split()[-1]
        assert {now["ci-runner-1"], now["ci-runner-2"], best} <= {"pve3", "pve4"}
