"""A roll on another machine, as the daemon's API shows it."""

import pytest

from tests.support.operating import Killed
from tests.support.rolling import Rolling
from tests.support.simulated import vm
from trimtab.simulation.faults import HttpError


def rolling_beside(attended, folder):
    """The daemon polls whenever the roll waits, which is how it comes to make way."""
    served, ticking = attended("a b c", vm(100, "b")), []

    def poll():
        if not ticking and served.daemon.reporter.status.role == "leading":
            ticking.append(True)
            served.daemon.tick()
            ticking.clear()

    rolling = Rolling(served.world.sim, folder / "elsewhere", "a b c", restarts=False, settle=0)
    served.clock.after_sleep.append(poll)
    return served, rolling


def test_a_daemon_on_standby_shows_the_roll_then_why_it_stopped_and_then_none(attended, tmp_path):
    (served, rolling), seen = rolling_beside(attended, tmp_path), []

    def command(node):
        served.daemon.tick()
        seen.append(served.get("status"))
        return node == "b"

    assert served.get("status")["roll"] is None
    assert not rolling.run(command).ok
    roll = seen[1]["roll"]
    assert (seen[1]["role"], seen[1]["looked_at"]) == ("standby", None)
    assert [roll[key] for key in ("state", "done", "under_way", "left")] == ["running", ["a"], ["b"], ["c"]]
    assert roll["verdict_cause"] == {"kind": "roll-runs-command", "nodes": ["b"]}

    served.daemon.tick()
    roll = served.get("status")["roll"]
    assert (roll["state"], roll["ends_at"], "exit" in roll["verdict"]) == ("stopped", None, True)

    rolling.store.save(rolling.store.load().with_state(["b"], "succeeded"))
    assert rolling.run().ok
    served.daemon.tick()
    assert served.get("status")["roll"] is None


@pytest.mark.slow
def test_a_killed_roll_shows_so_and_stays_on_show_while_the_cluster_cannot_be_read(attended, tmp_path):
    served, rolling = rolling_beside(attended, tmp_path)

    def kill(node):
        raise Killed

    with pytest.raises(Killed):
        rolling.run(kill)
    served.after(300)
    read = served.get("status")["roll"]
    assert (read["state"], read["under_way"]) == ("killed", ["a"])
    served.world.sim.inject(HttpError(path="*", status=500))
    served.after(100)
    assert served.get("status")["roll"] == read
