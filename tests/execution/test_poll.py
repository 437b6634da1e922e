"""The one loop that all waits are made of."""

from itertools import pairwise

import pytest

from tests.support.fake_platform import AlarmClock
from trimtab.execution.poll import Poll
from trimtab.execution.stop import Stop
from trimtab.model.clock import backoff


def test_it_polls_at_once_then_less_and_less_often_and_last_at_its_bound():
    moments = list(Poll(AlarmClock(), Stop(), 60, shortest=1, longest=5))
    pauses = [round(later - earlier, 1) for earlier, later in pairwise(moments)][:-1]
    assert (moments[0], moments[-1]) == (0, pytest.approx(60, abs=0.01))
    assert (pauses, pauses[0], pauses[-1]) == (sorted(pauses), 1, 5)


@pytest.mark.parametrize(("stops_when", "polls"), [("requested", 1), ("insisted", 2)])
def test_a_stop_ends_it_after_the_poll_under_way(stops_when, polls):
    stop = Stop()
    assert len([stop.request() for _ in Poll(AlarmClock(), stop, stops_when=stops_when)]) == polls


@pytest.mark.parametrize(("seconds", "said"), [(0, []), (2, ["soon"]), (60, ["soon", "late"])])
def test_each_notice_is_given_once_and_only_while_the_wait_goes_on(seconds, said):
    events = []
    for _ in (poll := Poll(AlarmClock(), Stop(), seconds, emit=events.append)):
        poll.notice("soon")
        poll.notice("late", about="another", after=3)
    assert [event.text for event in events] == said


def test_a_backoff_doubles_up_to_its_bound_however_many_failures_there_were():
    assert [backoff(10, failures, 60) for failures in (1, 2, 3, 4, 10**6)] == [10, 20, 40, 60, 60]
