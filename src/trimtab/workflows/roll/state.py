"""How far a roll has come. It is stored before each step that must not be taken twice."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from pydantic import TypeAdapter, ValidationError

from trimtab.execution.errors import JournalError
from trimtab.model.cause import Cause
from trimtab.model.kinds.roll import RollCommand
from trimtab.model.platform import Boot

Nodes = tuple[str, ...]
Stage = Literal[
    "pending",  # nothing was done to the group yet
    "draining",  # the command is still to be run, at least for one node
    "command",  # it was started for one, and not seen to end
    "failed",  # it ended with an error for one
    "waiting",  # it succeeded for all
]
RunState = Literal["started", "failed", "succeeded"]


@dataclass(frozen=True, slots=True)
class CommandRun:
    """One run of the command, for one node."""

    state: RunState
    boot: Boot  # the node's, just before it, or before its restart was requested
    restart: Literal["expected", "requested", "needless"] = "expected"
    ended_at: float | None = None  # if it was seen to succeed

    def is_served_by(self, boot: Boot) -> bool:
        """Whether the node need not be asked to restart. One in mid-command may have preceded its patches."""
        if self.restart == "requested":
            return boot.is_after(self.boot)
        return self.ended_at is not None and boot.is_after(Boot(at=self.ended_at))


@dataclass(frozen=True, slots=True, kw_only=True)
class RollState:
    """The groups that a roll has left, and how far the first has come."""

    format: Literal["trimtab-roll-state/1", "trimtab-roll-state/2"] = "trimtab-roll-state/2"
    command: str  # only a digest, as its arguments may hold a secret
    reboots: bool = False  # trimtab restarts the nodes
    began_at: float
    groups: tuple[Nodes, ...]  # those left
    stage: Stage = "pending"  # of the first
    runs: Mapping[str, CommandRun] = field(default_factory=dict)  # of the first, by node
    staying: tuple[str, ...] = ()  # the guests that are off on the first, as they cannot migrate
    held: Nodes = ()  # split from a group that was under way; they wait in maintenance
    done: Nodes = ()
    skipped: Nodes = ()  # their check said that they need nothing

    @property
    def finished(self) -> Nodes:
        """A guest that goes to one of these moves only once."""
        return self.done + self.skipped

    @property
    def left(self) -> Nodes:
        return tuple(name for group in self.groups for name in group)

    @property
    def under_way(self) -> Nodes:
        return self.groups[0] if self.groups and self.stage != "pending" else ()

    @property
    def drained(self) -> Nodes:
        """The nodes whose maintenance is the roll's."""
        return self.under_way + self.held

    @property
    def in_doubt(self) -> Nodes:
        """The nodes whose command failed or was cut off."""
        return tuple(name for name, run in self.runs.items() if run.state != "succeeded")

    @property
    def doubt(self) -> Cause:
        """What is known of those."""
        return Cause.all(
            *(
                Cause(
                    RollCommand.COMMAND_FAILED if state == "failed" else RollCommand.COMMAND_END_UNKNOWN,
                    nodes=nodes,
                )
                for state in ("failed", "started")
                if (nodes := [name for name, run in self.runs.items() if run.state == state])
            )
        )

    def with_runs(self, runs: Mapping[str, CommandRun]) -> Self:
        """Only for a group that is under way."""
        states = {runs[name].state if name in runs else None for name in self.groups[0]}
        stage: Stage = "waiting" if states == {"succeeded"} else "draining"
        stage = "command" if "started" in states else "failed" if "failed" in states else stage
        return replace(self, stage=stage, runs={name: runs[name] for name in self.groups[0] if name in runs})

    def with_state(self, nodes: Collection[str], state: RunState) -> Self:
        return self.with_runs(
            {**self.runs, **{name: replace(self.runs[name], state=state) for name in nodes}}
        )

    def without_runs(self, nodes: Collection[str]) -> Self:
        return self.with_runs({name: run for name, run in self.runs.items() if name not in nodes})

    def advanced(self) -> Self:
        return replace(self, done=self.done + self.groups[0], staying=())._regrouped(self.groups[1:])

    def narrowed(self, nodes: Collection[str], at_once: int) -> Self:
        """To these nodes, in groups no larger than that. Those whose command was started stay together."""
        first, *later = (tuple(name for name in group if name in nodes) for group in self.groups)
        begun = tuple(name for name in first if name in self.runs)
        if len(first) > at_once and begun:
            groups, later = [begun], [tuple(name for name in first if name not in begun), *later]
        else:
            groups, later = [], [first, *later]
        groups += [group[at : at + at_once] for group in later for at in range(0, len(group), at_once)]
        return self._regrouped(tuple(groups))

    def _regrouped(self, groups: tuple[Nodes, ...]) -> Self:
        drained = set(self.drained)
        held = tuple(name for group in groups[1:] for name in group if name in drained)
        record = replace(self, groups=groups, stage="pending", runs={}, held=held)
        return record.with_runs(self.runs) if groups and drained.intersection(groups[0]) else record


RECORD = TypeAdapter(RollState)


def _migrated(record: RollState) -> RollState:
    """Version 1 noted no boots, and ran one command for a whole group, which may have seen to only one."""
    if record.format != "trimtab-roll-state/1":
        return record
    record = replace(record, format="trimtab-roll-state/2")
    if record.stage in ("pending", "draining") or not record.groups:
        return record
    is_done = record.stage == "waiting" and len(record.under_way) == 1
    state: RunState = "succeeded" if is_done else "failed" if record.stage == "failed" else "started"
    return record.with_runs(dict.fromkeys(record.under_way, CommandRun(state, Boot(at=record.began_at))))


def digest(command: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(list(command)).encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class RollStore:
    """The file that holds a roll's state."""

    path: Path
    write: Callable[[Path, bytes], None]  # all or nothing

    def load(self) -> RollState | None:
        try:
            return _migrated(RECORD.validate_json(self.path.read_bytes()))
        except FileNotFoundError:
            return None
        except ValidationError:
            raise JournalError(
                f"{self.path} is damaged, or from a newer trimtab. It says how far a roll has come; "
                "remove it only once you know which nodes are done"
            ) from None

    def save(self, record: RollState) -> None:
        """A roll that has ended leaves no record."""
        try:
            if record.groups:
                self.write(self.path, RECORD.dump_json(record))
            else:
                self.path.unlink(missing_ok=True)
        except OSError as error:
            raise JournalError(f"cannot write {self.path}: {error.strerror}") from error
