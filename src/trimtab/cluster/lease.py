"""A claim that is kept in the cluster and lapses unless renewed, so that only one machine acts."""

import json
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from trimtab.execution.platform import KeepsLeases, Platform
from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, PlatformError, Transient

LIFETIME = 90
RENEWED_AFTER = 30  # a move is requested no later than this, which leaves the rest for skew and slow replies
MOST_ATTEMPTS = 3

Role = Literal["command", "daemon", "scaling"]  # these name the leases in the cluster


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    """What a lease holds, as it is stored."""

    format: Literal["trimtab-lease/1"] = "trimtab-lease/1"
    holder: str  # for people
    seat: str  # the machine's id
    until: int  # seconds since the epoch
    acting: bool


CLAIM = TypeAdapter(Claim)


def this_process() -> str:
    return process_name(os.getpid())


def process_name(pid: int | None) -> str:
    """Of a process of this machine, as a claim names its holder."""
    return f"{socket.gethostname()}, process {pid}"


class Lease:
    """One role's lease. Hold its lock first: a claim from the same machine counts as our own."""

    def __init__(self, platform: Platform, name: Role, clock: Clock, machine: Callable[[], str]) -> None:
        self._store = platform if isinstance(platform, KeepsLeases) else None
        self._name, self._clock, self._machine = name, clock, machine
        self._written: tuple[float, bool] | None = None  # when, and whether as acting
        self._may_be_stored = False
        self._watched = ("", 0.0)  # another's text, and when it was first seen
        self.not_permitted = ""  # why this login can only respect the claims of others

    def rival(self) -> Claim | None:
        return self._rival_in(self._store.read_lease(self._name)[1]) if self._store else None

    def hold(self, *, acting: bool) -> Claim | None:
        """Take or renew it, or return the claim that is in the way. Asks the cluster only when due."""
        if self._store is None or self._is_fresh(acting):
            return None
        self._written = None
        for _ in range(MOST_ATTEMPTS):
            version, text = self._store.read_lease(self._name)
            if rival := self._rival_in(text):
                return rival
            began = self._clock.monotonic()
            if self._write(self._store, version, acting):
                self._written = (began, acting)
                return None
        raise Transient("other instances keep changing the lease")

    def inherit(self) -> None:
        """Lets `release` drop what a killed process of this machine has left."""
        self._may_be_stored = True

    def release(self) -> None:
        """If the cluster does not answer, the claim lapses by itself."""
        self._written = None
        if self._store and self._may_be_stored:
            with suppress(PlatformError):
                version, text = self._store.read_lease(self._name)
                if json.dumps(self._machine()) in text:  # in quotes, as one id may begin with another
                    self._store.drop_lease(self._name, version)
                self._may_be_stored = False

    def _is_fresh(self, acting: bool) -> bool:
        when, as_acting = self._written or (0, None)
        return as_acting == acting and self._clock.monotonic() - when < RENEWED_AFTER

    def _write(self, store: KeepsLeases, version: str, acting: bool) -> bool:
        until = int(self._clock.time()) + LIFETIME
        claim = Claim(holder=this_process(), seat=self._machine(), until=until, acting=acting)
        self._may_be_stored, self.not_permitted = True, ""
        try:
            return store.swap_lease(self._name, version, json.dumps(asdict(claim)))
        except NotPermitted as error:
            self._may_be_stored, self.not_permitted = False, str(error)
            return True

    def _rival_in(self, text: str) -> Claim | None:
        try:
            claim = CLAIM.validate_json(text)
        except ValidationError:
            # Perhaps a newer trimtab's. It counts for as long as it keeps changing.
            claim = Claim(holder="", seat="", until=2**62, acting=True)
        if self._watched[0] != text:
            self._watched = (text, self._clock.monotonic())
        # The second test ends the claim of a machine whose clock ran ahead.
        lapsed = self._clock.time() >= claim.until or self._clock.monotonic() - self._watched[1] >= LIFETIME
        return None if not text or lapsed or claim.seat == self._machine() else claim
