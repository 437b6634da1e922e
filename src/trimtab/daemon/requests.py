"""What people ask of a running daemon. Any thread may give an order; only the loop obeys."""

import secrets
import threading
from dataclasses import dataclass, replace
from typing import Literal

from trimtab.execution.errors import Busy
from trimtab.model.clock import Clock

Kind = Literal["approve", "reject", "plan", "preview", "undrain", "pause", "resume"]
State = Literal["waiting", "running", "done", "failed"]

MOST_WAITING, MOST_KEPT = 20, 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    id: str
    kind: Kind
    subject: str = ""  # a plan's id, or a node
    given_at: float
    state: State = "waiting"
    verdict: str = ""
    plan: str | None = None  # the id of the plan that it gave rise to


class RequestQueue:
    def __init__(self, clock: Clock) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._orders: dict[str, Request] = {}  # oldest first

    def give(self, kind: Kind, subject: str = "") -> Request:
        """The same order twice in a row is one order, and a pause always finds room."""
        with self._lock:
            waiting = [one for one in self._orders.values() if one.state == "waiting"]
            if waiting and (waiting[-1].kind, waiting[-1].subject) == (kind, subject):
                return waiting[-1]
            if len(waiting) >= MOST_WAITING and kind != "pause":
                raise Busy(f"{MOST_WAITING} orders are waiting already")
            order = Request(id=secrets.token_hex(6), kind=kind, subject=subject, given_at=self._clock.time())
            self._orders[order.id] = order
            ended = [one.id for one in self._orders.values() if one.state in ("done", "failed")]
            for key in ended[:-MOST_KEPT]:
                del self._orders[key]
            return order

    def all(self) -> list[Request]:
        with self._lock:
            return list(self._orders.values())

    def waiting(self, *kinds: Kind) -> list[Request]:
        return [one for one in self.all() if one.state == "waiting" and (not kinds or one.kind in kinds)]

    def mark(self, order: Request, state: State, verdict: str = "", plan: str | None = None) -> None:
        with self._lock:
            self._orders[order.id] = replace(order, state=state, verdict=verdict, plan=plan)
