"""Certificates and failover, over real connections."""

import socket
import time

import pytest

from tests.platforms.proxmox.rig import PASSWORD_LOGIN
from tests.support.simulated import cluster_of, served, vm
from trimtab.config.settings import Settings
from trimtab.model.errors import InputError, Refused, Transient
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.faults import BrokenHost
from trimtab.simulation.server import Certificate


@pytest.fixture
def server():
    with served(cluster_of("a b", vm(100, "a")), hosts=2) as running:
        yield running


def guests_seen(hosts, **options):
    settings = Settings(proxmox=PASSWORD_LOGIN | {"hosts": hosts, "retries": 0} | options)
    with ProxmoxPlatform(settings, time) as platform:
        return list(platform.observe().workload_by_id)


def test_a_self_signed_certificate_is_refused_by_default(server):
    with pytest.raises(Refused, match=r"not trusted \(self.signed.*proxmox.ca_file"):
        guests_seen(server.hosts)
    assert server.simulator.requests == []
    assert guests_seen(server.hosts, verify_tls=False) == ["100"]


@pytest.mark.parametrize(("encoding", "newline"), [("ascii", "\n"), ("utf-8-sig", "\r\n")])
def test_a_ca_file_is_trusted_with_any_line_ends(server, tmp_path, encoding, newline):
    (tmp_path / "ca.pem").write_text(server.certificate.pem, encoding, newline=newline)
    assert guests_seen(server.hosts, ca_file=tmp_path / "ca.pem") == ["100"]


def test_a_ca_file_in_utf16_is_to_be_saved_as_utf8(server, tmp_path):
    (tmp_path / "ca.pem").write_text(server.certificate.pem, "utf-16")
    with pytest.raises(InputError, match=r"ca\.pem: .*UTF-8"):
        guests_seen(server.hosts, ca_file=tmp_path / "ca.pem")


def test_another_ca_is_not_trusted(server, tmp_path):
    (tmp_path / "ca.pem").write_text(Certificate().pem)
    with pytest.raises(Refused, match="not trusted"):
        guests_seen(server.hosts, ca_file=tmp_path / "ca.pem")


@pytest.mark.parametrize("content", [None, b"", b"\xff\x00\x80", b"not a certificate"])
def test_a_bad_ca_file_is_named(server, tmp_path, content):
    if content is not None:
        (tmp_path / "ca.pem").write_bytes(content)
    with pytest.raises(InputError, match=r"proxmox\.ca_file: .*ca\.pem: "):
        guests_seen(server.hosts, ca_file=tmp_path / "ca.pem")


def test_any_listed_fingerprint_is_accepted(server):
    plain = server.certificate.fingerprint.replace(":", "").lower()
    assert guests_seen(server.hosts, fingerprints=[Certificate().fingerprint, plain]) == ["100"]


@pytest.mark.parametrize("verify", [True, False])
def test_nothing_is_sent_to_a_host_with_another_fingerprint(server, verify):
    with pytest.raises(Refused, match=server.certificate.fingerprint):
        guests_seen(server.hosts, fingerprints=[Certificate().fingerprint], verify_tls=verify)
    assert server.simulator.requests == []


def test_a_host_that_accepts_and_then_fails_is_passed_over(server):
    server.simulator.inject(BrokenHost(0))
    assert guests_seen(server.hosts, verify_tls=False) == ["100"]
    assert {request.host for request in server.simulator.requests} == {1}


def test_a_host_with_a_bad_certificate_is_passed_over(server):
    with served(cluster_of("x")) as impostor:
        assert guests_seen(impostor.hosts + server.hosts, fingerprints=[server.certificate.fingerprint]) == [
            "100"
        ]
        assert impostor.simulator.requests == []


def test_a_host_that_never_answers_times_out():
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(Transient, match="timed out"):
        guests_seen([f"127.0.0.1:{mute.getsockname()[1]}"], timeout=0.1, verify_tls=False)
