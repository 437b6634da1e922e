import threading

from tests.support.simulated import VirtualClock
from trimtab.daemon import reporter as reporting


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
