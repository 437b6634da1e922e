"""Posts alerts from a thread of its own, so that a slow receiver holds nothing up. The URL is a secret."""

import logging
import queue
import threading
from typing import Any

from trimtab.daemon.reporter import log_reason
from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.daemon import DaemonState
from trimtab.platforms.http.client import post_json
from trimtab.platforms.http.failure import HttpFailure

log = logging.getLogger("trimtab")

MOST_WAITING = 200
TIMEOUT = 5
PAUSES = (1, 5)  # before further tries
CLOSING_SECONDS = 3


class Webhook:
    """A queue of alerts, and the thread that posts them."""

    def __init__(self) -> None:
        self.url: str | None = None
        self._waiting: queue.SimpleQueue[tuple[str, dict[str, Any]] | None] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._is_failing = False
        self._thread = threading.Thread(target=self._deliver_all, daemon=True)
        self._thread.start()

    def send(self, document: dict[str, Any]) -> None:
        if self._waiting.qsize() >= MOST_WAITING:
            self._complain(Cause(DaemonState.ALERTS_QUEUED, count=MOST_WAITING))
        elif self.url:
            self._waiting.put((self.url, document))

    def close(self) -> None:
        self._closing.set()
        self._waiting.put(None)
        self._thread.join(CLOSING_SECONDS)

    def _deliver_all(self) -> None:
        for url, document in iter(self._waiting.get, None):
            cause = _post(url, document)
            for pause in PAUSES:
                if cause and not self._closing.wait(pause):
                    cause = _post(url, document)
            if cause:
                self._complain(cause)
            else:
                self._is_failing = False

    def _complain(self, cause: Reason) -> None:
        if not self._is_failing:
            log_reason(log, logging.WARNING, Cause(DaemonState.ALERTS_DROPPED, cause))
        self._is_failing = True


def _post(url: str, document: dict[str, Any]) -> str | None:
    """Returns what went wrong, in words that cannot hold the URL. The reply's body is not read."""
    try:
        status = post_json(url, document, TIMEOUT)
    except HttpFailure as failure:
        return failure.stage.name.lower().replace("_", " ")
    except Exception as error:  # noqa: BLE001 (the thread must outlive any address or proxy setting)
        return type(error).__name__
    return None if 200 <= status < 300 else f"HTTP {status}"
