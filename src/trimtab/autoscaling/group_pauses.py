"""Pauses of single groups: those in the cluster as last read, and files for those that it could not keep."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from trimtab.execution.errors import JournalError
from trimtab.execution.ownership import as_owner
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError
from trimtab.model.kinds.group_pause import GroupPause
from trimtab.model.wording import listed, suggestion
from trimtab.platforms.atomic import write_atomically

GroupId = tuple[str, str]  # a policy's stack, and a group's key


class PausedGroup(BaseModel, frozen=True):
    """A pause, as it is stored."""

    format: Literal["trimtab-group-pause/1"] = "trimtab-group-pause/1"
    policy: str
    group: str
    since: float | None = None
    until: Annotated[float, Field(gt=0, lt=10**11)] | None = None

    @classmethod
    def at(cls, now: float, policy: str, group: str, seconds: float | None) -> Self:
        return cls(policy=policy, group=group, since=now, until=seconds and now + seconds)

    @property
    def name(self) -> str:
        return full_name(self.policy, self.group)

    @property
    def cause(self) -> Cause:
        return Cause(GroupPause.GROUP_PAUSED, group=self.group, name=self.name, until=self.until)

    def holds(self, now: float) -> bool:
        return self.until is None or now < self.until


class GroupPauses:
    """Any process or thread may read and change them."""

    def __init__(self, directory: Path, clock: Clock) -> None:
        self._directory, self._clock = directory, clock
        self.in_cluster: tuple[PausedGroup, ...] = ()

    def of(self, policy: str, group: str) -> Cause | None:
        """A file that cannot be understood holds."""
        found = [one for one in self.in_cluster if one.name == full_name(policy, group)]
        if (path := self._path(policy, group)).exists():
            found.append(_read(path) or PausedGroup(policy=policy, group=group))
        return next((one.cause for one in found if one.holds(self._clock.time())), None)

    def of_nodes(self, name: str) -> Cause | None:
        return self.of("", f"nodes/{name}")

    def all(self) -> list[GroupId]:
        """Also of policies that no longer run."""
        found = [*self.in_cluster, *filter(None, map(_read, sorted(self._directory.glob("paused-*.json"))))]
        return [(one.policy, one.group) for one in found if self.of(one.policy, one.group)]

    def begin(self, policy: str, group: str, seconds: float | None = None) -> PausedGroup:
        """In the state directory. It replaces an earlier one there."""
        paused, path = PausedGroup.at(self._clock.time(), policy, group, seconds), self._path(policy, group)
        try:
            with as_owner(path):
                write_atomically(path, paused.model_dump_json().encode())
        except OSError as error:
            raise JournalError(f"not paused: cannot write {path}: {error.strerror}") from error
        return paused

    def end(self, policy: str, group: str) -> None:
        """In the state directory."""
        path = self._path(policy, group)
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise JournalError(f"still paused: cannot remove {path}: {error.strerror}") from error

    def _path(self, policy: str, group: str) -> Path:
        return (
            self._directory
            / f"paused-{hashlib.sha256(full_name(policy, group).encode()).hexdigest()[:16]}.json"
        )


def group_named(written: str, known: Iterable[GroupId]) -> GroupId:
    """By `NAME`, `KIND/NAME` or `POLICY/KIND/NAME`."""
    groups = list(known)
    found = {full_name(*one): one for one in groups if f"/{'/'.join(one)}".endswith(f"/{written}")}
    if len(found) > 1:
        names = sorted(map("/".join, found.values()))
        raise InputError(f"{written} names several groups; write {listed(names, 'or')}")
    if not found:
        names = sorted({group.partition("/")[2] for _, group in groups})
        raise InputError(
            f"no service or node group is called '{written}'"
            + (suggestion(written, names) or (f"; the groups are: {listed(names)}" if names else ""))
        )
    return found.popitem()[1]


def full_name(policy: str, group: str) -> str:
    """Only one policy can have a node group, whereas services of one name may be in several namespaces."""
    return group if group.startswith("nodes/") else f"{policy}/{group}"


def _read(path: Path) -> PausedGroup | None:
    with suppress(OSError, ValidationError):
        return PausedGroup.model_validate_json(path.read_bytes())
    return None
