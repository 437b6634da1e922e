"""Lists in pages, and later reads that fetch only what has changed, on a real API server."""

import time

import pytest

from tests.platforms.kubernetes.relay import ALWAYS
from trimtab.model.errors import Transient
from trimtab.platforms.kubernetes import client as client_module
from trimtab.platforms.kubernetes.client import KubernetesClient
from trimtab.platforms.kubernetes.reading.parser import id_of, labels_of
from trimtab.platforms.kubernetes.reading.reader import Listing

LATER_PAGE = r"GET /api/v1/pods\?\S*continue="
ON_OFFER = "a-token-for-a-later-moment"
EXPIRED = 410, {"kind": "Status", "code": 410, "reason": "Expired", "metadata": {"continue": ON_OFFER}}


@pytest.fixture
def client(bed, rig, relay, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE", 2)
    bed.nodes("a", "b")
    bed.stateful_set("web", on="aaaaa", uses={"memory": "1Gi"})
    return KubernetesClient(rig.settings.kubernetes, time)


def names(client):
    return [key.removeprefix("default/") for key in client.items("/api/v1/pods", id_of)]


def test_all_pages_are_of_one_moment(bed, client, relay):
    relay.before(LATER_PAGE, lambda: bed.pod("zebra", on="b"))
    pages = relay.at(LATER_PAGE, lambda forward: forward(), times=ALWAYS)
    assert names(client) == [f"web-{number}" for number in range(5)]
    assert pages.met == 1


def test_a_list_starts_again_when_its_token_has_expired(bed, client, relay):
    def expire(_):
        bed.pod("early", on="b")  # sorts before the page that was read already
        return EXPIRED

    relay.at(LATER_PAGE, expire)
    assert names(client) == ["early", *(f"web-{number}" for number in range(5))]


def test_nothing_moves_on_a_list_that_keeps_expiring(bed, rig, client, relay):
    relay.at(LATER_PAGE, lambda _: EXPIRED, times=ALWAYS)
    with pytest.raises(Transient, match="expired 3 times"):
        names(client)
    assert "expired 3 times" in rig.run("apply", "--yes", expect=1).stderr
    assert bed.record.evictions() == []


def test_a_throttled_page_is_asked_for_again(client, relay):
    throttled = relay.at(LATER_PAGE, lambda _: (429, {"kind": "Status", "code": 429}))
    assert len(names(client)) == 5
    assert throttled.met == 1


def test_a_later_read_fetches_only_what_has_changed(bed, rig):
    for number in range(60):
        bed.api.create("ConfigMap", f"lists-{number}")
    client = KubernetesClient(rig.settings.kubernetes, time)
    listing = Listing(client, "/api/v1", "configmaps", labels_of, "metadata.namespace=default")
    first = listing.read()
    bed.api.patch("ConfigMap", "lists-1", {"metadata": {"labels": {"changed": "yes"}}})
    bed.api.delete("ConfigMap", "lists-2")
    bed.api.create("ConfigMap", "lists-new")
    bed.record.clear()

    del first["default/lists-2"]
    assert listing.read() == first | {"default/lists-1": {"changed": "yes"}, "default/lists-new": {}}
    assert [each.name for each in bed.record.requests() if each.verb == "get"] == ["lists-1", "lists-new"]
