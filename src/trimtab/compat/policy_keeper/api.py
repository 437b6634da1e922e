"""What Policy Keeper's clients ask for: one policy at a time, set, started, tried out or stopped."""

import base64
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from trimtab.autoscaling.inputs import read_sizes
from trimtab.autoscaling.loop import Scaler
from trimtab.autoscaling.policy import offline
from trimtab.autoscaling.policy.document import Item, PolicyProblem, parse_document
from trimtab.autoscaling.policy.group_loader import Origin
from trimtab.autoscaling.policy.policy import Policy
from trimtab.autoscaling.policy.rule_runner import Helpers
from trimtab.autoscaling.runtime import policy_in
from trimtab.execution.errors import Busy, reason_of
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError, TrimtabError
from trimtab.model.kinds.scaling import RoundWarning, ScalerState
from trimtab.text.json import to_json
from trimtab.text.voice import CONFIG_KEYS

SOURCE = "the posted policy"
PATIENCE = 120  # seconds, for the request before


class KnownRefusal(InputError):
    """One of the two refusals that Policy Keeper knew: nothing was given, or a policy is running."""


class PolicyApi:
    """The one posted policy, as Policy Keeper's routes handle it. Safe from several threads."""

    def __init__(self, scaler: Scaler, command: str = "run") -> None:
        """One command does not resume what was posted to another."""
        self.command = command
        self.origin: Origin = "drop-in" if command == "policy-keeper" else "new"
        self.scaler, self._runtime, self._lock = scaler, scaler.runtime, threading.Lock()
        self._stored = b""
        self._is_running = False  # one that was only resumed does not count: its client may not know of it

    def resume(self) -> None:
        """The policy that was running when the process last ended, as soon as it can be found."""
        if not self._resumed():
            self.scaler.once_identified = self._resumed

    def _resumed(self) -> bool:
        with self._alone():
            kept = self._runtime.store.all("posted").get(self.command)
            if self._is_running or not kept:
                return False
            body = base64.b64decode(kept)
            self._stored = self._stored or body
            try:
                self.scaler.start_posted(
                    policy_in(body, SOURCE, self._runtime.settings, "resumed"), SOURCE, insist=True
                )
            except TrimtabError as error:
                cause = Cause(ScalerState.POLICY_NOT_RESUMED, reason_of(error))
                self._runtime.reporter.tell(logging.ERROR, "policy", cause, alert=True)
            return True

    def set(self, body: bytes) -> None:
        with self._idle():
            self._policy(body)
            self._stored = body

    def start(self, body: bytes) -> None:
        with self._idle():
            body = body if body.strip() else self._stored
            policy = self._policy(body)
            self._stop()  # one that was resumed
            self.scaler.start_posted(policy, SOURCE)
            self._stored, self._is_running = body, True
            # Only the user's text, so the store's own version covers it.
            self._runtime.store.put("posted", self.command, base64.b64encode(body).decode())

    def stop(self) -> None:
        with self._alone():
            self._stop()

    def evaluate(self, body: bytes) -> dict[str, Any]:
        """One round of the stored policy on the body's values and the real counts. It changes nothing."""
        with self._idle():
            values, policy = _values(body), self._policy(self._stored)
            warnings = list[Reason](offline.unused(policy, values))
            try:
                sizes = read_sizes(policy, self._runtime.clients(self._runtime.needs_kubernetes(policy)))
            except TrimtabError as error:
                warnings.append(Cause(RoundWarning.MINIMUMS_ASSUMED, reason_of(error)))
            else:
                warnings += (
                    Cause(RoundWarning.MINIMUM_ASSUMED, why, group=key) for key, why in sizes.unread.items()
                )
                values = replace(values, counts=sizes.counts, ready=sizes.ready, members=sizes.members)
            decisions = offline.evaluate(
                policy, values, Helpers(self.scaler.sandbox), self._runtime.clock.time()
            )
        return dict(to_json({**offline.document(decisions), "warnings": warnings}, CONFIG_KEYS))

    def fire(self, body: bytes) -> None:
        self.scaler.fire(self._runtime.clients(False).parse_alerts(body))

    def _stop(self) -> None:
        self.scaler.stop_posted()
        self._is_running = False
        self._runtime.store.put("posted", self.command, "")  # it also hides one that is yet to be found

    def _policy(self, body: bytes) -> Policy:
        if not body.strip():
            raise KnownRefusal("no policy was given")
        return policy_in(body, SOURCE, self._runtime.settings, self.origin)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=PATIENCE):
            raise Busy("an earlier request is still being served")
        try:
            yield
        finally:
            self._lock.release()

    @contextmanager
    def _idle(self) -> Iterator[None]:
        with self._alone():
            if self._is_running:
                raise KnownRefusal("a policy is running; stop it first")
            yield


def _values(body: bytes) -> offline.Values:
    if not body.strip():
        raise KnownRefusal("no values were given")
    try:
        root = parse_document(body, "the values", [])
        if "data" not in root.mapping("the body"):
            raise PolicyProblem(root.line, "should have the key data, with queries and alerts")
        data = root.get("data")
        data.mapping("data")
        queries = data.get("queries").mapping("queries")
        return offline.Values(
            queries={name: offline.query_value(name, item) for name, item in queries.items()},
            alerts=tuple(map(_alert_name, data.get("alerts").items())),
        )
    except PolicyProblem as problem:
        raise InputError(f"the values: {problem}") from None


def _alert_name(item: Item) -> str:
    if not (name := item.get("alert").words("alert")):
        raise PolicyProblem(item.line, "alerts: each should be written as {alert: NAME}")
    return name
