"""Which events are alerts, and their way to each target. No target holds up the daemon, or another target."""

import logging
import queue
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from trimtab.config.settings import Settings
from trimtab.daemon.reporter import log_reason
from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.alerts import Alerting
from trimtab.platforms.http.client import post_json
from trimtab.platforms.http.failure import HttpFailure
from trimtab.text.say import say
from trimtab.web.notify import Notifier, Tone

log = logging.getLogger("trimtab")

Document = dict[str, Any]

MOST_WAITING = 200
WEBHOOK_TIMEOUT = 5
PAUSES = (1, 10, 60)  # before further tries
FURTHER_PAUSES = (120, 120, 300)  # if critical: the mail server may have been on the node that died
CLOSING_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Target:
    """Where alerts go. `deliver` returns what went wrong, in words that cannot hold the URL."""

    name: str
    url: str = field(repr=False)
    deliver: Callable[[Document], str | None] = field(compare=False, repr=False)

    def attempt(self, document: Document) -> str | None:
        try:
            return self.deliver(document)
        except Exception as error:  # noqa: BLE001 (its text may hold the URL, and a thread must outlive it)
            return type(error).__name__


def targets_of(settings: Settings) -> list[Target]:
    """Raises InputError for one that could never be used. Contacts none."""
    targets = []
    if webhook := settings.daemon.webhook:
        url = webhook.get_secret_value()
        targets.append(Target("daemon.webhook", url, partial(_post, url)))
    for index, secret in enumerate(settings.daemon.notify):
        url, key = secret.get_secret_value(), f"daemon.notify[{index}]"
        notifier = Notifier(url, key)
        targets.append(Target(f"{key} ({notifier.service})", url, partial(_notify, notifier)))
    return targets


class Alerts:
    """Hands each alert to the queue of every target. `send` is safe in any thread."""

    def __init__(self) -> None:
        self._settings = Settings()
        self._outboxes: dict[Target, _Outbox] = {}

    def use(self, settings: Settings) -> None:
        """A target that stays keeps its queue."""
        old = dict(self._outboxes)
        self._outboxes = {one: old.pop(one) if one in old else _Outbox(one) for one in targets_of(settings)}
        self._settings = settings
        for outbox in old.values():
            outbox.end()

    def send(self, document: Document) -> None:
        if self._settings.daemon.alert_routine or not is_routine(document):
            for outbox in self._outboxes.values():
                outbox.put(_named(document, self._settings))

    def close(self) -> None:
        for outbox in self._outboxes.values():
            outbox.end()
        for outbox in self._outboxes.values():
            outbox.thread.join(CLOSING_SECONDS / len(self._outboxes))


def send_test(settings: Settings, now: float) -> dict[str, str | None]:
    """One try each. Returns what went wrong, by the target's name."""
    cause, targets = Cause(Alerting.TEST_ALERT, host=socket.gethostname()), targets_of(settings)
    line = {"time": now, "event": "test", "text": say(cause), "cause": cause.as_json()}
    document = _named({"format": "trimtab-event/1", **line}, settings)
    with ThreadPoolExecutor() as pool:
        return dict(pool.map(lambda one: (one.name, one.attempt(document)), targets))


class _Outbox:
    """One target's queue, and the thread that empties it."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._waiting: queue.SimpleQueue[Document | None] = queue.SimpleQueue()
        self._ending = threading.Event()
        self._is_failing = False
        self.thread = threading.Thread(target=self._deliver_all, daemon=True)
        self.thread.start()

    def put(self, document: Document) -> None:
        if self._waiting.qsize() >= MOST_WAITING:
            self._complain(Cause(Alerting.ALERTS_QUEUED, count=MOST_WAITING))
        else:
            self._waiting.put(document)

    def end(self) -> None:
        """What waits still gets one try."""
        self._ending.set()
        self._waiting.put(None)

    def _deliver_all(self) -> None:
        for document in iter(self._waiting.get, None):
            failure = self._target.attempt(document)
            for pause in PAUSES + (FURTHER_PAUSES if _tone(document) == "failure" else ()):
                if failure and not self._ending.wait(pause):
                    failure = self._target.attempt(document)
            if failure:
                self._complain(failure)
            else:
                self._is_failing = False

    def _complain(self, why: Reason) -> None:
        if not self._is_failing:
            log_reason(log, logging.WARNING, Cause(Alerting.ALERTS_DROPPED, why, target=self._target.name))
        self._is_failing = True


def is_routine(document: Document) -> bool:
    """A move, a change of scale, or a switch of a host's power that went as planned."""
    match document:
        case {"problem": _}:
            return False
        case {"event": "ended", "state": "arrived"} | {"event": "decision", "decision": {"result": "done"}}:
            return True
        case {"event": "power", "motive": motive}:
            return motive not in ("failed", "failure")
    return False


def _tone(document: Document) -> Tone:
    match document:
        case {"phase": "ends"} | {"event": "recovered"}:
            return "success"
        case {"problem": {"severity": "critical"}}:
            return "failure"
    return "info" if is_routine(document) or document["event"] in ("test", "order") else "warning"


def _notify(notifier: Notifier, document: Document) -> str | None:
    return notifier.deliver(document["cluster"], document["text"], _tone(document))


def _named(document: Document, settings: Settings) -> Document:
    """A cluster that has never answered goes by how it is reached."""
    proxmox, kubernetes = settings.proxmox, settings.kubernetes
    reached_by = proxmox.hosts[0] if proxmox else kubernetes and kubernetes.context
    name = settings.daemon.cluster_name or document.get("cluster") or reached_by or socket.gethostname()
    return {**document, "cluster": name}


def _post(url: str, document: Document) -> str | None:
    """The reply's body is not read."""
    try:
        status = post_json(url, document, WEBHOOK_TIMEOUT)
    except HttpFailure as failure:
        return failure.stage.name.lower().replace("_", " ")
    return None if 200 <= status < 300 else f"HTTP {status}"
