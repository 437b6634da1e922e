"""Keeps the pauses of groups in the scaled cluster, so that one set anywhere holds whichever scaler leads.

The leader lists its groups in the same note. So a group that is listed has a scaler that reads its pause.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from trimtab.autoscaling.group_pauses import GroupId, GroupPauses, PausedGroup, full_name, group_named
from trimtab.cluster.lease import MOST_ATTEMPTS
from trimtab.cluster.state import is_locked_for_any
from trimtab.execution.errors import CausedError, reason_of
from trimtab.execution.platform import KeepsLeases, Platform
from trimtab.model.cause import Cause, Reason
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, NotPermitted, PlatformError, Refused, Transient, TrimtabError
from trimtab.model.kinds.group_pause import GroupPause

NAME = "groups"
UNREADABLE = Cause(GroupPause.PAUSES_UNREADABLE, lease=f"trimtab-{NAME}")
OFFER_EVERY = 600  # seconds, for a login that may not keep the note

Connect = Callable[[], AbstractContextManager[Platform]]


class Unheard(CausedError, InputError):
    """No scaler would learn of a pause, or of its end."""


class _Denied(CausedError, NotPermitted):
    """The login lacks a permission on the lease."""


class _Note(BaseModel, frozen=True):
    format: Literal["trimtab-groups/1"] = "trimtab-groups/1"
    groups: tuple[GroupId, ...] = ()
    pauses: tuple[PausedGroup, ...] = ()

    def replacing(self, group: GroupId, *new: PausedGroup) -> "_Note":
        kept = [one for one in self.pauses if one.name != full_name(*group)]
        return _Note(groups=self.groups, pauses=(*kept, *new))


class SharedPauses:
    """`connect` reaches the cluster that is scaled."""

    def __init__(self, directory: Path, clock: Clock, connect: Connect) -> None:
        self._directory, self._clock, self._connect = directory, clock, connect
        self.pauses = GroupPauses(directory, clock)
        self._offer_at = clock.monotonic()
        self.warnings: list[Reason] = []  # as of the last `follow`

    def follow(self, platform: Platform | None, groups: Iterable[GroupId]) -> None:
        """For the leading scaler: reads the pauses, and lists its groups."""
        if not isinstance(platform, KeepsLeases):
            return
        note, ours = self._read(platform)[1], tuple(groups)
        if (note.groups if note else ()) == ours:
            self.warnings = []
        elif self._clock.monotonic() >= self._offer_at:
            try:
                if note is None:  # a login may be allowed to create it, and not to read it
                    self._change(platform, lambda note: note)
                    if self._read(platform)[1] is None:
                        raise _Denied(UNREADABLE)
                self._change(platform, lambda note: _Note(groups=ours, pauses=note.pauses))
            except NotPermitted as error:
                self._offer_at, self.warnings = self._clock.monotonic() + OFFER_EVERY, _reasons(error)

    def pause(self, written: str, seconds: float | None, local: list[GroupId]) -> tuple[PausedGroup, Cause]:
        """With what to say. `local` are the groups that have been scaled with this state directory."""
        with ExitStack() as opened:
            store, note, trouble = self._reach(opened)
            if not (note.groups or self._is_scaled_here()):
                raise Unheard(Cause(GroupPause.GROUP_NOT_PAUSED, self._why_unheard(trouble)))
            group = group_named(written, [*self.pauses.all(), *local, *note.groups])
            paused = PausedGroup.at(self._clock.time(), *group, seconds)
            if store and paused.name in (full_name(*one) for one in note.groups):
                try:
                    self._change(store, lambda note: note.replacing(group, paused))
                except PlatformError as error:
                    trouble = error
                else:
                    self.pauses.end(*group)
                    return paused, paused.cause
        if not self._is_scaled_here():
            raise Unheard(Cause(GroupPause.GROUP_NOT_PAUSED, self._why_unheard(trouble)))
        paused = self.pauses.begin(*group, seconds)
        return paused, Cause.all(paused.cause, Cause(GroupPause.GROUP_PAUSED_ONLY_HERE, *_reasons(trouble)))

    def resume(self, written: str, local: list[GroupId]) -> tuple[GroupId, Cause]:
        with ExitStack() as opened:
            store, note, trouble = self._reach(opened)
            if not (known := [*self.pauses.all(), *local, *note.groups]):
                raise Unheard(Cause(GroupPause.GROUP_NOT_RESUMED, self._why_unheard(trouble)))
            held = self.pauses.of(*(group := group_named(written, known)))
            self.pauses.end(*group)
            if store and note.replacing(group) != note:
                self._change(store, lambda note: note.replacing(group))
        if self.pauses.of(*group):  # as it was last read
            trouble = trouble or _Denied(UNREADABLE)
        # A config that leads to no cluster is fine beside a scaler that needs none.
        if isinstance(trouble, PlatformError) or (trouble and not (held or self._is_scaled_here())):
            raise Unheard(Cause(GroupPause.GROUP_NOT_RESUMED, *_reasons(trouble)))
        return group, Cause(
            GroupPause.GROUP_RESUMED if held else GroupPause.GROUP_WAS_NOT_PAUSED, group=group[1]
        )

    def _reach(self, opened: ExitStack) -> tuple[KeepsLeases | None, _Note, TrimtabError | None]:
        try:
            if isinstance(platform := opened.enter_context(self._connect()), KeepsLeases):
                return platform, self._read(platform)[1] or _Note(), None
        except (InputError, PlatformError) as error:
            return None, _Note(), error
        return None, _Note(), None

    def _read(self, store: KeepsLeases) -> tuple[str, _Note | None]:
        version, text = store.read_lease(NAME)
        try:
            note = _Note.model_validate_json(text) if text else None
        except ValidationError as error:
            raise Refused(f"the pauses in the lease '{NAME}' cannot be read; upgrade trimtab") from error
        if version or note:  # a read that is denied shows no lease, and must end no pause
            self.pauses.in_cluster = note.pauses if note else ()
        return version, note

    def _change(self, store: KeepsLeases, change: Callable[[_Note], _Note]) -> None:
        for _ in range(MOST_ATTEMPTS):
            version, note = self._read(store)
            changed = change(note or _Note())
            if store.swap_lease(NAME, version, changed.model_dump_json()):
                self.pauses.in_cluster = changed.pauses
                return
        if note is None:
            raise _Denied(UNREADABLE)
        raise Transient("other instances keep changing the pauses")

    def _is_scaled_here(self) -> bool:
        return is_locked_for_any(self._directory, "scaling")

    def _why_unheard(self, trouble: TrimtabError | None) -> Cause:
        in_cluster = _reasons(trouble) or [Cause(GroupPause.GROUP_HAS_NO_SCALER)]
        return Cause.all(*in_cluster, Cause(GroupPause.NO_SCALER_HERE, directory=str(self._directory)))


def _reasons(trouble: TrimtabError | None) -> list[Reason]:
    return [Cause(GroupPause.PAUSES_OUT_OF_REACH, reason_of(trouble))] if trouble else []
