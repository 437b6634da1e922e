import threading

from tests.support.causes import kinds, logged
from tests.support.simulated import VirtualClock
from trimtab.daemon import reporter as reporting
from trimtab.execution.events import Ended
from trimtab.execution.report import Outcome
from trimtab.model.cause import Cause
from trimtab.model.kinds.run import Braked, MoveDetail, MoveEvent
from trimtab.model.plan import Move
from trimtab.text.say import say


def test_two_threads_that_update_the_status_lose_nothing(monkeypatch):
    reporter, replace = reporting.Reporter(VirtualClock(), print), reporting.replace
    other = threading.Thread(target=reporter.update, kwargs={"trouble": "no answer"})

    def overtaken(status, **changes):
        if "verdict" in changes:
            other.start()
            other.join(0.1)  # its chance to come between the reading and the writing
        return replace(status, **changes)

    monkeypatch.setattr(reporting, "replace", overtaken)
    reporter.update(verdict="scaling")
    other.join()
    assert (reporter.status.verdict, reporter.status.trouble) == ("scaling", "no answer")


def test_a_warning_is_not_repeated_when_only_its_time_changes(caplog):
    reporter = reporting.Reporter(VirtualClock(), print)
    for node, until in (("a", 100.0), ("a", 200.0), ("b", 200.0)):
        reporter.warn([Cause(Braked.NODE_BARRED, node=node, until=until)])
    assert [cause["node"] for cause in logged(caplog.records)] == ["a", "b"]


def test_the_line_of_an_ended_move_has_a_cause_for_its_text_and_one_for_its_detail():
    alerts, detail = [], Cause(MoveDetail.ENDED_ELSEWHERE, node="c")
    outcome = Outcome(move=Move(workload="x", source="a", target="b"), state="failed", detail=detail)
    reporter = reporting.Reporter(VirtualClock(), alerts.append)
    reporter(Ended(outcome=outcome))
    reporter.send_failures()
    [alert] = alerts
    assert kinds(alert["cause"]) == [MoveEvent.MOVE_FAILED, MoveDetail.ENDED_ELSEWHERE]
    assert (alert["detail"], alert["detail_cause"]) == (say(detail), detail.as_json())
