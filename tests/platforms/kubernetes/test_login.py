"""Each kind of credentials, and their renewal."""

import json
import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.platforms.kubernetes.doorman import encoded, kubeconfig
from tests.support.command import on_terminal
from tests.support.simulated import VirtualClock
from trimtab.config.kubernetes import KubernetesSettings
from trimtab.model.errors import InputError, NotPermitted, Transient
from trimtab.platforms.kubernetes import exec_plugin, login
from trimtab.platforms.kubernetes.client import KubernetesClient

V1, BETA = (f"client.authentication.k8s.io/{version}" for version in ("v1", "v1beta1"))
NODES = "/api/v1/nodes"


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def client_of(doorman, tmp_path, clock):
    def client_of(user, cluster=None):
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig(cluster or doorman.cluster, own=user)))
        return KubernetesClient(KubernetesSettings(kubeconfig=tmp_path / "kubeconfig", retries=0), clock)

    return client_of


def running(script, version=V1, **more):
    return {"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]} | more}


def answer(version=V1, **status):
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})


def client_certificate(kind):
    key = ec.generate_private_key(ec.SECP256R1()) if kind == "ec" else rsa.generate_private_key(65537, 2048)
    name = x509.Name.from_rfc4514_string("CN=operator")
    now, day, pem = datetime.now(UTC), timedelta(days=1), serialization.Encoding.PEM
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    private = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    return signed.sign(key, hashes.SHA256()).public_bytes(pem).decode(), private.decode()


@pytest.mark.parametrize("version", [V1, BETA])
def test_a_plugin_beside_the_file_gets_its_arguments_variables_and_cluster(
    doorman, client_of, tmp_path, version
):
    script = (
        f"#!/bin/sh\nprintenv KUBERNETES_EXEC_INFO > ~/asked\nprintf '{answer(version, token='%s')}' \"$1$B\""
    )
    (tmp_path / "plugin").write_text(script)
    (tmp_path / "plugin").chmod(0o700)
    (tmp_path / "ca.crt").write_text(doorman.certificate.pem)
    how = {"command": "./plugin", "args": ["a;"], "env": [{"name": "B", "value": "b"}]}
    user = {"exec": how | {"apiVersion": version, "provideClusterInfo": True}}
    client_of(user, {"server": doorman.url, "certificate-authority": "ca.crt"}).get(NODES)
    assert doorman.tokens == ["a;b"]
    asked = json.loads((tmp_path / "asked").read_text())
    assert asked["apiVersion"] == version
    assert asked["spec"] == {"interactive": False, "cluster": doorman.cluster | {"config": None}}


def test_a_plugin_runs_again_only_when_its_token_expires_or_is_rejected(doorman, client_of, tmp_path, clock):
    def offer(token):
        expiry = datetime.fromtimestamp(clock.time() + 600, UTC).isoformat()
        (tmp_path / "answer").write_text(answer(token=token, expirationTimestamp=expiry))

    client = client_of(running("cat ~/answer"))
    for token, pause in (("one", 0), ("unused", 500), ("two", 100)):
        clock.sleep(pause)
        offer(token)
        client.get(NODES)
    offer("three")
    doorman.revoked.add("two")
    client.get(NODES)
    assert doorman.tokens == ["one", "one", "two", "two", "three"]


@pytest.mark.parametrize("source", ["files", "embedded", "plugin"])
@pytest.mark.parametrize("kind", ["ec", "rsa"])
def test_a_client_certificate_is_shown_and_its_key_is_in_no_temporary_file(
    doorman, client_of, tmp_path, monkeypatch, source, kind
):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    certificate, key = client_certificate(kind)
    doorman.require_certificate(certificate)
    printed = answer(clientCertificateData=certificate, clientKeyData=key)
    for name, text in (("own.crt", certificate), ("own.key", key), ("answer", printed)):
        (tmp_path / name).write_text(text)
    files = {"client-certificate": "own.crt", "client-key": "own.key"}
    embedded = {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
    client_of({"files": files, "embedded": embedded, "plugin": running("cat ~/answer")}[source]).get(NODES)
    assert list(temporary.iterdir()) == []
    assert doorman.certificates[0]["subject"] == ((("commonName", "operator"),),)


@pytest.mark.parametrize(
    ("user", "kind", "cause"),
    [
        (running("echo please log in >&2; exit 3"), NotPermitted, "exit code 3: please log in"),
        (running("echo s3cret"), NotPermitted, "printed no ExecCredential"),
        (running(f"echo '{answer()}'"), NotPermitted, "neither a token nor a certificate"),
        (running(f"echo '{answer(BETA, token='s3cret')}'"), NotPermitted, f"does not answer in {V1}"),
        (running(f"echo '{answer(token=['s3cret'])}'"), NotPermitted, "status.token"),
        (running("", command="no-such-plugin", installHint="Get it here"), NotPermitted, "Get it here"),
        (running("", interactiveMode="Always"), NotPermitted, "needs a terminal"),
        (running("", env=[{"value": "s3cret"}]), InputError, "env.0.name"),
        ({"client-certificate-data": encoded("s3cret")}, InputError, "client-certificate: needs"),
        ({"client-certificate-data": encoded("s3cret" * 2**15)}, InputError, "too large"),
        ({"token": "s3cret\nX-Other: header"}, NotPermitted, "characters that no token has"),
    ],
)
def test_a_failed_login_names_its_cause_and_sends_nothing(doorman, client_of, user, kind, cause):
    with pytest.raises(kind, match=cause) as failure:
        client_of(user).get(NODES)
    assert "s3cret" not in str(failure.value)
    assert doorman.seen == []


def test_a_plugin_that_hangs_is_ended(client_of, tmp_path, monkeypatch):
    monkeypatch.setattr(exec_plugin, "PLUGIN_SECONDS", 0.5)
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(Transient, match="gave no answer"):
        client_of(running("exec sleep 60 > ~/pipe")).get(NODES)
    assert os.read(reader, 1) == b""  # with a writer left, this would raise
    os.close(reader)


def test_on_a_terminal_a_plugin_can_ask_and_its_failure_ends_the_command(client_of, tmp_path):
    client_of(running("echo Code? >&2; read code; exit $code"))
    with on_terminal("status", "--kubeconfig", tmp_path / "kubeconfig") as terminal:
        terminal.wait_for("Code?")
        terminal.type("7\n")
        assert terminal.exit_code() == 1
    assert "exit code 7" in terminal.screen


@pytest.mark.parametrize(
    "user",
    [
        running("exit 1") | {"token": "own"},
        {"auth-provider": {"name": "oidc", "config": {"id-token": "own"}}},
    ],
)
def test_a_token_that_is_written_down_is_used_as_it_is(doorman, client_of, user):
    client_of(user).get(NODES)
    assert doorman.tokens == ["own"]


def test_impersonation_is_passed_on(doorman, client_of):
    client_of({"token": "own", "as": "viewer", "as-groups": ["a", "b"]}).get(NODES)
    [headers] = doorman.seen
    assert (headers["Impersonate-User"], headers.get_all("Impersonate-Group")) == ("viewer", ["a", "b"])


def test_a_changed_file_does_not_turn_a_running_client_to_another_user(doorman, client_of):
    client = client_of({"token": "first"})
    client_of({"token": "second"})
    client.get(NODES)
    assert doorman.tokens == ["first"]


def test_in_a_pod_the_service_account_is_used_and_its_token_read_again(doorman, tmp_path, monkeypatch, clock):
    monkeypatch.setattr(login, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(doorman.server_address[1]))
    monkeypatch.setenv("POD_NAME", "trimtab-0")
    client = KubernetesClient(KubernetesSettings(in_cluster=True), clock)
    with pytest.raises(InputError, match="cannot log in with the pod's service account"):
        client.get(NODES)

    for name, text in (("token", "old"), ("ca.crt", doorman.certificate.pem), ("namespace", "tools")):
        (tmp_path / name).write_text(text)
    client.get(NODES)
    (tmp_path / "token").write_text("new")
    doorman.revoked.add("old")
    client.get(NODES)
    assert doorman.tokens == ["old", "old", "new"]
    assert client.login.own_pod() == "tools/trimtab-0"


def test_a_name_and_a_password(doorman, client_of):
    client_of({"username": "me", "password": "wört"}).get(NODES)
    assert doorman.seen[0]["Authorization"] == f"Basic {encoded('me:wört')}"


def test_a_tokens_file_is_read_again_each_minute_and_may_be_gone_meanwhile(
    doorman, client_of, tmp_path, clock
):
    client, file = client_of({"tokenFile": "token"}), tmp_path / "token"
    for token, pause in (("one", 0), ("unused", 30), ("two", 30), (None, 60), ("three", 60)):
        file.write_text(f"{token}\r\n", "utf-8-sig") if token else file.unlink()
        clock.sleep(pause)
        client.get(NODES)
    assert doorman.tokens == ["one", "one", "two", "two", "three"]


def test_logins_from_many_threads_at_once_import_nothing(doorman, client_of, tmp_path):
    """Two threads that import a package at once can each find it half done."""
    client_of({"token": "own"})
    script = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from trimtab.config.kubernetes import KubernetesSettings
from trimtab.platforms.kubernetes.client import KubernetesClient
clients = [KubernetesClient(KubernetesSettings(kubeconfig=sys.argv[1]), time) for _ in range(4)]
before = set(sys.modules)
list(ThreadPoolExecutor(4).map(lambda client: client.get("/api"), clients))
print(*(name for name in set(sys.modules) - before if name.split(".")[0] not in sys.stdlib_module_names))
"""
    imported = subprocess.check_output([sys.executable, "-c", script, tmp_path / "kubeconfig"], timeout=60)
    assert imported.split() == []
    assert doorman.tokens == ["own"] * 4
