"""A real Prometheus and Alertmanager on loopback, and an exporter whose values a test sets.

with exporter(load=1) as source, running_alertmanager(folder, webhook_url) as alertmanager:
    with running_prometheus(folder, alertmanager=alertmanager) as prometheus:
        settings = {"scaling": {"prometheus": prometheus.settings}}  # a policy's sources: [source.host]
        source.values["load"] = 9

Prometheus takes 5 to 10 s to notice a new exporter or Alertmanager.
"""

import json
import ssl
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.programs import reserved_address, serving_program
from tests.support.stub_server import stub_server
from trimtab.simulation.server import Certificate

USER, PASSWORD = "trimtab", "sesame"
PASSWORD_HASH = "$2b$04$YXZ5D80NDavtxsIsI5sbBO5bRwTdrbZP6BJNPJ9/dnJ6jcOIWbSUe"
CONFIG = """\
# The site's own config.
global: {scrape_interval: 250ms, evaluation_interval: 250ms}
rule_files: ['rules/*.rules']
"""


@dataclass
class RunningPrometheus:
    http: httpx.Client
    config: Path
    rules: Path
    settings: dict  # for `scaling.prometheus`

    def data(self, path, **query):
        return self.http.get(f"/api/v1/{path}", params=query).json()["data"]

    def alert_rules(self):
        return sorted(rule["name"] for group in self.data("rules")["groups"] for rule in group["rules"])

    def loaded_config(self):
        return self.data("status/config")["yaml"]


@contextmanager
def running_prometheus(folder, *, alertmanager=None, secured=False, lifecycle=True):
    """`secured` demands TLS, a client certificate and a password."""
    config, rules = folder / "prometheus.yml", folder / "rules"
    rules.mkdir(exist_ok=True)
    alerting = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]}
    config.write_text(CONFIG + (f"alerting: {json.dumps(alerting)}\n" if alertmanager else ""))
    with reserved_address() as host:
        flags = [f"--config.file={config}", "--storage.tsdb.path=series", f"--web.listen-address={host}"]
        flags += ["--rules.alert.resend-delay=1s"] + ["--web.enable-lifecycle"] * lifecycle
        settings = {"url": f"http://{host}", "config_file": str(config), "rules_dir": str(rules)}
        access = {}
        if secured:
            pem, tls = _secure(folder)
            flags.append("--web.config.file=web.json")
            settings |= {"url": f"https://{host}", "ca_file": pem, "cert_file": pem}
            settings |= {"user": USER, "password": PASSWORD}
            access = {"tls": tls, "login": (USER, PASSWORD)}
        with serving_program("prometheus", flags, folder, settings["url"], **access) as http:
            yield RunningPrometheus(http, config, rules, settings)


@contextmanager
def running_alertmanager(folder, webhook, repeat="2s", token=None):
    """Yields its HOST:PORT."""
    pace = {"group_wait": "0s", "group_interval": "500ms", "repeat_interval": repeat}
    login = {"http_config": {"authorization": {"credentials": token}}} if token else {}
    config = {
        "route": {"receiver": "trimtab", "group_by": ["alertname"]} | pace,
        "receivers": [{"name": "trimtab", "webhook_configs": [{"url": webhook, **login}]}],
    }
    (folder / "alertmanager.yml").write_text(json.dumps(config))
    with reserved_address() as host:
        flags = ["--config.file=alertmanager.yml", "--storage.path=alerts", f"--web.listen-address={host}"]
        with serving_program(
            "prometheus-alertmanager", [*flags, "--cluster.listen-address="], folder, f"http://{host}"
        ):
            yield host


@contextmanager
def exporter(**values):
    def metrics(_):
        lines = "".join(f"{name} {value}\n" for name, value in values.copy().items())
        return 200, lines, {"Content-Type": "text/plain; version=0.0.4"}

    with stub_server(metrics) as server:
        server.values = values
        yield server


def _secure(folder):
    """One self-signed certificate serves as the server's, the client's and the authority."""
    certificate, pem = Certificate(), folder / "both.pem"
    key = certificate._key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    pem.write_bytes(certificate.pem.encode() + key)
    server = dict.fromkeys(("cert_file", "key_file", "client_ca_file"), str(pem))
    server["client_auth_type"] = "RequireAndVerifyClientCert"
    web = {"tls_server_config": server, "basic_auth_users": {USER: PASSWORD_HASH}}
    (folder / "web.json").write_text(json.dumps(web))
    tls = ssl.create_default_context(cafile=pem)
    tls.load_cert_chain(pem)
    return str(pem), tls
