"""Turns what happens into log records, alerts and a status."""

import logging
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from trimtab.daemon.cycle import Cycle
from trimtab.daemon.pending_plans import replanned
from trimtab.daemon.status import Result, Status, extended
from trimtab.execution.events import Advanced, Ended, Event, Notice, Replanned, Started
from trimtab.execution.report import Outcome, move_text
from trimtab.model.cause import Cause, Reason
from trimtab.model.clock import Clock
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import duration_text, escaped
from trimtab.text.json import to_json
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS

log = logging.getLogger("trimtab")

Alert = Callable[[dict[str, Any]], None]

LEVELS: dict[Result, int] = {
    "ok": logging.INFO,
    "standby": logging.INFO,
    "incomplete": logging.WARNING,
    "error": logging.ERROR,
}


class Reporter:
    """Writes a service's log, sends its alerts and keeps its status.

    Each record has an attribute `fields`, with the event's name and its data as JSON values.
    """

    def __init__(self, clock: Clock, alert: Alert) -> None:
        self._clock, self._alert = clock, alert
        self.status = Status(alive_at=clock.time())
        self._lock = threading.Lock()  # scaling's jobs report from threads of their own
        self._warned: dict[str, set[str]] = {}
        self._overdue: set[str] = set()
        self._undrained: set[str | None] = set()

    def update(self, **changes: Any) -> None:
        with self._lock:
            self.status = replace(self.status, **changes)

    def see(self, snapshot: Snapshot) -> None:
        now, goal = self._clock.time(), self.status.goal
        trend = extended(self.status.trend, snapshot, goal, now)
        self.update(snapshot=snapshot, mode=goal.mode, polled_at=now, landed={}, trend=trend)

    def tell(self, level: int, event: str, reason: Reason, *, alert: bool = False, **data: Any) -> None:
        text = escaped(say(reason, CONFIG_KEYS))
        fields = {
            "event": event,
            **({"cause": reason.as_json()} if isinstance(reason, Cause) else {}),
            **data,
        }
        log.log(level, "%s", text, extra={"fields": fields})
        if alert:
            self._alert({"format": "trimtab-event/1", "time": self._clock.time(), "text": text, **fields})

    def warn(self, warnings: Iterable[Reason], about: str = "workloads") -> None:
        """Each when it appears, and not again while it lasts."""
        current = {say(warning, CONFIG_KEYS): warning for warning in warnings}
        for text, warning in current.items():
            if text not in self._warned.get(about, ()):
                self.tell(logging.WARNING, "warning", warning)
        self._warned[about] = set(current)

    def refuse_reload(self, cause: str) -> None:
        self.tell(logging.ERROR, "reload", f"keeping the old settings: {cause}", alert=True)

    def conclude(self, result: Result, verdict: str, *, alert: bool = False) -> None:
        cycles = {**self.status.cycles, result: self.status.cycles.get(result, 0) + 1}
        self.update(verdict=verdict, verdict_at=self._clock.time(), cycles=cycles)
        self.tell(logging.ERROR if alert else LEVELS[result], "verdict", verdict, alert=alert, result=result)

    def conclude_cycle(self, cycle: Cycle) -> None:
        acted = not cycle.observed_only
        if not acted:
            for move in (move for part in cycle.parts for move in part.plan.moves):
                self.tell(logging.INFO, "planned", f"would move {_with_reason(move)}", move=to_json(move))
        undrained = {entry.workload for part in cycle.parts for entry in part.plan.undrained}
        is_newly_stuck, self._undrained = acted and not undrained <= self._undrained, undrained
        self.conclude("ok" if cycle.ok else "incomplete", cycle.verdict, alert=is_newly_stuck)

    def __call__(self, event: Event) -> None:
        match event:
            case Started(move=move, adopted=adopted):
                if all(other.workload != move.workload for other in self.status.in_flight):
                    stages = {**self.status.stages, move.workload: (self._clock.time(), "")}
                    self.update(in_flight=(*self.status.in_flight, move), stages=stages)
                    text = f"{'following' if adopted else 'moving'} {_with_reason(move)}"
                    self.tell(logging.INFO, "started", text, move=to_json(move))
            case Advanced(move=move, detail=detail):
                if stage := self.status.stages.get(move.workload):
                    self.update(stages={**self.status.stages, move.workload: (stage[0], detail)})
                self.tell(logging.DEBUG, "advanced", f"{move_text(move)}: {detail}", move=to_json(move))
            case Ended(outcome=outcome):
                self._ended(outcome)
            case Replanned(plan=plan, reason=reason):
                self.update(
                    pending_plans={
                        key: replanned(one, plan) for key, one in self.status.pending_plans.items()
                    }
                )
                self.tell(
                    logging.INFO, "replanned", f"planned again, as {reason}: {say(plan.verdict, CONFIG_KEYS)}"
                )
            case Notice(text=text, overdue=None):
                self.tell(logging.WARNING, "warning", text)
            case Notice(text=text, overdue=Move() as move) if move.workload not in self._overdue:
                self._overdue.add(move.workload)
                self.tell(logging.WARNING, "overdue", text, alert=True, move=to_json(move))

    def keep_in_flight(self, workloads: set[str]) -> None:
        """A one-off command may have followed the others to their end."""
        self.update(
            in_flight=tuple(move for move in self.status.in_flight if move.workload in workloads),
            stages={key: stage for key, stage in self.status.stages.items() if key in workloads},
        )
        self._overdue &= workloads

    def _ended(self, outcome: Outcome) -> None:
        move, status = outcome.move, self.status
        self.keep_in_flight({other.workload for other in status.in_flight} - {move.workload})
        key = (move.purpose, outcome.state)
        self.update(
            landed={**status.landed, **({move.workload: outcome.node} if outcome.node else {})},
            moves={**status.moves, key: status.moves.get(key, 0) + 1},
        )
        if outcome.state == "arrived":
            level, text = logging.INFO, f"moved {move_text(move)} in {duration_text(outcome.seconds)}"
        else:
            level = logging.ERROR if outcome.went_wrong else logging.WARNING
            text = f"the move of {move_text(move)} {outcome.trouble}"
        self.tell(
            level, "ended", text, alert=outcome.state == "arrived" or outcome.went_wrong, **to_json(outcome)
        )


def _with_reason(move: Move) -> str:
    return f"{move_text(move)}: {say(move.reason, CONFIG_KEYS)}" if move.reason else move_text(move)
