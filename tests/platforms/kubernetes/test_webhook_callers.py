"""Who can use up the order that steers a pod, and so learn its node."""

import ssl
import time
from copy import deepcopy
from types import SimpleNamespace

import httpx
import pytest

from tests.platforms.kubernetes.bed import wait_until
from trimtab.config.kubernetes import KubernetesSettings, WebhookSettings
from trimtab.platforms.kubernetes.steering import webhook
from trimtab.platforms.kubernetes.steering.admission import WebhookOrder, WebhookOrders
from trimtab.platforms.kubernetes.steering.certificate import OwnCertificate


class ApiServer:
    """Holds the registration and the Lease of the orders."""

    server_time = None

    def __init__(self):
        self.hooks = [{"clientConfig": {"service": {"name": "trimtab", "namespace": "trimtab"}}}]
        self.lease = {"metadata": {"resourceVersion": "1"}}

    @property
    def path(self):
        return self.hooks[0]["clientConfig"]["service"].get("path", "/")

    def get(self, path):
        return deepcopy(self.lease | ({} if "/leases/" in path else {"webhooks": self.hooks}))

    find = get

    def change(self, method, path, row):
        if "/leases/" in path:
            self.lease = row
        else:
            self.hooks = row["webhooks"]

    def close(self):
        pass


@pytest.fixture
def served(monkeypatch):
    api = ApiServer()
    monkeypatch.setattr(webhook, "KubernetesClient", lambda *_: api)
    orders = WebhookOrders(webhook.LeaseObjects(api, "kube-system", time), time.time)
    orders.arm("owner", WebhookOrder(target="b", namespace="shop", until=time.time() + 3600))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    settings = WebhookSettings(listen="127.0.0.1:0", registration="trimtab")
    with webhook.serving(KubernetesSettings(), settings, time) as port:
        wait_until(lambda: "caBundle" in api.hooks[0]["clientConfig"])

        def steers(path, namespace="shop"):
            metadata = {"ownerReferences": [{"uid": "owner", "controller": True}]}
            pod = {"kind": "Pod", "metadata": metadata, "spec": {}}
            review = {"request": {"uid": "1", "operation": "CREATE", "namespace": namespace, "object": pod}}
            url = f"https://127.0.0.1:{port}{path}?timeout=2s"
            try:
                return "patch" in httpx.post(url, json=review, verify=tls, trust_env=False).text
            except httpx.NetworkError:  # it hung up on the unread body
                return False

        yield SimpleNamespace(api=api, steers=steers)


def test_only_a_caller_who_has_the_registered_path_is_answered(served):
    assert not any(map(served.steers, ("/", "/mutate", served.api.path[:-1])))
    assert served.steers(served.api.path)


def test_a_pod_of_another_namespace_does_not_get_the_order_by_naming_the_owner(served):
    assert not served.steers(served.api.path, namespace="other")
    assert served.steers(served.api.path)


def test_replicas_share_one_path_and_restore_it_but_take_over_none_that_can_be_guessed():
    api = ApiServer()
    api.hooks[0]["clientConfig"]["service"]["path"] = "/mutate"
    first, second = (OwnCertificate(api, "trimtab", time) for _ in range(2))
    first.register(), second.register()
    assert len(path := api.path) > 32 and first.admits(path) and second.admits(path)
    api.hooks = ApiServer().hooks
    second.register()
    assert api.path == path
