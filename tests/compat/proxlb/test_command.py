import json
import os
import re
import signal
import socket
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.compat.proxlb.rig import LOGIN, many
from tests.support.command import trimtab, trimtab_in_process
from tests.support.simulated import cluster_of, served, vm
from trimtab.app.config import load_config
from trimtab.cluster.state import Lock, state_directory
from trimtab.compat.proxlb import drop_in, logs
from trimtab.model.cause import Cause
from trimtab.model.kinds.daemon import DaemonState, ProxlbNote
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.cluster import GIB, TOKEN_ID, TOKEN_SECRET, Storage, Token, User
from trimtab.simulation.faults import BrokenHost
from trimtab.simulation.ha_config import HaResource, NodeAffinity
from trimtab.text.say import say

YAML_LINE = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} - ProxLB - (INFO|WARNING) - \S.*"
INI_LINE = r"(<6> ProxLB: Info|<4> ProxLB: Warning): \[[a-z.]+\]: \S.*"


@pytest.fixture
def crowded(site):
    """Only guest-100 can move, to b."""
    web = vm(100, "a", 20, tags=["plb_affinity_x", "blue"], pool="web")
    return site(web, vm(101, "a", 20, tags=["plb_pin_a"]), nodes="a b")


def test_log_lines_have_the_form_of_the_generation(crowded):
    lines = crowded.run("-d").stdout.splitlines()
    assert lines and all(re.fullmatch(YAML_LINE, line) for line in lines)
    lines = crowded.ini(service="log_verbosity: INFO").run().stdout.splitlines()
    assert lines and all(re.fullmatch(INI_LINE, line) for line in lines)


def test_under_systemd_the_journal_gets_proxlbs_identifier(tmp_path, monkeypatch):
    with (
        TemporaryDirectory() as short,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal,
        (tmp_path / "stream").open("w") as stream,
    ):
        monkeypatch.setattr(logs, "JOURNAL_SOCKET", str(Path(short) / "socket"))
        journal.bind(logs.JOURNAL_SOCKET)
        status = os.fstat(stream.fileno())
        monkeypatch.setenv("JOURNAL_STREAM", f"{status.st_dev}:{status.st_ino}")
        with logs.logging_to(stream, is_ini=False):
            drop_in.config_log.warning("x\nPRIORITY=0")
        identifier, priority, message = journal.recv(999, socket.MSG_DONTWAIT).decode().splitlines()
    assert (identifier, priority) == ("SYSLOG_IDENTIFIER=ProxLB", "PRIORITY=4")
    assert re.fullmatch(f"MESSAGE={YAML_LINE}", message)


def test_a_dry_run_of_an_ini_file_prints_the_table(crowded):
    assert crowded.ini("parallel_migrations: 0").run("-d").stdout.splitlines() == [
        "          VM   Current Node   Rebalanced Node   Current Storage   Rebalanced Storage   VM Type",
        "   guest-100              a                 b    shared (scsi0)       shared (scsi0)        vm",
    ]
    assert "Storage" not in crowded.ini(heading="balancing").run("-d").stdout
    assert crowded.posts == []


def test_the_json_of_an_ini_file_is_one_line_of_moved_guests(crowded):
    [printed] = crowded.ini().run("-j").stdout.splitlines()
    disk = {"name": "scsi0", "device_name": "vm-100-disk-0", "volume": "shared", "size": "32"}
    assert json.loads(printed) == {
        "guest-100": {"vmid": 100, "type": "vm", "node_parent": "a", "node_rebalance": "b"}
        | {"group_include": "plb_affinity_x", "group_exclude": None, "cpu_total": 2, "cpu_used": 0}
        | {"memory_total": 20 * GIB, "memory_used": 20 * GIB, "disk_total": 32 * GIB, "disk_used": 0}
        | {"storage": {"scsi0": disk | {"storage_parent": "shared", "storage_rebalance": "shared"}}}
    }
    assert crowded.migrated == [(100, "a", "b")]
    assert crowded.run("-j").stdout == "{}\n"


def test_the_json_of_a_yaml_file_describes_the_cluster_after_the_plan(crowded):
    crowded.sim.cluster.add(NodeAffinity("home", [101], {"a": 2})).ha[101] = HaResource()
    document = crowded.yaml(service={"enable_ha": False}).json("-d")
    moved, pinned = document["guests"].values()
    assert (moved["node_current"], moved["node_target"], pinned["node_target"]) == ("a", "b", "a")
    assert (moved["tags"], moved["pools"], pinned["node_relationships"]) == (
        ["plb_affinity_x", "blue"],
        ["web"],
        ["a"],
    )
    assert [node["memory"]["used_percent"] for node in document["nodes"].values()] == [20, 20]
    assert document["pools"] == {"web": {"name": "web", "members": ["guest-100"]}}
    assert document["ha_rules"] == {
        "home": {"rule": "home", "type": "affinity", "nodes": ["a"], "members": [101]}
    }
    assert document["groups"]["affinity"]["plb_affinity_x"]["memory"] == {"total": 20 * GIB, "used": 20 * GIB}


@pytest.mark.parametrize(
    ("service", "flat", "nested"),
    [({"schedule": 24}, True, False), ({"enable_ha": 0}, False, True), ({}, True, True)],
)
def test_the_json_is_flat_for_1_1_and_nested_for_2(crowded, service, flat, nested):
    node = crowded.yaml(service=service).json("-d")["nodes"]["a"]
    assert ("memory_used_percent" in node, "memory" in node) == (flat, nested)


def test_guests_of_one_name_are_both_listed(site):
    assert list(site(*many(100, 2, "a", 1, name="web")).json()["guests"]) == ["web", "web (101)"]


def test_the_best_node_is_printed_at_once_and_alone(site):
    three = site(vm(100, "a", 50), vm(101, "b", 20))
    three.yaml(enable=False, service={"daemon": True, "enable_ha": True, "delay": {"enable": True}})
    assert [three.run("-b", *flags).stdout for flags in ((), ("-j", "-m", "c"))] == ["c\n", "b\n"]
    assert three.sim.clock.monotonic() < 60


def test_without_the_flag_the_default_paths_decide(crowded, tmp_path):
    assert trimtab_in_process("proxlb", "-v").stdout.startswith("ProxLB version: 2.3.0\n")
    assert trimtab_in_process("proxlb", "-b").stdout == "b\n"
    crowded.ini().config.rename(tmp_path / "proxlb.conf")
    assert trimtab_in_process("proxlb", "--version").stdout.startswith("ProxLB version 1.0.6\n")
    assert trimtab_in_process("proxlb", "--best-node").stdout == "b\n"


def test_exit_codes_are_those_of_the_generation(crowded, tmp_path):
    crowded.run("--nonsense", expect=2)
    crowded.yaml(method="speed").run(expect=1)
    crowded.ini("method: speed").run(expect=2)
    assert (
        "hunter2"
        not in crowded.yaml(LOGIN | {"pass": "hunter2"}, service={"daemon": True}).run(expect=2).stdout
    )
    assert crowded.ini(password="hunter2").run("-j", expect=2).stdout == ""
    crowded.sim.inject(BrokenHost(0))
    crowded.yaml().run(expect=1)
    crowded.ini().run(expect=2)
    for name, code in (("gone.yaml", 1), ("gone.conf", 2)):
        assert "No such file" in trimtab_in_process("proxlb", "-c", tmp_path / name, expect=code).stdout


def test_a_closed_port_and_a_host_that_says_nothing_have_their_own_exit_codes(tmp_path):
    config = tmp_path / "proxlb.yaml"
    with socket.socket() as host:
        host.bind(("127.0.0.1", 0))
        api = LOGIN | {"hosts": [f"127.0.0.1:{host.getsockname()[1]}"], "timeout": 0.2, "retries": 1}
        config.write_text(json.dumps({"proxmox_api": api, "service": {"daemon": False}}))
        assert "refused" in trimtab_in_process("proxlb", "-c", config, expect=1).stdout
        host.listen()
        assert "timed out" in trimtab_in_process("proxlb", "-c", config, expect=2).stdout


def test_the_quietest_log_level_hides_neither_a_wrong_name_nor_a_guest_left_behind(site):
    quiet = site(vm(100, "a", tags=["plb_ignore"])).ini(service="log_verbosity: CRITICAL")
    log = quiet.run("-m", "a,pve9").stdout
    assert "'pve9' matches no node" in log
    assert re.search(r"<3> ProxLB: Error: .*guest-100 \(100\) stays", log)


def test_beside_another_daemon_a_drain_does_not_pass_for_done(crowded):
    crowded.ini()
    with ProxmoxPlatform(settings := load_config(crowded.config).settings, crowded.sim.clock) as platform:
        leader = Lock(state_directory(settings), platform.cluster_id(), "daemon")
    assert leader.take()
    assert "use `trimtab drain`" in crowded.run("-m", "a", expect=1).stdout
    crowded.yaml(service={"daemon": True, "log_level": "ERROR"})
    assert (
        crowded.serve(50, flags=("-m", "a")).stderr.count(
            say(Cause(ProxlbNote.FLAG_WITHOUT_EFFECT, Cause(DaemonState.STANDING_BY), nodes=["a"]))
        )
        == 1
    )
    leader.release()
    assert crowded.posts == []


def test_a_reload_that_is_turned_down_leaves_a_dry_run_printing_its_plan(crowded):
    service = {"daemon": True, "schedule": {"interval": 0.5, "format": "minutes"}}

    def reload():
        crowded.yaml(LOGIN | {"pass": "wrong"}, service=service)
        signal.raise_signal(signal.SIGHUP)

    result = crowded.yaml(service=service, enable=False).serve(50, {10: reload})
    assert "Keeping the old settings" in result.stderr
    assert (result.stdout.count('"node_target": "b"'), crowded.posts) == (2, [])


def test_a_run_that_is_left_to_the_ha_master_is_no_failure(crowded):
    assert (
        say(Cause(ProxlbNote.FLAG_WITHOUT_EFFECT, nodes=["a"]))
        in crowded.ini(service="master_only: 1").run("-m", "a").stdout
    )
    assert crowded.posts == []


def test_the_json_log_of_the_daemon_holds_the_notes_once_and_the_last_error(crowded):
    events = {10: lambda: signal.raise_signal(signal.SIGHUP)}
    log = crowded.yaml(balancyness=5).serve(20, events, command="run").stderr
    texts = [json.loads(line)["text"] for line in log.splitlines()]
    assert say(Cause(DaemonState.RELOADED)) in texts
    assert sum("balancyness" in text for text in texts) == 1
    line = json.loads(crowded.yaml(method="speed").run("--json", command="run", expect=2).stderr)
    assert (line["level"], "balancing.method" in line["text"]) == ("error", True)


def test_convert_names_a_command_that_makes_one_run(crowded, tmp_path):
    native = tmp_path / "native.yaml"
    said = trimtab_in_process("config", "convert", "-c", crowded.config, "-o", native).stderr
    trimtab_in_process(*re.search("`trimtab (.*)`", said)[1].split(), "-c", native)
    assert crowded.migrated == [(100, "a", "b")]


def test_proxlbs_four_privileges_suffice(site):
    four = {"/": {"Datastore.Audit", "Sys.Audit", "VM.Audit", "VM.Migrate"}}
    limited = site(*many(100, 2, "a", 20), User("plb@pve", privileges=four, tokens={"t": Token("x")}))
    limited.yaml({"hosts": LOGIN["hosts"], "user": "plb@pve", "token_id": "t", "token_secret": "x"})
    assert "ERROR" not in limited.run("-j", "-m", "a").stderr
    assert len(limited.migrated) == 2


def test_with_enable_off_no_command_moves_a_guest(crowded):
    assert crowded.yaml(enable=False).json("-m", "a")["guests"]["guest-100"]["node_target"] == "b"
    assert "balancing.enable: is off" in crowded.run(command="plan").stderr
    assert "moves.enabled" in crowded.run("--yes", command="apply", expect=2).stderr
    crowded.run("a", "--yes", command="drain", expect=2)
    crowded.ini("enable: 0").run("-m", "a")
    assert crowded.posts == []
    crowded.yaml().run("--yes", command="apply")
    assert crowded.migrated == [(100, "a", "b")]


def test_the_first_run_waits_for_the_delay_alone(crowded):
    crowded.yaml(service={"delay": {"enable": True, "time": 2, "format": "minutes"}}).moves()
    assert crowded.posts[0].time - crowded.started == pytest.approx(120, abs=20)


@pytest.mark.slow
def test_a_short_maintenance_window_is_not_slept_through(site):
    level = site(vm(100, "a"), nodes="a b")
    start = datetime.fromtimestamp(level.started + 1200).strftime("%A, %H:%M")
    schedule = {"duration": 1, "pre-migration": 10, "schedules": {"a": [start]}}
    level.yaml(cluster={"maintenance_nodes_schedule": schedule}, service={"daemon": True}).serve(800)
    assert 600 <= level.posts[0].time - level.started <= 680


@pytest.mark.slow
def test_a_reload_says_only_what_is_new_and_outlives_a_bad_file(crowded):
    service = {"daemon": True, "schedule": {"interval": 1, "format": "minutes"}, "log_level": "ERROR"}

    def reload(**balancing):
        crowded.yaml(service=service, **balancing)
        signal.raise_signal(signal.SIGHUP)

    crowded.yaml(service=service, enable=False)
    log = crowded.serve(300, {30: lambda: reload(method="speed"), 150: reload}).stderr
    assert log.count("balancing.enable: is off") == log.count("balancing.method: should be") == 1
    assert crowded.posts[0].time - crowded.started >= 150


@pytest.mark.parametrize("guests", ["enable: 1", "enable: 0"])
def test_storage_is_balanced_with_or_without_guest_balancing(site, guests):
    disks = [
        vm(vmid, "a", config={"scsi0": f"full:{vmid}/vm-{vmid}-disk-0.raw,size=30G"}) for vmid in (100, 101)
    ]
    full, empty = (
        Storage(name, "nfs", size=100 * GIB, used=used * GIB) for name, used in (("full", 60), ("empty", 0))
    )
    stored = site(*disks, full, empty, storages={}).ini(guests, more="[storage_balancing]\nenable: 1")
    [guest] = stored.json().values()
    disk = guest["storage"]["scsi0"]
    assert (disk["storage_parent"], disk["storage_rebalance"]) == ("full", "empty")
    assert stored.sim.cluster.guests[guest["vmid"]].config["scsi0"].startswith("empty:")


@pytest.mark.slow
def test_as_a_process_it_trusts_the_bundle_that_the_unit_names(tmp_path):
    config, bundle = tmp_path / "proxlb.yaml", tmp_path / "bundle.pem"
    with served(cluster_of("a b", *many(100, 2, "a", 20))) as server:
        api = {"hosts": server.hosts, "user": "root@pam", "token_id": TOKEN_ID, "token_secret": TOKEN_SECRET}
        balancing = {"enable": True, "balance_types": ["vm"]}
        config.write_text(json.dumps({"proxmox_api": api, "balancing": balancing, "service": {"daemon": 0}}))
        bundle.write_text(server.certificate.pem)
        assert "not trusted" in trimtab("proxlb", "-c", config, expect=2).stdout
        result = trimtab("proxlb", "-jc", config, env={"REQUESTS_CA_BUNDLE": str(bundle)})
        assert len(server.simulator.migrations) == 1
    assert {guest["node_target"] for guest in json.loads(result.stdout)["guests"].values()} == {"a", "b"}
