import json
import shlex
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.causes import has, kinds
from tests.support.command import trimtab_in_process
from tests.support.doctor import commands, found, results, statuses
from tests.support.simulated import cluster_of, served, vm
from trimtab.config.settings import ProxmoxSettings
from trimtab.model.kinds.doctor import Access, Checkup, Clocks, Rival, SecretFile, Setup, Tls, Versions
from trimtab.model.kinds.removal import Gate
from trimtab.platforms.checks import CertificateFacts, ClockOffset, typical
from trimtab.platforms.proxmox.certificate_check import check_tls
from trimtab.platforms.proxmox.checks import is_steady, judge_release
from trimtab.platforms.proxmox.privileges import EVERYWHERE
from trimtab.simulation.cluster import ROOT, Node, Pool, Token, User
from trimtab.simulation.faults import HttpError
from trimtab.workflows import doctor

HOUR = 3600
GPU = {"hostpci0": "0000:01:00.0"}


def test_a_healthy_cluster_passes_and_nothing_is_written(crowded, private_directories):
    crowded.config.chmod(0o600)
    report = crowded.json("doctor")
    assert {one["status"] for one in report["checks"]} == {"ok"}
    assert len({one["check"] for one in report["checks"]}) == 11
    assert (crowded.changes, list(private_directories.iterdir())) == ([], [])


def test_many_troubles_are_all_told_and_none_of_them_fails(serve):
    claim = {"holder": "other, process 7", "seat": "x", "until": 2**40, "acting": False}
    site = serve(
        Node("b", version="8.4", clock_ahead=100),
        Pool("trimtab/lease-daemon-1", json.dumps(claim)),
        vm(100, "a", config=GPU),
        vm(101, "a", gib=70),
        vm(102, "b", gib=60),
        vm(103, "c", gib=60),
        crs={"ha": "static", "ha-auto-rebalance": 1},
    )
    tasks = site.simulator._state.tasks
    tasks.end(tasks.begin("a", "qmigrate", 101, "proxlb@pve!run"), "OK")
    site.configure(nodes={"ignore": ["z*"]}, rules=[{"kind": "ignore", "guests": ["tag:none"]}])
    site.config.chmod(0o644)
    report = site.json("doctor")
    assert found(report, "secrets") == [SecretFile.SECRET_READABLE]
    assert has([one["cause"] for one in results(report, "clocks")], Clocks.NODE_CLOCKS_OFF, nodes=["b"])
    assert Versions.MAJOR_VERSIONS_MIXED in found(report, "versions")
    assert len(results(report, "config", "warning")) == 2
    assert found(report, "balancers") == [Rival.OTHER_TRIMTAB, Rival.STEADY_MIGRATIONS, Rival.CRS_BALANCES]
    assert (
        commands(report, "balancers")[-1] == "pvesh set /cluster/options --crs ha=static,ha-auto-rebalance=0"
    )
    assert [one["workload"] for one in report["drains"][0]["blockers"]] == ["100", "101"]


def test_a_failed_check_hides_no_other(serve, tmp_path):
    site = serve(*(Node(name, clock_ahead=-900) for name in "abc"))
    (tmp_path / "file").touch()
    site.configure(state_dir=str(tmp_path / "file" / "state"), search={"drain": ["z"]})
    report = site.json("doctor", expect=1)
    failed = {one["check"] for one in report["checks"] if one["status"] == "failed"}
    assert (report["ok"], failed) == (False, {"state", "clocks", "config"})
    assert found(report, "clocks") == [Clocks.OWN_CLOCK_OFF]


def test_a_check_that_cannot_be_made_is_not_ok(crowded):
    crowded.simulator.inject(HttpError(path="/nodes/b/time", status=403))
    report = crowded.json("doctor")
    assert (statuses(report, "clocks"), statuses(report, "versions")) == ({"unchecked"}, {"ok"})


def test_after_a_rejected_login_only_what_needs_none_is_checked(crowded):
    crowded.configure({"user": ROOT, "password": "wrong"})
    report = crowded.json("doctor", expect=1)
    assert (statuses(report, "login"), statuses(report, "tls")) == ({"failed"}, {"ok"})
    assert found(report, "privileges") == found(report, "drain") == [Checkup.NEEDS_LOGIN]
    assert len(crowded.simulator.requests) == 1


def test_a_missing_secret_and_an_unknown_certificate_are_told_together(crowded, tmp_path):
    fingerprint = crowded.address.pop("fingerprints")[0]
    crowded.configure({"user": ROOT, "password_file": "my login.secret"})
    report = crowded.json("doctor", expect=1)
    assert found(report, "login") == [Access.SECRET_FILE_MISSING]
    assert Tls.CERTIFICATE_UNTRUSTED in found(report, "tls")
    subprocess.run(["sh", "-c", commands(report, "login")[0]], input=b"demo\n", check=True)
    [remedy] = results(report, "tls")[0]["cause"]["remedies"]
    assert remedy == {"setting": "proxmox.fingerprints", "value": fingerprint}
    crowded.configure({"user": ROOT, "password_file": "my login.secret", "fingerprints": fingerprint})
    assert statuses(crowded.json("doctor"), "secrets") == {"ok"}


@pytest.mark.parametrize(
    ("lacking", "config", "status"),
    [
        ("VM.Migrate", {}, "failed"),
        ("VM.Migrate", {"daemon": {"observe_only": True}}, "warning"),
        ("SDN.Audit", {}, "warning"),
        ("Pool.Audit", {"guests": {"pools": {"db": {"rule": "apart"}}}}, "failed"),
        ("Pool.Audit", {"guests": {"ignore": "pool:db"}}, "failed"),
        ("Pool.Audit", {"rules": [{"kind": "drain-only", "guests": [100, "Pool: db"]}]}, "failed"),
        ("VM.Config.Disk", {"storage": {"balance": True}}, "failed"),
    ],
)
def test_the_privileges_are_those_that_the_config_needs(serve, lacking, config, status):
    held = {*EVERYWHERE, "Pool.Allocate", "VM.Config.Disk", "Datastore.AllocateSpace"} - {lacking}
    site = serve(User("o'b@pve", tokens={"t": Token("secret", privileges={"/": held})}))
    site.configure({"token_id": "o'b@pve!t", "token_secret": "secret"}, **config)
    [result, *others] = results(site.json("doctor", expect=int(status == "failed")), "privileges")
    assert len(others) == (lacking == "Pool.Audit")  # our own pool needs it too
    assert result["status"] == status
    assert has(result["cause"], Access.GRANTS_MISSING, privileges=[lacking], path="/")
    assert shlex.split(result["commands"][1])[-2:] == ["--tokens", "o'b@pve!t"]


def test_a_grant_on_its_pool_is_enough_for_a_rule(serve):
    held = {"/": set(EVERYWHERE) - {"Pool.Audit"}, "/pool/db": {"Pool.Audit", "VM.Audit"}}
    user = User("ops@pve", tokens={"t": Token("secret", privileges=held)})
    site = serve(user, Pool("db"), vm(100, "a", pool="db"))
    login = {"token_id": "ops@pve!t", "token_secret": "secret"}
    site.configure(login, guests={"pools": {"db": {"rule": "apart"}}})
    assert statuses(site.json("doctor"), "privileges") == {"warning"}


def test_a_token_without_a_grant_is_told_so(serve):
    site = serve(User("ops@pve", tokens={"t": Token("secret", privileges={})}))
    site.configure({"token_id": "ops@pve!t", "token_secret": "secret"})
    report = site.json("doctor", expect=1)
    assert Access.TOKEN_NEEDS_OWN_GRANT in found(report, "privileges")
    assert "ok" not in statuses(report, "balancers") | statuses(report, "clocks") | statuses(report, "drain")


def test_an_offline_node_is_told_unless_it_is_in_maintenance(serve):
    site = serve(Node("b", online=False), Node("c", online=False), Node("d"), Node("e"))
    site.configure(nodes={"maintenance": "b"})
    [warning] = results(site.json("doctor"), "cluster", "warning")
    assert has(warning["cause"], Setup.NODES_OFFLINE, nodes=["c"])


def test_out_of_time_it_still_names_what_can_never_move(serve, monkeypatch):
    monkeypatch.setattr(doctor, "DRAIN_SECONDS", 0)
    site = serve(vm(100, "a", name="render", config=GPU), vm(101, "b"), Node("c", online=False))
    report = site.json("doctor")
    a, b = report["drains"]
    assert (a["planned"], [one["workload"] for one in a["blockers"]], b["blockers"]) == (False, ["100"], [])
    assert has(b["causes"], Gate.QUORUM)
    assert Setup.DRAINS_UNPLANNED in found(report, "drain")
    assert "render (100)" in site.run("doctor").stdout


def test_a_config_that_cannot_be_parsed_is_bad_input(tmp_path):
    (tmp_path / "bad.yaml").write_text("proxmox: {hots: a}")
    assert "hots" in trimtab_in_process("doctor", "-c", tmp_path / "bad.yaml", expect=2).stderr


@pytest.mark.parametrize(
    ("hours_ago", "steady"),
    [
        ([12, 24, 36, 48], True),
        ([1, 2.2, 5, 9, 10, 17], True),
        ([3, 3.01, 3.02, 3.03, 3.04, 3.05], False),
        ([5, 30, 31, 100, 160], False),
    ],
)
def test_a_balancer_migrates_steadily_and_a_person_does_not(hours_ago, steady):
    now = 1_800_000_000
    assert is_steady([now - hours * HOUR for hours in hours_ago], now) == steady


def test_a_slow_reply_is_no_skew():
    assert ClockOffset.between(100, 100, 130).ahead_of(ClockOffset(0, 0)) == 0


@pytest.mark.parametrize(("ahead", "middle"), [([-500, 0], "1"), ([0, 500], "0"), ([0, 500, 501], "1")])
def test_the_clock_that_others_are_held_against_is_the_middle_one(ahead, middle):
    assert typical({str(at): ClockOffset(one, one + 1) for at, one in enumerate(ahead)}) == middle


@pytest.mark.parametrize(
    ("days", "kind"), [(-1, Tls.CERTIFICATE_EXPIRED), (3, Tls.CERTIFICATE_EXPIRES), (60, None)]
)
def test_an_expiry_is_told_ahead(days, kind):
    cause = CertificateFacts(days * 24 * HOUR, "", (), False).expiry("pve", 0)
    assert (cause and cause.kind) == kind


@pytest.mark.parametrize(
    ("release", "newest", "status"),
    [
        ((7, 4), (8, 4), "failed"),
        ((8, 0), (8, 0), "warning"),
        ((9, 1), (9, 2), "warning"),
        ((9, 2), (9, 2), "ok"),
    ],
)
def test_old_and_mixed_releases_are_told(release, newest, status):
    assert judge_release(release, newest, ["a"]).status == status


@pytest.mark.parametrize(("days", "kind"), [(30, Tls.FETCH_CA), (-1, Tls.CERTIFICATE_EXPIRED)])
def test_a_certificate_of_proxmox_itself_has_a_cure_of_its_own(tmp_path, days, kind):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("O=PVE Cluster Manager CA")
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(9), now + timedelta(days)
    )
    (pem := tmp_path / "node.pem").write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
        + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    server = served(cluster_of("a"))
    server.tls.load_cert_chain(pem)
    with server:
        [seen] = check_tls(ProxmoxSettings(hosts=server.hosts, user=ROOT, password="x"), time)
    assert (seen.status, kind in kinds(seen.reason)) == ("failed", True)
