"""Power saving over a recorded past."""

import numpy as np
import pytest

from tests.support.daily_load import MIDNIGHT, SHAPES, daily_load
from trimtab.config.settings import Settings
from trimtab.model.snapshot import Node, Snapshot, Workload
from trimtab.replay.balancing import Deeds, replay_balancing
from trimtab.replay.hindsight import Hindsight, hindsight
from trimtab.replay.hosts import Sleep
from trimtab.replay.recording import Recording
from trimtab.replay.scores import scored

SAVING = {"saving": {"enabled": True}}
NODES = tuple(Node(name=name, capacity={"memory": 100, "cpu": 100}) for name in "abcdefgh")
ONE_GUEST = Snapshot(nodes=NODES, workloads=(Workload(id="x", node="a"),))


def hourly(**series):
    return Recording(MIDNIGHT, 3600, {("x", name): np.array(one, float) for name, one in series.items()})


@pytest.mark.parametrize(("sections", "limited"), [({"failover": 0}, 5 + 6 + 6 + 8), ({}, 6 + 6 + 7 + 8)])
def test_hindsight_keeps_the_fewest_hosts_that_the_limits_allow(sections, limited):
    usage, settings = hourly(cpu=[90, 451, 0, 900], memory=[0, 0, 510, 0]), Settings(power=SAVING, **sections)
    assert hindsight(ONE_GUEST, usage, settings, MIDNIGHT) == Hindsight(limited, 1 + 6 + 6 + 8)


def test_a_host_counts_as_on_while_it_shuts_down_and_boots():
    sleep = Sleep("h", *(MIDNIGHT + 1800 * halves for halves in (0, 1, 4, 5)))
    usage = hourly(cpu=[0, 0, 0, 95], memory=[10] * 4)
    score = scored(ONE_GUEST, usage, ["memory"], Deeds(sleeps=[sleep]), MIDNIGHT)[0]
    assert (score.host_hours, score.power_cycles, score.overloaded_percent) == (32 - 1.5, 1, 25)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "history"), [("memory", 0), ("sharp", 7)])
def test_a_daily_cycle_saves_two_thirds_of_what_hindsight_could(shape, history):
    snapshot, usage, start = daily_load(SHAPES[shape], seed=21, days=1, history=history)
    settings = Settings(power=SAVING)
    score = scored(snapshot, usage, ["memory"], replay_balancing(snapshot, usage, settings, start), start)[0]
    assert 8 * 24 - score.host_hours >= 2 / 3 * (
        8 * 24 - hindsight(snapshot, usage, settings, start).host_hours
    )
    assert score.overloaded_percent <= 1
    assert score.power_cycles <= 4
