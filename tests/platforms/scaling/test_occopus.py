"""On a stand-in only."""

import pytest

from tests.support.occopus import occopus_stand_in
from tests.support.simulated import VirtualClock
from trimtab.model.errors import Refused, Transient, Uncertain
from trimtab.model.scaling import Member


@pytest.fixture
def site(stack):
    return stack.enter_context(occopus_stand_in(name="a shop/1"))


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def occopus(site, build, clock):
    return build(clock, occopus=site.settings).orchestrators["occopus"]


def test_growing_and_dropping_one_named_node(site, occopus):
    occopus.grow("worker", 4)
    site.work()
    site.instances["id-2"]["resource_address"] = ["198.51.100.2", "192.0.2.2"]
    pool = occopus.pool("worker")
    assert (pool.target, pool.minimum, pool.maximum, pool.busy) == (4, 1, 5, False)
    occopus.drop(
        "worker", [*(one.id for one in pool.machines_like(Member("some-host", "192.0.2.2"))), "unknown"]
    )
    assert site.queue == [("scaledown", "id-2")]
    site.work()
    occopus.grow("worker", 2)
    assert (list(site.instances), site.queue) == (["id-1", "id-3", "id-4"], [])


def test_an_order_that_is_only_queued_counts_until_it_is_taken_for_lost(site, occopus, clock):
    for _ in range(2):
        occopus.grow("worker", 4)
    assert (site.queue, occopus.pool("worker").target) == ([("scaleto", "4")], 4)
    clock.sleep(601)
    assert occopus.pool("worker").target == 3


def test_its_own_limits_are_checked_first(site, occopus):
    for lowest, machines in ((3, ["id-1", "id-2"]), (0, ["id-1", "id-2", "id-3"])):
        site.lowest = lowest
        for call in (occopus.check_drop, occopus.drop):
            with pytest.raises(Refused, match=f"keeps at least {lowest or 1} node"):
                call("worker", machines)
    with pytest.raises(Refused, match="at most 5 nodes"):
        occopus.grow("worker", 6)
    assert site.queue == []


def test_a_queued_drop_counts_and_is_not_sent_twice_until_it_seems_lost(site, occopus, clock):
    site.server.answer = lambda request: [site.answer(request), None][request.method == "POST"]
    with pytest.raises(Uncertain):
        occopus.drop("worker", ["id-1"])
    site.server.answer = site.answer
    occopus.drop("worker", ["id-1"])
    assert site.queue == [("scaledown", "id-1")]
    assert (occopus.pool("worker").target, occopus.pool("worker").busy) == (2, True)
    with pytest.raises(Refused, match="keeps at least 1"):
        occopus.check_drop("worker", ["id-2", "id-3"])
    with pytest.raises(Transient, match="still shrinking"):
        occopus.grow("worker", 3)
    clock.sleep(601)
    assert occopus.pool("worker").target == 3


def test_errors_are_never_a_count(site, occopus, build):
    with pytest.raises(Refused, match="no such infrastructure"):
        build(occopus=site.settings | {"infrastructure": "other"}).orchestrators["occopus"].pool("worker")
    with pytest.raises(Refused, match="did you mean 'worker'"):
        occopus.pool("workers")
    site.instances.clear()
    with pytest.raises(Transient, match="HTTP 500"):
        occopus.pool("worker")
    site.server.answer = lambda _: (200, {"worker": {"instances": {}, "scaling": {}}})
    with pytest.raises(Transient, match="no target"):
        occopus.pool("worker")
