"""The load chart begins with the cluster's own history."""

import itertools

import pytest

from tests.support.simulated import vm
from trimtab.daemon import past_load
from trimtab.model.clock import HOUR
from trimtab.simulation.faults import HttpError


def day_requests(one):
    return [
        each
        for each in one.world.sim.requests
        if "rrddata" in each.path and each.parameters.get("timeframe") == "day"
    ]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["8.4", "9.2"])
def test_the_last_day_joins_the_polls_and_is_read_a_few_nodes_at_a_time(attended, monkeypatch, version):
    monkeypatch.setattr(past_load, "NODES_AT_A_TIME", 1)
    one = attended("a b", vm(100, "a", 30), vm(101, "b", 24), version=version)
    assert (day_requests(one), len(one.get("load")["times"])) == ([], 1)
    one.daemon.past_load.is_wanted = True
    for count in (1, 2, 2):
        one.after(20)
        assert len(day_requests(one)) == count
    load = one.get("load")
    times = load["times"]
    assert times[-1] - times[0] == pytest.approx(24 * HOUR, abs=600)
    assert 0 < min(gaps := [b - a for a, b in itertools.pairwise(times)]) <= max(gaps) <= 300
    assert [pytest.approx(band, abs=0.5) for band in load["bands"]] == [[24, 27, 30]] * len(times)


@pytest.mark.slow
def test_a_node_without_a_history_costs_only_its_own_line(attended):
    one = attended("a b", vm(100, "a", 30), vm(101, "b", 24), version="8.4")
    one.world.sim.inject(HttpError(path="/nodes/a/rrddata", status=500))
    one.daemon.past_load.is_wanted = True
    for _ in range(2):
        one.after(20)
    assert [node["load"][0] for node in one.get("load")["nodes"]] == [None, 24]
    assert one.get("status")["health"] == "ok"
