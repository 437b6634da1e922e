"""The way to an API server: its CA, its name and proxies."""

import json
import socket
import ssl
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.platforms.kubernetes.doorman import encoded, kubeconfig, running_doorman
from tests.support.proxy import running_proxy
from trimtab.config.kubernetes import KubernetesSettings
from trimtab.model.errors import InputError, Refused
from trimtab.platforms.kubernetes.client import KubernetesClient
from trimtab.simulation.server import Certificate

PEM = serialization.Encoding.PEM


@pytest.fixture
def read(tmp_path):
    def read(cluster):
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig(cluster, own={"token": "own"})))
        KubernetesClient(KubernetesSettings(kubeconfig=tmp_path / "kubeconfig", retries=0), time).get("/api")

    return read


@pytest.fixture
def old_cluster(tmp_path):
    """It is called api.test. Neither certificate has key identifiers, as with older versions of kubeadm."""
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "server")}
    now, day = datetime.now(UTC), timedelta(days=1)

    def signed(name, extension):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("ca", name))
        builder = x509.CertificateBuilder(issuer, subject, keys[name].public_key(), 1, now - day, now + day)
        return builder.add_extension(extension, False).sign(keys["ca"], hashes.SHA256()).public_bytes(PEM)

    key = keys["server"].private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "pem").write_bytes(
        key + signed("server", x509.SubjectAlternativeName([x509.DNSName("api.test")]))
    )
    with running_doorman() as server:
        server.socket.context.load_cert_chain(tmp_path / "pem")
        server.authority = signed("ca", x509.BasicConstraints(True, None)).decode()
        server.cluster["certificate-authority-data"] = encoded(server.authority)
        yield server


def test_an_old_ca_is_trusted_where_pythons_default_is_strict(old_cluster, read, monkeypatch):
    strict = ssl.create_default_context(cadata=old_cluster.authority)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13 on
    with (
        socket.create_connection(old_cluster.server_address) as plain,
        pytest.raises(ssl.SSLCertVerificationError),
    ):
        strict.wrap_socket(plain, server_hostname="api.test")
    monkeypatch.setattr(ssl, "create_default_context", lambda *_, **__: strict)
    read(old_cluster.cluster | {"tls-server-name": "api.test"})
    assert old_cluster.tokens == ["own"]


@pytest.mark.parametrize("name", [None, "other.test"])
def test_a_certificate_for_another_name_gets_no_token(old_cluster, read, name):
    with pytest.raises(Refused, match="certificate"):
        read(old_cluster.cluster | {"tls-server-name": name})
    assert old_cluster.seen == []


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize("source", ["file", "environment"])
def test_a_proxy_gets_its_login_and_looks_the_name_up(old_cluster, read, monkeypatch, scheme, source):
    own = Certificate()
    cluster = {"server": "https://far.test:6443", "tls-server-name": "api.test"}
    cluster["certificate-authority-data"] = encoded(old_cluster.authority + own.pem)
    with running_proxy(old_cluster.server_address[1], scheme == "https" and own.server_context()) as proxy:
        url = f"{scheme}://me:p%40ss@{proxy.address}"
        monkeypatch.setenv("no_proxy", "*" if source == "file" else "near.test")
        monkeypatch.setenv("https_proxy", "" if source == "file" else url)
        read(cluster | {"proxy-url": url} if source == "file" else cluster)
    assert proxy.asked == [("far.test:6443", "me:p@ss")]
    assert old_cluster.tokens == ["own"]
    assert "Proxy-Authorization" not in old_cluster.seen[0]


@pytest.mark.parametrize("url", ["ftp://me:s3cret@127.0.0.1:1", "http://me:s3cret@127.0.0.1:port"])
def test_a_bad_proxy_is_named_without_its_password(doorman, read, url):
    with pytest.raises(InputError, match="the proxy should be") as caught:
        read(doorman.cluster | {"proxy-url": url})
    assert "s3cret" not in str(caught.value)
