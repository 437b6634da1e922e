"""A kill at any point of a power cycle leaves no host forgotten."""

from itertools import count

import pytest

from tests.support.operating import Killed
from tests.support.sleeping import Site
from trimtab.execution.report import Report
from trimtab.model.power import STOP_SECONDS

pytestmark = pytest.mark.slow


def is_change(request, site):
    """A wake that is only repeated is none."""
    if request.url.path.endswith("/wakeonlan"):
        return sum(one.path.endswith("/wakeonlan") for one in site.sim.requests) < 2
    sent = str(request.url) + request.content.decode()
    return request.method != "GET" and "ticket" not in sent and "lease-" not in sent


def killed_at(site, number, when, command):
    """Before or after its nth change. False if the command ended first."""
    instance, changes = site.start(), count()
    setattr(instance.wire, when, lambda request: is_change(request, site) and next(changes) == number)
    try:
        assert (instance.off("e") if command == "off" else getattr(instance, command)("e", False)).ok
    except Killed:
        return True
    return False


def next_command(site):
    site.start().session.run(lambda: Report(verdict="", ok=True))


def daemon_elsewhere(site):
    site.start("elsewhere").poll(seconds=0)


STAGES = {
    "off": {"draining", "stopping"},
    "on": {"waking", "returning"},
    "test": {"draining", "stopping", "asleep", "waking", "returning"},
}


@pytest.mark.parametrize(
    ("command", "when", "successor"),
    [
        ("off", "dies_after", daemon_elsewhere),
        ("test", "dies_before", next_command),
        *(
            pytest.param(*case, marks=pytest.mark.thorough)
            for case in (
                ("off", "dies_before", next_command),
                ("test", "dies_after", daemon_elsewhere),
                ("on", "dies_before", next_command),
                ("on", "dies_after", daemon_elsewhere),
            )
        ),
    ],
)
def test_what_a_kill_leaves_is_finished_or_undone(tmp_path, command, when, successor):
    seen = set()
    for number in count():
        site = Site(tmp_path / str(number), controllers=command == "test", speed=5)
        if command != "test":
            site.proved("e")
        if command == "on":
            site.start().begin_off("e")
            site.start().poll(seconds=30)
        if not killed_at(site, number, when, command):
            break
        seen.add(stage := site.node("e").power.stage)
        for seconds in (100, 100, STOP_SECONDS):
            site.clock.sleep(seconds)
            successor(site)
        node, where = site.node("e"), (number, stage)
        assert len(site.shutdowns) <= 1 and site.cluster.guests[100].running, where
        if site.phase("e") == "up":
            assert (node.state, node.power.stage, site.in_maintenance) == ("online", "awake", []), where
            assert node.power.proved == (command != "test") or stage == "awake", where
        else:
            assert command == "off" or (command, stage) == ("on", "asleep"), where
            assert (node.state, node.power.stage, node.power.trouble) == ("sleeping", "asleep", None), where
    assert seen >= STAGES[command]
