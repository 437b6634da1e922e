"""Alerts wait here for the next round, so that none is lost to one that is running."""

import threading
from collections.abc import Iterable

from trimtab.model.scaling import AlertNotice
from trimtab.scaling import state as states
from trimtab.scaling.policy import Policy
from trimtab.scaling.state import MAX_LABEL_SETS, State


class Inbox:
    def __init__(self, policy: Policy) -> None:
        self._policy, self._lock = policy, threading.Lock()
        self._notices: dict[str, dict[frozenset[tuple[str, str]], AlertNotice]] = {}  # by name and labels
        self._was_reset = False

    def add(self, notices: Iterable[AlertNotice]) -> None:
        with self._lock:
            for notice in notices:
                if notice.name in self._policy.listeners:
                    latest, labels = (
                        self._notices.setdefault(notice.name, {}),
                        frozenset(notice.labels.items()),
                    )
                    latest.pop(labels, None)
                    latest[labels] = notice
                    if len(latest) > 2 * MAX_LABEL_SETS:
                        del latest[next(iter(latest))]

    def reset(self) -> None:
        with self._lock:
            self._notices, self._was_reset = {}, True

    def emptied_into(self, state: State) -> State:
        with self._lock:
            notices, was_reset = self._notices, self._was_reset
            self._notices, self._was_reset = {}, False
        waiting = (notice for latest in notices.values() for notice in latest.values())
        return states.with_alerts(self._policy, states.without_alerts(state) if was_reset else state, waiting)
